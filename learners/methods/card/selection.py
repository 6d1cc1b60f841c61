"""Chooses a card's tests: adds, drops and swaps them while the log loss plus their price falls."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from kb.engine.jit import kernel
from kb.engine.table import Array, Column, Floats
from kb.learners.method import Monitor
from kb.learners.methods.card.points import RIDGE, Regression, TwoClassRows, regress
from kb.learners.search.bins import BINS, MISSING_BIN, Binned, CategoryBins, NumberBins

# Prices are in units of log loss.
_RULE_PRICE = 1.5
_LEAST_SHARE = 3e-4
"""A rule must also save this share of an empty card's loss, which keeps the card of a long table short."""
_REVERSAL_PRICE = 3.0
"""The extra price when an attribute's points change direction, or when one number gets its own rule."""
_CATEGORY_PRICE = 0.45
"""The price of each category past the second. On pure noise, the best split saves about 0.32 a category."""
_FIRST_ATTRIBUTE_PRICE = 3.3
"""With the log of the number of columns, this keeps even the best column of noise off an empty card."""
_ATTRIBUTE_DISCOUNT = 2.7
"""The price of a card's k-th attribute is lower by this × log k: many real effects make another likelier."""
_FEW_CATEGORIES, _LEAST_CATEGORY_ROWS = 15, 15
"""Among more categories than this, one needs so many rows to be named. Rarer ones would overfit."""
_TRIES = 4
"""The search ends when so many of the most promising changes have all failed."""
_LEAST_GAIN = 0.05


class BinTest(NamedTuple):
    """A test on a column, as the bins that pass. Those of a `step` are the lowest ones."""

    column: int
    kind: Literal["step", "group", "code", "blank"]
    bins: frozenset[int]


@dataclass(frozen=True, eq=False)
class CardFit:
    """Splits and their fit. The effect of split i is `fit.effects[i + 1]`. `cost` is loss plus price."""

    splits: tuple[BinTest, ...]
    fit: Regression
    cost: float


def named_categories(column: Column, view: NumberBins | CategoryBins) -> dict[str, int]:
    """The bin of each category that a rule may name. The others are too rare, and count as blanks."""
    if isinstance(view, NumberBins):
        return {}
    names = column.attribute.categories
    is_named = view.bin_of < view.size - view.has_rest
    if len(names) > _FEW_CATEGORIES and not column.attribute.ordered:
        is_named &= np.bincount(column.values + 1, minlength=len(names) + 1)[1:] >= _LEAST_CATEGORY_ROWS
    return {names[code]: int(view.bin_of[code]) for code in np.flatnonzero(is_named)}


