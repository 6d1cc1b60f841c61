"""Typed tables from plain lists, with None for a missing value."""

from collections import Counter

import numpy as np

from kb.engine.table import MISSING, Column, Examples, Table
from kb.grammar.model import Attribute, Target


def make_column(name, cells, kind=None):
    cells = list(cells)
    kind = kind or ("category" if any(isinstance(cell, str) for cell in cells) else "number")
    if kind != "category":
        return Column(Attribute(name, kind), np.array([np.nan if cell is None else cell for cell in cells]))
    codes = {cell: code for code, cell in enumerate(dict.fromkeys(str(c) for c in cells if c is not None))}
    values = np.array([MISSING if cell is None else codes[cell] for cell in cells])
    return Column(Attribute(name, "category", tuple(codes)), values)


def make_table(columns):
    made = tuple(make_column(name, cells) for name, cells in columns.items())
    return Table(made, len(made[0].values))


def table_of_rows(attributes, rows):
    columns = (make_column(each.name, [row.get(each.name) for row in rows], each.kind) for each in attributes)
    return Table(tuple(columns), len(rows))


def make_examples(columns, target):
    cells = [str(cell) for cell in columns[target]]
    codes = {name: code for code, (name, _) in enumerate(Counter(cells).most_common())}
    table = make_table({name: cells for name, cells in columns.items() if name != target})
    return Examples(table, Target(target, tuple(codes)), np.array([codes[cell] for cell in cells], np.int32))
