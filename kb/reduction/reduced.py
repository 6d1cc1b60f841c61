"""Applies a reduct to rows: keeps its attributes, each at its scale, and the class."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa

from kb.base import KnowledgeBase
from kb.engine.table import MISSING, Array, Column, Examples, Table
from kb.grammar.model import RuleSet, Scale
from kb.grammar.phrases import print_value
from kb.learners.method import Monitor
from kb.tables.binding import read_batches
from kb.tables.cells.spelling import Names
from kb.tables.cells.untyped import Coded, to_arrow
from kb.tables.options import Data, ReadOptions


def reduce_examples(rules: RuleSet, examples: Examples) -> pa.Table:
    classes = _decoded(list(examples.target.classes), examples.labels)
    return _as_table(_scaled_columns(rules, examples.table) | {examples.target.name: classes})


def reduce_batches(
    base: KnowledgeBase, data: Data, options: ReadOptions, monitor: Monitor
) -> Iterator[pa.Table]:
    """Yields `data` reduced, a batch at a time. The target's column is copied if the table has one."""
    rules = base.rules
    attributes = [rules.attribute_by_name[name] for name, _ in base.reduct.attributes]
    batches = read_batches(data, attributes, keep_all=rules.target is not None, options=options)
    for batch in batches:
        columns = _scaled_columns(rules, batch.table)
        if rules.target and (own := Names(batch.kept).find(rules.target.name)) is not None:
            columns[rules.target.name] = batch.kept[own]
        yield _as_table(columns)
    for text in batches.notes:
        monitor.note(text)


def _as_table(columns: dict[str, pa.Array]) -> pa.Table:
    return pa.Table.from_arrays(list(columns.values()), list(columns))


def _scaled_columns(rules: RuleSet, table: Table) -> dict[str, pa.Array]:
    """The reduct's columns, each at its scale, in the order in which the attributes are declared."""
    words = dict(rules.reduct.attributes if rules.reduct else ())
    scales = {(scale.attribute, scale.word): scale for scale in rules.scales}
    return {
        name: _at_scale(table[name], scales.get((name, words[name] or "")))
        for name in rules.attribute_by_name
        if name in words
    }


def _at_scale(column: Column, scale: Scale | None) -> pa.Array:
    attribute, known = column.attribute, column.known()
    if column.is_category:
        group_of = {member: name for name, members in scale.groups for member in members} if scale else {}
        return _decoded([group_of.get(each, each) for each in attribute.categories], column.values)
    if scale:
        cuts = [print_value(cut, attribute) for cut in scale.cuts]
        bands = [f"<= {cuts[0]}", *(f"({low}, {high}]" for low, high in pairwise(cuts)), f"> {cuts[-1]}"]
        return _decoded(bands, np.where(known, np.searchsorted(scale.cuts, column.values), MISSING))
    if attribute.kind == "date":
        return to_arrow(np.where(known, column.values, 0).astype(np.int32), known).view(pa.date32())
    return to_arrow(column.values)


def _decoded(texts: list[str], codes: Array) -> pa.Array:
    return to_arrow(Coded(texts, codes)).dictionary_decode()
