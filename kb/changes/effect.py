"""What a change of rules does to the rows of a table."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from kb.base import KnowledgeBase
from kb.changes.amount_effect import AmountEffect, compare_amounts, differ
from kb.changes.changed_rows import ChangedRows
from kb.changes.verdict import Contest, print_score
from kb.engine.engine import REFUSED, Decisions, Engine
from kb.engine.outcomes import Confusion, Predictions, decided_without_chances, gives_chances, judging_measure
from kb.engine.table import Array, Codes
from kb.explain.results import rule_labels, spelled_classes
from kb.grammar.messages import KbError, Note, option
from kb.grammar.model import Attribute, Decider, RuleSet, Target
from kb.tables.binding import BoundTable, read_table
from kb.tables.extras import Weight
from kb.tables.formats.opening import readable_again
from kb.tables.options import Data, ReadOptions
from kb.targets import as_main, focused, targets_in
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

    @cached_property
    def _spelled(self) -> tuple[Codes, list[str]]:
        return spelled_classes(self.base.target, self.decisions)

    def decision(self, row: int) -> str | None:
        """The row's class, or all the classes that an `all` stage gave it."""
        codes, texts = self._spelled
        return texts[codes[row]] if codes[row] >= 0 else None

    @cached_property
    def _labels(self) -> dict[int, str]:
        return rule_labels(self.base.rules.main)

    def rule(self, row: int) -> str | None:
        return self._labels.get(int(self.decisions.rule[row]))


@dataclass(frozen=True, eq=False)
class Effect(ChangedRows):
    """What a change does to the classes of a table. `actual` indexes `classes`, with -1 for no class."""

    before: Outcomes
    after: Outcomes
    classes: tuple[str, ...]
    actual: Codes

    @property
    def target(self) -> Target:
        return self.after.base.target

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
    def _judging(self) -> Contest | None:
        return self.contests[0] if self.contests else None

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
            return side.decision(row - 1) or side.rule(row - 1) or "undecided"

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
                    "before": self.before.decision(row - 1),
                    "after": self.after.decision(row - 1),
                    "rule_before": self.before.rule(row - 1),
                    "rule_after": self.after.rule(row - 1),
                }


def _costs(before: KnowledgeBase, after: KnowledgeBase) -> Mapping[str, float]:
    """Both sides are judged at the later side's costs or, if it has none, at the earlier one's."""
    return after.record.costs_for(after.rules) or before.record.costs_for(before.rules)


def measure_effect(
    before: KnowledgeBase,
    after: KnowledgeBase,
    data: Data,
    options: ReadOptions,
    weight: Weight = None,
    target: str | None = None,
) -> Effect | AmountEffect:
    """Judges one target, which is the later side's main one unless it is named."""
    wholes = before, after
    after = focused(after, target)
    name, earlier = after.target.name, {each.target.name: each.target for each in before.rules.deciders}
    if name not in earlier or (earlier[name].kind, earlier[name].cuts) != (
        after.target.kind,
        after.target.cuts,
    ):
        fault = f"{before.reference} and {after.reference} have different targets"
        raise KbError("targets-differ", fault + "; leave out " + option("data"))
    before = focused(before, name)
    with readable_again(data) as source:
        readings = _read_for_both(wholes[0].rules, wholes[1].rules, name, source, options, weight)
    old, new = (_by_target(base, reading) for base, reading in zip(wholes, readings, strict=True))
    changed = {each: _changed_rows(*old[each], *new[each]) for each in new if each in old}
    counts = {each: int(rows.sum()) for each, rows in changed.items()}
    is_training_data = any(base.record.was_trained_on(readings[0].fingerprint) for base in (before, after))
    notes = [note for each in readings for note in each.notes if note.code != "rows-without-target"]
    effect: Effect | AmountEffect
    if after.target.kind == "amount":
        reading = readings[1]
        actual = np.full(reading.table.row_count, np.nan) if reading.labels is None else reading.labels
        effect = compare_amounts([old[name], new[name]], np.asarray(actual, float), reading.weights)
        cause = f"no row has an amount of {shown(name)}"
    else:
        effect = _compare_classes((before, after), readings, (old[name][1], new[name][1]), changed[name])
        cause = f"no row has a class of {shown(name)} that the rules know"
    if effect.after.predictions is None:
        notes.append(Note("no-classes", f"{cause}, so the changes are listed and not judged"))
    return replace(
        effect, is_training_data=is_training_data, notes=tuple(dict.fromkeys(notes)), changed_by_target=counts
    )


