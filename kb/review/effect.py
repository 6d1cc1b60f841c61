"""What a change of rules does to the rows of a table."""

import os
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from kb.base import KnowledgeBase
from kb.engine.engine import OTHERWISE, REFUSED, Decisions
from kb.engine.metrics import Confusion, Predictions, gives_chances, judging_measure
from kb.engine.table import Codes
from kb.grammar.messages import KbError, Note, option
from kb.grammar.model import Attribute, RuleSet, Target
from kb.record import OTHERWISE_LABEL, REFUSED_LABEL
from kb.review.verdict import Contest, print_score
from kb.tables.binding import BoundTable, read_table
from kb.tables.extras import Weight
from kb.tables.formats.opening import open_source
from kb.tables.options import Data, ReadOptions
from kb.wording import counted, listed, shown

_CLEAR_AUC_GAP = 0.02  # From here a ranking that goes against the verdict is worth a sentence.
_MOVES_NAMED = 6


@dataclass(frozen=True, eq=False)
class Outcomes:
    """One knowledge base's decisions, as indices of the classes that the two have between them.

    `predictions` has the rows whose class is known, and is None if there are none.
    """

    base: KnowledgeBase
    decisions: Decisions
    classes: Codes
    predictions: Predictions | None

    @property
    def confusion(self) -> Confusion:
        if self.predictions is None:
            raise AttributeError("no row has a class, so there is no confusion matrix")
        return self.predictions.confusion

    @cached_property
    def scores(self) -> Mapping[str, float | None]:
        return self.predictions.scores() if self.predictions else {}

    def rule(self, row: int) -> str | None:
        index = int(self.decisions.rule[row])
        if index >= 0:
            return self.base.rules.rules[index].label
        return {OTHERWISE: OTHERWISE_LABEL, REFUSED: REFUSED_LABEL}.get(index)


