"""The immutable rule model: everything that a rule file can say."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from kb.grammar.conditions import (
    AttributeTest,
    Between,
    Compare,
    Condition,
    In,
    IsMissing,
    Named,
    Near,
    Value,
    walk,
)
from kb.grammar.policies import POLICIES, Traits
from kb.grammar.words import LabelType

LANGUAGE_VERSION = 2
DECIMALS = 9
"""Sums, measures and gaps are rounded to this many decimals before they are compared."""

Kind = Literal["number", "date", "time", "category"]
TargetKind = Literal["class", "amount"]
Direction = Literal["higher", "lower"]
Policy = Literal["first", "score", "strongest", "vote", "nearest", "bounds"]


@dataclass(frozen=True, slots=True)
class Layout:
    """Where a statement stood and the comments around it, each without its `#`."""

    line: int = 0
    column: int = 0
    above: tuple[str, ...] = ()
    beside: str | None = None


@dataclass(frozen=True, slots=True)
class Statement:
    layout: Layout = field(default=Layout(), compare=False, repr=False, kw_only=True)


@dataclass(frozen=True, slots=True)
class Target(Statement):
    """What the rules decide: one of `classes` or, where there are none, an amount.

    With `cuts`, a number belongs to the class of the first cut that it does not exceed, else the last.
    `labels` says what the classes are in Python: the text shows it by quoting those that only look like
    numbers or booleans.
    """

    name: str
    classes: tuple[str, ...]
    ordered: bool = False
    cuts: tuple[float, ...] = ()
    labels: LabelType = "text"

    @property
    def kind(self) -> TargetKind:
        return "class" if self.classes else "amount"


@dataclass(frozen=True, slots=True)
class Typical:
    """A value that a blank stands for, or None for any unlisted category. `share` is a percentage."""

    value: Value | None
    share: float | None = None


@dataclass(frozen=True, slots=True)
class Attribute(Statement):
    """A column, with all that is needed to read a row's value of it. See docs/language.md for each clause.

    `better` points towards the better classes or, with `favours`, towards that class. `unlisted` says what
    becomes of a value that `categories` lacks. `missing` has the codes that mean a missing value.

    A category attribute that lists no categories is written `text`. For such a one, `RuleSet.attributes_in`
    fills `tested` with the values that conditions name, so that a reader can bind cells to them.
    """

    name: str
    kind: Kind
    categories: tuple[str, ...] = ()
    ordered: bool = False
    better: Direction | None = None
    favours: str | None = None
    unlisted: Literal["allowed", "missing", "refused"] = "allowed"
    usually: tuple[Typical, ...] = ()
    missing: tuple[Value, ...] = ()
    required: bool = False
    lowest: float | None = None
    highest: float | None = None
    percent: bool = False
    never_used: bool = False
    tested: tuple[str, ...] = field(default=(), compare=False, repr=False)

    def direction(self, target: Target) -> int:
        """1 if higher values must favour the target's later classes, -1 if its earlier ones, else 0."""
        if not self.better or not (self.favours or target.ordered):
            return 0
        return (1 if self.better == "higher" else -1) * (-1 if self.favours == target.classes[0] else 1)

    def typical_weights(self) -> list[tuple[Value | None, float]]:
        """The typical values, each with its weight. The weights add up to 1."""
        shares = [1 if each.share is None else each.share for each in self.usually]
        total = sum(shares)
        return [(each.value, share / total) for each, share in zip(self.usually, shares, strict=True)]


@dataclass(frozen=True, slots=True)
class Cost(Statement):
    """`cost of missing bad: 5`: what it costs to get a row of that class wrong, where others cost 1."""

    conclusion: str
    cost: float


@dataclass(frozen=True, slots=True)
class Definition(Statement):
    name: str
    condition: Condition


@dataclass(frozen=True, slots=True)
class Term(Statement):
    """`points` are (value, degree), with the values rising."""

    attribute: str
    word: str
    points: tuple[tuple[float, float], ...]


@dataclass(frozen=True, slots=True)
class Concept(Statement):
    attribute: str
    word: str
    order: Literal["lowest", "nearest", "highest"]
    centre: float = 0.0


@dataclass(frozen=True, slots=True)
class Similarity(Statement):
    """Each attribute with its sigma, which is None for a category."""

    sigmas: tuple[tuple[str, float | None], ...]


@dataclass(frozen=True, slots=True)
class Distance(Statement):
    """Each attribute with its range, which is None for a category."""

    epsilon: float
    ranges: tuple[tuple[str, float | None], ...]


@dataclass(frozen=True, slots=True)
class Scale(Statement):
    """A coarser view of an attribute: `cuts` for a number, named `groups` for a category."""

    attribute: str
    word: str
    cuts: tuple[float, ...] = ()
    groups: tuple[tuple[str, tuple[str, ...]], ...] = ()


