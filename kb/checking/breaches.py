"""Looks for two rows that breach a direction, by running the rules along lines on which one input varies.

If the rules read the attributes only through crisp tests, a value from each side of each test stands for
all the others, so a small enough grid settles the question. Otherwise lines are drawn at random, and looked
at ever more closely wherever something changes along them.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from kb.engine.assembler import assemble
from kb.engine.engine import compile_values, evaluate
from kb.engine.table import Array, Column, Floats, Table
from kb.grammar.checks.cases import Case
from kb.grammar.checks.directions import Breach, Suspicion
from kb.grammar.checks.formulas import Span
from kb.grammar.expressions import Constant, Name, sources
from kb.grammar.graph.decisions import lower_rules
from kb.grammar.graph.nodes import Operand
from kb.grammar.lowering import Fuzzy, Member, Missing, Test, Threshold, attributes_of, is_crisp
from kb.grammar.meaning import single_tests
from kb.grammar.model import DECIMALS, Attribute, Decider, Otherwise, Rule, RuleSet, Stage, Statement
from kb.grammar.words import print_number, quote
from kb.inference.trial_rows import FAR, TrialRows, distance_from

_LEAST_FALL_OF_A_CHANCE = 0.005  # One that falls by less may do so only because the points are rounded.


class Gauges:
    """The gauges are the amount, or the worst and the best class given, and then the chances.

    Each `score` stage has a gauge for the chance of each class or a better one. A gauge is NaN in the rows
    that it does not speak of. `needed` names the columns that the decision rests on.
    """

    def __init__(self, rules: RuleSet, decider: Decider, column: Attribute, needed: Collection[str]) -> None:
        self._rules, self._decider, target = rules, decider, decider.target
        self._sense = column.direction(target) * (1 if column.better == "higher" else -1)
        lowered = lower_rules(rules, [target.name])
        graph, outcome = lowered.graph, lowered.outcomes[target.name]
        stages = zip(decider.stages, outcome.stages, strict=True)
        self._scoring = [
            (number, result)
            for number, (stage, result) in enumerate(stages)
            if target.classes and stage.traits.concludes == "points"
        ]
        self._listed = [conclusion for conclusion, _ in outcome.listed]
        codes = [outcome.decision, outcome.stage, outcome.rule, *(rows for _, rows in outcome.listed)]
        numbers: list[Operand] = [] if outcome.amount is None else [outcome.amount]
        numbers += outcome.scores if self._scoring else ()
        numbers += (graph.choose(each.refers, each.scores[0], np.nan) for _, each in self._scoring)
        inputs = [each for each in rules.attributes if each.name in needed]
        self._program = assemble(graph, inputs, codes, numbers)
        self._results = 2 if self._listed else 1
        self.width = len(codes) + len(numbers) + len(self._scoring) * len(target.classes)

    def is_result(self, gauge: int) -> bool:
        return gauge < self._results

    def least_fall(self, gauge: int) -> float:
        """As a share of the reading, or of 1 if that is more."""
        return 10.0**-DECIMALS if self.is_result(gauge) else _LEAST_FALL_OF_A_CHANCE

    def read(self, table: Table) -> tuple[list[Floats], Floats]:
        """Each gauge's readings, and codes that say which class, stage and rules each row got."""
        (codes, numbers), _ = self._program.run(table)
        if not self._decider.target.classes:
            return [numbers[0] * self._sense], codes
        given = [np.where(codes[0] >= 0, codes[0] * self._sense, np.nan)]
        given += (
            np.where(*each, np.nan)
            for each in zip(codes[3:], np.multiply(self._listed, self._sense), strict=True)
        )
        readings = [np.fmin.reduce(given), np.fmax.reduce(given)][: self._results]
        scores, own_scores = np.split(numbers, [len(numbers) - len(self._scoring)])
        at_least = np.cumsum(scores[:: -self._sense], axis=0)[:-1]
        for (number, _), own in zip(self._scoring, own_scores, strict=True):
            is_reached = (codes[1] >= number) | (codes[1] < 0)
            readings += list(np.where(is_reached & (own == scores[0]), at_least, np.nan))
        return readings, codes

    def explain(self, pair: Table, gauge: int, tests: Mapping[str, Test]) -> tuple[Statement, str]:
        """For two rows between which a gauge falls, the line that does most to cause that, and the effect."""
        (readings, codes), target = self.read(pair), self._decider.target
        (high, low), name = readings[gauge].tolist(), quote(target.name)
        if self.is_result(gauge):
            number, middle = int(codes[1].min()), (high + low) / 2
            if not target.classes:
                stages = self._decider.stages[number:] if codes[1, 0] == codes[1, 1] else ()
                subject = "the total" if stages and stages[0].traits.concludes == "points" else name
                start, end = (print_number(float(f"{each:.{DECIMALS + 1}g}")) for each in (high, low))
                effect = f"{subject} falls from {start} to {end}"
            else:
                effect = f"{name} goes from {self._spelled(codes[:, 0])} to {self._spelled(codes[:, 1])}"
        else:
            place, rank = divmod(gauge - self._results, len(target.classes) - 1)
            number, level = self._scoring[place][0], target.classes[:: -self._sense][rank]
            middle = target.classes.index(level) * self._sense - 0.5
            subject = quote(level) + (" or better" if rank else "")
            effect = f"the chance of {subject} falls from {high:.1%} to {low:.1%}"
        return self._culprit(pair, number, codes[2].tolist(), middle, tests), effect

    def _spelled(self, codes: Floats) -> str:
        listed = [place for place, is_listed in zip(self._listed, codes[3:], strict=True) if is_listed]
        return quote("; ".join(self._decider.target.classes[place] for place in listed or [codes[0]]))

    def _culprit(
        self, pair: Table, number: int, deciding: list[int], middle: float, tests: Mapping[str, Test]
    ) -> Statement:
        """`number` is the first stage that takes one of the rows. The classes above `middle` lose ground."""
        decider = self._decider
        if number == len(decider.stages):
            assert decider.otherwise
            return decider.otherwise
        stage = decider.stages[number]
        if stage.traits.in_order:
            return decider.rules[min(each for each in deciding if each >= 0)]
        matches = evaluate(self._rules, [tests[rule.label] for rule in stage.rules], pair)
        changes = np.diff(matches.degrees if stage.traits.graded else matches.holds.astype(float))[:, 0]
        if any(rule.amount for rule in stage.rules):
            values = compile_values(
                self._rules, [each.amount or Constant(each.points or 0) for each in stage.rules]
            )
            with np.errstate(all="ignore"):
                if stage.traits.concludes == "factor":
                    gains = np.diff(np.log(values(pair) ** matches.degrees))
                else:
                    gains = np.diff(np.where(matches.degrees > 0, values(pair) * matches.degrees, 0))
            return stage.rules[int(np.nan_to_num(gains[:, 0] * self._sense).argmin())]

        def pull(rule: Rule) -> float:
            if rule.bound:
                return self._sense * (1 if rule.bound == "at least" else -1)
            side = (
                decider.target.classes.index(rule.conclusion) * self._sense - middle if rule.conclusion else 1
            )
            return side * (1 if rule.points is None else rule.points)

        gains = changes * list(map(pull, stage.rules))
        return stage.rules[int(np.lexsort((gains, changes == 0))[0])]


