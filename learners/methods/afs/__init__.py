"""AFS concept aggregation (Feng, Liu and Liu): rules made of low, medium and high."""

from kb.learners.method import Method, Setting
from kb.learners.pairwise import COMPACT_OPTIONS, MAX_ROWS, UNDIRECTED, UNDIRECTED_AND_UNWEIGHTED

METHODS = (
    Method(
        "afs",
        "AFS concept aggregation, as published: a few rules that rank a row among the training rows",
        "kb.learners.methods.afs.published",
        (
            Setting("targets", 3, "The concepts that each round builds on (the paper's L).", int, 1, 20),
            Setting("spares", 2, "Further candidates to combine them with (the paper's T).", int, high=20),
            Setting("length", 5, "The rounds of aggregation.", int, high=10),
            MAX_ROWS,
        ),
        refuses=UNDIRECTED_AND_UNWEIGHTED,
        reads_lets=False,
    ),
    Method(
        "afs-compact",
        "A few rules of low, medium and high that add points",
        "kb.learners.methods.afs.compact",
        (
            Setting("targets", 3, "The conjunctions that each round builds on.", int, 1, 20),
            Setting("knots", 5, "The quantiles that shape each term.", int, 2, 33),
            MAX_ROWS,
        ),
        COMPACT_OPTIONS,
        refuses=UNDIRECTED,
        reads_lets=False,
    ),
)
