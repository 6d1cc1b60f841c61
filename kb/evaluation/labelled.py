"""Reads rows whose outcome is known, and the options that name classes or describe rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kb.engine.outcomes import kind_of
from kb.engine.table import Array, Codes, Column, Examples, Floats, Table
from kb.grammar.messages import KbError, Note, Phrase, option, phrase
from kb.grammar.model import Attribute, Kind, RuleSet, Target
from kb.learners.rows.costs import check_costs, require_classes
from kb.tables.binding import has_target, read_table
from kb.tables.cells.spelling import Categories, Names, cell_text
from kb.tables.extras import Count, Extras, Weight
from kb.tables.formats.frames import with_column_names
from kb.tables.formats.opening import open_source
from kb.tables.options import DEFAULTS, Data, ReadOptions
from kb.wording import counted, listed, shown


@dataclass(frozen=True, eq=False)
class RowRoles:
    """The columns that say how much each row counts, which subject it is of, and when it was recorded."""

    weight: Weight = None
    group: str | None = None
    time: str | None = None
    count: Count = None

    @classmethod
    def of(
        cls, weight: Weight, sample_weight: Weight, group: str | None, time: str | None, count: Count
    ) -> RowRoles:
        if weight is not None and sample_weight is not None:
            raise KbError("bad-option", "`weight=` and `sample_weight=` mean the same; give one of them")
        return cls(sample_weight if weight is None else weight, group, time, count)

    def declarations(self) -> list[Attribute]:
        """The named columns, as attributes that are never used."""
        named: list[tuple[object, Kind]] = [
            (self.weight, "number"),
            (self.group, "category"),
            (self.time, "category"),
            (self.count != "1" and self.count, "number"),
        ]
        return [Attribute(name, kind, never_used=True) for name, kind in named if isinstance(name, str)]

    def settings(self) -> dict[str, Any]:
        """Those that are given, for a `Record`. An array of weights is recorded as True."""
        return {
            keyword: given if isinstance(given, str | int) else True
            for keyword, given in vars(self).items()
            if given is not None
        }


NO_ROLES = RowRoles()


@dataclass(frozen=True, eq=False)
class Labelled:
    """The rows that have an outcome and some weight.

    `labels` are amounts, or else index the rules' classes or are UNKNOWN_CLASS.
    `rows` has each one's place in the table, from 0. `weights` to `counts` are as in `Examples`.
    `for_counts` is as in `BoundTable`, with all the rows of the table. `value` is a column of money.
    """

    table: Table
    labels: Array
    fingerprint: str
    notes: tuple[Note, ...]
    rows: Array
    for_counts: Table
    weights: Floats | None = None
    groups: Codes | None = None
    times: Floats | None = None
    counts: Floats | None = None
    value: Column | None = None

    @property
    def money(self) -> Floats | None:
        """Each row's value times its weight, or 0 if it has none."""
        if self.value is None:
            return None
        values = np.where(np.isfinite(self.value.values), self.value.values, 0.0)
        return values if self.weights is None else values * self.weights

    def examples(self, target: Target) -> Examples:
        return Examples(self.table, target, self.labels, self.weights, self.groups, self.times, self.counts)


def choose_decision(rules: RuleSet, target: str | None) -> RuleSet:
    """The whole file, with the decision for `target` as the main one. None leaves the main one as it is."""
    if target is None:
        return rules
    names = [each.target.name for each in rules.deciders]
    if (name := Names(names).find(str(target))) is None:
        fault = option("target") + f" names {shown(str(target))}, which these rules do not decide. "
        raise KbError("unknown-target", fault + f"Their `target` lines declare: {listed(names)}.")
    return rules.with_main(name)


def targets_in(data: Data, rules: RuleSet, options: ReadOptions) -> list[str]:
    """The targets for which the table has a column."""
    with open_source(data, options, [each.name for each in rules.used_attributes]) as source:
        return [each.target.name for each in rules.deciders if source.lookup.alike(each.target.name)]


