"""Turns a plain table, such as a rate card, into a stage with a rule for each row.

It writes the stage as rule text in the table layout, so that the parser has the last word on every cell.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate

from kb.exchange.formats import Imported, PlacedError
from kb.exchange.plain_table.cells import is_quantity
from kb.exchange.plain_table.columns import (
    InputColumn,
    PlainColumn,
    RangeColumn,
    ResultColumn,
    is_an_end,
    is_lettered_code,
)
from kb.exchange.workbook.sheets import NOTES
from kb.grammar import decision_table as words
from kb.grammar.decision_table.cells import folded
from kb.grammar.messages import KbError, option
from kb.grammar.model import Attribute, Decider, RuleSet, Stage
from kb.grammar.parser import parse_rules
from kb.grammar.printer import print_rules, print_stage_heading
from kb.grammar.problems import Problem, RuleError
from kb.grammar.syntax.mistakes import guess
from kb.grammar.syntax.statements import split_statements
from kb.grammar.words import fold, print_string, read_number, trim
from kb.tables.cells.spelling import Names
from kb.tables.cells.untyped import encode
from kb.tables.formats.opening import open_source
from kb.tables.formats.source import Source
from kb.tables.options import Data, ReadOptions
from kb.wording import all_shown, shown

_END_SIGNS = {
    **dict.fromkeys(("from", "min", "minimum", "low", "lower", "start", "at least"), ">="),
    **dict.fromkeys(("over", "above", "after", "more than"), ">"),
    **dict.fromkeys(("up to", "to", "max", "maximum", "high", "upper", "end", "until", "at most"), "<="),
    **dict.fromkeys(("below", "under", "before", "less than"), "<"),
}
_END_WORD = "|".join(each.replace(" ", "[ _]?") for each in _END_SIGNS)
_GAP = r"(?:[\s_.-]+|(?-i:(?<=[a-z])(?=[A-Z])))"
_END_HEADINGS = [
    re.compile(rf"(?P<name>.+?){_GAP}\(?(?P<word>{_END_WORD})\)?(?P<unit>\s*\(.+\))?", re.I),
    re.compile(rf"(?P<word>{_END_WORD})(?:{_GAP}(?P<name>.+?))?(?P<unit>\s*\(.+\))?", re.I),
]
_ALWAYS_FIXED = (words.RULE, words.BECAUSE, words.COMMENT)
_MOST_PLACED = 20
"""Finding a row's line reads the file again, so no more errors than this are shown."""


def read_plain_table(
    data: Data,
    targets: Sequence[str],
    into: RuleSet | None,
    stage: str | None,
    ignore: Sequence[str],
    options: ReadOptions,
) -> Imported:
    """New rules for the `targets`, or those of `into` with the table in place of one of their stages."""
    if not (targets or into):
        raise KbError("no-target", "say which columns are the results, with " + option("target"))
    if stage and not into:
        raise KbError(
            "bad-option", option("stage") + " names a stage of " + option("into") + "; give that too"
        )
    rules = into or RuleSet()
    place = _stage_to_replace(rules, targets, stage) if into else None
    shared = None if place is None else rules.written_stages[place]
    names = [each.target.name for each, _ in shared] if shared else list(dict.fromkeys(targets))
    gives_points = shared is not None and shared[0][1].traits.concludes == "points"
    expected = [words.POINTS] if gives_points else names
    with open_source(data, options, expected) as source:
        source.find_all(options.as_category, "for " + option("as_category"))
        ignored = source.find_all(ignore, "for " + option("ignore"))
        table = _Table(source, rules, shared[0][1] if shared else None, ignored, options)
        table.read(names, gives_points)
        before, after = _text_around(table.with_declarations(), place)
        rows = table.rows()
        text = "\n".join([*before, *(f"| {' | '.join(row)} |" for row in rows), *after])
        try:
            return Imported(parse_rules(text, source.label), text, tuple(source.notes))
        except RuleError as error:
            placed = [table.placed(each, rows, len(before) + 1) for each in error.problems[:_MOST_PLACED]]
            raise PlacedError(placed, text, source.label) from None


def _stage_to_replace(rules: RuleSet, targets: Sequence[str], name: str | None) -> int:
    """The place of the one stage that fits the options, or else of the one table among those that do."""
    known = Names(each.target.name for each in rules.deciders)
    wanted = {known.find(each) or each for each in targets}
    numbered = list(enumerate(rules.written_stages, 1))
    fitting = [
        number - 1
        for number, shared in numbered
        if wanted <= {each.target.name for each, _ in shared}
        and name in (None, shared[0][1].name, str(number))
    ]
    tables = [place for place in fitting if rules.written_stages[place][0][1].headings]
    if len(found := tables or fitting) == 1:
        return found[0]
    stages = "; ".join(
        f"{number}, `{print_stage_heading(own, each.target.name)}`" for number, ((each, own), *_) in numbered
    )
    fault = (
        f"{'several stages' if found else 'no stage'} of these rules can take this table. Say which, with "
    )
    advice = option("target") + " or " + option("stage") + f". The stages: {stages or 'none'}."
    raise KbError("unknown-stage", fault + advice)


