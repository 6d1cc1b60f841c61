"""Counts a table of any length, a batch at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from kb.engine.engine import Engine
from kb.engine.table import MISSING, Array, Column, Floats
from kb.grammar.messages import KbError, Note
from kb.monitoring.pooled import Pool
from kb.monitoring.population import (
    SAMPLE_ROWS,
    Census,
    Observations,
    Observed,
    compared_attributes,
    observe,
    relative_weights,
    slices,
)
from kb.record import Distribution, Subject
from kb.tables.binding import keeping_unlisted, read_batches
from kb.tables.formats.frames import with_column_names
from kb.tables.formats.parts import find_parts
from kb.tables.options import Data, ReadOptions


class Stream:
    """A table or its parts, as the rules see them. `label` names it in messages.

    After `count`, `pools` has the values that each subject's categories leave pooled.
    """

    def __init__(
        self, engine: Engine, data: Data, options: ReadOptions, label: str, weights: Floats | None = None
    ) -> None:
        self._engine, self._options, self._weights = engine, options, relative_weights(weights)
        self._parts = find_parts(data)
        self._sources = self._parts or [with_column_names(data, engine.rules)]
        self.label = label
        self.notes: list[Note] = []
        self.pools: dict[Subject, Pool] = {}

    def _batches(self) -> Iterator[tuple[Observations, int]]:
        rules, is_empty = self._engine.rules, True
        attributes, self.notes = compared_attributes(rules), []
        for source in self._sources:
            batches = read_batches(source, keeping_unlisted(rules.used_attributes), options=self._options)
            for batch in batches:
                for _, table in slices(rules, batch.table):
                    is_empty = False
                    yield observe(self._engine, table, attributes), table.row_count
            self.notes += [note.about(source) if self._parts else note for note in batches.notes]
        if is_empty:
            raise KbError("no-rows", f"{self.label} has no rows to compare")

    def count(self, bins: Sequence[Distribution]) -> Census:
        census = Census(bins)
        self.pools = {each.subject: Pool(each) for each in bins if each.kind == "category"}
        for observations, row_count in self._batches():
            weights = None if self._weights is None else self._weights[census.row_count :][:row_count]
            census.add(observations, row_count, weights)
            for subject, pool in self.pools.items():
                pool.add(observations[subject], weights)
        return census

    def sample(self) -> Observations:
        """Rows drawn evenly from the whole table: each gets a random key, and the least keys stay."""
        random, keys = np.random.default_rng(0), np.empty(0)
        cells: dict[Subject, Array] = {}
        latest: Observations = {}
        for latest, row_count in self._batches():
            drawn = random.random(row_count)
            rows = np.flatnonzero(drawn < (keys.max() if len(keys) == SAMPLE_ROWS else 1))
            keys = np.concatenate([keys, drawn[rows]])
            kept = np.argsort(keys)[:SAMPLE_ROWS]
            keys = keys[kept]
            for subject, observed in latest.items():
                new = _cells(observed.column, rows)
                cells[subject] = np.concatenate([cells.get(subject, new[:0]), new])[kept]
        return {subject: _sampled(observed, cells[subject]) for subject, observed in latest.items()}


def _cells(column: Column, rows: Array) -> Array:
    """Numbers, or else texts, since each batch numbers its categories in its own way."""
    values: Array = column.values[rows]
    return np.array([*column.attribute.categories, None], object)[values] if column.is_category else values


def _sampled(like: Observed, cells: Array) -> Observed:
    attribute = like.column.attribute
    if not like.column.is_category:
        return Observed(like.declared, Column(attribute, cells))
    codes = {text: code for code, text in enumerate(sorted(set(cells) - {None}))}
    attribute = replace(attribute, categories=tuple(codes))
    column = Column(attribute, np.array([codes.get(each, MISSING) for each in cells]))
    return Observed(like.declared if like.refused is None else attribute, column)
