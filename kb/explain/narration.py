"""Explanations and reasons as text, for many rows at once."""

from collections.abc import Iterator

import numpy as np

from kb.engine.engine import OTHERWISE, REFUSED, UNDECIDED, Decisions
from kb.engine.table import Array, Table
from kb.explain.evidence import Check, Examiner
from kb.explain.findings import TestSentences, spell, texts
from kb.explain.refusals import refusal_causes
from kb.explain.weighing import Account, Entries, accounts
from kb.grammar.lowering import LEAST_DEGREE
from kb.grammar.model import DECIMALS, OtherwiseNearest
from kb.grammar.words import print_number
from kb.wording import percent

_CLASSES_SHOWN = 3
_POINT_DECIMALS = 3


class Narration:
    """Words the engine's `decisions` for `table`, which has at most `examiner.slice_rows` rows."""

    def __init__(self, examiner: Examiner, table: Table, decisions: Decisions) -> None:
        self._examiner, self._table, self._decisions = examiner, table, decisions
        evidence = examiner.examine(table)
        self.matches = evidence.matches
        self.accounts = list(accounts(examiner, evidence, decisions))
        self._findings = TestSentences(examiner.rules, table, self.matches)

    def explanations(self, separator: str = " ") -> list[str | None]:
        """For each row, a sentence for each stage's totals and for each rule that counted."""
        sentences: list[list[str]] = [[] for _ in range(self._table.row_count)]

        def add(rows: Array, said: Array) -> None:
            for row, sentence in zip(rows.tolist(), said.tolist(), strict=True):
                sentences[row].append(sentence)

        add(*self.opening())
        for account in self.accounts:
            add(*self.summary(account))
            add(account.counted.rows, self.lines(account, account.counted))
        add(*self.closing())
        return [f".{separator}".join(each) + "." for each in sentences]

    def reasons(self, count: int) -> list[list[str | None]]:
        """A column for each of the first `count` reasons, with None where a row has no more."""
        reasons = np.full((count, self._table.row_count), None, object)
        given = np.zeros(self._table.row_count, np.intp)
        for account in reversed(self.accounts) if count else ():
            places = account.reasons.places + given[account.reasons.rows]
            entries = account.reasons.take(places < count)
            reasons[places[places < count], entries.rows] = self.lines(account, entries)
            given += np.bincount(entries.rows, minlength=len(given))
        return [column.tolist() for column in reasons]

    def opening(self) -> tuple[Array, Array]:
        """The rows that no rule decided outright, and what happened to them."""
        rules, decisions = self._examiner.rules, self._decisions
        said = np.full(len(decisions.stage), "", object)
        for account in self.accounts:
            said[account.decided & (decisions.rule == OTHERWISE)] = account.traits.by_default
        said[decisions.stage == UNDECIDED] = "No rule decides this case"
        last = "the nearest one does" if isinstance(rules.otherwise, OtherwiseNearest) else "`otherwise` does"
        said[decisions.stage == len(rules.stages)] = f"No rule decides this case outright, so {last}"
        refused = np.flatnonzero(decisions.rule == REFUSED)
        said[refused] = texts([f"Refused: {cause}" for cause in refusal_causes(rules, self._table, refused)])
        rows = np.flatnonzero(said != "")
        return rows, said[rows]

    def closing(self) -> tuple[Array, Array]:
        """The rows that lack values which the rules use, and which those are."""
        said = np.full(self._table.row_count, "", object)
        stood_in = {
            attribute.name
            for stage in self._examiner.rules.stages
            if stage.traits.graded
            for attribute in self._examiner.rules.attributes_in(rule.condition for rule in stage.rules)
            if attribute.usually
        }
        for attribute in self._examiner.rules.used_attributes:
            lacking = ~self._table[attribute.name].known() & (self._decisions.rule != REFUSED)
            said[lacking] += f", {attribute.name}" + " (typical values stand in)" * (
                attribute.name in stood_in
            )
        rows = np.flatnonzero(said != "")
        return rows, texts([f"Missing: {names[2:]}" for names in said[rows]])

    def summary(self, account: Account) -> tuple[Array, Array]:
        """The rows that the stage weighed, with its leading classes and any thresholds."""
        rows = np.flatnonzero(account.weighed)
        if not account.traits.totals:
            return rows[:0], texts([])
        totals, names = account.figures.totals[:, rows], texts([f"{name} " for name in account.classes])
        is_score = account.traits.concludes == "points"
        said = np.full(len(rows), f"{account.traits.totals}: ", object)
        for place, classes in enumerate(np.argsort(-totals, axis=0, kind="stable")[:_CLASSES_SHOWN]):
            amounts = totals[classes, np.arange(len(rows))]
            said += (", " if place else "") + names[classes] + _figures(amounts, signed=is_score)
        return rows, said + _thresholds(account, account.figures.scores[:, rows]) + self._costs(account)

    def _costs(self, account: Account) -> str:
        costs = self._examiner.rules.costs
        if not costs or account.traits.concludes != "points" or account.stage.choices:
            return ""
        weights = ", ".join(f"{each.conclusion} × {print_number(each.cost)}" for each in costs)
        return f"; the chances are weighed by the cost of a miss ({weights})"

    def lines(self, account: Account, entries: Entries) -> Array:
        """For each entry, `LABEL: what the rule did, as what its tests found`."""
        lines = np.empty(len(entries.rows), object)
        for number, missed, picks in _by_rule(entries):
            rule, rows = self._examiner.rules.rules[number], entries.rows[picks]
            said = f"{rule.label}: " + self.effects(account, number, rows, missed)
            joints = np.full(len(rows), ", but " if missed else ", as ", object)
            for _, shown, sentences in self.findings(account, number, rows, missed):
                said[shown] += joints[shown] + sentences
                joints[shown] = ", "
            lines[picks] = (
                said + f" — {rule.because.removesuffix('.')}" if rule.because and not missed else said
            )
        return lines

    def amounts(self, account: Account, number: int, rows: Array, missed: bool) -> Array:
        """The points or strength that the rule gave these rows, or that they missed."""
        degrees = account.degrees[number - account.first, rows]
        amounts: Array = account.worth[number - account.first] * (1 - degrees if missed else degrees)
        return amounts

    def effects(self, account: Account, number: int, rows: Array, missed: bool) -> Array:
        """What the rule did for each of these rows, such as `gives bad +1.6`."""
        rule, traits = self._examiner.rules.rules[number], account.traits
        conclusion = f"{rule.bound} {rule.conclusion}" if rule.bound else rule.conclusion
        opening = "always " * (rule.condition is None)
        amounts = self.amounts(account, number, rows, missed)
        effects: Array
        if rule.points is not None and missed:
            partly = account.degrees[number - account.first, rows] > LEAST_DEGREE
            effects = texts([f"would give {conclusion} ", f"would give {conclusion} another "])[partly * 1]
            effects += _figures(amounts, signed=True)
        elif rule.points is not None:
            effects = f"{opening}gives {conclusion} " + _figures(amounts, signed=True)
        elif traits.graded:
            effects = f"{opening}says {conclusion} with strength " + _figures(amounts, signed=False)
        else:
            verb = "would say" if missed else "votes for" if traits.totals else "says"
            effects = np.full(len(rows), f"{opening}{verb} {conclusion}", object)
        return effects

    def findings(
        self, account: Account, number: int, rows: Array, missed: bool
    ) -> Iterator[tuple[Check, Array, Array]]:
        """Each test, the places in `rows` where it is worth a mention, and its sentence for those."""
        met = self.matches.degrees if account.traits.graded else self.matches.holds
        for check in self._examiner.by_rule[number].checks:
            shown = np.flatnonzero(met[check.wanted, rows] < 1) if missed else np.arange(len(rows))
            if len(shown):
                yield check, shown, self._findings.sentences(check, rows[shown], account.traits.graded)


def _thresholds(account: Account, scores: Array) -> Array:
    """How each `choose` line fared. One that takes any chance needs no mention."""
    said = np.full(scores.shape[1], "", object)
    for choice in (each for each in account.stage.choices if each.chance):
        chances = scores[account.classes.index(choice.conclusion)]
        needed = f"the {print_number(round(100 * choice.chance, DECIMALS))}% needed"
        verdicts = texts([f", is below {needed}", f", reaches {needed}"])[(chances >= choice.chance) * 1]
        said += f"; the chance of {choice.conclusion}, " + spell(chances.round(4), percent) + verdicts
    return said


def _by_rule(entries: Entries) -> Iterator[tuple[int, bool, Array]]:
    keys = 2 * entries.rules + entries.missed
    order = np.argsort(keys, kind="stable")
    distinct, starts = np.unique(keys[order], return_index=True)
    for key, picks in zip(distinct.tolist(), np.split(order, starts[1:]), strict=False):
        yield key // 2, bool(key % 2), picks


def _figures(amounts: Array, signed: bool) -> Array:
    return spell(
        amounts.round(_POINT_DECIMALS), lambda amount: "+" * (signed and amount > 0) + print_number(amount)
    )
