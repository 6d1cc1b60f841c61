"""Writes programs for the machine, and hands out its registers."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NewType

import numpy as np

from kb.engine import machine, program
from kb.engine.machine import INSTRUCTION, Op
from kb.engine.program import Input, Output, Program
from kb.engine.table import Floats
from kb.grammar.conditions import Centre, Order, Value
from kb.grammar.model import Attribute

Values = NewType("Values", int)
Mask = NewType("Mask", int)
_Step = tuple[int, int, int, int, int, float, float]

ZERO, ONE = Values(program.ZERO), Values(program.ONE)
ALL_ROWS, NO_ROWS = Mask(machine.ALL_ROWS), Mask(program.NO_ROWS)
_OPERAND = int(Op.OPERAND)  # numpy takes a plain int several times faster than an enum.


class Assembler:
    """Each operation writes to `out`, or else to a new register that lasts until its scope ends."""

    def __init__(self, attributes: Sequence[Attribute]) -> None:
        self._inputs = [Input(attribute) for attribute in attributes]
        self._column_of = {attribute.name: index for index, attribute in enumerate(attributes)}
        self._column_count = len(attributes)
        self._outputs: list[Output] = []
        self._steps: list[_Step] = []
        self._prototype_values: dict[Op, dict[tuple[str, Value], _Step]] = {
            Op.SIMILARITY: {},
            Op.DISTANCE: {},
        }
        self._reference: list[Floats] = [np.empty(0)]
        self._reference_size = self._slot_count = self._tally_count = 0
        self._next_values = self._most_values = self._next_mask = self._most_masks = 2

    def finish(self) -> Program:
        return Program(
            np.array(self._steps, INSTRUCTION),
            np.concatenate(self._reference),
            tuple(self._inputs),
            tuple(self._outputs),
            self._most_values,
            self._most_masks,
            self._tally_count,
        )

    def column(self, name: str) -> Values:
        return Values(-1 - self._column_of[name])

    def output(self, dtype: type, count: int) -> list[Values]:
        self._outputs.append(Output(dtype, count))
        first = self._column_count
        self._column_count += count
        return [Values(-1 - column) for column in range(first, first + count)]

    def new_values(self) -> Values:
        self._next_values += 1
        self._most_values = max(self._most_values, self._next_values)
        return Values(self._next_values - 1)

    def new_mask(self) -> Mask:
        self._next_mask += 1
        self._most_masks = max(self._most_masks, self._next_mask)
        return Mask(self._next_mask - 1)

    @contextmanager
    def scope(self) -> Iterator[None]:
        taken = self._next_values, self._next_mask
        yield
        self._next_values, self._next_mask = taken

    @contextmanager
    def unless_empty(self, rows: Mask) -> Iterator[None]:
        """A scope that is skipped for blocks in which `rows` is empty."""
        position = len(self._steps)
        self._steps.append((Op.SKIP_IF_EMPTY, 0, 0, 0, rows, 0, 0))
        with self.scope():
            yield
        self._steps[position] = (Op.SKIP_IF_EMPTY, len(self._steps), 0, 0, rows, 0, 0)

    def mask(
        self, op: Op, mask: Mask, a: int, b: int = 0, x: float = 0, y: float = 0, out: Mask | None = None
    ) -> Mask:
        out = self.new_mask() if out is None else out
        self._steps.append((int(op), out, a, b, mask, x, y))
        return out

    def values(
        self,
        op: Op,
        a: int,
        b: int = ZERO,
        x: float = 0,
        y: float = 0,
        mask: Mask = ALL_ROWS,
        out: Values | None = None,
    ) -> Values:
        out = self.new_values() if out is None else out
        self._steps.append((int(op), out, a, b, mask, x, y))
        return out

    def both(self, left: Mask, right: Mask, out: Mask | None = None) -> Mask:
        return self.mask(Op.AND, left, right, out=out)

    def either(self, left: Mask, right: Mask, out: Mask | None = None) -> Mask:
        return self.mask(Op.OR, left, right, out=out)

    def without(self, rows: Mask, unwanted: Mask, out: Mask | None = None) -> Mask:
        return self.mask(Op.AND_NOT, rows, unwanted, out=out)

    def compare(
        self, values: Values, operator: Order, bound: float, within: Mask = ALL_ROWS, out: Mask | None = None
    ) -> Mask:
        return self.within_all([(values, operator, bound)], within, out)

    def within_all(
        self, bounds: Sequence[tuple[Values, Order, float]], within: Mask = ALL_ROWS, out: Mask | None = None
    ) -> Mask:
        if not bounds:
            return within
        out = self.mask(Op.WITHIN, within, 0, len(bounds), out=out)
        for values, operator, bound in bounds:
            sign = 1 if operator[0] == ">" else -1
            closed = math.nextafter(bound, sign * math.inf) if len(operator) == 1 else bound
            self._steps.append((_OPERAND, 0, values, 0, 0, closed, sign))
        return out

    def add_ramps(
        self,
        base: Values,
        factor: float,
        ramps: Sequence[tuple[Values, float, float]],
        rows: Mask = ALL_ROWS,
        out: Values | None = None,
    ) -> Values:
        """`base` + `factor` × the product of ramps, each given as its values, threshold and slope."""
        out = self.values(Op.ADD_RAMPS, base, len(ramps), factor, mask=rows, out=out)
        self._steps.extend(
            (_OPERAND, 0, values, 0, 0, threshold, slope) for values, threshold, slope in ramps
        )
        return out

    def equal(self, values: Values, number: float, within: Mask = ALL_ROWS) -> Mask:
        return self.within_all([(values, ">=", number), (values, "<=", number)], within)

    def less(self, left: Values, right: Values, within: Mask = ALL_ROWS) -> Mask:
        return self.mask(Op.LESS, within, left, right)

    def among(self, name: str, categories: Sequence[str | None]) -> Mask:
        """The rows with one of the categories, where None stands for a missing one."""
        rows, out = NO_ROWS, self.new_mask()
        for category in categories:
            rows = self.mask(Op.OR_CODE, rows, self.column(name), self._slot(name, category), out=out)
        return rows

    def _slot(self, name: str, category: str | None) -> int:
        slots = self._inputs[self._column_of[name]].slots
        if category not in slots:
            slots[category] = self._slot_count
            self._slot_count += 1
        return slots[category]

    def prototype(self, op: Op, centre: Centre, scales: Mapping[str, float]) -> Values:
        """The rounded similarity or distance. `scales` has each attribute's sigma or reach."""
        out, made = self.values(op, ZERO, len(centre), len(scales)), self._prototype_values[op]
        for pair in centre:
            if pair not in made:
                name, value = pair
                if isinstance(value, str):
                    slots = self._slot(name, value), self._slot(name, None)
                    made[pair] = (Op.OR_CODE.value, 0, self.column(name), *slots, 0, 0)
                else:
                    made[pair] = (_OPERAND, 0, self.column(name), 0, 0, value, scales[name])
            self._steps.append(made[pair])
        return out

    def known(self, name: str, within: Mask = ALL_ROWS) -> Mask:
        if self._inputs[self._column_of[name]].attribute.kind == "category":
            return self.without(within, self.among(name, [None]))
        return self.compare(self.column(name), ">=", -math.inf, within)

    def tally(self, rows: Mask) -> None:
        self.mask(Op.TALLY, rows, 0, out=Mask(self._tally_count))
        self._tally_count += 1

    def constant(self, number: float, rows: Mask = ALL_ROWS, out: Values | None = None) -> Values:
        """`number` in those rows and 0 in the others."""
        return self.values(Op.PUT, ZERO, x=number, mask=rows, out=out)

    def put(self, target: Values, rows: Mask, number: float) -> None:
        self.values(Op.PUT, target, x=number, mask=rows, out=target)

    def copy(self, target: Values, rows: Mask, source: Values) -> None:
        self.values(Op.PICK, target, source, mask=rows, out=target)

    def add(self, target: Values, source: Values, factor: float = 1, rows: Mask = ALL_ROWS) -> None:
        self.values(Op.ADD_SCALED, target, source, factor, mask=rows, out=target)

    def scaled(self, source: Values, factor: float, rows: Mask = ALL_ROWS) -> Values:
        """`source` × `factor` in those rows and 0 in the others."""
        return self.values(Op.ADD_SCALED, ZERO, source, factor, mask=rows)

    def complement(self, source: Values) -> Values:
        return self.values(Op.ADD_SCALED, ONE, source, -1)

    def rounded(self, source: Values, out: Values | None = None) -> Values:
        return self.values(Op.ROUND, source, out=out)

    def share(self, count: Values, total: float) -> Values:
        return self.values(Op.DIVIDE, count, self.constant(total))

    def add_reference(self, keys: Floats) -> tuple[int, int]:
        """Where the keys start and stop in the program's reference array."""
        self._reference.append(keys.ravel())
        self._reference_size += keys.size
        return self._reference_size - keys.size, self._reference_size
