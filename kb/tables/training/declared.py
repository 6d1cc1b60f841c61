"""Applies the declarations of the rules that learning starts from."""

from collections import Counter
from dataclasses import replace

import numpy as np

from kb.engine.engine import evaluate
from kb.engine.table import MISSING, Array, Column, Table
from kb.grammar.graph.declared import refusals_of
from kb.grammar.messages import KbError, option
from kb.grammar.model import Attribute, RuleSet
from kb.learners.writing.typical import learned_earlier
from kb.tables.formats.source import Source
from kb.tables.options import ReadOptions
from kb.wording import counted, listed, shown


def declarations(source: Source, given: RuleSet, options: ReadOptions) -> dict[str, Attribute]:
    """The attributes whose types are declared, keyed by the table's own column names."""
    attributes = {each.name: each for each in (*given.attributes, *given.used_attributes)}
    for name in learned_earlier(given).intersection(attributes):
        # A learner's own shares are learned again, so new categories may join them.
        unlisted = attributes[name].unlisted
        attributes[name] = replace(
            attributes[name], usually=(), unlisted="allowed" if unlisted == "missing" else unlisted
        )
    pairs = zip(source.lookup.find_each(list(attributes)), attributes.values(), strict=True)
    declared = {own: attribute for own, attribute in pairs if own is not None}
    for name in source.find_all(options.as_category, "for " + option("as_category")):
        if name not in declared or not (declared[name].kind == "category" or declared[name].never_used):
            declared[name] = Attribute(name, "category")
    return declared


def refused_rows(source: Source, table: Table, declared: list[Attribute], is_used: Array) -> Array:
    """Whether the declarations refuse each row where `is_used` is true. A note says how many, and why."""
    attributes = tuple(each for each in declared if each.name in table)
    grounds = refusals_of(attributes)
    if not grounds:
        return np.zeros(table.row_count, np.bool_)
    holds = evaluate(RuleSet(attributes=attributes), [each.test for each in grounds], table).holds & is_used
    refused = np.asarray(holds.any(axis=0))
    if refused.any():
        row = int(refused.argmax())
        ground = grounds[int(holds[:, row].argmax())]
        first = f"{source.place(row)}: {ground.cause(table[ground.attribute.name].value(row))}"
        if (refused == is_used).all():
            raise KbError("no-rows", f"the declarations refuse every row. The first is {first}")
        sizes = Counter(grounds[ground].attribute.name for ground in holds[:, refused].argmax(axis=0))
        by_column = listed([f"{size:,} for {shown(name)}" for name, size in sizes.most_common()])
        rows = counted(int(refused.sum()), "row")
        source.note(
            "rows-refused",
            f"Left out {rows} that the declarations refuse ({by_column}). The first is {first}.",
        )
    return refused


def within_closed_lists(table: Table, declared: list[Attribute]) -> Table:
    """The table without the categories that closed lists lack."""
    closed = {each.name: each.categories for each in declared if each.unlisted == "refused"}

    def narrowed(column: Column) -> Column:
        categories = closed[column.name]
        codes = np.where(column.values < len(categories), column.values, MISSING)
        return Column(replace(column.attribute, categories=categories), codes)

    columns = (narrowed(column) if column.name in closed else column for column in table.columns)
    return Table(tuple(columns), table.row_count)
