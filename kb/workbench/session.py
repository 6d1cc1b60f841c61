"""One page's work on one name, which its panels share."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from nicegui import run

from kb.base import KnowledgeBase
from kb.checking.on_text import check_text
from kb.engine.engine import Engine
from kb.grammar.analysis import Analysis
from kb.grammar.model import RuleSet
from kb.grammar.parser import analyse
from kb.grammar.problems import Problem
from kb.grammar.rewriting import RuleText
from kb.store.working import WorkingCopy
from kb.workbench.desk import Desk, OpenTable
from kb.workbench.editor import Editor
from kb.workbench.frame import reporting


@dataclass(frozen=True)
class Review:
    """A text as it was last checked. `base` is None unless the text could be read and decides something."""

    text: str
    analysis: Analysis
    base: KnowledgeBase | None

    @cached_property
    def rule_text(self) -> RuleText:
        return RuleText(self.text, self.analysis)

    @cached_property
    def engine(self) -> Engine:
        """Unlike the base's own, it also runs rules with an overlap or a failing example."""
        return Engine(self.analysis.rules)

    @property
    def has_errors(self) -> bool:
        return any(each.severity == "error" for each in self.analysis.problems)


def review(copy: WorkingCopy, text: str) -> Review:
    """The base has the record of its origin as it stands, since working out what is still true takes time."""
    try:
        analysis = analyse(text, with_places=False)
        if analysis.problems:
            return Review(text, analysis, None)
        rules, origin = analysis.rules, copy.origin(analysis.rules)
        analysis = analysis.with_problems(check_text(rules, origin.ranges))
    except Exception:  # The text must stay open for editing, whatever it does to the checks.
        logging.getLogger(__name__).exception("Checking a text failed.")
        failure = Problem(
            "error", "internal-error", "kb failed to check this text; the terminal has the details"
        )
        return Review(text, Analysis(RuleSet(), (failure,)), None)
    base = KnowledgeBase(rules, copy.name, record=origin.record, written=text)
    return Review(text, analysis, base if rules.target else None)


class Session:
    """`changed` is called whenever the text is another. `target` is the decision that is measured."""

    editor: Editor
    review: Review

    def __init__(self, desk: Desk, copy: WorkingCopy, changed: Callable[[], None]) -> None:
        self.desk, self.copy, self._changed = desk, copy, changed
        self.table_name: str | None = None
        self.target: str | None = None
        self._rewriting = asyncio.Lock()

    @property
    def table(self) -> OpenTable | None:
        table = self.desk.tables.get(self.table_name or "")
        return table if table and table.data else None

    def typed(self, text: str) -> None:
        self.copy.text = text
        self._changed()

    def set_text(self, text: str, joins: bool = False) -> None:
        self.editor.replace(text, joins)
        self.typed(text)

    async def rewrite(self, edit: Callable[[RuleText], str], joins: bool = False) -> bool:
        """Applies an edit to the latest text, as a step that can be undone. Says so if it is refused."""
        async with self._rewriting:
            review, text = self.review, self.copy.text
            with reporting():
                is_current = review.text == text and review.base
                edited = await run.io_bound(lambda: edit(review.rule_text if is_current else RuleText(text)))
                if self.copy.text == text:
                    self.set_text(edited, joins)
                    return True
            return False
