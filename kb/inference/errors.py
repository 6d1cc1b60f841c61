"""The errors that valid rule text can still have: an overlap in a `unique` stage, or a failing example."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from kb.grammar.model import RuleSet
from kb.grammar.problems import Problem

if TYPE_CHECKING:
    from kb.grammar.checks.cases import Question, Row


def find_errors(rules: RuleSet) -> list[Problem]:
    """In file order. Deciding waits for this, so nothing is imported that these rules do not call for."""
    errors: list[Problem] = []
    if any(stage.traits.forbids_overlap for each in rules.deciders for stage in each.stages):
        from kb.grammar.checks.overlaps import find_overlaps

        errors += find_overlaps(rules, partial(confirm, rules))
    if rules.examples:
        from kb.inference.examples import failing_examples

        errors += failing_examples(rules)
    return sorted(errors, key=lambda error: error.line)


def confirm(rules: RuleSet, question: Question) -> Row | None:
    from kb.inference.trial_rows import WitnessSearch

    return WitnessSearch(rules, question).run()
