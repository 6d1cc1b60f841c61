"""Chooses the rows to learn from: a stratified sample of a long table, and one of each set of copies."""

from dataclasses import replace

import numpy as np

from kb.engine.table import Array, Codes, Column, Examples, Floats
from kb.grammar.messages import Note
from kb.learners.method import Monitor

_AMOUNT_STRATA = 10

_MOST_TESTED = 5_000
"""With more distinct rows a model learns as much from a row's neighbours, so repeats need no test."""
_COMMON_SHARE = 0.01
"""Even there, a row that makes up this much of the table is a natural one, such as a row of zeros."""
_COMMON_DUPLICATES = 5
"""A row for which chance alone gives this many duplicates repeats naturally."""
_EXCESS = 3
"""Copies have this many times the duplicates that chance gives. One-hot columns alone come to e times."""
_MIXED_CLASSES = 0.5
"""Duplicates are no copies if their classes differ this share as often as those of any two rows."""
_MANY_COPIES = 0.15
"""Copies that make up less than this share of the rows add too little false evidence to matter."""
_LARGEST_SET = 0.05
"""A row that makes up more of the table than this, such as a row of blanks, keeps all its evidence."""
_FEW_NUMBERS = 20
_ROWS_A_VALUE = 10
_MOST_PARENTS = 30
_NEGLIGIBLE = 1e-6
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def strata_of(labels: Array) -> Array:
    """Each row's class or, for amounts, its decile."""
    if labels.dtype.kind != "f":
        return labels
    strata: Array = np.sort(labels).searchsorted(labels) * _AMOUNT_STRATA // len(labels)
    return strata


def shuffled_by_class(labels: Array, seed: int) -> Array:
    """All the row numbers, class by class, in random order within each class."""
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    return shuffled[np.argsort(strata_of(labels)[shuffled], kind="stable")]


