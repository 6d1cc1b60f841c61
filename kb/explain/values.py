"""The values that explanations quote: cells, `let` values, other decisions and parts of arithmetic.

Texts are arrays of Python strings, and each distinct value is spelled only once.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kb.engine.engine import Decisions, compile_values
from kb.engine.table import MISSING, Array, Column, Floats, Table
from kb.explain.evidence import is_long_table
from kb.explain.results import spelled_classes, spelled_result, spelled_value, spelled_zone, title_of
from kb.grammar import conditions as written
from kb.grammar.expressions import (
    SHIFTS,
    Arithmetic,
    Call,
    Chance,
    Conditional,
    Constant,
    Expression,
    Name,
    conditionals,
    operands_of,
    sources,
)
from kb.grammar.model import Attribute, Kind, Otherwise, Rule, RuleSet, Target
from kb.grammar.phrases import CONDITIONAL, print_expression
from kb.wording import with_unit

_SIGNIFICANT_DIGITS = 3
_EXACT_DECIMALS = 4
"""A value that was worked out is shown whole if it has no more decimals than this."""
_MOST_DECIMALS = 15
_LEAST_WITHOUT_EXPONENT = 1e-4


def spell(values: Array, word: Callable[[Any], str]) -> Array:
    """The text that `word` gives for each value."""
    distinct, inverse = np.unique(values, return_inverse=True)
    return texts([word(value) for value in distinct.tolist()])[inverse]


def spell_cells(values: Floats, kind: Kind) -> Array:
    """`spelled_value` of each value. Most numbers are spelled as Python spells them, which is much faster."""
    distinct, inverse = np.unique(values, return_inverse=True)
    is_plain = (
        (np.abs(distinct) >= _LEAST_WITHOUT_EXPONENT) & (np.floor(distinct) < distinct) & (kind == "number")
    )
    cells = np.empty(len(distinct), object)
    cells[is_plain] = list(map(repr, distinct[is_plain].tolist()))
    cells[~is_plain] = [spelled_value(value, kind) for value in distinct[~is_plain].tolist()]
    return cells[inverse]


def concatenated(pieces: Sequence[Array]) -> Array:
    """The texts of each row, end to end. Adding the arrays would copy the start of a row once a piece."""
    return texts(list(map("".join, zip(*(each.tolist() for each in pieces), strict=True))))


def repeated(text: str, count: int) -> Array:
    """An array that holds one string `count` times. `np.full` would copy the string for each row."""
    return texts([text]).repeat(count)


def texts(each: list[str]) -> Array:
    return np.array(each, object)


class CompiledFormulas:
    """All the arithmetic that a rule file's decisions use, compiled once.

    `bounds` has the numbers that rules compare each column with, in rising order.
    """

    def __init__(self, rules: RuleSet) -> None:
        self.rules = rules
        used = rules.behind(each.target.name for each in rules.deciders)
        self.lets = [each for each in rules.lets if each.name in used]
        tests = [part for rule in rules.written_rules for part in rules.walk(rule.condition)]
        stages = (stage for each in rules.deciders for stage in each.stages if not is_long_table(stage))
        lines = [
            *(rule for stage in stages for rule in stage.rules),
            *(each.otherwise for each in rules.deciders),
        ]
        wholes = [side for test in tests for side in written.expressions_of(test)]
        wholes += [line.amount for line in lines if isinstance(line, Rule | Otherwise) and line.amount]
        formulas = [*dict.fromkeys(wholes), *(each.formula for each in self.lets if each.formula)]
        wholes += [source for each in formulas for source in sources(each)]
        wholes += [_branch_of(inner) for each in formulas for inner in conditionals(each)]
        wholes += [Name(each.name) for each in self.lets]
        read = rules.attribute_by_name.keys() - {each.name for each in rules.lets}
        self.expressions = [
            each
            for each in dict.fromkeys(wholes)
            if not isinstance(each, Constant) and not (isinstance(each, Name) and each.name in read)
        ]
        self._programs: dict[tuple[Expression, ...], Callable[[Table], Floats]] = {}
        self.bounds = _bounds(rules.written_tests if rules.lets or rules.others else ())

    def evaluate(self, expressions: Sequence[Expression], table: Table) -> dict[Expression, Floats]:
        if not (key := tuple(expressions)):
            return {}
        if key not in self._programs:
            self._programs[key] = compile_values(self.rules, key)
        return dict(zip(key, self._programs[key](table), strict=True))


class Values:
    """The values for the rows of one table. `table` adds the `let` values and any targets to `read`."""

    def __init__(self, formulas: CompiledFormulas, read: Table, decisions: Decisions) -> None:
        self._formulas, self.rules, self.read = formulas, formulas.rules, read
        self._worked = formulas.evaluate(formulas.expressions, read)
        derived = [Column(each, self._worked[Name(each.name)]) for each in formulas.lets]
        for target in (each.target for each in self.rules.deciders if self.rules.others):
            own = decisions.others.get(target.name, decisions)
            if own.amounts is None:
                codes, names = spelled_classes(target, own)
                derived.append(Column(Attribute(target.name, "category", tuple(names)), codes))
            else:
                derived.append(Column(target.as_attribute(), own.amounts))
        self.table = Table((*read.columns, *derived), read.row_count)
        self._cells: dict[str, Array] = {}

    def of(self, expression: Expression) -> Array:
        if isinstance(expression, Constant):
            return np.full(self.table.row_count, float(expression.value))
        if isinstance(expression, Name) and expression.name in self.table:
            return self.table[expression.name].values
        if expression not in self._worked:
            self._worked |= self._formulas.evaluate([expression], self.read)
        return self._worked[expression]

    def known(self, expression: Expression) -> Array:
        values = self.of(expression)
        known: Array = values != MISSING if self.kind(expression) == "category" else ~np.isnan(values)
        return known

    def cell(self, expression: Expression, row: int) -> float | str | None:
        if isinstance(expression, Name):
            return self.table[expression.name].value(row)
        return float(self.of(expression)[row]) if self.known(expression)[row] else None

    def kind(self, expression: Expression) -> Kind:
        match expression:
            case Constant(_, kind):
                return kind
            case Name(name):
                return self.rules.attribute_by_name[name].kind
            case Conditional(_, chosen):
                return self.kind(chosen)
            case Call(function) if function in SHIFTS:
                return "date"
            case Call("min" | "max", operands) | Arithmetic(_, operands):
                return next((kind for kind in map(self.kind, operands) if kind != "number"), "number")
        return "number"

    def spelled(self, name: str) -> Array:
        """A column's cells. Those that were worked out are shortened, but never onto or past a bound."""
        if name not in self._cells:
            column = self.table[name]
            if column.is_category:
                cells = texts([*column.attribute.categories, "missing"])[column.values]
            elif name in self.read:
                cells = spell_cells(column.values, column.attribute.kind)
                if column.zones is not None:
                    cells += spell(column.zones, spelled_zone)
            else:
                bounds = self._formulas.bounds.get(name, [])

                def side(values: Floats) -> Array:
                    return np.searchsorted(bounds, values, "left") + np.searchsorted(bounds, values, "right")

                cells = _shortened(column.values, column.attribute.kind, side)
            self._cells[name] = self._with_unit(cells, name)
        return self._cells[name]

    def title(self, name: str) -> str:
        return title_of(self.rules.attribute_by_name[name])

    def _with_unit(self, cells: Array, name: str) -> Array:
        if not (unit := self.rules.attribute_by_name[name].unit):
            return cells
        return texts([cell if cell == "missing" else with_unit(cell, unit) for cell in cells.tolist()])

    def compared(self, subject: Expression, others: Sequence[Expression], rows: Array) -> list[Array]:
        """The values of the subject and of what it is compared with, spelled so as to keep their order."""
        if self.kind(subject) == "category":
            return [self.spelled(each.name)[rows] for each in (subject, *others) if isinstance(each, Name)]
        own = self.of(subject)[rows]
        limits = [
            self.of(each)[rows] if self._is_exact(each) else own if self._is_exact(subject)
            else self.of(each)[rows] / 2 + own / 2
            for each in others
        ]  # fmt: skip
        spelled = [self._spelled_within(subject, rows, limits)]
        return spelled + [
            self._spelled_within(each, rows, [limit]) for each, limit in zip(others, limits, strict=True)
        ]

    def worked_out(self, amount: Expression, target: Target, rows: Array, values: Floats) -> Array:
        """A rule's amount, whose `values` these rows got: `4.99 + 0.5 * news = 6.49 [from news 3]`."""
        if isinstance(amount, Constant):
            unit = None if target.is_date else target.unit
            return repeated(with_unit(print_expression(amount), unit), len(rows))
        results = spell(values, lambda value: spelled_result(value, target))
        said: Array = self._steps(amount, rows) + results + self._causes(amount, rows, np.isnan(values))
        return said + self.inputs([amount], rows, " [from {}]")

    def let(self, let: Attribute, rows: Array) -> Array:
        """`bmi = weight / height ^ 2 = 24.7, from weight 80, height 1.8`."""
        assert let.formula
        start = f"{let.label}: {let.name} = " if let.label else f"{let.name} = "
        if isinstance(let.formula, Constant):
            return repeated(start + with_unit(print_expression(let.formula), let.unit), len(rows))
        causes = self._causes(let.formula, rows, ~self.table[let.name].known()[rows])
        said: Array = start + self._steps(let.formula, rows) + self.spelled(let.name)[rows] + causes
        return said + self.inputs([let.formula], rows, ", from {}")

    def _steps(self, formula: Expression, rows: Array) -> Array:
        """What stands before a formula's value: the formula, and then the arithmetic that an `if` chose."""
        steps = repeated(f"{print_expression(formula, CONDITIONAL)} = ", len(rows))
        if not isinstance(formula, Conditional):
            return steps
        waiting = self._branches(formula, rows, np.ones(len(rows), bool))
        for part, is_taken in waiting:
            if isinstance(part, Conditional):
                waiting += self._branches(part, rows, is_taken)
            elif not isinstance(part, Constant):
                steps[is_taken] += f"{print_expression(part)} = "
        return steps

    def _branches(self, choice: Conditional, rows: Array, among: Array) -> list[tuple[Expression, Array]]:
        """Each branch, and which of the rows take it."""
        taken = self.of(_branch_of(choice))[rows]
        return [(choice.chosen, among & (taken == 1)), (choice.other, among & (taken == 0))]

    def inputs(self, expressions: Sequence[Expression], rows: Array, form: str) -> Array | str:
        """The values that the expressions read, put into `form`. A lone name needs none."""
        read = (source for each in expressions for source in sources(each) if source is not each)
        columns = [
            f"{each.name} " + self.spelled(each.name)[rows]
            if isinstance(each, Name)
            else f"{print_expression(each)} at " + self._spelled_within(each, rows, [])
            for each in dict.fromkeys(read)
        ]
        return texts([form.format(", ".join(row)) for row in zip(*columns, strict=True)]) if columns else ""

    def _is_exact(self, expression: Expression) -> bool:
        return (
            isinstance(expression, Constant) or isinstance(expression, Name) and expression.name in self.read
        )

    def _spelled_within(self, expression: Expression, rows: Array, limits: Sequence[Floats]) -> Array:
        """Spells the expression's values, so that rounding never moves one across its row's `limits`."""
        values, kind = self.of(expression)[rows], self.kind(expression)
        if isinstance(expression, Name) and self.table[expression.name].zones is not None:
            zoned: Array = self.spelled(expression.name)[rows]
            return zoned
        if self._is_exact(expression):
            cells = spell_cells(values, kind)
        else:

            def side(numbers: Floats) -> Array:
                sides = ((numbers > limit) * 1 + (numbers >= limit) for limit in limits)
                return sum(sides, np.zeros(len(rows)))

            cells = _shortened(values, kind, side)
        if isinstance(expression, Name):
            return self._with_unit(cells, expression.name)
        spelled: Array = cells + self._causes(expression, rows, np.isnan(values))
        return spelled

    def _causes(self, expression: Expression, rows: Array, is_missing: Array) -> Array:
        """Why the expression is missing, in brackets, for those of the rows where it is."""
        causes = repeated("", len(rows))
        if not is_missing.any():
            return causes
        rows = rows[is_missing]
        every = np.ones(len(rows), bool)
        grounds = [*self._grounds(expression, rows, every), (every, "it has no finite value")]
        first = np.argmax([holds for holds, _ in grounds], axis=0)
        causes[is_missing] = texts([f" ({cause})" for _, cause in grounds])[first]
        return causes

    def _grounds(self, expression: Expression, rows: Array, among: Array) -> Iterator[tuple[Array, str]]:
        """What can leave the expression missing, each with the rows in which it does."""
        if isinstance(expression, Name | Chance):
            subject = expression.name if isinstance(expression, Name) else print_expression(expression)
            yield among & ~self.known(expression)[rows], f"{subject} is missing"
        elif isinstance(expression, Conditional):
            is_unknown = among & ~self.known(_branch_of(expression))[rows]
            for source in expression.reads:
                yield from self._grounds(source, rows, is_unknown)
            yield is_unknown, f"it is unknown whether {expression.wording}"
            for branch, is_taken in self._branches(expression, rows, among):
                yield from self._grounds(branch, rows, is_taken)
        else:
            for operand in operands_of(expression):
                yield from self._grounds(operand, rows, among)
            for operand, is_undefined, cause in _partial_operations(expression):
                if among.any():
                    yield among & is_undefined(self.of(operand)[rows]), cause


