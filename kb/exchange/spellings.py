"""The spellings by which a cell finds a category, as tables for the back ends that cannot run kb's reader."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal

from kb.exchange.letters import composing, for_keys
from kb.grammar.model import Attribute
from kb.grammar.words import fold, squeeze
from kb.tables.case import read_case
from kb.tables.cells.spelling import MISSING_WORDS, TRUTHS, group_by

Meanings = dict[str, str | None]
"""The category that each spelling stands for, or None if it means a missing value."""

_NUMBER = re.compile(r"[-+]?[0-9]+([.,][0-9]+)?")


class Spellings:
    """A cell that is not one of the `known` categories is trimmed, and looked up in each table in turn.

    - `exact` takes it as it is.
    - `squeezed` takes it without spaces, after the replacements in `composing`. It has the values whose case
      counts.
    - `folded` takes that in small letters, after `respelling`.
    - `values` has numbers and truth values. It takes the trimmed cell in small letters, and a decimal with a
      point and just one 0 at its end. `typed` has what such a decimal means instead if it is not text.
    """

    def __init__(self, attribute: Attribute) -> None:
        self._attribute = attribute
        codes = [str(code) for code in attribute.missing]
        self.known = [each for each in attribute.categories or attribute.tested if each not in codes]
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
