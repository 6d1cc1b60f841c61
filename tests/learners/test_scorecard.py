"""What the default learner promises on tables with gaps, codes, times and noise."""

import os
import subprocess
import sys
from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest
from scipy.special import expit

from kb.engine.engine import Engine
from kb.engine.table import Column, Examples, Table
from kb.grammar.conditions import AttributeTest, Compare, In, IsMissing, walk
from kb.grammar.model import Attribute, Target
from kb.grammar.parser import parse_rules
from kb.grammar.printer import print_rules
from kb.learners.additive.selection import score_stage
from kb.learners.method import Options
from kb.learners.pipeline import learn_rules
from support.tables import make_examples


def learned(examples, crisp=False, **settings):
    return parse_rules(
        print_rules(learn_rules(examples, "scorecard", Options(crisp=crisp, settings=settings)))
    )


def chances(rules, table):
    return Engine(rules).infer(table, scores=True).scores


def written_tests(rules):
    parts = (part for rule in rules.rules if rule.condition for part in walk(rule.condition))
    return [part for part in parts if isinstance(part, AttributeTest)]


def drawn(random, log_odds, **columns):
    """Examples whose class 1 has these log odds. A column is an array of numbers or texts, or a `Column`."""
    labels = (random.random(len(log_odds)) < expit(log_odds)).astype(np.int32)
    made = (
        own if isinstance(own, Column) else make_examples({name: own.tolist(), "y": labels}, "y").table[name]
        for name, own in columns.items()
    )
    return Examples(Table(tuple(made), len(labels)), Target("y", ("no", "yes")), labels)


def blanked(examples, share, random):
    columns = (
        replace(
            own,
            values=np.where(
                random.random(len(own.values)) < share, -1 if own.is_category else np.nan, own.values
            ),
        )
        for own in examples.table.columns
    )
    return replace(examples, table=Table(tuple(columns), examples.row_count))


def mixed(random, rows=4000):
    income, kids, flag = (
        random.gamma(3, 20, rows),
        random.integers(5, size=rows),
        random.integers(2, size=rows),
    )
    job, town = random.choice(list("abcde"), rows), random.integers(150, size=rows) ** 2 // 170
    seen, recent = (20000 + random.integers(days * 86400, size=rows) / 86400 for days in (400, 3))
    opens = random.integers(86400, size=rows) / 86400
    log_odds = (
        (60 - income) / 30 + 2 * (kids == 2) + 3 * flag * (job < "c") * (income > 40) + 2 * (town == 0)
    ) + ((seen - 20200) / 150 + (recent - 20002) + 3 * (opens > 0.6) - 2)
    return drawn(
        random,
        log_odds,
        income=income,
        kids=kids,
        flag=flag,
        job=job,
        town=np.char.add("t", town.astype(str)),
        seen=Column(Attribute("seen", "date"), seen),
        recent=Column(Attribute("recent", "date"), recent),
        opens=Column(Attribute("opens", "time"), opens),
    )


@pytest.mark.parametrize("crisp", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_the_text_gives_the_fitted_chances_on_a_table_with_gaps(seed, crisp, monkeypatch):
    random, fits = np.random.default_rng(seed), []
    examples = blanked(mixed(random), 0.2, random)
    examples = examples.take(np.argsort(examples.labels, kind="stable"))

    def unrounded(fit, classes, condition_of, _):
        fits.append(fit)
        return score_stage(fit, classes, condition_of, 9)

    monkeypatch.setattr("kb.learners.methods.scorecard.learner.score_stage", unrounded)
    rules = learned(examples, crisp)
    assert {"income", "job", "seen", "recent", "opens"} <= {each.name for each in rules.used_attributes}
    assert chances(rules, examples.table)[:, 1] == pytest.approx(
        fits[0].scores.predict(range(1, 2))[:4000], abs=1e-6
    )


def test_a_row_with_nothing_known_gets_about_the_class_shares():
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, 3000))
    examples = drawn(random, a + (b > 0.5) - 1, a=a, b=b)
    nothing = blanked(examples, 1, random).table
    assert chances(learned(examples), nothing)[0, 1] == pytest.approx(examples.labels.mean(), abs=0.05)


