"""Reads FEEL, and works out what each expression stands for. What kb cannot say exactly is refused."""

import json
import math
import re
from collections import ChainMap
from collections.abc import Iterable, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import cache, reduce
from operator import eq, ge, gt, le, lt, ne
from typing import Any, cast

from lark import Lark, Token, Tree, UnexpectedInput

from kb.exchange.dmn.draft import RuleDraft, class_name, column_name
from kb.exchange.dmn.values import (
    OTHERWISE,
    Bounded,
    Branch,
    Branches,
    Categorical,
    Duration,
    Figure,
    Holds,
    Knowledge,
    Symbolic,
    Truth,
    Untranslatable,
    Untyped,
    both,
    constant,
    either,
    joined,
    number,
    opposite,
    type_of,
)
from kb.grammar.conditions import (
    Between,
    Compare,
    HasText,
    In,
    IsMissing,
    Operator,
    Relation,
    Value,
)
from kb.grammar.expressions import PARTS, Call, Constant, Expression, Name, Negative
from kb.grammar.lowering import MIRRORED, OPPOSITE
from kb.grammar.model import RuleSet
from kb.grammar.phrases import conditional
from kb.grammar.times import read_date, read_time
from kb.wording import shown

Names = ChainMap[str, Symbolic]

_NUMBER, _STRING = r"(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?", r'"(?:[^"\\]|\\.)*"'
_GRAMMAR = rf"""
start: value ("," value)*
?value: "if" value "then" value "else" value -> choice
      | disjunction
      | bound
bound: COMPARISON sum
?disjunction: conjunction ("or" conjunction)*
?conjunction: test ("and" test)*
?test: sum
     | sum COMPARISON sum -> comparison
     | sum "between" sum "and" sum -> between
     | sum "in" (sum | bound) -> among
!?sum: product (("+" | "-") product)*
!?product: power (("*" | "/") power)*
!?power: signed ("**" signed)*
?signed: atom | "-" signed -> negative
?atom: NUMBER | STRING | NAME
     | "@" STRING -> moment
     | atom "." NAME -> path
     | NAME "(" (argument ("," argument)*)? ")" -> call
     | "(" value ")"
     | "(" value ("," value)+ ")" -> list
     | "[" value ("," value)* "]" -> list
     | "{{" pair ("," pair)* "}}" -> structure
     | range
!range: ("[" | "(" | "]") sum ".." sum ("]" | ")" | "[")
?argument: value | pair
pair: (NAME | STRING) ":" value
COMPARISON: /[<>!]=|[<>=]/
NUMBER: /{_NUMBER}/
STRING: /{_STRING}/
NAME: /`[^`]+`|[^\W\d]\w*|\?/
%ignore /\s+|\/\/[^\n]*|\/\*[\s\S]*?\*\//
"""
_LITERAL = re.compile(f"(?P<NUMBER>{_NUMBER})|(?P<STRING>{_STRING})")
_KEYWORDS: dict[str, Symbolic] = {"true": True, "false": False, "null": None}
_ORDERS = {"=": eq, "!=": ne, "<": lt, "<=": le, ">": gt, ">=": ge}
_OF_ONE_NUMBER = {
    "abs": "abs",
    "floor": "floor",
    "ceiling": "ceil",
    "sqrt": "sqrt",
    "log": "ln",
    "exp": "exp",
}
_LONG_NAMES = (
    *("starts with", "ends with", "lower case", "list contains", "distinct values", "day of year"),
    *("date and time", "years and months duration", "round half up", "round half even"),
)


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr")


