"""Compares a table with the training table's stored counts, or with another table."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from kb.base import KnowledgeBase
from kb.engine.engine import Engine
from kb.engine.table import MISSING, Array, Column, Floats
from kb.files import Location
from kb.grammar.messages import KbError, Note, option
from kb.loading import load
from kb.monitoring.population import (
    COMMON_TEXT,
    FEWEST_ROWS,
    MOST_CATEGORIES,
    SAMPLE_ROWS,
    BinCounter,
    Observations,
    Observed,
    choose_bins,
    compared_attributes,
    observe,
    relative_weights,
    rounded_share,
    slices,
)
from kb.monitoring.result import LARGE, MODERATE, Drift, Move, Shift, ThenAndNow, find_shifts
from kb.record import Distribution, Subject
from kb.tables.binding import keeping_unlisted, read_batches
from kb.tables.formats.frames import with_column_names
from kb.tables.formats.opening import find_parts, readable_again
from kb.tables.options import DEFAULTS, Data, ReadOptions
from kb.wording import all_shown, counted

_MOST_VALUES = 200_000
"""Past this many values a pool forgets the rarer half, which bounds the memory that identifiers take."""
_LEAST_TERM = MODERATE / 10
"""What a rise must add to the index to earn a bin. Among thousands of values, some rise clearly by chance."""
_ROUNDING = 1e-5
_GIVE_REFERENCE = (
    "Give a table to compare with, such as the training table, with " + option("reference") + "."
)


def drift(
    base: KnowledgeBase | Location,
    data: Data,
    reference: Data | None = None,
    *,
    options: ReadOptions = DEFAULTS,
) -> Drift:
    """Measures how far each attribute that the rules use, and each result, has moved from the reference.

    That is the training table, from the counts in the record, unless `reference` gives another table.
    Neither table needs the target column, and either may be a pattern, a folder or a list of paths.
    """
    base = load(base)
    if reference is None:
        return against_training(base, data, options)
    with readable_again(reference) as table:
        earlier = _BatchedTable(base.engine, table, options, _label(reference, "the reference"))
        before = earlier.count(choose_bins(earlier.sample(), None))
    current, counts = (
        _BatchedTable(base.engine, data, options, _label(data, "the data")),
        before.distributions(),
    )
    after = current.count(counts)
    pairs = (
        _split_pool_by_table(then, now, earlier.pools[then.subject], current.pools[then.subject])
        if then.kind == "category"
        else ThenAndNow(then, now)
        for then, now in zip(counts, after.distributions(), strict=True)
    )
    notes = [*(note.about("In the reference") for note in earlier.notes), *current.notes]
    return _compared(pairs, after.row_count, earlier.label, before.row_count, notes)


def against_training(
    base: KnowledgeBase, data: Data, options: ReadOptions, weights: Floats | None = None
) -> Drift:
    """As `drift` without a reference. `weights` has one for each row of the table."""
    current = _BatchedTable(base.engine, data, options, _label(data, "the data"), weights)
    counts, training = stored_counts(base), base.record.training
    if not (counts and training):
        fault = f"{base.reference} has no counts of a training table"
        cause = ", or an edit has made them untrue" if training and base.record.hand_edited else ""
        raise KbError("no-reference", f"{fault}{cause}. " + _GIVE_REFERENCE)
    after = current.count(counts)
    pairs = (
        _split_pool_by_counts(then, now, current.pools[then.subject])
        if then.kind == "category"
        else ThenAndNow(then, now)
        for then, now in zip(counts, after.distributions(), strict=True)
    )
    notes, covered = [], {each.subject.name for each in counts}
    if lacking := tuple(name for name in _compared_names(base) if name not in covered):
        text = (
            f"Did not compare {all_shown(lacking, 10)}: the training table lacked the columns, or an edit "
            "has made the stored counts untrue. "
        )
        notes.append(Note("not-compared", text + _GIVE_REFERENCE))
    if base.record.settings.get("weight") and weights is None:
        text = "The training rows count by their weights, and these rows all count the same."
        notes.append(Note("weighted-reference", text))
    found = _compared(pairs, after.row_count, "the training table", training.row_count, notes + current.notes)
    return replace(found, not_compared=lacking)


def stored_counts(base: KnowledgeBase) -> tuple[Distribution, ...]:
    """The training table's counts of the results, and of the attributes that the rules now use."""
    names, training = _compared_names(base), base.record.training
    return tuple(each for each in (training.counts if training else ()) if each.subject.name in names)


