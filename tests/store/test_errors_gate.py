"""Rules with an overlap or a failing example do not run, unless they are a stored version."""

import pickle
import subprocess
import sys

import pytest

import kb
from kb.exchange.formats import FORMATS
from support.commands import run

HEAD = "target y: a, b\nattribute x: number\n"
FAULTY = {
    "overlap": HEAD
    + "let twice = 2 * x\ndecide by unique\nif twice > 1 then a\nif x > 2 then b\notherwise b\n",
    "example": HEAD + "if x > 1 then a\notherwise b\nexample: x = 3 gives y = b\n",
}
ROWS = {"x": [0, 1.5, 3, 4] * 5, "y": list("baaa") * 5}
USES = [
    lambda base: base.decide({"x": 3}),
    lambda base: base.predict(ROWS),
    lambda base: base.infer(ROWS),
    lambda base: base.evaluate(ROWS),
    lambda base: kb.drift(base, ROWS, ROWS),
    lambda base: kb.report_page(base, ROWS),
    lambda base: pickle.loads(pickle.dumps(base)).predict(ROWS),
    *(lambda base, name=name: base.export(name) for name in FORMATS),
]


@pytest.fixture(params=FAULTY)
def code(request):
    return request.param


@pytest.fixture
def file(code, tmp_path):
    (tmp_path / "a.rules").write_text(FAULTY[code])
    (tmp_path / "rows.csv").write_text("x,y\n" + "0,b\n3,a\n" * 5)
    return tmp_path / "a.rules"


@pytest.fixture
def store(file, monkeypatch):
    """A store with a version that was saved when the checks were less strict."""
    store = kb.Store(file.with_name("kb.db"))
    with monkeypatch.context() as earlier:
        earlier.setattr("kb.base.find_errors", lambda rules: [])
        store.import_file(file)
    return store


def test_rules_with_an_error_cannot_be_used_or_saved(code, file):
    for base in (kb.load(file), kb.parse(FAULTY[code]), kb.parse(HEAD).edited(FAULTY[code])):
        for use in (*USES, lambda base: kb.Store(file.with_name("kb.db")).save(base, "a")):
            with pytest.raises(kb.RuleError, match=rf"error\[{code}\]"):
                use(base)


def test_the_commands_that_mend_such_a_file_open_it(code, file):
    rows = file.with_name("rows.csv")
    assert f"error[{code}]" in run("infer --case x=3 --kb", file, code=1).stderr
    assert f"error[{code}]" in run("check", file, "--data", rows, code=1).stdout
    assert "No change" in run("diff", file, file, "--data", rows).stdout
    run("show rules", file)
    run("fmt", file)


def test_a_stored_version_still_does_everything(store):
    for use in USES:
        use(store.load("a"))
    assert store.revert("a@1").decide({"x": 3}).decision == "a"
    assert kb.check(store.load("a")).errors


def test_building_on_such_a_version_says_how_to_go_on(code, store, file):
    result = run("refit", file.with_name("rows.csv"), "--db", store.path, code=1)
    advice = {
        "overlap": "It still decides, but correct it with `kb edit a@1`",
        "example": "change the example",
    }
    assert advice[code] in result.stderr


def test_plain_rules_do_not_load_the_checks():
    script = (
        f"import sys, kb; kb.parse({HEAD + 'otherwise a'!r}).engine;"
        "assert not {'kb.grammar.checks', 'kb.inference.examples'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
