"""Simple concepts, and the algebra that combines them.

A simple concept is known by its number. A conjunction is a set of those, and a formula is a set of
conjunctions joined by OR, in which none contains another.
"""

from collections.abc import Iterable

import numpy as np

from kb.engine.buffers import pad_rows
from kb.engine.degrees import concept_keys
from kb.engine.table import Array
from kb.grammar.conditions import Compare, IsWord
from kb.grammar.model import Concept
from kb.learners.pairwise.points import Points

Conjunction = frozenset[int]
Formula = frozenset[Conjunction]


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
