"""Conventions of the source that no linter checks."""

import ast
import re
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[1]
FOLDERS = ("engine", "grammar", "kb", "learners")
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*+(?!:)")  # A name before a colon is a variable of CSS.

# Resolving makes one file of those that are also reached through the links in kb/.
PATHS = sorted({path.resolve() for folder in FOLDERS for path in (ROOT / folder).rglob("*.py")})
SOURCE = {path.relative_to(ROOT.resolve()): ast.parse(path.read_bytes()) for path in PATHS}


def nodes(kind):
    return [
        (path, node) for path, tree in SOURCE.items() for node in ast.walk(tree) if isinstance(node, kind)
    ]


def test_only_the_command_line_spells_a_flag():
    calls = (
        node for _, node in nodes(ast.Call) if getattr(node.func, "id", None) in ("Phrase", "command_hint")
    )
    for_command_line = {part for call in calls for part in ast.walk(call.args[-1])}
    spelled = [
        f"{path}:{node.lineno}: {flag}"
        for path, node in nodes(ast.Constant)
        if isinstance(node.value, str) and node not in for_command_line
        if not path.is_relative_to("kb/cli") and path != Path("grammar/messages.py")
        for flag in FLAG.findall(node.value)
    ]
    assert spelled == []


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for path, node in nodes(ast.ClassDef):
        homes[node.name].append(str(path))
    assert "KnowledgeBase" in homes
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}
