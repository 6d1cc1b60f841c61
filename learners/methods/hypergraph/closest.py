"""Finds close pairs of rows of different classes. A pair's two rows are a column of a 2 × pairs array."""

from collections.abc import Sequence

import numpy as np

from kb.engine.buffers import pad_rows
from kb.engine.jit import inline, kernel
from kb.engine.lanes import LANES, Lanes, absolute, fill, load, store, trailing_zeros, where
from kb.engine.table import Array, Codes, Floats
from kb.engine.threads import map_threads
from kb.learners.method import Monitor
from kb.learners.methods.hypergraph.granules import MixedGroups
from kb.learners.methods.hypergraph.scales import APART, Ladder
from kb.learners.pairwise.points import spans
from kb.learners.reducts import Rows

MIXED_SAMPLE_ROWS = 512
"""Each step of the completion compares at most this many rows, in time that grows with their square."""
# One task for a thread compares about this many values, but takes at least this many rows.
_VALUES_PER_CALL = 1 << 26
_FEWEST_ROWS_PER_CALL = 32


def closest_by_attribute(
    ladders: Sequence[Ladder], labels: Codes, rows: Rows, beta: float, monitor: Monitor
) -> tuple[Array, Rows]:
    """The attributes that separate any pair of these rows by `beta`, and for each the closest such pair."""
    rows = rows[np.argsort(labels[rows], kind="stable")]
    points, later = _points(ladders, rows), np.searchsorted(labels[rows], labels[rows], "right")
    step = max(_VALUES_PER_CALL // points.size, _FEWEST_ROWS_PER_CALL)

    def search(part: slice) -> tuple[Floats, Rows]:
        monitor.progress("Finding close pairs", part.start, len(rows))
        least, pairs = np.full(len(ladders), np.inf), np.zeros((len(ladders), 2), np.intp)
        _closest_by_attribute(points, later, np.arange(len(rows))[part], beta, least, pairs, np.empty(LANES))
        return least, pairs

    least, pairs = map(np.array, zip(*map_threads(search, spans(len(rows), step)), strict=True))
    attributes = np.flatnonzero(least.min(axis=0) < np.inf)
    return attributes, rows[pairs[least.argmin(axis=0)[attributes], attributes]].T


def closest_in_groups(
    ladders: Sequence[Ladder], labels: Codes, mixed: MixedGroups, random: np.random.Generator
) -> Rows:
    """Pairs a sample of mixed rows each with its group's nearest row of another class, closest first."""
    places = np.arange(len(mixed.rows))
    if len(places) > MIXED_SAMPLE_ROWS:
        # Rows drawn one by one may share no group, so some come with a row that they clash with.
        clashing = sample_rows(mixed.clashing(labels), MIXED_SAMPLE_ROWS // 4, random)
        firsts = np.searchsorted(mixed.rows, mixed.firsts[clashing])
        drawn = sample_rows(places, MIXED_SAMPLE_ROWS // 2, random)
        places = np.unique(np.concatenate([drawn, clashing, firsts]))
    places = places[np.argsort(mixed.firsts[places], kind="stable")]
    rows, groups = mixed.rows[places], mixed.firsts[places]
    least, rivals = np.full(len(rows), np.inf), np.zeros(len(rows), np.intp)
    bounds = np.searchsorted(groups, groups), np.searchsorted(groups, groups, "right")
    _closest_rivals(_points(ladders, rows), labels[rows], *bounds, least, rivals, np.empty(LANES))
    paired = np.argsort(least, kind="stable")[: np.count_nonzero(least < np.inf)]
    return np.array([rows[paired], rows[rivals[paired]]])


def sample_rows(rows: Rows, size: int, random: np.random.Generator) -> Rows:
    return rows if len(rows) <= size else np.sort(rows[random.choice(len(rows), size, replace=False)])


def _points(ladders: Sequence[Ladder], rows: Rows) -> Floats:
    """The rows in standard deviations, as (attributes, padded rows). Padding is NaN, so never the closest."""
    return pad_rows(np.array([ladder.positions(rows) for ladder in ladders]), np.nan)


@inline
def _gaps(points: Floats, attribute: int, row: int, start: int) -> Lanes:
    return absolute(load(points, attribute * points.shape[1] + start) - points[attribute, row])


@inline
def _squared_distances(points: Floats, row: int, start: int) -> Lanes:
    """A row's squared distances to the 64 from `start`. Unequal categories, or missing and known, add 1."""
    total = fill(0.0)
    for attribute in range(len(points)):
        gaps = _gaps(points, attribute, row, start)
        gaps = where(gaps > APART / 2, 1.0, gaps)
        total += gaps * gaps
    return total


@kernel
def _closest_by_attribute(
    points: Floats, later: Array, rows: Rows, beta: float, least: Floats, pairs: Rows, spill: Floats
) -> None:
    """Updates each attribute's closest pair, comparing each row with those from `later[row]` on."""
    for row in rows:
        for start in range(later[row] // LANES * LANES, points.shape[1], LANES):
            distances = _squared_distances(points, row, start)
            store(spill, 0, distances)
            wanted = -1 << max(later[row] - start, 0)
            none_below = -1.0
            for attribute in range(len(points)):
                if least[attribute] <= none_below:
                    continue
                closer = (distances < least[attribute]) & wanted
                if closer == 0:
                    none_below = least[attribute]
                    continue
                gaps = _gaps(points, attribute, row, start)
                closer &= (gaps >= beta) & (gaps > 0.0)
                while closer:
                    lane = trailing_zeros(closer)
                    if spill[lane] < least[attribute]:
                        least[attribute] = spill[lane]
                        pairs[attribute, 0], pairs[attribute, 1] = row, start + lane
                    closer &= closer - 1


@kernel
def _closest_rivals(
    points: Floats, labels: Codes, firsts: Array, stops: Array, least: Floats, rivals: Rows, spill: Floats
) -> None:
    """Compares each row with those of other classes from `firsts[row]` up to `stops[row]`."""
    for row in range(len(labels)):
        for start in range(firsts[row] // LANES * LANES, stops[row], LANES):
            store(spill, 0, _squared_distances(points, row, start))
            for other in range(max(start, firsts[row]), min(start + LANES, stops[row])):
                if spill[other - start] < least[row] and labels[other] != labels[row]:
                    least[row], rivals[row] = spill[other - start], other
