"""Decides a table into one file, a batch at a time."""

import os
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, Protocol

import pyarrow as pa

from kb.engine.engine import Engine
from kb.engine.threads import thread_count
from kb.inference.batches import Request, Run, Summary, has_times, with_dates, with_iso_dates
from kb.learners.method import Monitor
from kb.tables.options import Data
from kb.tables.writer import format_suffix, open_output

_WITH_TYPED_TEXT = ("parquet", "pq", "json", "jsonl", "ndjson")
_WITH_DATES = ("parquet", "pq", "xlsx")
_TYPED_FORMATS = (*_WITH_TYPED_TEXT, "xlsx")


class Runnable(Protocol):
    """What deciding a file needs of a `KnowledgeBase`, which is built on this package."""

    @property
    def engine(self) -> Engine: ...

    @property
    def text(self) -> str: ...

    @property
    def path(self) -> Path | None: ...


def infer_file(
    base: Runnable,
    data: Data,
    output: str | os.PathLike[str] | None,
    *,
    format: str | None = None,
    raw: bool = False,
    monitor: Monitor = Monitor(),
    spare: Sequence[Path] = (),
    **request: Any,
) -> Summary:
    """As `KnowledgeBase.infer`, but streams the result to a file, or with None to standard output.

    The output may not be the data, the rules or one of the `spare` files.
    """
    wanted = format or format_suffix(output or "")[1:]
    run = Run(base.engine, data, Request(**request), as_text=wanted not in _TYPED_FORMATS)
    source = run.sources[0]
    untyped = isinstance(source, str | os.PathLike) and format_suffix(source)[1:] not in _WITH_TYPED_TEXT
    # Closing the batches at once, however this ends, removes the reader's temporary files.
    with (
        open_output(output, format, raw, [*run.sources, base.path, *spare], untyped) as written,
        closing(iter(run)) as decided,
        closing(_prefetched(decided) if thread_count() > 1 else decided) as batches,
    ):
        counted = _with_progress(batches, monitor)
        if run.date_columns and wanted in _WITH_DATES:
            counted = _with_plain_dates(counted, run.date_columns)
        for batch in counted:
            written.write(batch if wanted in _WITH_DATES else with_iso_dates(batch, run.date_columns))
    run.summary.reading_notes += written.notes
    return run.summary


def _with_progress(batches: Iterator[pa.RecordBatch], monitor: Monitor) -> Iterator[pa.RecordBatch]:
    row_count = 0
    for batch in batches:
        yield batch
        row_count += batch.num_rows
        monitor.progress(f"Decided {row_count:,} rows", 0)


def _with_plain_dates(batches: Iterator[pa.RecordBatch], names: Sequence[str]) -> Iterator[pa.RecordBatch]:
    """Makes a column dates unless it has a time of day. The batches wait in a file until that is known."""
    first, days = next(batches), set(names)
    with TemporaryFile() as file:
        with pa.ipc.new_stream(file, first.schema) as waiting:
            for batch in chain([first], batches):
                days = {name for name in days if not has_times(batch[name])}
                waiting.write_batch(batch)
        file.seek(0)
        for batch in pa.ipc.open_stream(file):
            yield batch.cast(with_dates(first.schema, days))


def _prefetched(batches: Iterator[pa.RecordBatch]) -> Generator[pa.RecordBatch, None, None]:
    """Decides the next batch on another thread while this one is written.

    The first batch may wait for input, so it is decided on the calling thread.
    """
    batch = next(batches, None)
    with ThreadPoolExecutor(1) as pool:
        while batch is not None:
            coming = pool.submit(next, batches, None)
            yield batch
            batch = coming.result()
