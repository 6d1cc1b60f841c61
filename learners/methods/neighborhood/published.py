"""The double-neighbourhood cover as published: choose epsilon, find both radii, and reduce the balls.

For the connection distance, a value is held as its rank among its attribute's distinct values. The values
that agree with it are then a run of ranks, and one instruction tests four times as many ranks as doubles.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from kb.engine.buffers import aligned_empty, pad_rows
from kb.engine.degrees import agreement_reach, connection_distance
from kb.engine.jit import inline, kernel
from kb.engine.lanes import (
    LANES,
    Lanes,
    fill,
    load,
    maximum,
    minimum,
    nearest_integer,
    popcount,
    store,
    trailing_zeros,
    where,
)
from kb.engine.table import MISSING, Array, Examples, Floats
from kb.engine.threads import map_threads
from kb.grammar.conditions import Near
from kb.grammar.messages import Note
from kb.grammar.model import DECIMALS, Distance, OtherwiseNearest, Rule, RuleSet, Stage
from kb.learners.method import Monitor, Options, SettingValue
from kb.learners.pairwise.points import Points, fewest_errors, informative, sampled_to_max_rows, spans

EPSILONS = (0.05, 0.1, 0.15, 0.2, 0.25, 0.3)
"""The values that the paper tries."""

Settings = Mapping[str, SettingValue]

SCALE = 10.0**DECIMALS
"""Distances and radii are whole numbers of 1 / SCALE, which is how the engine rounds them."""
_COMPARISONS_A_TASK = 50_000_000
"""Larger tasks cost less to hand to threads, and smaller ones share the work more evenly."""
_WHOLE_VECTORS = 128
"""Rows of ranks are padded to a multiple of this, so that loops over them end on a whole vector."""

_BEYOND_ALL = 4 * SCALE
"""No connection distance is this great."""

_BALLS_AT_ONCE = 1024
"""The table of the chosen balls' members grows by room for this many."""


def learn(examples: Examples, options: Options, monitor: Monitor) -> RuleSet:
    points = informative(sampled_to_max_rows(examples, options, monitor))
    if points.is_trivial:
        return points.majority_rules()
    settings, ranked = options.settings, RankedPoints(points)
    wanted = settings["epsilon"]
    epsilon = _choose_epsilon(points, ranked, settings, monitor) if wanted == "auto" else float(wanted)
    certain, likely = _covers(ranked.space(ranked.runs(epsilon), np.arange(points.count)), settings)
    fallback = certain if len(certain.radii) else likely
    if not len(fallback.radii):
        reason = "No row has a neighbourhood of its own class, so every row gets the commonest class."
        monitor.note(Note("no-rules", reason))
        return points.majority_rules()
    rules = cover_rules(points, epsilon, certain, likely)
    if isinstance(rules.otherwise, OtherwiseNearest):
        points.note_classes_left_out(
            set(points.labels[fallback.centres].tolist()),
            monitor,
            "There is no certain ball for {}, so a row outside every ball is never decided that way.",
        )
    return rules


def cover_rules(points: Points, epsilon: float, certain: Cover, likely: Cover) -> RuleSet:
    covers = {name: cover for name, cover in (("certain", certain), ("likely", likely)) if len(cover.radii)}
    stages = tuple(Stage("nearest", _rules(points, cover), name) for name, cover in covers.items())
    distance = Distance(epsilon, points.scales(points.ranges))
    return points.with_fallback(RuleSet.of(points.target, *stages, distance=distance))


def _choose_epsilon(points: Points, ranked: RankedPoints, settings: Settings, monitor: Monitor) -> float:
    if points.is_category.all():
        return EPSILONS[0]
    folds, runs = min(int(settings["folds"]), points.count), cache(ranked.runs)

    def count_errors(epsilon: float, fold: int) -> int:
        held_out = np.arange(points.count) % folds == fold
        train, test = (ranked.space(runs(epsilon), np.flatnonzero(rows)) for rows in (~held_out, held_out))
        return len(test.runs) - count_right(train, *_covers(train, settings), test)

    return fewest_errors(EPSILONS, folds, count_errors, monitor, "Choosing epsilon")


