"""Learns a card: choose the tests, word them, add the lines for blanks, and find the whole points."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import zip_longest

import numpy as np

from kb.engine.table import Column, Examples, Floats
from kb.grammar.conditions import Compare, Condition, In
from kb.grammar.lowering import Lowering, is_crisp
from kb.grammar.messages import KbError
from kb.grammar.model import Odds, Rule, RuleSet, Stage
from kb.learners.method import Monitor, Options
from kb.learners.methods.card import AUTO, LENDERS_SCALE
from kb.learners.methods.card.points import (
    TwoClassRows,
    is_for_blanks,
    lacking_blank_rules,
    outcomes_of,
    sole_attribute,
    special_codes,
    unit_of,
    with_codes_apart,
    with_whole_points,
)
from kb.learners.methods.card.selection import BinTest, CardFit, SplitSearch, named_categories
from kb.learners.rows.costs import row_weights
from kb.learners.rows.sampling import sampled_if_long
from kb.learners.search.bins import Binned, CategoryBins, NumberBins
from kb.learners.writing.carrying import kept_score_rules, points_of
from kb.learners.writing.rounding import instant_between, roundest
from kb.learners.writing.typical import settled_by_others, without_typical_values

_MOST_RULES = 100

_PLAUSIBLE = (0.15, 0.85)
"""A cut-off is the roundest number between these quantiles of where the likelihood puts it."""


def learn(examples: Examples, options: Options, monitor: Monitor) -> RuleSet:
    if examples.class_count == 1:
        return RuleSet.of(examples.target, Stage("score", (Rule("", None, examples.target.classes[0], 0.0),)))
    weights, most_rows = row_weights(examples, balanced=False), int(options.settings["sample"])
    conclusion, odds = _scale_asked_for(examples, weights, options)
    examples, weights = sampled_if_long(examples, weights, most_rows, options.seed, monitor)
    settled = settled_by_others(options.given)
    columns = (
        each if each.name in settled else replace(each, attribute=without_typical_values(each.attribute))
        for each in examples.table.columns
    )
    examples = examples.with_columns(columns)
    outcomes = outcomes_of(examples, weights, conclusion, options.balanced)

    kept = kept_score_rules(options.given)
    _check_kept(kept, options.given)
    if kept and not odds:
        # Kept points mean nothing without a scale, so they get the one that suits the table.
        odds = _card(examples, outcomes, conclusion, Stage("score", ()), options, monitor).odds
    stage = _card(examples, outcomes, conclusion, Stage("score", kept, odds=odds), options, monitor)
    return RuleSet.of(
        examples.target, replace(stage, rules=tuple(rule for rule in stage.rules if not rule.keep))
    )


def _check_kept(kept: tuple[Rule, ...], given: RuleSet) -> None:
    attributes, lets = (tuple(map(without_typical_values, each)) for each in (given.attributes, given.lets))
    lower = Lowering(replace(given, attributes=attributes, lets=lets))
    for rule in kept:
        if (rule.points or 0) % 1 or not is_crisp(lower(rule.condition)):
            raise KbError(
                "cannot-carry",
                f"`keep {rule.label}` can give part of a point, and a card's totals are whole. Give it whole "
                "points and a crisp condition, or take `keep` off it.",
            )


def _scale_asked_for(examples: Examples, weights: Floats, options: Options) -> tuple[str, Odds | None]:
    """The class that gets the points, and the scale if the settings or the given rules fix one."""
    settings, classes = options.settings, examples.target.classes
    given = next((stage.odds for stage in options.given.stages if stage.odds), None)
    given = given if given and given.conclusion in classes else None
    asked = {key: float(settings[key]) for key in LENDERS_SCALE if settings[key] != AUTO}
    commoner = int(np.bincount(examples.labels, weights, 2).argmax())
    if settings["points_for"] != AUTO:
        conclusion = classes[commoner if settings["points_for"] == "commoner" else 1 - commoner]
    else:
        conclusion = given.conclusion if given else classes[commoner if asked else 1 - commoner]
    if given and given.conclusion == conclusion:
        asked = {"base": given.points, "odds": given.odds, "double": given.doubling} | asked
    if not asked:
        return conclusion, None
    scale = LENDERS_SCALE | asked
    if given and given.conclusion == conclusion:
        reasons_for = given.reasons_for
    else:  # A lender tells every applicant where points were lost, whatever the decision.
        reasons_for = classes[1 - commoner] if conclusion == classes[commoner] else None
    odds = Odds(conclusion, scale["odds"], scale["base"], scale["double"], reasons_for)
    return conclusion, given if odds == given else odds


def _card(
    examples: Examples,
    outcomes: TwoClassRows,
    conclusion: str,
    fixed: Stage,
    options: Options,
    monitor: Monitor,
) -> Stage:
    """The `fixed` stage, which has any kept rules and scale, with the learned rules."""
    attributes = tuple(column.attribute for column in examples.table.columns)
    given, columns = options.given, {each.name: each for each in attributes}
    declared = {each.name: each for each in given.attributes} | columns
    card = replace(
        given,
        attributes=tuple(replace(each, formula=None) for each in declared.values()),
        lets=tuple(each for each in given.lets if each.name not in columns),
    ).revised(target=examples.target, stages=(fixed,), otherwise=None)
    own, around = examples.target.classes.index(conclusion), outcomes
    if fixed.rules and fixed.odds:
        scores = points_of(card, fixed.rules, examples)
        lead = unit_of(fixed.odds) * (scores[own] - scores[1 - own])
        around = replace(outcomes, offsets=lead - lead.mean())

    codes = {column.name: special_codes(column) for column in examples.table.columns}
    binned = Binned(with_codes_apart(examples.table, codes))
    directions = [each.direction(examples.target) * (1 if own else -1) for each in attributes]
    directions += [0] * sum(map(len, codes.values()))
    rules, used, seen = list(fixed.rules), set[str](), _seen_categories(binned)
    if attributes:
        search = SplitSearch(binned, around, np.array(directions), float(options.settings["penalty"]))
        tests, used = _tests(search, binned, around, codes, options.max_rules or _MOST_RULES, monitor)
        pinned = {rule.condition for rule in fixed.rules}
        rules += (Rule("", test, conclusion, effect) for test, effect in tests if test not in pinned)
    while True:
        card = card.revised(stages=(replace(fixed, rules=tuple(rules)),))
        names = used | {sole_attribute(rule, card) for rule in rules}
        blanks = lacking_blank_rules(card, conclusion, {name: seen[name] for name in seen if name in names})
        stage = replace(fixed, rules=(Rule("", None, conclusion, 0.0), *rules, *blanks))
        stage = with_whole_points(card.revised(stages=(stage,)), conclusion, examples, outcomes)
        earning = [rule for rule in stage.rules[1 : len(rules) + 1] if rule.points or rule.keep]
        if len(earning) == len(rules):
            return _in_reading_order(stage, card)
        rules = earning


def _tests(
    search: SplitSearch,
    binned: Binned,
    outcomes: TwoClassRows,
    codes: dict[str, list[float]],
    most_rules: int,
    monitor: Monitor,
) -> tuple[list[tuple[Condition, float]], set[str]]:
    """The card's tests with their log odds, and the attributes whose blanks say something.

    An attribute with bands has a test for each of its codes, and the search must leave room for those.
    """
    for limit in range(most_rules, 0, -1):
        draft = search.run(limit, monitor)
        cuts, design = with_round_cuts(draft, binned, outcomes)
        while smaller := search.without_weakest(draft, design):
            draft = smaller
            cuts, design = with_round_cuts(draft, binned, outcomes)
        tests = list(worded(draft, cuts, binned, len(codes)))
        used = {binned.columns[split.column].name for split in draft.splits}
        tests += ((Compare(name, "=", code), 0.0) for name in codes if name in used for code in codes[name])
        if len(tests) <= most_rules:
            break
    return tests[:most_rules], {
        binned.columns[each.column].name for each in draft.splits if each.kind == "blank"
    }


def _seen_categories(binned: Binned) -> dict[str, list[str]]:
    """For each column, the categories that rules may name."""
    seen: dict[str, list[str]] = {}
    for column, view in zip(binned.columns, binned.views, strict=True):
        seen.setdefault(column.name, list(named_categories(column, view)))
    return seen


def _in_reading_order(stage: Stage, card: RuleSet) -> Stage:
    """The `always` rule, then each attribute's rules together, starting with the one that has most points."""
    by_name: dict[str | None, list[Rule]] = {}
    for rule in stage.rules[1:]:
        by_name.setdefault(sole_attribute(rule, card), []).append(rule)

    def size(rules: list[Rule]) -> float:
        return sum(abs(rule.points or 0) for rule in rules if len(rules) == 1 or not is_for_blanks(rule))

    groups = sorted((own for own in by_name.values() if size(own)), key=size, reverse=True)
    return replace(stage, rules=(stage.rules[0], *(rule for own in groups for rule in own)))


