"""Reads the target column of a table to learn from: its classes or amounts, and each row's label."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from kb.engine.table import MISSING, Array, Codes, Column, Floats
from kb.grammar.messages import KbError, Phrase, option
from kb.grammar.model import Attribute, Target
from kb.grammar.words import LabelType, bare_label_type, trim
from kb.tables.cells.numbers import is_number
from kb.tables.cells.readers import bin_labels, read_binned, refuse_date
from kb.tables.cells.spelling import Names, cell_text
from kb.tables.cells.untyped import (
    FEW_VALUES,
    Cells,
    CellSample,
    Coded,
    encode,
    holds_strings,
    is_categorical,
    is_text,
    is_textual,
)
from kb.tables.formats.source import Source
from kb.tables.options import ReadOptions
from kb.tables.training.columns import declared_column, infer_column, merging_of, settle_categories
from kb.tables.training.screening import NEARLY_ALL
from kb.wording import shown

MAX_CLASSES = 1000
_MOST_NUMBERED_CLASSES = 20
"""A target with more different whole numbers than this is taken for an amount, unless they count up."""
_THIN_END = 0.05
"""Numbers that count up are an amount too if their lowest or highest quarter has under this share of rows."""
_ROWS_FOR_A_CLASS = 10
"""Nor are they classes if each would have fewer rows than this on average."""
_THIN_TAIL, _TAIL_TO_MODE = 0.01, 0.1
"""The greatest of some counts has at most these shares of all the rows, and of the commonest count's."""
_MANY_NUMBERED_CLASSES = 6
"""From this many numbered classes, a note says how to take them as an amount."""
_BINS = Phrase("`bins=N`", "--bins N")
_CHOOSE_ANOTHER = "Choose another column with " + option("target")


def read_target(
    source: Source,
    name: str,
    cells: Cells,
    declared: Target | None,
    bins: int | None,
    as_amount: str | None,
    options: ReadOptions,
) -> tuple[Target, Array]:
    """The target, and each row's index into its classes or MISSING; or else its amount or NaN.

    `bins` cuts numbers into classes, and the option named by `as_amount` takes them as they are, however few.
    """
    refuse_date(declared)
    own_name = declared.name if declared else name
    is_category = Names(options.as_category).find(name) is not None
    if as_amount and (bins is not None or is_category):
        other = option("bins") if bins is not None else option("as_category", [name])
        raise KbError("bad-option", other + " makes classes, so it cannot go with " + option(as_amount))
    if bins is not None:
        values = _read_numbers(source, Attribute(name, "number"), cells, "bins", options).values
        target = _equal_bins(source, own_name, values, bins)
        return target, bin_labels(values, target)
    if declared and declared.kind == "amount":
        if is_category:
            target, labels = _read_classes(source, name, cells, None, options)
            return replace(target, name=own_name), labels
        numbers = declared_column(source, name, cells, _as_number(name, cells, declared, options), options)
        return replace(declared, unit=numbers.attribute.unit), numbers.values
    if as_amount:
        numbers = _read_numbers(source, _as_number(name, cells, None, options), cells, as_amount, options)
        return Target(own_name, (), unit=numbers.attribute.unit), numbers.values
    if declared and (binned := read_binned(source, name, cells, declared, options)) is not None:
        return declared, binned
    if not (declared or is_category) and (column := _apparent_amounts(source, name, cells, options)):
        return Target(name, (), unit=column.attribute.unit), column.values
    return _read_classes(source, name, cells, declared, options)


def has_label(labels: Array) -> Array:
    return ~np.isnan(labels) if labels.dtype.kind == "f" else labels != MISSING


def require_outcomes(source: Source, name: str, target: Target, labels: Array) -> None:
    """Refuses a target that has no amounts, or fewer than two classes."""
    labels = labels[has_label(labels)]
    if not len(labels):
        raise _no_target(source, name)
    if target.classes and labels.min() == labels.max():
        raise KbError(
            "one-class",
            f"{source.label}: the target {shown(name)} has only one class, "
            f"{shown(target.classes[labels[0]])}, and learning needs two. "
            "Add rows of another, or choose a column with " + option("target"),
        )