def _compared_names(base: KnowledgeBase) -> list[str]:
    rules = base.rules
    results = [each.target.name for each in rules.deciders if not each.target.internal]
    return [each.name for each in compared_attributes(rules)] + results


def _label(data: Data, role: str) -> str:
    return os.fspath(data) if isinstance(data, str | os.PathLike) and data != "-" else role


def _compared(
    pairs: Iterable[ThenAndNow], rows: int, reference: str, reference_rows: int, notes: Sequence[Note]
) -> Drift:
    shifts = sorted((each for pair in pairs for each in find_shifts(pair)), key=lambda each: -each.psi)
    sizes = _small_sample_notes([each for each in shifts if each.part != "tail"], rows, reference_rows)
    return Drift(tuple(shifts), rows, reference, reference_rows, (*sizes, *notes))


def _small_sample_notes(shifts: Sequence[Shift], rows: int, reference_rows: int) -> Iterator[Note]:
    highest = max(each.psi_by_chance for each in shifts)
    if highest > LARGE or any(each.psi >= MODERATE and each.may_be_chance for each in shifts):
        yield Note(
            "small-sample",
            f"With {counted(rows, 'row')} against {reference_rows:,}, chance alone can give an index of "
            f"{highest:.2f}.",
        )


class _BatchedTable:
    """A table or its parts, as the rules see them. `label` names it in messages.

    After `count`, `pools` has the values that each subject's categories leave pooled.
    """

    def __init__(
        self, engine: Engine, data: Data, options: ReadOptions, label: str, weights: Floats | None = None
    ) -> None:
        self._engine, self._options, self._weights = engine, options, relative_weights(weights)
        self._parts = find_parts(data)
        self._sources = self._parts or [with_column_names(data, engine.rules)]
        self.label = label
        self.notes: list[Note] = []
        self.pools: dict[Subject, _Pool] = {}

    def _batches(self) -> Iterator[tuple[Observations, int]]:
        rules, is_empty = self._engine.rules, True
        attributes, self.notes = compared_attributes(rules), []
        for source in self._sources:
            batches = read_batches(source, keeping_unlisted(rules.used_attributes), options=self._options)
            for batch in batches:
                for _, table in slices(rules, batch.table):
                    is_empty = False
                    yield observe(self._engine, table, attributes), table.row_count
            self.notes += [note.about(source) if self._parts else note for note in batches.notes]
        if is_empty:
            raise KbError("no-rows", f"{self.label} has no rows to compare")

    def count(self, bins: Sequence[Distribution]) -> BinCounter:
        counter = BinCounter(bins)
        self.pools = {each.subject: _Pool(each) for each in bins if each.kind == "category"}
        for observations, row_count in self._batches():
            weights = None if self._weights is None else self._weights[counter.row_count :][:row_count]
            counter.add(observations, row_count, weights)
            for subject, pool in self.pools.items():
                pool.add(observations[subject], weights)
        return counter

    def sample(self) -> Observations:
        """Rows drawn evenly from the whole table: each gets a random key, and the least keys stay."""
        random, keys = np.random.default_rng(0), np.empty(0)
        cells: dict[Subject, Array] = {}
        latest: Observations = {}
        for latest, row_count in self._batches():
            drawn = random.random(row_count)
            rows = np.flatnonzero(drawn < (keys.max() if len(keys) == SAMPLE_ROWS else 1))
            keys = np.concatenate([keys, drawn[rows]])
            kept = np.argsort(keys)[:SAMPLE_ROWS]
            keys = keys[kept]
            for subject, observed in latest.items():
                new = _cells(observed.column, rows)
                cells[subject] = np.concatenate([cells.get(subject, new[:0]), new])[kept]
        return {subject: _sampled(observed, cells[subject]) for subject, observed in latest.items()}


