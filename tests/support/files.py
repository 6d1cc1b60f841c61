"""Tables written to files, and what kb reads from them as plain lists."""

import csv
import io
import re
from contextlib import contextmanager

import pytest

from kb.grammar.messages import KbError
from kb.tables.binding import read_table
from kb.tables.options import ReadOptions
from kb.tables.training.examples import read_examples


def csv_text(columns, delimiter=",", **dialect):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, **{"lineterminator": "\n", **dialect})
    writer.writerows([list(columns), *zip(*columns.values(), strict=True)])
    return text.getvalue()


def saved(folder, content, name="table.csv"):
    path = folder / name
    content = csv_text(content) if isinstance(content, dict) else content
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def lists_of(table):
    return {each.name: [each.value(row) for row in range(table.row_count)] for each in table.columns}


def learned(data, target=None, **options):
    """Every column that learning keeps, the target too, and the notes as one text."""
    training = read_examples(data, target, options=ReadOptions(**options))
    examples = training.examples
    classes = [examples.target.classes[label] for label in examples.labels]
    return lists_of(examples.table) | {examples.target.name: classes}, _as_text(training.notes)


def bound(data, attributes, **options):
    """The columns as rules with these attributes see them, and the notes as one text."""
    reading = read_table(data, attributes, options=ReadOptions(**options))
    return lists_of(reading.table), _as_text(reading.notes)


def _as_text(notes):
    return "\n".join(note.command_line for note in notes)


@contextmanager
def refused(pattern):
    """Expects an error whose wording for the command line matches the pattern."""
    with pytest.raises(KbError) as caught:
        yield
    assert re.search(pattern, caught.value.command_line), caught.value.command_line
