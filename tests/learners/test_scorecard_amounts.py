"""The scorecard of a numeric target, on generated tables whose truth is known."""

import re
from dataclasses import replace

import numpy as np
import pytest

from kb.engine.engine import Engine
from kb.grammar.conditions import Compare, walk
from kb.grammar.messages import KbError
from kb.grammar.parser import parse_rules
from kb.grammar.printer import print_rules
from kb.learners.additive.fitter import AdditiveProblem, Priors
from kb.learners.additive.losses import SquaredError
from kb.learners.additive.quadratic import Quadratic, Stepwise
from kb.learners.method import Monitor, Options
from kb.learners.methods.scorecard import amounts as amounts_module
from kb.learners.methods.scorecard.fitting import fitted_scorecard
from kb.learners.pipeline import learn_rules
from kb.tables.training.examples import read_examples
from support.commands import EXAMPLES, ROOT


class Notes(Monitor):
    def __init__(self):
        self.codes = []

    def note(self, text):
        self.codes.append(text.code)


def examples_of(columns, amounts):
    return read_examples({**columns, "y": amounts}, amount=True).examples


def learned(examples, monitor=Monitor(), **options):
    """The rules as read back from their text."""
    return parse_rules(print_rules(learn_rules(examples, "scorecard", Options(**options), monitor)))


def results(rules, examples):
    return Engine(rules).decide(examples.table)


def explained(rules, examples, truth):
    """The share of the noiseless truth's variance that the rules give."""
    return 1 - np.mean((results(rules, examples) - truth) ** 2) / np.var(truth)


def shop(rows=1500, seed=0):
    """Columns, the noiseless amounts, and a source of noise."""
    random = np.random.default_rng(seed)
    size, age = random.uniform(20, 200, rows).round(), random.uniform(0, 60, rows).round()
    zone, idle = random.choice(list("abcd"), rows), random.normal(size=rows).round(2)
    truth = 300 + 2 * size + 1.5 * size * (zone == "a") - 6 * np.minimum(age, 25)
    return {"size": size, "age": age, "zone": zone, "idle": idle}, truth, random


def noisy_shop(rows=1500):
    columns, truth, random = shop(rows)
    return examples_of(columns, truth + random.normal(0, 30, rows)), truth


def comparisons(rules):
    tests = (test for rule in rules.rules if rule.condition for test in walk(rule.condition))
    return [test for test in tests if isinstance(test, Compare)]


def test_it_finds_a_line_a_bend_and_an_interaction():
    examples, truth = noisy_shop()
    rules = learned(examples)
    assert explained(rules, examples, truth) > 0.995
    assert rules.condition_count <= 6
    assert rules.rules[0].condition is None
    assert {test.attribute for test in comparisons(rules)} == {"size", "age", "zone"}
    assert all(rule.points == float(f"{rule.points:.4g}") for rule in rules.rules)


@pytest.mark.parametrize("noise", [0, 0.05, 1])
@pytest.mark.parametrize("draw", ["uniform", "normal", "lognormal"])
def test_a_linear_table_costs_one_condition_a_column(noise, draw):
    random = np.random.default_rng(1)
    values = getattr(random, draw)(size=(5, 800)).round(3)
    truth = np.array([3, -2, 1.5, 4, -1]) @ (values / values.std(axis=1, keepdims=True))
    examples = examples_of(dict(zip("abcde", values, strict=True)), truth + random.normal(0, noise, 800))
    rules = learned(examples)
    assert (
        5 <= rules.condition_count <= (7 if noise == 1 else 5)
    )  # Much noise may add a spurious rule or two.
    assert explained(rules, examples, truth) > (0.99 if noise == 1 else 0.9999)


@pytest.mark.parametrize("draw", ["normal", "lognormal", "poisson"])
def test_noise_gives_no_rules(draw):
    counts = []
    for seed in range(10):
        columns, _, random = shop(500, seed)
        amounts = getattr(random, draw)(size=500)
        rules = learned(examples_of(columns, amounts))
        counts.append(rules.condition_count)
    assert counts.count(0) >= 9


def test_an_interaction_without_main_effects_is_found():
    random = np.random.default_rng(0)
    first, second = random.integers(0, 2, (2, 1000))
    truth = 10.0 * (first ^ second)
    examples = examples_of({"a": first, "b": second}, truth + random.normal(size=1000))
    assert explained(learned(examples), examples, truth) > 0.99


