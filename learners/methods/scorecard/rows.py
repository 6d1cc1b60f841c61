"""The rows that a scorecard is learned from."""

from dataclasses import replace

import numpy as np

from kb.engine.table import Examples, Floats
from kb.learners.additive.regularisation import evidence_weights
from kb.learners.method import Monitor, Options
from kb.learners.rows.costs import row_weights
from kb.learners.rows.outsized import dominant, few_of
from kb.learners.rows.sampling import sampled_if_long
from kb.learners.search.bins import Binned

_MOST_SCORES = 20_000_000
"""Rows × classes: the fitter holds a few arrays of this size."""


def training_rows(examples: Examples, options: Options, monitor: Monitor) -> tuple[Examples, Floats]:
    """The rows to learn from, sampled if there are too many, and their weights."""
    weights = row_weights(examples, options.balanced)
    most_rows = min(int(options.settings["sample"]), _MOST_SCORES // (examples.class_count or 1))
    examples, weights = sampled_if_long(examples, weights, most_rows, options.seed, monitor)
    # With each class together, a rule is idle in most runs of rows, and the fitter skips those.
    by_class = np.argsort(examples.labels, kind="stable")
    return examples.take(by_class), evidence_weights(_without_slips(examples, weights), weights)[by_class]


def binned_for(examples: Examples, options: Options, neutral: bool = True) -> Binned:
    settings = options.settings
    return Binned(examples.table, None, bool(settings["negations"]), int(settings["min_rows"]), neutral)


def _without_slips(examples: Examples, weights: Floats) -> Examples:
    """The examples with the median for any dominant amount, whose weight alone would set the evidence."""
    if examples.target.kind != "amount" or weights.min() == weights.max():
        return examples
    amounts, median = examples.labels, np.median(examples.labels)
    marked = dominant(amounts - median, weights, few_of(amounts))
    return replace(examples, labels=np.where(marked, median, amounts))
