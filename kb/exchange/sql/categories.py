"""Finds a cell's category in SQL, among the spellings that it may have."""

from string import digits

from kb.exchange.letters import SPACES
from kb.exchange.spellings import Meanings, Spellings
from kb.exchange.sql.query import Query, case, choose
from kb.exchange.sql.texts import is_doubtful, replaced, respelled, without_spaces
from kb.grammar.model import Attribute
from kb.grammar.words import trim


def read_category(source: str, attribute: Attribute, query: Query) -> str:
    """The query's name for the cell as the rules spell its category."""
    dialect, name, spellings = query.dialect, attribute.name, Spellings(attribute)

    def looked_up(key: str, meanings: Meanings, otherwise: str) -> str:
        found = {each: "NULL" if own is None else dialect.text(own) for each, own in meanings.items()}
        return case([(dialect.text(each), own) for each, own in found.items()], key, otherwise)

    cell = _text(source, name, query)
    trimmed = query.follow(dialect.trimmed(cell, also=SPACES.strip(" ")), name)
    squeezed = query.follow(replaced(without_spaces(trimmed, query), spellings.composing, query), name)
    doubts = [is_doubtful(squeezed, spellings.respelling, query)]
    if spellings.values:  # The tables have no number such as `-07` or `1,0000`.
        doubts.append(dialect.holds(f"substr({trimmed}, 1, 3)", ("+-", "0", digits)))
        doubts.append(f"{trimmed} LIKE '%,0000%'")
    unlisted = "NULL" if attribute.unlisted == "missing" else trimmed
    found = choose(" OR ".join(doubts), dialect.unreadable(cell, dialect.text_type), unlisted)
    value = _value(trimmed, name, query)
    found = looked_up(value, spellings.values, found)
    if spellings.typed:
        is_typed = query.read(
            f"{dialect.is_float} OR {dialect.is_decimal}".format(source), f"{name} is typed"
        )
        found = looked_up(case([(is_typed, value)]), spellings.typed, query.short(found))
    key = respelled(dialect.ascii_lower.format(squeezed), spellings.respelling, query)
    found = looked_up(squeezed, spellings.squeezed, looked_up(key, spellings.folded, found))

    branches = []
    if padded := [each for each in spellings.known if each != trim(each)]:
        branches.append((f"{cell} {dialect.among(padded)}", cell))
    if spellings.known:
        branches.append((f"{trimmed} {dialect.among(spellings.known)}", trimmed))
    if missing := [each for each, own in spellings.exact.items() if own is None]:
        branches.append((f"{trimmed} {dialect.among(missing)}", "NULL"))
    return query.follow(case(branches, otherwise=found), name)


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
