"""What a date says: its hour, weekday, month and day of the year, and the time between two dates."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice

import numpy as np

from kb.engine.engine import Engine
from kb.engine.table import Column, Examples, Floats
from kb.grammar.expressions import Call, Name
from kb.grammar.model import Attribute, RuleSet
from kb.grammar.words import fold
from kb.learners.writing.typical import columns_named

_CYCLES = {"hour": 1, "weekday": 7, "month": 365, "day of year": 365}
"""The days after which each part repeats."""
_LEAST_CYCLES = 1.5
"""In a shorter table a part says little more than the date itself, and would pass a trend off as a cycle."""
_MOST_PAIRS = 15
_SHORT_DAYS = 3
"""The time between two dates is in hours if it is mostly under so many days, and they have times of day."""
_IN_STEP = 0.9
"""A number with this correlation stands in for the date."""
_NAMES_A_BIRTH = re.compile(r"(?i)birth|born|\bdob\b")
"""A date of birth stands for an age, and does not put the rows in order."""


def date_lets(examples: Examples, given: RuleSet) -> tuple[Attribute, ...]:
    """New `let` lines to learn from. A date with a direction gives none, since they could break it."""
    columns = examples.table.columns
    dates = [each for each in columns if each.attribute.kind == "date" and not each.attribute.better]
    dates = [each for each in dates if each.known().any()]
    if not dates:
        return ()
    targets = (examples.target, *(each.target for each in given.others))
    names = (*(each.name for each in columns), *given.attribute_by_name, *(each.name for each in targets))
    taken, known = set(map(fold, names)), {each.formula for each in given.lets}
    found = (*(part for date in dates for part in _parts(date)), *islice(_spans(dates), _MOST_PAIRS))
    lets = []
    for name, formula in found:
        if formula not in known and fold(name) not in taken:
            taken.add(fold(name))
            lets.append(Attribute(name, "number", formula=formula))
    return tuple(lets)


def with_date_columns(examples: Examples, lets: Sequence[Attribute]) -> Examples:
    """The examples, with a column for each of the `date_lets`."""
    if not lets:
        return examples
    dates = tuple(each.attribute for each in examples.table.columns if each.attribute.kind == "date")
    values = Engine(RuleSet(attributes=dates, lets=tuple(lets))).extended(examples.table)
    columns = (Column(replace(let, formula=None), values[let.name].values) for let in lets)
    return examples.with_columns((*examples.table.columns, *columns))


def keeping_tested(
    lets: Sequence[Attribute], learned: RuleSet, given: RuleSet, examples: Examples
) -> tuple[RuleSet, Examples]:
    """The given rules with the `date_lets` that were put to use, and the examples without the others."""
    if not lets:
        return given, examples
    unused = {let.name for let in lets} - columns_named(learned, (rule.condition for rule in learned.rules))
    tested = (let for let in lets if let.name not in unused)
    columns = (column for column in examples.table.columns if column.name not in unused)
    return replace(given, lets=(*given.lets, *tested)), examples.with_columns(columns)


def trending_date(rules: RuleSet, examples: Examples) -> Column | None:
    """A date on whose position the rules lean: they test it, or a number that moves along with it.

    Random folds would then flatter them, since the rows to decide come after all of these.
    """
    tested = columns_named(rules, (rule.condition for rule in rules.rules if not rule.keep))
    complete = [each for each in examples.table.columns if not each.is_category and each.known().all()]
    numbers = [each.values for each in complete if each.name in tested and each.attribute.kind == "number"]
    for date in complete:
        if date.attribute.kind == "date" and np.ptp(date.values) and not _NAMES_A_BIRTH.search(date.name):
            with np.errstate(all="ignore"):
                moves = any(abs(np.corrcoef(date.values, each)[0, 1]) > _IN_STEP for each in numbers)
            if moves or date.name in tested:
                return date
    return None


def _parts(date: Column) -> Iterator[tuple[str, Call]]:
    days = date.values[date.known()]
    for part, cycle in _CYCLES.items():
        if np.ptp(days) >= _LEAST_CYCLES * cycle and (part != "hour" or _has_times(days)):
            yield f"{date.name}_{part.replace(' ', '_')}", Call(part, (Name(date.name),))


def _spans(dates: Sequence[Column]) -> Iterator[tuple[str, Call]]:
    for first, last in combinations(dates, 2):
        gaps = (last.values - first.values)[first.known() & last.known()]
        if len(gaps):
            if np.median(gaps) < 0:
                first, last = last, first
            unit = "hours" if np.median(np.abs(gaps)) < _SHORT_DAYS and _has_times(gaps) else "days"
            yield f"{unit}_from_{first.name}_to_{last.name}", Call(unit, (Name(first.name), Name(last.name)))


def _has_times(days: Floats) -> bool:
    return bool((days != np.floor(days)).any())
