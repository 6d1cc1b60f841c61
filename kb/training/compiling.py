"""Shortens the very first fit, by compiling the engine in a second process meanwhile.

numba compiles one kernel at a time in a process. The fit needs the engine last, and finds it in the cache.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from kb.engine.compiling import on_compile
from kb.engine.engine import Engine
from kb.engine.table import Column, Table
from kb.engine.threads import thread_count
from kb.grammar.model import Attribute
from kb.grammar.parser import parse_rules


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """Starts the second process once something has to be compiled, and ends it with the block."""
    helpers: list[subprocess.Popen[bytes]] = []

    def start() -> None:
        if not helpers and thread_count() > 1:
            command, quiet = [sys.executable, "-P", "-m", __name__], subprocess.DEVNULL
            helpers.append(subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet))

    try:
        with on_compile(start):
            yield
    finally:
        for each in helpers:
            each.kill()
            each.wait()


if __name__ == "__main__":
    table = Table((Column(Attribute("x", "number"), np.arange(9.0)),), 9)
    Engine(parse_rules("target y: a\nattribute x: number\nif x > 1 then a")).decide(table)
