"""Words one decision, for many rows at once."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np

from kb.engine.engine import OTHERWISE, UNDECIDED, Decisions
from kb.engine.table import Array, Floats
from kb.explain.evidence import Check, Examiner
from kb.explain.findings import TestSentences
from kb.explain.results import spelled_amount, spelled_result, title_of
from kb.explain.values import Values, concatenated, repeated, spell, texts
from kb.explain.weighing import Account, Entries, accounts
from kb.grammar.conditions import columns_of
from kb.grammar.expressions import Expression
from kb.grammar.lowering import LEAST_DEGREE
from kb.grammar.model import DECIMALS, Choice, Otherwise, OtherwiseNearest, Rule
from kb.grammar.printer import print_conclusion
from kb.grammar.words import print_number
from kb.wording import percent

Said = tuple[Array, Array]
"""Some rows, and a sentence for each. A row may come more than once."""

_CLASSES_SHOWN = 3
_POINT_DECIMALS = 3
_FIGURES_KEPT = 1 << 15
"""Rounded points come up again in every slice of rows, so this many spellings are remembered."""
_BOUNDS = {">=": "of at least", ">": "above", "<": "below", "<=": "of at most"}


class Narration:
    """Words one target's `decisions` for the rows whose `values` these are.

    A stage with several results is told once. `sharers` has, by its number, each decision that it serves with
    that decision's number for it, and `told_before` has those of them that speak earlier. The `otherwise`
    line counts as one more stage.
    """

    def __init__(self, examiner: Examiner, values: Values, decisions: Decisions) -> None:
        self.examiner, self._values, self._decisions = examiner, values, decisions
        self.rules, self.table = examiner.rules, values.read
        evidence = examiner.examine(values.read)
        self.matches = evidence.matches
        self.accounts = list(accounts(examiner, evidence, decisions, values))
        self.target = self.rules.main.target
        self.sharers: dict[int, list[tuple[Narration, int]]] = {}
        self.told_before: dict[int, list[tuple[Narration, int]]] = {}
        self._findings = TestSentences(values, self.matches)

    def sentences(self) -> Iterator[Said]:
        """A sentence for each stage's totals and for each rule that counted."""
        yield self.opening()
        for account in self.accounts:
            yield self.summary(account)
            told = self.told(account)
            yield told.rows, self.lines(account, told)
        yield self.limits()

    def told(self, account: Account) -> Entries:
        """The rules that counted, without those that another decision has already told."""
        counted = account.counted
        return counted.take(self._is_untold(account.number, counted.rules - account.first, counted.rows))

    def _is_untold(self, stage: int, places: Array | int, rows: Array) -> Array:
        is_untold = np.ones(len(rows), bool)
        for other, own_stage in self.told_before.get(stage, ()):
            is_untold &= ~other._gives(own_stage, places, rows)
        return is_untold

    def _gives(self, stage: int, places: Array | int, rows: Array) -> Array:
        if stage == len(self.accounts):
            return np.asarray(self._decisions.stage[rows] == stage)
        return self.accounts[stage].gives(places, rows)

    def _several_results(self, stage: int, place: int, rows: Array) -> Array:
        """`zone = NYC, days = 1`. A target that an earlier stage decided is left out."""
        said = repeated("", len(rows))
        for other, own_stage in self.sharers[stage]:
            stages, gives = other.rules.stages, other._gives(own_stage, place, rows)
            line = stages[own_stage].rules[place] if own_stage < len(stages) else other.rules.otherwise
            assert isinstance(line, Rule | Otherwise)
            result = other._worked_out(line.amount, rows[gives]) if line.amount else line.conclusion
            said[gives] += f", {title_of(other.target)} = " + result
        return texts([each.removeprefix(", ") for each in said.tolist()])

    def _worked_out(self, amount: Expression, rows: Array) -> Array:
        return self._values.worked_out(amount, self.target, rows, self._unclipped[rows])

    @cached_property
    def _unclipped(self) -> Floats:
        """The amounts as the rules gave them, before they were kept in the target's range."""
        decisions, ends = self._decisions, [self.target.lowest, self.target.highest]
        assert decisions.amounts is not None
        amounts = decisions.amounts.copy()
        is_at_end = np.isin(amounts, [end for end in ends if end is not None])
        for account in self.accounts:
            if account.traits.totals:
                amounts[account.decided] = account.figures.totals[0, account.decided]
                is_at_end &= ~account.decided
        for number in np.unique(decisions.rule[is_at_end]).tolist():
            line = self.rules.rules[number] if number >= 0 else self.rules.otherwise
            if isinstance(line, Rule | Otherwise) and line.amount:
                own = is_at_end & (decisions.rule == number)
                amounts[own] = self._values.of(line.amount)[own]
        return amounts

    def opening(self) -> Said:
        """The rows that no rule decided outright, and what happened to them."""
        rules, decisions = self.examiner.rules, self._decisions
        said = repeated("", len(decisions.stage))
        for account in self.accounts:
            is_sum = account.is_amount and account.traits.concludes == "points"
            by_default = "No rule gives any points" if is_sum else account.traits.by_default
            said[account.decided & (decisions.rule == OTHERWISE)] = by_default
            for number, _, picks in by_rule(account.stopping):
                rows = account.stopping.rows[picks]
                said[rows] = self._why_stopped(rules.rules[number], rows)
        said[decisions.stage == UNDECIDED] = "No rule decides this case"
        last = "the nearest one does" if isinstance(rules.otherwise, OtherwiseNearest) else "`otherwise` does"
        rows = np.flatnonzero(decisions.stage == len(rules.stages))
        rows = rows[self._is_untold(len(rules.stages), 0, rows)]
        said[rows] = f"No rule decides this case outright, so {last}"
        if len(rules.stages) in self.sharers:
            said[rows] += ", and gives " + self._several_results(len(rules.stages), 0, rows)
        elif isinstance(rules.otherwise, Otherwise) and (amount := rules.otherwise.amount):
            said[rows] += ", and gives " + self._worked_out(amount, rows)
        rows = np.flatnonzero(said != "")
        return rows, said[rows]

    def _why_stopped(self, rule: Rule, rows: Array) -> Array:
        read = [name for part in self.rules.walk(rule.condition) for name in columns_of(part)]
        needed = self.examiner.decisions_behind(read)
        first = np.argmin([self._values.table[name].known()[rows] for name in needed], axis=0)
        causes = texts([f"No decision: {rule.label} needs {name}, which gives nothing" for name in needed])
        said: Array = causes[first]
        return said

    def limits(self) -> Said:
        """The rows whose amount was kept in the target's range, with what it would have been."""
        target, amounts = self.target, self._decisions.amounts
        if amounts is None or (target.lowest is None and target.highest is None):
            return np.zeros(0, np.intp), texts([])
        rows = np.flatnonzero(np.abs(self._unclipped - amounts) > 0)
        ends = texts(["ends", "starts"])[(self._unclipped < amounts)[rows] * 1]
        kept, given = (
            spell(each[rows], lambda amount: spelled_result(amount, target))
            for each in (amounts, self._unclipped)
        )
        return (
            rows,
            f"The range of {title_of(target)} " + ends + " at " + kept + ", so " + given + " becomes " + kept,
        )

    def summary(self, account: Account) -> Said:
        """The rows that the stage weighed, with its leading classes and any thresholds."""
        if not account.traits.totals:
            return np.zeros(0, np.intp), texts([])
        rows = np.flatnonzero(account.weighed)
        totals, names = account.figures.totals[:, rows], texts([f"{name} " for name in account.classes])
        if account.traits.concludes == "factor":
            return rows, "Product: " + spell(
                totals[0], lambda total: spelled_result(_short(total), self.target)
            )
        if account.is_amount:
            rounded = totals[0].round(_decimals(account))
            return rows, "Total: " + spell(rounded, lambda total: spelled_result(total, self.target))
        is_score = account.traits.concludes == "points"
        said = repeated(f"{account.traits.totals}: ", len(rows))
        for place, classes in enumerate(np.argsort(-totals, axis=0, kind="stable")[:_CLASSES_SHOWN]):
            amounts = totals[classes, np.arange(len(rows))]
            said += (", " if place else "") + names[classes] + _figures(amounts, signed=is_score)
        said += _scale(account, rows)
        for choice in account.stage.choices:
            said += _threshold(account, choice, rows)
        return rows, said + self._costs(account)

    def _costs(self, account: Account) -> str:
        costs = self.examiner.rules.costs
        if not costs or account.traits.concludes != "points" or account.stage.choices:
            return ""
        weights = ", ".join(f"{each.conclusion} × {print_number(each.cost)}" for each in costs)
        return f"; the chances are weighed by the cost of a miss ({weights})"

    def lines(self, account: Account, entries: Entries, suffix: str = "") -> Array:
        """For each entry, `LABEL: what the rule did, as what its tests found`. `suffix` follows the label."""
        lines = np.empty(len(entries.rows), object)
        for number, missed, picks in by_rule(entries):
            rule, rows = self.examiner.rules.rules[number], entries.rows[picks]
            pieces = [repeated(f"{rule.label}{suffix}: ", len(rows))]
            pieces.append(self.effects(account, number, rows, missed))
            next_joints = repeated(", but " if missed else ", as ", len(rows))
            is_first_aside = np.ones(len(rows), bool)
            for _, shown, sentences, is_aside in self.findings(account, number, rows, missed):
                if is_aside:
                    next_joints[shown[is_first_aside[shown]]] = ", though "
                    is_first_aside[shown] = False
                joints, said = repeated("", len(rows)), repeated("", len(rows))
                joints[shown], said[shown] = next_joints[shown], sentences
                next_joints[shown] = ", "
                pieces += joints, said
            if rule.because and not missed:
                pieces.append(repeated(f" — {rule.because.removesuffix('.')}", len(rows)))
            lines[picks] = concatenated(pieces)
        return lines

    def amounts(self, account: Account, number: int, rows: Array, missed: bool) -> Array:
        """The points, factor or strength that the rule gave these rows, or that they missed."""
        degrees, worth = (each[number - account.first, rows] for each in (account.degrees, account.worth))
        share = 1 - degrees if missed else degrees
        if account.traits.concludes == "factor":
            return np.asarray(np.where(worth >= 0, worth, np.nan) ** share)
        return np.asarray(worth * share)

    def effects(self, account: Account, number: int, rows: Array, missed: bool) -> Array:
        """What the rule did for each of these rows, such as `gives bad +1.6`."""
        rule, traits = self.examiner.rules.rules[number], account.traits
        conclusion = f"{rule.bound} {rule.conclusion}" if rule.bound else rule.conclusion
        opening = "always " if rule.condition is None else ""
        amounts = self.amounts(account, number, rows, missed)
        effects: Array
        if account.is_amount and missed:
            given = print_conclusion(rule) if rule.amount else _signed(rule.points or 0)
            effects = repeated(f"would give {given}", len(rows))
        elif account.number in self.sharers and not missed:
            effects = f"{opening}gives " + self._several_results(account.number, number - account.first, rows)
        elif rule.amount and rule.is_added:
            effects = f"{opening}adds " + self._added(account, number, rule.amount, rows)
        elif rule.amount and rule.is_factor:
            effects = f"{opening}multiplies by " + self._factor(account, number, rule.amount, rows)
        elif rule.amount:
            effects = f"{opening}gives " + self._worked_out(rule.amount, rows)
        elif account.is_amount:
            effects = f"{opening}gives " + _figures(amounts, True, _decimals(account))
        elif rule.points is not None and missed:
            partly = account.degrees[number - account.first, rows] > LEAST_DEGREE
            effects = texts([f"would give {conclusion} ", f"would give {conclusion} another "])[partly * 1]
            effects += _figures(amounts, signed=True)
        elif rule.points is not None:
            effects = f"{opening}gives {conclusion} " + _figures(amounts, signed=True)
        elif traits.graded:
            effects = f"{opening}says {conclusion} with strength " + _figures(amounts, signed=False)
        else:
            verb = "would say" if missed else "votes for" if traits.totals else "says"
            effects = repeated(f"{opening}{verb} {conclusion}", len(rows))
        return effects

    def _added(self, account: Account, number: int, formula: Expression, rows: Array) -> Array:
        """Points that are a formula: `0.5 * kg = 2 [from kg 4]`, and the share of them that counts."""
        place = number - account.first
        said = self._values.worked_out(formula, self.target, rows, account.worth[place, rows])
        given = self.amounts(account, number, rows, False)
        partly = (account.degrees[place, rows].round(DECIMALS) < 1) & ~np.isnan(given)
        said[partly] += ", of which " + _figures(given[partly], True, _decimals(account)) + " counts"
        return said

    def _factor(self, account: Account, number: int, factor: Expression, rows: Array) -> Array:
        """`2.9` or `years = 0.5`, and what is left of that where the rule holds in part."""
        degrees, worth = (each[number - account.first, rows] for each in (account.degrees, account.worth))
        said = self._values.worked_out(factor, replace(self.target, unit=None), rows, worth)
        said[worth < 0] += ", but a factor cannot be negative"
        partly = (degrees.round(DECIMALS) < 1) & (worth >= 0)
        given = spell(
            self.amounts(account, number, rows[partly], False), lambda each: print_number(_short(each))
        )
        said[partly] += " to the power " + _figures(degrees[partly], signed=False) + ", which is " + given
        return said

    def telling_checks(
        self, account: Account, number: int, rows: Array, missed: bool
    ) -> Iterator[tuple[Check, Array]]:
        """Each of the rule's tests, and for each row whether it made the rule hold or miss."""
        met = self.matches.degrees if account.traits.graded else self.matches.holds
        is_unmet = account.degrees[number - account.first, rows] <= LEAST_DEGREE
        for check in self.examiner.checks_of(number).checks:
            if missed:
                yield check, met[check.wanted, rows] < 1
            else:
                paths = [np.all([met[each, rows] > 0 for each in path], axis=0) for path in check.paths]
                yield check, np.any(paths, axis=0) | is_unmet

    def findings(
        self, account: Account, number: int, rows: Array, missed: bool
    ) -> Iterator[tuple[Check, Array, Array, bool]]:
        """Each test, the places in `rows` where it is mentioned, its sentences, and whether it is an aside.

        The tests of an `or` that did nothing for a rule which holds are asides, and come last.
        """
        telling = list(self.telling_checks(account, number, rows, missed))
        for is_aside in (False,) if missed else (False, True):
            for check, tells in telling:
                if len(shown := np.flatnonzero(tells != is_aside)):
                    sentences = self._findings.sentences(check, rows[shown], account.traits.graded)
                    yield check, shown, sentences, is_aside


