"""The functions of `kb.export.operations`, and the graph's comparisons, as a PMML document defines them.

Each first asks whether an operand is missing, since few of PMML's own functions take a missing value.
"""

import math
import sys
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from kb.export.pmml.elements import Expression, apply, choose, element, field, typed
from kb.grammar.graph.nodes import LEAST_EXPONENT, TIDY_LIMITS, TIDY_TOLERANCE
from kb.grammar.model import DECIMALS

COMPARISONS = {
    "<": "lessThan",
    "<=": "lessOrEqual",
    ">": "greaterThan",
    ">=": "greaterOrEqual",
    "==": "equal",
}
_PREFIX = "kb."
_X, _Y, _Z = (field(_PREFIX + name) for name in "xyz")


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
    **{name: apply(name, _X, _Y) for name in COMPARISONS.values()},
    "finite": choose(apply("lessOrEqual", _SIZE, sys.float_info.max), _X),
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
            parameters = (element("ParameterField", name=each, **typed("double")) for each in read)
            guarded = choose(_all_known(*map(field, read)), body, WHERE_MISSING.get(name, math.nan))
            kind = typed("boolean" if name in COMPARISONS.values() else "double")
            yield element("DefineFunction", *parameters, guarded, name=_PREFIX + name, **kind)


def _called(body: Element) -> set[str]:
    names = (each.attrib["function"] for each in body.iter("Apply"))
    return {name.removeprefix(_PREFIX) for name in names if name.startswith(_PREFIX)}
