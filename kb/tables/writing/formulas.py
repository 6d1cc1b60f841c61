"""Text that a spreadsheet would run as a formula."""

import re

from kb.tables.cells.numbers import is_number

FORMULA_START = r"^\s*[-=+@]"


def is_formula(text: str) -> bool:
    """Whether a cell starts with `=`, `+`, `-` or `@`, and is neither a number nor a lone sign."""
    return bool(re.match(FORMULA_START, text)) and len(text.strip()) > 1 and not is_number(text.strip())


def guard_formula(text: str) -> str:
    return "'" + text if is_formula(text) else text
