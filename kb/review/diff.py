"""Compares two knowledge bases: what changed and, with data, whether it helped."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from kb.base import KnowledgeBase
from kb.files import Location
from kb.loading import load
from kb.review.changes import Change, find_changes
from kb.tables.options import DEFAULTS, Data, ReadOptions

if TYPE_CHECKING:
    from kb.review.effect import Effect


@dataclass(frozen=True)
class Difference:
    """The changes between two knowledge bases and, if data was given, their `effect` on it."""

    before: KnowledgeBase
    after: KnowledgeBase
    changes: list[Change]
    effect: Effect | None

    @property
    def same_meaning(self) -> bool:
        return all(change.kind == "reworded" for change in self.changes)

    def __str__(self) -> str:
        lines = [change.heading for change in self.changes] or ["No change."]
        return "\n".join(lines + ([self.effect.heading, self.effect.verdict] if self.effect else []))

    def to_dict(self) -> dict[str, Any]:
        result = {
            "before": self.before.reference,
            "after": self.after.reference,
            "same_meaning": self.same_meaning,
            "changes": [asdict(change) for change in self.changes],
        }
        if effect := self.effect:
            result |= {
                "accuracy_before": effect.before.confusion.accuracy,
                "accuracy_after": effect.after.confusion.accuracy,
                "fixed": len(effect.fixed),
                "broken": len(effect.broken),
                "p_value": effect.p_value,
                "verdict": effect.verdict,
                "training_data": effect.is_training_data,
                "rows": list(effect.rows()),
            }
        return result


def diff(
    a: KnowledgeBase | Location,
    b: KnowledgeBase | Location,
    data: Data | None = None,
    *,
    options: ReadOptions = DEFAULTS,
) -> Difference:
    """Finds what changed from `a` to `b`, and measures it on `data`, which needs the target column."""
    before, after = load(a), load(b)
    effect = None
    if data is not None:
        from kb.review.effect import measure_effect

        effect = measure_effect(before, after, data, options)
    return Difference(before, after, find_changes(before.rules, after.rules), effect)
