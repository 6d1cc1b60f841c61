"""The export formats. `KnowledgeBase.export` and `kb export` both read this table."""

from collections.abc import Callable
from dataclasses import dataclass

from kb.export.json import to_json
from kb.export.listing import annotated_text
from kb.export.sql import to_sql


@dataclass(frozen=True)
class ExportFormat:
    """`write` takes a `RuleSet` and the keywords named in `options`, and returns the text."""

    endings: tuple[str, ...]
    write: Callable[..., str]
    options: tuple[str, ...] = ()


FORMATS = {
    "rules": ExportFormat((".rules",), annotated_text, ("statistics",)),
    "json": ExportFormat((".json",), to_json),
    "sql": ExportFormat((".sql",), to_sql, ("dialect", "table", "scores")),
}
