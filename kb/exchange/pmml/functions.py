"""The functions that a PMML document defines: `kb.exchange.operations`, comparisons and the readers of cells.

Each first asks whether an operand is missing, since few of PMML's own functions take a missing value.
"""

import math
import re
import sys
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from kb.exchange.pmml.elements import Expression, apply, choose, element, field, typed
from kb.exchange.syntax import CLOCK, DECIMAL
from kb.grammar.graph.nodes import LEAST_EXPONENT, TIDY_LIMITS, TIDY_TOLERANCE
from kb.grammar.model import DECIMALS
from kb.grammar.times import DAY, HOUR, MINUTE
from kb.tables.cells.spelling import MISSING_NUMBERS

COMPARISONS = {
    "<": "lessThan",
    "<=": "lessOrEqual",
    ">": "greaterThan",
    ">=": "greaterOrEqual",
    "==": "equal",
}
_PREFIX = "kb."
_X, _Y, _Z = (field(_PREFIX + name) for name in "xyz")
_TEXT, _UNSURE, _WANTED = (field(_PREFIX + name) for name in ("text", "unsure", "wanted"))
_TYPES = {
    **dict.fromkeys(("text", "wanted", "checked", "written"), "string"),
    **dict.fromkeys(("unsure", *COMPARISONS.values()), "boolean"),
}
"""The parameters and functions that are not doubles."""

_BLANK = rf"\A\s*(?:{'|'.join(map(re.escape, sorted(MISSING_NUMBERS)))})\s*\z"
_FOURTH = "(0[48]|[2468][048]|[13579][26])"
_DAY = (
    r"((?!0000)\d{4}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
    rf"|(\d\d{_FOURTH}|{_FOURTH}00)-02-29)"
)
_PARTS = r"^(?:(\d+)-(\d+)-(\d+).?)?(\d*):?(\d*):?(\d*).*"


def call(name: str, *operands: Expression) -> Element:
    if name == "tidy":  # A function of PMML has no optional parameter.
        operands = (*operands, 0.0)[:2]
    return apply(_PREFIX + name, *operands)


def _all_known(*values: Element) -> Element:
    tests = [apply("isNotMissing", each) for each in values]
    return apply("and", *tests) if len(tests) > 1 else tests[0]


def _finite(function: str, *operands: Element) -> Element:
    are_finite = _all_known(*(call("finite", each) for each in operands))
    return choose(are_finite, call("finite", apply(function, *operands)))


def _to_decimals(decimals: int) -> Element:
    return apply("/", apply("rint", apply("*", _X, 10.0**decimals)), 10.0**decimals)


def _drift(part: Expression, rest: Expression) -> Element:
    return apply("/", apply("*", part, part), apply("max", apply("+", rest, part), 1.0))


def _written(form: str, text: Element = _TEXT) -> Element:
    """The text if it has this form, and missing if it means so. Any other text fails the row."""
    return call("written", text, rf"\A\s*({form})\s*\z")


def _part(group: int) -> Element:
    """A number in an ISO date or time, which is 0 if it is left out."""
    return call("part", _TEXT, f"0${group}")


def _whole(part: Expression, divisor: float) -> Element:
    return apply("floor", apply("/", part, float(divisor)))


