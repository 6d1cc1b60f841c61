import csv
import io
import re
import shlex
from pathlib import Path

import pytest

import kb
from kb.grammar.checks import Findings
from kb.learners.baselines import BASELINES
from kb.learners.registry import METHODS
from support.commands import run, run_json


def write_loans(path="loans.csv"):
    """A tenth of the rows are bad, and most of those are in a band where under half are."""
    rows = [
        f"A{row:05},{row % 40},{'bad' if row % 40 > 29 and row % 7 < 3 else 'good'}" for row in range(840)
    ]
    Path(path).write_text("\n".join(["id,debt,risk", *rows]))


def test_learn_tells_the_whole_story_and_its_next_command_runs():
    result = run("learn penguins.csv")
    for expected in (
        "Target: species (the last column",
        "decide by score",
        "precision",
        "not learned from",
        "Baseline 44.2%",
        " of 68",
    ):
        assert expected in result.stdout
    assert "Saved penguins@1" in result.stderr
    run(shlex.join(shlex.split(result.stderr.splitlines()[-1])[2:]))


def test_learn_names_what_it_left_out_and_points_to_costs_for_a_neglected_class():
    write_loans()
    result = run("learn loans.csv")
    assert "Left out: id" in result.stdout and "--cost bad=5" in result.stderr
    assert "choose bad" in run("learn loans.csv --cost bad=5").stdout
    costs = [run_json(f"eval loans.csv --kb loans@{version} --cost bad=5")["cost"] for version in (1, 2)]
    assert costs[1] < costs[0]
    assert run_json("eval loans.csv")["cost"] == costs[1]


def test_learning_over_hand_edits_says_where_they_are_and_from_carries_them():
    run("import field_guide.rules --name penguins")
    said = run("learn penguins.csv --no-validate").stderr
    assert "penguins@1 holds hand edits" in said and "--from penguins@1" in said
    assert "hand edits" not in run("learn penguins.csv --no-validate --from penguins@1").stderr
    assert "keep torgersen" in kb.load().text and "# Where the bird" in kb.load().text


def test_unchanged_rules_keep_their_labels():
    run("learn penguins.csv --no-validate")
    Path("penguins.rules").write_text(kb.load().text.replace(" r1:", " mine:"))
    run("import penguins.rules")
    run("learn penguins.csv --no-validate")
    assert kb.load("penguins@3") == kb.load("penguins@2")


def test_eval_gives_the_same_figures_in_every_format():
    guide = Path("field_guide.rules")
    guide.write_text(re.sub("otherwise Adelie|; usually .*", "", guide.read_text()))
    figures = run_json("eval penguins.csv --kb field_guide.rules")
    assert figures["undecided"] == 1 and figures["confusion"]["Gentoo"]["Gentoo"] == 123
    rows = csv.DictReader(io.StringIO(run("eval penguins.csv --kb field_guide.rules").stdout))
    assert [float(row["value"]) for row in rows if row["measure"] == "accuracy"] == [figures["accuracy"]]
    table = run("eval penguins.csv --kb field_guide.rules --format table").stdout
    for expected in (
        f"{figures['accuracy']:.1%}",
        "Undecided 0.3%",
        "123 of 124",
        "AUC",
        "actual \\ decided",
    ):
        assert expected in table
    assert not Path("kb.db").exists()


def test_eval_says_when_the_data_is_the_training_data_and_can_gate():
    run("learn penguins.csv --no-validate")
    assert "training data" in run("eval penguins.csv --min-accuracy 0.9").stderr
    assert (
        "below --min-accuracy"
        in run("eval penguins.csv --kb field_guide.rules --min-accuracy 1", code=1).stderr
    )


def test_refit_saves_a_version():
    run("import field_guide.rules")
    assert "Saved field_guide@2" in run("refit penguins.csv").stderr
    assert [each["action"] for each in run_json("log")] == ["refit", "import"]
    assert run_json("show rules")[0]["rows"] == 52


def test_methods_lists_every_setting():
    listed = {(row["method"], row["setting"]) for row in run_json("methods")}
    assert listed >= {(method.name, each.key) for method in METHODS.values() for each in method.settings}
    assert all(name in run("methods --format table").stdout for name in METHODS)


