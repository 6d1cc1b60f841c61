"""How time and memory grow when a table grows tenfold: in rows, in columns and in distinct categories."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.harness import KB, Figure, run_process

LINEAR = 13
"""Tenfold, with room for sorting and for the cache."""
FLAT = 1.3
_DISTINCT_ROWS = 1_000_000


@dataclass(frozen=True)
class Shape:
    rows: int
    numbers: int = 8
    categories: int = 12


LEARN = ("learn", "table.csv", "--no-validate")
INFER = ("infer", "table.csv", "-o", "decisions.csv")
GROWTHS = {
    "1M rows": ([Shape(100_000), Shape(1_000_000)], [LEARN]),
    "5,000 columns": ([Shape(2000, numbers=499), Shape(2000, numbers=4999)], [LEARN, INFER]),
    "100,000 categories": ([Shape(50_000, 8, 10_000), Shape(500_000, 8, 100_000)], [LEARN, INFER]),
}


def measure(data: Path) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _run(folder, Shape(100_000), LEARN, INFER)  # Compiles, and leaves rules to infer with.
        (small,), (large,) = (_run(folder, Shape(rows), INFER) for rows in (2_000_000, 20_000_000))
        yield from _growth("infer, 20M rows", small, large, FLAT)
        for name, (shapes, commands) in GROWTHS.items():
            small_costs, large_costs = (_run(folder, shape, *commands) for shape in shapes)
            for command, small, large in zip(commands, small_costs, large_costs, strict=True):
                yield from _growth(f"{command[0]}, {name}", small, large, LINEAR)


def _growth(
    job: str, small: tuple[float, float], large: tuple[float, float], memory: float
) -> Iterator[Figure]:
    unit = "× a tenth of the size"
    yield Figure(f"{job}: time", large[0] / small[0], unit, at_most=LINEAR, detail=f"{large[0]:.1f} s")
    yield Figure(f"{job}: memory", large[1] / small[1], unit, at_most=memory, detail=f"{large[1]:.0f} MB")


def _run(folder: Path, shape: Shape, *commands: tuple[str, ...]) -> list[tuple[float, float]]:
    """Each command's seconds and megabytes, on a table of this shape."""
    _write(folder, shape)
    return [run_process([*KB, *command], folder) for command in commands]


def _write(folder: Path, shape: Shape) -> None:
    """The class depends on three numbers and on the category, with noise."""
    random = np.random.default_rng(0)
    rows = min(shape.rows, _DISTINCT_ROWS)
    numbers = random.normal(size=(shape.numbers, rows)).round(3)
    shops = random.integers(shape.categories, size=rows)
    signal = (
        numbers[0] + (numbers[1] > 0.5) * numbers[2] + 2 * (shops % 4 == 0) + random.normal(size=rows) / 2
    )
    columns = {f"x{place}": values for place, values in enumerate(numbers)}
    table = pa.table(columns | {"shop": np.char.add("s", shops.astype(str)), "sold": signal > 0.5})
    with pyarrow.csv.CSVWriter(folder / "table.csv", table.schema) as writer:
        for _ in range(shape.rows // rows):
            writer.write_table(table)
