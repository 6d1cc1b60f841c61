"""Reads a table for rules that exist: types come from the rules, and columns are found by name."""

import hashlib
import zlib
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain

import numpy as np
import pyarrow as pa

from kb.engine.table import MISSING, Array, Codes, Column, Floats, Table
from kb.engine.threads import map_threads
from kb.grammar.messages import KbError, Note, option, phrase
from kb.grammar.model import Attribute, Target
from kb.grammar.words import fold
from kb.tables.cells.numbers import Unreadable
from kb.tables.cells.readers import (
    NumberReader,
    column_reader,
    read_binned,
    refuse_date,
    require_finite,
    require_one_zone,
)
from kb.tables.cells.spelling import MISSING_WORDS, Categories, missing_words_note
from kb.tables.cells.untyped import Cells, Coded, encode
from kb.tables.extras import Count, ExtraColumns, Weight
from kb.tables.formats.opening import open_source
from kb.tables.formats.source import Block, Source
from kb.tables.options import DEFAULTS, Data, ReadOptions, as_texts
from kb.wording import all_shown, counted, shown

NO_TARGET = -2
"""The label of a row whose target cell is empty."""
UNKNOWN_CLASS = -3
"""The label of a row whose class the rules do not list. Neither label equals an undecided row's -1."""

_UNSEEN_SHOWN = 3
_CACHED_SPELLINGS = 1 << 17
"""How many cells' categories a column remembers between batches. It bounds memory on identifiers."""
_ROWS_FOR_THREADS = 100_000
"""Smaller blocks are converted on one thread, where handing out the columns would cost more than it saves."""


@dataclass(frozen=True)
class Batch:
    """Some rows, typed for the rules in `table`, with the columns to copy to the result in `kept`."""

    table: Table
    kept: dict[str, pa.Array]


@dataclass(frozen=True)
class BoundTable:
    """A whole table, typed for the rules. `labels` and `fingerprint` are None if no target was asked for.

    `labels` has each row's index into the target's classes, or NO_TARGET or UNKNOWN_CLASS. For a numeric
    target it has each row's amount, or NaN.
    `weights`, `groups`, `times` and `counts` are as in `Extras`, and come only with the labels. So does
    `for_counts`, from `read_for_counts`.
    """

    table: Table
    labels: Array | None
    notes: tuple[Note, ...]
    fingerprint: str | None
    weights: Floats | None = None
    groups: Codes | None = None
    times: Floats | None = None
    counts: Floats | None = None
    for_counts: Table = Table((), 0)


@dataclass
class Batches:
    """Iterates over a table in batches: at least one, which may be empty. `notes` is set after the last."""

    data: Data
    attributes: Sequence[Attribute]
    keep: Sequence[str] | None
    options: ReadOptions
    notes: tuple[Note, ...] = ()

    def __iter__(self) -> Iterator[Batch]:
        with _open_for(self.data, self.attributes, self.options) as source:
            binder = _Binder(source, self.attributes, self.options)
            kept = source.names if self.keep is None else source.find_all(as_texts(self.keep), "to keep")
            uses = Counter([*binder.names, *kept])
            # A column that is also kept must stay as it is spelled.
            kinds = {name: each.kind for each, name in binder.columns if uses[name] == 1}
            for block in source.blocks(list(uses), kinds):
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
    data: Data,
    attributes: Sequence[Attribute],
    target: Target | None = None,
    options: ReadOptions = DEFAULTS,
    *,
    weight: Weight = None,
    group: str | None = None,
    time: str | None = None,
    count: Count = None,
    to_count: Sequence[Attribute] = (),
) -> BoundTable:
    """Reads all rows at once, and with a `target` also their true outcomes and their `Extras`."""

    def read(source: Source) -> BoundTable:
        binder = _Binder(source, attributes, options)
        if target is None:
            table = binder.bind(source.whole(list(dict.fromkeys(binder.names))))
            return BoundTable(table, None, (*source.notes, *binder.notes()), None)
        (name,) = source.find_all(
            [target.name], f"with the true {'classes' if target.classes else 'amounts'}"
        )
        extra = ExtraColumns(source, weight, group, time, count)
        extra.refuse_target(name)
        block = source.whole(source.names)
        table = binder.bind(block)
        read_outcomes = _read_labels if target.classes else _read_amounts
        labels, notes = read_outcomes(source, name, block.cells[name], target, options)
        extras, digest = extra.read(block, has_target(labels), options), fingerprint(source, block)
        rest = read_for_counts(source, block, to_count, set(binder.names), options)
        return BoundTable(table, labels, (*source.notes, *binder.notes(), *notes), digest, *extras, rest)

    with _open_for(data, attributes, options, target.classes if target else ()) as source:
        if not isinstance(weight, str | None):
            return read(source)
        columns = tuple((each, each.tested) for each in (*attributes, *to_count))
        return source.remembered(
            (columns, len(attributes), target, options, weight, group, time, count), lambda: read(source)
        )


