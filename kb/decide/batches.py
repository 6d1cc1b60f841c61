"""Decides rows a batch at a time, and gives the result its columns."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from kb.decide.result import Inference
from kb.engine.engine import OTHERWISE, REFUSED, UNDECIDED, Decisions, Engine
from kb.engine.table import Codes, Table
from kb.grammar.messages import KbError, Note, Phrase, option
from kb.record import OTHERWISE_LABEL, REFUSED_LABEL, Record
from kb.tables.binding import Batch, read_batches
from kb.tables.cells.untyped import text_array, to_arrow
from kb.tables.formats.parts import find_parts
from kb.tables.options import DEFAULTS, Data, ReadOptions
from kb.wording import shown

MAX_REASONS = 100
_CELLS_A_BATCH = 8_000_000  # Bounds the memory of a batch's scores: rows times classes.

_Columns = dict[str, pa.Array]


@dataclass(frozen=True)
class Request:
    """The columns to give beside row, decision, confidence and rule, and how to read the table."""

    keep: Sequence[str] = ()
    keep_all: bool = False
    scores: bool = False
    explain: bool = False
    reasons: int = 0
    options: ReadOptions = DEFAULTS

    def __post_init__(self) -> None:
        if self.reasons not in range(MAX_REASONS + 1):
            fault = f" takes a whole number from 0 to {MAX_REASONS}, not `{self.reasons}`"
            raise KbError("bad-option", option("reasons") + fault)


@dataclass
class Summary:
    row_count: int = 0
    undecided: int = 0
    notes: list[Note] = field(default_factory=list)


class Run:
    """One pass over the data. Iterating yields at least one batch of results, and completes `summary`.

    Rows after the first `most_rows` are only decided and counted. `separator` goes between the sentences of
    an explanation.
    """

    def __init__(
        self,
        engine: Engine,
        record: Record,
        data: Data,
        request: Request,
        most_rows: float = np.inf,
        separator: str = " ",
    ) -> None:
        self._engine, self._rules, self._request = engine, engine.rules, request
        self._most_rows, self._separator = most_rows, separator
        self._classes = text_array(engine.rules.classes)
        self._labels = text_array(
            [*(rule.label for rule in engine.rules.rules), REFUSED_LABEL, OTHERWISE_LABEL]
        )
        self._renamed: dict[str, str] = {}
        self._parts = find_parts(data)
        self.sources: Sequence[Data] = self._parts or [data]
        self.summary = Summary(notes=[*record.reading_notes(request.options.missing)])
        self.score_columns = [f"score_{name}" for name in engine.rules.classes if request.scores]
        self.word_columns = [f"reason_{place + 1}" for place in range(request.reasons)]
        self.word_columns += ["explanation"] * request.explain
        self._slice_rows = _CELLS_A_BATCH // (1 + len(self.score_columns))
        if self.word_columns:
            from kb.explain.evidence import examiner_of

            self._examiner = examiner_of(self._engine)
            self._slice_rows = self._examiner.slice_rows

    def __iter__(self) -> Generator[pa.RecordBatch, None, None]:
        schema = None
        for source in self.sources:
            for batch in self._decide(source):
                schema = schema or batch.schema
                yield batch if batch.schema == schema else _conformed(schema, batch, source)
        for old, new in self._renamed.items():
            self.summary.notes.append(Note("column-renamed", f"Kept {shown(old)} as {shown(new)}."))

    def _decide(self, source: Data) -> Iterator[pa.RecordBatch]:
        request, summary, rows_before = self._request, self.summary, self.summary.row_count
        attributes = self._rules.used_attributes
        batches = read_batches(source, attributes, request.keep, request.keep_all, request.options)
        for table, kept in (each for batch in batches for each in _sliced(batch, self._slice_rows)):
            if summary.row_count < self._most_rows:
                decisions = self._engine.infer(table, request.scores)
                classes = decisions.classes
                yield self._result(source, summary.row_count - rows_before + 1, table, decisions, kept)
            else:
                classes = self._engine.decide(table)
            summary.row_count += table.row_count
            summary.undecided += int(np.count_nonzero(classes == UNDECIDED))
        summary.notes += [note.about(source) if self._parts else note for note in batches.notes]

    def _result(
        self, source: Data, first_row: int, table: Table, decisions: Decisions, kept: _Columns
    ) -> pa.RecordBatch:
        rules = np.where(decisions.rule == OTHERWISE, len(self._labels) - 1, decisions.rule)
        rules[decisions.rule == REFUSED] = len(self._labels) - 2
        columns = {
            "row": to_arrow(np.arange(first_row, first_row + table.row_count)),
            "decision": _named(decisions.classes, self._classes),
            "confidence": to_arrow(decisions.confidence),
            "rule": _named(rules, self._labels),
        }
        if self._parts:
            columns["file"] = _named(np.zeros(table.row_count, np.int32), text_array([str(source)]))
        extras = self._extras(table, decisions)
        taken = {name.lower() for name in (*columns, *extras)}
        columns |= {self._free_name(name, taken, kept): column for name, column in kept.items()} | extras
        return pa.RecordBatch.from_arrays(list(columns.values()), list(columns))

    def _extras(self, table: Table, decisions: Decisions) -> _Columns:
        columns = [] if decisions.scores is None else [to_arrow(scores) for scores in decisions.scores.T]
        if self.word_columns:
            from kb.explain.narration import Narration

            narration = Narration(self._examiner, table, decisions)
            words = narration.reasons(self._request.reasons)
            words += [narration.explanations(self._separator)] if self._request.explain else []
            columns += [pa.array(texts, pa.string()) for texts in words]
        return dict(zip(self.score_columns + self.word_columns, columns, strict=True))

    def _free_name(self, name: str, taken: set[str], kept: _Columns) -> str:
        """Prefixes a kept column's name with `input_` until it is unique, ignoring letter case."""
        free = name
        while free.lower() in taken or (free != name and free in kept):
            free = self._renamed[name] = f"input_{free}"
        return free


def infer(engine: Engine, record: Record, data: Data, request: Request) -> Inference:
    """Decides every row, and holds the result in memory."""
    run = Run(engine, record, data, request)
    table = pa.Table.from_batches(list(run))
    return Inference(table, tuple(run.summary.notes), data.index if hasattr(data, "iloc") else None)


def _sliced(batch: Batch, size: int) -> Iterator[tuple[Table, _Columns]]:
    rows = batch.table.row_count
    if rows <= size:
        yield batch.table, batch.kept
        return
    for start in range(0, rows, size):
        kept = {name: column.slice(start, size) for name, column in batch.kept.items()}
        yield batch.table.take(np.arange(start, min(start + size, rows))), kept


def _named(codes: Codes, names: pa.Array) -> pa.Array:
    return pa.DictionaryArray.from_arrays(to_arrow(codes, codes >= 0), names, safe=False)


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
