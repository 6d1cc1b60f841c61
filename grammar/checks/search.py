"""A bounded search for a case that makes formulas true."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from kb.grammar.checks.cases import Case, Possible, Row
from kb.grammar.checks.formulas import (
    FALSE,
    TRUE,
    Among,
    Domain,
    Formula,
    Need,
    allows_value,
    narrowed,
    opposite,
)
from kb.grammar.lowering import Test
from kb.grammar.messages import Note, Phrase
from kb.grammar.model import Decider

# Budgets, which trade missed findings against time. Steps, unlike seconds, are reproducible.
_STEPS_FOR_A_FILE = 400_000
_STEPS_FOR_A_LINE = 1_000
_ROWS_FOR_A_FILE = 40
_VALUES_FOLLOWED, _VALUES_FOLLOWED_TO_SAVE_STEPS = 24, 2
_CATEGORIES_FOR_A_STEP = 32  # Set operations on this many categories count as one step.
_CHECK = Phrase("`kb.check`", "`kb check`")


class Question(NamedTuple):
    """Asks for a row that is not refused, in which all the tests count or, if `counts` is false, none does.

    Each test comes with whether it is graded. `hint` is a case that looks as if it would do.
    """

    tests: Sequence[tuple[Test, bool]]
    counts: bool
    hint: Case
    possible: Possible


Confirm = Callable[[Question], Row | None]
"""Looks for such a row by running the rules, which the grammar cannot do. None proves nothing."""


class OutOfSteps(Exception):
    """The search has used up its budget, so it has proved nothing."""


class OutOfRows(OutOfSteps):
    """The engine has been asked for all the rows that the budget allows."""


class CaseSearch:
    """A backtracking satisfiability search among the possible cases.

    All calls share one budget of steps, and one of rows to ask the engine for, which bound the time.
    """

    def __init__(self, possible: Possible, confirm: Confirm | None = None) -> None:
        self.possible, self.steps = possible, _STEPS_FOR_A_FILE
        self._confirm, self._rows_left = confirm, _ROWS_FOR_A_FILE

    def allow_for(self, decider: Decider) -> None:
        """Leaves a decision some steps of its own, however many the others have spent."""
        self.steps = max(self.steps, min(_STEPS_FOR_A_LINE * (len(decider.rules) + 1), _STEPS_FOR_A_FILE))

    def confirmed(self, tests: Sequence[tuple[Test, bool]], counts: bool, hint: Case) -> Row | None:
        """The engine's answer to a `Question`. May raise `OutOfRows`."""
        if self._confirm and not self._rows_left:
            raise OutOfRows
        self._rows_left -= 1
        return self._confirm and self._confirm(Question(tests, counts, hint, self.possible))

    def doubt(self, code: str, question: str, advice: str) -> Note:
        """A note on what was neither proved nor shown by a case."""
        looked = "no such case was found" if self._confirm else _CHECK + " looks for such a case"
        opening = f"cannot tell whether {question}, since that rests on derived values; "
        return Note(code, opening + looked + f". To be sure, {advice}")

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise OutOfSteps

    def find(self, formulas: Iterable[Formula]) -> Case | None:
        """A case that makes all the formulas true, or None if there is none. May raise `OutOfSteps`."""
        wanted = list(formulas)
        case = self._find(list(wanted))
        further = _VALUES_FOLLOWED if self.steps > _STEPS_FOR_A_FILE // 2 else _VALUES_FOLLOWED_TO_SAVE_STEPS
        # Most proofs need no facts, and are much shorter without them.
        if case is not None and (facts := self.possible.facts.about(wanted, further)):
            return self._find([*facts, *wanted])
        return case

    def implied(self, formula: Formula) -> Case | None:
        """Domains that hold wherever the formula is true, or None if it plainly never is."""
        case: Case = {}
        return None if self._propagate(case, [formula]) is None else case

    def _find(self, formulas: list[Formula]) -> Case | None:
        branches: list[tuple[Case, list[Formula]]] = [({}, formulas)]
        while branches:
            case, waiting = branches.pop()
            choices = self._propagate(case, waiting)
            if choices is None:
                continue
            if not choices:
                return case
            self.spend(len(case) // 8)
            guess: Formula = min(choices, key=lambda choice: len(choice.parts) - choice.needed)
            while isinstance(guess, Need):
                guess = guess.parts[0]
            otherwise = opposite(guess)
            sides = otherwise.parts if isinstance(otherwise, Need) else (otherwise,)
            branches += [(dict(case), [*choices, side]) for side in (*sides, guess)]
        return None

    def _propagate(self, case: Case, waiting: list[Formula]) -> list[Need] | None:
        """Narrows the case by unit propagation. Returns the open choices, or None on a contradiction."""
        while True:
            choices = []
            while waiting:
                self.spend(1)
                formula = waiting.pop()
                if not isinstance(formula, Need):
                    domain = case[formula.subject] = self._narrowed(self._known(formula, case), formula)
                    if not domain.missing and not allows_value(domain):
                        return None
                elif formula.needed == len(formula.parts):
                    waiting += formula.parts
                else:
                    choices.append(formula)
            left = []
            for choice in choices:
                rest = self.simplified(choice, case)
                if rest is FALSE:
                    return None
                if isinstance(rest, Need) and 0 < rest.needed < len(rest.parts):
                    left.append(rest)
                elif rest is not TRUE:
                    waiting.append(rest)
            if not waiting:
                return left
            waiting += left

    def _known(self, domain: Domain, case: Case) -> Domain | None:
        return case.get(domain.subject) or self.possible.domains.get(domain.subject)

    def _narrowed(self, known: Domain | None, domain: Domain) -> Domain:
        if isinstance(known, Among) and isinstance(domain, Among):
            self.spend((len(known.values) + len(domain.values)) // _CATEGORIES_FOR_A_STEP)
        return self.possible.tightened(narrowed(known, domain)) if known else domain

    def simplified(self, formula: Formula, case: Case) -> Formula:
        """What is left of the formula once the case is given."""
        if not isinstance(formula, Need):
            known = self._known(formula, case)
            both = self._narrowed(known, formula)
            if not both.missing and not allows_value(both):
                return FALSE
            return TRUE if both == known else formula
        self.spend(len(formula.parts))
        needed, parts = formula.needed, []
        for part in formula.parts:
            rest = self.simplified(part, case)
            if rest is TRUE:
                needed -= 1
            elif rest is not FALSE:
                parts.append(rest)
            if needed <= 0:
                break
        return TRUE if needed <= 0 else FALSE if needed > len(parts) else Need(needed, tuple(parts))
