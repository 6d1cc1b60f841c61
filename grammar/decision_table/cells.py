"""Reads one cell of a decision table. It adds the column's name and quotes; the parser does the rest."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import cast

from kb.grammar.conditions import Between, Compare, Condition, Operator, Value
from kb.grammar.model import Attribute, RuleSet
from kb.grammar.phrases import print_name
from kb.grammar.syntax.mistakes import Mistake
from kb.grammar.syntax.tokens import STRING, tokenize, unquote
from kb.grammar.times import read_quantity
from kb.grammar.words import print_string, quote, read_number

ALWAYS = "always"
ANY = ("-", "–", "—", "−")
"""A cell with a dash is as good as empty."""

_PLAIN_SIGNS = str.maketrans("‘’–—−“”", "''---\"\"")
_KEYWORDS = ("and", "or", "not", "then", "between")
_DEPTHS = {"(": 1, ")": -1}
_STRING = re.compile(STRING)
_JOINT = re.compile(r"(?<![^\s)])(between(?=\s+[^,\s])|and|or)(?![^\s(<>=!≥≤≠])", re.I)
_OPENS_TEST = re.compile(
    r"[<>=≥≤≠＜＞＝]|[!！][=＝]|(not\s+)?in\s*[(（]|(is|between|contains|(starts|ends)\s+with)\s+[^,\s]", re.I
)
_COMPARISON = re.compile("[<>=≥≤≠＜＞＝]")
_NEGATION = re.compile(r"not\s+", re.I)
_RANGE = re.compile(r"([A-Z]*\d+)\s*(?:[-–—−~]+|\.{2,3}|…|to|through|thru)\s*([A-Z]*\d+)")
_COMMA = re.compile("[,，、]")
_BARE_CLOCK = re.compile(rf"({STRING})|((?:\d{{4}}-\d\d-\d\d[T ])?\d\d?:\d\d(?::\d\d)?)")
_PERCENT_SIGN = re.compile(rf"({STRING})|(?<=\d)\s*%")
_VALUE = r'(-?[\w.]++(?:-\d\d-\d\d)?|"[^"\\]++")'
_PLAIN = re.compile(rf"([<>]=? ?)?{_VALUE}(?: and ([<>]=? ?){_VALUE})?|between {_VALUE} and {_VALUE}", re.A)


@dataclass(frozen=True, slots=True)
class Cell:
    """The text of a cell, with its row and column counted from 1.

    Where a format stores a number or a date in place of what was typed, a subclass has no `text`, and
    overrides the methods that give a value.
    """

    table: str
    row: int
    column: int
    text: str = ""

    @property
    def address(self) -> str:
        letters, rest = "", self.column
        while rest:
            rest, place = divmod(rest - 1, 26)
            letters = chr(ord("A") + place) + letters
        return f"{letters}{self.row}"

    def spelled(self) -> str:
        """The whole cell as rule text would spell it."""
        return self.text

    def wording(self) -> str:
        """A label, a name or a reason."""
        return unquoted(self.text)

    def category(self, names: Sequence[str]) -> str:
        """The one of `names` that the cell stands for, or else its text, for the parser to judge."""
        return unquoted(self.text) if is_quoted(self.text) else listed(self.text, names) or self.text

    def quantity(self, attribute: Attribute) -> str:
        """A number, a date or a time."""
        return unquoted(self.text)

    def share(self) -> str:
        """A number that may be a percentage."""
        return unquoted(self.text)

    def value_of(self, attribute: Attribute) -> str:
        """The one value of an attribute that the whole cell stands for."""
        return (
            self.category(attribute.categories) if attribute.kind == "category" else self.quantity(attribute)
        )


class BadCell(Exception):
    """A cell that cannot be turned into rule text. `excerpt` is the user's text for `{}` in the message."""

    def __init__(self, cell: Cell, message: str, fix: str, excerpt: str | None = None) -> None:
        self.cell, self.fix, self._message, self._excerpt = cell, fix, message, excerpt

    def message(self, shown: Callable[[str], str]) -> str:
        """The message, with the user's text as the format's other messages show it."""
        return (
            self._message if self._excerpt is None else self._message.replace("{}", shown(self._excerpt), 1)
        )


@contextmanager
def mistakes_in(cell: Cell) -> Iterator[None]:
    """Blames a cell for a mistake that the tokenizer finds."""
    try:
        yield
    except Mistake as mistake:
        raise BadCell(cell, mistake.message, mistake.fix or "correct the cell") from None


