"""The menu that gives the report and every export as a file."""

from collections.abc import Callable
from functools import partial

from nicegui import run, ui

from kb.base import KnowledgeBase
from kb.evaluation.labelled import targets_in
from kb.exchange.formats import FORMATS, writers
from kb.exchange.sql.dialects import DIALECTS
from kb.learners.method import Monitor
from kb.report.page import report_page
from kb.store import as_file_name
from kb.workbench.frame import button, reporting
from kb.workbench.learning import with_progress
from kb.workbench.session import Session

_TITLES = {"rules": "Rule text", "python": "Python", "javascript": "JavaScript", "xlsx": "Excel workbook"}
_DATABASES = {"sqlite": "SQLite", "duckdb": "DuckDB", "postgres": "PostgreSQL"}


def download_menu(session: Session, load: Callable[[], KnowledgeBase]) -> ui.button:
    """`load` gives the rules, and is called in a thread."""

    def send(base: KnowledgeBase, content: str | bytes, ending: str) -> None:
        ui.download.content(content, as_file_name(f"{base.name}{ending}"))

    async def export(name: str, **options: str) -> None:
        with reporting():
            base = await run.io_bound(load)
            send(base, await run.io_bound(partial(base.export, name, **options)), FORMATS[name].endings[0])

    def write_report(base: KnowledgeBase, monitor: Monitor) -> str:
        table = session.table
        if table and targets_in(table.data, base.rules, table.options):
            weight = table.weight_for(base)
            return report_page(base, table.data, weight=weight, options=table.options, monitor=monitor)
        return report_page(base, monitor=monitor)

    async def report() -> None:
        with reporting():
            base = await run.io_bound(load)
            if page := await with_progress("Writing the report", partial(write_report, base)):
                send(base, page, "-report.html")

    with button("Download", icon="download").classes("download") as opener, ui.menu().props("auto-close"):
        ui.menu_item("Report for a reviewer", report)
        ui.separator()
        for name in writers():
            title = _TITLES.get(name, name.upper())
            if "dialect" not in FORMATS[name].options:
                ui.menu_item(title, partial(export, name))
                continue
            for dialect in DIALECTS:
                ui.menu_item(
                    f"{title} for {_DATABASES.get(dialect, dialect.title())}",
                    partial(export, name, dialect=dialect),
                )
    return opener
