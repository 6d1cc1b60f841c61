"""Respells text in SQL as kb does before it compares.

Nothing is left to the database's idea of case or spaces, which depends on its locale.
"""

from collections.abc import Mapping, Sequence

from kb.exchange.letters import SPACES, Respelling, for_parts, spell_of
from kb.exchange.sql.query import Query, case, choose
from kb.grammar.model import Attribute

_REPLACEMENTS_PER_STEP = 8
"""SQLite's parser allows few nested calls."""


def spelled(column: str, attribute: Attribute, keeps_case: bool, parts: Sequence[str], query: Query) -> str:
    """The category as kb spells it to look for these parts or, without any, to compare it with another."""
    dialect, spell = query.dialect, spell_of(keeps_case, is_whole=not parts)
    respelling = for_parts(spell, parts, narrows=True)
    text = column if parts else without_spaces(column, query)
    text = respelled(text if keeps_case else dialect.ascii_lower.format(text), respelling, query)
    rare = set("".join(pattern[-1] for pattern in respelling.doubts))
    known = (each for each in attribute.categories or attribute.tested if rare.intersection(each))
    branches = [(f"{column} = {dialect.text(each)}", dialect.text(spell(each))) for each in known]
    branches.append((is_doubtful(column, respelling, query), dialect.unreadable(column, dialect.text_type)))
    return query.follow(case(branches, otherwise=text), f"{attribute.name} spelled")


def without_spaces(text: str, query: Query) -> str:
    return replaced(text, dict.fromkeys(SPACES, ""), query)


def respelled(text: str, respelling: Respelling, query: Query) -> str:
    dialect = query.dialect
    single = {old: new for old, new in respelling.replacements.items() if len(new) == 1}
    if len(single) <= _REPLACEMENTS_PER_STEP:
        single = {}
    text = replaced(
        text, {old: new for old, new in respelling.replacements.items() if old not in single}, query
    )
    if not single:
        return text
    text = query.follow(text, "text")
    tables = (dialect.text("".join(side)) for side in (single, single.values()))
    return query.follow(
        choose(dialect.beyond_ascii(text), dialect.translate.format(text, *tables), text), "text"
    )


def replaced(text: str, replacements: Mapping[str, str], query: Query) -> str:
    for count, (old, new) in enumerate(replacements.items()):
        if count % _REPLACEMENTS_PER_STEP == 0 and "replace(" in text:
            text = query.follow(text, "text")
        text = f"replace({text}, {query.dialect.text(old)}, {query.dialect.text(new)})"
    return text


def is_doubtful(text: str, respelling: Respelling, query: Query) -> str:
    return " OR ".join(query.dialect.holds(text, pattern) for pattern in respelling.doubts)