def fingerprint(source: Source, block: Block) -> str:
    """Sixteen hexadecimal digits that recognise the same cells, whatever their format and column order."""

    def column_digest(name: str) -> bytes:
        values = _canonical(
            NumberReader(source, name, Attribute(name, "number"), DEFAULTS), block.cells[name]
        )
        return hashlib.sha256(values.data).digest()

    names = tuple(sorted(block.cells, key=fold))
    digests = source.remembered(names, lambda: list(map_threads(column_digest, names)))
    return hashlib.sha256(b"".join(digests)).hexdigest()[:16]


def _canonical(reader: NumberReader, cells: Cells) -> Array:
    """Four bytes for each row, the same in every format: a float32, or the checksum of a text."""
    values = reader.read_in_bulk(cells)
    if values is not None:
        # Single precision, because other programs' parsers differ in a double's last place.
        with np.errstate(over="ignore"):
            short = values.astype(np.float32)
        short[np.isnan(short)] = np.nan
        return short
    coded = encode(cells)
    texts = ("" if text in MISSING_WORDS else text.strip().casefold() for text in coded.texts)
    return coded.spread([zlib.crc32(text.encode(errors="replace")) for text in texts], 0, np.uint32)


def _open_for(
    data: Data, attributes: Sequence[Attribute], options: ReadOptions, classes: Sequence[str] = ()
) -> AbstractContextManager[Source]:
    words = list(chain(classes, *(each.categories or each.tested for each in attributes)))
    return open_source(data, options, [each.name for each in attributes], words)


def keeping_unlisted(attributes: Iterable[Attribute]) -> tuple[Attribute, ...]:
    """The attributes to read a table by, so that an unlisted category can be told from a blank."""
    return tuple(
        replace(each, unlisted="allowed") if each.unlisted == "missing" else each for each in attributes
    )


def read_for_counts(
    source: Source,
    block: Block,
    attributes: Sequence[Attribute],
    fitted: Container[str],
    options: ReadOptions,
) -> Table:
    """Reads the attributes that drift counts need and the `fitted` columns do not fully give.

    These are the columns that were not fitted, and those whose unlisted values a fit reads as missing.
    A fault in them must not fail a fit, so a column that is absent or cannot be read is left out.
    """
    columns: list[Column] = []
    for each, own in zip(
        attributes, source.lookup.find_each([each.name for each in attributes]), strict=True
    ):
        if own in block.cells and (own not in fitted or each.unlisted == "missing"):
            with suppress(KbError):
                columns += _Binder(source, keeping_unlisted([each]), options).bind(block).columns
    return Table(tuple(columns), block.row_count)


def has_target(labels: Array) -> Array:
    """Whether each row's target cell is filled, given the labels of a `BoundTable`."""
    return ~np.isnan(labels) if labels.dtype.kind == "f" else labels != NO_TARGET


def no_target_note(row_count: int) -> Note:
    return Note("rows-without-target", f"Left out {counted(row_count, 'row')} without a target.")


def _read_amounts(
    source: Source, name: str, cells: Cells, target: Target, options: ReadOptions
) -> tuple[Array, list[Note]]:
    refuse_date(target)
    amounts = NumberReader(source, name, target.as_attribute(), options).read(cells)
    require_finite(source, name, amounts, "is no amount to measure against")
    empty = int(np.isnan(amounts).sum())
    return amounts, [no_target_note(empty)] if empty else []


def _read_labels(
    source: Source, name: str, cells: Cells, target: Target, options: ReadOptions
) -> tuple[Array, list[Note]]:
    """Each row's label, and notes on the rows that have no class or one that the rules do not know."""
    classes = _CategoryReader(
        source, name, Attribute(name, "category", target.classes), options, are_classes=True
    )
    labels = read_binned(source, name, cells, target, options)
    if labels is None:
        coded, codes = classes.read(encode(cells)), {text: code for code, text in enumerate(target.classes)}
        labels = coded.spread([codes.get(text, UNKNOWN_CLASS) for text in coded.texts], MISSING, np.int32)
    notes, is_empty = [], labels == MISSING
    labels[is_empty] = NO_TARGET
    if is_empty.any():
        notes.append(no_target_note(int(is_empty.sum())))
    if classes.unseen_rows:
        rows = counted(classes.unseen_rows, "row")
        notes.append(
            Note("unknown-class", f"The rules do not know the class of {rows}: {classes.examples()}.")
        )
    return labels, notes


