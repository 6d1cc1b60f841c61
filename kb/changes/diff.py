"""Compares two knowledge bases: what changed and, with data, whether it helped."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from kb.base import KnowledgeBase
from kb.changes.lines import Change, find_changes
from kb.files import Location
from kb.grammar.messages import KbError, option
from kb.loading import load
from kb.tables.options import DEFAULTS, Data, ReadOptions

if TYPE_CHECKING:
    from kb.changes.effect import Effect
    from kb.tables.extras import Weight


@dataclass(frozen=True)
class Difference:
    """The changes between two knowledge bases and, if data was given, their `effect` on it."""

    before: KnowledgeBase
    after: KnowledgeBase
    changes: list[Change]
    effect: Effect | None

    @property
    def same_meaning(self) -> bool:
        """Whether the two decide every case alike."""
        return not any(change.can_alter_decisions for change in self.changes)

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
            sides = {"before": effect.before.scores, "after": effect.after.scores}
            result |= {
                f"{name}_{side}": each.get(name)
                for name in effect.kind.change_measures
                for side, each in sides.items()
            }
            result |= {
                "target": effect.target.name,
                "changed_by_target": dict(effect.changed_by_target),
                "measure": effect.measure,
                "better": effect.better,
                "changed": effect.changed_count,
                "fixed": len(effect.fixed),
                "broken": len(effect.broken),
                "p_value": effect.p_value,
                "verdict": effect.verdict,
                "swap_set": effect.swap_set and effect.swap_set.to_dict(),
                "total_change": effect.totals and effect.totals[1] - effect.totals[0],
                "training_data": effect.is_training_data,
                "rows": list(effect.rows()),
            }
        return result


def diff(
    a: KnowledgeBase | Location,
    b: KnowledgeBase | Location,
    data: Data | None = None,
    *,
    weight: Weight = None,
    target: str | None = None,
    options: ReadOptions = DEFAULTS,
) -> Difference:
    """Finds what changed from `a` to `b`, and which decisions that changes on `data`.

    The rows with a true outcome also judge the change, each by its `weight` if that is given. `target` picks
    the decision to judge, in place of the main one.
    """
    before, after = load(a), load(b)
    effect = None
    require_data_to_weigh(data, weight)
    if data is None and target is not None:
        raise KbError(
            "bad-option", option("target") + " picks what " + option("data") + " judges; give that too"
        )
    if data is not None:
        from kb.changes.effect import measure_effect

        effect = measure_effect(before, after, data, options, weight, target)
    return Difference(before, after, find_changes(before.rules, after.rules), effect)


def require_data_to_weigh(data: Data | None, weight: Weight) -> None:
    if data is None and weight is not None:
        fault = option("weight") + " weighs the rows of " + option("data")
        raise KbError("bad-option", fault + "; give that too")
