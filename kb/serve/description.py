"""Describes knowledge bases from their declarations: as OpenAPI for programs, and as a form for the page."""

from collections.abc import Iterable
from importlib import metadata
from typing import Any
from urllib.parse import quote

from kb.base import KnowledgeBase
from kb.engine.outcomes.classes import CLASS_SEPARATOR
from kb.grammar.graph.reasons import MAX_REASONS
from kb.grammar.model import Attribute, Decider, labels_of
from kb.grammar.phrases import print_value
from kb.serve.answers import other_keys
from kb.serve.messages import DEEPEST_NESTING, JSON, MOST_BYTES, MOST_CASES

Schema = dict[str, Any]

_FORMS = {"date": "A date, as 2025-03-01 or 2025-03-01 14:30", "time": "A time of day, as 09:15"}
_MOST_SUGGESTED = 1000
_TEXT: Schema = {"type": "string"}
_TEXT_OR_NULL: Schema = {"type": ["string", "null"]}
_NUMBER_OR_NULL: Schema = {"type": ["number", "null"]}
_VERSION: Schema = {"type": "integer", "minimum": 1}
_ERROR: Schema = {"$ref": "#/components/schemas/Error"}
_OPTIONS = {
    "scores": ({"type": "boolean", "default": False}, "Add each class's score, and the points."),
    "reasons": (
        {"type": "integer", "minimum": 0, "maximum": MAX_REASONS, "default": 0},
        "Add up to this many reasons, the weightiest first.",
    ),
    "explain": ({"type": "boolean", "default": False}, "Add the whole explanation, or each bad value."),
}
_FAILURES = {
    "400": f"The body is not JSON or is nested more than {DEEPEST_NESTING} deep, or an option is wrong.",
    "401": "The token is missing or wrong.",
    "403": "The Host header is wrong, or a page of another site sent the request.",
    "404": "The store has no such name or version.",
    "408": "The request took too long to arrive.",
    "413": f"The body has more than {MOST_BYTES:,} bytes or {MOST_CASES:,} cases.",
    "415": f"The content type is not {JSON}.",
    "422": "The single case is bad, or the declarations refuse it.",
    "503": "The store cannot be read at present.",
}


def form_of(base: KnowledgeBase) -> dict[str, Any]:
    """What a form needs: the attributes that the rules read, and each other target's key in an answer."""
    others, keys = [each.target for each in base.rules.other_results], other_keys(base.rules)
    return {
        "name": base.name,
        "version": base.version,
        "target": base.target.name,
        "label": base.target.label,
        "unit": base.target.unit,
        "others": [
            {"name": each.name, "key": keys[each.name], "label": each.label, "unit": each.unit}
            for each in others
        ],
        "attributes": [
            {
                "name": each.name,
                "label": each.label,
                "unit": each.unit,
                "kind": each.kind,
                "required": each.required,
                "categories": each.categories if each.unlisted != "allowed" else _suggested(each),
                "closed": each.unlisted != "allowed",
                "hint": value_hint(each),
            }
            for each in base.rules.used_attributes
        ],
    }


