"""Finds a case that no rule decides, and says which values the rules leave out."""

import math
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from kb.grammar.checks.cases import Possible, print_cell
from kb.grammar.checks.findings import listed
from kb.grammar.checks.formulas import (
    TRUE,
    Among,
    Domain,
    Formula,
    Formulas,
    Span,
    allows_value,
    domains_in,
    every,
    opposite,
)
from kb.grammar.checks.search import Case, CaseSearch, OutOfSteps
from kb.grammar.lowering import Test
from kb.grammar.model import Attribute, RuleSet
from kb.grammar.phrases import print_value
from kb.grammar.words import quote

_STEPS_TO_TRANSLATE = 20  # What turning one test into a formula costs of the search's budget.
_LAST_RESORT = "end with `otherwise CLASS`, unless such cases should go to a person"


class Gap(NamedTuple):
    """An undecided case in words, and what to do about it."""

    example: str
    fix: str


def find_gap(rules: RuleSet, tests: Sequence[tuple[Test, bool]], search: CaseSearch) -> Gap | None:
    """A case for which none of the tests counts, with known values if there is one.

    Each test comes with whether it is graded.
    """
    formulas, possible = Formulas(rules, blank_measures=True), search.possible
    search.spend(_STEPS_TO_TRANSLATE * len(tests))
    wanted = [opposite(formulas(test, graded)) for test, graded in tests]
    wanted += map(formulas.missing, sorted(formulas.measured_attributes))
    case = search.find(wanted)
    if case is None:
        return None
    subjects = {domain.subject for formula in wanted for domain in domains_in(formula)}
    attributes = [attribute for attribute in rules.attributes if attribute.name in subjects]
    ordinary = [_ordinary(each) for each in attributes if each.name not in formulas.measured_attributes]
    fix = _LAST_RESORT
    if complete := search.find([*wanted, *ordinary]):
        case = {each.name: _one_value(complete[each.name], possible) for each in attributes}
        with suppress(OutOfSteps):
            fix = _name_the_gap(every(*wanted), case, attributes, search)
    elif blank := [quote(each.name) for each in attributes if _is_blank(case.get(each.name))]:
        fix = f"add a rule for `{blank[0]} is missing`, or declare it `required`; or {_LAST_RESORT}"
    parts = [_describe(each, case[each.name], possible) for each in attributes if each.name in case]
    return Gap(f"a case such as {', '.join(parts)}" if parts else "any case", fix)


def _name_the_gap(wanted: Formula, case: Case, attributes: list[Attribute], search: CaseSearch) -> str:
    """The fix for an undecided case. If there is a gap between two bands, the case is moved into it."""
    possible, fix = search.possible, _LAST_RESORT
    for attribute in attributes:
        whole, name = possible.domains[attribute.name], quote(attribute.name)
        if not isinstance(whole, Span):
            continue
        spans = _true_spans(wanted, case, whole, search)
        if not spans:
            continue
        between = [span for span in spans if whole.low < span.low and span.high < whole.high]
        words = listed([_print_span(span, whole, attribute) for span in between or spans])
        where = " in such a case" * (len(attributes) > 1)
        if between:
            case[attribute.name] = _one_value(between[0], possible)
            advice = "make the bands meet, with `>=` at one end of each and `<` at the other"
            return f"the bands of {name} leave out {words}{where}: {advice}; only then {_LAST_RESORT}"
        if len(attributes) == 1:
            advice = "widen a rule, add one, or refuse such values with `from A to B` in the declaration"
            fix = f"the rules on {name} leave out {words}: {advice}; or {_LAST_RESORT}"
    return fix


def _true_spans(formula: Formula, case: Case, whole: Span, search: CaseSearch) -> list[Span]:
    """The values of one attribute that make the formula true, with the others as in the case."""
    subject = whole.subject
    search.spend(len(case))
    rest = search.simplified(formula, {name: each for name, each in case.items() if name != subject})
    own = [each for each in domains_in(rest) if isinstance(each, Span) and each.subject == subject]
    starts = {edge for each in own for edge in (each.low, math.nextafter(each.high, math.inf))}
    edges = sorted(edge for edge in starts if whole.low < edge <= whole.high and math.isfinite(edge))
    spans: list[Span] = []
    for low, after in pairwise([whole.low, *edges, None]):
        assert low is not None
        high = whole.high if after is None else math.nextafter(after, -math.inf)
        piece = search.possible.without_codes(Span(subject, low, high))
        if allows_value(piece) and search.simplified(rest, {subject: piece}) is TRUE:
            joins = spans and math.nextafter(spans[-1].high, math.inf) == low
            spans.append(Span(subject, spans.pop().low if joins else low, high))
    return [span for span in spans if (span.low, span.high) != (whole.low, whole.high)]


def _print_span(span: Span, whole: Span, attribute: Attribute) -> str:
    """The span as a condition, such as `x > 29 and x < 30`."""
    name = quote(attribute.name)

    def side(end: float, sign: str, outward: float) -> str:
        beyond = math.nextafter(end, outward)
        is_open = sign == "<" if attribute.kind != "number" else len(repr(beyond)) < len(repr(end))
        is_open = is_open or beyond == 0
        return (
            f"{name} {sign}{'=' * (not is_open)} {print_value(beyond + 0.0 if is_open else end, attribute)}"
        )

    if span.low == span.high:
        return f"`{print_cell(attribute, span.low)}`"
    sides = [side(span.low, ">", -math.inf)] if span.low > whole.low else []
    sides += [side(span.high, "<", math.inf)] if span.high < whole.high else []
    return f"`{' and '.join(sides)}`"


def _ordinary(attribute: Attribute) -> Domain:
    if attribute.kind != "category":
        return Span(attribute.name, -math.inf, math.inf)
    return Among(attribute.name, frozenset(attribute.categories), not attribute.categories)


def _one_value(domain: Domain, possible: Possible) -> Domain:
    value = possible.pick(domain)
    if value is None:
        return domain
    if isinstance(value, str):
        return Among(domain.subject, frozenset([value]), False)
    return Span(domain.subject, value, value)


def _is_blank(domain: Domain | None) -> bool:
    return domain is not None and not allows_value(domain)


def _describe(attribute: Attribute, domain: Domain, possible: Possible) -> str:
    value = possible.pick(domain)
    if value is None and not domain.missing:
        return f"{quote(attribute.name)} has a value that no rule names"
    return print_cell(attribute, value)