@pytest.mark.parametrize("outliers", [1, 15])
@pytest.mark.parametrize("factor", [10, -1000, 1e9])
def test_a_few_outliers_count_in_the_total_and_leave_the_rules_alone(factor, outliers):
    columns, truth, random = shop()
    amounts = truth + random.normal(0, 30, len(truth))
    amounts[:outliers] *= factor
    examples = examples_of({**columns, "first": np.arange(1500) == 0}, amounts)
    rules = learned(examples)
    given = results(rules, examples)
    assert (given - truth).var() < 0.01 * truth.var()
    assert given.sum() == pytest.approx(amounts.sum(), abs=0.0011 * abs(amounts).sum())
    assert rules.condition_count <= 7


@pytest.mark.parametrize("extra", [3000, 1e7])
def test_rare_large_amounts_that_follow_a_rule_are_learned(extra):
    columns, truth, random = shop()
    rare = np.arange(len(truth)) < 20
    examples, notes = (
        examples_of({**columns, "rare": rare}, truth + extra * rare + random.normal(0, 30, 1500)),
        Notes(),
    )
    errors = results(learned(examples, notes), examples) - truth - extra * rare
    assert abs(errors[rare].mean()) < 0.02 * extra
    assert errors[~rare].std() < 15
    assert not notes.codes


@pytest.mark.parametrize("kind", ["skewed", "counts", "mostly zero"])
def test_heavy_tails_leave_the_results_unbiased(kind):
    columns, truth, random = shop(6000)
    truth = (truth / 500) ** 2
    amounts = {
        "skewed": truth * random.lognormal(-0.5, 1, 6000),
        "counts": random.poisson(truth),
        "mostly zero": (random.random(6000) < 0.04 * truth) * random.gamma(2, 12.5, 6000),
    }[kind]
    examples = examples_of(columns, amounts)
    rules = learned(examples)
    assert results(rules, examples).mean() == pytest.approx(amounts.mean(), rel=0.03)
    assert explained(rules, examples, truth) > (0.5 if kind == "mostly zero" else 0.9)
    assert rules.condition_count <= 20


@pytest.mark.parametrize("amounts", [[7.25], [7.25] * 30, [1, 3], [1, 2, 3, 4, 5], [0] * 29 + [60]])
def test_constant_targets_and_tiny_tables(amounts):
    examples = examples_of({"x": np.arange(len(amounts)) / 2}, amounts)
    assert results(learned(examples), examples).mean() == pytest.approx(np.mean(amounts), rel=0.1)


@pytest.mark.parametrize(("unit", "origin"), [(1e-7, 0), (1e8, 0), (1, 1e9), (-1, 0)])
def test_the_unit_does_not_matter(unit, origin):
    examples, truth = noisy_shop()
    rules = learned(replace(examples, labels=examples.labels * unit + origin))
    assert ((results(rules, examples) - origin) / unit - truth).std() < 10


def test_amounts_too_large_to_write_are_refused():
    examples, _ = noisy_shop()
    with pytest.raises(KbError, match="larger unit"):
        learned(replace(examples, labels=examples.labels * 1e200))


@pytest.mark.parametrize("crisp", [False, True])
def test_directions_are_obeyed_even_against_the_data(crisp):
    columns, truth, random = shop()
    truth += 80 * (abs(columns["size"] - 100) < 15) + 40 * columns["idle"]
    examples = examples_of(columns, truth + random.normal(0, 30, 1500))
    given = parse_rules(
        "target y: number\nattribute size: number; higher is better\n"
        "attribute age: number; lower is better\nattribute idle: number; lower is better\n"
    )
    rules = learned(examples, given=given, crisp=crisp)
    assert explained(rules, examples, truth) > 0.88
    for name, step in (("size", 7), ("age", -3), ("idle", -0.5)):
        better = examples_of({**columns, name: columns[name] + step}, truth)
        assert (results(rules, better) >= results(rules, examples) - 1e-9).all()


@pytest.mark.parametrize("crisp", [False, True])
def test_the_text_gives_what_was_fitted_with_blanks(monkeypatch, crisp):
    columns, truth, random = shop()
    for name in ("size", "age", "zone"):
        columns[name] = [None if random.random() < 0.15 else cell for cell in columns[name].tolist()]
    examples, fitted = examples_of(columns, truth + random.normal(0, 30, 1500)), []

    def recording(*asked):
        fit = fitted_scorecard(*asked)
        fitted.append(fit.scores.of(0)[:1500])
        return fit

    monkeypatch.setattr(amounts_module, "fitted_scorecard", recording)
    monkeypatch.setattr(amounts_module, "roundest", lambda centre, reach: centre)
    examples = examples.take(np.argsort(examples.labels))  # The order in which the learner holds the rows.
    given = results(learned(examples, crisp=crisp), examples)
    assert np.polyval(np.polyfit(fitted[0], given, 1), fitted[0]) == pytest.approx(given, abs=1e-3)
    assert given.mean() == pytest.approx(examples.labels.mean(), abs=0.5)


