"""Picks one decision of a file that has several, and finds which of their targets a table has."""

from dataclasses import replace

from kb.base import KnowledgeBase
from kb.grammar.messages import KbError, option
from kb.grammar.model import RuleSet
from kb.record import Record
from kb.tables.options import Data, ReadOptions
from kb.wording import all_shown, shown


def as_main(rules: RuleSet, name: str) -> RuleSet:
    """The whole file with this target as the main one. A file of several decisions loses its examples."""
    return replace(rules.with_main(name), examples=()) if rules.others else rules


def focused(base: KnowledgeBase, name: str | None) -> KnowledgeBase:
    """One decision and those it uses. It keeps the record only if that was measured on this decision."""
    names = [each.target.name for each in base.rules.deciders]
    if name is not None and name not in names:
        fault = f" names {shown(name)}, but {base.reference} decides only {all_shown(names)}"
        raise KbError("unknown-target", option("target") + fault)
    if not base.rules.others:
        return base
    rules = base.rules.only(name or names[-1])
    is_measured = (name or names[-1]) == fitted_target(base)
    return replace(base, rules=rules, record=base.record if is_measured else Record())


def fitted_target(base: KnowledgeBase) -> str | None:
    """The decision that the record is about, which is the main one unless another was learned or refitted."""
    names, training = [each.target.name for each in base.rules.deciders], base.record.training
    return training.target if training and training.target in names else next(reversed(names), None)


def targets_in(data: Data, rules: RuleSet, options: ReadOptions) -> list[str]:
    """The targets for which the table has a column."""
    from kb.tables.formats.opening import open_source

    with open_source(data, options, [each.name for each in rules.used_attributes]) as source:
        return [each.target.name for each in rules.deciders if source.lookup.alike(each.target.name)]
