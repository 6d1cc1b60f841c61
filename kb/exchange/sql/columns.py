"""Reads the table's columns in SQL as kb's reader would: typed by the rules, with NULL where missing.

A cell that SQL cannot be sure to read as kb does makes the query fail.
"""

from collections.abc import Collection, Mapping, Sequence
from string import digits
from typing import NamedTuple

from kb.exchange.errors import NotExportable
from kb.exchange.spellings import SPACES, Meanings, Respelling, Spellings, for_parts, spell_of
from kb.exchange.sql.dialects import SOURCE
from kb.exchange.sql.query import FALSE, Query, case, choose
from kb.explain.results import LAST_MOMENT
from kb.grammar.graph.declared import AMBIGUOUS_PERCENT
from kb.grammar.model import Attribute, RuleSet
from kb.grammar.times import DAY, FIRST_DAY, HOUR, MINUTE
from kb.grammar.words import trim
from kb.tables.cells.spelling import MISSING_NUMBERS, group_by
from kb.wording import all_shown

_REPLACEMENTS_PER_STEP = 8
"""SQLite's parser allows few nested calls."""


class Columns(NamedTuple):
    """The query's name for each attribute that the rules use, and for the zone of each date."""

    values: dict[str, str]
    zones: dict[str, str]


def read_columns(rules: RuleSet, query: Query) -> Columns:
    dialect = query.dialect
    for alike in group_by((each.name for each in rules.used_attributes), str.lower).values():
        if len(alike) > 1 and dialect.ignores_case:
            raise NotExportable("SQL", f"this database cannot tell the columns {all_shown(alike)} apart")
    readers = {"category": _category, "number": _number, "date": _moment, "time": _moment}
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


def date_text(days: str, query: Query) -> str:
    """A result that is a date, as ISO text. It has a time of day unless that is midnight."""
    dialect, number = query.dialect, query.number
    days = query.follow(days, "days")
    is_a_date = f"{days} >= {number(FIRST_DAY)} AND {days} <= {number(LAST_MOMENT)}"
    seconds = f"CAST({dialect.nearest_integer.format(f'{days} * {number(DAY)}')} AS BIGINT)"
    return case([(is_a_date, f"replace({dialect.moment_text.format(seconds)}, ' 00:00:00', '')")])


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


# Categories. Nothing is left to the database's idea of case or spaces, which depends on its locale.


def _category(source: str, attribute: Attribute, query: Query) -> str:
    """The query's name for the cell as the rules spell its category."""
    dialect, name, spellings = query.dialect, attribute.name, Spellings(attribute)

    def looked_up(key: str, meanings: Meanings, otherwise: str) -> str:
        found = {each: "NULL" if own is None else dialect.text(own) for each, own in meanings.items()}
        return case([(dialect.text(each), own) for each, own in found.items()], key, otherwise)

    cell = _text(source, name, query)
    trimmed = query.follow(dialect.trimmed(cell, also=SPACES.strip(" ")), name)
    squeezed = query.follow(_replaced(_without_spaces(trimmed, query), spellings.composing, query), name)
    unsure = [_has_rare_character(squeezed, spellings.respelling, query)]
    if spellings.values:  # The tables have no number such as `-07` or `1,0000`.
        unsure.append(dialect.holds(f"substr({trimmed}, 1, 3)", ("+-", "0", digits)))
        unsure.append(f"{trimmed} LIKE '%,0000%'")
    unlisted = "NULL" if attribute.unlisted == "missing" else trimmed
    if spellings.shapes or spellings.typed:
        is_typed = query.read(dialect.is_numeric.format(source), f"{name} is typed")
    if spellings.shapes:
        unlisted = choose(is_typed, _zero_padded(trimmed, spellings.shapes, query), trimmed)
    found = choose(" OR ".join(unsure), dialect.unreadable(cell, dialect.text_type), unlisted)
    value = _value(trimmed, name, query)
    found = looked_up(value, spellings.values, found)
    if spellings.typed:
        found = looked_up(case([(is_typed, value)]), spellings.typed, query.short(found))
    key = _respelled(dialect.ascii_lower.format(squeezed), spellings.respelling, query)
    found = looked_up(squeezed, spellings.squeezed, looked_up(key, spellings.folded, found))

    branches = []
    if padded := [each for each in spellings.known if each != trim(each)]:
        branches.append((f"{cell} {dialect.among(padded)}", cell))
    if spellings.known:
        branches.append((f"{trimmed} {dialect.among(spellings.known)}", trimmed))
    if missing := [each for each, own in spellings.exact.items() if own is None]:
        branches.append((f"{trimmed} {dialect.among(missing)}", "NULL"))
    return query.follow(case(branches, otherwise=found), name)