def test_methods_names_the_baselines_and_shows_their_settings():
    closing = run("methods --format table").stdout.splitlines()[-1]
    for name, baseline in BASELINES.items():
        assert name in closing
        rows = run_json(f"methods {name}")
        assert [(row["setting"], row["default"]) for row in rows] == [
            (each.key, each.default) for each in baseline.settings
        ]
    assert "--methods knn:k=5" in run("methods knn --format table").stdout


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("learn nowhere.csv", 1, "nowhere.csv"),
        ("learn penguins.csv --target specie", 1, "species"),
        ("learn penguins.csv --set nonsense=1", 1, "no setting"),
        ("learn penguins.csv --cost Emperor=5", 1, "Emperor"),
        ("learn penguins.csv --name a@1", 1, "--name a_1"),
        ("learn penguins.csv --db penguins.csv", 1, "not a kb store"),
        ("learn penguins.csv --db nowhere/kb.db", 1, "folder"),
        ("learn penguins.csv --cost Adelie", 2, "CLASS=COST"),
        ("learn penguins.csv --cost Adelie=-1", 2, "--cost"),
        ("learn penguins.csv --method magic", 2, "scorecard"),
        ("eval penguins.csv", 1, "kb learn"),
        ("eval penguins.csv --kb field_guide.rules --cost Emperor=2", 1, "not a class"),
        ("show reduct field_guide.rules", 1, "no reduct"),
        ("import penguins.csv", 1, "is a table"),
        ("lern", 2, "Did you mean 'learn'"),
    ],
)
def test_a_mistake_is_explained_and_saves_nothing(command, code, message):
    assert message in run(command, code=code).stderr
    assert not Path("kb.db").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [("--ignore island", "tests `island`, which is ignored"), ("--target sex", "this run learns `sex`")],
)
def test_keep_rules_that_cannot_carry_over_are_refused_by_name(flags, cause):
    said = run(f"learn penguins.csv --from field_guide.rules {flags}", code=1).stderr
    assert "`keep torgersen`" in said and cause in said


def test_from_a_file_says_that_rules_without_keep_stay_behind():
    said = run("learn penguins.csv --no-validate --from field_guide.rules").stderr
    assert "only `keep` rules carry over" in said and "stay in field_guide.rules" in said


def test_thresholds_for_another_target_are_refused():
    run("learn penguins.csv --target sex --cost male=2 --no-validate")
    assert "`choose`" in run("learn penguins.csv --from penguins --target species", code=1).stderr


def test_from_names_the_options_that_it_leaves_behind():
    run("learn penguins.csv --no-validate --ignore island --max-rules 3 --crisp")
    said = run("learn penguins.csv --no-validate --from penguins --crisp").stderr
    assert "`--max-rules 3`" in said and kb.load().rules.attribute_by_name["island"].never_used


def test_carried_thresholds_are_judged_by_their_costs():
    write_loans()
    run("learn loans.csv --cost bad=5 --no-validate")
    result = run("learn loans.csv --from loans")
    assert "a missed bad costs 5" in result.stdout and "the majority, which costs 450" in result.stdout
    assert "accept cheap mistakes" in result.stdout and "note: these rules" not in result.stderr


def test_a_referral_band_is_judged_fairly_and_not_replaced_in_silence():
    write_loans()
    run("learn loans.csv --cost bad=5 --no-validate")
    Path("loans.rules").write_text(
        kb.load().text.replace("chance >= 0.167", "chance >= 0.9").replace("chance >= 0\n", "chance >= 0.9\n")
    )
    run("import loans.rules")
    assert kb.load("loans@2").evaluate("loans.csv").cost > kb.load("loans@1").evaluate("loans.csv").cost
    assert "`choose` lines" not in run("learn loans.csv --from loans --no-validate").stderr
    assert "`choose` lines" in run("learn loans.csv --from loans@2 --cost bad=2 --no-validate").stderr


def test_costs_name_classes_as_cells_do():
    data = {"x": [1, 2, 3, 4] * 9, "y": [True, True, False, False] * 9}
    base = kb.learn(data, costs={True: 3}, validate=False)
    assert base.record.costs == {"true": 3} and base.evaluate(data, costs={"FALSE": 2}).costs == {"false": 2}


def test_refit_takes_a_name_and_refuses_declarations_alone():
    assert kb.refit("field_guide.rules", "penguins.csv").name == "field_guide"
    with pytest.raises(kb.KbError, match="no rules to fit"):
        kb.refit(kb.parse("target species: Adelie, Gentoo"), "penguins.csv")


def test_a_table_is_neither_read_as_rules_nor_exported_over():
    table = Path("penguins.csv").read_bytes()
    assert run("check penguins.csv", code=1).stderr.count("\n") == 1
    assert "-o penguins.rules" in run("export field_guide.rules -o penguins.csv", code=1).stderr
    assert Path("penguins.csv").read_bytes() == table


def test_slips_in_naming_get_the_right_form():
    run("import field_guide.rules")
    assert "kb show rules NAME" in run("show field_guide", code=2).stderr
    assert "NAME@1" in run("revert 1", code=1).stderr
    assert "Set EDITOR" in run("edit", code=1, env={"VISUAL": "no-such-editor"}).stderr
    with pytest.raises(kb.KbError, match="kb.parse"):
        kb.load(kb.load().text)


def test_a_save_says_when_its_check_was_cut_short(monkeypatch):
    monkeypatch.setattr("kb.checking.on_text.check_text", lambda *_: Findings(notes=["cut short"]))
    assert "note: cut short" in run("import field_guide.rules").stderr


def test_rules_that_could_not_be_loaded_again_are_never_saved():
    Path("vote.rules").write_text(Path("field_guide.rules").read_text().replace("by first", "by vote"))
    said = run("learn penguins.csv --no-validate --method hypernetwork --from vote.rules", code=1).stderr
    assert "do not go together" in said and not Path("kb.db").exists()
