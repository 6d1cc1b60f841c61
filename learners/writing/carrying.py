"""Learning again without losing edits: the rules, lines and labels that carry over to the learned rules.

Kept rules of a `first` or `nearest` stage stay a stage of their own, before or after the learned ones as they
stood. Kept rules of any other policy join the learned stage of that policy.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, takewhile
from typing import Literal, TypeVar

import numpy as np

from kb.engine.engine import REFUSED, UNDECIDED, Engine, evaluate
from kb.engine.table import Examples, Floats
from kb.grammar.conditions import And, Condition, IsMissing, IsWord, Near, Rank, substitute
from kb.grammar.graph.declared import refusals_of
from kb.grammar.lowering import Lowering
from kb.grammar.messages import KbError, Note
from kb.grammar.model import Otherwise, Rule, RuleSet, Similarity, Stage, Target
from kb.learners.method import Monitor, ThresholdGoal
from kb.learners.rows.costs import row_weights
from kb.learners.writing.confidence import risk_reason
from kb.learners.writing.typical import with_neutral_blanks

Line = TypeVar("Line")


def rows_that_count(rules: RuleSet, examples: Examples, monitor: Monitor) -> Examples:
    """The rows that weigh something, and that the declarations in `rules` do not refuse."""
    is_used = np.ones(examples.row_count, bool) if examples.weights is None else examples.weights > 0
    attributes = tuple(each for each in rules.attributes if each.name in examples.table)
    if refusals_of(attributes):
        # A declaration is enforced only if a rule reads its attribute.
        reading = (Rule(each.name, IsMissing(each.name), "read") for each in attributes)
        target = Target(examples.target.name, ("read",))
        probe = RuleSet.of(target, Stage("first", tuple(reading)), attributes=attributes)
        refused = Engine(probe).infer(examples.table).rule == REFUSED
        if refused.any():
            text = f"Left out {refused.sum():,} of the {len(refused):,} rows, which the declarations refuse."
            monitor.note(Note("rows-refused", text))
        is_used &= ~refused
    if not is_used.any():
        raise KbError("no-rows", "every row is refused by the declarations, or has a weight of 0")
    return examples if is_used.all() else examples.take(np.flatnonzero(is_used))


def left_to_learn(
    given: RuleSet, examples: Examples, goal: ThresholdGoal | None, monitor: Monitor
) -> tuple[Examples, ThresholdGoal | None]:
    """The rows that the kept stages in front leave undecided, and what is left of the goal for those."""
    front = _kept(_front(given))
    if not front:
        return examples, goal
    decided = Engine(given.revised(stages=front, otherwise=None).only()).infer(examples.table).classes
    left = np.flatnonzero(decided == UNDECIDED)
    if not len(left):
        raise KbError("no-rows", "the `keep` rules decide every row, so there is nothing left to learn")
    text = (
        f"Kept rules decide {examples.row_count - len(left):,} rows; learning from the other {len(left):,}."
    )
    monitor.note(Note("kept-rules-decide", text))
    if goal and goal.kind != "precision":
        counted = row_weights(examples, balanced=False)
        if goal.kind == "recall":
            counted = np.where(examples.labels == examples.target.classes.index(goal.conclusion), counted, 0)
        is_flagged = np.isin(
            decided, [at for at, name in enumerate(given.classes) if name == goal.conclusion]
        )
        rest, room = goal.share * counted.sum() - counted[is_flagged].sum(), counted[left].sum()
        goal = replace(goal, share=float(min(rest / room, 1)) if room else 0.0)
    return examples.take(left), goal


def kept_stages(given: RuleSet, concluding: Literal["points", "factor"]) -> tuple[Stage, ...]:
    """The stages whose rules give points, or factors, with only their kept rules."""
    return _kept([stage for stage in given.stages if stage.traits.concludes == concluding])


def kept_score_rules(given: RuleSet) -> tuple[Rule, ...]:
    return tuple(rule for stage in kept_stages(given, "points") for rule in stage.rules)


def kept_scores(given: RuleSet, examples: Examples) -> Floats | None:
    """The points (outputs × rows) that kept `score` rules give, for a learner to fit around."""
    if not (kept := kept_score_rules(given)):
        return None
    only_kept = given.revised(stages=_kept(given.stages))
    return points_of(with_neutral_blanks(only_kept, examples), kept, examples)


def points_of(rules: RuleSet, scoring: Sequence[Rule], examples: Examples) -> Floats:
    """The points that the `scoring` rules give, with shape (classes, rows), or (1, rows) for an amount."""
    outputs = examples.target.classes or ("",)
    rules = rules.revised(stages=(Stage("score", tuple(scoring)),), otherwise=None).only()
    scores = np.zeros((len(outputs), examples.row_count))
    for rule in scoring:
        degrees = evaluate(rules, [Lowering(rules)(rule.condition)], examples.table).degrees[0]
        scores[outputs.index(rule.conclusion)] += (rule.points or 0) * degrees
    return scores


def carry_over(given: RuleSet, learned: RuleSet, method: str) -> RuleSet:
    """Adds to the learned rules the given `keep` rules, `choose` lines, and all that is not to be learned."""
    if given == RuleSet():
        return learned
    assert learned.target
    front = _front(given)
    behind = _kept([stage for stage in given.stages[len(front) :] if stage.traits.one_rule_decides])
    middle = list(learned.stages)
    for stage in given.stages:
        if not stage.traits.one_rule_decides:
            _join(stage, middle, method)
    ahead = _kept(front)
    stages = (*_named_apart(ahead, middle, behind), *middle, *_named_apart(behind, middle, ahead))
    learned = _with_vocabulary(given, learned.revised(stages=stages))
    assert learned.target
    otherwise = learned.otherwise
    if not otherwise and isinstance(given.otherwise, Otherwise) and any(stage.choices for stage in middle):
        # A row that meets no `choose` line has a chance of its own, so it needs no confidence.
        otherwise = replace(given.otherwise, confidence=None)
    target = replace(learned.target, layout=given.target.layout) if given.target else learned.target
    scaled = {(scale.attribute, scale.word) for scale in learned.scales}
    return replace(
        learned,
        deciders=(*given.others, replace(learned.main, target=target, otherwise=otherwise)),
        scales=(
            *(each for each in given.scales if (each.attribute, each.word) not in scaled),
            *learned.scales,
        ),
        lets=given.lets,
        opening=given.opening,
        closing=given.closing,
    )


def _front(given: RuleSet) -> list[Stage]:
    """The stages that run before the learned ones."""
    return list(takewhile(lambda stage: stage.traits.one_rule_decides, given.stages))


def _kept(stages: Sequence[Stage]) -> tuple[Stage, ...]:
    pruned = (replace(stage, rules=tuple(rule for rule in stage.rules if rule.keep)) for stage in stages)
    return tuple(stage for stage in pruned if stage.rules)


def _join(stage: Stage, learned: list[Stage], method: str) -> None:
    """Puts a stage's kept rules and `choose` lines into the learned stage of the same policy, in place."""
    kept = tuple(rule for rule in stage.rules if rule.keep)
    what = f"`keep {kept[0].label}`" if kept else "a `choose` line"
    place = next((index for index, own in enumerate(learned) if own.policy == stage.policy), None)
    if place is not None:
        own = learned[place]
        if stage.odds not in (None, own.odds) and (
            kept or any(each.points is not None for each in stage.choices)
        ):
            raise KbError(
                "cannot-carry",
                f"{what} counts in the points of its `odds` line, and the new rules have another scale; "
                "learn with method `card` on the same scale, or take it out",
            )
        learned[place] = replace(
            own,
            rules=kept + own.rules,
            name=own.name or stage.name,
            choices=own.choices or stage.choices,
            layout=stage.layout,
        )
    elif kept or stage.choices:
        raise KbError(
            "cannot-carry",
            f"{what} is in a `{stage.policy}` stage, and method `{method}` learns no such stage to carry it "
            "into; use the method that made these rules, or take it out",
        )


