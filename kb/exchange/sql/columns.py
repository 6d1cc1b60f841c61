"""Reads the table's columns in SQL as kb's reader would: typed by the rules, with NULL where missing.

A cell that SQL cannot be sure to read as kb does makes the query fail.
"""

from typing import NamedTuple

from kb.exchange.errors import NotExportable
from kb.exchange.sql.categories import read_category
from kb.exchange.sql.dialects import SOURCE
from kb.exchange.sql.query import FALSE, Query, case, choose
from kb.grammar.graph.refusals import AMBIGUOUS_PERCENT
from kb.grammar.model import Attribute, RuleSet
from kb.grammar.times import DAY, HOUR, MINUTE
from kb.tables.cells.spelling import MISSING_NUMBERS, group_by
from kb.wording import all_shown


class Columns(NamedTuple):
    """The query's name for each attribute that the rules use, and for the zone of each date."""

    values: dict[str, str]
    zones: dict[str, str]


def read_columns(rules: RuleSet, query: Query) -> Columns:
    dialect = query.dialect
    for alike in group_by((each.name for each in rules.used_attributes), str.lower).values():
        if len(alike) > 1 and dialect.ignores_case:
            raise NotExportable("SQL", f"this database cannot tell the columns {all_shown(alike)} apart")
    readers = {"category": read_category, "number": _number, "date": _moment, "time": _moment}
    sources = {each.name: f"{SOURCE}.{dialect.name(each.name)}" for each in rules.used_attributes}
    values = {
        each.name: readers[each.kind](sources[each.name], each, query) for each in rules.used_attributes
    }
    times = [each for each in rules.used_attributes if each.kind == "time"]
    if len(times) > 1:
        values |= {each.name: _without_zone(sources[each.name], values[each.name], query) for each in times}
    dates = (each for each in rules.used_attributes if each.kind == "date")
    return Columns(values, {each.name: _zone(sources[each.name], each, query) for each in dates})


def _number(source: str, attribute: Attribute, query: Query) -> str:
    dialect, name = query.dialect, attribute.name
    cell = dialect.trimmed(f"CAST({source} AS {dialect.text_type})")
    is_exact, words = dialect.is_exact.format(source), _words(attribute)
    exact = query.read(case([(is_exact, dialect.cast_number.format(source))]), name)
    # A word such as `inf` may also be what a number prints as.
    text = digits = query.read(cell if words else choose(is_exact, "NULL", cell), f"{name} text")
    has_sign = f"{text} LIKE '%!%' ESCAPE '!' AND lower({text}) NOT LIKE '%inf%'"
    if attribute.percent:
        digits = query.follow(choose(has_sign, f"rtrim(substr({text}, 1, length({text}) - 1))", text), name)
    branches = [
        (f"{text} {dialect.among(MISSING_NUMBERS | words)}", "NULL"),
        (f"{exact} IS NOT NULL OR {text} IS NULL", exact),
        *dialect.text_number(digits),
    ]
    number = query.follow(case(branches, otherwise=dialect.unreadable(text, dialect.double_type)), name)
    number = _without_codes(number, attribute, query)
    if not attribute.percent:
        return number
    is_ambiguous = f"NOT coalesce({has_sign}, {FALSE}) AND {number} > 0 AND {number} <= 1"
    return query.follow(choose(is_ambiguous, query.number(AMBIGUOUS_PERCENT), number), name)


def _moment(source: str, attribute: Attribute, query: Query) -> str:
    """A date or a time of day, read from its ISO text. Each database has its own guess at other forms."""
    dialect, name = query.dialect, attribute.name
    cell = text = query.read(dialect.trimmed(dialect.iso_text.format(source)), name)
    if attribute.kind == "time":
        padded = choose(f"substr({cell}, 2, 1) = ':'", f"'0' || {cell}", cell)
        text = query.follow(f"'1970-01-01 ' || {padded}", name)
    to_the_second = choose(f"substr({text}, 17, 1) = ':'", f"substr({text}, 1, 19)", f"substr({text}, 1, 16)")
    seconds = dialect.seconds.format(f"replace({to_the_second}, 'T', ' ')")
    branches = [
        (f"{cell} IS NULL OR {cell} {dialect.among(MISSING_NUMBERS | _words(attribute))}", "NULL"),
        (dialect.is_iso(text), f"CAST({seconds} AS {dialect.double_type}) / {query.number(DAY)}"),
    ]
    days = case(branches, otherwise=dialect.unreadable(cell, dialect.double_type))
    return _without_codes(query.follow(days, name), attribute, query)


def _without_zone(source: str, time: str, query: Query) -> str:
    """kb refuses a row whose times of day are in different zones."""
    dialect = query.dialect
    cell = query.read(dialect.iso_text.format(source), "time")
    is_zoned = f"{time} IS NOT NULL AND {dialect.holds(cell, ('Z+-',))}"
    return query.follow(choose(is_zoned, dialect.unreadable(cell, dialect.double_type), time), "time")


def _zone(source: str, attribute: Attribute, query: Query) -> str:
    """The seconds by which a date's clock is ahead of UTC. `_moment` checks the spelling."""
    dialect, name = query.dialect, f"{attribute.name} zone"
    cell = query.read(dialect.trimmed((dialect.zoned_text or dialect.iso_text).format(source)), name)
    after_clock = dialect.trim_start.format(f"substr({cell}, 17)", "':.0123456789'")
    text = query.follow(f"replace(replace({after_clock}, 'Z', '+00'), ':', '') || '00'", name)
    hours, minutes = f"substr({text}, 1, 3)", f"substr({text}, 1, 1) || substr({text}, 4, 2)"
    parts = ((hours, HOUR), (minutes, MINUTE))
    seconds = " + ".join(f"CAST({part} AS {dialect.double_type}) * {unit}" for part, unit in parts)
    return query.follow(case([(f"{dialect.is_iso(cell)} AND {text} <> '00'", seconds)]), name)


def _words(attribute: Attribute) -> set[str]:
    """The attribute's missing codes that are words, rather than numbers, dates or times."""
    return {code for code in attribute.missing if isinstance(code, str)}


def _without_codes(column: str, attribute: Attribute, query: Query) -> str:
    codes = ", ".join(query.number(code) for code in attribute.missing if not isinstance(code, str))
    if not codes:
        return column
    return query.follow(choose(f"{column} IN ({codes})", "NULL", column), attribute.name)
