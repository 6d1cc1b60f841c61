"""Bounds on what an expression or a numeric target can come to. They may be too wide, never too narrow."""

import math
import operator
from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from copy import copy
from fractions import Fraction
from functools import reduce
from itertools import product
from typing import Any, NamedTuple

from kb.grammar.bands import Bands
from kb.grammar.expressions import (
    SHIFTS,
    Arithmetic,
    Call,
    Chance,
    Conditional,
    Constant,
    Expression,
    Name,
    Negative,
)
from kb.grammar.graph.arithmetic import MOST_MULTIPLIED
from kb.grammar.graph.nodes import TIDY_LIMITS, TIDY_TOLERANCE
from kb.grammar.graph.order import in_order
from kb.grammar.lowering import (
    ALWAYS,
    Every,
    Lowering,
    Member,
    Some,
    Test,
    Threshold,
    attributes_of,
    is_crisp,
)
from kb.grammar.model import DECIMALS, Attribute, Decider, Otherwise, RuleSet, Stage, Target
from kb.grammar.times import FIRST_DAY, LAST_DAY

KIND_LIMITS = {
    "number": (-math.inf, math.inf),
    "date": (FIRST_DAY, math.nextafter(LAST_DAY + 1, 0)),
    "time": (0.0, math.nextafter(1, 0)),
}
EXACT_UP_TO = 1e9
"""Below this size, doubles tell all the steps of an extent apart."""
_FINEST_STEPS = 10_000
_SLACK = 1e-11  # The relative error that is allowed for in a root, a logarithm or a power.
_MOST_RULES_COMBINED = 50
_PART_LIMITS = {
    "month": (1, 12),
    "day": (1, 31),
    "weekday": (1, 7),
    "hour": (0, 23),
    "minute": (0, 59),
    "day of year": (1, 366),
}
_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


class Extent(NamedTuple):
    """Every known value lies from `low` to `high`, and is a multiple of 1 / `steps` unless `steps` is 0.

    With known operands the value may still be missing, if an operation `fails` (as a division by zero does)
    or `overflows`.
    """

    low: float = -math.inf
    high: float = math.inf
    steps: int = 0
    fails: bool = False
    overflows: bool = False


class Extents:
    """Call it with an expression. `columns` has the extent of each numeric attribute, `let` and target.

    `fixed` names the `let` values that are worked out from constants alone, and are never missing.
    """

    def __init__(self, rules: RuleSet) -> None:
        self._rules, self._lower = rules, Lowering(rules)
        self.columns: MutableMapping[str, Extent] = {
            each.name: _declared(each) for each in rules.attributes if each.kind != "category"
        }
        self.fixed: set[str] = set()
        deciders = {each.target.name: each for each in rules.deciders}
        for name in in_order(rules.uses) if rules.lets or rules.others else ():
            own = rules.attribute_by_name.get(name)
            if own and own.kind != "category":
                found = self(own.formula) if own.formula else self._decided(deciders[name])
                self.columns[name] = Extent(*found[:3])
                if (
                    own.formula
                    and self.fixed.issuperset(rules.uses[name])
                    and not (found.fails or found.overflows)
                ):
                    self.fixed.add(name)

    def __call__(self, expression: Expression) -> Extent:
        found = self._untidied(expression)
        is_exact = isinstance(expression, Constant | Name | Chance)
        return found if is_exact else _tidied(found)

    def within(self, columns: dict[str, Extent]) -> "Extents":
        """A copy in which these columns have narrower extents."""
        other = copy(self)
        other.columns = ChainMap(columns, self.columns)
        return other

    def difference(self, left: Expression, right: Expression) -> Extent:
        return _applied(self(left), "-", self(right))

    def of_stage(self, stage: Stage) -> Extent:
        """The amounts that a stage gives, before the target's range is applied."""
        if stage.traits.concludes == "factor":
            return self._product(stage)
        if stage.traits.concludes != "points":
            return _union(self(rule.amount) for rule in stage.rules if rule.amount)
        groups: dict[str | int, list[tuple[Test, float]]] = defaultdict(list)
        formulas = [_applied(self(rule.amount), "*", Extent(0.0, 1.0)) for rule in stage.rules if rule.amount]
        for place, rule in enumerate(stage.rules):
            test = self._lower(rule.condition)
            groups[_only_column(test, self._rules) or place].append((test, rule.points or 0))
        parts = [each for group in groups.values() for each in _points(group, self._rules)] + formulas
        return _tidied(reduce(lambda total, each: _applied(total, "+", each), parts, _constant(0.0)))

    def _product(self, stage: Stage) -> Extent:
        """A rule with a condition gives something between 1 and its factor. A negative factor is missing."""
        found = _constant(1.0)
        for rule in stage.rules:
            assert rule.amount
            own = self(rule.amount)
            own = _from([own], max(own.low, 0.0), max(own.high, 0.0), fails=own.low < 0)
            found = _applied(found, "*", _union([own, _constant(1.0)]) if rule.condition else own)
        return _from([found], *_loosened(found.low, found.high))

    def _decided(self, decider: Decider) -> Extent:
        found = [self.of_stage(stage) for stage in decider.stages if stage.rules]
        if isinstance(decider.otherwise, Otherwise) and decider.otherwise.amount:
            found.append(self(decider.otherwise.amount))
        return kept_in_range(_union(found), decider.target)

    def _untidied(self, expression: Expression) -> Extent:
        match expression:
            case Constant(value):
                return _constant(value)
            case Name(name):
                return self.columns[name]
            case Chance():
                return Extent(0.0, 1.0)
            case Negative(operand):
                own = self._untidied(operand)
                return _from([own], -own.high, -own.low, own.steps)
            case Arithmetic(signs, operands):
                result, *others = map(self._untidied, operands)
                for sign, other in zip(signs, others, strict=True):
                    result = _applied(result, sign, other)
                return result
            case Conditional(_, chosen, other):
                return _union([self(chosen), self(other)])
            case Call(function, operands):
                return _called(function, list(map(self._untidied, operands)))


