"""What arithmetic means, as nodes of the expression graph."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import cast

from kb.grammar import expressions as written
from kb.grammar.conditions import Condition, Not
from kb.grammar.expressions import PARTS, SHIFTS, SPANS, Chance, Constant, Expression, Name
from kb.grammar.graph.nodes import Function, Graph, Operand
from kb.grammar.times import DAY, HOUR, MINUTE

_SECONDS = {"days": DAY, "hours": HOUR, "minutes": MINUTE}
_UNITS = {"year": 12.0, "month": 1.0, "week": 7.0, "day": 1.0}
"""In months or in days."""
MOST_MULTIPLIED = 4
"""A whole power up to this is a product, which is many times faster."""
_WHOLE_FROM = 2.0**52
"""Every double of this size is a whole number."""
_DAYS_FROM_MARCH_OF_YEAR_0 = 719_468
"""To 1970-01-01. Years that start in March have their leap day last, which keeps the calendar simple."""

_WithZone = tuple[Operand, Operand | None]
"""A value and its zone. The zone is None unless the value is a date that comes from a column."""


class ArithmeticNodes:
    """Adds expressions to a graph. `source` gives the node of a column or a chance, and `holds` the
    rows for which a condition holds.

    A date's value is its clock as written, and `zone` gives the zone of a column of dates. Before two dates
    are compared, the second is moved to the zone of the first, if both have one.
    """

    def __init__(
        self,
        graph: Graph,
        source: Callable[[Name | Chance], Operand],
        zone: Callable[[str], Operand | None],
        holds: Callable[[Condition], Operand],
    ) -> None:
        self._graph, self._source, self._zone, self._holds = graph, source, zone, holds

    def value(self, expression: Expression) -> Operand:
        """The expression's value: missing unless it is finite, and free of the errors of binary fractions."""
        return self.value_and_zone(expression)[0]

    def value_and_zone(self, expression: Expression) -> _WithZone:
        node, zone = self._with_zone(expression)
        is_exact = isinstance(expression, Constant | Name | Chance | written.Conditional) or (
            isinstance(expression, written.Call) and expression.function in (*SPANS, *PARTS, *SHIFTS, "mod")
        )
        is_tidy = isinstance(expression, written.Arithmetic) and "-" in expression.operators
        return node if is_exact or is_tidy else self._graph.tidy(node), zone

    def difference(self, left: Expression, right: Expression) -> Operand:
        first, zone = self.value_and_zone(left)
        return self._graph.add(first, self._moved(self.value_and_zone(right), zone), -1.0)

    def _with_zone(self, expression: Expression) -> _WithZone:
        match expression:
            case Name(name):
                return self._source(expression), self._zone(name)
            case written.Arithmetic(operators, operands):
                first, zone = self._with_zone(operands[0])
                result = first
                for operator, operand in zip(operators, operands[1:], strict=True):
                    result = self._apply(result, operator, self._node(operand))
                # 1000.1 - 1000 keeps the rounding error of 1000.1, which is large beside 0.1.
                return self._graph.tidy(result, first) if "-" in operators else result, zone
            case written.Call("min" | "max" as function, operands):
                extreme = partial(self._extreme, cast(Function, function))
                return reduce(extreme, map(self._with_zone, operands))
            case written.Call(function, (date, count)) if function in SHIFTS:
                moment, zone = self._with_zone(date)
                return self._shifted(moment, function, self.value(count)), zone
            case written.Conditional(condition, chosen, other):
                rows = self._holds(condition), self._holds(Not(condition))
                values, zones = zip(*map(self.value_and_zone, (chosen, other)), strict=True)
                has_zone = any(each is not None for each in zones)
                return self._one_of(rows, values), self._one_of(rows, zones) if has_zone else None
        return self._node(expression), None

    def _one_of(self, rows: Sequence[Operand], values: Sequence[Operand | None]) -> Operand:
        chosen, other = (math.nan if each is None else each for each in values)
        return self._graph.choose(rows[0], chosen, self._graph.choose(rows[1], other, math.nan))

    def _shifted(self, moment: Operand, shift: str, count: Operand) -> Operand:
        """A later or an earlier date, at the same time of day. A fraction of a month leaves it missing."""
        graph, (sign, unit) = self._graph, shift.split()
        count = graph.add(0.0, count, _UNITS[unit] * (1 if sign == "+" else -1))
        if unit in ("year", "month"):
            months, day = self._months_and_day(moment)
            is_whole = graph.compare(count, "<=", graph.floor(count))
            start, end = (self._first_day(graph.add(graph.add(months, count), later)) for later in (0.0, 1.0))
            last = graph.function("min", graph.add(start, day), end)
            days = graph.add(graph.add(last, -1.0), graph.floor(moment), -1.0)
            count = graph.choose(is_whole, days, math.nan)
        seconds = graph.add(self._seconds(moment), self._seconds(count))
        return graph.function("quotient", seconds, float(DAY))

    def _first_day(self, months: Operand) -> Operand:
        """The date on which a month starts, given the whole months since January of the year 0."""
        graph, quotient = self._graph, self._quotient
        from_march = graph.add(months, -2.0)
        year, month = quotient(from_march, 12), self._remainder(from_march, 12)
        days = graph.add(-_DAYS_FROM_MARCH_OF_YEAR_0, quotient(graph.add(2.0, month, 153.0), 5))
        for years, added in ((1, 365.0), (4, 1.0), (100, -1.0), (400, 1.0)):
            days = graph.add(days, quotient(year, years), added)
        return days

    def _extreme(self, function: Function, left: _WithZone, right: _WithZone) -> _WithZone:
        graph = self._graph
        if left[1] is None and right[1] is None:
            return graph.function(function, left[0], right[0]), None
        moved = self._moved(right, left[1])
        smaller, larger = (moved, left[0]) if function == "min" else (left[0], moved)
        takes_right = graph.either(graph.compare(smaller, "<", larger), graph.missing(right[0]))
        zones = (math.nan if zone is None else zone for _, zone in (right, left))
        return graph.choose(takes_right, right[0], left[0]), graph.choose(takes_right, *zones)

    def _moved(self, date: _WithZone, new_zone: Operand | None) -> Operand:
        """The same instant on the clock of another zone."""
        graph, (clock, zone) = self._graph, date
        if zone is None or new_zone is None:
            return clock
        shift = graph.add(new_zone, zone, -1.0)
        moved = graph.divide(graph.add(self._seconds(clock), shift), DAY)
        return graph.choose(graph.missing(shift), clock, moved)

    def _node(self, expression: Expression) -> Operand:
        graph = self._graph
        match expression:
            case Constant(value):
                return float(value)
            case Chance():
                return self._source(expression)
            case Name() | written.Arithmetic() | written.Call("min" | "max") | written.Conditional():
                return self._with_zone(expression)[0]
            case written.Call(function) if function in SHIFTS:
                return self._with_zone(expression)[0]
            case written.Call("mod", operands):
                whole, divisor = map(self.value, operands)
                times = graph.floor(graph.tidy(graph.function("quotient", whole, divisor)))
                return graph.tidy(graph.add(whole, graph.multiply(times, divisor), -1.0), whole)
            case written.Negative(operand):
                return graph.add(0.0, self._node(operand), -1.0)
            case written.Call("round", (operand, *digits)):
                places = digits[0].value if digits and isinstance(digits[0], Constant) else 0
                return self._rounded(self._node(operand), int(places))
            case written.Call("floor", (operand,)):
                return graph.floor(self.value(operand))
            case written.Call("ceil", (operand,)):
                return graph.add(0.0, graph.floor(self.value(written.Negative(operand))), -1.0)
            case written.Call(function, (start, end)):
                first, zone = self._with_zone(start)
                return self._span(function, first, self._moved(self._with_zone(end), zone))
            case written.Call(function, operands):
                node = self._node(operands[0])
                return (
                    self._part(function, node)
                    if function in PARTS
                    else graph.function(cast(Function, function), node)
                )

    def _apply(self, left: Operand, operator: str, right: Operand) -> Operand:
        graph = self._graph
        if operator in "+-":
            return graph.add(left, right, 1.0 if operator == "+" else -1.0)
        if operator == "*":
            return graph.multiply(left, right)
        if operator == "/":
            return graph.function("quotient", left, right)
        if isinstance(right, float) and right in range(1, MOST_MULTIPLIED + 1):
            return reduce(graph.multiply, [left] * int(right))
        return graph.function("power", left, right)

    def _rounded(self, value: Operand, digits: int) -> Operand:
        """Halves go away from zero, and 2.675 counts as a half although its double is a little less."""
        graph, unit = self._graph, 10.0 ** abs(digits)
        scale, unscale = (graph.multiply, graph.divide) if digits >= 0 else (graph.divide, graph.multiply)
        size = graph.tidy(scale(graph.function("abs", value), unit))
        rounded = self._with_sign_of(value, unscale(graph.floor(graph.add(size, 0.5)), unit))
        return graph.choose(graph.within([(size, "<", _WHOLE_FROM)]), rounded, value)

    def _with_sign_of(self, value: Operand, size: Operand) -> Operand:
        graph = self._graph
        return graph.choose(graph.within([(value, "<", 0)]), graph.add(0.0, size, -1.0), size)

    def _span(self, unit: str, start: Operand, end: Operand) -> Operand:
        """Whole units from the start to the end, and a negative count if the end is the earlier."""
        graph = self._graph
        if unit in _SECONDS:
            difference, size = graph.add(self._seconds(end), self._seconds(start), -1.0), _SECONDS[unit]
        else:  # Dates are numbered so that each month takes 100, whatever its length.
            difference = graph.add(self._calendar_number(end), self._calendar_number(start), -1.0)
            size = 1_200 if unit == "years" else 100
        return self._with_sign_of(difference, self._quotient(graph.function("abs", difference), size))

    def _part(self, part: str, moment: Operand) -> Operand:
        graph = self._graph
        if part == "weekday":  # 1970-01-01 was a Thursday.
            return graph.add(self._remainder(graph.add(graph.floor(moment), 3.0), 7), 1.0)
        if part in ("hour", "minute"):
            unit, count = (HOUR, 24) if part == "hour" else (MINUTE, 60)
            return self._remainder(self._quotient(self._seconds(moment), unit), count)
        months, day = self._months_and_day(moment)
        if part == "day":
            return day
        if part == "day of year":
            january = self._first_day(graph.add(0.0, self._quotient(months, 12), 12.0))
            return graph.add(graph.add(graph.floor(moment), january, -1.0), 1.0)
        return self._quotient(months, 12) if part == "year" else graph.add(self._remainder(months, 12), 1.0)

    def _calendar_number(self, moment: Operand) -> Operand:
        months, day = self._months_and_day(moment)
        return self._graph.add(day, months, 100.0)

    def _months_and_day(self, moment: Operand) -> tuple[Operand, Operand]:
        """The whole months since January of the year 0, and the day of the month."""
        graph, quotient = self._graph, self._quotient
        days = graph.add(graph.floor(moment), _DAYS_FROM_MARCH_OF_YEAR_0)
        # Four centuries have 146,097 days, four years 1,461, and five months from March on have 153.
        quarters = graph.add(3.0, days, 4.0)
        century = quotient(quarters, 146_097)
        quarters = graph.add(3.0, quotient(graph.add(quarters, century, -146_097.0), 4), 4.0)
        year = quotient(quarters, 1_461)
        fifths = graph.add(2.0, quotient(graph.add(quarters, year, -1_461.0), 4), 5.0)
        month = quotient(fifths, 153)
        day = graph.add(quotient(graph.add(fifths, month, -153.0), 5), 1.0)
        return graph.add(graph.add(graph.add(month, 2.0), year, 12.0), century, 1_200.0), day

    def _seconds(self, moment: Operand) -> Operand:
        return self._graph.floor(self._graph.add(0.5, moment, DAY))

    def _quotient(self, whole: Operand, divisor: int) -> Operand:
        return self._graph.floor(self._graph.divide(whole, divisor))

    def _remainder(self, whole: Operand, divisor: int) -> Operand:
        return self._graph.add(whole, self._quotient(whole, divisor), -divisor)