# Engines differ in their calendars and time zones, so days are counted here, in years that start in March.
_YEAR = apply("+", _X, _whole(apply("-", _Y, 3.0), 12))
_DAYS = apply(
    "sum",
    *(_whole(apply("*", _YEAR, 1461.0), 4), apply("*", _whole(_YEAR, 100), -1.0), _whole(_YEAR, 400)),
    _whole(apply("+", apply("*", apply("modulo", apply("+", _Y, 9.0), 12.0), 153.0), 2.0), 5),
    *(_Z, -719_469.0),
)
_CLOCK = [apply("*", _part(4), float(HOUR)), apply("*", _part(5), float(MINUTE)), _part(6)]
# PMML has no way to raise an error. JPMML raises one on taking this text for a number, and PMML4S on
# taking it for a regular expression.
_MESSAGE = apply("concat", ") kb cannot read the cell ", _TEXT)
_FAILURE = apply("concat", _MESSAGE, call("finite", _MESSAGE))
_IS_READ = apply("or", apply("matches", _TEXT, _WANTED), apply("matches", _TEXT, _BLANK))
_SIZE, _WHOLE = apply("abs", _X), apply("rint", _X)
_LINE = apply("+", apply("*", apply("-", _X, _Y), _Z), 0.5)
_DEVIATIONS = apply("*", apply("-", _X, _Y), apply("/", 1.0, _Z))
_UNKNOWN, _OPPOSED = apply("-", _Z, _Y), apply("-", _Y, _X)
_DRIFT = apply("+", _drift(_UNKNOWN, _X), _drift(_OPPOSED, _UNKNOWN))
_LARGER_SIZE = apply("max", _SIZE, apply("abs", _Y))
_SHORT = choose(apply("lessThan", _LARGER_SIZE, TIDY_LIMITS[0]), call("rounded", _X), _to_decimals(3))
_IS_CLOSE = apply(
    "lessOrEqual", apply("abs", apply("-", _SHORT, _X)), apply("*", _LARGER_SIZE, TIDY_TOLERANCE)
)
_BODIES = {
    "finite": choose(apply("lessOrEqual", _SIZE, sys.float_info.max), _X),
    "checked": choose(apply("matches", _TEXT, choose(_UNSURE, _FAILURE, "^")), _TEXT),
    "written": choose(
        apply("matches", call("checked", _TEXT, apply("not", _IS_READ)), _WANTED), apply("trimBlanks", _TEXT)
    ),
    "part": apply("replace", _TEXT, _PARTS, _WANTED),
    "days": _DAYS,
    "dated": apply(
        "/", apply("sum", apply("*", call("days", *map(_part, (1, 2, 3))), float(DAY)), *_CLOCK), float(DAY)
    ),
    "timed": apply("/", apply("sum", *_CLOCK), float(DAY)),
    "number": _written(f"{DECIMAL}|-?Infinity", apply("replace", _TEXT, r"inf\b", "Infinity")),
    "date": call("dated", _written(f"{_DAY}([ T]{CLOCK})?")),
    "time": call("timed", _written(rf"{CLOCK}|\d(:[0-5]\d){{1,2}}")),
    **{name: apply(name, _X, _Y) for name in COMPARISONS.values()},
    "ramp": apply("min", apply("max", _LINE, 0.0), 1.0),
    "rounded": _to_decimals(DECIMALS),
    "tidy": choose(
        apply("lessThan", _LARGER_SIZE, TIDY_LIMITS[1]), choose(_IS_CLOSE, _SHORT, _X), call("finite", _X)
    ),
    # PMML's own `floor` gives an integer, which may have only 32 bits.
    "floor": choose(apply("greaterThan", _WHOLE, _X), apply("-", _WHOLE, 1.0), _WHOLE),
    "divide": choose(apply("notEqual", _Y, 0.0), apply("/", _X, _Y)),
    "odds": apply("exp", apply("max", _X, LEAST_EXPONENT)),
    "quotient": _finite(_PREFIX + "divide", _X, _Y),
    "power": _finite("pow", _X, _Y),
    "smaller": _finite("min", _X, _Y),
    "larger": _finite("max", _X, _Y),
    "absolute": call("finite", _SIZE),
    "sqrt": choose(apply("greaterOrEqual", _X, 0.0), _finite("sqrt", _X)),
    "ln": choose(apply("greaterThan", _X, 0.0), _finite("ln", _X)),
    "exp": _finite("exp", _X),
    "apart": apply("abs", apply("-", _X, _Y)),
    "gaussian": call("odds", apply("*", apply("*", _DEVIATIONS, _DEVIATIONS), -0.5)),
    "distance": call(
        "rounded", apply("/", apply("+", apply("*", 2.0, apply("+", _UNKNOWN, _OPPOSED)), _DRIFT), _Z)
    ),
}
"""Each comes after those that it calls."""
WHERE_MISSING = {
    **dict.fromkeys(COMPARISONS.values(), False),
    **dict.fromkeys(("odds", "gaussian"), math.exp(LEAST_EXPONENT)),
    "ramp": 0.0,
}
"""What a function gives for a missing operand. Any other gives a missing value."""


def definitions(fields: list[Element]) -> Iterator[Element]:
    """The definition of each function that these fields need."""
    needed = {name for each in fields for name in _called(each)}
    for name in reversed(_BODIES):
        needed |= _called(_BODIES[name]) if name in needed else set()
    for name, body in _BODIES.items():
        if name in needed:
            read = sorted({each.attrib["field"] for each in body.iter("FieldRef")})
            parameters = (element("ParameterField", name=each, **_typed(each)) for each in read)
            guarded = choose(_all_known(*map(field, read)), body, WHERE_MISSING.get(name, math.nan))
            yield element("DefineFunction", *parameters, guarded, name=_PREFIX + name, **_typed(name))


def _typed(name: str) -> dict[str, str]:
    return typed(_TYPES.get(name.removeprefix(_PREFIX), "double"))


def _called(body: Element) -> set[str]:
    names = (each.attrib["function"] for each in body.iter("Apply"))
    return {name.removeprefix(_PREFIX) for name in names if name.startswith(_PREFIX)}
