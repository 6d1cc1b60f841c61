"""Explanations and reasons for many rows: the main decision, then the decisions and values behind it."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import pairwise
from weakref import WeakKeyDictionary

import numpy as np

from kb.engine.engine import REFUSED, Decisions, Engine
from kb.engine.table import Array, Table
from kb.explain.evidence import Examiner
from kb.explain.narration import Narration, Said
from kb.explain.reasons import CardEntries, StageReasons, ranked_reasons
from kb.explain.results import refusal_causes, spelled_result, title_of
from kb.explain.values import CompiledFormulas, Values, repeated, spell, texts
from kb.grammar.graph.declared import graded_columns
from kb.grammar.graph.order import in_order
from kb.grammar.model import RuleSet, endings_of

_CELLS_PER_SLICE = 4_000_000
_MOST_ROWS, _FEWEST_ROWS = 8_192, 64


class Explainer:
    """All that is compiled to explain one rule file. `examiners` has the main decision's first.

    `slice_rows` is how many rows to explain at once, so that memory stays small.
    """

    def __init__(self, engine: Engine) -> None:
        self.rules = rules = engine.rules
        *others, main = (each.target.name for each in rules.deciders)
        behind = [name for name in in_order(rules.uses) if name in others] if others else []
        self.examiners = [Examiner(engine, name) for name in (main, *reversed(behind))]
        self.shared = list(_shared_stages(rules))
        self.formulas = CompiledFormulas(rules)
        width = sum(each.width for each in self.examiners) + len(self.formulas.expressions)
        self.slice_rows = min(max(_CELLS_PER_SLICE // (width or 1), _FEWEST_ROWS), _MOST_ROWS)

    @cached_property
    def stood_in(self) -> set[str]:
        """The attributes whose typical values stand in for a blank in some rule."""
        rules = self.rules
        stages = (stage for each in rules.deciders for stage in each.stages if stage.traits.graded)
        conditions = (rule.condition for stage in stages for rule in stage.rules)
        names = {name for condition in conditions for name in graded_columns(condition, rules)}
        return {name for name in names if rules.attribute_by_name[name].usually}


def _shared_stages(rules: RuleSet) -> Iterator[dict[str, int]]:
    """For each stage and `otherwise` line with several results, its number in each target's decision."""
    for shared in rules.written_stages if rules.others else ():
        if len(shared) > 1:
            yield {each.target.name: list(map(id, each.stages)).index(id(stage)) for each, stage in shared}
            if endings_of(shared):
                yield {each.target.name: len(each.stages) for each, _ in shared}


_EXPLAINERS: WeakKeyDictionary[Engine, Explainer] = WeakKeyDictionary()


def explainer_of(engine: Engine) -> Explainer:
    """Made once for each engine, since it compiles every test."""
    if engine not in _EXPLAINERS:
        _EXPLAINERS[engine] = Explainer(engine)
    return _EXPLAINERS[engine]


class Explanations:
    """Words the engine's `decisions` for `table`, which has at most `explainer.slice_rows` rows."""

    def __init__(self, explainer: Explainer, table: Table, decisions: Decisions) -> None:
        self._explainer, self._table, self._decisions = explainer, table, decisions
        self._accepted = np.flatnonzero(decisions.rule != REFUSED)
        self.values = Values(explainer.formulas, table, decisions)
        self.main = Narration(explainer.examiners[0], self.values, decisions)
        for numbers in explainer.shared:
            self._share(numbers)

    def _share(self, numbers: Mapping[str, int]) -> None:
        """Tells the decisions of one stage about each other."""
        speakers = {each.examiner.name: each for each in (self.main, *self.others)}
        sharers = {name: (speakers[name], number) for name, number in numbers.items()}
        in_turn = [sharers[name] for name in speakers if name in sharers]
        for turn, (narration, number) in enumerate(in_turn):
            narration.sharers[number], narration.told_before[number] = list(sharers.values()), in_turn[:turn]

    @cached_property
    def others(self) -> list[Narration]:
        """The other decisions, each before those that it uses."""
        decided = self._decisions.others
        return [Narration(each, self.values, decided[each.name]) for each in self._explainer.examiners[1:]]

    def texts(self, separator: str = " ") -> list[str | None]:
        """Each row's explanation. If the separator ends a line, those of other decisions are indented."""
        found: list[Said] = []

        def add(rows: Array, said: Array, indent: str = "") -> None:
            found.append((rows, indent + said if indent else said))

        refused = np.flatnonzero(self._decisions.rule == REFUSED)
        add(refused, texts(refusal_causes(self._explainer.rules, self._table, refused)), "Refused: ")
        for said in self.main.sentences():
            add(*said)
        for narration in self.others:
            own = list(narration.sentences())
            add(*self.heading(narration, np.unique(np.concatenate([rows for rows, _ in own]))))
            for said in own:
                add(*said, "    " if separator.endswith("\n") else "")
        for said in (*self.lets(), self.closing()):
            add(*said)
        rows, every = map(np.concatenate, zip(*found, strict=True))
        sentences = every[np.argsort(rows, kind="stable")].tolist()
        ends = np.bincount(rows, minlength=self._table.row_count).cumsum().tolist()
        return [f".{separator}".join(sentences[start:end]) + "." for start, end in pairwise([0, *ends])]

    def reasons(self, count: int) -> list[list[str | None]]:
        """A column for each of the first `count` reasons, with None where a row has no more."""
        reasons = np.full((count, self._table.row_count), None, object)
        for narration, account, entries, places in self.ranked_reasons(count) if count else ():
            suffix = "" if narration is self.main else f" for {narration.examiner.name}"
            if isinstance(entries, CardEntries):
                reasons[places, entries.rows] = texts([each.text for each in entries.reasons])
            else:
                reasons[places, entries.rows] = narration.lines(account, entries, suffix)
        return [column.tolist() for column in reasons]

    def ranked_reasons(self, count: int) -> Iterator[StageReasons]:
        names = self._explainer.rules.behind([self.main.examiner.name])
        linked = [each for each in reversed(self.others) if each.examiner.name in names]
        return ranked_reasons({each.examiner.name: each for each in (*linked, self.main)}, count)

    def heading(self, narration: Narration, rows: Array) -> Said:
        """What another target got in those of the rows that were not refused: `Decision band = high`."""
        target, rows = narration.target, np.intersect1d(rows, self._accepted)
        column, title = self.values.table[target.name], title_of(target)
        said, known = repeated(f"Decision {title} gives nothing", len(rows)), column.known()[rows]
        results = (
            self.values.spelled(target.name)[rows[known]]
            if column.is_category
            else spell(column.values[rows[known]], lambda amount: spelled_result(amount, target))
        )
        said[known] = f"Decision {title} = " + results
        return rows, said

    def lets(self) -> Iterator[Said]:
        for let in self._explainer.formulas.lets:
            yield self._accepted, self.values.let(let, self._accepted)

    def closing(self) -> Said:
        """The rows that lack values which the rules use, and which those are."""
        said = repeated("", self._table.row_count)
        for name in (each.name for each in self._explainer.rules.used_attributes):
            lacking = ~self._table[name].known() & (self._decisions.rule != REFUSED)
            said[lacking] += f", {self.values.title(name)}"
            if name in self._explainer.stood_in:
                said[lacking] += " (typical values stand in)"
        rows = np.flatnonzero(said != "")
        return rows, texts([f"Missing: {names[2:]}" for names in said[rows]])
