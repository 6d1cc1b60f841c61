"""Reading, printing and checking large rule files, and the parser's start-up."""

from __future__ import annotations

import random
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Figure, best_process_time, best_time
from kb.grammar.checks import check_rules
from kb.grammar.parser import parse_rules
from kb.grammar.printer import print_rules

RULE_COUNT = 100_000
ATTRIBUTES = [f"x{index}" for index in range(16)]
DECLARATIONS = "target y: A, B\n" + "".join(f"attribute {name}: number\n" for name in ATTRIBUTES)


def prototype_file(count: int, decimals: int) -> str:
    """Centres of 16 values from 0 to 100. With many decimals, no value comes twice."""
    chance = random.Random(0)
    lines = [
        f"similarity gaussian: {', '.join(f'{name} 20' for name in ATTRIBUTES)}",
        "decide by vote as all",
    ]
    for index in range(count):
        centre = ", ".join(f"{name} = {chance.uniform(0, 100):.{decimals}f}" for name in ATTRIBUTES)
        lines.append(f"r{index}: if similarity to ({centre}) >= 0.85 then {'AB'[index % 2]} confidence 0.9")
    return DECLARATIONS + "\n".join([*lines, "otherwise nearest in all\n"])


def list_file(count: int) -> str:
    chance = random.Random(0)
    lines = []
    for index in range(count):
        tests = (
            f"{name} {chance.choice('<>')} {chance.randint(1, 99)}" for name in chance.sample(ATTRIBUTES, 3)
        )
        lines.append(f"if {' and '.join(tests)} then {'AB'[index % 2]}\n")
    return DECLARATIONS + "".join(lines)


def measure(data: Path) -> Iterator[Figure]:
    tenth = prototype_file(RULE_COUNT // 10, 1)
    tenth_time = best_time(lambda: parse_rules(tenth), 2)
    for name, text in (
        ("prototype rules", prototype_file(RULE_COUNT, 1)),
        ("prototype rules, no value twice", prototype_file(RULE_COUNT, 9)),
        ("three-test rules", list_file(RULE_COUNT)),
    ):
        yield from _measure_file(name, text, tenth_time)
    start_up = "from kb.grammar.parser import parse_rules; parse_rules('kb 1')"
    extra = best_process_time([sys.executable, "-c", start_up]) - best_process_time(
        [sys.executable, "-c", ""]
    )
    yield Figure("import the parser and build the grammar", extra, "s")


def _measure_file(name: str, text: str, tenth_time: float) -> Iterator[Figure]:
    parsed = []
    seconds = best_time(lambda: parsed.append(parse_rules(text)), 1)
    yield Figure(f"parse 100,000 {name}", seconds, "s", at_most=10 if "prototype" in name else None)
    if name == "prototype rules":
        yield Figure("parse 100,000 prototype rules / 10,000", seconds / tenth_time, "x", at_most=13)
        yield Figure(f"print 100,000 {name}", best_time(lambda: print_rules(parsed[0]), 1), "s")
    if "twice" not in name:
        yield Figure(f"check 100,000 {name}", best_time(lambda: check_rules(parsed[0]), 1), "s")
