"""Builds tiers of risk: a list that minimises log loss plus a price for each condition.

No rule may ever conclude a rare class, and yet its chance can differ tenfold from one tier to the next.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kb.engine.jit import kernel
from kb.engine.lanes import LANES, trailing_zeros
from kb.engine.table import Array, Examples, Floats
from kb.learners.method import Monitor
from kb.learners.search.bins import Binned, Conjunction
from kb.learners.search.conjunctions import ConjunctionSearch, Goal, complexity_of, without

_DEPTH, _BEAM_WIDTH = 3, 3
"""Longer rules make tiers too small for their chances to hold on new rows."""
_SMOOTHING = 3.0
"""Added to a candidate's curvature in the search, so that those with few rows gain less."""
_PRIOR_ROWS = 2.0
"""Each tier's chances are drawn towards the class shares, as if by this many more rows."""
_PRICE, _LEAST_PRICE_SHARE = 1.5, 0.002
"""The log loss that a condition must save, and the least share of the whole loss that this may be."""
_MULTIPLICITY = 0.5
"""A condition must also save this × the log of the number of tests that it was picked from."""
_SIGNIFICANCE = 2.5
"""The log likelihood ratio, after correction for multiple comparisons, at which rules are significant."""
_ERROR_COST = 0.3
"""What a row of another class adds to a tier's loss, so that decisions count as well as chances."""
_POOL = 40
"""The candidates that are kept from one step to the next."""
_SEARCHED_AGAIN = 2
"""How many tiers are searched for a rule in the place of one that is taken out."""
_LEAST_GAIN, _LEAST_CHANCE = 1e-6, 1e-12

Tiers = tuple[Conjunction, ...]


class _Trial(NamedTuple):
    objective: float
    tiers: Tiers


