"""Draws any part of a result as HTML, in the styles of `page.css`. All text is escaped by `tag`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

from kb.engine.outcomes import Confusion
from kb.grammar.messages import Phrase, Text, phrase
from kb.grammar.problems import visible
from kb.report import drawing
from kb.report.diagrams import BOX_HEIGHT, Diagram, Incidence
from kb.view import (
    Bar,
    Cell,
    Chart,
    ClassName,
    Code,
    Grid,
    Line,
    Link,
    Paragraph,
    Part,
    Role,
    Section,
    Styled,
)
from kb.wording import FIGURE, number_text

_STYLE_TAGS = {"strong": "strong", "small": "small", "name": "bdi", "term": "b", "old": "del", "new": "ins"}
_ROLE_CLASSES = {"figure": "figure", "bar": "measure", "word": "tight", "text": "wide", "prose": "wide"}
_MANY_CLASSES = 6
_MOST_HEADING_LETTERS = 24


class Html(str):
    """Markup, as opposed to text."""


def tag(name: str, *content: Text | Iterable[Text], css: str | None = None, **attributes: object) -> Html:
    """An element. Content that is not `Html` stays text. `data_label` stands for `data-label`."""
    pairs = {"class": css or None} | {key.replace("_", "-"): value for key, value in attributes.items()}
    opening = "".join(f' {key}="{_escaped(str(value))}"' for key, value in pairs.items() if value is not None)
    return Html(f"<{name}{opening}>{_joined(content)}</{name}>")


def _joined(content: Iterable[Text | Iterable[Text]]) -> Html:
    return Html(
        "".join(_escaped(each) if isinstance(each, str | Phrase) else _joined(each) for each in content)
    )


def _escaped(text: Text) -> str:
    """Control characters are spelled out. A reader may not be the page's maker, so options are flags."""
    if isinstance(text, Html):
        return text
    return escape("\n".join(map(visible, phrase(text).command_line.split("\n"))))