@dataclass(frozen=True, eq=False)
class Effect:
    """What a change does to a table.

    `fixed`, `broken` and `other` list the changed rows that have a class, and `unjudged` those that have
    none. Rows count from 1. `actual` indexes `classes`, with -1 for no class.
    """

    before: Outcomes
    after: Outcomes
    classes: tuple[str, ...]
    actual: Codes
    fixed: list[int]
    broken: list[int]
    other: list[int]
    unjudged: list[int]
    is_training_data: bool
    notes: tuple[Note, ...]

    @property
    def changed_count(self) -> int:
        return len(self.fixed) + len(self.broken) + len(self.other) + len(self.unjudged)

    @cached_property
    def contests(self) -> list[Contest]:
        """The measures that both sides have, the judging one first. It is empty if no row has a class."""
        old, new = self.before.predictions, self.after.predictions
        if old is None or new is None:
            return []
        names = [judging_measure(old, new), *["log_loss"] * (old.has_chances and new.has_chances), "accuracy"]
        contests = [Contest(name, old, new) for name in dict.fromkeys(names)]
        if contests[0].measure == "log_loss" and self._is_about_cut_offs(contests[0].gain):
            contests.reverse()
        return contests

    def _is_about_cut_offs(self, gain: float) -> bool:
        """Whether log loss would miss the point, since it sees the chances and not what is done with them."""
        old, new = (
            [stage.choices for stage in side.base.rules.stages if stage.choices]
            for side in (self.before, self.after)
        )
        more_undecided = self.after.confusion.undecided - self.before.confusion.undecided
        return (not gain and bool(self.changed_count)) or (old != new and gain * more_undecided > 0)

    @property
    def measure(self) -> str | None:
        """The measure that judges: `cost`, `log_loss` or `accuracy`. None if no row has a class."""
        return self.contests[0].measure if self.contests else None

    @property
    def better(self) -> str | None:
        """The side that the judging measure favours, `before` or `after`, if either."""
        gain = self.contests[0].gain if self.contests else 0
        return None if not gain else "after" if gain > 0 else "before"

    @property
    def p_value(self) -> float | None:
        """How often equally good rules would differ this much in the judging measure."""
        return self.contests[0].p_value if self.contests else None

    @property
    def costs(self) -> Mapping[str, float]:
        return _costs(self.before.base, self.after.base)

    @property
    def heading(self) -> str:
        if not self.contests:
            return f"On {counted(len(self.actual), 'row')}: {self.changed_count:,} decided otherwise"
        rows = counted(self.after.confusion.row_count, "row")
        return f"On {rows}: {len(self.fixed):,} fixed, {len(self.broken):,} broken"

    @property
    def verdict(self) -> str:
        """Whether the change helped, and whether that could be chance, in plain words."""
        contests = [each for each in self.contests if each.gain or self.changed_count]
        sentences = [] if self.changed_count else ["No decision changes."]
        sentences += (each.sentence(with_chance=each is contests[0]) for each in contests)
        return "\n".join([*sentences, *self._remarks()])

    def _remarks(self) -> Iterator[str]:
        if referred := self._went_undecided(self.broken):
            yield f"Of the broken rows, {referred:,} went undecided rather than wrong."
        if spared := self._went_undecided(self.other):
            yield f"{counted(spared, 'wrong decision')} went undecided{' too' * bool(referred)}."
        if self.measure == "cost" and self.before.confusion.undecided != self.after.confusion.undecided:
            yield "An undecided row costs as much as a wrong one."
        old, new = (side.scores.get("auc") for side in (self.before, self.after))
        if self.measure == "accuracy" and old is not None and new is not None:
            side, name = ("after", "later") if new > old else ("before", "earlier")
            if abs(new - old) > _CLEAR_AUC_GAP and self.better != side:
                change = f"AUC goes from {print_score('auc', old)} to {print_score('auc', new)}"
                yield f"But the {name} rules rank the rows better: {change}."
                yield "Accuracy says little where a class is rare; a `cost of missing` line lets costs judge."
        if self.unjudged:
            opening = (
                f"Of the rows without a class, {len(self.unjudged):,} changed" if self.contests else "Changes"
            )
            yield f"{opening}: {self._moves()}."

    def _went_undecided(self, rows: list[int]) -> int:
        places = np.array(rows, int) - 1
        return int(((self.after.classes[places] < 0) & (self.before.classes[places] >= 0)).sum())

    def _moves(self) -> str:
        def decision(side: Outcomes, row: int) -> str:
            index = side.classes[row - 1]
            return self.classes[index] if index >= 0 else side.rule(row - 1) or "undecided"

        moves = Counter((decision(self.before, row), decision(self.after, row)) for row in self.unjudged)
        return listed(
            [f"{count:,} from {old} to {new}" for (old, new), count in moves.most_common()], _MOVES_NAMED
        )

    def rows(self) -> Iterator[dict[str, Any]]:
        """A record for each row whose decision changed: the broken ones, the fixed ones, then the rest."""
        names = [*self.classes, None]
        groups = {"broken": self.broken, "fixed": self.fixed, "neither": self.other, "changed": self.unjudged}
        for effect, rows in groups.items():
            for row in rows:
                yield {
                    "row": row,
                    "effect": effect,
                    "actual": names[self.actual[row - 1]],
                    "before": names[self.before.classes[row - 1]],
                    "after": names[self.after.classes[row - 1]],
                    "rule_before": self.before.rule(row - 1),
                    "rule_after": self.after.rule(row - 1),
                }


def _costs(before: KnowledgeBase, after: KnowledgeBase) -> Mapping[str, float]:
    """Both sides are judged at the later side's costs or, if it has none, at the earlier one's."""
    return after.record.costs_for(after.rules) or before.record.costs_for(before.rules)