@dataclass(frozen=True, slots=True)
class Reduct(Statement):
    """Each attribute with the word of its scale, which is None for raw values."""

    method: str
    attributes: tuple[tuple[str, str | None], ...]


@dataclass(frozen=True, slots=True)
class ReferenceRow(Statement):
    values: tuple[float | None, ...]


@dataclass(frozen=True, slots=True)
class Reference(Statement):
    attributes: tuple[str, ...]
    rows: tuple[ReferenceRow, ...]


@dataclass(frozen=True, slots=True)
class Rule(Statement):
    """A rule with no condition is an `always` rule. `points` are for `score` stages, `bound` for `bounds`."""

    label: str
    condition: Condition | None
    conclusion: str
    points: float | None = None
    confidence: float | None = None
    bound: Literal["at least", "at most"] | None = None
    because: str | None = None
    keep: bool = False


@dataclass(frozen=True, slots=True)
class Choice(Statement):
    """`choose bad if chance >= 0.3`."""

    conclusion: str
    chance: float


@dataclass(frozen=True, slots=True)
class Stage(Statement):
    policy: Policy
    rules: tuple[Rule, ...]
    name: str | None = None
    around: str | None = None
    choices: tuple[Choice, ...] = ()

    @property
    def traits(self) -> Traits:
        return POLICIES[self.policy]


@dataclass(frozen=True, slots=True)
class Otherwise(Statement):
    conclusion: str
    confidence: float | None = None


@dataclass(frozen=True, slots=True)
class OtherwiseNearest(Statement):
    stage: str


@dataclass(frozen=True)
class RuleSet:
    """One rule file. `opening` and `closing` hold the comments at its `kb` line and after its last line."""

    target: Target | None = None
    attributes: tuple[Attribute, ...] = ()
    definitions: tuple[Definition, ...] = ()
    terms: tuple[Term, ...] = ()
    concepts: tuple[Concept, ...] = ()
    similarity: Similarity | None = None
    distance: Distance | None = None
    scales: tuple[Scale, ...] = ()
    reduct: Reduct | None = None
    stages: tuple[Stage, ...] = ()
    otherwise: Otherwise | OtherwiseNearest | None = None
    reference: Reference | None = None
    costs: tuple[Cost, ...] = ()
    opening: Layout = field(default=Layout(), compare=False, repr=False)
    closing: tuple[str, ...] = field(default=(), compare=False, repr=False)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.target.classes if self.target else ()

    @property
    def cost_by_class(self) -> dict[str, float]:
        """The stated costs. A class without one costs 1."""
        return {each.conclusion: each.cost for each in self.costs}

    @cached_property
    def rules(self) -> tuple[Rule, ...]:
        """Every rule in file order. The engine names a rule by its index here."""
        return tuple(rule for stage in self.stages for rule in stage.rules)

    @cached_property
    def attribute_by_name(self) -> dict[str, Attribute]:
        return {attribute.name: attribute for attribute in self.attributes}

    @cached_property
    def condition_by_name(self) -> dict[str, Condition]:
        return {definition.name: definition.condition for definition in self.definitions}

    @property
    def rule_count(self) -> int:
        return sum(rule.condition is not None for rule in self.rules)

    @property
    def condition_count(self) -> int:
        return sum(self.count_tests(rule.condition) for rule in self.rules)

    @cached_property
    def used_attributes(self) -> tuple[Attribute, ...]:
        """The attributes that deciding a row reads, the required ones included, in declared order."""
        required = (IsMissing(each.name) for each in self.attributes if each.required)
        return self.attributes_in([*(rule.condition for rule in self.rules), *required])

    def attributes_in(self, conditions: Iterable[Condition | None]) -> tuple[Attribute, ...]:
        named: dict[str, dict[Value, None]] = defaultdict(dict)
        for condition in conditions:
            for part in self.walk(condition):
                if isinstance(part, Near):
                    for name, value in part.centre:
                        named[name][value] = None
                elif isinstance(part, AttributeTest):
                    values = (
                        part.values
                        if isinstance(part, In)
                        else (part.value,)
                        if isinstance(part, Compare)
                        else ()
                    )
                    named[part.attribute].update(dict.fromkeys(values))
        return tuple(
            replace(each, tested=tuple(map(str, named[each.name])))
            if each.kind == "category" and not each.categories
            else each
            for each in self.attributes
            if each.name in named
        )

    def count_tests(self, condition: Condition | None) -> int:
        """Single tests: `between` is 2, `in` is 1, and a prototype counts each of its values."""
        return sum(
            len(part.centre) if isinstance(part, Near) else 2 if isinstance(part, Between) else 1
            for part in self.walk(condition)
            if isinstance(part, AttributeTest | Near)
        )

    def walk(self, condition: Condition | None) -> Iterator[Condition]:
        """The condition and everything inside it, definitions included."""
        if condition is not None:
            for part in walk(condition):
                yield part
                if isinstance(part, Named):
                    yield from self.walk(self.condition_by_name[part.name])
