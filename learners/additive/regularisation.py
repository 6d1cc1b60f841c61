"""How hard a scorecard is held back, given the size of the table and how noisy its classes are."""

from __future__ import annotations

from typing import NamedTuple

from kb.learners.additive.fitter import Fit, Priors

USUAL_NOISE = 0.07


class Prices(NamedTuple):
    """The loss that a rule's first condition, and each further one, must save."""

    first: float
    further: float

    def of(self, conditions: float) -> float:
        return self.first + self.further * (conditions - 1)


def noise_of(fit: Fit) -> float:
    """With two classes, the mean of chance × (1 - chance): 0 when all is certain, 0.25 at most.

    It counts for less with more classes, since it takes long rules to tell one class from many.
    """
    chances = (fit.chance(bias.classes) for bias in fit.biases)
    return sum(float((chance * (1 - chance)).mean()) for chance in chances) * 2 / len(fit.biases) ** 2


def restraint(rows: int, noise: float, penalty: float = 1, crisp: bool = False) -> tuple[Prices, Priors]:
    """Where classes overlap, a search finds long rules that fit by luck, so they cost more and points shrink.

    Prices rise with the rows, or a large table would fill pages with true but trifling rules.
    """
    size = max(1, rows / 500)
    trifle = 0.0013 * noise * rows
    first = max(1.3 * size**0.3, trifle)
    further = max(1.75 * size**0.22, min(1.75 + 170 * noise**2, 7), trifle)
    ridge = min(0.08 / size**0.5 + 45 * noise**2, 2)
    if crisp:  # Many small steps would imitate a ramp, each fitted to the rows at its edge.
        first, further, ridge = 1.65 * first, 1.1 * further, 2 * ridge
    return Prices(penalty * first, penalty * further), Priors(points=ridge)
