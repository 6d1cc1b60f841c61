"""A whole rule file as one expression graph: its `let` values and its decisions, each after those it uses."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

from kb.grammar.expressions import Chance, Constant, Name, sources
from kb.grammar.graph.conditions import ConditionNodes, Derived
from kb.grammar.graph.declared import refusals
from kb.grammar.graph.nodes import Graph, Operand
from kb.grammar.graph.order import in_order
from kb.grammar.graph.stages import STOPPED, UNDECIDED, Outcome, lower_stages
from kb.grammar.model import Decider, Otherwise, Rule, RuleSet


@dataclass(frozen=True)
class LoweredRules:
    """`outcomes` has each target's, in declared order. `conditions` adds further conditions to the graph."""

    graph: Graph
    outcomes: dict[str, Outcome]
    conditions: ConditionNodes

    @property
    def main(self) -> Outcome:
        return next(reversed(self.outcomes.values()))


def lower_rules(rules: RuleSet, only: Iterable[str] | None = None, lookups: bool = True) -> LoweredRules:
    """Lowers everything, or `only` what is needed to work out these columns.

    Without `lookups`, even a long stage tries its rules in turn.
    """
    graph, derived = Graph(), Derived()
    conditions = ConditionNodes(rules, graph, derived)
    deciders = {each.target.name: each for each in rules.deciders}
    wanted = {*deciders, *(let.name for let in rules.lets)} if only is None else rules.behind(only)
    refused: Operand = False
    if wanted & deciders.keys():
        refused = reduce(graph.either, (conditions.holds(each.test) for each in refusals(rules)), refused)
    outcomes = {}
    for name in in_order(rules.uses) if rules.lets or rules.others else deciders:
        if name in wanted and name in deciders:
            # Each decision has conditions of its own, since the engine may skip some of another's nodes.
            own = ConditionNodes(rules, graph, derived)
            outcome = outcomes[name] = lower_stages(deciders[name], own, refused, lookups)
            derived.values[name] = outcome.decision if outcome.amount is None else outcome.amount
            derived.scores[name], derived.listed[name] = outcome.scores, outcome.listed
            if rules.others:
                derived.empty |= _empty_rows(graph, deciders[name], outcome)
        elif name in wanted and (formula := rules.attribute_by_name[name].formula):
            derived.values[name], derived.zones[name] = conditions.arithmetic.value_and_zone(formula)
            derived.needs[name] = derived.results_behind(sources(formula))
    return LoweredRules(graph, {name: outcomes[name] for name in deciders if name in outcomes}, conditions)


def _empty_rows(graph: Graph, decider: Decider, outcome: Outcome) -> dict[Name | Chance, Operand]:
    """The rows for which a decision, and each of its chances, gives nothing. It is empty if no row can."""
    name, last = decider.target.name, decider.otherwise
    lines = [each for each in (*decider.rules, last) if isinstance(each, Rule | Otherwise)]
    decides_all = isinstance(last, Otherwise) or any(each.decides is True for each in outcome.stages)
    has_formula = any(each.amount and not isinstance(each.amount, Constant) for each in lines)
    may_overflow = any(rule.is_factor for rule in decider.rules)
    if decides_all and outcome.stopped_by is None and not (has_formula or may_overflow):
        return {}
    if outcome.amount is not None:
        return {Name(name): graph.missing(outcome.amount)}
    unscored = graph.missing(outcome.scores[0])
    empty: dict[Name | Chance, Operand] = {Chance(name, each): unscored for each in decider.target.classes}
    if not decider.stages or not decider.stages[-1].traits.lists_classes:
        empty[Name(name)] = graph.equals(outcome.decision, UNDECIDED)
    elif outcome.stopped_by is not None:  # A list of no classes is a result too.
        empty[Name(name)] = graph.equals(outcome.stage, STOPPED)
    return empty
