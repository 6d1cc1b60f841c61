"""Splits an attribute's values into bands, within each of which some crisp tests all give one answer."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from kb.engine.engine import evaluate
from kb.engine.table import MISSING, Array, Column, Table
from kb.grammar.lowering import Containing, Member, Missing, Test, Threshold
from kb.grammar.meaning import single_tests
from kb.grammar.model import Attribute, RuleSet
from kb.grammar.phrases import print_value

_BLANK = "missing"
_Degrees = tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Banding:
    """For each band: its label, a text that says exactly which values it has, and each test's degree there.

    `band_of` gives the band of each cell of a column, or -1 for a value that the declaration refuses.
    """

    labels: list[str]
    meanings: list[str]
    degrees: list[_Degrees]
    band_of: Callable[[Column], Array]


def unbandable(test: Test) -> str | None:
    """Why the test cannot be shown as bands, as the end of a sentence about its rule. None if it can."""
    for part in single_tests(test):
        if isinstance(part, Threshold) and part.sides:
            return "has arithmetic in its test; name that with `let`"
        if isinstance(part, Containing):
            return "tests a part of a text, and a card lists whole values"
        if not isinstance(part, Member | Missing) and not (isinstance(part, Threshold) and not part.width):
            return "is soft, and a card's cut-offs are crisp"
    return None


def banding(rules: RuleSet, name: str, tests: Sequence[Test]) -> Banding:
    """The bands of the column that all these tests read. None of them may be `unbandable`."""
    attribute, parts = rules.attribute_by_name[name], [part for test in tests for part in single_tests(test)]
    plain = replace(attribute, formula=None, required=False, lowest=None, highest=None)

    def degrees_in(column: Column) -> list[_Degrees]:
        alone = RuleSet(attributes=(plain,))
        return list(
            map(tuple, evaluate(alone, tests, Table((column,), len(column.values))).degrees.T.tolist())
        )

    if attribute.kind == "category":
        named = (value for part in parts if isinstance(part, Member) for value in part.values)
        return _of_categories(attribute, attribute.categories or tuple(dict.fromkeys(named)), degrees_in)
    return _of_quantities(attribute, [part for part in parts if isinstance(part, Threshold)], degrees_in)


def _of_categories(
    attribute: Attribute, names: tuple[str, ...], degrees_in: Callable[[Column], list[_Degrees]]
) -> Banding:
    probe = replace(attribute, categories=(*names, "".join(names) + "?"))
    *own, unseen, blank = degrees_in(Column(probe, np.array([*range(len(names) + 1), MISSING])))
    degrees = list(dict.fromkeys(own))
    band_by_name = {name: degrees.index(each) for name, each in zip(names, own, strict=True)}
    members = [
        [print_value(name, attribute) for name in names if band_by_name[name] == band]
        for band in range(len(degrees))
    ]
    labels = [", ".join(each) for each in members]
    meanings, is_open = [f"among {label}" for label in labels], attribute.unlisted != "refused"
    unseen = blank if attribute.unlisted == "missing" else unseen
    rest = "none of " + ", ".join(sorted(name for each in members for name in each))
    other_band = len(labels) if is_open else -1
    if is_open and (attribute.required or unseen != blank):
        labels, meanings, degrees = [*labels, "any other"], [*meanings, rest], [*degrees, unseen]
    blank_band = -1 if attribute.required else len(labels)
    if not attribute.required:
        is_shared = blank_band == other_band
        labels.append(_BLANK + ", or any other" * is_shared)
        meanings.append(_BLANK + f" or {rest}" * is_shared)
        degrees.append(blank)

    def band_of(column: Column) -> Array:
        bands = [*(band_by_name.get(name, other_band) for name in column.attribute.categories), blank_band]
        return np.array(bands).take(column.values)

    return Banding(labels, meanings, degrees, band_of)


def _of_quantities(
    attribute: Attribute, thresholds: Sequence[Threshold], degrees_in: Callable[[Column], list[_Degrees]]
) -> Banding:
    # An edge lies just after its value or just before it, and a piece runs from one edge to the next.
    edges = sorted({(each.value, each.operator in (">", "<=")) for each in thresholds})
    starts = [math.nextafter(value, math.inf) if after else value for value, after in edges]
    first = math.nextafter(min(starts, default=1.0), -math.inf)
    *own, blank = degrees_in(Column(attribute, np.array([first, *starts, math.nan])))

    # One number that differs from both its sides is a code, listed before the band that it lies in.
    codes = [
        piece
        for piece in range(1, len(edges))
        if edges[piece - 1][0] == edges[piece][0] and own[piece - 1] == own[piece + 1] != own[piece]
    ]
    labels = [print_value(edges[piece][0], attribute) for piece in codes]
    degrees, band_by_piece = [own[piece] for piece in codes], np.zeros(len(own), int)
    band_by_piece[codes] = range(len(codes))
    for shared, run in groupby((piece for piece in range(len(own)) if piece not in codes), own.__getitem__):
        pieces = list(run)
        low, high = edges[pieces[0] - 1] if pieces[0] else None, (*edges, None)[pieces[-1]]
        inside = [labels[place] for place, piece in enumerate(codes) if pieces[0] < piece < pieces[-1]]
        band_by_piece[pieces] = len(labels)
        labels.append(_span(low, high, attribute) + f", except {', '.join(inside)}" * bool(inside))
        degrees.append(shared)
    blank_band = -1 if attribute.required else len(labels)
    if not attribute.required:
        labels, degrees = [*labels, _BLANK], [*degrees, blank]

    def band_of(column: Column) -> Array:
        bands = band_by_piece[np.searchsorted(starts, column.values, side="right")]
        return np.where(column.known(), bands, blank_band)

    return Banding(labels, labels, degrees, band_of)


def _span(low: tuple[float, bool] | None, high: tuple[float, bool] | None, attribute: Attribute) -> str:
    """The values between two edges, such as `over 30, up to 45`."""
    if low and high and low[0] == high[0]:
        return print_value(low[0], attribute)
    below = "under" if attribute.kind == "number" else "before"
    ends = [f"{'over' if low[1] else 'from'} {print_value(low[0], attribute)}"] if low else []
    ends += [f"{'up to' if high[1] else below} {print_value(high[0], attribute)}"] if high else []
    return ", ".join(ends) or "any value"
