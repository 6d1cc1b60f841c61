"""`kb infer` on large CSV files beside DuckDB and polars, and `decide` on one case beside zen-engine."""

from __future__ import annotations

import json
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import zen

import kb
from benchmarks.harness import KB, Figure, best_process_time, best_time, run_process, threads

ROWS = 2_000_000
EXPLAINED_ROWS = 100_000
REPEATS = 3
NUMBERS = [f"x{index}" for index in range(10)]
COLOURS = ["red", "green", "blue", "black"]
_IN_DUCKDB = """SET threads = 1; CREATE VIEW data AS FROM 'all.csv';
COPY (SELECT decision, confidence, rule FROM (\n{}\n)) TO 'out.csv'"""
_DUCKDB = "import duckdb; duckdb.sql(open('decide.sql', encoding='utf-8').read())"
_POLARS = "import polars; polars.read_csv('all.csv').select(polars.nth(0, 1, 2)).write_csv('out.csv')"
"""Reads the table, and writes as many columns as kb's decisions have."""


def measure(data: Path) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        yield from _whole_file("numeric", *_numeric(4), folder)
        yield from _whole_file("17-digit", *_numeric(None), folder)
        yield from _whole_file("mixed", *_mixed(data / "adult.csv"), folder)
    for rule_count in (10, 100):
        yield _one_case(rule_count)


def _numeric(decimals: int | None) -> tuple[pa.Table, str]:
    """Ten columns with these decimals or with all, and a scorecard of soft tests that reads them all."""
    random = np.random.default_rng(0)
    columns = random.normal(size=(len(NUMBERS), ROWS))
    table = pa.table(list(columns if decimals is None else columns.round(decimals)), NUMBERS)
    lines = ["target class: a, b, c", *(f"attribute {name}: number" for name in NUMBERS), "decide by score"]
    for index in range(20):
        low, high, points = random.normal(size=3).round(2)
        tests = f"{NUMBERS[index % 10]} > {low} ± 0.5 and {NUMBERS[(3 * index + 1) % 10]} < {high}"
        lines.append(f"if {tests} then {'abc'[index % 3]} {points:+}")
    return table, "\n".join([*lines, "always a +0.5"])


def _mixed(path: Path) -> tuple[pa.Table, str]:
    """Rows drawn from a table of numbers and categories, and the default learner's rules for it."""
    table = pyarrow.csv.read_csv(path)
    rows = np.random.default_rng(0).integers(table.num_rows, size=ROWS)
    return table.take(rows), kb.learn(path, validate=False).text


def _whole_file(kind: str, table: pa.Table, text: str, folder: Path) -> Iterator[Figure]:
    (folder / "model.rules").write_text(text, encoding="utf-8")
    plain = pyarrow.csv.WriteOptions(quoting_style="none", quoting_header="none")
    for name, rows in (("all", ROWS), ("some", EXPLAINED_ROWS)):
        pyarrow.csv.write_csv(table.slice(0, rows), folder / f"{name}.csv", plain)
    infer = [*KB, "infer", "--kb", "model.rules", "-o", "out.csv"]
    query = kb.parse(text).export("sql", dialect="duckdb").rstrip().removesuffix(";")
    (folder / "decide.sql").write_text(_IN_DUCKDB.format(query), encoding="utf-8")
    commands = [*infer, "all.csv"], [sys.executable, "-c", _DUCKDB], [sys.executable, "-c", _POLARS]
    run_process([*infer, "some.csv"], folder)
    with _one_core():
        runs = np.array([[run_process(each, folder) for each in commands] for _ in range(REPEATS)])
    (own, duckdb, polars), name = runs[:, :, 0].min(axis=0), f"kb infer, 2M {kind} rows"
    yield Figure(
        f"{name}, CSV to CSV", duckdb / own, "× as fast as DuckDB", at_least=3, detail=f"{own:.2f} s"
    )
    yield Figure(f"{name}, beside polars without rules", own / polars, "× as long", at_most=1.4)
    yield Figure(f"{name}, peak memory", runs[:, 0, 1].max(), "MB", at_most=500)
    with threads(2):
        seconds = best_process_time([*infer, "all.csv"], folder)
    yield Figure(f"{name}, two cores", own / seconds, "× as fast as one")
    seconds, megabytes = run_process([*infer, "some.csv", "--explain", "--reasons", "3"], folder)
    name = f"kb infer --explain --reasons 3, 100,000 {kind} rows"
    yield Figure(name, EXPLAINED_ROWS / seconds, "rows/s", detail=f"whole process, {megabytes:.0f} MB")


@contextmanager
def _one_core() -> Iterator[None]:
    """Whatever KB_THREADS says, Arrow reads ahead on a thread of its own, which must not get another core."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def _one_case(rule_count: int) -> Figure:
    """The same ordered list of three-test rules in both, checked to give the same decisions."""
    random = np.random.default_rng(rule_count)
    lines = ["target class: a, b, c", *(f"attribute {name}: number" for name in NUMBERS)]
    lines.append(f"attribute colour: {', '.join(COLOURS)}")
    rows = []
    for index in range(rule_count):
        above, below = random.choice(NUMBERS, 2, replace=False).tolist()
        low, high = random.uniform(0, 1.5, 2).round(2).tolist()
        colour, conclusion = COLOURS[index % 4], "abc"[index % 3]
        lines.append(f"if {above} > {low} and {below} < {-high} and colour = {colour} then {conclusion}")
        rows.append(
            {above: f"> {low}", below: f"< {-high}", "colour": f'"{colour}"', "class": f'"{conclusion}"'}
        )
    base, peer = kb.parse("\n".join([*lines, "otherwise a"])), _zen_table([*rows, {"class": '"a"'}])
    cases = [
        dict(zip(NUMBERS, random.normal(size=10).round(4).tolist(), strict=True), colour=COLOURS[index % 4])
        for index in range(2000)
    ]
    if [base.decide(case).decision for case in cases] != [peer.evaluate(x)["result"]["class"] for x in cases]:
        raise RuntimeError("kb and zen-engine decide differently")
    own = best_time(lambda: [base.decide(case) for case in cases], 5) / len(cases)
    other = best_time(lambda: [peer.evaluate(case) for case in cases], 5) / len(cases)
    detail = f"{own * 1e6:.1f} µs against {other * 1e6:.1f} µs"
    return Figure(
        f"decide, one case, {rule_count} rules", other / own, "× zen-engine", at_least=10, detail=detail
    )


def _zen_table(rows: list[dict[str, str]]) -> zen.ZenDecision:
    inputs = [*NUMBERS, "colour"]
    table = {
        "hitPolicy": "first",
        "inputs": [{"id": name, "name": name, "field": name} for name in inputs],
        "outputs": [{"id": "class", "name": "class", "field": "class"}],
        "rules": [{"_id": str(index), **dict.fromkeys(inputs, ""), **row} for index, row in enumerate(rows)],
    }
    nodes = [
        {"id": "in", "name": "in", "type": "inputNode"},
        {"id": "table", "name": "table", "type": "decisionTableNode", "content": table},
        {"id": "out", "name": "out", "type": "outputNode"},
    ]
    edges = [{"id": a + b, "sourceId": a, "targetId": b} for a, b in (("in", "table"), ("table", "out"))]
    return zen.ZenEngine().create_decision(json.dumps({"nodes": nodes, "edges": edges}))
