"""A knowledge base: rules, what is known about them, and everything that they can do."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from kb.editing import record_after_edit
from kb.grammar.messages import KbError, Note, Phrase, option
from kb.grammar.model import Reduct, RuleSet, Target
from kb.grammar.parser import parse_rules
from kb.grammar.printer import print_rules
from kb.grammar.problems import Problem, RuleError
from kb.inference.errors import find_errors
from kb.record import Record
from kb.tables.options import DEFAULTS, Data, ReadOptions
from kb.wording import all_shown, counted, shown

if TYPE_CHECKING:
    import pandas

    from kb.card import Card
    from kb.engine.engine import Engine
    from kb.engine.table import Array
    from kb.evaluation.evaluate import Evaluation
    from kb.evaluation.worth import Worth
    from kb.inference.batches import Inference
    from kb.inference.case import Decision


@dataclass(frozen=True, repr=False)
class KnowledgeBase:
    """A set of rules with its record. It is immutable, and equal to another when the rules are.

    `version` is None unless it came from a store. `path` is the rule file or store that it was read from, and
    `written` is the text that it was parsed from, unless that is a store's. `notes` come from learning.
    """

    rules: RuleSet
    name: str | None = field(default=None, compare=False)
    version: int | None = field(default=None, compare=False)
    record: Record = field(default_factory=Record, compare=False)
    path: Path | None = field(default=None, compare=False)
    notes: tuple[Note, ...] = field(default=(), compare=False)
    written: str | None = field(default=None, compare=False)

    @cached_property
    def text(self) -> str:
        return print_rules(self.rules)

    @cached_property
    def engine(self) -> Engine:
        from kb.engine.engine import Engine

        _ = self.target  # Refuses a file of declarations alone.
        self.require_no_errors()
        return Engine(self.rules)

    @property
    def target(self) -> Target:
        if self.rules.target is None:
            raise KbError("no-target", f"{self.reference} has no `target` line, so it cannot decide anything")
        return self.rules.target

    @property
    def reduct(self) -> Reduct:
        if self.rules.reduct is None:
            learning = Phrase("`kb.learn`", "`kb learn`") + " with " + option("method", "hypergraph")
            learning += " or " + option("method", "dominance")
            reducing = Phrase("`kb.reduce`", f"`kb reduce {option('save', 'FILE.rules').command_line}`")
            listing = Phrase("`rules.used_attributes`", "`kb show attributes`")
            advice = (
                learning + ", and " + reducing + ", store one. " + listing + " lists what these rules use."
            )
            raise KbError("no-reduct", f"{self.reference} has no reduct. " + advice)
        return self.rules.reduct

    @property
    def reference(self) -> str:
        """What a person calls it: `penguins@2`, or the path of its rule file."""
        if self.version is not None:
            return f"{self.name}@{self.version}"
        return str(self.path or self.name or "this knowledge base")

    @property
    def classes(self) -> tuple[str, ...]:
        return self.rules.classes

    @property
    def rule_count(self) -> int:
        return self.rules.rule_count

    @property
    def condition_count(self) -> int:
        return self.rules.condition_count

    @property
    def size(self) -> str:
        return f"{counted(self.rule_count, 'rule')}, {counted(self.condition_count, 'condition')}"

    @property
    def ranges(self) -> Mapping[str, tuple[float, float]] | None:
        """The least and greatest of each number and date in the training table, if that is known."""
        return self.record.training.ranges if self.record.training else None

    def predict(self, data: Data, options: ReadOptions = DEFAULTS) -> Array:
        """Each row's class, or None where no rule decides; or, for a numeric target, its amount or NaN.

        A refused row gets no decision either, and causes a warning.
        """
        from kb.inference.prediction import predict

        return predict(self.engine, data, options)

    def infer(self, data: Data, **options: Any) -> Inference:
        """Each row's decision, confidence and rule, and the result of each other target.

        The options are keep, keep_all, scores, explain, reasons, strict and options. `data` may also be a
        pattern, a folder or a list of paths, and the result then has a `file` column.
        """
        from kb.inference.batches import Request, infer

        return infer(self.engine, data, Request(**options))

    def decide(self, case: Mapping[str, object]) -> Decision:
        """Decides one case, given as a mapping from attribute to value. A refused case raises KbError."""
        return self._decide(self.engine, case)

    @cached_property
    def _decide(self) -> Callable[[Engine, Mapping[str, object]], Decision]:
        # An import statement would take a good share of the time that one case needs.
        from kb.inference.case import decide

        return decide

    def require_no_errors(self, source: str | None = None) -> None:
        """Raises a `RuleError` if rules of a `unique` stage overlap, or an `example` line fails.

        A stored version is exempt, so that a stricter check never stops rules that are in use. `source` names
        the text in the error.
        """
        if self.version is None and self._errors:
            source = source or (self.reference if self.path or self.name else "<text>")
            raise RuleError(self._errors, self.written or self.text, source)

    @cached_property
    def _errors(self) -> list[Problem]:
        errors = find_errors(self.rules)
        if errors and self.written is None:  # The lines must be those of the text that the error quotes.
            return find_errors(parse_rules(self.text)) or errors
        return errors

    def evaluate(
        self,
        data: Data,
        *,
        costs: Mapping[Any, float] | None = None,
        options: ReadOptions = DEFAULTS,
        **keywords: Any,
    ) -> Evaluation:
        """Measures the rules on rows whose class is known. Other keywords include `weight` and `by`."""
        from kb.evaluation.evaluate import evaluate

        return evaluate(self.engine, self.record, data, costs, options, **keywords)

    def worth(self, data: Data, **keywords: Any) -> Worth:
        """What each rule does on a table. The keywords are costs, options, target, weight, time and value."""
        from kb.evaluation.worth import worth

        return worth(self.engine.rules, self.record, data, **keywords)

    @overload
    def export(self, format: Literal["xlsx"]) -> bytes: ...  # type: ignore[overload-overlap]

    @overload
    def export(
        self,
        format: str = ...,
        *,
        dialect: str = ...,
        table: str = ...,
        scores: bool = ...,
        reasons: int = ...,
    ) -> str: ...

    def export(
        self,
        format: str = "rules",
        *,
        dialect: str = "sqlite",
        table: str = "data",
        scores: bool = False,
        reasons: int = 0,
    ) -> str | bytes:
        """The rules as `rules`, `json`, `sql`, `python`, `javascript`, `pmml` or `dmn` text, or `xlsx` bytes.

        `rules` is the text, with statistics in `#>` notes. The keywords are for `sql`.
        """
        from kb.exchange.formats import FORMATS, writers
        from kb.grammar.model import labels_of

        if format not in writers():
            raise KbError(
                "unknown-format", f"no export format `{format}`. The formats: {', '.join(writers())}."
            )
        self.require_no_errors()
        offered: dict[str, object] = {"statistics": self.record.statistics, "labels_of": labels_of}
        offered |= {"dialect": dialect, "table": table, "scores": scores, "reasons": reasons}
        return writers()[format](self.rules, **{key: offered[key] for key in FORMATS[format].options})

    def only(self, target: str | None = None) -> KnowledgeBase:
        """The main or the named decision and those it uses, with the record if that is about it."""
        names = [each.target.name for each in self.rules.deciders]
        if target is not None and target not in names:
            fault = f" names {shown(target)}, but {self.reference} decides only {all_shown(names)}"
            raise KbError("unknown-target", option("target") + fault)
        if not self.rules.others:
            return self
        return replace(self, rules=self.rules.only(target), record=self.record.about(self.rules, target))

    def edited(self, changed: str | RuleSet, source: str = "<text>") -> KnowledgeBase:
        """The knowledge base after a hand edit. It keeps the measurements that the edit leaves true."""
        rules = parse_rules(changed, source) if isinstance(changed, str) else changed
        return KnowledgeBase(rules, self.name, record=record_after_edit(self.record, self.rules, rules))

    def rule_rows(self) -> list[dict[str, Any]]:
        """One dict for each rule, with rule, stage, condition, conclusion, conditions, rows and precision."""
        from kb.listing.records import rule_rows

        return rule_rows(self.rules, self.record.statistics)

    def card(self) -> Card:
        """The rules as a points card, with its bands and totals. Raises KbError if they are no card."""
        from kb.card import read_card

        return read_card(self.rules, self.record.statistics)

    def to_frame(self) -> pandas.DataFrame:
        """`rule_rows` as a pandas frame."""
        import pandas

        from kb.listing.records import RULE_COLUMNS

        return pandas.DataFrame(self.rule_rows(), columns=RULE_COLUMNS)

    def _repr_html_(self) -> str:
        from kb.listing.notebook import html_table

        caption = f"{self.reference}: {self.size}" if self.name else self.size
        return html_table(self.rules, self.record, caption)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<KnowledgeBase{f' {self.reference}' if self.name else ''}: {self.size}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle may travel, so it has the names of the rule file and the table, but not their folders."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        values["path"] = self.path and Path(self.path.name)
        if training := self.record.training:
            source, name = training.source, Path(training.source).name
            values["record"] = replace(self.record, training=replace(training, source=name))
            values["notes"] = tuple(
                Note(note.code, Phrase(note.replace(source, name), note.command_line.replace(source, name)))
                for note in self.notes
            )
        return KnowledgeBase, tuple(values.values())
