"""Lays rules out as tables: one for each stage, one of declarations and one of examples."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from kb.exchange.workbook import layout as words
from kb.exchange.workbook.layout import folded, to_cell, to_comment_line, to_kept_cell
from kb.grammar import conditions as written
from kb.grammar import model, printer
from kb.grammar.conditions import Condition
from kb.grammar.expressions import Name
from kb.grammar.model import Layout, RuleSet
from kb.grammar.phrases import print_condition, print_part, print_value
from kb.grammar.syntax.statements import split_statements
from kb.grammar.syntax.tokens import tokenize
from kb.grammar.words import print_number, print_string, quote, read_number

_MOST_BLANK_COLUMNS = 50
"""An empty sheet of examples offers this many attributes."""

Entry = dict[str, str | float]
"""A row's cells, by heading."""


@dataclass(frozen=True)
class SheetTable:
    """A sheet to write. The `title` lines go above the headings, and the `tested` columns are tinted."""

    name: str
    headings: list[str]
    rows: list[Entry]
    title: tuple[str, ...] = ()
    tested: tuple[str, ...] = ()


def grids(rules: RuleSet) -> Iterator[SheetTable]:
    stages = [(each, place) for each in rules.deciders for place in range(len(each.stages))]
    for number, (decider, place) in enumerate(stages, 1):
        yield _stage(number, decider, place, rules)
    rows = list(_declarations(rules))
    yield SheetTable("Declarations", [words.DECLARE, words.NAME, words.AS, *_comment_headings(rows)], rows)
    yield _examples(rules)


def _stage(number: int, decider: model.Decider, place: int, rules: RuleSet) -> SheetTable:
    stage, target = decider.stages[place], decider.target
    rows: list[Entry] = []
    if comments := _comments(stage.layout):
        rows.append({words.RULE: words.DECIDE, **comments})
    if odds := stage.odds:
        scale = printer.print_odds(odds).rpartition(" are ")[2]
        rows.append(_line(words.ODDS, odds, {words.OTHER: scale, words.RESULT: _class(odds.conclusion)}))
    rows += (_rule(rule, target, rules) for rule in stage.rules)
    for choice in stage.choices:
        test = printer.print_choice(choice).rpartition(" if ")[2]
        rows.append(_line(words.CHOOSE, choice, {words.OTHER: test, words.RESULT: _class(choice.conclusion)}))
    if decider.otherwise and place == len(decider.stages) - 1:
        rows.append(_line(words.OTHERWISE, decider.otherwise, _otherwise(decider.otherwise, target)))
    used = dict.fromkeys(heading for row in rows for heading in row)
    tested = [heading for heading in used if heading not in words.STAGE_HEADINGS]
    has_points = stage.traits.concludes == "points"
    wanted = {
        words.RESULT: bool(target.classes) or not has_points,
        words.POINTS: has_points,
        words.CONFIDENCE: False,
        words.REASON: True,
        words.KEEP: False,
    }
    results = [heading for heading, always in wanted.items() if always or heading in used]
    heading = printer.print_stage_heading(stage, target.name if rules.others else None)
    summary = stage.traits.summary.capitalize()
    return SheetTable(
        f"{number} {stage.name or target.name}",
        [words.RULE, *tested, words.OTHER, *results, *_comment_headings(rows)],
        rows,
        (f"Stage {number}: {heading}", f"{summary}. A rule needs all the tests in its row."),
        (*tested, words.OTHER),
    )


def _line(label: str, statement: model.Statement, cells: Mapping[str, str | float]) -> Entry:
    return {words.RULE: label, **cells, **_comments(statement.layout)}


def _rule(rule: model.Rule, target: model.Target, rules: RuleSet) -> Entry:
    cells: Entry = {**_conditions(rule.condition, rules)}
    if rule.amount:
        cells[words.RESULT] = _number_or_text(printer.print_conclusion(rule))
    elif rule.bound:
        cells[words.RESULT] = _phrase(rule.bound, rule.conclusion, target)
    elif target.classes:
        cells[words.RESULT] = _class(rule.conclusion)
    for heading, number in ((words.POINTS, rule.points), (words.CONFIDENCE, rule.confidence)):
        if number is not None:
            cells[heading] = _number_or_text(print_number(number))
    if rule.because is not None:
        cells[words.REASON] = to_kept_cell(rule.because) if " " not in rule.because else to_cell(rule.because)
    if rule.keep:
        cells[words.KEEP] = "yes"
    return _line(to_kept_cell(rule.label, words.LINES), rule, cells)


def _otherwise(line: model.Otherwise | model.OtherwiseNearest, target: model.Target) -> Entry:
    if isinstance(line, model.OtherwiseNearest):
        return {words.RESULT: _phrase("nearest in", line.stage, target)}
    if line.amount:
        return {words.RESULT: _number_or_text(printer.print_otherwise(line).removeprefix("otherwise "))}
    cells: Entry = {words.RESULT: _class(line.conclusion)}
    if line.confidence is not None:
        cells[words.CONFIDENCE] = _number_or_text(print_number(line.confidence))
    return cells


def _phrase(opening: str, name: str, target: model.Target) -> str:
    """A result such as `at least B`, with quotes if those very words are a class."""
    text = f"{opening} {quote(name)}"
    return f"{opening} {print_string(name)}" if folded(text) in map(folded, target.classes) else text


def _class(name: str) -> str:
    return print_string(name) if '"' in name or name.startswith(("=", "+", "-", "@")) else to_cell(name)


def _number_or_text(text: str) -> str | float:
    """A number stays text if it has more digits than Excel keeps."""
    number = read_number(text)
    if number is None:
        return text
    return number if float(f"{number:.15g}") == number else print_string(text)


