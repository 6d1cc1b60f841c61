"""Plain ordered if / else rules."""

from kb.learners.method import Method, Setting

METHODS = (
    Method(
        "list",
        "Plain if / else rules, read from the top; no arithmetic.",
        "kb.learners.methods.decision_list.learner",
        (
            Setting(
                "penalty",
                1.0,
                "What a condition must earn, against the usual; more gives fewer rules.",
                float,
            ),
        ),
        frozenset({"max_rules", "max_conditions", "crisp", "balanced", "costs"}),
    ),
)
