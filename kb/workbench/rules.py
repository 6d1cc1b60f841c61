"""The page of one name: its text or grid and their problems, the panels beside them, and its versions."""

import json
from collections.abc import Callable
from typing import Any

from nicegui import html, run, ui

from kb.base import KnowledgeBase
from kb.grammar.messages import KbError
from kb.grammar.model import RuleSet
from kb.grammar.parser import parse_rules
from kb.grammar.problems import RuleError
from kb.grammar.rewriting import RuleText
from kb.grammar.words import quote
from kb.learners.method import Monitor
from kb.store.working import Unsaved, WorkingCopy
from kb.training.learn import learn
from kb.training.refit import refit
from kb.view import Part, caution, soft
from kb.views.changes import local_time
from kb.views.editing import problem_count, problems_view
from kb.wording import counted
from kb.workbench.desk import Desk, OpenTable
from kb.workbench.downloads import download_menu
from kb.workbench.drawing import View, fault_view, notes_view, worded
from kb.workbench.editor import Editor
from kb.workbench.frame import (
    FAULTS,
    Latest,
    actions,
    address,
    box,
    button,
    dialog,
    header,
    icon_button,
    reporting,
)
from kb.workbench.grid import RuleGrid
from kb.workbench.learning import MethodForm, with_progress
from kb.workbench.saving import ask_to_save
from kb.workbench.session import Review, Session, review
from kb.workbench.side import SidePanels
from kb.workbench.versions import VersionsScreen

_MOST_NAMES = 2000
_CORRECT_FIRST = "correct the errors first; they are listed under the rules"


def _first_stage_line(checked: Review) -> int:
    stages = (stage for decider in checked.analysis.rules.deciders for stage in decider.stages)
    return min((stage.layout.line for stage in stages), default=1)


