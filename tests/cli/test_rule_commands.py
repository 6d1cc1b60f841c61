import csv
import io
import json
import sys
from pathlib import Path

import pytest

import kb
from support.commands import FIELD_GUIDE, run, run_json


@pytest.fixture
def editor(monkeypatch):
    """Each time it opens, it logs what it saw and makes the next (old, new) replacement, if any is left."""

    def install(*changes):
        Path("changes.json").write_text(json.dumps(changes))
        Path("editor.py").write_text(
            "import json, pathlib, sys\n"
            "draft, plan = pathlib.Path(sys.argv[1]), pathlib.Path('changes.json')\n"
            "changes = json.loads(plan.read_text())\n"
            "open('seen.txt', 'a').write(draft.read_text())\n"
            "if changes: draft.write_text(draft.read_text().replace(*changes[0]))\n"
            "plan.write_text(json.dumps(changes[1:]))\n"
        )
        monkeypatch.setenv("VISUAL", f"{sys.executable} -S editor.py")

    return install


def test_export_edit_import_and_revert():
    run("learn penguins.csv --no-validate")
    run("export -o penguins.rules")
    file = Path("penguins.rules")
    assert "#> " in file.read_text() and kb.load(file) == kb.load()
    expert = "decide by first\n  keep e1: if island = Torgersen then Adelie  # Seen.\ndecide by score"
    file.write_text(file.read_text().replace("decide by score", expert))
    assert "kb diff penguins@1 penguins@2 --data penguins.csv" in run("import penguins.rules -m mine").stderr
    assert "# Seen." in run("export").stdout
    first, *others = run_json("show rules")
    # The new stage takes rows from the old one, whose figures are then no longer true.
    assert first["rows"] is None and others == [
        row | {"stage": "2", "rows": None, "precision": None} for row in run_json("show rules penguins@1")
    ]
    run("revert penguins@1")
    assert run("export").stdout == run("export penguins@1").stdout
    history = [(each["action"], each["hand_edited"]) for each in run_json("log")]
    assert history == [("revert", False), ("import", True), ("learn", False)]
    assert [(each["name"], each["version"]) for each in run_json("list")] == [("penguins", 3)]


def test_the_example_imports_from_stdin_without_a_warning():
    assert run("import - --name guide", input=FIELD_GUIDE.read_text()).stderr.startswith("Saved guide@1")


def test_export_takes_its_format_from_the_ending_and_never_replaces_an_input():
    run("import field_guide.rules")
    run("export -o guide.json")
    run("export -o guide.sql --table birds")
    assert json.loads(Path("guide.json").read_text()) and "birds" in Path("guide.sql").read_text()
    run("export -o kb.db", code=1)
    run("export field_guide.rules -o field_guide.rules", code=1)
    assert kb.load().text == Path("field_guide.rules").read_text()


def test_every_save_is_checked_against_the_training_ranges(editor):
    run("learn penguins.csv --no-validate")
    editor(("decide by score", "decide by score\n  kilos: if body_mass_g < 3.5 then Adelie +1"))
    said = run("edit").stderr
    assert "warning[" in said and "kilos" in said and "Saved penguins@2" in said


def test_a_rejected_draft_reopens_with_its_errors(editor):
    run("import field_guide.rules")
    editor(("island = Dream", "iland = Biscoe"), ("iland = B", "island = B"))
    run("edit")
    assert "did you mean `island`" in Path("seen.txt").read_text()
    assert kb.load().text == FIELD_GUIDE.read_text().replace("island = Dream", "island = Biscoe")
    assert not list(Path().glob("*draft*"))


def test_an_abandoned_draft_is_kept_and_resumed(editor):
    run("import field_guide.rules")
    editor(("island = Dream", "iland = Biscoe"))
    assert "field_guide@1.draft.rules" in run("edit", code=1).stderr
    assert kb.load().version == 1
    editor(("iland = B", "island = B"))
    assert "resuming" in run("edit").stderr
    assert "island = Biscoe" in kb.load().text


