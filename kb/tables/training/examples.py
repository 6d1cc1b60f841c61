"""Reads a table to learn from: types come from the cells, unless they are declared."""

import math
import sys
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kb.engine.engine import evaluate
from kb.engine.table import MISSING, Array, Column, Examples, Table
from kb.grammar.expressions import sources
from kb.grammar.graph.declared import refusals_of
from kb.grammar.messages import KbError, Note, option, phrase
from kb.grammar.model import Attribute, RuleSet, Target
from kb.grammar.words import trim
from kb.learners.writing.declarations import HAD_INFINITIES
from kb.learners.writing.typical import learned_earlier
from kb.tables.binding import fingerprint, no_target_note, read_for_counts
from kb.tables.cells.readers import require_finite, require_one_zone
from kb.tables.cells.spelling import MISSING_WORDS, SPREADSHEET_ERRORS, StrayWords, group_by
from kb.tables.cells.untyped import FEW_VALUES, Cells, Coded, encode, is_text
from kb.tables.extras import Count, ExtraColumns, Weight
from kb.tables.formats.frames import with_column_names
from kb.tables.formats.opening import open_source
from kb.tables.formats.source import Block, Source
from kb.tables.options import DEFAULTS, Data, ReadOptions, as_texts
from kb.tables.training import screening
from kb.tables.training.columns import (
    apparent_kind,
    as_categories,
    declared_column,
    infer_column,
    merging_of,
    settle_categories,
)
from kb.tables.training.targets import has_label, read_target, require_outcomes
from kb.wording import all_shown, counted, listed, shown

_LARGEST_SHARE_OF_TOTAL = 0.45
"""A last cell is no total if one cell above makes up this much of it, as in a series that doubles."""


@dataclass(frozen=True)
class TrainingTable:
    """A table read for learning. `left_out` gives the reason for each column that kb itself set aside.

    `rows` has each example's place in the table, from 0. Refused rows and those without a target are
    not examples, and a row with a count is several. `never_used` declares the columns that the user ignored.
    `for_counts` is from `read_for_counts`. `banned` has the examples' values of the columns that are never
    used, apart from identifiers, free text and any that cannot be read.
    """

    examples: Examples
    notes: tuple[Note, ...]
    left_out: dict[str, str]
    fingerprint: str
    rows: Array
    for_counts: Table
    never_used: tuple[Attribute, ...] = ()
    banned: Table = Table((), 0)