def test_gaps_get_a_rule_only_where_they_carry_signal():
    random = np.random.default_rng(0)
    (a, b), gaps = random.normal(size=(2, 3000)), random.random((2, 3000)) < 0.2
    examples = drawn(
        random,
        a + b + 2 * gaps[0],
        a=Column(Attribute("a", "number"), np.where(gaps[0], np.nan, a)),
        b=Column(Attribute("b", "number"), np.where(gaps[1], np.nan, b)),
    )
    assert {test.attribute for test in written_tests(learned(examples)) if isinstance(test, IsMissing)} == {
        "a"
    }


@pytest.mark.parametrize("rows", [300, 1500, 8000])
@pytest.mark.parametrize("classes", [2, 3, 5, 12])
def test_noise_gives_no_rules(classes, rows):
    random = np.random.default_rng(classes)
    answers = {f"q{index}": random.choice(list("abcdef"), rows).tolist() for index in range(8)}
    numbers = {f"x{index}": random.normal(size=rows).tolist() for index in range(4)}
    labels = random.integers(classes, size=rows).tolist()
    assert learned(make_examples({**answers, **numbers, "y": labels}, "y")).rule_count == 0


@pytest.mark.parametrize("rows", [2000, 7000, 30000])
def test_spurious_categories_are_not_used(rows):
    random = np.random.default_rng(0)
    numbers = {f"x{index}": random.normal(size=rows) for index in range(8)}
    shops = {
        f"c{size}": np.char.add("s", random.integers(size, size=rows).astype(str)) for size in (12, 50, 90)
    }
    rules = learned(drawn(random, 0.7 * numbers["x0"] - 2, **numbers, **shops))
    assert [attribute.name for attribute in rules.used_attributes] == ["x0"]


def test_special_codes_get_their_own_points():
    random = np.random.default_rng(0)
    months = np.where(
        random.random(4000) < 0.3, random.choice([-9, -8, -7], 4000), random.integers(90, size=4000)
    )
    log_odds = np.select([months == -9, months == -8, months == -7], [2.5, -2.5, 0.5], (45 - months) / 20)
    examples = drawn(random, log_odds, months=months)
    rules = learned(examples)
    found = chances(rules, examples.table)[:, 1]
    for code in (-9, -8, -7):
        assert found[months == code][0] == pytest.approx(examples.labels[months == code].mean(), abs=0.05)
    assert all(
        min(test.value, test.fully) >= 0
        for test in written_tests(rules)
        if getattr(test, "fully", None) is not None
    )


def test_a_column_of_two_hundred_values_can_decide_the_class():
    random = np.random.default_rng(0)
    codes, sides = random.integers(200, size=20000), random.choice([-50, 50], 200)
    examples = drawn(random, sides[codes], code=np.char.add("c", codes.astype(str)))
    assert np.mean(Engine(learned(examples)).decide(examples.table) == examples.labels) > 0.99


def test_counts_flags_and_codes_are_named_and_have_no_ramps():
    random = np.random.default_rng(0)
    kids, sex, thal = (random.choice(values, 4000) for values in (range(6), (0, 1), (3, 6, 7)))
    rules = learned(
        drawn(random, 2 * (kids == 2) + sex + 1.5 * (thal == 7) - 2, kids=kids, sex=sex, thal=thal)
    )
    tests = {test.attribute: test for test in written_tests(rules)}
    assert (rules.condition_count, tests["kids"], tests["sex"].operator) == (3, Compare("kids", "=", 2), "=")
    assert tests["thal"].fully is None


