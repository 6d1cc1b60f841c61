"""A column's categories when learning: one spelling for each, in a fixed order."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Literal

from kb.engine.table import Column
from kb.grammar.model import Attribute
from kb.grammar.words import fold, squeeze, trim
from kb.tables.cells.numbers import is_number
from kb.tables.cells.spelling import (
    MISSING_WORDS,
    TRUTH_WORDS,
    TRUTHS,
    Categories,
    Names,
    drop_zero_decimals,
    group_by,
    is_short_code,
    missing_words_note,
)
from kb.tables.cells.untyped import Cells, Coded, is_categorical
from kb.tables.formats.source import Source
from kb.tables.options import DEFAULTS, ReadOptions
from kb.wording import all_shown, counted, listed, shown

Merging = Literal["spellings", "numbers", "nothing"]
"""Which cells are one category: those alike but for case and spaces, only `1` and `1.0`, or none."""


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