def kept_in_range(extent: Extent, target: Target) -> Extent:
    for function, limit in (("max", target.lowest), ("min", target.highest)):
        extent = extent if limit is None else _called(function, [extent, _constant(limit)])
    return extent


def _declared(attribute: Attribute) -> Extent:
    low, high = KIND_LIMITS[attribute.kind]
    if attribute.kind != "number":  # The ends of such a range stand for whole days or minutes.
        return Extent(low, high)
    return Extent(
        low if attribute.lowest is None else attribute.lowest,
        high if attribute.highest is None else attribute.highest,
        1 if attribute.whole else 0,
    )


def _only_column(test: Test, rules: RuleSet) -> str | None:
    """The attribute that a crisp test reads, if it reads only one and `degree_at` can work the test out."""

    def is_plain(part: Test) -> bool:
        if isinstance(part, Every | Some):
            return all(map(is_plain, part.parts))
        if isinstance(part, Member):
            return not any(part.attribute == each.target.name for each in rules.others)
        return isinstance(part, Threshold) and not (part.sides or part.width)

    names = attributes_of([test])
    return names[0] if len(names) == 1 and is_plain(test) else None


def _points(group: list[tuple[Test, float]], rules: RuleSet) -> Iterator[Extent]:
    """Extents that add up to the points of these rules. If there are several, they all test one column."""
    own = [_constant(points) for _, points in group]
    if len(group) == 1 or len(group) > _MOST_RULES_COMBINED or not all(map(_adds_exactly, own)):
        for (test, _), points in zip(group, own, strict=True):
            either = points if test == ALWAYS else _union([points, _constant(0.0)])
            yield either if is_crisp(test) else either._replace(steps=0)
        return
    bands = Bands(rules.attribute_by_name[attributes_of([group[0][0]])[0]], [test for test, _ in group])
    totals = (
        sum(degree * points for degree, (_, points) in zip(band.degrees, group, strict=True))
        for band in bands
    )
    yield _union(map(_constant, [0.0, *totals]))


def _constant(value: float) -> Extent:
    steps = Fraction(repr(float(value))).denominator if math.isfinite(value) else 0
    return Extent(value, value, steps if steps and not _FINEST_STEPS % steps else 0)


def _adds_exactly(extent: Extent) -> bool:
    """Whether the step is a power of two, so that sums of such values have no rounding error."""
    return extent.steps.bit_count() == 1


def _from(operands: list[Extent], low: float, high: float, steps: int = 0, fails: bool = False) -> Extent:
    """The result of an operation. It can fail or overflow wherever one of its operands can."""
    ends = low, high, *(end for each in operands for end in each[:2])
    overflows = not all(map(math.isfinite, ends)) or any(each.overflows for each in operands)
    return Extent(low, high, steps, fails or any(each.fails for each in operands), overflows)


def _union(extents: Iterable[Extent]) -> Extent:
    own = list(extents) or [Extent()]
    lows, highs, steps, fails, overflows = zip(*own, strict=True)
    return Extent(min(lows), max(highs), math.lcm(*steps), any(fails), any(overflows))


def _tidied(extent: Extent) -> Extent:
    """As `Graph.tidy`, which keeps values in their order."""

    def tidy(value: float) -> float:
        short = round(value, DECIMALS if abs(value) < TIDY_LIMITS[0] else 3)
        is_close = abs(value) < TIDY_LIMITS[1] and abs(short - value) <= abs(value) * TIDY_TOLERANCE
        return short if is_close else value

    return extent._replace(low=tidy(extent.low), high=tidy(extent.high))


