"""Picks one decision of a file that has several, and finds which of their targets a table has."""

from dataclasses import replace

from kb.base import KnowledgeBase
from kb.grammar.messages import KbError, option
from kb.grammar.model import RuleSet
from kb.tables.options import Data, ReadOptions
from kb.wording import all_shown, shown


def focused(base: KnowledgeBase, name: str | None) -> KnowledgeBase:
    """One decision and those it uses. It keeps the record only if that was measured on this decision."""
    names = [each.target.name for each in base.rules.deciders]
    if name is not None and name not in names:
        fault = f" names {shown(name)}, but {base.reference} decides only {all_shown(names)}"
        raise KbError("unknown-target", option("target") + fault)
    if not base.rules.others:
        return base
    return replace(base, rules=base.rules.only(name), record=base.record.about(base.rules, name))


def targets_in(data: Data, rules: RuleSet, options: ReadOptions) -> list[str]:
    """The targets for which the table has a column."""
    from kb.tables.formats.opening import open_source

    with open_source(data, options, [each.name for each in rules.used_attributes]) as source:
        return [each.target.name for each in rules.deciders if source.lookup.alike(each.target.name)]