def _named_apart(stages: Sequence[Stage], learned: list[Stage], others: Sequence[Stage]) -> tuple[Stage, ...]:
    """Renames each of the stages whose name a learned stage has, to a name that no stage has."""
    taken = {stage.name for stage in learned} - {None}
    names = taken | {stage.name for stage in (*stages, *others)}
    return tuple(
        replace(stage, name=_unused(f"{stage.name}", names)) if stage.name in taken else stage
        for stage in stages
    )


def _unused(word: str, taken: set[str | None]) -> str:
    return next(name for number in range(2, len(taken) + 3) if (name := f"{word}_{number}") not in taken)


def _with_vocabulary(given: RuleSet, learned: RuleSet) -> RuleSet:
    """Adds the given definitions and terms, and lines such as `distance` on which their meaning rests."""
    carried = [rule.condition for rule in given.rules if rule.keep]
    carried += [rule.condition for each in given.others for rule in each.rules]
    carried += [each.condition for each in given.definitions]
    parts = [part for condition in carried for part in given.walk(condition)]
    measures = {part.measure for part in parts if isinstance(part, Near)}
    ranks = any(isinstance(part, Rank) for part in parts)
    if "similarity" in measures:
        learned = replace(learned, similarity=_both_similarities(given.similarity, learned.similarity))
    if "distance" in measures:
        learned = replace(learned, distance=_single_line("distance", given.distance, learned.distance))
    if ranks:
        reference = _single_line("reference", given.reference, learned.reference)
        concepts = _single_line("concept", given.concepts, learned.concepts)
        learned = replace(learned, reference=reference, concepts=concepts)
    used = {(part.attribute, part.word) for part in parts if isinstance(part, IsWord)}
    learned = _rename_terms(learned, given, used)
    taken = {(each.attribute, each.word) for own in (learned.terms, learned.concepts) for each in own}
    terms = tuple(term for term in given.terms if (term.attribute, term.word) not in taken)
    return replace(learned, definitions=given.definitions + learned.definitions, terms=terms + learned.terms)


