"""The text editor, which holds the one text and its history of undo."""

from collections.abc import Callable, Iterable, Sequence

from nicegui import ui
from nicegui.events import GenericEventArguments

from kb.grammar.highlighting import RULE_STYLES
from kb.grammar.problems import Problem

_MOST_MARKS = 500
_CODEMIRROR = ui.codemirror  # Loading it lets the page import NiceGUI's build of CodeMirror.


class Editor(ui.element, component="editor.js"):
    """`on_change` gets the whole text after each pause in typing. `lines` are the first and last selected.

    It opens with `first_line` in sight.
    """

    def __init__(self, text: str, first_line: int, on_change: Callable[[str], None]) -> None:
        super().__init__()
        self.props.update(initial=text, start=first_line, pattern=RULE_STYLES.pattern.replace("(?P<", "(?<"))
        self.lines = (1, 1)
        self._on_change, self._edition, self._pieces = on_change, 0, list[str]()
        self._typed = 0
        self.on("piece", self._receive)
        self.on("lines", lambda event: setattr(self, "lines", tuple(event.args)))

    def _receive(self, event: GenericEventArguments) -> None:
        """The text comes in pieces, as a message's size is limited. One typed before `replace` is void."""
        piece = event.args
        self._pieces[piece["place"] :] = [piece["text"]]
        if piece["isLast"] and piece["edition"] == self._edition:
            self._typed = piece["typed"]
            self._on_change("".join(self._pieces))

    def replace(self, text: str, joins: bool = False) -> None:
        """Changes the text as one step of undo or, if it `joins`, as a part of the last step."""
        self._edition += 1
        self._typed = 0
        self.run_method("replace", text, self._edition, joins)

    def underline(self, problems: Sequence[Problem], names: Iterable[str]) -> None:
        """Underlines the problems, unless the text has moved on, and offers the names for completion."""
        marks = [
            {
                "from": [each.line, each.column],
                "to": [each.end_line, each.end_column],
                "severity": each.severity,
                "text": each.message + (f"\nFix: {each.fix}" if each.fix else ""),
            }
            for each in problems[:_MOST_MARKS]
            if each.line
        ]
        self.run_method("mark", marks, list(names), self._edition, self._typed)
