"""Says what each rule is worth on a table: what would be decided otherwise without it."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from kb.engine.engine import REFUSED
from kb.engine.outcomes import kind_of
from kb.engine.outcomes.rates import poisson_deviances
from kb.engine.outcomes.summaries import class_of_interest, share
from kb.engine.table import Array, Floats, Table
from kb.evaluation.labelled import Labelled, RowRoles, choose_decision, read_costs, read_rows, targets_in
from kb.evaluation.removal import Removal, Surveyed
from kb.evaluation.subgroups import periods_of
from kb.grammar.messages import Note
from kb.grammar.model import RuleSet, Target, multiplies
from kb.record import Record
from kb.tables.extras import Weight
from kb.tables.formats.opening import readable_again
from kb.tables.options import DEFAULTS, Data, ReadOptions
from kb.wording import counted, shown

MOST_RULES_FOR_OVERLAPS = 1_000
"""Overlaps compare every rule with every other, which takes too long for more."""


@dataclass(frozen=True)
class RuleCounts:
    """The rows that a rule `holds` for and that it `decides`, or their total value.

    It `changes` the rows that would get another result without it. Of those it `fixes` the ones that would
    be wrong or further off, and `breaks` the ones that would be right or closer. These two need outcomes.
    """

    holds: float
    decides: float
    changes: float
    fixes: float | None
    breaks: float | None


@dataclass(frozen=True)
class RuleWorth(RuleCounts):
    """One rule's counts of rows, with the same in money as `value` and for each of the `periods`.

    `rate` is the share of its rows that are of the class of interest, and `lift` is that over the table's.
    It `overlaps` most with another rule, which holds for `shared` of its rows. It `saves` so much cost or,
    in a tariff, deviance. Rates, money and costs weigh the rows, and counts do not.
    """

    rule: str
    rate: float | None = None
    lift: float | None = None
    overlaps: str | None = None
    shared: int | None = None
    saves: float | None = None
    value: RuleCounts | None = None
    periods: Mapping[str, RuleCounts] = field(default_factory=dict)


@dataclass(frozen=True)
class Worth:
    """What the rules of one decision are worth, in file order.

    The `retirable` rules can all be deleted together, and no row of this table changes. `base_rate` is the
    share of all rows that are of the `class_of_interest`. `value` names the column of money.
    """

    target: Target
    row_count: int
    rules: tuple[RuleWorth, ...]
    retirable: tuple[str, ...]
    class_of_interest: str | None = None
    base_rate: float | None = None
    value: str | None = None
    is_training_data: bool = False
    notes: tuple[Note, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        return {
            "target": self.target.name,
            "rows": self.row_count,
            "class_of_interest": self.class_of_interest,
            "base_rate": self.base_rate,
            "value": self.value,
            "training_data": self.is_training_data,
            "rules": [{"rule": each.rule} | asdict(each) for each in self.rules],
            "retirable": list(self.retirable),
        }


def worth(
    rules: RuleSet,
    record: Record,
    data: Data,
    costs: Mapping[Any, float] | None = None,
    options: ReadOptions = DEFAULTS,
    *,
    target: str | None = None,
    weight: Weight = None,
    time: str | None = None,
    value: str | None = None,
) -> Worth:
    """Reads `data` and audits the rules on it. It needs the target's column only for `time` and `weight`."""
    rules = choose_decision(rules, target).only()
    prices = read_costs(costs or {}, rules.main.target)
    with readable_again(data) as source:
        has_outcomes = (
            weight is not None or time or rules.main.target.name in targets_in(source, rules, options)
        )
        also = [] if time is None else [str(time)]
        roles = RowRoles(weight, time=time)
        rows = read_rows(rules, source, options, roles, also, value=value, has_outcomes=bool(has_outcomes))
    return worth_of_rows(rules, record, rows, prices, time)


