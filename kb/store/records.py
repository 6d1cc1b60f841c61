"""A `Record` as columns of the `versions` table, and back."""

import json
from collections.abc import Mapping
from typing import Any

from kb.engine.outcomes.kind import KINDS
from kb.engine.outcomes.summaries import CalibrationBand, ClassCurves, Confusion
from kb.record import Distribution, Record, RuleStatistics, Subject, Training, Validation


def to_columns(record: Record) -> dict[str, Any]:
    return {
        "method": record.method,
        "settings": json.dumps(record.settings),
        "seed": record.seed,
        "hand_edited": record.hand_edited,
        "training": record.training and json.dumps(vars(record.training), default=vars),
        "validation": record.validation and json.dumps(_validation_fields(record.validation), default=vars),
        "statistics": json.dumps({label: vars(each) for label, each in record.statistics.items()}),
    }


def from_columns(row: Mapping[str, Any]) -> Record:
    return Record(
        method=row["method"],
        settings=json.loads(row["settings"]),
        seed=row["seed"],
        hand_edited=bool(row["hand_edited"]),
        training=row["training"] and _training(json.loads(row["training"])),
        validation=row["validation"] and _validation(json.loads(row["validation"])),
        statistics={label: _statistics(each) for label, each in json.loads(row["statistics"]).items()},
    )


def _statistics(fields: dict[str, Any]) -> RuleStatistics:
    bands = _tuples(fields.pop("bands", []))
    return RuleStatistics(**fields, bands=bands)


def _training(fields: dict[str, Any]) -> Training:
    fields["counts"] = tuple(map(_distribution, fields.get("counts", ())))
    ranges = {name: (low, high) for name, (low, high) in fields.pop("ranges").items()}
    return Training(ranges=ranges, earlier=tuple(fields.pop("earlier")), **fields)


def _distribution(fields: dict[str, Any]) -> Distribution:
    cuts, categories, shares = _tuples([fields[key] for key in ("cuts", "categories", "shares")])
    return Distribution(Subject(*fields["subject"]), fields["kind"], cuts, categories, shares, fields["rows"])


def _validation_fields(validation: Validation) -> dict[str, Any]:
    fields = {name: each for name, each in vars(validation).items() if name != "summary"}
    return validation.summary.stored() | fields


def _validation(fields: dict[str, Any]) -> Validation:
    """Older versions have only the folds and the counts."""
    summary = next(filter(None, (kind.read_summary(fields) for kind in KINDS.values())))
    interval, scores = fields.get("auc_interval"), fields.get("scores", {})
    if isinstance(summary, Confusion):
        scores = {"accuracy": summary.accuracy, "balanced_accuracy": summary.balanced_accuracy} | scores
    return Validation(
        fields["folds"],
        summary,
        scores,
        interval and tuple(interval),
        tuple(map(_curves, fields.get("curves", ()))),
        fields.get("attribute_folds", {}),
        fields.get("dealing"),
        fields.get("target"),
    )


def _curves(fields: dict[str, Any]) -> ClassCurves:
    bands = tuple(CalibrationBand(**each) for each in fields.pop("bands"))
    return ClassCurves(roc=_tuples(fields.pop("roc")), bands=bands, **fields)


def _tuples(rows: list[list[Any]]) -> tuple[Any, ...]:
    return tuple(map(tuple, rows))
