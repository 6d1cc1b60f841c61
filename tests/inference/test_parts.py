"""Many files at once, here and on a real cluster of worker processes."""

import os
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas
import pytest

import kb
from kb.inference.folder import infer_folder
from support.clusters import local_cluster
from support.commands import FIELD_GUIDE, PENGUINS, run

INFER = f"infer --kb '{FIELD_GUIDE}'"
NAMES = ["part-1.parquet", "part-2.parquet", "part-10.parquet"]


@pytest.fixture(autouse=True)
def parts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("parts").mkdir()
    penguins = pandas.read_csv(PENGUINS)
    for index, name in enumerate(NAMES):
        penguins[index::3].to_parquet(f"parts/{name}", index=False)
    Path("parts/_SUCCESS").touch()


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(2) as running:
        yield running


def contents(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


@pytest.mark.parametrize(
    "data", ["'parts/*.parquet'", "'parts/*'", "parts", " ".join(f"parts/{x}" for x in NAMES)]
)
def test_parts_go_to_a_folder_or_into_one_table(data):
    assert "Wrote 344 rows to out/" in run(f"{INFER} {data} -o out/").stderr
    assert sorted(contents("out")) == sorted(NAMES)
    run(f"{INFER} {data} -o all.parquet")
    whole = pandas.read_parquet("all.parquet")
    assert whole.file.unique().tolist() == [f"parts/{name}" for name in NAMES]
    for name in NAMES:
        run(f"{INFER} parts/{name} -o one.parquet")
        assert contents("out")[name] == Path("one.parquet").read_bytes()
        own = whole[whole.file == f"parts/{name}"].drop(columns="file").reset_index(drop=True)
        assert own.equals(pandas.read_parquet("one.parquet"))


def test_subfolders_formats_and_leftovers():
    for name in ("year=1/a.csv", "year=2/a.data"):
        Path("tree", name).parent.mkdir(parents=True)
        Path("tree", name).write_bytes(PENGUINS.read_bytes())
    run(f"{INFER} tree -o out/")
    assert sorted(contents("out")) == ["year=1/a.csv", "year=2/a.csv"]
    assert "this run did not write" in run(f"{INFER} 'tree/**/a.*' -o out --format jsonl").stderr
    assert "year=2/a.jsonl" in contents("out")


def test_no_result_replaces_an_input_or_another_result():
    before = contents("parts")
    assert "holds the input" in run(f"{INFER} parts -o parts/", code=1).stderr
    Path("parts/part-1.csv").write_bytes(PENGUINS.read_bytes())
    assert "would both be written" in run(f"{INFER} parts -o out/ --format csv", code=1).stderr
    assert contents("parts").items() > before.items() and not Path("out").exists()


def test_kept_columns_must_agree_in_one_table():
    pandas.read_csv(PENGUINS).assign(extra=1).to_parquet("parts/part-3.parquet")
    assert "other columns" in run(f"{INFER} parts --keep-all -o all.csv", code=1).stderr


@pytest.mark.parametrize("where", ["here", "cluster"])
def test_a_bad_part_leaves_earlier_results_as_they_were(where, request):
    option = f"--cluster {request.getfixturevalue('cluster').scheduler_address}" if where == "cluster" else ""
    run(f"{INFER} parts -o out/ --scores")
    before = contents("out")
    pandas.DataFrame({"island": ["Dream"]}).to_parquet("parts/part-99.parquet")
    assert "part-99.parquet has no column" in run(f"{INFER} parts -o out/ {option}", code=1).stderr
    assert contents("out") == before


def test_a_local_cluster_gives_what_a_local_run_gives(monkeypatch):
    monkeypatch.setenv("KB_THREADS", "2")
    options = "--keep-all --scores --explain --reasons 2"
    here = run(f"{INFER} 'parts/*.parquet' -o here/ {options}")
    there = run(f"{INFER} 'parts/*.parquet' -o there/ {options} --cluster local")
    assert contents("there") == contents("here")
    assert there.stderr.replace("there/", "here/") == here.stderr


def test_results_are_the_same_when_workers_die(cluster):
    base = kb.load(FIELD_GUIDE)
    expected = infer_folder(base, "parts", "here")
    with cluster.get_client() as client:
        workers = client.run(os.getpid).values()
    # A worker that opens the pipe waits there, in the middle of its task.
    stalling = Path("parts", NAMES[1])
    stalling.rename("aside")
    os.mkfifo(stalling)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(infer_folder, base, "parts", "there", cluster=cluster.scheduler_address)
        with stalling.open("wb"):
            Path("aside").replace(stalling)
            for worker in workers:
                os.kill(worker, signal.SIGKILL)
        assert running.result(60) == expected
    assert contents("there") == contents("here")


def test_a_scheduler_that_does_not_answer(monkeypatch):
    monkeypatch.setattr("kb.cluster.CONNECT_SECONDS", 0.3)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        assert "cannot reach" in run(f"{INFER} parts -o out/ --cluster {address}", code=1).stderr
    assert not Path("out").exists()


def test_without_dask_the_error_names_the_extra(monkeypatch, cluster):
    address = cluster.scheduler_address
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "[cluster]" in run(f"{INFER} parts -o out/ --cluster {address}", code=1).stderr
