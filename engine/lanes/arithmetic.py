"""Operators and functions on lanes and masks."""

import math
import operator
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from kb.engine.lanes.vectors import (
    DOUBLES,
    FLOATS,
    NARROW,
    SINGLES,
    WIDE,
    WORD,
    LanesType,
    as_lanes,
    broadcast,
    primitive,
    shape_among,
)
from kb.grammar.graph.nodes import LEAST_EXPONENT

_BITS_OF_ROOT_HALF = 0x3F3504F3
_LEAST_SINGLE_EXPONENT = -30.0


def _constant(builder: Any, number: float, vector: Any = DOUBLES) -> Any:
    return broadcast(builder, vector.element(number), vector.count)


def _call(builder: Any, name: str, *values: Any) -> Any:
    vector = values[0].type
    shape = ir.FunctionType(vector, [value.type for value in values])
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    return builder.call(cgutils.get_or_insert_function(builder.module, shape, name), values)


def _multiply_add(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    return builder.fadd(builder.fmul(left, right), addend)


def _polynomial(builder: Any, value: Any, coefficients: list[float]) -> Any:
    result = _constant(builder, coefficients[-1], value.type)
    for coefficient in reversed(coefficients[:-1]):
        result = _multiply_add(builder, result, value, _constant(builder, coefficient, value.type))
    return result


def _on_lanes(emit: Callable[..., Any]) -> Callable[..., Any]:
    """A numba code generator that hands `emit` every argument as lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        shape = shape_among(signature.return_type, *signature.args)
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(as_lanes(context, builder, *pair, shape) for pair in pairs))

    return generate


def _define_operator(functions: tuple[Any, ...], result: Any, emit: Callable[..., Any]) -> None:
    """A `result` of `WIDE` stands for lanes of the operands' shape."""

    def typer(left: Any, right: Any) -> Any:
        if (shape := shape_among(left, right)) not in (left, right):
            return None
        return shape if result == WIDE else result

    for function in functions:
        type_callable(function)(lambda _: typer)
        for sides in ((LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType)):
            lower_builtin(function, *sides)(_on_lanes(emit))


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(symbol, left, right), ir.IntType(left.type.count))
        return builder.zext(bits, WORD)

    return emit


def _extreme(symbol: str) -> Callable[..., Any]:
    return lambda builder, left, right: builder.select(builder.fcmp_ordered(symbol, left, right), left, right)


_define_operator((operator.add, operator.iadd), WIDE, ir.IRBuilder.fadd)
_define_operator((operator.sub, operator.isub), WIDE, ir.IRBuilder.fsub)
_define_operator((operator.mul, operator.imul), WIDE, ir.IRBuilder.fmul)
_define_operator((operator.truediv,), WIDE, ir.IRBuilder.fdiv)
_define_operator((operator.lt,), types.int64, _comparison("<"))
_define_operator((operator.le,), types.int64, _comparison("<="))
_define_operator((operator.gt,), types.int64, _comparison(">"))
_define_operator((operator.ge,), types.int64, _comparison(">="))
_define_operator((operator.eq,), types.int64, _comparison("=="))


@primitive
def fill(_: Any, number: Any) -> Any:
    return WIDE(number), _on_lanes(lambda _, lanes: lanes)


@primitive
def fill_singles(_: Any, number: Any) -> Any:
    return SINGLES(number), _on_lanes(lambda _, lanes: lanes)


@primitive
def fill_narrow(_: Any, number: Any) -> Any:
    return NARROW(number), _on_lanes(lambda _, lanes: lanes)


@primitive
def maximum(_: Any, left: Any, right: Any) -> Any:
    """Gives `right` where either is NaN."""
    return shape_among(left, right)(left, right), _on_lanes(_extreme(">"))


@primitive
def minimum(_: Any, left: Any, right: Any) -> Any:
    """Gives `right` where either is NaN."""
    return shape_among(left, right)(left, right), _on_lanes(_extreme("<"))


@primitive
def absolute(_: Any, lanes: Any) -> Any:
    return lanes(lanes), _on_lanes(lambda builder, value: _call(builder, "fabs", value))


@primitive
def nearest_integer(_: Any, lanes: Any) -> Any:
    return lanes(lanes), _on_lanes(lambda builder, value: _call(builder, "rint", value))


@primitive
def floor(_: Any, lanes: Any) -> Any:
    return lanes(lanes), _on_lanes(lambda builder, value: _call(builder, "floor", value))


@primitive
def square_root(_: Any, lanes: Any) -> Any:
    return lanes(lanes), _on_lanes(lambda builder, value: _call(builder, "sqrt", value))


def _library_function(name: str, operand_count: int) -> Callable[..., Any]:
    """A function of the C library, as exact as Python's own, of one or both of two operands.

    It is called for each row in a mask. The other rows keep the first operand.
    """

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        double = ir.DoubleType()
        function = builder.module.declare_intrinsic(
            f"llvm.{name}", [double], ir.FunctionType(double, [double] * operand_count)
        )
        *operands, mask = (cgutils.alloca_once_value(builder, value) for value in values)
        with cgutils.for_range(builder, builder.ctpop(values[2])):
            left = builder.load(mask)
            builder.store(builder.and_(left, builder.sub(left, WORD(1))), mask)
            lane = builder.cttz(left, ir.IntType(1)(1))
            cells = [builder.gep(builder.bitcast(each, double.as_pointer()), [lane]) for each in operands]
            builder.store(builder.call(function, list(map(builder.load, cells[:operand_count]))), cells[0])
        return builder.load(operands[0])

    return primitive(lambda _, first, second, mask: (first(first, first, types.int64), generate))


