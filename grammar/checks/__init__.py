"""Finds likely mistakes in a valid rule set, from its text and the ranges of its attributes."""

from __future__ import annotations

from collections.abc import Iterable

from kb.grammar.checks.declared import (
    Ranges,
    against_directions,
    outside_ranges,
    outside_reduct,
    unused_definitions,
)
from kb.grammar.checks.reach import Reach
from kb.grammar.lowering import Lowering
from kb.grammar.model import RuleSet
from kb.grammar.problems import Problem


class Findings(list[Problem]):
    """Warnings in file order. `notes` say what could not be checked."""

    def __init__(self, problems: Iterable[Problem] = (), notes: Iterable[str] = ()) -> None:
        super().__init__(sorted(problems, key=lambda problem: problem.line))
        self.notes = tuple(notes)


def check_rules(rules: RuleSet, ranges: Ranges | None = None) -> Findings:
    """`ranges` has the least and greatest value seen of each number and date."""
    if rules == RuleSet():
        return Findings([Problem("warning", "empty", "there is no rule or declaration here")])
    lower = Lowering(rules)
    tests = {rule.label: lower(rule.condition) for rule in rules.rules}
    reach = Reach(rules, tests)
    problems = [
        *reach.problems(),
        *against_directions(rules, tests),
        *outside_reduct(rules, tests),
        *unused_definitions(rules),
        *outside_ranges(rules, ranges or {}),
    ]
    note = "the search for shadowed rules and undecided cases reached its limit, so some may be unreported"
    return Findings(problems, [note] * reach.gave_up)
