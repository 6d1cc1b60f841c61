"""Finds likely mistakes in a valid rule set, from its text and the ranges of its attributes."""

from collections.abc import Collection

from kb.grammar.checks import declared, slips
from kb.grammar.checks.blanks import blank_notes
from kb.grammar.checks.cases import Possible
from kb.grammar.checks.directions import against_directions
from kb.grammar.checks.findings import Findings as Findings
from kb.grammar.checks.reach import Reach
from kb.grammar.lowering import Lowering
from kb.grammar.messages import Note
from kb.grammar.model import RuleSet
from kb.grammar.problems import Problem


def check_rules(
    rules: RuleSet, ranges: declared.Ranges | None = None, coded: Collection[str] = ()
) -> Findings:
    """Runs every check that needs no table.

    `ranges` has the least and greatest of each number and date. `coded` names the numbers that are known to
    be counts or codes.
    """
    if rules == RuleSet():
        return Findings([Problem("warning", "empty", "there is no rule or declaration here")])
    lower, possible = Lowering(rules), Possible(rules)
    tests = {rule.label: lower(rule.condition) for rule in rules.rules}
    reach = Reach(rules, tests, possible)
    problems = [
        *reach.problems(),
        *against_directions(rules, tests, possible),
        *declared.forbidden_attributes(rules, tests),
        *declared.against_costs(rules),
        *declared.outside_reduct(rules, tests),
        *declared.unused_definitions(rules),
        *declared.outside_ranges(rules, ranges or {}),
        *slips.two_values(rules, coded),
        *slips.wildcards(rules),
    ]
    note = "the search for shadowed rules and undecided cases reached its limit, so some may be unreported"
    return Findings(problems, [*blank_notes(reach.blanks), *[Note("search-limit", note)] * reach.gave_up])
