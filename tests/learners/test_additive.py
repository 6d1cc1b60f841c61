from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize
from scipy.special import logsumexp

from kb.engine.buffers import pack_mask, unpack_mask
from kb.engine.table import Examples
from kb.grammar.model import Target
from kb.learners.additive import lbfgs
from kb.learners.additive.fitter import AdditiveProblem, Priors, loss_for
from kb.learners.additive.quadratic import Quadratic, sum_products
from kb.learners.additive.reference import ReferenceTerm, reference_fit
from kb.learners.additive.selection import Selector
from kb.learners.additive.terms import Ramp, RampValues, ScoreTerm, padded_float32
from kb.learners.method import Monitor
from kb.learners.methods.scorecard.candidates import _sample
from support.tables import make_examples, make_table

PRIORS = Priors()
ROWS = 700
both_losses = pytest.mark.parametrize("kind", ["class", "amount"])


class Column(RampValues):
    def __init__(self, values):
        super().__init__(values)
        self.exact = values


def amounts(values):
    return Examples(make_table({"x": values}), Target("amount", ()), values)


def make_problem(kind="class", rows=ROWS):
    """A problem, some terms for it, and each row's weighted loss as a plain function of the scores."""
    random = np.random.default_rng(0)
    x, y = random.normal(size=(2, rows))
    gate = random.random(rows) < 0.6
    labels = np.argmax([3 * x * (y > 0), 2 * gate * y, 0 * x] + random.gumbel(size=(3, rows)), axis=0)
    x[::17] = np.nan
    examples = make_examples({"x": x.tolist(), "class": labels.tolist()}, "class")
    weights, offsets = random.uniform(0.5, 1.5, rows), random.normal(0, 0.3, (3, rows))
    first, second = (examples.target.classes.index(name) for name in "01")
    if kind == "amount":
        values = 5000 + 300 * (np.nan_to_num(x) * (y > 0) + gate * y + random.normal(size=rows))
        examples, offsets, first, second = amounts(values), 100 * offsets[:1], 0, 0
    loss = loss_for(examples, weights, offsets)
    problem = AdditiveProblem(loss.reweighted(1.0, 1.0) if kind == "amount" else loss, PRIORS)

    def slow_losses(scores):
        if kind == "class":
            scores = scores + offsets
            return weights * (logsumexp(scores, axis=0) - scores[examples.labels, np.arange(rows)])
        return weights * ((values - offsets[0] - loss.centre) / loss.scale - scores[0]) ** 2 / 2

    last = range(1, 3) if kind == "class" else range(1)
    terms = [
        ScoreTerm(
            range(first, first + 1),
            None,
            (Ramp(Column(x), 0.2, 1), Ramp(Column(y), 0, 0.5)),
            1,
            "a",
        ),
        ScoreTerm(range(second, second + 1), pack_mask(gate), (Ramp(Column(y), 0.1, 1),), 2, "b"),
        ScoreTerm(last, None, (Ramp(Column(x), -0.5, -1),), 3, "c"),
    ]
    return problem, terms, slow_losses


def slow_objective(slow_losses, intercepts, terms, parameters):
    rows, numbers = ROWS, iter(parameters)
    scores, price = np.zeros((len(intercepts), rows)), 0.0
    for term in (*intercepts, *terms):
        points, degree = (
            next(numbers),
            np.ones(rows) if term.gate is None else 1.0 * unpack_mask(term.gate, rows),
        )
        price += term.cost + (PRIORS.intercept if term in intercepts else PRIORS.points) * points**2
        for ramp in term.ramps:
            shift, stretch = next(numbers), next(numbers)
            offset = (ramp.values.exact - ramp.anchor - abs(ramp.unit) * shift) / (
                ramp.unit * np.exp(stretch)
            )
            degree *= np.nan_to_num(np.clip(0.5 + offset / 2, 0, 1))
            price += PRIORS.shift * shift**2 + PRIORS.stretch * stretch**2
        scores[list(term.outputs)] += points * degree
    return slow_losses(scores).sum() + price


def parameters_of(fit):
    return [
        number
        for term in (*fit.intercepts, *fit.terms)
        for number in (term.points, *(part for ramp in term.ramps for part in (ramp.shift, ramp.stretch)))
    ]


