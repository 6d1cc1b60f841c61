"""Reads a table to learn from: types come from the cells, unless they are declared."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kb.engine.table import MISSING, Array, Column, Examples, Table
from kb.grammar.messages import KbError, Note, option
from kb.grammar.model import Attribute, RuleSet, Target
from kb.tables.binding import no_target_note
from kb.tables.cells.sample import FEW_VALUES
from kb.tables.cells.spelling import group_by
from kb.tables.cells.untyped import Cells, Coded
from kb.tables.extras import ExtraColumns, Weight
from kb.tables.fingerprint import fingerprint
from kb.tables.formats.opening import open_source
from kb.tables.formats.source import Source
from kb.tables.options import DEFAULTS, Data, ReadOptions, as_texts
from kb.tables.training import screening
from kb.tables.training.columns import declared_column, infer_column
from kb.tables.training.targets import read_target
from kb.wording import all_shown, shown

_LARGEST_SHARE_OF_TOTAL = 0.45
"""A last cell is no total if one cell above makes up this much of it, as in a series that doubles."""


@dataclass(frozen=True)
class TrainingTable:
    """A table read for learning. `left_out` gives the reason for each column that kb itself set aside.

    `rows` has each example's place in the table, from 0. Rows without a target are not examples.
    `never_used` declares the columns that the user ignored.
    """

    examples: Examples
    notes: tuple[Note, ...]
    left_out: dict[str, str]
    fingerprint: str
    rows: Array
    never_used: tuple[Attribute, ...] = ()


def read_examples(
    data: Data,
    target: str | None = None,
    ignore: Sequence[str] = (),
    given: RuleSet = RuleSet(),
    bins: int | None = None,
    options: ReadOptions = DEFAULTS,
    every_column: bool = False,
    *,
    weight: Weight = None,
    group: str | None = None,
    time: str | None = None,
) -> TrainingTable:
    """Reads a table as examples. The target is `target`, else that of `given`, else the last column not
    ignored.

    Columns that look like identifiers or are constant stay in if they are declared, or with `every_column`.
    """
    target = str(target) if target is not None else given.target.name if given.target else None
    with open_source(data, options, [target] if target else []) as source:
        ignored = set(source.find_all(as_texts(ignore), "to ignore"))
        extra = ExtraColumns(source, weight, group, time)
        target_name = _find_target(source, target, ignored, extra)
        ignored.update(extra.names.values())
        block = source.whole(source.names)
        if not block.row_count:
            raise KbError("no-rows", f"{source.label} has no rows")
        mark = fingerprint(source, block)
        declared = _declarations(source, given, options)
        read = {
            name: _read_column(source, name, block.cells.pop(name), declared.get(name), options, every_column)
            for name in source.names
            if name != target_name and name not in ignored
        }
        left_out = {name: each for name, each in read.items() if isinstance(each, str)}
        columns = [_writable(each) for each in read.values() if isinstance(each, Column)]
        _refuse_totals(source, columns)
        stated = (
            given.target if given.target and source.lookup.find(given.target.name) == target_name else None
        )
        classes, labels = read_target(source, target_name, block.cells[target_name], stated, bins, options)
        table, rows = Table(tuple(columns), block.row_count), np.flatnonzero(labels != MISSING)
        _refuse_repeated_header(source, table, classes, labels)
        if not every_column:
            table = _screen(source, table, rows, {each.name for each in declared.values()}, left_out)
        examples = Examples(table, classes, labels, *extra.read(block, labels != MISSING, options))
        if len(rows) < block.row_count:
            examples = examples.take(rows)
            source.notes.append(no_target_note(block.row_count - len(rows)))
        _note_screening(source, examples, left_out)
        return TrainingTable(examples, tuple(source.notes), left_out, mark, rows)


def _find_target(source: Source, target: str | None, ignored: set[str], extra: ExtraColumns) -> str:
    candidates = [name for name in source.names if name not in ignored and name not in extra.names.values()]
    if len(source.names) == 1:
        raise KbError(
            "one-column",
            f"{source.label} has only one column, {shown(source.names[0])}, and learning needs a target and "
            "another. If its cells should be split, name the character with " + option("delimiter"),
        )
    if not candidates:
        raise KbError("no-columns", f"{source.label} has no column left to learn from")
    purpose = "to take as the target (" + option("target") + ")"
    name = candidates[-1] if target is None else source.find_all([target], purpose)[0]
    extra.refuse_target(name)
    if name in ignored:
        raise KbError(
            "target-ignored", f"{shown(name)} is the target, so " + option("ignore") + " cannot leave it out"
        )
    return name


def _writable(column: Column) -> Column:
    """Copies read-only values, as Arrow and pandas hand out, since kernels would compile again for them."""
    return replace(column, values=np.require(column.values, requirements="W"))


def _declarations(source: Source, given: RuleSet, options: ReadOptions) -> dict[str, Attribute]:
    """The attributes whose types are declared, keyed by the table's own column names."""
    attributes = given.attribute_by_name | {each.name: each for each in given.used_attributes}
    pairs = zip(source.lookup.find_each(list(attributes)), attributes.values(), strict=True)
    declared = {own: attribute for own, attribute in pairs if own is not None}
    for name in source.find_all(options.as_category, "for " + option("as_category")):
        if name not in declared or declared[name].kind != "category":
            declared[name] = Attribute(name, "category")
    return declared


