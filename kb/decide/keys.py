"""Refuses a case that seems to give an attribute under another name, where it would count as missing."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Any

from kb.grammar.messages import KbError
from kb.grammar.model import Attribute, RuleSet
from kb.grammar.words import fold
from kb.tables.case import read_case
from kb.tables.cells.spelling import Names
from kb.tables.options import ReadOptions
from kb.wording import all_shown, shown

_SAME_NAME, _SIMILAR_NAME = 0.8, 0.6
"""How alike two names are, by difflib's ratio. A key that names an identifier must reach the first."""
_SHORTEST_STEM = 3
_IDENTIFIER = re.compile(
    r"(?:.*[\W_])?(?i:id|uu?id|guid|key|ref|reference|row|index|tag|name)|.*[a-z]I[dD]|(?i:id)[\W_].*"
)


def refuse_misnamed(
    case: Mapping[Any, Any], blank: Sequence[Attribute], rules: RuleSet, options: ReadOptions
) -> None:
    """Raises if a key that the rules do not know could be meant for a `blank` attribute that has no key.

    It could if the names are alike, or if its value suits the attribute and it does not name an identifier.
    """
    declared = rules.attribute_by_name
    if not (absent := [each for each in blank if each.name not in case]):
        return
    if rules.lets or rules.others:
        _refuse_derived(case, absent, rules)
    if not (strays := [key for key in case.keys() if key not in declared]):  # noqa: SIM118 (may be a pandas row)
        return
    assert rules.target
    names = tuple(each.name for each in absent)
    for key, name, is_alike in _possible_misnamings(tuple(strays), names, (*declared, rules.target.name)):
        if is_alike or _suits(case[key], absent[names.index(name)], options):
            raise KbError(
                "unknown-attribute",
                f"the rules have no attribute {shown(str(key))}; did you mean {shown(name)}? "
                f"If {shown(name)} is really missing, give it an empty value.",
            )


def _refuse_derived(case: Mapping[Any, Any], absent: Sequence[Attribute], rules: RuleSet) -> None:
    """Raises if the case gives a `let` or another target in place of the attributes that it comes from."""
    given = Names(map(str, case.keys()))
    for name in (*(each.name for each in rules.lets), *(each.target.name for each in rules.others)):
        if given.find(name):
            needed = rules.behind([name])
            if lacking := [each.name for each in absent if each.name in needed and not given.find(each.name)]:
                raise KbError(
                    "derived-given",
                    f"{shown(name)} is worked out by the rules, so a case cannot give it. "
                    f"Give {all_shown(lacking)}, with an empty value for what is really missing.",
                )


@lru_cache(maxsize=256)
def _possible_misnamings(
    strays: tuple[object, ...], absent: tuple[str, ...], declared: tuple[str, ...]
) -> list[tuple[object, str, bool]]:
    """Each key with an attribute that it may mean, and whether its name alone says so."""
    known, given = Names(declared), Names(map(str, strays))
    unknown = [key for key in strays if not known.find(str(key))]
    pairs = [
        (_likeness(str(key), name), key, name) for name in absent if not given.find(name) for key in unknown
    ]
    return [
        (key, name, likeness >= _SIMILAR_NAME)
        for likeness, key, name in sorted(pairs, key=lambda pair: -pair[0])
        if likeness >= _SAME_NAME or not _IDENTIFIER.fullmatch(str(key))
    ]


def _likeness(key: str, name: str) -> float:
    key, name = fold(key), fold(name)
    shorter, longer = sorted((key, name), key=len)
    is_stem = len(shorter) >= _SHORTEST_STEM and shorter in longer
    return max(SequenceMatcher(None, key, name).ratio(), _SIMILAR_NAME * is_stem)


def _suits(value: object, attribute: Attribute, options: ReadOptions) -> bool:
    """Whether the value is one of the attribute's categories. Any number would suit any numeric attribute."""
    with suppress(KbError):
        (read,) = read_case({attribute.name: value}, [attribute], options)
        return read in (attribute.categories or attribute.tested)
    return False
