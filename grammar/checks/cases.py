"""The cases that can occur under the declarations, and plain values to show one by."""

import math
from collections.abc import Hashable, Mapping

from kb.grammar.checks.formulas import Among, Domain, Formulas, Need, Span, narrowed, opposite
from kb.grammar.conditions import Value
from kb.grammar.graph.refusals import refusals
from kb.grammar.model import Attribute, RuleSet
from kb.grammar.phrases import print_value
from kb.grammar.times import DAY, FIRST_DAY, LAST_DAY, MINUTE, SECOND
from kb.grammar.words import quote

_EXTENTS = {
    "number": (-math.inf, math.inf),
    "date": (FIRST_DAY, math.nextafter(LAST_DAY + 1, 0)),
    "time": (0.0, math.nextafter(1, 0)),
}
_HOUR = 60 * MINUTE


class Possible:
    """`domains` has the values that each attribute can have in a row which is read and not refused."""

    def __init__(self, rules: RuleSet) -> None:
        self._attributes = rules.attribute_by_name
        self.domains: dict[Hashable, Domain] = {each.name: _readable(each) for each in rules.attributes}
        self._codes: Mapping[Hashable, frozenset[Value]] = {
            each.name: frozenset(each.missing) for each in rules.attributes if each.missing
        }
        formulas = Formulas(rules)
        for refusal in refusals(rules):
            if not isinstance(allowed := opposite(formulas(refusal.test, False)), Need):
                self.domains[allowed.subject] = narrowed(self.domains[allowed.subject], allowed)
        self.domains = {name: self.without_codes(domain) for name, domain in self.domains.items()}

    def without_codes(self, domain: Domain) -> Domain:
        """Moves a span's ends off the codes that mean missing, so that a span of one code is empty."""
        codes = self._codes.get(domain.subject)
        if not codes or not isinstance(domain, Span):
            return domain
        low = math.nextafter(domain.low, math.inf) if domain.low in codes else domain.low
        high = math.nextafter(domain.high, -math.inf) if domain.high in codes else domain.high
        return domain._replace(low=low, high=high)

    def pick(self, domain: Domain) -> Value | None:
        """A plain value of an attribute within the domain. None if it has none, or none that has a name."""
        attribute = self._attributes[str(domain.subject)]
        domain = self.without_codes(narrowed(self.domains[attribute.name], domain))
        if isinstance(domain, Among):
            choices = attribute.categories or sorted(domain.values)
            return next((each for each in choices if (each in domain.values) != domain.outside), None)
        least, greatest = _EXTENTS[attribute.kind]
        edge = domain.low if domain.low > least else domain.high if domain.high < greatest else 0.0
        if domain.low > domain.high or not math.isfinite(edge):
            return None
        near = (value for value in _round_values(edge, attribute.kind) if value not in attribute.missing)
        return next((value for value in near if domain.low <= value <= domain.high), edge)


def print_cell(attribute: Attribute, value: Value | None) -> str:
    """`age = 40`, or `age is missing`."""
    said = "is missing" if value is None else f"= {print_value(value, attribute)}"
    return f"{quote(attribute.name)} {said}"


def _readable(attribute: Attribute) -> Domain:
    if attribute.kind != "category":
        return Span(attribute.name, *_EXTENTS[attribute.kind], True)
    if attribute.unlisted == "missing":
        return Among(attribute.name, frozenset(attribute.categories), False, True)
    return Among(attribute.name, frozenset(map(str, attribute.missing)), True, True)


def _round_values(edge: float, kind: str) -> list[float]:
    """Values close to the edge, the roundest first."""
    steps = (0, 1, -1)
    if kind != "number":
        units = (DAY, _HOUR, MINUTE, SECOND)
        return [(round(edge * DAY / unit) + step) * unit / DAY for unit in units for step in steps]
    start = max(0, -math.floor(math.log10(abs(edge)))) if abs(edge) > 1e-300 else 0
    places = range(start, start + 17)
    return [round(edge + step * 10.0**-decimals, decimals) + 0.0 for decimals in places for step in steps]
