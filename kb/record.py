"""What is known about a set of rules, beyond their text. None of it affects a decision."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import PureWindowsPath
from typing import Any, Literal, NamedTuple, Self

from kb.engine.outcomes.summaries import ClassCurves, Confusion, Summary, share
from kb.grammar.messages import Phrase
from kb.grammar.model import Kind, RuleSet

OTHERWISE_LABEL, REFUSED_LABEL = "otherwise", "refused"


def column_name(target: str, taken: Iterable[str]) -> str:
    """The name of a target's column in a result, which is its own unless the result has such a column."""
    return f"target_{target}" if target.lower() in {name.lower() for name in taken} else target


@dataclass(frozen=True)
class RuleStatistics:
    """What one rule did on a table: it held on `rows` rows, and its conclusion was `right` on some.

    Only the rows that reach the rule count. `decided` is how many decisions name the rule, which is unknown
    once any rule has changed. In a `score` stage a row counts by its degree.
    `weighted_precision` is given where degrees or weights make it differ from `right` over `rows`.
    A rule for an amount is neither right nor wrong, and has the `mean` outcome of its rows instead.
    On a points card, `bands` has the name, the rows and the observed rate of each band of its attribute.
    """

    rows: int
    right: int
    decided: int | None = None
    weighted_precision: float | None = None
    mean: float | None = None
    bands: tuple[tuple[str, int, float | None], ...] = ()

    @property
    def precision(self) -> float | None:
        if self.mean is not None:
            return None
        return share(self.right, self.rows) if self.weighted_precision is None else self.weighted_precision


Statistics = Mapping[str, RuleStatistics]


class Subject(NamedTuple):
    """What is counted: an attribute, or one part of a target's result. A chance is that `of` a class."""

    name: str
    part: Literal["attribute", "decision", "amount", "points", "chance", "confidence"] = "attribute"
    of: str | None = None

    @property
    def title(self) -> str:
        part = self.part if self.of is None else f"{self.part} of {self.of}"
        return self.name if self.part == "attribute" else f"{self.name} ({part})"


@dataclass(frozen=True)
class Distribution:
    """How rows spread over the bands or the categories of one subject.

    Each of the `cuts` opens a band, and one that is listed twice has a band for that value alone.
    `shares` has those of the bands, or of the `categories` and then all others; and last those of the
    unlisted, missing and refused rows. With weights, `rows` is the effective sample size.
    """

    subject: Subject
    kind: Kind
    cuts: tuple[float, ...] = ()
    categories: tuple[str, ...] = ()
    shares: tuple[float, ...] = ()
    rows: int = 0

    @classmethod
    def of_categories(cls, subject: Subject, categories: tuple[str, ...], greatest_pooled: float) -> Self:
        return cls(subject, "category", (greatest_pooled,), categories)

    @property
    def greatest_pooled(self) -> float | None:
        """The greatest share of any value that the categories do not name. It is stored as their one cut."""
        return self.cuts[0] if self.cuts else None

    @property
    def values(self) -> tuple[float, ...]:
        return self.shares[:-3]

    @property
    def unlisted(self) -> float:
        return self.shares[-3]

    @property
    def missing(self) -> float:
        return self.shares[-2]

    @property
    def refused(self) -> float:
        return self.shares[-1]


