"""Formats the text of a rule file."""

from kb.grammar.parser import parse_rules
from kb.grammar.printer import print_rules
from kb.grammar.reading.statements import without_notes


def format_text(text: str, source: str = "<text>") -> str:
    """Text that is in form but for its `#>` notes stays as it is, so that an export counts as formatted."""
    formatted = print_rules(parse_rules(text, source))
    return text if "#>" in text and without_notes(text) == formatted else formatted