class Drawer:
    """`classes` are those that get a colour, in order."""

    def __init__(self, classes: Sequence[str] = ()) -> None:
        self._colours = drawing.class_colours(classes)

    def draw(self, part: Part) -> Html:
        match part:
            case Paragraph():
                return self._words(part)
            case Grid():
                return self._grid(part)
            case Chart():
                return self._chart(part)
        return self._section(part)

    def _section(self, section: Section) -> Html:
        title, layout = self._words(section.title), section.layout
        if layout in ("folded", "unfolded"):
            text = (self._words(each.words) for each in section.parts if isinstance(each, Paragraph))
            is_open = "" if layout == "unfolded" else None
            return tag("details", tag("summary", title), tag("pre", text), open=is_open)
        parts = [Html(self.draw(each) + "\n") for each in section.parts]
        if layout in ("findings", "list"):
            parts = [tag("ul", (tag("li", each) for each in parts), css=layout)]
        elif layout != "plain":
            parts = [tag("div", parts, css=layout)]
        if section.anchor:
            return tag("section", tag("h2", title), parts, id=section.anchor)
        return _joined([tag("h3", title), parts] if title else parts)

    def _words(self, cell: Cell) -> Html:
        match cell:
            case None:
                return Html()
            case str() | Phrase():
                return _joined([cell])
            case int() | float():
                return Html(number_text(cell))
            case Code():
                return tag("code", cell.text)
            case Link():
                return tag("a", cell.text, href=f"#{cell.anchor}")
            case ClassName():
                colour = self._colours.get(cell.name) if cell.is_coloured else None
                dot = tag("i", style=f"background:{colour or drawing.OTHER_COLOUR}")
                return tag("span", dot, tag("bdi", cell.name), css="class")
            case Styled() if cell.style in _STYLE_TAGS:
                return tag(_STYLE_TAGS[cell.style], self._words(cell.words))
            case Styled():
                return tag("span", self._words(cell.words), css=cell.style)
            case Bar():
                filling = tag("div", tag("i", style=f"width:{100 * cell.share:.1f}%"))
                return tag("div", tag("span", cell.text), " ", filling, css="bar")
            case Paragraph():
                return tag("p", self._words(cell.words), css=None if cell.tone == "plain" else cell.tone)
        return _joined(map(self._words, cell))

    def _grid(self, grid: Grid) -> Html:
        """On a narrow screen, each row of a table with text in it becomes a block."""
        roles = grid.roles or [_role(grid, place) for place in range(len(grid.headings))]
        columns = list(zip(grid.headings, roles, strict=True))
        headings = (tag("th", text, css="figure" if role == "figure" else None) for text, role in columns)
        groups: list[list[Html]] = [[]]
        for row in grid.rows:
            if len(row) < len(columns):
                groups.append([])
                cells = [tag("th", self._words(row[0]), scope="rowgroup", colspan=len(columns))]
            else:
                cells = [self._cell(cell, *column) for cell, column in zip(row, columns, strict=True)]
            groups[-1].append(Html(tag("tr", cells) + "\n"))
        bodies = (tag("tbody", rows) for rows in groups if rows)
        css = "stacked" if "text" in roles or "prose" in roles else None
        table = tag("table", tag("thead", tag("tr", headings)), bodies, css=css)
        return tag("div", table, css=f"grid {grid.name or ''}".strip())

    def _cell(self, cell: Cell, heading: str, role: Role) -> Html:
        if role == "key":
            return tag(
                "th", self._words(Styled(cell, "name") if isinstance(cell, str) else cell), scope="row"
            )
        if role == "figure" and isinstance(cell, Bar):
            cell = cell.text
        label = None if role == "prose" else heading
        return tag("td", self._words(cell), css=_ROLE_CLASSES[role], data_label=label)

    def _chart(self, chart: Chart) -> Html:
        figure = chart.figure
        if isinstance(figure, Confusion):
            picture = tag("div", self._matrix(figure), css="scroll")
        elif isinstance(figure, Diagram):
            picture = tag("div", _diagram(figure), css="scroll")
        else:
            svg = drawing.draw(figure)
            picture = _svg(Html(svg.content), svg.description, viewBox=svg.view_box)
            if isinstance(figure, Incidence):
                picture = tag("div", picture, css="scroll hypergraph")
        title = tag("h4", tag("bdi", chart.title)) if chart.title else ""
        caption = tag("figcaption", map(self._words, chart.caption)) if chart.caption else ""
        return tag("figure", title, picture, caption) if title or caption else picture

    def _matrix(self, confusion: Confusion) -> Html:
        """Where the classes' names would not fit above the columns, they are numbered."""
        names = confusion.classes
        has_many = len(names) > _MANY_CLASSES
        is_numbered = has_many or sum(map(len, names)) > _MOST_HEADING_LETTERS
        headings = [str(number) for number in range(1, len(names) + 1)] if is_numbered else list(names)
        if confusion.undecided:
            headings.append("none" if is_numbered else "undecided")
        over = tag("tr", tag("td"), tag("th", "Decided as", css="over", colspan=len(headings)))
        columns = (tag("th", each, scope="col") for each in headings)
        rows = [tag("thead", over, tag("tr", tag("th", "True class", css="side"), columns))]
        for own, counts in enumerate(confusion.counts):
            number: Line = [Styled(headings[own], "soft"), " "] if is_numbered else []
            side = tag(
                "th", tag("div", self._words([number, ClassName(names[own])])), css="side", scope="row"
            )
            cells = [_matrix_cell(count, sum(counts), place == own) for place, count in enumerate(counts)]
            rows.append(tag("tr", side, cells[: len(headings)]))
        return tag("table", rows, css="matrix many" if has_many else "matrix")


def _role(grid: Grid, place: int) -> Role:
    cells = [row[place] for row in grid.rows if place < len(row)]
    if any(isinstance(each, Bar) for each in cells):
        return "bar"
    others = (each for each in cells if not isinstance(each, int | float | None))
    return "figure" if all(isinstance(each, str) and FIGURE.fullmatch(each) for each in others) else "text"


def _matrix_cell(count: int, total: int, is_right: bool) -> Html:
    if not count:
        return tag("td", "·", css="none")
    return tag("td", f"{count:,}", css="hit" if is_right else "miss", style=f"--share:{count / total:.2f}")


def _diagram(diagram: Diagram) -> Html:
    shapes = [tag("path", d=f"{path}l-6,-3v6l6,-3") for path in diagram.paths]
    for box in diagram.boxes:
        left, top, width = (f"{each:.1f}" for each in (box.x, box.y - BOX_HEIGHT / 2, box.width))
        corner = BOX_HEIGHT // 2 if box.kind == "let" else 4
        outline = tag("rect", x=left, y=top, width=width, height=BOX_HEIGHT, rx=corner)
        text = tag("text", box.text, x=f"{box.x + box.width / 2:.1f}", y=f"{box.y:.1f}")
        shapes.append(tag("g", outline, text, css=box.kind))
    sizes = f"max-width:{int(diagram.width * 1.1)}px;min-width:{int(diagram.width * 0.7)}px"
    view_box = f"-2 0 {diagram.width + 4} {diagram.height}"
    return _svg(_joined(shapes), "What each decision rests on", css="links", viewBox=view_box, style=sizes)


def _svg(content: Html, description: str, **attributes: Any) -> Html:
    return tag("svg", content, **attributes, role="img", aria_label=description)
