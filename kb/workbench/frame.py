"""What every page is built from: its header, buttons, dialogs and uploads, and work in the background."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from nicegui import app, background_tasks, html, ui
from nicegui.events import UploadEventArguments

from kb.grammar.messages import KbError
from kb.store.working import WorkingCopy
from kb.workbench.desk import Desk
from kb.workbench.drawing import View, fault_view, sentence

MOST_UPLOAD_BYTES = 2**30
FAULTS = (KbError, OSError, MemoryError)
"""What bad input can raise. Anything else is a defect, which goes to the terminal."""

_ON_LOAD = """<script>
  if (new URLSearchParams(location.search).has("token")) {
    const address = new URL(location);
    address.searchParams.delete("token");
    history.replaceState(null, "", address);
  }
  // Without a connection nothing can be kept, so the page takes no more input until it is back.
  addEventListener("DOMContentLoaded", () => {
    const popup = document.getElementById("popup");
    const follow = () => (document.getElementById("app").inert = popup.ariaHidden === "false");
    new MutationObserver(follow).observe(popup, { attributes: true });
  });
  for (const name of ["dragover", "drop"]) addEventListener(name, (event) => {
    if (event.dataTransfer.types.includes("Files")) event.preventDefault();
  });
</script>"""


def apply_style() -> None:
    """Views get the report's styles, and the page adds its own."""
    report = files("kb.report").joinpath("page.css").read_text("utf-8")
    own = files("kb.workbench").joinpath("page.css").read_text("utf-8")
    ui.add_head_html(f"<style>.view {{ {report} }}\n{own}</style>{_ON_LOAD}", shared=True)
    app.colors(primary="#1f5fa6", positive="#23775a", negative="#b3372a")
    for field in (ui.input, ui.number, ui.select):
        field.default_props("outlined dense stack-label hide-bottom-space")
    ui.select.default_props("options-dense behavior=menu clear-icon=close")
    ui.checkbox.default_props("dense size=sm")
    ui.button.default_props("no-caps unelevated no-wrap :ripple=false")
    ui.tabs.default_props("no-caps dense align=left narrow-indicator active-color=primary")


def address(page: str, **query: str) -> str:
    return f"/{page}?{urlencode(query)}"


def open_unsaved(copy: WorkingCopy) -> None:
    copy.keep()
    ui.navigate.to(address("rules", name=copy.name, unsaved=copy.key))


def box(css: str, tag: str = "div") -> ui.element:
    return ui.element(tag).classes(css)


@contextmanager
def header(title: str) -> Iterator[None]:
    ui.page_title(f"{title} · kb")
    ui.on_exception(lambda: ui.notify("kb failed on this. The terminal has the details.", type="negative"))
    with box("top", "header"):
        ui.link("kb", "/").classes("logo").props('aria-label="All rules"')
        html.h1(title)
        yield


def button(
    text: str, action: Callable[..., Any] | None = None, icon: str | None = None, main: bool = False
) -> ui.button:
    made = ui.button(text, on_click=action, icon=icon, color="primary" if main else None)
    return made if main else made.classes("quiet")


def icon_button(icon: str, label: str, action: Callable[..., Any]) -> ui.button:
    made = ui.button(on_click=action, icon=icon, color=None).classes("bare")
    made.props.update({"aria-label": label, "title": label})
    return made


@contextmanager
def reporting(place: View | None = None) -> Iterator[None]:
    """Ends the block at bad input, and says what was wrong: in this place, or else in a passing notice."""
    if place:
        place.show([])
    try:
        yield
    except FAULTS as error:
        if place:
            place.show(fault_view(error))
        else:
            text = sentence(error).replace("`", "")
            ui.notify(text, multi_line=True, timeout=10_000, close_button="Close", classes="fault")


@contextmanager
def dialog(title: str, wide: bool = False) -> Iterator[ui.dialog]:
    """Opens at once, and is deleted when it closes."""
    with (
        ui.context.client.content,
        ui.dialog(value=True) as made,
        ui.card().classes("sheet wide" if wide else "sheet"),
    ):
        made.props.update({"aria-label": title, "transition-duration": 100})
        made.on("hide", made.delete)
        html.h2(title)
        yield made


def actions(
    asking: ui.dialog, text: str, action: Callable[[], Awaitable[object]], *fields: ui.input
) -> ui.button:
    """A dialog's last row. Enter in one of the `fields` acts too, and a fault shows above the buttons."""
    fault = View().props("role=alert")

    async def act() -> None:
        if main.enabled:
            async with busy(main):
                with reporting(fault):
                    await action()

    with box("actions"):
        button("Cancel", asking.close)
        main = button(text, act, main=True)
    for field in fields:
        field.on("keydown.enter", act)
    return main


@asynccontextmanager
async def busy(control: ui.button) -> AsyncIterator[None]:
    control.disable()
    try:
        yield
    finally:
        if not control.is_deleted:
            control.enable()


def upload_button(
    desk: Desk,
    text: str,
    receive: Callable[[Path], Awaitable[object]],
    fault: View | None = None,
    main: bool = False,
) -> ui.upload:
    """A button that picks a file. The file may also be dropped on the element that holds the button."""

    async def arrived(event: UploadEventArguments) -> None:
        upload.reset()
        with reporting(fault):
            try:
                await event.file.save(path := desk.place_for(event.file.name))
                await receive(path)
            finally:
                picker.props(remove="loading")

    def refused() -> None:
        with reporting(fault):
            raise KbError(
                "too-large", f"the file is larger than {MOST_UPLOAD_BYTES >> 30} GB, the limit here"
            )

    holder = ui.context.slot.parent
    upload = ui.upload(
        on_upload=arrived, on_rejected=refused, auto_upload=True, max_file_size=MOST_UPLOAD_BYTES
    )
    upload.on("added", lambda: picker.props("loading"), args=[])
    upload.on("failed", lambda: picker.props(remove="loading"), args=[])
    picker: ui.button = button(text, icon="upload", main=main)
    picker.on("click", js_handler=f"() => runMethod({upload.id}, 'pickFiles', [])")
    holder.on("drop", js_handler=f"(event) => runMethod({upload.id}, 'addFiles', [event.dataTransfer.files])")
    return upload


class Latest:
    """Runs a job whenever it is asked, one run at a time. All requests during a run lead to one more."""

    def __init__(self, job: Callable[[], Awaitable[None]]) -> None:
        self._job, self._client = job, ui.context.client
        self.is_stale = self._is_running = False

    def __call__(self) -> None:
        self.is_stale = True
        if not self._is_running:
            self._is_running = True
            background_tasks.create(self._catch_up(), context=self._client)

    async def _catch_up(self) -> None:
        try:
            while self.is_stale:
                self.is_stale = False
                await self._job()
        finally:
            self._is_running = False
