"""A stage as a decision table: typed columns, and rows of tests and results.

`spelling` gives the text of its cells, and `reading` turns such text back into statements. `layout` prints it
in rule text.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from kb.grammar import conditions as written
from kb.grammar import model
from kb.grammar.conditions import Condition
from kb.grammar.expressions import Expression, Name
from kb.grammar.model import Attribute, Layout, RuleSet, Target

RULE, KEEP, OTHER, RESULT = "rule", "keep", "other conditions", "result"
POINTS, CONFIDENCE, REASON = "points", "confidence", "reason"
COMMENT, ABOVE = COMMENTS = ("comment", "comment above")
HEADINGS = (RULE, OTHER, RESULT, POINTS, CONFIDENCE, REASON, KEEP, *COMMENTS)
"""The fixed headings, in the order of their columns. The inputs go after the first."""
BECAUSE = "because"
TEXT_HEADINGS = {**{each: each for each in HEADINGS}, BECAUSE: REASON}
"""The fixed heading that each word stands for."""

DECIDE, ODDS, CHOOSE, OTHERWISE = LINES = ("decide", "odds", "choose", "otherwise")
"""What the `rule` column says in a row that is not a rule. A `decide` row has the stage's own comments."""

Tests = tuple[Condition, ...]
"""The conditions of one cell, all of which must hold."""


@dataclass(frozen=True, slots=True)
class Conclusion:
    """A class, a bound such as `at least B`, or `nearest in` and the name of a stage."""

    name: str
    opening: Literal["at least", "at most", "nearest in"] | None = None


Result = Conclusion | Expression
Column = Attribute | Target | str
"""An input, a result, or one of the fixed headings other than `result`."""


@dataclass(frozen=True, slots=True)
class TableRow:
    """A rule, or one of the `LINES`. `tests` and `results` go by the names of their columns.

    `other` has the tests that belong to no input, or the `odds` or `choose` line itself.
    """

    line: str = RULE
    label: str = ""
    tests: Mapping[str, Tests] = field(default_factory=dict)
    other: Tests | model.Odds | model.Choice = ()
    results: Mapping[str, Result] = field(default_factory=dict)
    points: float | Expression | None = None
    confidence: float | None = None
    because: str | None = None
    keep: bool = False
    is_factor: bool = False
    layout: Layout = Layout()

    def filled_headings(self) -> list[str]:
        is_filled = {
            OTHER: self.other or (self.line == RULE and not self.tests),
            RESULT: self.results,
            POINTS: self.points is not None,
            CONFIDENCE: self.confidence is not None,
            REASON: self.because is not None,
            KEEP: self.keep,
            COMMENT: self.layout.beside is not None,
            ABOVE: self.layout.above,
        }
        return [RULE, *(heading for heading in is_filled if is_filled[heading])]


@dataclass(frozen=True)
class DecisionTable:
    columns: tuple[Column, ...]
    rows: tuple[TableRow, ...]

    @property
    def inputs(self) -> list[Attribute]:
        return [each for each in self.columns if isinstance(each, Attribute)]

    @property
    def results(self) -> list[Target]:
        return [each for each in self.columns if isinstance(each, Target)]


Fits = Callable[[Tests, Attribute], bool]
"""Whether a cell of this input can hold these tests."""


def table_of(
    stage: model.Stage,
    decider: model.Decider,
    rules: RuleSet,
    fits: Fits = lambda tests, attribute: True,
    spare: Collection[str] = (),
    labels: Container[str] | None = None,
) -> DecisionTable:
    """The table of a stage. A decision's last table ends with its `otherwise`.

    Tests that `fits` refuses go under `other conditions`. The `spare` headings get a column even if empty.
    With `labels`, only those rules get a row.
    """
    shared = rules.shared(stage) if stage.targets else ((decider, stage),)
    rows, targets = tuple(_rows(shared, rules, fits, labels)), [each.target for each, _ in shared]
    headings = {RULE, *spare, *(heading for row in rows for heading in row.filled_headings())}
    headings.add(POINTS if stage.traits.concludes == "points" else RESULT)
    if decider.target.classes:
        headings.add(RESULT)
    inputs = [rules.attribute_by_name[name] for name in dict.fromkeys(n for row in rows for n in row.tests)]
    fixed: list[Column] = []
    for heading in filter(headings.__contains__, HEADINGS):
        fixed += targets if heading == RESULT else [heading]
    return DecisionTable((fixed[0], *inputs, *fixed[1:]), rows)


def _rows(
    shared: model.SharedStage, rules: RuleSet, fits: Fits, labels: Container[str] | None
) -> Iterator[TableRow]:
    stage, names = shared[0][1], [each.target.name for each, _ in shared]
    target = names[0]
    if stage.layout.above or stage.layout.beside is not None:
        yield TableRow(DECIDE, layout=stage.layout)
    if odds := stage.odds:
        yield TableRow(ODDS, other=odds, results={target: Conclusion(odds.conclusion)}, layout=odds.layout)
    for copies in zip(*(own.rules for _, own in shared), strict=True):
        rule = copies[0]
        if labels is not None and rule.label not in labels:
            continue
        tests, other = _by_input(rule.condition, rules, fits)
        has_result = rule.conclusion or (rule.amount and not rule.is_added)
        yield TableRow(
            label=rule.label,
            tests=tests,
            other=other,
            results=dict(zip(names, map(_result, copies), strict=True)) if has_result else {},
            points=rule.amount if rule.is_added else rule.points,
            confidence=model.confidence_of(copies),
            because=rule.because,
            keep=rule.keep,
            is_factor=rule.is_factor,
            layout=rule.layout,
        )
    for choice in stage.choices:
        yield TableRow(
            CHOOSE, other=choice, results={target: Conclusion(choice.conclusion)}, layout=choice.layout
        )
    if endings := model.endings_of(shared):
        results = dict(zip(names, map(_result, endings), strict=True))
        yield TableRow(
            OTHERWISE, results=results, confidence=model.confidence_of(endings), layout=endings[0].layout
        )


def _result(line: model.Rule | model.Otherwise | model.OtherwiseNearest) -> Result:
    if isinstance(line, model.OtherwiseNearest):
        return Conclusion(line.stage, "nearest in")
    return line.amount or Conclusion(line.conclusion, line.bound if isinstance(line, model.Rule) else None)


def _by_input(condition: Condition | None, rules: RuleSet, fits: Fits) -> tuple[dict[str, Tests], Tests]:
    """Deals each part of the outermost `and` to the input that it tests. Also returns the parts left over."""
    if condition is None:
        return {}, ()
    by_input: defaultdict[str | None, Tests] = defaultdict(tuple)
    for part in condition.parts if isinstance(condition, written.And) else (condition,):
        by_input[_input_of(part)] += (part,)
    cells, other = {}, by_input.pop(None, ())
    for name, tests in by_input.items():
        assert name is not None
        needs_brackets = len(tests) > 1 and any(isinstance(test, written.Or) for test in tests)
        if not needs_brackets and fits(tests, rules.attribute_by_name[name]):
            cells[name] = tests
        else:
            other += tests
    return cells, other


def _input_of(test: Condition) -> str | None:
    match test:
        case written.Relation(left=Name(name)) | written.Chain(middle=Name(name)):
            return name
        case written.Not(written.IsWord(name, _)):
            return name
        case written.Or(parts):
            first, *others = {None if isinstance(part, written.Or) else _input_of(part) for part in parts}
            return None if others else first
    return test.attribute if isinstance(test, written.AttributeTest) else None