def _cells(column: Column, rows: Array) -> Array:
    """Numbers, or else texts, since each batch numbers its categories in its own way."""
    values: Array = column.values[rows]
    return np.array([*column.attribute.categories, None], object)[values] if column.is_category else values


def _sampled(like: Observed, cells: Array) -> Observed:
    attribute = like.column.attribute
    if not like.column.is_category:
        return Observed(like.declared, Column(attribute, cells))
    codes = {text: code for code, text in enumerate(sorted(set(cells) - {None}))}
    attribute = replace(attribute, categories=tuple(codes))
    column = Column(attribute, np.array([codes.get(each, MISSING) for each in cells]))
    return Observed(like.declared if like.refused is None else attribute, column)


class _Pool:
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


def _split_pool_by_counts(then: Distribution, now: Distribution, pool: _Pool) -> ThenAndNow:
    """Gives a bin to each value that is now far commoner than any that stored counts pool.

    Its earlier share is not known, so it gets the one that makes the index least.
    """
    # Counts from kb 0.2 do not say how common the commonest pooled value was.
    limit = (
        max(COMMON_TEXT, FEWEST_ROWS / then.rows) if then.greatest_pooled is None else then.greatest_pooled
    )
    limit = min(limit, then.values[-1])
    risen = [text for text in pool.common(now.rows) if _has_risen(limit, pool.share(text), then, now)]
    later = {text: pool.share(text) for text in risen}
    earlier = {text: min(limit, then.values[-1] * later[text] / now.values[-1]) for text in risen}
    unknown = dict.fromkeys(risen if limit else (), limit)
    unseen = 0 if pool.is_listed else sum(later[text] for text in unknown)
    return ThenAndNow(_with_bins(then, earlier), _with_bins(now, later), unknown, unseen)


def _split_pool_by_table(then: Distribution, now: Distribution, earlier: _Pool, later: _Pool) -> ThenAndNow:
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
    # Good-Turing: new rows bring new values about as often as the old rows had values of their own.
    expected = sum(rows == 1 and text not in chosen for text, rows in earlier.weights.items()) / then.rows
    unseen = sum(later.weights[text] for text in later.weights.keys() - earlier.weights.keys() - set(chosen))
    if earlier.is_complete and not later.is_listed and _has_risen(expected, unseen / now.rows, then, now):
        then, now = _with_unlisted(then, expected), _with_unlisted(now, unseen / now.rows)
    return ThenAndNow(then, now)


def _has_risen(before: float, after: float, then: Distribution, now: Distribution) -> bool:
    move, sizes = Move("", before, after), (then.rows, now.rows)
    return after > 2 * before and move.is_clear(*sizes) and move.term(*sizes) >= _LEAST_TERM


def _with_bins(counts: Distribution, shares: Mapping[str, float]) -> Distribution:
    own = map(rounded_share, shares.values())
    values = *counts.values[:-1], *own, _still_pooled(counts, sum(shares.values()))
    return replace(counts, categories=(*counts.categories, *shares), shares=(*values, *counts.shares[-3:]))


def _with_unlisted(counts: Distribution, share: float) -> Distribution:
    values = *counts.values[:-1], _still_pooled(counts, share)
    return replace(counts, shares=(*values, rounded_share(share), counts.missing, counts.refused))


def _still_pooled(counts: Distribution, taken: float) -> float:
    left = counts.values[-1] - taken
    return rounded_share(left) if left > _ROUNDING * counts.values[-1] else 0.0
