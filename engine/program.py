"""A finished list of instructions, and how it is run on a table or on one case."""

import math
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

import numpy as np

from kb.engine.buffers import LANES, address_of, aligned_zeros, padded_length
from kb.engine.machine.instructions import BLOCK, WORDS, Op
from kb.engine.machine.loading import bound_kernel
from kb.engine.table import MISSING, Array, Floats, Table
from kb.engine.threads import map_threads, thread_count
from kb.grammar.lookup import Slots
from kb.grammar.lowering import TextTest
from kb.grammar.messages import KbError
from kb.grammar.model import Attribute

ZERO, ONE = 0, 1
"""Value registers that hold those numbers."""
NO_ROWS = 1
"""The mask register that stays empty."""

_UNSEEN = -2
"""The code of a category that the table does not have."""
_NO_ZONES = np.full(BLOCK, math.nan)
"""The zones of a column that has none. Every block of rows reads these same ones."""
_LEAST_TASK = 4_000_000
_LARGEST_TASK = 1_000_000_000
"""In rows × instructions: enough work to pay for a thread, and little enough for Ctrl-C to be prompt."""


@dataclass(frozen=True)
class Input:
    """A column that a program reads. `slots` says where the code of each category that it tests goes."""

    attribute: Attribute
    slots: dict[str | None, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Recoding:
    """A number for each category of an input.

    With a `TextTest` test, it is 1 where the category passes and 0 elsewhere. With a function, texts for
    which that gives the same key get equal numbers. The two codes from `slot` on say where the numbers start
    and stop among the constants.
    """

    input: int
    slot: int
    test: TextTest | Slots | Callable[[str], str]

    def numbers(self, categories: Iterable[str | None], texts: dict[str, int]) -> list[float]:
        """`texts` numbers the texts met so far, in any column."""
        return [math.nan if category is None else self._number(category, texts) for category in categories]

    def _number(self, category: str, texts: dict[str, int]) -> float:
        if isinstance(self.test, TextTest):
            return self.test.accepts(category)
        if isinstance(self.test, Slots):
            return self.test.number(category)
        return texts.setdefault(self.test(category), len(texts))


@dataclass(frozen=True)
class Output:
    """`count` columns that a program writes, as the rows of one array."""

    dtype: type
    count: int


@dataclass(frozen=True, eq=False)
class Program:
    """Instructions for the machine, with the columns that they read and write and the registers they need.

    The machine's columns are the `inputs`, then the zones of the inputs at the places `zoned`, and then the
    `outputs`.
    """

    instructions: Array
    constants: Floats
    inputs: tuple[Input, ...]
    zoned: tuple[int, ...]
    outputs: tuple[Output, ...]
    value_registers: int
    mask_registers: int
    tally_count: int
    recodings: tuple[Recoding, ...]
    _local: threading.local = field(default_factory=threading.local)

    def run(self, table: Table) -> tuple[list[Array], Array]:
        """Each output as an array of (columns, rows), and the tallies."""
        rows = table.row_count
        codes, constants = self._bind(table)
        read = [table[each.attribute.name] for each in self.inputs]
        zones = (read[place].zones for place in self.zoned)
        inputs = [each.values for each in read] + [_NO_ZONES if each is None else each for each in zones]
        outputs: list[Array] = [
            np.empty((each.count, padded_length(rows)), each.dtype) for each in self.outputs
        ]
        written = [column for output in outputs for column in output]
        whole = rows - rows % LANES
        columns = _locate(inputs + written)
        tasks = [(columns, start, stop) for start, stop in self._split(whole)]
        tallies = sum(
            map_threads(lambda task: self._run_rows(codes, constants, *task), tasks), self._no_tallies()
        )
        if whole < rows:
            tails = [np.zeros(LANES, values.dtype) for values in inputs]
            for tail, values in zip(tails, inputs, strict=True):
                tail[: rows - whole] = math.nan if values is _NO_ZONES else values[whole:]
            columns = _locate(tails + [column[whole:] for column in written])
            tallies += self._run_rows(codes, constants, columns, 0, rows - whole)
        return [output[:, :rows] for output in outputs], tallies

    def run_case(self, values: Sequence[float | str | None]) -> list[Array]:
        """The outputs for one row, given in the order of the inputs. The next call overwrites them."""
        if not hasattr(self._local, "case"):
            self._local.case = _Case(self)
        case: _Case = self._local.case
        for cell, slots, value in zip(case.cells, case.slots, values, strict=True):
            if slots is None:
                cell[0] = math.nan if value is None else value
            else:
                cell[0] = slots.get(value, _UNSEEN)  # type: ignore[arg-type]
        for cell, place in case.zones:
            cell[0] = getattr(values[place], "zone", math.nan)
        texts: dict[str, int] = {}
        for place, recoding in enumerate(self.recodings, len(self.constants)):
            (case.constants[place],) = recoding.numbers([cast(str | None, values[recoding.input])], texts)
        case.run(0, 1)
        return case.outputs

    @property
    def slot_count(self) -> int:
        return sum(len(each.slots) for each in self.inputs) + 2 * len(self.recodings)

    def _bind(self, table: Table) -> tuple[Array, Floats]:
        """This table's code for each category that is tested, and the constants with its recodings."""
        codes = np.full(self.slot_count, _UNSEEN, np.int32)
        for each in self.inputs:
            name, kind = each.attribute.name, each.attribute.kind
            if name not in table or table[name].is_category != (kind == "category"):
                raise KbError("column-absent", f"the rules need a {kind} column `{name}`")
            categories = table[name].attribute.categories if len(each.slots) > (None in each.slots) else ()
            for code, category in enumerate((None, *categories), MISSING):
                if category in each.slots:
                    codes[each.slots[category]] = code
        constants, start = [self.constants], len(self.constants)
        texts: dict[str, int] = {}
        for recoding in self.recodings:
            categories = table[self.inputs[recoding.input].attribute.name].attribute.categories
            constants.append(np.array(recoding.numbers([None, *categories], texts), np.float64))
            codes[recoding.slot : recoding.slot + 2] = start, start + len(constants[-1])
            start += len(constants[-1])
        return codes, np.concatenate(constants) if self.recodings else self.constants

    @cached_property
    def _work_for_a_row(self) -> int:
        ranks = self.instructions[self.instructions["op"] == Op.RANK]
        return len(self.instructions) + int((ranks["y"] - ranks["x"]).sum())

    def _split(self, rows: int) -> list[tuple[int, int]]:
        work = rows * self._work_for_a_row
        tasks = max(min(thread_count(), work // _LEAST_TASK), 1)
        tasks *= math.ceil(work / tasks / _LARGEST_TASK) or 1
        size = max(math.ceil(rows / tasks / BLOCK), 1) * BLOCK
        return [(start, min(start + size, rows)) for start in range(0, rows, size)]

    def _no_tallies(self) -> Array:
        return np.zeros(self.tally_count, np.int64)

    def _registers(self) -> tuple[Array, ...]:
        """This thread's addresses, scratch values, and masks in words and in parts."""
        if not hasattr(self._local, "registers"):
            scratch = aligned_zeros((self.value_registers, BLOCK))
            scratch[ONE] = 1
            column_count = len(self.inputs) + len(self.zoned) + sum(each.count for each in self.outputs)
            addresses = address_of(scratch) + scratch.strides[0] * np.arange(len(scratch) + column_count)
            masks = np.zeros((self.mask_registers, WORDS), np.int64)
            self._local.registers = addresses, scratch, masks, masks.view(np.uint16)
        registers: tuple[Array, ...] = self._local.registers
        return registers

    def _run_rows(self, codes: Array, constants: Floats, columns: Array, start: int, stop: int) -> Array:
        tallies = self._no_tallies()
        bound_kernel(self.instructions, codes, constants, columns, *self._registers(), tallies)(start, stop)
        return tallies


class _Case:
    """Buffers for one row, made once for each thread so that a call allocates nothing."""

    def __init__(self, program: Program) -> None:
        inputs = program.inputs
        self.slots = [each.slots if each.attribute.kind == "category" else None for each in inputs]
        cells = [np.zeros(LANES, np.float64 if slots is None else np.int32) for slots in self.slots]
        self.cells: list[Any] = [each.data for each in cells]  # A memoryview is quicker to write one item to.
        zones = [np.zeros(LANES) for _ in program.zoned]
        self.zones: list[tuple[Any, int]] = [
            (each.data, at) for each, at in zip(zones, program.zoned, strict=True)
        ]
        self.outputs: list[Array] = [np.zeros((each.count, LANES), each.dtype) for each in program.outputs]
        codes = np.arange(program.slot_count, dtype=np.int32)
        self.constants = np.concatenate([program.constants, np.zeros(len(program.recodings))])
        for place, recoding in enumerate(program.recodings, len(program.constants)):
            codes[recoding.slot : recoding.slot + 2] = place, place + 1  # A table of one serves any code.
        columns = _locate(cells + zones + [column for output in self.outputs for column in output])
        fixed = (program.instructions, codes, self.constants, columns)
        self.run = bound_kernel(*fixed, *program._registers(), program._no_tallies())


def _locate(columns: list[Array]) -> Array:
    """Each column's address and the bytes from one row to the next, as an array of (columns, 2)."""
    places = [(address_of(each), 0 if each is _NO_ZONES else each.itemsize) for each in columns]
    return np.array(places, np.int64).reshape(-1, 2)
