"""Names the few rows that dominate a table of amounts, in case they are slips."""

from collections.abc import Iterator

import numpy as np

from kb.engine.engine import Engine
from kb.engine.table import Array, Examples
from kb.grammar.messages import Note
from kb.grammar.model import RuleSet
from kb.learners.rows.costs import row_weights
from kb.learners.rows.outsized import CAP, dominant, few_of
from kb.wording import listed, percent, shown

_NAMED = 5


def heavy_rows(rules: RuleSet, examples: Examples, places: Array) -> Iterator[Note]:
    """A note, unless the rules come close to those rows. `places` has each example's in the table, from 0."""
    if examples.target.kind != "amount":
        return
    amounts, weights = examples.labels, row_weights(examples, balanced=False)
    is_heavy = dominant(amounts, weights, few_of(amounts)) & (weights > 0)
    if not is_heavy.any():
        return
    errors = np.abs(amounts - Engine(rules).decide(examples.table))
    if not (errors[is_heavy] > CAP * amounts[~is_heavy].std()).any():
        return
    sizes = weights * np.abs(amounts)
    rows = np.flatnonzero(is_heavy)
    rows = rows[np.argsort(-sizes[rows], kind="stable")]
    named = listed([f"row {places[row] + 1} ({amounts[row]:.15g})" for row in rows[:_NAMED]], _NAMED)
    share = f"{percent(sizes[rows].sum() / sizes.sum(), 0)} of the total of {shown(examples.target.name)}"
    if len(rows) == 1:
        text = f"One amount makes up {share}: {named}. It counts in full, so check that it is no slip."
    else:
        text = (
            f"{len(rows):,} amounts make up {share}. They count in full, so check that they are no slips. "
            f"The heaviest are in {named}."
        )
    yield Note("heavy-rows", text)
