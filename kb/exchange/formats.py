"""The export formats. `KnowledgeBase.export` and `kb export` both read this table."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from kb.exchange.code import to_javascript, to_python
from kb.exchange.json import to_json
from kb.exchange.pmml import to_pmml
from kb.exchange.sql import to_sql
from kb.grammar.messages import KbError, option
from kb.grammar.model import RuleSet
from kb.listing.records import annotated_text


@dataclass(frozen=True)
class ExportFormat:
    """`write` takes a `RuleSet` and the keywords named in `options`, and returns the text or the bytes."""

    endings: tuple[str, ...]
    write: Callable[..., str | bytes]
    options: tuple[str, ...] = ()


def _to_workbook(rules: RuleSet) -> bytes:
    from kb.exchange.workbook.writing import (
        to_workbook,  # It loads pyarrow, which the other formats are spared.
    )

    return to_workbook(rules)


FORMATS = {
    "rules": ExportFormat((".rules",), annotated_text, ("statistics",)),
    "json": ExportFormat((".json",), to_json),
    "sql": ExportFormat((".sql",), to_sql, ("dialect", "table", "scores", "reasons")),
    "python": ExportFormat((".py",), to_python, ("labels_of",)),
    "javascript": ExportFormat((".mjs",), to_javascript, ("labels_of",)),
    "pmml": ExportFormat((".pmml",), to_pmml, ("labels_of",)),
    "xlsx": ExportFormat((".xlsx",), _to_workbook),
}


def format_of(path: Path) -> str:
    """The format that a file's ending stands for."""
    names = {ending: name for name, each in FORMATS.items() for ending in each.endings}
    if path.suffix.lower() not in names:
        advice = f"End the name with one of {', '.join(names)}, or name the format with " + option("format")
        raise KbError("unknown-format", f"the ending of {path} is that of no export format. " + advice)
    return names[path.suffix.lower()]
