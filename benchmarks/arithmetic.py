"""A loan policy of arithmetic and linked decisions: `predict` beside polars, and `decide` beside zen-engine.

Each runs on one thread, and times are CPU times.
"""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars
import zen

import kb
from benchmarks.harness import Figure, best_time

ROWS, CASES = 2_000_000, 2_000
POLICY = """
attribute income: number
attribute debt: number
attribute loan: number
attribute worth: number
attribute years: number
attribute late: number
let burden = (debt + loan / years) / income
let cover = loan / worth
let spare = max(income - debt - 9000, 0) / 12
target points: number
target band: low < medium < high
target rate: number

decide points by score
  always +0
  if burden > 0.45 then +3
  if 0.3 < burden <= 0.45 then +1
  if cover > 0.9 then +2
  if late >= 2 then +3
  if spare < 800 then +2
  if debt > 0.4 * income then +1

decide band by first
  if points >= 6 then high
  if points >= 3 then medium
otherwise low

decide rate by unique
  if band = high then 7.5 + 0.4 * points + 2 * cover
  if band = medium then 4.9 + 0.25 * points + burden
  if band = low then 3.2 + cover ^ 2
"""
KIDNEY = """
attribute creatinine: number
attribute age: number
let egfr = 142 * min(creatinine / 0.9, 1) ^ -0.302 * max(creatinine / 0.9, 1) ^ -1.2 * 0.9938 ^ age
target stage: 1, 2, 3, 4, 5
if egfr >= 90 then 1
if egfr >= 60 then 2
if egfr >= 30 then 3
if egfr >= 15 then 4
otherwise 5
"""


def measure(data: Path) -> Iterator[Figure]:
    if polars.thread_pool_size() != 1:
        raise RuntimeError("set POLARS_MAX_THREADS=1, as `python -m benchmarks` does")
    random = np.random.default_rng(0)
    ends = {"income": (15e3, 120e3), "debt": (0, 30e3), "loan": (5e3, 300e3), "worth": (100e3, 400e3)}
    ends |= {"years": (5, 30), "creatinine": (0.4, 6), "age": (18, 90)}
    columns = {name: random.uniform(*each, ROWS) for name, each in ends.items()}
    frame = polars.DataFrame(columns | {"late": random.poisson(0.7, ROWS).astype(float)})
    yield _table("three linked decisions", POLICY, frame, _loans(frame.lazy()))
    yield _table("a formula with powers", KIDNEY, frame, _kidneys(frame.lazy()))
    yield _one_case(frame.head(CASES).drop("creatinine", "age").to_dicts())


def _table(name: str, text: str, frame: polars.DataFrame, query: polars.LazyFrame) -> Figure:
    base = kb.parse(text)
    if not np.allclose(base.predict(frame), query.collect().to_series().to_numpy()):
        raise RuntimeError("kb and polars decide differently")
    own = best_time(lambda: base.predict(frame), 7, time.process_time)
    other = min(
        best_time(lambda engine=engine: query.collect(engine=engine), 5, time.process_time)
        for engine in ("in-memory", "streaming")
    )
    detail = f"{1000 * own:.0f} ms against {1000 * other:.0f} ms with polars' faster engine"
    return Figure(f"predict, {name}", other / own, "× polars", at_least=2, detail=detail)


def _loans(rows: polars.LazyFrame) -> polars.LazyFrame:
    col, when = polars.col, polars.when
    income, debt, burden, cover, points = map(col, ("income", "debt", "burden", "cover", "points"))
    return (
        rows.with_columns(
            burden=(debt + col("loan") / col("years")) / income,
            cover=col("loan") / col("worth"),
            spare=(income - debt - 9000).clip(0) / 12,
        )
        .with_columns(
            points=3 * (burden > 0.45)
            + ((burden > 0.3) & (burden <= 0.45))
            + 2 * (cover > 0.9)
            + 3 * (col("late") >= 2)
            + 2 * (col("spare") < 800)
            + (debt > 0.4 * income)
        )
        .with_columns(band=when(points >= 6).then(2).when(points >= 3).then(1).otherwise(0))
        .select(
            when(col("band") == 2)
            .then(7.5 + 0.4 * points + 2 * cover)
            .when(col("band") == 1)
            .then(4.9 + 0.25 * points + burden)
            .otherwise(3.2 + cover**2)
        )
    )


def _kidneys(rows: polars.LazyFrame) -> polars.LazyFrame:
    ratio, stage = polars.col("creatinine") / 0.9, polars
    egfr = 142 * ratio.clip(None, 1) ** -0.302 * ratio.clip(1) ** -1.2 * 0.9938 ** polars.col("age")
    for number, bound in enumerate((90, 60, 30, 15), 1):
        stage = stage.when(polars.col("egfr") >= bound).then(number)
    return rows.select(egfr=egfr).select(stage.otherwise(5))


def _one_case(cases: list[dict[str, float]]) -> Figure:
    base, peer = kb.parse(POLICY), _zen_policy()
    rates = [peer.evaluate(case)["result"]["rate"] for case in cases]
    if not np.allclose([base.decide(case).decision for case in cases], rates):
        raise RuntimeError("kb and zen-engine decide differently")
    own = best_time(lambda: [base.decide(case).decision for case in cases], 7, time.process_time) / len(cases)
    other = best_time(lambda: [peer.evaluate(case) for case in cases], 5, time.process_time) / len(cases)
    detail = f"{own * 1e6:.1f} µs against {other * 1e6:.1f} µs"
    return Figure(
        "decide, one case, with arithmetic", other / own, "× zen-engine", at_least=10, detail=detail
    )


def _zen_policy() -> zen.ZenDecision:
    """One node of expressions for the values and the points, and a table for each of the other decisions."""
    formulas = {
        "burden": "(debt + loan / years) / income",
        "cover": "loan / worth",
        "spare": "max([income - debt - 9000, 0]) / 12",
        "points": "($.burden > 0.45 ? 3 : $.burden > 0.3 ? 1 : 0) + ($.cover > 0.9 ? 2 : 0)"
        " + (late >= 2 ? 3 : 0) + ($.spare < 800 ? 2 : 0) + (debt > 0.4 * income ? 1 : 0)",
    }
    rates = {
        '"high"': "7.5 + 0.4 * points + 2 * cover",
        '"medium"': "4.9 + 0.25 * points + burden",
        '"low"': "3.2 + cover * cover",
    }
    expressions = [{"id": key, "key": key, "value": value} for key, value in formulas.items()]
    nodes = [
        {"id": "in", "name": "in", "type": "inputNode"},
        {"id": "values", "name": "values", "type": "expressionNode", "content": {"expressions": expressions}},
        _zen_table("points", "band", {">= 6": '"high"', ">= 3": '"medium"', "": '"low"'}),
        _zen_table("band", "rate", rates),
        {"id": "out", "name": "out", "type": "outputNode"},
    ]
    edges = [{"id": a["id"], "sourceId": a["id"], "targetId": b["id"]} for a, b in pairwise(nodes)]
    return zen.ZenEngine().create_decision(json.dumps({"nodes": nodes, "edges": edges}))


def _zen_table(tested: str, given: str, rows: dict[str, str]) -> dict:
    table = {
        "hitPolicy": "first",
        "passThrough": True,
        "inputs": [{"id": tested, "name": tested, "field": tested}],
        "outputs": [{"id": given, "name": given, "field": given}],
        "rules": [{"_id": result, tested: test, given: result} for test, result in rows.items()],
    }
    return {"id": given, "name": given, "type": "decisionTableNode", "content": table}
