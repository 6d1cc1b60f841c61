"""The text of a method means what it fitted, on blanks and on times of day."""

from dataclasses import replace

import numpy as np
import pytest

from kb.engine.engine import Engine, evaluate
from kb.engine.table import Table
from kb.grammar.lowering import Lowering
from kb.grammar.parser import parse_rules
from kb.grammar.printer import print_rules
from kb.grammar.times import DAY, LAST_DAY
from kb.learners.method import Options
from kb.learners.pairwise import weighted
from kb.learners.pipeline import learn_rules
from kb.learners.registry import METHODS
from support.learning import mixed_columns
from support.tables import make_column, make_examples


@pytest.mark.parametrize("method", ["afs-compact", "hypernetwork-compact"])
@pytest.mark.parametrize("given", ["", "attribute size: number; usually 0, 16\nattribute colour: text"])
def test_fitted_degrees_are_the_engines_on_a_table_with_gaps(method, given, monkeypatch):
    columns, fitted, score_stage = mixed_columns(500, gaps=0.25), [], weighted.score_stage
    columns["colour"][:3] = ["teal", "teal", "pink"]
    examples = make_examples(columns, "grade")

    def recording(fit, classes, condition_of, decimals):
        fitted.extend((condition_of(term), term.factors[:500]) for term in fit.terms)
        return score_stage(fit, classes, condition_of, decimals)

    monkeypatch.setattr(weighted, "score_stage", recording)
    rules = parse_rules(print_rules(learn_rules(examples, method, Options(given=parse_rules(given)))))
    assert {"size", "colour"} <= {each.name for each in rules.used_attributes}
    for condition, degrees in fitted:
        by_engine = evaluate(rules, [Lowering(rules)(condition)], examples.table).degrees[0]
        np.testing.assert_allclose(degrees, by_engine, atol=1e-7)


@pytest.mark.parametrize("method", [name for name in METHODS if name != "auto"])
@pytest.mark.parametrize(
    ("kind", "start", "step", "first_late"),
    [
        ("time", 0, 420, 30),
        ("time", 9 * 3600 - 99, 1, 100),
        ("date", 20_000 * DAY - 99 * 600, 600, 100),
        ("date", 20_000 * DAY - 99, 1, 100),
        ("date", (LAST_DAY - 199) * DAY, DAY, 150),
    ],
)
def test_a_deadline_is_learned_to_the_second(method, kind, start, step, first_late):
    """In the middle cases the last early row is at a whole hour or day, and the next is just after it."""
    steps = np.arange(200)
    examples = make_examples({"at": steps, "state": np.where(steps < first_late, "early", "late")}, "state")
    examples = replace(examples, table=Table((make_column("at", (start + step * steps) / DAY, kind),), 200))
    rules = learn_rules(examples, method)
    assert parse_rules(print_rules(rules)) == rules
    wrong = np.count_nonzero(Engine(rules).decide(examples.table) != examples.under(rules.target).labels)
    assert wrong <= (0 if method in ("list", "hypergraph", "scorecard") else 20 if method != "afs" else 50)