def read_examples(
    data: Data,
    target: str | None = None,
    ignore: Sequence[str] = (),
    given: RuleSet = RuleSet(),
    bins: int | None = None,
    options: ReadOptions = DEFAULTS,
    every_column: bool = False,
    *,
    amount: bool = False,
    weight: Weight = None,
    group: str | None = None,
    time: str | None = None,
    count: Count = None,
    exposure: str | None = None,
    to_count: Sequence[Attribute] = (),
) -> TrainingTable:
    """Reads a table as examples.

    The target is `target`, else that of `given`, else the last column that is not ignored.
    Columns that look like identifiers or are constant stay in if they are declared, or with `every_column`.
    The columns that `weight`, `group`, `time` and `count` name describe the rows, and are not learned from.
    Nor are those named as a `let` or another target of `given`, since the rules work these out. `exposure`
    makes the target an amount.
    """
    target = str(target) if target is not None else given.target.name if given.target else None
    with open_source(with_column_names(data, given), options, [target] if target else []) as source:
        ignored = source.find_all(as_texts(ignore), "to ignore")
        declared, extra = (
            _declarations(source, given, options),
            ExtraColumns(source, weight, group, time, count),
        )
        unused = {*ignored, *extra.names.values(), *(name for name in declared if declared[name].never_used)}
        derived = [each.name for each in given.lets] + [each.target.name for each in given.others]
        worked_out = [
            own for own in source.lookup.find_each(derived) if own and own not in (*declared, *unused)
        ]
        unused.update(worked_out)
        at_risk = (
            None if exposure is None else source.find_all([str(exposure)], "for " + option("exposure"))[0]
        )
        target_name = _find_target(source, target, ignored, unused | {at_risk or ""})
        extra.refuse_target(target_name)
        if at_risk is not None:
            _declare_exposure(at_risk, declared, unused | {target_name})
        is_summary = "count" in extra.names
        block = source.whole(source.names)
        if not block.row_count:
            raise KbError("no-rows", f"{source.label} has no rows")
        digest = fingerprint(source, block)
        never_used = tuple(
            _never_used(name, block.cells[name], declared.get(name), options)
            for name in source.names
            if name in ignored
        )
        never = {name: each for name, each in declared.items() if each.never_used and name != target_name}
        never |= zip([name for name in source.names if name in ignored], never_used, strict=True)
        banned = _read_banned(source, block, never, extra.names.values(), options)
        names = [name for name in source.names if name != target_name and name not in unused]
        for_counts = read_for_counts(source, block, to_count, set(names), options)
        exposed = block.cells.get(at_risk or "")
        columns, left_out = _read_columns(source, block, names, declared, options, every_column or is_summary)
        left_out |= {name: screening.WORKED_OUT for name in worked_out if name != target_name}
        _refuse_totals(source, columns)
        require_one_zone(source, columns)
        stated = (
            given.target if given.target and source.lookup.find(given.target.name) == target_name else None
        )
        cells, as_amount = block.cells[target_name], "amount" if amount else at_risk and "exposure"
        outcome, labels = read_target(source, target_name, cells, stated, bins, as_amount, options)
        require_outcomes(source, target_name, outcome, labels)
        if outcome.kind == "amount":
            _refuse_totals(source, [Column(Attribute(target_name, "number"), labels)])
        table, is_used = Table(tuple(columns), block.row_count), has_label(labels)
        _refuse_repeated_header(source, table, outcome, labels)
        if not is_used.all():
            source.notes.append(no_target_note(block.row_count - int(is_used.sum())))
        is_used &= ~_refused_rows(source, table, list(declared.values()), is_used)
        table, rows = _within_closed_lists(table, list(declared.values())), np.flatnonzero(is_used)
        require_outcomes(source, target_name, outcome, labels[rows])
        if at_risk is not None and exposed is not None:
            exposure = declared[at_risk].name
            extra.require_exposures(at_risk, exposed, table[exposure].values, labels, rows)
        table = _without_infinities(source, table, given)
        rows, extras = extra.read(block, is_used, options).of_rows(rows)
        if not every_column:
            known = {each.name for each in declared.values()}
            table = _without_unusable(source, table, rows, known, left_out, is_summary)
            table = _with_codes_as_categories(source, table, labels, rows, declared, given)
        if is_summary or len(rows) < block.row_count:
            table, labels = table.take(rows), labels[rows]
            require_outcomes(source, target_name, outcome, labels)
        examples = Examples(table, outcome, labels, *extras, exposure)
        extra.refuse_likely_counts(examples)
        if is_summary and outcome.classes and not (stated or outcome.ordered):
            commonest = np.argsort(-np.bincount(labels, extras.counts, examples.class_count), kind="stable")
            examples = examples.under(
                replace(outcome, classes=tuple(outcome.classes[at] for at in commonest))
            )
        _note_screening(source, examples, left_out)
        notes = tuple(source.notes)
        return TrainingTable(
            examples, notes, left_out, digest, rows, for_counts, never_used, banned.take(rows)
        )


def _find_target(source: Source, target: str | None, ignored: list[str], unused: set[str]) -> str:
    candidates = [name for name in source.names if name not in unused]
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
    if name in ignored:
        raise KbError(
            "target-ignored", f"{shown(name)} is the target, so " + option("ignore") + " cannot leave it out"
        )
    return name


