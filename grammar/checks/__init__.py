"""Finds likely mistakes in a valid rule set, from its text and the ranges of its attributes."""

from kb.grammar.checks import declared
from kb.grammar.checks.findings import Findings as Findings
from kb.grammar.checks.reach import Reach
from kb.grammar.lowering import Lowering
from kb.grammar.messages import Note
from kb.grammar.model import RuleSet
from kb.grammar.problems import Problem


def check_rules(rules: RuleSet, ranges: declared.Ranges | None = None) -> Findings:
    """Runs every check that needs no table. `ranges` has the least and greatest of each number and date."""
    if rules == RuleSet():
        return Findings([Problem("warning", "empty", "there is no rule or declaration here")])
    lower = Lowering(rules)
    tests = {rule.label: lower(rule.condition) for rule in rules.rules}
    reach = Reach(rules, tests)
    problems = [
        *reach.problems(),
        *declared.against_directions(rules, tests),
        *declared.outside_reduct(rules, tests),
        *declared.unused_definitions(rules),
        *declared.outside_ranges(rules, ranges or {}),
    ]
    note = "the search for shadowed rules and undecided cases reached its limit, so some may be unreported"
    return Findings(problems, [Note("search-limit", note)] * reach.gave_up)
