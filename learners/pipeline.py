"""Turns examples into a finished rule set: the steps that every learning method shares."""

import importlib
import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from kb.engine.table import Examples
from kb.grammar.messages import KbError, Note, option
from kb.grammar.model import Cost, Rule, RuleSet, Stage, Target
from kb.grammar.words import listed
from kb.learners import linked
from kb.learners.dates import date_lets, keeping_tested, with_date_columns
from kb.learners.method import SEARCH_OPTIONS, Method, Monitor, Options, read_settings
from kb.learners.registry import METHODS, find_method
from kb.learners.rows import costs
from kb.learners.rows.directions import as_ordered, check_directions
from kb.learners.writing import carrying, declarations, typical
from kb.learners.writing.confidence import with_measured_confidences

_SHOWN_ATTRIBUTES = 5

_ROWS_OF_ABSENT_CLASS = 0.1
"""A class without rows gets at most the chance of a class with this many."""


def learn_rules(
    examples: Examples,
    method_name: str,
    options: Options = Options(),
    monitor: Monitor = Monitor(),
    previous: RuleSet | None = None,
) -> RuleSet:
    """Runs a method, then adds costs, kept rules, declarations and labels to what it learned.

    Rules that are unchanged from `previous`, or from `options.given`, keep their labels. The main
    decision of `options.given` is the one that is learned, and the result has only those others that it uses.
    """
    method = find_method(method_name)
    _check_target(method, examples.target)
    _check_options(method, options)
    costs.require_classes(examples.target, balanced=options.balanced)
    costs.check_costs(options.costs, examples.target)
    options = replace(options, settings=read_settings(method.name, method.settings, options.settings))
    if not examples.row_count:
        raise KbError("no-rows", "there are no rows to learn from")
    given = declarations.with_never_used(declarations.without_ceiling(options.given), options.never_used)
    if given.target and given.target != options.given.target and examples.target.kind == "amount":
        examples = replace(examples, target=replace(examples.target, highest=None))
    banned = declarations.banned_names(examples, given, options.never_used)
    examples = carrying.rows_that_count(given, declarations.usable(examples, given, banned), monitor)
    given = given.not_requiring({each.name for each in given.attributes if each.name not in examples.table})
    outdated = typical.learned_earlier(given)
    given = typical.cleared(given, outdated)
    examples = declarations.as_declared(examples, given)
    offered = date_lets(examples, given) if method.reads_dates else ()
    if method.reads_lets and not method.delegates:
        examples = linked.with_lets(examples, given, banned, monitor)
    examples = linked.with_own_directions(with_date_columns(examples, offered), given)
    _check_examples(method, examples)
    if method.delegates:
        chosen, options = importlib.import_module(method.module).choose(
            examples, options, monitor, learn_rules
        )
        return learn_rules(examples, chosen, options, monitor, previous)

    examples = declarations.with_floor(examples, monitor)
    examples = typical.with_typical_values(examples, typical.settled_by_others(given))
    cost_lines = costs.cost_lines(given, options.costs, examples.target)
    asked = replace(options, given=given, costs={each.conclusion: each.cost for each in cost_lines})

    left, goal = carrying.left_to_learn(given, examples, options.goal, monitor)
    rules = _run(method, left, replace(asked, goal=goal), monitor)
    given, examples = keeping_tested(offered, rules, given, examples)
    rules = _with_costs(carrying.carry_over(given, rules, method.name), cost_lines, method, options)
    rules = typical.marked_as_own(declarations.declare(rules, examples, given), given)
    rules = typical.whole_on_cards(rules, monitor)
    _note_new_typical_values(options.given, rules, outdated, monitor)
    typical.note_blanks_that_count(rules, monitor)
    rules = carrying.label_rules(costs.saying_if_balanced(rules, options.balanced), given, previous).only()
    return with_measured_confidences(declarations.with_ceiling(rules, examples), examples, options.balanced)


def _check_target(method: Method, target: Target) -> None:
    if target.kind == "amount" and not method.learns_amounts:
        fault = f"method `{method.name}` learns classes, and `{target.name}` is an amount. "
        cut = "Cut it into classes with " + option("bins", 2 if "many classes" in method.refuses else 4)
        raise KbError("needs-classes", fault + cut + ", or use " + option("method", "scorecard"))
    if "many classes" in method.refuses and len(target.classes) > 2:
        fault = (
            f"method `{method.name}` needs two classes, and `{target.name}` has {len(target.classes)}. Use "
        )
        advice = option("method", "scorecard") + ", or make a target of one class against the rest."
        raise KbError("needs-two-classes", fault + advice)


