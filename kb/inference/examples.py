"""Runs the `example` lines of a rule file, which are its tests."""

import math
from collections.abc import Iterator, Mapping
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kb.engine.engine import REFUSED, Decisions, Engine
from kb.explain.results import (
    Case,
    refusal_causes,
    rule_labels,
    spelled_amount,
    spelled_classes,
    spelled_value,
    table_of,
)
from kb.grammar.messages import KbError
from kb.grammar.model import Decider, Example, Kind, RuleSet, Target, labels_of
from kb.grammar.problems import Problem
from kb.grammar.times import DAY, MINUTE, end_of, precision_of, read_quantity
from kb.grammar.words import print_number, print_string, quote, read_number
from kb.record import OTHERWISE_LABEL
from kb.tables.case import read_case

_FIX = "change the rules or, if they are right, the example"
_ROUNDING = "; a whole number there is exact, so write some of the decimals or use `round` in the rules"


class _Results(NamedTuple):
    """For each example, the value of a target or a `let`, and the label of the rule that gave it."""

    values: list[float | str | None]
    rules: list[str | None]


def example_of(rules: RuleSet, case: Mapping[str, str | None], results: Mapping[str, object]) -> Example:
    """An example that states what a case gives. `results` are those of its `Decision`."""

    def spelled(result: object) -> str | None:
        return (
            spelled_amount(result) if isinstance(result, float) else None if result is None else str(result)
        )

    def named(target: Target, result: object) -> object:
        """A class that is a number or a truth value in Python gets its own spelling back."""
        return dict(zip(labels_of(target), target.classes, strict=True)).get(result, result)  # type: ignore[call-overload]

    targets = [each.target for each in rules.deciders if each.target.name in results]
    expected = tuple((each.name, spelled(named(each, results[each.name]))) for each in targets)
    given = tuple((name, text) for name, text in case.items() if text is not None)
    return Example(None, given or tuple(case.items())[:1], expected)


def failing_examples(rules: RuleSet) -> list[Problem]:
    """An error for each example that does not give what it says, in file order."""
    if not rules.examples:
        return []
    trial, problems = _ExampleRun(rules), []
    for row, example in enumerate(rules.examples):
        if faults := list(trial.faults(row, example)):
            title = "this example" if example.title is None else f"the example {print_string(example.title)}"
            message = f"{title} fails: {'; '.join(fault for fault, _ in faults)}"
            place = example.layout.line, example.layout.column
            fix = _FIX + _ROUNDING if trial.is_rounded(row, example) else _FIX
            problems.append(Problem("error", "example", message, *place, fix, faults[0][1]))
    return problems


