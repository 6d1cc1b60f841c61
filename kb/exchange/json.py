"""The rule model as JSON. docs/export.md describes each field."""

import json
from dataclasses import fields, is_dataclass
from typing import Any

from kb.exchange.printing import rule_texts
from kb.grammar import conditions as written
from kb.grammar import expressions
from kb.grammar.model import LANGUAGE_VERSION, Otherwise, OtherwiseNearest, RuleSet, Stage

_FILE_FIELDS = (
    *(
        "target",
        "attributes",
        "definitions",
        "terms",
        "concepts",
        "similarity",
        "distance",
        "scales",
        "reduct",
    ),
    *("stages", "otherwise", "reference", "costs", "lets", "others", "examples"),
)
_TYPES: dict[type, str] = {
    written.Compare: "compare",
    written.Between: "between",
    written.In: "in",
    written.IsMissing: "is_missing",
    written.IsWord: "is_word",
    written.HasText: "has_text",
    written.Relation: "relation",
    written.Chain: "chain",
    written.Named: "named",
    written.Near: "near",
    written.Rank: "rank",
    written.AtLeast: "at_least",
    written.Not: "not",
    written.And: "and",
    written.Or: "or",
    expressions.Constant: "constant",
    expressions.Name: "name",
    expressions.Chance: "chance",
    expressions.Negative: "negative",
    expressions.Arithmetic: "arithmetic",
    expressions.Call: "call",
    expressions.Conditional: "conditional",
    Otherwise: "class",
    OtherwiseNearest: "nearest",
}


def to_json(rules: RuleSet) -> str:
    """Everything that the rules say, without their comments."""

    def plain(part: object) -> object:
        if isinstance(part, tuple):
            return [plain(each) for each in part]
        if not is_dataclass(part):
            return part
        record: dict[str, Any] = {"type": _TYPES[type(part)]} if type(part) in _TYPES else {}
        record |= {field.name: plain(getattr(part, field.name)) for field in fields(part) if field.compare}
        if isinstance(part, Stage):
            texts = rule_texts(part, rules, range(len(part.rules)))
            for rule, text in zip(record["rules"], texts, strict=True):
                rule["text"] = text
        return record

    whole = {"kb": LANGUAGE_VERSION} | {name: plain(getattr(rules, name)) for name in _FILE_FIELDS}
    return json.dumps(whole, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
