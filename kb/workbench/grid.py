"""One stage of the text as a grid. Each change of a cell is an edit of the text."""

from collections.abc import Callable
from itertools import islice
from typing import Any

from nicegui import html, run, ui
from nicegui.events import GenericEventArguments

from kb.explain.results import title_of
from kb.grammar import decision_table as words
from kb.grammar.model import Attribute, Target
from kb.grammar.printer import print_stage_heading
from kb.grammar.rewriting import StageGrid
from kb.grammar.words import quote
from kb.workbench.frame import Latest, box, button, icon_button
from kb.workbench.session import Review, Session

MOST_ROWS = 1000
"""Of a longer stage the grid shows this many, and the others are found by searching."""
_TITLES = {words.KEEP: "pinned", words.REASON: "because"}
_LETTER_WIDTH, _PADDING, _WIDEST = 7.8, 26, 340
_OPTIONS: dict[str, Any] = {
    "columnDefs": [],
    "rowData": [],
    ":getRowId": "({ data }) => String(data.place)",
    "rowClassRules": {f"kb-{each}-line": f"data.problem === '{each}'" for each in ("error", "warning")},
    "defaultColDef": {"editable": True, "sortable": False, "suppressMovable": True, "cellDataType": False},
    "rowSelection": {"mode": "singleRow", "checkboxes": False, "enableClickSelection": True},
    ":onCellFocused": "({ api, rowIndex }) => api.getDisplayedRowAtIndex(rowIndex)?.setSelected(true)",
    # Tab leaves the grid at the end of a row, so that the rest of the page is within reach.
    ":tabToNextCell": """({ editing, previousCellPosition: last, nextCellPosition: next }) =>
        (editing || next?.rowIndex === last.rowIndex ? next : null) ?? false""",
    "stopEditingWhenCellsLoseFocus": True,
    "animateRows": False,
}