def _single_line(keyword: str, given: Line, learned: Line) -> Line:
    """Returns the given line, of a kind that a file has only once. A different learned one is an error."""
    if learned and learned != given:
        raise KbError(
            "cannot-carry",
            f"a kept rule or definition depends on its `{keyword}` line, which this method would replace; "
            "learn with another method, or take the rule out",
        )
    return given


def _both_similarities(given: Similarity | None, learned: Similarity | None) -> Similarity | None:
    """Merges two `similarity` lines, which is safe unless they give one attribute different sigmas."""
    if given and learned:
        sigmas = dict(given.sigmas) | dict(learned.sigmas)
        if all(sigmas[name] == sigma for name, sigma in given.sigmas):
            return replace(given, sigmas=tuple(sigmas.items()))
    return _single_line("similarity", given, learned)


def _rename_terms(learned: RuleSet, given: RuleSet, used: set[tuple[str, str]]) -> RuleSet:
    """Renames each learned term that has the name of a different given term which is in use."""
    words: set[str | None] = {term.word for term in (*given.terms, *learned.terms)}
    clashing = [
        term for term in learned.terms if (term.attribute, term.word) in used and term not in given.terms
    ]
    renamed: dict[Condition, Condition] = {
        IsWord(term.attribute, term.word): IsWord(term.attribute, _unused(term.word, words))
        for term in clashing
    }

    def rewritten(rule: Rule) -> Rule:
        if rule.keep or rule.condition is None:
            return rule
        return replace(rule, condition=substitute(rule.condition, renamed))

    return replace(
        learned,
        terms=tuple(
            replace(each, word=_unused(each.word, words)) if each in clashing else each
            for each in learned.terms
        ),
    ).revised(
        stages=tuple(replace(stage, rules=tuple(map(rewritten, stage.rules))) for stage in learned.stages)
    )


def label_rules(rules: RuleSet, given: RuleSet, previous: RuleSet | None) -> RuleSet:
    """Labels every rule. One that repeats an earlier rule takes its label and, from `given`, its comments."""
    taken = {rule.label for rule in rules.all_rules}
    earlier: dict[object, list[Rule]] = defaultdict(list)
    for old in given.rules:
        states_old_risk = old.because == risk_reason(old, given.classes)
        earlier[_content(old)].append(replace(old, because=None) if states_old_risk else old)
    for old in previous.rules if previous else ():
        earlier[_content(old)].append(Rule(old.label, old.condition, old.conclusion))

    def inherit(rule: Rule) -> Rule:
        for old in earlier.get(_content(rule), ()) if earlier and not rule.label else ():
            if old.label not in taken:
                taken.add(old.label)
                return replace(rule, label=old.label, because=old.because or rule.because, layout=old.layout)
        return rule

    stages = [[inherit(rule) for rule in stage.rules] for stage in rules.stages]
    fresh = unused_labels(taken)
    labelled = [
        tuple(rule if rule.label else replace(rule, label=next(fresh)) for rule in own) for own in stages
    ]
    return rules.revised(
        stages=tuple(replace(stage, rules=own) for stage, own in zip(rules.stages, labelled, strict=True))
    )


def unused_labels(taken: set[str]) -> Iterator[str]:
    return (f"r{number}" for number in count(1) if f"r{number}" not in taken)


def _content(rule: Rule) -> object:
    tests = frozenset(rule.condition.parts) if isinstance(rule.condition, And) else rule.condition
    return tests, rule.conclusion, rule.bound, rule.is_factor and rule.factor is None
