"""Reads arithmetic from syntax trees: it applies the precedence of operators, and checks the types."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from kb.grammar import expressions as written
from kb.grammar.conditions import And
from kb.grammar.expressions import FUNCTIONS, NEGATION_PRECEDENCE, PRECEDENCE, SPANS, Constant, Expression
from kb.grammar.limits import MAX_EXPRESSION_PARTS, MAX_NESTING
from kb.grammar.model import Kind
from kb.grammar.phrases import conditional
from kb.grammar.reading.scope import Scope
from kb.grammar.syntax.mistakes import Mistake, shortened, shown
from kb.grammar.syntax.tokens import Token
from kb.grammar.syntax.trees import Tree, first_token
from kb.grammar.times import read_quantity
from kb.grammar.words import read_number

_MOST_DIGITS = 15
_NEED_A_DATE = ("years", "months", "days", "year", "month", "day", "weekday", "day of year")
_ARGUMENTS = {(2, None): "two or more values", (1, 1): "one value", (1, 2): "one value and its digits"}


class Typed(NamedTuple):
    """An expression, the kind of value that it gives, and its offset in the statement."""

    expression: Expression
    kind: Kind
    start: int


def read_expression(scope: Scope, tree: Tree | Token) -> Typed:
    """A lone name may be of any kind. Anything longer gives a number, a date or a time."""
    return _ExpressionReader(scope).read(tree, 0)


def read_amount(scope: Scope, tree: Tree | Token, use: str, kind: Kind = "number") -> Expression:
    """An expression that must give a value of this kind."""
    return _of_kind(read_expression(scope, tree), use, kind).expression


def read_constant(token: Token) -> Constant | None:
    for kind in ("number", "date", "time"):
        if (value := read_quantity(token.text, kind)) is not None:
            return Constant(value, kind)
    return None


class _ExpressionReader:
    def __init__(self, scope: Scope) -> None:
        self._scope, self._parts = scope, 0

    def read(self, tree: Tree | Token, depth: int) -> Typed:
        if isinstance(tree, Token):
            self._count(depth)
            return self._word(tree)
        self._count(depth, 0)
        match tree.data, tree.children:
            case "bracket", [inside]:
                return self.read(inside, depth + 1)
            case "arithmetic", items:
                return self._operators(_with_signs_apart(items)[::-1], 1, depth)
            case "chance", [_, name, operator, conclusion]:
                return self._chance(name, operator, conclusion)
            case "conditional", [_, condition, chosen, other]:
                return self._conditional(condition, chosen, other, depth + 1)._replace(
                    start=first_token(tree).start
                )
            case "call", [Token(key="day") as day, Tree("call", [Token(key="year"), date])]:
                return _call(replace(day, key="day of year"), [self.read(date, depth + 1)])
            case "call", [function, *arguments]:
                return _call(function, [self.read(each, depth + 1) for each in arguments])
        fix = "to count something only in some cases, write `(if x > 1 then 1 else 0)`"
        raise Mistake("type", first_token(tree).start, "this is a condition, but a number is wanted", fix)

    def _count(self, depth: int, parts: int = 1) -> None:
        self._parts += parts
        if depth > MAX_NESTING or self._parts > MAX_EXPRESSION_PARTS:
            size = f"{MAX_NESTING} levels and {MAX_EXPRESSION_PARTS:,} names and numbers"
            raise self._scope.mistake(
                "limit", f"an expression is limited to {size}", "name its parts with `let`"
            )

    def _word(self, token: Token) -> Typed:
        scope, constant = self._scope, read_constant(token)
        if constant and (token.key or token.text not in scope.attributes):
            return Typed(constant, constant.kind, token.start)
        pieces = token.text.split("-")
        is_difference = all(piece in scope.attributes or read_number(piece) is not None for piece in pieces)
        if token.key and len(pieces) > 1 and is_difference and token.text not in scope.attributes:
            fix = f"to subtract, write `{shortened(' - '.join(pieces))}`"
            raise Mistake("unknown-attribute", token.start, f"{shown(token.text)} is read as one name", fix)
        attribute = scope.attribute(token)
        return Typed(written.Name(attribute.name), attribute.kind, token.start)

    def _conditional(
        self, condition: Tree | Token, chosen: Tree | Token, other: Tree | Token, depth: int
    ) -> Typed:
        scope = self._scope
        first, second = (self._branch(each, depth) for each in (chosen, other))
        _of_kind(second, "this `else`", first.kind)
        # A `let` is first read for its type alone, since its condition may use what is declared later.
        test = scope.read_condition(condition, depth) if scope.read_condition else And(())
        return first._replace(expression=conditional(test, first.expression, second.expression, scope.rules))

    def _branch(self, tree: Tree | Token, depth: int) -> Typed:
        scope = self._scope
        is_word = isinstance(tree, Token) and tree.text not in scope.attributes and not read_constant(tree)
        if (is_word and scope.is_value(first_token(tree))) or (
            typed := self.read(tree, depth)
        ).kind == "category":
            fix = "to choose a category, give each case a rule of its own"
            raise Mistake(
                "type", first_token(tree).start, "`if … then … else` gives a number, a date or a time", fix
            )
        return typed

    def _chance(self, name: Token, operator: Token, conclusion: Token) -> Typed:
        scope = self._scope
        scope.attribute(name)
        target = scope.targets.get(name.text)
        if target is None or target.kind != "class" or operator.key != "=":
            fix = "write `chance of TARGET = CLASS`, naming another target that has classes"
            raise Mistake("type", name.start, "only a class of another decision has a chance", fix)
        return Typed(written.Chance(name.text, scope.conclusion(conclusion, target)), "number", name.start)

    def _operators(self, waiting: list[Tree | Token], level: int, depth: int) -> Typed:
        """Takes operands and operators of at least this precedence from the end of `waiting`."""
        if level == NEGATION_PRECEDENCE:
            return self._signed(waiting, depth)
        result = self._operators(waiting, level + 1, depth)
        operators, operands = list[str](), [result.expression]
        while waiting and PRECEDENCE.get(_key(waiting[-1])) == level:
            operators.append(_key(waiting.pop()))
            following = self._operators(waiting, level + 1, depth)
            if level == PRECEDENCE["+"] and waiting and _is_duration(waiting[-1]):
                self._count(depth := depth + 1, 0)
                date = result._replace(expression=_joined(operators[:-1], operands))
                result = _shifted(date, operators[-1], following, _key(waiting.pop()))
                operators, operands = [], [result.expression]
                continue
            result = result._replace(kind=_kind_after(result, operators[-1], following))
            operands.append(following.expression)
        if level == PRECEDENCE["+"] and waiting:
            fix = "add it to a date, as in `filed + 3 months`"
            raise Mistake("type", first_token(waiting[-1]).start, "a length of time stands alone here", fix)
        return result._replace(expression=_joined(operators, operands))

    def _signed(self, waiting: list[Tree | Token], depth: int) -> Typed:
        """A power, with any signs before it. `-2 ^ 2` is -4, and `2 ^ 3 ^ 2` is 2 ^ 9."""
        self._count(depth, 0)
        item = waiting.pop()
        if _key(item) in ("+", "-"):
            signed = _of_kind(self._signed(waiting, depth + 1), "a sign", "number")
            if _key(item) == "+":
                return signed
            inner = signed.expression
            negative = Constant(-inner.value) if isinstance(inner, Constant) else written.Negative(inner)
            return signed._replace(expression=negative)
        base = self.read(item, depth)
        if not waiting or _key(waiting[-1]) != "^":
            return base
        waiting.pop()
        exponent = self._signed(waiting, depth + 1)
        power = written.Arithmetic(("^",), (base.expression, exponent.expression))
        return Typed(power, _kind_after(base, "^", exponent), base.start)


def _joined(operators: Sequence[str], operands: Sequence[Expression]) -> Expression:
    return written.Arithmetic(tuple(operators), tuple(operands)) if operators else operands[0]


def _is_duration(item: Tree | Token) -> bool:
    return isinstance(item, Token) and item.type == "DURATION"


def _shifted(date: Typed, sign: str, count: Typed, word: str) -> Typed:
    unit = word.removesuffix("s")
    _of_kind(date, f"`{sign} … {word}`", "date")
    number = _of_kind(count, f"`{word}`", "number").expression
    if unit in ("year", "month") and isinstance(number, Constant) and not number.value.is_integer():
        raise Mistake("range", count.start, f"a count of {unit}s must be whole", "use a shorter unit")
    return date._replace(expression=written.Call(f"{sign} {unit}", (date.expression, number)))


def _key(item: Tree | Token) -> str:
    """The item's operator, if it is one."""
    return item.key if isinstance(item, Token) and item.type != "WORD" else ""


