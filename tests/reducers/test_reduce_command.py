import re
import shutil
import subprocess
import sys
from pathlib import Path

import networkx as nx
import pytest

import kb
from kb.reduction.reduce import stored_hypergraph
from support.commands import EXAMPLES, PENGUINS, ROOT, run, run_json

# Row 2 has no class, and rows 5 and 6 differ only in theirs. `copy` can stand in for `size`.
TABLE = """size,copy,colour,noise,y
1,10,red,0,a
1,10,red,1,
2,20,red,0,b
1,10,blue,0,b
2,20,blue,1,a
2,20,blue,1,b
1,10,red,1,a
2,20,red,1,b
1,10,blue,1,b
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("t.csv").write_text(TABLE)
    shutil.copytree(EXAMPLES, "examples")


def test_json_has_everything_that_was_asked_for():
    result = run_json("reduce t.csv --method pawlak --core --all --approximations")
    assert [each["cuts"] for each in result["attributes"]] == [None, None]
    assert result["core"] == ["colour"] and result["reducts_complete"]
    assert [[each["name"] for each in reduct] for reduct in result["reducts"]] == [
        ["size", "colour"],
        ["copy", "colour"],
    ]
    assert result["inconsistent_rows"] == [5, 6] and result["quality"] == 0.75
    assert {"classes": "a", "rows": 3, "lower": 2, "upper": 4} in result["approximations"]


def test_a_list_that_was_cut_short_says_so():
    assert "1 reduct listed. There may be more" in run("reduce t.csv --all --limit 1 --format table").stdout
    assert "2 reducts in all" in run("reduce t.csv --all --limit 2 --format table").stdout


def test_a_pipe_gets_only_csv():
    result = run("reduce t.csv --method pawlak --core")
    assert (
        result.stdout.splitlines()[0] == "attribute,gain,conflicts,core"
        and len(result.stdout.splitlines()) == 3
    )
    assert "Stopped because" in result.stderr


@pytest.mark.parametrize("method", ["hypergraph", "pawlak"])
def test_a_saved_reduct_gives_the_same_table_again(method):
    run(f"reduce examples/penguins.csv --method {method} -o found.csv --save found.rules")
    run("reduce examples/penguins.csv --kb found.rules -o applied.csv")
    assert Path("found.csv").read_text() == Path("applied.csv").read_text()
    kept = [name for name, _ in kb.load("found.rules").rules.reduct.attributes]
    assert sorted(Path("found.csv").read_text().split("\n")[0].split(",")) == sorted([*kept, "species"])


def test_the_reduced_table_needs_every_attribute_that_it_has():
    run("reduce examples/penguins.csv -o small.csv")
    again = kb.reduce("small.csv", method="pawlak")
    assert again.dropped == [] and again.approximations.quality == kb.reduce(PENGUINS).approximations.quality


def test_a_learned_reduct_applies_to_rows_without_a_class():
    run("learn examples/penguins.csv --method hypergraph --no-validate")
    lines = run("reduce examples/new_penguins.csv --kb penguins").stdout.splitlines()
    assert (
        set(lines[0].split(",")) == dict(kb.load("penguins").rules.reduct.attributes).keys()
        and len(lines) == 6
    )


def test_dates_are_written_as_dates():
    Path("d.csv").write_text(
        "day,y\n" + "".join(f"2024-03-{day:02},{'ab'[day > 4]}\n" for day in range(1, 9))
    )
    assert run_json("reduce d.csv")["attributes"][0]["cuts"] == ["2024-03-04"]
    assert run("reduce d.csv -o -").stdout.splitlines()[1] == "<= 2024-03-04,a"
    assert run("reduce d.csv --method pawlak -o -").stdout.splitlines()[1] == "2024-03-01,a"


def test_bins_make_a_number_an_ordered_target():
    result = run_json(
        "reduce examples/suppliers.csv --method dominance --target on_time_pct --bins 3 --approximations"
    )
    assert [each["classes"].split()[1] for each in result["approximations"]] == [
        "most",
        "most",
        "least",
        "least",
    ]


@pytest.mark.parametrize("method", ["hypergraph", "dominance"])
def test_attributes_that_tell_nothing_give_an_empty_reduct(method):
    columns = {"x": [1, 1, 1, 1], "y": ["a", "b", "a", "b"]}
    declared = kb.parse("attribute x: number")
    assert kb.reduce(columns, method=method, start=declared).attributes == []
    base = kb.learn(columns, method=method, start=declared)
    assert kb.parse(base.text) == base and len(set(base.predict(columns))) == 1


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("reduce t.csv -o t.csv", 1, "t.csv"),
        ("reduce t.csv --save t.csv", 1, "t.csv"),
        ("reduce t.csv -o same.csv --save same.csv", 2, "the same file"),
        ("reduce t.csv --method pawlak --set beta=1", 1, "no setting `beta`"),
        ("reduce t.csv --kb examples/field_guide.rules", 1, "has no reduct"),
        ("reduce t.csv --kb examples/field_guide.rules --core", 2, "--core has no effect"),
        ("reduce examples/penguins.csv --method dominance", 1, "target species: Adelie < Chinstrap < Gentoo"),
    ],
)
def test_mistakes_are_explained(command, code, message):
    assert message in run(command, code=code).stderr
    assert Path("t.csv").read_text() == TABLE


def test_the_reduct_covers_the_completion_edges_of_its_hypergraph():
    found = kb.reduce(PENGUINS)
    base = kb.learn(PENGUINS, method="hypergraph", validate=False)
    for graph in (found.hypergraph, stored_hypergraph(base, PENGUINS)):
        chosen = {node for node, is_chosen in graph.nodes(data="chosen") if is_chosen}
        assert nx.is_bipartite(graph) and chosen == set(base.rules.reduct.attributes)
        edges = [node for node, kind in graph.nodes(data="kind") if kind == "edge"]
        assert sum(len(graph.nodes[edge]["attributes"]) for edge in edges) == len(base.rules.attributes)
        ours = [edge for edge in edges if not graph.nodes[edge]["attributes"]]
        assert ours and all(chosen & set(graph[edge]) for edge in ours)


def test_the_example_is_what_its_script_generates():
    generated = subprocess.check_output([sys.executable, "examples/make_suppliers.py"], text=True)
    assert generated == Path("examples/suppliers.csv").read_text()


@pytest.mark.parametrize("page", ["hypergraph", "dominance"])
def test_the_pages_examples_run(page):
    text = (ROOT / "docs" / "methods" / f"{page}.md").read_text(encoding="utf-8")
    blocks = re.findall(r"^```(sh|python|rules)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    assert blocks
    for language, block in blocks:
        if language == "sh":
            for line in block.splitlines():
                assert "warning[" not in run(line.removeprefix("kb ")).stderr
        elif language == "python":
            exec(block, {})
        else:
            kb.parse(block)
