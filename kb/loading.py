"""Finds a knowledge base from what a person calls it, or makes one from a plain table."""

import os
from collections.abc import Sequence
from dataclasses import replace

from kb.base import KnowledgeBase
from kb.exchange.formats import loadable
from kb.files import Location
from kb.grammar.messages import KbError
from kb.record import Record
from kb.store import name_from_path
from kb.store.rule_files import load_file
from kb.tables.options import DEFAULTS, Data, ReadOptions, as_texts


def load(reference: KnowledgeBase | Location | None = None, db: Location | None = None) -> KnowledgeBase:
    """Loads a rule file, or `NAME` or `NAME@VERSION` from the store, or else the store's only name.

    A knowledge base passes through, so that any call can take one or its name.
    """
    if isinstance(reference, KnowledgeBase):
        return reference
    if isinstance(reference, str) and "\n" in reference:
        raise KbError("text-for-name", "a name or path is wanted here; `kb.parse(text)` reads rule text")
    if reference is not None and names_a_file(reference):
        return load_file(reference)
    from kb.store.store import Store  # Rule files are spared the time that sqlite-utils takes to import.

    return Store(db).load(None if reference is None else str(reference))


def from_table(
    data: Data,
    target: str | Sequence[str] = (),
    *,
    into: KnowledgeBase | Location | None = None,
    stage: str | int | None = None,
    ignore: str | Sequence[str] = (),
    options: ReadOptions = DEFAULTS,
) -> KnowledgeBase:
    """Makes a rule of each row of a plain table. The `target` columns are results, and the rest are tests.

    With `into`, the rows replace one stage of those rules: the one for the `target`, or the `stage` of that
    name or number, or the only table. The result's `notes` say how doubtful cells were read.
    """
    from kb.exchange.plain_table import read_plain_table

    policy, wanted = None if into is None else load(into), None if stage is None else str(stage)
    found = read_plain_table(
        data, as_texts(target), policy.rules if policy else None, wanted, as_texts(ignore), options
    )
    if policy:
        return replace(policy.edited(found.rules), notes=found.notes, written=found.text)
    name = name_from_path(data) if isinstance(data, str | os.PathLike) and data != "-" else None
    return KnowledgeBase(found.rules, name, None, Record(hand_edited=True), None, found.notes, found.text)


def names_a_file(reference: Location) -> bool:
    """Whether a reference is the path of a rule file, rather than a name in the store."""
    endings = tuple(ending for each in loadable().values() for ending in each.endings)
    if not isinstance(reference, str) or reference.lower().endswith(endings):
        return True
    return os.path.basename(reference) != reference or ("." in reference and os.path.isfile(reference))
