"""Rules that disagree with what is declared or known about the attributes, or that are likely slips."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from kb.grammar import conditions as written
from kb.grammar.conditions import Between, Compare, In, Not, Value
from kb.grammar.expressions import Constant, Name
from kb.grammar.graph.declared import NO_TYPICAL_VALUES, REFIT
from kb.grammar.meaning import columns_read
from kb.grammar.messages import Note
from kb.grammar.model import Decider, Otherwise, Rule, RuleSet, Term
from kb.grammar.phrases import print_condition, print_value
from kb.grammar.printer import print_choice
from kb.grammar.problems import Problem, in_prose, warn
from kb.grammar.times import DAY, MINUTE, precision_of
from kb.grammar.words import print_string, quote

Ranges = Mapping[str, tuple[float, float]]


def unused_definitions(rules: RuleSet) -> Iterator[Problem]:
    """Warns of definitions that no rule uses, unless the file is only declarations for a learner."""
    if rules.definitions and rules.all_rules:
        used = {part.name for part in rules.written_tests if isinstance(part, written.Named)}
        for definition in rules.definitions:
            if definition.name not in used:
                message = f"no rule uses the definition {quote(definition.name)}"
                yield warn("unused", definition, message, "use it in a rule, or remove it")


def unused_lets(rules: RuleSet) -> Iterator[Problem]:
    if rules.lets and rules.all_rules:
        used = rules.behind(each.target.name for each in rules.deciders)
        for let in rules.lets:
            if let.name not in used:
                message = f"no rule uses the `let` value {quote(let.name)}"
                yield warn("unused", let, message, "use it in a rule, or remove it")


def without_stages(rules: RuleSet) -> Iterator[Problem]:
    """Warns of targets that nothing decides, unless the file is only declarations for a learner."""
    idle = [each.target for each in rules.deciders if not each.stages and not each.otherwise]
    for target in idle if len(idle) < len(rules.deciders) else ():
        name = quote(target.name)
        fix = f"write its rules under `decide {name} by first`, learn them, or remove the target"
        yield warn("no-stage", target, f"no stage decides {name}, so it is always missing", fix)


def outside_reduct(rules: RuleSet) -> Iterator[Problem]:
    if rules.reduct:
        left_out = {each.name for each in rules.attributes} - rules.behind(dict(rules.reduct.attributes))
        for rule in rules.rules:
            if others := [quote(name) for name in columns_read(rule, rules) if name in left_out]:
                fix = "add it to the `reduct` line; a reduced table would lack it"
                yield warn(
                    "outside-reduct", rule, f"uses {in_prose(others)}, which the reduct leaves out", fix
                )


def forbidden_attributes(rules: RuleSet) -> Iterator[Problem]:
    """Warns of lines that use an attribute which is declared `never used`, also through a `let`."""
    forbidden = {each.name: each for each in (*rules.attributes, *rules.lets) if each.never_used}
    endings = (each.otherwise for each in rules.deciders if isinstance(each.otherwise, Otherwise))
    lines: list[Rule | Otherwise] = [*rules.all_rules, *endings] if forbidden else []
    for line in lines:
        for name, named in columns_read(line, rules).items():
            if name in forbidden:
                opening = "`otherwise` " if isinstance(line, Otherwise) else ""
                way = f", through {quote(named)}" if named != name else ""
                message = f"{opening}uses {quote(name)}, which is declared `never used`{way}"
                fix = (
                    f"take it out of the rule, or remove `never used` from line {forbidden[name].layout.line}"
                )
                yield warn("never-used", line, message, fix)


def against_costs(decider: Decider) -> Iterator[Problem]:
    """Warns of a `choose` line that favours the class which the `cost` lines call the cheaper one to miss.

    Any other cut-off may have reasons of its own, such as a budget.
    """
    costs = dict.fromkeys(decider.target.classes, 1.0) | decider.cost_by_class
    if len(costs) != 2 or len(set(costs.values())) != 2:
        return
    cheap, dear = sorted(costs, key=costs.__getitem__)
    for stage in decider.stages:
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
    for rule in rules.written_rules if ranges else ():
        reported = set()
        for test in rules.walk(rule.condition):
            part = _as_between(test)
            if not isinstance(part, written.AttributeTest) or part.attribute not in ranges:
                continue
            low, high = ranges[part.attribute]
            attribute, spans = rules.attribute_by_name[part.attribute], _spans(part, terms)
            if part not in reported and any(
                start > high or _is_before(end, low, attribute.kind) for start, end in spans
            ):
                reported.add(part)
                seen = f"{print_value(low, attribute)} to {print_value(high, attribute)}"
                message = f"tests `{print_condition(test, rules)}`, but in the data it runs from {seen}"
                yield warn("range", rule, message, "check the number and its units")


def _as_between(test: written.Condition) -> written.Condition:
    """`1 <= x < 5` as a test of one column. Any other test stays as it is."""
    match test:
        case written.Chain(Constant(first), _, Name(name), Constant(last)):
            return written.Between(name, min(first, last), max(first, last))
    return test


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


def blank_notes(attributes: Iterable[str]) -> list[Note]:
    """One note for all these attributes, if there are any."""
    if not (names := [quote(name) for name in dict.fromkeys(attributes)]):
        return []
    cause = f"{in_prose(names)} {'has' if len(names) == 1 else 'have'} no typical values (`usually`)"
    effect = "so in a `score` or `product` stage a blank fails every test and counts as evidence"
    advice = REFIT + " adds them, or `required` refuses such rows"
    return [Note(NO_TYPICAL_VALUES, f"{cause}, {effect}; " + advice)]


_PATTERN = re.compile(r"(\*|%(?=\w))?([^*%]*[^\W_][^*%]*?)(\.?\*|%)?")
_TEXT_TESTS = {(False, True): "starts with", (True, False): "ends with", (True, True): "contains"}


def two_values(rules: RuleSet, coded: Collection[str]) -> Iterator[Problem]:
    """Questions `x in (1, 5)`, unless the data, the declaration or another test shows that x holds codes."""
    tests = list(_equalities(rules))
    coded = {*coded, *(test.attribute for _, test, values in tests if len(values) > 2)}
    for rule, test, values in tests:
        attribute = rules.attribute_by_name[test.attribute]
        has_shares = any(each.share is not None for each in attribute.usually)
        if attribute.kind == "category" or len(values) != 2 or attribute.name in coded or has_shares:
            continue
        low, high = values
        if float(low) >= float(high) or (float(low).is_integer() and float(high) - float(low) == 1):
            continue
        span, name = Between(attribute.name, low, high), quote(attribute.name)
        negated = isinstance(test, In) and test.negated
        each = (f"{name} {'!=' if negated else '='} {print_value(value, attribute)}" for value in values)
        as_range = print_condition(Not(span) if negated else span, rules)
        as_values = (" and " if negated else " or ").join(each)
        fix = f"write `{as_range}` for the range, or `{as_values}` for the two values"
        message = f"tests `{print_condition(test, rules)}`, which is two values and not a range"
        yield warn("two-values", rule, message, fix)


def wildcards(rules: RuleSet) -> Iterator[Problem]:
    """Questions `code = "E11*"`, unless that is a declared category."""
    for rule, test, values in _equalities(rules):
        attribute = rules.attribute_by_name[test.attribute]
        for value in values:
            is_undeclared = isinstance(value, str) and value not in attribute.categories
            match = _PATTERN.fullmatch(str(value)) if is_undeclared else None
            if not match or not (match[1] or match[3]) or re.fullmatch(r"[\d.,\s<>=+-]+%", match[0]):
                continue
            words = _TEXT_TESTS[bool(match[1]), bool(match[3])]
            meant = f"{quote(attribute.name)} {words} {print_string(match[2])}"
            message = (
                f"compares {quote(attribute.name)} with the very text {print_string(match[0])}, not a pattern"
            )
            yield warn("wildcard", rule, message, f"for a pattern, test `{meant}`")


def _equalities(rules: RuleSet) -> Iterator[tuple[Rule, Compare | In, tuple[Value, ...]]]:
    """Each test for named values, with its rule and those values."""
    for rule in rules.written_rules:
        for part in rules.walk(rule.condition):
            if isinstance(part, In):
                yield rule, part, part.values
            elif isinstance(part, Compare) and part.operator in ("=", "!="):
                yield rule, part, (part.value,)
