"""Tests that are valid, but probably do not mean what their writer thought."""

import re
from collections.abc import Collection, Iterator

from kb.grammar.checks.findings import warn
from kb.grammar.conditions import Between, Compare, In, Not, Value
from kb.grammar.model import Rule, RuleSet
from kb.grammar.phrases import print_condition, print_value
from kb.grammar.problems import Problem
from kb.grammar.words import print_string, quote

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
    for rule in rules.all_rules:
        for part in rules.walk(rule.condition):
            if isinstance(part, In):
                yield rule, part, part.values
            elif isinstance(part, Compare) and part.operator in ("=", "!="):
                yield rule, part, (part.value,)
