"""What every benchmark shares: the figure it reports, the suites, the folds and the clocks."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

SMALL = [
    *("iris", "wine", "heart", "breast-w", "sonar", "ionosphere", "glass", "seeds", "credit-a", "diabetes"),
    *("vote", "hepatitis", "colic", "dermatology", "vehicle"),
]
FULL = [
    *SMALL,
    *("credit-g", "soybean", "segment", "car", "tic-tac-toe", "kr-vs-kp", "sick", "spambase", "pendigits"),
]
LARGE = ["adult", "letter", "nursery", "mammography"]
KB = [str(Path(sys.executable).with_name("kb"))]


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None
    detail: str = ""

    @property
    def verdict(self) -> str:
        if self.at_least is not None:
            return f"{'meets' if self.value >= self.at_least else 'MISSES'} >= {self.at_least:g}"
        if self.at_most is not None:
            return f"{'meets' if self.value <= self.at_most else 'MISSES'} <= {self.at_most:g}"
        return ""


@contextmanager
def threads(count: int) -> Iterator[None]:
    """kb's thread count, here and in child processes. Benchmarks start with one."""
    with mock.patch.dict(os.environ, KB_THREADS=str(count)):
        yield


def best_time(
    job: Callable[[], object], repeats: int = 3, clock: Callable[[], float] = time.perf_counter
) -> float:
    """The least of several times on the clock, so that the first call's compiling does not count."""
    times = []
    for _ in range(repeats):
        start = clock()
        job()
        times.append(clock() - start)
    return min(times)


def run_process(command: Sequence[str | Path], folder: Path | None = None) -> tuple[float, float]:
    """Seconds and peak megabytes of a whole process."""
    # A child inherits its parent's peak memory, so a small process in between does the measuring.
    with tempfile.NamedTemporaryFile("r") as figures:
        done = subprocess.run(
            [sys.executable, "-S", "-c", _MEASURE, figures.name, *command],
            cwd=folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(f"{command} failed:\n{done.stderr}")
        seconds, kilobytes = map(float, figures.read().split())
    return seconds, kilobytes / 1024


def best_process_time(command: Sequence[str | Path], folder: Path | None = None, repeats: int = 3) -> float:
    return min(run_process(command, folder)[0] for _ in range(repeats))


_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[2:])
with open(sys.argv[1], "w") as out:
    print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=out)
sys.exit(code)
"""
