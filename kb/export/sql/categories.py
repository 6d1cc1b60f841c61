"""Finds a cell's category in SQL.

The query lists the spellings that a cell may have, and kb's own reader says what each one means. It leaves
nothing to the database's idea of case or spaces, which depends on its locale.
"""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Decimal
from functools import cache
from string import ascii_lowercase, ascii_uppercase

from kb.export.sql.query import Query, case
from kb.grammar.model import Attribute
from kb.grammar.words import fold, read_number, squeeze, trim
from kb.tables.case import read_case
from kb.tables.cells.spelling import MISSING_WORDS, TRUTHS

_WIDE_SPACES = "\u00a0\u3000"
_REPLACEMENTS_PER_STEP = 8
"""SQLite's parser allows few nested calls."""
_LAST_FOLDED = 0x2FFFF
"""No later character has another case or another form."""
_ASCII_LOWER = str.maketrans(ascii_uppercase, ascii_lowercase)

_Reader = Callable[[str], str]
"""Gives the SQL value that a spelling stands for, or the empty text if it is just another unlisted value."""


def read_category(source: str, attribute: Attribute, query: Query) -> str:
    """The query's name for the cell as the rules spell its category."""
    dialect, name = query.dialect, attribute.name
    codes = [str(code) for code in attribute.missing]
    known = [each for each in attribute.categories or attribute.tested if each not in codes]
    named = [*known, *codes]

    def read(spelling: str) -> str:
        (value,) = read_case({name: spelling}, [attribute])
        if isinstance(value, str) and value in known:
            return dialect.text(value)
        return "NULL" if value is None and attribute.unlisted != "missing" else ""

    cell = query.read(f"CAST({source} AS {dialect.text_type})", name)
    spaced = _replaced(cell, [(space, " ") for space in _WIDE_SPACES], query)
    trimmed = query.follow(dialect.trim.format(spaced), name)
    keys = dict.fromkeys(map(fold, named))
    squeezed = f"replace({trimmed}, ' ', '')"
    key = _replaced(dialect.ascii_lower.format(squeezed), _letter_forms(named), query)
    spellings = [*keys, *(TRUTHS if keys.keys() & TRUTHS.keys() else ())]
    spellings += [f"{sign}{each}" for each in _numbers(named) for sign in ("", "+")]
    folded = {each: read(each) for each in spellings if read(each) and read(each) == read(each.upper())}

    doubts = [dialect.holds_any(key, _doubtful_characters("\n".join(keys)))]
    if exact_case := [each for each in keys if each not in folded and read(each) + read(each.upper())]:
        doubts.append(f"({key} {dialect.among(exact_case)} AND {squeezed} <> {trimmed})")
    unlisted = "NULL" if attribute.unlisted == "missing" else trimmed
    failure = dialect.unreadable(cell, dialect.text_type)
    rest = case([*_decimals(trimmed, named, read, query), (" OR ".join(doubts), failure)], otherwise=unlisted)

    branches = []
    if odd := [each for each in known if each != trim(each) or set(each) & set(_WIDE_SPACES)]:
        branches.append((f"{cell} {dialect.among(odd)}", cell))
    if known:
        branches.append((f"{trimmed} {dialect.among(known)}", trimmed))
    if missing := MISSING_WORDS.difference(known).union(codes):
        branches.append((f"{trimmed} {dialect.among(missing)}", "NULL"))
    branches += [
        (f"{trimmed} = {dialect.text(tight)}", read(tight))
        for each in known
        if (tight := squeeze(each)) not in known and fold(each) not in folded and read(tight)
    ]
    respelled = case([(dialect.text(each), value) for each, value in folded.items()], key, rest)
    return query.follow(case(branches, otherwise=respelled), name)


def _decimals(cell: str, named: Sequence[str], read: _Reader, query: Query) -> Iterator[tuple[str, str]]:
    """Branches for numbers with zeros added: a `numeric(18,6)` column gives `1.000000` for `1`."""
    dialect = query.dialect
    is_decimal = f"({cell} LIKE '%._%' OR ({cell} LIKE '%,_%' AND {cell} NOT LIKE '%,___'))"
    shortest = dialect.trim_end.format(f"replace({cell}, ',', '.')", "'0'")
    for number in _numbers(named):
        pointed = number if "." in number else f"{number}."
        if value := read(f"{pointed}0"):
            signed = {pointed, f"+{pointed}", "-0." if number == "0" else pointed}
            yield f"{is_decimal} AND {shortest} {dialect.among(signed)}", value


def _numbers(categories: Iterable[str]) -> list[str]:
    """The numbers that may stand for these categories, each in its shortest decimal form."""
    numbers = []
    for folded in map(fold, categories):
        if folded in TRUTHS:
            numbers += ["0", "1"]
        elif read_number(text := folded.replace(",", ".")) is not None and "e" not in text:
            digits = f"{Decimal(text.replace('−', '-')):f}"
            numbers.append(digits.rstrip("0").rstrip(".") if "." in digits else digits)
    return list(dict.fromkeys(numbers))


def _letter_forms(categories: Iterable[str]) -> list[tuple[str, str]]:
    """The capital and the decomposed form of each letter beyond ASCII, with what kb folds it to."""
    forms = {}
    for letter in sorted(set("".join(map(squeeze, categories)))):
        if not letter.isascii():
            parts = unicodedata.normalize("NFD", letter)
            for form in (letter, letter.upper(), letter.lower(), parts if parts[0].isascii() else letter):
                forms[form.translate(_ASCII_LOWER)] = fold(form)
    changed = [(form, folded) for form, folded in forms.items() if form != folded]
    return sorted(changed, key=lambda pair: -len(pair[0]))


def _doubtful_characters(keys: str) -> str:
    """The rarer characters that kb may drop, or fold into part of one of the keys."""
    marks = {part for letter in keys for part in unicodedata.normalize("NFD", letter)[1:]}
    foldable = {character for character, folded in _foldable().items() if folded in keys}
    return "".join(sorted(marks | foldable))


@cache
def _foldable() -> dict[str, str]:
    characters = map(chr, [*range(1, ord(" ")), *range(0x80, 0xD800), *range(0xF900, _LAST_FOLDED)])
    assigned = (each for each in characters if unicodedata.category(each) not in ("Cn", "Lo"))
    variants = (each for each in map(chr, range(0xF900, 0xFB00)) if unicodedata.decomposition(each))
    return {each: folded for each in (*assigned, *variants) if (folded := fold(each)) != each}


def _replaced(text: str, pairs: Sequence[tuple[str, str]], query: Query) -> str:
    for count, (old, new) in enumerate(pairs, 1):
        text = f"replace({text}, {query.dialect.text(old)}, {query.dialect.text(new)})"
        if count % _REPLACEMENTS_PER_STEP == 0:
            text = query.follow(text, "folded")
    return text
