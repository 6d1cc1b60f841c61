"""Fits a baseline to examples under kb's weights and costs, and gives its predictions as kb's are given."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from kb.comparison.baselines.estimators import build_pipeline, softmax
from kb.engine.outcomes import Predictions
from kb.engine.table import Column, Examples, Floats, Table
from kb.grammar.messages import KbError, Note, option
from kb.learners.baselines import BASELINES
from kb.learners.method import Monitor, Options
from kb.learners.rows import costs
from kb.learners.rows.sampling import stratified_sample


class FittedBaseline:
    """A baseline that has learned from some examples, and from no others: its encoding too is theirs.

    Costs are weights for a model that takes them and gives no chances. Any other decides for the class whose
    score times its cost is highest. A model that takes no weights is balanced through its scores.
    """

    def __init__(self, name: str, examples: Examples, options: Options, monitor: Monitor) -> None:
        self._name, self._traits, target = name, BASELINES[name], examples.target
        self._check(examples, options)
        most = options.settings.get("max_rows")
        if isinstance(most, int) and examples.row_count > most:
            examples = examples.take(stratified_sample(examples.labels, most, options.seed))
            monitor.note(Note("sampled", f"`{name}` learned from {examples.row_count:,} rows"))
        lines = costs.cost_lines(options.given, options.costs, target)
        self._costs = {each.conclusion: each.cost for each in lines}
        weighed_costs = self._costs if self._traits.weighs_rows and not self._traits.gives_chances else {}
        self._prices = np.array([1 if weighed_costs else self._costs.get(each, 1) for each in target.classes])
        self._evening = np.ones(examples.class_count)
        fit_with = {}
        if self._traits.weighs_rows:
            fit_with["model__sample_weight"] = costs.row_weights(examples, options.balanced, weighed_costs)
        elif options.balanced:
            self._evening /= examples.class_sizes().clip(1)

        telling = [each for each in examples.table.columns if _varies(each) and np.ptp(examples.labels)]
        numbers = [each.name for each in telling if _is_number(each)]
        categories = [each.name for each in telling if not _is_number(each)]
        self._columns = numbers + categories
        self._pipeline = build_pipeline(
            name, options.settings, target.kind == "amount", options.seed, len(numbers), len(categories)
        )
        with self._as_kb_error():
            self._pipeline.fit(self._matrix(examples.table), examples.labels, **fit_with)

    def _check(self, examples: Examples, options: Options) -> None:
        target, weights = examples.target, examples.weights
        if target.kind == "amount" and not self._traits.learns_amounts:
            able = ", ".join(f"`{name}`" for name, each in BASELINES.items() if each.learns_amounts)
            fault = f"`{self._name}` learns classes, and `{target.name}` is an amount. "
            raise KbError("needs-classes", fault + f"Use one of {able}, or pass " + option("bins", 4))
        costs.require_classes(target, balanced=options.balanced)
        costs.check_costs(options.costs, target)
        if weights is not None and weights.min() < weights.max() and not self._traits.weighs_rows:
            able = ", ".join(f"`{name}`" for name, each in BASELINES.items() if each.weighs_rows)
            raise KbError(
                "weights-not-taken", f"`{self._name}` cannot weigh rows. These baselines can: {able}."
            )

    @property
    def size(self) -> tuple[int | None, int | None]:
        """For a tree, its leaves and the tests on all the paths to them: its size as rules."""
        tree = getattr(self._pipeline[-1], "tree_", None)
        if tree is None:
            return (1, 0) if self._name == "cart" else (None, None)
        depths = tree.compute_node_depths()[tree.children_left < 0] - 1
        return len(depths), int(depths.sum())

    def predict(self, examples: Examples) -> Predictions:
        target, outcomes, matrix = examples.target, examples.labels, self._matrix(examples.table)
        with self._as_kb_error():
            if target.kind == "amount":
                amounts = self._pipeline.predict(matrix)
                return Predictions.of_amounts(target, outcomes, amounts, examples.weights, examples.groups)
            scores = np.zeros((examples.row_count, examples.class_count))
            scores[:, self._pipeline.classes_] = self._scores(matrix)
            if not np.isfinite(scores).all():
                raise ValueError("its scores overflowed")
            scores *= self._evening
            scores /= scores.sum(axis=1, keepdims=True)
            has_margins = not hasattr(self._pipeline, "predict_proba")
            decided = (
                self._pipeline.predict(matrix) if has_margins else (scores * self._prices).argmax(axis=1)
            )
        rest = self._costs, examples.weights, examples.groups
        return Predictions(target, outcomes, decided, scores, *rest, not self._traits.gives_chances)

    def _scores(self, matrix: Floats) -> Floats:
        if hasattr(self._pipeline, "predict_proba"):
            return np.asarray(self._pipeline.predict_proba(matrix))
        margins = self._pipeline.decision_function(matrix)
        return softmax(margins if margins.ndim == 2 else np.column_stack([np.zeros(len(margins)), margins]))

    def _matrix(self, table: Table) -> Floats:
        """Ordered categories are their ranks. A blank among other categories is a category of its own."""
        matrix = np.empty((table.row_count, len(self._columns)), order="F")
        for place, column in enumerate(table.select(self._columns).columns):
            matrix[:, place] = np.where(column.known() | (not _is_number(column)), column.values, np.nan)
        return matrix

    @contextmanager
    def _as_kb_error(self) -> Iterator[None]:
        """scikit-learn's warnings, of collinear columns and the like, would come once a fold."""
        try:
            with warnings.catch_warnings(action="ignore"):
                yield
        except (ValueError, IndexError) as error:
            # Discriminant analysis fails with an IndexError when the spread within the classes is nil.
            is_flat = isinstance(error, IndexError) and self._name == "lda"
            cause = "no column varies within a class" if is_flat else str(error).partition("\n")[0]
            raise KbError("baseline-failed", f"scikit-learn could not run `{self._name}`: {cause}") from error


def _is_number(column: Column) -> bool:
    return not column.is_category or column.attribute.ordered


def _varies(column: Column) -> bool:
    values = column.values[column.known()] if _is_number(column) else column.values
    return bool(len(values) and values.min() < values.max())