def _declare_exposure(name: str, declared: dict[str, Attribute], taken: set[str]) -> None:
    if name in taken or declared.setdefault(name, Attribute(name, "number")).kind != "number":
        fault = f" needs a column of numbers that has no other use, which {shown(name)} is not"
        raise KbError("bad-option", option("exposure") + fault)


def _without_infinities(source: Source, table: Table, given: RuleSet) -> Table:
    """Gives learners a finite value for `inf`, just beyond the column's largest, and likewise for `-inf`."""
    infinite = [each for each in table.columns if not each.is_category and np.isinf(each.values).any()]
    if not infinite:
        return table
    in_formulas = {each.name for let in given.lets if let.formula for each in sources(let.formula)}
    for column in infinite:
        if column.name in in_formulas:
            require_finite(source, column.name, column.values, "cannot be learned from through a `let`")
    names = all_shown(each.name for each in infinite)
    source.note("infinite-values", f"Took the infinite values of {names} as just beyond the other values.")
    return Table(
        tuple(_clipped(each) if each in infinite else each for each in table.columns), table.row_count
    )


def _clipped(column: Column) -> Column:
    """The step beyond is the mean gap between the column's values, so that it weighs as any other does."""
    distinct = np.unique(column.values[np.isfinite(column.values)]).tolist() or [0.0]
    least, greatest = distinct[0], distinct[-1]
    step = (greatest - least) / (len(distinct) - 1) if len(distinct) > 1 else max(abs(greatest), 1)
    marked = replace(column.attribute, layout=replace(column.attribute.layout, beside=HAD_INFINITIES))
    return Column(marked, column.values.clip(_beyond(least, -step), _beyond(greatest, step)))


def _beyond(end: float, step: float) -> float:
    """A finite number that is not whole, since learners may take a whole one for a code and test `=`."""
    value = min(max(end + step, -sys.float_info.max), sys.float_info.max)
    return value - math.copysign(min(abs(step), 1) / 2, step) if value.is_integer() else value


def _declarations(source: Source, given: RuleSet, options: ReadOptions) -> dict[str, Attribute]:
    """The attributes whose types are declared, keyed by the table's own column names."""
    attributes = {each.name: each for each in (*given.attributes, *given.used_attributes)}
    for name in learned_earlier(given).intersection(attributes):
        # A learner's own shares are learned again, so new categories may join them.
        unlisted = attributes[name].unlisted
        attributes[name] = replace(
            attributes[name], usually=(), unlisted="allowed" if unlisted == "missing" else unlisted
        )
    pairs = zip(source.lookup.find_each(list(attributes)), attributes.values(), strict=True)
    declared = {own: attribute for own, attribute in pairs if own is not None}
    for name in source.find_all(options.as_category, "for " + option("as_category")):
        if name not in declared or not (declared[name].kind == "category" or declared[name].never_used):
            declared[name] = Attribute(name, "category")
    return declared


def _refused_rows(source: Source, table: Table, declared: list[Attribute], is_used: Array) -> Array:
    """Whether the declarations refuse each row where `is_used` is true. A note says how many, and why."""
    attributes = tuple(each for each in declared if each.name in table)
    grounds = refusals_of(attributes)
    if not grounds:
        return np.zeros(table.row_count, np.bool_)
    holds = evaluate(RuleSet(attributes=attributes), [each.test for each in grounds], table).holds & is_used
    refused = np.asarray(holds.any(axis=0))
    if refused.any():
        row = int(refused.argmax())
        ground = grounds[int(holds[:, row].argmax())]
        first = f"{source.place(row)}: {ground.cause(table[ground.attribute.name].value(row))}"
        if (refused == is_used).all():
            raise KbError("no-rows", f"the declarations refuse every row. The first is {first}")
        sizes = Counter(grounds[ground].attribute.name for ground in holds[:, refused].argmax(axis=0))
        by_column = listed([f"{size:,} for {shown(name)}" for name, size in sizes.most_common()])
        rows = counted(int(refused.sum()), "row")
        source.note(
            "rows-refused",
            f"Left out {rows} that the declarations refuse ({by_column}). The first is {first}.",
        )
    return refused


