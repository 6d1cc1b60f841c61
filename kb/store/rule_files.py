"""Reads a knowledge base from rule text, or from a file that holds it."""

import os
from dataclasses import replace
from pathlib import Path

from kb.base import KnowledgeBase
from kb.exchange.formats import reader_of
from kb.files import Location
from kb.grammar.messages import KbError
from kb.grammar.parser import parse_rules, read_stdin, read_text
from kb.record import Record


def parse(text: str, source: str = "<text>") -> KnowledgeBase:
    """Reads rule text. If it has errors, raises a `RuleError` that lists them all."""
    return KnowledgeBase(parse_rules(text, source), record=Record(hand_edited=True), written=text)


def load_file(path: Location) -> KnowledgeBase:
    """Reads a rule file, a file of a format that has a reader, or standard input if the path is `-`."""
    if path == "-":
        return parse(read_stdin(), "stdin")
    path = Path(path)
    if reader := reader_of(path):
        rules, text, notes = reader.read(path)
        return KnowledgeBase(rules, path.stem, None, Record(hand_edited=True), path, notes, text)
    if names_a_table(path):
        raise KbError(
            "table-for-rules",
            f"{path} is a table, but rules are wanted here: NAME, NAME@VERSION or a .rules file",
        )
    return replace(parse(read_text(path), os.fspath(path)), name=path.stem, path=path)


def read_editable(path: Path) -> str:
    """The text of a rule file that is to be written back."""
    if reader := reader_of(path):
        message = f"{path} is a {reader.noun}: edit it in {reader.editor}, and import it"
        raise KbError(f"{reader.noun}-for-text", message)
    return read_text(path)


def names_a_table(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv", ".gz", ".parquet", ".xlsx", ".arff", ".jsonl", ".ndjson")
