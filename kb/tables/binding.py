"""Reads a table for rules that exist: types come from the rules, and columns are found by name."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa

from kb.engine.table import MISSING, Codes, Column, Table
from kb.engine.threads import map_threads
from kb.grammar.model import Attribute, Target
from kb.tables.case import read_case as read_case
from kb.tables.categories import missing_words_note
from kb.tables.cells import Cells, Coded, encode
from kb.tables.fingerprint import fingerprint
from kb.tables.measures import READERS, NumberReader
from kb.tables.opening import open_source
from kb.tables.options import DEFAULTS, Data, ReadOptions, as_texts
from kb.tables.source import Block, Source
from kb.tables.spelling import ALWAYS_MISSING, Categories, trim
from kb.tables.targets import cut, names_classes
from kb.tables.wording import listed, shown
from kb.wording import counted

NO_TARGET = -2
"""The label of a row whose target cell is empty."""
UNKNOWN_CLASS = -3
"""The label of a row whose class the rules do not list. Neither label equals an undecided row's -1."""

_EXAMPLES = 3
_REMEMBERED = 1 << 17
_ROWS_FOR_THREADS = 100_000


@dataclass(frozen=True)
class Batch:
    """`labels` index the target's classes, if one was asked for. `kept` holds columns as they were read."""

    table: Table
    labels: Codes | None
    kept: dict[str, pa.Array]


@dataclass(frozen=True)
class BoundTable(Batch):
    notes: tuple[str, ...]
    fingerprint: str | None


@dataclass
class Batches:
    """There is always a first batch, though it may have no rows. `notes` are there after the last."""

    data: Data
    attributes: Sequence[Attribute]
    target: Target | None
    keep: Sequence[str] | None
    options: ReadOptions
    notes: tuple[str, ...] = ()

    def __iter__(self) -> Iterator[Batch]:
        with open_source(self.data, self.options, [each.name for each in self.attributes]) as source:
            binder = _Binder(source, self.attributes, self.target, self.keep, self.options)
            for block in source.blocks(binder.names):
                yield binder.bind(block)
            self.notes = binder.notes()


def read_batches(
    data: Data,
    attributes: Sequence[Attribute],
    target: Target | None = None,
    keep: Sequence[str] = (),
    keep_all: bool = False,
    options: ReadOptions = DEFAULTS,
) -> Batches:
    return Batches(data, attributes, target, None if keep_all else keep, options)


def read_table(
    data: Data,
    attributes: Sequence[Attribute],
    target: Target | None = None,
    keep: Sequence[str] = (),
    keep_all: bool = False,
    options: ReadOptions = DEFAULTS,
) -> BoundTable:
    """All rows at once. With a target, it has the fingerprint that learning from the table records."""
    with open_source(data, options, [each.name for each in attributes]) as source:
        binder = _Binder(source, attributes, target, None if keep_all else keep, options)
        block = source.whole(source.names if target else binder.names)
        batch = binder.bind(block)
        mark = fingerprint(source, block) if target else None
        return BoundTable(batch.table, batch.labels, batch.kept, binder.notes(), mark)


class _CategoryReader:
    """Spells cells as the rules do, and counts those that the rules do not know."""

    def __init__(self, attribute: Attribute, options: ReadOptions) -> None:
        self._name_of = lru_cache(_REMEMBERED)(Categories.of(attribute, options).read)
        self._declared = frozenset(attribute.categories)
        self._notes_words = options.missing is None
        self.unseen_rows = 0
        self.unseen: dict[str, None] = {}
        self.missing_words: Counter[str] = Counter()

    def read(self, cells: Cells) -> Coded:
        coded, known = encode(cells), self._declared
        names = list(map(self._name_of, coded.texts))
        odd = [code for code, name in enumerate(names) if name is None or (known and name not in known)]
        counts = coded.counts().tolist() if odd else []
        for code in odd:
            if counts[code]:
                self._count(names[code], trim(coded.texts[code]), counts[code])
        return coded.renamed(names)

    def _count(self, name: str | None, text: str, rows: int) -> None:
        if name is not None:
            self.unseen_rows += rows
            if len(self.unseen) <= _EXAMPLES:
                self.unseen[name] = None
        elif self._notes_words and text not in ALWAYS_MISSING:
            self.missing_words[text] += rows

    def examples(self) -> str:
        return listed(list(self.unseen)[:_EXAMPLES]) + (", …" if len(self.unseen) > _EXAMPLES else "")


