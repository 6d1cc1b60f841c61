"""Compares a table with the training table's stored counts, or with another table."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from kb.base import KnowledgeBase
from kb.engine.table import Floats
from kb.files import Location
from kb.grammar.messages import KbError, Note, option
from kb.loading import load
from kb.monitoring.index import LARGE, MODERATE
from kb.monitoring.pooled import against_counts, against_table
from kb.monitoring.population import choose_bins, compared_attributes
from kb.monitoring.result import Drift, Shift, ThenAndNow, find_shifts
from kb.monitoring.streaming import Stream
from kb.record import Distribution
from kb.tables.formats.opening import readable_again
from kb.tables.options import DEFAULTS, Data, ReadOptions
from kb.wording import all_shown, counted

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
        earlier = Stream(base.engine, table, options, _label(reference, "the reference"))
        before = earlier.count(choose_bins(earlier.sample(), None))
    current, counts = Stream(base.engine, data, options, _label(data, "the data")), before.distributions()
    after = current.count(counts)
    pairs = (
        against_table(then, now, earlier.pools[then.subject], current.pools[then.subject])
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
    current = Stream(base.engine, data, options, _label(data, "the data"), weights)
    counts, training = stored_counts(base), base.record.training
    if not (counts and training):
        fault = f"{base.reference} has no counts of a training table"
        cause = ", or an edit has made them untrue" if training and base.record.hand_edited else ""
        raise KbError("no-reference", f"{fault}{cause}. " + _GIVE_REFERENCE)
    after = current.count(counts)
    pairs = (
        against_counts(then, now, current.pools[then.subject])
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
    return [each.name for each in compared_attributes(rules)] + [each.target.name for each in rules.deciders]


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
