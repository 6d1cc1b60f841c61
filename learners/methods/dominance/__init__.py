"""Dominance reducts (Zhang, Wang, Xu and Wang), and monotone rules on them."""

from kb.learners.method import Method, Setting

REDUCT_SETTINGS = (
    Setting(
        "directions",
        "auto",
        "Which way is better where none is declared: by rank correlation, or `gain` for higher.",
        words=("auto", "gain"),
    ),
    Setting(
        "search",
        "fast",
        "`fast` is the paper's FARKG-DR; `core-first` is its baseline, ARKG-DR.",
        words=("fast", "core-first"),
    ),
    Setting("prune", True, "Remove attributes that later ones made redundant, for a true reduct.", bool),
)

METHODS = (
    Method(
        "dominance",
        "For ordered classes: a reduct, and rules by which doing better never gives a worse class.",
        "kb.learners.methods.dominance.learner",
        (
            *REDUCT_SETTINGS,
            Setting(
                "counterexamples",
                "auto",
                "The share of a rule's rows that may contradict it; `auto` chooses by validation.",
                float,
                high=0.5,
                words=("auto",),
            ),
        ),
        frozenset({"max_conditions", "crisp"}),
        refuses=frozenset({"weights"}),
        orders_classes=True,
    ),
)
