"""The search for conjunctions of tests, over binned columns."""

from kb.learners.method import Setting

PENALTY = Setting(
    "penalty", 1.0, "What a condition must earn, against the usual; more gives fewer rules.", float
)
