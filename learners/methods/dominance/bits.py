"""Sets of 512 rows for kernels, each held in one vector. Arrays keep a set in a row of eight int64."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

WORDS = 8
BLOCK = 64 * WORDS

_WORD = ir.IntType(64)
_VECTOR = ir.VectorType(_WORD, WORDS)


class _BitsType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Bits")


_BITS = _BitsType()
register_model(_BitsType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _unary(result: Any, emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, bits: (result(_BITS), lambda _, builder, __, values: emit(builder, *values)))


def _binary(emit: Callable[..., Any]) -> Any:
    def define(_: Any, left: Any, right: Any) -> Any:
        return _BITS(_BITS, _BITS), lambda _, builder, __, values: emit(builder, *values)

    return intrinsic(define)


def _call(builder: Any, name: str, result: Any, bits: Any) -> Any:
    shape = ir.FunctionType(result, [_VECTOR])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, shape, f"llvm.{name}.v{WORDS}i64"), [bits]
    )


def _is_any(builder: Any, bits: Any) -> Any:
    words = builder.bitcast(builder.icmp_unsigned("!=", bits, _VECTOR(None)), ir.IntType(WORDS))
    return builder.icmp_unsigned("!=", words, words.type(0))


def _pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    start = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.gep(builder.bitcast(start, _VECTOR.as_pointer()), [values[1]])


def _load(_: Any, sets: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, values), align=8, typ=_VECTOR)

    return _BITS(sets, types.int64), generate


def _store(_: Any, sets: Any, index: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _pointer(context, builder, signature, values), 8)

    return types.void(sets, types.int64, _BITS), generate


load: Any = intrinsic(_load)
store: Any = intrinsic(_store)
empty: Any = intrinsic(lambda _: (_BITS(), lambda *_: _VECTOR(None)))
full: Any = intrinsic(lambda _: (_BITS(), lambda *_: _VECTOR([-1] * WORDS)))
both = _binary(ir.IRBuilder.and_)
either = _binary(ir.IRBuilder.or_)
without = _binary(lambda builder, left, right: builder.and_(left, builder.not_(right)))
is_any = _unary(types.boolean, _is_any)

# A tally is eight running counts, so that counting many sets takes one sum across the vector, at the end.
tally = _binary(lambda builder, counts, bits: builder.add(counts, _call(builder, "ctpop", _VECTOR, bits)))
tally_total = _unary(types.int64, lambda builder, counts: _call(builder, "vector.reduce.add", _WORD, counts))
