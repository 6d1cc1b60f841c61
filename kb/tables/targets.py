"""The classes of a table's rows."""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

import numpy as np

from kb.engine.table import MISSING, Codes, Column, Floats
from kb.grammar.messages import KbError
from kb.grammar.model import Attribute, Target
from kb.tables.categories import settle_categories
from kb.tables.cells.numbers import is_number
from kb.tables.cells.spelling import Categories, Names, cell_text, trim
from kb.tables.cells.untyped import Cells, Coded, encode, is_text
from kb.tables.measures import NumberReader
from kb.tables.options import ReadOptions
from kb.tables.source import Source
from kb.tables.training.columns import FEW_VALUES, declared_column, measure_or_code
from kb.wording import shown

MAX_CLASSES = 1000
_MOST_NUMBERED_CLASSES = 20


def read_target(
    source: Source, name: str, cells: Cells, declared: Target | None, bins: int | None, options: ReadOptions
) -> tuple[Target, Codes]:
    """The target, and each row's class or MISSING."""
    if bins is not None:
        if _is_textual(cells) and not any(is_number(trim(text)) for text in encode(cells).texts):
            raise KbError(
                "TODO",
                f"{source.label}: --bins cuts numbers, and the target {shown(name)} holds none. "
                "Leave --bins out, or choose another column with --target",
            )
        values = declared_column(source, name, cells, Attribute(name, "number"), options).values
        target = _equal_bins(source, declared.name if declared else name, values, bins)
        labels = cut(values, target)
    elif declared and declared.cuts and not names_classes(cells, declared, options):
        target, labels = declared, cut(NumberReader(source, name, options).read(cells), declared)
    else:
        target, labels = _read_classes(source, name, cells, declared, options)
    sizes = np.bincount(labels[labels != MISSING], minlength=1)
    if not sizes.any():
        raise _no_target(source, name)
    if np.count_nonzero(sizes) == 1:
        raise KbError(
            "TODO",
            f"{source.label}: the target {shown(name)} has only one class, "
            f"{shown(target.classes[sizes.argmax()])}, and learning needs two. "
            "Add rows of another, or choose a column with --target",
        )
    return target, labels


def cut(values: Floats, target: Target) -> Codes:
    return np.where(np.isnan(values), MISSING, np.searchsorted(target.cuts, values)).astype(np.int32)


def names_classes(cells: Cells, target: Target, options: ReadOptions) -> bool:
    """Whether a column holds the classes of a target with cuts, and not the numbers to cut."""
    if not _is_textual(cells):
        return False
    classes = Categories(target.classes, options)
    named = (classes.read(text) for text in encode(cells).texts)
    return all(each is None or each in classes.known for each in named) and not any(
        map(str.isdigit, target.classes)
    )


def _is_textual(cells: Cells) -> bool:
    return is_text(cells) or isinstance(cells, Coded) or hasattr(cells, "dictionary")


def _no_target(source: Source, name: str) -> KbError:
    return KbError(
        "TODO",
        f"{source.label}: the target {shown(name)} is empty in every row; choose a column with --target",
    )


def _read_classes(
    source: Source, name: str, cells: Cells, declared: Target | None, options: ReadOptions
) -> tuple[Target, Codes]:
    is_free = not declared and Names(options.as_category).find(name) is None
    if is_free and isinstance(typed := measure_or_code(source, name, cells, options, strict=False), Column):
        _refuse_continuous(source, typed)
    classes, is_ordered = (declared.classes, declared.ordered) if declared else ((), False)
    coded = settle_categories(
        source, name, encode(cells), Attribute(name, "category", classes, is_ordered), options
    )
    sizes = coded.counts()
    if len(sizes) > MAX_CLASSES or (is_free and len(sizes) > max(_MOST_NUMBERED_CLASSES, 0.9 * sizes.sum())):
        limit = (
            f"the limit is {MAX_CLASSES:,}" if len(sizes) > MAX_CLASSES else "nearly every row has its own"
        )
        raise KbError(
            "TODO",
            f"{source.label}: the target {shown(name)} has {len(sizes):,} classes, and {limit}. "
            "Choose another column with --target, or cut numbers into classes with --bins N",
        )
    if declared:
        return replace(declared, classes=tuple(coded.texts)), coded.codes.astype(np.int32)
    if not coded.ordered:
        coded = coded.renamed(coded.texts, [coded.texts[at] for at in np.argsort(-sizes, kind="stable")])
    return Target(name, tuple(coded.texts), coded.ordered), coded.codes.astype(np.int32)


def _refuse_continuous(source: Source, column: Column) -> None:
    """Few values are classes, and so are whole numbers that run on from 0 or 1."""
    values, counts = np.unique_counts(column.values[column.known()])
    if (values == np.floor(values)).all():
        is_numbered = len(values) > 0 and values.min() in (0, 1) and len(values) >= 0.9 * values.max()
        fits = is_numbered or len(values) <= min(_MOST_NUMBERED_CLASSES, max(FEW_VALUES, counts.sum() / 2))
    else:
        fits = len(values) <= min(FEW_VALUES, max(2, counts.sum() / 2))
    if not fits:
        raise KbError(
            "TODO",
            f"{source.label}: the target {shown(column.name)} is continuous, with {len(values):,} "
            f"different {column.attribute.kind}s, and kb learns classes. Choose another column with "
            "--target, cut this one into ordered classes with --bins N, "
            f"or pass --as-category {shown(column.name)} if each value is a class",
        )


def _equal_bins(source: Source, name: str, values: Floats, bins: int) -> Target:
    if not 2 <= bins <= MAX_CLASSES:
        raise KbError("TODO", f"--bins takes a number from 2 to {MAX_CLASSES:,}, not {bins}")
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
        source.notes.append(
            f"The values of {shown(name)} repeat, so they make {len(cuts) + 1} classes, not {bins}."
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
