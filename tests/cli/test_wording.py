"""Python and the command line each hear of their own options, and read one table of exports."""

from pathlib import Path

import pytest

import kb
from kb.export.formats import FORMATS, ExportFormat
from kb.grammar.messages import Note
from support.commands import run


def test_a_store_error_is_worded_for_each_interface():
    with pytest.raises(kb.KbError, match=r"kb\.learn") as caught:
        kb.load()
    assert caught.value.code == "empty-store" and "--" not in str(caught.value)
    said = run("show rules", code=1).stderr
    assert "`kb learn DATA`" in said and "--db" in said


@pytest.mark.parametrize(
    "command", ["infer penguins.csv", "check --data penguins.csv", "infer --case sex=male"]
)
def test_a_note_is_worded_for_each_interface(command):
    base = kb.learn("penguins.csv", method="list", options=kb.ReadOptions(missing=["NA", "-9"]))
    kb.Store().save(base)
    for notes in (base.infer("penguins.csv").notes, kb.check(base, "penguins.csv").notes):
        assert all(isinstance(note, Note) and "--" not in note for note in notes)
        assert "missing-codes" in {note.code for note in notes}
    said = run(command).stderr
    assert "--missing" in said and "ReadOptions" not in said


def test_an_export_is_one_entry(monkeypatch):
    monkeypatch.setitem(FORMATS, "classes", ExportFormat((".txt",), lambda rules: rules.classes[0]))
    base = kb.load("field_guide.rules")
    run("export field_guide.rules -o out.txt")
    assert Path("out.txt").read_text().strip() == base.export("classes") == base.classes[0]
