"""Learns a scorecard."""

from __future__ import annotations

import numpy as np

from kb.engine.table import Array, Examples
from kb.grammar.model import RuleSet
from kb.learners.additive.fitter import Additive
from kb.learners.additive.growth import Growth
from kb.learners.additive.regularisation import USUAL_NOISE, noise_of, restraint
from kb.learners.additive.stage import score_stage
from kb.learners.method import Monitor, Options
from kb.learners.methods.scorecard.finishing import centre_thresholds, finish, written_tests
from kb.learners.methods.scorecard.proposer import ConjunctionProposer
from kb.learners.search.bins import Binned
from kb.learners.shared.carrying import kept_scores
from kb.learners.shared.costs import row_weights
from kb.learners.shared.sampling import weighted_sample

_THOROUGH_ROWS, _THOROUGH_WORK = 5000, 400_000
"""On a larger table the first good rule is reliable, and comparing many would be slow."""
_DRAFT_SHARE = 0.05
_MOST_RULES = 1000
_MOST_SCORES = 20_000_000
"""Rows × classes: the fitter holds a few arrays of this size."""


def learn(examples: Examples, options: Options, monitor: Monitor) -> RuleSet:
    weights = row_weights(examples, options.balanced)
    most_rows = min(int(options.settings["sample"]), _MOST_SCORES // examples.class_count)
    if examples.row_count > most_rows:
        monitor.note(f"Learned from a stratified sample of {most_rows:,} of the {examples.row_count:,} rows.")
        examples, weights = weighted_sample(examples, weights, most_rows, options.seed)
    # With each class together, a rule is idle in most runs of rows, and the fitter skips those.
    by_class = np.argsort(examples.labels, kind="stable")
    examples, weights = examples.take(by_class), weights[by_class]
    binned = Binned(examples.table)
    breadth = len(examples.table.columns) + 10 * examples.class_count
    thorough = examples.row_count <= _THOROUGH_ROWS and examples.row_count * breadth <= _THOROUGH_WORK
    sides = _sides(examples, binned)
    penalty, offsets = float(options.settings["penalty"]), kept_scores(options.given, examples)
    prices, priors = restraint(examples.row_count, USUAL_NOISE, penalty, options.crisp)
    proposer = ConjunctionProposer(binned, sides, prices, options, thorough)
    growth = Growth(proposer, list(sides), options.max_rules or _MOST_RULES, monitor, thorough)
    draft = growth.extend(Additive(examples, priors, weights, offsets).start(), _DRAFT_SHARE)
    proposer.prices, priors = restraint(examples.row_count, noise_of(draft), penalty, options.crisp)
    terms = [proposer.rebuilt(term, term.rule, term.ramps) for term in draft.terms]
    fit = growth.run(Additive(examples, priors, weights, offsets).fit(draft.biases, terms, 10))
    fit = finish(centre_thresholds(fit, proposer) if options.crisp else fit, proposer)
    stage = score_stage(fit, examples.target.classes, lambda term: binned.condition(written_tests(term)), 1)
    return RuleSet(stages=(stage,))


def _sides(examples: Examples, binned: Binned) -> dict[range, Array]:
    """The runs of classes that a rule may speak for, each with the tests that it may use.

    Under declared directions, good values speak for every class from some class up and bad values for every
    class below one. Then a better value can never lower the decision.
    """
    count = examples.class_count
    single = [range(own, own + 1) for own in np.flatnonzero(examples.class_sizes()).tolist()]
    if not examples.is_directed:
        return dict.fromkeys(single, binned.any_side)
    sides = dict.fromkeys(single, binned.sides_towards(None))
    for boundary in range(1, count):
        sides[range(boundary, count)] = binned.sides_towards(better=True)
        sides[range(boundary)] = binned.sides_towards(better=False)
    return {classes: tests for classes, tests in sides.items() if tests.any()}
