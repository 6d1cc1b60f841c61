"""Works out the charts: the degree of each threshold and term along its attribute's axis."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from kb.base import KnowledgeBase
from kb.engine.engine import compile_values, evaluate
from kb.engine.table import Column, Floats, Table
from kb.evaluation.labelled import Labelled
from kb.grammar.bands import turning_points
from kb.grammar.conditions import (
    And,
    Between,
    Chain,
    Compare,
    Condition,
    In,
    IsWord,
    Near,
    Operator,
    Relation,
)
from kb.grammar.expressions import Constant, Expression, Name
from kb.grammar.lowering import ALWAYS, MIRRORED, Lowering, Ranked, Test
from kb.grammar.model import Attribute, Rule, RuleSet, Stage
from kb.grammar.phrases import print_expression
from kb.grammar.printer import print_condition
from kb.grammar.times import FIRST_DAY, LAST_DAY

CURVES_A_CHART = 4
MOST_CHARTS = 60
_MOST_PROTOTYPES = 6
_GRID_POINTS = 200
_EXTENTS = {"time": (0, 1), "date": (FIRST_DAY, LAST_DAY)}
TAIL = 0.01  # The share of values at each end that an axis leaves out as outliers.


@dataclass(frozen=True)
class Curve:
    text: str
    rules: list[str]
    degrees: Floats


@dataclass(frozen=True, eq=False)
class ThresholdChart:
    """Curves along `grid`, over each row's `values` if there is data. The grid leaves out far outliers."""

    axis: Attribute
    grid: Floats
    curves: list[Curve]
    values: Floats | None


@dataclass(frozen=True)
class _Mark:
    """A test, with the places along its axis where its degree turns."""

    text: str
    test: Test
    turns: tuple[float, ...]
    rules: list[str]


def find_charts(
    base: KnowledgeBase,
    shown: Sequence[Rule],
    attributes: Sequence[str],
    rows: Labelled | None,
    training_rows: bool = False,
) -> Iterator[ThresholdChart]:
    """Yields charts for the `attributes` in order, then for the first few prototypes in the `shown` rules.

    A concept's curve traces the reference rows, so it is drawn only with `training_rows`.
    """
    rules = base.rules
    marks: dict[Expression, list[_Mark]] = defaultdict(list)
    users: dict[Condition, list[str]] = defaultdict(list)
    for rule in (
        rule for (_, stage), *_ in rules.written_stages if not is_lookup(stage) for rule in stage.rules
    ):
        for part in dict.fromkeys(rules.walk(rule.condition)):
            users[part].append(rule.label)
    axes: dict[Expression, Attribute] = {
        Name(name): replace(each, formula=None) for name, each in rules.attribute_by_name.items()
    }
    for part, labels in users.items():
        if isinstance(part, Compare | Between | IsWord) and _lies_on_an_axis(part, rules):
            if training_rows or turns_of(part, rules):
                marks[Name(part.attribute)].append(_mark(part, rules, labels))
        elif isinstance(part, Chain | Relation) and (ends := fixed_ends(part)):
            subject, kind = _subject(part), _fixed(part)[0][1].kind
            axis = axes.setdefault(subject, Attribute(ends[0].attribute, kind))
            marks[subject].append(_range_mark(part, ends, axis, rules, labels))
    for subject in filter(marks.__contains__, dict.fromkeys([*map(Name, attributes), *axes])):
        axis = axes[subject]
        # Along its own axis, a derived value is given like any attribute.
        on_axis = replace(rules, attributes=(axis,), lets=(), deciders=())
        values = compile_values(rules, [subject])(rows.table)[0] if rows else None
        yield from _charts(on_axis, axis, marks[subject], values, (base.ranges or {}).get(axis.name))

    prototypes = [
        (rule, part) for rule in shown for part in rules.walk(rule.condition) if isinstance(part, Near)
    ]
    soft = [(rule, part) for rule, part in prototypes if part.width]
    for rule, part in soft or (prototypes[:_MOST_PROTOTYPES] if rows else []):
        yield from _prototype_chart(rules, rule, part, rows)


def is_lookup(stage: Stage) -> bool:
    """Whether the stage is a table with too many rows for a chart to tell them apart."""
    return bool(stage.headings) and len(stage.rules) > CURVES_A_CHART * MOST_CHARTS


def _lies_on_an_axis(part: Compare | Between | IsWord, rules: RuleSet) -> bool:
    is_equality = isinstance(part, Compare) and part.operator in ("=", "!=")
    return not is_equality and rules.attribute_by_name[part.attribute].kind != "category"


def fixed_ends(part: Chain | Relation) -> list[Compare]:
    """The thresholds of a range or of arithmetic, as tests of a column named after what is tested."""
    subject = _subject(part)
    name = subject.name if isinstance(subject, Name) else print_expression(subject)
    softness = (part.width, part.fully) if isinstance(part, Relation) else (0.0, None)
    return [Compare(name, operator, end.value, *softness) for operator, end in _fixed(part)]