def _read_column(
    source: Source, name: str, cells: Cells, declared: Attribute | None, options: ReadOptions, keep: bool
) -> Column | str:
    """The column, or why it is left out."""
    if declared:
        return declared_column(source, name, cells, declared, options)
    typed = infer_column(source, name, cells, options)
    if not isinstance(typed, Coded):
        return typed
    reason = None if keep else screening.unusable_text(typed)
    return reason or declared_column(source, name, typed, Attribute(name, "category"), options)


def _refuse_totals(source: Source, columns: Sequence[Column]) -> None:
    """Finds a totals row that has no label, by its sums."""
    measured = [each for each in columns if each.attribute.kind == "number" and len(each.values) > FEW_VALUES]
    with np.errstate(all="ignore"):
        sums = [
            each
            for each in measured
            if abs(each.values[-1] - np.nansum(each.values[:-1])) < 1e-6 * each.values[-1]
            and np.count_nonzero(each.values > 0) > FEW_VALUES
            and np.nanmin(each.values) >= 0
            and np.nanmax(each.values[:-1]) < _LARGEST_SHARE_OF_TOTAL * each.values[-1]
        ]
    if sums:
        last = len(sums[0].values) - 1
        why = "is the sum of the cells above it, so this is a totals row. Delete the row"
        raise source.cell_error("totals-row", last, sums[0].name, f"{sums[0].values[last]:.15g}", why)


def _refuse_repeated_header(source: Source, table: Table, target: Target, labels: Array) -> None:
    """Refuses a second header, left by joining files. A column of numbers would already have failed on it."""
    if target.name in target.classes and len(table.columns) > 1:
        row = int(np.argmax(labels == target.classes.index(target.name)))
        if all(column.value(row) == column.name for column in table.columns):
            raise source.cell_error(
                "repeated-header", row, target.name, target.name, "repeats the header. Delete the row"
            )


def _screen(source: Source, table: Table, rows: Array, declared: set[str], left_out: dict[str, str]) -> Table:
    """Drops the undeclared columns that are empty, constant or row numbers, and adds them to `left_out`."""
    free = [column for column in table.columns if column.name not in declared]
    for column in free:
        labelled = column if len(rows) == table.row_count else replace(column, values=column.values[rows])
        if reason := screening.unusable(labelled):
            left_out[column.name] = reason
    for column in free:
        is_first = (
            column.name == source.names[0] and sum(each.name not in left_out for each in table.columns) > 1
        )
        if column.name not in left_out and screening.numbers_the_rows(column, is_first):
            left_out[column.name] = screening.IDENTIFIER
    return table.select(column.name for column in table.columns if column.name not in left_out)


def _note_screening(source: Source, examples: Examples, left_out: dict[str, str]) -> None:
    for reason, names in group_by(left_out, left_out.__getitem__).items():
        to_keep = " (declare it in a " + option("start") + " file to keep it)"
        way_back = to_keep if reason == screening.IDENTIFIER else ""
        source.note("columns-left-out", f"Left out {all_shown(names, 10)}: {reason}" + way_back + ".")
    leaks = [column.name for column in examples.table.columns if screening.is_leak(column, examples.labels)]
    if leaks:
        subject = "Each of " * (len(leaks) > 1) + all_shown(leaks)
        fault = f"{subject} alone gives away {shown(examples.target.name)}, so it may be a leak. "
        advice = "If it is known only afterwards, leave it out with " + option("ignore") + "."
        source.note("possible-leak", fault + advice)
