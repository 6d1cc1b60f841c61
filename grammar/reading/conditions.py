"""Conditions, from syntax trees."""

import math
from collections.abc import Callable
from typing import cast

from kb.grammar import conditions as written
from kb.grammar.conditions import Condition, Operator, Order, Value
from kb.grammar.limits import MAX_NESTING, MIN_SPREAD
from kb.grammar.model import Attribute
from kb.grammar.reading.hints import FORMS
from kb.grammar.reading.mistakes import Mistake, shortened, shown
from kb.grammar.reading.scope import Scope, number, spread
from kb.grammar.reading.syntax import Tree
from kb.grammar.reading.tokens import Token
from kb.grammar.reading.tuples import CentreReader
from kb.grammar.words import quote


class ConditionReader:
    """Turns a syntax tree into a `Condition`, checking its names and types.

    `needs_expanding` is set on meeting a definition or a `rank`, which are checked once all is read.
    """

    def __init__(self, scope: Scope) -> None:
        self.needs_expanding = False
        self._scope = scope
        self._centres = {measure: CentreReader(scope, measure) for measure in ("similarity", "distance")}
        self._tests: dict[str, Callable[..., Condition]] = {
            "named": self._named,
            "compare": self._compare,
            "between": self._between,
            "among": self._among,
            "state": self._state,
            "near": self._near,
        }

    def __call__(self, tree: Tree, depth: int = 0) -> Condition:
        if depth > MAX_NESTING:
            message = f"this condition is nested more than {MAX_NESTING} levels deep"
            raise self._scope.mistake("limit", message, "split it into several rules")
        if tree.data in self._tests:
            return self._tests[tree.data](*tree.children)
        if tree.data == "negation":
            return written.Not(self(tree.children[0], depth + 1))
        if tree.data == "rank":
            return self._rank(tree.children[0], tree.children[1], depth + 1)
        if tree.data == "at_least":
            return self._at_least(tree.children[0], tree.children[1:], depth + 1)
        parts = self._scope.each(self, tree.children, depth + 1)
        return written.And(parts) if tree.data == "conjunction" else written.Or(parts)

    def _named(self, name: Token) -> Condition:
        scope = self._scope
        self.needs_expanding = True
        if name.text in scope.declared("define"):
            return written.Named(name.text)
        scope.skip_if_broken("define", name.text)
        scope.skip_if_broken("attribute", name.text)
        if attribute := scope.attributes.get(name.text):
            category = quote((*attribute.categories, "VALUE")[0])
            test = f"= {category}" if attribute.kind == "category" else "> VALUE"
            message = f"{shown(name.text)} is an attribute, so it needs a test"
            raise Mistake(
                "type", name.start, message, f"write, for example, `{name.quoted} {shortened(test)}`"
            )
        fix = f"to define it, add a line `define {name.quoted} = CONDITION`"
        if scope.is_value(name):
            fix = f"name the attribute in each test, or list the values: `x in (..., {name.quoted})`"
        raise scope.unknown("definition", name, scope.declared("define"), fix)

    def _compare(self, name: Token, operator: Token, amount: Tree) -> Condition:
        value = amount.children[0]
        if value.text in self._scope.attributes and name.text not in self._scope.attributes:
            fix = f"write `{value.quoted}` first, and turn the comparison round"
            raise Mistake("syntax", name.start, "a test starts with its attribute", fix)
        attribute = self._scope.attribute(name, value)
        if operator.key not in ("=", "!="):
            _require_order(attribute, operator)
        elif soft := amount.children[1] or amount.children[2]:
            fix = "remove the `±` or `fully at`, or write a range with `between`"
            raise Mistake("type", soft.start, f"a test with `{operator.key}` cannot be soft", fix)
        threshold, width = self._amount(amount, attribute, may_ramp=True)
        fully = amount.children[2] and self._scope.quantity(amount.children[2], attribute)
        if fully is not None:
            rise = (fully - cast(float, threshold)) * (1 if operator.key[0] == ">" else -1)
            if not MIN_SPREAD <= rise < math.inf:
                message = (
                    f"`fully at` needs a value {'above' if operator.key[0] == '>' else 'below'} {value.text}"
                )
                fix = "the test starts to count at its first value, and counts in full from the second"
                raise Mistake("range", amount.children[2].start, message, fix)
        return written.Compare(attribute.name, cast(Operator, operator.key), threshold, width, fully)

    def _between(self, name: Token, *ends: Tree) -> Condition:
        attribute = self._scope.attribute(name, ends[0].children[0])
        _require_order(attribute, name)
        (low, low_width), (high, high_width) = self._scope.each(self._amount, ends, attribute)
        return written.Between(attribute.name, low, high, low_width, high_width)

    def _amount(self, amount: Tree, attribute: Attribute, may_ramp: bool = False) -> tuple[Value, float]:
        value, width, fully = amount.children
        if (soft := width or fully) and attribute.kind == "category":
            message = f"{shown(attribute.name)} is a category, so its tests cannot be soft"
            raise Mistake("type", soft.start, message, "remove the `±` or `fully at`, and its number")
        if width or not may_ramp:
            _refuse_ramp(fully)
        return self._scope.value(value, attribute), _width(width)

    def _among(self, name: Token, negated: Token | None, words: Tree) -> Condition:
        scope = self._scope
        attribute = scope.attribute(name, words.children[0])
        if attribute.kind == "number":
            scope.refuse_decimal_commas(words.children)
        return written.In(attribute.name, scope.each(scope.value, words.children, attribute), bool(negated))

    def _state(self, name: Token, negated: Token | None, word: Token) -> Condition:
        if word.type == "PRESENCE":
            return written.IsMissing(self._scope.attribute(name).name, bool(negated) != (word.key == "known"))
        test = self._word("term", name, word)
        return written.Not(test) if negated else test

    def _word(self, sort: str, name: Token, word: Token) -> written.IsWord:
        scope = self._scope
        attribute = scope.attribute(name)
        known = scope.declared(sort, name.text)
        if word.text in known:
            return written.IsWord(attribute.name, word.text)
        scope.skip_if_broken(sort, name.text)
        left, right = name.quoted, word.quoted
        fix = f"add a line `{sort} {left} is {right}: {'1 -> 0, 5 -> 1' if sort == 'term' else 'lowest'}`"
        if attribute.kind == "category" or word.text[:1].isdigit():
            fix = f"to compare with a value, write `{left} = {right}`, or `!=` for `is not`"
        elif word.key in ("null", "empty", "blank", "unknown"):
            fix = f"to test for an empty cell, write `{left} is missing`"
        elif word.text in scope.declared("concept", name.text):
            fix = f"it is a concept, so write `rank({left} is {right})`"
        raise scope.unknown(sort, word, known, fix, f" for {shown(name.text)}")

    def _near(self, measure: Token, centre: Token, operator: Token, amount: Tree) -> Condition:
        scope = self._scope
        if not scope.declared(measure.key):
            scope.skip_if_broken(measure.key)
            scope.broken.add((measure.key, ""))
            fix = f"add a line such as `{FORMS[measure.key]}`"
            raise Mistake("undeclared", measure.start, f"no line says how to measure {measure.key}", fix)
        if operator.key in ("=", "!="):
            message = f"a {measure.key} cannot be compared with `{operator.key}`"
            raise Mistake("type", operator.start, message, "use `<=`, `<`, `>=` or `>`")
        pairs = self._centres[measure.key](centre)
        if not pairs and measure.key == "similarity":
            raise Mistake("syntax", centre.start, "this centre is empty", "write it as `(a = 1.3, c = red)`")
        value, width, fully = amount.children
        _refuse_ramp(fully)
        return written.Near(
            "similarity" if measure.key == "similarity" else "distance",
            pairs,
            cast(Order, operator.key),
            number(value, f"a {measure.key}"),
            _width(width),
        )

    def _at_least(self, needed: Token, trees: list[Tree], depth: int) -> Condition:
        parts = self._scope.each(self, trees, depth)
        count = number(needed, "the count")
        if not count.is_integer() or not 1 <= count <= len(parts):
            message = f"the count must be a whole number from 1 to {len(parts)}, the number of tests listed"
            raise Mistake("range", needed.start, message, "change the count, or put commas between the tests")
        return written.AtLeast(int(count), parts)

    def _rank(self, keyword: Token, inside: Tree, depth: int) -> Condition:
        self.needs_expanding = True
        trees = inside.children if inside.data == "conjunction" else [inside]
        if not any(map(_is_concept, trees)):
            fix = "join concepts and crisp tests with `and`, as in `rank(a is low and c = red)`"
            raise Mistake("rank", keyword.start, "this `rank` has no concept", fix)
        return written.Rank(self._scope.each(self._rank_part, trees, depth))

    def _rank_part(self, tree: Tree, depth: int) -> Condition:
        if not _is_concept(tree):
            return self(tree, depth)
        scope = self._scope
        name, _, word = tree.children
        concept = self._word("concept", name, word)
        if name.text not in scope.declared("reference") and ("reference", "") not in scope.broken:
            message = f"`rank` needs reference rows with {shown(name.text)}"
            fix = f"end the file with `reference {name.quoted}, ...:` and rows such as `(1, 2)`"
            raise Mistake("rank", name.start, message, fix)
        return concept


def _is_concept(tree: Tree) -> bool:
    return tree.data == "state" and not tree.children[1] and tree.children[2].type == "WORD"


def _refuse_ramp(fully: Token | None) -> None:
    if fully:
        fix = "use it in a plain comparison, as in `x > 30 fully at 170`, or write `±` alone"
        raise Mistake("syntax", fully.start, "`fully at` does not belong here", fix)


def _width(token: Token | None) -> float:
    return spread(token, "a width", zero_allowed=True) if token else 0.0


def _require_order(attribute: Attribute, at: Token) -> None:
    if attribute.kind == "category" and not attribute.ordered:
        fix = f"use `=` or `in`, or make it `number` or `low < high` on line {attribute.layout.line}"
        raise Mistake("type", at.start, f"the categories of {shown(attribute.name)} have no order", fix)