def _by_target(base: KnowledgeBase, reading: BoundTable) -> dict[str, tuple[Decider, Decisions]]:
    found = Engine(base.rules).infer(reading.table, scores=True)
    return {
        each.target.name: (each, found.others.get(each.target.name, found)) for each in base.rules.deciders
    }


def _changed_rows(before: Decider, old: Decisions, after: Decider, new: Decisions) -> Array:
    if before.target.kind != after.target.kind:
        return np.ones(len(new.classes), bool)
    if after.target.kind == "amount":
        return differ(old, new)
    (was, old_texts), (now, new_texts) = (
        spelled_classes(before.target, old),
        spelled_classes(after.target, new),
    )
    place = {text: index for index, text in enumerate([*old_texts, *new_texts])}
    was, now = (
        np.array([*map(place.get, texts), -1])[codes] for codes, texts in ((was, old_texts), (now, new_texts))
    )
    changed: Array = (was != now) | ((old.rule == REFUSED) != (new.rule == REFUSED))
    return changed


def _compare_classes(
    bases: tuple[KnowledgeBase, KnowledgeBase],
    readings: tuple[BoundTable, BoundTable],
    decisions: tuple[Decisions, Decisions],
    changed: Array,
) -> Effect:
    before, after = bases
    target = Target(after.target.name, tuple(dict.fromkeys(after.classes + before.classes)))
    actual = np.full(readings[0].table.row_count, -1, np.int32)
    for base, reading in zip(bases, readings, strict=True):
        if reading.labels is not None:
            actual = np.where(reading.labels >= 0, _recoded(reading.labels, base, target), actual)
    old, new = (
        _outcomes(base, reading, own, target, actual, _costs(before, after))
        for base, reading, own in zip(bases, readings, decisions, strict=True)
    )
    judged, was_right, is_right = actual >= 0, old.classes == actual, new.classes == actual
    groups = (
        judged & is_right & ~was_right,
        judged & was_right & ~is_right,
        judged & (is_right == was_right),
        ~judged,
    )
    fixed, broken, other, unjudged = ((np.flatnonzero(changed & group) + 1).tolist() for group in groups)
    return Effect(fixed, broken, other, unjudged, old, new, target.classes, actual)


def _outcomes(
    base: KnowledgeBase,
    reading: BoundTable,
    decisions: Decisions,
    target: Target,
    actual: Codes,
    costs: Mapping[str, float],
) -> Outcomes:
    decided = _recoded(decisions.classes, base, target)
    scores = np.zeros((len(actual), len(target.classes)))
    scores[:, [target.classes.index(name) for name in base.classes]] = decisions.scores
    ranks_only = not gives_chances(base.rules) or bool(decided_without_chances(base.rules, decisions).any())
    rows = Predictions(target, actual, decided, scores, costs, reading.weights, ranks_only=ranks_only)
    rows = rows.take(np.flatnonzero(actual >= 0))
    return Outcomes(base, decisions, decided, rows if rows.row_weights.any() else None)


def _read_for_both(
    old: RuleSet, new: RuleSet, name: str, data: Data, options: ReadOptions, weight: Weight
) -> tuple[BoundTable, BoundTable]:
    """Reads the data for each side. One reading serves both, unless they declare a column differently."""
    old, new = as_main(old, name), as_main(new, name)
    declared = {
        (replace(each, usually=()), each.tested) for each in old.used_attributes + new.used_attributes
    }
    attributes = {each.name: each for each in old.used_attributes + new.used_attributes}
    has_classes = name in targets_in(data, new, options)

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
