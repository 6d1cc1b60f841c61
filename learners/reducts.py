"""What every kind of reduct shares: minimality, the core, and the list of all reducts.

A selection gives each attribute a level: 0 leaves it out, and a higher level sees it more finely. A selection
that suffices still does when any level is raised, and a reduct is one in which no level can be lowered.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from kb.engine.table import Examples
from kb.grammar.model import Reduct, RuleSet, Scale
from kb.learners.method import Monitor

Selection = NDArray[np.int64]
Flags = NDArray[np.bool_]
Rows = NDArray[np.intp]

SEARCHES_PER_REDUCT = 20
"""Listing all reducts gives up after this many searches for each reduct that it was allowed to list."""


@dataclass(frozen=True)
class Step:
    """An attribute of a reduct, whose `scale` is None for raw values.

    A conflict is a pair of rows whose classes the attributes cannot account for. This attribute settles
    `gain` of those that the attributes before it left, and leaves `conflicts`.
    """

    name: str
    scale: Scale | None
    gain: int
    conflicts: int


@dataclass(frozen=True, eq=False)
class FoundReduct:
    """A search's result: the reduct, its attributes in the order found, and why the search stopped."""

    selection: Selection
    steps: tuple[Step, ...]
    stopped: str


@dataclass(frozen=True)
class Approximation:
    """How many `rows` a set of classes has, and how many are surely (`lower`) or possibly (`upper`) in it."""

    classes: str
    rows: int
    lower: int
    upper: int


class Reducer(Protocol):
    """The search for one kind of reduct. `finest` selects every attribute at its highest level.

    `examples` are the rows searched, with any class order and directions that the reducer chose.
    """

    examples: Examples
    finest: Selection

    def suffices(self, selection: Selection) -> bool: ...

    def search(self) -> FoundReduct: ...

    def scale(self, attribute: int, level: int) -> Scale | None: ...

    def approximate(self, selection: Selection) -> tuple[list[Approximation], Flags]:
        """The approximations on the selected attributes, and a flag for each inconsistent row."""


def declare_reduct(method: str, examples: Examples, steps: Sequence[Step]) -> RuleSet:
    """The target, attribute, `scale` and `reduct` lines. An empty reduct gets no `reduct` line."""
    members = tuple((step.name, step.scale.word if step.scale else None) for step in steps)
    return RuleSet.of(
        examples.target,
        attributes=tuple(column.attribute for column in examples.table.columns),
        scales=tuple(step.scale for step in steps if step.scale),
        reduct=Reduct(method, members) if members else None,
    )


def search_and_select(method: str, reducer: Reducer) -> tuple[RuleSet, Examples]:
    """Finds a reduct, and returns its declarations and the examples with only its attributes."""
    steps, examples = reducer.search().steps, reducer.examples
    table = examples.table.select(step.name for step in steps)
    return declare_reduct(method, examples, steps), replace(examples, table=table)


def minimise(
    reducer: Reducer, selection: Selection, order: Iterable[int], floor: Selection | None = None
) -> Selection:
    """Lowers each attribute in turn as far as still suffices, but not below `floor`."""
    selection = selection.copy()
    for attribute in order:
        highest = selection[attribute]
        selection[attribute] = 0 if floor is None else floor[attribute]
        while selection[attribute] < highest and not reducer.suffices(selection):
            selection[attribute] += 1
    return selection


def find_core(reducer: Reducer, reduct: Selection) -> list[int]:
    """The attributes that every reduct has, given any selection that suffices."""
    attributes = np.arange(len(reduct))
    return [
        attribute
        for attribute in np.flatnonzero(reduct).tolist()
        if not reducer.suffices(np.where(attributes == attribute, 0, reducer.finest))
    ]


def list_reducts(reducer: Reducer, limit: int, monitor: Monitor) -> tuple[list[Selection], bool]:
    """Up to `limit` reducts, the shortest first, and whether they are all there are.

    The search is over boxes: the selections between a floor and a ceiling. It finds one minimal selection in
    a box. Any other reduct there is lower in some attribute, so each attribute gives a smaller box to search.
    """
    order = range(len(reducer.finest) - 1, -1, -1)
    found: dict[bytes, Selection] = {}
    boxes = [(np.zeros_like(reducer.finest), reducer.finest)]
    searches = 0
    while boxes and len(found) <= limit and searches < limit * SEARCHES_PER_REDUCT:
        monitor.progress("Listing reducts", len(found))
        floor, ceiling = boxes.pop()
        if not reducer.suffices(ceiling):
            continue
        searches += 1
        least = minimise(reducer, ceiling, order, floor)
        reduct = minimise(reducer, least, np.flatnonzero((least == floor) & (least > 0)))
        found[reduct.tobytes()] = reduct
        for attribute in np.flatnonzero(least > floor):
            lowered = ceiling.copy()
            lowered[attribute] = least[attribute] - 1
            boxes.append((np.concatenate([least[:attribute], floor[attribute:]]), lowered))
    reducts = sorted(found.values(), key=lambda each: (np.count_nonzero(each), each.sum(), (-each).tolist()))
    return reducts[:limit], not boxes and len(found) <= limit
