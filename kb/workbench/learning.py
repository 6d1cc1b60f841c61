"""The form that asks how to learn, and the dialog that shows progress and can stop it."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from nicegui import html, run, ui

from kb.grammar.messages import KbError
from kb.learners.method import Monitor
from kb.learners.registry import DEFAULT_METHOD, METHODS
from kb.record import Record
from kb.workbench.drawing import LABELS
from kb.workbench.frame import box, button, dialog

Result = TypeVar("Result")
_GOALS = {"costs": "Cost (others cost 1)"} | dict.fromkeys(("recall", "budget", "precision"), "Share, in %")
_TICK_SECONDS = 0.15


class MethodForm:
    """`keywords` gives the options for `kb.learn`. A field shows only if the method obeys it.

    It starts from the method and the options in `earlier`.
    """

    def __init__(self, columns: Sequence[str], earlier: Record | None = None) -> None:
        method, given = (earlier.method, earlier.settings) if earlier else (None, {})
        self._method = ui.select(
            list(METHODS), label=LABELS["method"], value=method if method in METHODS else DEFAULT_METHOD
        )
        self._summary = html.p().classes("hint")
        with ui.expansion("More options").props("dense"), box("fields"):
            self._goal = ui.select(
                {"": "Accuracy"} | {key: LABELS[key] for key in _GOALS}, label="Aim", value=""
            )
            with box("side-by-side") as self._goal_fields:
                self._class = ui.select([], label="Class")
                self._figure = ui.number(min=0)
            self._search: dict[str, ui.number | ui.checkbox] = {
                key: ui.number(LABELS[key], value=given.get(key), min=1, precision=0)
                for key in ("max_rules", "max_conditions")
            }
            self._search |= {
                key: ui.checkbox(LABELS[key], value=bool(given.get(key))) for key in ("crisp", "balanced")
            }
            self._roles = {
                key: ui.select(list(columns), label=LABELS[key], clearable=True, with_input=True)
                for key in ("exposure", "count", "weight", "group", "time")
            }
            self._own = box("fields")
        for key, field in self._roles.items():
            field.set_value(given[key] if given.get(key) in columns else None)
        self._settings: dict[str, ui.input] = {}
        self._method.on_value_change(self._show_method)
        self._goal.on_value_change(self._show_goal)
        self._show_method()
        self._show_goal()

    def offer_classes(self, classes: Sequence[str]) -> None:
        self._class.set_options(list(classes), value=classes[-1] if classes else None)
        self._goal.set_visibility(bool(classes))
        if not classes:
            self._goal.set_value("")

    def _show_method(self) -> None:
        method = METHODS[self._method.value]
        self._summary.clear()
        with self._summary:
            html.span(method.summary)
        for key, field in self._search.items():
            field.set_visibility(key in method.obeys)
        with self._own.clear():
            self._settings = {
                each.key: ui.input(each.key, placeholder=str(each.default)) for each in method.settings
            }
        for each in method.settings:
            self._settings[each.key].props(remove="hide-bottom-space").props.update(hint=each.help)

    def _show_goal(self) -> None:
        self._goal_fields.set_visibility(bool(self._goal.value))
        self._figure.set_label(_GOALS.get(self._goal.value))

    def keywords(self) -> dict[str, Any]:
        chosen: dict[str, Any] = {key: field.value for key, field in self._roles.items()}
        for key, field in self._search.items():
            if field.visible and field.value:
                chosen[key] = field.value if isinstance(field, ui.checkbox) else int(field.value)
        if goal := self._goal.value:
            if self._figure.value is None:
                raise KbError("bad-option", f"give a figure for “{LABELS[goal]}”")
            chosen[goal] = {self._class.value: self._figure.value / (1 if goal == "costs" else 100)}
        settings = {key: field.value for key, field in self._settings.items() if field.value}
        return chosen | {"method": self._method.value, "settings": settings}


class Stopped(Exception):
    """Ends work that nobody waits for any more."""


class _StoppableMonitor(Monitor):
    def __init__(self) -> None:
        self.latest: tuple[str, float, float | None] = ("Starting", 0, None)
        self.is_stopped = False

    def progress(self, task: str, done: float, total: float | None = None) -> None:
        if self.is_stopped:
            raise Stopped
        self.latest = task, done, total


async def with_progress(title: str, work: Callable[[Monitor], Result]) -> Result | None:
    """Does the work in a thread. Gives None at once if it is stopped, and the work ends at its next step."""
    monitor = _StoppableMonitor()
    with dialog(title) as waiting:
        waiting.props("persistent")
        task = ui.label().props("role=status")
        bar = ui.linear_progress(show_value=False, size="6px").props("rounded instant-feedback")
        html.p("The first time on this computer takes longer, since kb compiles its code.").classes("hint")
        with box("actions"):
            button("Stop", waiting.close).props("autofocus")
    running = asyncio.ensure_future(run.io_bound(work, monitor))
    try:
        while not running.done():
            if waiting.is_deleted or not waiting.value or not waiting.client.has_socket_connection:
                return None
            name, done, total = monitor.latest
            task.set_text(name)
            bar.props.update(indeterminate=not total)
            bar.set_value(done / total if total else 0)
            await asyncio.wait([running], timeout=_TICK_SECONDS)
        return running.result()
    finally:
        monitor.is_stopped = True
        running.cancel()
        if not waiting.is_deleted:
            waiting.close()
