"""Edits to rule text that touch only the statements concerned, so that the rest stays as it was typed."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from functools import cached_property

from kb.grammar import decision_table as words
from kb.grammar import printer
from kb.grammar.analysis import Analysis
from kb.grammar.decision_table import TableRow, table_of
from kb.grammar.decision_table.cells import BadCell, Cell
from kb.grammar.decision_table.layout import print_table
from kb.grammar.decision_table.reading import RowReader, TextRow
from kb.grammar.decision_table.spelling import Speller
from kb.grammar.messages import KbError
from kb.grammar.model import Choice, Decider, Example, Layout, Odds, Rule, Stage, endings_of
from kb.grammar.parser import analyse, parse_rules
from kb.grammar.syntax.statements import is_table_row, split_statements, without_notes

_INDENT = "  "
_SPACES = re.compile(r'(["“„”＂].*)|[ \t]+')
"""Runs of spaces, up to a line's first quote."""
_CHANCE_STEP = 0.005
_DOUBLINGS = 7
"""How far from even odds a cut-off in points may go. This is a chance of under 1%."""
_FEW_INPUTS = 4
_LEAST_FILLED = 0.4
"""With more than a few inputs and a smaller share of their cells filled, the conditions get one column."""


class RuleText:
    """A text and what it says. Each edit returns the new text, or raises a KbError if that cannot be read."""

    def __init__(self, text: str, analysis: Analysis | None = None) -> None:
        self.lines = text.split("\n")
        self._analysis = analysis or _readable(text)
        self.rules = self._analysis.rules

    @property
    def stages(self) -> list[tuple[Decider, Stage]]:
        """Each stage once, in the order of the text."""
        return sorted((each[0] for each in self.rules.written_stages), key=lambda pair: pair[1].layout.line)

    @cached_property
    def _blocks(self) -> dict[int, slice]:
        blocks, start = {}, 0
        for statement in self._analysis.statements:
            while not self.lines[start].strip():
                start += 1
            end = statement.whole.end_line
            blocks[statement.layout.line], start = slice(start, end), end
        return blocks

    def block(self, layout: Layout) -> slice:
        """The lines of a statement, with the comments above it."""
        return self._blocks[layout.line]

    def spliced(self, *changes: tuple[slice, Sequence[str]]) -> str:
        lines = list(self.lines)
        for block, new in sorted(changes, key=lambda change: -change[0].start):
            lines[block] = new
        return "\n".join(lines)

    def rules_on(self, first: int, last: int) -> list[Rule]:
        """The rules that stand on any of these lines, counted from 1."""
        blocks = ((rule, self.block(rule.layout)) for rule in self.rules.written_rules)
        return [rule for rule, block in blocks if block.start < last and first <= block.stop]

    def with_pins(self, rules: Collection[Rule], keep: bool) -> str:
        """Puts `keep` before the rules, or takes it off."""
        changes, lines = [], {rule.layout.line for rule in rules if rule.keep != keep}
        for shared in self.rules.written_stages:
            for rule, *others in zip(*(stage.rules for _, stage in shared), strict=True):
                if rule.layout.line not in lines:
                    continue
                number, start = rule.layout.line - 1, rule.layout.column - 1
                indent, code = self.lines[number][:start], self.lines[number][start:]
                if is_table_row(code):
                    code = printer.print_rule(replace(rule, keep=keep), self.rules, *others)
                    changes.append(self._rewritten(rule.layout, _INDENT + code))
                else:
                    code = f"keep {code}" if keep else code[len("keep") :].lstrip()
                    changes.append((slice(number, number + 1), [indent + code]))
        return RuleText(self.spliced(*changes)).tidied()

    def _rewritten(self, layout: Layout, line: str) -> tuple[slice, list[str]]:
        """The change that puts one line in a statement's place, with its comments."""
        return self.block(layout), _commented(line, layout)

    def tidied(self, line: int | None = None) -> str:
        """Prints the statement at this line in the usual way. A rule among a table's rows becomes a row."""
        changes: list[tuple[slice, list[str]]] = []
        rules = self.rules
        for shared in rules.written_stages:
            decider, stage = shared[0]
            printed: list[tuple[Layout, str]] = [
                (each.layout, printer.print_choice(each)) for each in stage.choices
            ]
            printed += [(stage.odds.layout, printer.print_odds(stage.odds))] if stage.odds else []
            is_mixed = stage.headings and not all(
                is_table_row(self.lines[each.layout.line - 1]) for each in stage.rules
            )
            if is_mixed and (table := print_table(stage, decider, rules, printer.tables_need_labels(rules))):
                layouts = [stage.headings_layout, *(rule.layout for rule in stage.rules)]
                # A rule may stand above the headings, so the rows go to the places in the order of the text.
                blocks = sorted(map(self.block, layouts), key=lambda block: block.start)
                rows = (_commented(_INDENT + row, layout) for row, layout in zip(table, layouts, strict=True))
                changes += zip(blocks, rows, strict=True)
            else:
                copies = zip(*(own.rules for _, own in shared), strict=True)
                printed += (
                    (rule.layout, printer.print_rule(rule, rules, *others))
                    for rule, *others in copies
                    if rule.layout.line == line
                )
            changes += (
                self._rewritten(layout, _INDENT + code) for layout, code in printed if layout.line == line
            )
            if (endings := endings_of(shared)) and endings[0].layout.line == line:
                changes.append(self._rewritten(endings[0].layout, printer.print_otherwise(*endings)))
        return self.spliced(*changes)

    def with_cut_off(self, choice: Choice, value: float) -> str:
        """Moves the chance or the points of a `choose` line."""
        moved = replace(choice, chance=value) if choice.points is None else replace(choice, points=value)
        return self.spliced(self._rewritten(choice.layout, _INDENT + printer.print_choice(moved)))

    def cut_offs(self, target: str) -> list[Choice]:
        """A decision's `choose` lines, apart from one that takes all the remaining rows."""
        choices = (each for stage in self.rules.decider(target).stages for each in stage.choices)
        return [each for each in choices if each.chance or each.points is not None]

    def cut_off_range(self, target: str, choice: Choice) -> tuple[float, float, float]:
        """The least and the greatest value worth trying for a cut-off, and a step between them."""
        if choice.points is None:
            return _CHANCE_STEP, 1 - _CHANCE_STEP, _CHANCE_STEP
        odds = next(each.odds for each in self.rules.decider(target).stages if choice in each.choices)
        assert odds
        even, reach = _points_at(odds, 1), _DOUBLINGS * abs(odds.doubling)
        return math.floor(min(even - reach, choice.points)), math.ceil(max(even + reach, choice.points)), 1

    def with_first_cut_off(self, target: str) -> str:
        """Adds `choose` lines to a decision between two classes, at the point where it changes now."""
        decider = self.rules.decider(target)
        classes = decider.target.classes
        stages = [each for each in decider.stages if each.traits.concludes == "points" and each.rules]
        if not (stages and classes) or stages[-1].choices:
            raise KbError("no-cut-off", "only rules that add points for classes have a cut-off to move")
        if len(classes) != 2:
            fault = "with more than two classes, write the cut-off in the text first, as in "
            raise KbError("no-cut-off", f"{fault}`{printer.print_choice(Choice(classes[-1], 0.3))}`")
        odds = stages[-1].odds
        flagged, other = classes if odds and odds.conclusion == classes[0] else reversed(classes)
        ratio = decider.cost_by_class.get(other, 1) / decider.cost_by_class.get(flagged, 1)
        first = Choice(flagged, round(ratio / (1 + ratio), 4))
        if odds:
            first = replace(first, points=round(_points_at(odds, ratio), 2))
        choices = first, Choice(other, 0)
        end = self.block(stages[-1].rules[-1].layout).stop
        return self.spliced((slice(end, end), [_INDENT + printer.print_choice(each) for each in choices]))

    def with_example(self, example: Example) -> str:
        gap = "\n" if self.rules.examples else "\n\n"
        text = "\n".join(self.lines).rstrip() + gap + printer.print_example(example) + "\n"
        _readable(text)
        return text


