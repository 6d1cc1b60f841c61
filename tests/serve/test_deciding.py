"""Answers, bad cases and the limits on a request."""

import csv
import json
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

import kb
from kb.serve import answers
from kb.serve.messages import MOST_BYTES, MOST_CASES
from support.commands import FIELD_GUIDE, PENGUINS
from support.serving import EARNER, save, serving

APPROVED = {"decision": "approve", "confidence": 0.8, "rule": "earner", "version": 1}


def test_one_case_gets_one_answer(client):
    assert client.decide("loans", EARNER).json == client.decide("loans@1", EARNER).json == APPROVED
    assert client.decide("loans", EARNER | {"id": "x" * 20_000}).json == APPROVED
    assert client.decide("loans", EARNER | {"income": -999}).json["rule"] == "otherwise"


def test_reasons_and_the_explanation_come_on_request(client):
    answer = client.decide("loans?reasons=2&explain=true", {"age": 15}).json
    (reason,) = answer["reasons"]
    assert (reason["rule"], reason["because"]) == ("minor", "too young to sign")
    assert "15" in reason["text"] and "too young to sign" in answer["explanation"]


def test_other_targets_scores_and_points(client):
    assert client.decide("card?scores=true", {"debt": 250, "age": 70}).json == {
        "decision": "good",
        "confidence": pytest.approx(0.8),
        "rule": "settled",
        "target_rule": "high",
        "fee": 7.5,
        "flags": "big; old",
        "version": 1,
        "scores": pytest.approx({"good": 0.8, "bad": 0.2}),
        "points": 540,
    }


def test_a_list_is_decided_as_a_table_is(store):
    base = kb.Store(store).import_file(FIELD_GUIDE)
    with PENGUINS.open() as file, serving(store) as client:
        served = client.decide("field_guide", list(csv.DictReader(file))).json
    for answer, row in zip(served, base.infer(PENGUINS), strict=True):
        assert (answer["decision"], answer["rule"]) == (row["decision"], row["rule"])
        assert answer["confidence"] == pytest.approx(row["confidence"])