def worth_of_rows(
    rules: RuleSet,
    record: Record,
    rows: Labelled,
    costs: Mapping[str, float] | None = None,
    time: str | None = None,
) -> Worth:
    """Audits the main decision on rows that are already read. `time` names the column of their times."""
    target, record = rules.main.target, record.about(rules)
    periods = {} if rows.times is None else dict(periods_of(rows.times, rows.table[str(time)]))
    audit = _Audit(rules, rows, costs or record.costs_for(rules), list(periods.values()))
    has_outcomes, labels = audit.is_known.any(), [rule.label for rule in rules.rules]

    def counts(sums: Array, number: int) -> RuleCounts:
        counted = RuleCounts(*sums[:, number].tolist())
        return counted if has_outcomes else replace(counted, fixes=None, breaks=None)

    by_rows = audit.sums[: 1 + len(periods)].astype(np.int64)
    found = []
    for number, (label, (other, shared)) in enumerate(zip(labels, audit.overlaps(), strict=True)):
        rate = share(*audit.held[:, number].tolist()) if audit.watched else None
        by_period = zip(periods, by_rows[1:], strict=True)
        found.append(
            RuleWorth(
                **vars(counts(by_rows[0], number)),
                rule=label,
                rate=rate,
                lift=None if rate is None else share(rate, audit.base_rate or 0),
                overlaps=None if other is None else labels[other],
                shared=shared,
                saves=audit.saved.item(number) if (audit.costs or audit.is_tariff) and has_outcomes else None,
                value=counts(audit.sums[-1], number) if rows.value else None,
                periods={name: counts(sums, number) for name, sums in by_period},
            )
        )
    is_training_data = record.was_trained_on(rows.fingerprint)
    return Worth(
        target,
        rows.table.row_count,
        tuple(found),
        tuple(labels[number] for number in audit.retirable()),
        audit.watched,
        audit.base_rate,
        rows.value.name if rows.value else None,
        is_training_data,
        (*rows.notes, *_notes(audit, is_training_data)),
    )


