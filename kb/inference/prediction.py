"""Each row's class or amount alone, which is the quickest way to decide a table."""

import warnings
from collections.abc import Sequence

import numpy as np

from kb.engine.engine import REFUSED, UNDECIDED, Engine
from kb.engine.table import Array, Codes, Table
from kb.explain.results import dates_of, spelled_classes
from kb.grammar.graph.declared import refusals
from kb.grammar.model import Label, labels_of
from kb.inference.tally import Tally
from kb.tables.binding import read_table
from kb.tables.formats.frames import with_column_names
from kb.tables.options import Data, ReadOptions

_CALLERS_LEVEL = 4
"""How far up the stack the user's call of `predict` is."""


def predict(engine: Engine, data: Data, options: ReadOptions) -> Array:
    """Numbers and booleans come as an array of their own type, unless a row needs None."""
    rules = engine.rules
    assert rules.target
    table = read_table(with_column_names(data, rules), rules.used_attributes, options=options).table
    if rules.target.kind == "amount":
        amounts = engine.decide(table)
        if refusals(rules):
            warn_of_refusals(engine, table, np.where(np.isnan(amounts), UNDECIDED, 0))
        return dates_of(amounts) if rules.target.is_date else amounts
    labels: Sequence[Label]
    if lists_classes := bool(engine.lowered.main.listed):
        classes, labels = spelled_classes(rules.target, engine.infer(table))
    else:
        classes, labels = engine.decide(table), labels_of(rules.target)
    if classes.min(initial=0) == UNDECIDED:
        warn_of_refusals(engine, table, classes)
    elif rules.target.labels != "text" and not lists_classes:
        return np.array(labels)[classes]
    return np.array([*labels, None], object)[classes]  # Indexing is twice as fast as `take` here.


def warn_of_refusals(engine: Engine, table: Table, classes: Codes) -> Array:
    """The indices of the refused rows, with a Python warning if there are any."""
    undecided = np.flatnonzero(classes == UNDECIDED)
    if not len(undecided) or not refusals(engine.rules):
        return undecided[:0]
    refused: Array = undecided[engine.infer(table.take(undecided)).rule == REFUSED]
    tally = Tally(row_count=table.row_count)
    tally.count_refused(engine.rules, table, refused)
    if tally.refused:
        warnings.warn(str(tally.refusal_note()), stacklevel=_CALLERS_LEVEL)
    return refused