def require_one_outcome(rules: RuleSet) -> None:
    if rules.target and any(stage.traits.lists_classes for stage in rules.stages):
        raise KbError(
            "several-classes",
            f"`{rules.target.name}` is decided by `all`, which gives a row several classes, so it cannot be "
            "measured or fitted against one true class. "
            + Phrase("`worth`", "`kb eval --rules`")
            + " says what each of its rules does, and `example` lines test it.",
        )


def read_rows(
    rules: RuleSet,
    data: Data,
    options: ReadOptions,
    roles: RowRoles = NO_ROLES,
    also: Sequence[str] = (),
    to_count: Sequence[Attribute] = (),
    *,
    value: str | None = None,
    has_outcomes: bool = True,
) -> Labelled:
    """Reads the columns that the rules use. Those in `also` come too, as text unless the rules use them.

    `value` names a column of money. Unless the table `has_outcomes`, every row is read, and has none.
    """
    attributes = {name: Attribute(name, "category") for name in also}
    if value is not None:
        attributes[value] = _money_attribute(rules, value)
    attributes |= {each.name: each for each in rules.used_attributes}
    data, target = with_column_names(data, rules), rules.target if has_outcomes else None
    reading = read_table(data, list(attributes.values()), target, options, **vars(roles), to_count=to_count)
    table, labels = reading.table, reading.labels
    if not has_outcomes:
        labels = np.full(table.row_count, kind_of(rules.main.target).no_outcome)
        unjudged = Labelled(table, labels, "", reading.notes, np.arange(table.row_count), reading.for_counts)
        return with_value(unjudged, value)
    assert labels is not None and reading.fingerprint is not None
    counts = True if reading.weights is None else reading.weights > 0
    if not (kind_of(rules.main.target).is_known(labels) & counts).any():
        cause = f"has a class of these rules ({listed(rules.classes)})" if rules.classes else "has an amount"
        cause = cause if len(labels) else "is in the table"
        notes = (" " + phrase(note) for note in reading.notes)
        raise KbError("no-rows", sum(notes, phrase(f"no row {cause}.")))
    extras = Extras(reading.weights, reading.groups, reading.times, reading.counts)
    rows, extras = extras.of_rows(np.flatnonzero(has_target(labels) & counts))
    table = table if extras.counts is None and len(rows) == table.row_count else table.take(rows)
    known = Labelled(
        table, labels[rows], reading.fingerprint, reading.notes, rows, reading.for_counts, *extras
    )
    return with_value(known, value)


def _money_attribute(rules: RuleSet, name: str) -> Attribute:
    declared = next((each for each in rules.attributes if each.name == name), Attribute(name, "number"))
    if declared.kind != "number":
        fault = f" needs a column of numbers, and the rules declare {shown(name)} a {declared.kind}"
        raise KbError("bad-option", option("value") + fault)
    return declared


def with_value(rows: Labelled, name: str | None) -> Labelled:
    """The rows, with this column of their table as their money."""
    if name is None:
        return rows
    column, notes = rows.table[name], rows.notes
    if lacking := int(np.count_nonzero(~np.isfinite(column.values))):
        text = f"{shown(name)} has no value in {counted(lacking, 'row')}, where it counts as 0."
        notes += (Note("rows-without-value", text),)
    return replace(rows, value=column, notes=notes)


def by_class(keyword: str, figures: Mapping[Any, float], target: Target) -> dict[str, float]:
    """An option's figures by class name. Keys are read as cells are, so `1.0` names `1`."""
    require_classes(target, **{keyword: figures})
    if not isinstance(figures, Mapping):
        example = option(keyword, {target.classes[-1]: figures})
        raise KbError("bad-option", option(keyword) + " needs a class with its figure, as in " + example)
    classes = Categories(target.classes, DEFAULTS)
    named = {classes.read(cell_text(name)) or str(name): float(each) for name, each in figures.items()}
    for name in named:
        if name not in target.classes:
            fault = f" names `{name}`, which is not a class. The classes: {', '.join(target.classes)}."
            raise KbError("unknown-class", option(keyword) + fault)
    return named


def read_costs(costs: Mapping[Any, float], target: Target) -> dict[str, float]:
    prices = by_class("costs", costs, target)
    check_costs(prices, target)
    return prices
