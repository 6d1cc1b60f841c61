"""The one kernel that runs every rule file: a register machine whose registers each hold a block of rows.

A value register holds a double a row, and a mask register a bit a row. Input and output columns are value
registers too, whose addresses move on with each block.
"""

from __future__ import annotations

from enum import IntEnum
from typing import Any

import numpy as np

from kb.engine.jit import inline, kernel
from kb.engine.lanes import (
    LANES,
    absolute,
    codes_equal,
    exp,
    fill,
    load,
    maximum,
    minimum,
    popcount,
    store,
    store_codes,
    where,
)
from kb.engine.measures import agrees, connection_distance, count_ranked_below, gaussian, ramp, rounded
from kb.engine.table import Array, Floats

BLOCK = 512
"""Rows a block: enough to hide the cost of each instruction, few enough to stay in the first-level cache."""
WORDS = BLOCK // LANES
ALL_ROWS = 0
"""The mask register that the machine sets to the block's real rows."""

INSTRUCTION = np.dtype(
    [
        ("op", np.int32),
        ("out", np.int32),
        ("a", np.int32),
        ("b", np.int32),
        ("mask", np.int32),
        ("x", np.float64),
        ("y", np.float64),
    ],
    align=True,
)


class Op(IntEnum):
    """Below FIRST_VALUE_OP, `out` is a mask register; from there on it is a value register."""

    AT_LEAST = 0  # mask & (a >= x)
    AT_MOST = 1  # mask & (a <= x)
    LESS = 2  # mask & (a < b)
    OR_CODE = 3  # mask | (a == codes[b])
    NEAR = 4  # only as a value of a prototype: a is compared with x, on a scale of y
    AND = 5  # mask & masks[a]
    OR = 6  # mask | masks[a]
    AND_NOT = 7  # mask & ~masks[a]
    TALLY = 8  # tallies[out] += the rows in mask
    SKIP_IF_EMPTY = 9  # go on from instruction `out` if mask has no rows
    PUT = 10  # x in mask, else a
    PICK = 11  # b in mask, else a
    RAMP = 12  # b * ramp(a, x, y)
    ADD_SCALED = 13  # a + b * x in mask, else a
    MULTIPLY = 14
    DIVIDE = 15
    MAXIMUM = 16
    MINIMUM = 17
    ROUND = 18
    EXP = 19  # exp(a - b)
    NEARNESS = 20  # -|a - x|
    SIMILARITY = 21  # to the prototype whose values are the next b instructions
    DISTANCE = 22  # the same, among x attributes
    RANK = 23  # of the keys in the b registers from a on, among reference[x:y]
    WRITE_CODES = 24  # a, as int32


FIRST_VALUE_OP = Op.PUT


@kernel
def run(
    instructions: Array,
    codes: Array,
    reference: Floats,
    columns: Array,
    start: int,
    stop: int,
    addresses: Array,
    scratch: Floats,
    masks: Array,
    tallies: Array,
) -> None:
    """Runs rows `start` to `stop`. Each row of `columns` is an address and an item size.

    Columns must be readable up to whole lanes. `addresses` holds those of the scratch registers first; the
    machine writes the columns' into its end, from the last backwards, so column i is register -1 - i.
    """
    for block in range(start, stop, BLOCK):
        rows = min(BLOCK, stop - block)
        words = (rows + LANES - 1) // LANES
        for column in range(len(columns)):
            addresses[len(addresses) - 1 - column] = columns[column, 0] + block * columns[column, 1]
        for word in range(WORDS):
            left = rows - word * LANES
            masks[ALL_ROWS, word] = -1 if left >= LANES else (1 << max(left, 0)) - 1
        position = 0
        while position < len(instructions):
            step = instructions[position]
            position += 1
            if step.op == Op.SKIP_IF_EMPTY:
                found = 0
                for word in range(words):
                    found |= masks[step.mask, word]
                if not found:
                    position = step.out
            elif step.op == Op.TALLY:
                for word in range(words):
                    tallies[step.out] += popcount(masks[step.mask, word])
            elif step.op == Op.RANK:
                keys = reference[int(step.x) : int(step.y)]
                for row in range(0, rows, LANES):
                    count = count_ranked_below(scratch, step.a * BLOCK + row, BLOCK, keys, step.b)
                    store(addresses[step.out], row, count)
            elif step.op == Op.SIMILARITY or step.op == Op.DISTANCE:
                _measure(step, instructions[position : position + step.b], words, codes, addresses)
                position += step.b
            elif step.op < FIRST_VALUE_OP:
                _compute_mask(step, words, codes, addresses, masks)
            else:
                _compute_values(step, words, addresses, masks)


