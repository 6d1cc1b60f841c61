"""Explicit SIMD for kernels: a `Lanes` value holds one double for each of 64 rows.

Arithmetic works on lanes and on plain numbers. A comparison gives a mask: an int64 with one bit a row, clear
where either side is NaN. LLVM fits the lanes to the processor's vectors, so a kernel written with them is
vectorised whatever the optimiser thinks of its loops. No multiply and add are fused, since the last digit
would then depend on the processor, and with it the rules that are learned. No load or store checks bounds.

Float32 lanes hold 16 rows. They are for long sums that need only six digits, and are several times faster
there, since a few of them fit in the registers of any processor. Narrow lanes are the doubles of 16 rows,
and fit in registers too.
"""

import math
import operator
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from kb.engine.buffers import LANES as LANES
from kb.grammar.graph.nodes import LEAST_EXPONENT

FLOAT32_LANES, NARROW_LANES, WIDENED_LANES = 16, 16, 8
Lanes = Any
"""For annotations: lanes exist only inside kernels."""

DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
FLOATS = ir.VectorType(ir.FloatType(), FLOAT32_LANES)
WORD = ir.IntType(64)


class LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, item: Any, count: int) -> None:
        super().__init__(f"Lanes({count} {item})")
        self.item, self.count = item, count

    @property
    def vector(self) -> Any:
        return ir.VectorType(ir.DoubleType() if self.item == types.float64 else ir.FloatType(), self.count)


WIDE, FLOAT32 = LanesType(types.float64, LANES), LanesType(types.float32, FLOAT32_LANES)
WIDENED = LanesType(types.float64, WIDENED_LANES)
NARROW = LanesType(types.float64, NARROW_LANES)
register_model(LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.vector))


def shape_among(*kinds: Any) -> Any:
    """The type of lanes that an operation on these types works in."""
    return next((kind for kind in kinds if isinstance(kind, LanesType)), WIDE)


def broadcast(builder: Any, scalar: Any, count: int = LANES) -> Any:
    vector = ir.VectorType(scalar.type, count)
    first = builder.insert_element(vector(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), count)(None))


def as_lanes(context: Any, builder: Any, value: Any, kind: Any, shape: Any = WIDE) -> Any:
    if kind == shape:
        return value
    return broadcast(builder, context.cast(builder, value, kind, shape.item), shape.vector.count)


def primitive(definition: Callable[..., Any]) -> Callable[..., Any]:
    """A numba intrinsic. Kernels call it without its first parameter, which is numba's typing context."""
    compiled: Callable[..., Any] = intrinsic(definition)
    return compiled


_BITS_OF_ROOT_HALF = 0x3F3504F3
_LEAST_FLOAT32_EXPONENT = -30.0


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


def _filler(shape: Any) -> Callable[..., Any]:
    """Gives lanes that all hold one number."""
    return primitive(lambda _, number: (shape(number), _on_lanes(lambda _, lanes: lanes)))


fill, fill_narrow, fill_float32 = map(_filler, (WIDE, NARROW, FLOAT32))


@primitive
def maximum(_: Any, left: Any, right: Any) -> Any:
    """Gives `right` where either is NaN."""
    return shape_among(left, right)(left, right), _on_lanes(_extreme(">"))


@primitive
def minimum(_: Any, left: Any, right: Any) -> Any:
    """Gives `right` where either is NaN."""
    return shape_among(left, right)(left, right), _on_lanes(_extreme("<"))


def _llvm_function(name: str) -> Callable[..., Any]:
    generate = _on_lanes(lambda builder, value: _call(builder, name, value))
    return primitive(lambda _, lanes: (lanes(lanes), generate))


