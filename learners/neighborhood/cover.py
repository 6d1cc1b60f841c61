"""Reduces the balls to those that no other contains, and decides rows by them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kb.engine.jit import inline, kernel
from kb.engine.lanes import LANES, aligned_zeros, load, store, trailing_zeros, where
from kb.engine.measures import rounded
from kb.engine.table import Array, Codes, Floats
from kb.engine.threads import map_threads
from kb.learners.neighborhood.distance import Space, fill_distances
from kb.learners.neighborhood.radii import Balls
from kb.learners.pairwise.points import Points, spans

_BALLS_AT_ONCE = 1024


class Cover(NamedTuple):
    """The balls that became rules, in the order chosen."""

    centres: Floats
    radii: Floats
    classes: Codes


def reduce_balls(space: Space, points: Points, balls: Balls) -> Cover:
    """Largest first, each ball that is not a subset of one already taken."""
    order = np.argsort(-balls.sizes, kind="stable")[: np.count_nonzero(balls.sizes)]
    chosen, taken = np.empty(len(order), np.int64), 0
    holders = np.zeros((0, points.count), np.int64)
    for part in spans(len(order), _BALLS_AT_ONCE):
        rows = order[part]
        lacking = (taken + len(rows)) // LANES + 1 - len(holders)
        holders = np.concatenate([holders, np.zeros((max(lacking, 0), points.count), np.int64)])
        members = _members(space, points.rows[rows], balls.radii[rows])
        taken = _take_uncontained(members, rows, holders, chosen, taken)
    rows = chosen[:taken]
    return Cover(points.rows[rows], balls.radii[rows], points.labels[rows])


def count_right(space: Space, certain: Cover, likely: Cover, fallback: int) -> int:
    """How many of the space's rows the three-stage decision gets right."""
    certain_class, closest_class = _nearest_classes(space, certain)
    likely_class, closest_likely = _nearest_classes(space, likely)
    stages = [certain_class, likely_class, closest_class, closest_likely]
    decisions = np.select([stage >= 0 for stage in stages], stages, fallback)
    return int(np.count_nonzero(decisions == space.labels))


def _members(space: Space, centres: Floats, radii: Floats) -> Array:
    members = np.empty((len(centres), len(space.labels) // LANES), np.int64)

    def run(task: slice) -> None:
        _find_members(space, centres[task], radii[task], aligned_zeros(space.labels.shape), members[task])

    map_threads(run, space.tasks(len(centres)))
    return members


def _nearest_classes(space: Space, cover: Cover) -> Floats:
    """The class of the nearest centre whose ball holds the row, and of the nearest boundary; else -1."""
    least, classes = np.full((2, len(space.labels)), np.inf), np.full((2, len(space.labels)), -1.0)
    distances = aligned_zeros(space.labels.shape)
    for task in space.tasks(len(cover.radii)):
        _offer_balls(
            space, cover.centres[task], cover.radii[task], cover.classes[task], distances, least, classes
        )
    return classes


@kernel
def _find_members(space: Space, centres: Floats, radii: Floats, distances: Floats, members: Array) -> None:
    for ball in range(len(centres)):
        fill_distances(space, centres[ball], distances)
        for word in range(members.shape[1]):
            members[ball, word] = load(distances, word * LANES) <= radii[ball]


@inline
def _all_held(members: Array, holders: Array) -> bool:
    """Whether one of 64 balls holds every member. `holders` masks, for each row, the balls that hold it."""
    common = -1
    for word in range(len(members)):
        bits = members[word]
        while bits:
            common &= holders[word * LANES + trailing_zeros(bits)]
            if not common:
                return False
            bits &= bits - 1
    return True


@kernel
def _take_uncontained(members: Array, rows: Array, holders: Array, chosen: Array, taken: int) -> int:
    for ball in range(len(members)):
        group, groups = 0, (taken + LANES - 1) // LANES
        while group < groups and not _all_held(members[ball], holders[group]):
            group += 1
        if group == groups:
            for word in range(members.shape[1]):
                bits = members[ball, word]
                while bits:
                    holders[taken // LANES, word * LANES + trailing_zeros(bits)] |= 1 << (taken % LANES)
                    bits &= bits - 1
            chosen[taken] = rows[ball]
            taken += 1
    return taken


@kernel
def _offer_balls(
    space: Space,
    centres: Floats,
    radii: Floats,
    classes: Codes,
    distances: Floats,
    least: Floats,
    best: Floats,
) -> None:
    for ball in range(len(centres)):
        fill_distances(space, centres[ball], distances)
        for row in range(0, len(distances), LANES):
            distance = load(distances, row)
            for kind in range(2):
                place = kind * len(distances) + row
                key = (
                    rounded(distance - radii[ball])
                    if kind
                    else where(distance <= radii[ball], distance, np.inf)
                )
                nearer = key < load(least, place)
                store(least, place, where(nearer, key, load(least, place)))
                store(best, place, where(nearer, classes[ball], load(best, place)))
