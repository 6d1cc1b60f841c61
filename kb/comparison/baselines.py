"""Fits the scikit-learn baselines that `kb.learners.baselines` lists, under kb's weights and costs."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

import numpy as np

from kb.engine.outcomes import Predictions
from kb.engine.outcomes.amounts import amount_predictions
from kb.engine.table import Array, Column, Examples, Floats, Table
from kb.extras import needs_extra
from kb.grammar.messages import KbError, Note, option
from kb.learners.baselines import BASELINES
from kb.learners.method import Monitor, Options
from kb.learners.rows import costs
from kb.learners.rows.sampling import stratified_sample

with needs_extra("sklearn"):
    from sklearn import neighbors, preprocessing, svm, tree
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.dummy import DummyClassifier, DummyRegressor
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import LogisticRegression
    from sklearn.naive_bayes import CategoricalNB, GaussianNB
    from sklearn.pipeline import Pipeline, make_pipeline

MOST_CATEGORIES = 32
"""A column's rarer categories are merged to leave this many, which bounds the width of its encoding."""
_MOST_STEPS = 2_000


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
        self._balancing = np.ones(examples.class_count)
        fit_with = {}
        if self._traits.weighs_rows:
            fit_with["model__sample_weight"] = costs.row_weights(examples, options.balanced, weighed_costs)
        elif options.balanced:
            self._balancing /= examples.class_sizes().clip(1)

        varying = [each for each in examples.table.columns if _varies(each) and np.ptp(examples.labels)]
        numbers = [each.name for each in varying if _is_number(each)]
        categories = [each.name for each in varying if not _is_number(each)]
        self._columns = numbers + categories
        self._pipeline = build_pipeline(
            name, options.settings, not target.classes, options.seed, len(numbers), len(categories)
        )
        with self._as_kb_error():
            self._pipeline.fit(self._matrix(examples.table), examples.labels, **fit_with)

    def _check(self, examples: Examples, options: Options) -> None:
        target, weights = examples.target, examples.weights
        if not target.classes and not self._traits.learns_amounts:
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
            if not target.classes:
                return amount_predictions(examples, self._pipeline.predict(matrix))
            scores = np.zeros((examples.row_count, examples.class_count))
            scores[:, self._pipeline.classes_] = self._scores(matrix)
            if not np.isfinite(scores).all():
                raise ValueError("its scores overflowed")
            scores *= self._balancing
            scores /= scores.sum(axis=1, keepdims=True)
            has_margins = not hasattr(self._pipeline, "predict_proba")
            decided = (
                self._pipeline.predict(matrix) if has_margins else (scores * self._prices).argmax(axis=1)
            )
        rest = self._costs, examples.weights, examples.groups
        return Predictions(
            target, outcomes, decided, scores, *rest, not self._traits.gives_chances, counts=examples.counts
        )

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


def build_pipeline(
    name: str, settings: Mapping[str, Any], for_amounts: bool, seed: int, numbers: int, categories: int
) -> Any:
    """A pipeline for a matrix of `numbers` columns of numbers, and then `categories` columns of codes.

    Its last step is called `model`.
    """
    if not numbers + categories:
        return Pipeline([("model", DummyRegressor() if for_amounts else DummyClassifier())])
    scalers = {"standard": preprocessing.StandardScaler(), "range": preprocessing.MinMaxScaler()}
    scaler = scalers.get(settings.get("scaling", "standard"), "passthrough")
    encoder = (
        preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
        if name == "naive-bayes"
        else preprocessing.OneHotEncoder(handle_unknown="infrequent_if_exist", sparse_output=False)
    )
    places = list(range(numbers + categories))
    columns = [
        ("numbers", make_pipeline(SimpleImputer(), scaler), places[:numbers]),
        ("categories", encoder.set_params(max_categories=MOST_CATEGORIES), places[numbers:]),
    ]
    model = _estimator(name, settings, for_amounts, seed, numbers)
    return Pipeline([("columns", ColumnTransformer(columns)), ("model", model)])


def _estimator(name: str, settings: Mapping[str, Any], for_amounts: bool, seed: int, numbers: int) -> Any:
    match name:
        case "knn":
            kind = neighbors.KNeighborsRegressor if for_amounts else neighbors.KNeighborsClassifier
            return kind(settings["k"], weights=settings["votes"])
        case "cart":
            limits = {key: None if value == "none" else value for key, value in settings.items()}
            return (tree.DecisionTreeRegressor if for_amounts else tree.DecisionTreeClassifier)(
                max_depth=limits["max_depth"],
                max_leaf_nodes=limits["max_leaves"],
                min_samples_leaf=limits["min_leaf"],
                random_state=seed % 2**32,
            )
        case "naive-bayes":
            return MixedNaiveBayes(numbers, settings["alpha"])
        case "lda":
            shrinkage = settings["shrinkage"] or None
            return LinearDiscriminantAnalysis("lsqr" if shrinkage else "svd", shrinkage)
        case "svm":
            given = {"C": settings["c"], "kernel": settings["kernel"], "gamma": settings["gamma"]}
            if not for_amounts:
                return svm.SVC(**given)
            # The margin and `c` are in the target's units, so the target is scaled too.
            return TransformedTargetRegressor(svm.SVR(**given), transformer=preprocessing.StandardScaler())
    return LogisticRegression(C=settings["c"], max_iter=_MOST_STEPS)


class MixedNaiveBayes(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Gaussian for the first `numbers` columns, and categorical for the rest, where -1 is an unseen value."""

    def __init__(self, numbers: int, alpha: float) -> None:
        self.numbers, self.alpha = numbers, alpha

    def fit(self, X: Floats, y: Array, sample_weight: Floats | None = None) -> Self:
        self.classes_, labels = np.unique(y, return_inverse=True)
        self.log_prior_ = np.log(np.bincount(labels, sample_weight))
        # Each part has even priors, so that the real ones count once.
        even = np.full(len(self.classes_), 1 / len(self.classes_))
        parts = GaussianNB(priors=even), CategoricalNB(alpha=self.alpha, class_prior=even)
        self.parts_ = [
            part.fit(columns, y, sample_weight) if columns.size else None
            for part, columns in zip(parts, self._split(X), strict=True)
        ]
        return self

    def predict_proba(self, X: Floats) -> Floats:
        parts = zip(self.parts_, self._split(X), strict=True)
        return softmax(self.log_prior_ + sum(part.predict_log_proba(own) for part, own in parts if part))

    def _split(self, X: Floats) -> tuple[Floats, Floats]:
        return X[:, : self.numbers], X[:, self.numbers :] + 1


def softmax(scores: Floats) -> Floats:
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    shares: Floats = powers / powers.sum(axis=1, keepdims=True)
    return shares