class _Audit:
    """Sums what every rule does, a block of rows at a time.

    `sums` is (amounts, the five counts, rules). What is summed is the rows, then those of each period, and
    last any money. `held` has the weight of each rule's rows in the `watched` class, and of all its rows.
    """

    def __init__(
        self, rules: RuleSet, rows: Labelled, costs: Mapping[str, float], periods: list[Array]
    ) -> None:
        self.rules, self.costs, self._rows, self._removal = rules, costs, rows, Removal(rules)
        count, row_count, labels = len(rules.rules), rows.table.row_count, rows.labels
        self.is_known = kind_of(rules.main.target).is_known(labels)
        self.is_tariff = multiplies(rules) and bool((labels >= 0).all())
        self._weights = np.ones(row_count, bool) if rows.weights is None else rows.weights
        self._amounts: list[Array] = [np.ones(row_count, bool)]
        self._amounts += [np.bincount(each, minlength=row_count) > 0 for each in periods]
        if rows.money is not None:
            self._amounts.append(rows.money)
        self.watched = self.base_rate = None
        self._rate_parts: list[Array] = []
        if rules.classes and self.is_known.any():
            totals = np.bincount(labels[self.is_known], self._weights[self.is_known], len(rules.classes))
            self.watched = class_of_interest(dict(zip(rules.classes, totals.tolist(), strict=True)), costs)
            is_watched = labels == rules.classes.index(self.watched)
            self._rate_parts = [self._weights * is_watched, self._weights]
            self.base_rate = float(self._rate_parts[0].sum() / self._weights.sum())
        self.sums = np.zeros((len(self._amounts), 5, count))
        self.held, self.saved, self.refused = np.zeros((2, count)), np.zeros(count), 0
        self._shared = np.zeros((count, count), np.int64) if count <= MOST_RULES_FOR_OVERLAPS else None
        results = [self._add(block, survey) for block, survey in self._removal.surveys(rows.table)]
        self._results = np.concatenate(results, axis=1) if results else np.empty((1, 0))

    def _add(self, block: slice, survey: Surveyed) -> Floats:
        """Adds a block's figures, and returns its results."""
        count, bits = len(self.rules.rules), _packed(survey.holds)

        def held(amounts: Array) -> Array:
            if amounts.dtype == bool:
                return np.asarray(np.bitwise_count(bits & _packed(amounts[None, block])).sum(axis=1))
            return np.asarray(np.einsum("ij,j", survey.holds, amounts[block]))

        decided = np.flatnonzero(survey.rule >= 0)
        for sums, amounts in zip(self.sums, self._amounts, strict=True):
            sums[0] += held(amounts)
            sums[1] += np.bincount(survey.rule[decided], amounts[block][decided], count)
        for total, amounts in zip(self.held, self._rate_parts, strict=False):
            total += held(amounts)
        if self._shared is not None:
            _add_overlaps(bits, self._shared)
        self.refused += int(np.count_nonzero(survey.rule == REFUSED))
        self._add_changes(block, survey)
        return survey.results.copy()

    def _add_changes(self, block: slice, survey: Surveyed) -> None:
        count, labels, is_known = len(self.rules.rules), self._rows.labels[block], self.is_known[block]
        errors = self._errors(survey.results, labels)
        prices = np.array([self.costs.get(name, 1.0) for name in self.rules.classes])
        for rules, rows, results in self._removal.removals(survey):
            changed = np.flatnonzero(self._removal.differ(survey.results[:, rows], results))
            rules, rows = rules[changed], rows[changed]
            own, without = errors[rows], self._errors(results[:, changed], labels[rows])
            effects = np.where(is_known[rows], (own < without) + 2 * (own > without), 0)
            cells = effects * count + rules
            for sums, amounts in zip(self.sums, self._amounts, strict=True):
                by_effect = np.bincount(cells, amounts[block][rows], 3 * count).reshape(3, count)
                sums[2] += by_effect.sum(axis=0)
                sums[3:] += by_effect[1:]
            if self.costs:
                stakes = prices[labels[rows].clip(0)] * self._weights[block][rows]
                _, fixed, broken = np.bincount(cells, stakes, 3 * count).reshape(3, count)
                self.saved += fixed - broken
            elif self.is_tariff:
                amounts, mean = labels[rows], float(self._rows.labels.mean())
                sides = survey.results[0, rows], results[0, changed]
                own, without = (
                    poisson_deviances(amounts, np.nan_to_num(each, nan=mean), mean) for each in sides
                )
                self.saved += np.bincount(rules, (without - own) * self._weights[block][rows], count)

    def _errors(self, results: Floats, labels: Array) -> Array:
        """How wrong each result is. Any amount is better than none, and a list must have the true class."""
        if not self.rules.classes:
            errors = np.fmin(abs(results[0] - labels), np.inf)
        elif any(stage.traits.lists_classes and stage.rules for stage in self.rules.stages):
            errors = results[labels.clip(0), np.arange(len(labels))] == 0
        else:
            errors = results[0] != labels
        return np.asarray(errors)

    def overlaps(self) -> list[tuple[int | None, int | None]]:
        """For each rule, the one that holds for most of its rows, and for how many. `always` is no rival."""
        if self._shared is None:
            return [(None, None)] * len(self.rules.rules)
        is_tested = np.array([rule.condition is not None for rule in self.rules.rules], bool)
        shared = np.where(is_tested & is_tested[:, None], self._shared + self._shared.T, 0)
        return [(int(own.argmax()) if own.any() else None, int(own.max())) for own in shared]

    def retirable(self) -> list[int]:
        """Rules that change nothing alone may cover for each other, so some of those are put back."""
        retired, table = np.flatnonzero(self.sums[0, 2] == 0).tolist(), self._rows.table
        while retired:
            results = self._removal.results_without(set(retired), table)
            if not len(changed := np.flatnonzero(self._removal.differ(self._results, results))):
                break
            sample = changed[:: 1 + len(changed) // self._removal.block_size]
            needed = self._needed(retired, table.take(sample)) or set(retired[: (len(retired) + 1) // 2])
            retired = [number for number in retired if number not in needed]
        return retired

    def _needed(self, retired: list[int], changed: Table) -> set[int]:
        """A few of the retired rules that between them count for these rows, by greedy covering."""
        survey, rules = self._removal.survey(changed), self.rules
        counts = self._removal.counting(survey)[retired] | (np.array(retired)[:, None] == survey.rule)
        conclusions = np.unique([rule.conclusion for rule in rules.rules], return_inverse=True)[1]
        agrees = counts & (conclusions[retired, None] == conclusions[survey.rule.clip(0)])
        counts = np.where(agrees.any(axis=0), agrees, counts)
        needed, sizes = set(), counts.sum(axis=1)
        while sizes.any():
            best = int(sizes.argmax())
            needed.add(retired[best])
            covered = np.flatnonzero(counts[best])
            sizes -= counts[:, covered].sum(axis=1)
            counts[:, covered] = False
        return needed


def _packed(flags: Array) -> Array:
    """Each line of flags as 64-bit words."""
    words = np.zeros((len(flags), -(-flags.shape[1] // 64)), np.uint64)
    words.view(np.uint8)[:, : -(-flags.shape[1] // 8)] = np.packbits(flags, axis=1)
    return words


def _add_overlaps(bits: Array, shared: Array) -> None:
    """Adds the rows that each rule shares with each earlier one. Most words of a narrow rule are empty."""
    by_word = np.ascontiguousarray(bits.T)
    for number, own in enumerate(bits):
        words = own.nonzero()[0]
        both = by_word[words, :number] & own[words, None]
        shared[number, :number] += np.bitwise_count(both).sum(axis=0, dtype=np.uint32)


def _notes(audit: _Audit, is_training_data: bool) -> Iterator[Note]:
    if not audit.is_known.any():
        lack = f"no row has an outcome for {shown(audit.rules.main.target.name)}"
        yield Note("no-classes", f"{lack}, so the changes are counted and not judged")
    if audit.refused:
        yield Note("rows-refused", f"Refused {counted(audit.refused, 'row')}, which no rule can change.")
    if len(audit.rules.rules) > MOST_RULES_FOR_OVERLAPS:
        yield Note("no-overlaps", f"overlaps are found only among up to {MOST_RULES_FOR_OVERLAPS:,} rules")
    if is_training_data:
        yield Note(
            "training-data", "this is the training data of these rules, so these figures flatter them."
        )
