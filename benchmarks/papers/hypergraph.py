"""Ma, Huang, Lin and Shi: rows with gaps are dropped, each number gets ten levels, and beta is 0.5. MGED is
timed against GBFS on growing tenths of a table. Other classifiers judge each reduct in ten folds, and
Friedman's test in its F form ranks MGED, GBFS and CED.

Departures: of the paper's ten tables we know only Ionosphere to be in the suites, so others stand in. GBFS
and CED are only cited there, so we use a greedy cover of all pairs of rows, and `pawlak`. The classifier SDA
is not explained and is left out, as are the classifiers' training times. Each fold finds its own reduct,
where the paper finds one on all the rows. Times are the best of ten runs, not the mean.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np
import pandas as pd

import kb
from benchmarks.harness import Figure
from benchmarks.papers.claims import (
    ALIKE,
    FOLDS,
    NUMERIC,
    Claim,
    Scores,
    folds_of,
    is_first,
    lead,
    means,
    present,
    ranks,
    scores_of,
    tenths,
    time_ratio,
)
from benchmarks.reducers import build
from benchmarks.references.hypergraph import all_pairs_cover, closest_pair_cover
from kb.comparison.baselines import FittedBaseline
from kb.comparison.entries import read_entries
from kb.comparison.ranks import rank_methods
from kb.engine.table import Array, Examples
from kb.learners.method import Monitor, Options
from kb.learners.methods.hypergraph.learner import HypergraphReducer
from kb.learners.reducts import Step, declare_reduct
from kb.reduction.reduced import GroupMeans
from kb.tables.training.examples import read_examples

PREFIXES = {
    "MGED": "hypergraph:scales=paper:complete=false+",
    "CED": "pawlak+",
    "raw": "",
    "kb's default": "hypergraph+",
}
FOUND_TO_DIFFER = {"cart": False, "lda": True, "svm": True, "knn:k=2": True, "knn:k=3": True}
"""For each classifier, whether the paper's Friedman test tells the three reducers apart."""
MOST_TIME = 0.04


def measure(data: Path) -> Iterator[Figure]:
    tables = {path.stem: pd.read_csv(path).dropna() for path in present(data, NUMERIC)}
    if "ionosphere" in tables:
        yield from _speed(read_examples(tables["ionosphere"]).examples)
    if len(tables) > 1:
        yield from _accuracy(list(tables.values()))


def _mged(examples: Examples) -> HypergraphReducer:
    return build("hypergraph", examples, scales="paper", complete=False)


def _matrix(reducer: HypergraphReducer) -> tuple[Array, Array, Array]:
    """The arguments of the reference covers."""
    columns = []
    for ladder in reducer.ladders:
        raw = pd.Series(ladder.positions(slice(None)))
        columns += [
            raw.groupby(ladder.values(level, slice(None))).transform("mean")
            for level in range(1, ladder.top + 1)
        ]
    return np.column_stack(columns), reducer.vertices.attributes, reducer.examples.labels


def _speed(examples: Examples) -> Iterator[Figure]:
    reducer, parts = _mged(examples), [_matrix(_mged(each)) for each in tenths(examples)]
    cover, selection = closest_pair_cover(*parts[-1]), reducer.search().selection
    vertices = reducer.vertices
    assert cover == np.flatnonzero(vertices.levels == selection[vertices.attributes]).tolist()
    ratios = [
        time_ratio(partial(closest_pair_cover, *each), partial(all_pairs_cover, *each)) for each in parts
    ]
    name, detail = "hypergraph, ionosphere: ", "by tenths: " + " ".join(f"{each:.2f}" for each in ratios)
    unit, ratio = "× GBFS's time", ratios[-1]
    yield Claim(name + "faster, both in NumPy", ratio, unit, detail=detail, holds=ratio < 1)
    yield Claim(name + f"at most {MOST_TIME:.0%} of the time", ratio, unit, holds=ratio <= MOST_TIME)
    yield Figure(
        name + "kb's search against that GBFS",
        time_ratio(reducer.search, partial(all_pairs_cover, *parts[-1])),
        unit,
    )


def _accuracy(tables: list[pd.DataFrame]) -> Iterator[Figure]:
    entries = [prefix + classifier for prefix in PREFIXES.values() for classifier in FOUND_TO_DIFFER]
    compared = scores_of(kb.compare(tables, methods=entries, folds=FOLDS, metric="accuracy"))
    others = [_other_views(read_examples(table).examples) for table in tables]
    overall: Scores = defaultdict(list)
    for classifier, differ in FOUND_TO_DIFFER.items():
        scores = {name: compared[prefix + classifier] for name, prefix in PREFIXES.items()}
        scores |= {name: [fmean(each[name, classifier]) for each in others] for name in ("GBFS", "coarsest")}
        for name, own in scores.items():
            overall[name] += own
        ranking = rank_methods({name: scores[name] for name in ("MGED", "GBFS", "CED")})
        yield Claim(
            f"hypergraph, {classifier}: "
            + ("first, and the reducers differ" if differ else "the reducers do not differ"),
            fmean(scores["MGED"]),
            "%",
            detail=f"{means(scores)}; ranks {ranks(ranking)}",
            holds=ranking.differ and is_first(ranking, "MGED") if differ else not ranking.differ,
        )
        if classifier == "knn:k=2":
            gain = lead(scores, "MGED", "raw")
            yield Claim(
                f"hypergraph, {classifier}: close to the raw table", gain, "points", holds=gain >= -ALIKE
            )
    for rival in ("GBFS", "coarsest"):
        gain = lead(overall, "MGED", rival)
        name = f"hypergraph, all classifiers: ahead of {rival}"
        yield Claim(name, gain, "points", detail=means(overall), holds=gain > 0)


def _other_views(examples: Examples) -> dict[tuple[str, str], list[float]]:
    """Each classifier's accuracy in each fold, on GBFS's reduct and on all attributes at their coarsest."""
    accuracies = defaultdict(list)
    for train, test in folds_of(examples):
        reducer = _mged(train)
        views = {
            "GBFS": all_pairs_cover(*_matrix(reducer)),
            "coarsest": np.flatnonzero(reducer.vertices.levels == 1),
        }
        for view, vertices in views.items():
            chosen = zip(
                reducer.vertices.attributes[vertices], reducer.vertices.levels[vertices], strict=True
            )
            steps = [
                Step(reducer.ladders[each].column.name, reducer.scale(each, level), 0, 0)
                for each, level in chosen
            ]
            group_means = GroupMeans.of(declare_reduct(view, train, steps), train.table)
            seen, unseen = (replace(each, table=group_means.apply(each.table)) for each in (train, test))
            for entry in read_entries(list(FOUND_TO_DIFFER)):
                options = Options(settings=entry.classifier.settings)
                model = FittedBaseline(entry.classifier.name, seen, options, Monitor())
                accuracies[view, entry.label].append(100 * model.predict(unseen).confusion.accuracy)
    return accuracies
