"""Reads the gaps, overlaps and idle rules of a long stage off its lookup.

The search of `cases` would take too long on such a stage. It gets a few regions from here, as short tests,
and still has the last word on whether a row can lie in them.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

from kb.grammar.checks.cases import Possible
from kb.grammar.checks.formulas import Span, allows_value, narrowed, side
from kb.grammar.lookup import BLANK, JUST_AFTER, NO_RULE, Axis, Edges, Lookup
from kb.grammar.lowering import Every, Member, Missing, Some, Test, Threshold
from kb.grammar.words import fold, next_code, text_between

MOST_FINDINGS = 100
"""Of one kind, in one stage."""
_GAPS_TO_CHOOSE_FROM = 2_000
_GAPS_IN_A_TEST = 20


def idle_rules(lookup: Lookup) -> Iterator[tuple[int, list[int]]]:
    """Each rule that decides no row, with the rules that take its rows. It has none if it can never hold."""
    deciding = set(lookup.levels[-1].states)
    for rule in (each for each in lookup.boxes if each not in deciding):
        yield rule, sorted({taker for _, taker in lookup.regions(lookup.box(rule))})


def inside(lookup: Lookup, box: Sequence[Edges], possible: Possible) -> Test:
    """A test for the box. Where text is compared by its order, it takes just one text from each stretch."""
    own = ((axis, edges) for axis, edges in zip(lookup.axes, box, strict=True) if edges != axis.allowed)
    return Every(tuple(Some(tuple(_stretches(axis, edges, possible))) for axis, edges in own))


def gaps(lookup: Lookup, possible: Possible) -> tuple[list[Test], bool]:
    """Tests that hold outside some gaps, the most telling gaps first, and whether that is all of them."""
    regions = (box for box, _ in lookup.regions(lookup.box(), NO_RULE))
    real = (box for box in regions if all(map(_can_occur, lookup.axes, box, [possible] * len(box))))
    boxes = list(islice(real, _GAPS_TO_CHOOSE_FROM))

    def rank(box: list[Edges]) -> tuple[bool, bool]:
        """A hole between two bands says more than an open end, and an open end more than a blank."""
        pairs = list(zip(lookup.axes, box, strict=True))
        is_blank = any(edges == (BLANK, BLANK + 1) for edges in box)
        return is_blank, any(edges[0] <= BLANK + 1 or edges[1] == axis.width for axis, edges in pairs)

    chosen = sorted(boxes, key=rank)[:MOST_FINDINGS]
    tests: list[Test] = [
        Every(tuple(_opposite(inside(lookup, box, possible)) for box in chosen[at : at + _GAPS_IN_A_TEST]))
        for at in range(0, len(chosen), _GAPS_IN_A_TEST)
    ]
    is_exact = not any(axis.by_order for axis in lookup.axes)
    return tests, not boxes or (len(chosen) == len(boxes) and is_exact)


def _can_occur(axis: Axis, edges: Edges, possible: Possible) -> bool:
    """False for a stretch such as the fractions of an age in years, or the codes between 00799 and 00800."""
    (start, stop), whole = edges, possible.domains.get(axis.attribute.name)
    if axis.by_order and BLANK + 1 < start == stop - 1 < axis.width - 1:
        low, high = axis.starts[start - 2 : start]
        return not low.endswith(JUST_AFTER) or next_code(low.removesuffix(JUST_AFTER)) != high
    if not isinstance(whole, Span) or (start == BLANK and whole.missing):
        return True
    domain = narrowed(whole, whole._replace(missing=False))
    for bound in _bounds(axis, start, stop):
        domain = narrowed(domain, side(bound.attribute, bound.operator, bound.value))
    return stop > BLANK + 1 and allows_value(possible.tightened(domain))


def _bounds(axis: Axis, start: int, stop: int) -> list[Threshold]:
    name = axis.attribute.name
    above = [Threshold(name, ">=", axis.starts[start - 2])] if start > BLANK + 1 else []
    return above + ([Threshold(name, "<", axis.starts[stop - 2])] if BLANK + 1 < stop < axis.width else [])


def _stretches(axis: Axis, edges: Edges, possible: Possible) -> Iterator[Test]:
    name = axis.attribute.name
    for start, stop in zip(edges[::2], edges[1::2], strict=True):
        if start == BLANK:
            yield Missing(name)
        if (start := max(start, BLANK + 1)) == stop:
            continue
        if axis.by_order:
            yield Member(name, _one_text(axis, start, possible))
        elif axis.attribute.kind != "category":
            yield Every((Missing(name, negated=True), *_bounds(axis, start, stop)))
        elif start == BLANK + 1:  # This slot has the categories that no rule names.
            yield Member(name, tuple(islice(axis.names, stop - 2, None)), negated=True)
        else:
            yield Member(name, tuple(islice(axis.names, start - 2, stop - 2)))


def _one_text(axis: Axis, slot: int, possible: Possible) -> tuple[str, ...]:
    low, high = [None, *axis.starts, None][slot - 1 : slot + 1]
    if not low or low.endswith(JUST_AFTER):
        low = text_between(low and low.removesuffix(JUST_AFTER), high and high.removesuffix(JUST_AFTER))
    named = (each for each in possible.named(axis.attribute.name) if fold(each) == low)
    return () if low is None else (next(named, low),)


def _opposite(test: Test) -> Test:
    """Holds wherever a test from `inside` does not, for blanks too."""
    if isinstance(test, Every | Some):
        return (Some if isinstance(test, Every) else Every)(tuple(map(_opposite, test.parts)))
    if isinstance(test, Missing):
        return Missing(test.attribute, not test.negated)
    if isinstance(test, Threshold):
        return Threshold(test.attribute, "<" if test.operator == ">=" else ">=", test.value)
    assert isinstance(test, Member)
    return Some((Member(test.attribute, test.values, not test.negated), Missing(test.attribute)))
