"""The lower and upper radius of each training row."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kb.engine.jit import inline, kernel
from kb.engine.lanes import LANES, Lanes, aligned_zeros, fill, load, minimum, popcount, store, where
from kb.engine.table import Array, Floats
from kb.engine.threads import map_threads
from kb.grammar.model import DECIMALS
from kb.learners.neighborhood.distance import Space, fill_distances

_SCALE = 10.0**DECIMALS


class Balls(NamedTuple):
    """One ball a training row, with the number of rows inside it. An empty ball makes no rule."""

    radii: Floats
    sizes: Array


def lower_and_upper(space: Space, rows: Floats, impurity: float, margin: float) -> tuple[Balls, Balls]:
    radii, sizes = np.empty((2, len(rows))), np.empty((2, len(rows)), np.int64)

    def run(task: slice) -> None:
        distances, spare = aligned_zeros(space.labels.shape), np.empty(LANES)
        _find_radii(space, rows, task.start, task.stop, impurity, margin, distances, spare, radii, sizes)

    map_threads(run, space.tasks(len(rows)))
    sizes[:, np.isnan(rows).all(axis=1)] = 0
    return Balls(radii[0], sizes[0]), Balls(radii[1], sizes[1])


@inline
def _least(lanes: Lanes, spare: Floats) -> float:
    store(spare, 0, lanes)
    least = np.inf
    for lane in range(LANES):
        least = min(least, spare[lane])
    return least


@inline
def _nearest(distances: Floats, labels: Floats, label: float, spare: Floats) -> tuple[float, float]:
    """The least distances to a row of this class and to a row of another."""
    own = other = fill(np.inf)
    for row in range(0, len(distances), LANES):
        distance, same = load(distances, row), load(labels, row) == label
        own = minimum(where(same, distance, np.inf), own)
        other = minimum(where(same, np.inf, distance), other)
    return _least(own, spare), _least(other, spare)


@inline
def _ball(
    distances: Floats, labels: Floats, label: float, radius: float, spare: Floats
) -> tuple[int, int, float]:
    """The rows inside, those of them in another class, and the least distance outside."""
    size = strangers = 0
    outside = fill(np.inf)
    for row in range(0, len(distances), LANES):
        distance = load(distances, row)
        inside = distance <= radius
        size += popcount(inside)
        strangers += popcount(inside & ~(load(labels, row) == label))
        outside = minimum(where(inside, np.inf, distance), outside)
    return size, strangers, _least(outside, spare)


@kernel
def _find_radii(
    space: Space,
    rows: Floats,
    start: int,
    stop: int,
    impurity: float,
    margin: float,
    distances: Floats,
    spare: Floats,
    radii: Floats,
    sizes: Array,
) -> None:
    labels = space.labels
    for centre in range(start, stop):
        label = labels[centre]
        fill_distances(space, rows[centre], distances)
        to_itself, distances[centre] = distances[centre], np.inf
        own, other = _nearest(distances, labels, label, spare)
        distances[centre] = to_itself
        lower = np.rint((min(other, 4.0) - (own if own < np.inf else to_itself) - margin) * _SCALE) / _SCALE
        radii[0, centre], sizes[0, centre] = lower, _ball(distances, labels, label, lower, spare)[0]

        class_size = 0
        for row in range(0, len(labels), LANES):
            class_size += popcount(load(labels, row) == label)
        radii[1, centre], sizes[1, centre] = -1.0, 0
        radius = min(to_itself, own, other)
        while radius < np.inf:
            size, strangers, beyond = _ball(distances, labels, label, radius, spare)
            if strangers <= impurity * size + 1e-9:
                radii[1, centre], sizes[1, centre] = radius, size
            elif strangers > impurity * (strangers + class_size) + 1e-9:
                break  # Even the whole class could not outweigh them.
            radius = beyond
