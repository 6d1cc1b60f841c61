"""A `Record` as columns of the `versions` table, and back."""

import json
from collections.abc import Mapping
from typing import Any

from kb.engine.metrics import Confusion
from kb.record import Record, RuleStatistics, Training, Validation


def to_columns(record: Record) -> dict[str, Any]:
    validation = record.validation and {
        "folds": record.validation.folds,
        "accuracy": record.validation.accuracy,
        **vars(record.validation.confusion),
    }
    return {
        "method": record.method,
        "settings": json.dumps(record.settings),
        "seed": record.seed,
        "hand_edited": record.hand_edited,
        "training": record.training and json.dumps(vars(record.training)),
        "validation": validation and json.dumps(validation),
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
        statistics={label: RuleStatistics(**each) for label, each in json.loads(row["statistics"]).items()},
    )


def _training(fields: dict[str, Any]) -> Training:
    ranges = {name: (low, high) for name, (low, high) in fields.pop("ranges").items()}
    return Training(ranges=ranges, earlier=tuple(fields.pop("earlier")), **fields)


def _validation(fields: dict[str, Any]) -> Validation:
    confusion = Confusion(tuple(fields["classes"]), tuple(map(tuple, fields["counts"])))
    scores = {"accuracy": confusion.accuracy, "balanced_accuracy": confusion.balanced_accuracy}
    return Validation(fields["folds"], confusion, scores)
