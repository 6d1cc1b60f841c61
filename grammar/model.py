"""The immutable rule model: everything that a rule file can say."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property, lru_cache
from itertools import count
from typing import Any, Literal

from kb.grammar.conditions import (
    AttributeTest,
    Between,
    Chain,
    Condition,
    HasText,
    Named,
    Near,
    Order,
    Relation,
    Value,
    bounds_named,
    columns_of,
    expressions_of,
    values_named,
    walk,
)
from kb.grammar.expressions import Conditional, Constant, Expression, Name, conditionals, sources
from kb.grammar.policies import POLICIES, Traits
from kb.grammar.words import LabelType, fold, squeeze

LANGUAGE_VERSION = 3
DECIMALS = 9
"""Sums, measures and gaps are rounded to this many decimals before they are compared."""

Kind = Literal["number", "date", "time", "category"]
TargetKind = Literal["class", "amount"]
Direction = Literal["higher", "lower"]
Policy = Literal["first", "score", "product", "strongest", "vote", "nearest", "bounds", "unique", "all"]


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
    numbers or booleans. An amount is kept from `lowest` to `highest`, and counts days if it `is_date`. An
    `internal` target is a step on the way, which results leave out.
    """

    name: str
    classes: tuple[str, ...]
    ordered: bool = False
    cuts: tuple[float, ...] = ()
    labels: LabelType = "text"
    lowest: float | None = None
    highest: float | None = None
    is_date: bool = False
    internal: bool = False
    label: str | None = None
    unit: str | None = None

    @property
    def kind(self) -> TargetKind:
        return "class" if self.classes else "amount"

    def as_attribute(self) -> Attribute:
        """The target as other decisions see it."""
        kind: Kind = "category" if self.classes else "date" if self.is_date else "number"
        return Attribute(
            self.name, kind, self.classes, self.ordered, label=self.label, unit=self.unit, layout=self.layout
        )


@dataclass(frozen=True, slots=True)
class Typical:
    """A value that a blank stands for, or None for any unlisted category. `share` is a percentage."""

    value: Value | None
    share: float | None = None


@dataclass(frozen=True, slots=True)
class Attribute(Statement):
    """A column, with all that is needed to read a row's value of it. See docs/language.md for each clause.

    `better` points towards the better classes or, with `favours`, towards that class. `unlisted` says what
    becomes of a value that `categories` lacks. `missing` has the codes that mean a missing value. A `let` is
    an attribute with a `formula`. A `whole` number refuses fractions. `label` and `unit` are for people.

    A category attribute that lists no categories is written `text`. For those, `RuleSet.attributes_in`
    fills `tested` with the values that conditions name, and `bounds` with the ends of their ranges, so that a
    reader can bind cells to them.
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
    formula: Expression | None = None
    tested: tuple[str, ...] = field(default=(), compare=False, repr=False)
    bounds: tuple[str, ...] = field(default=(), compare=False, repr=False)
    whole: bool = False
    label: str | None = None
    unit: str | None = None

    def direction(self, target: Target) -> int:
        """1 if higher values must favour later classes or higher amounts, -1 if the reverse, else 0."""
        has_order = target.ordered or target.kind == "amount"
        if not self.better or not (self.favours in target.classes if self.favours else has_order):
            return 0
        return (1 if self.better == "higher" else -1) * (-1 if self.favours in target.classes[:1] else 1)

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
    """A rule with no condition is an `always` rule. `points` are for `score` stages, `bound` for `bounds`.

    For an amount the `conclusion` is empty, and the rule gives `points` or else an `amount`. Points that are
    a formula are an `amount` that `is_added`. In a `product` stage, the `amount` `is_factor`.
    """

    label: str
    condition: Condition | None
    conclusion: str
    points: float | None = None
    confidence: float | None = None
    bound: Literal["at least", "at most"] | None = None
    because: str | None = None
    keep: bool = False
    amount: Expression | None = None
    is_added: bool = field(default=False, compare=False, repr=False)
    is_factor: bool = field(default=False, compare=False, repr=False)

    @property
    def factor(self) -> float | None:
        """The rule's factor, if it has one that is a plain number."""
        return self.amount.value if self.is_factor and isinstance(self.amount, Constant) else None


@dataclass(frozen=True, slots=True)
class Choice(Statement):
    """`choose bad if chance >= 0.3` or, where `points` is set, `choose good if points >= 560`."""

    conclusion: str
    chance: float
    points: float | None = None
    operator: Order = ">="


