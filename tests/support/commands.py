"""Runs `kb` commands in this process."""

import json
import shlex
from pathlib import Path

from click.testing import CliRunner

from kb.cli import cli

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
PENGUINS = EXAMPLES / "penguins.csv"
FIELD_GUIDE = EXAMPLES / "field_guide.rules"


def run(command, *paths, code=0, **options):
    result = CliRunner().invoke(
        cli, [*shlex.split(command), *map(str, paths)], catch_exceptions=False, **options
    )
    assert result.exit_code == code, result.output
    return result


def run_json(command, *paths):
    return json.loads(run(command, *paths, "--format", "json").stdout)
