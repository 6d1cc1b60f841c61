import csv
import io
import subprocess
import sys
from pathlib import Path
from statistics import fmean, stdev

import numba
import numpy as np
import pytest

import kb
from kb.comparison import folds
from kb.learners.registry import METHODS
from support.clusters import local_cluster
from support.commands import PENGUINS, run, run_json

QUICK = ["scorecard", "list"]


def generated(seed, rows=60):
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, rows)).round(2)
    return {"a": a, "b": b, "y": np.where(a + b + random.normal(size=rows) / 2 > 0.5, "up", "down")}


@pytest.fixture
def tables(tmp_path):
    paths = [tmp_path / f"t{seed}.csv" for seed in range(3)]
    for seed, path in enumerate(paths):
        rows = zip(*generated(seed).values(), strict=True)
        path.write_text("a,b,y\n" + "".join(f"{a},{b},{y}\n" for a, b, y in rows))
    return paths


def without_times(comparison):
    return [row | {"seconds": 0} for row in comparison.fold_rows()]


def test_every_method_runs_or_is_skipped_with_its_reason():
    comparison = kb.compare(PENGUINS, "species", folds=2)
    assert {row["method"] for row in comparison.results} == set(METHODS) - {"auto", "card", "dominance"}
    card, skipped = comparison.skipped
    assert card.method == "card" and "two classes" in card.reason.command_line
    assert skipped.method == "dominance" and "--from" in skipped.reason.command_line
    accuracies = [round(row["accuracy"], 9) for row in comparison.results]
    assert accuracies == sorted(accuracies, reverse=True) and min(accuracies) > 0.8
    assert comparison.ranking is None


def test_the_folds_are_those_that_learning_validates_on():
    comparison = kb.compare(generated(0), methods=QUICK, seed=4)
    for row in comparison.results:
        validation = kb.learn(generated(0), method=row["method"], seed=4).record.validation
        assert row["accuracy"] == pytest.approx(validation.accuracy)


def test_a_summary_is_the_mean_and_spread_of_its_folds():
    comparison = kb.compare(generated(0), methods="list", folds=3, repeats=2, metric="auc")
    (summary,), rows = comparison.results, comparison.fold_rows()
    assert [(row["repeat"], row["fold"]) for row in rows] == [(r, f) for r in (1, 2) for f in (1, 2, 3)]
    assert [row["auc"] for row in rows[:3]] != [row["auc"] for row in rows[3:]]
    assert summary["auc"] == fmean(row["auc"] for row in rows) > 0.6
    assert summary["accuracy_sd"] == stdev(row["accuracy"] for row in rows)
    assert comparison.to_frame(per_fold=True).shape == (6, len(rows[0]))


def test_a_fit_that_compiled_is_timed_again(monkeypatch):
    learn_rules, sizes = folds.learn_rules, []

    def compiling_once(examples, *arguments):
        sizes.append(examples.row_count)
        if sizes.count(30) == 1:
            numba.njit(lambda: 0)()
        return learn_rules(examples, *arguments)

    monkeypatch.setattr(folds, "learn_rules", compiling_once)
    assert len(kb.compare(generated(0), methods="list", folds=2).folds) == 2
    assert sizes.count(30) == 3


def test_a_list_is_several_tables_unless_it_holds_rows():
    table = generated(0)
    rows = [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]
    assert list(kb.compare(rows, methods="list").baselines) == ["table 1"]
    assert list(kb.compare([table, generated(1)], methods="list").baselines) == ["table 1", "table 2"]


def test_files_with_one_stem_stay_apart(tables, tmp_path):
    (tmp_path / "other").mkdir()
    twin = tables[1].rename(tmp_path / "other" / tables[0].name)
    assert list(kb.compare([tables[0], twin], methods="list").baselines) == [str(tables[0]), str(twin)]


def test_only_methods_that_ran_on_every_table_are_ranked(tables):
    comparison = kb.compare([tables[0], PENGUINS], methods=[*QUICK, "dominance"], folds=2)
    assert set(comparison.ranking.mean_ranks) == set(QUICK)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"methods": "lst"}, "did you mean `list`"),
        ({"folds": 61}, "too few for 61 folds"),
        ({"folds": 1}, "`folds=` must be 2"),
        ({"repeats": 10**9}, "the limit is"),
        ({"metric": "f2"}, "no metric"),
        ({"metric": "auc", "folds": 40}, "two classes in every fold"),
        ({"methods": "afs", "crisp": True}, "no method could learn"),
    ],
)
def test_bad_requests_name_their_cause(arguments, message):
    with pytest.raises(kb.KbError, match=message):
        kb.compare(generated(0), **arguments)


