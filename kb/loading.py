"""Finds a knowledge base from what a person calls it."""

import os

from kb.base import KnowledgeBase
from kb.exchange.formats import loadable
from kb.files import Location
from kb.grammar.messages import KbError
from kb.store.rule_files import load_file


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


def names_a_file(reference: Location) -> bool:
    """Whether a reference is the path of a rule file, rather than a name in the store."""
    endings = tuple(ending for each in loadable().values() for ending in each.endings)
    if not isinstance(reference, str) or reference.lower().endswith(endings):
        return True
    return os.path.basename(reference) != reference or ("." in reference and os.path.isfile(reference))
