"""The connection distance from a centre to every training row."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kb.engine.jit import inline
from kb.engine.lanes import LANES, fill, load, store, where
from kb.engine.measures import agreement_reach, agrees, connection_distance, rounded
from kb.engine.table import Array, Floats
from kb.learners.pairwise.points import Points, spans

_COMPARISONS_A_TASK = 20_000_000


class Space(NamedTuple):
    """Rows as kernels take them. `gappy` lists the attributes that some row lacks."""

    values: Floats
    labels: Floats
    reaches: Floats
    gappy: Array

    @classmethod
    def of(cls, points: Points, ranges: Floats, epsilon: float) -> Space:
        reaches = np.array([agreement_reach(epsilon, each) for each in ranges.tolist()])
        gappy = np.flatnonzero(np.isnan(points.rows).any(axis=0))
        return cls(points.values, points.label_lanes, reaches, gappy)

    def tasks(self, centres: int) -> list[slice]:
        return spans(centres, _COMPARISONS_A_TASK // self.values.size)


@inline
def fill_distances(space: Space, centre: Floats, out: Floats) -> None:
    """Padding gets an infinite distance."""
    values, labels, reaches, gappy = space
    in_centre = 0.0
    for attribute in range(len(centre)):
        in_centre += centre[attribute] == centre[attribute]
    for row in range(0, len(out), LANES):
        agreeing, known = fill(0.0), fill(in_centre)
        for attribute in range(len(centre)):
            near = agrees(load(values, attribute * len(out) + row), centre[attribute], reaches[attribute])
            agreeing = where(near, agreeing + 1.0, agreeing)
        for attribute in gappy:
            if centre[attribute] == centre[attribute]:
                known = where(load(values, attribute * len(out) + row) >= -np.inf, known, known - 1.0)
        distance = rounded(connection_distance(agreeing, known, len(centre)))
        store(out, row, where(load(labels, row) >= 0.0, distance, np.inf))
