"""Finds a case that no rule decides, and says which values the rules leave out."""

import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from kb.grammar.bands import pieces_between
from kb.grammar.checks.cases import (
    Case,
    CaseSearch,
    OutOfSteps,
    Possible,
    Quantity,
    Row,
    ShownCase,
    show_case,
    show_row,
)
from kb.grammar.checks.formulas import (
    TRUE,
    Among,
    Domain,
    Formula,
    Span,
    allows_value,
    domains_in,
    every,
    exactly,
    narrowed,
    opposite,
)
from kb.grammar.lowering import Missing, Test, attributes_of
from kb.grammar.model import RuleSet
from kb.grammar.phrases import print_value
from kb.grammar.problems import in_prose
from kb.grammar.words import quote

_STEPS_TO_TRANSLATE = 20  # The search steps that are charged for turning one test into a formula.
_LAST_RESORT = "end with `otherwise`, unless such cases should go to a person"


class Gap(NamedTuple):
    """An undecided case, and what to do about it. There is no example if none was confirmed."""

    example: ShownCase | None
    fix: str


def find_gap(
    rules: RuleSet, tests: Sequence[tuple[Test, bool]], search: CaseSearch, stoppers: Collection[str]
) -> Gap | None:
    """A case for which none of the tests counts, with known values if there is one.

    Each test comes with whether it is graded, and `stoppers` are the decision's, as in `Facts`. The result is
    None if there is no such case.
    """
    formulas, possible = search.possible.formulas.with_blank_measures(), search.possible
    search.spend(_STEPS_TO_TRANSLATE * len(tests))
    wanted = [opposite(formulas(test, graded)) for test, graded in tests]
    wanted += map(formulas.missing, sorted(formulas.measured_attributes))
    case = search.find(wanted)
    if case is None:
        return None
    quantities, is_real = possible.quantities(wanted), possible.are_attributes(wanted)
    ordinary = [_ordinary(each) for each in quantities if each.subject not in formulas.measured_attributes]
    fix = _LAST_RESORT
    if complete := search.find([*wanted, *ordinary]):
        case = complete | {each.subject: _one_value(complete[each.subject], possible) for each in quantities}
        hint = {subject: each for subject, each in complete.items() if allows_value(each)}
        with suppress(OutOfSteps):
            fix, hole = _name_the_gap(every(*wanted), case, quantities, search)
            if hole:
                case[hole.subject], hint = _one_value(hole, possible), hint | {hole.subject: hole}
        case = case if is_real else hint
    elif blank := [each.words for each in quantities if _is_blank(case.get(each.subject))]:
        fix = _fix_for_blank(blank[0])
    if is_real:
        return Gap(show_case(case, rules, possible), fix)
    row = search.confirmed(tests, False, case)
    if row is None:
        return Gap(None, _LAST_RESORT)
    # A blank is to blame only if it leaves one of the tested columns without a value.
    lacking = rules.behind(name for name in attributes_of(test for test, _ in tests) if row.get(name) is None)
    blank = [quote(each.name) for each in rules.attributes if each.name in lacking and row[each.name] is None]
    fix = _fix_for_blank(blank[0]) if blank else _fix_for_row(row, wanted, search)
    if stopper := next((name for name in stoppers if name in lacking and row.get(name) is None), None):
        fix = _fix_for_stop(stopper)
    return Gap(show_row(row, wanted, rules, possible), fix)


def find_stop(rules: RuleSet, name: str, stopper: str, search: CaseSearch) -> Gap | None:
    """A case that a decision leaves undecided, and in which one that it needs gives nothing."""
    possible = search.possible
    wanted = [possible.formulas.missing(each) for each in (stopper, name)]
    if (case := search.find(wanted)) is None:
        return None
    row = search.confirmed([(Missing(stopper), False), (Missing(name), False)], True, case)
    return Gap(None if row is None else show_row(row, wanted[:1], rules, possible), _fix_for_stop(stopper))


def _fix_for_stop(stopper: str) -> str:
    return f"add a rule for `{quote(stopper)} is missing`, or see that it always has a value"


def _fix_for_blank(words: str) -> str:
    return f"add a rule for `{words} is missing`, or declare it `required`; or {_LAST_RESORT}"