class StageGrid:
    """One stage of a text as cells. `inputs` names attributes that get a column even if it is empty."""

    def __init__(self, text: RuleText, number: int, inputs: Collection[str] = ()) -> None:
        self._text, rules = text, text.rules
        self.decider, self.stage = text.stages[number]
        self._targets = [each.target for each, _ in rules.shared(self.stage)]
        self._speller = speller = Speller(rules)
        spare = (words.KEEP, words.REASON)
        table = table_of(self.stage, self.decider, rules, speller.fits, spare)
        filled = sum(len(row.tests) for row in table.rows)
        width = len(table.inputs)
        is_free = not (inputs or self.stage.headings)
        if is_free and width > _FEW_INPUTS and filled < _LEAST_FILLED * width * len(self.stage.rules):
            table = table_of(self.stage, self.decider, rules, lambda *_: False, spare)
        named = [
            name
            for name in (*self.stage.headings, *inputs)
            if name not in (each.name for each in self._targets)
        ]
        added = [each for name in dict.fromkeys(named) if (each := rules.attribute_by_name.get(name))]
        columns, end = list(table.columns), 1 + len(table.inputs)
        columns[end:end] = [each for each in added if each not in columns]
        self.columns = {speller.heading(each): each for each in columns}
        self.rows = [row for row in table.rows if row.line != words.DECIDE]

    def cells(self, place: int) -> dict[str, str]:
        """The filled cells of a row, by heading."""
        return self._speller.row(self.rows[place])

    def with_cell(self, place: int, heading: str, content: str) -> str:
        if heading == words.KEEP:  # This leaves the order of the rule's tests as it is.
            line = self._rule_row(place).layout.line
            return self._text.with_pins(self._text.rules_on(line, line), keep=bool(content))
        cells = self.cells(place) | {heading: content.strip()}
        return self._with_row(self._text.block(self.rows[place].layout), cells)

    def with_copy(self, place: int | None) -> str:
        """Adds a rule below this one, as a copy without its label and comments. It may be the first rule."""
        if place is None:
            speller, has_points = self._speller, self.stage.traits.concludes == "points"
            cells = {words.POINTS: "0"} if has_points else {}
            for target in (each for each in self._targets if each.classes or not has_points):
                idle = "1" if self.stage.traits.concludes == "factor" else "0"
                cells[speller.heading(target)] = (
                    speller.class_name(target.classes[0]) if target.classes else idle
                )
            layout = (
                self.stage.headings_layout if self.stage.headings else (self.stage.odds or self.stage).layout
            )
        else:
            own = (words.RULE, words.KEEP, *words.COMMENTS)
            cells = {key: each for key, each in self.cells(place).items() if key not in own}
            layout = self._rule_row(place).layout
        end = self._text.block(layout).stop
        return self._with_row(slice(end, end), cells)

    def without(self, place: int) -> str:
        text = self._text.spliced((self._text.block(self.rows[place].layout), []))
        _readable(text)
        return text

    def with_swap(self, one: int, other: int) -> str:
        text = self._text
        if not 0 <= other < len(self.rows) or self.rows[other].line != words.RULE:
            raise KbError("no-room", "the rule is at that end of its stage already")
        first, second = (text.block(self._rule_row(each).layout) for each in (one, other))
        return text.spliced((first, text.lines[second]), (second, text.lines[first]))

    def _rule_row(self, place: int) -> TableRow:
        if self.rows[place].line != words.RULE:
            raise KbError(
                "not-a-rule", f"the `{self.rows[place].line}` line is not a rule, and stays in place"
            )
        return self.rows[place]

    def _with_row(self, block: slice, cells: Mapping[str, str]) -> str:
        """The row's statement is read in its place, and then printed in the usual way."""
        row = TextRow(Cell("", 1, 1))
        for column, (heading, content) in enumerate(cells.items(), 1):
            if content and heading in words.HEADINGS:
                row.fixed[heading] = Cell("", 2, column, content)
            elif content:
                row.named.append((Cell("", 1, column, heading), Cell("", 2, column, content)))
        try:
            pieces = RowReader(self._text.rules).statement(self._targets, row)
        except BadCell as fault:
            raise KbError("bad-cell", f"{fault.message(lambda text: f'`{text}`')}; {fault.fix}") from None
        beside = row.comments(words.COMMENT)
        layout = Layout(above=tuple(row.comments(words.ABOVE)), beside="".join(beside) if beside else None)
        lines = _commented(" ".join(piece for piece, _ in pieces), layout)
        return RuleText(self._text.spliced((block, lines))).tidied(block.start + len(lines))


