"""The one road from examples to a finished rule set, whatever the method."""

from __future__ import annotations

import importlib
from dataclasses import replace

from kb.engine.table import Examples
from kb.grammar.messages import KbError
from kb.grammar.model import Attribute, RuleSet
from kb.learners.method import Method, Monitor, Options, read_settings
from kb.learners.registry import find_method
from kb.learners.shared import carrying, costs
from kb.learners.shared.labels import label_rules

MOST_DECLARED = 100
"""Past this many attributes only the used ones are declared, and past this many categories none is listed."""


def learn_rules(
    examples: Examples,
    method_name: str,
    options: Options = Options(),
    monitor: Monitor = Monitor(),
    previous: RuleSet | None = None,
) -> RuleSet:
    """Rules that are unchanged from `previous`, or from `options.given`, keep their labels."""
    method = find_method(method_name)
    _check_options(method, options)
    costs.check_costs(options.costs, examples.target)
    options = replace(options, settings=read_settings(method.name, method.settings, options.settings))
    if not examples.row_count:
        raise KbError("TODO", "there are no rows to learn from")
    learner = importlib.import_module(method.module)
    if method.delegates:
        chosen, options = learner.choose(examples, options, monitor)
        return learn_rules(examples, chosen, options, monitor, previous)
    rules: RuleSet = learner.learn(carrying.rows_left(options.given, examples, monitor), options, monitor)
    rules = replace(rules, target=rules.target or examples.target)
    if options.costs and "costs" not in method.obeys:
        rules = costs.with_costs(rules, options.costs, method.name, monitor)
    rules = carrying.carry_over(options.given, rules, method.name)
    return label_rules(_declare(rules, examples, options.given), options.given, previous)


def _check_options(method: Method, options: Options) -> None:
    for name in ("max_rules", "max_conditions", "crisp", "balanced"):
        value, flag = getattr(options, name), f"--{name.replace('_', '-')}"
        if name.startswith("max_") and value is not None and value < 1:
            raise KbError("TODO", f"{flag} must be 1 or more, not {value}")
        if value and name not in method.obeys and not method.delegates:
            raise KbError("TODO", f"method `{method.name}` does not take {flag}; `scorecard` and `list` do")
    if options.seed < 0:
        raise KbError("TODO", f"--seed must be 0 or more, not {options.seed}")


def _declare(rules: RuleSet, examples: Examples, given: RuleSet) -> RuleSet:
    declared = {column.name: column.attribute for column in examples.table.columns} | rules.attribute_by_name
    for name, attribute in declared.items():
        declared[name] = _declaration(attribute, given.attribute_by_name.get(name))
    declared |= {
        name: attribute for name, attribute in given.attribute_by_name.items() if name not in declared
    }
    rules = replace(rules, attributes=tuple(declared.values()))
    if len(declared) <= MOST_DECLARED:
        return rules
    needed = _mentioned(rules) | {
        name for name, own in given.attribute_by_name.items() if own == declared[name]
    }
    return replace(rules, attributes=tuple(each for each in rules.attributes if each.name in needed))


def _declaration(attribute: Attribute, given: Attribute | None) -> Attribute:
    as_text = not given.categories if given else len(attribute.categories) > MOST_DECLARED
    if as_text and not attribute.ordered:
        attribute = replace(attribute, categories=())
    return replace(attribute, layout=given.layout) if given else attribute


def _mentioned(rules: RuleSet) -> set[str]:
    used = (*rules.used_attributes, *rules.attributes_in(each.condition for each in rules.definitions))
    names = {attribute.name for attribute in used}
    for statements in (rules.terms, rules.concepts, rules.scales):
        names.update(statement.attribute for statement in statements)
    names.update(name for name, _ in (rules.similarity.sigmas if rules.similarity else ()))
    names.update(name for name, _ in (rules.distance.ranges if rules.distance else ()))
    names.update(name for name, _ in (rules.reduct.attributes if rules.reduct else ()))
    return names.union(rules.reference.attributes if rules.reference else ())