def _applied(left: Extent, sign: str, right: Extent) -> Extent:
    if sign == "^":
        return _power(left, right)
    divisors, fails = right[:2], sign == "/" and right.low <= 0 <= right.high
    if fails:
        divisors = (right.low or math.ulp(0), right.high or -math.ulp(0))
        if not divisors[0] <= divisors[1] or divisors[0] < 0 < divisors[1]:
            return _from([left, right], -math.inf, math.inf, fails=True)
    corners = [end for pair in product(left[:2], divisors) for end in _around(_OPERATORS[sign], *pair)]
    steps = 0
    if sign in "+-" and _adds_exactly(left) and _adds_exactly(right):
        steps = max(left.steps, right.steps)
    elif sign == "*" and _adds_exactly(left) and _adds_exactly(right) and 1 in (left.steps, right.steps):
        steps = left.steps * right.steps
    return _from([left, right], min(corners, default=-math.inf), max(corners, default=math.inf), steps, fails)


def _around(operation: Callable[[Any, Any], Any], left: float, right: float) -> list[float]:
    """The doubles on either side of the exact result. There are none if it is undefined."""
    value = float(operation(left, right))
    if not all(map(math.isfinite, (value, left, right))):
        return [] if math.isnan(value) else [value]
    error = operation(Fraction(left), Fraction(right)) - Fraction(value)
    return [value, math.nextafter(value, math.inf if error > 0 else -math.inf)] if error else [value]


def _power(base: Extent, exponent: Extent) -> Extent:
    if exponent.low == exponent.high and exponent.low in range(1, MOST_MULTIPLIED + 1):
        factor = base if exponent.low % 2 else _called("abs", [base])
        found = reduce(lambda left, right: _applied(left, "*", right), [factor] * int(exponent.low))
        return _from([base, exponent], *_loosened(found.low, found.high))
    if base.low < 0 or (base.low == 0 and exponent.low <= 0):
        return _from([base, exponent], 0.0 if base.low >= 0 else -math.inf, math.inf, fails=True)
    corners = [or_infinite(math.pow, *pair) for pair in product(base[:2], exponent[:2])]
    return _from([base, exponent], *_loosened(min(corners), max(corners)))


def or_infinite(function: Callable[..., float], *arguments: float) -> float:
    try:
        return function(*arguments)
    except OverflowError:
        return math.inf


def _loosened(low: float, high: float) -> tuple[float, float]:
    return low * (1 - math.copysign(_SLACK, low)), high * (1 + math.copysign(_SLACK, high))


def _called(function: str, operands: list[Extent]) -> Extent:
    low, high, steps, *_ = operands[0]
    match function:
        case "min" | "max":
            extreme = min if function == "min" else max
            low, high = (extreme(each[side] for each in operands) for side in (0, 1))
            return _from(operands, low, high, _union(operands).steps)
        case "abs":
            return _from(operands, max(low, -high, 0.0), max(high, -low), steps)
        case "floor" | "ceil" | "round":
            return _rounded(operands, int(operands[1].low) if operands[1:] else 0)
        case "mod":
            divisor = operands[1]
            steps = 1 if steps == divisor.steps == 1 else 0
            low, high = min(divisor.low + steps, 0.0), max(divisor.high - steps, 0.0)
            return _from(operands, low, high, steps, fails=divisor.low <= 0 <= divisor.high)
        case _ if function in SHIFTS:
            is_partial = function.endswith(("year", "month")) and operands[1].steps != 1
            return _from(operands, -(EXACT_UP_TO**2), EXACT_UP_TO**2, fails=is_partial)
        case "sqrt":
            return _from(operands, *_loosened(*(max(end, 0) ** 0.5 for end in (low, high))), fails=low < 0)
        case "exp":
            return _from(operands, *_loosened(*(or_infinite(math.exp, end) for end in (low, high))))
        case "ln":
            ends = (math.log(end) if end > 0 else -math.inf for end in (low, high))
            return _from(operands, *_loosened(*ends), fails=low <= 0)
    # What is left are the whole numbers that come from dates and times.
    is_sane = all(abs(end) < EXACT_UP_TO for each in operands for end in each[:2])
    if not is_sane:
        return _from(operands, -math.inf, math.inf, 1)
    most = EXACT_UP_TO**2
    low, high = _PART_LIMITS.get(function, (-most, most))
    return _from(operands, low, high, 1)


def _rounded(operands: list[Extent], digits: int) -> Extent:
    unit, (low, high, *_) = Fraction(10) ** -digits, operands[0]

    def outward(end: float, rounding: Callable[[Fraction], int]) -> float:
        return or_infinite(lambda: float(rounding(Fraction(repr(float(end))) / unit) * unit))

    low = outward(low, math.floor) if abs(low) < EXACT_UP_TO else -math.inf
    high = outward(high, math.ceil) if abs(high) < EXACT_UP_TO else math.inf
    return _from(operands, low, high, 0 if _FINEST_STEPS % unit.denominator else unit.denominator)