def _fix_for_row(row: Row, wanted: list[Formula], search: CaseSearch) -> str:
    quantities = [each for each in search.possible.quantities(wanted) if each.subject in row]
    if blank := [each.words for each in quantities if row[each.subject] is None]:
        return f"add a rule for `{blank[0]} is missing`, or see that it always has a value; or {_LAST_RESORT}"
    case = {subject: exactly(subject, value) for subject, value in row.items() if value is not None}
    with suppress(OutOfSteps):
        return _name_the_gap(every(*wanted), case, quantities, search, is_fixed=True)[0]
    return _LAST_RESORT


def _name_the_gap(
    wanted: Formula, case: Case, quantities: list[Quantity], search: CaseSearch, is_fixed: bool = False
) -> tuple[str, Span | None]:
    """The fix for an undecided case, and the first gap between two bands if there is one.

    If the case `is_fixed`, such a gap counts only where the case lies in one.
    """
    possible, fix = search.possible, _LAST_RESORT
    for quantity in quantities:
        whole, own, name = possible.domains[quantity.subject], case[quantity.subject], quantity.words
        if not isinstance(whole, Span) or not (spans := _true_spans(wanted, case, whole, search)):
            continue
        between = [span for span in spans if whole.low < span.low and span.high < whole.high]
        if is_fixed and not any(allows_value(narrowed(own, span)) for span in between):
            between = []
        words = in_prose([_print_span(span, whole, quantity) for span in between or spans])
        where = " in such a case" if len(quantities) > 1 else ""
        if between:
            advice = "make the bands meet, with `>=` at one end of each and `<` at the other"
            fix = f"the bands of {name} leave out {words}{where}: {advice}; only then {_LAST_RESORT}"
            return fix, between[0]
        if len(quantities) == 1:
            advice = "widen a rule, add one, or refuse such values with `from A to B` in the declaration"
            advice = "widen a rule or add one" if quantity.subject in possible.facts else advice
            fix = f"the rules on {name} leave out {words}: {advice}; or {_LAST_RESORT}"
    return fix, None


def _true_spans(formula: Formula, case: Case, whole: Span, search: CaseSearch) -> list[Span]:
    """The values of one subject that make the formula true, with the others as in the case."""
    subject = whole.subject
    search.spend(len(case))
    rest = search.simplified(formula, {name: each for name, each in case.items() if name != subject})
    own = [each for each in domains_in(rest) if isinstance(each, Span) and each.subject == subject]
    starts = {edge for each in own for edge in (each.low, math.nextafter(each.high, math.inf))}
    spans: list[Span] = []
    joins = False
    for low, high in pieces_between(whole.low, whole.high, starts):
        piece = search.possible.tightened(Span(subject, low, high))
        if not (isinstance(piece, Span) and allows_value(piece)):
            continue
        if is_true := search.simplified(rest, {subject: piece}) is TRUE:
            spans.append(Span(subject, spans.pop().low if joins else piece.low, piece.high))
        joins = is_true
    return [span for span in spans if (span.low, span.high) != (whole.low, whole.high)]


def _print_span(span: Span, whole: Span, quantity: Quantity) -> str:
    """The span as a condition, such as `x > 29 and x < 30`."""
    _, name, attribute = quantity

    def side(end: float, sign: str, outward: float) -> str:
        beyond = math.nextafter(end, outward)
        is_open = sign == "<" if attribute.kind != "number" else len(repr(beyond)) < len(repr(end))
        is_open = is_open or beyond == 0
        if is_open:
            return f"{name} {sign} {print_value(beyond + 0.0, attribute)}"
        return f"{name} {sign}= {print_value(end, attribute)}"

    if span.low == span.high:
        return f"`{quantity.cell(span.low)}`"
    sides = [side(span.low, ">", -math.inf)] if span.low > whole.low else []
    sides += [side(span.high, "<", math.inf)] if span.high < whole.high else []
    return f"`{' and '.join(sides)}`"


def _ordinary(quantity: Quantity) -> Domain:
    subject, _, attribute = quantity
    if attribute.kind != "category":
        return Span(subject, -math.inf, math.inf)
    return Among(subject, frozenset(attribute.categories), not attribute.categories)


def _one_value(domain: Domain, possible: Possible) -> Domain:
    value = possible.pick(domain)
    return domain if value is None else exactly(domain.subject, value)


def _is_blank(domain: Domain | None) -> bool:
    return domain is not None and not allows_value(domain)
