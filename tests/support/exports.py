"""Runs exported Python, JavaScript and PMML on cases, and says what kb's `decide` makes of the same cases.

An answer is a dict of fields, or the text of the error. Node.js and each PMML engine start once.
"""

import atexit
import json
import subprocess
from datetime import date, datetime, timedelta
from functools import cache

import pytest

from kb.grammar.messages import KbError
from kb.record import column_name

_NODE = """
import { createInterface } from "node:readline";
for await (const line of createInterface({ input: process.stdin })) {
  const [source, cases] = JSON.parse(line);
  let answers;
  try {
    const { decide, CaseError } = await import(`data:text/javascript,${encodeURIComponent(source)}`);
    answers = cases.map((input) => {
      try {
        return decide(input, { scores: true });
      } catch (error) {
        if (error instanceof CaseError) return error.message;
        throw error;
      }
    });
  } catch (error) {
    answers = { crash: String(error) };
  }
  console.log(JSON.stringify(answers));
}
"""


@pytest.fixture(scope="session")
def run_javascript():
    command = ["node", "--input-type=module", "--eval", _NODE]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as node:

        def run(base, cases):
            node.stdin.write(json.dumps([base.export("javascript"), cases]).encode() + b"\n")
            node.stdin.flush()
            answers = json.loads(node.stdout.readline())
            assert isinstance(answers, list), answers
            return [each if isinstance(each, str) else _with_flat_scores(each) for each in answers]

        yield run


def run_python(base, cases):
    program = {}
    exec(base.export("python"), program)

    def answer(case):
        try:
            return _with_flat_scores(program["decide"](case, scores=True))
        except program["CaseError"] as error:
            return str(error)

    return list(map(answer, cases))


@cache
def _java():
    """Java runs in a process of its own, which ends with this one. Inside, it would take over the signals."""
    import jpmml_evaluator

    backend = jpmml_evaluator.make_backend("py4j")
    atexit.register(backend.destroyGateway)
    return backend


def run_pmml(base, cases):
    import jpmml_evaluator

    evaluator = jpmml_evaluator.make_evaluator(base.export("pmml").encode(), _java())
    names = [each.getName() for each in evaluator.getOutputFields()]

    def answer(case):
        try:
            found = evaluator.evaluate(dict(case))
        except jpmml_evaluator.JavaError as error:
            return str(error)
        assert found[base.target.name] == found[names[0]]
        return _pmml_answer(base, [(name, found[name]) for name in names])

    return list(map(answer, cases))


def run_pypmml(base, cases):
    """As it does for a frame, pypmml gets JSON. Its Java ends with this process."""
    import pypmml
    from py4j.protocol import Py4JJavaError

    model = pypmml.Model.fromString(base.export("pmml"))
    names = model.outputNames

    def answer(case):
        try:
            (found,) = json.loads(model.predict(json.dumps([case])))
        except Py4JJavaError as error:
            return error.java_exception.getMessage()
        return _pmml_answer(base, [(name, found[name]) for name in names])

    return list(map(answer, cases))


def _pmml_answer(base, outputs):
    fields = dict(zip(["decision", "confidence", "rule"], dict(outputs[:3]).values(), strict=True))
    fields |= outputs[3:]
    if fields["rule"] == "refused" and fields["decision"] is None:
        return "the case is refused"
    scores = {name: fields.pop(f"probability({name})") for name in base.classes}
    return _with_flat_scores(fields | {"scores": {k: v for k, v in scores.items() if v is not None}})


def run_kb(base, cases):
    def answer(case):
        try:
            decision = base.decide(case)
        except KbError as error:
            return str(error)
        fields = {"decision": decision.decision, "confidence": decision.confidence, "rule": decision.rule}
        figures = {"scores": decision.scores}
        figures |= {"points": decision.points} if any(stage.odds for stage in base.rules.stages) else {}
        others = [(each.target.name, decision.results[each.target.name]) for each in base.rules.other_results]
        fields |= {column_name(name, [*fields, *figures]): value for name, value in others}
        return _with_flat_scores(fields | figures)

    return list(map(answer, cases))


def _with_flat_scores(fields):
    """JavaScript's keys are text, and it puts those that look like numbers first."""
    scores = fields.pop("scores")
    keys = [json.dumps(key).removesuffix(".0") if not isinstance(key, str) else key for key in scores]
    return fields | {f"score of {key}": value for key, value in zip(keys, scores.values(), strict=True)}


def _with_iso_dates(fields):
    """JavaScript gives a date as text."""
    assert isinstance(fields, dict), fields
    return {key: str(value) if isinstance(value, date) else value for key, value in fields.items()}


def as_cases(rules, rows):
    """The strategies' rows, with their dates and times as ISO text."""

    def cell(value, kind):
        if value is None or kind not in ("date", "time"):
            return value
        moment = datetime(1970, 1, 1) + timedelta(seconds=round(value * 86_400))
        return str(moment if kind == "date" else moment.time())

    return [{each.name: cell(row[each.name], each.kind) for each in rules.attributes} for row in rows]


def check_export(run, base, cases, may_raise=False):
    """The export answers as kb does. With `may_raise`, it may raise where kb answers."""
    for case, found, expected in zip(cases, run(base, cases), run_kb(base, cases), strict=True):
        if isinstance(expected, str):
            assert isinstance(found, str), (case, found, expected)
            assert may_raise or ("is refused" in found) == ("is refused" in expected), (case, found, expected)
        elif not (may_raise and isinstance(found, str)):
            near = {
                key: pytest.approx(value, abs=2e-9, rel=1e-12) if isinstance(value, float) else value
                for key, value in expected.items()
            }
            assert _with_iso_dates(found) == _with_iso_dates(near), (case, found, expected)
