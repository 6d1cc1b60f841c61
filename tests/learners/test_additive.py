from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy.optimize import approx_fprime, minimize
from scipy.special import logsumexp

from kb.engine.buffers import pack_mask, pad_rows, unpack_mask
from kb.learners.additive.fitter import Additive, Priors, Ramp, Term
from kb.learners.methods.scorecard.gradients import gradient_samples
from support.tables import make_examples

PRIORS = Priors()


def make_problem(rows=700):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(2, rows))
    gate = random.random(rows) < 0.6
    labels = np.argmax([3 * x * (y > 0), 2 * gate * y, 0 * x] + random.gumbel(size=(3, rows)), axis=0)
    x[::17] = np.nan
    examples = make_examples({"x": x.tolist(), "class": labels.tolist()}, "class")
    problem = Additive(examples, PRIORS, random.uniform(0.5, 1.5, rows), random.normal(0, 0.3, (3, rows)))
    first, second = (examples.target.classes.index(name) for name in "01")
    terms = [
        Term(
            range(first, first + 1),
            problem.all_rows,
            (Ramp(pad_rows(x), 0.2, 1), Ramp(pad_rows(y), 0, 0.5)),
            1,
            "a",
        ),
        Term(range(second, second + 1), pack_mask(gate), (Ramp(pad_rows(y), 0.1, 1),), 2, "b"),
        Term(range(1, 3), problem.all_rows, (Ramp(pad_rows(x), -0.5, -1),), 3, "c"),
    ]
    return problem, terms


def slow_objective(problem, biases, terms, parameters):
    rows, numbers = problem.row_count, iter(parameters)
    scores, price = problem.offsets[:, :rows].copy(), 0.0
    for term in (*biases, *terms):
        points, degree = next(numbers), unpack_mask(term.gate, rows).astype(float)
        price += term.cost + (PRIORS.bias if term in biases else PRIORS.points) * points**2
        for ramp in term.ramps:
            shift, stretch = next(numbers), next(numbers)
            offset = (ramp.values[:rows] - ramp.anchor - abs(ramp.unit) * shift) / (
                ramp.unit * np.exp(stretch)
            )
            degree *= np.nan_to_num(np.clip(0.5 + offset / 2, 0, 1))
            price += PRIORS.shift * shift**2 + PRIORS.stretch * stretch**2
        scores[list(term.classes)] += points * degree
    losses = logsumexp(scores, axis=0) - scores[problem.labels, np.arange(rows)]
    return losses @ problem.weights[:rows] + price


def parameters_of(fit):
    return [
        number
        for term in (*fit.biases, *fit.terms)
        for number in (term.points, *(part for ramp in term.ramps for part in (ramp.shift, ramp.stretch)))
    ]


def test_the_kernel_gives_the_gradient_of_the_slow_objective(monkeypatch):
    problem, terms = make_problem()
    start = problem.start()
    fit = problem.fit(start.biases, [replace(term, points=1.5) for term in terms], 0)
    gradients = []

    def record(evaluate, point, derivatives, limits, *_):
        value = evaluate(1)
        gradients.append(derivatives[0] + 2 * limits[0] * point)
        return value

    monkeypatch.setattr("kb.learners.additive.fitter.minimise", record)
    fit.change()
    slow = approx_fprime(parameters_of(fit), partial(slow_objective, problem, fit.biases, fit.terms))
    assert fit.objective == pytest.approx(slow_objective(problem, fit.biases, fit.terms, parameters_of(fit)))
    assert sorted(gradients[0]) == pytest.approx(sorted(slow), abs=0.02)


def test_fixed_ramps_reach_the_optimum_of_the_slow_objective():
    problem, terms = make_problem()
    terms = [replace(term, ramps=tuple(each._replace(fixed=True) for each in term.ramps)) for term in terms]
    fit = problem.start().change(terms)
    bounds = [(None, None)] * 3 + [
        each for term in terms for each in [(0, None), *[(0, 0)] * 2 * len(term.ramps)]
    ]
    best = minimize(
        partial(slow_objective, problem, fit.biases, fit.terms), np.zeros(len(bounds)), bounds=bounds
    )
    assert fit.objective == pytest.approx(best.fun, abs=0.1)
    assert problem.start().change(make_problem()[1], evaluations=100).objective < best.fun - 1


def test_partial_changes_keep_the_objective_true():
    problem, terms = make_problem()
    fit = problem.start()
    for term in terms:
        fit = fit.change([term], refit=()).rotated()
    fit = fit.change(drop=fit.terms[:1], refit=fit.terms[1:2])
    assert len(fit.terms) == 2
    assert fit.objective == pytest.approx(slow_objective(problem, fit.biases, fit.terms, parameters_of(fit)))


def test_a_large_fit_is_the_same_at_any_thread_count(monkeypatch):
    problem, terms = make_problem(150_000)
    results = []
    for count in "13":
        monkeypatch.setenv("KB_THREADS", count)
        results.append(parameters_of(problem.start().change(terms, evaluations=6)))
    assert results[0] == results[1]


def test_sampled_gradients_stand_for_all_rows():
    problem, _ = make_problem(20_000)
    fit = problem.start()
    chance, weights = fit.chance(range(1)), problem.weights[:20_000]
    (small, few), (full, many) = gradient_samples(fit, range(1), 0, thorough=False)
    assert len(few) < 7000 < len(many)
    for pairs, rows in ((small, few), (full, many)):
        assert pairs[rows, 1].sum() == pytest.approx((weights * chance * (1 - chance)).sum(), rel=0.03)
        assert np.abs(pairs[rows, 0]).sum() == pytest.approx(
            (weights * np.abs((problem.labels == 0) - chance)).sum(), rel=0.03
        )
