"""Every learning method, by name."""

from kb.grammar.messages import KbError
from kb.learners.method import Method, suggestion
from kb.learners.methods import (
    afs,
    auto,
    card,
    decision_list,
    dominance,
    hypergraph,
    hypernetwork,
    neighborhood,
    scorecard,
)

DEFAULT_METHOD = "scorecard"
_FAMILIES = scorecard, card, decision_list, hypernetwork, afs, neighborhood, hypergraph, dominance, auto
METHODS: dict[str, Method] = {method.name: method for family in _FAMILIES for method in family.METHODS}


def find_method(name: str) -> Method:
    if name not in METHODS:
        raise KbError(
            "unknown-method",
            f"no method `{name}`{suggestion(name, METHODS)} The methods: {', '.join(METHODS)}.",
        )
    return METHODS[name]
