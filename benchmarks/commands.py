"""Every method and command on generated tables, through pandas, polars and the command line.

A figure is the time through pandas over LightGBM's on the same frame. Its detail has the same for polars, and
the whole `kb` process over a process that calls `pandas.read_csv` (and then, for learning, fits LightGBM).
"""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas
import polars

import kb
from benchmarks.harness import KB, Figure, best_process_time, best_time
from kb.learners.pairwise import MAX_ROWS
from kb.learners.registry import METHODS

SHAPES = {
    "small": (400, 12, 2),
    "long": (25_000, 12, 3),
    "wide": (300, 150, 2),
    "many-class": (600, 12, 15),
}
"""Rows, columns and classes."""
AUTO_ON = ("small", "long")
"""On the other tables its dozens of fits would double the run."""
PAIRWISE_ROWS = 1_000
"""Methods that compare rows with rows learn from a sample this large, or they would take the whole run."""
REPEAT_UNDER_SECONDS = 0.1

_READ = "import pandas; table = pandas.read_csv('table.csv')"
_FIT = f"""{_READ}; import lightgbm
table = table.astype(dict.fromkeys(table.select_dtypes(exclude='number'), 'category'))
lightgbm.train(dict(%r), lightgbm.Dataset(table.drop(columns='class'), table['class']))"""


@dataclass(frozen=True)
class Peer:
    name: str
    call_seconds: float
    process_seconds: float


@dataclass(frozen=True)
class Job:
    name: str
    call: Callable[[object], object]
    arguments: str
    peer: Peer


def measure(data: Path) -> Iterator[Figure]:
    _warm_up()
    for name, shape in SHAPES.items():
        with tempfile.TemporaryDirectory() as scratch:
            yield from _measure_table(name, generate(*shape), Path(scratch))


def generate(rows: int, columns: int, classes: int) -> pandas.DataFrame:
    """Classes are noisy clusters in eight columns. Every fourth column is text; 2% of cells are empty."""
    random = np.random.default_rng(rows + columns)
    labels = random.integers(classes, size=rows)
    values = random.normal(size=(rows, columns))
    values[:, :8] += random.normal(scale=0.45 * np.log2(2 * classes) ** 0.7, size=(classes, 8))[labels]
    words = np.array(["north", "east", "south", "west", "inland"])
    table = {
        f"x{place}": words[np.digitize(column, [-1, -0.3, 0.3, 1])] if place % 4 == 3 else column.round(2)
        for place, column in enumerate(values.T)
    }
    return pandas.DataFrame(table).mask(random.random(values.shape) < 0.02).assign(**{"class": labels})


def _warm_up() -> None:
    """Imports and compiles what the jobs need."""
    frame = generate(200, 12, 2)
    for method in METHODS:
        base = kb.learn(frame, method=method, validate=False)
        base.infer(frame, explain=True)
    kb.report_page(base, frame)


def _measure_table(name: str, frame: pandas.DataFrame, folder: Path) -> Iterator[Figure]:
    frame.to_csv(folder / "table.csv", index=False)
    polars_frame = polars.from_pandas(frame)
    for job in _jobs(frame, folder):
        if job.name == "learn auto" and name not in AUTO_ON:
            continue
        seconds, polars_seconds = _time(partial(job.call, frame)), _time(partial(job.call, polars_frame))
        process_seconds = best_process_time([*KB, *job.arguments.split()], folder, repeats=1)
        detail = (
            f"{seconds:.3f} s; polars {polars_seconds / job.peer.call_seconds:.3g} ×; "
            f"command {process_seconds / job.peer.process_seconds:.3g} ×, {process_seconds:.2f} s"
        )
        yield Figure(
            f"{name}: {job.name}", seconds / job.peer.call_seconds, f"× {job.peer.name}", detail=detail
        )


def _time(call: Callable[[], object]) -> float:
    """Only quick calls are repeated, which keeps the whole run short."""
    first = best_time(call, repeats=1)
    return min(first, best_time(call)) if first < REPEAT_UNDER_SECONDS else first


def _peers(frame: pandas.DataFrame, folder: Path) -> tuple[Peer, Peer]:
    labels, columns = frame["class"], frame.drop(columns="class")
    columns = columns.astype(dict.fromkeys(columns.select_dtypes(exclude="number"), "category"))
    classes = labels.nunique()
    goal = {"objective": "binary"} if classes == 2 else {"objective": "multiclass", "num_class": classes}
    settings = goal | {"num_threads": 1, "verbose": -1}
    models = []
    fit_seconds = _time(lambda: models.append(lightgbm.train(settings, lightgbm.Dataset(columns, labels))))
    predict_seconds = _time(lambda: models[0].predict(columns, num_threads=1))
    read_process = best_process_time([sys.executable, "-c", _READ], folder)
    fit_process = best_process_time([sys.executable, "-c", _FIT % settings], folder, repeats=1)
    return Peer("LightGBM fit", fit_seconds, fit_process), Peer(
        "LightGBM predict", predict_seconds, read_process
    )


def _jobs(frame: pandas.DataFrame, folder: Path) -> Iterator[Job]:
    """Each method's `infer` runs on what its `learn` left, here and in the store."""
    fit, predict = _peers(frame, folder)
    learned: dict[str, kb.KnowledgeBase] = {}

    def learn(method: str, settings: dict[str, int], table: object) -> None:
        learned[method] = kb.learn(table, method=method, settings=settings, validate=False)

    for name, method in METHODS.items():
        if "many classes" in method.refuses and frame["class"].nunique() > 2:
            continue
        is_sampled = MAX_ROWS in method.settings and len(frame) > PAIRWISE_ROWS
        settings = {MAX_ROWS.key: PAIRWISE_ROWS} if is_sampled else {}
        flags = "".join(f" --set {key}={value}" for key, value in settings.items())
        arguments = f"learn table.csv --method {name} --name {name} --no-validate{flags}"
        yield Job(f"learn {name}{flags}", partial(learn, name, settings), arguments, fit)
        if not method.delegates:
            yield Job(f"infer {name}", learned[name].infer, f"infer table.csv --kb {name}", predict)

    base, other = learned["scorecard"], learned["list"]
    yield Job("eval", base.evaluate, "eval table.csv --kb scorecard", predict)
    yield Job(
        "explain", partial(base.infer, explain=True), "infer table.csv --kb scorecard --explain", predict
    )
    yield Job("check", partial(kb.check, base), "check scorecard --data table.csv", predict)
    yield Job("diff", partial(kb.diff, base, other), "diff scorecard list --data table.csv", predict)
    compare = partial(kb.compare, methods="scorecard,list", folds=2)
    yield Job("compare (four fits)", compare, "compare table.csv --methods scorecard,list --folds 2", fit)
    yield Job("report", partial(kb.report_page, base), "report scorecard --data table.csv", fit)