class _CategoryReader:
    """Spells cells as the rules do, and counts those that the rules do not know."""

    def __init__(
        self, source: Source, name: str, attribute: Attribute, options: ReadOptions, are_classes: bool = False
    ) -> None:
        self._source, self._name = source, name
        self._categories = Categories.of(attribute, options, are_classes)
        self._name_of = lru_cache(_CACHED_SPELLINGS, typed=True)(self._categories.read)
        self.drops_unseen = attribute.unlisted == "missing"
        self.is_closed = attribute.unlisted == "refused"
        self._declared = self._categories.known if attribute.categories else {}
        self._unmet = set(() if attribute.categories else self._categories.not_ascii)
        self._may_be_confirmed = bool(self._unmet)
        self.unseen_rows = 0
        self.unseen: dict[str, None] = {}
        self.missing_words: Counter[str] = Counter()

    def read(self, coded: Coded, first_row: int = 0) -> Coded:
        known = self._declared
        names = self._names(coded, first_row)
        if self._source.guessed_encoding:
            self._refuse_garbled(coded, names, first_row)
        listed = enumerate(names) if known else ()
        unseen = [code for code, name in listed if name is not None and name not in known]
        # Counting takes a pass over the rows, and most batches have nothing to count.
        if unseen or self._categories.count_missing_words(coded.texts, names, [1] * len(names)):
            counts = coded.counts().tolist()
            self.unseen_rows += sum(counts[code] for code in unseen)
            if len(self.unseen) <= _UNSEEN_SHOWN:
                self.unseen.update((str(names[code]), None) for code in unseen if counts[code])
            self.missing_words += self._categories.count_missing_words(coded.texts, names, counts)
        if self.drops_unseen:
            names = [name if name in known else None for name in names]
        return coded.renamed(names)

    def _names(self, coded: Coded, first_row: int) -> list[str | None]:
        names: list[str | None] = list(coded.texts)
        known = self._categories.known
        # A long table's keys are mostly spelled as in the rules, and need no closer look.
        for code in [at for at, text in enumerate(names) if type(text) is not str or text not in known]:
            text = coded.texts[code]
            try:
                names[code] = self._name_of(text)
            except Unreadable as fault:
                if (coded.codes == code).any():
                    row = first_row + coded.first_row(code)
                    raise self._source.cell_error(fault.code, row, self._name, text, phrase(fault)) from None
                names[code] = None
        return names

    def _refuse_garbled(self, coded: Coded, names: Sequence[str | None], first_row: int) -> None:
        """Refuses a cell that a wrongly guessed encoding may have kept from matching.

        In a `text` column, finding every named value that is not ASCII shows that the guess is right.
        """
        self._unmet.difference_update(names)
        if self._may_be_confirmed and not self._unmet:
            return
        known = self._categories.known
        is_odd = [bool(name and not name.isascii() and name not in known) for name in names]
        for row in np.flatnonzero(coded.spread(is_odd, False, np.bool_)).tolist():
            if guess := self._source.encoding_guessed_at(first_row + row):
                why = f"matches no value of the rules, and the encoding {guess} is a guess. Name it with "
                cell = coded.texts[coded.codes[row]]
                raise self._source.cell_error(
                    "guessed-encoding", first_row + row, self._name, cell, why + option("encoding")
                )

    def examples(self) -> str:
        more = ", …" if len(self.unseen) > _UNSEEN_SHOWN else ""
        return all_shown(list(self.unseen)[:_UNSEEN_SHOWN]) + more


class _Binder:
    """Converts a source's blocks to typed tables. `names` has the source's column for each attribute."""

    def __init__(self, source: Source, attributes: Sequence[Attribute], options: ReadOptions) -> None:
        self.names = source.find_all([each.name for each in attributes], "that the rules need")
        self.columns = list(zip(attributes, self.names, strict=True))
        self._readers = {
            each.name: _CategoryReader(source, own, each, options)
            if each.kind == "category"
            else column_reader(source, own, each, options)
            for each, own in self.columns
        }
        self._source, self._rows_read = source, 0

    def bind(self, block: Block) -> Table:
        mapper = map_threads if block.row_count >= _ROWS_FOR_THREADS else map
        columns = tuple(mapper(lambda pair: self._column(pair[0], pair[1], block), self.columns))
        require_one_zone(self._source, columns, self._rows_read)
        self._rows_read += block.row_count
        return Table(columns, block.row_count)

    def _column(self, attribute: Attribute, name: str, block: Block) -> Column:
        reader, cells = self._readers[attribute.name], block.cells[name]
        if not isinstance(reader, _CategoryReader):
            return reader.column(cells, self._rows_read)
        coded = reader.read(encode(cells, block.are_numbers.get(name)), self._rows_read)
        return Column(Attribute(attribute.name, "category", tuple(coded.texts)), coded.codes)

    def notes(self) -> Iterator[Note]:
        for name, reader in self._readers.items():
            if isinstance(reader, _CategoryReader):
                if reader.unseen_rows and not reader.is_closed:  # A refusal says so already.
                    rows = counted(reader.unseen_rows, "row")
                    text = f"{shown(name)} has an unseen category in {rows}: {reader.examples()}."
                    if reader.drops_unseen:
                        text += " It counts as missing."
                    yield Note("unseen-category", text)
                if reader.missing_words:
                    yield missing_words_note(name, reader.missing_words)
            elif isinstance(reader, NumberReader) and reader.found_percent:
                text = f"{shown(name)} has percentages, but is not declared `in %`. `45%` is read as 45."
                yield Note("undeclared-percent", text)
