"""The spellings of cells, for the back ends that cannot run kb's reader and lack Unicode's tables.

Such a back end replaces the characters of the common alphabets one by one, and looks a category up in a few
tables. Where a rarer character might change the answer, it fails the row.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from functools import cache
from itertools import groupby
from typing import NamedTuple

from kb.grammar.model import Attribute
from kb.grammar.words import fold, narrow, normalised, squeeze
from kb.tables.case import read_case
from kb.tables.cells.spelling import MISSING_WORDS, TRUTHS, Categories, group_by
from kb.tables.options import DEFAULTS

Meanings = dict[str, str | None]
"""The category that each spelling stands for, or None if it means a missing value."""
Spell = Callable[[str], str]
Pattern = tuple[str, ...]
"""Characters that follow each other in a text, each being any of those in its part of the pattern."""

DECIMAL = "[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9]+)?"
CLOCK = "(([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]+)?)?|24:00(:00)?)"
"""The numbers and times that every export reads. A back end's own parser takes more, such as `23:59:60`."""
SPACES = " \u00a0\u3000"
"""The spaces that a back end drops by itself."""
IRREGULAR = "ßẞςµ"
"""The common letters that kb folds to something other than their lower case."""

_NUMBER = re.compile(r"[-+]?[0-9]+([.,][0-9]+)?")
_LAST_FOLDED = 0x2FFFF
"""No later character has another case or another form."""
_ALPHABETS = (range(0x590), range(0x1E00, 0x1F00))
"""Latin, Greek, Cyrillic and Armenian."""
_ACCENTS = "".join(map(chr, range(0x300, 0x370)))
_HANGUL_PARTS = "".join(map(chr, range(0x1161, 0x11C3)))
_SOUTH_ASIAN = range(0x900, 0xF00)
"""In these scripts ordinary words have marks, so only some pairs of characters count as rare."""


class Respelling(NamedTuple):
    """For a text without any of the `rare` patterns, the `replacements` do all that matters beyond ASCII."""

    replacements: dict[str, str]
    rare: list[Pattern]

    def exceptions(self, attribute: Attribute, spell: Spell) -> dict[str, str]:
        """The spelling of each category that the rules name although it has a rare character."""
        rare = set("".join(pattern[-1] for pattern in self.rare))
        named = (*(attribute.categories or attribute.tested), *attribute.bounds)
        return {each: spell(each) for each in named if rare & set(each)}


class Spellings:
    """A cell that is not one of the `known` categories is trimmed, and looked up in each table in turn.

    - `exact` takes it as it is.
    - `squeezed` takes it without spaces, after the replacements in `composing`. It has the values whose case
      counts.
    - `folded` takes that in small letters, after `respelling`.
    - `values` has numbers and truth values. It takes the trimmed cell in small letters, and a decimal with a
      point and just one 0 at its end. `typed` has what such a decimal means instead if it is not text.

    `shapes` has how many digits the ends of the rules' ranges have, before and after the point. kb gives any
    other typed number the zeros that it needs to have as many.
    """

    def __init__(self, attribute: Attribute) -> None:
        self._attribute = attribute
        codes = [str(code) for code in attribute.missing]
        self.known = [each for each in attribute.categories or attribute.tested if each not in codes]
        self.shapes = Categories.of(attribute, DEFAULTS).shapes
        named = [*self.known, *codes]
        self._keys = dict.fromkeys(map(fold, named))
        self.exact: Meanings = {each: each for each in self.known}
        self.exact |= dict.fromkeys(sorted(MISSING_WORDS.difference(self.known).union(codes)))
        self.squeezed: Meanings = {}
        self.folded: Meanings = {}
        for names in (self.known, codes):
            self._add_names(names)
        self.composing, self.respelling = composing(named), for_keys(self._keys)
        numerals = list(dict.fromkeys(_numerals(self._keys)))
        truths = TRUTHS if TRUTHS.keys() & self._keys else ()
        texts = {each: self._read(each) for each in (*truths, *numerals)}
        self.values = {
            each: meaning
            for each, meaning in texts.items()
            if self.is_listed(meaning) and ("." in each or each not in self.folded)
        }
        typed = {each: self._read(each, Decimal) for each in numerals if "." in each}
        self.typed = {each: own for each, own in typed.items() if self.is_listed(own) and own != texts[each]}

    def is_listed(self, meaning: str | None) -> bool:
        """Whether this differs from what any unlisted cell means."""
        return self._attribute.unlisted != "missing" if meaning is None else meaning in self.known

    def _add_names(self, names: list[str]) -> None:
        for key, alike in group_by(names, fold).items():
            if key in self.folded:
                continue
            if len(alike) == 1:
                self.folded[str(key)] = self.exact[alike[0]]
                continue
            for tight, same in group_by(alike, squeeze).items():
                if len(same) == 1:
                    self.squeezed.setdefault(str(tight), self.exact[same[0]])

    def _read(self, cell: str, kind: type = str) -> str | None:
        """What kb's reader makes of the value, in a spelling that is no name's own."""
        while "." in cell and cell in self._keys:
            cell += "0"
        (meaning,) = read_case({self._attribute.name: kind(cell)}, [self._attribute])
        return None if meaning is None else str(meaning)


def caseless(text: str) -> str:
    return normalised(text).casefold()


