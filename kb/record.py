"""What is known about a set of rules, beyond their text. None of it affects a decision."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from kb.engine.metrics import Confusion, share
from kb.grammar.messages import Note, option

OTHERWISE_LABEL = "otherwise"


@dataclass(frozen=True)
class RuleStatistics:
    """The `rows` where a rule holds, and those of them where its conclusion is `right`.

    In a `first` stage only the rows that reach the rule count. `decided` is how many decisions name the
    rule, which is unknown once any rule has changed.
    """

    rows: int
    right: int
    decided: int | None = None

    @property
    def precision(self) -> float | None:
        return share(self.right, self.rows)


@dataclass(frozen=True)
class Training:
    """The table that rules were fitted to. `ranges` has the least and greatest of each number and date.

    After a refit, `earlier` has the fingerprints of the tables before it, which chose the conditions.
    """

    source: str
    fingerprint: str
    row_count: int
    ranges: Mapping[str, tuple[float, float]]
    left_out: Mapping[str, str] = field(default_factory=dict)
    earlier: tuple[str, ...] = ()


@dataclass(frozen=True)
class Validation:
    """How the same learning did on rows that it had not seen. One fold is a holdout."""

    folds: int
    confusion: Confusion

    @property
    def accuracy(self) -> float:
        return self.confusion.accuracy

    @property
    def scheme(self) -> str:
        if self.folds == 1:
            return f"a holdout of {self.confusion.row_count:,} rows"
        return f"{self.folds}-fold cross-validation"


@dataclass(frozen=True)
class Record:
    """`settings` holds the learner's options. `statistics` are by rule label, on the training table."""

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

    def was_trained_on(self, fingerprint: str | None) -> bool:
        training = self.training
        return training is not None and fingerprint in (training.fingerprint, *training.earlier)

    def reading_notes(self, missing: Sequence[str] | None) -> list[Note]:
        """Warns when the words that meant missing in training are not given again as `missing`."""
        codes = self.settings.get("reading", {}).get("missing")
        if not codes or missing is not None:
            return []
        advice = "; give that again if this table has such cells"
        return [Note("missing-codes", "the rules were learned with " + option("missing", codes) + advice)]
