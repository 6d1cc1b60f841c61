"""The formats that rules are exported to and imported from. Everything that needs one asks this table.

Opening any rule file asks it too, so a format's module is imported only when it is called.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from kb.grammar.messages import KbError, Note, option
from kb.grammar.model import RuleSet
from kb.grammar.problems import Problem, RuleError, format_problems


class Imported(NamedTuple):
    """The rules of a file, and the rule text that they were parsed from."""

    rules: RuleSet
    text: str
    notes: tuple[Note, ...] = ()


class PlacedError(RuleError):
    """The errors of an imported file. Each message starts with its place there, so no line is quoted."""

    def __init__(self, problems: Sequence[Problem], text: str, source: str) -> None:
        super().__init__(problems, text, source)
        placeless = [replace(each, line=0) for each in problems]
        KbError.__init__(self, self.code, format_problems(placeless, "", source))


class Reader(NamedTuple):
    """`read` raises a `PlacedError`. `place` words problems that are found later in the text it gave.

    `noun` and `editor` say what such a file is called, and what it is edited in.
    """

    read: Callable[[Path], Imported]
    place: Callable[[Sequence[Problem], str], list[Problem]]
    noun: str
    editor: str


class Format(NamedTuple):
    """`write` takes a `RuleSet` and the keywords named in `options`, and returns the text or the bytes."""

    endings: tuple[str, ...]
    write: Callable[..., str | bytes] | None = None
    options: tuple[str, ...] = ()
    reader: Reader | None = None


def _lazy(module: str, function: str) -> Callable[..., Any]:
    return lambda *arguments, **keywords: getattr(import_module(module), function)(*arguments, **keywords)


FORMATS = {
    "rules": Format((".rules",), _lazy("kb.listing.records", "annotated_text"), ("statistics",)),
    "json": Format((".json",), _lazy("kb.exchange.json", "to_json")),
    "sql": Format((".sql",), _lazy("kb.exchange.sql", "to_sql"), ("dialect", "table", "scores", "reasons")),
    "python": Format((".py",), _lazy("kb.exchange.code", "to_python"), ("labels_of",)),
    "javascript": Format((".mjs",), _lazy("kb.exchange.code", "to_javascript"), ("labels_of",)),
    "pmml": Format((".pmml",), _lazy("kb.exchange.pmml", "to_pmml"), ("labels_of",)),
    "xlsx": Format(
        (".xlsx",),
        _lazy("kb.exchange.workbook.writing", "to_workbook"),
        reader=Reader(
            _lazy("kb.exchange.workbook.reading", "read_workbook"),
            _lazy("kb.exchange.errors", "placed_by_notes"),
            noun="workbook",
            editor="a spreadsheet",
        ),
    ),
    "dmn": Format(
        (".dmn",),
        _lazy("kb.exchange.dmn.writing", "to_dmn"),
        reader=Reader(
            _lazy("kb.exchange.dmn.reading", "read_dmn"),
            _lazy("kb.exchange.errors", "placed_by_notes"),
            noun="model",
            editor="a DMN editor",
        ),
    ),
}


def writers() -> dict[str, Callable[..., str | bytes]]:
    return {name: each.write for name, each in FORMATS.items() if each.write}


def export_endings() -> dict[str, str]:
    """The format that is written for each ending."""
    return {ending: name for name in writers() for ending in FORMATS[name].endings}


def format_of(path: Path) -> str:
    """The export format that a file's ending stands for."""
    names = export_endings()
    if path.suffix.lower() not in names:
        advice = f"End the name with one of {', '.join(names)}, or name the format with " + option("format")
        raise KbError("unknown-format", f"the ending of {path} is that of no export format. " + advice)
    return names[path.suffix.lower()]


def loadable() -> dict[str, Format]:
    """The formats that rules can be loaded from: rule text, and each that has a reader."""
    return {name: each for name, each in FORMATS.items() if each.reader or name == "rules"}


def reader_of(path: Path) -> Reader | None:
    """None for rule text, which may have any other ending."""
    ending = path.suffix.lower()
    return next((each.reader for each in loadable().values() if ending in each.endings), None)


def placed(error: RuleError, path: Path | None) -> RuleError:
    """The error with its problems placed in the file that the rules came from."""
    reader = reader_of(path) if path else None
    if reader is None or isinstance(error, PlacedError):
        return error
    return PlacedError(reader.place(error.problems, error.text), error.text, error.source)
