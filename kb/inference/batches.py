"""Decides rows a batch at a time, and gives the result that `KnowledgeBase.infer` returns."""

from __future__ import annotations

from collections.abc import Container, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kb.engine.engine import OTHERWISE, REFUSED, Decisions, Engine
from kb.engine.table import Array, Codes, Table
from kb.explain.results import LAST_MOMENT, dates_of, spelled_classes
from kb.grammar.graph.reasons import MAX_REASONS
from kb.grammar.messages import KbError, Note, Phrase, option
from kb.grammar.model import Target, labels_of
from kb.grammar.times import DAY, FIRST_DAY
from kb.inference.tally import Tally
from kb.record import OTHERWISE_LABEL, REFUSED_LABEL, column_name
from kb.tables.binding import Batch, read_batches
from kb.tables.cells.untyped import is_text, text_array, to_arrow, to_numpy
from kb.tables.formats.frames import with_column_names
from kb.tables.formats.opening import find_parts
from kb.tables.options import DEFAULTS, Data, ReadOptions
from kb.wording import counted, shown

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True, repr=False)
class Inference:
    """One row for each row of the data. `result[name]` is a column as an array.

    `class_columns` names the columns that hold classes, in which None marks a gap even among numbers.
    `date_columns` names those of date targets, which are timestamps if any row has a time of day.
    """

    table: pa.Table
    notes: tuple[Note, ...]
    index: Any = field(default=None, compare=False)
    class_columns: tuple[str, ...] = ("decision",)
    date_columns: tuple[str, ...] = ()

    @property
    def columns(self) -> list[str]:
        return list(self.table.column_names)

    @property
    def decision(self) -> Array:
        """Each row's class, or None where no rule decides or the row is refused. An amount is NaN there."""
        return self["decision"]

    @property
    def confidence(self) -> Array:
        """Each row's confidence, or NaN where none is stated."""
        return self["confidence"]

    @property
    def rule(self) -> Array:
        return self["rule"]

    def __getitem__(self, name: str) -> Array:
        column = self.table[name].combine_chunks()
        if name in self.date_columns:
            return dates_of(
                to_numpy(column.cast(pa.timestamp("s")).view(pa.int64()), np.nan, np.float64) / DAY
            )
        if pa.types.is_dictionary(column.type):
            values = np.array([*column.dictionary.to_pylist(), None], object)
            return np.asarray(values.take(column.indices.cast(pa.int64()).fill_null(-1).to_numpy()))
        if name in self.class_columns and column.null_count:
            return np.array(column.to_pylist(), object)
        return np.asarray(column.to_numpy(zero_copy_only=False))

    def __len__(self) -> int:
        return int(self.table.num_rows)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Each row as a dict."""
        return (row for batch in self.table.to_batches(4096) for row in batch.to_pylist())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.table.__arrow_c_stream__(requested_schema)

    def to_pandas(self) -> pandas.DataFrame:
        """The result as a frame, with the index of the data if that was a pandas frame."""
        frame = pa.table(list(map(_for_pandas, self.table.columns)), self.columns).to_pandas()
        return frame if self.index is None else frame.set_axis(self.index)

    def __repr__(self) -> str:
        return f"<Inference: {counted(len(self), 'row')} of {', '.join(self.columns)}>"


def _for_pandas(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """pandas takes no null and no repeat among a column's categories, so such a dictionary is made anew."""
    if pa.types.is_dictionary(column.type) and any(
        len(chunk.dictionary.drop_null().unique()) < len(chunk.dictionary) for chunk in column.chunks
    ):
        return column.cast(column.type.value_type).dictionary_encode()
    return column


_CELLS_A_BATCH = 8_000_000  # Bounds the memory of a batch's scores: rows times classes.

_OWN_COLUMNS = ("row", "decision", "confidence", "rule")

_Columns = dict[str, pa.Array]


@dataclass(frozen=True)
class Request:
    """The columns to give beside row, decision, confidence and rule, and how to read the table.

    With `strict`, a refused row is an error.
    """

    keep: Sequence[str] = ()
    keep_all: bool = False
    scores: bool = False
    explain: bool = False
    reasons: int = 0
    options: ReadOptions = DEFAULTS
    strict: bool = False

    def __post_init__(self) -> None:
        if self.reasons not in range(MAX_REASONS + 1):
            fault = f" takes a whole number from 0 to {MAX_REASONS}, not `{self.reasons}`"
            raise KbError("bad-option", option("reasons") + fault)


@dataclass
class Summary(Tally):
    """The counts of a run. `reading_notes` are about the files that it read and wrote."""

    reading_notes: list[Note] = field(default_factory=list)

    @property
    def notes(self) -> list[Note]:
        return [*self.count_notes(), *self.reading_notes]


