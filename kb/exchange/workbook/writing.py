"""Writes rules as a workbook: a sheet for each stage, one of declarations and one of examples."""

import io
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from kb.exchange.errors import NOT_IN_XML, NotExportable
from kb.exchange.workbook import sheets
from kb.exchange.workbook.cells import MOST_CELLS, MOST_UNPACKED_BYTES, unpacked_size
from kb.grammar import decision_table as words
from kb.grammar.conditions import Compare
from kb.grammar.decision_table import Column, DecisionTable, Tests, table_of
from kb.grammar.decision_table.cells import folded
from kb.grammar.decision_table.layout import headed_columns, tables_need_labels
from kb.grammar.decision_table.spelling import Speller, comment_cells, is_one_value
from kb.grammar.model import Attribute, Decider, Layout, RuleSet, Stage, Target
from kb.grammar.printer import print_rules, print_stage_heading
from kb.grammar.problems import display_width
from kb.grammar.syntax.statements import split_statements
from kb.grammar.syntax.tokens import tokenize
from kb.grammar.words import print_number, print_string, quote, read_number
from kb.tables.xlsx_writer import MOST_CHARACTERS, MOST_COLUMNS, MOST_ROWS, new_workbook, write_text
from kb.wording import shown

_LOST = "x005F_"
"""openpyxl drops these characters from any text that it reads."""
_NOT_IN_SHEET_NAMES = re.compile(r"[^\w -]")
_LONGEST_SHEET_NAME = 25
_NARROWEST, _WIDEST = 10, 50
# With the text format, Excel keeps what is typed into a cell, such as `007`, `1-2` or `= 3`.
_TEXT = {"num_format": "@", "valign": "top", "text_wrap": True}
_HEADING = {**_TEXT, "bold": True, "bottom": 1}
_STYLES = {
    "text": _TEXT,
    "number": {"valign": "top", "align": "left"},
    "title": {"num_format": "@", "bold": True, "font_size": 13},
    "subtitle": {"num_format": "@", "italic": True},
    "heading": {**_HEADING, "bg_color": "#E7E6E6"},
    "tested": {**_HEADING, "bg_color": "#DDEBF7"},
}
_CONVERTED = re.compile(r"[-+=@'.(]|\d|(true|false)$", re.I)
"""The start of a text that Excel could take for a number, a date, a truth value or a formula."""
_LISTS = "# lists"
"""The hidden sheet that holds the drop-down lists. Its `#` keeps kb from reading it."""
_MOST_BLANK_COLUMNS = 50
"""An empty sheet of examples offers this many attributes."""

_Cells = dict[str, str | float]
"""A row's cells, by heading."""


@dataclass(frozen=True)
class _Sheet:
    """A sheet to write. The `title` lines go above the headings, and the `tested` columns are tinted.

    `choices` has the drop-down list for the cells below a heading.
    """

    name: str
    headings: list[str]
    rows: list[_Cells]
    title: tuple[str, ...] = ()
    tested: tuple[str, ...] = ()
    choices: Mapping[str, list[str]] = field(default_factory=dict)


def to_workbook(rules: RuleSet) -> bytes:
    """The bytes of an xlsx file. Raises `NotExportable` for what a workbook cannot hold."""
    tables = list(_sheets(rules))
    for sheet in tables:
        _require_fit(sheet)
    if sum(len(sheet.headings) * (len(sheet.rows) + 1) for sheet in tables) > MOST_CELLS:
        raise NotExportable("Excel", f"the tables have more than the {MOST_CELLS:,} cells that kb reads back")
    stream = io.BytesIO()
    book = new_workbook(stream, in_memory=True)
    styles = {name: book.add_format(style) for name, style in _STYLES.items()}
    lists = dict.fromkeys(tuple(each) for sheet in tables for each in sheet.choices.values() if each)
    places, start = {}, 1
    for values in (each for each in lists if not any(map(_fault, each))):
        places[values] = f"='{_LISTS}'!$A${start}:$A${start + len(values) - 1}"
        start += len(values)
    for sheet in tables:
        name = _NOT_IN_SHEET_NAMES.sub(" ", sheet.name)[:_LONGEST_SHEET_NAME].strip()
        _fill(book.add_worksheet(name), sheet, styles, places)
    if places:
        hidden = book.add_worksheet(_LISTS)
        for row, text in enumerate(text for values in places for text in values):
            write_text(hidden, row, 0, text, styles["text"])
        hidden.hide()
    book.close()
    if unpacked_size(stream) > MOST_UNPACKED_BYTES:
        size = f"{MOST_UNPACKED_BYTES // 2**20} MB"
        raise NotExportable("Excel", f"the workbook unpacks to more than the {size} that kb reads back")
    return stream.getvalue()