@both_losses
def test_the_kernel_gives_the_gradient_of_the_slow_objective(kind, monkeypatch):
    problem, terms, slow_losses = make_problem(kind)
    start = problem.start()
    fit = problem.fit(start.intercepts, [replace(term, points=1.5) for term in terms], 0)
    gradients = []

    def record(value, derivatives, vectors, state):
        gradients.append(derivatives[0] + 2 * vectors[lbfgs.RIDGE] * vectors[lbfgs.POINT])
        return lbfgs.DONE

    monkeypatch.setattr("kb.learners.additive.fitter._WORK_PER_PIECE", 1)
    monkeypatch.setattr("kb.learners.additive.fitter.advance_from_python", record)
    fit.change()
    slow = approx_fprime(parameters_of(fit), partial(slow_objective, slow_losses, fit.intercepts, fit.terms))
    assert fit.objective == pytest.approx(
        slow_objective(slow_losses, fit.intercepts, fit.terms, parameters_of(fit))
    )
    assert sorted(gradients[0]) == pytest.approx(sorted(slow), abs=0.02)


@both_losses
def test_fixed_ramps_reach_the_optimum_of_the_slow_objective(kind):
    problem, terms, slow_losses = make_problem(kind)
    terms = [replace(term, ramps=tuple(each._replace(fixed=True) for each in term.ramps)) for term in terms]
    fit = problem.start().change(terms)
    bounds = [(None, None)] * len(fit.intercepts) + [
        each for term in terms for each in [(0, None), *[(0, 0)] * 2 * len(term.ramps)]
    ]
    best = minimize(
        partial(slow_objective, slow_losses, fit.intercepts, fit.terms), np.zeros(len(bounds)), bounds=bounds
    )
    assert fit.objective == pytest.approx(best.fun, abs=0.1)
    assert problem.start().change(make_problem(kind)[1], evaluations=100).objective < best.fun - 1


@both_losses
def test_partial_changes_keep_the_objective_true(kind):
    problem, terms, slow_losses = make_problem(kind)
    fit = problem.start()
    for term in terms:
        fit = fit.change([term], refit=())
    fit = fit.change(drop=fit.terms[:1], refit=fit.terms[1:2])
    assert len(fit.terms) == 2
    assert fit.objective == pytest.approx(
        slow_objective(slow_losses, fit.intercepts, fit.terms, parameters_of(fit))
    )


@both_losses
def test_a_large_fit_is_the_same_at_any_thread_count(kind, monkeypatch):
    problem, terms, _ = make_problem(kind, 150_000)
    results = []
    for count in "13":
        monkeypatch.setenv("KB_THREADS", count)
        results.append(parameters_of(problem.start().change(terms, evaluations=6)))
    assert results[0] == results[1]


def test_sampled_gradients_stand_for_all_rows():
    problem, *_ = make_problem(rows=20_000)
    gradients, curvatures = problem.start().derivatives(range(1))[:, :20_000]
    degrees = np.random.default_rng(0).uniform(-1, 2, 20_000).clip(0, 1).astype(np.float32)
    pairs, rows = np.empty((20_000, 2)), np.empty(20_001, np.uint32)
    rows = rows[: _sample(gradients, curvatures, -1, degrees, 3000.0, 0.0, 0.5, pairs, rows)]
    assert 2900 < len(rows) <= 3000 and degrees[rows].all()
    assert pairs[rows, 1].sum() == pytest.approx(curvatures @ degrees**2, rel=0.03)
    assert pairs[rows, 0].clip(0).sum() == pytest.approx((-gradients).clip(0) @ degrees, rel=0.06)


def test_the_shortlist_has_the_candidates_that_gain_most():
    random = np.random.default_rng(0)
    degrees = random.random((100, 400))
    loss = loss_for(amounts(random.normal(size=100) @ degrees))
    problem = AdditiveProblem(loss, Priors(0, 0))
    terms = [replace(problem.term(0, each, 0, index), sign=0) for index, each in enumerate(degrees)]

    def error(*chosen):
        return np.linalg.lstsq(np.column_stack([np.ones(400), *degrees[list(chosen)]]), loss.truth[0, :400])[
            1
        ][0]

    listed = [
        term.rule for term in Quadratic(problem.start().change(terms[:3]), range(1), terms[3:]).terms[4:]
    ]
    assert listed == sorted(sorted(range(3, 100), key=partial(error, 0, 1, 2))[: len(listed)])
    assert len(listed) < 50


