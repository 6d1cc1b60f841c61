"""Turns examples into a finished rule set: the steps that every learning method shares."""

import importlib
from dataclasses import replace

from kb.engine.table import Examples
from kb.grammar.messages import KbError, option
from kb.grammar.model import Attribute, RuleSet
from kb.learners.method import SEARCH_OPTIONS, Method, Monitor, Options, read_settings
from kb.learners.registry import find_method
from kb.learners.shared import carrying, costs
from kb.learners.shared.labels import label_rules
from kb.learners.shared.typical import shares_among, with_typical_values

MOST_DECLARED = 100
"""Past this many attributes only the used ones are declared, and past this many categories none is listed."""


def learn_rules(
    examples: Examples,
    method_name: str,
    options: Options = Options(),
    monitor: Monitor = Monitor(),
    previous: RuleSet | None = None,
) -> RuleSet:
    """Runs a method, then adds costs, kept rules, declarations and labels to what it learned.

    Rules that are unchanged from `previous`, or from `options.given`, keep their labels.
    """
    method = find_method(method_name)
    _check_options(method, options)
    costs.check_costs(options.costs, examples.target)
    options = replace(options, settings=read_settings(method.name, method.settings, options.settings))
    if not examples.row_count:
        raise KbError("no-rows", "there are no rows to learn from")
    learner = importlib.import_module(method.module)
    if method.delegates:
        chosen, options = learner.choose(examples, options, monitor, learn_rules)
        return learn_rules(examples, chosen, options, monitor, previous)
    examples = with_typical_values(examples)
    rules: RuleSet = learner.learn(carrying.rows_left(options.given, examples, monitor), options, monitor)
    rules = replace(rules, target=rules.target or examples.target)
    if options.costs and "costs" not in method.obeys:
        rules = costs.with_costs(rules, options.costs, method.name, monitor)
    rules = carrying.carry_over(options.given, rules, method.name)
    return label_rules(_declare(rules, examples, options.given), options.given, previous)


def _check_options(method: Method, options: Options) -> None:
    options.check()
    for name in SEARCH_OPTIONS:
        if getattr(options, name) and name not in method.obeys and not method.delegates:
            refusal = f"method `{method.name}` does not take " + option(name)
            raise KbError("option-not-taken", refusal + "; `scorecard` and `list` do")


def _declare(rules: RuleSet, examples: Examples, given: RuleSet) -> RuleSet:
    """Declares the table's columns and the given attributes, or only those needed if there are many."""
    declared = {column.name: column.attribute for column in examples.table.columns} | rules.attribute_by_name
    scored = (
        rule.condition for stage in rules.stages if stage.traits.concludes == "points" for rule in stage.rules
    )
    as_text = tuple(replace(each, categories=()) for each in declared.values())
    tested = {each.name: each.tested for each in replace(rules, attributes=as_text).attributes_in(scored)}
    for name, attribute in declared.items():
        declared[name] = _declaration(attribute, given.attribute_by_name.get(name), tested.get(name))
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


def _declaration(attribute: Attribute, given: Attribute | None, tested: tuple[str, ...] | None) -> Attribute:
    """The attribute as it is written. `tested` has the categories that `score` rules name, if they use it."""
    if tested is None:
        attribute = replace(attribute, usually=given.usually if given else ())
    as_text = not given.categories if given else len(attribute.categories) > MOST_DECLARED
    if as_text and not attribute.ordered:
        usually = given.usually if given and given.usually else shares_among(attribute.usually, tested or ())
        attribute = replace(attribute, categories=(), usually=usually)
    elif attribute.categories and attribute.usually and not (given and given.usually):
        # Every category has its share, so one that was never seen can count as a blank.
        attribute = replace(attribute, unlisted="refused" if attribute.unlisted == "refused" else "missing")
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
