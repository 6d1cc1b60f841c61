"""The checks that run the rules on a table."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from kb.base import KnowledgeBase
from kb.checking.on_text import check_text
from kb.checking.wrong_rules import CheckRun, WrongAmounts, WrongRules
from kb.engine.engine import REFUSED, Engine, evaluate
from kb.engine.table import Array, Table
from kb.evaluation.labelled import targets_in
from kb.evaluation.statistics import value_ranges
from kb.explain.results import refusal_causes
from kb.grammar.checks import Findings
from kb.grammar.checks.reach import is_prototype
from kb.grammar.conditions import IsMissing
from kb.grammar.graph.stages import STOPPED
from kb.grammar.lowering import LEAST_DEGREE, attributes_of
from kb.grammar.meaning import resting_on
from kb.grammar.messages import KbError, Note, phrase
from kb.grammar.model import Rule, RuleSet, Stage, is_fallback
from kb.grammar.problems import Problem, in_prose, warn
from kb.grammar.words import quote
from kb.learners.methods.card.points import is_for_blanks
from kb.tables.binding import BoundTable, read_table
from kb.tables.formats.opening import readable_again
from kb.tables.options import Data, ReadOptions
from kb.wording import counted, percent

MOST_PROTOTYPES_TO_JUDGE = 20  # In a larger stage, prototypes are not checked one by one.
MANY_MISSING = 0.25  # The share of missing values from which a column is worth a warning.
FEW_VALUES = 20  # A number column with no more distinct values than this holds counts or codes.
_CODES_OF_DEAD_RULES = ("never", "shadowed", "duplicate")


def check_on_data(base: KnowledgeBase, data: Data, options: ReadOptions) -> Findings:
    """Each decision is judged by its own column, where the table has that."""
    rules = base.rules
    with readable_again(data) as source:
        names = (targets_in(source, rules, options) if rules.others else []) or [base.target.name]
        readings = {name: _read(rules.with_main(name), source, options) for name in names}
    labels = {name: each.labels for name, each in readings.items() if each.labels is not None}
    marks = (each.fingerprint for each in readings.values() if each.fingerprint)
    found = check_rows(base, readings[names[0]].table, labels, next(marks, None))
    notes = dict.fromkeys(note for each in readings.values() for note in each.notes)
    return Findings(found, [*notes, *found.notes])


def check_rows(
    base: KnowledgeBase, table: Table, labels: Mapping[str, Array], fingerprint: str | None
) -> Findings:
    """Every check, on a table already read, with the true outcomes of some targets.

    Rows that the declarations refuse are counted and left out.
    """
    if not table.row_count:
        raise KbError("no-rows", "the data has no rows to check the rules on")
    engine = Engine(base.rules)  # That of `base` would refuse rules with an error.
    is_refused = engine.infer(table).rule == REFUSED
    notes = [_refused(base.rules, table, np.flatnonzero(is_refused))] if is_refused.any() else []
    if notes:
        kept = np.flatnonzero(~is_refused)
        table, labels = table.take(kept), {name: each[kept] for name, each in labels.items()}
    targets = {each.target.name for each in base.rules.deciders}
    seen = engine.extended(table)
    seen = seen.select(each.name for each in seen.columns if each.name not in targets)
    numbers = (each for each in seen.columns if not each.is_category)
    coded = {each.name for each in numbers if _holds_codes(each.values[each.known()])}
    found = check_text(base.rules, value_ranges(seen), coded)
    dead = {problem.rule for problem in found if problem.code in _CODES_OF_DEAD_RULES}
    problems: list[Problem] = []
    for name in (each.target.name for each in base.rules.deciders if table.row_count):
        own = base.only(name)
        run = CheckRun(own, table, own.record.was_trained_on(fingerprint))
        problems += (
            each for each in _problems(run, labels.get(name), seen) if each and each.rule not in dead
        )
    return Findings([*found, *problems], [*notes, *found.notes])


def _holds_codes(values: Array) -> bool:
    return len(np.unique(values)) <= min(FEW_VALUES, len(values) // 2)


def _refused(rules: RuleSet, table: Table, rows: Array) -> Note:
    (cause,) = refusal_causes(rules, table, rows[:1])
    count = f"{len(rows):,} of {counted(table.row_count, 'row')}"
    return Note(
        "refused", f"the rules refuse {count}, which these checks leave out; in row {rows[0] + 1:,}, {cause}"
    )


def _read(rules: RuleSet, data: Data, options: ReadOptions) -> BoundTable:
    """Reads the table with its true classes if it can, and otherwise without them."""
    try:
        return read_table(data, rules.used_attributes, rules.target, options=options)
    except KbError as error:
        reading = read_table(data, rules.used_attributes, options=options)
        note = Note("no-classes", "did not look for wrong rules: " + phrase(error))
        return replace(reading, notes=(*reading.notes, note))


def _problems(run: CheckRun, labels: Array | None, seen: Table) -> Iterator[Problem | None]:
    wrong: WrongAmounts | WrongRules | None = None
    if labels is not None and run.base.target.kind == "amount":
        wrong = WrongAmounts(run, labels)
    elif labels is not None and (labels >= 0).any():
        wrong = WrongRules(run, labels)
    often_missing = _often_missing(run, seen)
    placed = ((stage, rule) for stage in run.rules.stages for rule in stage.rules)
    for index, (stage, rule) in enumerate(placed):
        # Among many prototypes, each is meant to be rare or often outvoted.
        is_crowd = stage.traits.compares_gaps and len(stage.rules) > MOST_PROTOTYPES_TO_JUDGE
        if rule.condition is None or (is_crowd and is_prototype(run.lower(rule.condition))):
            continue
        yield _never_fires(run, index, rule, stage)
        if wrong:
            yield wrong(rule, stage)
        if often_missing and not _fires_as_learned(run, index, rule, stage):
            yield _skipped(run, rule, stage, often_missing)


def _never_fires(run: CheckRun, index: int, rule: Rule, stage: Stage) -> Problem | None:
    holds = int(run.holds[index])
    if run.decided[index] or is_fallback(stage, run.rules) or (holds and not stage.traits.in_order):
        return None
    if holds:
        message = f"never fires: the rules above take the {counted(holds, 'row')} where it holds"
        return warn("never-fires", rule, message, "move it up, or remove it")
    if stage.odds and is_for_blanks(rule):  # A card provides for blanks even where a table has none.
        return None
    if stage.traits.graded and run.degrees(rule).max() > LEAST_DEGREE:
        return None
    message = f"never fires: it holds for none of the {counted(run.table.row_count, 'row')}"
    return warn("never-fires", rule, message, "check its values, unless it is meant for rare cases")


def _often_missing(run: CheckRun, seen: Table) -> dict[str, float]:
    """The share of missing values in each attribute or `let` that has many and no `is missing` test."""
    parts = (part for rule in run.rules.all_rules for part in run.rules.walk(rule.condition))
    tested = {part.attribute for part in parts if isinstance(part, IsMissing)}
    handled = resting_on(run.rules, tested)
    shares = {each.name: 1 - float(each.known().mean()) for each in seen.columns}
    return {name: share for name, share in shares.items() if share >= MANY_MISSING and name not in handled}


def _fires_as_learned(run: CheckRun, index: int, rule: Rule, stage: Stage) -> bool:
    """Whether the rule holds about as often as in training, where the learner saw the missing values."""
    learned, training = run.as_learned(rule), run.base.record.training
    holds = evaluate(run.rules, [run.lower(rule.condition)], run.table).holds[0] & run.reaching(stage)
    if learned is None or training is None:
        return bool(run.noted_rows(rule) == (run.decided[index] if stage.traits.in_order else holds.sum()))
    return bool(2 * holds.sum() / run.table.row_count >= learned.rows / training.row_count)


def _skipped(run: CheckRun, rule: Rule, stage: Stage, often_missing: dict[str, float]) -> Problem | None:
    tests = [run.lower(rule.condition), run.lower(rule.condition, negated=True)]
    stood_in = {
        each.name for each in run.rules.attribute_by_name.values() if each.usually and stage.traits.graded
    }
    names = [name for name in attributes_of(tests) if name in often_missing and name not in stood_in]
    if not names:
        return None
    is_unknown = ~evaluate(run.rules, tests, run.table).holds.any(axis=0)
    if not (unknown := int((is_unknown & (run.decisions.stage != STOPPED)).sum())):
        return None
    gaps = in_prose([f"{quote(name)} is missing in {percent(often_missing[name], 0)}" for name in names])
    message = f"is skipped for {unknown:,} of {counted(run.table.row_count, 'row')}: {gaps} of the table"
    return warn(
        "missing", rule, message, f"say what then happens, with a test `{quote(names[0])} is missing`"
    )
