"""Cuts a column's values at the thresholds of some tests. Cards, reasons, charts and checks all cut here."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from kb.grammar.conditions import Value
from kb.grammar.lowering import Fuzzy, Member, Missing, Test, Threshold, degree_at
from kb.grammar.meaning import single_tests
from kb.grammar.model import DECIMALS, Attribute
from kb.grammar.phrases import print_value
from kb.grammar.times import end_of, precision_of

NO_BAND = -1
_BLANK = "missing"


def ramp_ends(test: Threshold) -> tuple[float, float]:
    """The lower and upper end of a soft test's ramp, free of the rounding errors in its centre and width."""
    decimals = DECIMALS - math.floor(math.log10(test.width))
    low, high = (
        test.value if abs(end - test.value) < 10.0**-DECIMALS * test.width else round(end, decimals)
        for end in (test.centre - test.width, test.centre + test.width)
    )
    return low, high


def turning_points(tests: Iterable[Test]) -> list[float]:
    """The rising values at which a degree jumps, or starts or stops sloping. The tests read one column."""
    points: set[float] = set()
    for part in (part for test in tests for part in single_tests(test)):
        if isinstance(part, Threshold):
            points.update(ramp_ends(part) if part.width else [part.value])
        elif isinstance(part, Fuzzy):
            points.update(value for value, _ in part.term.points)
    return sorted(points)


def pieces_between(low: float, high: float, starts: Iterable[float]) -> list[tuple[float, float]]:
    """The least and the greatest value of each piece of a range, which is cut just before these values."""
    inside = sorted({each for each in starts if low < each <= high and math.isfinite(each)})
    ends = [math.nextafter(each, -math.inf) for each in inside]
    return list(zip([low, *inside], [*ends, high], strict=True))


class Cut(NamedTuple):
    """A place between numbers: just after `value`, or just before it."""

    value: float
    is_after: bool

    @property
    def next_value(self) -> float:
        return math.nextafter(self.value, math.inf) if self.is_after else self.value


@dataclass(frozen=True)
class Band:
    """Values for which each test has one of these `degrees`. `meaning` says exactly which values they are.

    A band `is_incidental` if the rules were not written with it in mind: blanks that no test asks about, or
    the fractions between `<= 2` and `>= 3`.
    """

    label: str
    meaning: str
    degrees: tuple[float, ...]
    is_incidental: bool = False


