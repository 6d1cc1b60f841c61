"""Presents stored versions, for `list` and `log`."""

from datetime import datetime
from typing import Any

from kb.cli.output import print_rows
from kb.listing.records import headline
from kb.record import Validation
from kb.store.store import Version

_ORIGIN_COLUMNS = ["name", "version", "parent", "created", "action", "method", "hand_edited"]
COLUMNS = [*_ORIGIN_COLUMNS, "rules", "conditions", "accuracy", "message"]
JSON_COLUMNS = [*COLUMNS, "settings", "seed", "data", "fingerprint", "kb_version"]


def print_versions(versions: list[Version], table_columns: list[str], output_format: str) -> None:
    columns = {"table": table_columns, "csv": COLUMNS, "json": JSON_COLUMNS}[output_format]
    print_rows(columns, map(_for_reading if output_format == "table" else _as_row, versions), output_format)


def _as_row(version: Version) -> dict[str, Any]:
    record = version.record
    return {
        **vars(version),
        **vars(record),
        "rules": version.rule_count,
        "conditions": version.condition_count,
        "accuracy": record.validation and record.validation.accuracy,
        "data": record.training and record.training.source,
        "fingerprint": record.training and record.training.fingerprint,
    }


def _for_reading(version: Version) -> dict[str, Any]:
    row, record = _as_row(version), version.record
    origin = [record.method] if record.method else []
    start = f" from {record.settings['from']}" if "from" in record.settings else ""
    return row | {
        "saved": f"{datetime.fromisoformat(version.created).astimezone():%Y-%m-%d %H:%M}",
        "method": ", ".join(origin + ["edited" if origin else "by hand"] * record.hand_edited),
        "accuracy": _accuracy(record.validation),
        "message": version.message or (f"{record.method}{start}" if version.action == "learn" else ""),
    }


def _accuracy(validation: Validation | None) -> str:
    return headline(validation).removeprefix("accuracy ") if validation else ""
