"""What each policy is like. Code asks this table, and never compares a policy's name.

How a policy decides is written once too, in `kb.grammar.graph.stages`.
"""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Traits:
    title: str
    """A heading for a stage with this policy."""
    summary: str
    """How it decides, in a few words."""
    description: str
    """How it decides, in sentences. For `bounds`, the stage's `around` class must be added at the end."""
    concludes: Literal["class", "points", "factor", "bound"] = "class"
    """What its rules end with."""
    graded: bool = False
    """Whether a rule counts by its degree, and not only where it holds."""
    in_order: bool = False
    """Whether a rule sees only the rows that the rules above it left."""
    one_rule_decides: bool = False
    """Whether one rule that holds decides alone, so that the stage can stand in front of any other."""
    compares_gaps: bool = False
    """Whether rules are told apart by how near a row is to them, and then by their order."""
    needs_gaps: bool = False
    """Whether every rule must have a gap."""
    uses_confidence: bool = True
    """Whether a rule's stated confidence affects the result."""
    always_decides: bool = False
    gives_classes: bool = True
    gives_amounts: bool = False
    """Whether it can decide a numeric target."""
    gives_several: bool = False
    """Whether it can decide several targets at once, since each result comes from one rule."""
    forbids_overlap: bool = False
    """Whether it promises that no two rules hold for one row."""
    lists_classes: bool = False
    """Whether the decision is several classes."""
    totals: str | None = None
    """What explanations call each class's total, if the policy keeps totals."""
    repeat_effect: str | None = None
    """What happens when a rule is written twice, if that changes anything."""
    by_default: str | None = None
    """What explanations say when the stage decides, but no rule did anything for the decision."""

    @property
    def accumulates(self) -> bool:
        """Whether every rule has a part in one total, as far as it holds: a sum or a product."""
        return self.concludes in ("points", "factor")


POLICIES = {
    "first": Traits(
        "First match",
        "the first rule that holds decides",
        "Read from the top. The first rule that holds decides.",
        in_order=True,
        one_rule_decides=True,
        gives_amounts=True,
        gives_several=True,
    ),
    "unique": Traits(
        "Only match",
        "the one rule that holds decides",
        "No two rules overlap, so their order does not matter. The rule that holds decides.",
        in_order=True,
        one_rule_decides=True,
        gives_amounts=True,
        gives_several=True,
        forbids_overlap=True,
    ),
    "all": Traits(
        "All matches",
        "every rule that holds gives its class",
        "The decision lists the classes of all the rules that hold, in their order.",
        uses_confidence=False,
        gives_several=True,
        lists_classes=True,
    ),
    "score": Traits(
        "Points",
        "rules add points; the highest total wins",
        "Each rule adds its points to a class, as far as it holds. The highest total wins.",
        concludes="points",
        graded=True,
        uses_confidence=False,
        gives_amounts=True,
        totals="Points",
        repeat_effect="their points add up",
        by_default="No rule counts for this decision; too little counts against it",
    ),
    "product": Traits(
        "Factors",
        "the result is the product of the factors",
        "Each rule multiplies the result by its factor. A rule that holds in part gives its factor to the "
        "power of its degree.",
        concludes="factor",
        graded=True,
        uses_confidence=False,
        gives_classes=False,
        gives_amounts=True,
        totals="Product",
        repeat_effect="its factor counts twice",
        by_default="No rule gives a factor",
    ),
    "strongest": Traits(
        "Best fit",
        "the rule that fits best decides",
        "The rule that fits the case best, weighed by its confidence, decides.",
        graded=True,
        totals="Strength",
    ),
    "vote": Traits(
        "Votes",
        "each rule that holds is one vote",
        "Each rule that holds is one vote. The class with most votes wins.",
        compares_gaps=True,
        uses_confidence=False,
        totals="Votes",
        repeat_effect="it votes twice",
    ),
    "nearest": Traits(
        "Nearest",
        "the nearest rule that holds decides",
        "Of the rules that hold, the one nearest to the case decides.",
        one_rule_decides=True,
        compares_gaps=True,
        needs_gaps=True,
    ),
    "bounds": Traits(
        "Bounds",
        "rules set a floor and a ceiling",
        "Rules that hold set a floor and a ceiling. The decision is the middle of those two and",
        concludes="bound",
        always_decides=True,
        by_default="No rule sets a bound at this class, which is where the stage starts from",
    ),
}
