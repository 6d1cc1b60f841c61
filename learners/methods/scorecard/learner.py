"""Learns a scorecard: sample the rows, draft, regularise, grow, finish and write."""

from __future__ import annotations

import numpy as np

from kb.engine.table import Array, Examples, Floats
from kb.grammar.messages import Note
from kb.grammar.model import RuleSet
from kb.learners.additive.fitter import AdditiveProblem
from kb.learners.additive.growth import Growth
from kb.learners.additive.losses import loss_for
from kb.learners.additive.regularisation import TYPICAL_OVERLAP, class_overlap, regularisation
from kb.learners.additive.stage import score_stage
from kb.learners.method import Monitor, Options
from kb.learners.methods.scorecard.finishing import centre_thresholds, finish, written_tests
from kb.learners.methods.scorecard.proposer import ScorecardProposer
from kb.learners.search.bins import Binned
from kb.learners.shared.carrying import kept_scores
from kb.learners.shared.costs import row_weights
from kb.learners.shared.sampling import weighted_sample

_THOROUGH_ROWS, _THOROUGH_WORK = 5000, 400_000
"""On a larger table the first good rule is reliable, and comparing many would be slow."""
_COLUMNS_PER_CLASS = 10
"""The work is rows × columns, where each class counts as this many columns."""
_DRAFT_SHARE = 0.05
"""The draft ends when no rule saves this share of a class's part of the loss."""
_MOST_RULES = 1000
_MOST_SCORES = 20_000_000
"""Rows × classes: the fitter holds a few arrays of this size."""


def learn(examples: Examples, options: Options, monitor: Monitor) -> RuleSet:
    examples, weights = _training_rows(examples, options, monitor)
    rows, penalty = examples.row_count, float(options.settings["penalty"])
    loss = loss_for(examples, weights, kept_scores(options.given, examples))
    binned = Binned(
        examples.table,
        None,
        bool(options.settings["negations"]),
        int(options.settings["min_rows"]),
        neutral=True,
    )
    spans, thorough = _allowed_tests(examples, binned), _is_small(examples)

    # A short draft under typical regularisation measures how much the classes overlap.
    prices, priors = regularisation(rows, TYPICAL_OVERLAP, penalty, options.crisp)
    proposer = ScorecardProposer(binned, spans, prices, options, thorough)
    growth = Growth(proposer, list(spans), options.max_rules or _MOST_RULES, monitor, thorough)
    draft = growth.extend(AdditiveProblem(loss, priors).start(), _DRAFT_SHARE)

    proposer.prices, priors = regularisation(rows, class_overlap(draft), penalty, options.crisp)
    repriced = [proposer.rebuilt(term, term.rule, term.ramps) for term in draft.terms]
    fit = growth.run(AdditiveProblem(loss, priors).fit(draft.intercepts, repriced, evaluations=10))

    fit = finish(centre_thresholds(fit, proposer) if options.crisp else fit, proposer)
    fit = growth.prune(fit)
    stage = score_stage(fit, examples.target.classes, lambda term: binned.condition(written_tests(term)), 1)
    return RuleSet(stages=(stage,))


def _training_rows(examples: Examples, options: Options, monitor: Monitor) -> tuple[Examples, Floats]:
    """The rows to learn from, sampled if there are too many, and their weights."""
    weights = row_weights(examples, options.balanced)
    most_rows = min(int(options.settings["sample"]), _MOST_SCORES // examples.class_count)
    if examples.row_count > most_rows:
        text = f"Learned from a stratified sample of {most_rows:,} of the {examples.row_count:,} rows."
        monitor.note(Note("sampled", text))
        examples, weights = weighted_sample(examples, weights, most_rows, options.seed)
    # With each class together, a rule is idle in most runs of rows, and the fitter skips those.
    by_class = np.argsort(examples.labels, kind="stable")
    return examples.take(by_class), weights[by_class]


def _is_small(examples: Examples) -> bool:
    breadth = len(examples.table.columns) + _COLUMNS_PER_CLASS * examples.class_count
    return examples.row_count <= _THOROUGH_ROWS and examples.row_count * breadth <= _THOROUGH_WORK


def _allowed_tests(examples: Examples, binned: Binned) -> dict[range, Array]:
    """The runs of classes that a rule may speak for, each with the tests that it may use.

    Under declared directions, good values speak for every class from some class up and bad values for every
    class below one. Then a better value can never lower the decision.
    """
    count = examples.class_count
    single = [range(own, own + 1) for own in np.flatnonzero(examples.class_sizes()).tolist()]
    if not examples.is_directed:
        return dict.fromkeys(single, binned.any_side)
    spans = dict.fromkeys(single, binned.sides_towards(None))
    for boundary in range(1, count):
        spans[range(boundary, count)] = binned.sides_towards(True, examples.target)
        spans[range(boundary)] = binned.sides_towards(False, examples.target)
    return {classes: tests for classes, tests in spans.items() if tests.any()}
