"""Whole-process time of small commands, beside importing scikit-learn's trees."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from benchmarks.harness import KB, Figure, run_process, threads

ROUNDS = 5
PEER = [sys.executable, "-c", "import sklearn.tree"]


def measure(data: Path) -> Iterator[Figure]:
    learn = [*KB, "learn", str(data / "heart.csv")]
    jobs = {
        "kb learn, small table": (learn, 1.2),
        "kb show rules": ([*KB, "show", "rules", "--format", "table"], 0.5),
        "kb --help": ([*KB, "--help"], 0.15),
    }
    with (
        tempfile.TemporaryDirectory() as name,
        mock.patch.dict(os.environ, NUMBA_CACHE_DIR=f"{name}/kernels"),
    ):
        folder = Path(name)
        with threads(2):
            yield Figure(
                "the very first kb learn, on two cores", run_process(learn, folder)[0], "s", at_most=10
            )
        run_process(learn, folder)
        # Taking turns puts the commands and their peer under the same load.
        commands = [PEER, *(command for command, _ in jobs.values())]
        rounds = [[run_process(command, folder)[0] for command in commands] for _ in range(ROUNDS)]
    peer, *times = map(min, zip(*rounds, strict=True))
    for (job, (_, limit)), seconds in zip(jobs.items(), times, strict=True):
        detail = f"{seconds:.2f} s against {peer:.2f} s"
        yield Figure(job, seconds / peer, "x import sklearn.tree", at_most=limit, detail=detail)
