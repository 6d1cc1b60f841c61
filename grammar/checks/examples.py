"""Finds a case that no rule decides, and describes it in plain values."""

import math
from collections.abc import Sequence

from kb.grammar.checks.formulas import Among, Domain, Formulas, Span, allows_value, domains_in, opposite
from kb.grammar.checks.search import CaseSearch
from kb.grammar.conditions import Value
from kb.grammar.lowering import Test
from kb.grammar.model import Attribute, RuleSet
from kb.grammar.phrases import print_value
from kb.grammar.times import FIRST_DAY, LAST_DAY
from kb.grammar.words import quote

_STEPS_TO_TRANSLATE = 20  # What turning one test into a formula costs of the search's budget.


def undecided_example(rules: RuleSet, tests: Sequence[tuple[Test, bool]], search: CaseSearch) -> str | None:
    """Describes a case for which none of the tests counts, with known values if there is one.

    Each test comes with whether it is graded.
    """
    formulas = Formulas(rules, blank_measures=True)
    search.spend(_STEPS_TO_TRANSLATE * len(tests))
    wanted = [opposite(formulas(test, graded)) for test, graded in tests]
    wanted += map(formulas.missing, sorted(formulas.measured_attributes))
    case = search.find(wanted)
    if case is None:
        return None
    subjects = {domain.subject for formula in wanted for domain in domains_in(formula)}
    attributes = [attribute for attribute in rules.attributes if attribute.name in subjects]
    ordinary = [_ordinary(each) for each in attributes if each.name not in formulas.measured_attributes]
    if complete := search.find([*wanted, *ordinary]):
        case = {subject: complete[subject] for subject in subjects}
    parts = [_describe(each, case[each.name]) for each in attributes if each.name in case]
    return f"a case such as {', '.join(parts)}" if parts else "any case"


def _ordinary(attribute: Attribute) -> Domain:
    if attribute.kind != "category":
        return Span(attribute.name, -math.inf, math.inf)
    return Among(attribute.name, frozenset(attribute.categories), not attribute.categories)


def _describe(attribute: Attribute, domain: Domain) -> str:
    value = _pick(attribute, domain) if allows_value(domain) else None
    if value is not None:
        return f"{quote(attribute.name)} = {print_value(value, attribute)}"
    return f"{quote(attribute.name)} {'is missing' if domain.missing else 'has a value that no rule names'}"


def _pick(attribute: Attribute, domain: Domain) -> Value | None:
    if isinstance(domain, Among):
        choices = attribute.categories or sorted(domain.values)
        return next((each for each in choices if (each in domain.values) != domain.outside), None)
    earliest, latest = (FIRST_DAY, LAST_DAY) if attribute.kind == "date" else (-math.inf, math.inf)
    low, high = max(domain.low, earliest), min(domain.high, latest)
    edge = low if low > earliest else high if high < latest else 0.0
    return _round_number(low, high, edge) if low <= high and math.isfinite(edge) else None


def _round_number(low: float, high: float, edge: float) -> float:
    """A short number in the interval, close to its edge."""
    start = max(0, -math.floor(math.log10(abs(edge)))) if abs(edge) > 1e-300 else 0
    for decimals in range(start, start + 17):
        for step in (0, 1, -1):
            if low <= (value := round(edge + step * 10.0**-decimals, decimals)) <= high:
                return value
    return edge
