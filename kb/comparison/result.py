"""What a comparison found."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from statistics import fmean, stdev
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from kb.comparison.outputs import diagram_of, open_outputs
from kb.comparison.ranks import Ranking, rank_methods
from kb.engine.outcomes import MEASURES
from kb.files import Location
from kb.grammar.messages import Note
from kb.tables.cells.untyped import text_array, to_arrow
from kb.wording import counted

if TYPE_CHECKING:
    import pandas

Row = dict[str, Any]


@dataclass(frozen=True)
class Fold:
    """One method on one fold, which tests `rows` rows. Repeats and folds count from 1.

    `rules` and `conditions` are None for a baseline that has none. `kept` has the attributes of any reduct.
    """

    table: str
    method: str
    repeat: int
    fold: int
    rows: int
    scores: dict[str, float]
    rules: int | None
    conditions: int | None
    seconds: float
    kept: tuple[str, ...] | None = None

    @property
    def attributes(self) -> int | None:
        return None if self.kept is None else len(self.kept)

    def to_dict(self, measures: list[str], figures: Sequence[str]) -> Row:
        row = {name: getattr(self, name) for name in ("table", "method", "repeat", "fold", "rows")}
        row |= {name: self.scores.get(name) for name in measures}
        row |= {name: getattr(self, name) for name in figures}
        return row | ({"kept": ", ".join(self.kept or ())} if "attributes" in figures else {})


@dataclass(frozen=True)
class Skipped:
    table: str
    method: str
    reason: Note


@dataclass(frozen=True, repr=False)
class Comparison:
    """Each method's results on each fold.

    `baselines` has each table's share of its majority class or, for amounts, the RMSE of their mean.
    """

    metric: str
    folds: list[Fold]
    skipped: list[Skipped]
    baselines: dict[str, float]

    @cached_property
    def measures(self) -> list[str]:
        """The measures that some fold has. A result has None for one that its method does not give."""
        return [name for name in MEASURES if any(name in fold.scores for fold in self.folds)]

    @cached_property
    def figures(self) -> list[str]:
        """The names of the sizes and the time. `attributes` is among them if some entry has a reduct."""
        figures = ["rules", "conditions", "seconds"]
        return ["attributes", *figures] if any(fold.kept is not None for fold in self.folds) else figures

    @cached_property
    def results(self) -> list[Row]:
        """A record for each table and method, best first within a table: the folds' means and spreads."""
        groups: dict[tuple[str, str], list[Fold]] = defaultdict(list)
        for fold in self.folds:
            groups[fold.table, fold.method].append(fold)
        tables = list(self.baselines)

        def place(row: Row) -> tuple[float, ...]:
            size = math.inf if row["conditions"] is None else row["conditions"]
            return tables.index(row["table"]), -round(self._merit(row), 9), size

        return sorted((_summary(folds, self.measures, self.figures) for folds in groups.values()), key=place)

    @cached_property
    def ranking(self) -> Ranking | None:
        """Ranks the methods that ran on every table. None with fewer than two of those, or one table."""
        scores: dict[str, list[float]] = defaultdict(list)
        for row in self.results:
            scores[row["method"]].append(self._merit(row))
        complete = {method: each for method, each in scores.items() if len(each) == len(self.baselines)}
        return rank_methods(complete) if min(len(complete), len(self.baselines)) > 1 else None

    def _merit(self, row: Row) -> float:
        """The row's score by the metric, signed so that higher is better."""
        return float(row[self.metric] if MEASURES[self.metric].higher_is_better else -row[self.metric])

    def fold_rows(self) -> list[Row]:
        return [fold.to_dict(self.measures, self.figures) for fold in self.folds]

    def fold_table(self) -> pa.Table:
        rows = self.fold_rows()
        columns = [[row[name] for row in rows] for name in rows[0]]
        arrays = [
            text_array(each)
            if isinstance(each[0], str)
            else to_arrow(np.array(each, float if None in each else None))
            for each in columns
        ]
        return pa.Table.from_arrays(arrays, list(rows[0]))

    def to_frame(self, per_fold: bool = False) -> pandas.DataFrame:
        import pandas

        return pandas.DataFrame(self.fold_rows() if per_fold else self.results)

    def to_svg(self) -> str:
        """The critical-difference diagram of `ranking`."""
        return diagram_of(self.ranking)

    def save(self, *paths: Location) -> None:
        """Writes the diagram to each path that ends in `.svg`, and each fold's results to any other."""
        with open_outputs(paths) as write:
            write(self.fold_table(), self.ranking)

    def to_dict(self) -> Row:
        return {
            "metric": self.metric,
            "results": self.results,
            "baselines": self.baselines,
            "skipped": [asdict(each) for each in self.skipped],
            "ranking": self.ranking and self.ranking.to_dict(),
            "folds": self.fold_rows(),
        }

    def __repr__(self) -> str:
        methods = counted(len({fold.method for fold in self.folds}), "method")
        return f"<Comparison by {self.metric}: {methods} on {counted(len(self.baselines), 'table')}>"


def _summary(folds: list[Fold], measures: list[str], figures: list[str]) -> Row:
    """Each measure's mean and spread, over the folds that have it."""
    row: Row = {"table": folds[0].table, "method": folds[0].method}
    for name in measures:
        scores = [fold.scores[name] for fold in folds if name in fold.scores]
        row |= {name: fmean(scores) if scores else None, f"{name}_sd": stdev(scores) if scores[1:] else None}
    for name in figures:
        values = [getattr(fold, name) for fold in folds]
        row[name] = None if None in values else fmean(values)
    return row | ({"kept": _kept(folds)} if "attributes" in figures else {})


def _kept(folds: list[Fold]) -> str:
    """The attributes of the folds' reducts, commonest first. One that some fold left out has its count."""
    counts = Counter(name for fold in folds for name in fold.kept or ()).most_common()
    return ", ".join(
        f"{name} ({count} of {len(folds)})" if count < len(folds) else name for name, count in counts
    )
