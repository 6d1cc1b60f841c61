"""Finds likely mistakes in a knowledge base, with or without data."""

from kb.base import KnowledgeBase
from kb.checking.on_text import check_text
from kb.files import Location
from kb.grammar.problems import Findings
from kb.loading import load
from kb.tables.options import DEFAULTS, Data, ReadOptions


def check(
    base: KnowledgeBase | Location, data: Data | None = None, *, options: ReadOptions = DEFAULTS
) -> Findings:
    """Returns the errors and warnings, as a list of `Problem`. Without data, it uses the stored ranges."""
    base = load(base)
    if data is None or not base.rules.all_rules:
        return check_text(base.rules, base.ranges)
    from kb.checking.on_data import check_on_data

    return check_on_data(base, data, options)