@pytest.mark.parametrize(
    ("case", "code", "cause"),
    [
        ('{"income": 5}', "case-refused", "`age` is required"),
        ('{"age": 130}', "case-refused", "ends at 120"),
        ('{"age": 30, "job": "pilot"}', "case-refused", "`pilot`"),
        ('{"age": 30, "job": "\\ud800"}', "case-refused", "`job`"),
        ('{"age": "old"}', "bad-cell", "`age`"),
        ('{"age": 1e999}', "case-refused", "`age`"),
        ('{"age": ' + "9" * 5000 + "}", "case-refused", "`age`"),
        ('{"age": 30, "incme": 50}', "unknown-attribute", "did you mean `income`"),
        ('{"age": [30]}', "bad-case", "takes one value"),
        ('{"age": {"a": 1, "b": 2}}', "bad-case", "takes one value"),
        ('{"age": 30, "more": {"income": 1, "income": 2}}', "bad-case", "`income` twice"),
        ('{"age": 15, "age": 30}', "bad-case", "`age` twice"),
        (json.dumps(dict.fromkeys(range(1100), 1)), "bad-case", "1,000 keys"),
        ("null", "bad-case", "JSON object"),
        ('"text"', "bad-case", "JSON object"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_case_names_its_cause_and_spares_its_neighbours(client, case, code, cause):
    alone, good = client.decide("loans", case.encode()), json.dumps(EARNER)
    assert alone.fault == (422, code) and cause in alone.message
    together = client.decide("loans", f"[{good}, {case}, {good}]".encode())
    assert (together.status, together.json) == (200, [APPROVED, alone.json | {"version": 1}, APPROVED])


@pytest.mark.parametrize(
    ("case", "ending"),
    [
        ({"pay": "52,800"}, "`52,800` may be 52800 or 52.8; write the one that you mean"),
        ({"due": "01/02/2020"}, "its month first; write the year first, as in 2025-03-01"),
        ({"due": "25/03/49"}, "Write the year in four digits"),
        ({"due": 45000}, "`45000` is not a date, such as 2025-03-01"),
    ],
)
def test_advice_names_nothing_that_a_caller_lacks(store, case, ending):
    declared = "target y: a, b\nattribute pay: number\nattribute due: date\n"
    save(store, "bills", declared + "if pay > 1 and due > 2020-01-01 then a\notherwise b")
    with serving(store) as client:
        assert client.decide("bills", case).message.endswith(ending)


def test_explaining_a_bad_case_lists_every_bad_value(client):
    case = {"Income": "lots", "job": "pilot"}
    error = client.decide("loans?explain=true", case).json["error"]
    assert [(each["name"], each["message"]) for each in error["attributes"]] == [
        ("age", "`age` is required, but it is missing"),
        ("income", "`lots` is not a number"),
        ("job", "`job` is `pilot`, which is none of fixed, freelance"),
    ]
    assert client.decide("loans?explain=true", [case]).json[0]["error"] == error


def test_a_fault_in_kb_spares_the_neighbours_too(client, monkeypatch):
    answer = answers.answer
    monkeypatch.setattr(answers, "answer", lambda base, case, wanted: answer(base, case or 1 / 0, wanted))
    failed, good = client.decide("loans", [{}, EARNER]).json
    assert (failed["error"]["code"], good) == ("internal-error", APPROVED)


@pytest.mark.parametrize(
    ("reference", "body", "fault"),
    [
        ("loans", b"", (400, "bad-json")),
        ("loans", b'{"age": 3', (400, "bad-json")),
        ("loans", b'{"job": "\xff"}', (400, "bad-json")),
        ("loans", b"[" * 100_000, (400, "too-deep")),
        ("loans", [{}] * (MOST_CASES + 1), (413, "too-many-cases")),
        ("loans?score=true", EARNER, (400, "bad-option")),
        ("loans?reasons=-1", EARNER, (400, "bad-option")),
        ("loans?explain=perhaps", EARNER, (400, "bad-option")),
        ("loans@2", EARNER, (404, "unknown-version")),
        ("loans@" + "9" * 30, EARNER, (404, "unknown-version")),
        ("loans@", EARNER, (404, "unknown-version")),
        ("", EARNER, (404, "unknown-name")),
        ("@1", EARNER, (404, "unknown-name")),
        (FIELD_GUIDE.as_posix(), EARNER, (404, "unknown-name")),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_request(client, reference, body, fault):
    assert client.decide(reference, body).fault == fault


def test_a_long_whole_number_keeps_its_digits(store):
    code = 123456789012345678901234567890
    declared = "kb 3\ntarget y: a, b\nattribute code: text\n"
    save(store, "codes", declared + f'decide by first\n if code = "{code}" then a\notherwise b')
    with serving(store) as client:
        decided = client.decide("codes", [{"code": code}, {"code": code + 1}]).json
    assert [each["decision"] for each in decided] == ["a", "b"]


def test_brackets_in_text_are_not_nesting(client):
    assert client.decide("loans", EARNER | {"note": '\\"[{' * 100}).json == APPROVED
    assert client.decide("loans", []).json == []


def test_other_routes_fail_in_json(client):
    assert client.get("/decide/loans").fault == (405, "wrong-method")
    assert client.get("/nothing").fault == (404, "no-route")


@pytest.mark.parametrize(
    ("header", "start"),
    [
        (("Content-Length", MOST_BYTES + 1), b""),
        (("Transfer-Encoding", "chunked"), b"%x\r\n" % (2 * MOST_BYTES) + b" " * (MOST_BYTES + 1)),
    ],
    ids=["stated", "chunked"],
)
def test_a_large_body_is_refused_before_it_has_been_sent(client, header, start):
    with client.connect() as connection:
        connection.putrequest("POST", "/decide/loans")
        connection.putheader("Content-Type", "application/json")
        connection.putheader(*header)
        connection.endheaders(start)
        response = connection.getresponse()
        assert (response.status, json.load(response)["error"]["code"]) == (413, "body-too-large")


def test_a_caller_that_sends_it_all_still_hears_why(client):
    assert client.decide("loans", b" " * (2 * MOST_BYTES)).fault == (413, "body-too-large")


def test_a_long_list_lets_other_requests_through(client, monkeypatch):
    answer, started, overtaken = answers.answer, Event(), Event()

    def slowly(*arguments):
        started.set()
        overtaken.wait(0.02)
        return answer(*arguments)

    monkeypatch.setattr(answers, "answer", slowly)
    with ThreadPoolExecutor(1) as pool:
        long = pool.submit(client.decide, "loans", [EARNER] * 2000)
        assert started.wait(30)
        assert client.decide("loans", EARNER).json == APPROVED
        assert client.decide("loans?explain=true", [EARNER]).json[0]["explanation"]
        assert not long.done()
        overtaken.set()
        assert long.result().json == [APPROVED] * 2000
