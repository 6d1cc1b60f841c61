"""The gradients that a scorecard's search runs on: a sample of the rows that still matter."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from kb.engine.jit import kernel
from kb.engine.table import Array, Floats
from kb.learners.additive.fitter import Fit

_SAMPLE_SHARE, _LEAST_SAMPLE = 0.3, 3000
"""The small sample's share of the rows, and its least size. Smaller is faster, but noisier."""
_ALWAYS_KEPT = 0.02
"""The full sample keeps every row whose |gradient| + curvature reaches this, and thins the others."""


def gradient_samples(fit: Fit, outputs: range, seed: int, thorough: bool) -> Iterator[tuple[Floats, Array]]:
    """Yields `Fit.derivatives` (rows, 2) and the indices of sampled rows, reweighted to stand for all.

    Unless `thorough`, a small sample comes first. If it left out rows that matter, a full one follows.
    """
    row_count = fit.problem.row_count
    start = (seed % 1009 * math.sqrt(2) + len(fit.terms) * math.sqrt(3)) % 1
    small = math.inf if thorough else max(_LEAST_SAMPLE, row_count * _SAMPLE_SHARE)
    for size in (float(small), math.inf):
        pairs, rows = fit.derivatives(outputs), np.empty(row_count + 1, np.uint32)
        count, thinned = _sample(size, start, pairs, rows)
        yield pairs, rows[:count]
        if not thinned:
            return


@kernel
def _sample(size: float, start: float, pairs: Floats, rows: Array) -> tuple[int, bool]:
    """Systematic sampling of about `size` rows at most, with chances in proportion to their pairs' sizes.

    It fills `rows` and reweights their pairs. It returns their count, and whether a full sample is larger.
    """
    whole = 0.0
    for row in range(len(pairs)):
        whole += abs(pairs[row, 0]) + pairs[row, 1]
    scale = 1 / max(whole / size, _ALWAYS_KEPT)
    count, due = 0, start
    for row in range(len(pairs)):
        due += min((abs(pairs[row, 0]) + pairs[row, 1]) * scale, 1.0)
        rows[count] = row
        count = min(int(due), count + 1)
    for row in rows[:count]:
        keep = min((abs(pairs[row, 0]) + pairs[row, 1]) * scale, 1.0)
        pairs[row, 0] /= max(keep, 1e-12)
        pairs[row, 1] /= max(keep, 1e-12)
    return count, whole / size > 2 * _ALWAYS_KEPT
