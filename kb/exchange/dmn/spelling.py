"""Tests and arithmetic as FEEL.

Tests are lowered first, so no `not` stands above a comparison, and FEEL's null may count as false.
"""

import re
from collections.abc import Iterable
from decimal import Decimal

from kb.exchange.errors import NOT_IN_XML, NotExportable
from kb.grammar import expressions as written
from kb.grammar.expressions import PRECEDENCE, SHIFTS, Constant, Expression, Name
from kb.grammar.lowering import (
    Count,
    Every,
    Lowering,
    Member,
    Missing,
    Neutral,
    Paired,
    Some,
    Test,
    TextTest,
    Threshold,
    is_crisp,
)
from kb.grammar.model import Attribute, RuleSet
from kb.grammar.times import DAY, print_date, print_time
from kb.grammar.words import fold, print_number
from kb.wording import shown

_NAME = re.compile(
    r"(?!(?:and|or|not|if|then|else|for|in|some|every|between|instance|function|true|false|null)\b)"
    r"[^\W\d]\w*(?:[ ./'+*-]\w+)*"
)
_FUNCTIONS = {"ceil": "ceiling", "ln": "log", "mod": "modulo"}
_DURATIONS = {"year": "P{}Y", "month": "P{}M", "week": "P{}D", "day": "P{}D"}
_ESCAPED = re.compile(rf'["\\\n\t]|{NOT_IN_XML.pattern}')


def refusal(cause: str) -> NotExportable:
    return NotExportable("DMN", cause)


def is_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text))


def checked_name(text: str) -> str:
    if not is_name(text):
        raise refusal(f"FEEL cannot spell the name {shown(text)}; rename it, with letters, digits and `_`")
    return text


def string(text: str) -> str:
    def escaped(found: re.Match[str]) -> str:
        return f"\\{found[0]}" if found[0] in '"\\' else f"\\u{ord(found[0]):04x}"

    return f'"{_ESCAPED.sub(escaped, text)}"'


def figure(value: float, kind: str = "number") -> str:
    if kind == "number":
        text = print_number(value)
        return f"{Decimal(text):f}" if "e" in text else text
    if kind == "time":
        clock = print_time(round(value * DAY) / DAY).strip('"')
        return f'time("{clock}{"" if clock.count(":") == 2 else ":00"}")'
    if not value.is_integer():
        raise refusal(f"its dates have no time of day, as {print_date(value)} does")
    return f'date("{print_date(float(value))}")'


def all_of(parts: Iterable[str]) -> str:
    return _joined(" and ", [each for each in parts if each != "true"]) or "true"


def any_of(parts: Iterable[str]) -> str:
    return _joined(" or ", list(parts)) or "false"


def at_least(needed: int, parts: Iterable[str]) -> str:
    return f"{' + '.join(f'(if {each} then 1 else 0)' for each in parts)} >= {needed}"


def _joined(word: str, parts: list[str]) -> str:
    return word.join(f"({each})" for each in parts) if len(parts) > 1 else "".join(parts)


