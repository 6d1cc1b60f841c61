"""Chooses a method by validation."""

from kb.learners.method import Method

METHODS = (
    Method(
        "auto",
        "Tries several methods, and takes the smallest good model that clearly beats the default, if any.",
        "kb.learners.methods.auto.choice",
        delegates=True,
        learns_amounts=True,
    ),
)
