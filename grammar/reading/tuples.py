"""Centres and reference rows. Each is one token, read here with little work for each value."""

import re
from collections.abc import Collection, Sequence

from kb.grammar.conditions import Centre, Value
from kb.grammar.model import Attribute
from kb.grammar.reading.scope import Scope, distinct
from kb.grammar.syntax.hints import comma_in_number
from kb.grammar.syntax.mistakes import Mistake, shown
from kb.grammar.syntax.tokens import ATOM, Token, unquote
from kb.grammar.words import read_number

_MOST_REMEMBERED = 50_000  # Bounds the memory of the cache of pairs.
_END = r"\s*+(?:[,，、]|\Z)"
# The last group of each takes all that is left once the items stop making sense.
_PAIR = re.compile(rf"\s*+(?:(({ATOM})\s*+(?:==?|＝)\s*+({ATOM})){_END}|(.+))", re.S)
_CELL = re.compile(rf"\s*+(?:({ATOM}|[?？]){_END}|(.+))", re.S)


class CentreReader:
    """Reads the centres of one measure, remembering the names and pairs that it has met."""

    def __init__(self, scope: Scope, measure: str) -> None:
        self._scope = scope
        self._measure = measure
        self._attributes: dict[str, Attribute] = {}
        self._pairs: dict[str, tuple[str, Value]] = {}

    def __call__(self, token: Token) -> Centre:
        code, known = self._scope.statement.code, self._pairs
        matches = list(_PAIR.finditer(code, *_inside(token)))
        if matches and matches[-1][4]:
            raise _malformed(code, matches, 3, "`(a = 1.3, c = red)`")
        centre = tuple([known.get(match[1]) or self._read_pair(match) for match in matches])
        if len(dict(centre)) < len(centre):
            distinct((_word(match, 2) for match in matches), "the attribute")
        return centre

    def _read_pair(self, match: re.Match[str]) -> tuple[str, Value]:
        pair, name, text, _ = match.groups()
        attribute = self._attributes.get(name)
        if attribute is None or self._scope.with_places:
            attribute = self._scope.attribute(_word(match, 2), _word(match, 3))
            self._require_listed(_word(match, 2), self._scope.declared(self._measure))
            self._attributes[name] = attribute
        number = read_number(text) if attribute.kind == "number" else None
        result = attribute.name, self._scope.value(_word(match, 3), attribute) if number is None else number
        if len(self._pairs) < _MOST_REMEMBERED and not self._scope.with_places:
            self._pairs[pair] = result
        return result

    def _require_listed(self, name: Token, listed: Collection[str]) -> None:
        if name.text in listed:
            return
        self._scope.skip_if_broken(self._measure)
        message = f"{shown(name.text)} is not on the `{self._measure}` line"
        raise Mistake("undeclared", name.start, message, "add it there, or leave it out of the centre")


def read_row(scope: Scope, token: Token, attributes: Sequence[Attribute]) -> tuple[float | None, ...]:
    code = scope.statement.code
    matches = list(_CELL.finditer(code, *_inside(token)))
    if matches and matches[-1][2]:
        raise _malformed(code, matches, 1, "`(1.3, ?, 2)`")
    if len(matches) != len(attributes):
        message = f"this row has {len(matches)} values, but `reference` lists {len(attributes)} attributes"
        fix = "give one value for each, with `?` where it is missing and a point before decimals"
        raise Mistake("reference", token.start, message, fix)
    return tuple(
        None if match[1] in "?？" else scope.quantity(_word(match, 1), attribute)
        for match, attribute in zip(matches, attributes, strict=True)
    )


def _inside(token: Token) -> tuple[int, int]:
    return token.start + 1, token.start + len(token.text[:-1].rstrip())


def _word(match: re.Match[str], group: int) -> Token:
    start, end = match.span(group)
    return Token("WORD", unquote(match[group], start), "", start, end)


def _malformed(code: str, matches: list[re.Match[str]], value_group: int, form: str) -> Mistake:
    comma = comma_in_number(code, matches[-2].start(value_group)) if len(matches) > 1 else None
    fix = f"the form is {form}, with double quotes around names and values that hold spaces or symbols"
    return comma or Mistake("syntax", matches[-1].start(value_group + 1), "this cannot be read", fix)