# The size of the search, which trades breaches that are not found against time.
_CELLS_IN_A_BATCH = 1_500_000
_MOST_WORK = 300_000_000  # In rows × tests, for a whole grid.
_MOST_LINES = 2_000
_LINES_SOLVED, _WAYS_SOLVED = 64, 8
_SECTIONS, _CLOSER_LOOKS = 16, 9
_PAIRS_COMPARED = 200


class _Fall(NamedTuple):
    """Two rows, as an array of (inputs, 2), that differ in one input and between which a gauge falls."""

    gauge: int
    varied: int
    rows: Floats


class BreachSearch(TrialRows):
    """Lines are arrays of shape (inputs, lines, points)."""

    def __init__(self, rules: RuleSet, suspicion: Suspicion) -> None:
        self._column, decider, self._hints, possible = suspicion
        name, column = decider.target.name, self._column
        super().__init__(rules, possible, [], [name, *rules.uses[name]])
        self._needed = rules.behind([name, *rules.uses[name]])
        behind = rules.behind([column.name])
        self._varied = [index for index, each in enumerate(self.inputs) if each.name in behind]
        self._let = compile_values(self.rules, [Name(column.name)]) if column.formula else None
        rules = self.rules
        if column.formula:  # The `let` is read as a column, so that it can also be moved on its own.
            lets = tuple(each for each in rules.lets if each.name != column.name)
            rules = replace(rules, attributes=(*rules.attributes, replace(column, formula=None)), lets=lets)
        self._gauges = Gauges(rules, decider, column, {*self._needed, column.name})
        self._cells = [self.cells(index) for index in range(len(self.inputs))]
        self._batch = _CELLS_IN_A_BATCH // (len(self.inputs) + len(self.derived) + self._gauges.width)

    def run(self) -> Breach | Literal["sound", "unknown"]:
        """A change of the result is sought first. Failing that, a fall of its chances will do."""
        size = sum(len(self._points(index)) * self._grid_size(index) for index in self._varied)
        is_affordable = size * (len(self.tests) + len(self.inputs) + self._gauges.width) <= _MOST_WORK
        is_whole = is_affordable and self._reads_only_cells()
        best: _Fall | None = None
        for fall in self._falls(is_whole):
            best = best if best and not self._gauges.is_result(fall.gauge) else fall
            if self._gauges.is_result(best.gauge):
                break
        if best is None:
            return "sound" if is_whole else "unknown"
        return self._breach(self._simplified(best))

    def _reads_only_cells(self) -> bool:
        """Whether no attribute is used in arithmetic, in a degree, or in a test that has no thresholds."""
        rules = self.rules
        blurred = {name for let in rules.lets if let.name in self._needed for name in rules.uses[let.name]}
        for decider in (each for each in rules.deciders if each.target.name in self._needed):
            for line in (*decider.rules, decider.otherwise):
                if isinstance(line, Rule | Otherwise) and line.amount:
                    blurred.update(source.name for source in sources(line.amount))
            for stage in decider.stages:
                tests = (
                    part for rule in stage.rules for part in single_tests(self.possible.tests[rule.label])
                )
                blurred.update(attributes_of(each for each in tests if not self._is_sharp(each, stage)))
        return not self._let and blurred.isdisjoint(each.name for each in self.inputs)

    def _is_sharp(self, test: Test, stage: Stage) -> bool:
        is_plain = isinstance(test, Threshold | Fuzzy | Member | Missing)
        is_on_columns = all(isinstance(subject, str) for subject in self.possible.subjects(test))
        return is_plain and is_on_columns and (is_crisp(test) or not stage.traits.graded)

    def _points(self, index: int) -> Floats:
        """The values that a line along this input starts with."""
        attribute = self.inputs[index]
        return self.pools[index][: len(attribute.categories)] if attribute.ordered else self.pools[index]

    def _grid_size(self, index: int) -> int:
        return math.prod(len(cells) for other, cells in enumerate(self._cells) if other != index)

    def _falls(self, is_whole: bool) -> Iterator[_Fall]:
        for index in self._varied:
            values = self._points(index)
            count, size = max(self._batch // len(values), 1), self._grid_size(index)
            if is_whole:
                for start in range(0, size, count):
                    rows = self._grid(index, start, min(start + count, size))
                    yield from self._falls_on(self._lines(rows, index, values), index, looks=0)
                continue
            count = min(count, _MOST_LINES)
            rows = self._grid(index, 0, size) if size <= count else self._hinted(count, self._cells)
            yield from self._falls_on(self._lines(rows, index, values), index, _CLOSER_LOOKS)
            if isinstance(whole := self.possible.domains[self.inputs[index].name], Span):
                values = np.union1d(values, np.clip(FAR, whole.low, whole.high))
            for rows in self._further_rows(index, count):
                yield from self._falls_on(self._lines(rows, index, values), index, _CLOSER_LOOKS)

    def _grid(self, index: int, start: int, stop: int) -> Floats:
        rows, numbers = np.zeros((len(self.inputs), stop - start)), np.arange(start, stop)
        for other, cells in enumerate(self._cells):
            if other != index:
                numbers, places = np.divmod(numbers, len(cells))
                rows[other] = cells[places]
        return rows

    def _hinted(self, count: int, choices: list[Floats]) -> Floats:
        """Random rows of these values, shared out among the hints. One share follows no hint."""
        hints: list[Case] = [*self._hints, *({} for _ in self._hints)]
        rows = np.empty((len(self.inputs), count))
        for place, hint in enumerate(hints):
            for own, attribute, values in zip(
                rows[:, place :: len(hints)], self.inputs, choices, strict=True
            ):
                if domain := hint.get(attribute.name):
                    fits = distance_from(values, domain, self.categories.get(attribute.name, ())) == 0
                    values = values[fits] if fits.any() else values
                own[:] = self.random.choice(values, len(own))
        return rows

    def _further_rows(self, index: int, count: int) -> Iterator[Floats]:
        """Rows with more values than one a cell, and rows in which derived values are at their thresholds."""
        choices = [np.append(cells, pool) for cells, pool in zip(self._cells, self.pools, strict=True)]
        yield self._hinted(count, choices)
        for other, attribute in enumerate(self.inputs):
            if attribute.kind != "category" and len(pool := self.pools[other]) > 1:
                between = _sections(pool[:-1], pool[1:]).ravel()
                choices[other] = np.append(
                    np.tile(self._cells[other], _SECTIONS), self.readable(between, attribute)
                )
        yield self._hinted(count, choices)
        ways = (way for way in self.ways(self._hints[0]) if way[1] != index)
        for way in islice(ways, _WAYS_SOLVED):
            yield self.solved(self._hinted(_LINES_SOLVED, choices), *way)[:, -count:]

    def _lines(self, rows: Floats, index: int, values: Floats) -> Floats:
        """`values` are the same for all the rows, or are a list for each."""
        lines = np.repeat(rows[:, :, None], values.shape[-1], axis=2)
        attribute = self.inputs[index]
        lines[index] = values if attribute.kind == "category" else self.readable(values, attribute)
        return lines

    def _with_column(self, rows: Floats, index: int) -> tuple[Table, Floats]:
        """The rows as a table, and the values of the column that has the direction."""
        table = self.table(rows)
        if not self._let:
            return table, rows[index]
        (values,) = self._let(table)
        return Table((*table.columns, Column(self._column, values)), table.row_count), values

    def _falls_on(self, lines: Floats, index: int, looks: int) -> Iterator[_Fall]:
        for look in range(looks + 1):
            shape, rows = lines.shape[1:], lines.reshape(len(lines), -1)
            table, values = self._with_column(rows, index)
            readings, causes = self._gauges.read(table)
            merit = (values if self._column.better == "higher" else -values).reshape(shape)
            for gauge, reading in enumerate(readings):
                pairs = rows[:, _falling_pairs(merit, reading.reshape(shape), self._gauges.least_fall(gauge))]
                pairs = pairs[:, : _PAIRS_COMPARED * _SECTIONS]
                if pairs.size and (pairs := pairs[:, self._do_fall(pairs, gauge, index)]).size:
                    some = pairs[:, :: -(-pairs.shape[1] // _PAIRS_COMPARED)].swapaxes(0, 1)
                    yield _Fall(gauge, index, min(some, key=self._pair_oddness))
                    break
            if look == looks or self.inputs[index].kind == "category":
                return
            derived = zip(self.derived, self.derive(rows), strict=True)
            marks = [
                *causes,
                self.side(self.inputs[index].name, rows[index]),
                *(self.side(*each) for each in derived),
            ]
            changes = np.diff(np.reshape(marks, (-1, *shape))).any(axis=0)
            # The first closer look also takes in stretches where nothing is seen to change.
            places = np.flatnonzero((changes | (look == 0)) & (np.diff(lines[index]) > 0))
            ranks = self.random.random(len(places)) - changes.ravel()[places] / 2
            line, point = np.unravel_index(
                places[np.argsort(ranks)][: self._batch // _SECTIONS // 2], changes.shape
            )
            if not len(line):
                return
            between = _sections(lines[index, line, point], lines[index, line, point + 1])
            lines = self._lines(lines[:, line, 0], index, between)

    def _do_fall(self, pairs: Floats, gauge: int, index: int) -> Array:
        """Which of the pairs, of shape (inputs, pairs, 2), show the breach. A `let` must also do so alone."""
        (first, start), (second, end) = (self._with_column(pairs[:, :, row], index) for row in (0, 1))
        others = (
            [second, Table((*first.columns[:-1], second.columns[-1]), first.row_count)]
            if self._let
            else [second]
        )
        before, least = self._gauges.read(first)[0][gauge], self._gauges.least_fall(gauge)
        falls = [_is_fall(before, self._gauges.read(each)[0][gauge], least) for each in others]
        shown: Array = np.all(
            [*falls, end > start if self._column.better == "higher" else end < start], axis=0
        )
        return shown

    def _pair_oddness(self, rows: Floats) -> tuple[float, ...]:
        """As `oddness`, and then the smaller numbers first."""
        return (*map(sum, zip(*map(self.oddness, rows.T), strict=True)), np.nansum(abs(rows)))

    def _simplified(self, fall: _Fall) -> _Fall:
        """The same fall with plainer values for the other inputs, one at a time."""
        rows = fall.rows
        for other, pool in enumerate(self.pools if len(self.pools) <= _PAIRS_COMPARED else ()):
            if other != fall.varied:
                pairs = np.repeat(rows[:, None], len(pool) + 1, axis=1)
                pairs[other, 1:] = pool[:, None]
                fits = pairs[:, self._do_fall(pairs, fall.gauge, fall.varied)]
                rows = min(fits.swapaxes(0, 1), key=self._pair_oddness)
        return fall._replace(rows=rows)

    def _breach(self, fall: _Fall) -> Breach:
        table, _ = self._with_column(fall.rows, fall.varied)
        moved = [table.columns[fall.varied], *table.columns[len(self.inputs) :]]
        moves = [(each.attribute, each.value(0) or 0.0, each.value(1) or 0.0) for each in moved]
        others = (each for each in table.columns if each not in moved)
        line, effect = self._gauges.explain(table, fall.gauge, self.possible.tests)
        return Breach(line, moves, {each.name: each.value(0) for each in others}, effect)


def _is_fall(before: Floats, after: Floats, least: float) -> Array:
    falls: Array = before - after > least * np.maximum(abs(before), 1)
    return falls


def _falling_pairs(merit: Floats, readings: Floats, least: float) -> Array:
    """For each line on which the reading falls as merit rises, the flat places of two points that show it."""
    readings = np.where(np.isnan(merit), np.nan, readings)
    order = np.lexsort((readings, merit))
    readings = np.take_along_axis(readings, order, axis=1)
    peaks = np.fmax.accumulate(readings, axis=1)
    falls = _is_fall(peaks, readings, least)
    lines = np.flatnonzero(falls.any(axis=1))
    ends, points = falls[lines].argmax(axis=1), np.arange(readings.shape[1])
    is_peak = (readings[lines] == peaks[lines, ends][:, None]) & (points < ends[:, None])
    starts = (is_peak * points).argmax(axis=1)
    pairs: Array = np.stack([order[lines, starts], order[lines, ends]], axis=1) + lines[:, None] * len(points)
    return pairs


def _sections(lows: Floats, highs: Floats) -> Floats:
    """For each interval, its ends and short decimals that are spread between them."""
    points = np.linspace(lows, highs, _SECTIONS + 1, axis=1)
    decimals = np.clip(-np.floor(np.log10((highs - lows) / _SECTIONS + 1e-22)), -22, 22)[:, None]
    up, down = 10.0 ** np.maximum(decimals, 0), 10.0 ** np.maximum(-decimals, 0)
    points[:, 1:-1] = np.clip(np.rint(points * up / down) * down / up, lows[:, None], highs[:, None])[:, 1:-1]
    return points
