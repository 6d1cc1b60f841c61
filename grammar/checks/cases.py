"""The cases that can occur under the declarations, and plain values to show one by."""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

from kb.grammar.checks.extents import EXACT_UP_TO, KIND_LIMITS
from kb.grammar.checks.facts import Facts
from kb.grammar.checks.formulas import (
    Among,
    Domain,
    Formula,
    Formulas,
    Need,
    Span,
    domains_in,
    narrowed,
    opposite,
)
from kb.grammar.conditions import Value
from kb.grammar.expressions import PARTS, SPANS, Arithmetic, Call, Expression, Name, sources
from kb.grammar.graph.refusals import refusals
from kb.grammar.lowering import Lowering, Member, Test, Threshold
from kb.grammar.meaning import single_tests
from kb.grammar.model import Attribute, RuleSet
from kb.grammar.phrases import print_expression, print_value
from kb.grammar.times import DAY, HOUR, MINUTE, SECOND
from kb.grammar.words import quote

Case = dict[Hashable, Domain]
"""A set of rows: each subject listed has a value in its domain, and the others have any possible value."""
Row = dict[Hashable, Value | None]
"""The values of some attributes, and what the engine worked out from them."""


class Quantity(NamedTuple):
    """A column or an expression, as a message names it. `attribute` says how its values are printed."""

    subject: Hashable
    words: str
    attribute: Attribute

    def cell(self, value: Value | None) -> str:
        """`age = 40`, or `age is missing`."""
        if value is None:
            return f"{self.words} is missing"
        return f"{self.words} = {print_quantity(value, self.attribute)}"


class Possible:
    """`domains` has the values that each subject can have in a row which is read and not refused.

    `tests` are those of all the rules, by label. `overflow` is as in `Facts`.
    """

    def __init__(
        self, rules: RuleSet, tests: Mapping[str, Test] | None = None, overflow: bool = True
    ) -> None:
        lower = Lowering(rules)
        self.tests = tests = tests or {rule.label: lower(rule.condition) for rule in rules.all_rules}
        self._attributes = rules.attribute_by_name
        self.domains: dict[Hashable, Domain] = {each.name: _readable(each) for each in rules.attributes}
        self._codes: Mapping[Hashable, frozenset[Value]] = {
            each.name: frozenset(each.missing) for each in rules.attributes if each.missing
        }
        self.formulas = formulas = Formulas(rules)
        for refusal in refusals(rules):
            if not isinstance(allowed := opposite(formulas(refusal.test, False)), Need):
                self.domains[allowed.subject] = narrowed(self.domains[allowed.subject], allowed)
        self._inputs = set(self.domains)
        for part in (part for test in tests.values() for part in single_tests(test)):
            if rules.others or not (
                isinstance(part, Member) or (isinstance(part, Threshold) and not part.sides)
            ):
                formulas(part, False)  # This records the subjects that are not columns.
        self.facts = Facts(rules, tests, formulas, self.domains, overflow)
        self.domains = {name: self.tightened(domain) for name, domain in self.domains.items()}

    def are_attributes(self, formulas: Iterable[Formula]) -> bool:
        """Whether the formulas speak of attributes alone, so that any case which the search finds is real."""
        return all(domain.subject in self._inputs for each in formulas for domain in domains_in(each))

    def subjects(self, test: Test) -> list[Hashable]:
        """Those on which the test's truth or its degree depends."""
        formulas = (self.formulas(test, graded) for graded in (False, True))
        return list(dict.fromkeys(domain.subject for each in formulas for domain in domains_in(each)))

    def categories(self, subject: Hashable) -> tuple[str, ...]:
        return self._attributes[subject].categories if isinstance(subject, str) else ()

    def expression(self, subject: Hashable) -> Expression | None:
        """How the engine can work out a subject that is a `let`, a target or arithmetic."""
        if own := self.formulas.computed.get(subject):
            return Arithmetic(("-",), own) if len(own) == 2 else own[0]
        return Name(subject) if isinstance(subject, str) and subject in self.facts else None

    def quantities(self, formulas: Iterable[Formula]) -> list[Quantity]:
        """The columns that the formulas speak of, in declared order, and then the numeric expressions."""
        subjects = dict.fromkeys(domain.subject for each in formulas for domain in domains_in(each))
        found = [
            Quantity(name, quote(name), each) for name, each in self._attributes.items() if name in subjects
        ]
        for subject in subjects:
            if len(own := self.formulas.computed.get(subject, ())) == 1 and self._is_number(own[0]):
                found.append(Quantity(subject, print_expression(own[0]), Attribute("", "number")))
        return found

    def _is_number(self, expression: Expression) -> bool:
        """Whether the expression is surely no date or time."""
        if isinstance(expression, Call) and expression.function in (*SPANS, *PARTS):
            return True
        return all(self._attributes[each.name].kind not in ("date", "time") for each in sources(expression))

    def tightened(self, domain: Domain) -> Domain:
        """Moves a span's ends in to values that can occur: onto its steps, and off the missing codes."""
        if not isinstance(domain, Span):
            return domain
        if steps := self.facts.steps.get(domain.subject):
            return domain._replace(
                low=_step_from(domain.low, steps), high=0.0 - _step_from(-domain.high, steps)
            )
        if not (codes := self._codes.get(domain.subject)):
            return domain
        low = math.nextafter(domain.low, math.inf) if domain.low in codes else domain.low
        high = math.nextafter(domain.high, -math.inf) if domain.high in codes else domain.high
        return domain._replace(low=low, high=high)

    def pick(self, domain: Domain) -> Value | None:
        """A round number or a category in the domain. None if it is empty, or has only unnamed categories."""
        attribute = self._attributes.get(str(domain.subject), Attribute("", "number"))
        domain = self.tightened(narrowed(self.domains[domain.subject], domain))
        if isinstance(domain, Among):
            choices = attribute.categories or sorted(domain.values)
            return next((each for each in choices if (each in domain.values) != domain.outside), None)
        least, greatest = KIND_LIMITS[attribute.kind]
        edge = domain.low if domain.low > least else domain.high if domain.high < greatest else 0.0
        if domain.low > domain.high or not math.isfinite(edge):
            return None
        if self.facts.steps.get(domain.subject):
            return edge
        near = (value for value in _round_values(edge, attribute.kind) if value not in attribute.missing)
        return next((value for value in near if domain.low <= value <= domain.high), edge)