class FeelSpeller:
    """`paths` has the FEEL for each column that is not called by its own name. `used` gathers the columns."""

    def __init__(self, rules: RuleSet) -> None:
        self.lower = Lowering(rules)
        self.paths: dict[str, str] = {}
        self.used: dict[str, None] = {}
        self._columns = rules.attribute_by_name
        self._targets = {each.target.name: each.target for each in rules.deciders}
        self._lists = {
            each.target.name for each in rules.deciders for own in each.stages if own.traits.lists_classes
        }

    def type_of(self, name: str) -> str:
        if (target := self._targets.get(name)) and target.classes:
            return "string" if target.labels == "text" else target.labels
        column = target.as_attribute() if target else self._columns[name]
        if column.kind != "category":
            return column.kind
        return "boolean" if {*column.categories} == {"true", "false"} else "string"

    def values(self, name: str, values: Iterable[str]) -> str:
        spell = {"string": string, "boolean": str.lower}.get(
            self.type_of(name), lambda text: figure(float(text.replace("−", "-")))
        )
        return ", ".join(map(spell, values))

    def column(self, name: str) -> str:
        self.used[name] = None
        path, column = self.paths.get(name) or checked_name(name), self._columns[name]
        if not column.missing:
            return path
        if column.kind == "category":
            raise refusal(f"it has no codes for a missing text, as {shown(name)} does")
        codes = " or ".join(f"{path} = {figure(float(each), column.kind)}" for each in column.missing)
        return f"(if {codes} then null else {path})"

    def allowed(self, attribute: Attribute) -> str:
        """The values that a declaration lets through, as FEEL's tests. It is empty for any value."""
        ends = [
            (sign, figure(end, attribute.kind))
            for sign, end in ((">=", attribute.lowest), ("<=", attribute.highest))
            if end is not None
        ]
        if attribute.whole:
            tests = " and ".join(["? = floor(?)", *(f"? {sign} {end}" for sign, end in ends)])
        elif attribute.unlisted == "refused" and self.type_of(attribute.name) == "string":
            tests = self.values(attribute.name, attribute.categories)
        else:
            tests = f"[{ends[0][1]}..{ends[1][1]}]" if len(ends) == 2 else "".join(map(" ".join, ends))
        if attribute.required:
            return tests or "not(null)"
        codes = [figure(each, attribute.kind) for each in attribute.missing if not isinstance(each, str)]
        return tests and ", ".join([tests, *codes, "null"])

    def cell(self, test: Test, name: str) -> str | None:
        """The test as a cell under this column, or None if it needs a whole expression."""
        column = self._columns[name]
        match test:
            case _ if name in self._lists:
                return None
            case Neutral(plain):
                return self.cell(plain, name)
            case Member(_, values, True) if column.unlisted != "allowed" or name in self._targets:
                return self.values(name, (each for each in column.categories if each not in values)) or None
            case Member(_, values, negated) if values:
                return f"not({self.values(name, values)}, null)" if negated else self.values(name, values)
            case Missing(_, negated) if column.unlisted == "missing":
                return ("{}" if negated else "not({})").format(self.values(name, column.categories))
            case Missing(_, negated):
                return "not(null)" if negated else "null"
            case Threshold() | TextTest() if bound := self._bound(test, name):
                return " ".join(bound)
            case Every((first, second)) if (one := self._bound(first, name)) and (
                other := self._bound(second, name)
            ):
                (below, high), (above, low) = sorted((one, other))
                if (below, high, above) == ("<=", low, ">="):
                    return low
                if (below[0], above[0]) == ("<", ">"):
                    return f"{'[' if above == '>=' else '('}{low}..{high}{']' if below == '<=' else ')'}"
            case Some(parts):
                cells = [self.cell(each, name) or "not(" for each in parts]
                return None if any(each.startswith("not(") for each in cells) else ", ".join(cells)
        return None

    def _bound(self, test: Test, name: str) -> tuple[str, str] | None:
        """The operator and the value of a test on the order of this column alone."""
        if isinstance(test, Neutral):
            return self._bound(test.test, name)
        if isinstance(test, TextTest) and test.is_order and test.text.lower() == test.text.upper():
            return test.place, string(fold(test.text))
        if isinstance(test, Threshold) and len(test.sides) == 2 and test.sides[0] == Name(name):
            return test.operator, self.expression(test.sides[1], PRECEDENCE["^"])
        if not isinstance(test, Threshold) or test.sides:
            return None
        return _comparison(test, self._columns[name].kind)

    def holds(self, test: Test) -> str:
        """An expression that is true just where the test holds."""
        match test:
            case Neutral(plain):
                return self.holds(plain)
            case Every(parts):
                return all_of(map(self.holds, parts))
            case Some(parts):
                return any_of(map(self.holds, parts))
            case Count(needed, parts):
                return at_least(needed, map(self.holds, parts))
            case Threshold(_, operator, sides=(left, right)):
                return f"{self.expression(left, 0)} {operator} {self.expression(right, 0)}"
            case Threshold(name, sides=sides):
                subject = sides[0] if sides else Name(name)
                return " ".join([self.expression(subject, 0), *_comparison(test, self._kind(subject))])
            case Member(name, values, False) if name in self._lists:
                return any_of(
                    f"list contains({self.column(name)}, {self.values(name, [each])})" for each in values
                )
            case Member(name) | Missing(name) | TextTest(name) | Paired(name) if name in self._lists:
                raise refusal(
                    f"its engines differ on an empty list, so only `=` and `in` may test {shown(name)}"
                )
            case Member(name) | Missing(name):
                cell, column = self.cell(test, name), self.column(name)
                if cell is None:
                    return "false"
                inner = cell[4:-1] if cell.startswith("not(") else cell
                among = f"{column} in ({inner})" if ", " in inner else f"{column} = {inner}"
                return among if inner == cell else f"not({among})"
            case TextTest(name, place, text, negated, keeps_case):
                is_plain = keeps_case or text.lower() == text.upper()
                column = self.column(name) if is_plain else f"lower case({self.column(name)})"
                part = string(test.spelled(text))
                found = f"{column} {place} {part}" if test.is_order else f"{place}({column}, {part})"
                return all_of([f"{self.column(name)} != null", f"not({found})" if negated else found])
            case Paired(left, "=" | "!=" as operator, right) if self.type_of(left) == self.type_of(right):
                known = [self.holds(Missing(each, negated=True)) for each in (left, right)]
                return all_of([*known, f"{self.column(left)} {operator} {self.column(right)}"])
            case Paired(left, _, right):
                raise refusal(f"FEEL cannot compare {shown(left)} with {shown(right)} as kb does")
        raise refusal("FEEL has nothing like a `term`, a `similarity`, a `distance` or a `rank`")

    def degree(self, test: Test) -> str:
        match test:
            case _ if is_crisp(test):
                return f"(if {self.holds(test)} then 1 else 0)"
            case Neutral(plain, name, stand_in):
                return f"(if {self.holds(Missing(name))} then {figure(stand_in)} else {self.degree(plain)})"
            case Threshold(name, operator, _, width, centre, _, sides):
                subject = (
                    written.Arithmetic(("-",), sides)
                    if len(sides) == 2
                    else sides[0]
                    if sides
                    else Name(name)
                )
                if self._kind(subject) != "number":
                    raise refusal(f"FEEL has no soft test on a date or a time, as on {shown(name)}")
                value, sign = self.expression(subject, 1), "+" if operator[0] == ">" else "-"
                ramp = f"0.5 {sign} ({value} - {self.expression(Constant(centre), 1)}) / {figure(2 * width)}"
                return f"(if {value} = null then 0 else max(0, min(1, {ramp})))"
            case Every(parts, negated):
                degrees = [*map(self.degree, parts)]
                return f"min({', '.join(degrees)})" if negated else " * ".join(degrees)
            case Some(parts, True):
                return f"(1 - {' * '.join(f'(1 - {self.degree(each)})' for each in parts)})"
            case Some(parts):
                return f"max({', '.join(map(self.degree, parts))})"
        return self.holds(test)

    def _kind(self, expression: Expression) -> str:
        match expression:
            case Constant(_, kind):
                return kind
            case Name(name):
                return self._columns[name].kind
            case (
                written.Arithmetic(_, (first, *_))
                | written.Call("min" | "max", (first, *_))
                | written.Conditional(_, first)
            ):
                return self._kind(first)
        return "date" if isinstance(expression, written.Call) and expression.function in SHIFTS else "number"

    def expression(self, expression: Expression, above: int = -1) -> str:
        """The expression, in brackets unless it binds more tightly than the precedence `above`."""
        spell, precedence = self.expression, 1
        match expression:
            case Constant(value, kind):
                text = figure(value, kind)
                return f"({text})" if text[0] == "-" and above > 0 else text
            case Name(name):
                return self.column(name)
            case written.Chance(name):
                raise refusal(f"a decision of DMN has no chances, as {shown(name)} does")
            case written.Negative(operand):
                text = f"-{spell(operand, PRECEDENCE['^'])}"
            case written.Arithmetic(operators, (first, *others)):
                precedence, is_date = PRECEDENCE[operators[0]], self._kind(first) == "date"
                parts = (
                    self._duration(each, "day") if is_date else spell(each, precedence) for each in others
                )
                text = spell(first, precedence) + "".join(
                    f" {sign.replace('^', '**')} {part}" for sign, part in zip(operators, parts, strict=True)
                )
            case written.Conditional(condition, chosen, other):
                yes, no = (self.holds(self.lower(condition, negated)) for negated in (False, True))
                text, precedence = (
                    f"if {yes} then {spell(chosen, 0)} else if {no} then {spell(other, 0)} else null",
                    0,
                )
            case written.Call(function, (date, count)) if function in SHIFTS:
                text = f"{spell(date, 0)} {function[0]} {self._duration(count, function[2:])}"
            case written.Call(function, operands):
                return self._call(function, operands)
        return text if precedence > above else f"({text})"

    def _duration(self, count: Expression, unit: str) -> str:
        size = 7 if unit == "week" else 1
        if not isinstance(count, Constant):
            return f'duration("{_DURATIONS[unit].format(size)}") * {self.expression(count, 2)}'
        if not count.value.is_integer():
            raise refusal(f"its dates move by whole days, and not by {print_number(count.value)} {unit}s")
        sign, length = "-" if count.value < 0 else "", size * abs(int(count.value))
        return f'duration("{sign}{_DURATIONS[unit].format(length)}")'

    def _call(self, function: str, operands: tuple[Expression, ...]) -> str:
        first, *others = parts = [self.expression(each, 0) for each in operands]
        if function in ("hours", "minutes") or (
            function in ("hour", "minute") and self._kind(operands[0]) == "date"
        ):
            raise refusal(f"its dates have no time of day, and FEEL does not count `{function}` as kb does")
        if function == "days":
            return f"({others[0]} - {self.expression(operands[0], 1)}).days"
        if function in ("years", "months"):
            span = f"years and months duration({first}, {others[0]})"
            return f"{span}.years" if function == "years" else f"({span}.years * 12 + {span}.months)"
        if function == "round":
            return f"round half up({first}, {others[0] if others else 0})"
        if function in written.PARTS and function != "day of year":
            return f"{self.expression(operands[0], PRECEDENCE['^'])}.{function}"
        return f"{_FUNCTIONS.get(function, function)}({', '.join(parts)})"


def _comparison(test: Threshold, kind: str) -> tuple[str, str]:
    if kind == "time" and test.value >= 1:  # FEEL's day ends a second earlier.
        return ">" if test.operator[0] == ">" else "<=", 'time("23:59:59")'
    return test.operator, figure(test.value, kind)
