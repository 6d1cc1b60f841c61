"""What the default learner promises on tables with gaps, codes, times and noise."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from kb.engine.engine import Engine
from kb.engine.table import Column, Examples, Table
from kb.grammar.conditions import AttributeTest, IsMissing, walk
from kb.grammar.model import Attribute, Target
from kb.grammar.parser import parse_rules
from kb.grammar.printer import print_rules
from kb.learners.additive.stage import score_stage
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
    assert chances(rules, examples.table)[:, 1] == pytest.approx(fits[0].chance(range(1, 2)), abs=1e-6)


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
