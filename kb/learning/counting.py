"""Reads the columns that a refit has no use for, so that their stored counts are renewed with the rest."""

from contextlib import suppress

from kb.engine.table import Array, Table
from kb.grammar.messages import KbError
from kb.grammar.model import RuleSet
from kb.measure.population import spare_attributes
from kb.tables.binding import read_table
from kb.tables.formats.frames import with_column_names
from kb.tables.formats.opening import is_pipe, open_source
from kb.tables.options import Data, ReadOptions


def with_spare_columns(table: Table, rows: Array, rules: RuleSet, data: Data, options: ReadOptions) -> Table:
    """The table, which holds these `rows` of the data, with the other declared columns that the data has.

    They must never fail a refit, so they are left out if they cannot be read, or not a second time.
    """
    declared = (*rules.used_attributes, *spare_attributes(rules))
    wanted = [each for each in declared if each.name not in table and not each.formula]
    if not wanted or is_pipe(data):
        return table
    data = with_column_names(data, rules)
    with suppress(KbError):
        with open_source(data, options, [each.name for each in rules.attributes]) as source:
            found = source.lookup.find_each([each.name for each in wanted])
        present = [each for each, own in zip(wanted, found, strict=True) if own is not None]
        if present and (spare := read_table(data, present, options=options).table).row_count > rows.max():
            return Table((*table.columns, *spare.take(rows).columns), table.row_count)
    return table
