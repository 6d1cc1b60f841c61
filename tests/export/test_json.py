import json

from hypothesis import given, settings

from kb.export.json import to_json
from kb.grammar.parser import parse_rules
from support.strategies import rule_sets

TEXT = """
target risk: good, bad
attribute age: number  # Comments are left out.
attribute home: own, rent
define young = age < 30 ± 2
decide by score as points
  keep r1: if young and not home in (own) then bad +1.5 because "no record"
  choose bad if chance >= 0.3
otherwise good
"""


def test_the_documented_fields():
    plain = {"ordered": False, "better": None}
    home = {"type": "in", "attribute": "home", "values": ["own"], "negated": False}
    rule = {
        "label": "r1",
        "condition": {
            "type": "and",
            "parts": [{"type": "named", "name": "young"}, {"type": "not", "part": home}],
        },
        "conclusion": "bad",
        "points": 1.5,
        "confidence": None,
        "bound": None,
        "because": "no record",
        "keep": True,
        "text": 'keep r1: if young and not (home in (own)) then bad +1.5 because "no record"',
    }
    young = {"type": "compare", "attribute": "age", "operator": "<", "value": 30, "width": 2}
    choices = [{"conclusion": "bad", "chance": 0.3}]
    assert json.loads(to_json(parse_rules(TEXT))) == {
        "kb": 1,
        "target": {"name": "risk", "classes": ["good", "bad"], "ordered": False, "cuts": []},
        "attributes": [
            {"name": "age", "kind": "number", "categories": [], **plain},
            {"name": "home", "kind": "category", "categories": ["own", "rent"], **plain},
        ],
        "definitions": [{"name": "young", "condition": young}],
        **dict.fromkeys(["terms", "concepts", "scales"], []),
        **dict.fromkeys(["similarity", "distance", "reduct", "reference"]),
        "stages": [
            {"policy": "score", "rules": [rule], "name": "points", "around": None, "choices": choices}
        ],
        "otherwise": {"type": "class", "conclusion": "good", "confidence": None},
    }


@settings(max_examples=30)
@given(rule_sets())
def test_any_rules_give_json_with_typed_conditions(rules):
    listed = [rule for stage in json.loads(to_json(rules))["stages"] for rule in stage["rules"]]
    assert [rule["label"] for rule in listed] == [rule.label for rule in rules.rules]
    assert all(rule["condition"] is None or "type" in rule["condition"] for rule in listed)
