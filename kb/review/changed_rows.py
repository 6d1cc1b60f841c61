"""The rows whose result a change of rules alters, whether that result is a class or an amount."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from kb.grammar.messages import Note


@dataclass(frozen=True, eq=False)
class ChangedRows:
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
