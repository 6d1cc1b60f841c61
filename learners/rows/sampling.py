"""Stratified samples of rows, for tables that are too long for a method."""

import numpy as np

from kb.engine.table import Array, Examples, Floats
from kb.grammar.messages import Note
from kb.learners.method import Monitor

_AMOUNT_STRATA = 10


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