def measure_effect(
    before: KnowledgeBase, after: KnowledgeBase, data: Data, options: ReadOptions, weight: Weight = None
) -> Effect:
    bases = before, after
    if (before.target.name, before.target.cuts) != (after.target.name, after.target.cuts):
        fault = f"{before.reference} and {after.reference} have different targets"
        raise KbError("targets-differ", fault + "; leave out " + option("data"))
    with _readable_again(data) as source:
        readings = _read_for_both(before.rules, after.rules, source, options, weight)
    target = Target(after.target.name, tuple(dict.fromkeys(after.classes + before.classes)))
    actual = np.full(readings[0].table.row_count, -1, np.int32)
    for base, reading in zip(bases, readings, strict=True):
        if reading.labels is not None:
            actual = np.where(reading.labels >= 0, _recoded(reading.labels, base, target), actual)
    old, new = (
        _outcomes(base, reading, target, actual, _costs(before, after))
        for base, reading in zip(bases, readings, strict=True)
    )
    changed = (old.classes != new.classes) | (
        (old.decisions.rule == REFUSED) != (new.decisions.rule == REFUSED)
    )
    judged, was_right, is_right = actual >= 0, old.classes == actual, new.classes == actual
    groups = judged & is_right, judged & was_right, judged & ~is_right & ~was_right, ~judged
    fixed, broken, other, unjudged = ((np.flatnonzero(changed & group) + 1).tolist() for group in groups)
    is_training_data = any(base.record.was_trained_on(readings[0].fingerprint) for base in bases)
    notes = [note for each in readings for note in each.notes if note.code != "rows-without-target"]
    if not judged.any():
        cause = f"no row has a class of {shown(target.name)} that the rules know"
        notes.append(Note("no-classes", f"{cause}, so the changes are listed and not judged"))
    return Effect(
        old,
        new,
        target.classes,
        actual,
        fixed,
        broken,
        other,
        unjudged,
        is_training_data,
        tuple(dict.fromkeys(notes)),
    )


def _outcomes(
    base: KnowledgeBase, reading: BoundTable, target: Target, actual: Codes, costs: Mapping[str, float]
) -> Outcomes:
    decisions = base.engine.infer(reading.table, scores=True)
    decided = _recoded(decisions.classes, base, target)
    scores = np.zeros((len(actual), len(target.classes)))
    scores[:, [target.classes.index(name) for name in base.classes]] = decisions.scores
    rows = Predictions(
        target, actual, decided, scores, costs, reading.weights, ranks_only=not gives_chances(base.rules)
    ).take(np.flatnonzero(actual >= 0))
    return Outcomes(base, decisions, decided, rows if rows.row_weights.any() else None)


@contextmanager
def _readable_again(data: Data) -> Iterator[Data]:
    """The data as it is or, for a pipe, a temporary copy."""
    if not isinstance(data, str | os.PathLike) or not (data == "-" or Path(data).is_fifo()):
        yield data
        return
    with ExitStack() as stack:
        copy = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kb-")), "piped input")
        pipe = sys.stdin.buffer if data == "-" else stack.enter_context(Path(data).open("rb"))
        with copy.open("wb") as file:
            shutil.copyfileobj(pipe, file)
        yield copy


def _read_for_both(
    old: RuleSet, new: RuleSet, data: Data, options: ReadOptions, weight: Weight
) -> tuple[BoundTable, BoundTable]:
    """Reads the data for each side. One reading serves both, unless they declare a column differently."""
    assert new.target
    declared = {
        (replace(each, usually=()), each.tested) for each in old.used_attributes + new.used_attributes
    }
    attributes = {each.name: each for each in old.used_attributes + new.used_attributes}
    with open_source(data, options, list(attributes)) as source:
        has_classes = bool(source.lookup.alike(new.target.name))

    def read(rules: RuleSet, wanted: Iterable[Attribute]) -> BoundTable:
        return read_table(data, list(wanted), rules.target if has_classes else None, options, weight=weight)

    if old.target == new.target and len(declared) == len(attributes):
        reading = read(new, attributes.values())
        return reading, reading
    return read(old, old.used_attributes), read(new, new.used_attributes)


def _recoded(codes: Codes, base: KnowledgeBase, target: Target) -> Codes:
    """Indices of the base's classes as indices of the target's, with -1 for no class."""
    places = np.array([*map(target.classes.index, base.classes), -1], np.int32)
    return places[np.maximum(codes, -1)]