class _SheetSpeller(Speller):
    """Also keeps Excel from converting a cell, and a cell from being read as a stage's title."""

    def fits(self, tests: Tests, attribute: Attribute) -> bool:
        is_formula = not is_one_value(tests) and self.tests(tests, attribute)[0] in "=+@"
        return not is_formula and super().fits(tests, attribute)

    def sentence(self, text: str, reserved: Collection[str] = ()) -> str:
        return print_string(text) if sheets.TITLE.match(text) else super().sentence(text, reserved)

    def name(self, text: str, reserved: Collection[str] = ()) -> str:
        return print_string(text) if _CONVERTED.match(text) else super().name(text, reserved)

    def class_name(self, name: str) -> str:
        return print_string(name) if name.startswith(("=", "+", "-", "@")) else super().class_name(name)


def _sheets(rules: RuleSet) -> Iterator[_Sheet]:
    speller = _SheetSpeller(rules)
    for number, ((decider, stage), *_) in enumerate(rules.written_stages, 1):
        yield _stage(number, stage, decider, rules, speller)
    rows = list(_declarations(rules, speller))
    yield _Sheet("Declarations", [sheets.DECLARE, sheets.NAME, sheets.AS, *_comment_headings(rows)], rows)
    yield _examples(rules, speller)


def _stage(number: int, stage: Stage, decider: Decider, rules: RuleSet, speller: Speller) -> _Sheet:
    target = decider.target
    table = table_of(stage, decider, rules, speller.fits, spare=(words.OTHER, words.REASON, words.COMMENT))
    columns = _in_table_order(table, stage, decider, rules) if stage.headings else list(table.columns)
    numeric = [words.POINTS, words.CONFIDENCE]
    numeric += (speller.heading(each) for each in table.results if each.kind == "amount")
    rows = [
        {heading: _number_or_text(text) if heading in numeric else text for heading, text in cells.items()}
        for cells in map(speller.row, table.rows)
    ]
    headings = [speller.heading(each) for each in columns]
    if words.BECAUSE in stage.headings and words.BECAUSE not in map(
        folded, [*rules.attribute_by_name, target.name]
    ):
        headings[headings.index(words.REASON)] = words.BECAUSE
        rows = [{words.BECAUSE if key == words.REASON else key: row[key] for key in row} for row in rows]
    if stage.headings and words.RULE not in stage.headings and not tables_need_labels(rules):
        for row in (cells for cells, own in zip(rows, table.rows, strict=True) if own.line == words.RULE):
            del row[words.RULE]
    line = print_stage_heading(stage, target.name if rules.others else None)
    summary, decided = stage.traits.summary.capitalize(), {each.target.name for each in rules.deciders}
    return _Sheet(
        f"{number} {stage.name or ' '.join(stage.targets) or target.name}",
        headings,
        rows,
        (
            f"{'Table' if stage.headings else 'Stage'} {number}: {line}",
            f"{summary}. A rule needs all the tests in its row.",
        ),
        (*(speller.heading(each) for each in columns if isinstance(each, Attribute)), words.OTHER),
        {speller.heading(each): _choices(each, stage, decided, speller) for each in columns},
    )


def _in_table_order(table: DecisionTable, stage: Stage, decider: Decider, rules: RuleSet) -> list[Column]:
    """The columns of a stage that is laid out as a table, and then the others that a sheet has."""
    own = headed_columns(stage, decider, rules)
    first = [] if words.RULE in own else [words.RULE]
    return list(dict.fromkeys([*first, *own, *table.columns]))


def _choices(column: Column, stage: Stage, decided: Collection[str], speller: Speller) -> list[str]:
    """The cells to offer in a drop-down list: the classes, or the categories of a closed list."""
    if isinstance(column, Target) and stage.traits.concludes == "bound":
        return [f"at {end} {quote(name)}" for end in ("least", "most") for name in column.classes]
    if isinstance(column, Target):
        return list(map(speller.class_name, column.classes))
    if isinstance(column, str) or (column.unlisted == "allowed" and column.name not in decided):
        return []
    return [speller.tests((Compare(column.name, "=", name),), column) for name in column.categories]


def _number_or_text(text: str) -> str | float:
    """A number stays text if it has more digits than Excel keeps."""
    number = read_number(text)
    if number is None:
        return text
    return number if float(f"{number:.15g}") == number else print_string(text)


def _declarations(rules: RuleSet, speller: Speller) -> Iterator[_Cells]:
    """The rows for all that the printer writes, apart from stages and examples."""
    bare = replace(rules, examples=())
    for each in rules.deciders:
        if each.stages:
            bare = bare.with_decider(replace(each, stages=(), otherwise=None))
    for statement in split_statements(print_rules(bare)).statements:
        code = " ".join(line.strip() for line in statement.code.split("\n") if line)
        keyword, _, rest = code.partition(" ")
        cells: _Cells = {sheets.DECLARE: keyword, sheets.AS: rest}
        if code.startswith("("):
            cells = {sheets.DECLARE: sheets.REFERENCE_ROW, sheets.AS: code}
        elif keyword in sheets.AFTER_NAME:
            name, sign = tokenize(rest)[:2]
            cells |= {sheets.NAME: speller.name(name.text), sheets.AS: rest[sign.end :].strip()}
        yield cells | comment_cells(statement.layout)
    if rules.closing:
        yield {sheets.DECLARE: sheets.END, **comment_cells(Layout(above=rules.closing))}