def _within_closed_lists(table: Table, declared: list[Attribute]) -> Table:
    """The table without the categories that closed lists lack."""
    closed = {each.name: each.categories for each in declared if each.unlisted == "refused"}

    def narrowed(column: Column) -> Column:
        categories = closed[column.name]
        codes = np.where(column.values < len(categories), column.values, MISSING)
        return Column(replace(column.attribute, categories=categories), codes)

    columns = (narrowed(column) if column.name in closed else column for column in table.columns)
    return Table(tuple(columns), table.row_count)


def _writable(column: Column) -> Column:
    """Copies read-only values, as Arrow and pandas hand out, since kernels would compile again for them."""
    return replace(column, values=np.require(column.values, requirements="W"))


def _never_used(name: str, cells: Cells, declared: Attribute | None, options: ReadOptions) -> Attribute:
    """An ignored column's declaration. It lists no values, since those may be the reason to ignore it."""
    return replace(declared or Attribute(name, apparent_kind(cells, options)), never_used=True)


def _read_banned(
    source: Source, block: Block, never: Mapping[str, Attribute], roles: Collection[str], options: ReadOptions
) -> Table:
    """Reads the columns that are never used, but for those that only describe the rows."""
    attributes = [
        attribute
        for name, attribute in never.items()
        if name not in roles
        and not (attribute.kind == "category" and screening.unusable_text(encode(block.cells[name])))
    ]
    return read_for_counts(source, block, attributes, (), options)


def _read_columns(
    source: Source,
    block: Block,
    names: Sequence[str],
    declared: Mapping[str, Attribute],
    options: ReadOptions,
    every_column: bool,
) -> tuple[list[Column], dict[str, str]]:
    """Takes the named columns out of the block. Returns those to learn from, and why others are left out."""
    columns, left_out, strays = [], {}, []
    blanks: set[str] = set()
    for name in names:
        cells, attribute = block.cells.pop(name), declared.get(name)
        try:
            if attribute and attribute.kind == "category":
                coded, merging = encode(cells, block.are_numbers.get(name)), merging_of(name, cells, options)
                column: Column | str = settle_categories(source, name, coded, attribute, options, merging)
            else:
                column = _read_column(source, name, cells, attribute, options, every_column)
        except StrayWords as fault:
            strays.append(fault)
            continue
        if isinstance(column, str):
            left_out[name] = column
        else:
            columns.append(_writable(column))
            if column.is_category and not column.known().all():
                blanks |= _missing_words_in(cells)
    if strays:
        blanks = blanks.union(*(_missing_words_in(cells) for cells in block.cells.values() if is_text(cells)))
        # Naming any missing word replaces the usual ones, so those that the table has must be named too.
        missing = sorted(blanks - {""}) if options.missing is None else options.missing
        raise _one_error(strays, missing, [name for name in names if name not in declared])
    return columns, left_out


def _one_error(faults: Sequence[StrayWords], missing: Collection[str], inferred: Sequence[str]) -> StrayWords:
    """One error for all the columns of a table to learn from. The `inferred` ones have no declared type."""
    words = {name: own for fault in faults for name, own in fault.words.items()}
    advice = phrase(", or delete their rows if those hold units or totals")
    if free := [name for name in words if name in inferred]:
        advice += ". If they are values, pass " + option("as_category", free)
    return StrayWords(faults[0].first, words, missing, advice)


def _missing_words_in(cells: Cells) -> frozenset[str]:
    return (MISSING_WORDS - SPREADSHEET_ERRORS).intersection(map(trim, encode(cells).texts))


def _read_column(
    source: Source,
    name: str,
    cells: Cells,
    declared: Attribute | None,
    options: ReadOptions,
    every_column: bool,
) -> Column | str:
    """The column, or why it is left out."""
    if declared:
        return declared_column(source, name, cells, declared, options, allow_infinite=True)
    typed = infer_column(source, name, cells, options, allow_infinite=True)
    if not isinstance(typed, Coded):
        return typed
    reason = None if every_column else screening.unusable_text(typed)
    merging = merging_of(name, cells, options)
    return reason or settle_categories(source, name, typed, Attribute(name, "category"), options, merging)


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


