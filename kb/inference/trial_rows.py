"""Makes rows from the rules' own thresholds, and runs them to find one that shows a gap or an overlap."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from itertools import cycle, islice, pairwise

import numpy as np

from kb.engine.engine import compile_tests, compile_values
from kb.engine.table import MISSING, Array, Column, Floats, Table
from kb.grammar.bands import turning_points
from kb.grammar.checks.cases import Case, Possible, Question, Row
from kb.grammar.checks.formulas import Among, Domain, Span, allows_value, domains_in, exactly
from kb.grammar.expressions import sources
from kb.grammar.graph.declared import refusals
from kb.grammar.lowering import LEAST_DEGREE, Fuzzy, Measured, Test, TextTest, Threshold, attributes_of
from kb.grammar.meaning import single_tests
from kb.grammar.model import Attribute, RuleSet
from kb.grammar.times import DAY

_POINTS_SCANNED = 48
_SECTIONS, _NARROWINGS = 16, 13  # Together they narrow an interval to the last digit of a double.
_MOST_TEXTS_JOINED = 8

_BLANK_SHARE = 0.08
_DECIMALS = (0, 1, 2, 3, 4, 6, 9)
_PLAIN = {
    "number": [1, 2, 3, 5, 10, 20, 50, 100, 1000, 10_000, 100_000, 0, 0.5, -1, -100],
    "date": [0, 3652, 10_957, 14_610, 18_262, *range(20_089, 20_096), *range(20_120, 20_454, 30), 21_915],
    "time": [hour / 24 for hour in range(24)],
}
FAR = [sign * 10.0**power for power in range(-3, 10) for sign in (1, -1)]


class TrialRows:
    """Rows are arrays of shape (inputs, rows), with NaN for a missing value and an index for a category.

    `inputs` are the attributes behind the tests and `names`, and `pools` has each one's values. `derived`
    has the other values that the tests, or the decisions behind them, speak of.
    """

    def __init__(
        self, rules: RuleSet, possible: Possible, tests: Iterable[Test], names: Iterable[str] = ()
    ) -> None:
        self.possible, self.random, self.tests = possible, np.random.default_rng(0), list(tests)
        needed = rules.behind([*attributes_of(self.tests), *names])
        self.inputs = [each for each in rules.attributes if each.name in needed]
        # The other attributes can have any allowed value, so their grounds for refusal are dropped.
        bare = (
            each if each.name in needed else Attribute(each.name, each.kind, each.categories, each.ordered)
            for each in rules.attributes
        )
        self.rules = rules = replace(rules, attributes=tuple(bare))
        upstream = (rule for each in rules.deciders if each.target.name in needed for rule in each.rules)
        self.tests += [possible.tests[rule.label] for rule in upstream]
        self._tested: dict[Hashable, set[Domain]] = defaultdict(set)
        for formula in (possible.formulas(test, graded) for test in self.tests for graded in (False, True)):
            for domain in domains_in(formula):
                self._tested[domain.subject].add(domain)
        for part in (part for test in self.tests for part in single_tests(test)):
            if isinstance(part, Fuzzy) or (isinstance(part, Threshold) and part.width):
                subject, own = possible.formulas.on_its_subject(part)
                self._tested[subject].update(Span(subject, each, each) for each in turning_points([own]))
            elif isinstance(part, Measured):
                for name, value in part.centre:
                    self._tested[name].add(exactly(name, value))
        expressions = {subject: possible.expression(subject) for subject in self._tested}
        self.derived = {subject: each for subject, each in expressions.items() if each}
        self._values = compile_values(rules, list(self.derived.values())) if self.derived else None
        self.categories = {each.name: self._texts(each) for each in self.inputs if each.kind == "category"}
        self.pools = list(map(self._pool, self.inputs))

    def edges(self, subject: Hashable) -> list[float]:
        """The thresholds on a subject as they were written, in rising order."""
        spans = [each for each in self._tested.get(subject, ()) if isinstance(each, Span)]
        ends = {end for span in spans for end in (span.low, span.high) if math.isfinite(end)}
        near = ([math.nextafter(end, side) for side in (end, -math.inf, math.inf)] for end in ends)
        return sorted({0.0 if 0 in each else min(each, key=lambda end: len(repr(end))) for each in near})

    def _texts(self, attribute: Attribute) -> tuple[str, ...]:
        """The categories to try: those that are declared or tested for, and one that is neither."""
        if self.possible.formulas.is_closed(attribute.name):
            return attribute.categories
        domains = (each for own in self._tested.values() for each in own if isinstance(each, Among))
        named = sorted({value for each in domains for value in each.values})
        tests = [
            each for each in self._tested if isinstance(each, TextTest) and each.attribute == attribute.name
        ]
        parts = [each.text for each in tests]
        few = parts[:_MOST_TEXTS_JOINED]
        joined = [start + end for start in ["x", *few] for end in [*few, "x"]]
        others = (name for each in self.inputs for name in each.categories)
        recased = (spell(part) for part in parts for spell in (str.lower, str.upper))
        texts = dict.fromkeys([*attribute.categories, *parts, *named, "other", *joined, *others, *recased])
        return tuple(
            text for text in texts if text and text == text.strip() and text not in attribute.missing
        )

    def _pool(self, attribute: Attribute) -> Floats:
        """The values that rows are drawn from."""
        if attribute.kind == "category":
            return np.arange(len(self.categories[attribute.name]), dtype=float)
        whole, edges = self.possible.domains[attribute.name], self.edges(attribute.name)
        assert isinstance(whole, Span)
        unit = 1 / 24 / 60 if attribute.kind == "time" else 1
        values = [edge + step * unit for edge in edges for step in (-1, 0, 1)]
        values += [low / 2 + high / 2 for low, high in pairwise(edges)]
        values += [each.value for each in attribute.usually if isinstance(each.value, float)]
        ends = [each for each in (attribute.lowest, attribute.highest) if each is not None]
        values += [*ends, *_PLAIN[attribute.kind]]
        if len(ends) == 2:
            values += [float(f"{each:.3g}") for each in np.linspace(ends[0], ends[1], 12)]
        pool = self.readable(np.array(values, float), attribute)
        inside = np.unique(pool[(whole.low <= pool) & (pool <= whole.high)])
        return inside if len(inside) else pool

    def cells(self, index: int) -> Floats:
        """A plain value of an input for each way in which the tests on it can come out, and a blank."""
        attribute, pool = self.inputs[index], self.pools[index]
        if attribute.kind == "category":
            domains, names = self._tested.get(attribute.name, ()), self.categories[attribute.name]
            sides = [distance_from(pool, domain, names) for domain in domains]
        else:
            pool = np.array(sorted(pool.tolist(), key=lambda value: (value < 0, len(repr(value)))))
            sides = [self.side(attribute.name, pool)]
        firsts = np.unique(np.array([np.zeros(len(pool)), *sides]), return_index=True, axis=1)[1]
        return np.append(pool[firsts], [np.nan] if self.possible.domains[attribute.name].missing else [])

    def side(self, subject: Hashable, values: Floats) -> Array:
        """A number for each value, which changes wherever a threshold on the subject is met or passed."""
        edges = self.edges(subject)
        return np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")

    def readable(self, values: Floats, attribute: Attribute) -> Floats:
        """The values as a reader could give them: times are whole seconds, and a code is missing."""
        if attribute.kind != "number":
            whole = self.possible.domains[attribute.name]
            assert isinstance(whole, Span)
            values = (
                np.clip(np.rint(values * DAY), np.ceil(whole.low * DAY), np.ceil(whole.high * DAY) - 1) / DAY
            )
        codes = [each for each in attribute.missing if not isinstance(each, str)]
        return np.where(np.isin(values, codes), np.nan, values + 0.0)

    def drawn(self, count: int, hint: Case) -> Floats:
        """Random rows. In every other one, the attributes are as the hint has them."""
        rows = np.empty((len(self.inputs), count))
        for own, attribute, pool in zip(rows, self.inputs, self.pools, strict=True):
            own[:] = self.random.choice(pool, count)
            if self.possible.domains[attribute.name].missing:
                own[self.random.random(count) < _BLANK_SHARE / math.sqrt(len(rows))] = np.nan
            if domain := hint.get(attribute.name):
                value, names = self.possible.pick(domain), self.categories.get(attribute.name, ())
                hinted = own[::2]
                stray = distance_from(hinted, domain, names) > 0
                if isinstance(value, float):
                    hinted[stray] = self.readable(np.array(value), attribute)
                elif value in names or not allows_value(domain):
                    hinted[stray] = np.nan if value is None else names.index(value)
        return rows

    def ways(self, hint: Case) -> Iterator[tuple[int, int, Floats]]:
        """Each derived number with each numeric input behind it, and the values to aim for."""
        for place, (subject, expression) in enumerate(self.derived.items()):
            if not (edges := self.edges(subject)):
                continue
            goals = [
                edges[0] - 1,
                *edges,
                *(low / 2 + high / 2 for low, high in pairwise(edges)),
                edges[-1] + 1,
            ]
            span = hint.get(subject)
            if isinstance(span, Span) and allows_value(span):
                inside = [goal for goal in goals if span.low <= goal <= span.high]
                goals += inside * (len(goals) // max(len(inside), 1))
            behind = self.rules.behind(each.name for each in sources(expression))
            for index, attribute in enumerate(self.inputs):
                if attribute.kind != "category" and attribute.name in behind:
                    yield place, index, np.array(goals)

    def solved(self, starts: Floats, place: int, index: int, goals: Floats) -> Floats:
        """Rows whose input `index` is moved to where derived value `place` meets a goal."""
        attribute, count = self.inputs[index], starts.shape[1]
        whole, aims = self.possible.domains[attribute.name], self.random.choice(goals, count)
        assert isinstance(whole, Span)

        def moved(values: Floats) -> Floats:
            rows = np.tile(starts, len(values))
            rows[index] = self.readable(values.ravel(), attribute)
            return rows

        def sides(values: Floats) -> Floats:
            found = self.derive(moved(values))[place].reshape(values.shape)
            return np.where(np.isnan(found), np.nan, found >= aims)

        pool = self.pools[index][~np.isnan(self.pools[index])]
        scan = np.clip([*self.random.permutation(pool)[:_POINTS_SCANNED], *FAR], whole.low, whole.high)
        scan = np.unique(scan)
        if len(scan) < 2:
            return starts
        found = sides(np.repeat(scan[:, None], count, axis=1))
        crossings = (abs(np.diff(found, axis=0)) == 1) * (1 + (scan[:-1, None] >= 0))
        first = (crossings + self.random.random(crossings.shape)).argmax(axis=0)
        low, high, low_side = scan[first], scan[first + 1], found[first, np.arange(count)]
        for _ in range(_NARROWINGS):
            points = np.linspace(low, high, _SECTIONS + 1)
            after = np.maximum((sides(points) != low_side).argmax(axis=0), 1)
            low, high = points[after - 1, np.arange(count)], points[after, np.arange(count)]
        rounded = [np.round(high, decimals) for decimals in _DECIMALS]
        return moved(np.array([*rounded, np.floor(low), np.ceil(high)]))

    def table(self, rows: Floats) -> Table:
        columns = (
            Column(replace(each, categories=self.categories[each.name]), np.nan_to_num(values, nan=MISSING))
            if each.kind == "category"
            else Column(each, values)
            for each, values in zip(self.inputs, rows, strict=True)
        )
        return Table(tuple(columns), rows.shape[1])

    def derive(self, rows: Floats) -> Floats:
        return self._values(self.table(rows)) if self._values else rows[:0]

    def oddness(self, row: Floats) -> tuple[int, int, float]:
        """A sort key that prefers rows with fewer blanks, fewer negative numbers and shorter values."""
        cells = zip(self.inputs, row.tolist(), strict=True)
        known = [(each, value) for each, value in cells if not math.isnan(value)]
        negative = sum(value < 0 for each, value in known if each.kind == "number")
        length = sum(
            value / 100 if each.kind == "category" else len(repr(value).strip("0.")) + (value == 0) * 2
            for each, value in known
        )
        return len(row) - len(known), negative, length

    def as_row(self, row: Floats) -> Row:
        table = self.table(row[:, None])
        found: Row = {column.name: column.value(0) for column in table.columns}
        lists = {
            each.target.name
            for each in self.rules.deciders
            for stage in each.stages
            if stage.traits.lists_classes
        }
        for subject, value in zip(self.derived, self.derive(row[:, None])[:, 0].tolist(), strict=True):
            classes = self.possible.categories(subject)
            if math.isnan(value):
                found[subject] = None
            elif subject not in lists:
                found[subject] = classes[int(value)] if classes else value
        return found


def distance_from(values: Floats, domain: Domain, categories: Iterable[str]) -> Floats:
    """How far each value is from the domain: 0 inside it, and at most 1."""
    if isinstance(domain, Among):
        codes = [code for code, name in enumerate(categories) if (name in domain.values) != domain.outside]
        away = 1.0 - np.isin(values, codes)
    elif allows_value(domain):
        gap = abs(np.clip(values, domain.low, domain.high) - values)
        away = np.where(gap > 0, 1 - 0.9 / (1 + gap), 0)
    else:
        away = np.ones(len(values))
    return np.where(np.isnan(values), float(not domain.missing), away)


# The size of the search, which trades cases that are not found against time.
_ROUNDS = 8
_ROWS_DRAWN = 2000
_FEWEST_ROWS = 50
_MOST_CELLS = 2_000_000
_ROWS_KEPT = 200
_ROWS_SOLVED = 48
_SOLVED_IN_A_ROUND = 6


class WitnessSearch(TrialRows):
    def __init__(self, rules: RuleSet, question: Question) -> None:
        tests = [test for test, _ in question.tests]
        super().__init__(rules, question.possible, tests)
        self._question = question
        self._match = compile_tests(self.rules, [*tests, *(each.test for each in refusals(self.rules))])
        size = len(self.tests) + len(self.inputs) + 1
        self._count = max(_FEWEST_ROWS, min(_ROWS_DRAWN, _MOST_CELLS // size))

    def run(self) -> Row | None:
        """The simplest row found that answers the question, if any. Rows that fit its hint come first."""
        rows, best, ways = self._drawn(), None, list(self.ways(self._question.hint))
        turns = cycle(range(len(ways)))
        for turn in range(_ROUNDS):
            unmet, distance = self._judge(rows)
            if len(hits := np.flatnonzero(unmet == 0)):
                ranks = [(bool(distance[hit]), *self.oddness(rows[:, hit])) for hit in hits[: self._count]]
                best = rows[:, hits[ranks.index(min(ranks))]]
                if turn and not min(ranks)[0]:
                    break
            order = np.lexsort((self.random.random(len(unmet)), unmet + distance))
            kept, fresh = rows[:, order[:_ROWS_KEPT]], self._drawn()
            starts = np.hstack([kept[:, : _ROWS_SOLVED // 2], fresh[:, : _ROWS_SOLVED // 2]])
            chosen = Counter(islice(turns, _SOLVED_IN_A_ROUND))
            solved = [self.solved(np.tile(starts, times), *ways[way]) for way, times in chosen.items()]
            rows = np.hstack(
                [*([] if best is None else [best[:, None]]), *solved, kept, self._varied(kept), fresh]
            )
        return None if best is None else self.as_row(self._simplified(best))

    def _drawn(self) -> Floats:
        return self.drawn(self._count, self._question.hint)

    def _varied(self, kept: Floats) -> Floats:
        """Copies of the rows, each with a value or two drawn anew."""
        rows = kept[:, self.random.integers(kept.shape[1], size=self._count)]
        changes = self.random.random(rows.shape) < 1.5 / max(len(rows), 1)
        return np.where(changes, self._drawn(), rows)

    def _judge(self, rows: Floats) -> tuple[Array, Floats]:
        """For each row, how many of the question's demands it fails, and how far it is from the hint."""
        matches, question = self._match(self.table(rows)), self._question
        count, graded = len(question.tests), np.array([each for _, each in question.tests], bool)[:, None]
        counts = np.where(graded, matches.degrees[:count] > LEAST_DEGREE, matches.holds[:count])
        unmet = (counts != question.counts).sum(axis=0) + (count + 1) * matches.holds[count:].sum(axis=0)
        distance = np.zeros(rows.shape[1])
        for subject, values in zip(self.derived, self.derive(rows), strict=True):
            if domain := question.hint.get(subject):
                distance += distance_from(values, domain, self.possible.categories(subject))
        return unmet, distance

    def _simplified(self, row: Floats) -> Floats:
        """The row with plainer values, one input at a time, as long as it still shows the same."""
        for index, pool in enumerate(self.pools if len(self.pools) <= _ROWS_KEPT else ()):
            rows = np.repeat(row[:, None], len(pool) + 1, axis=1)
            rows[index, 1:] = pool
            unmet, distance = self._judge(rows)
            row = min(rows.T[(unmet == 0) & (distance <= distance[0])], key=self.oddness)
        return row
