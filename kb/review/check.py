"""Finds likely mistakes in a knowledge base, with or without data."""

from kb.base import KnowledgeBase
from kb.files import Location
from kb.grammar.checks import Findings, check_rules
from kb.loading import load
from kb.tables.options import DEFAULTS, Data, ReadOptions


def check(
    base: KnowledgeBase | Location, data: Data | None = None, *, options: ReadOptions = DEFAULTS
) -> Findings:
    """Returns the warnings, as a list of `Problem`. Without data, it uses the ranges stored at learning."""
    base = load(base)
    if data is None or not base.rules.stages:
        return check_rules(base.rules, base.ranges)
    from kb.review.on_data import check_on_data

    return check_on_data(base, data, options)
