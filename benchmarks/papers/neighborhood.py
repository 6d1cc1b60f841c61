"""Huang, Chen and Weng: ten-fold accuracy of four distances on seven tables, each at its best epsilon.

Departures: the paper names only Heart, and gives the others' shares of missing values, so the tables are ones
that fit those. The formula of the distance with three weights is lost, and we read it as a weighted sum of
1 - m, g and h. Its weights, like epsilon, are the best on the test folds, which flatters both.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np

import kb
from benchmarks.folds import load
from benchmarks.harness import Figure
from benchmarks.papers.claims import ALIKE, FOLDS, Claim, Scores, folds_of, lead, means, present, scores_of
from benchmarks.references.neighborhood import covers, decide, distances, heom
from kb.engine.table import Array
from kb.learners.methods.neighborhood.published import EPSILONS
from kb.learners.pairwise.points import Points, informative

NEARLY_COMPLETE = ("heart", "dermatology", "breast-w", "credit-a")
"""Under 1% of their values are missing."""
INCOMPLETE = ("vote", "hepatitis", "soybean")
"""They lack 5.63%, 5.67% and 9.78% of their values. The paper gives the first and last of these figures."""
WEIGHTS = ((0, 0.2, 0.8), (0.2, 0.2, 0.6), (0.6, 0.2, 0.2), (0.2, 0.6, 0.2), (0, 0.8, 0.2))
"""As 1 - m is g + h, only a gap's cost over a disagreement's matters. These make it 1/4, 1/2, 1, 2 and 4."""


def _weighted(weights: tuple[float, ...], m: Array, g: Array, h: Array) -> Array:
    return weights[0] * (1 - m) + weights[1] * g + weights[2] * h


RIVALS: dict[str, list[Callable[[Array, Array, Array], Array]]] = {
    "weighted": [
        partial(distances, epsilon=epsilon, formula=partial(_weighted, weights))
        for weights in WEIGHTS
        for epsilon in EPSILONS
    ],
    "HEOMA": [partial(heom, missing=0)],
    "HEOMB": [partial(heom, missing=1)],
}


def measure(data: Path) -> Iterator[Figure]:
    complete, incomplete = present(data, NEARLY_COMPLETE), present(data, INCOMPLETE)
    if not (complete and incomplete):
        return
    (few, few_validated), (many, many_validated) = _scores(complete), _scores(incomplete)
    spread = float(np.ptp([fmean(each) for each in few.values()]))
    name = "neighborhood, few gaps: the distances are alike"
    yield Claim(name, spread, "points apart", detail=means(few), holds=spread <= ALIKE)
    for method, rival, least in (
        ("neighborhood", "HEOMA", 0),
        ("neighborhood", "HEOMB", ALIKE),
        ("HEOMA", "HEOMB", 0),
    ):
        gain = lead(many, method, rival)
        name = f"neighborhood, many gaps: {method} {'well ' * bool(least)}ahead of {rival}"
        yield Claim(name, gain, "points", detail=means(many), holds=gain > least)
    both = {method: few[method] + many[method] for method in few}
    gain = lead(both, "neighborhood", "weighted")
    name = "neighborhood: as good as the distance with three weights"
    yield Claim(name, gain, "points", detail=means(both), holds=gain >= -ALIKE)
    name = "neighborhood: with epsilon chosen on the training rows"
    yield Figure(name, fmean(few_validated + many_validated), "%")


def _scores(tables: list[Path]) -> tuple[Scores, list[float]]:
    """Each distance at its best on each table, and kb's accuracy when it chooses epsilon itself."""
    fixed = [f"neighborhood:epsilon={epsilon}" for epsilon in EPSILONS]
    own = scores_of(kb.compare(tables, methods=["neighborhood", *fixed], folds=FOLDS))
    scores = {"neighborhood": np.max([own[each] for each in fixed], axis=0).tolist()}
    for rival, forms in RIVALS.items():
        scores[rival] = [_best_accuracy(path, forms) for path in tables]
    return scores, own["neighborhood"]


def _best_accuracy(path: Path, forms: list[Callable[[Array, Array, Array], Array]]) -> float:
    by_form = defaultdict(list)
    for train, test in folds_of(load(path)):
        points = informative(train)
        unseen = Points.of(replace(test, table=test.table.select(each.name for each in points.attributes)))
        for form in forms:
            found = covers(form(points.rows, points.rows, points.ranges), points.labels)
            decisions = decide(form(unseen.rows, points.rows, points.ranges), points.labels, *found)
            by_form[form].append(100 * np.mean(decisions == unseen.labels))
    return max(map(fmean, by_form.values()))