@pytest.mark.parametrize("seed", range(4))
def test_a_ramp_has_ends_that_its_column_could_hold(seed):
    random = np.random.default_rng(seed)
    columns = {
        "income": random.lognormal(4, 0.6, 3000),
        "visits": random.poisson(3, 3000),
        "share": random.random(3000),
    }
    log_odds = 2 - columns["income"] / 30 + columns["visits"] * columns["share"] - 1.5
    ramps = [
        test for test in written_tests(learned(drawn(random, log_odds, **columns))) if test.fully is not None
    ]
    assert {test.attribute for test in ramps} == set(columns)
    for test in ramps:
        for end in (test.value, test.fully):
            assert 0 <= end <= columns[test.attribute].max()
            assert test.attribute != "visits" or end.is_integer()


def test_rules_on_one_attribute_stand_together():
    random = np.random.default_rng(0)
    a, b = random.uniform(-3, 3, (2, 4000))
    rules = learned(drawn(random, 2 * np.sin(2 * a) + 2 * np.cos(2 * b), a=a, b=b))
    used = [[each.name for each in rules.attributes_in([rule.condition])] for rule in rules.rules]
    runs = [tuple(names) for names, _ in groupby(used)]
    assert len(used) > len(runs) == len(set(runs))


def test_negations_can_be_forbidden():
    random = np.random.default_rng(0)
    job, town = random.choice(list("abcde"), (2, 3000))
    examples = drawn(random, 5 * (job != "a") * (town > "b") - 2.5, job=job, town=town)

    def negations(rules):
        return [
            test
            for test in written_tests(rules)
            if (test.negated if isinstance(test, In) else test.operator == "!=")
        ]

    free, plain = learned(examples), learned(examples, negations=False)
    assert negations(free) and not negations(plain)
    assert chances(plain, examples.table) == pytest.approx(chances(free, examples.table), abs=0.06)


@pytest.mark.parametrize("rows", [3000, 25000])
def test_every_rule_holds_on_the_least_rows(rows):
    random = np.random.default_rng(0)
    examples = blanked(mixed(random, rows), 0.1, random)

    def least_support(rules):
        return Engine(rules).coverage(examples.table, examples.labels)[0].min()

    assert (
        least_support(learned(examples)) < rows // 5 <= least_support(learned(examples, min_rows=rows // 5))
    )


def test_weights_restore_the_class_rate_and_add_no_evidence():
    random = np.random.default_rng(0)
    columns = {f"x{index}": random.normal(size=40000) for index in range(8)}
    whole = drawn(random, columns["x0"] - 4, **columns)
    sample = whole.take(np.flatnonzero((whole.labels == 1) | (random.random(40000) < 0.04)))
    weights = np.where(sample.labels == 1, 1.0, 25.0)
    rules = learned(replace(sample, weights=weights))
    assert chances(rules, whole.table)[:, 1].mean() == pytest.approx(whole.labels.mean(), rel=0.15)
    assert [attribute.name for attribute in rules.used_attributes] == ["x0"]
    assert learned(replace(sample, weights=1024 * weights)) == rules


def test_a_weighted_sample_of_the_common_class_seldom_gives_a_rule_from_noise():
    def attribute_count(seed):
        random = np.random.default_rng(seed)
        columns = {f"x{index}": random.normal(size=40000) for index in range(8)}
        whole = drawn(random, columns["x0"] - 4, **columns)
        sample = whole.take(np.flatnonzero((whole.labels == 1) | (random.random(40000) < 0.04)))
        return len(learned(replace(sample, weights=np.where(sample.labels == 1, 1.0, 25.0))).used_attributes)

    assert sum(attribute_count(seed) > 1 for seed in range(20)) <= 5


def test_the_text_is_the_same_on_any_processor_and_any_number_of_threads():
    script = f"import sys; sys.path[:0] = {sys.path!r}; from {__name__} import *; print(sample_texts())"
    generic = {**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "KB_THREADS": "3"}
    printed = subprocess.run(
        [sys.executable, "-c", script], env=generic, capture_output=True, text=True, check=True
    )
    assert printed.stdout == sample_texts() + "\n"