@pytest.mark.parametrize("deviation", [0, 0.1, 0.5])
def test_the_reference_shrinks_as_the_true_prior_would(deviation):
    random = np.random.default_rng(0)
    flags = random.random((60, 1500)) < 0.5
    values = random.normal(0, deviation, 60) @ flags + random.normal(size=1500)
    loss = loss_for(amounts(values))
    problem = AdditiveProblem(loss.reweighted(1.0, 1 / loss.scale**2), PRIORS)
    effects = [
        ReferenceTerm(ScoreTerm(range(1), pack_mask(each), rule=(), sign=0), 0, "all") for each in flags
    ]
    found = [loss.scale * term.points for term in reference_fit(problem.start(), {range(1): effects}).terms]
    centred = flags - flags.mean(axis=1, keepdims=True)
    best = np.linalg.solve(centred @ centred.T + np.eye(60) / max(deviation**2, 1e-9), centred @ values)
    assert np.std(found - best) < 0.02  # A standard error is 0.05.


@both_losses
def test_the_search_gets_the_derivatives_of_the_slow_loss(kind):
    problem, terms, slow_losses = make_problem(kind)
    fit = problem.start().change(terms)
    scores = np.array([fit.scores.of(output) for output in range(len(fit.intercepts))])
    scores = (scores - problem.loss.offsets)[:, :ROWS]
    for term in terms:
        step = 1e-3 * np.isin(np.arange(len(scores)), term.outputs)[:, None]
        below, at, above = (slow_losses(scores + sign * step) for sign in (-1, 0, 1))
        slow = np.column_stack([(below - above) / 2e-3, (below - 2 * at + above) / 1e-6])
        assert fit.derivative_pairs(term.outputs) == pytest.approx(slow, abs=1e-5)


@pytest.mark.parametrize(("precise", "error"), [(False, 1e-6), (True, 1e-7)])
@pytest.mark.parametrize("present", [1, 4, 11])
def test_products_agree_with_numpy(present, precise, error):
    random = np.random.default_rng(0)
    problem, *_ = make_problem()
    degrees, derivatives = random.random((11, ROWS)), random.random((2, ROWS))
    terms = [problem.term(0, each, 1, "a") for each in degrees]
    products = sum_products(terms, present, padded_float32(derivatives), precise)
    hessian = degrees * derivatives[1] @ degrees.T
    assert products.gradients == pytest.approx(degrees @ derivatives[0])
    assert products.curvatures == pytest.approx(hessian.diagonal())
    assert products.columns == pytest.approx(np.tril(hessian)[:, :present], rel=error)


@pytest.mark.parametrize(("centre", "unit"), [(1.7e9, 1e-3), (0, 1e-60), (-1e60, 1e55)])
def test_ramps_keep_their_digits_in_any_unit_and_beside_outliers(centre, unit):
    problem, *_ = make_problem()
    values = centre + unit * np.random.default_rng(0).normal(size=ROWS)
    values[:3] = 1e300, -1e300, np.nan
    degrees = problem.degrees(ScoreTerm(range(1), None, (Ramp(RampValues(values), centre, unit),)))
    slow = np.nan_to_num(0.5 + (values.clip(centre - unit, centre + unit) - centre) / unit / 2)
    assert degrees == pytest.approx(slow, abs=1e-3)


class FlagProposer:
    def __init__(self, flags):
        self.flags = flags

    def propose(self, fit, outputs):
        best = int(np.abs(self.flags @ fit.derivative_pairs(outputs)[:, 0]).argmax())
        return [ScoreTerm(outputs, pack_mask(self.flags[best]), cost=2, rule=best, sign=0)]


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_the_selector_finds_the_terms_of_an_amount_in_any_unit(unit):
    random = np.random.default_rng(0)
    flags = random.random((8, 2000)) < 0.4
    loss = loss_for(amounts(unit * (1000 + 30 * flags[2] - 12 * flags[5] + random.normal(size=2000))))
    fit = Selector(FlagProposer(flags), [range(1)], 10, Monitor()).run(
        AdditiveProblem(loss, PRIORS).start(), 9
    )
    points = {term.rule: term.points * loss.scale / unit for term in fit.terms}
    assert points == pytest.approx({2: 30, 5: -12}, abs=0.3)
    assert (loss.centre + loss.scale * fit.intercepts[0].points) / unit == pytest.approx(1000, abs=0.3)


def test_a_constant_amount_is_fitted_exactly():
    fit = AdditiveProblem(loss_for(amounts(np.full(50, 7.0))), PRIORS).start()
    assert (fit.problem.loss.centre, fit.intercepts[0].points, fit.loss) == (7, 0, 0)