def folded(text: str) -> str:
    """The text without differences of case, of spaces, and of the shapes of quotes and dashes."""
    return " ".join(text.translate(_PLAIN_SIGNS).casefold().split())


def listed(text: str, names: Sequence[str]) -> str | None:
    """The name that was meant by this text, if it is plain which."""
    if text in names:
        return text
    key = folded(text)
    alike = [name for name in names if folded(name) == key]
    return alike[0] if len(alike) == 1 else None


def is_quoted(text: str) -> bool:
    return bool(_STRING.fullmatch(text))


def unquoted(text: str) -> str:
    return unquote(text, 0) if is_quoted(text) else text


def to_comment_line(comment: str) -> str:
    """A comment keeps its `#` only if its spacing is not the usual."""
    words = comment.strip()
    return words if words and comment == f" {words}" and words[0] != "#" else f"#{comment}"


def from_comment_line(line: str) -> str:
    return line[1:] if line.startswith("#") and not line.startswith("#>") else f" {line}"


def number_in(cell: Cell) -> str:
    """The rule text for a cell of points or of an amount."""
    return _as_number(cell.quantity(Attribute("", "number")))


def share_in(cell: Cell) -> str:
    """The rule text for a confidence, which may be typed as `90%`."""
    text = cell.share()
    percentage = read_number(text[:-1].strip()) if text.endswith("%") else None
    return _as_number(text) if percentage is None else f"{percentage / 100:.15g}"


def _as_number(text: str) -> str:
    """Anything but a number is quoted, so that the parser refuses it as a whole."""
    return text if read_number(text) is not None else print_string(text)


def code_in(cell: Cell, text: str | None = None) -> str:
    """A cell of rule text on one line. Nothing in it can reach into the text of the next cell."""
    code = " ".join(re.split(r"[\r\n]+", cell.spelled() if text is None else text))
    depth = 0
    for token in tokenize(code):
        if token.type == "STRAY":
            fix = "put text that has signs in double quotes, and remarks in the `comment` column"
            raise BadCell(cell, "{} does not belong here", fix, token.text)
        depth += _DEPTHS.get(token.key, 0)
        if depth < 0:
            break
    if depth:
        raise BadCell(cell, "the brackets in this cell do not match", "close each bracket in its own cell")
    return code


def as_part(code: str) -> str:
    """A condition, in brackets if `and` would otherwise take a piece of it."""
    depth = 0
    for token in tokenize(code):
        depth += _DEPTHS.get(token.key, 0)
        if token.key == "or" and not depth:
            return f"({code})"
    return code


def read_tests(cell: Cell, attribute: Attribute, declared: RuleSet) -> str:
    """The tests in a cell of an attribute's column, as rule text that can be one part of an `and`."""
    text = " ".join(cell.text.split("\n"))
    if not text or is_quoted(text) or listed(text, attribute.categories):
        return _among([cell.value_of(attribute)], attribute, declared)
    if attribute.kind in ("date", "time"):
        text = _BARE_CLOCK.sub(lambda found: found[1] or f'"{found[2]}"', text)
    if attribute.percent:
        text = _PERCENT_SIGN.sub(lambda found: found[1] or "", text)
    pieces = list(_split(text))
    has_and = "and" in pieces[1::2]
    pieces[::2] = (_test(piece, cell, attribute, declared, has_and) for piece in pieces[::2])
    return as_part(code_in(cell, " ".join(pieces)))


def plain_tests(text: str, attribute: Attribute, declared: RuleSet) -> tuple[Condition, ...]:
    """The tests of a cell that is just a value or a range, in a column that lists no categories.

    They are what the parser makes of `read_tests`, found many times faster. Any other cell gives none.
    """
    if not (match := _PLAIN.fullmatch(text)):
        return ()
    sign, first, second_sign, second, low, high = match.groups()
    values: list[Value] = []
    for word in (low, high) if low else (first, second) if second else (first,):
        value = _plain_value(word, attribute, declared)
        if value is None:
            return ()
        values.append(value)
    if low:
        return (Between(attribute.name, *values[:2]),)  # type: ignore[arg-type]
    test = Compare(attribute.name, cast(Operator, sign.strip()) if sign else "=", values[0])
    if not second:
        return (test,)
    return (test, Compare(attribute.name, cast(Operator, second_sign.strip()), values[1])) if sign else ()


