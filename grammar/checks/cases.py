"""The cases that can occur under the declarations, and a bounded search for one that makes formulas true."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from kb.grammar.checks.extents import EXACT_UP_TO, KIND_LIMITS
from kb.grammar.checks.facts import Facts
from kb.grammar.checks.formulas import (
    FALSE,
    TRUE,
    Among,
    Domain,
    Formula,
    Formulas,
    Need,
    Span,
    allows_value,
    domains_in,
    is_text_order,
    narrowed,
    opposite,
)
from kb.grammar.conditions import Condition, Value
from kb.grammar.expressions import PARTS, SPANS, Arithmetic, Call, Expression, Name, sources
from kb.grammar.graph.declared import refusals
from kb.grammar.lookup import tried_in_turn
from kb.grammar.lowering import Lowering, Member, Test, Threshold
from kb.grammar.meaning import single_tests
from kb.grammar.messages import Note, Phrase
from kb.grammar.model import Attribute, Decider, RuleSet
from kb.grammar.phrases import print_expression, print_value
from kb.grammar.times import DAY, HOUR, MINUTE, SECOND
from kb.grammar.words import quote

_UNNAMED = "another value"

Case = dict[Hashable, Domain]
"""A set of rows: each subject listed has a value in its domain, and the others have any possible value."""
Row = dict[Hashable, Value | None]
"""The values of some attributes, and what the engine worked out from them."""


class Quantity(NamedTuple):
    """A column or an expression, as a message names it. `attribute` says how its values are printed."""

    subject: Hashable
    words: str
    attribute: Attribute

    def cell(self, value: Value | None) -> str:
        """`age = 40`, or `age is missing`."""
        if value is None:
            return f"{self.words} is missing"
        return f"{self.words} = {print_quantity(value, self.attribute)}"


class _Tests(dict[str, Test]):
    """The rules that a lookup holds are lowered only when they are asked for."""

    def __init__(self, rules: RuleSet) -> None:
        self._rules, self._lower = rules, Lowering(rules)
        stages = (stage for (_, stage), *_ in rules.written_stages)
        self.update(
            (rule.label, self._lower(rule.condition))
            for each in stages
            for rule in tried_in_turn(each, rules)
        )

    @cached_property
    def _conditions(self) -> dict[str, Condition | None]:
        return {rule.label: rule.condition for rule in self._rules.written_rules}

    def __missing__(self, label: str) -> Test:
        return self.setdefault(label, self._lower(self._conditions[label]))


class Possible:
    """`domains` has the values that each subject can have in a row which is read and not refused.

    `tests` are those of the rules, by label. `overflow` is as in `Facts`.
    """

    def __init__(
        self, rules: RuleSet, tests: Mapping[str, Test] | None = None, overflow: bool = True
    ) -> None:
        self.tests = tests = _Tests(rules) if tests is None else tests
        self._attributes = rules.attribute_by_name
        self.domains: dict[Hashable, Domain] = {each.name: _readable(each) for each in rules.attributes}
        self._codes: Mapping[Hashable, frozenset[Value]] = {
            each.name: frozenset(each.missing) for each in rules.attributes if each.missing
        }
        self.formulas = formulas = Formulas(rules)
        for refusal in refusals(rules):
            # That a number is whole is a fact of its steps.
            is_fraction = isinstance(refusal.test, Threshold) and refusal.test.sides
            if not is_fraction and not isinstance(allowed := opposite(formulas(refusal.test, False)), Need):
                self.domains[allowed.subject] = narrowed(self.domains[allowed.subject], allowed)
        for name in {
            each.attribute for test in tests.values() for each in single_tests(test) if is_text_order(each)
        }:
            self.domains[name] = narrowed(self.domains[name], Among(name, formulas.texts(name), False, True))
        self._inputs = set(self.domains)
        for part in (part for test in tests.values() for part in single_tests(test)):
            if rules.others or not (
                isinstance(part, Member) or (isinstance(part, Threshold) and not part.sides)
            ):
                formulas(part, False)  # This records the subjects that are not columns.
        self.facts = Facts(rules, tests, formulas, self.domains, overflow)
        self.domains = {name: self.tightened(domain) for name, domain in self.domains.items()}

    def are_attributes(self, formulas: Iterable[Formula]) -> bool:
        """Whether the formulas speak of attributes alone, so that any case which the search finds is real."""
        return all(domain.subject in self._inputs for each in formulas for domain in domains_in(each))

    def subjects(self, test: Test) -> list[Hashable]:
        """Those on which the test's truth or its degree depends."""
        formulas = (self.formulas(test, graded) for graded in (False, True))
        return list(dict.fromkeys(domain.subject for each in formulas for domain in domains_in(each)))

    def named(self, name: str) -> Iterator[str]:
        """The values of a column that the `tests` so far name."""
        parts = (part for test in self.tests.values() for part in single_tests(test))
        return (
            value
            for each in parts
            if isinstance(each, Member) and each.attribute == name
            for value in each.values
        )

    def categories(self, subject: Hashable) -> tuple[str, ...]:
        return self._attributes[subject].categories if isinstance(subject, str) else ()

    def expression(self, subject: Hashable) -> Expression | None:
        """How the engine can work out a subject that is a `let`, a target or arithmetic."""
        if own := self.formulas.computed.get(subject):
            return Arithmetic(("-",), own) if len(own) == 2 else own[0]
        return Name(subject) if isinstance(subject, str) and subject in self.facts else None

    def quantities(self, formulas: Iterable[Formula]) -> list[Quantity]:
        """The columns that the formulas speak of, in declared order, and then the numeric expressions."""
        subjects = dict.fromkeys(domain.subject for each in formulas for domain in domains_in(each))
        found = [
            Quantity(name, quote(name), each) for name, each in self._attributes.items() if name in subjects
        ]
        for subject in subjects:
            if len(own := self.formulas.computed.get(subject, ())) == 1 and self._is_number(own[0]):
                found.append(Quantity(subject, print_expression(own[0]), Attribute("", "number")))
        return found

    def _is_number(self, expression: Expression) -> bool:
        """Whether the expression is surely no date or time."""
        if isinstance(expression, Call) and expression.function in (*SPANS, *PARTS):
            return True
        return all(self._attributes[each.name].kind not in ("date", "time") for each in sources(expression))

    def tightened(self, domain: Domain) -> Domain:
        """Moves a span's ends in to values that can occur: onto its steps, and off the missing codes."""
        if not isinstance(domain, Span):
            return domain
        if steps := self.facts.steps.get(domain.subject):
            return domain._replace(
                low=_step_from(domain.low, steps), high=0.0 - _step_from(-domain.high, steps)
            )
        if not (codes := self._codes.get(domain.subject)):
            return domain
        low = math.nextafter(domain.low, math.inf) if domain.low in codes else domain.low
        high = math.nextafter(domain.high, -math.inf) if domain.high in codes else domain.high
        return domain._replace(low=low, high=high)

    def pick(self, domain: Domain) -> Value | None:
        """A round number or a category in the domain. None if it is empty, or has only unnamed categories."""
        attribute = self._attributes.get(str(domain.subject), Attribute("", "number"))
        domain = self.tightened(narrowed(self.domains[domain.subject], domain))
        if isinstance(domain, Among):
            choices = attribute.categories or sorted(domain.values, key=lambda each: (not each, each))
            return next((each for each in choices if (each in domain.values) != domain.outside), None)
        least, greatest = KIND_LIMITS[attribute.kind]
        edge = domain.low if domain.low > least else domain.high if domain.high < greatest else 0.0
        if domain.low > domain.high or not math.isfinite(edge):
            return None
        if self.facts.steps.get(domain.subject):
            return edge
        near = (value for value in _round_values(edge, attribute.kind) if value not in attribute.missing)
        return next((value for value in near if domain.low <= value <= domain.high), edge)