def stratified_sample(labels: Array, size: int, seed: int) -> Array:
    """`size` sorted row numbers, with the classes in proportion. Each class keeps a row, even past `size`."""
    labels = strata_of(labels)
    by_class = shuffled_by_class(labels, seed)
    is_first = np.diff(labels[by_class], prepend=-1) != 0
    others = by_class[~is_first]
    wanted = max(size - int(is_first.sum()), 0)
    spread = others[(2 * np.arange(wanted) + 1) * len(others) // max(2 * wanted, 1)]
    return np.sort(np.concatenate([by_class[is_first], spread]))


def sampled_if_long(
    examples: Examples, weights: Floats, size: int, seed: int, monitor: Monitor, action: str = "Learned from"
) -> tuple[Examples, Floats]:
    """All the rows if there are at most `size`, else a `weighted_sample`. Its note starts with `action`."""
    if examples.row_count <= size:
        return examples, weights
    monitor.note(
        Note("sampled", f"{action} a stratified sample of {size:,} of the {examples.row_count:,} rows.")
    )
    return weighted_sample(examples, weights, size, seed)


def weighted_sample(examples: Examples, weights: Floats, size: int, seed: int) -> tuple[Examples, Floats]:
    """Samples about `size` rows, and returns them with weights that average 1.

    Rare classes keep more than their share of rows, and the weights restore the true proportions.
    """
    strata = strata_of(examples.labels)
    sizes = np.bincount(strata, minlength=examples.class_count)
    shares = np.sqrt(sizes) / np.sqrt(sizes).sum()
    kept = np.minimum(np.ceil(size * shares).astype(int), sizes)
    kept += ((sizes - kept) * max(size - kept.sum(), 0) / (sizes - kept).sum()).astype(int)
    random = np.random.default_rng(seed)
    chosen = [random.choice(np.flatnonzero(strata == own), count, False) for own, count in enumerate(kept)]
    rows = np.sort(np.concatenate(chosen))
    weights = weights[rows] * (sizes / np.maximum(kept, 1))[strata[rows]]
    return examples.take(rows), weights / weights.mean()


def copy_groups(examples: Examples) -> Codes | None:
    """A number for each row, which only its copies share. None if the table has no copies.

    A row's duplicates are the other rows with its attribute values. In a table of a few categories they arise
    by chance, and new rows will repeat them too. So they count as copies only if they are far more than the
    columns' own values would give.
    """
    if examples.counts is not None:
        return None
    rows, keys = examples.row_count, row_keys(examples)
    ordered = np.sort(keys)
    if not examples.table.columns or (ordered[1:] != ordered[:-1]).all():
        return None
    _, first, kind_of_row, sizes = np.unique(keys, True, True, True)
    if len(sizes) > _MOST_TESTED:
        is_copied = sizes < _COMMON_SHARE * rows
    else:
        expected = _expected_duplicates(examples.table.take(first).columns, sizes)
        is_copied = expected < _COMMON_DUPLICATES
        if (sizes * (sizes - 1))[is_copied].sum() <= _EXCESS * (sizes * expected)[is_copied].sum():
            return None
        if sizes[is_copied & (sizes > 1)].sum() > rows / 2:
            # Where most rows are copies, so are the common ones that have too many duplicates.
            is_copied |= sizes - 1 > _EXCESS * expected
    is_copied &= sizes > 1
    in_copies = is_copied[kind_of_row]
    if not is_copied.any() or _classes_differ(kind_of_row[in_copies], examples.labels[in_copies]):
        return None
    return np.where(in_copies, first[kind_of_row], np.arange(rows)).astype(np.int32)


def without_copies(examples: Examples) -> Examples:
    """The examples with one row for each set of copies, which are one piece of evidence.

    Weights keep each class's share or the mean amount as it was, since rows are often copied to set it.
    """
    most_kept = (1 - _MANY_COPIES) * examples.row_count
    if np.count_nonzero(np.diff(np.sort(row_keys(examples)))) >= most_kept:
        return examples
    if (groups := copy_groups(examples)) is None:
        return examples
    is_common = np.bincount(groups)[groups] > _LARGEST_SET * examples.row_count
    groups = np.where(is_common, np.arange(examples.row_count), groups)
    outcomes = np.unique(examples.labels, return_inverse=True)[1]
    _, first, kinds, sizes = np.unique(groups * (outcomes.max() + 1) + outcomes, True, True, True)
    if len(first) > most_kept:
        return examples
    given = np.ones(examples.row_count) if examples.weights is None else examples.weights
    weights: Floats = np.bincount(kinds, given).astype(float)
    if examples.target.kind == "class":
        own, weights = outcomes[first], weights / sizes
        weights *= (np.bincount(outcomes, given) / np.bincount(own, weights))[own]
    return replace(examples.take(first), weights=weights / weights.mean())


def row_keys(examples: Examples) -> Array:
    """A 64-bit hash of each row's attributes."""
    keys = np.zeros(examples.row_count, np.uint64)
    for column in examples.table.columns:
        keys ^= (column.values + 0.0).view(np.uint64)
        keys ^= keys >> np.uint64(32)
        keys *= _HASH_MULTIPLIER
    return keys


def _expected_duplicates(distinct: tuple[Column, ...], sizes: Array) -> Floats:
    """How many duplicates chance would give each distinct row, where `sizes` says how often each occurs.

    Each column is drawn given the earlier one that predicts it best, so related columns, such as a town and
    its region, do not make a row seem rare.
    """
    rows = sizes.sum()
    expected = np.full(len(sizes), rows - 1.0)
    coded = [(column, *np.unique(column.values, return_inverse=True)) for column in distinct]
    parents = [np.zeros(len(sizes), np.intp)]
    for column, values, codes in sorted(coded, key=lambda each: -len(each[1])):
        given = (
            _occurrences(each * len(values) + codes, sizes) / _occurrences(each, sizes) for each in parents
        )
        expected *= max(given, key=lambda shares: float(sizes @ np.log(shares)))
        if not column.is_category and len(values) > _FEW_NUMBERS:
            # A measurement that no other row shows could as well have been any of the values around it.
            gaps = np.diff(values[np.isfinite(values)])
            expected[np.bincount(codes)[codes] == 1] *= gaps.min() / np.median(gaps)
        elif len(values) * _ROWS_A_VALUE <= rows and len(parents) <= _MOST_PARENTS:
            parents.append(codes)
        if expected.max() < _NEGLIGIBLE:
            break
    return expected


def _occurrences(keys: Array, sizes: Array | None = None) -> Array:
    """For each entry, how many rows have its key."""
    codes = np.unique(keys, return_inverse=True)[1]
    return np.bincount(codes, sizes)[codes]


def _classes_differ(kinds: Array, labels: Array) -> bool:
    """Whether duplicates disagree on their class too often to be copies."""
    classes = np.unique(labels, return_inverse=True)[1]
    duplicates = _occurrences(kinds) - 1
    agreeing = _occurrences(kinds * (classes.max() + 1) + classes) - 1
    among_any = 1 - _occurrences(classes).mean() / len(classes)
    return bool(1 - (agreeing / duplicates).mean() > _MIXED_CLASSES * among_any)