def _with_signs_apart(items: Sequence[Tree | Token]) -> list[Tree | Token]:
    """`-2` is one token, but before `^` its sign applies to the power."""
    apart: list[Tree | Token] = []
    for item in items:
        base = apart[-1] if apart and _key(item) == "^" else None
        if isinstance(base, Token) and base.key[:1] in ("-", "−"):
            apart[-1:] = [replace(base, type="SIGN", key="-"), replace(base, text=base.text[1:])]
        apart.append(item)
    return apart


def _kind_after(left: Typed, operator: str, right: Typed) -> Kind:
    if operator == "-" and left.kind == right.kind and left.kind in ("date", "time"):
        fix = f"write `{'days' if left.kind == 'date' else 'hours'} from A to B`, with the earlier one first"
        raise Mistake("type", left.start, f"one {left.kind} cannot be subtracted from another", fix)
    is_shift = left.kind == "date" and operator in "+-"  # A date and a number of days give a date.
    for side in (right,) if is_shift else (left, right):
        _of_kind(side, f"`{operator}`", "number")
    return left.kind


def _call(function: Token, arguments: Sequence[Typed]) -> Typed:
    name, first = function.key, arguments[0]
    kind: Kind = "number"
    if name in FUNCTIONS:
        fewest, most = FUNCTIONS[name]
        if not fewest <= len(arguments) <= (most or len(arguments)):
            wanted = _ARGUMENTS.get((fewest, most), "two values")
            raise Mistake(
                "syntax", function.start, f"`{name}` takes {wanted}", "put commas between the values"
            )
        kind = first.kind if most is None and first.kind != "category" else "number"
        allowed: tuple[Kind, ...] = (kind,)
    else:
        allowed = ("date",) if name in _NEED_A_DATE else ("date", "time")
        allowed = (first.kind,) if name in SPANS and first.kind in allowed else allowed
    operands = tuple(_of_kind(each, f"`{name}`", *allowed).expression for each in arguments)
    if name == "round" and len(operands) == 2:
        digits = operands[1]
        if not (isinstance(digits, Constant) and digits.value in range(-_MOST_DIGITS, _MOST_DIGITS + 1)):
            message = f"the digits must be a whole number from -{_MOST_DIGITS} to {_MOST_DIGITS}"
            raise Mistake("range", arguments[1].start, message, "write, for example, `round(x, 2)`")
    return Typed(written.Call(name, operands), kind, function.start)


def _of_kind(typed: Typed, use: str, *kinds: Kind) -> Typed:
    if typed.kind in kinds:
        return typed
    subject = shown(typed.expression.name) if isinstance(typed.expression, written.Name) else "this"
    fixes = {
        "category": "declare it as a `number` if it holds numbers; else give each category a rule of its own",
        "number": "use an attribute that is declared so, or a value such as `2024-03-01`",
    }
    fix = fixes.get(typed.kind, "take a number from it, as in `years from A to B` or `hour of T`")
    what = "text" if typed.kind == "category" else f"a {typed.kind}"
    raise Mistake("type", typed.start, f"{use} needs a {' or a '.join(kinds)}, but {subject} is {what}", fix)