def print_quantity(value: Value, attribute: Attribute) -> str:
    """A value as a case may give it. A small percentage is refused without its sign."""
    needs_sign = attribute.percent and not isinstance(value, str) and 0 < value <= 1
    return print_value(value, attribute) + ("%" if needs_sign else "")


def print_cell(attribute: Attribute, value: Value | None) -> str:
    return Quantity(attribute.name, quote(attribute.name), attribute).cell(value)


def print_case(case: Case, rules: RuleSet, possible: Possible) -> str:
    """A case that speaks of attributes alone, with a plain value for each."""

    def cell(attribute: Attribute) -> str:
        value = possible.pick(domain := case[attribute.name])
        if value is None and not domain.missing:
            return f"{quote(attribute.name)} has a value that no rule names"
        return print_cell(attribute, value)

    return _such_as([cell(each) for each in rules.attributes if each.name in case])


def print_row(row: Row, formulas: Iterable[Formula], rules: RuleSet, possible: Possible) -> str:
    """A row's attributes, and then the derived values that the formulas speak of."""
    given = {each.name: print_cell(each, row[each.name]) for each in rules.attributes if each.name in row}
    derived = (each for each in possible.quantities(formulas) if each.subject not in given)
    results = ", ".join(each.cell(row[each.subject]) for each in derived if each.subject in row)
    return _such_as(list(given.values())) + (f", where {results}" if results else "")


def _such_as(cells: list[str]) -> str:
    return f"a case such as {', '.join(cells)}" if cells else "any case"


def _step_from(end: float, steps: int) -> float:
    """The least multiple of 1 / `steps` that is not below the end."""
    if not abs(end) < EXACT_UP_TO:
        return end
    below = math.floor(end * steps) - 1
    return next(value for count in range(below, below + 4) if (value := count / steps) >= end)


def _readable(attribute: Attribute) -> Domain:
    if attribute.kind != "category":
        return Span(attribute.name, *KIND_LIMITS[attribute.kind], True)
    if attribute.unlisted == "missing":
        return Among(attribute.name, frozenset(attribute.categories), False, True)
    return Among(attribute.name, frozenset(map(str, attribute.missing)), True, True)


def _round_values(edge: float, kind: str) -> list[float]:
    """Values close to the edge, the roundest first."""
    steps = (0, 1, -1)
    if kind != "number":
        units = (DAY, HOUR, MINUTE, SECOND)
        return [(round(edge * DAY / unit) + step) * unit / DAY for unit in units for step in steps]
    start = max(0, -math.floor(math.log10(abs(edge)))) if abs(edge) > 1e-300 else 0
    places = range(start, start + 17)
    return [round(edge + step * 10.0**-decimals, decimals) + 0.0 for decimals in places for step in steps]
