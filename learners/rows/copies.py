"""Tells copied rows from rows that repeat naturally.

A test row whose copy was learned from flatters the model. But in a table of a few categories rows repeat by
chance, new rows will repeat them too, and holding all of a kind out would be unfair. So the repeats are
compared with those that the columns' own values would give. A row's twins are the other rows with the same
attribute values.
"""

from dataclasses import replace

import numpy as np

from kb.engine.table import Array, Codes, Column, Examples, Floats

_MOST_TESTED = 5_000
"""With more distinct rows a model learns as much from a row's neighbours, so repeats need no test."""
_COMMON_SHARE = 0.01
"""Even there, a row that makes up this much of the table is a natural one, such as a row of zeros."""
_COMMON_TWINS = 5
"""A row for which chance alone gives this many twins repeats naturally."""
_EXCESS = 3
"""Copies have this many times the twins that chance gives. One-hot columns alone come to e times."""
_MIXED_CLASSES = 0.5
"""Twins are no copies if their classes differ at least this share as often as those of any two rows."""
_MANY_COPIES = 0.15
"""Copies that make up less than this share of the rows add too little false evidence to matter."""
_LARGEST_SET = 0.05
"""A row that makes up more of the table than this, such as a row of blanks, keeps all its evidence."""
_FEW_NUMBERS = 20
_ROWS_A_VALUE = 10
_MOST_PARENTS = 30
_NEGLIGIBLE = 1e-6
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def copy_groups(examples: Examples) -> Codes | None:
    """A number for each row, which only its copies share. None if the table has no copies."""
    rows, keys = examples.row_count, _row_keys(examples)
    ordered = np.sort(keys)
    if not examples.table.columns or (ordered[1:] != ordered[:-1]).all():
        return None
    _, first, kind_of_row, sizes = np.unique(keys, True, True, True)
    if len(sizes) > _MOST_TESTED:
        is_copied = sizes < _COMMON_SHARE * rows
    else:
        expected = _expected_twins(examples.table.take(first).columns, sizes)
        is_copied = expected < _COMMON_TWINS
        if (sizes * (sizes - 1))[is_copied].sum() <= _EXCESS * (sizes * expected)[is_copied].sum():
            return None
        if sizes[is_copied & (sizes > 1)].sum() > rows / 2:
            # Where most rows are copies, so are the common ones that have too many twins.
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
    if np.count_nonzero(np.diff(np.sort(_row_keys(examples)))) >= most_kept:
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


def _row_keys(examples: Examples) -> Array:
    """A 64-bit hash of each row's attributes."""
    keys = np.zeros(examples.row_count, np.uint64)
    for column in examples.table.columns:
        keys ^= (column.values + 0.0).view(np.uint64)
        keys ^= keys >> np.uint64(32)
        keys *= _HASH_MULTIPLIER
    return keys


def _expected_twins(distinct: tuple[Column, ...], sizes: Array) -> Floats:
    """How many twins chance would give each distinct row, where `sizes` says how often each occurs.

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
    """Whether twins disagree on their class too often to be copies."""
    classes = np.unique(labels, return_inverse=True)[1]
    twins = _occurrences(kinds) - 1
    agreeing = _occurrences(kinds * (classes.max() + 1) + classes) - 1
    among_any = 1 - _occurrences(classes).mean() / len(classes)
    return bool(1 - (agreeing / twins).mean() > _MIXED_CLASSES * among_any)