class _ExampleRun:
    """Reads each example as `decide` reads a case, and decides them all as one table."""

    def __init__(self, rules: RuleSet) -> None:
        self._rules, self._engine = rules, Engine(rules)
        self._refusals: dict[int, str] = {}
        asked = dict.fromkeys(name for example in rules.examples for name, _ in example.expected)
        # An example may ask for a `let` that no rule uses.
        needed = {each.name: each for each in (*rules.attributes_in((), asked), *rules.used_attributes)}
        self._attributes = list(needed.values())
        self._table = table_of(self._attributes, [self._read(*each) for each in enumerate(rules.examples)])
        self._decided: dict[str, _Results] = {}
        if rules.target:
            main = self._engine.infer(self._table)
            for each in rules.deciders:
                self._decided[each.target.name] = _results(each, main.others.get(each.target.name, main))
            refused = np.flatnonzero(main.rule == REFUSED)
            causes = refusal_causes(rules, self._table, refused)
            self._refusals = dict(zip(refused.tolist(), causes, strict=True)) | self._refusals

    def _read(self, row: int, example: Example) -> Case:
        try:
            blank = dict.fromkeys(each.name for each in self._attributes)
            return read_case(blank | dict(example.given), self._attributes)
        except KbError as error:
            self._refusals[row] = str(error)
            return [None] * len(self._attributes)

    @cached_property
    def _worked_out(self) -> dict[str, _Results]:
        table, rows = self._engine.extended(self._table), range(self._table.row_count)
        lets = (table[each.name] for each in self._rules.lets if each.name in table)
        return {let.name: _Results(list(map(let.value, rows)), [None] * len(rows)) for let in lets}

    def faults(self, row: int, example: Example) -> Iterator[tuple[str, str | None]]:
        """What is wrong with the example, each with the label of the deciding rule."""
        if row in self._refusals:
            if example.ending != "refused":
                expected = example.ending or ", ".join(self._expected(*each) for each in example.expected)
                yield f"expected {expected}, but the case is refused: {self._refusals[row]}", None
        elif example.ending and self._rules.target:
            name = self._rules.target.name
            if example.ending == "refused" or self._decided[name].values[row] is not None:
                yield self._fault(
                    "the case to be refused" if example.ending == "refused" else "nothing", name, row
                )
        else:
            for name, text in example.expected:
                if not self._matches(name, text, self._of(name).values[row]):
                    yield self._fault(self._expected(name, text), name, row)

    def is_rounded(self, row: int, example: Example) -> bool:
        """Whether the example has a whole number for a result that is only close to it."""
        pairs = ((read_number(text or ""), self._of(name).values[row]) for name, text in example.expected)
        return any(
            number is not None and number.is_integer() and 0 < abs(value - number) <= 0.5
            for number, value in pairs
            if isinstance(value, float)
        )

    def _of(self, name: str) -> _Results:
        return self._decided.get(name) or self._worked_out[name]

    def _kind(self, name: str) -> Kind:
        if name in self._decided:
            return self._rules.decider(name).target.as_attribute().kind
        return self._rules.attribute_by_name[name].kind

    def _expected(self, name: str, text: str | None) -> str:
        return f"{quote(name)} to be missing" if text is None else f"{quote(name)} = {quote(text)}"

    def _matches(self, name: str, text: str | None, value: float | str | None) -> bool:
        if text is None or not isinstance(value, float):
            return text == value
        if (kind := self._kind(name)) == "number":
            return _agrees(value, Decimal(text.replace("−", "-")))
        start = read_quantity(text, kind)
        assert start is not None
        precision = precision_of(start, DAY if kind == "date" else MINUTE)
        return float(start) == value or float(start) < value < end_of(start, precision)

    def _fault(self, expected: str, name: str, row: int) -> tuple[str, str | None]:
        value, label = (each[row] for each in self._of(name))
        assert not isinstance(label, float)
        if isinstance(value, float):
            kind = self._kind(name)
            got = print_number(value) if kind == "number" else quote(spelled_value(value, kind))
        else:
            got = "nothing" if value is None else quote(value)
        if label:
            got += ", by `otherwise`" if label == OTHERWISE_LABEL else f", by rule {quote(label)}"
        elif name in self._decided:
            got += ", as no rule decides"
        return f"expected {expected}, got {got}", None if label == OTHERWISE_LABEL else label


def _results(decider: Decider, decisions: Decisions) -> _Results:
    labels = list(map(rule_labels(decider).get, decisions.rule.tolist()))
    if decisions.amounts is not None:
        return _Results([None if math.isnan(each) else each for each in decisions.amounts.tolist()], labels)
    codes, names = spelled_classes(decider.target, decisions)
    return _Results([None if code < 0 else names[code] for code in codes.tolist()], labels)


def _agrees(value: float, written: Decimal) -> bool:
    """A whole number must be exact. One with decimals must match to those, and halves go away from zero."""
    exponent, exact = int(written.as_tuple().exponent), Decimal(repr(value))
    if exponent >= 0 or value == float(written):
        return value == float(written)
    gap, half = abs(exact - written), Decimal((0, (5,), exponent - 1))
    return gap < half or (gap == half and abs(exact) < abs(written))
