"""Draws views in the page, with the report's markup. Messages name the page's fields in place of flags."""

import re
import tempfile
from collections.abc import Callable, Iterable, Sequence

from nicegui import ui

from kb.grammar.messages import KbError, Note, Phrase, Text, phrase
from kb.grammar.problems import RuleError
from kb.report.markup import Drawer, Html, tag
from kb.view import Cell, Paragraph, Part

LABELS = {
    "target": "Column to predict",
    "method": "Method",
    "name": "Name",
    "ignore": "Leave out",
    "amount": "Predict it as",
    "bins": "Predict it as",
    "settings": "More options",
    "start": "Learn again",
    "data": "Add a table",
    "max_rules": "Most rules",
    "max_conditions": "Most tests in a rule",
    "crisp": "No soft thresholds",
    "balanced": "Weigh every class equally",
    "costs": "Cost of missing a class",
    "recall": "Share of a class to find",
    "budget": "Share of rows to flag",
    "precision": "Share of flags that are right",
    "exposure": "Time at risk of each row",
    "count": "Cases that each row stands for",
    "weight": "Weight of each row",
    "group": "Subject of each row",
    "time": "Time of each row",
    "as_category": "Read as categories",
    "missing": "Words that mean a blank",
    "delimiter": "Separator",
    "decimal": "Decimal mark",
    "day_first": "Order of dates",
    "header": "First row",
    "skip_lines": "Lines above the table",
    "sheet": "Sheet",
    "encoding": "Encoding",
}
"""The label of the field for each of the library's options."""

_OPTION = re.compile(r"`(?:ReadOptions\()?(\w+)=([^`]*?)\)?`")
_UPLOADS = re.compile(re.escape(tempfile.gettempdir()) + r"[/\\]kb-\w+[/\\]\w+[/\\]")
_FOLLOW_LINK = """(event) => {
  const link = event.target.closest('a[href^="#"]');
  if (link) { event.preventDefault(); emit(link.getAttribute("href").slice(1)); }
}"""


def worded(text: Text | Exception) -> str:
    """A message for the page. Hints that only suit the command line are left out."""

    def field(found: re.Match[str]) -> str:
        value = re.sub(r"[][{}']|^(\.\.\.|True|False|N)$", "", found[2])
        return f"“{LABELS[found[1]]}”" + (f" ({value})" if value else "") if found[1] in LABELS else found[0]

    if isinstance(text, OSError):
        return text.strerror or str(text)
    if isinstance(text, Exception) and not isinstance(text, KbError):
        return "out of memory" if isinstance(text, MemoryError) else str(text)
    both = phrase(text)
    return _UPLOADS.sub(
        "", both.python if both.python == both.command_line else _OPTION.sub(field, both.python)
    )


def sentence(text: Text | Exception) -> str:
    """A message with a capital, unless it starts with a file's name or the like."""
    words = worded(text)
    return words[:1].upper() + words[1:] if re.match(r"[a-z]+[ ,]", words) else words


def fault_view(error: Exception) -> list[Part]:
    lines = [sentence(error)]
    if isinstance(error, RuleError):
        lines = [
            sentence(each.message + (f"; {each.fix}" if each.fix else "")) for each in error.problems[:10]
        ]
    return [Paragraph(line, "caution") for line in lines]


def notes_view(notes: Iterable[Note]) -> list[Part]:
    return [Paragraph(sentence(note), "footnote") for note in notes]


class PageDrawer(Drawer):
    def _words(self, cell: Cell) -> Html:
        """What a message has in backquotes is set as code."""
        if not isinstance(cell, str | Phrase):
            return super()._words(cell)
        pieces = re.split(r"`([^`\n]+)`", worded(cell))
        draw = super()._words
        return Html(
            "".join(tag("code", each) if place % 2 else draw(each) for place, each in enumerate(pieces))
        )


def markup(parts: Iterable[Part], classes: Sequence[str] = ()) -> str:
    """Charts take a while, so call this in a thread."""
    return "".join(map(PageDrawer(classes).draw, parts))


class View(ui.html):
    """Shows parts. `on_link` gets the anchor of each `Link` that is followed."""

    def __init__(self, parts: Iterable[Part] = (), on_link: Callable[[str], object] | None = None) -> None:
        super().__init__(markup(parts), sanitize=False)  # `tag` has escaped all text.
        self.classes("view")
        if on_link:
            self.on("click", lambda event: on_link(event.args), js_handler=_FOLLOW_LINK)

    def show(self, parts: Iterable[Part], classes: Sequence[str] = ()) -> None:
        self.set_content(markup(parts, classes))
