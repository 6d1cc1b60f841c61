"""Rules that disagree with what is declared or known about the attributes."""

from collections.abc import Iterator, Mapping

from kb.grammar import conditions as written
from kb.grammar.checks.findings import listed, warn
from kb.grammar.lowering import Test, attributes_of
from kb.grammar.model import RuleSet, Term
from kb.grammar.phrases import print_condition, print_value
from kb.grammar.printer import print_choice
from kb.grammar.problems import Problem
from kb.grammar.times import DAY, MINUTE, precision_of
from kb.grammar.words import quote

Ranges = Mapping[str, tuple[float, float]]


def unused_definitions(rules: RuleSet) -> Iterator[Problem]:
    """Warns of definitions that no rule uses, unless the file is only declarations for a learner."""
    if rules.definitions and rules.rules:
        parts = (part for rule in rules.rules for part in rules.walk(rule.condition))
        used = {part.name for part in parts if isinstance(part, written.Named)}
        for definition in rules.definitions:
            if definition.name not in used:
                message = f"no rule uses the definition {quote(definition.name)}"
                yield warn("unused", definition, message, "use it in a rule, or remove it")


def outside_reduct(rules: RuleSet, tests: Mapping[str, Test]) -> Iterator[Problem]:
    if rules.reduct:
        kept = {name for name, _ in rules.reduct.attributes}
        for rule in rules.rules:
            if others := [quote(name) for name in attributes_of([tests[rule.label]]) if name not in kept]:
                fix = "add it to the `reduct` line; a reduced table would lack it"
                yield warn("outside-reduct", rule, f"uses {listed(others)}, which the reduct leaves out", fix)


def forbidden_attributes(rules: RuleSet, tests: Mapping[str, Test]) -> Iterator[Problem]:
    """Warns of rules that use an attribute which is declared `never used`."""
    forbidden = {each.name: each for each in rules.attributes if each.never_used}
    for rule in rules.rules if forbidden else ():
        for name in filter(forbidden.__contains__, attributes_of([tests[rule.label]])):
            fix = f"take it out of the rule, or remove `never used` from line {forbidden[name].layout.line}"
            yield warn("never-used", rule, f"uses {quote(name)}, which is declared `never used`", fix)


def against_costs(rules: RuleSet) -> Iterator[Problem]:
    """Warns of a `choose` line that favours the class which the `cost` lines call the cheaper one to miss.

    Any other cut-off may have reasons of its own, such as a budget.
    """
    costs = {name: rules.cost_by_class.get(name, 1.0) for name in rules.classes}
    if len(costs) != 2 or len(set(costs.values())) != 2:
        return
    cheap, dear = sorted(costs, key=costs.__getitem__)
    for stage in rules.stages:
        at_evens = next((choice for choice in stage.choices if choice.chance <= 0.5), None)
        if at_evens and at_evens.conclusion == cheap and 0 < at_evens.chance < 0.5:
            message = (
                f"`{print_choice(at_evens)}` favours {quote(cheap)}, but missing {quote(dear)} costs more"
            )
            fix = "name the other class, or remove the `choose` lines so that the costs decide"
            yield warn("cost", at_evens, message, fix)


def outside_ranges(rules: RuleSet, ranges: Ranges) -> Iterator[Problem]:
    """Warns of tests whose values lie outside the range seen in the data."""
    terms = {(term.attribute, term.word): term for term in rules.terms}
    for rule in rules.rules if ranges else ():
        reported = set()
        for part in rules.walk(rule.condition):
            if not isinstance(part, written.AttributeTest) or part.attribute not in ranges:
                continue
            low, high = ranges[part.attribute]
            attribute, spans = rules.attribute_by_name[part.attribute], _spans(part, terms)
            if part not in reported and any(
                start > high or _is_before(end, low, attribute.kind) for start, end in spans
            ):
                reported.add(part)
                seen = f"{print_value(low, attribute)} to {print_value(high, attribute)}"
                message = f"tests `{print_condition(part, rules)}`, but in the data it runs from {seen}"
                yield warn("range", rule, message, "check the number and its units")


def _is_before(value: float, least: float, kind: str) -> bool:
    """Whether a test's value is below the data. A date stands for its day, and a time for its minute."""
    unit = 0 if kind == "number" else precision_of(value, DAY if kind == "date" else MINUTE)
    return value + unit / DAY <= least if unit else value < least


def _spans(test: written.AttributeTest, terms: Mapping[tuple[str, str], Term]) -> list[tuple[float, float]]:
    """The stretches of values that a test tells apart from others."""
    match test:
        case written.Compare(_, _, value, width, fully) if not isinstance(value, str):
            ends = (value - width, value + width) if width else (value, value if fully is None else fully)
            return [(min(ends), max(ends))]
        case written.Between(_, low, high, low_width, high_width) if not isinstance(low, str):
            return [(low - low_width, float(high) + high_width)]
        case written.In(_, values):
            return [(value, value) for value in values if not isinstance(value, str)]
        case written.IsWord(attribute, word) if term := terms.get((attribute, word)):
            return [(term.points[0][0], term.points[-1][0])]
    return []
