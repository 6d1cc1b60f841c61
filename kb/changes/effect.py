"""What a change of rules does to the rows of a table, and whether that could be chance."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from kb.base import KnowledgeBase
from kb.engine.engine import REFUSED, Decisions, Engine
from kb.engine.outcomes import (
    MEASURES,
    OutcomeKind,
    Predictions,
    amount_text,
    gives_chances,
    kind_of,
    print_score,
)
from kb.engine.outcomes.kind import RowComparison, Side, plain_values
from kb.engine.outcomes.summaries import class_of_interest
from kb.engine.table import Array, Examples
from kb.evaluation.cutoffs import SwapSet, find_swap_set
from kb.evaluation.labelled import targets_in
from kb.explain.results import rule_labels
from kb.grammar.messages import KbError, Note, option
from kb.grammar.model import Attribute, RuleSet, Target
from kb.tables.binding import BoundTable, read_table
from kb.tables.extras import Weight
from kb.tables.formats.opening import readable_again
from kb.tables.options import Data, ReadOptions
from kb.wording import counted, percent, shown

SIGNIFICANCE_LEVEL = 0.05
_ROUNDING = 1e-7  # A row's score that moves by less has moved only by rounding.


@dataclass(frozen=True, eq=False)
class PairedTest:
    """Two sides, paired row by row under one of the `MEASURES`."""

    measure: str
    before: Predictions
    after: Predictions

    @cached_property
    def gains(self) -> Array:
        """How much better the later side does on each row where the two differ, times the row's weight."""
        measure = MEASURES[self.measure]
        assert measure.by_row
        old, new = (measure.by_row(side).astype(float) for side in (self.before, self.after))
        # An amount's errors are scaled, so that what counts as rounding does not depend on its units.
        rises = (new - old) / (((new + old).mean() or 1) if measure.has_units else 1)
        gains = rises * self.after.row_weights * (1 if measure.higher_is_better else -1)
        differing: Array = gains[(abs(rises) > _ROUNDING) & (gains != 0)]
        return differing

    @property
    def gain(self) -> float:
        total = float(self.gains.sum())
        return total if abs(total) > _ROUNDING * abs(self.gains).sum() else 0.0

    @property
    def p_value(self) -> float:
        """How often the gap would be this wide, if each row's gain were as likely to be a loss.

        Where all gains have one size this is McNemar's exact test. Otherwise their sum is taken as normal.
        """
        if not self.gain:
            return 1.0
        sizes = abs(self.gains)
        if sizes.min() == sizes.max():
            return _sign_test(int((self.gains > 0).sum()), len(sizes))
        return math.erfc(max(abs(self.gain) - sizes.min(), 0) / math.sqrt(2 * (sizes**2).sum()))

    def sentence(self, with_chance: bool) -> str:
        """How the measure moves and, if wanted, whether that could be chance."""
        heading = MEASURES[self.measure].heading
        subject = "The cost" if self.measure == "cost" else heading[0].upper() + heading[1:]
        if not self.gain:
            return f"{subject} is the same."
        old, new = (MEASURES[self.measure].of(side) or 0 for side in (self.before, self.after))
        judgement = "better" if self.gain > 0 else "worse"
        if self.measure == "cost":
            change = f"{'falls' if self.gain > 0 else 'rises'} by {print_score('cost', abs(self.gain))}"
        elif self.measure == "accuracy" and self.after.weights is None:
            change = f"is {counted(round(abs(self.gain)), 'row')} {judgement}"
        else:
            change = (
                f"is {judgement}, from {print_score(self.measure, old)} to {print_score(self.measure, new)}"
            )
        return f"{subject} {change}" + (f", {_chance(self.p_value)}." if with_chance else ".")


def _sign_test(heads: int, count: int) -> float:
    """How often a fair coin would split this many throws at least this unevenly."""
    log_all = math.lgamma(count + 1) - count * math.log(2)
    tail = range(min(heads, count - heads) + 1)
    logs = (log_all - math.lgamma(each + 1) - math.lgamma(count - each + 1) for each in tail)
    return min(1.0, 2 * math.fsum(map(math.exp, logs)))


def _chance(p_value: float) -> str:
    judgement = "is unlikely to be chance" if p_value < SIGNIFICANCE_LEVEL else "could well be chance"
    often = (
        "under 1%" if p_value < 0.01 else "nearly all" if p_value > 0.99 else f"about {percent(p_value, 0)}"
    )
    return f"which {judgement}: between equally good rules, such a gap shows up {often} of the time"