def print_quantity(value: Value, attribute: Attribute) -> str:
    """A value as a case may give it. A small percentage is refused without its sign."""
    needs_sign = attribute.percent and not isinstance(value, str) and 0 < value <= 1
    return print_value(value, attribute) + ("%" if needs_sign else "")


def print_cell(attribute: Attribute, value: Value | None) -> str:
    return Quantity(attribute.name, quote(attribute.name), attribute).cell(value)


class ShownCase(NamedTuple):
    """A case in `words`, and its `values` as in `Problem.case`."""

    words: str
    values: tuple[tuple[str, str], ...]


def show_case(case: Case, rules: RuleSet, possible: Possible) -> ShownCase:
    """A case that speaks of attributes alone, with a plain value for each."""
    row: Row = {}
    cells = []
    for attribute in (each for each in rules.attributes if each.name in case):
        row[attribute.name] = value = possible.pick(domain := case[attribute.name])
        if value is None and not domain.missing:
            row[attribute.name] = _UNNAMED
            cells.append(f"{quote(attribute.name)} has a value that no rule names")
        else:
            cells.append(print_cell(attribute, value))
    return ShownCase(_such_as(cells), _typed_values(row, rules, possible))


def show_row(row: Row, formulas: Iterable[Formula], rules: RuleSet, possible: Possible) -> ShownCase:
    """A row's attributes, and then the derived values that the formulas speak of."""
    given = {each.name: print_cell(each, row[each.name]) for each in rules.attributes if each.name in row}
    derived = (each for each in possible.quantities(formulas) if each.subject not in given)
    results = ", ".join(each.cell(row[each.subject]) for each in derived if each.subject in row)
    words = _such_as(list(given.values())) + (f", where {results}" if results else "")
    return ShownCase(words, _typed_values(row, rules, possible))