power, exact_exp, exact_log = map(_library_function, ("pow", "exp", "log"), (2, 1, 1))


def _float_bits(vector: Any) -> tuple[Any, int, int]:
    """The vector of integers as wide as these floats, their bits of mantissa, and their exponent's bias."""
    width, mantissa, bias = (64, 52, 1023) if vector.element == ir.DoubleType() else (32, 23, 127)
    return ir.VectorType(ir.IntType(width), vector.count), mantissa, bias


def _exp(builder: Any, exponent: Any) -> Any:
    def constant(number: float, vector: Any = exponent.type) -> Any:
        return _constant(builder, number, vector)

    integers, mantissa, bias = _float_bits(exponent.type)
    least, terms = (LEAST_EXPONENT, 13) if mantissa == 52 else (_LEAST_SINGLE_EXPONENT, 7)
    exponent = _extreme(">")(builder, exponent, constant(least))
    # Adding this leaves the biased power of two in the low bits of the float.
    shifter = constant(1.5 * 2.0**mantissa + bias)
    shifted = _multiply_add(builder, exponent, constant(1 / math.log(2)), shifter)
    rest = _multiply_add(builder, builder.fsub(shifted, shifter), constant(-math.log(2)), exponent)
    series = _polynomial(builder, rest, [1 / math.factorial(power) for power in range(terms)])
    bits = builder.shl(builder.bitcast(shifted, integers), constant(mantissa, integers))
    return builder.fmul(series, builder.bitcast(bits, exponent.type))


@primitive
def exp(_: Any, lanes: Any) -> Any:
    """For exponents up to 700. Those below -200, and NaN, give exp(-200), which keeps denormals away.

    For singles those limits are 88 and -30.
    """
    return lanes(lanes), _on_lanes(_exp)


@primitive
def log(_: Any, lanes: Any) -> Any:
    """For positive, finite singles."""

    def emit(builder: Any, value: Any) -> Any:
        # The value is 2^power × mantissa, with the mantissa between √½ and √2.
        integers, places, _ = _float_bits(FLOATS)
        bits, shift = builder.bitcast(value, integers), _constant(builder, places, integers)
        power = builder.ashr(builder.sub(bits, _constant(builder, _BITS_OF_ROOT_HALF, integers)), shift)
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(power, shift)), FLOATS)
        one = _constant(builder, 1.0, FLOATS)
        ratio = builder.fdiv(builder.fsub(mantissa, one), builder.fadd(mantissa, one))
        series = _polynomial(builder, builder.fmul(ratio, ratio), [2 / odd for odd in range(1, 9, 2)])
        whole = builder.fmul(builder.sitofp(power, FLOATS), _constant(builder, math.log(2), FLOATS))
        return _multiply_add(builder, series, ratio, whole)

    return SINGLES(SINGLES), _on_lanes(emit)


@primitive
def total(_: Any, lanes: Any) -> Any:
    """The sum over the lanes, by halves, so that it is the same on every processor."""

    def emit(builder: Any, value: Any) -> Any:
        while (half := value.type.count // 2) > 0:
            picks = [ir.VectorType(ir.IntType(32), half)(list(range(at, at + half))) for at in (0, half)]
            value = builder.fadd(*(builder.shuffle_vector(value, value, pick) for pick in picks))
        return builder.extract_element(value, ir.IntType(32)(0))

    return lanes.item(lanes), _on_lanes(emit)


def _select_by_bits(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    shape = signature.return_type
    sides = [as_lanes(context, builder, values[side], signature.args[side], shape) for side in (1, 2)]
    bits = builder.trunc(values[0], ir.IntType(shape.count))
    return builder.select(builder.bitcast(bits, ir.VectorType(ir.IntType(1), shape.count)), *sides)


@primitive
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    return shape_among(chosen, other)(types.int64, chosen, other), _select_by_bits


def _has_avx512(context: Any) -> bool:
    with suppress(AttributeError):  # The method is private to numba.
        return "+avx512f" in str(context.codegen().magic_tuple())
    return False


@primitive
def where_stored(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """As `where`, for a mask that was read from memory and does not come straight from a comparison.

    Only AVX-512 can select by bits. Elsewhere LLVM would take them out one by one, several times more slowly.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if _has_avx512(context):
            return _select_by_bits(context, builder, signature, values)
        sides = [as_lanes(context, builder, values[side], signature.args[side], shape) for side in (2, 1)]
        words = _float_bits(shape.vector)[0]
        mask = broadcast(builder, builder.trunc(values[0], words.element), shape.count)
        own_bits = builder.and_(mask, words([1 << lane for lane in range(shape.count)]))
        return builder.select(builder.icmp_unsigned("==", own_bits, words(None)), *sides)

    shape = shape_among(chosen, other)
    return shape(types.int64, chosen, other), generate


@primitive
def popcount(_: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, values: builder.ctpop(values[0])


@primitive
def trailing_zeros(_: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, values: builder.cttz(values[0], ir.IntType(1)(0))