class Bands:
    """The bands of a column under crisp tests. Values that its declaration refuses have NO_BAND.

    For numbers, dates and times, the `cuts` part the values into pieces, and `of_piece` has each one's band.
    """

    def __init__(self, attribute: Attribute, tests: Sequence[Test]) -> None:
        self.attribute, self._tests = attribute, tests
        self.bands: list[Band] = []
        self.cuts: list[Cut] = []
        self.of_piece: list[int] = []
        self._of_category: dict[str, int] = {}
        self._of_other = self.of_blank = NO_BAND
        parts = [part for test in tests for part in single_tests(test)]
        asks_for_blank = any(isinstance(part, Missing) and not part.negated for part in parts)
        blank = Band(_BLANK, _BLANK, self._degrees(None, is_blank=True), not asks_for_blank)
        if attribute.kind == "category":
            named = (value for part in parts if isinstance(part, Member) for value in part.values)
            blank = self._group_categories(attribute.categories or tuple(dict.fromkeys(named)), blank)
        else:
            thresholds = (part for part in parts if isinstance(part, Threshold))
            self.cuts = sorted({Cut(each.value, each.operator in (">", "<=")) for each in thresholds})
            self._group_pieces()
        if not attribute.required:
            self.of_blank = self._add(blank)

    def __iter__(self) -> Iterator[Band]:
        return iter(self.bands)

    def of_category(self, name: str) -> int:
        return self._of_category.get(name, self._of_other)

    def _add(self, band: Band) -> int:
        self.bands.append(band)
        return len(self.bands) - 1

    def _degrees(self, value: Value | None, is_blank: bool = False) -> tuple[float, ...]:
        return tuple(float(degree_at(test, value, is_blank)) for test in self._tests)

    def _group_categories(self, names: Sequence[str], blank: Band) -> Band:
        """Returns the band for blanks, which also takes the other categories if they get the same."""
        attribute, members = self.attribute, dict[tuple[float, ...], list[str]]()
        for name in names:
            members.setdefault(self._degrees(name), []).append(name)
        for degrees, own in members.items():
            label = ", ".join(print_value(name, attribute) for name in own)
            self._of_category |= dict.fromkeys(own, self._add(Band(label, f"among {label}", degrees)))
        if attribute.unlisted == "refused":
            return blank
        is_missing = attribute.unlisted == "missing"
        degrees = blank.degrees if is_missing else self._degrees(None)
        rest = "none of " + ", ".join(sorted(print_value(name, attribute) for name in names))
        is_incidental = is_missing and blank.is_incidental
        self._of_other = len(self.bands)
        if attribute.required or degrees != blank.degrees:
            self._add(Band("any other", rest, degrees, is_incidental))
            return blank
        return Band(f"{_BLANK}, or any other", f"{_BLANK} or {rest}", degrees, is_incidental)

    def _group_pieces(self) -> None:
        """Neighbouring pieces that get the same share a band. A code is listed before the band around it."""
        attribute, cuts = self.attribute, self.cuts
        starts = [each.next_value for each in cuts]
        ends = [*(math.nextafter(each, -math.inf) for each in starts), math.inf]
        degrees = [self._degrees(value) for value in (min(ends[0], 0.0), *starts)]
        lowest = -math.inf if attribute.lowest is None else attribute.lowest
        highest = math.inf if attribute.highest is None else attribute.highest
        if attribute.kind == "date" and attribute.highest is not None:
            highest = math.nextafter(end_of(highest, precision_of(highest)), -math.inf)
        allowed = [
            piece
            for piece, (start, end) in enumerate(zip([-math.inf, *starts], ends, strict=True))
            if start <= highest and end >= lowest
        ]
        self.of_piece = [NO_BAND] * len(degrees)
        codes = {
            piece: print_value(cuts[piece].value, attribute)
            for piece in allowed
            if 0 < piece < len(cuts)
            and cuts[piece - 1].value == cuts[piece].value
            and degrees[piece - 1] == degrees[piece + 1] != degrees[piece]
        }
        for piece, label in codes.items():
            self.of_piece[piece] = self._add(Band(label, label, degrees[piece]))
        for shared, run in groupby((piece for piece in allowed if piece not in codes), degrees.__getitem__):
            pieces = list(run)
            low, high = [None, *cuts][pieces[0]], [*cuts, None][pieces[-1]]
            label = self._span(low, high)
            if inside := [code for piece, code in codes.items() if pieces[0] < piece < pieces[-1]]:
                label += f", except {', '.join(inside)}"
            band = self._add(Band(label, label, shared, _has_only_fractions(low, high) and not any(shared)))
            for piece in pieces:
                self.of_piece[piece] = band

    def _span(self, low: Cut | None, high: Cut | None) -> str:
        """The values between two cuts, such as `over 30, up to 45`."""
        attribute, ends = self.attribute, []
        if low and high and low.value == high.value:
            return print_value(low.value, attribute)
        if low:
            ends.append(f"{'over' if low.is_after else 'from'} {print_value(low.value, attribute)}")
        if high:
            below = "under" if attribute.kind == "number" else "before"
            ends.append(f"{'up to' if high.is_after else below} {print_value(high.value, attribute)}")
        return ", ".join(ends) or "any value"


def _has_only_fractions(low: Cut | None, high: Cut | None) -> bool:
    if low is None or high is None or not low.value.is_integer():
        return False
    return low.is_after and high == Cut(low.value + 1, False)