class Run:
    """One pass over the data. Iterating yields at least one batch of results, and completes `summary`.

    With `most_rows`, later rows are only decided and counted, and `stages` has the deciding stage of the
    others. `separator` goes between the sentences of an explanation. With `as_text`, classes are spelled as
    in the rules, even if they are numbers or booleans. `targets` has the target of each column of decisions.
    The `date_columns` are timestamps, since any later batch may bring a time of day.
    """

    def __init__(
        self,
        engine: Engine,
        data: Data,
        request: Request,
        most_rows: float = np.inf,
        separator: str = " ",
        as_text: bool = False,
    ) -> None:
        assert engine.rules.target
        self._engine, self._rules, self._request = engine, engine.rules, request
        self._most_rows, self._separator = most_rows, separator
        self._classes = {
            target.name: text_array(target.classes) if as_text else _labels(target)
            for target in (each.target for each in engine.rules.deciders)
            if target.kind == "class"
        }
        self.stages: list[int] = []
        self._labels = text_array(
            [*(rule.label for rule in engine.rules.rules), REFUSED_LABEL, OTHERWISE_LABEL]
        )
        self._renamed: dict[str, str] = {}
        self._parts = find_parts(data)
        self.sources: Sequence[Data] = self._parts or [with_column_names(data, engine.rules)]
        self.summary = Summary()
        self.score_columns = [f"score_{name}" for name in engine.rules.classes if request.scores]
        self.word_columns = [f"reason_{place + 1}" for place in range(request.reasons)]
        self.word_columns += ["explanation"] * request.explain
        self.has_points = request.scores and any(stage.odds for stage in engine.rules.stages)
        points = ["points"] if self.has_points else []
        self._extra_columns = [*self.score_columns, *points, *self.word_columns]
        self.targets = {"decision": engine.rules.target}
        taken = [*_OWN_COLUMNS, *(["file"] if self._parts else []), *self._extra_columns]
        for each in engine.rules.other_results:
            name = each.target.name
            while (free := column_name(name, [*taken, *self.targets])) != name:
                name = free
            self.targets[name] = each.target
        self.date_columns = [name for name, target in self.targets.items() if target.is_date]
        class_count = sum(len(each.classes) for each in self.targets.values())
        self._slice_rows = _CELLS_A_BATCH // (len(self.targets) + class_count * request.scores)
        if self.word_columns:
            from kb.explain.explanations import explainer_of

            self._explainer = explainer_of(self._engine)
            self._slice_rows = self._explainer.slice_rows

    def __iter__(self) -> Generator[pa.RecordBatch, None, None]:
        schema = None
        for source in self.sources:
            for batch in self._decide(source):
                schema = schema or batch.schema
                yield batch if batch.schema == schema else _conformed(schema, batch, source)
        for old, new in self._renamed.items():
            self.summary.reading_notes.append(Note("column-renamed", f"Kept {shown(old)} as {shown(new)}."))

    def _decide(self, source: Data) -> Iterator[pa.RecordBatch]:
        request, summary, rules = self._request, self.summary, self._rules
        batches = read_batches(source, rules.used_attributes, request.keep, request.keep_all, request.options)
        tally = Tally()
        for table, kept in (each for batch in batches for each in _sliced(batch, self._slice_rows)):
            first_row, is_wanted = tally.row_count + 1, summary.row_count + tally.row_count < self._most_rows
            decisions = self._engine.infer(table, request.scores and is_wanted)
            tally.count(self._engine, table, decisions, first_row)
            if request.strict and tally.refused:
                place = f"{source}, " if isinstance(source, str | PathLike) and source != "-" else ""
                raise KbError("rows-refused", f"refused {place}{tally.first_refusal}")
            if is_wanted:
                if self._most_rows < np.inf:
                    self.stages += decisions.stage[: int(self._most_rows)].tolist()
                yield self._result(source, first_row, table, decisions, kept)
        summary.add(tally, source if self._parts else None)
        summary.reading_notes += [note.about(source) if self._parts else note for note in batches.notes]

    def _result(
        self, source: Data, first_row: int, table: Table, decisions: Decisions, kept: _Columns
    ) -> pa.RecordBatch:
        rules = np.where(decisions.rule == OTHERWISE, len(self._labels) - 1, decisions.rule)
        rules[decisions.rule == REFUSED] = len(self._labels) - 2
        decided = {
            name: self._decided(target, decisions.others.get(target.name, decisions))
            for name, target in self.targets.items()
        }
        columns = {
            "row": to_arrow(np.arange(first_row, first_row + table.row_count)),
            "decision": decided["decision"],
            "confidence": to_arrow(decisions.confidence),
            "rule": _named(rules, self._labels),
        } | decided
        if self._parts:
            columns["file"] = _named(np.zeros(table.row_count, np.int32), text_array([str(source)]))
        extras = self._extras(table, decisions)
        taken = {name.lower() for name in (*columns, *extras)}
        columns |= {self._free_name(name, taken, kept): column for name, column in kept.items()} | extras
        return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))

    def _decided(self, target: Target, decisions: Decisions) -> pa.Array:
        if decisions.amounts is not None and target.is_date:
            return _timestamps(decisions.amounts)
        if decisions.amounts is not None:
            return to_arrow(decisions.amounts + 0.0)  # Adding 0 turns -0.0 into 0.0.
        if decisions.listed:
            codes, names = spelled_classes(target, decisions)
            return _named(codes, text_array(names))
        return _named(decisions.classes, self._classes[target.name])

    def _extras(self, table: Table, decisions: Decisions) -> _Columns:
        columns = [] if decisions.scores is None else [to_arrow(scores) for scores in decisions.scores.T]
        if self._request.scores and decisions.points is not None:
            columns.append(to_arrow(decisions.points))
        if self.word_columns:
            from kb.explain.explanations import Explanations

            explanations = Explanations(self._explainer, table, decisions)
            words = explanations.reasons(self._request.reasons)
            words += [explanations.texts(self._separator)] if self._request.explain else []
            columns += [pa.array(texts, pa.string()) for texts in words]
        return dict(zip(self._extra_columns, columns, strict=True))

    def _free_name(self, name: str, taken: set[str], kept: _Columns) -> str:
        """Prefixes a kept column's name with `input_` until it is unique, ignoring letter case."""
        free = name
        while free.lower() in taken or (free != name and free in kept):
            free = self._renamed[name] = f"input_{free}"
        return free