def _scale(account: Account, rows: Array) -> Array | str:
    """The chance that the points of an `odds` line mean."""
    if not (odds := account.stage.odds):
        return ""
    points = account.figures.points[0]
    chances = account.figures.scores[account.classes.index(odds.conclusion)]
    total = "; the total of " + spell(points[rows], spelled_amount) + f" gives {odds.conclusion} a chance of "
    said: Array = total + spell(chances[rows].round(DECIMALS), percent)
    return said


def _threshold(account: Account, choice: Choice, rows: Array) -> Array | str:
    """Says whether each row met a `choose` line. A line that takes any chance is not mentioned."""
    if choice.points is not None:
        points = account.figures.points[0, rows]
        is_met = (np.less if choice.operator[0] == "<" else np.greater)(points, choice.points)
        is_met |= (points == choice.points) & choice.operator.endswith("=")
        bound = f"{_BOUNDS[choice.operator]} {print_number(choice.points)}"
        needs = f"; {choice.conclusion} needs a total {bound}"
        return np.asarray(texts([f"{needs}, which is not met", f"{needs}, which is met"])[is_met * 1])
    if not choice.chance:
        return ""
    chances = account.figures.scores[account.classes.index(choice.conclusion), rows]
    needed = f"the {print_number(round(100 * choice.chance, DECIMALS))}% needed"
    verdicts = texts([f", is below {needed}", f", reaches {needed}"])[(chances >= choice.chance) * 1]
    said: Array = f"; the chance of {choice.conclusion}, " + spell(chances.round(4), percent) + verdicts
    return said


def _decimals(account: Account) -> int:
    """How finely to show the parts of an amount, whose unit may be tiny."""
    largest = max((abs(rule.points or 0) for rule in account.stage.rules), default=0) or 1
    return _POINT_DECIMALS + max(-math.floor(math.log10(largest)), 0)


def _short(amount: float) -> float:
    """To three decimals, or to four digits if that is finer."""
    return round(amount, _POINT_DECIMALS) if abs(amount) >= 1 else float(f"{amount:.{_POINT_DECIMALS + 1}g}")


def by_rule(entries: Entries) -> Iterator[tuple[int, bool, Array]]:
    keys = 2 * entries.rules + entries.missed
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    for key, picks in zip(distinct.tolist(), np.split(order, starts[1:]), strict=False):
        yield key // 2, bool(key % 2), picks


def _figures(amounts: Array, signed: bool, decimals: int = _POINT_DECIMALS) -> Array:
    return spell(amounts.round(decimals), _signed if signed else print_number)


@lru_cache(_FIGURES_KEPT)
def _signed(amount: float) -> str:
    return f"+{print_number(amount)}" if amount > 0 else print_number(amount)