def _subject(part: Chain | Relation) -> Expression:
    return part.middle if isinstance(part, Chain) else part.left


def _fixed(part: Chain | Relation) -> list[tuple[Operator, Constant]]:
    sides: list[tuple[Operator, Expression]] = (
        [(MIRRORED[part.operators[0]], part.first), (part.operators[1], part.last)]
        if isinstance(part, Chain)
        else [(part.operator, part.right)]
    )
    return [(operator, end) for operator, end in sides if isinstance(end, Constant) and operator in MIRRORED]


def _range_mark(
    part: Chain | Relation, ends: Sequence[Compare], axis: Attribute, rules: RuleSet, labels: list[str]
) -> _Mark:
    """Of a range with one end that is not fixed, only the other is drawn."""
    on_axis = RuleSet(attributes=(axis,))
    test = Lowering(on_axis)(And(tuple(ends)) if len(ends) > 1 else ends[0])
    is_half = isinstance(part, Chain) and len(ends) == 1
    text = print_condition(Relation(_subject(part), *_fixed(part)[0]) if is_half else part, rules)
    return _Mark(text, test, tuple(turn for end in ends for turn in turns_of(end, on_axis)), labels)


def turns_of(part: Compare | Between | In | IsWord, rules: RuleSet) -> tuple[float, ...]:
    """The places along a number, date or time where the test's degree turns. A concept has none."""
    is_concept = isinstance(part, IsWord) and all(
        (each.attribute, each.word) != (part.attribute, part.word) for each in rules.terms
    )
    return () if is_concept else tuple(turning_points([Lowering(rules)(part)]))


def _mark(part: Compare | Between | IsWord, rules: RuleSet, labels: list[str]) -> _Mark:
    text = print_condition(part, rules)
    if turns := turns_of(part, rules):
        return _Mark(text, Lowering(rules)(part), turns, labels)
    assert isinstance(part, IsWord) and rules.reference
    concept = next(
        each for each in rules.concepts if (each.attribute, each.word) == (part.attribute, part.word)
    )
    place = rules.reference.attributes.index(part.attribute)
    known = [value for row in rules.reference.rows if (value := row.values[place]) is not None] or [0.0]
    return _Mark(text, Ranked((concept,), ALWAYS), tuple(np.quantile(known, [TAIL, 1 - TAIL])), labels)


def _prototype_chart(
    rules: RuleSet, rule: Rule, part: Near, rows: Labelled | None
) -> Iterator[ThresholdChart]:
    """Charts a prototype's test, with the similarity or distance itself as the axis."""
    axis = Attribute(part.measure, "number")
    on_axis = RuleSet(attributes=(axis,))
    mark = _mark(Compare(axis.name, part.operator, part.value, part.width), on_axis, [rule.label])
    values = evaluate(rules, [Lowering(rules)(part)], rows.table).measures[0] if rows else None
    for chart in _charts(on_axis, axis, [mark], values, None):
        yield replace(chart, axis=Attribute(f"{part.measure} to the centre of {rule.label}", "number"))


def _charts(
    rules: RuleSet,
    axis: Attribute,
    marks: list[_Mark],
    values: Floats | None,
    ends: tuple[float, float] | None,
) -> Iterator[ThresholdChart]:
    marks = sorted(marks, key=lambda mark: sum(mark.turns) / len(mark.turns))
    turns = list(chain.from_iterable(mark.turns for mark in marks))
    if values is not None and np.isfinite(values).any():
        ends = tuple(np.quantile(values[np.isfinite(values)], [TAIL, 1 - TAIL]))
    low, high = min(*turns, *ends or turns), max(*turns, *ends or turns)
    margin = (high - low) / (25 if ends else 3) or (30 if axis.kind == "date" else abs(low) / 4 or 1)
    earliest, latest = _EXTENTS.get(axis.kind, (-np.inf, np.inf))
    even = np.linspace(max(low - margin, earliest), min(high + margin, latest), _GRID_POINTS)
    # Its middle shows a range that is narrower than a step of the grid.
    grid = np.union1d(even, [*turns, *(min(mark.turns) / 2 + max(mark.turns) / 2 for mark in marks)])
    degrees = evaluate(rules, [mark.test for mark in marks], Table((Column(axis, grid),), len(grid))).degrees
    curves = [Curve(mark.text, mark.rules, each) for mark, each in zip(marks, degrees, strict=True)]
    for group in np.array_split(np.arange(len(curves)), -(-len(curves) // CURVES_A_CHART)):
        yield ThresholdChart(axis, grid, [curves[index] for index in group], values)
