"""A knowledge base: rules, what is known about them, and everything that they can do."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kb.edit.measurements import record_after_edit
from kb.export.listing import RULE_COLUMNS, rule_notes, rule_rows
from kb.grammar.messages import KbError
from kb.grammar.model import Reduct, RuleSet, Target
from kb.grammar.parser import parse_rules
from kb.grammar.printer import print_rules
from kb.record import Record
from kb.tables.options import DEFAULTS, Data, ReadOptions
from kb.wording import counted

if TYPE_CHECKING:
    import pandas

    from kb.decide.case import Decision
    from kb.decide.result import Inference
    from kb.engine.engine import Engine
    from kb.engine.table import Array
    from kb.measure.evaluation import Evaluation


@dataclass(frozen=True, repr=False)
class KnowledgeBase:
    """Immutable, and equal to another when the rules are. `version` is None unless it came from a store.

    `path` is the rule file or store that it was read from. `notes` are what learning had to say. `written` is
    the text that it was parsed from, unless that is a store's.
    """

    rules: RuleSet
    name: str | None = field(default=None, compare=False)
    version: int | None = field(default=None, compare=False)
    record: Record = field(default_factory=Record, compare=False)
    path: Path | None = field(default=None, compare=False)
    notes: tuple[str, ...] = field(default=(), compare=False)
    written: str | None = field(default=None, compare=False)

    @cached_property
    def text(self) -> str:
        return print_rules(self.rules)

    @cached_property
    def engine(self) -> Engine:
        from kb.engine.engine import Engine

        _ = self.target  # Refuses a file of declarations alone.
        return Engine(self.rules)

    @property
    def target(self) -> Target:
        if self.rules.target is None:
            raise KbError("TODO", f"{self.reference} has no `target` line, so it cannot decide anything")
        return self.rules.target

    @property
    def reduct(self) -> Reduct:
        if self.rules.reduct is None:
            raise KbError(
                "TODO",
                f"{self.reference} has no reduct. `kb learn --method hypergraph`, `--method dominance` and "
                "`kb reduce --save FILE.rules` store one. `kb show attributes` lists what these rules use.",
            )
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
        """Each row's class, or None where no rule decides."""
        import numpy as np

        from kb.tables.binding import read_table

        table = read_table(data, self.rules.used_attributes, options=options).table
        labels: Array = np.array([*self.classes, None], object)[self.engine.decide(table)]
        return labels

    def infer(self, data: Data, **options: Any) -> Inference:
        """Each row's decision, confidence and rule.

        The options are keep, keep_all, scores, explain, reasons and options. `data` may also be a pattern, a
        folder or a list of paths, and the result then has a `file` column.
        """
        from kb.decide.batches import Request, infer

        return infer(self.engine, self.record, data, Request(**options))

    def decide(self, case: Mapping[str, object]) -> Decision:
        """One case, with its reasons."""
        return self._decide(self.engine, case)

    @cached_property
    def _decide(self) -> Callable[[Engine, Mapping[str, object]], Decision]:
        # An import statement would take a good share of the time that one case needs.
        from kb.decide.case import decide

        return decide

    def evaluate(
        self, data: Data, *, costs: Mapping[Any, float] | None = None, options: ReadOptions = DEFAULTS
    ) -> Evaluation:
        """Measures the rules on rows whose class is known."""
        from kb.measure.evaluation import evaluate

        return evaluate(self.engine, self.record, data, costs, options)

    def export(self, format: str = "rules", *, dialect: str = "sqlite", table: str = "data") -> str:
        """As `rules` (the text, with statistics in `#>` notes), `json`, or `sql` that reads `table`."""
        if format == "rules":
            return print_rules(self.rules, rule_notes(self.rules, self.record.statistics))
        if format == "json":
            from kb.export.json import to_json

            return to_json(self.rules)
        if format == "sql":
            from kb.export.sql import to_sql

            return to_sql(self.rules, dialect, table)
        raise KbError("TODO", f"no export format `{format}`. The formats: rules, json, sql.")

    def edited(self, changed: str | RuleSet, source: str = "<text>") -> KnowledgeBase:
        """The knowledge base after a hand edit, with what is known of this one that is still true."""
        rules = parse_rules(changed, source) if isinstance(changed, str) else changed
        return KnowledgeBase(rules, self.name, record=record_after_edit(self.record, self.rules, rules))

    def rule_rows(self) -> list[dict[str, Any]]:
        """A record a rule: rule, stage, condition, conclusion, conditions, rows and precision."""
        return rule_rows(self.rules, self.record.statistics)

    def to_frame(self) -> pandas.DataFrame:
        """`rule_rows` as a pandas frame."""
        import pandas

        return pandas.DataFrame(self.rule_rows(), columns=RULE_COLUMNS)

    def _repr_html_(self) -> str:
        from kb.export.notebook import html_table

        return html_table(
            self.rules, self.record, f"{self.reference}: {self.size}" if self.name else self.size
        )

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<KnowledgeBase{f' {self.reference}' if self.name else ''}: {self.size}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return KnowledgeBase, (
            self.rules,
            self.name,
            self.version,
            self.record,
            self.path,
            self.notes,
            self.written,
        )