def _as_number(name: str, cells: Cells, declared: Target | None, options: ReadOptions) -> Attribute:
    unit = declared.unit if declared else None
    if not unit and is_textual(cells):
        unit = CellSample(encode(cells), options).unit
    return Attribute(name, "number", unit=unit)


def _read_numbers(
    source: Source, attribute: Attribute, cells: Cells, keyword: str, options: ReadOptions
) -> Column:
    """The target's numbers, for the option with this keyword."""
    name = attribute.name
    if is_textual(cells) and not (attribute.unit or any(map(is_number, map(trim, encode(cells).texts)))):
        fault = option(keyword) + f" needs numbers, and the target {shown(name)} holds none. "
        advice = _CHOOSE_ANOTHER + ", or leave out " + option(keyword)
        raise KbError("target-not-numeric", f"{source.label}: " + fault + advice)
    return declared_column(source, name, cells, attribute, options)


def _no_target(source: Source, name: str) -> KbError:
    fault = f"{source.label}: the target {shown(name)} is empty in every row. "
    return KbError("empty-target", fault + _CHOOSE_ANOTHER)


def _read_classes(
    source: Source, name: str, cells: Cells, declared: Target | None, options: ReadOptions
) -> tuple[Target, Codes]:
    is_inferred = not declared and Names(options.as_category).find(name) is None
    classes, is_ordered = (declared.classes, declared.ordered) if declared else ((), False)
    attribute, merging = Attribute(name, "category", classes, is_ordered), merging_of(name, cells, options)
    column = settle_categories(source, name, encode(cells), attribute, options, merging, are_classes=True)
    coded = Coded(column.attribute.categories, column.values, column.attribute.ordered)
    sizes = coded.counts()
    hardly_repeats = is_inferred and len(sizes) > max(_MOST_NUMBERED_CLASSES, NEARLY_ALL * sizes.sum())
    if (is_over_limit := len(sizes) > MAX_CLASSES) or hardly_repeats:
        why = f"the limit is {MAX_CLASSES:,}" if is_over_limit else "nearly every row has its own"
        fault = f"{source.label}: the target {shown(name)} has {len(sizes):,} classes, and {why}. "
        advice = _CHOOSE_ANOTHER + ", or cut numbers into classes with " + _BINS
        raise KbError("too-many-classes", fault + advice)
    labels = _label_type(source, cells, coded.texts, declared)
    if declared:
        return replace(declared, classes=tuple(coded.texts), labels=labels), coded.codes.astype(np.int32)
    if (
        is_inferred
        and labels == "number"
        and not is_categorical(cells)
        and len(sizes) >= _MANY_NUMBERED_CLASSES
    ):
        taken = f"Took the numbers of {shown(name)} as {len(sizes):,} classes. To learn an amount, pass "
        source.note("target-is-classes", taken + option("amount", True) + ".")
    if not coded.ordered:
        coded = coded.renamed(coded.texts, [coded.texts[at] for at in np.argsort(-sizes, kind="stable")])
    return Target(name, tuple(coded.texts), coded.ordered, labels=labels), coded.codes.astype(np.int32)


def _label_type(source: Source, cells: Cells, classes: Sequence[str], declared: Target | None) -> LabelType:
    """What the classes are in Python. A frame's own type settles it; else the declaration or the spelling."""
    if not holds_strings(cells):
        return bare_label_type(classes)
    if declared and (is_categorical(cells) or not source.has_typed_strings):
        return declared.labels if declared.labels == bare_label_type(classes) else "text"
    return "text" if source.has_typed_strings else bare_label_type(classes)


