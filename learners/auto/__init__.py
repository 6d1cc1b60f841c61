"""Chooses a method by validation."""

from kb.learners.method import Method

METHODS = (
    Method(
        "auto",
        "Tries several methods, and takes the smallest model within one standard error of the best.",
        "kb.learners.auto.choice",
        delegates=True,
    ),
)
