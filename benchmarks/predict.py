"""`predict` on 2M rows in memory, beside NumPy on the same rules. Both return an array of class labels."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial, reduce
from pathlib import Path

import numpy as np
import pandas
import polars

import kb
from benchmarks.harness import Figure, best_time, threads

ROWS, COLUMNS = 2_000_000, 16
LABELS = np.array(["a", "b", "c"], object)


def measure(data: Path) -> Iterator[Figure]:
    random = np.random.default_rng(0)
    columns = {f"x{index}": random.normal(size=ROWS) for index in range(COLUMNS)}
    for kind in ("soft score", "crisp score", "first"):
        for count in (10, 50, 300):
            rules = random_rules(random, count)
            base, peer = kb.parse(rule_text(rules, kind)), partial(with_numpy, rules, kind, columns)
            assert np.mean(base.predict(columns) == peer()) > 0.9999
            own, other = best_time(partial(base.predict, columns), 5), best_time(peer, 1 if count > 50 else 2)
            detail = f"{1000 * own:.0f} ms against {1000 * other:.0f} ms"
            # On crisp rules both sides wait on memory, so those have no goal.
            goal = 10 if kind == "soft score" else None
            yield Figure(
                f"predict, {count} rules, {kind}", other / own, "× NumPy", at_least=goal, detail=detail
            )
    base = kb.parse(rule_text(random_rules(random, 17), "soft score"))
    reading = best_time(lambda: [columns[each.name].max() for each in base.rules.used_attributes], 5)
    for name, frame in (
        ("arrays", columns),
        ("pandas", pandas.DataFrame(columns)),
        ("polars", polars.DataFrame(columns)),
    ):
        ratio = best_time(partial(base.predict, frame), 5) / reading
        yield Figure(f"predict, 51 conditions, {name}", ratio, "× one read", at_most=8)
    predict = partial(kb.parse(rule_text(random_rules(random, 300), "soft score")).predict, columns)
    one = best_time(predict)
    with threads(2):
        yield Figure("predict on two cores, 300 rules", one / best_time(predict), "× one core", at_least=1.6)


def random_rules(random: np.random.Generator, count: int) -> list:
    """Three tests each, covering so few rows that even the last rule of a list decides some."""
    edge = 0.0 if count <= 17 else 0.5 if count <= 50 else 0.9

    def test(column: int) -> tuple[str, int, float]:
        sign = int(random.choice([-1, 1]))
        return f"x{column}", sign, round(sign * random.normal(edge, 0.2), 2)

    return [
        (
            [test(column) for column in random.choice(COLUMNS, 3, False)],
            index % 3,
            round(random.uniform(0.5, 4), 1),
        )
        for index in range(count)
    ]


def rule_text(rules: list, kind: str) -> str:
    lines = ["target class: a, b, c", *(f"attribute x{index}: number" for index in range(COLUMNS))]
    lines.append("decide by first" if kind == "first" else "decide by score")
    width = " ± 0.5" if kind == "soft score" else ""
    for tests, own, points in rules:
        condition = " and ".join(
            f"{name} {'>' if sign > 0 else '<'} {cut}{width}" for name, sign, cut in tests
        )
        lines.append(f"if {condition} then {LABELS[own]}" + ("" if kind == "first" else f" +{points}"))
    return "\n".join([*lines, "otherwise a" if kind == "first" else "always a +0.05"])


def with_numpy(rules: list, kind: str, columns: dict) -> np.ndarray:
    def degree(name: str, sign: int, cut: float) -> np.ndarray:
        if kind == "soft score":
            return np.clip(columns[name] - (cut - 0.5) if sign > 0 else (cut + 0.5) - columns[name], 0, 1)
        return columns[name] > cut if sign > 0 else columns[name] < cut

    degrees = (reduce(np.multiply, (degree(*test) for test in tests)) for tests, _, _ in rules)
    if kind == "first":
        return LABELS[np.select(list(degrees), [own for _, own, _ in rules], 0)]
    scores = np.zeros((3, ROWS))
    scores[0] = 0.05
    for (_, own, points), each in zip(rules, degrees, strict=True):
        scores[own] += points * each
    return LABELS[scores.argmax(axis=0)]