class TierBuilder:
    """Builds tiers by inserting, replacing, shortening and dropping rules for as long as that pays.

    With two classes, the chance of the rarer one falls from each tier to the next. That is easier to read,
    holds up better on new rows, and lets declared directions be obeyed.

    A `tally` is (..., classes + 1): the weight of each class in a tier, and last its number of rows.
    """

    def __init__(
        self,
        binned: Binned,
        examples: Examples,
        weights: Floats,
        penalty: float,
        depth: int,
        max_rules: int | None,
    ) -> None:
        self._binned, self._labels, self._class_count = binned, examples.labels, examples.class_count
        self._depth, self._max_rules = min(depth, _DEPTH), max_rules or examples.row_count
        # Unequal weights carry less evidence than as many equal ones.
        self._weights = weights / float(np.mean(weights**2))
        totals = np.bincount(self._labels, self._weights, self._class_count)
        self.shares = np.maximum(totals / totals.sum(), _LEAST_CHANCE)
        self._risk = int(totals.argmin()) if self._class_count == 2 else None
        self._sides = binned.sides_towards(self._risk == 1) if examples.is_directed else binned.any_side
        self._loss_without_rules = float(self._losses(self._tally_of(())).sum())
        self._multiplicity, self._log_columns = penalty * _MULTIPLICITY, np.log(max(len(binned.views), 1))
        price = penalty * max(_PRICE, _LEAST_PRICE_SHARE * self._loss_without_rules)
        self._price = float(price + self._multiplicity * self._log_columns)
        self._pool: dict[Conjunction, None] = {}
        self._suggested: dict[Conjunction, None] = {}
        self._found: dict[tuple[int, int], list[Conjunction]] = {}

    def skill(self, tiers: Tiers) -> float:
        """The share of the log loss that any list saves, once its conditions are paid for."""
        spent = float(self._losses(self._tally_of(tiers)).sum()) + sum(map(self._cost, tiers))
        return 1 - spent / max(self._loss_without_rules, _LEAST_GAIN)

    def is_significant(self, tiers: Tiers) -> bool:
        """Whether the first few rules save more log loss than the best of all such rules would in noise."""
        needed, start = _SIGNIFICANCE, self._losses(self._tally_of(()), 0).sum()
        for count, tests in enumerate(tiers, 1):
            _, log_choices = complexity_of(self._binned, tests)
            needed += self._log_columns * len(tests) + log_choices + np.log(self._class_count - 1)
            if start - self._losses(self._tally_of(tiers[:count]), 0).sum() > needed:
                return True
        return False

    def chances(self, tiers: Tiers) -> Floats:
        """Each class's chance in each tier, and last among the rows that are left: (tiers + 1, classes)."""
        return self._chances(self._tally_of(tiers))

    def build(self, suggested: Tiers, monitor: Monitor) -> Tiers:
        """The best tiers found. The `suggested` rules compete with those that the search finds."""
        self._suggested = dict.fromkeys(suggested)
        best = self._trial(())
        while True:
            monitor.progress("Finding tiers", len(best.tiers))
            enough = best.objective - _LEAST_GAIN
            if len(best.tiers) < self._max_rules:
                best = min(best, self._with_rule_added(best.tiers))
            if best.objective > enough:
                for index in reversed(range(len(best.tiers))):
                    best = min(best, self._with_rule_replaced(best.tiers, index))
                best = self._pruned(best)
            if best.objective > enough:
                return best.tiers

    def _pruned(self, best: _Trial) -> _Trial:
        while (
            simpler := min(map(self._trial, _simpler(best.tiers)), default=best)
        ).objective < best.objective:
            best = simpler
        return best

    def _with_rule_added(self, tiers: Tiers) -> _Trial:
        tier_of = self._tier_of(tiers)
        return self._with_best_rule(tiers, tier_of, self._candidates(tiers, tier_of, range(len(tiers) + 1)))

    def _with_rule_replaced(self, tiers: Tiers, index: int) -> _Trial:
        """Without a rule, its rows fall to later tiers. Only the tiers that get most of them are searched."""
        rest, own_rows = without(tiers, index), self._tier_of(tiers) == index
        tier_of = self._tier_of(rest)
        gained = np.bincount(tier_of[own_rows], minlength=len(tiers))
        changed = [
            tier for tier in (-gained).argsort(kind="stable")[:_SEARCHED_AGAIN].tolist() if gained[tier]
        ]
        return self._with_best_rule(rest, tier_of, [tiers[index], *self._candidates(rest, tier_of, changed)])

    def _with_best_rule(self, tiers: Tiers, tier_of: Array, found: Iterable[Conjunction]) -> _Trial:
        """Tries every candidate at every place in the list."""
        tally = self._tallies(tier_of, len(tiers), [()])[0]
        pool = list(self._pool | self._suggested | dict.fromkeys(found))
        if not pool:
            return self._trial(tiers)
        taken = self._tallies(tier_of, len(tiers), pool)
        # Arrays are (candidates, places). A rule takes its rows from the tiers from its place down.
        new, lessened = _sums_from(taken), tally - taken
        own = self._losses(tally)
        losses = own.cumsum() - own + self._losses(new) + _sums_from(self._losses(lessened))
        violations = self._violations(tally[:-1], tally[1:])
        losses[:, 2:] += violations.cumsum()[:-1]
        losses[:, 1:] += self._violations(tally[:-1], new[:, 1:])
        losses += self._violations(new, lessened)
        losses[:, :-1] += _sums_from(self._violations(lessened[:, :-1], lessened[:, 1:]))
        losses += np.array([[self._cost(tests)] for tests in pool]) + sum(map(self._cost, tiers))
        ranked = np.argsort(losses.min(axis=1), kind="stable")[:_POOL].tolist()
        self._pool = dict.fromkeys(pool[index] for index in ranked)
        place = int(losses[ranked[0]].argmin())
        return _Trial(float(losses[ranked[0], place]), (*tiers[:place], pool[ranked[0]], *tiers[place:]))

    def _candidates(self, tiers: Tiers, tier_of: Array, searched: Iterable[int]) -> Iterator[Conjunction]:
        """The rules that best split these tiers. One with the same rows as before is not searched again."""
        for tier in searched:
            rows = np.flatnonzero(tier_of == tier)
            if (key := (len(rows), int(rows.sum()))) not in self._found:
                totals = np.bincount(self._labels[rows], self._weights[rows], self._class_count).astype(float)
                self._found[key] = list(self._splits((*tiers, ())[tier], rows, totals))
            yield from self._found[key]

    def _splits(self, tests: Conjunction, rows: Array, totals: Floats) -> Iterator[Conjunction]:
        goal = Goal(True, self._price, _SMOOTHING, multiplicity=self._multiplicity)
        for label in range(self._class_count) if self._risk is None else [self._risk]:
            if 0 < totals[label] < totals.sum():
                pairs = np.empty((len(self._labels), 2))
                _fill_pairs(rows, self._labels, self._weights, label, totals[label] / totals.sum(), pairs)
                search = ConjunctionSearch(self._binned, pairs, rows, goal, self._sides)
                yield from (found.tests for found in search.best(self._depth, _BEAM_WIDTH))
                if 0 < len(tests) < self._depth:
                    yield from (found.tests for found in search.best(1, 1, tests))

    def _trial(self, tiers: Tiers) -> _Trial:
        tally = self._tally_of(tiers)
        loss = self._losses(tally).sum() + self._violations(tally[:-1], tally[1:]).sum()
        return _Trial(float(loss) + sum(map(self._cost, tiers)), tiers)

    def _cost(self, tests: Conjunction) -> float:
        conditions, log_choices = complexity_of(self._binned, tests)
        return self._price * conditions + self._multiplicity * log_choices

    def _tier_of(self, tiers: Tiers) -> Array:
        tier_of = np.empty(len(self._labels), np.int32)
        _find_first(np.array([self._binned.mask(tests) for tests in (*tiers, ())]), tier_of)
        return tier_of

    def _tally_of(self, tiers: Tiers) -> Floats:
        tally: Floats = self._tallies(self._tier_of(tiers), len(tiers), [()])[0]
        return tally

    def _tallies(self, tier_of: Array, rules: int, candidates: Sequence[Conjunction]) -> Floats:
        """What each candidate holds of each tier: (candidates, rules + 1, classes + 1)."""
        tallies = np.zeros((len(candidates), rules + 1, self._class_count + 1))
        for tests, tally in zip(candidates, tallies, strict=True):
            _add_to_tally(self._binned.mask(tests), tier_of, self._labels, self._weights, tally)
        return tallies

    def _chances(self, tally: Floats) -> Floats:
        smoothed = tally[..., :-1] + _PRIOR_ROWS * self.shares
        chances: Floats = smoothed / smoothed.sum(axis=-1, keepdims=True)
        return chances

    def _losses(self, tally: Floats, error_cost: float = _ERROR_COST) -> Floats:
        """A rule states only its own class's chance, so the others divide the rest as they do the table."""
        chances, totals, logs = self._chances(tally), tally[..., :-1], np.log(self.shares)
        top = chances.argmax(axis=-1)
        chance, right = chances.max(axis=-1), np.take_along_axis(totals, top[..., None], -1)[..., 0]
        rest = np.log(np.maximum(1 - chance, _LEAST_CHANCE) / np.maximum(1 - self.shares[top], _LEAST_CHANCE))
        of_others = (totals.sum(axis=-1) - right) * (error_cost - rest) - (totals * logs).sum(axis=-1)
        losses: Floats = of_others + right * (logs[top] - np.log(chance))
        return losses

    def _violations(self, upper: Floats, lower: Floats) -> Floats:
        """Infinite where a tier has too few rows, or no more risk than the one below it, and else 0."""
        fits = np.broadcast_to(upper[..., -1] >= max(self._binned.min_rows, 1), lower.shape[:-1])
        if self._risk is not None:
            fits = fits & (self._chances(upper)[..., self._risk] > self._chances(lower)[..., self._risk])
        return np.where(fits, 0.0, np.inf)