def openapi(bases: Iterable[KnowledgeBase], has_token: bool) -> Schema:
    """An OpenAPI 3.1 document with one operation for each knowledge base."""
    paths = {f"/decide/{quote(str(base.name), safe='')}": {"post": _operation(base)} for base in bases}
    health = {
        "200": _body(_object({"status": {"const": "ok"}}), "The store can be read."),
        "503": _body(_ERROR, _FAILURES["503"]),
    }
    faults = {"attributes": {"type": "array", "items": _object({"name": _TEXT, "message": _TEXT})}}
    error = _object({"error": _object({"code": _TEXT, "message": _TEXT}, faults)}, {"version": _VERSION})
    return {
        "openapi": "3.1.0",
        "info": {"title": "kb", "version": metadata.version("kb-rules")},
        "paths": paths | {"/health": {"get": {"operationId": "health", "security": [], "responses": health}}},
        "security": [{"token": []}] if has_token else [],
        "components": {
            "schemas": {"Error": error},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(base: KnowledgeBase) -> Schema:
    attributes, answer = base.rules.used_attributes, _answer(base)
    case = _object(
        {each.name: _value(each) for each in attributes if each.required},
        {each.name: _value(each) for each in attributes if not each.required},
    )
    cases = {"type": "array", "items": case, "maxItems": MOST_CASES}
    answers = {"type": "array", "items": {"oneOf": [answer, _ERROR]}}
    return {
        "operationId": f"decide_{base.name}",
        "summary": f"Decide {base.target.name}",
        "description": f"As of version {base.version}. Add `@{base.version}` to the path to keep to it.",
        "parameters": [
            {"name": name, "in": "query", "description": text, "schema": schema}
            for name, (schema, text) in _OPTIONS.items()
        ],
        "requestBody": _body({"oneOf": [case, cases]}, "A case, or a list of them.") | {"required": True},
        "responses": {
            "200": _body({"oneOf": [answer, answers]}, "An answer, or a list with an entry for each case."),
            **{status: _body(_ERROR, text) for status, text in _FAILURES.items()},
        },
    }


def _value(attribute: Attribute) -> Schema:
    """What a case may give for the attribute."""
    codes = [each for each in attribute.missing if not attribute.required]
    is_number = attribute.kind == "number"
    types = ["integer" if attribute.whole else "number"] if is_number else []
    if not is_number or attribute.percent or attribute.unit:
        types.append("string")
    schema: Schema = {"type": types if attribute.required else [*types, "null"]}
    if is_number:
        schema |= _range(attribute.lowest, attribute.highest)
    if attribute.unlisted == "refused":
        schema["enum"] = [*attribute.categories] if attribute.required else [*attribute.categories, None]
    elif known := attribute.categories or _suggested(attribute):
        schema["examples"] = list(known)
    if codes and attribute.kind in ("number", "category"):
        schema = {"anyOf": [schema, {"enum": codes}]}
    notes = [
        value_hint(attribute),
        "A value not in the examples counts as missing" if attribute.unlisted == "missing" else "",
    ]
    return schema | _words(attribute.label, *notes)


def _suggested(attribute: Attribute) -> tuple[str, ...]:
    """The values to offer where any may be typed. A long table's keys are too many to be of help."""
    known = attribute.categories or attribute.tested
    return known if len(known) <= _MOST_SUGGESTED else ()


def _words(title: str | None, *notes: str) -> Schema:
    words = {"title": title, "description": ". ".join(filter(None, notes))}
    return {key: text for key, text in words.items() if text}


def value_hint(attribute: Attribute) -> str:
    """What the declaration says of a value, in words."""
    bounds = (("at least", attribute.lowest), ("at most", attribute.highest))
    codes = ", ".join(print_value(each, attribute) for each in attribute.missing)
    parts = [
        _FORMS.get(attribute.kind, ""),
        "a whole number" if attribute.whole else "",
        "a percentage, as 45%" if attribute.percent else "",
        f"in {attribute.unit}" if attribute.unit else "",
        " and ".join(f"{word} {print_value(each, attribute)}" for word, each in bounds if each is not None),
        codes and f"codes for missing: {codes}",
    ]
    hint = "; ".join(filter(None, parts))
    return hint[:1].upper() + hint[1:]


def _answer(base: KnowledgeBase) -> Schema:
    others, main = base.rules.other_results, base.rules.main
    reason = {
        "rule": _TEXT,
        "points": _NUMBER_OR_NULL,
        "missed": {"type": "boolean"},
        "because": _TEXT_OR_NULL,
        "text": _TEXT,
    }
    return _object(
        {"decision": _result(main), "confidence": _NUMBER_OR_NULL, "rule": _TEXT_OR_NULL}
        | {other_keys(base.rules)[each.target.name]: _result(each) for each in others}
        | {"version": _VERSION},
        {
            "scores": {"type": "object", "additionalProperties": {"type": "number"}},
            "points": _NUMBER_OR_NULL,
            "reasons": {"type": "array", "items": _object(reason)},
            "explanation": _TEXT,
        },
    )


def _result(decider: Decider) -> Schema:
    target = decider.target
    if target.is_date:
        return _TEXT_OR_NULL | _words(target.label, "A date, as 2025-03-01 or 2025-03-01T14:30:00")
    if target.kind == "amount":
        words = _words(target.label, f"In {target.unit}" if target.unit else "")
        return _NUMBER_OR_NULL | _range(target.lowest, target.highest) | words
    if any(stage.traits.lists_classes for stage in decider.stages):
        return _TEXT_OR_NULL | _words(target.label, f"Classes, joined by `{CLASS_SEPARATOR}`")
    kind = "string" if target.labels == "text" else target.labels
    return {"type": [kind, "null"], "enum": [*labels_of(target), None]} | _words(target.label)


def _range(lowest: float | None, highest: float | None) -> Schema:
    return {key: bound for key, bound in (("minimum", lowest), ("maximum", highest)) if bound is not None}


def _object(required: Schema, optional: Schema | None = None) -> Schema:
    return {"type": "object", "properties": required | (optional or {}), "required": list(required)}


def _body(schema: Schema, description: str) -> Schema:
    return {"description": description, "content": {JSON: {"schema": schema}}}
