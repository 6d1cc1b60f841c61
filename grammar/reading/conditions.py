"""Conditions from syntax trees, and the centres and reference rows that each come as one token."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Literal, cast

from kb.grammar import conditions as written
from kb.grammar.conditions import Centre, Condition, Operator, Order, Value
from kb.grammar.expressions import Constant, Name
from kb.grammar.limits import MAX_NESTING, MIN_SPREAD
from kb.grammar.lowering import MIRRORED
from kb.grammar.model import Attribute
from kb.grammar.phrases import print_value
from kb.grammar.reading.expressions import Typed, read_constant, read_expression
from kb.grammar.reading.scope import Scope, distinct, number, spread
from kb.grammar.syntax.hints import FORMS, comma_in_number
from kb.grammar.syntax.mistakes import Mistake, shortened, shown
from kb.grammar.syntax.tokens import ATOM, Token, unquote
from kb.grammar.syntax.trees import Tree, extent, first_token
from kb.grammar.words import print_string, quote, read_number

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


class ConditionReader:
    """Turns a syntax tree into a `Condition`, checking its names and types.

    `needs_expanding` is set on meeting a definition or a `rank`, which are checked once all is read.
    """

    def __init__(self, scope: Scope) -> None:
        self.needs_expanding = False
        self._scope = scope
        self._centres = {measure: CentreReader(scope, measure) for measure in ("similarity", "distance")}
        self._tests: dict[str, Callable[..., Condition]] = {
            "chain": self._chain,
            "has_text": self._has_text,
            "compare": self._compare,
            "between": self._between,
            "among": self._among,
            "state": self._state,
            "near": self._near,
        }

    def __call__(self, tree: Tree | Token, depth: int = 0) -> Condition:
        if depth > MAX_NESTING:
            message = f"this condition is nested more than {MAX_NESTING} levels deep"
            raise self._scope.mistake("limit", message, "split it into several rules")
        if isinstance(tree, Token):
            return self._named(tree)
        if tree.data == "bracket":
            while isinstance(tree, Tree) and tree.data == "bracket":
                tree = tree.children[0]
            return self(tree, depth)
        if tree.data in ("arithmetic", "call", "chance", "text", "conditional"):
            fix = "compare it with something, as in `a + b > 10`"
            raise Mistake("type", first_token(tree).start, "this is a value, so it needs a test", fix)
        if tree.data in self._tests:
            return self._single_test(tree)
        if tree.data == "negation":
            return written.Not(self(tree.children[0], depth + 1))
        if tree.data == "rank":
            return self._rank(tree.children[0], tree.children[1], depth + 1)
        if tree.data == "at_least":
            return self._at_least(tree.children[0], tree.children[1:], depth + 1)
        parts = self._scope.each(self, tree.children, depth + 1)
        return written.And(parts) if tree.data == "conjunction" else written.Or(parts)

    def _single_test(self, tree: Tree) -> Condition:
        scope, test = self._scope, self._tests[tree.data](*tree.children)
        if scope.with_places and (span := scope.statement.written_at(*extent(tree, scope.statement.code))):
            scope.tests.append((span, test))
        return test

    def in_definition(self, tree: Tree | Token, depth: int) -> Condition:
        """The condition of an `if` inside a definition, when the other definitions are not yet known."""
        condition = self(tree, depth)
        if any(isinstance(part, written.Named) for part in written.walk(condition)):
            message, fix = "inside a definition, an `if` cannot use a definition", "name its value with `let`"
            raise Mistake("syntax", first_token(tree).start, message, fix)
        return condition

    def _named(self, name: Token) -> Condition:
        scope = self._scope
        self.needs_expanding = True
        if name.text in scope.declared("define"):
            scope.mention(name, "definition")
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

    def _compare(self, left: Tree | Token, operator: Token, amount: Tree) -> Condition:
        scope, (right, width, fully) = self._scope, amount.children
        if (soft := width or fully) and operator.key in ("=", "!="):
            fix = "remove the `±` or `fully at`, or write a range with `between`"
            raise Mistake("type", soft.start, f"a test with `{operator.key}` cannot be soft", fix)
        is_column = isinstance(left, Token) and left.text in scope.attributes
        if isinstance(right, Token) and isinstance(left, Token) and not is_column:
            if right.text in scope.attributes and not (width or fully) and not self._is_column(left):
                mirrored = replace(operator, key=MIRRORED.get(operator.key, operator.key))
                if scope.attributes[right.text].kind == "category" or read_constant(left):
                    return self._compare(right, mirrored, Tree("amount", [left, None, None]))
            if "-" not in left.text[1:]:
                scope.attribute(left, right)
        if not is_column or not (value := self._value_token(cast(Token, left), right)):
            return self._relation(left, operator, amount)
        attribute = scope.attribute(cast(Token, left))
        if operator.key not in ("=", "!="):
            _require_order(attribute, operator)
        threshold, softness = self._amount(Tree("amount", [value, width, fully]), attribute, may_ramp=True)
        end = self._ramp_end(fully, attribute, operator, threshold)
        return written.Compare(attribute.name, cast(Operator, operator.key), threshold, softness, end)

    def _is_column(self, token: Token) -> bool:
        return token.text in self._scope.attributes or token.text in self._scope.targets

    def _value_token(self, name: Token, side: Tree | Token) -> Token | None:
        """The plain value that a column is compared with, or None if that is a column or arithmetic."""
        scope = self._scope
        attribute = scope.attribute(name)
        if isinstance(side, Tree):
            if side.data == "arithmetic" and attribute.kind == "category":
                start, end = first_token(side).start, side.children[-1]
                run = scope.statement.code[start : end.end if isinstance(end, Token) else None]
                message = (
                    f"{shown(name.text)} is a category, and a value with signs in it needs double quotes"
                )
                raise Mistake("syntax", start, message, f"write {shortened(print_string(run))}")
            return cast(Token, side.children[0]) if side.data == "text" else None
        other = scope.attributes.get(side.text)
        if attribute.kind != "category":
            is_constant = read_constant(side) is not None and (bool(side.key) or other is None)
            is_name = other is not None or any(
                (each, side.text) in scope.broken for each in ("attribute", "let")
            )
            return None if not is_constant and (is_name or _is_difference(side, scope)) else side
        is_declared = side.text in scope.declared("category", name.text)
        is_plainly_quoted = not side.key and quote(side.text) == side.text
        is_column = other is not None and other is not attribute and other.kind == "category"
        return None if is_column and not is_declared and not is_plainly_quoted else side

    def _ramp_end(
        self, fully: Token | None, attribute: Attribute, operator: Token, start: Value
    ) -> float | None:
        if fully is None:
            return None
        end, is_rising = self._scope.quantity(fully, attribute), operator.key[0] == ">"
        if not MIN_SPREAD <= (end - cast(float, start)) * (1 if is_rising else -1) < math.inf:
            side = "above" if is_rising else "below"
            message = f"`fully at` needs a value {side} {print_value(start, attribute)}"
            fix = "the test starts to count at its first value, and counts in full from the second"
            raise Mistake("range", fully.start, message, fix)
        return end

    def _relation(self, left: Tree | Token, operator: Token, amount: Tree) -> Condition:
        right, width, fully = amount.children
        first, second = self._comparable([left, right], operator)
        if first.kind == "category" and (soft := width or fully):
            raise Mistake(
                "type", soft.start, "a test of categories cannot be soft", "remove the `±` and its width"
            )
        bound = second.expression
        if width or not isinstance(bound, Constant):
            _refuse_ramp(fully)
        start = bound.value if isinstance(bound, Constant) else 0.0
        end = self._ramp_end(fully, Attribute("this", first.kind), operator, start)
        sign = cast(Operator, operator.key)
        if isinstance(first.expression, Name) and isinstance(bound, Constant):
            return written.Compare(first.expression.name, sign, bound.value, _width(width), end)
        return written.Relation(first.expression, sign, bound, _width(width), end)

    def _comparable(self, trees: list[Tree | Token], operator: Token) -> tuple[Typed, ...]:
        """The sides of a comparison, which must be of one kind."""
        scope = self._scope
        sides = scope.each(lambda tree: read_expression(scope, tree), trees)
        for side in sides[1:]:
            if side.kind != sides[0].kind:
                kinds = [
                    ("text" if each.kind == "category" else f"a {each.kind}") for each in (sides[0], side)
                ]
                fix = "compare values of one kind; write a date as `2024-03-01`"
                raise Mistake("type", side.start, f"this compares {kinds[0]} with {kinds[1]}", fix)
        if sides[0].kind == "category" and operator.key not in ("=", "!="):
            columns = [scope.attributes[cast(Name, side.expression).name] for side in sides]
            if not all(each.ordered and each.categories == columns[0].categories for each in columns):
                message = "these columns do not have the same ordered categories"
                raise Mistake(
                    "type", operator.start, message, "use `=` or `!=`, or declare both with one order"
                )
        return sides

    def _chain(self, first: Tree | Token, before: Token, middle: Tree, after: Token, last: Tree) -> Condition:
        if {before.key[0], after.key[0]} not in ({"<"}, {">"}):
            fix = "write them as in `1 <= x < 5`, or join two tests with `and`"
            raise Mistake("syntax", after.start, "these two comparisons do not run the same way", fix)
        if soft := next(filter(None, [*middle.children[1:], *last.children[1:]]), None):
            fix = "write two tests, joined by `and`"
            raise Mistake("syntax", soft.start, "a range with arithmetic or two signs cannot be soft", fix)
        subject = middle.children[0]
        if (
            isinstance(subject, Token)
            and self._is_column(subject)
            and self._scope.attribute(subject).kind == "category"
        ):
            mirrored = replace(before, key=MIRRORED[before.key])
            return written.And(
                (
                    self._compare(subject, mirrored, Tree("amount", [first, None, None])),
                    self._compare(subject, after, last),
                )
            )
        low, own, high = (
            each.expression for each in self._comparable([first, subject, last.children[0]], before)
        )
        return written.Chain(low, (cast(Order, before.key), cast(Order, after.key)), own, high)

    def _between(self, name: Tree | Token, low: Tree, high: Tree) -> Condition:
        scope = self._scope
        if isinstance(name, Token):
            attribute = scope.attribute(name, first_token(low))
            _require_order(attribute, name)
            values = [
                self._value_token(name, side) if isinstance(side, Token) or side.data == "text" else None
                for side in (low.children[0], high.children[0])
            ]
            if all(values):
                ends = [
                    Tree("amount", [value, *end.children[1:]])
                    for value, end in zip(values, (low, high), strict=True)
                ]
                (start, start_width), (end, end_width) = scope.each(self._amount, ends, attribute)
                return written.Between(attribute.name, start, end, start_width, end_width)
        at_most = replace(first_token(low), key="<=")
        return self._chain(low.children[0], at_most, Tree("amount", [name, *low.children[1:]]), at_most, high)

    def _amount(self, amount: Tree, attribute: Attribute, may_ramp: bool = False) -> tuple[Value, float]:
        value, width, fully = amount.children
        if (soft := width or fully) and attribute.kind == "category":
            message = f"{shown(attribute.name)} is a category, so its tests cannot be soft"
            raise Mistake("type", soft.start, message, "remove the `±` or `fully at`, and its number")
        if width or not may_ramp:
            _refuse_ramp(fully)
        return self._scope.value(value, attribute), _width(width)

    def _among(self, name: Tree | Token, negated: Token | None, words: Tree) -> Condition:
        scope = self._scope
        attribute = scope.attribute(_lone(name, "in"), words.children[0])
        if attribute.kind == "number":
            scope.refuse_decimal_commas(words.children)
        return written.In(attribute.name, scope.each(scope.value, words.children, attribute), bool(negated))

    def _has_text(self, subject: Tree | Token, place: Token, text: Token) -> Condition:
        words = cast(written.TextPlace, place.key if place.key == "contains" else f"{place.key} with")
        attribute = self._scope.attribute(_lone(subject, words), replace(text, text="text"))
        if attribute.kind != "category":
            message = f"`{words}` needs text, but {shown(attribute.name)} is a {attribute.kind}"
            raise Mistake("type", place.start, message, "declare it as `text`, or compare it with a value")
        return written.HasText(attribute.name, words, text.text)

    def _state(self, subject: Tree | Token, negated: Token | None, word: Token) -> Condition:
        name = _lone(subject, "is")
        if word.type == "PRESENCE":
            return written.IsMissing(self._scope.attribute(name).name, bool(negated) != (word.key == "known"))
        test = self._word("term", name, word)
        return written.Not(test) if negated else test

    def _word(self, sort: Literal["term", "concept"], name: Token, word: Token) -> written.IsWord:
        scope = self._scope
        attribute = scope.attribute(name)
        known = scope.declared(sort, name.text)
        if word.text in known:
            scope.mention(word, sort, name.text)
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
            number(_lone(value, measure.key), f"a {measure.key}"),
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
        trees = inside.children if isinstance(inside, Tree) and inside.data == "conjunction" else [inside]
        if not any(map(_is_concept, trees)):
            fix = "join concepts and crisp tests with `and`, as in `rank(a is low and c = red)`"
            raise Mistake("rank", keyword.start, "this `rank` has no concept", fix)
        return written.Rank(self._scope.each(self._rank_part, trees, depth))

    def _rank_part(self, tree: Tree, depth: int) -> Condition:
        if not _is_concept(tree):
            return self(tree, depth)
        scope = self._scope
        name, _, word = tree.children
        name = _lone(name, "is")
        concept = self._word("concept", name, word)
        if name.text not in scope.declared("reference") and ("reference", "") not in scope.broken:
            message = f"`rank` needs reference rows with {shown(name.text)}"
            fix = f"end the file with `reference {name.quoted}, ...:` and rows such as `(1, 2)`"
            raise Mistake("rank", name.start, message, fix)
        return concept


def _is_difference(token: Token, scope: Scope) -> bool:
    """Whether a word such as `a-b` has the name of a column in it."""
    return "-" in token.text and any(piece in scope.attributes for piece in token.text.split("-"))


def _lone(tree: Tree | Token, test: str) -> Token:
    if isinstance(tree, Tree):
        fix = "give the arithmetic a name with `let`, and test that"
        raise Mistake("syntax", first_token(tree).start, f"`{test}` needs a plain name here", fix)
    return tree


def _is_concept(tree: Tree | Token) -> bool:
    return (
        isinstance(tree, Tree)
        and tree.data == "state"
        and not tree.children[1]
        and tree.children[2].type == "WORD"
    )


def _refuse_ramp(fully: Token | None) -> None:
    if fully:
        fix = "use it in a plain comparison, as in `x > 30 fully at 170`, or write `±` alone"
        raise Mistake("syntax", fully.start, "`fully at` does not belong here", fix)


def _width(token: Token | None) -> float:
    return spread(token, "a width", zero_allowed=True) if token else 0.0


def _require_order(attribute: Attribute, at: Token) -> None:
    if attribute.categories and not attribute.ordered:
        fix = f"use `=` or `in`, or make it `number`, `text` or `low < high` on line {attribute.layout.line}"
        raise Mistake("type", at.start, f"the categories of {shown(attribute.name)} have no order", fix)