class RuleGrid:
    def __init__(self, session: Session) -> None:
        self._session, self.refresh = session, Latest(self._show)
        self._headings: list[str] = []
        self._columns: list[dict[str, Any]] = []
        self._inputs: list[str] = []
        self._focus: int | None = None
        with box("toolbar"):
            self._stage = ui.select({}, on_change=self._pick_stage).props('aria-label="Stage"')
            button("Add rule", self._add, "add")
            icon_button("arrow_upward", "Move the rule up", lambda: self._move(-1))
            icon_button("arrow_downward", "Move the rule down", lambda: self._move(1))
            icon_button("delete_outline", "Delete the rule", self._delete)
            with icon_button("view_column", "Add a column", self._offer_columns):
                self._menu = ui.menu()
            ui.space()
            self._find = ui.input(placeholder="Find", on_change=self.refresh).classes("find")
            self._find.props('debounce=200 aria-label="Find a rule"')
        self._status = ui.label().classes("notice")
        self._grid = ui.aggrid(_OPTIONS, auto_size_columns=False).classes("rule-grid")
        self._grid.on("cellValueChanged", self._edit, ["rowId", "colId", "newValue"])
        self._grid.on("gridReady", self.refresh, [])

    def _pick_stage(self) -> None:
        self._inputs = []
        self.refresh()

    async def _show(self) -> None:
        review = self._session.review
        stages = review.rule_text.stages if review.base else []
        self._grid.classes(**{"remove" if stages else "add": "locked"})
        if not stages:
            self._say(
                "The grid needs a stage of rules, in a text without errors. Switch to Text to see to that."
            )
            return
        names = {
            number: print_stage_heading(stage, decider.target.name if review.rule_text.rules.others else None)
            for number, (decider, stage) in enumerate(stages)
        }
        if names != self._stage.options:
            longest = max(names, key=lambda number: len(stages[number][1].rules))
            self._stage.set_options(names, value=self._stage.value if self._stage.value in names else longest)
        self._stage.set_visibility(len(names) > 1)
        columns, rows, total = await run.io_bound(
            self._content, review, self._stage.value, self._find.value or ""
        )
        advice = " Use Find for the others." if len(rows) == MOST_ROWS else ""
        self._say(f"These are {len(rows):,} of {total:,} rows.{advice}" if len(rows) < total else "")
        if columns != self._columns:
            self._columns = columns
            self._grid.run_grid_method("setGridOption", "columnDefs", columns)
        self._grid.run_grid_method("setGridOption", "rowData", rows)
        shown = [row["place"] for row in rows]
        if self._focus in shown:
            self._grid.run_grid_method("ensureIndexVisible", shown.index(self._focus))
            self._grid.run_grid_method("setFocusedCell", shown.index(self._focus), words.RULE)
        self._focus = None

    def _say(self, text: str) -> None:
        self._status.set_text(text)
        self._status.set_visibility(bool(text))

    def _content(self, review: Review, number: int, wanted: str) -> tuple[list[Any], list[Any], int]:
        grid = StageGrid(review.rule_text, number, self._inputs)
        self._headings = list(grid.columns)
        lines, problems = review.rule_text.lines, {each.line: each for each in review.analysis.problems}
        places = (
            place
            for place, row in enumerate(grid.rows)
            if wanted.casefold() in " ".join(lines[review.rule_text.block(row.layout)]).casefold()
        )
        rows = []
        for place in islice(places, MOST_ROWS):
            cells, row = grid.cells(place), grid.rows[place]
            values: dict[str, object] = {
                str(key): cells.get(each, "") for key, each in enumerate(self._headings)
            }
            values[str(self._headings.index(words.KEEP))] = row.keep if row.line == words.RULE else None
            problem = problems.get(row.layout.line)
            rows.append(values | {"place": place, "problem": problem and problem.severity})
        has_inputs = any(isinstance(each, Attribute) for each in grid.columns.values())
        columns = [_column(key, *pair, rows, has_inputs) for key, pair in enumerate(grid.columns.items())]
        return columns, rows, len(grid.rows)

    async def _change(self, edit: Callable[[StageGrid], str], focus: int | None = None) -> None:
        number, self._focus = self._stage.value, focus
        if not await self._session.rewrite(lambda text: edit(StageGrid(text, number, self._inputs))):
            self._focus = None
            self.refresh()

    async def _edit(self, event: GenericEventArguments) -> None:
        place, heading = int(event.args["rowId"]), event.args["colId"]
        value = event.args.get("newValue")
        await self._change(
            lambda grid: grid.with_cell(place, heading, "yes" if value is True else value or "")
        )

    async def _selected(self) -> int | None:
        row = await self._grid.get_selected_row()
        return row["place"] if row else None

    async def _add(self) -> None:
        review, place = self._session.review, await self._selected()
        if not (review.base and review.rule_text.stages):
            return
        rows = StageGrid(review.rule_text, self._stage.value).rows
        rules = [number for number, row in enumerate(rows) if row.line == words.RULE]
        place = place if place in rules else max(rules, default=None)
        await self._change(lambda grid: grid.with_copy(place), 0 if place is None else place + 1)

    async def _move(self, step: int) -> None:
        if (place := await self._selected()) is None:
            ui.notify("Pick a rule first.")
        else:
            await self._change(lambda grid: grid.with_swap(place, place + step), place + step)

    async def _delete(self) -> None:
        if (place := await self._selected()) is None:
            ui.notify("Pick a rule first.")
        else:
            await self._change(lambda grid: grid.without(place))

    def _offer_columns(self) -> None:
        def add(name: str) -> None:
            self._inputs.append(name)
            self.refresh()

        names = self._session.review.analysis.rules.attribute_by_name
        unused = [name for name in names if name not in self._headings and quote(name) not in self._headings]
        with self._menu.clear():
            for name in unused[:MOST_ROWS]:
                ui.menu_item(name, lambda name=name: add(name))
            if not unused:
                html.p("Every attribute has its column. Declare another in the text.").classes("notice")


def _column(
    key: int, heading: str, column: words.Column, rows: list[Any], has_inputs: bool
) -> dict[str, Any]:
    """The conditions take up the spare width, or else the reasons do."""
    title = _TITLES.get(heading, heading) if isinstance(column, str) else title_of(column)
    if heading == words.OTHER and not has_inputs:
        title = "if"
    longest = max(len(title) + 1, 5, *(len(str(row[str(key)])) for row in rows))
    width = min(round(_LETTER_WIDTH * longest) + _PADDING, _WIDEST)
    made: dict[str, Any] = {
        "field": str(key),
        "colId": heading,
        "headerName": title,
        "width": width,
        "flex": None,
    }
    if heading == words.KEEP:
        made |= {"cellDataType": "boolean", "width": 72, ":editable": f"({{ data }}) => data[{key}] != null"}
    elif heading == words.RULE:
        made["pinned"] = "left"
    elif heading == (words.REASON if has_inputs else words.OTHER):
        made |= {"flex": 1, "minWidth": min(width, 240 if heading == words.OTHER else 140)}
    if width == _WIDEST or heading in (words.OTHER, words.REASON):
        made |= {"wrapText": True, "autoHeight": True}
    if isinstance(column, Target) or heading in (words.POINTS, words.CONFIDENCE):
        made |= {"cellClass": "result", "headerClass": "result"}
    return made