@dataclass(frozen=True, eq=False)
class Effect(RowComparison):
    """What a change does to one target. Both sides are judged at the same `costs`.

    `changed_by_target` counts the changed rows of every target that both sides have.
    """

    costs: Mapping[str, float]
    is_training_data: bool
    notes: tuple[Note, ...]
    changed_by_target: Mapping[str, int]

    @property
    def target(self) -> Target:
        return self.after.examples.target

    @property
    def kind(self) -> OutcomeKind:
        return kind_of(self.target)

    @cached_property
    def tests(self) -> list[PairedTest]:
        """One for each measure of the verdict, the judging one first. There are none without outcomes."""
        old, new = self.before.predictions, self.after.predictions
        if old is None or new is None:
            return []
        test = cache(lambda measure: PairedTest(measure, old, new))
        return list(map(test, self.kind.verdict_measures(self, lambda measure: test(measure).gain)))

    @property
    def measure(self) -> str | None:
        """The measure that judges: `cost`, `log_loss`, `accuracy` or `rmse`. None if no outcome is known."""
        return self.tests[0].measure if self.tests else None

    @property
    def better(self) -> str | None:
        """The side that the judging measure favours, `before` or `after`, if either."""
        if not (self.tests and self.tests[0].gain):
            return None
        return "after" if self.tests[0].gain > 0 else "before"

    @property
    def p_value(self) -> float | None:
        """How often equally good rules would differ this much in the judging measure."""
        return self.tests[0].p_value if self.tests else None

    @cached_property
    def swap_set(self) -> SwapSet | None:
        """Who changes sides at an equal rate. It needs two classes, outcomes, and chances afterwards."""
        old, new = self.before.predictions, self.after.predictions
        if not (old and new and len(new.target.classes) == 2 and gives_chances(self.after.rules)):
            return None
        name = class_of_interest(new.confusion.class_totals, self.costs)
        if not (gives_chances(self.before.rules) or 0 < old.confusion.decided_share(name) < 1):
            return None
        return find_swap_set(old, new, name, np.flatnonzero(np.not_equal(self.actual, np.array(None))))

    @cached_property
    def totals(self) -> tuple[float, float] | None:
        """The weighted sum of each side's amounts, where a row without one adds nothing."""
        if self.target.classes or self.target.is_date:
            return None
        weights = self.after.examples.weights
        old, new = (
            side.results if weights is None else side.results * weights for side in (self.before, self.after)
        )
        return float(np.nansum(old)), float(np.nansum(new))

    @property
    def heading(self) -> str:
        words = self.kind.words
        # Most counts and costs lie below their mean, so a lower tariff comes closer even if it is wrong.
        if not self.tests or self.measure == "deviance":
            return f"On {counted(len(self.actual), 'row')}: {self.changed_count:,} {words.changed}"
        rows = counted(len(self.tests[0].after.outcomes), "row")
        return f"On {rows}: {len(self.fixed):,} {words.better}, {len(self.broken):,} {words.counted_worse}"

    @property
    def verdict(self) -> str:
        """Whether the change helped, and whether that could be chance, in plain words."""
        tests = [each for each in self.tests if each.gain or self.changed_count]
        sentences = [] if self.changed_count else [f"No {self.kind.words.result} changes."]
        sentences += (each.sentence(with_chance=each is tests[0]) for each in tests)
        sentences += self.kind.remarks(self, self.measure, self.better)
        if self.totals and self.changed_count:
            sentences.append(_total_change(*self.totals))
        return "\n".join(sentences)

    def rows(self, most: int | None = None) -> Iterator[dict[str, Any]]:
        """A record for each row whose result changed: the broken ones, the fixed ones, then the rest.

        With `most`, there are only so many of each.
        """
        words = self.kind.words
        groups = {
            words.worse: self.broken,
            words.better: self.fixed,
            "neither": self.other,
            "changed": self.unjudged,
        }
        results = {"actual": self.actual, "before": self.before.results, "after": self.after.results}
        for effect, rows in groups.items():
            for row in rows[:most]:
                yield {
                    "row": row,
                    "effect": effect,
                    **plain_values(results, row - 1),
                    "rule_before": self.before.rule(row - 1),
                    "rule_after": self.after.rule(row - 1),
                }


def _total_change(old: float, new: float) -> str:
    if math.isclose(old, new):
        return f"The total stays at {amount_text(new)}."
    change = f"{'rises' if new > old else 'falls'} by {amount_text(abs(new - old))}"
    share = f" ({percent(abs(new - old) / old)})" if old > 0 else ""
    return f"The total {change}{share}, from {amount_text(old)} to {amount_text(new)}."


