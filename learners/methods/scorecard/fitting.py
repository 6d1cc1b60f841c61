"""Fits a scorecard under any loss: discover rules, fit a reference model, and select rules close to it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from kb.engine.table import Examples, Floats
from kb.learners.additive.fitter import AdditiveProblem, Fit, Priors
from kb.learners.additive.losses import Loss
from kb.learners.additive.reference import reference_fit
from kb.learners.additive.regularisation import Regulariser, effective_weights
from kb.learners.additive.selection import Selector, is_large
from kb.learners.method import Monitor, Options
from kb.learners.methods.scorecard.candidates import Candidates
from kb.learners.methods.scorecard.effects import reference_effects
from kb.learners.methods.scorecard.finishing import finished, sharpened, with_every_code, without_twins
from kb.learners.methods.scorecard.terms import ScorecardTerms
from kb.learners.rows.costs import row_weights
from kb.learners.rows.outliers import HANDFUL, dominant, most_outliers
from kb.learners.rows.sampling import sampled_if_long
from kb.learners.search.bins import Binned
from kb.learners.search.conjunctions import search_depth

MOST_RULES = 1000
_MAIN_ROUNDS, _MOST_ROUNDS = 2, 15
"""The first rounds offer only single tests, since a greedy conjunction often stands in for two of those."""
_PROJECTION_ROUNDS = 3
_CLEAN = 0.15
"""A large table has no need of a reference model if the rules leave less than this share of the loss."""
_FINAL_PASSES = 20
_MOST_SCORES = 20_000_000
"""Rows × classes: the fitter holds a few arrays of this size."""


def fitted_scorecard(loss: Loss, terms: ScorecardTerms, options: Options, monitor: Monitor) -> Fit:
    """The finished model, whose points are still to be rounded."""
    max_rules, spans = options.max_rules or MOST_RULES, list(terms.sides)
    candidates = Candidates(terms, options.seed)
    selector = Selector(candidates, spans, max_rules, monitor)
    start = AdditiveProblem(loss, Priors()).start()
    columns = sum(
        view.size + int(blanks) > 1
        for view, blanks in zip(terms.binned.views, terms.binned.has_missing, strict=True)
    )
    regulariser = Regulariser(start, columns, len(spans), float(options.settings["penalty"]))

    def calibrated(fit: Fit, robust: bool = True) -> Fit:
        own = loss.calibrated(fit.scores, 1 + sum(len(term.rule) for term in fit.terms), robust)
        return (
            fit if own is loss else AdditiveProblem(own, fit.problem.priors).fit(fit.intercepts, fit.terms, 0)
        )

    def repriced(fit: Fit) -> Fit:
        fit = calibrated(fit)
        terms.prices, priors = regulariser.against_noise(fit)
        return _under(fit, fit.problem.loss, priors, terms)

    fit = selector.run(start, _MAIN_ROUNDS, repriced)
    candidates.depth = search_depth(options.max_conditions)
    fit = selector.run(fit, _MOST_ROUNDS, repriced)
    fit = calibrated(sharpened(fit, terms), robust=False)

    if not is_large(fit) or regulariser.unexplained(fit) > _CLEAN:
        reference = reference_fit(fit, {span: reference_effects(fit, span, terms) for span in spans})
        terms.prices, priors = regulariser.against_reference(fit)
        candidates.depth = 1
        fit = _under(fit, fit.problem.loss.expecting(reference.scores), priors, terms)
        fit = selector.run(fit.change(evaluations=_FINAL_PASSES // 2), _PROJECTION_ROUNDS)
    fit = with_every_code(without_twins(fit, terms).change(evaluations=_FINAL_PASSES), terms, max_rules)
    return finished(fit, terms).change(evaluations=_FINAL_PASSES)


def _under(fit: Fit, loss: Loss, priors: Priors, terms: ScorecardTerms) -> Fit:
    """The same model under another objective, at the current prices."""
    terms.used = {test.column for term in fit.terms for test in term.rule}
    terms.ridge, priors = priors.points, priors._replace(points=0.0)
    repriced = [terms.term(term.outputs, term.rule, term.ramps, term.points) for term in fit.terms]
    return AdditiveProblem(loss, priors).fit(fit.intercepts, repriced, 0)


def training_rows(examples: Examples, options: Options, monitor: Monitor) -> tuple[Examples, Floats]:
    """The rows to learn from, sampled if there are too many, and their weights."""
    weights = row_weights(_without_heavy_rows(examples), options.balanced)
    most_rows = min(int(options.settings["sample"]), _MOST_SCORES // (examples.class_count or 1))
    examples, weights = sampled_if_long(examples, weights, most_rows, options.seed, monitor)
    # With each class together, a rule has no gradient in most runs of rows, and the fitter skips those.
    by_class = np.argsort(examples.labels, kind="stable")
    return examples.take(by_class), effective_weights(_without_outliers(examples, weights), weights)[by_class]


def binned_for(examples: Examples, options: Options, neutral: bool = True) -> Binned:
    settings = options.settings
    return Binned(examples.table, None, bool(settings["negations"]), int(settings["min_rows"]), neutral, True)


def _without_heavy_rows(examples: Examples) -> Examples:
    """Trims the weights of a handful of rows that outweigh the rest, since those could then show nothing."""
    if (weights := examples.weights) is None or len(weights) <= HANDFUL**2:
        return examples
    is_heavy = dominant(weights, np.ones(len(weights)), HANDFUL)
    return replace(examples, weights=weights.clip(max=weights[~is_heavy].max()))


def _without_outliers(examples: Examples, weights: Floats) -> Examples:
    """The examples with the median for any dominant amount, which alone would set the effective weights."""
    if examples.target.kind != "amount" or weights.min() == weights.max():
        return examples
    amounts, median = examples.labels, np.median(examples.labels)
    marked = dominant(amounts - median, weights, most_outliers(amounts))
    return replace(examples, labels=np.where(marked, median, amounts))