def spell_of(keeps_case: bool, is_whole: bool) -> Spell:
    """The form in which kb compares two whole texts, or looks for a part of one."""
    if is_whole:
        return squeeze if keeps_case else fold
    return normalised if keeps_case else caseless


def for_keys(keys: Iterable[str]) -> Respelling:
    """Enough to find which of these folded texts a cell folds to."""
    text = "\n".join(keys)
    marks = {part for letter in text for part in unicodedata.normalize("NFD", letter)[1:]}
    changes = {old: new for old, new in _changes(fold).items() if new in text}
    return _respelling(changes, marks, [], narrows=False)


def for_parts(spell: Spell, parts: Iterable[str], narrows: bool) -> Respelling:
    """Enough to look for these spelled parts or, if there are none, to compare any two texts.

    `narrows` says that the back end can replace full-width characters too.
    """
    letters = set("".join(parts))
    changes = {old: new for old, new in _changes(spell).items() if not letters or letters & set(new)}
    is_ascii = bool(letters) and all(map(str.isascii, letters))
    marks, pairs = (_ACCENTS, []) if is_ascii else _joining()
    return _respelling(changes, marks, pairs, narrows)


def composing(texts: Iterable[str]) -> dict[str, str]:
    """Each accented Latin letter of the texts, in either case, by its spelling with separate accents."""
    letters = {form for each in "".join(map(squeeze, texts)) for form in (each.upper(), each.lower(), each)}
    apart = {unicodedata.normalize("NFD", each): normalised(each) for each in sorted(letters)}
    longest_first = sorted(apart, key=len, reverse=True)
    return {parts: apart[parts] for parts in longest_first if parts[0].isascii() and parts != apart[parts]}


def _runs(characters: str) -> Iterator[str]:
    """The characters as the parts of a class in a pattern, such as `a-z`. A hyphen itself comes first."""
    yield from {"-"}.intersection(characters)
    others = sorted(set(characters) - {"-"})
    for _, placed in groupby(enumerate(others), lambda pair: ord(pair[1]) - pair[0]):
        run = "".join(each for _, each in placed)
        yield run if len(run) < 3 else f"{run[0]}-{run[-1]}"


def classes_of(pattern: Pattern) -> str:
    """The pattern as a regular expression or a glob. None of its characters may be special in a class."""
    return "".join(f"[{''.join(_runs(part))}]" for part in pattern)


def escaped(expression: str, escape: str = "\\x{{{:x}}}") -> str:
    """A regular expression with its invisible characters spelled out. `escape` takes the code of one."""
    return "".join(each if each.isprintable() else escape.format(ord(each)) for each in expression)


def _respelling(
    changes: dict[str, str], marks: Iterable[str], pairs: list[Pattern], narrows: bool
) -> Respelling:
    def is_replaced(old: str) -> bool:
        if narrow(old) != old:
            return narrows
        is_regular = changes[old] == old.lower() and normalised(old) == old
        return old in IRREGULAR or (is_regular and any(ord(old) in each for each in _ALPHABETS))

    replacements = {old: new for old, new in changes.items() if is_replaced(old)}
    rare = "".join(sorted(changes.keys() - replacements.keys() | set(marks)))
    return Respelling(replacements, [(rare,), *pairs])


@cache
def _characters() -> list[str]:
    """Every character that kb might change or join to another, but for ASCII's visible ones."""
    codes = [*range(1, ord(" ")), *range(0x80, 0xD800), *range(0xF900, _LAST_FOLDED)]
    return [
        each
        for each in map(chr, codes)
        if unicodedata.category(each) not in ("Cn", "Lo") or unicodedata.decomposition(each)
    ]


@cache
def _changes(spell: Spell) -> dict[str, str]:
    return {old: new for old in _characters() if (new := spell(old)) != old and old not in SPACES}


@cache
def _joining() -> tuple[set[str], list[Pattern]]:
    """The marks, and the pairs, that Unicode may join with the character before them or put ahead of it."""
    marks = {each for each in _characters() if unicodedata.combining(each)}
    marks.update(_HANGUL_PARTS, *(unicodedata.normalize("NFD", each)[1:] for each in _characters()))
    common = sorted(each for each in marks if ord(each) in _SOUTH_ASIAN)
    firsts = [each for each in map(chr, _SOUTH_ASIAN) if normalised(each) == each]
    pairs: list[Pattern] = []
    for _, alike in groupby(sorted(common, key=unicodedata.combining), unicodedata.combining):
        found = [one + two for two in alike for one in firsts if normalised(one + two) != one + two]
        if found:
            pairs.append(tuple("".join(set(side)) for side in zip(*found, strict=True)))
    return marks.difference(common), pairs


def _numerals(names: Iterable[str]) -> Iterator[str]:
    """The numbers that may stand for these folded names, spelled as `Spellings.values` takes them."""
    for name in names:
        for number in ("0", "1") if name in TRUTHS else filter(_NUMBER.fullmatch, [name]):
            whole, _, fraction = number.lstrip("+-").replace(",", ".").partition(".")
            whole, fraction = whole.lstrip("0") or "0", fraction.rstrip("0")
            signs = (
                ["", "+", "-"] if (whole, fraction) == ("0", "") else ["-"] if "-" in number else ["", "+"]
            )
            for sign in signs:
                yield f"{sign}{whole}.{fraction}0"
                if not fraction:
                    yield sign + whole
