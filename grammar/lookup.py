"""A long `first` or `unique` stage as a lookup, which finds a row's rule without trying the rules in turn.

Each tested column is cut into slots, so that a plain rule is a box: some slots of each column. The lookup
takes the columns one by one, and its state is the rules that can still decide.
"""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from heapq import heappop, heappush
from typing import Any, NamedTuple

from kb.grammar.collection import collector_paused
from kb.grammar.conditions import And, Compare, Condition, bounds_named
from kb.grammar.lowering import Every, Lowering, Member, Missing, Neutral, Some, Test, TextTest, Threshold
from kb.grammar.model import Attribute, Rule, RuleSet, Stage
from kb.grammar.words import fold

LEAST_RULES = 100
"""Fewer rules than this are as quick to try in turn."""
BLANK = 0
"""The slot of a missing value."""
NO_RULE = -1
JUST_AFTER = " "
"""Folded text has no spaces, so nothing lies between a text and the same with this at its end."""

_LAST_TEXT = "\U0010ffff" * 2
_MOST_COLUMNS = 12
_STEPS_FOR_A_RULE = 200
"""Rules that cross each other in many columns need too many states, and are left to be tried in turn."""

Edges = tuple[Any, ...]
"""Rising values, of which each pair is the start and the stop of a stretch."""
_Values = tuple[bool, Edges]
"""Whether a blank passes a test, and the keys that do."""
_State = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Slots:
    """Numbers a category by its entry in `names`, or by how many of the `starts` its folded text reaches."""

    names: Mapping[str, int] = field(default_factory=dict)
    starts: Sequence[str] = ()

    def number(self, category: str) -> int:
        return bisect_right(self.starts, fold(category)) if self.starts else self.names.get(category, 0)


class Axis:
    """One column of a lookup. A value is in slot 1, and one further for each of the `starts` that it reaches.

    Its keys are numbers, or folded texts if it is `by_order`. Otherwise a category's key is its entry in
    `names`, or 0.
    """

    def __init__(self, attribute: Attribute, by_order: bool) -> None:
        self.attribute, self.by_order = attribute, by_order
        self.names = {name: key for key, name in enumerate(attribute.categories, 1)}
        self.starts: list[Any] = []
        self.edges: list[Edges] = []
        self.allowed: Edges = ()
        self._first: Any = "" if by_order else -math.inf
        self._last: Any = _LAST_TEXT if by_order else math.inf
        self._by_rule: dict[int, _Values] = {}

    @property
    def width(self) -> int:
        return len(self.starts) + 2

    @cached_property
    def slots(self) -> Slots:
        """For a category. It gives the slot less 1."""
        return Slots(starts=self.starts) if self.by_order else Slots(self.names)

    def values(self, test: Test) -> _Values:
        """The values for which a plain test of this column holds."""
        if isinstance(test, Threshold | TextTest):
            sign = test.operator if isinstance(test, Threshold) else test.place
            edge = self._edge(test.value if isinstance(test, Threshold) else test.text, sign in (">", "<="))
            edges = (edge, self._last) if sign[0] == ">" else (self._first, edge)
            return False, edges if edges[0] < edges[1] else ()
        if isinstance(test, Member):
            edges = (
                _union(map(self._only, test.values)) if len(test.values) != 1 else self._only(*test.values)
            )
            return False, self._others(edges) if test.negated else edges
        if isinstance(test, Missing):
            return not test.negated, (self._first, self._last) if test.negated else ()
        if isinstance(test, Neutral):
            return self.values(test.test)
        assert isinstance(test, Every | Some)
        parts = list(map(self.values, test.parts))
        if isinstance(test, Every):
            return reduce(_both, parts)
        return any(blank for blank, _ in parts), _union(edges for _, edges in parts)

    def _edge(self, value: Any, is_after: bool) -> Any:
        if self.by_order:
            return fold(value) + (JUST_AFTER if is_after else "")
        edge = math.nextafter(value, math.inf) if is_after else value
        return float(math.ceil(edge)) if self.attribute.whole and math.isfinite(edge) else edge

    def _only(self, name: str) -> Edges:
        if self.by_order:
            return (key := fold(name)), key + JUST_AFTER
        return (place := self.names.setdefault(name, len(self.names) + 1)), place + 1

    def _others(self, edges: Edges) -> Edges:
        whole = self._first, *edges, self._last
        return _union(pair for pair in zip(whole[::2], whole[1::2], strict=True) if pair[0] < pair[1])

    def require(self, rule: int, values: _Values) -> None:
        known = self._by_rule.get(rule)
        self._by_rule[rule] = values if known is None else _both(known, values)

    def finish(self, rule_count: int, lower: Lowering) -> None:
        """Cuts the column, and gives each rule its `edges`: the slots in which it can hold for a row."""
        attribute = self.attribute
        allowed: _Values = not attribute.required, (self._first, self._last)
        if attribute.categories and attribute.unlisted != "allowed":
            allowed = _both(allowed, (True, (1, len(self.names) + 1)))
        if attribute.lowest is not None:
            allowed = _both(
                allowed, (True, self.values(lower(Compare(attribute.name, ">=", attribute.lowest)))[1])
            )
        if attribute.highest is not None:
            allowed = _both(
                allowed, (True, self.values(lower(Compare(attribute.name, "<=", attribute.highest)))[1])
            )
        distinct = {*self._by_rule.values(), allowed}
        if self.attribute.kind == "category" and not self.by_order:
            self.starts = list(range(1, len(self.names) + 1))
        else:
            self.starts = sorted(
                {edge for _, edges in distinct for edge in edges} - {self._first, self._last}
            )
        slot = defaultdict(
            lambda: self.width, zip([self._first, *self.starts], range(1, self.width), strict=True)
        )
        is_limited = allowed[1] != (self._first, self._last) or not allowed[0]

        def in_slots(values: _Values) -> Edges:
            blank, keys = _both(values, allowed) if is_limited else values
            edges = tuple(map(slot.__getitem__, keys))
            is_plain = not blank and len(edges) == 2 and edges[0] < edges[1]
            return edges if is_plain else _union([edges, (BLANK, BLANK + 1) if blank else ()])

        in_slots_of = {values: in_slots(values) for values in distinct}
        self.allowed = in_slots_of[allowed]
        self.edges = [in_slots_of[self._by_rule.get(rule, allowed)] for rule in range(rule_count)]