def with_round_cuts(
    draft: CardFit, binned: Binned, outcomes: TwoClassRows
) -> tuple[dict[BinTest, float], Floats]:
    """A cut-off for each step on a number, date or time, and the draft's design under these cut-offs."""
    design, logits = draft.fit.design.copy(), draft.fit.logits
    steps = sorted(
        (split.column, float(view.tops[max(split.bins)]), line)
        for line, split in enumerate(draft.splits, 1)
        if split.kind == "step" and isinstance(view := binned.views[split.column], NumberBins)
    )
    cuts, floors = {}, dict[int, float]()
    for (index, top, line), following in zip_longest(steps, steps[1:]):
        column, effect = binned.columns[index], draft.fit.effects[line]
        ceiling = following[1] if following and following[0] == index else math.inf
        outside = logits - effect * design[line]
        changes = outcomes.losses(outside + effect) - outcomes.losses(outside)
        likely = _plausible_cuts(column.values, floors.get(index, -math.inf), ceiling, changes)
        below, above = likely or (top, float(column.values[column.values > top].min()))
        cut = cuts[draft.splits[line - 1]] = _round_cut(column, below, above)
        floors[index] = cut if column.attribute.kind == "number" else math.nextafter(cut, -math.inf)
        design[line] = np.where(column.known(), column.values <= floors[index], design[line])
        logits = outside + effect * design[line]
    return cuts, design