class _Binder:
    """Turns one source's blocks into batches. `keep` is None to keep every column."""

    def __init__(
        self,
        source: Source,
        attributes: Sequence[Attribute],
        target: Target | None,
        keep: Sequence[str] | None,
        options: ReadOptions,
    ) -> None:
        self._source, self._target, self._options = source, target, options
        own_names = source.find_all([each.name for each in attributes], "that the rules need")
        self._columns = list(zip(attributes, own_names, strict=True))
        self._readers = {
            each.name: _CategoryReader(each, options)
            if each.kind == "category"
            else READERS[each.kind](source, own, options)
            for each, own in self._columns
        }
        self._target_names = source.find_all([target.name] if target else [], "with the true classes")
        self._classes = _CategoryReader(Attribute("", "category", target.classes if target else ()), options)
        self._kept = source.names if keep is None else source.find_all(as_texts(keep), "to keep")
        self.names = list(dict.fromkeys([*own_names, *self._target_names, *self._kept]))
        self._rows_read = self._rows_without_target = 0

    def bind(self, block: Block) -> Batch:
        each = map_threads if block.row_count >= _ROWS_FOR_THREADS else map
        columns = tuple(each(lambda pair: self._column(pair[0], block.cells[pair[1]]), self._columns))
        labels = self._labels(self._target, block.cells[self._target_names[0]]) if self._target else None
        self._rows_read += block.row_count
        kept = {name: self._source.kept(block.cells[name]) for name in self._kept}
        return Batch(Table(columns, block.row_count), labels, kept)

    def _column(self, attribute: Attribute, cells: Cells) -> Column:
        reader = self._readers[attribute.name]
        if not isinstance(reader, _CategoryReader):
            return Column(attribute, reader.read(cells, self._rows_read))
        coded = reader.read(cells)
        return Column(Attribute(attribute.name, "category", tuple(coded.texts)), coded.codes)

    @cached_property
    def _target_numbers(self) -> NumberReader:
        return NumberReader(self._source, self._target_names[0], self._options)

    def _labels(self, target: Target, cells: Cells) -> Codes:
        if target.cuts and not names_classes(cells, target, self._options):
            labels = cut(self._target_numbers.read(cells, self._rows_read), target)
        else:
            coded, codes = self._classes.read(cells), {name: code for code, name in enumerate(target.classes)}
            labels = coded.spread([codes.get(text, UNKNOWN_CLASS) for text in coded.texts], MISSING, np.int32)
        is_empty = labels == MISSING
        self._rows_without_target += int(np.count_nonzero(is_empty))
        labels[is_empty] = NO_TARGET
        return labels

    def notes(self) -> tuple[str, ...]:
        notes = list(self._source.notes)
        for name, reader in self._readers.items():
            if isinstance(reader, _CategoryReader):
                if reader.unseen_rows:
                    rows = counted(reader.unseen_rows, "row")
                    notes.append(f"{shown(name)} has an unseen category in {rows}: {reader.examples()}.")
                if reader.missing_words:
                    notes.append(missing_words_note(name, reader.missing_words))
        if self._rows_without_target:
            notes.append(f"Left out {counted(self._rows_without_target, 'row')} without a target.")
        if self._classes.unseen_rows:
            rows = counted(self._classes.unseen_rows, "row")
            notes.append(f"The rules do not know the class of {rows}: {self._classes.examples()}.")
        return tuple(notes)