def _text_around(rules: RuleSet, place: int | None) -> tuple[list[str], list[str]]:
    """The lines above and below the table. It replaces that stage's rules, or else ends the file."""
    if place is None:
        targets = tuple(each.target.name for each in rules.deciders)
        stage = Stage("first", (), targets=targets if rules.others else ())
        return [*print_rules(rules).split("\n"), print_stage_heading(stage)], [""]
    shared = rules.written_stages[place]

    def prepared(stage: Stage) -> Stage:
        if any(stage is own for _, own in shared):
            return replace(stage, rules=(), headings=())
        if stage.headings and words.RULE not in stage.headings:  # Its rows are numbered anew.
            return replace(stage, rules=tuple(replace(each, label="") for each in stage.rules))
        return stage

    deciders = (replace(each, stages=tuple(map(prepared, each.stages))) for each in rules.deciders)
    text, old = print_rules(replace(rules, deciders=tuple(deciders))), shared[0][1]
    statements = split_statements(text).statements
    heading = [at for at, each in enumerate(statements) if each.keyword == words.DECIDE][place]
    end, lines = statements[heading + 1 if old.odds else heading].layout.line, text.split("\n")
    return [*lines[:end], *(f"#{comment}" for comment in old.headings_layout.above)], lines[end:]


class _Table:
    """A table's columns, read by any declarations that `rules` has. `stage` is the one to replace."""

    def __init__(
        self,
        source: Source,
        rules: RuleSet,
        stage: Stage | None,
        ignored: Sequence[str],
        options: ReadOptions,
    ) -> None:
        self._source, self._rules, self._stage, self._options = source, rules, stage, options
        self._declared = Names(rules.attribute_by_name)
        self._cells = _trimmed_cells(source, [name for name in source.names if name not in ignored])
        self._columns: list[PlainColumn] = []
        self._fixed: dict[str, list[str]] = {}

    def read(self, targets: Sequence[str], gives_points: bool) -> None:
        source, rules = self._source, self._rules
        by_name = {each.target.name: each.target for each in rules.deciders}
        needed = [name for name in targets if not (gives_points and not by_name[name].classes)]
        results = dict(zip(source.find_all(needed, "for a result"), needed, strict=True))
        if left_out := [each for each in results if each not in self._cells]:
            fault = f"{shown(left_out[0])} is a result, so " + option("ignore") + " cannot leave it out"
            raise KbError("target-ignored", fault)
        headings = [each for each in self._cells if each not in results and not self._is_set_aside(each)]
        inputs = list(self._inputs(headings))
        if not inputs:
            raise KbError("no-inputs", f"{source.label} has no column to test, apart from its results")
        tested = {each.name: each.tested for each in rules.used_attributes}
        for column in inputs:
            name = self._declared.find(column.name)
            if self._stage and (name is None or name in targets):
                raise self._undeclared(column)
            column.name = name or column.name
            column.read(rules.attribute_by_name.get(column.name), tested.get(column.name, ()))
        self._columns += inputs
        known = {
            each.name: each for each in (*rules.attribute_by_name.values(), *(c.attribute for c in inputs))
        }
        quantities = [name for name, each in known.items() if each.kind != "category"]
        for heading, name in results.items():
            result = ResultColumn(
                source, name if self._stage else heading, self._cells[heading], self._options
            )
            result.read(by_name.get(name), quantities)
            self._columns.append(result)

    def _is_set_aside(self, heading: str) -> bool:
        """Whether a column holds labels, reasons or notes, and so is not tested."""
        word, stage = folded(heading), self._stage
        if self._declared.find(heading):
            return False
        if word in NOTES or word.startswith("#"):
            self._source.note("notes-column", f"Passed over {shown(heading)}, as a column of notes.")
            return True
        is_points = word == words.POINTS and stage and stage.traits.concludes == "points"
        if word in _ALWAYS_FIXED or is_points or (stage and word in stage.headings):
            self._fixed[word] = [_fixed_cell(word, each) for each in self._cells[heading]]
        return word in self._fixed

    def _inputs(self, headings: Sequence[str]) -> Iterator[InputColumn]:
        ends: dict[str, list[tuple[str, str, str]]] = {}
        for heading in headings:
            if (end := _as_end(heading)) and self._may_be_an_end(heading):
                ends.setdefault(folded(end[0]), []).append((heading, *end))
        ranges: dict[str, InputColumn | None] = {}
        for own in ends.values():
            own.sort(key=lambda end: end[2][0] == "<")
            if [sign[0] for *_, sign in own] == [">", "<"]:
                (low, name, above), (high, _, below) = own
                if not name or Names(headings).find(name):
                    fault = f"{self._source.label}: it is not clear what {shown(low)} and {shown(high)} limit"
                    raise KbError("bad-heading", f"{fault}. Head them as in `weight from` and `weight to`")
                cells = {each: self._cells[each] for each in (low, high)}
                ranges[low] = RangeColumn(self._source, name, cells, (above, below), self._options)
                ranges[high] = None
            elif not self._stage:
                heading, name, sign = own[0]
                text = f"{shown(heading)} must equal its cells. If they are limits, head the column "
                text += f"{shown(name or 'weight')}, and write them as in `{sign} 2`."
                self._source.note("lone-end", text)
        for heading in headings:
            if heading not in ranges:
                yield InputColumn(self._source, heading, self._cells[heading], self._options)
            elif column := ranges[heading]:
                yield column

    def _may_be_an_end(self, heading: str) -> bool:
        """Words make no range, so `city from` and `city to` are two inputs."""
        if self._declared.find(heading) or Names(self._options.as_category).find(heading):
            return False
        ends = [each for each in set(self._cells[heading]) if is_an_end(each)]
        with_digits = sum(each.isdecimal() or is_quantity(each) or is_lettered_code(each) for each in ends)
        return 2 * with_digits >= len(ends)

    def _undeclared(self, column: PlainColumn) -> KbError:
        close = guess(column.name, self._rules.attribute_by_name)
        fault = f"{self._source.label}: these rules have no attribute {shown(column.name)}{close or '.'} "
        advice = "Declare it first, or leave the column out with " + option("ignore", [column.heading])
        return KbError(
            "unknown-column", fault + advice + f". They have {all_shown(self._declared.known, 20)}."
        )

    def with_declarations(self) -> RuleSet:
        """The rules with each column's declaration, and as yet without the table."""
        rules = self._rules
        inputs = {each.name: each.attribute for each in self._columns if isinstance(each, InputColumn)}
        targets = {each.name: each.target for each in self._columns if isinstance(each, ResultColumn)}
        if not self._stage:
            return RuleSet(tuple(map(Decider, targets.values())), tuple(inputs.values()))
        deciders = (
            replace(each, target=targets.get(each.target.name, each.target)) for each in rules.deciders
        )
        attributes: Iterator[Attribute] = (inputs.get(each.name, each) for each in rules.attributes)
        return replace(rules, deciders=tuple(deciders), attributes=tuple(attributes))

    def rows(self) -> list[Sequence[str]]:
        """The rule text of the headings, and of each row's cells."""
        columns: Mapping[str, Sequence[str]] = {print_string(each.name): each.cells for each in self._columns}
        labels = {words.RULE: self._fixed[words.RULE]} if words.RULE in self._fixed else {}
        columns = {**labels, **columns, **self._fixed}
        return [list(columns), *zip(*columns.values(), strict=True)]

    def placed(self, problem: Problem, rows: Sequence[Sequence[str]], first_line: int) -> Problem:
        """A problem in the text, worded for the table. `first_line` is that of the headings."""
        row = problem.line - first_line
        if not 0 < row < len(rows):
            return problem
        starts = list(accumulate((len(each) + len(" | ") for each in rows[row][:-1]), initial=len("| ") + 1))
        heading = rows[0][max(bisect_right(starts, problem.column) - 1, 0)].strip('"')
        place = self._source.place(row - 1).removeprefix(f"{self._source.label}, ")
        return replace(problem, message=f"{place}, column {shown(heading)}: {problem.message}")


def _trimmed_cells(source: Source, names: Sequence[str]) -> dict[str, list[str]]:
    block, columns = source.whole(names), {}
    for name in names:
        coded = encode(block.cells[name])
        texts = [*map(trim, coded.texts), ""]  # The code of a missing cell is -1.
        columns[name] = [texts[code] for code in coded.codes.tolist()]
    return columns


def _as_end(heading: str) -> tuple[str, str] | None:
    """The name and the sign in a heading such as `weight from`, `min_age` or `priceBelow`."""
    found = _END_HEADINGS[0].fullmatch(heading) or _END_HEADINGS[1].fullmatch(heading)
    if found is None:
        return None
    name = found["name"] and found["name"] + (found["unit"] or "")
    signs = {fold(word): sign for word, sign in _END_SIGNS.items()}
    return name or "", signs[fold(found["word"].replace("_", ""))]


def _fixed_cell(heading: str, text: str) -> str:
    if not text or heading in (words.OTHER, words.POINTS, words.CONFIDENCE, words.KEEP):
        return " ".join(text.split()) or "-"
    if heading == words.COMMENT:
        return " ".join(re.sub(r'[|#＃"“„”＂]', " ", text).split()) or "-"
    return text if read_number(text) is not None else print_string(text)
