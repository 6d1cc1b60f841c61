import json

from hypothesis import given, settings

from kb.exchange.json import to_json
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
    plain = {
        **dict.fromkeys(["ordered", "required", "percent", "never_used", "whole"], False),
        **dict.fromkeys(["better", "favours", "lowest", "highest", "formula", "label", "unit"]),
        **{"usually": [], "missing": []},
    }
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
        "amount": None,
        "text": 'keep r1: if young and not (home in (own)) then bad +1.5 because "no record"',
    }
    young = {"type": "compare", "attribute": "age", "operator": "<", "value": 30, "width": 2, "fully": None}
    choices = [{"conclusion": "bad", "chance": 0.3, "points": None, "operator": ">="}]
    assert json.loads(to_json(parse_rules(TEXT))) == {
        "kb": 3,
        "target": {
            "name": "risk",
            "classes": ["good", "bad"],
            "ordered": False,
            "cuts": [],
            "labels": "text",
            "lowest": None,
            "highest": None,
            **{"is_date": False, "internal": False, "label": None, "unit": None},
        },
        "attributes": [
            {"name": "age", "kind": "number", "categories": [], "unlisted": "allowed", **plain},
            {
                "name": "home",
                "kind": "category",
                "categories": ["own", "rent"],
                "unlisted": "refused",
                **plain,
            },
        ],
        "definitions": [{"name": "young", "condition": young}],
        **dict.fromkeys(["terms", "concepts", "scales", "costs", "lets", "others", "examples"], []),
        **dict.fromkeys(["similarity", "distance", "reduct", "reference"]),
        "stages": [
            {
                "policy": "score",
                "rules": [rule],
                "name": "points",
                "around": None,
                "choices": choices,
                "odds": None,
                "targets": [],
            }
        ],
        "otherwise": {"type": "class", "conclusion": "good", "confidence": None, "amount": None},
    }


@settings(max_examples=30)
@given(rule_sets())
def test_any_rules_give_json_with_typed_conditions(rules):
    listed = [rule for stage in json.loads(to_json(rules))["stages"] for rule in stage["rules"]]
    assert [rule["label"] for rule in listed] == [rule.label for rule in rules.rules]
    assert all(rule["condition"] is None or "type" in rule["condition"] for rule in listed)


def test_arithmetic_has_types_too():
    text = """target t: a, b
attribute x: number
attribute code: text
let y = -abs(x) / 2
if 1 < y <= x and x > 2 * y and code starts with "E" then a
"""
    found = json.loads(to_json(parse_rules(text)))
    size = {"type": "call", "function": "abs", "operands": [{"type": "name", "name": "x"}]}
    operands = [{"type": "negative", "operand": size}, {"type": "constant", "value": 2, "kind": "number"}]
    assert found["lets"][0]["formula"] == {"type": "arithmetic", "operators": ["/"], "operands": operands}
    parts = found["stages"][0]["rules"][0]["condition"]["parts"]
    assert [part["type"] for part in parts] == ["chain", "relation", "has_text"]