@kernel
def _find_first(masks: Array, first: Array) -> None:
    """Writes for each row the first of the packed `masks` that holds it."""
    for word in range(masks.shape[1]):
        seen = 0
        for index in range(len(masks)):
            new, seen = masks[index, word] & ~seen, seen | masks[index, word]
            while new:
                first[word * LANES + trailing_zeros(new)] = index
                new &= new - 1


@kernel
def _add_to_tally(mask: Array, tier_of: Array, labels: Array, weights: Floats, tally: Floats) -> None:
    last = tally.shape[1] - 1
    for word in range(len(mask)):
        left = mask[word]
        while left:
            row = np.uint64(word * LANES + trailing_zeros(left))
            tier = np.uint32(tier_of[row])
            tally[tier, np.uint32(labels[row])] += weights[row]
            tally[tier, last] += 1
            left &= left - 1


@kernel
def _fill_pairs(
    rows: Array, labels: Array, weights: Floats, label: int, chance: float, pairs: Floats
) -> None:
    """Writes the log loss's negative gradient and curvature for `rows`, which all have this chance."""
    for row in rows:
        pairs[row, 0] = weights[row] * ((labels[row] == label) - chance)
        pairs[row, 1] = weights[row] * (chance * (1 - chance))


def _sums_from(values: Floats) -> Floats:
    """The sums along the second axis, from each place to the end."""
    return values[:, ::-1].cumsum(axis=1)[:, ::-1]


def _simpler(tiers: Tiers) -> Iterator[Tiers]:
    for index, tests in enumerate(tiers):
        yield without(tiers, index)
        for place in range(len(tests) if len(tests) > 1 else 0):
            yield (*tiers[:index], without(tests, place), *tiers[index + 1 :])
