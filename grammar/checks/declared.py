"""Rules that disagree with what is declared or known about the attributes."""

from collections.abc import Iterator, Mapping

from kb.grammar import conditions as written
from kb.grammar.checks.findings import listed, warn
from kb.grammar.lowering import Count, Every, Member, Neutral, Some, Test, Threshold, attributes_of
from kb.grammar.model import Attribute, Rule, RuleSet, Term
from kb.grammar.phrases import print_condition, print_value
from kb.grammar.problems import Problem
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


def against_directions(rules: RuleSet, tests: Mapping[str, Test]) -> Iterator[Problem]:
    """Warns of rules that break the monotonicity which `higher is better` or its opposite declares."""
    directed = {attribute.name: attribute for attribute in rules.attributes if attribute.better}
    if not directed or not rules.target or not rules.target.ordered:
        return
    for rule in rules.rules:
        push = _push(rule, rules.classes)
        leanings: dict[str, set[int]] = {}
        for test in _tests_in(tests[rule.label]) if push else ():
            if test.attribute in directed:
                leanings.setdefault(test.attribute, set()).update(_leanings(test, directed[test.attribute]))
        for name, each in leanings.items():
            # Only a bound must be monotone by itself. Elsewhere other rules may cover the better values.
            if -push in each and (rule.bound or push not in each):
                outcome, values = ("better", "worse") if push > 0 else ("worse", "better")
                message = f"favours a {outcome} class for {values} values of {quote(name)}"
                fix = f"turn the test round, or change the direction on line {directed[name].layout.line}"
                yield warn("direction", rule, f"{message}, though {directed[name].better} is better", fix)


def _push(rule: Rule, classes: tuple[str, ...]) -> int:
    """1 if the rule moves decisions toward the best class, -1 if toward the worst, else 0."""
    if rule.bound:
        return 1 if rule.bound == "at least" else -1
    sign = 1 if rule.points is None else (rule.points > 0) - (rule.points < 0)
    return sign * ((rule.conclusion == classes[-1]) - (rule.conclusion == classes[0]))


def _tests_in(test: Test) -> Iterator[Threshold | Member]:
    if isinstance(test, Threshold | Member):
        yield test
    elif isinstance(test, Neutral):
        yield from _tests_in(test.test)
    elif isinstance(test, Every | Some | Count):
        for part in test.parts:
            yield from _tests_in(part)


def _leanings(test: Threshold | Member, attribute: Attribute) -> set[int]:
    """1 if getting better can make the test hold, and -1 if getting worse can."""
    rising = 1 if attribute.better == "higher" else -1
    if isinstance(test, Threshold):
        return {rising if test.operator[0] == ">" else -rising}
    values = set(test.values)
    holds = [(category in values) != test.negated for category in attribute.categories]
    return {rising * (after - before) for before, after in zip(holds, holds[1:], strict=False)} - {0}


def outside_ranges(rules: RuleSet, ranges: Ranges) -> Iterator[Problem]:
    """Warns of tests whose values lie outside the range seen in the data."""
    terms = {(term.attribute, term.word): term for term in rules.terms}
    for rule in rules.rules if ranges else ():
        reported = set()
        for part in rules.walk(rule.condition):
            if not isinstance(part, written.AttributeTest) or part.attribute not in ranges:
                continue
            low, high = ranges[part.attribute]
            spans = _spans(part, terms)
            if part not in reported and any(end < low or start > high for start, end in spans):
                reported.add(part)
                attribute = rules.attribute_by_name[part.attribute]
                seen = f"{print_value(low, attribute)} to {print_value(high, attribute)}"
                message = f"tests `{print_condition(part, rules)}`, but in the data it runs from {seen}"
                yield warn("range", rule, message, "check the number and its units")


def _spans(test: written.AttributeTest, terms: Mapping[tuple[str, str], Term]) -> list[tuple[float, float]]:
    """The stretches of values that a test tells apart from others."""
    match test:
        case written.Compare(_, _, value, width) if not isinstance(value, str):
            return [(value - width, value + width)]
        case written.Between(_, low, high, low_width, high_width) if not isinstance(low, str):
            return [(low - low_width, float(high) + high_width)]
        case written.In(_, values):
            return [(value, value) for value in values if not isinstance(value, str)]
        case written.IsWord(attribute, word) if term := terms.get((attribute, word)):
            return [(term.points[0][0], term.points[-1][0])]
    return []
