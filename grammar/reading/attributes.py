"""Reads an `attribute` line: its type or categories, and the clauses after them."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from kb.grammar.conditions import Value
from kb.grammar.model import Attribute, Kind, Target, Typical
from kb.grammar.reading.declarations import declare_target, read_series
from kb.grammar.reading.scope import Scope, distinct, number
from kb.grammar.syntax.mistakes import Mistake, shown
from kb.grammar.syntax.tokens import Token
from kb.grammar.syntax.trees import Tree
from kb.grammar.times import read_quantity
from kb.grammar.words import OTHERS, TYPE_NAMES, print_number

_SHARE_SLACK = 0.5
"""How far each share may be off through rounding, in percentage points."""

_Fields = dict[str, Any]
_Item = tuple[Token, Token | None]
"""A value and its share."""


def read_attribute(scope: Scope, tree: Tree) -> Attribute:
    name, head, *rest = tree.children
    clauses = [each for each in rest if isinstance(each, Tree) and each.data in _CLAUSES]
    categories: list[Token]
    if head.type == "KIND":
        kind: Kind = "category" if head.key == "text" else head.key
        attribute, categories = Attribute(name.text, kind, layout=scope.layout), []
    else:
        attribute, categories = _listed(scope, name, head, *rest[: len(rest) - len(clauses)])
    scope.declare(("column",), name, "the name")
    scope.declare_categories(name.text, categories)
    scope.attributes[name.text] = with_clauses(scope, attribute, clauses)
    return scope.attributes[name.text]


def read_amount_target(scope: Scope, tree: Tree) -> Target:
    name, *clauses = tree.children
    for clause in clauses:
        _require(
            clause.data == "limits", clause.children[0], "a target takes only a range, as in `from 0 to 100`"
        )
    limits = with_clauses(scope, Attribute(name.text, "number"), clauses)
    target = Target(name.text, (), lowest=limits.lowest, highest=limits.highest, layout=scope.layout)
    return declare_target(scope, name, target)


def with_clauses(scope: Scope, attribute: Attribute, clauses: Sequence[Tree]) -> Attribute:
    given = {"usually"} if attribute.usually else set()
    for clause in clauses:
        keyword, *arguments = clause.children
        if clause.data in given:
            message = f"{shown(attribute.name)} already has this clause, or shares that say the same"
            raise Mistake("duplicate", keyword.start, message, "remove one of the two")
        given.add(clause.data)
        attribute = replace(attribute, **_CLAUSES[clause.data](scope, attribute, keyword, *arguments))
    return attribute


def _listed(
    scope: Scope, name: Token, first: Token, share: Token | None, *followers: Tree
) -> tuple[Attribute, list[Token]]:
    """`a, b`, `a < b`, either with shares, and either with `...` at its end. Also gives the categories."""
    if first.key in TYPE_NAMES and not followers and not share:
        fix = f'write `{TYPE_NAMES[first.key]}`, or "{first.text}" if that is the only category'
        raise Mistake("type", first.start, f"there is no type `{first.text}`", fix)
    items = [
        (first, share),
        *((each.children[0], each.children[1]) for each in followers if each.children[0]),
    ]
    is_open = items[-1][0].key == OTHERS
    for word, _ in items[: max(len(items) - 1, 1)]:
        if word.key == OTHERS:
            fix = (
                'put it after the categories; for any category, write `text`; for the dots themselves, "..."'
            )
            raise Mistake("syntax", word.start, "`...` must end a list of categories", fix)
    words, ordered = read_series(first, followers[: len(followers) - is_open])
    categories = distinct(words, "the category")
    attribute = Attribute(name.text, "category", categories, ordered, layout=scope.layout)
    if not any(share for _, share in items):
        return replace(attribute, unlisted="allowed" if is_open else "refused"), words
    values: list[Value | None] = [*categories, *[None] * is_open]
    usually = _with_shares(items, values)
    return replace(attribute, usually=usually, unlisted="allowed" if is_open else "missing"), words


def _with_shares(items: Sequence[_Item], values: Sequence[Value | None]) -> tuple[Typical, ...]:
    """Every value needs a share if one has it, except `...`, which gets the rest."""
    shares = [number(share, "a share") for _, share in items if share]
    if not shares:
        return tuple(Typical(value) for value in values)
    for word, share in items:
        if not share and word.key != OTHERS:
            message = f"{shown(word.text)} has no share, but others here have one"
            raise Mistake("syntax", word.start, message, "give each a share, as in `a 60%, b 40%`, or none")
    if len(shares) < len(items):
        shares.append(max(round(100 - math.fsum(shares), 9), 0.0))
    if abs((total := math.fsum(shares)) - 100) > min(_SHARE_SLACK * len(shares), 50):
        message = f"these shares add up to {print_number(round(total, 6))}%, not to 100%"
        raise Mistake(
            "range", items[0][0].start, message, "correct them, or end with `...` for other categories"
        )
    return tuple(map(Typical, values, shares))


def _usually(scope: Scope, attribute: Attribute, _: Token, *typicals: Tree) -> _Fields:
    items: list[_Item] = [(each.children[0], each.children[1]) for each in typicals]
    is_open = attribute.kind == "category" and items[-1][0].key == OTHERS
    words = [word for word, _ in items[: len(items) - is_open]]
    if not any(share for _, share in items):
        scope.refuse_decimal_commas(words)
    values: list[Value | None] = [*scope.each(scope.value, words, attribute), *[None] * is_open]
    return {"usually": _with_shares(items, values)}


def _missing(scope: Scope, attribute: Attribute, _: Token, words: Tree) -> _Fields:
    scope.refuse_decimal_commas(words.children)
    codes: list[Value] = []
    for word, text in zip(words.children, distinct(words.children, "the code"), strict=True):
        if text in attribute.categories:
            message = f"{shown(text)} is a category of {shown(attribute.name)}, so it cannot mean missing"
            raise Mistake("duplicate", word.start, message, "remove it from one of the two lists")
        quantity = read_quantity(text, attribute.kind)
        codes.append(text if quantity is None else quantity)
    return {"missing": tuple(codes)}


def _limits(scope: Scope, attribute: Attribute, keyword: Token, *ends: Token | None) -> _Fields:
    _require(attribute.kind != "category", keyword, "a range needs a number, a date or a time")
    lowest, highest = (scope.quantity(end, attribute) if end else None for end in (None, *ends)[-2:])
    if lowest is not None and highest is not None and lowest > highest:
        raise Mistake("range", keyword.start, "this range is empty", "write its lower end first")
    return {"lowest": lowest, "highest": highest}


def _direction(
    scope: Scope, attribute: Attribute, direction: Token, favoured: Token | None = None
) -> _Fields:
    if attribute.kind == "category" and not attribute.ordered:
        words = f"{direction.key} {'favours' if favoured else 'is better'}"
        message = f"`{words}` needs a number, a date or ordered categories"
        raise Mistake("type", direction.start, message, "order the categories, as in `low < mid < high`")
    if favoured and len(scope.owner(favoured).classes) != 2:
        fix = f"order the classes, as in `C < B < A`, and write `{direction.key} is better`"
        raise Mistake("type", favoured.start, "`favours` needs a target with two classes", fix)
    return {"better": direction.key, "favours": favoured and favoured.text}


def _closed(_: Scope, attribute: Attribute, keyword: Token) -> _Fields:
    is_complete = bool(attribute.categories) and attribute.unlisted != "allowed"
    _require(is_complete, keyword, "`closed` needs a list of categories that does not end with `...`")
    return {"unlisted": "refused"}


def _percent(_: Scope, attribute: Attribute, keyword: Token) -> _Fields:
    _require(attribute.kind == "number", keyword, "`in %` needs a number")
    return {"percent": True}


def _require(is_met: bool, keyword: Token, message: str) -> None:
    if not is_met:
        raise Mistake("type", keyword.start, message, "remove this clause, or change the attribute's type")


_CLAUSES: dict[str, Any] = {
    "usually": _usually,
    "missing": _missing,
    "limits": _limits,
    "direction": _direction,
    "closed": _closed,
    "percent": _percent,
    "required": lambda *_: {"required": True},
    "never_used": lambda *_: {"never_used": True},
}