@dataclass(frozen=True)
class Training:
    """The table that rules were fitted to. `ranges` has the least and greatest of each number and date.

    After a refit, `earlier` has the fingerprints of the tables before it, which chose the conditions.
    `counts` are the reference for drift.
    `target` names the decision that was fitted. Older versions have None, which means the main one.
    """

    source: str
    fingerprint: str
    row_count: int
    ranges: Mapping[str, tuple[float, float]]
    left_out: Mapping[str, str] = field(default_factory=dict)
    earlier: tuple[str, ...] = ()
    target: str | None = None
    counts: tuple[Distribution, ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class Validation:
    """How the same learning did on rows that it had not seen. One fold is a holdout.

    `scores` are by name in `MEASURES`. `attribute_folds` says how many folds' rules used each attribute, and
    leaves out those that none used. `dealing` says how rows were kept together, if they were.
    `target` names the decision that was tested. Older versions have None, which means the main one.
    """

    folds: int
    summary: Summary
    scores: Mapping[str, float | None] = field(default_factory=dict, compare=False)
    auc_interval: tuple[float, float] | None = None
    curves: tuple[ClassCurves, ...] = ()
    attribute_folds: Mapping[str, int] = field(default_factory=dict)
    dealing: str | None = None
    target: str | None = None

    @property
    def confusion(self) -> Confusion:
        if not isinstance(self.summary, Confusion):
            raise AttributeError("an amount has no confusion matrix and no accuracy; see `scores`")
        return self.summary

    @property
    def accuracy(self) -> float | None:
        """None for an amount, which has R², MAE and RMSE in `scores`."""
        return self.summary.accuracy if isinstance(self.summary, Confusion) else None

    @property
    def headline_measure(self) -> str:
        """The one measure that sums it up."""
        is_tariff = not isinstance(self.summary, Confusion) and self.summary.bands
        names = ("d2", "rmse") if is_tariff else ("accuracy", "r2", "rmse")
        return next(name for name in names if self.scores.get(name) is not None)

    @property
    def scheme(self) -> str:
        holdout = f"a holdout of {self.summary.row_count:,} rows"
        scheme = holdout if self.folds == 1 else f"{self.folds}-fold cross-validation"
        return f"{scheme}, {self.dealing}" if self.dealing else scheme

    def to_dict(self, costs: Mapping[str, float]) -> dict[str, Any]:
        return self.summary.to_dict(costs) | {
            **self.scores,
            "target": self.target,
            "scheme": self.scheme,
            "auc_interval": self.auc_interval,
            "curves": list(map(asdict, self.curves)),
            "attribute_folds": dict(self.attribute_folds),
        }


@dataclass(frozen=True)
class Record:
    """How a set of rules was made, and how well it did.

    `settings` holds the options that it was learned with. `statistics` are by rule label, on the training
    table; `by_decision` sorts them. The rest is about one decision, and `about` gives it only for that one.
    """

    method: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    seed: int | None = None
    hand_edited: bool = False
    training: Training | None = None
    validation: Validation | None = None
    statistics: Mapping[str, RuleStatistics] = field(default_factory=dict)

    @property
    def costs(self) -> Mapping[str, float]:
        costs: Mapping[str, float] = self.settings.get("costs", {})
        return costs

    def costs_for(self, rules: RuleSet) -> Mapping[str, float]:
        """The costs that the rules state. Versions from before language 2 have theirs only in the record."""
        return rules.cost_by_class or self.costs

    def fitted_target(self, rules: RuleSet) -> str | None:
        """The decision of these rules that was last learned or refitted, or else the main one."""
        names = [each.target.name for each in rules.deciders]
        if self.training and self.training.target in names:
            return self.training.target
        return _last_measured(rules, self.statistics)

    def about(self, rules: RuleSet, target: str | None = None) -> "Record":
        """The record of the main or the named decision. It is empty unless that one was fitted."""
        fitted = (self.training and self.training.target) or self.fitted_target(rules)
        is_own = fitted == (target or (rules.target and rules.target.name))
        return self if is_own else Record(hand_edited=self.hand_edited)

    def was_trained_on(self, fingerprint: str | None) -> bool:
        training = self.training
        return training is not None and fingerprint in (training.fingerprint, *training.earlier)


def by_decision(rules: RuleSet, statistics: Statistics) -> dict[str, Statistics]:
    """Statistics by label, as they are stored, sorted under the target of each decision.

    Labels are unique in a file, but `otherwise` is not. Its one entry is that of the last decision measured.
    """
    found: dict[str, Statistics] = {}
    last = _last_measured(rules, statistics)
    for each in rules.deciders:
        labels = [rule.label for rule in each.rules]
        if each.target.name == last:
            labels.append(OTHERWISE_LABEL)
        found[each.target.name] = {label: statistics[label] for label in labels if label in statistics}
    return found


def by_label(rules: RuleSet, decisions: Mapping[str, Statistics]) -> Statistics:
    """The inverse of `by_decision`."""
    found = {label: each for own in decisions.values() for label, each in own.items()}
    found.pop(OTHERWISE_LABEL, None)
    last = decisions.get(_last_measured(rules, found) or "", {})
    if OTHERWISE_LABEL in last:
        found[OTHERWISE_LABEL] = last[OTHERWISE_LABEL]
    return found


def _last_measured(rules: RuleSet, statistics: Statistics) -> str | None:
    """The last decision whose rules have statistics, or else the main one."""
    for each in reversed(rules.deciders):
        if any(rule.label in statistics for rule in each.rules):
            return each.target.name
    return rules.target.name if rules.target else None


def file_name(path: str) -> str:
    """A path without its folders, which may name people or clients. Either kind of slash ends a folder."""
    return PureWindowsPath(path).name or path


def as_typed(options: Sequence[Phrase]) -> Phrase:
    """Options in a row, in backquotes, as a user would type them."""
    flags = " ".join(each.command_line for each in options)
    return Phrase(", ".join(each.python for each in options), f"`{flags}`")
