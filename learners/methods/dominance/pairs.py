"""Counts dominating pairs of rows, a block at a time, with no n × n matrix.

A set of a block's 512 rows is one vector in a kernel, and a row of eight int64 in an array.

In the kernels, `codes` and `kinds` are those of `Criteria`, and the block begins at row `start`. `scratch` is
(slots, table, rows, sets). For each i below `live`, `sets[i]` is the set of the block's rows that dominate
`rows[i]`. Rows that none of them dominates are dropped. `slots` and `table` are filled by `_tabulate`.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from kb.engine.buffers import aligned_zeros
from kb.engine.jit import inline, kernel
from kb.engine.lanes import trailing_zeros
from kb.engine.table import Array
from kb.engine.threads import map_threads, thread_count
from kb.learners.method import Monitor
from kb.learners.methods.dominance.criteria import Criteria

Result = TypeVar("Result")

MOST_LISTED_PAIRS = 1 << 23
"""Listed pairs are quicker to count again than bitsets. This many fill 64 MB."""
THREADS_FROM_ROWS = 8_000
"""Below this a block takes less time than handing it to a thread."""


class Pairs:
    """The pairs in which one row dominates another, a row with itself included.

    With `conflicts`, only those in which the dominating row has the worse class.
    """

    def __init__(self, criteria: Criteria, monitor: Monitor, *, conflicts: bool) -> None:
        self._criteria, self._monitor = criteria, monitor
        labels = criteria.labels
        self._limits = np.searchsorted(labels, labels) if conflicts else np.full(len(labels), len(labels))
        self._starts = range(0, self._limits.max(initial=0), BLOCK)
        self._most_listed = min(len(labels), MOST_LISTED_PAIRS // max(len(self._starts), 1))
        self._listed: dict[int, Array] = {}
        self._chosen: Sequence[int] = ()
        self._spare: list[Scratch] = []

    def count(self, chosen: Sequence[int], candidates: Sequence[int] = ()) -> tuple[int, Array]:
        """Counts the pairs on the chosen attributes, and on those with each candidate added.

        A block with few pairs keeps a list of them, which later calls reuse for as long as `chosen` only
        grows.
        """
        if not set(self._chosen) <= set(chosen):
            self._listed.clear()
        added = _indices(sorted(set(chosen) - set(self._chosen)))
        self._chosen = tuple(chosen)
        codes, kinds = self._criteria.codes, self._criteria.kinds
        all_chosen, tried = _indices(chosen), _indices(candidates)

        def count_one(start: int, scratch: Scratch) -> tuple[int, Array]:
            counts = np.zeros(len(tried), np.int64)
            narrowing = added
            if start not in self._listed:
                live, narrowing = self._dominating(all_chosen, start, scratch), added[:0]
                total = _count_sets(scratch, live)
                if total > self._most_listed or not len(tried):
                    _count_block(codes, kinds, tried, start, scratch, live, counts)
                    return total, counts
                self._listed[start] = np.empty((total, 2), np.uint32)
                _list_block(start, scratch, live, self._listed[start])
            total = _count_listed(codes, kinds, narrowing, tried, self._listed[start], counts)
            self._listed[start] = self._listed[start][:total]
            return total, counts

        results = self._each_block(count_one)
        nothing = np.zeros(len(tried), np.int64)
        return sum(total for total, _ in results), sum((counts for _, counts in results), nothing)

    def count_if_dropped(self, chosen: Sequence[int]) -> Array:
        """For each chosen attribute, how many more pairs there would be without it."""
        codes, kinds, attributes = self._criteria.codes, self._criteria.kinds, _indices(chosen)

        def count_one(start: int, scratch: Scratch) -> Array:
            counts = np.zeros(len(attributes), np.int64)
            live = _start_block(self._limits, _FIRST_ROWS, start, scratch)
            agreed = scratch[3][:live].copy()
            live = _keep_nearly_dominating(codes, kinds, attributes, start, scratch, live, agreed)
            _count_block(codes, kinds, attributes, start, scratch, live, counts)
            return _count_sets(scratch, live) - counts

        return sum(self._each_block(count_one), np.zeros(len(attributes), np.int64))

    def count_by_class(self, chosen: Sequence[int]) -> Array:
        """How many rows of each class dominate each row, as (classes, rows) in the examples' order."""
        labels, attributes = self._criteria.labels, _indices(chosen)
        counts = np.zeros((self._criteria.class_count, len(labels)), np.int32)
        adding = threading.Lock()

        def count_one(start: int, scratch: Scratch) -> None:
            live, own = self._dominating(attributes, start, scratch), labels[start : start + BLOCK]
            for label in np.unique(own):
                before, through = _FIRST_ROWS[np.searchsorted(own, [label, label + 1])]
                with adding:
                    _count_by_row(through & ~before, scratch, live, counts[label])

        self._each_block(count_one)
        return counts.take(np.argsort(self._criteria.rows), axis=1)

    def _dominating(self, chosen: Array, start: int, scratch: Scratch) -> int:
        live = _start_block(self._limits, _FIRST_ROWS, start, scratch)
        codes, kinds = self._criteria.codes, self._criteria.kinds
        return _keep_dominating(codes, kinds, chosen, start, scratch, live)

    def _each_block(self, job: Callable[[int, Scratch], Result]) -> list[Result]:
        row_count = len(self._limits)
        while len(self._spare) < thread_count():
            self._spare.append(_new_scratch(row_count, self._criteria.kinds[:, 0].max(initial=1)))

        def run(start: int) -> Result:
            self._monitor.progress("Comparing rows", start, self._starts.stop)
            scratch = self._spare.pop()
            try:
                return job(start, scratch)
            finally:
                self._spare.append(scratch)

        if row_count >= THREADS_FROM_ROWS:
            return map_threads(run, self._starts)
        return [run(start) for start in self._starts]