def _apparent_amounts(source: Source, name: str, cells: Cells, options: ReadOptions) -> Column | None:
    """The column, if it has too many different numbers for them to be classes. A note then says so."""
    typed = infer_column(source, name, cells, options, strict=False)
    if isinstance(typed, Coded):
        has_many = is_text(cells) and len(typed.texts) > _MOST_NUMBERED_CLASSES
        if has_many and CellSample(typed, options).has_stray_words:
            infer_column(source, name, cells, options)  # It raises the error that lists those words.
        return None
    values, counts = np.unique_counts(typed.values[typed.known()])
    if _may_be_classes(values, counts):
        return None
    keep = option("as_category", [name]) + " if each value is a class"
    if (kind := typed.attribute.kind) != "number":
        fault = (
            f"{source.label}: the target {shown(name)} has {len(values):,} different {kind}s, "
            "and kb learns classes or numbers. "
        )
        raise KbError("continuous-target", fault + _CHOOSE_ANOTHER + ", or pass " + keep)
    is_count = len(values) <= _MOST_NUMBERED_CLASSES and _are_counts(values, counts)
    why = "it counts from 0 and tails off" if is_count else f"it has {len(values):,} different numbers"
    taken = f"Took {shown(name)} as an amount, since {why}. "
    ways = "For classes, cut it with " + _BINS
    source.note(
        "target-is-amount", taken + ways + (", or pass " + keep if len(values) <= MAX_CLASSES else "") + "."
    )
    return typed


def _may_be_classes(values: Floats, counts: Array) -> bool:
    """Whether there are few values, or they number classes: they count from 0 or 1, and do not tail off."""
    rows = counts.sum()
    if (values != np.floor(values)).any():
        return bool(len(values) <= min(FEW_VALUES, max(2, rows / 2)))
    if _are_counts(values, counts):
        return False
    if len(values) <= min(_MOST_NUMBERED_CLASSES, max(FEW_VALUES, rows / 2)):
        return True
    quarter = len(values) // 4
    return bool(
        values[0] in (0, 1)
        and NEARLY_ALL * values[-1] <= len(values) <= min(MAX_CLASSES, rows / _ROWS_FOR_A_CLASS)
        and min(counts[:quarter].sum(), counts[-quarter:].sum()) >= _THIN_END * rows
    )


def _are_counts(values: Floats, sizes: Array) -> bool:
    """Whether the numbers start 0, 1, 2 and grow ever rarer, within chance, to almost none."""
    if values[:3].tolist() != [0, 1, 2] or (values % 1).any():
        return False
    if sizes[-1] > min(_THIN_TAIL * sizes.sum(), _TAIL_TO_MODE * sizes.max()):
        return False
    tail = sizes[1 + sizes[1:].argmax() :]
    return bool(len(tail) > 1 and (np.diff(tail) <= 3 * np.sqrt(tail[1:] + tail[:-1])).all())


def _equal_bins(source: Source, name: str, values: Floats, bins: int) -> Target:
    """An ordered target whose cuts divide the values into `bins` classes of about equal size."""
    if not 2 <= bins <= MAX_CLASSES:
        raise KbError("bad-option", option("bins") + f" takes a number from 2 to {MAX_CLASSES:,}, not {bins}")
    known = np.sort(values[~np.isnan(values)])
    if len(known) == 0:
        raise _no_target(source, name)
    steps = np.flatnonzero(known[1:] > known[:-1]) + 1
    if len(steps) == 0:
        return Target(name, (cell_text(float(known[0])),))
    cuts: list[float] = []
    done = 0
    for classes_left in range(bins, 1, -1):
        steps = steps[steps > done]
        if len(steps):
            done = steps[np.abs(steps - (done + (len(known) - done) / classes_left)).argmin()]
            cuts.append(_short_cut(float(known[done - 1]), float(known[done])))
    if len(cuts) + 1 < bins:
        source.note(
            "fewer-bins",
            f"The values of {shown(name)} repeat, so they make {len(cuts) + 1} classes, not {bins}.",
        )
    edges = [cell_text(each) for each in cuts]
    classes = (
        f"up_to_{edges[0]}",
        *(f"{low}_to_{high}" for low, high in pairwise(edges)),
        f"over_{edges[-1]}",
    )
    return Target(name, classes, ordered=True, cuts=tuple(cuts))


def _short_cut(low: float, high: float) -> float:
    """A number of few digits that is at least `low` and under `high`."""
    candidates = (
        float(f"{each:.{digits}g}") for digits in range(1, 18) for each in (low / 2 + high / 2, low)
    )
    return next(each for each in candidates if low <= each < high)