def infer(engine: Engine, data: Data, request: Request) -> Inference:
    """Decides every row, and holds the result in memory."""
    run = Run(engine, data, request)
    table = pa.Table.from_batches(list(run))
    days = [name for name in run.date_columns if not has_times(table[name])]
    table = table.cast(with_dates(table.schema, days)) if days else table
    classes = tuple(name for name, target in run.targets.items() if target.kind == "class")
    index = data.index if hasattr(data, "iloc") else None
    return Inference(table, tuple(run.summary.notes), index, classes, tuple(run.date_columns))


def _timestamps(days: Array) -> pa.Array:
    is_known = (days >= FIRST_DAY) & (days <= LAST_MOMENT)
    seconds = np.rint(np.where(is_known, days, 0) * DAY).astype(np.int64)
    return to_arrow(seconds, is_known).view(pa.timestamp("s"))


def has_times(moments: pa.Array | pa.ChunkedArray) -> bool:
    return bool(pc.any(pc.not_equal(moments, moments.cast(pa.date32()).cast(moments.type))).as_py())


def with_dates(schema: pa.Schema, names: Container[str]) -> pa.Schema:
    return pa.schema([each.with_type(pa.date32()) if each.name in names else each for each in schema])


def with_iso_dates(batch: pa.RecordBatch, names: Iterable[str]) -> pa.RecordBatch:
    """The batch with these columns as text: `2025-03-01`, or `2025-03-01T14:30:00`."""
    for name in names:
        text = pc.replace_substring(batch[name].cast(pa.string()), " 00:00:00", "")
        batch = batch.set_column(
            batch.schema.get_field_index(name), name, pc.replace_substring(text, " ", "T")
        )
    return batch


def _sliced(batch: Batch, size: int) -> Iterator[tuple[Table, _Columns]]:
    rows = batch.table.row_count
    if rows <= size:
        yield batch.table, batch.kept
        return
    for start in range(0, rows, size):
        kept = {name: column.slice(start, size) for name, column in batch.kept.items()}
        yield batch.table.take(np.arange(start, min(start + size, rows))), kept


def _labels(target: Target) -> pa.Array:
    """The classes in their own type. They go through text, since `pa.array` would import pandas."""
    labels = labels_of(target)
    types = {str: pa.string(), bool: pa.bool_(), float: pa.float64(), int: pa.int64()}
    is_huge = any(isinstance(label, int) and label.bit_length() >= 64 for label in labels)
    return text_array(list(map(str, labels))).cast(pa.decimal256(76) if is_huge else types[type(labels[0])])


def _named(codes: Codes, names: pa.Array) -> pa.Array:
    """A column of names, with null for a negative code. Text stays a dictionary, which saves memory."""
    indices = to_arrow(codes, codes >= 0)
    return (
        pa.DictionaryArray.from_arrays(indices, names, safe=False) if is_text(names) else names.take(indices)
    )


def _conformed(schema: pa.Schema, batch: pa.RecordBatch, source: Data) -> pa.RecordBatch:
    """A later file's batch, with its kept columns in the order and types of the first file's."""
    to_folder = Phrase("`infer_folder`", option("output", "FOLDER/").command_line)
    advice = ". Name the columns with " + option("keep") + ", or write a file for each part with " + to_folder
    if set(batch.schema.names) != set(schema.names):
        raise KbError("parts-differ", f"{source} has other columns than the files before it" + advice)
    try:
        return batch.select(schema.names).cast(schema)
    except pa.ArrowException as error:
        fault = f"{source} has other column types than the files before it ({error})"
        raise KbError("parts-differ", fault + advice) from None
