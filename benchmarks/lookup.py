"""Long tables of keys or ranges: reading and checking them, and deciding by them."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import kb
from benchmarks.harness import Figure, best_time
from kb.grammar.parser import parse_rules

ROWS, RULES = 1_000_000, 30_000
_CASES = 2_000


def table(kind: str, size: int) -> tuple[str, pd.Series, dict[object, float]]:
    """A rate card, some rows for it, and the same card as a dict."""
    random = np.random.default_rng(0)
    fees = (random.integers(100, 99_999, size) / 100).tolist()
    steps = np.cumsum(random.integers(1, 6, size + 1)).tolist()
    keys: list[object] = list(steps[:-1]) if "number" in kind else [f"{each:06}" for each in steps[:-1]]
    cells = {
        "text keys": [f'"{key}"' for key in keys],
        "number keys": [str(key) for key in keys],
        "text ranges": [
            f'between "{low:06}" and "{high - 1:06}"' for low, high in zip(steps, steps[1:], strict=False)
        ],
        "number ranges": [f">= {low} and < {high}" for low, high in zip(steps, steps[1:], strict=False)],
    }[kind]
    rows = "".join(f"| {cell} | {fee} |\n" for cell, fee in zip(cells, fees, strict=True))
    text = f"target fee: number\nattribute key: {kind.split()[0]}\ndecide by unique\n| key | fee |\n{rows}"
    return text, pd.Series(random.choice(np.array(keys), ROWS)), dict(zip(keys, fees, strict=True))


def measure(_: Path) -> Iterator[Figure]:
    for kind in ("text keys", "number keys", "text ranges", "number ranges"):
        text, keys, fees = table(kind, RULES)
        start = time.perf_counter()
        base = kb.KnowledgeBase(parse_rules(text))
        kb.check(base)
        yield Figure(f"read and check 30,000 {kind}", time.perf_counter() - start, "s", at_most=1)
        frame = pd.DataFrame({"key": keys})
        assert np.array_equal(base.predict(frame), keys.map(fees))
        own, peer = best_time(lambda: base.predict(frame)), best_time(lambda: keys.map(fees))  # noqa: B023
        yield Figure(
            f"predict, {kind}", own / peer, "× Series.map", at_most=0.5, detail=f"{own * 1e3:.0f} ms"
        )
        short_text, short_keys, _ = table(kind, 10)
        ratio = _case_time(base, keys) / _case_time(kb.KnowledgeBase(parse_rules(short_text)), short_keys)
        yield Figure(f"decide, {kind}", ratio, "× ten rows", at_most=2)


def _case_time(base: kb.KnowledgeBase, keys: pd.Series) -> float:
    cases = [{"key": key} for key in keys[:_CASES].tolist()]
    return best_time(lambda: list(map(base.decide, cases)))