def test_a_cluster_gives_the_local_results(tables):
    asked = {"methods": [*QUICK, "hypergraph+knn:k=3"], "folds": 2}
    with local_cluster(2) as cluster:
        remote = kb.compare(tables[:2], **asked, cluster=cluster.scheduler_address)
    assert without_times(remote) == without_times(kb.compare(tables[:2], **asked))


def test_the_command_ranks_several_tables_in_each_format(tables):
    command = "compare --methods scorecard,list --folds 2"
    shown = run(f"{command} --format table", *tables).stdout
    assert all(word in shown for word in ("t0", "log loss", "Mean rank", "Friedman", "Nemenyi", "Holm"))
    piped = run(command, *tables)
    assert len(list(csv.DictReader(io.StringIO(piped.stdout)))) == 6 and "Friedman" in piped.stderr
    result = run_json(command, *tables)
    assert sum(result["ranking"]["mean_ranks"].values()) == pytest.approx(3) and len(result["folds"]) == 12


def test_the_process_writes_each_fold(tables, tmp_path):
    output = tmp_path / "folds.csv"
    command = [sys.executable, "-m", "kb", "compare", tables[0], "--methods", "cart", "-o", output]
    subprocess.run(command, check=True, capture_output=True)
    rows = list(csv.DictReader(output.read_text().splitlines()))
    assert [(row["table"], row["fold"], row["rows"]) for row in rows] == [("t0", f, "12") for f in "12345"]


def test_two_settings_of_one_method_are_compared():
    results = kb.compare(generated(0), methods=["scorecard", ("scorecard", {"penalty": 50})], folds=2).results
    sizes = {row["method"]: row["conditions"] for row in results}
    assert sizes["scorecard:penalty=50"] < sizes["scorecard"]


def test_the_command_and_python_write_the_folds_and_the_diagram(tables, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("compare --methods list,lda --folds 2 -o ranks.svg -o folds.csv", *tables)
    comparison = kb.compare(tables, methods="list,lda", folds=2)
    comparison.save("own.svg", "own.jsonl")
    assert Path("ranks.svg").read_text() == Path("own.svg").read_text() == comparison.to_svg()
    assert [len(Path(each).read_text().splitlines()) for each in ("folds.csv", "own.jsonl")] == [13, 12]


@pytest.mark.parametrize(
    ("options", "count", "message"),
    [
        ("-o ranks.svg", 1, "two or more tables"),
        ("-o ranks.svg --methods list", 2, "two or more methods"),
        ("-o ranks.png", 2, "only as SVG"),
        ("-o absent/ranks.svg", 2, "no folder"),
    ],
)
def test_a_diagram_that_cannot_be_drawn_is_refused_before_any_work(
    options, count, message, tables, monkeypatch
):
    monkeypatch.chdir(tables[0].parent)
    monkeypatch.setattr("kb.comparison.compare", None)
    assert message in run(f"compare {options}", *tables[:count], code=1).stderr


def test_the_results_are_kept_when_too_few_methods_ran_to_be_drawn(tables, monkeypatch):
    monkeypatch.chdir(tables[0].parent)
    result = run("compare --methods list,knn:k=99 --folds 2 -o ranks.svg -o folds.csv", *tables, code=1)
    assert "two or more methods" in result.stderr and "t2,list" in result.stdout
    assert Path("folds.csv").exists() and not Path("ranks.svg").exists()


def test_the_command_never_writes_over_its_table(tables):
    before = tables[0].read_text()
    assert "is an input" in run("compare --methods list -o", tables[0], tables[0], code=1).stderr
    assert tables[0].read_text() == before


def test_a_note_names_the_methods_that_learned_from_a_sample(tables, monkeypatch):
    monkeypatch.setattr("kb.learners.pairwise.points.AUTO_ROWS", 20)
    assert "sample of the rows: afs\n" in run("compare --methods list,afs --folds 2", tables[0]).stderr
