"""A column's categories when learning: one spelling for each, in a fixed order."""

from collections import Counter
from dataclasses import replace

from kb.grammar.model import Attribute
from kb.tables.cells.numbers import is_number
from kb.tables.cells.spelling import (
    TRUTH_WORDS,
    TRUTHS,
    Categories,
    drop_zero_decimals,
    fold,
    group_by,
    is_short_code,
    missing_words_note,
    squeeze,
    trim,
)
from kb.tables.cells.untyped import Coded
from kb.tables.formats.source import Source
from kb.tables.options import ReadOptions
from kb.wording import all_shown, shown


def settle_categories(
    source: Source, name: str, coded: Coded, attribute: Attribute, options: ReadOptions
) -> Coded:
    """Merges a column's spellings and orders its categories: the declared ones first, then the rest sorted.

    An ordered attribute accepts no category that it does not declare.
    """
    if coded.ordered and not attribute.categories:
        levels = dict.fromkeys(filter(None, map(trim, coded.texts)))
        attribute = replace(attribute, categories=tuple(levels), ordered=True)
    declared, is_ordered, known = attribute.categories, attribute.ordered, Categories.of(attribute, options)
    counts = coded.counts().tolist()
    names = [known.read(text) if count else None for text, count in zip(coded.texts, counts, strict=True)]
    if words := known.count_missing_words(coded.texts, names, counts):
        source.notes.append(missing_words_note(name, words))
    sizes: Counter[str] = Counter()
    for each, count in zip(names, counts, strict=True):
        if each is not None and each not in known.known:
            sizes[each] += count
    if is_ordered and sizes:
        stray = next(iter(sizes))
        why = f"has no place in the declared order ({all_shown(declared, 10)}); add it there, or correct it"
        raise source.cell_error("undeclared-category", coded.first_row(names.index(stray)), name, stray, why)
    spelling = _one_spelling_each(source, name, sizes)
    others = [text for text in dict.fromkeys(spelling.values()) if text not in known.known]
    if declared and others:
        source.note(
            "undeclared-category", f"{shown(name)} has values that were not declared: {all_shown(others)}."
        )
    order = [*known.known, *sorted(others)]
    renamed = coded.renamed([each and spelling.get(each, each) for each in names], order)
    return Coded(renamed.texts, renamed.codes, is_ordered)


def _one_spelling_each(source: Source, name: str, sizes: Counter[str]) -> dict[str, str]:
    """Maps each spelling to the commonest spelling of its category. `sizes` counts the rows of each."""
    if all(map(is_number, sizes)):
        return {text: drop_zero_decimals(text) for text in sizes}
    is_truth = all(text.lower() in TRUTHS for text in sizes) and any(
        text.lower() in TRUTH_WORDS for text in sizes
    )
    groups = group_by(sizes, (lambda text: TRUTHS[text.lower()]) if is_truth else _merge_key)
    spelling = {text: text for text in sizes}
    merged = []
    for group in groups.values():
        if len(group) > 1:
            commonest = min(group, key=lambda text: (-sizes[text], text))
            spelling.update(dict.fromkeys(group, commonest))
            merged += [f"{shown(text)} as {shown(commonest)}" for text in group if text != commonest]
    if merged:
        source.note("merged-spellings", f"Merged spellings in {shown(name)}: read {all_shown(merged, 3)}.")
    _note_similar(source, name, set(spelling.values()))
    return spelling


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


def _merge_key(text: str) -> str:
    squeezed = squeeze(drop_zero_decimals(text))
    return squeezed if is_short_code(squeezed) else squeezed.casefold()