class SplitSearch:
    """The search on one table.

    `directions` has 1 for each column whose higher values must gain points, -1 if they must lose, else 0.
    """

    def __init__(self, binned: Binned, outcomes: TwoClassRows, directions: Array, penalty: float) -> None:
        self._outcomes, self._directions, self._penalty = outcomes, directions, penalty
        self._empty = regress(outcomes, np.ones((1, len(outcomes.hits))))
        self._rule_price, count = max(_RULE_PRICE, _LEAST_SHARE * self._empty.loss), len(directions)
        self._cells = np.array(binned.by_column[:count], np.uint8)
        self._is_ordered = np.array(
            [not c.is_category or c.attribute.ordered for c in binned.columns[:count]]
        )
        self._is_code = np.zeros((count, BINS), bool)
        for column, view in enumerate(binned.views[:count]):
            if isinstance(view, CategoryBins):
                named = list(named_categories(binned.columns[column], view).values())
                self._cells[column, ~np.isin(self._cells[column], named)] = MISSING_BIN
            if isinstance(view, NumberBins) and not directions[column] and view.size > 2:
                self._is_code[column, list(view.codes)] = True
        self._sizes = np.array([np.bincount(cells, outcomes.weights, BINS) for cells in self._cells])
        self._is_filled = self._sizes[:, :MISSING_BIN] > 0
        self._known = np.maximum(self._sizes[:, :MISSING_BIN].sum(axis=1), np.finfo(float).tiny)
        levels = self._is_filled.sum(axis=1)
        self._group_prices = np.where(self._is_ordered, 0, _CATEGORY_PRICE * np.maximum(levels - 2, 0))
        self._has_blanks = (self._sizes[:, MISSING_BIN] > 0) & (levels > 0)
        self._usable = max(int(((levels > 1) | self._has_blanks).sum()), 1)

    def run(self, limit: int, monitor: Monitor) -> CardFit:
        """The best draft that it finds with at most `limit` splits, not counting those of blanks."""
        draft = CardFit((), self._empty, self._empty.loss)
        while True:
            monitor.progress("Choosing bands", len(draft.splits))
            trials = (self._changed(draft, *change) for change in self._changes(draft, limit))
            better = next((each for each in trials if each.cost < draft.cost - _LEAST_GAIN), None)
            if better is None:
                return draft
            draft = better

    def without_weakest(self, draft: CardFit, design: Floats) -> CardFit | None:
        """Refits the draft to a new design and drops the split least worth its price. None if all are."""
        draft = self._fitted(draft.splits, design, draft.fit.effects)
        _, without, savings = self._removals(draft)
        place = int(savings.argmax())
        return self._changed(draft, place - 1, None, without[place]) if place else None

    def _removals(self, draft: CardFit) -> tuple[Floats, Floats, Floats]:
        """The curvature's inverse and, for dropping each split, the effects that follow and the cost saved.

        Place 0 stands for dropping nothing, since the intercept always stays.
        """
        effects, inverse = draft.fit.effects, np.linalg.inv(draft.fit.curvature).astype(np.float64)
        variances, price = np.diag(inverse), self._price(draft.splits, effects[1:])
        without = effects - inverse * (effects / variances)[:, None]
        savings = -0.5 * effects**2 / variances
        without[0], savings[0] = effects, 0
        for place in range(1, len(effects)):
            others = draft.splits[: place - 1] + draft.splits[place:]
            rest = self._price(others, np.delete(effects, [0, place]))
            savings[place] += price - rest if rest < math.inf else 0
        return inverse, without, savings

    def _changed(self, draft: CardFit, dropped: int | None, added: BinTest | None, start: Floats) -> CardFit:
        stay = [index for index in range(len(draft.splits)) if index != dropped]
        splits, lines = [draft.splits[index] for index in stay], [0, *(index + 1 for index in stay)]
        design = [draft.fit.design[line] for line in lines]
        if added:
            splits, design, lines = [*splits, added], [*design, self._degrees(added)], [*lines, -1]
        return self._fitted(tuple(splits), np.array(design), start[lines])

    def _fitted(self, splits: tuple[BinTest, ...], design: Floats, start: Floats) -> CardFit:
        fit = regress(self._outcomes, design, start)
        return CardFit(splits, fit, fit.loss + self._price(splits, fit.effects[1:]))

    def _degrees(self, split: BinTest) -> Floats:
        """1 in the rows that pass, and in a blank row the share of the known rows that do."""
        by_bin = np.zeros(BINS)
        by_bin[list(split.bins)] = 1
        if split.kind != "blank":
            by_bin[MISSING_BIN] = by_bin @ self._sizes[split.column] / self._known[split.column]
        degrees: Floats = by_bin.take(self._cells[split.column])
        return degrees

    def _attribute_price(self, place: int) -> float:
        price = _FIRST_ATTRIBUTE_PRICE + math.log(self._usable) - _ATTRIBUTE_DISCOUNT * math.log(place)
        return max(price, 0.0)

    def _price(self, splits: tuple[BinTest, ...], effects: Floats) -> float:
        """What the splits must save together. It is infinite if one repeats, or defies a direction."""
        if len(set(splits)) < len(splits):
            return math.inf
        price = sum(map(self._attribute_price, range(1, len({each.column for each in splits}) + 1)))
        steps = []
        for split, effect in zip(splits, effects.tolist(), strict=True):
            price += self._rule_price + (_REVERSAL_PRICE if split.kind == "code" else 0)
            if split.kind == "group":
                price += self._group_prices[split.column]
            elif split.kind == "step":
                if effect * self._directions[split.column] > 0:
                    return math.inf
                steps.append((split.column, len(split.bins), effect > 0))
        reversals = sum(one[0] == other[0] and one[2] != other[2] for one, other in pairwise(sorted(steps)))
        return self._penalty * (price + _REVERSAL_PRICE * reversals)

    def _changes(self, draft: CardFit, limit: int) -> Iterator[tuple[int | None, BinTest | None, Floats]]:
        """The changes that promise most if the loss is quadratic: what to drop, what to add, and the effects.

        Each candidate is judged by what it saves once all the other effects have adjusted to it.
        """
        inverse, without, savings = self._removals(draft)
        effects, variances = draft.fit.effects, np.diag(inverse)
        if savings[place := int(savings.argmax())] > _LEAST_GAIN:
            yield place - 1, None, without[place]

        offers = self._offers(draft.fit)
        overlaps = inverse @ offers.crossed
        gradients = offers.gradients + overlaps * (effects / variances)[:, None]
        curvatures = offers.curvatures + RIDGE - (overlaps * offers.crossed).sum(axis=0)
        gradients[0] = offers.gradients
        curvatures = np.vstack([curvatures, curvatures + overlaps[1:] ** 2 / variances[1:, None]])
        gains = 0.5 * gradients**2 / curvatures + savings[:, None] - self._prices(draft, offers, gradients)
        counts = np.array([False, *(split.kind != "blank" for split in draft.splits)])
        if counts.sum() >= limit:
            gains[np.ix_(~counts, offers.places != MISSING_BIN)] = -np.inf
        for _ in range(_TRIES if gains.size else 0):
            place, offer = map(int, np.unravel_index(gains.argmax(), gains.shape))
            if gains[place, offer] <= _LEAST_GAIN:
                return
            gains[place, offers.columns == offers.columns[offer]] = -np.inf
            effect, shifts = gradients[place, offer] / curvatures[place, offer], overlaps[:, offer]
            if place:
                shifts = shifts - inverse[place] * shifts[place] / variances[place]
            start = np.append(without[place] - effect * shifts, effect)
            yield place - 1 if place else None, self._split(offers, offer), start

    def _prices(self, draft: CardFit, offers: _Offers, gradients: Floats) -> Floats:
        """What each offer would cost in the place of each split: (1 + splits, offers)."""
        uses = np.zeros((3, len(draft.splits) + 1, len(self._cells)), int)
        for place, split in enumerate(draft.splits, 1):
            kinds = [0, 1 + int(draft.fit.effects[place] > 0)] if split.kind == "step" else [0]
            uses[kinds, place, split.column] = -1
        uses -= uses.sum(axis=1, keepdims=True)
        is_used, has_loss, has_gain = uses > 0
        entry = np.array([self._attribute_price(count + 1) for count in is_used.sum(axis=1)])
        columns, is_cut = offers.columns, offers.places < MISSING_BIN
        reversals = np.where(
            gradients > 0, (has_loss & ~has_gain)[:, columns], (has_gain & ~has_loss)[:, columns]
        )
        own = self._rule_price + np.where(is_cut, self._group_prices[columns], 0)
        own[offers.places > MISSING_BIN] += _REVERSAL_PRICE
        prices = np.where(is_used, 0, entry[:, None])[:, columns] + own
        prices[reversals & is_cut] += _REVERSAL_PRICE
        return np.where(is_cut & (gradients * self._directions[columns] > 0), np.inf, self._penalty * prices)

    def _offers(self, fit: Regression) -> _Offers:
        residuals, hessians = self._outcomes.derivatives(fit.logits)
        figures = np.empty((len(hessians), len(fit.design) + 2))
        figures[:, 0], figures[:, 1] = self._outcomes.weights, residuals
        np.multiply(fit.design.T, hessians[:, None], out=figures[:, 2:])
        sums = np.zeros((len(self._cells), BINS, figures.shape[1]))
        _add_by_bin(self._cells, figures, sums)

        # Categories are sorted by their Newton step, so that the best group is a prefix of that order.
        order, known = np.tile(np.arange(MISSING_BIN), (len(sums), 1)), sums[:, :MISSING_BIN]
        for column in np.flatnonzero(~self._is_ordered):
            order[column] = np.argsort(known[column, :, 1] / (known[column, :, 2] + RIDGE), kind="stable")
            known[column] = known[column, order[column]]
        is_filled = known[:, :, 0] > 0
        is_cut = is_filled & (is_filled.cumsum(axis=1) < is_filled.sum(axis=1, keepdims=True))
        columns, places = np.nonzero(np.column_stack([is_cut, self._has_blanks, self._is_code]))
        passing = sums[columns, places % BINS]
        passing[places < MISSING_BIN] = known.cumsum(axis=1)[is_cut]
        blanks = sums[columns, MISSING_BIN]
        shares = np.where(places == MISSING_BIN, 0, passing[:, 0] / self._known[columns])
        own_curvatures = passing[:, 2] + shares**2 * blanks[:, 2]
        passing += shares[:, None] * blanks
        return _Offers(columns, places, order, passing[:, 1], own_curvatures, passing[:, 2:].T)

    def _split(self, offers: _Offers, offer: int) -> BinTest:
        column, place = int(offers.columns[offer]), int(offers.places[offer])
        if place >= MISSING_BIN:
            return BinTest(column, "blank" if place == MISSING_BIN else "code", frozenset([place % BINS]))
        bins = frozenset(offers.order[column, : place + 1].tolist())
        return BinTest(column, "step" if self._is_ordered[column] else "group", bins)


class _Offers(NamedTuple):
    """Every split that could be added, with the derivatives of the loss along it.

    `gradients` has the negative gradient, `curvatures` the second derivative, and `crossed` the mixed second
    derivatives with the present effects, with shape (effects, offers).
    A place below `MISSING_BIN` stands for the bins up to it in the column's `order`. That place itself stands
    for the blanks, and `BINS` + b for the code in bin b.
    """

    columns: Array
    places: Array
    order: Array
    gradients: Floats
    curvatures: Floats
    crossed: Floats


@kernel
def _add_by_bin(cells: Array, figures: Floats, sums: Floats) -> None:
    for row in range(len(figures)):
        own = figures[row]
        for column in range(len(cells)):
            total = sums[column, cells[column, row]]
            for index in range(len(own)):
                total[index] += own[index]
