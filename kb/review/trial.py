"""One run of the rules on a table, for the checks that need data."""

from __future__ import annotations

import numpy as np

from kb.base import KnowledgeBase
from kb.engine.engine import evaluate
from kb.engine.table import Array, Codes, Table
from kb.grammar.lowering import Lowering
from kb.grammar.model import Rule
from kb.record import RuleStatistics


class Trial:
    """`holds` and `decided` count rows for each rule, by its index."""

    def __init__(self, base: KnowledgeBase, table: Table) -> None:
        self.base, self.rules, self.table = base, base.rules, table
        self.lower = Lowering(base.rules)
        self.decisions = base.engine.infer(table)
        self.holds = base.engine.coverage(table, np.zeros(table.row_count, np.int32))[0]
        self.decided = self.tally(self.decisions.rule)

    def tally(self, named: Codes) -> Array:
        """How often each rule is named."""
        return np.bincount(named[named >= 0], minlength=len(self.rules.rules))

    def degrees(self, rule: Rule) -> Array:
        degrees: Array = evaluate(self.rules, [self.lower(rule.condition)], self.table).degrees[0]
        return degrees

    def as_learned(self, rule: Rule) -> RuleStatistics | None:
        """What a learner saw of the rule and accepted, unless a person has since changed or pinned it."""
        return None if rule.keep else self.base.record.statistics.get(rule.label)
