"""Which century a two-digit year is in.

Only the cell and its declaration give it a meaning. Today's date can refuse a cell, but never change it.
"""

import math
import time

from kb.grammar.model import Attribute
from kb.grammar.times import DAY, print_date
from kb.tables.cells.numbers import Unreadable

_CLEARLY_NEARER = 3
"""Typical values settle the century if one reading is this many times nearer to them than the other."""


def choose_century(usual: float, other: float, attribute: Attribute) -> float:
    """One of a cell's two readings, in days since 1970. The `usual` one lies from 1950 to 2049."""
    allowed = [each for each in (usual, other) if _is_in_range(each, attribute)]
    if usual in attribute.missing or not allowed:
        return usual
    if len(allowed) == 1:
        return allowed[0]
    if typical := [each.value for each in attribute.usually if isinstance(each.value, float)]:
        first, last = min(typical), max(typical)
        (near, nearer), (far, _) = sorted((max(first - each, each - last, 0), each) for each in allowed)
        if _CLEARLY_NEARER * near < far:
            return nearer
    # It is already tomorrow in some zones.
    if math.floor(usual) > time.time() / DAY + 1:
        early, late = (print_date(math.floor(each))[:4] for each in sorted(allowed))
        raise Unreadable(
            "ambiguous-cell",
            f"could be in {early}, or in {late}, which is in the future. Write the year in four digits, "
            "or declare a range that holds only one of them, as in `date; from 1920-01-01 to 2019-12-31`",
        )
    return usual


def _is_in_range(days: float, attribute: Attribute) -> bool:
    is_early = attribute.lowest is not None and math.floor(days) < math.floor(attribute.lowest)
    return not is_early and (attribute.highest is None or math.floor(days) <= attribute.highest)
