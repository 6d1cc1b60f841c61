"""What `kb.drift` returns: for two distributions, the population stability index and what moved."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from kb.engine.table import Floats
from kb.grammar.messages import Note
from kb.grammar.model import DECIMALS
from kb.grammar.times import print_date, print_time
from kb.monitoring.population import FEWEST_ROWS
from kb.record import Distribution
from kb.wording import percent, shown

MODERATE, LARGE = 0.1, 0.25
"""The customary limits of the index."""
_DRAWS = 2000
_CHANCE_QUANTILE = 0.99
_MOST_MOVES = 3
_STANDARD_ERRORS = 3
"""How many standard errors a share must move by to be worth words."""
_FEWEST_MOVED = 2
"""A move of so few rows of the smaller table is never clear, whatever its standard error."""
_LEAST_TERM = 0.002
"""What a move must add to the index to be worth words, however many rows there are."""
_INNER_DISCOUNT = 0.75
"""A range with two ends is harder to read than one with one, so its gain counts for less."""
_TAIL_MARGIN = 2
"""How many times its index by chance a tail must show, to correct for multiple comparisons."""


@dataclass(frozen=True)
class Drift:
    """How a table differs from the reference. `shifts` has the largest index first.

    `not_compared` names the attributes and targets for which the stored counts have nothing true to say.
    """

    shifts: tuple[Shift, ...]
    row_count: int
    reference: str
    reference_row_count: int
    notes: tuple[Note, ...] = ()
    not_compared: tuple[str, ...] = ()

    def __getitem__(self, title: str) -> Shift:
        """The shift of an attribute or a target by its name, or any other by its title."""
        return {each.title: each for each in self.shifts}.get(title) or {
            each.name: each for each in self.shifts if each.part in ("decision", "amount")
        }[title]

    def above(self, limit: float) -> list[Shift]:
        """The shifts whose index passes the limit."""
        return [each for each in self.shifts if each.psi > limit]

    def to_dict(self) -> dict[str, Any]:
        return {
            "rows": self.row_count,
            "reference": self.reference,
            "reference_rows": self.reference_row_count,
            "shifts": [each.to_dict() for each in self.shifts],
            "not_compared": list(self.not_compared),
            "notes": list(self.notes),
        }


@dataclass(frozen=True)
class Shift:
    """How one attribute, or one part of a target's result, differs from the reference.

    `psi` is the population stability index, and chance alone passes `psi_by_chance` once in a hundred times.
    For a result, the missing rows are those that are undecided or refused. `moved` starts with the largest.
    """

    name: str
    part: str
    title: str
    psi: float
    psi_by_chance: float
    missing_then: float
    missing_now: float
    unseen_then: float
    unseen_now: float
    moved: tuple[str, ...]
    bins: tuple[BinShare, ...]

    @property
    def may_be_chance(self) -> bool:
        return self.psi <= self.psi_by_chance

    @property
    def verdict(self) -> str:
        """`stable`, `moderate` or `large`; or `too few rows` where chance could explain the last two."""
        if self.psi < MODERATE:
            return "stable"
        return "too few rows" if self.may_be_chance else "moderate" if self.psi <= LARGE else "large"

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"verdict": self.verdict}


@dataclass(frozen=True)
class BinShare:
    """A band or a category, with its share of the rows in the reference and in the data."""

    label: str
    then: float
    now: float


@dataclass(frozen=True)
class ThenAndNow:
    """Two distributions over the same bins.

    `limits` has the most that a category can have held, where stored counts do not tell its share. `unseen`
    is the share of rows with such categories that count as unseen.
    """

    then: Distribution
    now: Distribution
    limits: Mapping[str, float] = field(default_factory=dict)
    unseen: float = 0.0


def find_shifts(pair: ThenAndNow) -> Iterator[Shift]:
    """The shift of the whole and, where one value that most rows share hides it, that of the other rows."""
    yield (whole := _shift(pair))
    then, now = pair.then, pair.now
    top = int(np.argmax(then.values))
    is_dominated = (
        then.kind == "number" and _is_tie(then, top, top) and 2 * then.values[top] > sum(then.values)
    )
    if is_dominated and whole.verdict != "large":
        then, now = _without_band(then, top), _without_band(now, top)
        if min(then.rows, now.rows) >= FEWEST_ROWS:
            tail = _shift(ThenAndNow(then, now))
            if tail.psi > max(LARGE, _TAIL_MARGIN * tail.psi_by_chance):
                yield replace(
                    tail, part="tail", title=f"{whole.title}, rows not {_band_words(then, top, top)}"
                )


def _shift(pair: ThenAndNow) -> Shift:
    then, now = pair.then, pair.now
    psi, by_chance = _indices(then, now)
    moved, subject = _what_moved(then, now, psi > by_chance, pair.limits), then.subject
    unseen = now.unlisted + sum(share for old, share in zip(then.values, now.values, strict=True) if not old)
    if psi > by_chance and _has_later_dates(then, now):
        last = len(then.cuts)
        later = f"the dates have moved on, which the index leaves out (rows {_band_words(then, last, last)}: "
        later += f"{then.values[last]:.0%} then, {now.values[last]:.0%} now)"
        psi, by_chance = _indices(_in_one_band(then), _in_one_band(now))
        moved, unseen = [*_what_moved(_in_one_band(then), _in_one_band(now), psi > by_chance, {}), later], 0.0
    return Shift(
        subject.name,
        subject.part,
        subject.title,
        psi,
        by_chance,
        then.missing + then.refused,
        now.missing + now.refused,
        then.unlisted,
        round(unseen + pair.unseen, 6),
        tuple(moved),
        tuple(
            BinShare(*each)
            for each in zip(_labels(then), then.shares, now.shares, strict=True)
            if any(each[1:])
        ),
    )


def _has_later_dates(then: Distribution, now: Distribution) -> bool:
    """Whether these are dates that have become later on the whole, with more of them in the last band."""
    if then.kind != "date" or not (any(then.values) and any(now.values)):
        return False
    before, after = (np.array(each.values) / sum(each.values) for each in (then, now))
    return bool(after[-1] > before[-1] and (after - before) @ np.arange(len(before)) > 0)


def _in_one_band(counts: Distribution) -> Distribution:
    return replace(counts, cuts=(), shares=(sum(counts.values), *counts.shares[len(counts.values) :]))


def _without_band(counts: Distribution, band: int) -> Distribution:
    """The distribution of the rows that have a value outside this band."""
    values = [0.0 if place == band else each for place, each in enumerate(counts.values)]
    total = sum(values)
    shares = (each / total if total else 0.0 for each in values)
    return replace(counts, shares=(*shares, 0.0, 0.0, 0.0), rows=round(counts.rows * total))


def _labels(bins: Distribution) -> list[str]:
    if bins.kind == "category":
        values = [*bins.categories, "(other)"]
    else:
        values = [_band_words(bins, place, place) for place in range(len(bins.values))]
    return [
        *values,
        "(unseen)",
        "(missing)" if bins.subject.part == "attribute" else "(undecided)",
        "(refused)",
    ]


def _index_terms(then: Floats, now: Floats, rows_then: int, rows_now: int) -> Floats:
    """What each bin adds to the index, given its two shares.

    An empty bin counts as holding half a row, but never a greater share than it has on the other side.
    """
    before = np.where(then > 0, then, np.minimum(0.5 / rows_then, now))
    after = np.where(now > 0, now, np.minimum(0.5 / rows_now, then))
    ratio = np.divide(after, before, out=np.ones_like(after), where=before > 0)
    terms: Floats = (after - before) * np.log(ratio)
    return terms


def _indices(then: Distribution, now: Distribution) -> tuple[float, float]:
    """The index, and the one that two such samples of one population pass once in a hundred times.

    The second is simulated, since the usual chi-square formula fails where bins have few rows.
    """
    before, after, sizes = np.array(then.shares), np.array(now.shares), (then.rows, now.rows)
    pooled, random = before * then.rows + after * now.rows, np.random.default_rng(0)
    one, other = (random.multinomial(size, pooled / pooled.sum(), _DRAWS) / size for size in sizes)
    by_chance = np.quantile(_index_terms(one, other, *sizes).sum(axis=1), _CHANCE_QUANTILE, method="higher")
    return round(float(_index_terms(before, after, *sizes).sum()), DECIMALS), round(
        float(by_chance), DECIMALS
    )


class Move(NamedTuple):
    """The share of rows that `rows` describes, then and now. If `is_limit`, it was at most `then`."""

    rows: str
    then: float
    now: float
    is_limit: bool = False

    def term(self, rows_then: int, rows_now: int) -> float:
        return float(_index_terms(np.array(self.then), np.array(self.now), rows_then, rows_now))

    def is_clear(self, rows_then: float, rows_now: float) -> bool:
        pooled = (self.then * rows_then + self.now * rows_now) / (rows_then + rows_now)
        error = math.sqrt(max(pooled * (1 - pooled), 0) * (1 / rows_then + 1 / rows_now))
        return abs(self.now - self.then) > max(
            _STANDARD_ERRORS * error, _FEWEST_MOVED / min(rows_then, rows_now)
        )

    def __str__(self) -> str:
        is_fine = abs(self.now - self.then) < 0.02 or any(0 < each < 0.01 for each in (self.then, self.now))
        then, now = (percent(each, 1 if is_fine else 0) for each in (self.then, self.now))
        then = f"at most {then}" if self.is_limit else then
        return f"{'more' if self.now > self.then else 'fewer'} rows {self.rows}: {then} then, {now} now"


def _what_moved(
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
    moves = sorted([*values, *_moves_without_value(then, now)], key=term, reverse=True)
    moves = [each for each in moves if term(each) >= _LEAST_TERM]
    clear = [each for each in moves if each.is_clear(then.rows, now.rows)]
    if is_beyond_chance and not clear:
        clear = moves[:1]
    return list(map(str, clear[:_MOST_MOVES]))


def _moves_without_value(then: Distribution, now: Distribution) -> Iterator[Move]:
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
    if not _is_tie(then, first, last):
        first, last = 0 if start == 0 else first, len(then.cuts) if stop == len(filled) else last
    earlier, later = (float(each[first : last + 1].sum()) for each in (before, after))
    return [Move(_band_words(then, first, last), earlier, later)]


def _is_tie(bins: Distribution, first: int, last: int) -> bool:
    """Whether a run of bands holds just one value."""
    return first == last and 0 < first < len(bins.cuts) and bins.cuts[first - 1] == bins.cuts[first]


def _band_words(bins: Distribution, first: int, last: int) -> str:
    """A run of bands, such as `below 20,000` or `at 0`."""
    cuts, is_number = bins.cuts, bins.kind == "number"
    if _is_tie(bins, first, last):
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
