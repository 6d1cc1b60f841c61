"""States the confidence of a rule, and the risk that it leaves."""

import math

from kb.grammar.model import Rule
from kb.grammar.words import print_number

_PRIOR_ROWS = 2
_MOST_DECIMALS = 5


def estimated_confidence(right: float, rows: float, share: float) -> float:
    """Laplace's estimate of a rule's confidence. The prior is the class's `share` of rows, or at least 0.5.

    A prior of 0.5 would overstate the risk of a rare class in every small group of rows.
    """
    return rounded_confidence((right + _PRIOR_ROWS * max(share, 0.5)) / (rows + _PRIOR_ROWS), share)


def rounded_confidence(chance: float, share: float) -> float:
    """The chance to two decimals, or more where it or the other classes are very rare. It is never 0 or 1."""
    rarest = max(min(1 - share, chance), 1e-9)
    decimals = min(max(math.ceil(-math.log10(rarest)) + 1, 2), _MOST_DECIMALS)
    least = 10.0**-decimals
    return round(float(min(max(chance, least), 1 - least)), decimals)


def risk_reason(rule: Rule, classes: tuple[str, ...]) -> str | None:
    """What the rule's confidence leaves for the other of two classes, such as "30% chance of bad"."""
    if len(classes) != 2 or rule.confidence is None:
        return None
    other = classes[rule.conclusion == classes[0]]
    return f"{print_number(round(100 * (1 - rule.confidence), _MOST_DECIMALS))}% chance of {other}"
