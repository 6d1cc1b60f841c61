"""The reference model: many smooth terms, each shrunk as far as the evidence says.

It predicts well but cannot be read. Rules that come close to its predictions inherit its shrinkage, and have
no noise to overfit. This is projection predictive selection (Piironen, Paasiniemi and Vehtari, 2020).
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kb.engine.jit import kernel
from kb.engine.table import Array, Floats
from kb.learners.additive.fitter import AdditiveProblem, Fit, Priors
from kb.learners.additive.quadratic import Quadratic, sweep
from kb.learners.additive.terms import ScoreTerm

RULES, SLOPES, BENDS, UNUSED = range(4)
"""The kinds of effect, in the order in which they are listed. The last are on columns that no rule tests."""

_FIRST_VARIANCE = 0.1
"""The prior variance of an effect, before any evidence."""
_PRIOR_EFFECTS = 2.0
"""A group's variance is drawn towards that of its kind, as if it had this many more effects."""
_LEAST_EVIDENCE = 0.01, 0.5
"""The sum of squares and the count that a kind's variance starts from, which keep it defined."""
_LEAST_LOG_FACTOR = 2.0
"""The `UNUSED` effects are left out unless their Bayes factor has this log, so that pure noise gives none."""
_BARRED = 1e30
_EVIDENCE_STEPS, _PASSES = 3, 6


class ReferenceTerm(NamedTuple):
    """A term of the reference, whose points are about `scale` × a normal draw.

    The effects of a `group` share their variance, and the groups of a `kind` have similar ones. A term that
    has a `ridge` of its own keeps it.
    """

    term: ScoreTerm
    kind: int
    group: Hashable
    scale: float = 1.0


def reference_fit(fit: Fit, effects: Mapping[range, Sequence[ReferenceTerm]]) -> Fit:
    """The fit of each span's effects, in place of the terms of `fit`. They should start near its scores."""
    terms = [each.term for own in effects.values() for each in own]
    fit = AdditiveProblem(fit.problem.loss, Priors(points=0.0)).fit(fit.intercepts, terms, 0)
    least = _LEAST_LOG_FACTOR + math.log(max(len(effects), 1))
    for span, own in effects.items():
        quadratic, prior = Quadratic(fit, span, ()), _Prior(own)
        evidence, is_unused = np.empty(len(own) + 1), np.array([each.kind == UNUSED for each in own], bool)
        for step in range(_EVIDENCE_STEPS + 1):
            ridges = prior.ridges
            if step == _EVIDENCE_STEPS and evidence[1:][is_unused].sum() < least:
                ridges = np.where(is_unused, _BARRED, ridges)
            penalties = np.append(fit.problem.priors.intercept, ridges)
            matrix = quadratic.matrix(penalties)
            _solve(matrix, penalties, evidence)
            prior.update(matrix[1:-1, -1], -matrix.diagonal()[1:-1])
        pairs = zip(quadratic.present, ridges.tolist(), strict=True)
        shrunk = [replace(term, ridge=ridge) for term, ridge in pairs]
        kept = np.flatnonzero(penalties < _BARRED)
        terms = [quadratic.terms[0], *shrunk]
        fit = quadratic.fitted([terms[place] for place in kept], matrix[kept, -1], _PASSES)
    return fit


class _Prior:
    """The normal prior of some effects, as an L2 penalty on each, tuned by MacKay's evidence updates."""

    def __init__(self, effects: Sequence[ReferenceTerm]) -> None:
        numbers: dict[tuple[int, Hashable], int] = {}
        groups = [numbers.setdefault((each.kind, each.group), len(numbers)) for each in effects]
        self._groups: Array = np.array(groups, np.intp)
        self._kinds = np.array([kind for kind, _ in numbers], np.intp)
        self._scales = np.array([each.scale for each in effects])
        self._given = np.array([each.term.ridge for each in effects])
        self._set_variances(_FIRST_VARIANCE)

    def update(self, points: Floats, variances: Floats) -> None:
        """Takes in the posterior means and variances under the present penalties."""
        squares = np.bincount(self._groups, (points / self._scales) ** 2)
        determined = np.bincount(self._groups, (1 - 2 * self.ridges * variances).clip(0, 1))
        own = np.empty(len(squares))
        for kind in np.unique(self._kinds):
            alike = self._kinds == kind
            common = (squares[alike].sum() + _LEAST_EVIDENCE[0]) / (
                determined[alike].sum() + _LEAST_EVIDENCE[1]
            )
            for _ in range(2):  # The geometric mean keeps one large effect from loosening all the others.
                own[alike] = (squares[alike] + _PRIOR_EFFECTS * common) / (determined[alike] + _PRIOR_EFFECTS)
                common = np.exp(np.log(own[alike]).mean())
        self._set_variances(own[self._groups])

    def _set_variances(self, variances: Floats | float) -> None:
        self.ridges = np.where(self._given > 0, self._given, 0.5 / (self._scales**2 * variances))


@kernel
def _solve(matrix: Floats, ridges: Floats, evidence: Floats) -> None:
    """Sweeps in every effect, and notes what each adds to the log marginal likelihood, given those before."""
    for pivot in range(len(ridges)):
        pull, precision = matrix[pivot, len(ridges)], matrix[pivot, pivot]
        evidence[pivot] = (pull * pull / precision - math.log(precision / (2 * ridges[pivot]))) / 2
        sweep(matrix, pivot)
