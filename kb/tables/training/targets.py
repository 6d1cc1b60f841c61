"""Reads the target column of a table to learn from: its classes, and each row's label."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from kb.engine.table import MISSING, Codes, Column, Floats
from kb.grammar.messages import KbError, Phrase, option
from kb.grammar.model import Attribute, Target
from kb.grammar.words import LabelType, bare_label_type
from kb.tables.cells.numbers import is_number
from kb.tables.cells.readers import bin_labels, read_binned
from kb.tables.cells.sample import FEW_VALUES
from kb.tables.cells.spelling import Names, cell_text, trim
from kb.tables.cells.untyped import Cells, Coded, encode, holds_strings, is_categorical, is_textual
from kb.tables.formats.source import Source
from kb.tables.options import ReadOptions
from kb.tables.training.categories import merging_of, settle_categories
from kb.tables.training.columns import declared_column, infer_column
from kb.tables.training.screening import NEARLY_ALL
from kb.wording import shown

MAX_CLASSES = 1000
_MOST_NUMBERED_CLASSES = 20
"""A target with more different whole numbers than this is taken for an amount, unless they count up."""
_BINS = Phrase("`bins=N`", "--bins N")
_CHOOSE_ANOTHER = "Choose another column with " + option("target")


def read_target(
    source: Source, name: str, cells: Cells, declared: Target | None, bins: int | None, options: ReadOptions
) -> tuple[Target, Codes]:
    """The target, and each row's index into its classes or MISSING. `bins` cuts numbers into classes."""
    if bins is not None:
        if is_textual(cells) and not any(is_number(trim(text)) for text in encode(cells).texts):
            fault = option("bins") + f" cuts numbers, and the target {shown(name)} holds none. "
            advice = _CHOOSE_ANOTHER + ", or leave out " + option("bins")
            raise KbError("target-not-numeric", f"{source.label}: " + fault + advice)
        values = declared_column(source, name, cells, Attribute(name, "number"), options).values
        target = _equal_bins(source, declared.name if declared else name, values, bins)
        labels = bin_labels(values, target)
    elif declared and (binned := read_binned(source, name, cells, declared, options)) is not None:
        target, labels = declared, binned
    else:
        target, labels = _read_classes(source, name, cells, declared, options)
    require_two_classes(source, name, target, labels)
    return target, labels


def require_two_classes(source: Source, name: str, target: Target, labels: Codes) -> None:
    sizes = np.bincount(labels[labels != MISSING], minlength=1)
    if not sizes.any():
        raise _no_target(source, name)
    if np.count_nonzero(sizes) == 1:
        raise KbError(
            "one-class",
            f"{source.label}: the target {shown(name)} has only one class, "
            f"{shown(target.classes[sizes.argmax()])}, and learning needs two. "
            "Add rows of another, or choose a column with " + option("target"),
        )


def _no_target(source: Source, name: str) -> KbError:
    fault = f"{source.label}: the target {shown(name)} is empty in every row. "
    return KbError("empty-target", fault + _CHOOSE_ANOTHER)


def _read_classes(
    source: Source, name: str, cells: Cells, declared: Target | None, options: ReadOptions
) -> tuple[Target, Codes]:
    is_inferred = not declared and Names(options.as_category).find(name) is None
    if is_inferred and isinstance(typed := infer_column(source, name, cells, options, strict=False), Column):
        _refuse_continuous(source, typed)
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


def _refuse_continuous(source: Source, column: Column) -> None:
    """Refuses a numeric target, unless it has few values or they are whole numbers from 0 or 1 upwards."""
    values, counts = np.unique_counts(column.values[column.known()])
    if (values == np.floor(values)).all():
        is_numbered = len(values) > 0 and values.min() in (0, 1) and len(values) >= NEARLY_ALL * values.max()
        fits = is_numbered or len(values) <= min(_MOST_NUMBERED_CLASSES, max(FEW_VALUES, counts.sum() / 2))
    else:
        fits = len(values) <= min(FEW_VALUES, max(2, counts.sum() / 2))
    if not fits:
        fault = (
            f"{source.label}: the target {shown(column.name)} is continuous, with {len(values):,} "
            f"different {column.attribute.kind}s, and kb learns classes. "
        )
        cut = ", cut this one into ordered classes with " + _BINS
        keep = ", or pass " + option("as_category", [column.name]) + " if each value is a class"
        raise KbError("continuous-target", fault + _CHOOSE_ANOTHER + cut + keep)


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