class Level(NamedTuple):
    """The step for one column. From each of the rising `keys` on, state × width + slot leads to a state."""

    keys: list[int]
    states: list[int]


class Lookup:
    """Rules are numbered by their place in the stage. `others` are those that are no boxes.

    The states after the last of the `levels` are rules, or NO_RULE. It `has_overlaps` if two boxes share a
    slot in every column.
    """

    def __init__(self, axes: Sequence[Axis], boxes: Sequence[int], others: Sequence[int]) -> None:
        self.axes, self.boxes, self.others = axes, boxes, others
        self.levels: list[Level] = []
        self.has_overlaps = False
        self._steps_left = _STEPS_FOR_A_RULE * len(boxes)
        self._last_tested = dict.fromkeys(boxes, 0)
        for depth, axis in enumerate(axes[1:], 1):
            self._last_tested |= {rule: depth for rule in boxes if axis.edges[rule] != axis.allowed}

    def build(self) -> bool:
        """False if the lookup would be too large."""
        states: Iterable[_State] = [tuple(rule for rule in self.boxes if self.can_hold(rule))]
        for depth, axis in enumerate(self.axes):
            level, following = Level([], []), dict[_State, int]()
            for number, state in enumerate(states):
                for slot, left in self._narrowed(state, depth):
                    if self._steps_left < 0:
                        return False
                    level.keys.append(number * axis.width + slot)
                    level.states.append(following.setdefault(left, len(following)))
            self.levels.append(level)
            states = following
        rules = [state[0] if state else NO_RULE for state in states]
        level.states[:] = [rules[state] for state in level.states]
        return True

    def can_hold(self, rule: int) -> bool:
        return all(axis.edges[rule] for axis in self.axes)

    def _narrowed(self, state: _State, depth: int) -> Iterator[tuple[int, _State]]:
        """Each slot at which the state changes. A state ends at its first rule that has no further test."""
        last_tested, open_rules, sure, earliest = self._last_tested, set[int](), set[int](), list[int]()
        previous = None
        for slot, changing in self._changes(state, depth):
            for rule in changing:
                group = open_rules if last_tested[rule] > depth else sure
                if rule in group:
                    group.remove(rule)
                else:
                    group.add(rule)
                    if group is sure:
                        heappush(earliest, rule)
            while earliest and earliest[0] not in sure:
                heappop(earliest)
            left = tuple(earliest[:1])
            if open_rules:
                self._steps_left -= len(open_rules)
                left = (*sorted(rule for rule in open_rules if not earliest or rule < earliest[0]), *left)
            if sure and len(sure) + len(open_rules) > 1:
                self.has_overlaps = True
            if left != previous:
                yield slot, (previous := left)

    def _changes(self, rules: Iterable[int], depth: int) -> list[tuple[int, list[int]]]:
        """The slots at which rules start or stop holding, from the first slot on, each with those rules."""
        axis, changing = self.axes[depth], defaultdict[int, list[int]](list, {BLANK: []})
        for rule in rules:
            for slot in axis.edges[rule]:
                changing[slot].append(rule)
        changing.pop(axis.width, None)
        self._steps_left -= len(changing)
        return sorted(changing.items())

    def regions(self, box: Sequence[Edges], wanted: int | None = None) -> Iterator[tuple[list[Edges], int]]:
        """The parts of a box, each with its rule or NO_RULE. With `wanted`, they are only that rule's."""
        leading: list[set[int] | None] = [None if wanted is None else {wanted}]
        for level, axis in zip(self.levels[:0:-1], self.axes[:0:-1], strict=True):
            ends, pairs = leading[0], zip(level.keys, level.states, strict=True)
            leading.insert(
                0, None if ends is None else {key // axis.width for key, to in pairs if to in ends}
            )

        def descend(depth: int, state: int, path: list[Edges]) -> Iterator[tuple[list[Edges], int]]:
            if depth == len(self.levels):
                yield path, state
                return
            (keys, states), base, ends = self.levels[depth], state * self.axes[depth].width, leading[depth]
            for start, stop in _pairs(box[depth]):
                places = range(bisect_right(keys, base + start) - 1, bisect_left(keys, base + stop))
                for place in (each for each in places if ends is None or states[each] in ends):
                    end = keys[place + 1] - base if place + 1 < places.stop else stop
                    yield from descend(
                        depth + 1, states[place], [*path, (max(keys[place] - base, start), end)]
                    )

        return descend(0, 0, [])

    @cached_property
    def is_total(self) -> bool:
        """Whether some box holds for every row that is not refused."""
        return next(self.regions(self.box(), NO_RULE), None) is None

    def box(self, *rules: int) -> list[Edges]:
        """The slots that a row can have, and in which all these rules hold."""
        return [reduce(_shared, (axis.edges[rule] for rule in rules), axis.allowed) for axis in self.axes]

    def overlaps(self, rules: Sequence[int] | None = None, depth: int = 0) -> Iterator[tuple[int, int]]:
        """Pairs of boxes that share a slot in every column. A pair may come more than once."""
        holding: set[int] = set()
        for _, changing in self._changes(self.boxes if rules is None else rules, depth):
            starting = [rule for rule in changing if rule not in holding]
            holding.difference_update(changing)
            for rule in starting:
                if depth + 1 == len(self.axes):
                    yield from ((min(rule, other), max(rule, other)) for other in sorted(holding))
                holding.add(rule)
            if starting and len(holding) > 1 and depth + 1 < len(self.axes):
                yield from self.overlaps(sorted(holding), depth + 1)


def lookup_of(stage: Stage, rules: RuleSet) -> Lookup | None:
    """None unless the stage is long, and enough of its rules are boxes. Its targets share one lookup."""
    if len(stage.rules) < LEAST_RULES or not stage.traits.in_order:
        return None
    # The stage is kept beside its lookup, so that no other can come by the same identities.
    key = Lookup, tuple([id(rule.condition) for rule in stage.rules])
    if key not in rules.memo:
        rules.memo[key] = _new_lookup(stage, rules), stage
    lookup: Lookup | None = rules.memo[key][0]
    return lookup


def tried_in_turn(stage: Stage, rules: RuleSet) -> Sequence[Rule]:
    """The rules of a stage that no lookup holds."""
    lookup = lookup_of(stage, rules)
    return [stage.rules[place] for place in lookup.others] if lookup else stage.rules


@collector_paused()
def _new_lookup(stage: Stage, rules: RuleSet) -> Lookup | None:
    lower, axes, boxes, others = Lowering(rules), dict[str, Axis](), list[int](), list[int]()
    listing = {each.target.name for each in rules.others if any(s.traits.lists_classes for s in each.stages)}
    texts = {each.name for each in rules.attributes if each.kind == "category" and not each.categories}
    tests = rules.written_tests if texts else ()
    by_order = texts.intersection(getattr(test, "attribute", None) for test in tests if bounds_named(test))
    unfit = listing | {name for name in by_order if rules.has_twins(name)}
    known: dict[int, list[tuple[Axis, _Values]] | None] = {}

    def placed(test: Test) -> list[tuple[Axis, _Values]] | None:
        names = _columns(test)
        if names is None or not unfit.isdisjoint(names):
            return None
        if len(names) == 1:
            (name,) = names
            if name not in axes:
                axes[name] = Axis(rules.attribute_by_name[name], name in by_order)
            return [(axes[name], axes[name].values(test))]
        parts = list(map(placed, test.parts)) if isinstance(test, Every) else [None]
        return None if None in parts else [each for part in parts for each in part or ()]

    for number, rule in enumerate(stage.rules):
        condition = rule.condition
        parts: Sequence[Condition | None] = condition.parts if isinstance(condition, And) else (condition,)
        for part in parts:
            if id(part) not in known:
                known[id(part)] = placed(lower(part))
        cells = [known[id(part)] for part in parts]
        (others if None in cells else boxes).append(number)
        for cell in cells if None not in cells else ():
            for axis, values in cell or ():
                axis.require(number, values)
    if len(boxes) < LEAST_RULES or not 0 < len(axes) <= _MOST_COLUMNS:
        return None
    for axis in axes.values():
        axis.finish(len(stage.rules), lower)
    # A rule is repeated in each slot that it spans, except in the last column. So wide spans go last.
    ordered = sorted(axes.values(), key=_slots_spanned) if len(axes) > 1 else list(axes.values())
    lookup = Lookup(ordered, boxes, others)
    return lookup if lookup.build() else None


def _columns(test: Test) -> set[str] | None:
    """The columns of a test that only compares columns with values. It is None for any other test."""
    if isinstance(test, Threshold):
        return None if test.sides else {test.attribute}
    if isinstance(test, Member | Missing) or (isinstance(test, TextTest) and test.is_order):
        return {test.attribute}
    if isinstance(test, Neutral):
        return _columns(test.test)
    if not isinstance(test, Every | Some):
        return None
    found: set[str] = set()
    for names in map(_columns, test.parts):
        if names is None:
            return None
        found |= names
    return found


def _slots_spanned(axis: Axis) -> int:
    return sum(sum(edges[1::2]) - sum(edges[::2]) for edges in axis.edges)


def _pairs(edges: Edges) -> Iterable[tuple[Any, Any]]:
    return zip(edges[::2], edges[1::2], strict=True)


def _both(left: _Values, right: _Values) -> _Values:
    return left[0] and right[0], _shared(left[1], right[1])


def _shared(left: Edges, right: Edges) -> Edges:
    if len(left) == 2 == len(right):
        start, stop = max(left[0], right[0]), min(left[1], right[1])
        return (start, stop) if start < stop else ()
    shorter, longer = sorted((left, right), key=len)
    found: list[Any] = []
    for start, stop in _pairs(shorter):
        first, last = bisect_right(longer, start), bisect_left(longer, stop)
        found += *([start] if first % 2 else []), *longer[first:last], *([stop] if last % 2 else [])
    return tuple(found)


def _union(each: Iterable[Edges]) -> Edges:
    found: list[Any] = []
    for start, stop in sorted(pair for edges in each for pair in _pairs(edges) if pair[0] < pair[1]):
        if found and start <= found[-1]:
            found[-1] = max(found[-1], stop)
        else:
            found += start, stop
    return tuple(found)
