"""The side of the page: the choice of table and of decision, and the panel that is in sight."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from nicegui import run, ui

from kb.base import KnowledgeBase
from kb.changes.effect import Effect
from kb.evaluation.labelled import targets_in
from kb.explain.results import spelled_cell
from kb.wording import counted
from kb.workbench.case import CasePanel
from kb.workbench.frame import (
    Latest,
    address,
    box,
    icon_button,
    upload_button,
)
from kb.workbench.panels import CurvePanel, CutOffPanel, EffectPanel, Panel, WorthPanel
from kb.workbench.session import Session

Shown = TypeVar("Shown", bound=Panel)


class SidePanels:
    def __init__(self, session: Session) -> None:
        self._session, self.refresh = session, Latest(self._show)
        self._offered: tuple[list[str], str | None] | None = None
        self._tabs = ui.tabs(on_change=self._switch).props("outside-arrows mobile-arrows")
        with box("toolbar") as self._choices:
            self._table = (
                ui.select({}, on_change=self._pick_table).props('aria-label="Table"').classes("grow")
            )
            self._target = ui.select([], on_change=self._pick_target).props(
                'aria-label="Decision" prefix=for'
            )
            self._columns = icon_button(
                "table_chart", "The table's columns, and how they were read", self._open_table
            )
            upload_button(session.desk, "Add a table", self._add_table)
        self._notice = ui.label().classes("notice")
        self._panels: dict[str, tuple[Panel, ui.element]] = {}
        with box("scrolling panels"):
            self._add(lambda: EffectPanel(session, self._open_row))
            self._add(lambda: WorthPanel(session))
            self._add(lambda: CurvePanel(session))
            self._add(lambda: CutOffPanel(session))
            self.case = self._add(lambda: CasePanel(session, self.refresh))
        self._offer_tables()
        self._tabs.set_value(EffectPanel.title if session.table else CasePanel.title)

    def _add(self, make: Callable[[], Shown]) -> Shown:
        with box("panel") as holder:
            panel = make()
        with self._tabs:
            ui.tab(panel.title)
        self._panels[panel.title] = panel, holder
        return panel

    def _switch(self) -> None:
        self._choices.set_visibility(self._panels[self._tabs.value][0].uses_table)
        for title, (_, holder) in self._panels.items():
            holder.set_visibility(title == self._tabs.value)
        self.refresh()

    def open_case(self, case: Mapping[str, str | None]) -> None:
        self._tabs.set_value(CasePanel.title)
        self.case.enter(case)

    def _open_row(self, effect: Effect, row: int) -> None:
        declared, columns = effect.after.rules.attribute_by_name, effect.after.examples.table.columns
        self.open_case(
            {
                each.name: spelled_cell(each.value(row - 1), declared.get(each.name, each.attribute))
                for each in columns
            }
        )

    def _offer_tables(self) -> None:
        tables = self._session.desk.tables
        offered = {
            name: f"{name} · {counted(each.data.row_count, 'row')}"
            for name, each in tables.items()
            if each.data
        }
        chosen = self._session.table_name
        self._table.set_options({"": "No table"} | offered, value=chosen if chosen in offered else "")

    def _pick_table(self) -> None:
        session = self._session
        if (session.table_name or "") != self._table.value:
            session.table_name = session.desk.chosen_tables[session.copy.name] = self._table.value
            self.refresh()

    def _open_table(self) -> None:
        ui.navigate.to(address("table", table=self._table.value))

    def _pick_target(self) -> None:
        self._session.target = self._target.value
        self.refresh()

    async def _add_table(self, path: Path) -> None:
        session = self._session
        await run.io_bound(session.desk.open_table, path)
        session.table_name = session.desk.chosen_tables[session.copy.name] = path.name
        self._offer_tables()
        self.refresh()

    def _offer_targets(self, base: KnowledgeBase) -> None:
        """The first choice is the last decision whose outcome the table has."""
        names, table = [each.target.name for each in base.rules.deciders], self._session.table
        if self._offered != (names, self._session.table_name):
            self._offered = names, self._session.table_name
            known = targets_in(table.data, base.rules, table.options) if table else []
            is_kept = self._target.value in (known or names)
            self._target.set_options(names, value=self._target.value if is_kept else (known or names)[-1])
        self._target.set_visibility(len(names) > 1)

    async def _show(self) -> None:
        checked, (panel, holder) = self._session.review, self._panels[self._tabs.value]
        base = None if panel.needs_valid_rules and checked.has_errors else checked.base
        self._notice.set_text(
            "This waits until the errors in the text are corrected."
            if checked.has_errors
            else "This waits for a decision in the text."
        )
        self._notice.set_visibility(base is None)
        self._columns.set_visibility(bool(self._session.table))
        holder.classes("stale")
        if base:
            self._offer_targets(base)
            await panel.show(base)
            holder.classes(remove="stale")
