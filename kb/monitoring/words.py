"""Says in plain words what moved between two distributions."""

import math
from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from kb.grammar.times import print_date, print_time
from kb.monitoring.index import index_terms
from kb.record import Distribution
from kb.wording import percent, shown

_MOST_MOVES = 3
_CLEAR_ERRORS = 3
"""How many standard errors a share must move by to be worth words."""
_FEWEST_MOVED = 2
"""A move of so few rows of the smaller table is never clear, whatever its standard error."""
_LEAST_TERM = 0.002
"""What a move must add to the index to be worth words, however many rows there are."""
_INNER_DISCOUNT = 0.75
"""A range with two ends is harder to read than one with one, so its gain counts for less."""


class Move(NamedTuple):
    """The share of rows that `rows` describes, then and now. If `is_limit`, it was at most `then`."""

    rows: str
    then: float
    now: float
    is_limit: bool = False

    def term(self, rows_then: int, rows_now: int) -> float:
        return float(index_terms(np.array(self.then), np.array(self.now), rows_then, rows_now))

    def is_clear(self, rows_then: float, rows_now: float) -> bool:
        pooled = (self.then * rows_then + self.now * rows_now) / (rows_then + rows_now)
        error = math.sqrt(max(pooled * (1 - pooled), 0) * (1 / rows_then + 1 / rows_now))
        return abs(self.now - self.then) > max(
            _CLEAR_ERRORS * error, _FEWEST_MOVED / min(rows_then, rows_now)
        )

    def __str__(self) -> str:
        is_fine = abs(self.now - self.then) < 0.02 or any(0 < each < 0.01 for each in (self.then, self.now))
        then, now = (percent(each, int(is_fine)) for each in (self.then, self.now))
        then = f"at most {then}" if self.is_limit else then
        return f"{'more' if self.now > self.then else 'fewer'} rows {self.rows}: {then} then, {now} now"


def what_moved(
    then: Distribution, now: Distribution, is_beyond_chance: bool, limits: Mapping[str, float]
) -> list[str]:
    """The clear moves, largest first. If none is clear but the index is beyond chance, the largest move.

    `limits` is as in `ThenAndNow`.
    """

    def term(move: Move) -> float:
        return move.term(then.rows, now.rows)

    values = _category_moves(then, now, limits) if then.kind == "category" else _band_moves(then, now)
    # More or fewer blanks change every value's share, which is no move among the values.
    if not math.isclose(known_then := sum(then.values), known_now := sum(now.values), abs_tol=1e-4):
        values = [
            each
            for each in values
            if known_then and known_now
            if Move(each.rows, each.then / known_then, each.now / known_now).is_clear(
                then.rows * known_then, now.rows * known_now
            )
        ]
    moves = sorted([*values, *_gap_moves(then, now)], key=term, reverse=True)
    moves = [each for each in moves if term(each) >= _LEAST_TERM]
    clear = [each for each in moves if each.is_clear(then.rows, now.rows)]
    return list(map(str, clear[:_MOST_MOVES] or moves[:is_beyond_chance]))


def _gap_moves(then: Distribution, now: Distribution) -> Iterator[Move]:
    part = then.subject.part
    if part in ("attribute", "decision", "amount"):
        yield Move("missing" if part == "attribute" else "undecided", then.missing, now.missing)
        yield Move("refused", then.refused, now.refused)
        yield Move("with an unseen value", then.unlisted, now.unlisted)
    else:
        yield Move("without a score", then.missing + then.refused, now.missing + now.refused)


def _category_moves(then: Distribution, now: Distribution, limits: Mapping[str, float]) -> list[Move]:
    verb = "decided" if then.subject.part == "decision" else "with"
    rest = "decided otherwise" if verb == "decided" else "with other values"
    names = [*(f"{verb} {shown(each)}" for each in then.categories), rest]
    moves = [
        Move(name, limits[text], after, is_limit=True) if text in limits else Move(name, before, after)
        for name, text, before, after in zip(
            names, [*then.categories, ""], then.values, now.values, strict=True
        )
        if before or after
    ]
    # Of two values that have all the rows, one's loss is the other's gain.
    if len(moves) == 2 and math.isclose(sum(then.values), sum(now.values), abs_tol=1e-4):
        return [min(moves, key=lambda move: move.then)]
    return moves


def _band_moves(then: Distribution, now: Distribution) -> list[Move]:
    """The run of bands that gained most among the rows with a value."""
    before, after = np.array(then.values), np.array(now.values)
    filled = np.flatnonzero(before + after).tolist()
    if len(filled) < 2 or not (before.any() and after.any()):
        return []
    gains = np.cumsum([0, *(after / after.sum() - before / before.sum())[filled]])

    def merit(run: tuple[int, int]) -> float:
        start, stop = run
        is_inner = start > 0 and stop < len(filled)
        return float(gains[stop] - gains[start]) * (_INNER_DISCOUNT if is_inner else 1)

    start, stop = max(combinations(range(len(filled) + 1), 2), key=merit)
    first, last = filled[start], filled[stop - 1]
    if not is_tie(then, first, last):
        first, last = 0 if start == 0 else first, len(then.cuts) if stop == len(filled) else last
    earlier, later = (float(each[first : last + 1].sum()) for each in (before, after))
    return [Move(band_words(then, first, last), earlier, later)]


def is_tie(bins: Distribution, first: int, last: int) -> bool:
    """Whether a run of bands holds just one value."""
    return first == last and 0 < first < len(bins.cuts) and bins.cuts[first - 1] == bins.cuts[first]


def band_words(bins: Distribution, first: int, last: int) -> str:
    """A run of bands, such as `below 20,000` or `at 0`."""
    cuts, is_number = bins.cuts, bins.kind == "number"
    if is_tie(bins, first, last):
        return f"{'on' if bins.kind == 'date' else 'at'} {_spelled(bins, cuts[first])}"
    ends = []
    if first > 0:
        is_open = cuts[first - 1] in cuts[: first - 1]
        word = ("above" if is_number else "after") if is_open else "at or above" if is_number else "from"
        ends.append(f"{word} {_spelled(bins, cuts[first - 1])}")
    if last < len(cuts):
        word = "up to" if cuts[last] in cuts[:last] else "below" if is_number else "before"
        ends.append(f"{word} {_spelled(bins, cuts[last])}")
    return " and ".join(ends) or "with a value"


def _spelled(bins: Distribution, value: float) -> str:
    if bins.kind != "number":
        return (print_date if bins.kind == "date" else print_time)(value).strip('"')
    if bins.subject.part in ("chance", "confidence"):
        return f"{100 * value:.6g}%" if value > 0.999 else f"{100 * value:.3g}%"
    return f"{value:,.12g}" if abs(value) >= 10_000 else f"{value:.12g}"
