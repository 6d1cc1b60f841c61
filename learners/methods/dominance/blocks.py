"""Kernels that find which of one block of rows dominate each row of the table.

`codes` and `kinds` are those of `Criteria`, and the block begins at row `start`. `scratch` is (slots, table,
rows, sets). For each i below `live`, `sets[i]` is the set of the block's rows that dominate `rows[i]`. Rows
that none of them dominates are dropped. `slots` and `table` are filled by `_tabulate`.
"""

import numpy as np

from kb.engine.buffers import aligned_zeros
from kb.engine.jit import inline, kernel
from kb.engine.lanes import trailing_zeros
from kb.engine.table import Array
from kb.learners.methods.dominance import bits
from kb.learners.methods.dominance.bits import BLOCK, WORDS, both, either, load, store

Scratch = tuple[Array, Array, Array, Array]

FIRST_ROWS = np.packbits(np.tri(BLOCK + 1, BLOCK, -1, bool), axis=1, bitorder="little").view(np.int64)
"""For each count, the set of that many first rows."""

_EACH_OF_FOUR = 0x0001_0001_0001_0001
_COMPACT_BELOW = 0.6
"""Rows with empty sets are dropped once fewer than this share have members, since dropping takes a pass."""


def new_scratch(row_count: int, code_count: int) -> Scratch:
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
        store(table, slot, bits.empty())
    for row in range(len(block)):
        table[slots[block[row]], row >> 6] |= 1 << (row & 63)
    better = load(table, 0)
    for slot in range(used + 1, 0, -1):
        as_good = either(load(table, slot), better)
        store(table, slot, as_good)
        if ordered:
            better = as_good
    store(table, 0, bits.full())


@kernel
def start_block(limits: Array, first_rows: Array, start: int, scratch: Scratch) -> int:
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
        kept += bits.is_any(members)
    return kept


@kernel
def keep_dominating(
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
            kept += bits.is_any(dominating)
        if kept < live * _COMPACT_BELOW:
            live = _drop_empty(rows, sets, live)
    return live


@kernel
def keep_nearly_dominating(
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
        store(sets, index, bits.without(load(sets, index), load(agreed, index)))
    return _drop_empty(rows, sets, live)


@kernel
def count_block(
    codes: Array, kinds: Array, candidates: Array, start: int, scratch: Scratch, live: int, counts: Array
) -> None:
    """Adds to `counts` the pairs that each candidate agrees with."""
    slots, table, rows, sets = scratch
    for place in range(len(candidates) if live else 0):
        attribute = candidates[place]
        column = codes[attribute]
        _tabulate(column, kinds[attribute, 0], kinds[attribute, 1], start, slots, table)
        agreed = bits.empty()
        for index in range(live):
            agreed = bits.tally(agreed, both(load(sets, index), load(table, slots[column[rows[index]]])))
        counts[place] += bits.tally_total(agreed)


@kernel
def count_sets(scratch: Scratch, live: int) -> int:
    sets, pairs = scratch[3], bits.empty()
    for index in range(live):
        pairs = bits.tally(pairs, load(sets, index))
    return bits.tally_total(pairs)  # type: ignore[no-any-return]


@kernel
def count_by_row(among: Array, scratch: Scratch, live: int, counts: Array) -> None:
    """Adds to each row's count its pairs with the block's rows that are in the set `among`."""
    _, _, rows, sets = scratch
    for index in range(live):
        counts[rows[index]] += bits.tally_total(
            bits.tally(bits.empty(), both(load(sets, index), load(among, 0)))
        )


@kernel
def list_block(start: int, scratch: Scratch, live: int, pairs: Array) -> None:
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
def count_listed(
    codes: Array, kinds: Array, added: Array, candidates: Array, pairs: Array, counts: Array
) -> int:
    """Moves the pairs that the added attributes agree with to the front, and returns how many they are.

    It adds to `counts` as `count_block` does.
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
