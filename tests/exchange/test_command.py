from dataclasses import replace

import pytest

import kb
from kb.exchange.formats import FORMATS, Format, Imported, Reader, writers
from support.commands import FIELD_GUIDE, run


@pytest.mark.parametrize(("ending", "name"), [(".py", "python"), (".mjs", "javascript"), (".PMML", "pmml")])
def test_the_ending_picks_the_format(tmp_path, ending, name):
    run("export", FIELD_GUIDE, "-o", path := tmp_path / f"model{ending}")
    assert path.read_text("utf-8") == kb.load(FIELD_GUIDE).export(name)


@pytest.mark.parametrize("name", ["model.onnx", "model.js", "model"])
def test_an_unknown_ending_is_an_error_unless_the_format_is_named(tmp_path, name):
    failed = run("export", FIELD_GUIDE, "-o", path := tmp_path / name, code=1)
    assert ".pmml" in failed.stderr and "--format" in failed.stderr
    assert not path.exists()
    run("export --format javascript", FIELD_GUIDE, "-o", path)
    assert "export function decide" in path.read_text("utf-8")


@pytest.mark.parametrize("name", writers())
def test_each_format_finds_its_writer(name):
    assert kb.parse("target y: a, b\nattribute x: number\nif x > 3 then a\notherwise b").export(name)


def test_an_importer_is_one_entry(tmp_path, monkeypatch):
    def read(path):
        text = path.read_text().replace(" | ", "\n")
        return Imported(kb.parse(text).rules, text)

    def place(problems, text):
        return [replace(each, message=f"part {each.line}: {each.message}") for each in problems]

    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(FORMATS, "line", Format((".line",), reader=Reader(read, place, "line", "an editor")))
    text = "target y: a, b | attribute x: number | if x > 3 then a"
    (tmp_path / "good.line").write_text(text)
    (tmp_path / "bad.line").write_text(text + " | example: x = 5 gives y = b")
    run("import good.line")
    assert kb.load("good").rules == kb.load("good.line").rules
    assert "]: part 4: " in run("check bad.line", code=1).stdout
    assert "]: part 4: " in run("import bad.line", code=1).stderr
    assert "is a line: edit it in an editor" in run("fmt good.line", code=1).stderr
    assert "no export format" in run("export good -o out.line", code=1).stderr