def worded(
    draft: CardFit, cuts: dict[BinTest, float], binned: Binned, columns: int
) -> Iterator[tuple[Condition, float]]:
    """The condition and the log odds of each split on the first `columns` columns, except splits on blanks.

    Only a test with `=` on a number may have negative log odds.
    """
    for split, effect in sorted(
        zip(draft.splits, draft.fit.effects[1:].tolist(), strict=True),
        key=lambda each: (each[0].column, each[0].kind != "step", len(each[0].bins), min(each[0].bins)),
    ):
        column, view = binned.columns[split.column], binned.views[split.column]
        if split.kind == "blank" or split.column >= columns:
            continue
        if isinstance(view, CategoryBins):
            named = named_categories(column, view)
            gaining = [name for name, own in named.items() if (own in split.bins) == (effect > 0)]
            yield _among(column, gaining, at_bottom=effect > 0), abs(effect)
        elif split.kind == "code":
            yield Compare(column.name, "=", view.codes[min(split.bins)]), effect
        elif column.attribute.kind == "number":
            yield Compare(column.name, "<=" if effect > 0 else ">", cuts[split]), abs(effect)
        else:
            # Only these two operators mean the same however finely an instant is written.
            yield Compare(column.name, "<" if effect > 0 else ">=", cuts[split]), abs(effect)


def _among(column: Column, names: list[str], at_bottom: bool) -> Condition:
    if column.attribute.ordered:
        return Compare(column.name, "<=", names[-1]) if at_bottom else Compare(column.name, ">=", names[0])
    return Compare(column.name, "=", names[0]) if len(names) == 1 else In(column.name, tuple(names))


def _plausible_cuts(
    values: Floats, floor: float, ceiling: float, changes: Floats
) -> tuple[float, float] | None:
    """Two values between which a cut fits about as well as any. `changes` has each row's loss from passing.

    The middle of the likely cuts varies less from sample to sample than the single best one does.
    """
    rows = np.flatnonzero((values > floor) & (values <= ceiling))
    distinct, places = np.unique(values[rows], return_inverse=True)
    if len(distinct) < 2:
        return None
    losses, sizes = np.bincount(places, changes[rows]).cumsum()[:-1], np.bincount(places)
    likelihood = (np.exp(losses.min() - losses) * np.minimum(sizes[:-1], sizes[1:])).cumsum()
    first, last = np.searchsorted(likelihood / likelihood[-1], _PLAUSIBLE)
    return float(distinct[first]), float(distinct[last + 1])


def _round_cut(column: Column, below: float, above: float) -> float:
    if column.attribute.kind != "number":
        return instant_between(below, above)
    if below.is_integer() and above.is_integer() and not np.nansum(column.values % 1):
        cut = float(math.floor(roundest(below / 2 + (above - 1) / 2, (above - 1 - below) / 2 + 0.01)))
    else:
        cut = roundest(below / 2 + above / 2 - (above - below) * 1e-6, above / 2 - below / 2)
    return cut if below <= cut < above else below