class FeelReader:
    """A name in FEEL may hold spaces and signs, so all the model's `names` must be known beforehand."""

    def __init__(self, draft: RuleDraft, names: Iterable[str]) -> None:
        self._draft = draft
        self.undeclared: dict[str, None] = {}
        self.compares_letters = False
        long = (each for each in {*names, *_LONG_NAMES} if re.match(r"[^\W\d]\w*[^\w`][^`]*$", each))
        choices = "|".join(
            re.escape(each).replace(r"\ ", r"\s+") for each in sorted(long, key=len, reverse=True)
        )
        self._long_name = re.compile(rf"{_STRING}|`[^`]*`|(?<!\w)({choices})(?!\w)")

    def _parsed(self, text: str) -> list[Any]:
        if plain := _LITERAL.fullmatch(text):
            return [Token(str(plain.lastgroup), text)]
        marked = self._long_name.sub(lambda found: f"`{found[1]}`" if found[1] else found[0], text)
        try:
            return _parser().parse(marked).children
        except UnexpectedInput:
            cause = "is not FEEL that kb reads, which has no loops, filters or definitions of functions"
            raise Untranslatable(f"{shown(text)} {cause}") from None

    def value(self, text: str, names: Names) -> Symbolic:
        values = self.values(text, names)
        if len(values) > 1:
            raise Untranslatable(f"{shown(text)} is several values, where one is wanted")
        return values[0] if values else None

    def values(self, text: str, names: Names) -> list[Symbolic]:
        return [self._value(each, names) for each in self._parsed(text)] if text else []

    def passes(self, subject: Symbolic, text: str, names: Names) -> Holds:
        """Where the subject passes the tests in a cell."""
        if text in ("", "-"):
            return True
        trees, names = self._parsed(text), names.new_child({"?": subject})
        first = trees[0]
        is_call = len(trees) == 1 and isinstance(first, Tree) and first.data == "call"
        if is_negated := is_call and first.children[0] == "not" and text.startswith("not"):
            trees = first.children[1:]
        found, values = [], []
        for tree in trees:
            value = self._value(tree, names)
            if "?" in text and isinstance(tree, Tree) and any(tree.scan_values(lambda each: each == "?")):
                found.append(self.truth(value))
            else:
                values.append(value)
        found.append(self._among(subject, values))
        return _any(found).no if is_negated else _any(found).yes

    def _value(self, tree: Any, names: Names) -> Symbolic:
        if isinstance(tree, Token):
            return self._word(tree, names)
        match tree.data, tree.children:
            case "path", [whole, key]:
                return self._part(self._value(whole, names), _name(key))
            case "structure", pairs:
                fields: dict[str, Symbolic] = {}
                for key, entry in (each.children for each in pairs):
                    own = self._value(entry, names.new_child(fields))
                    fields[_name(key)] = self._draft.named(own)
                return fields
            case "call", [function, *arguments]:
                keys = [_name(each.children[0]) if _is_pair(each) else None for each in arguments]
                values = [
                    self._value(each.children[1] if _is_pair(each) else each, names) for each in arguments
                ]
                return self.call(_name(function), keys, values, names)
            case "sum" | "product" | "power", [first, *rest]:
                result = self._value(first, names)
                for sign, operand in zip(rest[::2], rest[1::2], strict=True):
                    result = self._arithmetic(result, sign.replace("**", "^"), self._value(operand, names))
                return result
            case "comparison", [left, operator, right]:
                return self._compared(self._value(left, names), str(operator), self._value(right, names))
            case "bound", [operator, end]:
                return Bounded(((str(operator), self._value(end, names)),))
            case "range", [opening, low, _, high, closing]:
                above, below = ">=" if opening == "[" else ">", "<=" if closing == "]" else "<"
                return Bounded(((above, self._value(low, names)), (below, self._value(high, names))))
        match tree.data, [self._value(each, names) for each in tree.children]:
            case "choice", [test, chosen, other]:
                return self.choice(test, chosen, other)
            case "disjunction", parts:
                return _any([self.truth(each) for each in parts])
            case "conjunction", parts:
                return _all([self.truth(each) for each in parts])
            case "between", [subject, low, high]:
                return self._among(subject, [Bounded(((">=", low), ("<=", high)))])
            case "among", [subject, tests]:
                return self._among(subject, [tests])
            case "negative", [Figure(Constant(fixed), "number")]:
                return number(-fixed)
            case "negative", [operand]:
                return None if operand is None else Figure(Negative(self.expression(operand)))
            case "moment", [str(text)]:
                return _moment(text)
            case _, items:
                return items

    def _word(self, token: Token, names: Names) -> Symbolic:
        if token.type == "NUMBER":
            value = float(token)
            if not math.isfinite(value) or (token.isdigit() and Decimal(token) != Decimal(value)):
                raise Untranslatable(f"{shown(token)} has more digits than kb's numbers hold")
            return number(value)
        name = _name(token)
        if token.type == "STRING":
            return name
        if name in _KEYWORDS or name in names:
            return _KEYWORDS[name] if name in _KEYWORDS else names[name]
        self.undeclared[name] = None
        return Untyped(name)

    def choice(self, test: Symbolic, chosen: Symbolic, other: Symbolic) -> Symbolic:
        if isinstance(holds := self.truth(test).yes, bool):
            return chosen if holds else other
        kind = type_of(chosen) or type_of(other)
        chosen, other = (self._draft.typed(each, kind) for each in (chosen, other))
        return Branches([Branch(holds, chosen), Branch(True, other, OTHERWISE)])

    def truth(self, value: Symbolic) -> Truth:
        value = self._draft.typed(self._draft.operand(value), "boolean")
        if value is None or isinstance(value, bool):
            return Truth(value is True, value is False)
        if isinstance(value, Categorical) and value.type == "boolean":
            return Truth(Compare(value.name, "=", "true"), Compare(value.name, "=", "false"))
        if not isinstance(value, Truth):
            raise Untranslatable(f"a {type_of(value)} stands where a boolean is wanted")
        return value

    def expression(self, value: Symbolic, kind: str = "number") -> Expression:
        value = self._draft.typed(self._draft.operand(value), kind)
        if not isinstance(value, Figure) or value.type != kind:
            raise Untranslatable(f"a {type_of(value)} stands where kb needs a {kind}")
        return value.expression

    def _part(self, whole: Symbolic, key: str) -> Symbolic:
        whole = self._draft.operand(whole)
        if isinstance(whole, Untyped):
            return whole if whole.fault else Untyped(f"{whole.name}.{key}")
        if isinstance(whole, Figure) and whole.type != "number" and key in PARTS:
            return Figure(Call(key, (whole.expression,)))
        if whole is not None and not (isinstance(whole, dict) and key in whole):
            raise Untranslatable(f"kb knows of no {shown(key)} in this {type_of(whole)}")
        return whole[key] if whole else None

    def _arithmetic(self, left: Symbolic, sign: str, right: Symbolic) -> Symbolic:
        left, right = self._draft.operand(left), self._draft.operand(right)
        if left is None or right is None:
            return None
        if isinstance(left, Duration) and sign in "+*":
            left, right = right, left
        if isinstance(right, Duration) and sign == "*":
            factor = self.expression(left)
            return replace(
                right, count=factor if right.count == Constant(1) else joined(factor, "*", right.count)
            )
        if isinstance(right, Duration) and sign in "+-":
            return Figure(Call(f"{sign} {right.unit}", (self.expression(left, "date"), right.count)), "date")
        if sign == "-" and "date" in (type_of(left), type_of(right)):
            ends = self.expression(right, "date"), self.expression(left, "date")
            return {"days": Figure(Call("days", ends))}
        if "string" in (type_of(left), type_of(right)):
            raise Untranslatable("it joins strings, and kb does not build text")
        return Figure(joined(self.expression(left), sign, self.expression(right)))

    def _among(self, subject: Symbolic, tests: Sequence[Symbolic]) -> Truth:
        subject = self._draft.named(self._draft.operand(subject))
        tests = [each for test in tests for each in (test if isinstance(test, list) else [test])]
        found = [self._meets(subject, each) for each in tests if each is not None]
        is_listing = len(tests) > 1 and all(each is None or constant(each) is not None for each in tests)
        values = dict.fromkeys(each.yes.value for each in found if isinstance(each.yes, Compare))
        if is_listing and values and (name := column_name(subject)):
            if len(values) > 1:
                yes, no = (In(name, tuple(values), negated) for negated in (False, True))
                found = [Truth(yes, either(no, IsMissing(name)))]
            if None in tests:
                return Truth(either(_any(found).yes, IsMissing(name)), In(name, tuple(values), negated=True))
        return _any([*found, self._compared(subject, "=", None)] if None in tests else found)

    def _meets(self, subject: Symbolic, test: Symbolic) -> Truth:
        if isinstance(test, Bounded):
            ends = [self._compared(subject, operator, end) for operator, end in test.ends]
            match [each.yes for each in ends]:
                case [Compare(name, ">=", low), Compare(other, "<=", high)] if (
                    name == other and cast(Any, low) <= high
                ):
                    return replace(_all(ends), yes=Between(name, low, high))
            return _all(ends)
        if isinstance(test, Categorical) and test.type == "list" and constant(subject) is not None:
            is_listed = self._test(test, "=", subject)
            return Truth(is_listed, opposite(self._draft.certain(is_listed)))
        if isinstance(test, Truth) and type_of(subject) != "boolean":
            return test  # In Camunda, a cell may be a whole condition.
        return self._compared(subject, "=", test)

    def _compared(self, left: Symbolic, operator: str, right: Symbolic) -> Truth:
        """An order is null beside null, but `=` and `!=` take null as a value like any other."""
        draft = self._draft
        if operator == "!=":
            return _negated(self._compared(left, "=", right))
        left, right = draft.operand(left), draft.operand(right)
        if left is None or right is None:
            blank = draft.missing(right if left is None else left)
            return Truth(blank, opposite(blank)) if operator == "=" else Truth(False, False)
        left = draft.typed(left, type_of(right) or ("" if operator == "=" else "number"))
        right = draft.typed(right, type_of(left))
        if constant(left) is not None and constant(right) is None:
            left, operator, right = right, MIRRORED.get(operator, operator), left
        kind = type_of(left)
        if kind != type_of(right) or kind not in ("number", "string", "date", "time", "boolean"):
            raise Untranslatable(f"kb cannot compare a {kind} with a {type_of(right)}")
        if isinstance(left, Truth) and isinstance(right, bool) and operator == "=":
            holds = left.yes if right else left.no
            return Truth(holds, opposite(draft.certain(holds)))
        if isinstance(left, Truth) or isinstance(right, Truth):
            return self._compared(draft.named(left), operator, draft.named(right))
        holds = self._test(left, operator, right)
        if operator != "=":
            return Truth(holds, self._test(left, OPPOSITE[cast(Any, operator)], right))
        first, second = draft.missing(left), draft.missing(right)
        differ = either(
            self._test(left, "!=", right), both(first, opposite(second)), both(second, opposite(first))
        )
        return Truth(either(holds, both(first, second)), differ)

    def _test(self, left: Symbolic, operator: str, right: Symbolic) -> Holds:
        """The comparison as kb makes it, which holds for no missing value."""
        fixed, name, sign = constant(right), column_name(left), cast(Operator, operator)
        if (own := constant(left)) is not None:
            return bool(_ORDERS[operator](cast(Any, own), cast(Any, fixed)))
        if isinstance(left, Figure) and isinstance(right, Figure):
            if name and fixed is not None:
                return Compare(name, sign, cast(Value, fixed))
            return Relation(left.expression, sign, right.expression)
        assert isinstance(left, Categorical)
        categories, text = self._draft.categories(left.name), class_name(right)
        if operator not in ("=", "!="):
            is_caseless = text == text.lower() and (left.is_lowered or text == text.upper())
            if categories or fixed is None or not is_caseless:
                raise Untranslatable("FEEL puts capitals before small letters, and kb orders them alike")
        elif isinstance(right, Categorical):
            self.compares_letters |= left.type == "string"
            return Relation(Name(left.name), sign, Name(right.name))
        elif left.is_lowered and (categories or text != text.lower()):
            raise Untranslatable("kb compares `lower case` only of free text, and with small letters")
        elif categories and text not in categories:
            return operator == "!=" and IsMissing(left.name, negated=True)
        elif not text.strip():
            raise Untranslatable("it tests for an empty text, which kb reads as a missing value")
        self._note_letters(left, text)
        return Compare(left.name, sign, text)

    def _note_letters(self, column: Categorical, text: str) -> None:
        is_given = column.type == "string" and column.name in self._draft.attributes and not column.is_lowered
        self.compares_letters |= is_given and text.lower() != text.upper()

    def call(self, name: str, keys: Sequence[str | None], values: list[Symbolic], names: Names) -> Symbolic:
        """`keys` has the parameter that each value is given for, or None where its place says so."""
        function = names.get(name)
        if not isinstance(function, Knowledge):
            if any(keys):
                raise Untranslatable(f"kb reads the arguments of {shown(name)} only by their order")
            return self._built_in(name, [self._draft.operand(each) for each in values])
        given = [key for key in keys if key] or function.parameters
        if len(given) != len(values) or not set(given) <= set(function.parameters):
            raise Untranslatable(f"the arguments do not match the parameters of {shown(name)}")
        return function.body(dict.fromkeys(function.parameters) | dict(zip(given, values, strict=True)))

    def _built_in(self, name: str, values: list[Symbolic]) -> Symbolic:
        draft, amount = self._draft, self.expression
        if name in ("min", "max", "sum", "mean") and len(values) == 1 and isinstance(values[0], list):
            values = [draft.operand(each) for each in values[0]]
        match name, values:
            case "not", [value]:
                return _negated(self.truth(value))
            case "date" | "time" | "date and time" | "duration", [str(text)]:
                return _moment(text.partition("T")[0] if name == "date" else text)
            case "list contains", [items, item] if type_of(items) == "list":
                return self._among(item, [items])
            case "distinct values", [Categorical(column, "list")]:
                return replace(draft.lists[column], is_distinct=True)
            case "lower case", [text] if isinstance(own := draft.typed(text, "string"), Categorical):
                return replace(own, is_lowered=True)
            case "starts with" | "ends with" | "contains", [text, str(part)] if part:
                own = draft.typed(text, "string")
                if isinstance(own, Categorical) and own.type == "string":
                    self._note_letters(own, part)
                    test = HasText(own.name, name, part)
                    return Truth(test, opposite(test))
            case "day of year", [date]:
                return Figure(Call(name, (amount(date, "date"),)))
            case "years and months duration", [start, end]:
                ends = amount(draft.named(start), "date"), amount(draft.named(end), "date")
                years = Call("years", ends)
                months = joined(Call("months", ends), "-", joined(Constant(12), "*", years))
                return {"years": Figure(years), "months": Figure(months)}
            case "min" | "max" | "sum" | "mean" | "modulo", _ if None in values:
                return None
            case "min" | "max", [first, _, *_]:
                kind = cast(Any, type_of(first) if type_of(first) in ("date", "time") else "number")
                return Figure(Call(name, tuple(amount(each, kind) for each in values)), kind)
            case "sum" | "mean", [_, *_]:
                total = reduce(lambda left, right: joined(left, "+", right), map(amount, values))
                return Figure(total if name == "sum" else joined(total, "/", Constant(len(values))))
            case "modulo", [whole, divisor]:
                return Figure(Call("mod", (amount(whole), amount(divisor))))
            case "round half up", [value, digits]:
                return Figure(Call("round", (amount(value), amount(digits))))
            case "decimal" | "round half even", [value, Figure(Constant(places))] if places in range(16):
                unit = Constant(10.0**places)
                scaled = amount(draft.named(Figure(joined(amount(value), "*", unit))))
                goes_down = Relation(Call("mod", (scaled, Constant(2))), "=", Constant(0.5))
                down, nearest = (
                    Call("floor", (each,)) for each in (scaled, joined(scaled, "+", Constant(0.5)))
                )
                return Figure(joined(conditional(goes_down, down, nearest, RuleSet()), "/", unit))
            case _, [value] if name in _OF_ONE_NUMBER:
                return None if value is None else Figure(Call(_OF_ONE_NUMBER[name], (amount(value),)))
        kinds = ", ".join(type_of(each) or "input" for each in values)
        raise Untranslatable(f"kb has no function like {shown(f'{name}({kinds})')}")


