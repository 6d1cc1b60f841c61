"""The lines of a card that give whole points to a missing value, or to a category that was never seen."""

from collections.abc import Iterator, Mapping, Sequence

from kb.grammar.conditions import Compare, Condition, In, IsMissing, Or
from kb.grammar.model import Rule, RuleSet
from kb.learners.writing.typical import columns_named


def sole_attribute(rule: Rule, rules: RuleSet) -> str | None:
    """The column that the rule tests, if it tests just one."""
    names = columns_named(rules, [rule.condition])
    return names.pop() if len(names) == 1 else None


def is_for_blanks(rule: Rule) -> bool:
    match rule.condition:
        case IsMissing(_, False):
            return True
        case Or((IsMissing(name, False), In(other, _, True) | Compare(other, "!="))):
            return name == other
    return False


def lacking_blank_rules(rules: RuleSet, conclusion: str, seen: Mapping[str, Sequence[str]]) -> Iterator[Rule]:
    """A rule of no points for the blanks of each column in `seen`, unless the rules already provide for them.

    `seen` has each column's known categories. Any other counts as a blank, unless a rule speaks of it.
    """
    for name, categories in seen.items():
        own = (rule for rule in rules.rules if sole_attribute(rule, rules) == name)
        tests = [part for rule in own for part in rules.walk(rule.condition)]
        attribute = rules.attribute_by_name[name]
        if attribute.required or attribute.usually or any(isinstance(test, IsMissing) for test in tests):
            continue
        condition: Condition = IsMissing(name)
        if categories and attribute.unlisted == "allowed" and all(map(_fails_on_unseen, tests)):
            condition = Or((condition, In(name, tuple(categories), negated=True)))
        yield Rule("", condition, conclusion, 0.0)


def _fails_on_unseen(test: Condition) -> bool:
    return (isinstance(test, In) and not test.negated) or (
        isinstance(test, Compare) and test.operator != "!="
    )
