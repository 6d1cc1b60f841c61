"""The reducers: known values, accuracy, and speed beside NumPy matrices and scikit-rough."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.folds import load, score, score_suite
from benchmarks.harness import SMALL, Figure, best_time, run_process, threads
from kb.engine.table import Column, Examples, Table
from kb.grammar.model import Attribute, Target
from kb.grammar.parser import read_rules
from kb.learners.method import Monitor, Options, read_settings
from kb.reduction.reduce import REDUCERS

# scikit-rough needs NumPy 1 and a private module that scikit-learn 1.6 moved, so it runs apart.
SCIKIT_ROUGH = [
    "uv",
    "run",
    "-q",
    "--no-project",
    "--with",
    "scikit-rough",
    "--with",
    "scikit-learn<1.6",
    "python",
]
_TIME_SCIKIT_ROUGH = """
import sys, timeit, numpy
from skrough.algorithms.reducts import get_approx_reduct_greedy_heuristic as reduct
from skrough.disorder_measures import conflicts_count
codes = numpy.load(sys.argv[1])
x, y = codes[:, :-1].copy(), codes[:, -1].copy()
print(min(timeit.repeat(lambda: reduct(x, y, conflicts_count, epsilon=0.0, seed=0), number=1, repeat=3)))
"""
_REDUCE_LONG_TABLE = "from benchmarks.reducers import *; find('dominance', generate(100_000))"


def measure(data: Path) -> Iterator[Figure]:
    yield from _known_values(data)
    yield from _accuracy(data)
    yield from _dominance_speed()
    yield from _hypergraph_speed(data)


def build(method: str, examples: Examples, **settings: object):
    make, known = REDUCERS[method]
    return make(examples, Options(settings=read_settings(method, known, settings)), Monitor())


def find(method: str, examples: Examples) -> list[str]:
    return [step.name for step in build(method, examples).search().steps]


def generate(rows: int, values: int | None = None) -> Examples:
    """20 uniform numbers, or whole numbers below `values`, and four classes from their noisy weighted sum."""
    random = np.random.default_rng(0)
    numbers = random.random((20, rows))
    merit = np.linspace(1, 0.1, 20) @ numbers + random.normal(0, 0.2, rows)
    labels = np.digitize(merit, np.quantile(merit, [0.25, 0.5, 0.75])).astype(np.int32)
    columns = tuple(
        Column(Attribute(f"x{index}", "number", better="higher"), np.floor(each * values) if values else each)
        for index, each in enumerate(numbers)
    )
    return Examples(Table(columns, rows), Target("class", tuple("abcd"), ordered=True), labels)


def _known_values(data: Path) -> Iterator[Figure]:
    windsor = build("dominance", load(data / "windsor.csv"), directions="gain")
    car = build("dominance", load(data / "car.csv", read_rules(data / "car.rules")))
    names = [column.name for column in windsor.examples.table.columns]
    order = [names.index(step.name) + 1 for step in windsor.search().steps]
    lower = [each.lower for each in windsor.approximate(windsor.finest)[0]]
    for name, found, known in (
        ("windsor: dominating and conflicting pairs", _pairs(windsor), [42_903, 1_442]),
        ("windsor: order of the attributes", order, [1, 4, 7, 9, 2, 10, 8, 3, 5, 6]),
        ("windsor: lower approximations", lower, [46, 179, 337, 294, 200, 90]),
        ("car: dominating and conflicting pairs", _pairs(car), [216_000, 84]),
    ):
        yield Figure(name, float(found == known), "as known", at_least=1, detail=str(found))


def _pairs(reducer) -> list[int]:
    return [pairs.count(range(len(reducer.finest)))[0] for pairs in (reducer.dominating, reducer.conflicts)]


def _accuracy(data: Path) -> Iterator[Figure]:
    small = score_suite(data, SMALL, "hypergraph")
    kept = fmean(len(rules.reduct.attributes) / len(rules.attributes) for rules in small.models)
    size = f"{small.conditions:.0f} conditions"
    yield Figure("hypergraph accuracy, small suite", small.accuracy, "%", at_least=82.5, detail=size)
    yield Figure("hypergraph attributes kept, small suite", 100 * kept, "%", at_most=65)
    car = score(data / "car.csv", "dominance", Options(given=read_rules(data / "car.rules")))
    yield Figure(
        "dominance accuracy, car", car.accuracy, "%", at_least=95, detail=f"{car.conditions:.0f} conditions"
    )


def matrix_reduct(examples: Examples) -> list[str]:
    """The same search as the paper computes it: from an n × n relation matrix for each set of attributes."""
    values = {column.name: column.values for column in examples.table.columns}
    worse = examples.labels[:, None] < examples.labels

    def relation(name: str) -> np.ndarray:
        return values[name][:, None] >= values[name]

    def conflicts(names: list[str]) -> int:
        matrix = worse.copy()
        for name in names:
            matrix &= relation(name)
        return np.count_nonzero(matrix)

    fewest, chosen, candidates = conflicts(list(values)), [], list(values)
    dominates = np.ones_like(worse)
    while np.count_nonzero(dominates & worse) > fewest:
        sizes, before = {}, np.count_nonzero(dominates)
        for name in candidates:
            finer = dominates & relation(name)
            sizes[name] = np.count_nonzero(finer & worse), np.count_nonzero(finer)
        chosen.append(min(sizes, key=sizes.get))
        dominates &= relation(chosen[-1])
        candidates = [name for name in candidates if name != chosen[-1] and sizes[name][1] < before]
    for name in chosen[::-1]:
        if conflicts(others := [each for each in chosen if each != name]) == fewest:
            chosen = others
    return chosen


def _against_matrices(kind: str, examples: Examples) -> Figure:
    reducts = []
    ours = best_time(partial(find, "dominance", examples), 10)
    matrices = best_time(lambda: reducts.append(matrix_reduct(examples)), 2)
    assert reducts[0] == find("dominance", examples)
    detail = f"{ours:.4f} s against {matrices:.2f} s"
    name = f"dominance reduct, 5,000 x 20, {kind}"
    return Figure(name, matrices / ours, "x NumPy matrices", at_least=300, detail=detail)


def _dominance_speed() -> Iterator[Figure]:
    yield _against_matrices("continuous", generate(5_000))
    yield _against_matrices("ten values each", generate(5_000, 10))
    seconds, megabytes = run_process([sys.executable, "-c", _REDUCE_LONG_TABLE], Path(__file__).parent.parent)
    yield Figure("dominance reduct, 100,000 x 20", megabytes, "MB", at_most=1024, detail=f"{seconds:.1f} s")
    yield _two_cores("dominance", generate(50_000))


def _hypergraph_speed(data: Path) -> Iterator[Figure]:
    for name in ("letter", "adult"):
        examples = load(data / f"{name}.csv")
        peer = _time_scikit_rough(examples)
        for method in ("hypergraph", "pawlak"):
            ours = best_time(partial(find, method, examples), 5)
            detail = f"{ours:.3f} s against {peer:.2f} s"
            yield Figure(f"{method} reduct, {name}", peer / ours, "x scikit-rough", at_least=5, detail=detail)
    # On continuous values one raw attribute is a Pawlak reduct, so these have few values.
    tables = generate(100_000, 100), generate(1_000_000, 100)
    for method in ("hypergraph", "pawlak"):
        short, long = (best_time(partial(find, method, examples), 2) for examples in tables)
        detail = f"{long:.2f} s against {short:.2f} s"
        yield Figure(f"{method} reduct, 1M rows", long / short, "x 100,000 rows", at_most=15, detail=detail)
    yield _two_cores("hypergraph", tables[1])


def _time_scikit_rough(examples: Examples) -> float:
    columns = [*(column.values for column in examples.table.columns), examples.labels]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "codes.npy")
        np.save(path, np.column_stack([np.unique(each, return_inverse=True)[1] for each in columns]))
        return float(subprocess.check_output([*SCIKIT_ROUGH, "-c", _TIME_SCIKIT_ROUGH, path], cwd=folder))


def _two_cores(method: str, examples: Examples) -> Figure:
    one = best_time(partial(find, method, examples), 2)
    with threads(2):
        two = best_time(partial(find, method, examples), 2)
    name = f"{method} reduct, {examples.row_count:,} rows, two cores"
    return Figure(name, one / two, "x one core", at_least=1.6, detail=f"{two:.2f} s against {one:.2f} s")