def measure_effect(
    before: KnowledgeBase,
    after: KnowledgeBase,
    data: Data,
    options: ReadOptions,
    weight: Weight = None,
    target: str | None = None,
) -> Effect:
    """Judges one target, which is the later side's main one unless it is named."""
    name = _shared_target(before, after, target)
    with readable_again(data) as source:
        readings = _read_for_both(
            before.rules.with_main(name), after.rules.with_main(name), source, options, weight
        )
    return effect_on_rows(before, after, readings, target)


def _shared_target(before: KnowledgeBase, after: KnowledgeBase, target: str | None) -> str:
    own, earlier = after.only(target).target, (each.target for each in before.rules.deciders)
    if not any((each.name, each.kind, each.cuts) == (own.name, own.kind, own.cuts) for each in earlier):
        fault = f"{before.reference} and {after.reference} have different targets"
        raise KbError("targets-differ", fault + "; leave out " + option("data"))
    return own.name


def effect_on_rows(
    before: KnowledgeBase,
    after: KnowledgeBase,
    readings: tuple[BoundTable, BoundTable],
    target: str | None = None,
) -> Effect:
    """As `measure_effect`, for a table that is already read for each side. One reading may serve both."""
    name = _shared_target(before, after, target)
    earlier, later = before.only(name), after.only(target)
    kind = kind_of(later.target)
    old, new = _by_target(before.rules, readings[0]), _by_target(after.rules, readings[1])
    changed = {each: _changed_rows(*old[each], *new[each]) for each in new if each in old}
    costs = later.record.costs_for(later.rules) or earlier.record.costs_for(earlier.rules)
    sides = _side(earlier, old[name][1], readings[0]), _side(later, new[name][1], readings[1])
    rows = kind.compare(*sides, changed[name], costs)
    notes = [note for each in readings for note in each.notes if note.code != "rows-without-target"]
    if rows.after.predictions is None:
        cause = (
            f"no row has {kind.words.one} of {shown(name)}{' that the rules know' if later.classes else ''}"
        )
        notes.append(Note("no-classes", f"{cause}, so the changes are listed and not judged"))
    return Effect(
        **vars(rows),
        costs=costs,
        is_training_data=any(
            base.record.was_trained_on(readings[0].fingerprint) for base in (earlier, later)
        ),
        notes=tuple(dict.fromkeys(notes)),
        changed_by_target={each: int(mask.sum()) for each, mask in changed.items()},
    )


def _read_for_both(
    old: RuleSet, new: RuleSet, data: Data, options: ReadOptions, weight: Weight
) -> tuple[BoundTable, BoundTable]:
    """Reads the data for each side. One reading serves both, unless they declare a column differently."""
    declared = {
        (replace(each, usually=()), each.tested) for each in old.used_attributes + new.used_attributes
    }
    attributes = {each.name: each for each in old.used_attributes + new.used_attributes}
    has_target = new.main.target.name in targets_in(data, new, options)

    def read(rules: RuleSet, wanted: Iterable[Attribute]) -> BoundTable:
        return read_table(data, list(wanted), rules.target if has_target else None, options, weight=weight)

    if old.target == new.target and len(declared) == len(attributes):
        reading = read(new, attributes.values())
        return reading, reading
    return read(old, old.used_attributes), read(new, new.used_attributes)


def _by_target(rules: RuleSet, reading: BoundTable) -> dict[str, tuple[Target, Decisions]]:
    found = Engine(rules).infer(reading.table, scores=True)
    targets = (each.target for each in rules.deciders)
    return {each.name: (each, found.others.get(each.name, found)) for each in targets}


def _changed_rows(before: Target, old: Decisions, after: Target, new: Decisions) -> Array:
    """A mask of the rows whose result changes, or that only one side refuses."""
    if before.kind != after.kind:
        return np.ones(len(new.classes), bool)
    kind = kind_of(after)
    changed = kind.differ(kind.results(before, old), kind.results(after, new))
    changed |= (old.rule == REFUSED) != (new.rule == REFUSED)
    return changed


def _side(base: KnowledgeBase, decisions: Decisions, reading: BoundTable) -> Side:
    labels = reading.labels
    if labels is None:
        labels = np.full(reading.table.row_count, kind_of(base.target).no_outcome)
    examples = Examples(reading.table, base.target, labels, reading.weights)
    return Side(base.rules, decisions, examples, rule_labels(base.rules.main))