class RulesPage:
    def __init__(self, desk: Desk, copy: WorkingCopy, resumed: Unsaved | None, first: Review) -> None:
        self._check, self._keep = Latest(self._review), Latest(self._keep_work)
        self._session = session = Session(desk, copy, self._changed)
        session.review, session.table_name = first, desk.table_for(copy.name, first.base)
        self._copy = copy
        self._grid: RuleGrid | None = None
        self._header()
        with box("split") as self._editing:
            with box("pane"):
                self._toolbar()
                self._banner = box("banner")
                with box("text") as self._text_holder:
                    session.editor = Editor(copy.text, _first_stage_line(first), session.typed)
                    session.editor.on("save", self._save)
                self._grid_holder = box("pane")
                self._status = ui.label().classes("status").props("role=status")
                self._problems = View(on_link=self._follow).classes("scrolling problems")
            with box("pane aside", "aside"):
                self._side = SidePanels(session)
        with box("split history") as self._history:
            self._versions = VersionsScreen(session, self._show_store)
        self._history.set_visibility(False)
        self._grid_holder.set_visibility(False)
        self._greet(resumed)
        self._show_store()
        self._show_review()

    def _header(self) -> None:
        with header(self._copy.name):
            self._state = ui.label().classes("chip")
            self._approved = ui.label().classes("chip good")
            with ui.tabs().classes("screens") as self._screens:
                ui.tab("Rules")
                ui.tab("Versions")
            self._screens.set_value("Rules").on_value_change(self._switch_screen)
            ui.space()
            with box("toolbar") as self._main_actions:
                download_menu(self._session, self._current)
                self._save_button = button("Save", self._save, main=True).props('title="Save (Ctrl+S)"')

    def _toolbar(self) -> None:
        with box("toolbar"):
            self._mode = ui.toggle(["Text", "Grid"], value="Text", on_change=self._switch_mode)
            self._mode.props(
                "no-caps unelevated dense :ripple=false toggle-color=white toggle-text-color=primary"
            )
            icon_button("undo", "Undo", lambda: self._session.editor.run_method("undo"))
            icon_button("redo", "Redo", lambda: self._session.editor.run_method("redo"))
            self._discard_button = icon_button("restart_alt", "Discard the unsaved edits", self._discard)
            ui.space()
            self._pin_button = button("Pin", self._pin, "push_pin")
            self._pin_button.props(
                'title="Pin or unpin the selected rules. Fitting leaves pinned rules as they are."'
            )
            button("Refit", self._refit).props(
                'title="Keep the conditions, and fit their points to the table again."'
            )
            button("Learn again", self._ask_to_learn).props('title="Learn new rules around the pinned ones."')

    def _greet(self, resumed: Unsaved | None) -> None:
        notes = self._session.desk.notes.pop(self._copy.name, ())
        copy, parts = self._copy, notes_view(notes)
        if any(each.name == copy.name and each.version > copy.parent for each in copy.store.latest()):
            parts.append(soft("A version was saved after these edits began. Saving shows what it changed."))
        if resumed and resumed.owner != copy.owner:
            parts.append(
                soft(f"These are unsaved edits by {resumed.author}, from {local_time(resumed.changed)}.")
            )
        self._tell(parts)

    def _tell(self, parts: list[Part]) -> None:
        self._banner.set_visibility(bool(parts))
        with self._banner.clear():
            View(parts).classes("scrolling")
            icon_button("close", "Dismiss", lambda: self._banner.set_visibility(False))

    def _changed(self) -> None:
        self._show_state()
        self._check()
        self._keep()

    async def _keep_work(self) -> None:
        try:
            await run.io_bound(self._copy.keep)
        except FAULTS as error:
            self._tell(
                [caution(f"These edits would not survive a reload, so save them soon: {worded(error)}")]
            )

    async def _review(self) -> None:
        self._status.classes("stale")
        checked = await run.io_bound(review, self._copy, self._copy.text)
        if not self._check.is_stale:
            self._session.review = checked
            self._show_review()

    def _show_review(self) -> None:
        checked = self._session.review
        problems, rules = checked.analysis.problems, checked.analysis.rules
        names = [*rules.attribute_by_name, *rules.condition_by_name, *rules.classes]
        names += (each for attribute in rules.attributes for each in attribute.categories)
        self._session.editor.underline(problems, map(quote, dict.fromkeys(names[:_MOST_NAMES])))
        self._problems.show(problems_view(problems))
        size = f" · {checked.base.size}" if checked.base else ""
        self._status.set_text((problem_count(problems) or "No problems") + size)
        self._status.classes(
            replace="status " + ("error" if checked.has_errors else "warning" if problems else "good")
        )
        self._side.refresh()
        if self._grid and self._mode.value == "Grid":
            self._grid.refresh()

    def _show_state(self) -> None:
        copy = self._copy
        edits = f"Version {copy.parent}, with unsaved edits" if copy.saved else "Not saved yet"
        self._state.set_text(edits if copy.is_changed or not copy.saved else f"Version {copy.parent}")
        self._state.classes(replace="chip warning" if copy.is_changed else "chip")
        self._save_button.set_enabled(copy.is_changed)
        self._discard_button.set_enabled(copy.is_changed)
        self._show_approval()

    def _show_store(self) -> None:
        self._approved_version = self._copy.store.approved().get(self._copy.name)
        self._show_state()

    def _show_approval(self) -> None:
        approved = self._approved_version
        is_this_one = approved == self._copy.parent and not self._copy.is_changed
        self._approved.set_text("Approved" if is_this_one else f"Version {approved} is approved")
        self._approved.set_visibility(bool(approved))

    async def _switch_screen(self) -> None:
        is_editing = self._screens.value == "Rules"
        self._editing.set_visibility(is_editing)
        self._main_actions.set_visibility(is_editing)
        self._history.set_visibility(not is_editing)
        if not is_editing:
            await self._versions.refresh()

    def _switch_mode(self) -> None:
        is_text = self._mode.value == "Text"
        self._text_holder.set_visibility(is_text)
        self._pin_button.set_visibility(is_text)
        self._grid_holder.set_visibility(not is_text)
        if self._grid:
            self._grid.refresh()
        elif not is_text:
            with self._grid_holder:
                self._grid = RuleGrid(self._session)

    def _follow(self, anchor: str) -> None:
        kind, _, number = anchor.partition("-")
        for problem in self._session.review.analysis.problems[int(number) :][:1]:
            if kind == "case":
                self._side.open_case(dict(problem.case or ()))
            else:
                self._mode.set_value("Text")
                self._session.editor.run_method("reveal", problem.line, problem.column)

    def _current(self) -> KnowledgeBase:
        copy = self._copy
        if copy.saved and not copy.is_changed:
            return copy.saved
        return copy.as_base(parse_rules(copy.text, copy.name), copy.text)

    async def _save(self) -> None:
        with reporting():
            try:
                base = await run.io_bound(self._current)
                await run.io_bound(base.require_no_errors)
            except RuleError:
                raise KbError("rule-text", _CORRECT_FIRST) from None
            if base.rules == RuleSet():
                raise KbError("empty", "the text is empty, so there is nothing to save")
            if await run.io_bound(lambda: base.text) == self._copy.saved_text:
                self._session.set_text(base.text)
                raise KbError("unchanged", "there is nothing new to save")
            ask_to_save(self._session, self._show_store)

    def _discard(self) -> None:
        self._session.set_text(self._copy.saved_text)
        ui.notify("The edits are discarded. Undo brings them back.")

    async def _pin(self) -> None:
        def pinned(text: RuleText) -> str:
            if not (rules := text.rules_on(*self._session.editor.lines)):
                raise KbError("no-rule", "put the cursor on a rule, or select several, to pin them")
            return text.with_pins(rules, keep=not all(each.keep for each in rules))

        await self._session.rewrite(pinned)

    def _table(self) -> OpenTable:
        if not (table := self._session.table):
            raise KbError("no-table", "add a table first, on the right, with the true outcome of each row")
        return table

    async def _fit(
        self, title: str, action: str, fit: Callable[[KnowledgeBase, Monitor], KnowledgeBase]
    ) -> None:
        if fitted := await with_progress(title, lambda monitor: fit(self._current(), monitor)):
            self._copy.take_fit(fitted, action)
            self._session.set_text(fitted.text)
            self._tell(notes_view(note for note in fitted.notes if note.code != "edits-left-behind"))

    async def _refit(self) -> None:
        with reporting():
            table, target = self._table(), self._session.target
            await self._fit(
                "Refitting",
                "refit",
                lambda base, _: refit(
                    base, table.data, target=target, options=table.options, **table.weighing(base)
                ),
            )

    def _ask_to_learn(self) -> None:
        async def start() -> None:
            asked: dict[str, Any] = form.keywords() | {
                "target": self._session.target,
                "options": table.options,
                "name": self._copy.name,
            }
            await self._fit(
                f"Learning {self._session.target}",
                "learn",
                lambda base, monitor: learn(table.data, start=base, monitor=monitor, **asked),
            )
            asking.close()

        with reporting():
            table, base = self._table(), self._session.review.base
            if not (base and table.data):
                raise KbError("rule-text", _CORRECT_FIRST)
            decision = base.only(self._session.target)
            pinned = sum(rule.keep for rule in decision.rules.rules)
            stays = (
                f"The declarations and {counted(pinned, 'pinned rule')} stay"
                if pinned
                else "The declarations stay"
            )
            with dialog("Learn again") as asking:
                html.p(f"kb learns new rules for {decision.target.name} from {table.data.name}. {stays}.")
                form = MethodForm(table.data.columns, decision.record)
                form.offer_classes(decision.classes)
                actions(asking, "Learn", start)


async def rules_page(desk: Desk) -> None:
    """It is built once the browser has connected, since only then is its tab known."""
    client = ui.context.client
    query = client.request.query_params
    waiting = box("waiting")
    with waiting:
        ui.spinner(size="2rem")
    await client.connected()
    try:
        copy, resumed = await desk.working_copy(query.get("name", ""), query.get("unsaved"))
        if not (copy.saved or resumed):
            raise KbError("unknown-name", f"the store has no rules called `{copy.name}`")
        first = await run.io_bound(review, copy, copy.text)
    except FAULTS as error:
        with header("Workbench"):
            pass
        with box("home"):
            View(fault_view(error))
        return
    finally:
        waiting.delete()
    ui.run_javascript(
        f"history.replaceState(null, '', {json.dumps(address('rules', name=copy.name, unsaved=copy.key))})"
    )
    RulesPage(desk, copy, resumed, first)