def _plain_value(word: str, attribute: Attribute, declared: RuleSet) -> Value | None:
    if attribute.kind != "category":
        return read_quantity(word, attribute.kind)
    value = word.strip('"')
    is_word = word.isalnum() and word.lower() not in _KEYWORDS and not is_range(word)
    return value if (is_word or word[0] == '"') and value not in declared.attribute_by_name else None


def _without_strings(text: str) -> str:
    """The text with its strings blanked out, so that each character stays in its place."""
    return _STRING.sub(lambda found: "_" * len(found[0]), text)


def _split(text: str) -> Iterator[str]:
    """The tests of a cell, with the `and` or `or` between each two."""
    start, is_in_range = 0, False
    for joint in _JOINT.finditer(_without_strings(text)):
        word = joint[1].lower()
        if word != "between" and not is_in_range:
            yield from (text[start : joint.start()].strip(), word)
            start = joint.end()
        is_in_range = word == "between" and not text[start : joint.start()].strip()
    yield text[start:].strip()


def _test(text: str, cell: Cell, attribute: Attribute, declared: RuleSet, has_and: bool) -> str:
    bare = _without_strings(text)
    if not listed(text, attribute.categories):
        if _OPENS_TEST.match(bare):
            return f"{print_name(attribute.name)} {text}"
        if _COMPARISON.search(bare) and any(each.text == attribute.name for each in tokenize(text)):
            return text
    negation = None if listed(text, attribute.categories) else _NEGATION.match(bare)
    is_free_text = attribute.kind == "category" and not attribute.categories
    if (has_and and not negation) or (is_free_text and (negation or _COMPARISON.search(bare))):
        fix = 'put a value in double quotes, as in "R and D"; list values as `a, b`, or `not in (a, b)`'
        raise BadCell(cell, "it is not clear whether {} is one value or a test", fix, cell.text)
    if attribute.kind == "number" and re.search(r"\d,\d", bare):
        fix = "write a number as `1500` or `1.5`, and a list as `1, 5`"
        raise BadCell(cell, "{} could be one number or a list", fix, text)
    commas = [each.start() for each in _COMMA.finditer(bare)]
    starts = [negation.end() if negation else 0, *(place + 1 for place in commas)]
    items = [text[start:end].strip() for start, end in zip(starts, [*commas, len(text)], strict=True)]
    if not all(items):
        raise BadCell(cell, "a value or a test is lacking in {}", "add it, or tidy the cell", cell.text)
    if is_free_text and (span := next(filter(is_range, items), None)):
        fix = f"write `{as_between(span)}` for the range, or put the one value in double quotes"
        raise BadCell(cell, "it is not clear whether {} is one value or a range", fix, span)
    values = [
        unquoted(item) if is_quoted(item) else listed(item, attribute.categories) or item for item in items
    ]
    return _among(values, attribute, declared, bool(negation))


def is_range(text: str) -> bool:
    """Whether the text joins two codes of one length, as `00700-00799` does."""
    ends = _RANGE.fullmatch(text)
    return ends is not None and len(ends[1]) == len(ends[2]) and ends[1] < ends[2]


def with_ranges_quoted(text: str) -> tuple[str, list[str]]:
    """The cell with quotes around each of its values that looks like a range, and those values."""
    items = [each.strip() for each in _COMMA.split(text)]
    spans = [] if _STRING.search(text) else list(filter(is_range, items))
    return ", ".join(
        print_string(each) if each in spans else each for each in items
    ) if spans else text, spans


def as_between(span: str) -> str:
    """The test that a range of codes such as `00700-00799` may mean."""
    ends = _RANGE.fullmatch(span)
    assert ends
    return f'between "{ends[1]}" and "{ends[2]}"'


def _among(values: list[str], attribute: Attribute, declared: RuleSet, negated: bool = False) -> str:
    words = [quote(value.removesuffix("%") if attribute.percent else value) for value in values]
    if len(values) > 1:
        return f"{print_name(attribute.name)} {'not in' if negated else 'in'} ({', '.join(words)})"
    names_a_column = attribute.kind == "category" and values[0] in declared.attribute_by_name
    value = f"text {print_string(values[0])}" if names_a_column else words[0]
    return f"{print_name(attribute.name)} {'!=' if negated else '='} {value}"
