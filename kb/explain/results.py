"""Spells what was decided and worked out: classes, amounts, causes of refusal, and cases as tables."""

import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, time, timedelta, timezone

import numpy as np

from kb.engine.engine import OTHERWISE, REFUSED, Decisions, evaluate
from kb.engine.outcomes.classes import CLASS_SEPARATOR
from kb.engine.table import MISSING, Array, Codes, Column, Table
from kb.grammar.graph.declared import refusals
from kb.grammar.model import DECIMALS, Attribute, Decider, Kind, RuleSet, Target
from kb.grammar.phrases import print_value
from kb.grammar.times import DAY, FIRST_DAY, LAST_DAY, Zoned
from kb.grammar.words import print_number
from kb.record import OTHERWISE_LABEL, REFUSED_LABEL
from kb.wording import with_unit

Case = Sequence[float | str | None]

LAST_MOMENT = LAST_DAY + (DAY - 1) / DAY
_SHOWN_DIGITS = 12
"""Significant digits. A double has about 16, of which the last few may be rounding errors."""
_LEAST_DECIMALS = 4
"""A large amount gets more digits, so that it keeps its cents."""


def spelled_amount(amount: float) -> str:
    """An amount for a person to read, without the errors of binary fractions."""
    if abs(amount) < 10**_SHOWN_DIGITS:
        short = round(amount, DECIMALS)
        digits = min(max(len(str(int(abs(amount)))) + _LEAST_DECIMALS, _SHOWN_DIGITS), sys.float_info.dig)
        amount = float(f"{short or amount:.{digits}g}")
    return print_number(amount)


def spelled_value(value: float, kind: Kind) -> str:
    """A number, date or time as the language writes it. Arithmetic can give a date that no calendar has."""
    if math.isnan(value):
        return "missing"
    if kind == "number":
        return print_number(value)
    if kind == "date" and not FIRST_DAY <= value < LAST_DAY + 1:
        return f"{print_number(value)} days from 1970"
    return print_value(value, Attribute("", kind)).strip('"')


def spelled_result(amount: float, target: Target) -> str:
    """A target's date, or its amount with its unit."""
    if math.isnan(amount) or target.is_date:
        return spelled_value(amount, "date")
    return with_unit(spelled_amount(amount), target.unit)


def date_of(days: float) -> date | None:
    """A date, or a `datetime` if it has a time of day. None if it is missing, or outside the calendar."""
    if not FIRST_DAY <= days <= LAST_MOMENT:
        return None
    moment = datetime(1970, 1, 1) + timedelta(seconds=round(days * DAY))
    return moment.date() if moment.time() == time() else moment


def dates_of(days: Array) -> Array:
    distinct, inverse = np.unique(days, return_inverse=True)
    return np.array(list(map(date_of, distinct.tolist())), object)[inverse]


def title_of(declared: Attribute | Target) -> str:
    """What a person calls it."""
    return declared.label or declared.name


def spelled_zone(seconds: float) -> str:
    """What follows a date that names its zone, such as ` UTC-05:00`."""
    if math.isnan(seconds):
        return ""
    return f" {timezone(timedelta(seconds=seconds))}"


def spelled_cell(value: float | str | None, attribute: Attribute) -> str | None:
    """A value as a person would type it in a case."""
    if value is None or isinstance(value, str):
        return value
    zone = spelled_zone(value.zone).removeprefix(" UTC") if isinstance(value, Zoned) else ""
    return spelled_value(value, attribute.kind) + ("%" if attribute.percent else zone)


def joined(target: Target, classes: Sequence[int]) -> str:
    return CLASS_SEPARATOR.join(target.classes[index] for index in classes)


def spelled_classes(target: Target, decisions: Decisions) -> tuple[Codes, list[str]]:
    """Each row's index into a list of texts, or UNDECIDED. A text has all the classes that the row got."""
    codes, combinations = decisions.combinations(len(target.classes))
    return codes, [joined(target, each) for each in combinations]


def rule_labels(decider: Decider) -> dict[int, str]:
    """The label for each value of `Decisions.rule`, apart from NO_RULE."""
    labels = (rule.label for rule in decider.rules)
    return {**dict(enumerate(labels)), OTHERWISE: OTHERWISE_LABEL, REFUSED: REFUSED_LABEL}


def table_of(attributes: Sequence[Attribute], cases: Sequence[Case]) -> Table:
    """A row for each case, whose values are in the order of the attributes."""
    columns = (_column(each, [case[place] for case in cases]) for place, each in enumerate(attributes))
    return Table(tuple(columns), len(cases))


def _column(attribute: Attribute, cells: Case) -> Column:
    if attribute.kind != "category":
        zones = np.array([cell.zone if isinstance(cell, Zoned) else math.nan for cell in cells])
        values = np.array([math.nan if cell is None else cell for cell in cells])
        return Column(attribute, values, None if np.isnan(zones).all() else zones)
    found: dict[str, int] = {}
    codes = [MISSING if cell is None else found.setdefault(str(cell), len(found)) for cell in cells]
    return Column(replace(attribute, categories=tuple(found)), np.array(codes))


def refusal_causes(rules: RuleSet, table: Table, rows: Array) -> list[str]:
    """For each of these refused rows, its first cause, such as "`spo2` is 5, but its range starts at 50"."""
    if not len(rows):
        return []
    grounds, refused = refusals(rules), table.take(rows)
    first = np.argmax(evaluate(rules, [each.test for each in grounds], refused).holds, axis=0)
    met = (grounds[index] for index in first.tolist())
    return [each.cause(refused[each.attribute.name].value(row)) for row, each in enumerate(met)]
