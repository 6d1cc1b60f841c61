"""Several files as one table, with the columns that folders named `key=value` stand for."""

import os
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from kb.grammar.messages import KbError, Text
from kb.grammar.model import Kind
from kb.tables.cells.untyped import Cells, empty_as_null, encode, from_arrow, is_textual, text_array, to_arrow
from kb.tables.formats.source import Block, Source, joined_marks
from kb.wording import all_shown

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


def partition_of(path: Path) -> dict[str, str]:
    """The values in the names of the folders just above a file, as Spark, Hive and pandas write them."""
    values: dict[str, str] = {}
    for folder in Path(os.path.abspath(path)).parents:
        key, equals, value = folder.name.partition("=")
        if not (key and equals):
            break
        values = {unquote(key): "" if value == _NO_VALUE else unquote(value)} | values
    return values


class JoinedSource(Source):
    """The rows of each part in turn. `first` is the first part, and `opener` opens each other when needed.

    A partition's columns come first, so that the last column of the files is still the default target.
    """

    def __init__(
        self,
        label: str,
        parts: Sequence[Path],
        first: Source,
        opener: Callable[[Path], AbstractContextManager[Source]],
    ) -> None:
        super().__init__(label, _names(parts[0], first), first.marks)
        self._parts, self._first, self._opener = parts, first, opener
        self._starts, self._guesses = [0], {parts[0]: first.guessed_encoding}
        self.weights, self.has_typed_strings = first.weights, first.has_typed_strings

    def blocks(self, names: Sequence[str], kinds: Mapping[str, Kind]) -> Iterator[Block]:
        self._starts, weights = [0], []
        root = os.path.commonpath([path.absolute().parent for path in self._parts])
        for path, part in self._opened():
            self._guesses[path] = part.guessed_encoding
            self.guessed_encoding = self.guessed_encoding or part.guessed_encoding
            own, values, row_count = [name for name in names if name in part.names], partition_of(path), 0
            for block in part.blocks(own, {name: kinds[name] for name in own if name in kinds}):
                cells = {
                    name: block.cells[name]
                    if name in block.cells
                    else _repeated(values[name], block.row_count)
                    for name in names
                }
                row_count += block.row_count
                yield Block(cells, block.row_count, block.are_numbers)
            self._starts.append(self._starts[-1] + row_count)
            # Notes outlive the run in a pickle, so they name no folder above the table.
            self.notes += [note.about(os.path.relpath(path, root)) for note in part.notes]
            weights.append((part.weights, row_count))
        if any(each is not None for each, _ in weights):
            self.weights = np.concatenate([np.ones(size) if each is None else each for each, size in weights])

    def whole(self, names: Sequence[str]) -> Block:
        blocks = list(self.blocks(names, {}))
        cells = {}
        for name in names:
            chunks = [to_arrow(each.cells.pop(name)) for each in blocks]
            cells[name] = _joined(chunks)
            for block, chunk in zip(blocks, chunks, strict=True):
                if is_textual(cells[name]) and pa.types.is_floating(chunk.type):
                    block.are_numbers[name] = np.ones(len(chunk), np.bool_)
        return Block(cells, self._starts[-1], joined_marks(blocks))

    def kept(self, cells: Cells) -> pa.Array:
        return self._first.kept(cells)

    def place(self, row: int) -> str:
        at = bisect_right(self._starts, row) - 1
        if at == 0:
            return self._first.place(row)
        with self._opener(self._parts[at]) as part:
            return part.place(row - self._starts[at])

    def encoding_guessed_at(self, row: int) -> str | None:
        return self._guesses[self._parts[bisect_right(self._starts, row) - 1]]

    def header_advice(self) -> Text:
        return self._first.header_advice()

    def _opened(self) -> Iterator[tuple[Path, Source]]:
        yield self._parts[0], self._first
        for path in self._parts[1:]:
            with self._opener(path) as part:
                if unshared := set(_names(path, part)) ^ set(self.names):
                    fault = f"only one of them has {all_shown(sorted(unshared))}"
                elif (part.marks.comma and self.marks.point) or (part.marks.point and self.marks.comma):
                    fault = "one has decimal points, and the other decimal commas"
                else:
                    yield path, part
                    continue
            raise KbError("parts-differ", f"{self._parts[0]} and {path} are not one table: {fault}")


def _names(path: Path, part: Source) -> list[str]:
    return [*(key for key in partition_of(path) if key not in part.names), *part.names]


def _repeated(text: str, count: int) -> pa.Array:
    return pa.repeat(empty_as_null(text_array([text]))[0], count)


def _joined(chunks: Sequence[pa.Array]) -> pa.Array:
    """One column from those of the parts, in a type that holds them all, or else as text."""
    filled = [each if each.null_count < len(each) else pa.nulls(len(each)) for each in chunks]
    try:
        tables = [pa.Table.from_arrays([each], ["cells"]) for each in filled]
        return from_arrow(pa.concat_tables(tables, promote_options="permissive").column(0))
    except pa.ArrowException:
        return from_arrow(pa.chunked_array([to_arrow(encode(each)).dictionary_decode() for each in chunks]))