def _conditions(condition: Condition | None, rules: RuleSet) -> dict[str, str]:
    """The cells of a condition. Each part of its outermost `and` goes to the column that it tests."""
    if condition is None:
        return {words.OTHER: words.ALWAYS}
    parts = condition.parts if isinstance(condition, written.And) else (condition,)
    by_column: defaultdict[str | None, list[Condition]] = defaultdict(list)
    for part in parts:
        by_column[_subject(part)].append(part)
    cells, others = {}, by_column.pop(None, [])
    for name, tests in by_column.items():
        assert name is not None
        if text := _tests(tests, rules.attribute_by_name[name], rules):
            cells[_heading(name, words.STAGE_HEADINGS)] = text
        else:
            others += tests
    if others:
        show = print_condition if len(others) == 1 and not isinstance(others[0], written.And) else print_part
        text = " and ".join(show(part, rules) for part in others)
        cells[words.OTHER] = f"({text})" if text.lower() == words.ALWAYS else text
    return cells


def _heading(name: str, reserved: tuple[str, ...]) -> str:
    is_special = name.startswith("#") or folded(name).startswith(f"{words.GIVES} ")
    return print_string(name) if is_special else to_kept_cell(name, reserved)


def _subject(test: Condition) -> str | None:
    """The column that a test can be written in."""
    match test:
        case written.Relation(left=Name(name)) | written.Chain(middle=Name(name)):
            return name
        case written.Not(written.IsWord(name, _)):
            return name
        case written.Or(parts):
            first, *others = {None if isinstance(part, written.Or) else _subject(part) for part in parts}
            return None if others else first
    return test.attribute if isinstance(test, written.AttributeTest) else None


def _tests(tests: list[Condition], attribute: model.Attribute, rules: RuleSet) -> str | None:
    """The cell for these tests of one column, or None if it would not be read back."""

    def value(each: written.Value) -> str:
        if not isinstance(each, str):
            return print_value(each, attribute)
        # Where no list says what a number or a date stood for, quotes keep Excel from making one.
        return quote(each) if attribute.categories or to_kept_cell(each) == each else print_string(each)

    def without_name(test: Condition) -> str:
        text = print_condition(test, rules)
        return text if isinstance(test, written.Chain) else text[tokenize(text)[1].start :]

    match tests:
        case [written.Compare(_, "=", one)]:
            return value(one)
        case [written.In(_, values, False)] if len(values) > 1:
            text = ", ".join(map(value, values))
        case [written.Or(parts)]:
            text = " or ".join(map(without_name, parts))
        case _ if any(isinstance(test, written.Or) for test in tests):
            return None
        case _:
            text = " and ".join(map(without_name, tests))
    return None if text[0] in "=+@" or folded(text) in map(folded, attribute.categories) else text


def _declarations(rules: RuleSet) -> Iterator[Entry]:
    """The rows for all that the printer writes, apart from stages and examples."""
    bare = replace(rules, examples=())
    for each in rules.deciders:
        if each.stages:
            bare = bare.with_decider(replace(each, stages=(), otherwise=None))
    for statement in split_statements(printer.print_rules(bare)).statements:
        code = " ".join(line.strip() for line in statement.code.split("\n") if line)
        keyword, _, rest = code.partition(" ")
        cells: Entry = {words.DECLARE: keyword, words.AS: rest}
        if code.startswith("("):
            cells = {words.DECLARE: words.REFERENCE_ROW, words.AS: code}
        elif keyword in words.AFTER_NAME:
            name, sign = tokenize(rest)[:2]
            cells |= {words.NAME: to_kept_cell(name.text), words.AS: rest[sign.end :].strip()}
        yield cells | _comments(statement.layout)
    if rules.closing:
        yield {words.DECLARE: words.END, **_comments(Layout(above=rules.closing))}


def _examples(rules: RuleSet) -> SheetTable:
    def value(text: str | None) -> str:
        if text is None:
            return words.MISSING
        number = read_number(text)
        is_exact = number is not None and print_number(number) == text and _number_or_text(text) == number
        return text if is_exact else to_kept_cell(text, [words.MISSING])

    given: dict[str, None] = {}
    expected: dict[str, None] = {}
    rows: list[Entry] = []
    for example in rules.examples:
        case = {_heading(name, words.EXAMPLE_HEADINGS): value(text) for name, text in example.given}
        results = {f"{words.GIVES} {to_cell(name)}": value(text) for name, text in example.expected}
        results |= {words.GIVES: example.ending} if example.ending else {}
        title = {} if example.title is None else {words.EXAMPLE: to_kept_cell(example.title)}
        rows.append({**title, **case, **results, **_comments(example.layout)})
        given |= dict.fromkeys(case)
        expected |= dict.fromkeys(results)
    if not rows:
        blank = rules.used_attributes[:_MOST_BLANK_COLUMNS]
        given = {_heading(each.name, words.EXAMPLE_HEADINGS): None for each in blank}
        expected = {f"{words.GIVES} {to_cell(each.target.name)}": None for each in rules.deciders}
    headings = [words.EXAMPLE, *given, *expected, *_comment_headings(rows)]
    return SheetTable("Examples", headings, rows, tested=tuple(given))


def _comments(layout: Layout) -> Entry:
    beside = () if layout.beside is None else (layout.beside,)
    lines = {words.COMMENT: beside, words.ABOVE: layout.above}
    return {heading: "\n".join(map(to_comment_line, each)) for heading, each in lines.items() if each}


def _comment_headings(rows: list[Entry]) -> list[str]:
    return [words.COMMENT, *[words.ABOVE] * any(words.ABOVE in row for row in rows)]
