"""Spells a number as its Excel format shows it, but never rounded, and without thousands marks."""

import operator
import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

from kb.tables.cells.numbers import PERCENT, unit_of
from kb.tables.cells.spelling import cell_text

NumberFormat = Callable[[float], str]
FormattedCell = tuple[int, int, NumberFormat]
"""A cell's row and column, from 0, and its format."""

_BUILT_IN = {2: "0.00", **dict.fromkeys((9, 10, 67, 68), "0%"), **dict.fromkeys((5, 6, 7, 8, 42, 44), "$#")}
"""The formats that a file need not define, as far as they change how a number is spelled."""
_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|general|.', re.IGNORECASE | re.DOTALL)
_CONDITION = re.compile(r"\[([<>=]+)\s*(-?\d*\.?\d+)\]")
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq}
_DIGIT = "\0"
"""Stands for a digit in a layout, whose literal text may hold digits too."""


class _Section(NamedTuple):
    """The part of a format between two semicolons. It `applies` to some numbers."""

    applies: Callable[[float], bool]
    spell: NumberFormat


def formats_by_style(numbers: Sequence[int], codes: Mapping[int, str]) -> dict[int, NumberFormat]:
    """The styles that change how a number is spelled. `numbers` has each style's key into `codes`."""
    formats = (number_format(codes.get(number) or _BUILT_IN.get(number, "")) for number in numbers)
    return {style: each for style, each in enumerate(formats) if each}


@lru_cache(maxsize=1024)
def number_format(code: str) -> NumberFormat | None:
    """None if the code shows nothing but the number."""
    parts: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        if token == ";":
            parts.append([])
        else:
            parts[-1].append(token)
    parts = [tokens for tokens in parts[:3] if "@" not in tokens]
    by_sign = [">=0"] if len(parts) == 2 else [">0", "<0"]
    sections = []
    for place, tokens in enumerate(parts):
        is_last = place == len(parts) - 1
        sections.append(_Section(_condition(tokens, "" if is_last else by_sign[place]), _spelling(tokens)))
    if all(each.spell is cell_text for each in sections):
        return None
    return sections[0].spell if len(sections) == 1 else partial(_by_section, sections)


def _by_section(sections: Sequence[_Section], value: float) -> str:
    for applies, spell in sections:
        if applies(value):
            return spell(value)
    return cell_text(value)


def _condition(tokens: Sequence[str], default: str) -> Callable[[float], bool]:
    found = next(filter(None, map(_CONDITION.fullmatch, [*tokens, f"[{default}]"])), None)
    if found is None:
        return lambda _: True
    compare, limit = _COMPARISONS.get(found[1], operator.ne), float(found[2])
    return lambda value: compare(value, limit)


def _spelling(tokens: Sequence[str]) -> NumberFormat:
    if PERCENT in tokens:
        return _as_percentage
    layout = "".join(map(_shown, tokens)).strip()
    if _DIGIT not in layout:
        return cell_text
    if unit := unit_of(layout):
        return partial(_with_unit, unit)
    if not {",", "/", "?", "E", "e"}.isdisjoint(tokens):
        return cell_text
    whole, _, fraction = "".join(each for each in tokens if each in ("0", ".")).partition(".")
    code = layout[: layout.rindex(_DIGIT) + 1]
    if len(whole) > 1 and "." not in tokens and code.strip(_DIGIT):
        return partial(_as_code, code, len(whole))
    return partial(_padded, len(whole), len(fraction)) if len(whole) > 1 or fraction else cell_text


def _shown(token: str) -> str:
    """What a token puts on the screen. `[$€-407]` is a currency, and other brackets show nothing."""
    if token.lower() in ("0", "#", "?", "general"):
        return _DIGIT
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    return "" if token[0] in "[_*" else token.removeprefix("\\").strip('"')


def _as_percentage(value: float) -> str:
    """A spreadsheet's 15 digits leave out the error of the multiplication."""
    return f"{value * 100:.15g}%"


def _with_unit(unit: str, value: float) -> str:
    if unit == PERCENT:
        return cell_text(value) + unit
    return ("-" if value < 0 else "") + unit + cell_text(abs(value))


def _padded(whole_digits: int, decimals: int, value: float) -> str:
    text = cell_text(abs(value))
    if "e" not in text:
        whole, _, fraction = text.partition(".")
        text = f"{whole.zfill(whole_digits)}.{fraction.ljust(decimals, '0')}".removesuffix(".")
    return "-" + text if value < 0 else text


def _as_code(layout: str, least_digits: int, value: float) -> str:
    """Fills a layout such as `00000-0000` from the right. Its first place takes any digits that are over."""
    if value < 0 or value % 1:
        return cell_text(value)
    digits, (text, *pieces) = str(int(value)).zfill(least_digits), layout.split(_DIGIT)
    for left, piece in zip(range(len(pieces) - 1, -1, -1), pieces, strict=True):
        taken = max(len(digits) - left, 0)
        text, digits = text + digits[:taken] + piece, digits[taken:]
    return text
