"""LightGBM at its defaults, on one thread."""

from __future__ import annotations

import warnings
from collections.abc import Callable

import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor

from kb.engine.table import Examples, Floats, Table

warnings.filterwarnings("ignore", "X does not have valid feature names")


def matrix(table: Table) -> Floats:
    return np.column_stack([np.where(column.known(), column.values, np.nan) for column in table.columns])


def lightgbm_fit(examples: Examples) -> Callable[[], LGBMClassifier | LGBMRegressor]:
    """The fit alone, ready to be timed."""
    values = matrix(examples.table)
    categories = [index for index, column in enumerate(examples.table.columns) if column.is_category]
    model = LGBMRegressor if examples.target.kind == "amount" else LGBMClassifier
    return lambda: model(n_jobs=1, verbose=-1).fit(values, examples.labels, categorical_feature=categories)
