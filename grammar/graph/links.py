"""Where a decision stops, because another one that it needs gave no result.

Such a gap is no blank in the data, so a row must not slip past a test on it. A decision that asks whether the
other one `is missing` has provided for the gap, and never stops for it.
"""

from collections.abc import Iterable
from functools import reduce

from kb.grammar.conditions import IsMissing
from kb.grammar.expressions import Chance, Name, sources
from kb.grammar.graph.conditions import ConditionNodes
from kb.grammar.graph.nodes import Operand
from kb.grammar.lowering import LEAST_DEGREE, Count, Every, Some, Test, Threshold, attributes_of, is_crisp
from kb.grammar.meaning import single_tests
from kb.grammar.model import Decider


class Links:
    """The ways in which one decision depends on others that can fail to give a result."""

    def __init__(self, decider: Decider, conditions: ConditionNodes) -> None:
        rules, self._derived, self._graph = conditions.rules, conditions.derived, conditions.graph
        # The engine may skip these nodes, so no stage may share them.
        self._conditions = ConditionNodes(rules, self._graph, self._derived)
        parts = (part for rule in decider.rules for part in rules.walk(rule.condition))
        asked = [Name(part.attribute) for part in parts if isinstance(part, IsMissing)]
        self._provided_for = {each.name for each in self._derived.results_behind(asked)}

    def needed_by(self, tests: Iterable[Test]) -> list[Name | Chance]:
        """The results that these tests read, directly or through a `let`, and that some rows may lack."""
        read: list[Name | Chance] = []
        for test in (single for each in tests for single in single_tests(each)):
            if isinstance(test, Threshold) and test.sides:
                read += (source for side in test.sides for source in sources(side))
            else:
                read += map(Name, attributes_of([test]))
        return [each for each in self._derived.results_behind(read) if each.name not in self._provided_for]

    def lacking(self, tests: Iterable[Test]) -> Operand:
        """The rows that lack a result which one of the tests needs."""
        none: Operand = False
        return reduce(self._graph.either, (self._derived.empty[each] for each in self.needed_by(tests)), none)

    def unsettled(self, test: Test, is_graded: bool) -> Operand:
        """The rows for which a lacking result could have changed what the test gives."""
        rows = self.lacking([test])
        if rows is False:
            return False
        rows = self._graph.both(rows, self._could_count(test, is_graded))
        if is_graded and not is_crisp(test):
            return rows
        return self._graph.without(rows, self._conditions.holds(test))

    def _could_count(self, test: Test, is_graded: bool) -> Operand:
        graph = self._graph
        if isinstance(test, Every | Some):
            parts = (self._could_count(part, is_graded) for part in test.parts)
            return reduce(graph.both if isinstance(test, Every) else graph.either, parts)
        if isinstance(test, Count):
            met: Operand = 0.0
            for part in test.parts:
                met = graph.add(met, 1.0, where=self._could_count(part, False))
            return graph.within([(met, ">=", test.needed)])
        if is_graded and not is_crisp(test):
            counts = graph.within([(self._conditions.degree(test), ">", LEAST_DEGREE)])
        else:
            counts = self._conditions.holds(test)
        return graph.either(self.lacking([test]), counts)