@inline
def _compute_mask(step: Any, words: int, codes: Array, addresses: Array, masks: Array) -> None:
    op, x, out, mask = step.op, step.x, masks[step.out], masks[step.mask]
    if op >= Op.AND:
        other = masks[step.a]
        for word in range(words):
            bits = ~other[word] if op == Op.AND_NOT else other[word]
            out[word] = mask[word] | bits if op == Op.OR else mask[word] & bits
        return
    a = addresses[step.a]
    if op == Op.AT_LEAST:
        for word in range(words):
            out[word] = mask[word] & (load(a, word * LANES) >= x)
    elif op == Op.AT_MOST:
        for word in range(words):
            out[word] = mask[word] & (load(a, word * LANES) <= x)
    elif op == Op.OR_CODE:
        code = codes[step.b]
        for word in range(words):
            out[word] = mask[word] | codes_equal(a, word * LANES, code)
    else:
        b = addresses[step.b]
        for word in range(words):
            out[word] = mask[word] & (load(a, word * LANES) < load(b, word * LANES))


@inline
def _measure(step: Any, values: Array, words: int, codes: Array, addresses: Array) -> None:
    """Each value is NEAR, or OR_CODE with the slot of the missing category as its mask."""
    for row in range(0, words * LANES, LANES):
        total = known = fill(0.0)
        for index in range(len(values)):
            value = values[index]
            column = addresses[value.a]
            if value.op == Op.OR_CODE:
                total = where(codes_equal(column, row, codes[value.b]), total + 1.0, total)
                known = where(codes_equal(column, row, codes[value.mask]), known, known + 1.0)
            elif step.op == Op.SIMILARITY:
                total += gaussian(load(column, row), value.x, value.y)
            else:
                total = where(agrees(load(column, row), value.x, value.y), total + 1.0, total)
                known = where(load(column, row) >= -np.inf, known + 1.0, known)
        if step.op == Op.SIMILARITY:
            measure = total / max(len(values), 1)
        else:
            measure = connection_distance(total, known, step.x)
        store(addresses[step.out], row, rounded(measure))


@inline
def _compute_values(step: Any, words: int, addresses: Array, masks: Array) -> None:
    op, x, y, mask = step.op, step.x, step.y, masks[step.mask]
    out, a, b = addresses[step.out], addresses[step.a], addresses[step.b]
    for word in range(words):
        row = word * LANES
        if op == Op.PUT:
            store(out, row, where(mask[word], x, load(a, row)))
        elif op == Op.PICK:
            store(out, row, where(mask[word], load(b, row), load(a, row)))
        elif op == Op.RAMP:
            store(out, row, load(b, row) * ramp(load(a, row), x, y))
        elif op == Op.ADD_SCALED:
            store(out, row, where(mask[word], load(a, row) + load(b, row) * x, load(a, row)))
        elif op == Op.MULTIPLY:
            store(out, row, load(a, row) * load(b, row))
        elif op == Op.DIVIDE:
            store(out, row, load(a, row) / load(b, row))
        elif op == Op.MAXIMUM:
            store(out, row, maximum(load(a, row), load(b, row)))
        elif op == Op.MINIMUM:
            store(out, row, minimum(load(a, row), load(b, row)))
        elif op == Op.ROUND:
            store(out, row, rounded(load(a, row)))
        elif op == Op.EXP:
            store(out, row, exp(load(a, row) - load(b, row)))
        elif op == Op.NEARNESS:
            store(out, row, 0.0 - absolute(load(a, row) - x))
        else:
            store_codes(out, row, load(a, row))
