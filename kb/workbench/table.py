"""A table's page: how its columns were read and what they say, the ways to correct that, and learning."""

from dataclasses import replace
from typing import Any

from nicegui import html, run, ui

from kb.grammar.messages import KbError
from kb.store import name_from_path
from kb.tables.options import ReadOptions
from kb.training.learn import learn
from kb.training.profile import columns
from kb.views.worth import columns_view
from kb.wording import counted
from kb.workbench.desk import Desk, OpenTable
from kb.workbench.drawing import LABELS, View, fault_view, notes_view
from kb.workbench.frame import Latest, box, busy, button, header, open_unsaved, reporting
from kb.workbench.learning import MethodForm, with_progress

_CHOICES: dict[str, dict[str, object]] = {
    "delimiter": {"Comma": ",", "Semicolon": ";", "Tab": "\t", "Bar": "|", "Space": " "},
    "decimal": {"Point, as in 1.5": ".", "Comma, as in 1,5": ","},
    "day_first": {"Day first": True, "Month first": False},
    "header": {"Names the columns": True, "Is data": False},
}
_MOST_BANDED = 100
_DETECTED = "Work it out"
_KINDS: dict[str, dict[str, object]] = {
    _DETECTED: {},
    "A number": {"amount": True},
    **{f"A number, cut into {count} classes": {"bins": count} for count in (2, 3, 4, 5, 10)},
}


class ReadingForm:
    """The options of how a file is read."""

    def __init__(self, given: ReadOptions) -> None:
        self._given = given
        self._chosen = {}
        with box("side-by-side"):
            for key, choices in _CHOICES.items():
                shown = [text for text, each in choices.items() if each == getattr(given, key)] or [_DETECTED]
                self._chosen[key] = ui.select([_DETECTED, *choices], label=LABELS[key], value=shown[0])
            self._typed = {
                key: ui.input(LABELS[key], value=getattr(given, key) or "") for key in ("sheet", "encoding")
            }
            self._skipped = ui.number(LABELS["skip_lines"], value=given.skip_lines, min=0, precision=0)
            words = ", ".join(given.missing or ())
            self._missing = ui.input(LABELS["missing"], value=words, placeholder="such as -999, n/a")

    def options(self) -> ReadOptions:
        changes: dict[str, Any] = {key: _CHOICES[key].get(field.value) for key, field in self._chosen.items()}
        changes |= {key: field.value.strip() or None for key, field in self._typed.items()}
        words = tuple(filter(None, map(str.strip, self._missing.value.split(","))))
        skipped = None if self._skipped.value is None else int(self._skipped.value)
        return replace(self._given, **changes, missing=words or None, skip_lines=skipped)


class TablePage:
    def __init__(self, desk: Desk, table: OpenTable) -> None:
        self._desk, self._table = desk, table
        self._profile = Latest(self._show_columns)
        with header(table.path.name):
            if table.data:
                size = f"{counted(table.data.row_count, 'row')}, {counted(len(table.data.columns), 'column')}"
                html.span(size).classes("soft")
        with box("split table-page"):
            with box("pane scrolling fields"):
                with (
                    ui.expansion("How the file is read", value=not table.data) as self._options,
                    box("fields"),
                ):
                    self._options.props("dense switch-toggle-side")
                    self._reading = ReadingForm(table.options)
                    self._reading_fault = View().props("role=alert")
                    with box("toolbar"):
                        button("Read it again", self._read_again)
                self._columns = View(fault_view(table.fault) if table.fault else [])
            with box("pane scrolling aside fields", "aside"):
                if table.data:
                    self._learning_form(list(table.data.columns))
                    self._profile()

    def _learning_form(self, names: list[str]) -> None:
        html.h2("Learn rules")
        self._target = ui.select(names, label=LABELS["target"], value=names[-1], with_input=True)
        self._kind = ui.select(list(_KINDS), label=LABELS["amount"], value=_DETECTED)
        self._ignore, self._as_category = (
            ui.select(names, label=LABELS[key], multiple=True, with_input=True, value=list(given)).props(
                "use-chips"
            )
            for key, given in (("ignore", ()), ("as_category", self._table.options.as_category))
        )
        for field in (self._target, self._ignore, self._as_category, self._kind):
            field.on_value_change(self._profile)
        self._method = MethodForm(names)
        self._name = ui.input(LABELS["name"], value=name_from_path(self._table.path))
        self._fault = View().props("role=alert")
        self._learn_button = button("Learn", self._learn, main=True)

    def _asked(self) -> dict[str, Any]:
        options = replace(self._table.options, as_category=tuple(self._as_category.value))
        return {
            "target": self._target.value,
            "ignore": self._ignore.value,
            **_KINDS[self._kind.value],
            "options": options,
        }

    async def _show_columns(self) -> None:
        asked = self._asked()
        self._columns.classes("stale")
        try:
            found = await run.io_bound(lambda: columns(self._table.data, **asked))
            self._method.offer_classes(found.target.classes)
            self._columns.show(
                [*notes_view(found.notes), *columns_view(found, len(found.columns) <= _MOST_BANDED)]
            )
        except KbError as error:
            self._columns.show(fault_view(error))
            self._options.open()
        finally:
            self._columns.classes(remove="stale")

    async def _read_again(self) -> None:
        with reporting(self._reading_fault):
            options = self._reading.options()
            if self._table.data:
                options = replace(options, as_category=tuple(self._as_category.value))
            await run.io_bound(self._desk.open_table, self._table.path, options)
            ui.navigate.reload()

    async def _learn(self) -> None:
        """Rules with a new name are saved at once, so that the first edit can be compared with them."""
        async with busy(self._learn_button):
            with reporting(self._fault):
                copy, data = self._desk.new_copy(self._name.value.strip()), self._table.data
                asked: dict[str, Any] = (
                    self._asked() | self._method.keywords() | {"name": copy.name, "previous": copy.saved}
                )
                if not (
                    base := await with_progress(
                        f"Learning {self._target.value}", lambda each: learn(data, monitor=each, **asked)
                    )
                ):
                    return
                copy.take_fit(base, "learn")
                self._desk.notes[copy.name] = base.notes
                self._desk.chosen_tables[copy.name] = self._table.path.name
                if not copy.saved:
                    await run.io_bound(copy.save)
                open_unsaved(copy)


def table_page(desk: Desk) -> None:
    if table := desk.tables.get(ui.context.client.request.query_params.get("table", "")):
        TablePage(desk, table)
    else:
        ui.navigate.to("/")
