"""The kinds of outcome, and the measures of how good predictions are.

A kind is one module with a subclass of `OutcomeKind`, imported here. A measure is an entry in its kind's
table. numpy is imported only where rows are counted, so that stored results are quick to show.
"""

from kb.engine.outcomes.amounts import amount_text as amount_text
from kb.engine.outcomes.classes import auc_text
from kb.engine.outcomes.classes import gives_chances as gives_chances
from kb.engine.outcomes.kind import KINDS
from kb.engine.outcomes.kind import OutcomeKind as OutcomeKind
from kb.engine.outcomes.kind import Predictions as Predictions
from kb.engine.outcomes.kind import kind_of as kind_of
from kb.engine.outcomes.summaries import AmountSummary as AmountSummary
from kb.engine.outcomes.summaries import Confusion as Confusion
from kb.wording import percent

MEASURES = {name: each for kind in (KINDS["class"], *KINDS.values()) for name, each in kind.measures.items()}
"""The measures of every kind, with those of classes first."""


def judging_measure(*sides: Predictions) -> str:
    """The measure by which these models are judged. Give them all the same costs."""
    return sides[0].kind.judging_measure(sides)


def score_text(measure: str, score: float | None) -> str:
    """A score as a cell of a table."""
    if score is None or MEASURES[measure].is_share:
        return percent(score)
    if MEASURES[measure].has_units:
        return amount_text(score)
    return f"{score:,.1f}" if measure == "cost" else f"{score:.3f}"


def print_score(measure: str, score: float) -> str:
    """A score in enough digits to tell two models apart."""
    if MEASURES[measure].is_share or MEASURES[measure].has_units:
        return score_text(measure, score)
    if measure == "cost":
        return f"{round(score, 2):,.10g}"
    return auc_text(score) if measure == "auc" else f"{score:.4f}"
