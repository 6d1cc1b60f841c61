"""The default learner: a few weighted rules with soft thresholds."""

from kb.learners.method import Method, Setting
from kb.learners.search import MIN_ROWS, NEGATIONS, PENALTY

METHODS = (
    Method(
        "scorecard",
        "A few rules that add points, with soft thresholds. The most accurate for its size.",
        "kb.learners.methods.scorecard.learner",
        (
            PENALTY,
            NEGATIONS,
            MIN_ROWS,
            Setting(
                "combine",
                "auto",
                "Whether the rules for an amount add points or multiply factors.",
                words=("auto", "sum", "product"),
            ),
            Setting("sample", 200_000, "Past this many rows, learn from a stratified sample.", int, 100),
        ),
        frozenset({"max_rules", "max_conditions", "crisp", "balanced"}),
        learns_amounts=True,
        reads_dates=True,
    ),
)