def _check_options(method: Method, options: Options) -> None:
    options.check()
    for name in SEARCH_OPTIONS:
        if getattr(options, name) and name not in method.obeys and not method.delegates:
            refusal = f"method `{method.name}` does not take " + option(name)
            raise KbError("option-not-taken", refusal + "; `scorecard` and `list` do")


def _check_examples(method: Method, examples: Examples) -> None:
    """Refuses directions and weights that the method would ignore."""

    def able(feature: str) -> str:
        return ", ".join(f"`{name}`" for name, other in METHODS.items() if feature not in other.refuses)

    directed = [column.attribute for column in examples.table.columns if column.attribute.better]
    if directed and "directions" in method.refuses:
        raise KbError(
            "directions-not-taken",
            f"method `{method.name}` cannot obey the direction that is declared for `{directed[0].name}`. "
            f"Take it out, or use one of {able('directions')}.",
        )
    check_directions(directed, examples.target)
    weights = examples.weights
    if weights is not None and weights.min() < weights.max() and "weights" in method.refuses:
        raise KbError(
            "weights-not-taken", f"method `{method.name}` cannot weigh rows. These can: {able('weights')}."
        )


def _run(method: Method, examples: Examples, options: Options, monitor: Monitor) -> RuleSet:
    """Runs the method without `favours` and absent classes, then restores the real target."""
    target, examples = examples.target, as_ordered(examples)
    if not method.orders_classes:
        named = {rule.conclusion for rule in carrying.kept_score_rules(options.given)}
        examples = _without_absent(examples, named)
    rules: RuleSet = importlib.import_module(method.module).learn(examples, options, monitor)
    stages = tuple(_ruling_out(stage, target.classes, examples) for stage in rules.stages)
    return rules.revised(target=rules.target if method.orders_classes else target, stages=stages)


def _with_costs(rules: RuleSet, lines: tuple[Cost, ...], method: Method, options: Options) -> RuleSet:
    """Adds the `cost` lines. Costs that were asked for just now also replace any `choose` lines."""
    rules = rules.revised(costs=lines)
    if not lines or "costs" in method.obeys:
        return rules
    if not any(stage.traits.concludes == "points" for stage in rules.stages):
        what = option("costs") if options.costs else "the `cost of missing` lines"
        refusal = f"method `{method.name}` gives no chances for " + what
        raise KbError("option-not-taken", refusal + " to act on; use `scorecard` or `list`")
    if not options.costs:
        return rules
    return costs.with_choices(rules, costs.cheapest_choices(rules.classes, rules.cost_by_class))


def _note_new_typical_values(given: RuleSet, rules: RuleSet, outdated: set[str], monitor: Monitor) -> None:
    changed = [
        f"`{each.name}`"
        for each in (*rules.attributes, *rules.lets)
        if each.name in outdated
        and each.usually
        and each.usually != given.attribute_by_name[each.name].usually
    ]
    if changed:
        text = (
            f"The typical values of {listed(changed, _SHOWN_ATTRIBUTES)} are now those of this table. To "
            f"keep an attribute's, put the comment `# {typical.OWN_VALUES}` on its line."
        )
        monitor.note(Note("typical-values-renewed", text))


def _without_absent(examples: Examples, named: Collection[str]) -> Examples:
    """The same rows, under a target that lists only the classes which have rows or are `named`."""
    target = examples.target
    if target.kind == "amount":
        return examples
    stays = (examples.class_sizes() > 0) | np.array([name in named for name in target.classes])
    if stays.all():
        return examples
    classes = tuple(name for name, kept in zip(target.classes, stays, strict=True) if kept)
    labels = (np.cumsum(stays) - 1).astype(np.int32)[examples.labels]
    return replace(examples, target=replace(target, classes=classes, cuts=()), labels=labels)


def _ruling_out(stage: Stage, classes: Collection[str], examples: Examples) -> Stage:
    """Adds to a `score` stage an `always` rule against each of the `classes` that the examples lack."""
    least = dict.fromkeys(examples.target.classes, 0.0)
    absent = [name for name in classes if name not in least]
    if not absent or stage.traits.concludes != "points":
        return stage
    for rule in stage.rules:
        least[rule.conclusion] += min(rule.points or 0, math.inf if rule.condition is None else 0)
    points = float(math.floor(max(least.values()) + math.log(_ROWS_OF_ABSENT_CLASS / examples.row_count)))
    return replace(stage, rules=(*stage.rules, *(Rule("", None, name, points) for name in absent)))
