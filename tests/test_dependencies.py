"""One use of each dependency. CI also runs this file with their lowest allowed versions."""

import openpyxl
import pytest

import kb
from kb.cluster import run_tasks
from support.clusters import local_cluster
from support.commands import FIELD_GUIDE, PENGUINS, run
from support.files import learned


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("import", FIELD_GUIDE)
    return tmp_path


@pytest.mark.parametrize("ending", ["csv", "parquet", "jsonl"])
def test_results_can_be_read_again(ending):
    run(f"infer --keep-all --scores -o out.{ending}", PENGUINS)
    assert list(kb.load().predict(f"out.{ending}")) == list(kb.load().predict(PENGUINS))


def test_a_table_on_the_screen_and_a_report(folder):
    assert "field_guide" in run("list --format table").stdout
    run("report -o page.html --data", PENGUINS)
    assert "<svg" in (folder / "page.html").read_text(encoding="utf-8")


def test_a_workbook():
    book = openpyxl.Workbook()
    for row in [("size", "y"), (1.5, "p"), (7, "q")]:
        book.active.append(row)
    book.save("table.xlsx")
    assert learned("table.xlsx")[0] == {"size": [1.5, 7], "y": ["p", "q"]}


def test_a_dmn_model():
    run("export -o model.dmn")
    assert list(kb.load("model.dmn").predict(PENGUINS)) == list(kb.load().predict(PENGUINS))


def test_an_estimator():
    from kb.sklearn import RuleClassifier

    sizes, classes = [[size % 10] for size in range(60)], [size % 10 > 4 for size in range(60)]
    assert RuleClassifier(method="list").fit(sizes, classes).score(sizes, classes) == 1


def test_the_baselines():
    entries = "knn,cart,naive-bayes,lda,svm,logistic"
    assert kb.compare(PENGUINS, methods=entries, folds=2).skipped == []


def test_a_dask_cluster():
    with local_cluster(1) as cluster:
        assert list(run_tasks(cluster.scheduler_address, divmod, [(7, 2)])) == [(3, 1)]
