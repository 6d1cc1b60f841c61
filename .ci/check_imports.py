"""Fails if an import goes up the layers, or if the grammar imports numpy."""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = ["grammar", "engine", "learners", "kb"]
ROOT = Path(__file__).parent.parent


def imports_of(path: Path) -> Iterator[tuple[int, str]]:
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from ((node.lineno, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            yield from ((node.lineno, f"{module}.{alias.name}") for alias in node.names)


def is_allowed(layer: str, module: str) -> bool:
    package, part, *_ = [*module.split("."), ""]
    if package != "kb":
        return package != "" and not (layer == "grammar" and package in ("numpy", "numba"))
    return LAYERS.index(part if part in LAYERS else "kb") <= LAYERS.index(layer)


faults = [
    f"{path.relative_to(ROOT)}:{line}: {layer} may not import {module}"
    for layer in LAYERS
    for path in sorted((ROOT / layer).rglob("*.py"))
    for line, module in imports_of(path)
    if not is_allowed(layer, module)
]
print("\n".join(faults) or "Imports go one way.")
sys.exit(bool(faults))
