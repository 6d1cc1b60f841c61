"""The text of a decision table's cells."""

from collections.abc import Collection
from functools import cache

from kb.grammar import conditions as written
from kb.grammar import decision_table as words
from kb.grammar.decision_table import Column, Conclusion, Result, TableRow, Tests
from kb.grammar.decision_table.cells import ALWAYS, ANY, folded, is_range, to_comment_line
from kb.grammar.model import Attribute, Choice, Layout, Odds, RuleSet, Target
from kb.grammar.phrases import (
    print_choice_test,
    print_condition,
    print_expression,
    print_factor,
    print_odds_scale,
    print_part,
    print_points,
    print_predicate,
    print_value,
)
from kb.grammar.syntax.tokens import QUOTES
from kb.grammar.words import print_number, print_string, quote


class Speller:
    """Spells cells so that `reading` gives back what they hold.

    A format that would itself change some text, as a spreadsheet does `007`, overrides the last four methods.
    """

    always = ALWAYS
    """What stands under `other conditions` for a rule without tests."""

    def __init__(self, rules: RuleSet) -> None:
        self._rules = rules
        self._targets = {each.target.name: each.target for each in rules.deciders}
        shared = {name for each in rules.deciders for stage in each.stages for name in stage.targets}
        self._result_headings = {
            name: self.input_heading(name) if name in shared else words.RESULT for name in self._targets
        }
        self._input_heading = cache(self.input_heading)

    def heading(self, column: Column) -> str:
        """A target is headed `result`, unless it is decided together with others."""
        if isinstance(column, Target):
            return self._result_headings[column.name]
        return column if isinstance(column, str) else self.input_heading(column.name)

    def input_heading(self, name: str, reserved: Collection[str] = words.HEADINGS) -> str:
        is_special = name.startswith("#") or folded(name).startswith("gives ")
        return print_string(name) if is_special else self.name(name, reserved)

    def row(self, row: TableRow) -> dict[str, str]:
        """The filled cells of a row, by heading."""
        rules = self._rules
        cells = {words.RULE: self.name(row.label, words.LINES) if row.line == words.RULE else row.line}
        for name, tests in row.tests.items():
            cells[self._input_heading(name)] = self.tests(tests, rules.attribute_by_name[name])
        if row.other or (row.line == words.RULE and not row.tests):
            cells[words.OTHER] = self._other(row.other)
        for name, result in row.results.items():
            cells[self._result_headings[name]] = self._result(result, self._targets[name], row.is_factor)
        for heading, number in ((words.POINTS, row.points), (words.CONFIDENCE, row.confidence)):
            if number is not None:
                cells[heading] = (
                    print_number(number) if isinstance(number, float | int) else print_points(number)
                )
        if row.because is not None:
            cells[words.REASON] = self.sentence(row.because) if " " in row.because else self.name(row.because)
        if row.keep:
            cells[words.KEEP] = "yes"
        return cells | comment_cells(row.layout)

    def tests(self, tests: Tests, attribute: Attribute) -> str:
        """The cell for the tests of one input, such as `>= 30 and < 50` or `fixed, freelance`."""
        match tests:
            case [written.Compare(_, "=", value)]:
                return self._value(value, attribute)
            case [written.In(_, values, False)] if len(values) > 1:
                return ", ".join(self._value(value, attribute) for value in values)
            case [written.Or(parts)]:
                return " or ".join(map(self._test, parts))
        return " and ".join(map(self._test, tests))

    def _test(self, test: written.Condition) -> str:
        spell = print_condition if isinstance(test, written.Chain) else print_predicate
        return spell(test, self._rules)

    def _value(self, value: written.Value, attribute: Attribute) -> str:
        if not isinstance(value, str) or attribute.categories:
            return print_value(value, attribute)
        # No list of categories says what such text stood for, should it be changed or read otherwise.
        return quote(value) if self.name(value) == value and not is_range(value) else print_string(value)

    def _other(self, other: Tests | Odds | Choice) -> str:
        if isinstance(other, Odds):
            return print_odds_scale(other)
        if isinstance(other, Choice):
            return print_choice_test(other)
        if not other:
            return self.always
        spell = print_condition if len(other) == 1 and not isinstance(other[0], written.And) else print_part
        text = " and ".join(spell(part, self._rules) for part in other)
        return f"({text})" if text.lower() == ALWAYS else text

    def _result(self, result: Result, target: Target, is_factor: bool) -> str:
        if not isinstance(result, Conclusion):
            return print_factor(result) if is_factor else print_expression(result)
        if result.opening is None:
            return self.class_name(result.name)
        text = f"{result.opening} {quote(result.name)}"
        is_a_class = folded(text) in map(folded, target.classes)
        return f"{result.opening} {print_string(result.name)}" if is_a_class else text

    def fits(self, tests: Tests, attribute: Attribute) -> bool:
        """Whether the cell for these tests would be read as them, and not as the name of a category."""
        if not attribute.categories or is_one_value(tests):
            return True
        return folded(self.tests(tests, attribute)) not in map(folded, attribute.categories)

    def sentence(self, text: str, reserved: Collection[str] = ()) -> str:
        """The text as it stands, or in quotes if it would not be read back."""
        is_plain = text and text == text.strip() and text.isprintable() and text[0] not in QUOTES
        return text if is_plain and text not in ANY and folded(text) not in reserved else print_string(text)

    def name(self, text: str, reserved: Collection[str] = ()) -> str:
        """A label, a heading, or any other short text that no declaration lists."""
        return self.sentence(text, reserved)

    def class_name(self, name: str) -> str:
        return print_string(name) if '"' in name else self.sentence(name)


def is_one_value(tests: Tests) -> bool:
    return len(tests) == 1 and isinstance(tests[0], written.Compare) and tests[0].operator == "="


def comment_cells(layout: Layout) -> dict[str, str]:
    beside = () if layout.beside is None else (layout.beside,)
    lines = {words.COMMENT: beside, words.ABOVE: layout.above}
    return {heading: "\n".join(map(to_comment_line, each)) for heading, each in lines.items() if each}
