"""How hard a scorecard is held back, given the size of the table and how noisy its classes are."""

from __future__ import annotations

from typing import NamedTuple

from kb.learners.additive import Fit, Priors

USUAL_NOISE = 0.07
CPOW = 1
FIRST = 1.1
F0 = 1.7
F1 = 170
FCAP = 4.0
POW = 0.22
FPOW = 0.3
R0 = 0.1
R1 = 45
RCAP = 1.0
RPOW = 0.5
SHIFT = 0.1
STRETCH = 0.5


class Prices(NamedTuple):
    """The loss that a rule's first condition, and each further one, must save."""

    first: float
    further: float

    def of(self, conditions: float) -> float:
        return self.first + self.further * (conditions - 1)


def noise_of(fit: Fit) -> float:
    """The mean of chance × (1 - chance) over rows and classes: 0 when all is certain, 0.25 at most."""
    chances = (fit.chance(bias.classes) for bias in fit.biases)
    return (
        sum(float((chance * (1 - chance)).mean()) for chance in chances)
        / len(fit.biases)
        * (2 / len(fit.biases)) ** CPOW
    )


def restraint(rows: int, noise: float, penalty: float) -> tuple[Prices, Priors]:
    """Where classes overlap, a search finds long rules that fit by luck, so they cost more and points shrink."""
    size = max(1, rows / 500)
    further = max(F0 * size**POW, min(F0 + F1 * noise**2, FCAP))
    ridge = min(R0 * size**-RPOW + R1 * noise**2, RCAP)
    return Prices(penalty * FIRST * size**FPOW, penalty * further), Priors(ridge, 0.02, SHIFT, STRETCH)
