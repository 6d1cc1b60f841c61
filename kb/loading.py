"""Finds a knowledge base from what a person calls it."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from kb.base import KnowledgeBase
from kb.grammar.errors import KbError
from kb.grammar.parser import parse_rules, read_stdin, read_text
from kb.record import Record

Location = str | os.PathLike[str]


def parse(text: str, source: str = "<text>") -> KnowledgeBase:
    """Raises `RuleError`, which lists every problem, if the text has an error."""
    return KnowledgeBase(parse_rules(text, source), record=Record(hand_edited=True), written=text)


def load(reference: KnowledgeBase | Location | None = None, db: Location | None = None) -> KnowledgeBase:
    """Loads a rule file, or `NAME` or `NAME@VERSION` from the store, or else the store's only name.

    A knowledge base passes through, so that any call can take one or its name.
    """
    if isinstance(reference, KnowledgeBase):
        return reference
    if isinstance(reference, str) and "\n" in reference:
        raise KbError("a name or path is wanted here; `kb.parse(text)` reads rule text")
    if reference is not None and names_a_file(reference):
        return load_file(reference)
    from kb.store.store import Store

    return Store(db).load(None if reference is None else str(reference))


def load_file(path: Location) -> KnowledgeBase:
    """`-` is standard input."""
    if path == "-":
        return parse(read_stdin(), "stdin")
    path = Path(path)
    if names_a_table(path):
        raise KbError(f"{path} is a table, but rules are wanted here: NAME, NAME@VERSION or a .rules file")
    return replace(parse(read_text(path), os.fspath(path)), name=path.stem, path=path)


def names_a_table(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv", ".gz", ".parquet", ".xlsx", ".arff", ".jsonl")


def names_a_file(reference: Location) -> bool:
    return not isinstance(reference, str) or reference.lower().endswith(".rules") or _is_path(reference)


def _is_path(text: str) -> bool:
    return os.path.basename(text) != text or ("." in text and os.path.isfile(text))
