"""The checks that need no table. The engine is loaded only if there is something for it to run."""

from collections.abc import Collection
from functools import partial
from typing import Literal

from kb.grammar import parser
from kb.grammar.analysis import Analysis
from kb.grammar.checks import Findings, check_rules
from kb.grammar.checks.declared import Ranges
from kb.grammar.checks.directions import Breach, Suspicion
from kb.grammar.model import RuleSet
from kb.inference.errors import confirm


def check_text(rules: RuleSet, ranges: Ranges | None = None, coded: Collection[str] = ()) -> Findings:
    """As `check_rules`, with the engine to find cases and to run the examples."""
    found = check_rules(rules, ranges, coded, partial(confirm, rules), partial(_seek, rules))
    if not rules.examples:
        return found
    from kb.inference.examples import failing_examples

    return Findings([*found, *failing_examples(rules)], found.notes)


def _seek(rules: RuleSet, suspicion: Suspicion) -> Breach | Literal["sound", "unknown"]:
    from kb.checking.breaches import BreachSearch

    return BreachSearch(rules, suspicion).run()


def analyse(text: str) -> Analysis:
    """Rule text as an editor needs it: what could be read, where each name stands, and every problem."""
    analysis = parser.analyse(text)
    return analysis if analysis.problems else analysis.with_problems(check_text(analysis.rules))
