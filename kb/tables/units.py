"""Refuses a column whose cells are in different units, since only their digits are read."""

from __future__ import annotations

import numpy as np

from kb.engine.table import Array, Floats
from kb.tables.cells.numbers import unit_of
from kb.tables.cells.spelling import cell_text
from kb.tables.cells.untyped import Coded
from kb.tables.source import Source
from kb.wording import shown

_PLAIN, _PERCENT = "", "%"
_FIRST_ROWS = 64


class UnitWatch:
    """Sees a column's batches in order.

    A plain number may stand beside one currency, but not beside a percentage, where 0.45 may mean 45%.
    """

    def __init__(self, source: Source, name: str) -> None:
        self._source, self._name = source, name
        self._first_cells: dict[str, str] = {}

    def see_plain(self, values: Floats, first_row: int) -> None:
        if _PLAIN not in self._first_cells:
            for part in (values[:_FIRST_ROWS], values):
                if len(rows := _telling(part)):
                    return self._see(cell_text(float(values[rows[0]])), first_row + int(rows[0]))

    def see_spelled(self, cells: Coded, values: Floats, first_row: int) -> None:
        """There is a value for each distinct cell."""
        code_by_unit = {unit_of(cells.texts[code]): code for code in _telling(values)[::-1].tolist()}
        for row, code in sorted((cells.first_row(code), code) for code in code_by_unit.values()):
            self._see(cells.texts[code], first_row + row)

    def _see(self, text: str, row: int) -> None:
        unit = unit_of(text)
        for other, cell in self._first_cells.items():
            if unit != other and (_PERCENT in (unit, other) or _PLAIN not in (unit, other)):
                why = f"is {_named(unit)}, but {shown(cell)} above it is {_named(other)}"
                raise self._source.cell_error(row, self._name, text, f"{why}. Write the column in one unit")
        self._first_cells.setdefault(unit, text)


def _telling(values: Floats) -> Array:
    """Where the values are neither missing nor zero, which is the same in every unit."""
    return np.flatnonzero(np.abs(values) > 0)


def _named(unit: str) -> str:
    return {_PLAIN: "a plain number", _PERCENT: "a percentage"}.get(unit, f"in {unit}")