def _typed_values(row: Row, rules: RuleSet, possible: Possible) -> tuple[tuple[str, str], ...]:
    """A required attribute that plays no part gets any value, so that the case is not refused."""
    values = []
    for attribute in rules.attributes:
        value = row.get(name := attribute.name)
        if value is None and attribute.required:
            value = possible.pick(possible.domains[name])
            value = _UNNAMED if value is None else value
        if value is not None:
            values.append(
                (name, value if isinstance(value, str) else print_quantity(value, attribute).strip('"'))
            )
    return tuple(values)


def _such_as(cells: list[str]) -> str:
    return f"a case such as {', '.join(cells)}" if cells else "any case"


def _step_from(end: float, steps: int) -> float:
    """The least multiple of 1 / `steps` that is not below the end."""
    if not abs(end) < EXACT_UP_TO:
        return end
    below = math.floor(end * steps) - 1
    return next(value for count in range(below, below + 4) if (value := count / steps) >= end)


def _readable(attribute: Attribute) -> Domain:
    if attribute.kind != "category":
        return Span(attribute.name, *KIND_LIMITS[attribute.kind], True)
    if attribute.unlisted == "missing":
        return Among(attribute.name, frozenset(attribute.categories), False, True)
    return Among(attribute.name, frozenset(map(str, attribute.missing)), True, True)


def _round_values(edge: float, kind: str) -> list[float]:
    """Values close to the edge, the roundest first."""
    steps = (0, 1, -1)
    if kind != "number":
        units = (DAY, HOUR, MINUTE, SECOND)
        return [(round(edge * DAY / unit) + step) * unit / DAY for unit in units for step in steps]
    start = max(0, -math.floor(math.log10(abs(edge)))) if abs(edge) > 1e-300 else 0
    places = range(start, start + 17)
    return [round(edge + step * 10.0**-decimals, decimals) + 0.0 for decimals in places for step in steps]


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

    def unproved_note(self, code: str, question: str, advice: str) -> Note:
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
