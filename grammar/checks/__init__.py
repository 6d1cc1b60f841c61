"""Finds likely mistakes in a valid rule set, from its text and the ranges of its attributes."""

from collections.abc import Collection

from kb.grammar.checks import declared
from kb.grammar.checks import declared as slips
from kb.grammar.checks.cases import Confirm, Possible
from kb.grammar.checks.declared import blank_notes
from kb.grammar.checks.directions import Directions, Seek, without_effect
from kb.grammar.checks.overlaps import find_overlaps
from kb.grammar.checks.reach import Reach
from kb.grammar.collection import collector_paused
from kb.grammar.messages import Note
from kb.grammar.model import RuleSet
from kb.grammar.problems import Findings as Findings
from kb.grammar.problems import Problem


@collector_paused()
def check_rules(
    rules: RuleSet,
    ranges: declared.Ranges | None = None,
    coded: Collection[str] = (),
    confirm: Confirm | None = None,
    seek: Seek | None = None,
) -> Findings:
    """Runs every check that needs no table.

    `ranges` has the least and greatest of each number and date. `coded` names the numbers that are known to
    be counts or codes. A gap or an overlap that rests on derived values is reported only with a row from
    `confirm`, and a breached direction only with two rows from `seek`. Otherwise a note leaves them open.
    """
    if rules == RuleSet():
        return Findings([Problem("warning", "empty", "there is no rule or declaration here")])
    possible = Possible(rules)
    has_arithmetic = rules.lets or rules.others or possible.formulas.computed
    ordinary = Possible(rules, possible.tests, overflow=False) if has_arithmetic else possible
    reach, overlaps = Reach(rules, possible, ordinary, confirm), find_overlaps(rules, confirm, possible)
    found: list[Problem | Note] = [*reach.problems(), *overlaps, *overlaps.notes, *reach.notes]
    found += Directions(rules, ordinary, seek).findings()
    found += (problem for decider in rules.deciders for problem in declared.against_costs(decider))
    whole = (str(subject) for subject, steps in possible.facts.steps.items() if steps == 1)
    found += [
        *without_effect(rules),
        *declared.without_stages(rules),
        *declared.forbidden_attributes(rules),
        *declared.outside_reduct(rules),
        *declared.unused_definitions(rules),
        *declared.unused_lets(rules),
        *declared.outside_ranges(rules, ranges or {}),
        *slips.two_values(rules, {*coded, *whole}),
        *slips.wildcards(rules),
        *blank_notes(reach.blanks),
    ]
    if reach.gave_up:
        limit = "the search for shadowed rules and undecided cases reached its limit"
        found.append(Note("search-limit", f"{limit}, so some may be unreported"))
    # The copies of a rule with several results have the same faults.
    problems = dict.fromkeys(each for each in found if isinstance(each, Problem))
    return Findings(problems, (each for each in found if isinstance(each, Note)))
