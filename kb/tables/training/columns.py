"""Gives a column its type when learning, and its categories one spelling each, in a fixed order."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import replace
from itertools import compress
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kb.engine.table import MISSING, Column, Floats
from kb.grammar.model import Attribute, Kind
from kb.grammar.words import fold, squeeze, trim
from kb.tables.cells.numbers import is_number
from kb.tables.cells.readers import column_reader, require_finite, typed_kind, typed_zones
from kb.tables.cells.spelling import (
    MISSING_WORDS,
    TRUTH_WORDS,
    TRUTHS,
    Categories,
    Names,
    codes_in,
    drop_zero_decimals,
    group_by,
    is_short_code,
    missing_words_note,
)
from kb.tables.cells.untyped import (
    Cells,
    CellSample,
    Coded,
    empty_as_null,
    encode,
    is_categorical,
    is_text,
    to_arrow,
)
from kb.tables.formats.source import Source
from kb.tables.options import DEFAULTS, ReadOptions
from kb.wording import all_shown, counted, listed, shown

Merging = Literal["spellings", "numbers", "nothing"]
"""Which cells are one category: those alike but for case and spaces, only `1` and `1.0`, or none."""


def declared_column(
    source: Source,
    name: str,
    cells: Cells,
    attribute: Attribute,
    options: ReadOptions,
    allow_infinite: bool = False,
) -> Column:
    """Reads numbers, dates or times as the attribute says, and adds to the attribute what the cells show."""
    column = column_reader(source, name, attribute, options).column(cells)
    return _with_codes(column if allow_infinite else _finite(source, name, column), cells, options)


def _with_codes(column: Column, cells: Cells, options: ReadOptions) -> Column:
    """Declares those of the options' missing codes that occur in the column."""
    if not options.missing:
        return column
    blanks = encode(to_arrow(cells).filter(to_arrow(~column.known())))
    texts = compress(blanks.texts, blanks.counts().tolist())
    codes = (*column.attribute.missing, *codes_in(texts, column.attribute.kind, options))
    return replace(column, attribute=replace(column.attribute, missing=tuple(dict.fromkeys(codes))))


def apparent_kind(cells: Cells, options: ReadOptions) -> Kind:
    """The kind of a column that is not read, judged so that no cell can be an error."""
    if is_categorical(cells) or _is_boolean(cells):
        return "category"
    if not is_text(cells):
        return typed_kind(cells)
    return CellSample(encode(cells), options).column_kind(allow_strays=True)


def infer_column(
    source: Source,
    name: str,
    cells: Cells,
    options: ReadOptions,
    strict: bool = True,
    allow_infinite: bool = False,
) -> Column | Coded:
    """Infers a column's type. Returns a column of numbers, dates or times, or else the cells as spelled.

    When `strict`, a few words among many numbers or dates are an error, and an uncertain type gets a note.
    """
    if isinstance(cells, Coded) or _is_boolean(cells):
        return encode(cells)
    kind = typed_kind(cells)
    values = column_reader(source, name, Attribute(name, kind), options).read_in_bulk(cells)
    if values is not None and not (is_text(cells) and _holds_codes(cells, values)):
        column = Column(Attribute(name, kind), values, typed_zones(cells))
        return _with_codes(column if allow_infinite else _finite(source, name, column), cells, options)
    coded = encode(cells)
    if values is not None or not is_text(cells):
        return coded
    sample = CellSample(coded, options)
    if strict and (caveat := sample.caveat(source.marks)):
        source.note("doubtful-type", f"{shown(name)} " + caveat + ".")
    if (kind := sample.column_kind(allow_strays=strict)) == "category":
        return coded
    attribute = Attribute(name, kind, unit=sample.unit)
    return declared_column(source, name, cells, attribute, options, allow_infinite)


def _is_boolean(cells: Cells) -> bool:
    return isinstance(cells, pa.Array) and pa.types.is_boolean(cells.type)


def _holds_codes(text: pa.Array, values: Floats) -> bool:
    """Whether whole numbers are codes: they have leading zeros, or one length too long for a double."""
    least, greatest = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=0)
    if (np.floor(values) < values).any():
        return False
    if least >= 1e16 and greatest / 10 < least:
        return bool(pc.all(pc.ascii_is_decimal(empty_as_null(text))).as_py())
    return bool(pc.any(pc.match_substring_regex(text, r"^\s*0[0-9]+\s*$")).as_py())


def _finite(source: Source, name: str, column: Column) -> Column:
    require_finite(source, name, column.values, "cannot be learned from")
    return column


def as_categories(column: Column) -> Column:
    """A column of whole numbers, with each as a category."""
    known = column.known()
    numbers = np.unique(column.values[known])
    codes = np.where(known, numbers.searchsorted(column.values), MISSING).astype(np.int32)
    categories = tuple(f"{number:.0f}" for number in numbers)
    return Column(replace(column.attribute, kind="category", categories=categories), codes)


def merging_of(name: str, cells: Cells, options: ReadOptions) -> Merging:
    """Values that the source or the user declares to be categories are never merged by case."""
    if is_categorical(cells):
        return "nothing"
    return "spellings" if Names(options.as_category).find(name) is None else "numbers"


