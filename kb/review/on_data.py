"""The checks that run the rules on a table."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from kb.base import KnowledgeBase
from kb.engine.engine import evaluate
from kb.engine.table import Codes, Table
from kb.grammar.checks import Findings, check_rules
from kb.grammar.checks.reach import GRADED, is_fallback, is_prototype
from kb.grammar.checks.warning import listed, warn
from kb.grammar.conditions import IsMissing
from kb.grammar.lowering import LEAST_DEGREE, attributes_of
from kb.grammar.messages import KbError
from kb.grammar.model import Rule, RuleSet, Stage
from kb.grammar.problems import Problem
from kb.grammar.words import quote
from kb.measure.statistics import value_ranges
from kb.review.trial import Trial
from kb.review.wrong import WrongRules
from kb.tables.binding import BoundTable, read_table
from kb.tables.options import Data, ReadOptions
from kb.wording import counted, percent

MOST_PROTOTYPES_TO_JUDGE = 20
MANY_MISSING = 0.25
_EXPLAINS_SILENCE = ("never", "shadowed", "duplicate")


def check_on_data(base: KnowledgeBase, data: Data, options: ReadOptions) -> Findings:
    reading = _read(base.rules, data, options)
    found = check_rows(base, reading.table, reading.labels)
    return Findings(found, [*reading.notes, *base.record.reading_notes(options.missing), *found.notes])


def check_rows(base: KnowledgeBase, table: Table, labels: Codes | None) -> Findings:
    """Every check, on a table already read."""
    if not table.row_count:
        raise KbError("TODO", "the data has no rows to check the rules on")
    found = check_rules(base.rules, value_ranges(table))
    dead = {problem.rule for problem in found if problem.code in _EXPLAINS_SILENCE}
    problems = [
        problem for problem in filter(None, _problems(Trial(base, table), labels)) if problem.rule not in dead
    ]
    return Findings([*found, *problems], found.notes)


def _read(rules: RuleSet, data: Data, options: ReadOptions) -> BoundTable:
    """With the true classes, if the table has them."""
    try:
        return read_table(data, rules.used_attributes, rules.target, options=options)
    except KbError as error:
        if isinstance(data, str) and data == "-":
            raise
        reading = read_table(data, rules.used_attributes, options=options)
        return replace(reading, notes=(*reading.notes, f"did not look for wrong rules: {error}"))


def _problems(trial: Trial, labels: Codes | None) -> Iterator[Problem | None]:
    wrong = WrongRules(trial, labels) if labels is not None and (labels >= 0).any() else None
    often_missing = _often_missing(trial)
    placed = ((stage, rule) for stage in trial.rules.stages for rule in stage.rules)
    for index, (stage, rule) in enumerate(placed):
        # Among many prototypes, each is meant to be rare or often outvoted.
        is_crowd = stage.policy in ("vote", "nearest") and len(stage.rules) > MOST_PROTOTYPES_TO_JUDGE
        if rule.condition is None or (is_crowd and is_prototype(trial.lower(rule.condition))):
            continue
        yield _silent(trial, index, rule, stage)
        if wrong:
            yield wrong(rule, stage)
        if often_missing and not _fires_as_learned(trial, index, rule, stage):
            yield _skipped(trial, rule, often_missing)


def _silent(trial: Trial, index: int, rule: Rule, stage: Stage) -> Problem | None:
    holds = int(trial.holds[index])
    if trial.decided[index] or is_fallback(stage, trial.rules) or (holds and stage.policy != "first"):
        return None
    if holds:
        message = f"never fires: the rules above take the {counted(holds, 'row')} where it holds"
        return warn("never-fires", rule, message, "move it up, or remove it")
    if stage.policy in GRADED and trial.degrees(rule).max() > LEAST_DEGREE:
        return None
    message = f"never fires: it holds for none of the {counted(trial.table.row_count, 'row')}"
    return warn("never-fires", rule, message, "check its values, unless it is meant for rare cases")


def _often_missing(trial: Trial) -> dict[str, float]:
    """The share that is missing of each attribute, where that is large and no rule sees to it."""
    parts = (part for rule in trial.rules.rules for part in trial.rules.walk(rule.condition))
    handled = {part.attribute for part in parts if isinstance(part, IsMissing)}
    shares = {each.name: 1 - float(each.known().mean()) for each in trial.table.columns}
    return {name: share for name, share in shares.items() if share >= MANY_MISSING and name not in handled}


def _fires_as_learned(trial: Trial, index: int, rule: Rule, stage: Stage) -> bool:
    """A learner weighed the gaps of its table. They are news only if the rule now fires far less."""
    learned, training = trial.as_learned(rule), trial.base.record.training
    if learned is None or training is None:
        return bool(
            trial.noted_rows(rule) == (trial.decided if stage.policy == "first" else trial.holds)[index]
        )
    return bool(2 * trial.holds[index] / trial.table.row_count >= learned.rows / training.row_count)


def _skipped(trial: Trial, rule: Rule, often_missing: dict[str, float]) -> Problem | None:
    tests = [trial.lower(rule.condition), trial.lower(rule.condition, negated=True)]
    names = [name for name in attributes_of(tests) if name in often_missing]
    unknown = int((~evaluate(trial.rules, tests, trial.table).holds.any(axis=0)).sum()) if names else 0
    if not unknown:
        return None
    gaps = listed([f"{quote(name)} is missing in {percent(often_missing[name], 0)}" for name in names])
    message = f"is skipped for {unknown:,} of {counted(trial.table.row_count, 'row')}: {gaps} of the table"
    return warn(
        "missing", rule, message, f"say what then happens, with a test `{quote(names[0])} is missing`"
    )