absolute, nearest_integer, floor, square_root = map(_llvm_function, ("fabs", "rint", "floor", "sqrt"))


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
    least, terms = (LEAST_EXPONENT, 13) if mantissa == 52 else (_LEAST_FLOAT32_EXPONENT, 7)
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

    For float32 lanes those limits are 88 and -30.
    """
    return lanes(lanes), _on_lanes(_exp)


@primitive
def log(_: Any, lanes: Any) -> Any:
    """For positive, finite float32 lanes."""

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

    return FLOAT32(FLOAT32), _on_lanes(emit)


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


def _pointer(
    context: Any, builder: Any, kind: Any, source: Any, index: Any, item: Any, count: int = LANES
) -> Any:
    if isinstance(kind, types.Array):
        start = builder.bitcast(context.make_array(kind)(context, builder, source).data, item.as_pointer())
    else:
        start = builder.inttoptr(source, item.as_pointer())
    return builder.bitcast(builder.gep(start, [index]), ir.VectorType(item, count).as_pointer())


def _is_memory(kind: Any, item: Any) -> bool:
    return kind == types.int64 or (isinstance(kind, types.Array) and (kind.dtype, kind.layout) == (item, "C"))


def _loader(shape: Any) -> Callable[..., Any]:
    """Loads lanes from a flat index on, in a contiguous array or at an address."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _pointer(
            context, builder, signature.args[0], values[0], values[1], shape.vector.element, shape.count
        )
        return builder.load(pointer, align=shape.item.bitwidth // 8, typ=shape.vector)

    def typer(_: Any, source: Any, index: Any) -> Any:
        return (shape(source, types.int64), generate) if _is_memory(source, shape.item) else None

    return primitive(typer)


load, load_narrow, load_float32 = map(_loader, (WIDE, NARROW, FLOAT32))


@primitive
def store(_: Any, target: Any, index: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        vector = lanes.vector
        pointer = _pointer(context, builder, target, values[0], values[1], vector.element, vector.count)
        builder.store(values[2], pointer, lanes.item.bitwidth // 8)

    return (types.void(target, types.int64, lanes), generate) if _is_memory(target, lanes.item) else None


@primitive
def load_widened(_: Any, source: Any, index: Any) -> Any:
    """Eight float32 values as doubles, which fill as many registers as float32 lanes do."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        pointer = _pointer(context, builder, source, values[0], values[1], ir.FloatType(), WIDENED_LANES)
        floats = builder.load(pointer, align=4, typ=ir.VectorType(ir.FloatType(), WIDENED_LANES))
        return builder.fpext(floats, WIDENED.vector)

    return (WIDENED(source, types.int64), generate) if _is_memory(source, types.float32) else None


@primitive
def load_float32_mask(_: Any, address: Any, row: Any) -> Any:
    """The bits of a packed mask for the 16 rows from `row`, which is a multiple of 16."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        place = builder.add(values[0], builder.lshr(values[1], WORD(3)))
        bits = ir.IntType(FLOAT32_LANES)
        return builder.zext(builder.load(builder.inttoptr(place, bits.as_pointer()), typ=bits), WORD)

    return types.int64(types.int64, types.int64), generate


@primitive
def start_of(_: Any, array: Any) -> Any:
    """The address of an array's first item."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.ptrtoint(context.make_array(array)(context, builder, values[0]).data, WORD)

    return types.int64(array), generate


@primitive
def store_codes(_: Any, target: Any, index: Any, lanes: Any) -> Any:
    """Stores whole numbers as int32."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        codes = builder.fptosi(values[2], ir.VectorType(ir.IntType(32), LANES))
        builder.store(codes, _pointer(context, builder, target, values[0], values[1], ir.IntType(32)), 4)

    return (types.void(target, types.int64, WIDE), generate) if _is_memory(target, types.int32) else None


@primitive
def gather(_: Any, source: Any, indices: Any) -> Any:
    """The doubles at 64 flat indices, which are whole numbers held as lanes."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        start = context.make_array(source)(context, builder, values[0]).data
        whole, lanes = builder.fptosi(values[1], ir.VectorType(ir.IntType(32), LANES)), DOUBLES(ir.Undefined)
        for lane in map(ir.IntType(32), range(LANES)):
            item = builder.load(builder.gep(start, [builder.extract_element(whole, lane)]))
            lanes = builder.insert_element(lanes, item, lane)
        return lanes

    return WIDE(source, WIDE), generate


def _read_codes(context: Any, builder: Any, source: Any, values: Any) -> Any:
    pointer = _pointer(context, builder, source, values[0], values[1], ir.IntType(32))
    return builder.load(pointer, align=4, typ=ir.VectorType(ir.IntType(32), LANES))


@primitive
def load_codes(_: Any, source: Any, index: Any) -> Any:
    """64 int32 codes, as doubles."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.sitofp(_read_codes(context, builder, source, values), DOUBLES)

    return (WIDE(source, types.int64), generate) if _is_memory(source, types.int32) else None


@primitive
def codes_equal(_: Any, source: Any, index: Any, code: Any) -> Any:
    """The mask of the 64 int32 codes from `index` on that equal `code`."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        codes = _read_codes(context, builder, source, values)
        return builder.bitcast(builder.icmp_signed("==", codes, broadcast(builder, values[2])), WORD)

    return (
        (types.int64(source, types.int64, types.int32), generate) if _is_memory(source, types.int32) else None
    )


@primitive
def add_pair(_: Any, target: Any, index: Any, first: Any, second: Any) -> Any:
    """Adds to the two doubles from a flat index on, in one instruction: the step that fills histograms."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        pair = ir.VectorType(ir.DoubleType(), 2)
        place = _pointer(context, builder, target, values[0], values[1], ir.DoubleType())
        pointer, addend = builder.bitcast(place, pair.as_pointer()), pair(ir.Undefined)
        for lane in (0, 1):
            addend = builder.insert_element(addend, values[2 + lane], ir.IntType(32)(lane))
        builder.store(builder.fadd(builder.load(pointer, align=8, typ=pair), addend), pointer, 8)

    signature = types.void(target, types.int64, types.float64, types.float64)
    return (signature, generate) if _is_memory(target, types.float64) else None


@primitive
def prefetch(_: Any, address: Any) -> Any:
    """Asks for a line to be brought into the second-level cache. Any address is safe."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> None:
        flag, pointer = ir.IntType(32), ir.IntType(8).as_pointer()
        shape = ir.FunctionType(ir.VoidType(), [pointer, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(values[0], pointer), flag(0), flag(2), flag(1)])

    return types.void(types.int64), generate
