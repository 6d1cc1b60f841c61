import csv
import multiprocessing
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas
import pytest

import kb
from kb.extras import needs_extra
from support.commands import EXAMPLES, FIELD_GUIDE, PENGUINS


@pytest.fixture(scope="module")
def base():
    return kb.learn(PENGUINS)


def test_learning_takes_the_last_column_and_records_how(base):
    record = base.record
    assert (base.name, base.rules.target.name, record.method) == ("penguins", "species", "scorecard")
    assert record.validation.confusion.row_count == record.training.row_count == 344
    assert record.validation.accuracy > 0.93
    assert base.ranges["body_mass_g"] == (2700, 6300)
    assert not record.hand_edited


def test_the_text_is_the_model(base):
    for text in (base.text, base.export()):
        assert kb.parse(text) == base
        assert list(kb.parse(text).predict(PENGUINS)) == list(base.predict(PENGUINS))


def test_a_frame_gives_the_rules_of_its_file(base):
    learned = kb.learn(pandas.read_csv(PENGUINS), target="species", validate=False)
    assert learned == base and learned.record.validation is None


def test_a_store_keeps_all_that_is_known(base, tmp_path):
    saved = kb.Store(tmp_path / "kb.db").save(base)
    assert kb.load(saved.reference, tmp_path / "kb.db").record == base.record


def test_predict_gives_none_where_undecided():
    decisions = kb.parse(re.sub("; usually.*|otherwise Adelie", "", FIELD_GUIDE.read_text())).predict(
        PENGUINS
    )
    assert decisions[0] == "Adelie"
    assert [index for index, decision in enumerate(decisions) if decision is None] == [271]


def test_evaluate_agrees_with_predict_and_knows_the_training_data(base):
    frame = pandas.read_csv(PENGUINS)
    result = base.evaluate(PENGUINS)
    assert result.accuracy == np.mean(base.predict(frame) == frame["species"])
    assert result.is_training_data and "training data" in result.notes[-1]
    assert result.statistics == base.record.statistics
    assert not base.evaluate(frame[::2]).is_training_data


def test_refit_keeps_conditions_and_pinned_rules():
    guide = kb.load(FIELD_GUIDE)
    fitted = kb.refit(guide, PENGUINS)
    before, after = (
        {rule.label: rule for rule in each.rules.rules if rule.condition} for each in (guide, fitted)
    )
    assert [rule.condition for rule in after.values()] == [rule.condition for rule in before.values()]
    assert after["torgersen"] == replace(before["torgersen"], confidence=0.99)
    assert after["big"].points != before["big"].points
    assert fitted.record.statistics["torgersen"].rows == 52


def test_after_a_refit_both_tables_are_training_data(base):
    half = pandas.read_csv(PENGUINS)[::2]
    fitted = kb.refit(base, half)
    assert fitted.evaluate(half).is_training_data and fitted.evaluate(PENGUINS).is_training_data
    assert fitted.record.validation is None


def test_rows_without_a_class_are_left_out_and_those_of_an_unlisted_class_are_wrong():
    base = kb.parse("target y: a, b\nattribute x: number\nif x > 0 then a")
    result = base.evaluate({"x": [1, 1, 1, 0], "y": ["a", "c", None, "c"]})
    assert (result.confusion.row_count, result.accuracy) == (3, 1 / 3)
    with pytest.raises(kb.KbError, match="no row has a class"):
        base.evaluate({"x": [1], "y": ["c"]})


def test_rules_come_as_a_frame_and_as_escaped_html():
    base = kb.parse('target y: a, b\nattribute "<b>": number\nif "<b>" > 1 then a\notherwise b')
    assert base.to_frame()[["rule", "condition", "conditions"]].values.tolist() == [
        ["r1", '"<b>" > 1', 1],
        ["otherwise", "otherwise", 0],
    ]
    assert "&lt;b&gt;" in base._repr_html_() and "<b>" not in base._repr_html_()


def test_a_used_base_pickles(base):
    with (EXAMPLES / "new_penguins.csv").open() as file:
        case = next(csv.DictReader(file))
    decision = base.decide(case)
    copy = pickle.loads(pickle.dumps(base))
    assert (copy, copy.record, copy.decide(case).decision) == (base, base.record, decision.decision)


def learn_text(_=None):
    return kb.learn(PENGUINS).text


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forked_children_learn_the_same_text(base):
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(learn_text, range(4))) == {base.text}
    child = multiprocessing.get_context("fork").Process(
        target=lambda: exit(learn_text() != base.text), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_declarations_alone_cannot_decide():
    with pytest.raises(kb.KbError, match="no `target`"):
        kb.parse("attribute x: number").predict({"x": [1]})


def test_a_missing_extra_gives_the_install_command():
    with pytest.raises(ImportError, match=r'pip install "\.\[report\]"'), needs_extra("report"):
        __import__("not_installed_anywhere")


def test_every_public_name_loads():
    assert all(getattr(kb, name) for name in dir(kb)) and set(dir(kb)) == set(kb._HOMES)