def settle_categories(
    source: Source,
    name: str,
    coded: Coded,
    attribute: Attribute,
    options: ReadOptions,
    merging: Merging,
    are_classes: bool = False,
) -> Column:
    """Merges a column's spellings and orders its categories: the declared ones first, then the rest sorted.

    A value outside a closed list is listed too, until its row is left out. A value outside a declared order
    is an error, unless the declaration says what to do with unlisted values.
    """
    if coded.ordered and not attribute.categories:
        levels = dict.fromkeys(filter(None, map(trim, coded.texts)))
        attribute = replace(attribute, categories=tuple(levels), ordered=True)
    declared, is_ordered = attribute.categories, attribute.ordered
    known = Categories.of(attribute, options, are_classes)
    counts = coded.counts().tolist()
    names = [known.read(text) if count else None for text, count in zip(coded.texts, counts, strict=True)]
    if words := known.count_missing_words(coded.texts, names, counts):
        source.notes.append(missing_words_note(name, words))
    sizes: Counter[str] = Counter()
    for each, count in zip(names, counts, strict=True):
        if each is not None and each not in known.known:
            sizes[each] += count
    if is_ordered and sizes and attribute.unlisted == "allowed":
        stray = next(iter(sizes))
        why = f"has no place in the declared order ({all_shown(declared, 10)}); add it there, or correct it"
        raise source.cell_error("undeclared-category", coded.first_row(names.index(stray)), name, stray, why)
    if attribute.unlisted == "missing" and sizes:
        rows = counted(sizes.total(), "row")
        text = (
            f"Read {all_shown(sizes)} in {shown(name)} as missing, in {rows}: the declared list lacks them."
        )
        source.note("undeclared-category", text)
        sizes.clear()
    spelling = _one_spelling_each(source, name, sizes, known, merging, are_classes)
    others = [text for text in dict.fromkeys(spelling.values()) if text not in known.known]
    if declared and others and attribute.unlisted == "allowed":
        source.note(
            "undeclared-category", f"{shown(name)} has values that were not declared: {all_shown(others)}."
        )
    order = (*known.known, *sorted(others))
    renamed = coded.renamed([each and spelling.get(each, each) for each in names], order)
    blanks = (text for text, own, count in zip(coded.texts, names, counts, strict=True) if count and not own)
    codes = [code for code in map(known.code_of, blanks) if code and code not in MISSING_WORDS]
    missing = tuple(dict.fromkeys([*attribute.missing, *sorted(codes)]))
    return Column(replace(attribute, categories=order, missing=missing, tested=()), renamed.codes)


def _one_spelling_each(
    source: Source, name: str, sizes: Counter[str], known: Categories, merging: Merging, are_classes: bool
) -> dict[str, str]:
    """Maps each spelling to the commonest spelling of its category. `sizes` counts the rows of each."""
    are_numbers = all(map(is_number, sizes))
    # To a program, a frame's classes `1` and `1.0` are two strings, and each must come back as it is.
    are_kept_apart = are_classes and source.has_typed_strings if are_numbers else merging == "numbers"
    if merging == "nothing" or are_kept_apart:
        return {text: text for text in sizes}
    wholes = {text: drop_zero_decimals(text) for text in sizes}
    if not (are_classes or _are_found_again(wholes, known)):
        wholes = {text: text for text in sizes}
    if are_numbers and not are_classes:
        return wholes
    key = _merge_key_for(sizes)
    groups = group_by(sizes, lambda text: wholes[text] if are_numbers else key(wholes[text]))
    spelling = {text: text if are_classes else wholes[text] for text in sizes}
    merged = []
    for group in groups.values():
        if len(group) > 1:
            commonest = spelling[min(group, key=lambda text: (-sizes[text], text))]
            spelling.update(dict.fromkeys(group, commonest))
            merged += [f"{shown(text)} as {shown(commonest)}" for text in group if text != commonest]
    if merged:
        source.note("merged-spellings", f"Merged spellings in {shown(name)}: read {listed(merged, 3)}.")
    _note_similar(source, name, set(spelling.values()))
    return spelling


def _are_found_again(spelling: dict[str, str], known: Categories) -> bool:
    """Whether each cell will find its new spelling when the rules are applied."""
    categories = Categories([*known.known, *spelling.values()], DEFAULTS, by_value=False)
    return all(categories.read(text) == new for text, new in spelling.items() if text != new)


def _note_similar(source: Source, name: str, categories: set[str]) -> None:
    codes = sorted(filter(is_short_code, categories))
    apart = [text for group in group_by(codes, fold).values() if len(group) > 1 for text in group]
    if apart:
        source.note(
            "similar-categories",
            f"Kept {all_shown(apart)} apart in {shown(name)}: in short codes, case may matter.",
        )
    stopped = sorted(text for text in categories if text.endswith(".") and text[:-1] in categories)
    if stopped:
        pair = f"{shown(stopped[0][:-1])} and {shown(stopped[0])}"
        source.note(
            "similar-categories", f"Kept {pair} apart in {shown(name)}; if they are the same, correct one."
        )


def _merge_key_for(texts: Counter[str]) -> Callable[[str], Hashable]:
    words = {text.lower() for text in texts}
    is_truth = words <= TRUTHS.keys() and not words.isdisjoint(TRUTH_WORDS)
    return (lambda text: TRUTHS[text.lower()]) if is_truth else _merge_key


def _merge_key(text: str) -> str:
    squeezed = squeeze(text)
    return squeezed if is_short_code(squeezed) else squeezed.casefold()
