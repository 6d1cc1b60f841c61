"""Reads a knowledge base from rule text, or from a file that holds it."""

import os
from dataclasses import replace
from pathlib import Path

from kb.base import KnowledgeBase
from kb.files import Location
from kb.grammar.messages import KbError
from kb.grammar.parser import parse_rules, read_stdin, read_text
from kb.record import Record


def parse(text: str, source: str = "<text>") -> KnowledgeBase:
    """Reads rule text. If it has errors, raises a `RuleError` that lists them all."""
    return KnowledgeBase(parse_rules(text, source), record=Record(hand_edited=True), written=text)


def load_file(path: Location) -> KnowledgeBase:
    """Reads a rule file, a workbook of rules, or standard input if the path is `-`."""
    if path == "-":
        return parse(read_stdin(), "stdin")
    path = Path(path)
    if names_a_workbook(path):
        from kb.exchange.workbook.reading import read_workbook

        book = read_workbook(path)
        record = Record(hand_edited=True)
        return KnowledgeBase(book.rules, path.stem, None, record, path, book.notes, book.text)
    if names_a_table(path):
        raise KbError(
            "table-for-rules",
            f"{path} is a table, but rules are wanted here: NAME, NAME@VERSION or a .rules file",
        )
    return replace(parse(read_text(path), os.fspath(path)), name=path.stem, path=path)


def read_editable(path: Path) -> str:
    """The text of a rule file that is to be written back."""
    if names_a_workbook(path):
        raise KbError("workbook-for-text", f"{path} is a workbook: edit it in a spreadsheet, and import it")
    return read_text(path)


def names_a_workbook(path: Path) -> bool:
    return path.suffix.lower() == ".xlsx"


def names_a_table(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv", ".gz", ".parquet", ".xlsx", ".arff", ".jsonl", ".ndjson")