@dataclass(frozen=True, slots=True)
class Odds(Statement):
    """`odds of good are 50 at 600 points and double every 20 points`. The points are that class's lead.

    `reasons_for` is the class whose reasons a card gives for every row. Without it, that is the decision.
    """

    conclusion: str
    odds: float
    points: float
    doubling: float
    reasons_for: str | None = None


@dataclass(frozen=True, slots=True)
class Stage(Statement):
    """A stage with several results is held once for each of its `targets`, with the same labels and tests.

    A stage that is laid out as a table has `headings`, and the comments at their line in `headings_layout`.
    """

    policy: Policy
    rules: tuple[Rule, ...]
    name: str | None = None
    around: str | None = None
    choices: tuple[Choice, ...] = ()
    odds: Odds | None = None
    targets: tuple[str, ...] = ()
    headings: tuple[str, ...] = field(default=(), compare=False, repr=False)
    headings_layout: Layout = field(default=Layout(), compare=False, repr=False)

    @property
    def traits(self) -> Traits:
        return POLICIES[self.policy]


@dataclass(frozen=True, slots=True)
class Otherwise(Statement):
    conclusion: str
    confidence: float | None = None
    amount: Expression | None = None


@dataclass(frozen=True, slots=True)
class OtherwiseNearest(Statement):
    stage: str


@dataclass(frozen=True, slots=True)
class Decider:
    """A target, and all that decides it."""

    target: Target
    stages: tuple[Stage, ...] = ()
    otherwise: Otherwise | OtherwiseNearest | None = None
    costs: tuple[Cost, ...] = ()

    @property
    def rules(self) -> tuple[Rule, ...]:
        """The rules of all its stages, in file order."""
        return tuple(rule for stage in self.stages for rule in stage.rules)

    @property
    def cost_by_class(self) -> dict[str, float]:
        """The stated costs. A class without one costs 1."""
        return {each.conclusion: each.cost for each in self.costs}


SharedStage = tuple[tuple[Decider, Stage], ...]
"""A stage as it is written: each decision that it serves, with that decision's copy of it."""


@dataclass(frozen=True, slots=True)
class Example(Statement):
    """A case and what it must give. Values are kept as written, with None for a missing one.

    With an `ending`, the main target must get no decision, or the case must be refused.
    """

    title: str | None
    given: tuple[tuple[str, str | None], ...]
    expected: tuple[tuple[str, str | None], ...]
    ending: Literal["nothing", "refused"] | None = None


