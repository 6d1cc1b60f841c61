"""The OpenAPI description is valid and true, and so are the manual's examples."""

import json
import re

import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

import kb
from support.commands import FIELD_GUIDE, ROOT
from support.serving import EARNER, save, serving

KINDS = """kb 3
target late: 0, 1
attribute due: date
attribute opens: time
attribute used: number; in %
attribute spo2: number; from 50 to 100; missing 999
attribute city: Oslo, Rome, ...
attribute code: text
decide by first
  if due > 2025-03-01 and opens > "09:15" and used > 5 and spo2 > 90 and city = Oslo and code = E11 then 1
otherwise 0
"""


def schema_of(document, name, *steps):
    part = document["paths"][f"/decide/{name}"]["post"]
    for step in (*steps, "content", "application/json", "schema"):
        part = part[step]
    return Draft202012Validator(part | {"components": document["components"]})


def test_it_is_valid_for_every_kind_of_attribute_and_name(store):
    save(store, "a {b}", KINDS)
    save(store, "declarations", "kb 3\nattribute age: number\n")
    with serving(store, token="x" * 16) as client:
        headers = {"Authorization": "Bearer " + "x" * 16}
        document = client.get("/openapi.json", headers).json
        case = {
            "due": "2025-04-01",
            "opens": "10:00",
            "used": "45%",
            "spo2": 95,
            "city": "Oslo",
            "code": "E11",
        }
        answer = client.decide("a%20%7Bb%7D", case, headers).json
    validate(document)
    assert list(document["paths"]) == ["/decide/a%20%7Bb%7D", "/decide/loans", "/health"]
    assert document["security"] == [{"token": []}] and answer["decision"] == 1
    schema_of(document, "a%20%7Bb%7D", "responses", "200").validate(answer)
    cases = schema_of(document, "a%20%7Bb%7D", "requestBody")
    assert [cases.is_valid(case | {"spo2": each}) for each in (95, 999, 101)] == [True, True, False]
    assert cases.is_valid([{"city": "Bern"}])


@pytest.mark.parametrize(
    "case", [EARNER, {"age": 0, "job": None}, {}, {"age": None}, {"age": 121}, {"age": 30, "job": "pilot"}]
)
def test_it_allows_the_cases_that_the_service_decides(client, case):
    document, reply = client.get("/openapi.json").json, client.decide("loans", case)
    assert schema_of(document, "loans", "requestBody").is_valid(case) == (reply.status == 200)
    schema_of(document, "loans", "responses", str(reply.status)).validate(reply.json)


def test_it_describes_every_field_of_an_answer(client):
    document = client.get("/openapi.json").json
    validate(document)
    cases = [{"debt": 250, "age": 70}, {}, {"age": "old"}]
    answers = client.decide("card?scores=true&reasons=2&explain=true", cases).json
    schema = schema_of(document, "card", "responses", "200")
    schema.validate(answers)
    assert set(answers[0]) == set(schema.schema["oneOf"][0]["properties"])


def test_the_manual_shows_real_answers(store):
    page = (ROOT / "docs/serve.md").read_text(encoding="utf-8")
    calls = re.findall(r"/decide/([^\s']+)'? --json '(.*?)'\n```\n\n```json\n(.*?)```", page, re.DOTALL)
    kb.Store(store).import_file(FIELD_GUIDE)
    with serving(store) as client:
        assert len(calls) == 2
        for reference, body, shown in calls:
            assert client.decide(reference, body.encode()).json == json.loads(shown)