def test_kept_rules_are_offsets():
    examples, truth = noisy_shop()
    given = parse_rules(
        "target y: number\nattribute age: number\ndecide by score\n"
        "  keep worn: if age > 0 fully at 25 then -150\n"
    )
    rules = learned(examples, given=given)
    assert [test.attribute for test in comparisons(rules)].count("age") == 1
    assert explained(rules, examples, truth) > 0.995


def test_weights_count():
    random = np.random.default_rng(0)
    flag, heavy = random.integers(0, 2, (2, 2000))
    examples = examples_of({"flag": flag}, 100 + flag * np.where(heavy, 50, 10) + random.normal(size=2000))
    given = results(learned(replace(examples, weights=1 + 8.0 * heavy)), examples)
    assert np.ptp(given) == pytest.approx(46, abs=1)


def test_limits_are_obeyed():
    examples, truth = noisy_shop()
    assert len(learned(examples, max_rules=2).rules) == 3
    single = learned(examples, max_conditions=1)
    assert single.condition_count == len(single.rules) - 1
    crisp = learned(examples, crisp=True)
    assert all(test.fully is None for test in comparisons(crisp))
    assert explained(crisp, examples, truth) > 0.97
    assert learned(examples, settings={"penalty": 60}).condition_count < learned(examples).condition_count
    plain = print_rules(learned(examples, settings={"negations": False}))
    assert "!=" not in plain
    assert "not in" not in plain
    assert explained(learned(examples, settings={"sample": 400}), examples, truth) > 0.98


def test_min_rows_holds_for_every_rule():
    examples, _ = noisy_shop()
    rules = learned(examples, settings={"min_rows": 500})
    for rule in rules.rules[1:]:
        alone = rules.revised(stages=(replace(rules.stages[0], rules=(replace(rule, points=1),)),))
        assert np.count_nonzero(results(alone, examples) > 0) >= 500


def test_the_text_is_the_same_on_any_number_of_threads(monkeypatch):
    columns, truth, random = shop(60_000)
    examples, texts = examples_of(columns, truth**2 + random.normal(0, 9000, 60_000)), set()
    for threads in "13":
        monkeypatch.setenv("KB_THREADS", threads)
        texts.add(print_rules(learned(examples)))
    assert len(texts) == 1


def test_stepwise_selection_agrees_with_least_squares():
    random = np.random.default_rng(0)
    degrees = random.random((6, 300))
    degrees[0] = (degrees[1] + degrees[2]) / 2 + random.normal(0, 0.15, 300)  # Best alone, needless later.
    examples = examples_of(
        {"x": degrees[0]}, 4 * degrees[1] + 4 * degrees[2] - 2 * degrees[3] + random.normal(0, 0.1, 300)
    )
    loss = SquaredError(examples, None, None)
    problem = AdditiveProblem(loss, Priors(0, 0))
    terms = [problem.term(0, each, 0.5, index) for index, each in enumerate(degrees)]

    def selected(sign):
        quadratic = Quadratic(problem.start(), range(1), [replace(term, sign=sign) for term in terms])
        return Stepwise(quadratic, problem.priors).selected(10, 0).fitted(0)

    fit = selected(0)
    expected = np.linalg.lstsq(np.column_stack([np.ones(300), *degrees[1:4]]), 1.0 * loss.truth[0, :300])[0]
    assert [term.rule for term in fit.terms] == [1, 2, 3]
    assert [term.points for term in (*fit.intercepts, *fit.terms)] == pytest.approx(expected, rel=1e-4)
    assert [term.rule for term in selected(1).terms] == [1, 2]
    assert [term.rule for term in selected(-1).terms] == [3]


def test_many_idle_columns_add_few_rules():
    random = np.random.default_rng(0)
    values = random.random((300, 1000)).round(3)
    truth = 10 * np.sin(np.pi * values[0] * values[1]) + 5 * values[2:8].sum(axis=0)
    examples = examples_of(
        {f"x{place}": each for place, each in enumerate(values)}, truth + random.normal(size=1000)
    )
    rules = learned(examples)
    assert explained(rules, examples, truth) > 0.98
    assert sum(int(test.attribute[1:]) >= 8 for test in comparisons(rules)) <= 3


def test_the_manual_shows_what_the_houses_give():
    page = (ROOT / "docs/methods/amounts.md").read_text(encoding="utf-8")
    shown = re.findall(r"^  r\d+: .*?[+-]\d+", page, re.MULTILINE)
    text = print_rules(learned(read_examples(EXAMPLES / "houses.csv").examples))
    assert shown and shown == re.findall(r"^  r\d+: .*", text, re.MULTILINE)