def _covers(space: Space, settings: Settings) -> tuple[Cover, Cover]:
    lower, upper = lower_and_upper(space, float(settings["impurity"]), float(settings["margin"]))
    return reduce_balls(lower), reduce_balls(upper)


def _rules(points: Points, cover: Cover) -> tuple[Rule, ...]:
    centres, labels = points.centres(points.rows[cover.centres]), points.labels[cover.centres].tolist()
    return tuple(
        Rule("", Near("distance", centre, "<=", radius / SCALE + 0.0), points.classes[label])
        for centre, radius, label in zip(centres, cover.radii.tolist(), labels, strict=True)
    )


class Space(NamedTuple):
    """Some rows at one epsilon, in the form that kernels read. `ranks` is (attributes, padded rows).

    `runs[row, attribute]` holds the first and last rank that agree with the row's value, and is empty if that
    is missing. `labels` are padded with NaN. `incomplete` lists the attributes that some row lacks.
    """

    ranks: Array
    runs: Array
    labels: Floats
    incomplete: Array

    def tasks(self, centres: int) -> list[slice]:
        return spans(centres, _COMPARISONS_A_TASK // self.ranks.size)

    def scratch(self) -> Scratch:
        counts = aligned_empty((2, self.ranks.shape[1]), np.int16)
        distances, known = aligned_empty((2, len(self.labels)))
        return Scratch(distances, known, counts[0], counts[1])


class Scratch(NamedTuple):
    """One thread's working arrays, one entry a row. `fill_distances` leaves its result in `distances`."""

    distances: Floats
    known: Floats
    agreeing: Array
    lacking: Array


class RankedPoints:
    """The ranks of a table's values, computed once for all epsilons and folds."""

    def __init__(self, points: Points) -> None:
        self._points = points
        self._distinct = [np.unique(values[~np.isnan(values)]) for values in points.values]
        dtype = np.int16 if max(map(len, self._distinct)) < 2**15 else np.int32
        ranks = [np.searchsorted(*pair) for pair in zip(self._distinct, points.rows.T, strict=True)]
        self._ranks = np.where(np.isnan(points.rows.T), MISSING, ranks).astype(dtype)

    def runs(self, epsilon: float) -> Array:
        """The first and last rank that agree with each value, as (rows, attributes, 2)."""
        runs = np.empty((*self._points.rows.shape, 2), self._ranks.dtype)
        for attribute, values in enumerate(self._distinct):
            by_rank = np.empty((len(values) + 1, 2), np.int64)
            _find_runs(values, agreement_reach(epsilon, self._points.ranges[attribute]), by_rank)
            by_rank[MISSING] = (1, 0)
            runs[:, attribute] = by_rank[self._ranks[attribute]]
        return runs

    def space(self, runs: Array, rows: Array) -> Space:
        padded = -(-len(rows) // _WHOLE_VECTORS) * _WHOLE_VECTORS
        ranks = aligned_empty((len(self._ranks), padded), runs.dtype.type)
        ranks[:, : len(rows)], ranks[:, len(rows) :] = self._ranks[:, rows], 0
        labels = pad_rows(self._points.labels[rows], np.nan)
        return Space(ranks, runs[rows], labels, np.flatnonzero(ranks.min(axis=1) == MISSING))


@kernel
def _find_runs(values: Floats, reach: float, runs: Array) -> None:
    first = last = 0
    for rank in range(len(values)):
        while values[rank] - values[first] > reach:
            first += 1
        while last + 1 < len(values) and values[last + 1] - values[rank] <= reach:
            last += 1
        runs[rank, 0], runs[rank, 1] = first, last


@inline
def _count_within(ranks: Array, first: int, last: int, counts: Array) -> None:
    for row in range(len(counts)):
        counts[row] += (ranks[row] >= first) & (ranks[row] <= last)


@inline
def fill_distances(space: Space, centre: Array, scratch: Scratch) -> None:
    """Computes every row's distance from a centre, which is given as its runs. Padding gets infinity."""
    distances, known, agreeing, lacking = scratch
    attributes = in_centre = len(centre)
    for row in range(len(agreeing)):
        agreeing[row] = lacking[row] = 0
    for attribute in range(attributes):
        _count_within(space.ranks[attribute], centre[attribute, 0], centre[attribute, 1], agreeing)
        in_centre -= centre[attribute, 0] > centre[attribute, 1]
    for attribute in space.incomplete:
        if centre[attribute, 0] <= centre[attribute, 1]:
            _count_within(space.ranks[attribute], MISSING, MISSING, lacking)
    complete = in_centre == attributes and not len(space.incomplete)
    for row in range(len(distances)):
        distances[row] = agreeing[row]
    for row in range(0 if complete else len(distances)):
        known[row] = in_centre - lacking[row]
    for row in range(0, len(distances), LANES):
        if complete:  # The formula comes to 3h, and its divisions are most of the work.
            distance = (attributes - load(distances, row)) * (3 * SCALE / attributes)
        else:
            distance = connection_distance(load(distances, row), load(known, row), attributes) * SCALE
        store(distances, row, where(load(space.labels, row) >= 0.0, nearest_integer(distance), np.inf))


class Balls(NamedTuple):
    """One ball a training row, with the number of rows inside it. An empty ball makes no rule.

    `members` is (balls, words), with a bit for each row. It is noted while the distances are at hand.
    """

    radii: Floats
    sizes: Array
    members: Array


def lower_and_upper(space: Space, impurity: float, margin: float) -> tuple[Balls, Balls]:
    """Each row's lower ball, which holds only its own class, and its upper ball.

    The lower radius is the distance to the nearest row of another class, less that to the nearest of its own,
    less `margin`. The upper ball is the largest in which at most the share `impurity` has another class.
    """
    rows = len(space.runs)
    shape = rows, len(space.labels) // LANES
    lower, upper = (
        Balls(np.empty(rows), np.empty(rows, np.int64), np.empty(shape, np.int64)) for _ in range(2)
    )

    def run(task: slice) -> None:
        _find_radii(space, np.arange(rows)[task], impurity, margin * SCALE, space.scratch(), lower, upper)

    map_threads(run, space.tasks(rows))
    blank = (space.runs[:, :, 0] > space.runs[:, :, 1]).all(axis=1)
    lower.sizes[blank] = upper.sizes[blank] = 0
    return lower, upper


@inline
def _least(lanes: Lanes, scratch: Floats) -> float:
    """The least of 64 distances. Doubles from 0 up sort as their bits do, whose minimum is vectorised."""
    store(scratch, 0, lanes)
    bits = scratch[:LANES].view(np.int64)
    least = bits[0]
    for lane in range(len(bits)):
        least = min(least, bits[lane])
    return float(np.int64(least).view(np.float64))


@inline
def _nearest(scratch: Scratch, labels: Floats, label: float) -> tuple[float, float, int]:
    """The least distances to a row of this class and to a row of another, and the size of the class."""
    own = other = fill(np.inf)
    class_size = 0
    for row in range(0, len(labels), LANES):
        distance, same = load(scratch.distances, row), load(labels, row) == label
        own = where(same, minimum(distance, own), own)
        other = where(same, other, minimum(distance, other))
        class_size += popcount(same)
    return _least(own, scratch.known), _least(other, scratch.known), class_size


@inline
def _farthest_within(scratch: Scratch, limit: float) -> float:
    """The greatest distance that is less than `limit`, or -1."""
    farthest = fill(-1.0)
    for row in range(0, len(scratch.distances), LANES):
        distance = load(scratch.distances, row)
        farthest = where(distance < limit, maximum(distance, farthest), farthest)
    return _BEYOND_ALL - _least(_BEYOND_ALL - farthest, scratch.known)


@inline
def _note_members(distances: Floats, balls: Balls, centre: int) -> None:
    # Among rows of one class the radius is infinite, and must not take in the padding, which is as far away.
    radius, size = min(balls.radii[centre], _BEYOND_ALL), 0
    for word in range(balls.members.shape[1]):
        inside = balls.members[centre, word] = load(distances, word * LANES) <= radius
        size += popcount(inside)
    balls.sizes[centre] = size


@inline
def _ball(scratch: Scratch, labels: Floats, label: float, radius: float) -> tuple[int, int, float]:
    """Counts the rows within `radius` and those of them in another class, and finds the next distance."""
    size = others = 0
    outside = fill(np.inf)
    for row in range(0, len(labels), LANES):
        distance = load(scratch.distances, row)
        inside = distance <= radius
        size += popcount(inside)
        others += popcount(inside & ~(load(labels, row) == label))
        outside = where(inside, outside, minimum(distance, outside))
    return size, others, _least(outside, scratch.known)


@kernel
def _find_radii(
    space: Space, centres: Array, impurity: float, margin: float, scratch: Scratch, lower: Balls, upper: Balls
) -> None:
    distances = scratch.distances
    for centre in centres:
        label = space.labels[centre]
        fill_distances(space, space.runs[centre], scratch)
        to_itself, distances[centre] = distances[centre], np.inf
        own, other, class_size = _nearest(scratch, space.labels, label)
        distances[centre] = to_itself
        lower.radii[centre] = np.rint(other - (own if class_size > 1 else to_itself) - margin)
        widest, radius = -1.0, other
        while radius < _BEYOND_ALL:
            size, others, beyond = _ball(scratch, space.labels, label, radius)
            if others <= impurity * size + 1e-9:
                widest = radius
            elif others > impurity * (others + class_size) + 1e-9:
                break  # Even the whole class could not outweigh them.
            radius = beyond
        upper.radii[centre] = widest if widest >= 0 else _farthest_within(scratch, other)
        _note_members(distances, lower, centre)
        _note_members(distances, upper, centre)


class Cover(NamedTuple):
    """The balls that became rules, in the order chosen. `centres` are row numbers."""

    centres: Array
    radii: Floats


def reduce_balls(balls: Balls) -> Cover:
    """The paper's reduction: takes the balls largest first, skipping any that is a subset of one taken."""
    order = np.argsort(-balls.sizes, kind="stable")[: np.count_nonzero(balls.sizes)]
    chosen, taken = np.empty(len(order), np.int64), 0
    holders = np.zeros((0, len(balls.sizes)), np.int64)
    for part in spans(len(order), _BALLS_AT_ONCE):
        rows = order[part]
        holders = np.pad(holders, ((0, max((taken + len(rows)) // LANES + 1 - len(holders), 0)), (0, 0)))
        taken = _take_uncontained(balls.members[rows], rows, holders, chosen, taken)
    return Cover(chosen[:taken], balls.radii[chosen[:taken]])


def count_right(train: Space, certain: Cover, likely: Cover, test: Space) -> int:
    """How many of the test rows the three-stage decision gets right."""
    certain_class, closest_certain = _nearest_classes(train, certain, test)
    likely_class, closest_likely = _nearest_classes(train, likely, test)
    stages = [certain_class, likely_class, closest_certain, closest_likely]
    commonest = np.bincount(train.labels[: len(train.runs)].astype(np.intp)).argmax()
    decisions = np.select([stage >= 0 for stage in stages], stages, commonest)
    return int(np.count_nonzero(decisions == test.labels))


def _nearest_classes(train: Space, cover: Cover, test: Space) -> Floats:
    """For each test row, the class of the nearest ball that holds it and of the nearest boundary, or -1."""
    least, classes = np.full((2, len(test.labels)), np.inf), np.full((2, len(test.labels)), -1.0)
    for task in test.tasks(len(cover.radii)):
        _update_nearest(train, cover.centres[task], cover.radii[task], test, test.scratch(), least, classes)
    return classes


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
    """Appends to `chosen` each ball that no chosen ball contains, and returns how many are now taken."""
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
def _update_nearest(
    train: Space, centres: Array, radii: Floats, test: Space, scratch: Scratch, least: Floats, classes: Floats
) -> None:
    for ball in range(len(centres)):
        fill_distances(test, train.runs[centres[ball]], scratch)
        for row in range(0, len(test.labels), LANES):
            distance, radius = load(scratch.distances, row), radii[ball]
            for kind in range(2):
                place = kind * len(test.labels) + row
                key = distance - radius if kind else where(distance <= radius, distance, np.inf)
                nearer = key < load(least, place)
                if nearer:
                    store(least, place, where(nearer, key, load(least, place)))
                    store(classes, place, where(nearer, train.labels[centres[ball]], load(classes, place)))