def _without_unusable(
    source: Source, table: Table, rows: Array, declared: set[str], left_out: dict[str, str], is_summary: bool
) -> Table:
    """Drops the undeclared columns that are empty, constant or row numbers, and adds them to `left_out`.

    A summary has one row for each value, so there a column that never repeats is no identifier.
    """
    free = [column for column in table.columns if column.name not in declared]
    for column in free:
        labelled = column.take(rows) if is_summary or len(rows) < table.row_count else column
        if reason := screening.unusable(labelled):
            left_out[column.name] = reason
    for column in () if is_summary else free:
        is_first = (
            column.name == source.names[0] and sum(each.name not in left_out for each in table.columns) > 1
        )
        if column.name not in left_out and screening.numbers_the_rows(column, is_first):
            left_out[column.name] = screening.IDENTIFIER
        elif column.name not in left_out and screening.names_subjects(column):
            left_out[column.name] = screening.SUBJECT
    return table.select(column.name for column in table.columns if column.name not in left_out)


def _with_codes_as_categories(
    source: Source,
    table: Table,
    labels: Array,
    rows: Array,
    declared: Mapping[str, Attribute],
    given: RuleSet,
) -> Table:
    """Makes categories of the undeclared whole numbers whose order says nothing of the target."""
    fixed = given.behind(each.name for each in given.lets).union(each.name for each in declared.values())
    free = (each for each in table.columns if each.name not in fixed)
    codes = [each.name for each in free if screening.acts_as_code(each.take(rows), labels[rows])]
    if not codes:
        return table
    read = (
        f"Read {all_shown(codes)} as categories, since the order of the numbers says little of the target. "
    )
    source.note("doubtful-type", read + "To keep a number, declare it in a " + option("start") + " file.")
    return Table(
        tuple(as_categories(each) if each.name in codes else each for each in table.columns), table.row_count
    )


def _note_screening(source: Source, examples: Examples, left_out: dict[str, str]) -> None:
    for reason, names in group_by(left_out, left_out.__getitem__).items():
        to_keep = " (declare it in a " + option("start") + " file to keep it)"
        how_to_keep = to_keep if reason == screening.IDENTIFIER else ""
        if reason == screening.SUBJECT:
            how_to_keep = to_keep
            if examples.groups is None:
                how_to_keep += ". To validate on unseen subjects, pass " + option("group", names[0])
        source.note("columns-left-out", f"Left out {all_shown(names, 10)}: {reason}" + how_to_keep + ".")
    if days := [column.name for column in examples.table.columns if screening.may_be_day_numbers(column)]:
        read = f"Read {all_shown(days)} as numbers, which look like a spreadsheet's day numbers. "
        source.note("doubtful-type", read + "If they are dates, format them as dates and save again.")
    is_leak = screening.is_leak if examples.target.classes else screening.restates_amount
    columns = (each for each in examples.table.columns if each.name != examples.exposure)
    leaks = [column.name for column in columns if is_leak(column, examples.labels)]
    if leaks:
        subject = f"Each of {all_shown(leaks)}" if len(leaks) > 1 else shown(leaks[0])
        fault = f"{subject} alone gives away {shown(examples.target.name)}, so it may be a leak. "
        advice = "If it is known only afterwards, leave it out with " + option("ignore") + "."
        source.note("possible-leak", fault + advice)
    elif not examples.target.classes and (parts := screening.summed_columns(examples.table, examples.labels)):
        fault = (
            f"{all_shown(parts)} together give away {shown(examples.target.name)}, so they may be a leak. "
        )
        advice = "If they are known only afterwards, leave them out with " + option("ignore") + "."
        source.note("possible-leak", fault + advice)
