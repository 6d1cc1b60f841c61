"""A decision list that tests only a multi-scale reduct's attributes, at its cuts."""

from dataclasses import replace

from kb.engine.table import Examples
from kb.grammar.model import RuleSet
from kb.learners.method import Monitor, Options
from kb.learners.methods.decision_list.learner import learn_list
from kb.learners.methods.hypergraph.reducer import HypergraphReducer
from kb.learners.search.bins import Binned
from kb.learners.shared.reducts import search_and_select


def learn(examples: Examples, options: Options, monitor: Monitor) -> RuleSet:
    declared, reduced = search_and_select("hypergraph", HypergraphReducer(examples, options, monitor))
    binned = Binned(reduced.table, {scale.attribute: scale for scale in declared.scales})
    rules = learn_list(binned, reduced, options, monitor)
    return replace(declared, stages=rules.stages, otherwise=rules.otherwise)
