"""Turns cells into pieces of rule text. It adds the column's name and quotes; the parser does the rest."""

import re
from collections.abc import Iterator

from kb.exchange.workbook.cells import BadCell, SheetCell
from kb.exchange.workbook.layout import from_cell, is_quoted
from kb.exchange.workbook.values import listed, spelled, value_of
from kb.grammar.model import Attribute, RuleSet
from kb.grammar.syntax.tokens import STRING, tokenize
from kb.grammar.words import print_string, quote
from kb.wording import shown

_STRING = re.compile(STRING)
_JOINT = re.compile(r"(?<![^\s)])(between(?=\s+[^,\s])|and|or)(?![^\s(<>=!≥≤≠])", re.I)
_OPENS_TEST = re.compile(
    r"[<>=≥≤≠＜＞＝]|[!！][=＝]|(not\s+)?in\s*[(（]|(is|between|contains|(starts|ends)\s+with)\s+[^,\s]", re.I
)
_COMPARISON = re.compile("[<>=≥≤≠＜＞＝]")
_NEGATION = re.compile(r"not\s+", re.I)
_RANGE = re.compile(r"(\d+)\s*(?:[-–]|\.\.|to)\s*(\d+)")
_COMMA = re.compile("[,，、]")
_BARE_CLOCK = re.compile(rf"({STRING})|((?:\d{{4}}-\d\d-\d\d[T ])?\d\d?:\d\d(?::\d\d)?)")
_PERCENT_SIGN = re.compile(rf"({STRING})|(?<=\d)\s*%")


def code_in(cell: SheetCell, text: str | None = None) -> str:
    """A cell of rule text on one line. Nothing in it can reach into the text of the next cell."""
    code = " ".join(re.split(r"[\r\n]+", spelled(cell) if text is None else text))
    depth = 0
    for token in tokenize(code):
        if token.type == "STRAY":
            fix = "put text that has signs in double quotes, and remarks in the `comment` column"
            raise BadCell(cell, f"{shown(token.text)} does not belong here", fix)
        depth += (token.key == "(") - (token.key == ")")
        if depth < 0:
            break
    if depth:
        raise BadCell(cell, "the brackets in this cell do not match", "close each bracket in its own cell")
    return code


def as_part(code: str) -> str:
    """A condition, in brackets if `and` would otherwise take a piece of it."""
    depth = 0
    for token in tokenize(code):
        depth += (token.key == "(") - (token.key == ")")
        if token.key == "or" and not depth:
            return f"({code})"
    return code


def condition_in(cell: SheetCell, attribute: Attribute, declared: RuleSet) -> str:
    """The condition that a cell in an attribute's column stands for."""
    text = " ".join(cell.text.split("\n"))
    if not text or is_quoted(text) or listed(text, attribute.categories):
        return _among([value_of(cell, attribute)], attribute, declared)
    if attribute.kind in ("date", "time"):
        text = _BARE_CLOCK.sub(lambda found: found[1] or f'"{found[2]}"', text)
    if attribute.percent:
        text = _PERCENT_SIGN.sub(lambda found: found[1] or "", text)
    pieces = list(_split(text))
    is_narrowed = "and" in pieces[1::2]
    pieces[::2] = (_test(piece, cell, attribute, declared, is_narrowed) for piece in pieces[::2])
    return as_part(code_in(cell, " ".join(pieces)))


def _outline(text: str) -> str:
    """The text with its strings blanked out, so that each character stays in its place."""
    return _STRING.sub(lambda found: "_" * len(found[0]), text)


def _split(text: str) -> Iterator[str]:
    """The tests of a cell, with the `and` or `or` between each two."""
    start, is_in_range = 0, False
    for joint in _JOINT.finditer(_outline(text)):
        word = joint[1].lower()
        if word != "between" and not is_in_range:
            yield from (text[start : joint.start()].strip(), word)
            start = joint.end()
        is_in_range = word == "between" and not text[start : joint.start()].strip()
    yield text[start:].strip()


def _test(text: str, cell: SheetCell, attribute: Attribute, declared: RuleSet, is_narrowed: bool) -> str:
    outline = _outline(text)
    if not listed(text, attribute.categories):
        if _OPENS_TEST.match(outline):
            return f"{_name(attribute)} {text}"
        if _COMPARISON.search(outline) and any(each.text == attribute.name for each in tokenize(text)):
            return text
    negation = None if listed(text, attribute.categories) else _NEGATION.match(outline)
    is_free_text = attribute.kind == "category" and not attribute.categories
    if (is_narrowed and not negation) or (is_free_text and (negation or _COMPARISON.search(outline))):
        fix = 'put a value in double quotes, as in "R and D"; list values as `a, b`, or `not in (a, b)`'
        raise BadCell(cell, f"it is not clear whether {shown(cell.text)} is one value or a test", fix)
    if attribute.kind == "number" and re.search(r"\d,\d", outline):
        fix = "write a number as `1500` or `1.5`, and a list as `1, 5`"
        raise BadCell(cell, f"{shown(text)} could be one number or a list", fix)
    commas = [each.start() for each in _COMMA.finditer(outline)]
    starts = [negation.end() if negation else 0, *(place + 1 for place in commas)]
    items = [text[start:end].strip() for start, end in zip(starts, [*commas, len(text)], strict=True)]
    if not all(items):
        raise BadCell(cell, f"a value or a test is lacking in {shown(cell.text)}", "add it, or tidy the cell")
    if is_free_text and (span := next(filter(_is_range, items), None)):
        fix = "put a value in double quotes; for a range of codes, list them or use `starts with`"
        raise BadCell(cell, f"it is not clear whether {shown(span)} is one value or a range", fix)
    values = [
        from_cell(item) if is_quoted(item) else listed(item, attribute.categories) or item for item in items
    ]
    return _among(values, attribute, declared, bool(negation))


def _is_range(text: str) -> bool:
    """Whether the text joins two codes of one length, as `00700-00799` does."""
    ends = _RANGE.fullmatch(text)
    return ends is not None and len(ends[1]) == len(ends[2]) and ends[1] < ends[2]


def _among(values: list[str], attribute: Attribute, declared: RuleSet, negated: bool = False) -> str:
    words = [quote(value.removesuffix("%") if attribute.percent else value) for value in values]
    if len(values) > 1:
        return f"{_name(attribute)} {'not ' * negated}in ({', '.join(words)})"
    names_a_column = attribute.kind == "category" and values[0] in declared.attribute_by_name
    value = f"text {print_string(values[0])}" if names_a_column else words[0]
    return f"{_name(attribute)} {'!' * negated}= {value}"


def _name(attribute: Attribute) -> str:
    return print_string(attribute.name) if attribute.name[:1] in "0123456789.+-−" else quote(attribute.name)