def sample_texts():
    random = np.random.default_rng(0)
    return "".join(print_rules(learned(blanked(mixed(random, rows), 0.1, random))) for rows in (2000, 40000))


@pytest.mark.parametrize("slope", [-20, 20])
def test_each_special_code_gets_its_own_chance(slope):
    random = np.random.default_rng(0)
    months = np.append(random.integers(80, size=3000), np.repeat([-9, -8, -7], 400))
    codes = {-9: 1.0, -8: -3.0, -7: 0.0}
    log_odds = np.array([codes.get(each, (each - 40) / slope) for each in months])
    examples = drawn(random, log_odds, months=months, other=random.normal(size=len(months)))
    rules = learned(examples)
    found = chances(rules, examples.table)[:, 1]
    assert sorted(test.value for test in written_tests(rules) if test.fully is None) == [-9, -8, -7]
    for code in codes:
        assert found[months == code].mean() == pytest.approx(examples.labels[months == code].mean(), abs=0.04)
    assert np.abs(found - expit(log_odds))[months >= 0].mean() < 0.03


@pytest.mark.parametrize("method", ["scorecard", "list"])
def test_copied_rows_are_no_further_evidence(method):
    random = np.random.default_rng(0)
    noise = drawn(random, np.zeros(200), **{f"x{index}": random.normal(size=200) for index in range(6)})
    assert learn_rules(noise.take(np.tile(np.arange(200), 6)), method).condition_count == 0


def test_copies_of_one_class_still_set_its_share():
    random = np.random.default_rng(0)
    x = random.normal(size=1500)
    rare = drawn(random, x - 2.5, x=x, z=random.normal(size=1500))
    copied = rare.take(np.repeat(np.arange(1500), 1 + 7 * rare.labels))
    rules = learned(copied)
    assert [each.name for each in rules.used_attributes] == ["x"]
    assert chances(rules, copied.table)[:, 1].mean() == pytest.approx(copied.labels.mean(), abs=0.02)


def test_many_weak_effects_are_learned_though_none_is_significant_alone():
    random = np.random.default_rng(0)
    values = random.normal(size=(25, 20_600))
    examples = drawn(random, 0.16 * values.sum(axis=0), **{f"x{at}": each for at, each in enumerate(values)})
    rules = learned(examples.take(np.arange(600)))
    assert np.corrcoef(chances(rules, examples.table)[:, 1], values.sum(axis=0))[0, 1] > 0.6


def test_a_lower_price_adds_rules_without_a_collapse():
    examples = mixed(np.random.default_rng(0), 8000)
    train, test = examples.take(np.arange(2000)), examples.take(np.arange(2000, 8000))
    usual, cheap = learned(train), learned(train, penalty=0.5)
    losses = [
        -np.log(chances(each, test.table)[np.arange(6000), test.labels]).mean() for each in (usual, cheap)
    ]
    assert cheap.condition_count > usual.condition_count
    assert losses[1] < 1.05 * losses[0]


def test_both_sides_of_a_crisp_test_have_the_least_rows():
    random = np.random.default_rng(0)
    x = random.normal(size=2000)
    examples = drawn(random, 4 * (x > 1.9) - 3, x=x)
    found = chances(learned(examples, crisp=True, min_rows=150), examples.table)[:, 1]
    sizes = np.unique(found, return_counts=True)[1]
    assert len(sizes) > 1 and min(sizes[0], sizes[-1]) >= 150


def test_a_rare_value_among_many_is_never_named():
    random = np.random.default_rng(0)
    payer = np.array([*np.repeat([f"person{at}" for at in range(20)], 8), *random.choice(["a", "b"], 1000)])
    rules = learned(
        drawn(
            random,
            np.select([payer == "a", payer < "person13"], [1, -1], 0) + 9 * (payer > "person5"),
            payer=payer,
        )
    )
    assert rules.rule_count
    assert not any("person" in repr(test) for test in written_tests(rules))
