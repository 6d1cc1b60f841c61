"""Reads a table for rules that exist: types come from the rules, and columns are found by name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa

from kb.engine.table import MISSING, Codes, Column, Table
from kb.engine.threads import map_threads
from kb.grammar.model import Attribute, Target
from kb.tables.categories import count_missing_words, missing_words_note
from kb.tables.cells.spelling import Categories
from kb.tables.cells.untyped import Cells, Coded, encode
from kb.tables.fingerprint import fingerprint
from kb.tables.formats.opening import open_source
from kb.tables.measures import READERS, NumberReader
from kb.tables.options import DEFAULTS, Data, ReadOptions, as_texts
from kb.tables.source import Block, Source
from kb.tables.targets import cut, names_classes
from kb.wording import all_shown, counted, shown

NO_TARGET = -2
"""The label of a row whose target cell is empty."""
UNKNOWN_CLASS = -3
"""The label of a row whose class the rules do not list. Neither label equals an undecided row's -1."""

_EXAMPLES = 3
_REMEMBERED = 1 << 17
_ROWS_FOR_THREADS = 100_000


@dataclass(frozen=True)
class Batch:
    """`kept` holds columns as they were read."""

    table: Table
    kept: dict[str, pa.Array]


@dataclass(frozen=True)
class BoundTable:
    """With a target, `labels` index its classes, and `fingerprint` is the one that learning records."""

    table: Table
    labels: Codes | None
    notes: tuple[str, ...]
    fingerprint: str | None


@dataclass
class Batches:
    """There is always a first batch, though it may have no rows. `notes` are there after the last."""

    data: Data
    attributes: Sequence[Attribute]
    keep: Sequence[str] | None
    options: ReadOptions
    notes: tuple[str, ...] = ()

    def __iter__(self) -> Iterator[Batch]:
        with open_source(self.data, self.options, [each.name for each in self.attributes]) as source:
            binder = _Binder(source, self.attributes, self.options)
            kept = source.names if self.keep is None else source.find_all(as_texts(self.keep), "to keep")
            for block in source.blocks(list(dict.fromkeys([*binder.names, *kept]))):
                yield Batch(binder.bind(block), {name: source.kept(block.cells[name]) for name in kept})
            self.notes = (*source.notes, *binder.notes())


def read_batches(
    data: Data,
    attributes: Sequence[Attribute],
    keep: Sequence[str] = (),
    keep_all: bool = False,
    options: ReadOptions = DEFAULTS,
) -> Batches:
    return Batches(data, attributes, None if keep_all else keep, options)


def read_table(
    data: Data, attributes: Sequence[Attribute], target: Target | None = None, options: ReadOptions = DEFAULTS
) -> BoundTable:
    """All rows at once."""
    with open_source(data, options, [each.name for each in attributes]) as source:
        binder = _Binder(source, attributes, options)
        if target is None:
            table = binder.bind(source.whole(list(dict.fromkeys(binder.names))))
            return BoundTable(table, None, (*source.notes, *binder.notes()), None)
        (name,) = source.find_all([target.name], "with the true classes")
        block = source.whole(source.names)
        table = binder.bind(block)
        labels, notes = _read_labels(source, name, block.cells[name], target, options)
        return BoundTable(table, labels, (*source.notes, *binder.notes(), *notes), fingerprint(source, block))


def _read_labels(
    source: Source, name: str, cells: Cells, target: Target, options: ReadOptions
) -> tuple[Codes, list[str]]:
    """With notes on the rows that have no class, or one that the rules do not know."""
    classes = _CategoryReader(Attribute(name, "category", target.classes), options)
    if target.cuts and not names_classes(cells, target, options):
        labels = cut(NumberReader(source, name, options).read(cells), target)
    else:
        coded, codes = classes.read(cells), {text: code for code, text in enumerate(target.classes)}
        labels = coded.spread([codes.get(text, UNKNOWN_CLASS) for text in coded.texts], MISSING, np.int32)
    notes, is_empty = [], labels == MISSING
    labels[is_empty] = NO_TARGET
    if is_empty.any():
        notes.append(f"Left out {counted(int(is_empty.sum()), 'row')} without a target.")
    if classes.unseen_rows:
        rows = counted(classes.unseen_rows, "row")
        notes.append(f"The rules do not know the class of {rows}: {classes.examples()}.")
    return labels, notes


class _CategoryReader:
    """Spells cells as the rules do, and counts those that the rules do not know."""

    def __init__(self, attribute: Attribute, options: ReadOptions) -> None:
        self._name_of = lru_cache(_REMEMBERED)(Categories.of(attribute, options).read)
        self._declared = frozenset(attribute.categories)
        self._options = options
        self.unseen_rows = 0
        self.unseen: dict[str, None] = {}
        self.missing_words: Counter[str] = Counter()

    def read(self, cells: Cells) -> Coded:
        coded, known = encode(cells), self._declared
        names = list(map(self._name_of, coded.texts))
        strays = [code for code, name in enumerate(names) if name is not None and known and name not in known]
        # Counting takes a pass over the rows, and most batches have nothing to count.
        if strays or count_missing_words(coded.texts, names, [1] * len(names), self._options):
            counts = coded.counts().tolist()
            self.unseen_rows += sum(counts[code] for code in strays)
            if len(self.unseen) <= _EXAMPLES:
                self.unseen.update((str(names[code]), None) for code in strays if counts[code])
            self.missing_words += count_missing_words(coded.texts, names, counts, self._options)
        return coded.renamed(names)

    def examples(self) -> str:
        return all_shown(list(self.unseen)[:_EXAMPLES]) + (", …" if len(self.unseen) > _EXAMPLES else "")


class _Binder:
    """Turns one source's blocks into tables. `names` are the source's own for the attributes."""

    def __init__(self, source: Source, attributes: Sequence[Attribute], options: ReadOptions) -> None:
        self.names = source.find_all([each.name for each in attributes], "that the rules need")
        self._columns = list(zip(attributes, self.names, strict=True))
        self._readers = {
            each.name: _CategoryReader(each, options)
            if each.kind == "category"
            else READERS[each.kind](source, own, options)
            for each, own in self._columns
        }
        self._rows_read = 0

    def bind(self, block: Block) -> Table:
        each = map_threads if block.row_count >= _ROWS_FOR_THREADS else map
        columns = tuple(each(lambda pair: self._column(pair[0], block.cells[pair[1]]), self._columns))
        self._rows_read += block.row_count
        return Table(columns, block.row_count)

    def _column(self, attribute: Attribute, cells: Cells) -> Column:
        reader = self._readers[attribute.name]
        if not isinstance(reader, _CategoryReader):
            return Column(attribute, reader.read(cells, self._rows_read))
        coded = reader.read(cells)
        return Column(Attribute(attribute.name, "category", tuple(coded.texts)), coded.codes)

    def notes(self) -> Iterator[str]:
        for name, reader in self._readers.items():
            if isinstance(reader, _CategoryReader):
                if reader.unseen_rows:
                    rows = counted(reader.unseen_rows, "row")
                    yield f"{shown(name)} has an unseen category in {rows}: {reader.examples()}."
                if reader.missing_words:
                    yield missing_words_note(name, reader.missing_words)
