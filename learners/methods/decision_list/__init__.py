"""Plain ordered if / else rules."""

from kb.learners.method import Method
from kb.learners.search import MIN_ROWS, NEGATIONS, PENALTY

METHODS = (
    Method(
        "list",
        "Plain if / else rules, read from the top; no arithmetic.",
        "kb.learners.methods.decision_list.learner",
        (PENALTY, NEGATIONS, MIN_ROWS),
        frozenset({"max_rules", "max_conditions", "crisp", "balanced", "costs", "goal"}),
    ),
)