def _zero_padded(number: str, shapes: Collection[tuple[int, int]], query: Query) -> str:
    """A typed number as a code such as `00750`. It must be whole, and fit the ranges in just one way."""
    dialect, (width, _) = query.dialect, max(shapes)
    unreadable = dialect.unreadable(number, dialect.text_type)
    if any(decimals for _, decimals in shapes):
        return unreadable
    padded = f"substr('{'0' * width}', length({number}) + 1) || {number}"
    branches = [
        (f"{dialect.trim_start.format(number, dialect.text(digits))} <> ''", unreadable),
        (f"length({number}) >= {width}", number),
    ]
    return case(branches, otherwise=padded if len(shapes) == 1 else unreadable)


def _text(source: str, name: str, query: Query) -> str:
    """The cell as a file would spell it. Databases write the float 7 as `7.0`, and each has its exponents."""
    dialect = query.dialect
    text = f"CAST({source} AS {dialect.text_type}){dialect.bytewise}"
    cell, is_float = query.read(text, name), query.read(dialect.is_float.format(source), f"{name} is float")
    branches = [
        (f"NOT {is_float}", cell),
        (f"lower({cell}) LIKE '%e%'", dialect.unreadable(cell, dialect.text_type)),
    ]
    return query.follow(case(branches, otherwise=f"replace({cell} || ' ', '.0 ', '')"), name)


def _value(cell: str, name: str, query: Query) -> str:
    """The cell as `Spellings.values` takes it. A `numeric(18,6)` column gives `1.000000` for `1`."""
    dialect = query.dialect
    has_comma = f"{cell} LIKE '%,_%' AND {cell} NOT LIKE '%,___' AND {cell} NOT LIKE '%,0000%'"
    is_decimal = f"{cell} LIKE '%._%' OR ({has_comma})"
    shortest = dialect.trim_end.format(f"replace({cell}, ',', '.')", "'0'")
    return query.follow(choose(is_decimal, f"{shortest} || '0'", dialect.ascii_lower.format(cell)), name)


def spelled(column: str, attribute: Attribute, keeps_case: bool, parts: Sequence[str], query: Query) -> str:
    """The category as kb spells it to look for these parts or, without any, to compare it with another."""
    dialect, spell = query.dialect, spell_of(keeps_case, is_whole=not parts)
    respelling = for_parts(spell, parts, narrows=True)
    text = column if parts else _without_spaces(column, query)
    text = _respelled(text if keeps_case else dialect.ascii_lower.format(text), respelling, query)
    known = respelling.exceptions(attribute, spell).items()
    branches = [(f"{column} = {dialect.text(each)}", dialect.text(own)) for each, own in known]
    branches.append(
        (_has_rare_character(column, respelling, query), dialect.unreadable(column, dialect.text_type))
    )
    return query.follow(case(branches, otherwise=text), f"{attribute.name} spelled")


def _without_spaces(text: str, query: Query) -> str:
    return _replaced(text, dict.fromkeys(SPACES, ""), query)


def _respelled(text: str, respelling: Respelling, query: Query) -> str:
    dialect = query.dialect
    single = {old: new for old, new in respelling.replacements.items() if len(new) == 1}
    if len(single) <= _REPLACEMENTS_PER_STEP:
        single = {}
    text = _replaced(
        text, {old: new for old, new in respelling.replacements.items() if old not in single}, query
    )
    if not single:
        return text
    text = query.follow(text, "text")
    tables = (dialect.text("".join(side)) for side in (single, single.values()))
    return query.follow(
        choose(dialect.beyond_ascii(text), dialect.translate.format(text, *tables), text), "text"
    )


def _replaced(text: str, replacements: Mapping[str, str], query: Query) -> str:
    for count, (old, new) in enumerate(replacements.items()):
        if count % _REPLACEMENTS_PER_STEP == 0 and "replace(" in text:
            text = query.follow(text, "text")
        text = f"replace({text}, {query.dialect.text(old)}, {query.dialect.text(new)})"
    return text


def _has_rare_character(text: str, respelling: Respelling, query: Query) -> str:
    return " OR ".join(query.dialect.holds(text, pattern) for pattern in respelling.rare)
