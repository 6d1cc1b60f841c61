"""Every learning method, by name."""

from kb.grammar.errors import KbError
from kb.learners import afs, auto, decision_list, dominance, hypergraph, hypernetwork, neighborhood, scorecard
from kb.learners.method import Method, suggestion

DEFAULT_METHOD = "scorecard"
METHODS: dict[str, Method] = {
    method.name: method
    for family in (scorecard, decision_list, hypernetwork, afs, neighborhood, hypergraph, dominance, auto)
    for method in family.METHODS
}


def find_method(name: str) -> Method:
    if name not in METHODS:
        raise KbError(f"no method `{name}`{suggestion(name, METHODS)} The methods: {', '.join(METHODS)}.")
    return METHODS[name]