def _points_at(scale: Odds, odds: float) -> float:
    return scale.points + scale.doubling * math.log2(odds / scale.odds)


def _commented(line: str, layout: Layout) -> list[str]:
    indent = _INDENT if line.startswith(_INDENT) else ""
    above = [f"{indent}#{each}" for each in layout.above]
    return [*above, line if layout.beside is None else f"{line}  #{layout.beside}"]


def _readable(text: str) -> Analysis:
    analysis = analyse(text, with_places=False)
    for problem in analysis.problems:
        raise KbError(problem.code, problem.message + (f"; {problem.fix}" if problem.fix else ""))
    return analysis


def merge_texts(original: str, mine: str, theirs: str) -> str | None:
    """Both edits of one original, line by line. None if they change the same lines differently."""
    old = original.split("\n")
    changes = set()
    for new in (mine.split("\n"), theirs.split("\n")):
        for kind, start, end, first, last in SequenceMatcher(None, old, new).get_opcodes():
            if kind != "equal":
                changes.add((start, end, tuple(new[first:last])))
    merged, done, previous = list[str](), 0, -1
    for start, end, lines in sorted(changes):
        if start < done or start == previous:
            return None
        merged += [*old[done:start], *lines]
        done, previous = end, start
    return "\n".join(merged + old[done:])


def formatted(text: str, source: str = "<text>") -> str:
    """The text as kb prints it. An export counts as formatted, and keeps its notes."""
    printed = printer.print_rules(parse_rules(text, source))
    return text if "#>" in text and without_notes(text) == printed else printed


def respaced(text: str) -> str:
    """The text with the usual indents and single spaces, which needs none of it to be right."""
    lines = text.split("\n")
    for statement in split_statements(text).statements:
        is_inside = statement.keyword in ("", "if", "always", "keep", "choose", "odds")
        for place, code in enumerate(statement.code.split("\n")):
            number, indent = statement.layout.line + place - 1, _INDENT * (3 if place else is_inside)
            words = (
                code.strip()
                if is_table_row(code)
                else _SPACES.sub(lambda found: found[1] or " ", code.strip())
            )
            lines[number] = indent + words + lines[number][len(code) :] if code else lines[number]
    return "\n".join(line.rstrip() for line in lines)
