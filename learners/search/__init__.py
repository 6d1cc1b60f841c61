"""The search for conjunctions of tests, over binned columns."""

from kb.learners.method import Setting

PENALTY = Setting(
    "penalty", 1.0, "What a condition must earn, against the usual; more gives fewer rules.", float
)
NEGATIONS = Setting("negations", True, "Whether a test may be written with `!=` or `not in`.", bool)
MIN_ROWS = Setting("min_rows", 1, "The fewest training rows that a rule may hold on.", int, 1)
