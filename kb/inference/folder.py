"""Decides many files into a folder, one result for each, here or on a cluster."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import starmap
from pathlib import Path
from typing import Any, NamedTuple

from kb.cluster import run_tasks
from kb.engine.engine import Engine
from kb.grammar.messages import KbError, Note
from kb.grammar.parser import parse_rules
from kb.inference.batches import Request, Summary
from kb.inference.file import Runnable, infer_file
from kb.learners.method import Monitor
from kb.tables.formats.opening import find_parts
from kb.tables.options import Data
from kb.wording import all_shown

_KEPT_ENDINGS = (".csv", ".tsv", ".parquet", ".pq")


def infer_folder(
    base: Runnable,
    data: Data,
    folder: str | os.PathLike[str],
    *,
    cluster: str | None = None,
    format: str | None = None,
    raw: bool = False,
    monitor: Monitor = Monitor(),
    **request: Any,
) -> Summary:
    """Decides each file of a pattern, folder or list into `folder`. No result appears until all are done.

    `cluster` is `local` or a Dask scheduler's address. Its workers must see the same paths.
    """
    _ = Request(**request), base.engine  # A bad request or rules with an error fail before any worker starts.
    parts, folder = _named_files(data), Path(folder).expanduser()
    names = _result_names(parts, folder, format)
    total = Summary()
    options = {"format": format, "raw": raw, **request}
    with _staged(folder, names) as drafts:
        sources = [part.absolute() for part in parts] if cluster else parts
        tasks = [(base.text, source, draft, options) for source, draft in zip(sources, drafts, strict=True)]
        summaries = run_tasks(cluster, decide_part, tasks) if cluster else starmap(decide_part, tasks)
        for done, (part, summary) in enumerate(zip(parts, summaries, strict=True), 1):
            total.add(summary, part)
            total.reading_notes += [note.about(part) for note in summary.reading_notes]
            monitor.progress("Deciding the parts", done, len(parts))
    found = {path.relative_to(folder) for path in folder.rglob("[!.]*") if path.is_file()}
    if others := sorted(map(str, found.difference(names))):
        text = f"{folder} also holds files that this run did not write: {all_shown(others, 3)}."
        total.reading_notes.insert(0, Note("other-files", text))
    return total


def decide_part(text: str, source: Path, draft: Path, options: dict[str, Any]) -> Summary:
    """Decides one file, here or on a worker. The rules travel as their text."""
    return infer_file(_parsed(text), source, draft, **options)


class _Sent(NamedTuple):
    """Rules as a worker gets them. Their sender has checked them, or may run them as a stored version."""

    engine: Engine
    text: str
    path: None = None


@lru_cache(maxsize=1)
def _parsed(text: str) -> _Sent:
    return _Sent(Engine(parse_rules(text)), text)


def _named_files(data: Data) -> list[Path]:
    parts = find_parts([data] if isinstance(data, str | os.PathLike) else data)
    if not parts or Path("-") in parts:
        raise KbError(
            "unnamed-input",
            "results go to a folder only from named files, not from standard input or from memory",
        )
    return parts


def _result_names(parts: Sequence[Path], folder: Path, format: str | None) -> list[Path]:
    """Each part's path below the folder that they share, with the ending of its format."""
    if folder.exists() and not folder.is_dir():
        raise KbError("not-a-folder", f"cannot write into {folder}: it is not a folder")
    paths = [Path(os.path.abspath(part)) for part in parts]
    root, inside = os.path.commonpath([path.parent for path in paths]), folder.resolve()
    part_by_name: dict[Path, Path] = {}
    for part, path in zip(parts, paths, strict=True):
        if path.resolve().is_relative_to(inside) or path.parent.resolve().is_relative_to(inside):
            raise KbError(
                "output-is-input", f"{folder} holds the input {part}; choose a folder apart from the inputs"
            )
        name = _with_ending(path.relative_to(root), format)
        if part_by_name.setdefault(name, part) != part:
            raise KbError(
                "output-clash", f"{part_by_name[name]} and {part} would both be written to {folder / name}"
            )
    return list(part_by_name)


def _with_ending(name: Path, format: str | None) -> Path:
    plain = name.with_suffix("") if name.suffix.lower() == ".gz" else name
    if format is None and plain.suffix.lower() in _KEPT_ENDINGS:
        return name
    stem = plain.stem if plain.suffix[1:].isalpha() else plain.name
    return name.with_name(f"{stem}.{format or 'csv'}")


@contextmanager
def _staged(folder: Path, names: Sequence[Path]) -> Iterator[list[Path]]:
    """Gives a temporary path for each name, and moves the files into the folder if the block succeeds."""
    is_new = not folder.exists()
    stage = folder.absolute() / f".kb-{os.urandom(6).hex()}"
    try:
        for name in names:
            (stage / name).parent.mkdir(parents=True, exist_ok=True)
        yield [stage / name for name in names]
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (stage / name).replace(folder / name)
    finally:
        shutil.rmtree(stage, ignore_errors=True)
        if is_new:
            with suppress(OSError):  # This fails, as it should, if the folder holds results.
                folder.rmdir()
