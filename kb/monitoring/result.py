"""What `kb.drift` returns, and how each of its lines comes from two distributions."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from kb.grammar.messages import Note
from kb.monitoring.bins import FEWEST_ROWS
from kb.monitoring.index import LARGE, MODERATE, chance_index, stability_index
from kb.monitoring.words import band_words, is_tie, what_moved
from kb.record import Distribution

_SECOND_LOOK = 2
"""How many times its index by chance a tail must show, since each further look adds false alarms."""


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


@dataclass(frozen=True)
class BinShare:
    """A band or a category, with its share of the rows in the reference and in the data."""

    label: str
    then: float
    now: float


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


def find_shifts(pair: ThenAndNow) -> Iterator[Shift]:
    """The shift of the whole and, where one value that most rows share hides it, that of the other rows."""
    yield (whole := _shift(pair))
    then, now = pair.then, pair.now
    top = int(np.argmax(then.values))
    is_dominated = (
        then.kind == "number" and is_tie(then, top, top) and 2 * then.values[top] > sum(then.values)
    )
    if is_dominated and whole.verdict != "large":
        then, now = _without_band(then, top), _without_band(now, top)
        if min(then.rows, now.rows) >= FEWEST_ROWS:
            tail = _shift(ThenAndNow(then, now))
            if tail.psi > max(LARGE, _SECOND_LOOK * tail.psi_by_chance):
                yield replace(
                    tail, part="tail", title=f"{whole.title}, rows not {band_words(then, top, top)}"
                )


def _shift(pair: ThenAndNow) -> Shift:
    then, now = pair.then, pair.now
    psi, by_chance = _indices(then, now)
    moved, subject = what_moved(then, now, psi > by_chance, pair.limits), then.subject
    unseen = now.unlisted + sum(share for old, share in zip(then.values, now.values, strict=True) if not old)
    if psi > by_chance and _moves_on(then, now):
        last = len(then.cuts)
        later = f"the dates have moved on, which the index leaves out (rows {band_words(then, last, last)}: "
        later += f"{then.values[last]:.0%} then, {now.values[last]:.0%} now)"
        psi, by_chance = _indices(_pooled(then), _pooled(now))
        moved, unseen = [*what_moved(_pooled(then), _pooled(now), psi > by_chance, {}), later], 0.0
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


def _indices(then: Distribution, now: Distribution) -> tuple[float, float]:
    given = np.array(then.shares), np.array(now.shares), then.rows, now.rows
    return stability_index(*given), chance_index(*given)


def _moves_on(then: Distribution, now: Distribution) -> bool:
    """Whether these are dates that have become later on the whole, with more of them in the last band."""
    if then.kind != "date" or not (any(then.values) and any(now.values)):
        return False
    before, after = (np.array(each.values) / sum(each.values) for each in (then, now))
    return bool(after[-1] > before[-1] and (after - before) @ np.arange(len(before)) > 0)


def _pooled(counts: Distribution) -> Distribution:
    """The distribution with all its values in one band."""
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
        values = [band_words(bins, place, place) for place in range(len(bins.values))]
    return [
        *values,
        "(unseen)",
        "(missing)" if bins.subject.part == "attribute" else "(undecided)",
        "(refused)",
    ]
