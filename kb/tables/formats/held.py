"""A table that is read once and held in memory, for a program that runs changing rules on the same rows."""

import os
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

import pyarrow as pa

from kb.grammar.messages import Text
from kb.grammar.model import Kind
from kb.tables.cells.untyped import Cells
from kb.tables.formats.source import Block, Reading, Source

_MOST_READINGS = 6


class HeldTable(os.PathLike[str]):
    """Goes wherever the path of a table does. `source` must stay open, since errors ask it for lines."""

    def __init__(self, path: Path, source: Source) -> None:
        self._path, self._source = path, source
        self._block = source.whole(source.names)
        self._readings: dict[Hashable, object] = {}
        self.name, self.columns, self.row_count = path.name, source.names, self._block.row_count

    def __fspath__(self) -> str:
        return os.fspath(self._path)

    def open(self) -> Source:
        return _HeldSource(self, self._source, self._block)

    def remembered(self, key: Hashable, read: Callable[[], Reading]) -> Reading:
        """The result of an earlier reading with this key, if it was one of the last few."""
        readings = dict(self._readings)  # Threads share the table, so the dict is replaced and never changed.
        reading = readings.pop(key) if key in readings else read()
        self._readings = dict([*readings.items(), (key, reading)][-_MOST_READINGS:])
        return cast(Reading, reading)


class _HeldSource(Source):
    """One use of a held table, with notes of its own."""

    def __init__(self, table: HeldTable, source: Source, block: Block) -> None:
        super().__init__(table.name, source.names, source.marks)
        self._table, self._source, self._block = table, source, block
        self.notes, self.weights = list(source.notes), source.weights
        self.has_typed_strings, self.guessed_encoding = source.has_typed_strings, source.guessed_encoding

    def blocks(self, names: Sequence[str], kinds: Mapping[str, Kind]) -> Iterator[Block]:
        yield replace(self._block, cells={name: self._block.cells[name] for name in names})

    def remembered(self, key: Hashable, read: Callable[[], Reading]) -> Reading:
        return self._table.remembered(key, read)

    def kept(self, cells: Cells) -> pa.Array:
        return self._source.kept(cells)

    def place(self, row: int) -> str:
        return self._source.place(row).replace(self._source.label, self.label, 1)

    def encoding_guessed_at(self, row: int) -> str | None:
        return self._source.encoding_guessed_at(row)

    def header_advice(self) -> Text:
        return self._source.header_advice()
