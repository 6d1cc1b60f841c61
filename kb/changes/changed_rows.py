"""The rows whose result a change of rules alters, whether that result is a class or an amount."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field

from kb.changes.verdict import Contest
from kb.grammar.messages import Note


@dataclass(frozen=True, eq=False)
class ChangedRows(ABC):
    """`fixed`, `broken` and `other` list the changed rows with a known outcome, and `unjudged` the rest.

    Rows count from 1. `changed_by_target` counts the changed rows of every target that both sides have.
    """

    fixed: list[int]
    broken: list[int]
    other: list[int]
    unjudged: list[int]
    is_training_data: bool = field(default=False, kw_only=True)
    notes: tuple[Note, ...] = field(default=(), kw_only=True)
    changed_by_target: Mapping[str, int] = field(default_factory=dict, kw_only=True)

    @property
    def changed_count(self) -> int:
        return len(self.fixed) + len(self.broken) + len(self.other) + len(self.unjudged)

    @property
    @abstractmethod
    def _judging(self) -> Contest | None:
        """The comparison that judges the change. It is None if no row has a known outcome."""

    @property
    def measure(self) -> str | None:
        """The measure that judges: `cost`, `log_loss`, `accuracy` or `rmse`. None if no outcome is known."""
        return self._judging.measure if self._judging else None

    @property
    def better(self) -> str | None:
        """The side that the judging measure favours, `before` or `after`, if either."""
        return self._judging.better if self._judging else None

    @property
    def p_value(self) -> float | None:
        """How often equally good rules would differ this much in the judging measure."""
        return self._judging.p_value if self._judging else None