@dataclass(frozen=True)
class RuleSet:
    """One rule file. `deciders` has its decisions in declared order, but with the main one last.

    `target`, `stages`, `otherwise`, `costs` and `rules` are those of the main decision. `opening` and
    `closing` hold the comments at its `kb` line and after its last line.
    """

    deciders: tuple[Decider, ...] = ()
    attributes: tuple[Attribute, ...] = ()
    definitions: tuple[Definition, ...] = ()
    terms: tuple[Term, ...] = ()
    concepts: tuple[Concept, ...] = ()
    similarity: Similarity | None = None
    distance: Distance | None = None
    scales: tuple[Scale, ...] = ()
    reduct: Reduct | None = None
    reference: Reference | None = None
    lets: tuple[Attribute, ...] = ()
    examples: tuple[Example, ...] = ()
    opening: Layout = field(default=Layout(), compare=False, repr=False)
    closing: tuple[str, ...] = field(default=(), compare=False, repr=False)

    @classmethod
    def of(
        cls,
        target: Target,
        *stages: Stage,
        otherwise: Otherwise | OtherwiseNearest | None = None,
        **declarations: Any,
    ) -> RuleSet:
        """A file of one decision."""
        return cls((Decider(target, stages, otherwise),), **declarations)

    @property
    def main(self) -> Decider:
        return self.deciders[-1]

    @property
    def others(self) -> tuple[Decider, ...]:
        return self.deciders[:-1]

    @property
    def other_results(self) -> tuple[Decider, ...]:
        """The decisions that results show beside the main one."""
        return tuple(each for each in self.others if not each.target.internal)

    @cached_property
    def target(self) -> Target | None:
        """None in a file of declarations that has no `target` line."""
        return self.main.target if self.deciders else None

    @property
    def stages(self) -> tuple[Stage, ...]:
        return self.main.stages if self.deciders else ()

    @property
    def otherwise(self) -> Otherwise | OtherwiseNearest | None:
        return self.main.otherwise if self.deciders else None

    @property
    def costs(self) -> tuple[Cost, ...]:
        return self.main.costs if self.deciders else ()

    @property
    def classes(self) -> tuple[str, ...]:
        return self.target.classes if self.target else ()

    @property
    def cost_by_class(self) -> dict[str, float]:
        return self.main.cost_by_class if self.deciders else {}

    @cached_property
    def rules(self) -> tuple[Rule, ...]:
        """The main decision's rules in file order. The engine names a rule by its index here."""
        return self.main.rules if self.deciders else ()

    @cached_property
    def attribute_by_name(self) -> dict[str, Attribute]:
        """Every column that a rule may test: attributes, `let` values and, with several, the targets."""
        decided = (each.target.as_attribute() for each in (self.deciders if self.others else ()))
        return {each.name: each for each in (*self.attributes, *self.lets, *decided)}

    @cached_property
    def all_rules(self) -> tuple[Rule, ...]:
        """The rules of every decision. A rule with several results is here once for each."""
        return tuple(rule for each in self.deciders for rule in each.rules)

    @cached_property
    def written_stages(self) -> tuple[SharedStage, ...]:
        """Each stage once, in the order of the text, which keeps every decision's stages in their order."""
        by_name = {each.target.name: each for each in self.deciders}
        left = {name: list(reversed(each.stages)) for name, each in by_name.items()}
        found: list[SharedStage] = []

        def take(name: str) -> None:
            targets = left[name][-1].targets
            names = [each for each in targets if any(own.targets == targets for own in left.get(each, ()))]
            for other in names:
                while left[other][-1].targets != targets:
                    take(other)
            found.append(tuple((by_name[each], left[each].pop()) for each in names or [name]))

        for name, stages in left.items():
            while stages:
                take(name)
        return tuple(found)

    def shared(self, stage: Stage) -> SharedStage:
        return next(each for each in self.written_stages if any(own is stage for _, own in each))

    @cached_property
    def written_rules(self) -> tuple[Rule, ...]:
        """Each rule once. One with several results has the first of them here."""
        return tuple(rule for (_, stage), *_ in self.written_stages for rule in stage.rules)

    @cached_property
    def written_tests(self) -> tuple[Condition, ...]:
        """Every part of every rule's condition, and of the conditions of `if … then … else`."""
        conditions = [*(rule.condition for rule in self.written_rules), *self.inner_conditions]
        return tuple(part for condition in conditions for part in self.walk(condition))

    @cached_property
    def inner_conditions(self) -> tuple[Condition, ...]:
        """The conditions of the file's `if … then … else` expressions."""
        lines = (*self.all_rules, *(each.otherwise for each in self.deciders))
        formulas = [each.amount for each in lines if isinstance(each, Rule | Otherwise)]
        formulas += (each.formula for each in self.lets)
        statements: tuple[Rule | Definition, ...] = (*self.written_rules, *self.definitions)
        waiting, found = [each.condition for each in statements if each.condition], list[Condition]()
        while waiting or formulas:
            formulas += (side for each in waiting for part in walk(each) for side in expressions_of(part))
            inner: Iterable[Conditional] = (each for own in formulas if own for each in conditionals(own))
            waiting, formulas = [each.condition for each in inner], []
            found += waiting
        return tuple(found)

    @cached_property
    def memo(self) -> dict[object, Any]:
        """A place for other modules to keep what they have worked out from these rules."""
        return {}

    @cached_property
    def uses(self) -> dict[str, list[str]]:
        """For each `let` and each target, the columns that its formula or its rules name."""
        uses = {
            each.name: [source.name for source in sources(each.formula)] for each in self.lets if each.formula
        }
        for each in self.deciders:
            uses[each.target.name] = self._named_by(each)
        return {name: list(dict.fromkeys(own)) for name, own in uses.items()}

    def _named_by(self, decider: Decider) -> list[str]:
        rules = decider.rules
        amounts = [each.amount for each in (*rules, decider.otherwise) if isinstance(each, Rule | Otherwise)]
        names = [name for rule in rules for part in self.walk(rule.condition) for name in columns_of(part)]
        return names + [source.name for amount in amounts if amount for source in sources(amount)]

    def behind(self, names: Iterable[str]) -> set[str]:
        """These columns, and all that are needed to work them out."""
        found, waiting = set(), list(names)
        while waiting:
            if (name := waiting.pop()) not in found:
                found.add(name)
                waiting += self.uses.get(name, ()) if self.lets or self.others else ()
        return found

    def decider(self, name: str) -> Decider:
        return next(each for each in self.deciders if each.target.name == name)

    def with_main(self, name: str) -> RuleSet:
        """The whole file, with the decision for this target as the main one."""
        if not self.others:
            return self
        others = (each for each in self.deciders if each.target.name != name)
        return replace(self, deciders=(*others, self.decider(name)))

    def only(self, name: str | None = None) -> RuleSet:
        """The main or the named decision, with just the decisions and `let` lines that it can use.

        What only the decisions left out would read is no longer `required`.
        """
        if not self.others:
            return self
        whole = self.with_main(name or self.main.target.name)
        needed = self.behind([whole.main.target.name])
        others = tuple(each for each in whole.others if each.target.name in needed)
        gone = {each.target.name for each in self.deciders} - {each.target.name for each in others}
        lets = tuple(each for each in self.lets if gone.isdisjoint(self.behind([each.name])))
        deciders = tuple(_sharing_only_with(needed, each) for each in (*others, whole.main))
        kept = replace(whole, deciders=deciders, lets=lets, examples=())
        return kept.not_requiring(self.behind(gone) - needed)

    def not_requiring(self, names: Container[str]) -> RuleSet:
        attributes = (
            replace(each, required=False) if each.name in names else each for each in self.attributes
        )
        return replace(self, attributes=tuple(attributes))

    def with_decider(self, decider: Decider) -> RuleSet:
        """The rules with this decision in place of the one for the same target."""
        name = decider.target.name
        return replace(
            self, deciders=tuple(decider if each.target.name == name else each for each in self.deciders)
        )

    def revised(self, **changes: Any) -> RuleSet:
        """The rules with these fields of the main decision changed. Without one, a `target` starts it."""
        if not self.deciders:
            return replace(self, deciders=(Decider(**changes),)) if changes.get("target") else self
        return replace(self, deciders=(*self.others, replace(self.main, **changes)))

    @cached_property
    def condition_by_name(self) -> dict[str, Condition]:
        return {definition.name: definition.condition for definition in self.definitions}

    @property
    def rule_count(self) -> int:
        return sum(rule.condition is not None for rule in self.written_rules)

    @property
    def condition_count(self) -> int:
        return sum(self.count_tests(rule.condition) for rule in self.written_rules)

    @cached_property
    def used_attributes(self) -> tuple[Attribute, ...]:
        """The attributes that deciding a row reads, the required ones included, in declared order."""
        names = [each.name for each in self.attributes if each.required]
        if self.others or (self.target and self.target.kind == "amount"):
            names += (name for each in self.deciders for name in self.uses[each.target.name])
        return self.attributes_in((rule.condition for rule in self.written_rules), names)

    def attributes_in(
        self, conditions: Iterable[Condition | None], names: Iterable[str] = ()
    ) -> tuple[Attribute, ...]:
        """The attributes that the conditions, and these other columns, read directly or indirectly."""
        tested: dict[str, dict[Value, None]] = {name: {} for name in names}
        self._note_tested(conditions, tested)
        needed = self.behind(tested)
        self._note_tested(self.inner_conditions, tested)
        for each in self.others:
            if each.target.name in needed:
                self._note_tested((rule.condition for rule in each.rules), tested)
        return tuple(
            replace(
                each,
                tested=tuple(map(str, tested.get(each.name, ()))),
                bounds=self._text_bounds.get(each.name, ()),
            )
            if each.kind == "category" and not each.categories
            else each
            for each in self.attributes
            if each.name in needed
        )

    @cached_property
    def _text_bounds(self) -> dict[str, tuple[str, ...]]:
        bounds: dict[str, list[str]] = {}
        for test in self.written_tests:
            if isinstance(test, AttributeTest) and (ends := bounds_named(test)) and isinstance(ends[0], str):
                bounds.setdefault(test.attribute, []).extend(map(str, ends))
        return {name: tuple(own) for name, own in bounds.items()}

    def _note_tested(
        self, conditions: Iterable[Condition | None], tested: dict[str, dict[Value, None]]
    ) -> None:
        """Adds each column that the conditions name, with the values that they test it against."""
        for part in (part for condition in conditions for part in self.walk(condition)):
            if isinstance(part, Near):
                for name, value in part.centre:
                    if isinstance(value, str) or name not in tested:
                        tested.setdefault(name, {})[value] = None
                continue
            for name in columns_of(part):
                tested.setdefault(name, {}).update(dict.fromkeys(values_named(part)))

    def keeps_case(self, name: str, part: str | None = None) -> bool:
        """Whether letter case counts in a column, or in a test for this part of its text.

        It counts only where the rules name two of its values, or two such parts, that differ by case alone.
        """
        return (name, None) in self._case_twins or (name, part and fold(part)) in self._case_twins

    def has_twins(self, name: str) -> bool:
        """Whether the rules name two of a column's values that differ only in case or spaces."""
        values = [
            value for test in self.written_tests if name in columns_of(test) for value in values_named(test)
        ]
        return len({fold(str(value)) for value in values}) < len(set(values))

    @cached_property
    def _case_twins(self) -> set[tuple[str, str | None]]:
        """Each column with None if two of its values are twins, and with each folded part that has a twin."""
        tested: dict[str, dict[Value, None]] = {}
        self._note_tested((*(rule.condition for rule in self.written_rules), *self.inner_conditions), tested)
        twins: set[tuple[str, str | None]] = set()
        for name, attribute in self.attribute_by_name.items():
            values = attribute.categories or [each for each in tested.get(name, ()) if isinstance(each, str)]
            if len(set(map(fold, values))) < len(set(map(squeeze, values))):
                twins.add((name, None))
        first_spelling: dict[tuple[str, str], str] = {}
        for test in self.written_tests:
            if isinstance(test, HasText):
                key, spelling = (test.attribute, fold(test.text)), squeeze(test.text)
                if first_spelling.setdefault(key, spelling) != spelling:
                    twins.add(key)
        return twins

    def count_tests(self, condition: Condition | None) -> int:
        """The number of single tests. A range counts as 2, `in` as 1, and a prototype as its values."""
        return sum(
            len(part.centre) if isinstance(part, Near) else 2 if isinstance(part, Between | Chain) else 1
            for part in self.walk(condition)
            if isinstance(part, AttributeTest | Near | Relation | Chain)
        )

    def walk(self, condition: Condition | None) -> Iterator[Condition]:
        """The condition and everything inside it, definitions included."""
        if condition is not None:
            for part in walk(condition):
                yield part
                if isinstance(part, Named):
                    yield from self.walk(self.condition_by_name[part.name])


