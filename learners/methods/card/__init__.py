"""A points card that a person adds up by hand."""

from kb.learners.method import Method, Setting
from kb.learners.search import PENALTY

AUTO = "auto"
LENDERS_SCALE = {"base": 600.0, "odds": 50.0, "double": 20.0}
"""Once one of these settings is given, the others default to these values."""

METHODS = (
    Method(
        "card",
        "Whole points for bands of single attributes, to add up by hand. For two classes.",
        "kb.learners.methods.card.learner",
        (
            Setting("base", AUTO, "The total at which the odds are `odds`.", float, 0, 1e6, (AUTO,)),
            Setting("odds", AUTO, "The odds at `base` points.", float, 0.001, 1e6, (AUTO,)),
            Setting("double", AUTO, "The points that double the odds.", float, 0.1, 1e4, (AUTO,)),
            Setting(
                "points_for",
                AUTO,
                "The class that gets the points: by default the rarer, or on a lender's scale the commoner.",
                words=(AUTO, "rarer", "commoner"),
            ),
            PENALTY,
            Setting("sample", 100_000, "Past this many rows, learn from a stratified sample.", int, 100),
        ),
        frozenset({"max_rules", "max_conditions", "crisp", "balanced"}),
        refuses=frozenset({"many classes"}),
        reads_dates=True,
    ),
)
