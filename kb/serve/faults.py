"""Finds every bad value in a case, where deciding stops at the first, so that a form can mark them all."""

from collections.abc import Mapping

from kb.engine.engine import evaluate
from kb.explain.results import table_of
from kb.grammar.graph.refusals import refusals
from kb.grammar.messages import KbError
from kb.grammar.model import RuleSet
from kb.serve.replies import message_of
from kb.tables.case import read_case
from kb.tables.cells.spelling import Names
from kb.wording import shown


def faults_of(rules: RuleSet, case: Mapping[str, object]) -> dict[str, str]:
    """What is wrong with each attribute's value, in declared order."""
    attributes, faults = rules.used_attributes, {}
    names = [each.name for each in attributes]
    values: dict[str, float | str | None] = dict.fromkeys(names)
    for attribute, key in zip(attributes, Names(case).find_each(names), strict=True):
        name = attribute.name
        try:
            (values[name],) = read_case({name: None if key is None else case[key]}, [attribute])
        except KbError as error:
            faults[name] = message_of(error).removeprefix(f"{shown(name)} in the case: ")
    if grounds := refusals(rules):
        table = table_of(attributes, [list(values.values())])
        for ground, holds in zip(
            grounds, evaluate(rules, [each.test for each in grounds], table).holds, strict=True
        ):
            if holds[0]:
                faults.setdefault(ground.attribute.name, ground.cause(values[ground.attribute.name]))
    return {name: faults[name] for name in names if name in faults}
