"""Double-neighbourhood covers (Huang, Chen and Weng): balls round training rows."""

from kb.learners.method import Method, Setting
from kb.learners.pairwise import COMPACT_OPTIONS, MAX_ROWS, UNDIRECTED_AND_UNWEIGHTED

METHODS = (
    Method(
        "neighborhood",
        "Double-neighbourhood cover, as published: certain and likely balls round training rows",
        "kb.learners.methods.neighborhood.published",
        (
            Setting(
                "epsilon",
                "auto",
                "Numbers agree within this share of their range. Auto tries 0.05, 0.1, ..., 0.3.",
                float,
                high=1,
                words=("auto",),
            ),
            Setting("impurity", 0.05, "The share of other classes in an upper ball (r).", float, high=0.5),
            Setting("margin", 0.0001, "What is taken off each lower radius.", float, 1e-9, 1),
            Setting("folds", 3, "The folds that choose epsilon.", int, 2, 20),
            MAX_ROWS,
        ),
        refuses=UNDIRECTED_AND_UNWEIGHTED,
        reads_lets=False,
    ),
    Method(
        "neighborhood-compact",
        "An ordered list of checklists: at least M of these N tests",
        "kb.learners.methods.neighborhood.compact",
        (Setting("centres", 20, "The rows tried as the centre of each rule.", int, 1, 1_000), MAX_ROWS),
        COMPACT_OPTIONS,
        refuses=UNDIRECTED_AND_UNWEIGHTED,
        reads_lets=False,
    ),
)
