"""Looks among the categories that share one bin, for those that deserve a bin of their own."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from kb.engine.table import Floats
from kb.monitoring.bins import COMMON_TEXT, FEWEST_ROWS, MOST_CATEGORIES
from kb.monitoring.index import MODERATE
from kb.monitoring.population import Observed
from kb.monitoring.result import ThenAndNow
from kb.monitoring.words import Move
from kb.record import Distribution

_MOST_VALUES = 200_000
"""Past this many values a pool forgets the rarer half, which bounds the memory that identifiers take."""
_LEAST_TERM = MODERATE / 10
"""What a rise must add to the index to earn a bin. Among thousands of values, some rise clearly by chance."""
_ROUNDING = 1e-5


class Pool:
    """The weight of each value that falls in a distribution's bin for all other categories."""

    def __init__(self, bins: Distribution) -> None:
        self._named, self._total = set(bins.categories), 0.0
        self.weights: Counter[str] = Counter()
        self.is_complete, self.is_listed = True, False

    def add(self, observed: Observed, weights: Floats | None) -> None:
        texts, listed = observed.column.attribute.categories, set(observed.declared.categories)
        totals = np.bincount(observed.column.values + 1, weights, len(texts) + 1).tolist()
        self._total += sum(totals)
        self.is_listed = bool(listed)
        for text, total in zip(texts, totals[1:], strict=True):
            if total and text not in self._named and (text in listed or not listed):
                self.weights[text] += total
        if len(self.weights) > _MOST_VALUES:
            self.weights = Counter(dict(self.weights.most_common(_MOST_VALUES // 2)))
            self.is_complete = False

    def share(self, text: str) -> float:
        return self.weights[text] / self._total

    def common(self, rows: int) -> list[str]:
        """The values that have enough of the table's `rows` for a bin."""
        return sorted(text for text in self.weights if round(self.share(text) * rows) >= FEWEST_ROWS)


def against_counts(then: Distribution, now: Distribution, pool: Pool) -> ThenAndNow:
    """Gives a bin to each value that is now far commoner than any that stored counts pool.

    Its earlier share is not known, so it gets the one that makes the index least.
    """
    # Counts from kb 0.2 do not say how common the commonest pooled value was.
    limit = then.cuts[0] if then.cuts else max(COMMON_TEXT, FEWEST_ROWS / then.rows)
    limit = min(limit, then.values[-1])
    risen = [text for text in pool.common(now.rows) if _has_risen(limit, pool.share(text), then, now)]
    later = {text: pool.share(text) for text in risen}
    earlier = {text: min(limit, then.values[-1] * later[text] / now.values[-1]) for text in risen}
    unknown = dict.fromkeys(risen if limit else (), limit)
    unseen = 0 if pool.is_listed else sum(later[text] for text in unknown)
    return ThenAndNow(_with_bins(then, earlier), _with_bins(now, later), unknown, unseen)


def against_table(then: Distribution, now: Distribution, earlier: Pool, later: Pool) -> ThenAndNow:
    """Gives bins to the commonest values of both tables together, and to those that have risen.

    Those that were commonest in one table alone would seem to have shrunk in the other.
    """
    both, room = earlier.weights + later.weights, MOST_CATEGORIES - len(then.categories)
    common = [text for text, rows in both.items() if rows >= FEWEST_ROWS or len(both) <= room]
    chosen = sorted(common, key=lambda text: (-both[text], text))[:room]
    chosen += [
        text
        for text in later.common(now.rows)
        if text not in chosen and _has_risen(earlier.share(text), later.share(text), then, now)
    ]
    then, now = (
        _with_bins(counts, {text: pool.share(text) for text in chosen})
        for counts, pool in ((then, earlier), (now, later))
    )
    # Good and Turing: new rows bring new values about as often as the old rows had values of their own.
    expected = sum(rows == 1 and text not in chosen for text, rows in earlier.weights.items()) / then.rows
    unseen = sum(later.weights[text] for text in later.weights.keys() - earlier.weights.keys() - set(chosen))
    if earlier.is_complete and not later.is_listed and _has_risen(expected, unseen / now.rows, then, now):
        then, now = _with_unlisted(then, expected), _with_unlisted(now, unseen / now.rows)
    return ThenAndNow(then, now)


def _has_risen(before: float, after: float, then: Distribution, now: Distribution) -> bool:
    move, sizes = Move("", before, after), (then.rows, now.rows)
    return after > 2 * before and move.is_clear(*sizes) and move.term(*sizes) >= _LEAST_TERM


def _with_bins(counts: Distribution, shares: Mapping[str, float]) -> Distribution:
    own = (float(f"{each:.6g}") for each in shares.values())
    values = *counts.values[:-1], *own, _left(counts, sum(shares.values()))
    return replace(counts, categories=(*counts.categories, *shares), shares=(*values, *counts.shares[-3:]))


def _with_unlisted(counts: Distribution, share: float) -> Distribution:
    values = *counts.values[:-1], _left(counts, share)
    return replace(counts, shares=(*values, float(f"{share:.6g}"), counts.missing, counts.refused))


def _left(counts: Distribution, taken: float) -> float:
    """The share that stays pooled."""
    left = counts.values[-1] - taken
    return float(f"{left:.6g}") if left > _ROUNDING * counts.values[-1] else 0.0