def _examples(rules: RuleSet, speller: Speller) -> _Sheet:
    def value(text: str | None) -> str:
        if text is None:
            return sheets.MISSING
        number = read_number(text)
        is_exact = number is not None and print_number(number) == text and _number_or_text(text) == number
        return text if is_exact else speller.name(text, [sheets.MISSING])

    given: dict[str, None] = {}
    expected: dict[str, None] = {}
    rows: list[_Cells] = []
    for example in rules.examples:
        case = {
            speller.input_heading(name, sheets.EXAMPLE_HEADINGS): value(text) for name, text in example.given
        }
        results = {f"{sheets.GIVES} {speller.sentence(name)}": value(text) for name, text in example.expected}
        results |= {sheets.GIVES: example.ending} if example.ending else {}
        title = {} if example.title is None else {sheets.EXAMPLE: speller.name(example.title)}
        rows.append({**title, **case, **results, **comment_cells(example.layout)})
        given |= dict.fromkeys(case)
        expected |= dict.fromkeys(results)
    if not rows:
        blank = rules.used_attributes[:_MOST_BLANK_COLUMNS]
        given = {speller.input_heading(each.name, sheets.EXAMPLE_HEADINGS): None for each in blank}
        expected = {f"{sheets.GIVES} {speller.sentence(each.target.name)}": None for each in rules.deciders}
    headings = [sheets.EXAMPLE, *given, *expected, *_comment_headings(rows)]
    return _Sheet("Examples", headings, rows, tested=tuple(given))


def _comment_headings(rows: list[_Cells]) -> tuple[str, ...]:
    return words.COMMENTS if any(words.ABOVE in row for row in rows) else (words.COMMENT,)


def _require_fit(sheet: _Sheet) -> None:
    named = f"the sheet {shown(sheet.name)}"
    sizes = {
        "columns": (len(sheet.headings), MOST_COLUMNS),
        "rows": (len(sheet.title) + 1 + len(sheet.rows), MOST_ROWS),
    }
    for what, (count, most) in sizes.items():
        if count > most:
            raise NotExportable("Excel", f"{named} needs {count:,} {what}, and Excel has {most:,}")
    for text in (*sheet.title, *sheet.headings):
        if fault := _fault(text):
            raise NotExportable("Excel", f"the heading {shown(text)} of {named} {fault}")
    for row in sheet.rows:
        for heading, value in row.items():
            if fault := _fault(str(value)):
                owner = (
                    f" of {shown(str(row[words.RULE]))}" if words.RULE in row else f", {shown(str(value))},"
                )
                raise NotExportable("Excel", f"in {named}, the {shown(heading)} cell{owner} {fault}")


def _fault(text: str) -> str | None:
    if (length := len(text.encode("utf-16-le", "surrogatepass")) // 2) > MOST_CHARACTERS:
        return f"has {length:,} characters, and a cell holds {MOST_CHARACTERS:,}"
    if _LOST in text:
        return f"has {shown(_LOST)}, which is an escape in a workbook"
    control = NOT_IN_XML.search(text)
    return control and f"has the control character U+{ord(control[0]):04X}"


def _fill(
    worksheet: Any, sheet: _Sheet, styles: dict[str, Any], lists: Mapping[tuple[str, ...], str]
) -> None:
    """`lists` has the range that holds each drop-down list."""
    top = len(sheet.title)
    for row, line in enumerate(sheet.title):
        write_text(worksheet, row, 0, line, styles["subtitle" if row else "title"])
    places = {heading: column for column, heading in enumerate(sheet.headings)}
    widths = [display_width(heading) for heading in sheet.headings]
    for heading, column in places.items():
        write_text(
            worksheet, top, column, heading, styles["tested" if heading in sheet.tested else "heading"]
        )
        if source := lists.get(tuple(sheet.choices.get(heading, ()))):
            # With no error message, Excel still takes a list or a test that is typed.
            offer = {"validate": "list", "source": source, "show_error": False}
            worksheet.data_validation(top + 1, column, MOST_ROWS - 1, column, offer)
    for row, cells in enumerate(sheet.rows, top + 1):
        for heading, value in cells.items():
            column = places[heading]
            if isinstance(value, str):
                write_text(worksheet, row, column, value, styles["text"])
            else:
                worksheet.write_number(row, column, value, styles["number"])
            widths[column] = max(widths[column], *map(display_width, str(value).split("\n")))
    for column, width in enumerate(widths):
        worksheet.set_column(column, column, min(max(width + 3, _NARROWEST), _WIDEST), styles["text"])
    worksheet.freeze_panes(top + 1, 1)
    worksheet.ignore_errors({"number_stored_as_text": f"A1:XFD{MOST_ROWS}"})
