"""Finds a knowledge base from what a person calls it."""

from __future__ import annotations

import os
import sys
from pathlib import Path

from kb.base import KnowledgeBase
from kb.grammar.limits import MAX_FILE_BYTES
from kb.grammar.parser import decode_text, parse_rules, read_rules
from kb.record import Record

Location = str | os.PathLike[str]


def parse(text: str, source: str = "<text>") -> KnowledgeBase:
    """Raises `RuleError`, which lists every problem, if the text has an error."""
    return KnowledgeBase(parse_rules(text, source), record=Record(hand_edited=True))


def load(reference: Location | None = None, db: Location | None = None) -> KnowledgeBase:
    """Loads a rule file, or `NAME` or `NAME@VERSION` from the store, or else the store's only name."""
    if reference is not None and names_a_file(reference):
        return load_file(reference)
    from kb.store.store import Store

    return Store(db).load(None if reference is None else str(reference))


def load_file(path: Location) -> KnowledgeBase:
    """`-` is standard input."""
    if path == "-":
        return parse(decode_text(sys.stdin.buffer.read(MAX_FILE_BYTES + 1), "stdin"), "stdin")
    path = Path(path)
    return KnowledgeBase(read_rules(path), path.stem, record=Record(hand_edited=True), path=path)


def names_a_file(reference: Location) -> bool:
    return not isinstance(reference, str) or reference.lower().endswith(".rules") or _is_path(reference)


def _is_path(text: str) -> bool:
    return os.path.basename(text) != text or ("." in text and os.path.isfile(text))
