"""The gradients that a scorecard's search runs on: a sample of the rows that still matter."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from kb.engine.jit import kernel
from kb.engine.table import Array, Floats
from kb.learners.additive.fitter import Fit

_LEAST_SAMPLE = 3000
_SAMPLE_SHARE = 0.3
_SURE_TO_MATTER = 0.02


def gradient_samples(fit: Fit, classes: range, seed: int, thorough: bool) -> Iterator[tuple[Floats, Array]]:
    """Each row's gradient and curvature for the classes, and sampled rows whose pairs stand for all.

    A small sample comes first. If it left out rows that matter, a full one follows.
    """
    problem, chance = fit.problem, fit.chance(classes)
    truth = (problem.labels >= classes.start) & (problem.labels < classes.stop)
    start = (seed % 1009 * math.sqrt(2) + len(fit.terms) * math.sqrt(3)) % 1
    small = math.inf if thorough else max(_LEAST_SAMPLE, problem.row_count * _SAMPLE_SHARE)
    for size in (float(small), math.inf):
        pairs, rows = np.empty((problem.row_count, 2)), np.empty(problem.row_count + 1, np.uint32)
        count, thinned = _sample(chance, truth, problem.weights, size, start, pairs, rows)
        yield pairs, rows[:count]
        if not thinned:
            return


@kernel
def _sample(
    chance: Floats, truth: Array, weights: Floats, size: float, start: float, pairs: Floats, rows: Array
) -> tuple[int, bool]:
    """Systematic sampling of at most about `size` rows, each the more surely the larger its pair."""
    whole = 0.0
    for row in range(len(chance)):
        pairs[row, 0] = weights[row] * (truth[row] - chance[row])
        pairs[row, 1] = weights[row] * chance[row] * (1 - chance[row])
        whole += abs(pairs[row, 0]) + pairs[row, 1]
    scale = 1 / max(whole / size, _SURE_TO_MATTER)
    count, due = 0, start
    for row in range(len(chance)):
        due += min((abs(pairs[row, 0]) + pairs[row, 1]) * scale, 1.0)
        rows[count] = row
        count = min(int(due), count + 1)
    for row in rows[:count]:
        keep = min((abs(pairs[row, 0]) + pairs[row, 1]) * scale, 1.0)
        pairs[row, 0] /= max(keep, 1e-12)
        pairs[row, 1] /= max(keep, 1e-12)
    return count, whole / size > 2 * _SURE_TO_MATTER
