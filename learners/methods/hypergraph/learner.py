"""A decision list that tests only a multi-scale reduct's attributes, at its cuts."""

from dataclasses import replace

from kb.engine.table import Examples, Table
from kb.grammar.conditions import Compare, Condition, substitute
from kb.grammar.model import Rule, RuleSet
from kb.learners.method import Monitor, Options
from kb.learners.methods.decision_list.learner import learn_list
from kb.learners.methods.hypergraph.reducer import HypergraphReducer
from kb.learners.reducts import search_and_select
from kb.learners.writing.instants import LIMITS, finest_unit, written_to


def learn(examples: Examples, options: Options, monitor: Monitor) -> RuleSet:
    declared, reduced = search_and_select("hypergraph", HypergraphReducer(examples, options, monitor))
    rules = learn_list(reduced, options, monitor, {scale.attribute: scale for scale in declared.scales})
    stages = (
        replace(stage, rules=tuple(_as_fitted(rule, rules, reduced.table) for rule in stage.rules))
        for stage in rules.stages
    )
    return declared.revised(stages=tuple(stages), otherwise=rules.otherwise)


def _as_fitted(rule: Rule, rules: RuleSet, table: Table) -> Rule:
    """Writes each cut of a date or a time as finely as its column's cells, which is how it was fitted."""
    finer: dict[Condition, Condition] = {}
    for test in rules.walk(rule.condition):
        if isinstance(test, Compare) and test.operator in (">", "<=") and isinstance(test.value, float):
            column = table[test.attribute]
            if (kind := column.attribute.kind) in LIMITS:
                finer[test] = replace(
                    test, value=written_to(test.value, finest_unit(column.values, kind), kind)
                )
    return replace(rule, condition=substitute(rule.condition, finer)) if rule.condition else rule
