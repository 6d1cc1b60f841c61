"""The one kernel that runs every rule file: a register machine whose registers each hold a block of rows.

A value register holds a double a row, and a mask register a bit a row. Input and output columns are value
registers too, whose addresses move on with each block.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import from_dtype, types

from kb.engine.degrees import agrees, connection_distance, count_ranked_below, gaussian, ramp, rounded, tidy
from kb.engine.jit import array_at, inline, kernel, object_code
from kb.engine.lanes import (
    LANES,
    NARROW_LANES,
    Lanes,
    absolute,
    codes_equal,
    exact_exp,
    exact_log,
    exp,
    fill,
    fill_narrow,
    floor,
    gather,
    load,
    load_codes,
    load_narrow,
    maximum,
    minimum,
    popcount,
    power,
    prefetch,
    square_root,
    store,
    store_codes,
    where,
    where_stored,
)
from kb.engine.machine.instructions import (
    ALL_ROWS,
    BLOCK,
    FIRST_LIST_OP,
    FIRST_VALUE_OP,
    INSTRUCTION,
    WORDS,
    Op,
)
from kb.engine.table import Array, Floats

_INSTRUCTIONS, _CODES = types.Array(from_dtype(INSTRUCTION), 1, "C"), types.int32[::1]
_NUMBERS, _NUMBER_ROWS = types.float64[::1], types.float64[:, ::1]
_WORDS, _WORD_ROWS = types.int64[::1], types.int64[:, ::1]
_PART_ROWS = types.uint16[:, ::1]
_LINE = 64
"""Bytes in a cache line."""


def as_object_code() -> tuple[str, bytes] | None:
    return object_code(run, types.int64, types.int64, types.int64)


def as_numba_kernel() -> Callable[[int, int, int], None]:
    return kernel(run)


def run(arrays: int, start: int, stop: int) -> None:
    """Runs the instructions on the rows from `start` up to `stop`.

    `codes` has this table's code for each category that is tested, and `constants` the tables that RANK and
    LOOKUP read. Each row of `columns` is an address and an item size. `scratch` is (registers, BLOCK), and
    `masks` is (registers, WORDS). `part_masks` is the same memory in parts of 16 rows, for arithmetic, which
    is faster on narrow lanes.

    Columns must be readable up to whole lanes. `addresses` holds those of the scratch registers first; the
    machine writes the columns' into its end, from the last backwards, so column i is register -1 - i.
    """
    instructions, codes = array_at(arrays, 0, _INSTRUCTIONS), array_at(arrays, 1, _CODES)
    constants, columns = array_at(arrays, 2, _NUMBERS), array_at(arrays, 3, _WORD_ROWS)
    addresses, scratch = array_at(arrays, 4, _WORDS), array_at(arrays, 5, _NUMBER_ROWS)
    masks, part_masks = array_at(arrays, 6, _WORD_ROWS), array_at(arrays, 7, _PART_ROWS)
    tallies = array_at(arrays, 8, _WORDS)
    words_a_step = len(columns) * WORDS / max(len(instructions), 1)
    for block in range(start, stop, BLOCK):
        rows = min(BLOCK, stop - block)
        words, parts = (rows + LANES - 1) // LANES, (rows + NARROW_LANES - 1) // NARROW_LANES
        for column in range(len(columns)):
            addresses[len(addresses) - 1 - column] = columns[column, 0] + block * columns[column, 1]
        for word in range(WORDS):
            left = rows - word * LANES
            masks[ALL_ROWS, word] = -1 if left >= LANES else (1 << max(left, 0)) - 1
        position = fetched = 0
        ahead = len(columns) * WORDS if block + BLOCK < stop else 0
        while position < len(instructions):
            step = instructions[position]
            position += 1
            # The next block comes from memory a few lines at a time, while this one is worked on.
            while fetched < min(int(position * words_a_step) + 1, ahead):
                address, size = columns[fetched // WORDS, 0], columns[fetched // WORDS, 1]
                address += (block + BLOCK + fetched % WORDS * LANES) * size
                for line in range(LANES * 8 // _LINE):
                    prefetch(address + line * (_LINE // 8) * size)
                fetched += 1
            if step.op >= FIRST_LIST_OP:
                operands = instructions[position : position + step.b]
                position += step.b
                if step.op == Op.WITHIN:
                    _within(step, operands, words, addresses, masks)
                elif step.op == Op.ADD_RAMPS:
                    _add_ramps(step, operands, parts, addresses, part_masks)
                else:
                    _measure(step, operands, words, codes, addresses)
            elif step.op == Op.SKIP_IF_EMPTY:
                found = 0
                for word in range(words):
                    found |= masks[step.mask, word]
                if not found:
                    position = step.out
            elif step.op == Op.TALLY:
                for word in range(words):
                    tallies[step.out] += popcount(masks[step.mask, word])
            elif step.op == Op.RANK:
                keys = constants[int(step.x) : int(step.y)]
                for row in range(0, rows, LANES):
                    count = count_ranked_below(scratch, step.a * BLOCK + row, BLOCK, keys, step.b)
                    store(addresses[step.out], row, count)
            elif step.op == Op.LOOKUP or step.op == Op.RECODE:
                _look_up(step, words, codes, constants, addresses)
            elif step.op == Op.WRITE_CODES:
                for row in range(0, rows, LANES):
                    store_codes(addresses[step.out], row, load(addresses[step.a], row))
            elif step.op == Op.IMPROVE:
                _improve(step, parts, addresses, part_masks)
            elif step.op >= Op.POWER:
                _call_library(step, parts, addresses, part_masks)
            elif step.op >= Op.QUOTIENT:
                _apply_function(step, parts, addresses)
            elif step.op < FIRST_VALUE_OP:
                _compute_mask(step, words, codes, addresses, masks)
            elif step.op <= Op.ADD_SCALED:
                _compute_in_mask(step, parts, addresses, part_masks)
            else:
                _compute_values(step, parts, addresses)


@inline
def _within(step: Any, bounds: Array, words: int, addresses: Array, masks: Array) -> None:
    out, mask = masks[step.out], masks[step.mask]
    for index in range(len(bounds)):
        values, limit = addresses[bounds[index].a], bounds[index].x
        if bounds[index].y < 0:
            for word in range(words):
                out[word] = mask[word] & (load(values, word * LANES) <= limit)
        else:
            for word in range(words):
                out[word] = mask[word] & (load(values, word * LANES) >= limit)
        mask = out


@inline
def _add_ramps(step: Any, ramps: Array, parts: int, addresses: Array, masks: Array) -> None:
    """Each operand's degree is z in its mask. Elsewhere it is ramp(a, x, y), or 1 if its slope y is 0.

    Two parts go through the operands together, which halves the time spent on reading those.
    """
    out, a, mask = addresses[step.out], addresses[step.a], masks[step.mask]
    for part in range(0, parts, 2):
        row, later = part * NARROW_LANES, (part + 1) * NARROW_LANES
        if mask[part] | mask[part + 1] or out != a:
            first = second = fill_narrow(1.0)
            for index in range(len(ramps)):
                own = ramps[index]
                values, blanks = addresses[own.a], masks[own.mask]
                if blanks[part] | blanks[part + 1]:
                    first *= _degree_with_blanks(own, values, row, blanks[part])
                    second *= _degree_with_blanks(own, values, later, blanks[part + 1])
                elif own.y:
                    first *= ramp(load_narrow(values, row), own.x, own.y)
                    second *= ramp(load_narrow(values, later), own.x, own.y)
            first, second = first * step.x + load_narrow(a, row), second * step.x + load_narrow(a, later)
            if step.mask != ALL_ROWS:
                first = where_stored(mask[part], first, load_narrow(a, row))
                second = where_stored(mask[part + 1], second, load_narrow(a, later))
            store(out, row, first)
            store(out, later, second)


@inline
def _degree_with_blanks(own: Any, values: int, row: int, blanks: int) -> Lanes:
    degree = ramp(load_narrow(values, row), own.x, own.y) if own.y else fill_narrow(1.0)
    return where_stored(blanks, own.z, degree)


@inline
def _improve(step: Any, parts: int, addresses: Array, masks: Array) -> None:
    best, key, result, mask = addresses[step.out], addresses[step.a], addresses[step.b], masks[step.mask]
    label = step.x
    if step.y < 0:
        for part in range(parts):
            row = part * NARROW_LANES
            offered, old = where_stored(mask[part], load_narrow(key, row), np.nan), load_narrow(best, row)
            store(result, row, where(offered < old, label, load_narrow(result, row)))
            store(best, row, minimum(offered, old))
    else:
        for part in range(parts):
            row = part * NARROW_LANES
            offered, old = where_stored(mask[part], load_narrow(key, row), np.nan), load_narrow(best, row)
            store(result, row, where(offered > old, label, load_narrow(result, row)))
            store(best, row, maximum(offered, old))


@inline
def _compute_mask(step: Any, words: int, codes: Array, addresses: Array, masks: Array) -> None:
    op, out, mask = step.op, masks[step.out], masks[step.mask]
    if op == Op.TAKE:
        left = masks[step.a]
        for word in range(words):
            out[word], left[word] = mask[word] & left[word], left[word] & ~mask[word]
        return
    if op >= Op.AND:
        other = masks[step.a]
        for word in range(words):
            bits = ~other[word] if op == Op.AND_NOT else other[word]
            out[word] = mask[word] | bits if op == Op.OR else mask[word] & bits
        return
    a = addresses[step.a]
    if op == Op.OR_CODE:
        code = codes[step.b]
        for word in range(words):
            out[word] = mask[word] | codes_equal(a, word * LANES, code)
    elif op == Op.AT_MOST:
        b = addresses[step.b]
        for word in range(words):
            out[word] = mask[word] & (load(a, word * LANES) <= load(b, word * LANES))
    else:
        b = addresses[step.b]
        for word in range(words):
            out[word] = mask[word] & (load(a, word * LANES) < load(b, word * LANES))


@inline
def _measure(step: Any, values: Array, words: int, codes: Array, addresses: Array) -> None:
    """Each value is a centre x on a scale of y, or OR_CODE with the missing category's slot as its mask.

    A PICK is a similarity that many prototypes share. It came from a step whose x is 0, which is not rounded.
    """
    for row in range(0, words * LANES, LANES):
        total = known = fill(0.0)
        for index in range(len(values)):
            value = values[index]
            column = addresses[value.a]
            if value.op == Op.OR_CODE:
                total = where(codes_equal(column, row, codes[value.b]), total + 1.0, total)
                known = where(codes_equal(column, row, codes[value.mask]), known, known + 1.0)
            elif value.op == Op.PICK:
                total += load(column, row)
            elif step.op == Op.SIMILARITY:
                total += gaussian(load(column, row), value.x, value.y)
            else:
                total = where(agrees(load(column, row), value.x, value.y), total + 1.0, total)
                known = where(load(column, row) >= -np.inf, known + 1.0, known)
        if step.op == Op.SIMILARITY:
            measure = total / max(len(values), 1)
        else:
            measure = connection_distance(total, known, step.x)
        store(addresses[step.out], row, rounded(measure) if step.x else measure)


@inline
def _look_up(step: Any, words: int, codes: Array, constants: Floats, addresses: Array) -> None:
    is_category, a = step.op == Op.RECODE, addresses[step.a]
    table = (
        constants[codes[step.b] : codes[step.b + 1]] if is_category else constants[int(step.x) : int(step.y)]
    )
    for row in range(0, words * LANES, LANES):
        place = load_codes(a, row) + 1.0 if is_category else load(a, row) - step.b
        store(addresses[step.out], row, gather(table, minimum(maximum(place, 0.0), len(table) - 1)))


@inline
def _if_finite(result: Any, a: Any, b: Any) -> Any:
    """The result if it and both operands are finite, and else NaN."""
    return result + (result * 0.0 + a * 0.0 + b * 0.0)


@inline
def _apply_function(step: Any, parts: int, addresses: Array) -> None:
    op, out, left, right = step.op, addresses[step.out], addresses[step.a], addresses[step.b]
    for row in range(0, parts * NARROW_LANES, NARROW_LANES):
        if op == Op.QUOTIENT:
            a, b = load_narrow(left, row), load_narrow(right, row)
            store(out, row, _if_finite(a / b, a, b))
        elif op == Op.MIN:
            a, b = load_narrow(left, row), load_narrow(right, row)
            store(out, row, _if_finite(minimum(a, b), a, b))
        elif op == Op.MAX:
            a, b = load_narrow(left, row), load_narrow(right, row)
            store(out, row, _if_finite(maximum(a, b), a, b))
        elif op == Op.ABS:
            a = load_narrow(left, row)
            store(out, row, _if_finite(absolute(a), a, 0.0))
        else:
            a = load_narrow(left, row)
            store(out, row, _if_finite(square_root(a), a, 0.0))


@inline
def _call_library(step: Any, parts: int, addresses: Array, masks: Array) -> None:
    """These functions take one row at a time, so they are called only for the rows that need them."""
    op, out, left, right = step.op, addresses[step.out], addresses[step.a], addresses[step.b]
    for part in range(parts):
        a, b, rows = (
            load_narrow(left, part * NARROW_LANES),
            load_narrow(right, part * NARROW_LANES),
            masks[ALL_ROWS, part],
        )
        if op == Op.POWER:
            result = power(a, b, rows & ~(a == 1.0))  # Any power of 1 is 1, and `min` and `max` give many.
        elif op == Op.EXACT_EXP:
            result = exact_exp(a, b, rows)
        else:
            result = exact_log(a, b, rows)
        store(out, part * NARROW_LANES, _if_finite(result, a, b))


@inline
def _compute_in_mask(step: Any, parts: int, addresses: Array, masks: Array) -> None:
    """These are the commonest instructions, so each case has a loop of its own with no branch in it."""
    op, x, mask = step.op, step.x, masks[step.mask]
    out, a, b = addresses[step.out], addresses[step.a], addresses[step.b]
    rows = range(0, parts * NARROW_LANES, NARROW_LANES)
    if step.mask == ALL_ROWS:
        if op == Op.PUT:
            for row in rows:
                store(out, row, fill_narrow(x))
        elif op == Op.PICK:
            for row in rows:
                store(out, row, load_narrow(b, row))
        else:
            for row in rows:
                store(out, row, load_narrow(a, row) + load_narrow(b, row) * x)
    elif op == Op.PUT:
        for part, row in enumerate(rows):
            store(out, row, where_stored(mask[part], x, load_narrow(a, row)))
    elif op == Op.PICK:
        for part, row in enumerate(rows):
            store(out, row, where_stored(mask[part], load_narrow(b, row), load_narrow(a, row)))
    else:
        for part, row in enumerate(rows):
            store(
                out,
                row,
                where_stored(mask[part], load_narrow(a, row) + load_narrow(b, row) * x, load_narrow(a, row)),
            )


@inline
def _compute_values(step: Any, parts: int, addresses: Array) -> None:
    op, x, out, a, b = step.op, step.x, addresses[step.out], addresses[step.a], addresses[step.b]
    for row in range(0, parts * NARROW_LANES, NARROW_LANES):
        if op == Op.MULTIPLY:
            store(out, row, load_narrow(a, row) * load_narrow(b, row))
        elif op == Op.DIVIDE:
            store(out, row, load_narrow(a, row) / load_narrow(b, row))
        elif op == Op.MAXIMUM:
            store(out, row, maximum(load_narrow(a, row), load_narrow(b, row)))
        elif op == Op.MINIMUM:
            store(out, row, minimum(load_narrow(a, row), load_narrow(b, row)))
        elif op == Op.ROUND:
            store(out, row, rounded(load_narrow(a, row)))
        elif op == Op.TIDY:
            store(out, row, tidy(load_narrow(a, row), load_narrow(b, row)))
        elif op == Op.FLOOR:
            store(out, row, floor(load_narrow(a, row)))
        elif op == Op.EXP:
            store(out, row, exp(load_narrow(a, row)))
        else:
            store(out, row, 0.0 - absolute(load_narrow(a, row) - x))