def _name(token: Token) -> str:
    """The text of a string, or a name with single spaces."""
    if token.type != "STRING":
        return " ".join(token.strip("`").split())
    as_json = re.sub(r"\\(U[0-9a-fA-F]{6}|.)", _escape_for_json, token)
    try:
        return str(json.loads(as_json, strict=False))
    except ValueError:
        raise Untranslatable(f"{shown(token)} has an escape that FEEL lacks") from None


def _escape_for_json(found: re.Match[str]) -> str:
    if len(found[1]) > 1 and int(found[1][1:], 16) <= 0x10FFFF:
        return json.dumps(chr(int(found[1][1:], 16)))[1:-1]
    return "'" if found[1] == "'" else found[0]


def _is_pair(tree: Any) -> bool:
    return isinstance(tree, Tree) and tree.data == "pair"


def _moment(text: str) -> Symbolic:
    if span := re.fullmatch(r"(-?)P(?:(\d{1,6})D|(?=\d)(?:(\d{1,6})Y)?(?:(\d{1,6})M)?)", text):
        sign, days, years, months = span.groups()
        count = int(days) if days else 12 * int(years or 0) + int(months or 0)
        return Duration("day" if days else "month", Constant(float(-count if sign else count)))
    if (date := read_date(text)) is not None:
        return Figure(Constant(date, "date"), "date")
    if ":" in text and (time := read_time(text)) is not None:
        return Figure(Constant(time, "time"), "time")
    raise Untranslatable(f"{shown(text)} is no date or time without a zone, nor whole days, months or years")


def _negated(truth: Truth) -> Truth:
    return Truth(truth.no, truth.yes)


def _all(parts: Sequence[Truth]) -> Truth:
    return Truth(both(*(each.yes for each in parts)), either(*(each.no for each in parts)))


def _any(parts: Sequence[Truth]) -> Truth:
    return Truth(either(*(each.yes for each in parts)), both(*(each.no for each in parts)))
