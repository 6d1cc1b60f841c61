"""Python and the command line each hear of their own options, and read one table of exports."""

from pathlib import Path

import pytest

import kb
from kb.exchange.formats import FORMATS, Format
from kb.grammar.messages import Note
from support.commands import run


def test_a_store_error_is_worded_for_each_interface():
    with pytest.raises(kb.KbError, match=r"kb\.learn") as caught:
        kb.load()
    assert caught.value.code == "empty-store" and "--" not in str(caught.value)
    said = run("show rules", code=1).stderr
    assert "`kb learn DATA`" in said and "--db" in said


@pytest.mark.parametrize("command", ["learn --no-validate", "compare --methods list", "reduce"])
def test_a_note_is_worded_for_each_interface(command):
    Path("visits.csv").write_text("id,age,ill\n" + "".join(f"{n},{n % 9},{n % 9 > 4}\n" for n in range(40)))
    (note,) = (
        each for each in kb.learn("visits.csv", validate=False).notes if each.code == "columns-left-out"
    )
    assert isinstance(note, Note) and "`start=`" in note and "--" not in note
    said = run(f"{command} visits.csv").stderr
    assert "--from" in said and "start=" not in said


def test_an_export_is_one_entry(monkeypatch):
    monkeypatch.setitem(FORMATS, "classes", Format((".txt",), lambda rules: rules.classes[0]))
    base = kb.load("field_guide.rules")
    run("export field_guide.rules -o out.txt")
    assert Path("out.txt").read_text().strip() == base.export("classes") == base.classes[0]
