"""The part of a call that `learn`, `compare` and `reduce` share. A new option is handled here."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from kb.base import KnowledgeBase
from kb.evaluation.labelled import NO_ROLES, RowRoles, choose_decision
from kb.files import Location
from kb.grammar.messages import KbError, Note
from kb.grammar.model import Attribute, Rule, RuleSet, exposure_of
from kb.learners.method import Monitor, Options
from kb.loading import load
from kb.record import file_name
from kb.tables.options import DEFAULTS, Data, ReadOptions
from kb.tables.training.examples import TrainingTable, read_examples
from kb.wording import all_shown, shown


def require_own_stages(rules: RuleSet) -> None:
    """Refuses to learn or fit a decision whose rules give other targets too."""
    name = rules.main.target.name
    if others := [each for stage in rules.stages for each in stage.targets if each != name]:
        raise KbError(
            "shared-stage",
            f"{shown(name)} is decided together with {all_shown(dict.fromkeys(others))}, so its rules cannot "
            "change alone. Give it a stage of its own first.",
        )


def refuse_formula_points(rules: Iterable[Rule]) -> None:
    if formula := next((rule for rule in rules if rule.is_added), None):
        raise KbError(
            "formula-points",
            f"the points of rule {shown(formula.label)} are a formula, and kb fits only points that are "
            "numbers. Write them as a ramp, such as `if kg > 0 fully at 100 then +50`.",
        )


class NoteKeeper(Monitor):
    """Keeps each note in `notes`, and passes everything to `listener`."""

    def __init__(self, listener: Monitor | None = None) -> None:
        self.listener = listener or Monitor()
        self.notes: list[Note] = []

    def note(self, text: Note) -> None:
        self.notes.append(text)
        self.listener.note(text)

    def progress(self, task: str, done: float, total: float | None = None) -> None:
        self.listener.progress(task, done, total)


class LearningRequest(NoteKeeper):
    """Checks the options, loads the rules to start from, and reads tables as they say.

    It is also the monitor of the work. The decision to learn is the main one of `options.given`.
    """

    def __init__(
        self,
        target: str | None,
        ignore: Iterable[str],
        bins: int | None,
        start: KnowledgeBase | Location | None,
        reading: ReadOptions,
        options: Options,
        listener: Monitor | None,
        roles: RowRoles = NO_ROLES,
        amount: bool = False,
        exposure: str | None = None,
    ) -> None:
        super().__init__(listener)
        options.check()
        self.target, self.bins, self.reading, self.roles = target, bins, reading, roles
        self.amount = amount
        self.ignore = [ignore] if isinstance(ignore, str) else list(ignore)
        self.start = None if start is None else load(start)
        given = self.start.rules if self.start else RuleSet()
        if given.others:
            given, self.target = choose_decision(given, target), None
            require_own_stages(given)
        refuse_formula_points(rule for rule in given.rules if rule.keep)
        self.exposure = exposure if exposure is not None or given.target is None else exposure_of(given)
        self.options = replace(options, seed=int(options.seed), given=given)

    def read(
        self,
        data: Data,
        name: str | None = None,
        every_column: bool = False,
        to_count: Sequence[Attribute] = (),
    ) -> TrainingTable:
        """Reads a table to learn from. Its notes open with `name`, if there is one."""
        given = self.options.given
        lets = {each.name: each for each in given.lets if each.name in self.ignore}
        columns = [name for name in self.ignore if name not in lets]
        table = read_examples(
            data,
            self.target,
            columns,
            given,
            self.bins,
            self.reading,
            every_column,
            amount=self.amount,
            exposure=self.exposure,
            to_count=to_count,
            **vars(self.roles),
        )
        for note in table.notes:
            self.note(note.about(name) if name else note)
        return replace(table, never_used=(*self.roles.declarations(), *table.never_used, *lets.values()))

    def settings(self) -> dict[str, Any]:
        """What was asked for, in plain values for a `Record`. Options at their defaults are left out."""
        options = self.options
        asked = {
            "ignore": self.ignore,
            "bins": self.bins and int(self.bins),
            "amount": bool(self.amount),
            "exposure": self.exposure,
            "max_rules": options.max_rules and int(options.max_rules),
            "max_conditions": options.max_conditions and int(options.max_conditions),
            "crisp": bool(options.crisp),
            "balanced": bool(options.balanced),
            "costs": options.costs,
            "from": self.start and file_name(self.start.reference),
            "reading": {
                key: each for key, each in vars(self.reading).items() if each != getattr(DEFAULTS, key)
            },
            "set": options.settings,
        }
        return {key: value for key, value in asked.items() if value} | self.roles.settings()
