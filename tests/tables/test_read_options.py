import click
from click.testing import CliRunner

from kb.cli.reading import read_options
from kb.tables.options import ReadOptions


def test_the_flags_arrive_as_one_value():
    seen = []
    command = click.command()(read_options(lambda reading: seen.append(reading)))
    CliRunner().invoke(command, "")
    CliRunner().invoke(
        command, "--delimiter tab --no-header --missing a --missing b --month-first --decimal ,"
    )
    flagged = ReadOptions(delimiter="\t", header=False, missing=("a", "b"), day_first=False, decimal=",")
    assert seen == [ReadOptions(), flagged]
