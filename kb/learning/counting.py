"""Counts the training table for the record, with what reading it for a fit has left out."""

from contextlib import suppress

from kb.engine.table import Array, Column, Examples, Table
from kb.grammar.messages import KbError
from kb.grammar.model import Attribute, RuleSet
from kb.measure.population import keeping_unlisted, spare_attributes, training_counts
from kb.record import Distribution
from kb.tables.binding import read_table
from kb.tables.formats.frames import with_column_names
from kb.tables.formats.opening import is_pipe, open_source
from kb.tables.options import Data, ReadOptions


def count_examples(
    rules: RuleSet, given: RuleSet, examples: Examples, rows: Array, data: Data, options: ReadOptions
) -> tuple[Distribution, ...]:
    """The counts for `rules`. The examples are these `rows` of the data, read as `given` declares them.

    Declared columns that the fit did not need are read now, as are those whose blanks may be unlisted values.
    """
    table = examples.table
    counted = {each.name for each in (*rules.used_attributes, *spare_attributes(rules))}
    wanted = [
        each
        for each in keeping_unlisted(given.attributes)
        if each.name in counted
        if each.name not in table
        or (given.attribute_by_name[each.name].unlisted == "missing" and not table[each.name].known().all())
    ]
    if wanted and not is_pipe(data):
        again = _read_again(with_column_names(data, given), wanted, rows, options)
        table = Table(tuple({each.name: each for each in (*table.columns, *again)}.values()), table.row_count)
    return training_counts(rules, examples.target.name, table, examples.weights)


def _read_again(data: Data, wanted: list[Attribute], rows: Array, options: ReadOptions) -> tuple[Column, ...]:
    """Those of the columns that the data has. A fault in them must not fail a fit, so it gives none."""
    names = [each.name for each in wanted]
    with suppress(KbError):
        with open_source(data, options, names) as source:
            present = [each for each, own in zip(wanted, source.lookup.find_each(names), strict=True) if own]
        if present and (table := read_table(data, present, options=options).table).row_count > rows.max():
            return table.take(rows).columns
    return ()