def endings_of(shared: SharedStage) -> list[Otherwise | OtherwiseNearest]:
    """Each target's part of the `otherwise` line that follows this stage, if one does."""
    endings = [each.otherwise for each, stage in shared if each.otherwise and stage is each.stages[-1]]
    return endings if len(endings) == len(shared) else []


def confidence_of(copies: Iterable[Rule | Otherwise | OtherwiseNearest]) -> float | None:
    """The confidence of a line with several results, which only those that are classes carry."""
    stated = (each.confidence for each in copies if not isinstance(each, OtherwiseNearest))
    return next((each for each in stated if each is not None), None)


def free_labels(taken: Container[str]) -> Iterator[str]:
    """The labels that rules without one get."""
    return (label for number in count(1) if (label := f"r{number}") not in taken)


def _sharing_only_with(names: Container[str], decider: Decider) -> Decider:
    stages = []
    for stage in decider.stages:
        targets = tuple(name for name in stage.targets if name in names)
        stages.append(replace(stage, targets=targets if len(targets) > 1 else ()) if targets else stage)
    return replace(decider, stages=tuple(stages))


def multiplies(decision: RuleSet | Decider) -> bool:
    return any(stage.traits.concludes == "factor" for stage in decision.stages)


def exposure_of(rules: RuleSet) -> str | None:
    """The attribute to which the main result is proportional, by a line such as `always × years`."""
    factors = (rule.amount for rule in rules.rules if rule.is_factor and rule.condition is None)
    columns = {each.name for each in rules.attributes}
    return next((each.name for each in factors if isinstance(each, Name) and each.name in columns), None)