def test_an_unchanged_draft_or_a_failed_editor_saves_nothing(editor, monkeypatch):
    run("import field_guide.rules")
    editor()
    assert "Nothing changed" in run("edit").stderr
    monkeypatch.setenv("VISUAL", "false")
    run("edit", code=1)
    assert kb.load().version == 1 and not list(Path().glob("*draft*"))


def test_editing_a_file_writes_it_back(editor):
    editor(("+5", "five"), ("Gentoo five", "Gentoo   +6"))
    run("edit field_guide.rules")
    assert Path("field_guide.rules").read_text() == FIELD_GUIDE.read_text().replace(" +5", "   +6")
    assert not Path("kb.db").exists()


@pytest.mark.parametrize("columns", [60, 80, 120])
def test_rules_fit_the_screen(columns):
    run("learn penguins.csv --no-validate --from field_guide.rules")
    shown = run("show rules --format table", env={"COLUMNS": str(columns)}).stdout
    rules = [line for line in shown.splitlines() if line.startswith(" ")]
    assert len(rules) > 4 and max(map(len, rules)) <= columns


def test_many_rules_are_summarised_unless_all_are_asked_for():
    rules = (f"if x = {value} then {'ab'[value % 2]}" for value in range(1500))
    Path("many.rules").write_text("\n".join(["target y: a, b", "attribute x: number", *rules]))
    Path("rows.csv").write_text("x,y\n1234,a\n1234,a\n7,b\n")
    shown = run("eval rows.csv --kb many.rules --format table").stdout
    assert "x = 1234" in shown and "750 for a" in shown and "--all" in shown and shown.count("\n") < 40
    assert run("show rules many.rules --all --format table").stdout.count(": if ") == 1500
    assert len(run_json("show rules many.rules")) == 1500


def test_show_reduct_and_attributes():
    Path("r.rules").write_text(
        "target y: a, b\nattribute x: number, lower is better\nattribute c: p < q\nattribute z: date\n"
        "scale x coarse: cuts 3, 5\nreduct hypergraph: x at coarse, c\nif x > 3 then a"
    )
    assert [(row["attribute"], row["cuts"]) for row in run_json("show reduct r.rules")] == [
        ("x", "3, 5"),
        ("c", None),
    ]
    assert "2 of 3 attributes" in run("show reduct r.rules --format table").stdout
    assert [list(row.values()) for row in run_json("show attributes r.rules")] == [
        ["x", "number", None, "lower", 1, None, "lower is better"],
        ["c", "ordered", "p < q", None, 0, None, "closed"],
        ["z", "date", None, None, 0, None, None],
    ]


def test_users_text_stays_text():
    odd = ["[red]a:smile:", "b\x1b[2J\x9b\u202e"]
    rows = [[row % 9, odd[row % 9 > 4]] for row in range(90)]
    with open("odd.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([["=1+1", "y\x07"], *rows])
    commands = ["learn odd.csv -m '=cmd() \x1b[0m'", "show rules", "show attributes", "eval odd.csv", "log"]
    shown = "".join(run(f"{command} --format table").output for command in commands)
    assert odd[0] in shown and "\\u001b[2J" in shown and not set(shown) & set("\x1b\x9b\x07\u202e")
    assert next(csv.DictReader(io.StringIO(run("show attributes").stdout)))["attribute"] == "'=1+1"
    assert run_json("show attributes")[0]["attribute"] == "=1+1"
    assert {each["name"] for each in run_json("eval odd.csv")["classes"]} == set(odd)


@pytest.mark.parametrize(
    "command", ["show rules", "log", "export", "edit", "revert a@1", "refit penguins.csv"]
)
def test_commands_that_need_a_store_never_create_one(command):
    assert "no rules in kb.db" in run(command, code=1).stderr
    assert run_json("list") == [] and not Path("kb.db").exists()
