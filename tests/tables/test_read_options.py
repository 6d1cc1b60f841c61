import click
import pytest
from click.testing import CliRunner

from kb.cli.options import read_options
from kb.grammar.messages import KbError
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


def test_a_negative_number_of_lines_to_skip_is_refused():
    with pytest.raises(KbError, match="skip_lines.* must be 0 or more, not -1"):
        ReadOptions(skip_lines=-1)
