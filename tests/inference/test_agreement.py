"""Printed and parsed rules decide raw values as the reference interpreter does, by every route."""

import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kb
from kb.engine.engine import REFUSED
from kb.grammar.model import labels_of
from kb.grammar.printer import print_rules
from support import reference
from support.databases import ROW, arrow_table
from support.strategies import POLICIES, rows_for, rule_sets


def expected_for(rules, row):
    """The decision, confidence and rule, and whether the row is refused."""
    row = reference.as_declared(rules, row)
    result = reference.infer(rules, row)
    is_ambiguous = any(each.percent and 0 < (row[each.name] or 0) <= 1 for each in rules.used_attributes)
    if is_ambiguous or result.rule == REFUSED:
        return (None, None, "refused"), True
    label = [*labels_of(rules.target), None][result.decision]
    if label is not None and any(stage.policy == "all" for stage in rules.stages):
        label = reference.results(rules, row)[rules.target.name]
    return (label, *reference.labelled(rules, row)[1:]), False


@pytest.mark.parametrize("policies", [["first"], ["score"], POLICIES], ids="-".join)
@settings(max_examples=50)
@given(st.data())
def test_text_infer_predict_and_decide_agree_with_the_reference(policies, data):
    rules = data.draw(rule_sets(policies))
    rows = data.draw(rows_for(rules, 10, 10))
    base = kb.KnowledgeBase(kb.parse(print_rules(rules)).rules, "any", 1)  # Stored rules may overlap.
    table = arrow_table(rules.attributes, rows)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        predicted = base.predict(table).tolist()
    results = zip(rows, table.drop_columns(ROW).to_pylist(), base.infer(table), predicted, strict=True)
    refusals = 0
    for row, case, inferred, prediction in results:
        outcome, is_refused = expected_for(rules, row)
        expected = pytest.approx(outcome, abs=2e-9)
        assert (inferred["decision"], inferred["confidence"], inferred["rule"]) == expected
        assert prediction == outcome[0]
        if is_refused:
            refusals += 1
            with pytest.raises(kb.KbError, match="the case is refused"):
                base.decide(case)
        else:
            decided = base.decide(case)
            assert (decided.decision, decided.confidence, decided.rule) == expected
    assert [str(each.message).split()[1] for each in caught] == [str(refusals)] * (refusals > 0)
