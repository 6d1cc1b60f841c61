"""The words of a workbook of rules, and how its cells spell names and comments, in both directions."""

import re
from collections.abc import Collection

from kb.grammar.syntax.tokens import QUOTES, STRING, unquote
from kb.grammar.words import print_string

RULE, KEEP, OTHER, RESULT = "rule", "keep", "other conditions", "result"
POINTS, CONFIDENCE, REASON = "points", "confidence", "reason"
COMMENT, ABOVE = "comment", "comment above"
DECLARE, NAME, AS = "declare", "name", "as"
EXAMPLE, GIVES = "example", "gives"

COMMENTS = (COMMENT, ABOVE)
STAGE_HEADINGS = (RULE, KEEP, OTHER, RESULT, POINTS, CONFIDENCE, REASON, *COMMENTS)
DECLARATION_HEADINGS = (DECLARE, NAME, AS, *COMMENTS)
EXAMPLE_HEADINGS = (EXAMPLE, GIVES, *COMMENTS)

DECIDE, ODDS, CHOOSE, OTHERWISE = LINES = ("decide", "odds", "choose", "otherwise")
"""What the `rule` column says in a row that is not a rule. A `decide` row has the stage's own comments."""
REFERENCE_ROW, END = "reference row", "end"
AFTER_NAME = {"target": ":", "attribute": ":", "let": " =", "define": " ="}
"""The declarations that have a name, and the sign that follows it in rule text."""
ALWAYS, MISSING = "always", "is missing"
NOTES = ("note", "notes", "remark", "remarks", "comments")
"""A column with such a heading is passed over, unless an attribute has that name."""
ANY = ("-", "–", "—", "−")

TITLE = re.compile(r"stage\s+(\d{1,9}(?:\.\d+)?)\s*:\s*(decide\s.*)", re.I | re.S)

_STRING = re.compile(STRING)
_CONVERTED = re.compile(r"[-+=@'.(]|\d|(true|false)$", re.I)
_PLAIN_SIGNS = str.maketrans("‘’–—−“”", "''---\"\"")


def folded(text: str) -> str:
    """The text without differences of case, of spaces, and of the shapes of quotes and dashes."""
    return " ".join(text.translate(_PLAIN_SIGNS).casefold().split())


def to_cell(text: str, reserved: Collection[str] = ()) -> str:
    """A name or a sentence as it stands, or in quotes if it would not be read back."""
    is_plain = text and text == text.strip() and text.isprintable() and text[0] not in QUOTES
    is_special = text in ANY or folded(text) in reserved or TITLE.match(text)
    return text if is_plain and not is_special else print_string(text)


def to_kept_cell(text: str, reserved: Collection[str] = ()) -> str:
    """As `to_cell`, and in quotes too if Excel could take it for a number, a date or a formula."""
    return print_string(text) if _CONVERTED.match(text) else to_cell(text, reserved)


def is_quoted(text: str) -> bool:
    return bool(_STRING.fullmatch(text))


def from_cell(text: str) -> str:
    return unquote(text, 0) if is_quoted(text) else text


def to_comment_line(comment: str) -> str:
    """A comment keeps its `#` only if its spacing is not the usual."""
    words = comment.strip()
    return words if words and comment == f" {words}" and words[0] != "#" else f"#{comment}"


def from_comment_line(line: str) -> str:
    return line[1:] if line.startswith("#") and not line.startswith("#>") else f" {line}"