def starts_from_zero(stage: Stage, decision: RuleSet | Decider) -> bool:
    """Whether the stage also weighs the rows for which no rule holds, by 0 points or a product of 1.

    That total means something for an amount or on an `odds` scale. Still, such rows go on to whatever follows
    the stage, unless it has `choose` lines to say which totals do.
    """
    if not stage.traits.accumulates or not stage.rules:
        return False
    is_last = stage is decision.stages[-1] and decision.otherwise is None
    if stage.odds:
        return is_last or bool(stage.choices)
    return is_last and decision.target is not None and decision.target.kind == "amount"


def is_fallback(stage: Stage, decision: RuleSet | Decider) -> bool:
    """Whether the decision ends with `otherwise nearest` in this stage."""
    return isinstance(decision.otherwise, OtherwiseNearest) and decision.otherwise.stage == stage.name


Label = str | int | float | bool


@lru_cache(maxsize=64)
def labels_of(target: Target) -> tuple[Label, ...]:
    """A value for each class. Numbers are integers if every class is written as one."""
    if target.labels == "text":
        return target.classes
    if target.labels == "boolean":
        return tuple(name.lower() == "true" for name in target.classes)
    numbers = [Decimal(name.replace("−", "-")) for name in target.classes]
    are_integers = all(number.as_tuple().exponent == 0 for number in numbers)
    return tuple(map(int, numbers)) if are_integers else tuple(map(float, numbers))