def _indices(attributes: Sequence[int]) -> Array:
    return np.array(attributes, np.int64)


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
empty_set: Any = intrinsic(lambda _: (_BITS(), lambda *_: _VECTOR(None)))
full_set: Any = intrinsic(lambda _: (_BITS(), lambda *_: _VECTOR([-1] * WORDS)))
both = _binary(ir.IRBuilder.and_)
either = _binary(ir.IRBuilder.or_)
without = _binary(lambda builder, left, right: builder.and_(left, builder.not_(right)))
is_any = _unary(types.boolean, _is_any)

# A tally is eight running counts, so that counting many sets takes one sum across the vector, at the end.
tally = _binary(lambda builder, counts, bits: builder.add(counts, _call(builder, "ctpop", _VECTOR, bits)))
tally_total = _unary(types.int64, lambda builder, counts: _call(builder, "vector.reduce.add", _WORD, counts))


Scratch = tuple[Array, Array, Array, Array]

_FIRST_ROWS = np.packbits(np.tri(BLOCK + 1, BLOCK, -1, bool), axis=1, bitorder="little").view(np.int64)
"""For each count, the set of that many first rows."""

_EACH_OF_FOUR = 0x0001_0001_0001_0001
_COMPACT_BELOW = 0.6
"""Rows with empty sets are dropped once fewer than this share have members, since dropping takes a pass."""


