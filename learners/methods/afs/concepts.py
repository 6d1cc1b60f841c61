"""Simple concepts, the algebra that combines them, and the training rows' memberships in the result.

A simple concept is known by its number. A conjunction is a set of those, and a formula is a set of
conjunctions joined by OR, in which none contains another.

A row's membership in a conjunction counts the rows "below" it: those that have no more of any of its
concepts. Each graded concept gives a bitmask of those rows, so the count is an AND and a population count.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain

import numpy as np

from kb.engine.buffers import aligned_zeros, pad_rows
from kb.engine.degrees import concept_keys
from kb.engine.jit import inline, kernel
from kb.engine.lanes import LANES, fill, load, maximum, popcount, store, total, where
from kb.engine.table import Array, Codes, Floats
from kb.engine.threads import map_threads
from kb.grammar.conditions import Compare, IsWord
from kb.grammar.model import Concept
from kb.learners.pairwise.points import Points, spans

Conjunction = frozenset[int]
Formula = frozenset[Conjunction]

_FORMULAS_AT_ONCE = 4096
"""Each thread holds 64 counts a formula, so this bounds its memory."""
_BLOCKS_A_TASK = 8


class SimpleConcepts:
    """A table's simple concepts, numbered with the `graded` ones first and then the `gates`.

    Each number has three graded concepts: low, medium and high. `keys` is (graded concepts, padded rows), and
    a greater key has more of the concept. A gate is a crisp concept that asks for one category.
    """

    def __init__(self, points: Points) -> None:
        self.points = points
        self.graded: list[Concept] = []
        keys = []
        for index in np.flatnonzero(~points.is_category).tolist():
            for concept in _graded_concepts(points, index):
                self.graded.append(concept)
                keys.append(concept_keys(concept, points.rows[:, index]))
        self.keys = pad_rows(np.reshape(keys, (len(keys), points.count)), np.nan)
        self.gates: list[tuple[int, int]] = [
            (index, int(code))
            for index in np.flatnonzero(points.is_category).tolist()
            for code in np.unique(points.values[index]).tolist()
            if code == code
        ]

    def __len__(self) -> int:
        return len(self.graded) + len(self.gates)

    def is_graded(self, concept: int) -> bool:
        return concept < len(self.graded)

    def gate(self, concept: int) -> tuple[int, int]:
        """The attribute and the category code that a crisp concept asks for."""
        return self.gates[concept - len(self.graded)]

    def gates_of_rows(self) -> Array:
        """For each row and category attribute, the place in `gates` of the gate that it passes, or -1."""
        cells, first = self.points.rows[:, self.points.is_category], 0
        places = np.empty(cells.shape, np.int64)
        for codes, out in zip(cells.T, places.T, strict=True):
            out[:] = np.where(np.isnan(codes), -1, first + np.unique(codes, return_inverse=True)[1])
            first = out.max() + 1
        return places

    def test(self, concept: int) -> IsWord | Compare:
        if self.is_graded(concept):
            return IsWord(self.graded[concept].attribute, self.graded[concept].word)
        attribute, code = self.gate(concept)
        return Compare(self.points.attributes[attribute].name, "=", self.points.value(attribute, code))

    def both(self, left: Formula, right: Formula) -> Formula:
        """The AND of two formulas, without conjunctions that ask for two categories of one attribute."""
        products = [one | other for one in left for other in right]
        return _absorbed(filter(self._can_hold, products) if self.gates else products)

    def _can_hold(self, conjunction: Conjunction) -> bool:
        attributes = [self.gate(concept)[0] for concept in conjunction if not self.is_graded(concept)]
        return len(set(attributes)) == len(attributes)


def simple(concept: int) -> Formula:
    return frozenset([frozenset([concept])])


def either(left: Formula, right: Formula) -> Formula:
    """The OR of two formulas."""
    return _absorbed(left | right)


def size(formula: Formula) -> int:
    return sum(map(len, formula))


def _absorbed(conjunctions: Iterable[Conjunction]) -> Formula:
    """The formula of these conjunctions, without any that contains another."""
    kept: list[Conjunction] = []
    for conjunction in sorted(conjunctions, key=len):
        if not any(map(conjunction.issuperset, kept)):
            kept.append(conjunction)
    return frozenset(kept)


def _graded_concepts(points: Points, index: int) -> list[Concept]:
    attribute, low = points.attributes[index], points.lows[index]
    mean = float(low + np.nanmean(points.rows[:, index] - low))
    return [
        Concept(attribute.name, "low", "lowest"),
        Concept(attribute.name, "medium", "nearest", mean),
        Concept(attribute.name, "high", "highest"),
    ]


def memberships(concepts: SimpleConcepts, formulas: Sequence[Formula]) -> Array:
    """The membership counts, as (formulas, training rows)."""
    counts = np.empty((len(formulas), concepts.points.values.shape[1]), np.int32)

    def keep(first_row: int, tile: Floats) -> None:
        counts[:, first_row : first_row + LANES] = tile

    _each_tile(concepts, formulas, keep)
    return counts[:, : concepts.points.count]


def class_sums(concepts: SimpleConcepts, formulas: Sequence[Formula], classes: Codes) -> Floats:
    """Each formula's summed membership inside its class and outside it, as (2, formulas)."""
    points = concepts.points

    def sums_of(part: slice) -> Floats:
        by_block = np.empty((len(points.label_lanes) // LANES, 2, part.stop - part.start))

        def add(first_row: int, tile: Floats) -> None:
            _sum_by_class(tile, points.label_lanes, first_row, classes[part], by_block[first_row // LANES])

        _each_tile(concepts, formulas[part], add)
        sums: Floats = by_block.sum(axis=0) / points.count
        return sums

    return np.hstack([sums_of(part) for part in spans(len(formulas), _FORMULAS_AT_ONCE)])


def _each_tile(
    concepts: SimpleConcepts, formulas: Sequence[Formula], consume: Callable[[int, Floats], None]
) -> None:
    """Calls `consume(first_row, tile)` on threads. A tile is (formulas, 64 rows) of membership counts."""
    points = concepts.points
    blocks = points.values.shape[1] // LANES
    places = {conjunction: place for place, conjunction in enumerate(set(chain.from_iterable(formulas)))}
    alternatives = _flat([[places[conjunction] for conjunction in formula] for formula in formulas])
    starts, numbers = _flat([sorted(conjunction) for conjunction in places])
    used, parts = np.unique(numbers, return_inverse=True)
    keys = concepts.keys[used[used < len(concepts.graded)]]
    gates = np.array(concepts.gates, np.int64).reshape(-1, 2)[used[len(keys) :] - len(concepts.graded)]

    def run(task: slice) -> None:
        below = aligned_zeros((len(keys) + 1, blocks * LANES), np.int64)
        has, tally = np.empty(len(used), np.int64), aligned_zeros((LANES,), np.int64)
        counts, tile = aligned_zeros((len(places), LANES)), aligned_zeros((len(formulas), LANES))
        for row in range(task.start * LANES, task.stop * LANES, LANES):
            _compare_rows(keys, points.values, gates, points.label_lanes, row, below, has)
            _count_conjunctions(starts, parts, below, has, points.count, tally, counts)
            _take_greatest(*alternatives, counts, tile)
            consume(row, tile)

    map_threads(run, spans(blocks, _BLOCKS_A_TASK))


def _flat(lists: list[list[int]]) -> tuple[Array, Array]:
    """Packs lists for a kernel, as the offset of each list and all their items."""
    starts = np.cumsum([0, *map(len, lists)])
    return starts, np.fromiter(chain.from_iterable(lists), np.int64, starts[-1])


@kernel
def _compare_rows(
    keys: Floats, values: Floats, gates: Array, labels: Floats, first_row: int, below: Array, has: Array
) -> None:
    """Compares the 64 rows from `first_row` with every row, filling `below` and `has`.

    `below[concept, block * 64 + lane]` masks that block's rows that are below row `first_row + lane`.
    `has[concept]` masks those of the 64 that know a graded concept's attribute, or pass a gate.
    """
    padded = len(labels)
    for concept in range(len(keys)):
        has[concept] = load(keys, concept * padded + first_row) >= -np.inf
        own, masks = keys[concept, first_row:], below[concept]
        for start in range(0, padded, LANES):
            others, real = load(keys, concept * padded + start), load(labels, start) >= 0.0
            for lane in range(LANES):
                masks[start + lane] = real & ~(others > own[lane])
    for gate in range(len(gates)):
        has[len(keys) + gate] = load(values, gates[gate, 0] * padded + first_row) == gates[gate, 1]


@inline
def _intersect(left: Array, right: Array, out: Array) -> None:
    for word in range(len(out)):
        out[word] = left[word] & right[word]


@inline
def _narrow(shared: Array, other: Array) -> None:
    for word in range(len(shared)):
        shared[word] &= other[word]


@inline
def _count_common(left: Array, right: Array, tally: Array) -> None:
    for lane in range(len(tally)):
        tally[lane] = 0
    for start in range(0, len(left), LANES):
        one, other = left[start:], right[start:]
        for lane in range(len(tally)):
            tally[lane] += popcount(one[lane] & other[lane])


@kernel
def _count_conjunctions(
    starts: Array, parts: Array, below: Array, has: Array, rows: int, tally: Array, counts: Floats
) -> None:
    """Fills `counts` (conjunctions, 64). Graded parts precede gates. The last row of `below` is scratch."""
    scratch = len(below) - 1
    for conjunction in range(len(counts)):
        first, graded, passing = starts[conjunction], 0, -1
        for part in parts[first : starts[conjunction + 1]]:
            passing &= has[part]
            graded += part < scratch
        count = fill(rows)
        if graded and passing:
            shared = parts[first]
            if graded > 2:
                _intersect(below[shared], below[parts[first + 1]], below[scratch])
                shared = scratch
            for place in range(first + 2, first + graded - 1):
                _narrow(below[scratch], below[parts[place]])
            _count_common(below[shared], below[parts[first + graded - 1]], tally)
            for lane in range(LANES):
                counts[conjunction, lane] = tally[lane]
            count = load(counts, conjunction * LANES)
        store(counts, conjunction * LANES, where(passing, count, 0.0))


@kernel
def _take_greatest(starts: Array, conjunctions: Array, counts: Floats, tile: Floats) -> None:
    for formula in range(len(tile)):
        greatest = fill(0.0)
        for place in range(starts[formula], starts[formula + 1]):
            greatest = maximum(load(counts, conjunctions[place] * LANES), greatest)
        store(tile, formula * LANES, greatest)


@kernel
def _sum_by_class(tile: Floats, labels: Floats, first_row: int, classes: Codes, sums: Floats) -> None:
    for formula in range(len(tile)):
        counts, own = load(tile, formula * LANES), load(labels, first_row) == classes[formula]
        sums[0, formula] = total(where(own, counts, 0.0))
        sums[1, formula] = total(where(own, 0.0, counts))