def _branch_of(choice: Conditional) -> Conditional:
    """It is 1 where the condition holds, 0 where it fails, and missing where it is unknown."""
    return replace(choice, chosen=Constant(1.0), other=Constant(0.0))


def _partial_operations(
    expression: Expression,
) -> Iterator[tuple[Expression, Callable[[Floats], Array], str]]:
    """Each operand that can leave the operation without a value, with the test for that and its wording."""
    match expression:
        case Arithmetic(operators, operands):
            divisors = (each for each, sign in zip(operands[1:], operators, strict=True) if sign == "/")
            yield from ((each, lambda values: values == 0, "a division by zero") for each in divisors)
        case Call("mod", (_, divisor)):
            yield divisor, lambda values: values == 0, "a division by zero"
        case Call("sqrt", (operand,)):
            yield operand, lambda values: values < 0, "the square root of a negative number"
        case Call("ln", (operand,)):
            yield operand, lambda values: values <= 0, "the logarithm of 0 or less"
        case Call("+ month" | "- month", (_, count)):
            yield count, lambda values: values % 1 != 0, "a fraction of a month"
        case Call("+ year" | "- year", (_, count)):
            yield count, lambda values: 12 * values % 1 != 0, "a fraction of a month"


def _bounds(tests: Sequence[written.Condition]) -> dict[str, list[float]]:
    bounds: defaultdict[str, set[written.Value]] = defaultdict(set)
    for test in tests:
        match test:
            case written.Compare(name, _, value):
                bounds[name].add(value)
            case written.Between(name, low, high):
                bounds[name] |= {low, high}
            case written.In(name, values):
                bounds[name].update(values)
            case written.Chain(first, _, Name(name), last):
                bounds[name].update(each.value for each in (first, last) if isinstance(each, Constant))
    return {name: sorted(each for each in own if not isinstance(each, str)) for name, own in bounds.items()}


def _shortened(values: Floats, kind: Kind, side: Callable[[Floats], Array]) -> Array:
    """Numbers in a few digits, with more where rounding would change their `side` of some bound."""
    shown = values.copy()
    if kind == "number":
        with np.errstate(all="ignore"):
            decimals = np.maximum(_SIGNIFICANT_DIGITS - 1 - np.floor(np.log10(np.abs(values))), 1)
            waiting = (
                np.isfinite(decimals) & (values.round(_EXACT_DECIMALS) != values) & (np.abs(values) < 1e12)
            )
            while (waiting := waiting & (decimals <= _MOST_DECIMALS)).any():
                rounded = np.round(values * 10**decimals) / 10**decimals
                fits = waiting & (side(rounded) == side(values))
                shown[fits], waiting, decimals = rounded[fits], waiting & ~fits, decimals + 1
    return spell_cells(shown, kind)
