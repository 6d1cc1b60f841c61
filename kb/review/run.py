"""One run of the rules on a table, for the checks that need data."""

import re
from functools import cached_property

import numpy as np

from kb.base import KnowledgeBase
from kb.engine.engine import Engine, evaluate
from kb.engine.table import Array, Table
from kb.evaluation.statistics import tally
from kb.grammar.lowering import Lowering
from kb.grammar.model import Rule
from kb.grammar.syntax.statements import notes_by_statement
from kb.record import RuleStatistics

_NOTED_ROWS = re.compile(r"([0-9][0-9,]{0,20}) row")


class CheckRun:
    """The rules applied to a table. `holds` and `decided` count the rows of each rule, by its index."""

    def __init__(self, base: KnowledgeBase, table: Table, is_training_data: bool) -> None:
        self.base, self.rules, self.table = base, base.rules, table
        self.is_training_data = is_training_data
        self.lower = Lowering(base.rules)
        self.engine = Engine(base.rules)
        self.decisions = self.engine.infer(table)
        self.holds = self.engine.coverage(table, np.zeros(table.row_count, np.int32))[0]
        self.decided = tally(self.rules, self.decisions)

    def degrees(self, rule: Rule) -> Array:
        degrees: Array = evaluate(self.rules, [self.lower(rule.condition)], self.table).degrees[0]
        return degrees

    def as_learned(self, rule: Rule) -> RuleStatistics | None:
        """The rule's statistics in training, or None if a person has changed it or marked it `keep`."""
        record = self.base.record
        return None if rule.keep or not record.method else record.statistics.get(rule.label)

    def noted_rows(self, rule: Rule) -> int | None:
        """The rows in the rule's `#>` note, which is all the history that an exported file has."""
        note = None if rule.keep else _NOTED_ROWS.match(self._notes.get(rule.layout.line, ""))
        return int(note[1].replace(",", "")) if note else None

    @cached_property
    def _notes(self) -> dict[int, str]:
        return notes_by_statement(self.base.written or "")
