"""Words a draft's splits as rules, with round cut-offs and on the side that gains points."""

import math
from collections.abc import Iterator
from itertools import zip_longest

import numpy as np

from kb.engine.table import Column, Floats
from kb.grammar.conditions import Compare, Condition, In
from kb.learners.methods.card.logistic import TwoClassRows
from kb.learners.methods.card.selection import BinTest, CardFit, named_categories
from kb.learners.search.bins import Binned, CategoryBins, NumberBins
from kb.learners.writing.rounding import instant_between, roundest

_PLAUSIBLE = (0.15, 0.85)
"""A cut-off is the roundest number between these quantiles of where the likelihood puts it."""


def with_round_cuts(
    draft: CardFit, binned: Binned, outcomes: TwoClassRows
) -> tuple[dict[BinTest, float], Floats]:
    """A cut-off for each step on a number, date or time, and the draft's design under these cut-offs."""
    design, logits = draft.fit.design.copy(), draft.fit.logits
    steps = sorted(
        (split.column, float(view.tops[max(split.bins)]), line)
        for line, split in enumerate(draft.splits, 1)
        if split.kind == "step" and isinstance(view := binned.views[split.column], NumberBins)
    )
    cuts, floors = {}, dict[int, float]()
    for (index, top, line), following in zip_longest(steps, steps[1:]):
        column, effect = binned.columns[index], draft.fit.effects[line]
        ceiling = following[1] if following and following[0] == index else math.inf
        outside = logits - effect * design[line]
        changes = outcomes.losses(outside + effect) - outcomes.losses(outside)
        likely = _plausible_cuts(column.values, floors.get(index, -math.inf), ceiling, changes)
        below, above = likely or (top, float(column.values[column.values > top].min()))
        cut = cuts[draft.splits[line - 1]] = _round_cut(column, below, above)
        floors[index] = cut if column.attribute.kind == "number" else math.nextafter(cut, -math.inf)
        design[line] = np.where(column.known(), column.values <= floors[index], design[line])
        logits = outside + effect * design[line]
    return cuts, design


def worded(
    draft: CardFit, cuts: dict[BinTest, float], binned: Binned, columns: int
) -> Iterator[tuple[Condition, float]]:
    """The condition and the log odds of each split on the first `columns` columns, except splits on blanks.

    Only a test with `=` on a number may have negative log odds.
    """
    for split, effect in sorted(
        zip(draft.splits, draft.fit.effects[1:].tolist(), strict=True),
        key=lambda each: (each[0].column, each[0].kind != "step", len(each[0].bins), min(each[0].bins)),
    ):
        column, view = binned.columns[split.column], binned.views[split.column]
        if split.kind == "blank" or split.column >= columns:
            continue
        if isinstance(view, CategoryBins):
            named = named_categories(column, view)
            gaining = [name for name, own in named.items() if (own in split.bins) == (effect > 0)]
            yield _among(column, gaining, at_bottom=effect > 0), abs(effect)
        elif split.kind == "code":
            yield Compare(column.name, "=", view.codes[min(split.bins)]), effect
        elif column.attribute.kind == "number":
            yield Compare(column.name, "<=" if effect > 0 else ">", cuts[split]), abs(effect)
        else:
            # Only these two operators mean the same however finely an instant is written.
            yield Compare(column.name, "<" if effect > 0 else ">=", cuts[split]), abs(effect)


def _among(column: Column, names: list[str], at_bottom: bool) -> Condition:
    if column.attribute.ordered:
        return Compare(column.name, "<=", names[-1]) if at_bottom else Compare(column.name, ">=", names[0])
    return Compare(column.name, "=", names[0]) if len(names) == 1 else In(column.name, tuple(names))


def _plausible_cuts(
    values: Floats, floor: float, ceiling: float, changes: Floats
) -> tuple[float, float] | None:
    """Two values between which a cut fits about as well as any. `changes` has each row's loss from passing.

    The middle of the likely cuts varies less from sample to sample than the single best one does.
    """
    rows = np.flatnonzero((values > floor) & (values <= ceiling))
    distinct, places = np.unique(values[rows], return_inverse=True)
    if len(distinct) < 2:
        return None
    losses, sizes = np.bincount(places, changes[rows]).cumsum()[:-1], np.bincount(places)
    likelihood = (np.exp(losses.min() - losses) * np.minimum(sizes[:-1], sizes[1:])).cumsum()
    first, last = np.searchsorted(likelihood / likelihood[-1], _PLAUSIBLE)
    return float(distinct[first]), float(distinct[last + 1])


def _round_cut(column: Column, below: float, above: float) -> float:
    if column.attribute.kind != "number":
        return instant_between(below, above)
    if below.is_integer() and above.is_integer() and not np.nansum(column.values % 1):
        cut = float(math.floor(roundest(below / 2 + (above - 1) / 2, (above - 1 - below) / 2 + 0.01)))
    else:
        cut = roundest(below / 2 + above / 2 - (above - below) * 1e-6, above / 2 - below / 2)
    return cut if below <= cut < above else below
