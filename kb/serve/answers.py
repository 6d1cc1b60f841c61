"""Decides the cases of a request, and gives each answer as plain data."""

import logging
import time
from collections.abc import Iterator, Mapping
from functools import lru_cache
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import parse_qsl

from kb.base import KnowledgeBase
from kb.engine.engine import evaluate
from kb.explain.results import table_of
from kb.explain.story import Contribution
from kb.grammar.graph.declared import refusals
from kb.grammar.graph.reasons import MAX_REASONS
from kb.grammar.messages import KbError
from kb.grammar.model import RuleSet
from kb.record import column_name
from kb.serve.messages import AmbiguousObject, BadValues, RequestError, error_fields, message_of, to_json
from kb.tables.case import read_case, reader_of
from kb.tables.cells.spelling import Names
from kb.wording import shown


def faults_of(rules: RuleSet, case: Mapping[str, object]) -> dict[str, str]:
    """What is wrong with each attribute's value, in declared order."""
    attributes, faults = rules.used_attributes, {}
    names = [each.name for each in attributes]
    values: dict[str, float | str | None] = dict.fromkeys(names)
    for attribute, key in zip(attributes, Names(case).find_each(names), strict=True):
        name = attribute.name
        try:
            (values[name],) = read_case({name: None if key is None else case[key]}, [attribute])
        except KbError as error:
            faults[name] = message_of(error).removeprefix(f"{shown(name)} in the case: ")
    if grounds := refusals(rules):
        table = table_of(attributes, [list(values.values())])
        for ground, holds in zip(
            grounds, evaluate(rules, [each.test for each in grounds], table).holds, strict=True
        ):
            if holds[0]:
                faults.setdefault(ground.attribute.name, ground.cause(values[ground.attribute.name]))
    return {name: faults[name] for name in names if name in faults}


FIELDS = ("decision", "confidence", "rule", "version", "scores", "points", "reasons", "explanation", "error")
MOST_OTHER_KEYS = 1000
"""Each key that is not an attribute is compared with those that a case lacks, which takes time."""
_SLICE_SECONDS = 0.01
_SWITCHES = {"true": True, "1": True, "false": False, "0": False}


class Wanted(NamedTuple):
    """What a request asks for beside the decision."""

    scores: bool = False
    reasons: int = 0
    explain: bool = False


@lru_cache(maxsize=16)
def read_query(query: bytes) -> Wanted:
    given = dict(parse_qsl(query.decode(errors="replace"), keep_blank_values=True))
    scores, explain = (_switch(name, given.pop(name, "false")) for name in ("scores", "explain"))
    reasons = given.pop("reasons", "0")
    if reasons not in map(str, range(MAX_REASONS + 1)):
        raise _bad_option(f"`reasons` takes a whole number from 0 to {MAX_REASONS}, not {shown(reasons)}")
    if given:
        raise _bad_option(f"there is no option {shown(next(iter(given)))}; use scores, reasons or explain")
    return Wanted(scores, int(reasons), explain)


def _switch(name: str, text: str) -> bool:
    if text.lower() not in _SWITCHES:
        raise _bad_option(f"`{name}` takes true or false, not {shown(text)}")
    return _SWITCHES[text.lower()]


def _bad_option(text: str) -> RequestError:
    return RequestError(HTTPStatus.BAD_REQUEST, "bad-option", text)


def other_keys(rules: RuleSet) -> Mapping[str, str]:
    """For each result but the main one, its key in an answer."""
    return _free_keys(tuple(each.target.name for each in rules.other_results))


@lru_cache(maxsize=64)
def _free_keys(targets: tuple[str, ...]) -> Mapping[str, str]:
    keys: dict[str, str] = {}
    for target in targets:
        key = target
        while (free := column_name(key, [*FIELDS, *keys.values()])) != key:
            key = free
        keys[target] = key
    return keys


def answer(base: KnowledgeBase, case: object, wanted: Wanted) -> dict[str, object]:
    """Raises KbError for a bad or refused case."""
    if not isinstance(case, dict):
        raise KbError("bad-case", "a case is a JSON object, from attribute to value")
    _refuse_repeated_keys(case)
    case = reader_of(base.rules).flat(case)
    if len(case) > len(base.rules.attributes) + MOST_OTHER_KEYS:
        raise KbError("bad-case", f"the case has over {MOST_OTHER_KEYS:,} keys that are not attributes")
    try:
        decision = base.decide(case)
    except KbError as error:
        if wanted.explain:
            raise BadValues(error, faults_of(base.rules, case)) from error
        raise
    fields: dict[str, object] = {
        "decision": decision.decision,
        "confidence": decision.confidence,
        "rule": decision.rule,
    }
    if base.rules.others:
        results = decision.results
        fields |= {key: results[target] for target, key in other_keys(base.rules).items()}
    fields["version"] = base.version
    if wanted.scores:
        fields["scores"] = decision.scores
        if any(stage.odds for stage in base.rules.stages):
            fields["points"] = decision.points
    if wanted.reasons:
        fields["reasons"] = list(map(_reason_fields, decision.reasons[: wanted.reasons]))
    if wanted.explain:
        fields["explanation"] = decision.explanation
    return fields


def _refuse_repeated_keys(case: dict[str, object]) -> None:
    if isinstance(case, AmbiguousObject):
        raise KbError("bad-case", f"the case has the key {shown(case.key)} twice")
    for value in case.values():
        if isinstance(value, dict):
            _refuse_repeated_keys(value)


def _reason_fields(reason: Contribution) -> dict[str, object]:
    return {
        "rule": reason.rule,
        "points": reason.points,
        "missed": reason.missed,
        "because": reason.because,
        "text": str(reason),
    }


def answer_list(base: KnowledgeBase, cases: list[object], wanted: Wanted) -> Iterator[str]:
    """A JSON list in slices, each of which takes only a moment. A bad case gets its own error."""
    parts, deadline = ["["], time.monotonic() + _SLICE_SECONDS
    for place, case in enumerate(cases):
        parts.append(("," if place else "") + _answer_or_error(base, case, wanted))
        if time.monotonic() > deadline:
            yield "".join(parts)
            parts, deadline = [], time.monotonic() + _SLICE_SECONDS
    yield "".join(parts) + "]"


def _answer_or_error(base: KnowledgeBase, case: object, wanted: Wanted) -> str:
    try:
        return to_json(answer(base, case, wanted))
    except KbError as error:
        fields = error_fields(error)
    except Exception:
        logging.getLogger(__name__).exception("A case in a list failed.")
        fields = error_fields(internal_error())
    return to_json(fields | {"version": base.version})


def internal_error() -> RequestError:
    fault = "kb failed on this; the server's log has the details"
    return RequestError(HTTPStatus.INTERNAL_SERVER_ERROR, "internal-error", fault)
