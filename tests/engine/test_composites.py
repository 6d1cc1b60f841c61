"""The engine's instructions give what the graph's definitions say."""

import math
import sys
from itertools import product

import pytest

from kb.engine.assembler import assemble
from kb.grammar.graph.composites import COMPOSITES, definition, evaluate
from kb.grammar.graph.nodes import Factor, Graph
from kb.grammar.graph.simplify import Simplified
from kb.grammar.model import Attribute

COLUMNS = [Attribute("x", "number"), Attribute("y", "number")]
SIZES = [0.0, 5e-324, 5e-10, 1.5e-9, 0.1 + 0.2, 1000.1 - 1000, 1.0, 2.5, 3.0, 709.7, 710.0, 1000.1]
SIZES += [2e6, 3e6 + 0.1 + 0.2, 2e12 + 0.001, sys.float_info.max, math.inf]
NUMBERS = [math.nan, *SIZES, *(-each for each in SIZES)]
OPERATIONS = {
    "rounded": lambda graph, x, y: graph.rounded(x),
    "tidy": lambda graph, x, y: graph.tidy(x),
    "tidy_difference": lambda graph, x, y: graph.tidy(graph.add(x, y, -1.0), x),
    "ramp": lambda graph, x, y: graph.ramps([Factor(x, 2.0, 0.25), Factor(y, 1.0, -0.1)]),
    **{name: lambda graph, x, y, name=name: graph.function(name, x) for name in ("abs", "sqrt", "ln", "exp")},
    **{
        name: lambda graph, x, y, name=name: graph.function(name, x, y)
        for name in ("quotient", "power", "min", "max")
    },
}


def check(make, defined):
    graph = Graph()
    program = assemble(graph, COLUMNS, numbers=[make(graph, *map(graph.column, COLUMNS))])
    for x, y in product(NUMBERS, repeat=2):
        found = program.run_case([x, y])[1][0, 0]
        assert found == pytest.approx(defined(x, y), rel=1e-15, abs=0, nan_ok=True), (x, y)


@pytest.mark.parametrize("name", OPERATIONS)
def test_an_instruction_gives_what_its_definition_does(name):
    def folded(x, y):
        graph = Graph()
        result = OPERATIONS[name](graph, x, y)
        return Simplified(graph.nodes).of(result)

    check(OPERATIONS[name], folded)


def test_similarity_is_the_mean_of_the_gaussians():
    def defined(x, y):
        return evaluate("rounded", (evaluate("gaussian", x, 2, -1 / 3) + evaluate("gaussian", y, 0, -1)) / 2)

    check(lambda graph, *_: graph.similarity((("x", 2), ("y", 0)), {"x": 3, "y": 1}), defined)


def test_distance_follows_from_the_counts():
    def defined(x, y):
        return evaluate("distance", (abs(x - 2) <= 1) + (abs(y) <= 0.5), (x == x) + (y == y), 3)

    check(lambda graph, *_: graph.distance((("x", 2), ("y", 0)), {"x": 1, "y": 0.5, "z": 1}), defined)


@pytest.mark.parametrize("name", [name for name in COMPOSITES if name != "tidy_difference"])
def test_a_composite_gives_the_same_whichever_operand_is_missing(name):
    """PMML relies on this. A difference is missing whenever the number beside it is."""
    count = len(definition(name).parameters)
    cases = (each for each in product([math.nan, 0.5, 1.0], repeat=count) if any(map(math.isnan, each)))
    assert len({repr(evaluate(name, *each)) for each in cases}) == 1