def _new_scratch(row_count: int, code_count: int) -> Scratch:
    return (
        np.empty((code_count + 3) // 4 * 4, np.uint16),
        aligned_zeros((BLOCK + 2, WORDS), np.int64),
        np.empty(row_count, np.uint32),
        aligned_zeros((row_count, WORDS), np.int64),
    )


@kernel
def _tabulate(codes: Array, size: int, ordered: int, start: int, slots: Array, table: Array) -> None:
    """Makes `table[slots[code]]` the set of the block's rows that are at least as good as `code`."""
    block = codes[start : start + BLOCK]
    fours = slots.view(np.int64)[: (size + 3) // 4]
    for place in range(len(fours)):
        fours[place] = 0
    for row in range(len(block)):
        slots[block[row]] = 1
    slots[0] = used = 0
    # One multiplication gives the running sums of four slots. A code that the block lacks takes the slot of
    # the next better code or, with no order, slot 1, which stays empty.
    for place in range(len(fours)):
        present = fours[place]
        through = (present + used) * _EACH_OF_FOUR
        fours[place] = (through - present if ordered else through & (present * 0xFFFF)) + _EACH_OF_FOUR
        used += (present * _EACH_OF_FOUR) >> 48
    slots[0] = 0
    for slot in range(used + 2):
        store(table, slot, empty_set())
    for row in range(len(block)):
        table[slots[block[row]], row >> 6] |= 1 << (row & 63)
    better = load(table, 0)
    for slot in range(used + 1, 0, -1):
        as_good = either(load(table, slot), better)
        store(table, slot, as_good)
        if ordered:
            better = as_good
    store(table, 0, full_set())


@kernel
def _start_block(limits: Array, first_rows: Array, start: int, scratch: Scratch) -> int:
    """Pairs each row with the block's rows that come before its limit. Returns how many rows have any."""
    _, _, rows, sets = scratch
    live = 0
    for row in range(len(limits)):
        if limits[row] > start:
            rows[live] = row
            store(sets, live, load(first_rows, min(limits[row] - start, BLOCK)))
            live += 1
    return live


@inline
def _drop_empty(rows: Array, sets: Array, live: int) -> int:
    """Moves the rows whose sets have members to the front, and returns how many they are."""
    kept = 0
    for index in range(live):
        members = load(sets, index)
        store(sets, kept, members)
        rows[kept] = rows[index]
        kept += is_any(members)
    return kept


@kernel
def _keep_dominating(
    codes: Array, kinds: Array, chosen: Array, start: int, scratch: Scratch, live: int
) -> int:
    """Keeps the pairs that every chosen attribute agrees with. Returns how many rows are left."""
    slots, table, rows, sets = scratch
    for attribute in chosen:
        if live == 0:
            break
        column = codes[attribute]
        _tabulate(column, kinds[attribute, 0], kinds[attribute, 1], start, slots, table)
        kept = 0
        for index in range(live):
            dominating = both(load(sets, index), load(table, slots[column[rows[index]]]))
            store(sets, index, dominating)
            kept += is_any(dominating)
        if kept < live * _COMPACT_BELOW:
            live = _drop_empty(rows, sets, live)
    return live


@kernel
def _keep_nearly_dominating(
    codes: Array, kinds: Array, chosen: Array, start: int, scratch: Scratch, live: int, agreed: Array
) -> int:
    """Keeps the pairs that exactly one chosen attribute disagrees with. `agreed` starts equal to `sets`."""
    slots, table, rows, sets = scratch
    for attribute in chosen:
        column = codes[attribute]
        _tabulate(column, kinds[attribute, 0], kinds[attribute, 1], start, slots, table)
        for index in range(live):
            as_good, by_all = load(table, slots[column[rows[index]]]), load(agreed, index)
            store(sets, index, either(both(load(sets, index), as_good), by_all))
            store(agreed, index, both(by_all, as_good))
    for index in range(live):
        store(sets, index, without(load(sets, index), load(agreed, index)))
    return _drop_empty(rows, sets, live)


@kernel
def _count_block(
    codes: Array, kinds: Array, candidates: Array, start: int, scratch: Scratch, live: int, counts: Array
) -> None:
    """Adds to `counts` the pairs that each candidate agrees with."""
    slots, table, rows, sets = scratch
    for place in range(len(candidates) if live else 0):
        attribute = candidates[place]
        column = codes[attribute]
        _tabulate(column, kinds[attribute, 0], kinds[attribute, 1], start, slots, table)
        agreed = empty_set()
        for index in range(live):
            agreed = tally(agreed, both(load(sets, index), load(table, slots[column[rows[index]]])))
        counts[place] += tally_total(agreed)


@kernel
def _count_sets(scratch: Scratch, live: int) -> int:
    sets, pairs = scratch[3], empty_set()
    for index in range(live):
        pairs = tally(pairs, load(sets, index))
    return tally_total(pairs)  # type: ignore[no-any-return]


@kernel
def _count_by_row(among: Array, scratch: Scratch, live: int, counts: Array) -> None:
    """Adds to each row's count its pairs with the block's rows that are in the set `among`."""
    _, _, rows, sets = scratch
    for index in range(live):
        counts[rows[index]] += tally_total(tally(empty_set(), both(load(sets, index), load(among, 0))))


@kernel
def _list_block(start: int, scratch: Scratch, live: int, pairs: Array) -> None:
    """Writes each pair as (dominated row, dominating row)."""
    _, _, rows, sets = scratch
    written = 0
    for index in range(live):
        for word in range(WORDS):
            members = sets[index, word]
            while members:
                pairs[written, 0] = rows[index]
                pairs[written, 1] = start + 64 * word + trailing_zeros(members)
                written += 1
                members &= members - 1


@inline
def _agrees(dominated: int, dominating: int, ordered: bool) -> bool:
    as_good = (dominating == dominated) | (ordered & (dominating > dominated))
    return as_good | (dominated == 0) | (dominating == 0)


@kernel
def _count_listed(
    codes: Array, kinds: Array, added: Array, candidates: Array, pairs: Array, counts: Array
) -> int:
    """Moves the pairs that the added attributes agree with to the front, and returns how many they are.

    It adds to `counts` as `_count_block` does.
    """
    total = len(pairs)
    for attribute in added:
        column, ordered, kept = codes[attribute], kinds[attribute, 1] != 0, 0
        for index in range(total):
            dominated, dominating = pairs[index, 0], pairs[index, 1]
            pairs[kept, 0], pairs[kept, 1] = dominated, dominating
            kept += _agrees(column[dominated], column[dominating], ordered)
        total = kept
    for place in range(len(candidates)):
        column, ordered, agreed = codes[candidates[place]], kinds[candidates[place], 1] != 0, 0
        for index in range(total):
            agreed += _agrees(column[pairs[index, 0]], column[pairs[index, 1]], ordered)
        counts[place] += agreed
    return total
