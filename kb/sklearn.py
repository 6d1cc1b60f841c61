"""kb's learners and reducers as scikit-learn estimators."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from kb.base import KnowledgeBase
from kb.engine.engine import UNDECIDED, Decisions
from kb.engine.table import Array, Examples, Floats, Table
from kb.extras import needs_extra
from kb.files import Location
from kb.grammar.graph.stages import STOPPED
from kb.grammar.messages import KbError, phrase
from kb.grammar.model import Attribute, RuleSet, Target, TargetKind
from kb.grammar.words import LabelType
from kb.inference.prediction import warn_of_refusals
from kb.learners.registry import DEFAULT_METHOD
from kb.loading import load
from kb.reduction.reduce import reduce
from kb.reduction.reduced import column_to_arrow
from kb.tables.binding import read_table
from kb.tables.cells.spelling import Categories, Names, cell_text
from kb.tables.cells.untyped import Coded, to_arrow
from kb.tables.options import DEFAULTS
from kb.training.learn import learn
from kb.training.recording import heavy_rows
from kb.wording import counted, listed

with needs_extra("sklearn"):
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.feature_selection import SelectorMixin
    from sklearn.utils import (
        _safe_indexing,
        check_array,
        check_consistent_length,
        check_random_state,
        column_or_1d,
    )
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data

__all__ = ["ReductSelector", "RuleClassifier", "RuleRegressor"]

_NO_LABELS = ("", "inf", "-inf")
_TEMPORAL_TYPES = ("date", "time", "duration", "period")
_MOST_COPIED = 20_000_000
"""The most cells that a table may have once its rows are repeated by their weights."""
_TIE_BREAK = 1e-9
"""Added to the decided class's score to break a tie, so that `predict_proba` agrees with `predict`."""


class InvalidInput(KbError, ValueError):
    """Bad input, as the type that scikit-learn's users catch."""


@contextmanager
def _as_value_error() -> Iterator[None]:
    try:
        yield
    except KbError as error:
        raise InvalidInput(error.code, phrase(error)) from None


@dataclass(frozen=True)
class _Labels:
    """The distinct labels of y, sorted, with the weight of each one's rows and its name in the rules."""

    values: Array
    sizes: Array
    names: list[str]


class _Supervised(BaseEstimator):  # type: ignore[misc]
    """Turns X and y into a table with named columns, and the declaration of its target."""

    method: str
    settings: Mapping[str, object] | None
    start: KnowledgeBase | Location | None
    random_state: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.target_tags.required = True
        return tags

    def _columns(self, X: Any, y: Any = "no_validation", reset: bool = False) -> dict[str, Any]:
        """The columns of X by name, or as x0, x1 and so on. Those of a frame keep their types."""
        is_frame = hasattr(X, "columns")
        if not is_frame:
            X = check_array(X, dtype=None, ensure_all_finite=False, estimator=self)
        validate_data(self, X, y, skip_check_array=True, reset=reset)
        columns = [X[key] for key in getattr(X, "column_names", X.columns)] if is_frame else X.T
        names = getattr(self, "feature_names_in_", [f"x{place}" for place in range(len(columns))])
        return dict(zip(names, columns, strict=True))

    def _rows(
        self, X: Any, y: Any, sample_weight: Any, check: Callable[[Array], Array]
    ) -> tuple[dict[str, Any], Array, Floats | None]:
        """The columns, the values of y as `check` returns them, and any weights that are not whole."""
        columns = self._columns(X, y, reset=True)
        values = column_or_1d(y, warn=True)
        check_consistent_length(X, values)
        values = check(values)
        weights = None if sample_weight is None else _weights(sample_weight, len(values))
        if weights is not None and not (weights % 1).any() and weights.sum() * len(columns) <= _MOST_COPIED:
            # For scikit-learn, a whole weight is exactly that many rows. kb's own weights are only relative.
            rows = np.arange(len(values)).repeat(weights.astype(np.intp))
            columns = {name: _safe_indexing(column, rows) for name, column in columns.items()}
            values, weights = values[rows], None
        return columns, values, weights

    def _start(self) -> KnowledgeBase:
        return KnowledgeBase(RuleSet(), "y") if self.start is None else load(self.start)

    def _arguments(
        self,
        start: KnowledgeBase,
        target: Target,
        columns: dict[str, Any],
        cells: Any,
        weights: Floats | None,
    ) -> dict[str, Any]:
        """The arguments that `learn` and `reduce` share. `cells` are those of the target."""
        if target.name in columns:
            raise KbError(
                "target-in-features",
                f"X has a column `{target.name}`, which `start` declares as the target; drop it from X",
            )
        return {
            "data": columns | {target.name: cells},
            "method": self.method,
            "settings": self.settings,
            "start": KnowledgeBase(start.rules.revised(target=target), start.reference),
            "seed": _seed(self.random_state),
            **({} if weights is None else {"weight": weights}),
        }

    def _training(self, X: Any, y: Any, sample_weight: Any = None) -> tuple[dict[str, Any], _Labels]:
        """For a y of classes, the arguments that `learn` and `reduce` share, and the labels."""
        columns, values, weights = self._rows(X, y, sample_weight, _checked_labels)
        distinct, codes, sizes = np.unique(values, return_inverse=True, return_counts=True)
        start = self._start()
        _require_kind(start, "class")
        names = [cell_text(label) for label in distinct.tolist()]
        commonest_first = [names[at] for at in np.argsort(-sizes, kind="stable")]
        own = replace(_own_target(y, commonest_first, columns), labels=_label_type(distinct))
        target, names = _declare_classes(start.rules.target or own, names)
        arguments = self._arguments(start, target, columns, to_arrow(Coded(names, codes)), weights)
        return arguments, _Labels(distinct, np.bincount(codes, weights), names)


class _Learner(_Supervised):
    """Learns `base_`, and reads the tables that it is to decide."""

    max_rules: int | None
    max_conditions: int | None
    crisp: bool

    def _learn(self, arguments: dict[str, Any], **options: Any) -> None:
        options |= {"max_rules": self.max_rules, "max_conditions": self.max_conditions, "crisp": self.crisp}
        self.base_ = learn(**arguments, **options, validate=False)
        if not hasattr(self, "feature_names_in_"):
            self.base_ = _counting_from_x0(self.base_, arguments["data"]["x0"])

    @_as_value_error()
    def _table(self, X: Any) -> Table:
        check_is_fitted(self, "base_")
        return read_table(self._columns(X), self.base_.rules.used_attributes).table

    def _withheld(self, table: Table, classes: Array) -> Array:
        """The rows that get no result, with a warning: those refused, or stopped by a linked decision."""
        engine = self.base_.engine
        refused = warn_of_refusals(engine, table, classes)
        if engine.lowered.main.stopped_by is None:
            return refused
        undecided = np.flatnonzero(classes == UNDECIDED)
        stopped = undecided[engine.infer(table.take(undecided)).stage == STOPPED]
        if len(stopped):
            text = f"{counted(len(stopped), 'row')} got no result, since a linked decision decided nothing"
            warnings.warn(f"{text}; the first is row {stopped[0] + 1}", stacklevel=3)
        return np.concatenate([refused, stopped])


@dataclass(eq=False, repr=False)
class RuleClassifier(ClassifierMixin, _Learner):  # type: ignore[misc]
    """Learns rules, as `kb.learn` does with the same arguments. The keys of `costs` are labels of y.

    After `fit`, `base_` is the KnowledgeBase. A row that its rules leave undecided gets its likeliest class.
    One that they refuse, or that needs a linked decision which decided nothing, gets None.
    """

    method: str = DEFAULT_METHOD
    _: KW_ONLY
    max_rules: int | None = None
    max_conditions: int | None = None
    crisp: bool = False
    balanced: bool = False
    costs: Mapping[Any, float] | None = None
    settings: Mapping[str, object] | None = None
    start: KnowledgeBase | Location | None = None
    random_state: Any = 0

    @_as_value_error()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        arguments, labels = self._training(X, y, sample_weight)
        name_of = dict(zip(labels.values.tolist(), labels.names, strict=True))
        costs = {name_of.get(label, label): cost for label, cost in (self.costs or {}).items()}
        self._learn(arguments, balanced=self.balanced, costs=costs)
        self.classes_ = labels.values
        self.class_prior_ = labels.sizes / labels.sizes.sum()
        self._rule_classes = np.array([self.base_.classes.index(name) for name in labels.names])
        return self

    def predict(self, X: Any) -> Array:
        table = self._table(X)
        classes = self.base_.engine.decide(table)
        labels: Array = self.classes_[self._label_indices(classes)]
        if len(undecided := np.flatnonzero(classes == UNDECIDED)):
            decisions = self.base_.engine.infer(table.take(undecided), scores=True)
            labels[undecided] = self.classes_[self._scores(decisions).argmax(axis=1)]
        if len(withheld := self._withheld(table, classes)):
            labels = labels.astype(object)
            labels[withheld] = None
        return labels

    def predict_proba(self, X: Any) -> Floats:
        """The rules' class scores, or `class_prior_` where they give none. A row predicted as None has NaN.

        The predicted class has the highest, unless costs, `choose` lines or a `keep` rule made the decision.
        """
        table = self._table(X)
        decisions = self.base_.engine.infer(table, scores=True)
        scores = self._scores(decisions)
        if not (self.base_.rules.costs or any(stage.choices for stage in self.base_.rules.stages)):
            decided = self._label_indices(decisions.classes)
            kept = [number for number, rule in enumerate(self.base_.rules.rules) if rule.keep]
            is_stated = np.isin(decisions.rule, kept) & (decisions.confidence < scores.max(axis=1))
            behind = np.flatnonzero((scores.argmax(axis=1) != decided) & ~is_stated)
            scores[behind, decided[behind]] = scores[behind].max(axis=1) + _TIE_BREAK
        scores /= scores.sum(axis=1, keepdims=True)
        scores[self._withheld(table, decisions.classes)] = np.nan
        return scores

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # As published, these two fall short of the 83% that scikit-learn expects on its overlapping blobs.
        tags.classifier_tags.poor_score = self.method in ("afs", "neighborhood")
        tags.classifier_tags.multi_class = self.method != "card"
        return tags

    def _scores(self, decisions: Decisions) -> Floats:
        assert decisions.scores is not None
        scores: Floats = decisions.scores[:, self._rule_classes]
        scores[~(scores.sum(axis=1) > 0)] = self.class_prior_
        return scores

    def _label_indices(self, decisions: Array) -> Array:
        """Decisions as indices into `classes_`. Undecided, or a class that y lacks, is the commonest."""
        indices = np.full(len(self.base_.classes) + 1, self.class_prior_.argmax())
        indices[self._rule_classes] = np.arange(len(self.classes_))
        return indices.take(decisions, mode="wrap")


@dataclass(eq=False, repr=False)
class RuleRegressor(RegressorMixin, _Learner):  # type: ignore[misc]
    """Learns points or factors for an amount, as `kb.learn` does with `amount=True`.

    `exposure` names the column of X that holds the time at risk.
    After `fit`, `base_` is the KnowledgeBase. A row that its rules leave undecided gets `mean_`, the mean of
    y. One that they refuse, or that needs a linked decision which decided nothing, gets NaN.
    """

    method: str = DEFAULT_METHOD
    _: KW_ONLY
    max_rules: int | None = None
    max_conditions: int | None = None
    crisp: bool = False
    exposure: str | None = None
    settings: Mapping[str, object] | None = None
    start: KnowledgeBase | Location | None = None
    random_state: Any = 0

    @_as_value_error()
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        columns, amounts, weights = self._rows(X, y, sample_weight, _checked_amounts)
        start = self._start()
        _require_kind(start, "amount")
        target = start.rules.target or Target(_target_name(y, "amount", columns), ())
        self._learn(self._arguments(start, target, columns, amounts, weights), exposure=self.exposure)
        self.mean_ = float(np.average(amounts, weights=weights))
        if sample_weight is not None and weights is None:
            self._renumber_heavy_rows(X, _checked_amounts(column_or_1d(y)), sample_weight)
        return self

    def _renumber_heavy_rows(self, X: Any, amounts: Floats, counts: Any) -> None:
        """Learning saw each row as often as its count, so its note must be made again for the rows of X."""
        base = self.base_
        notes = [note for note in base.notes if note.code != "heavy-rows"]
        examples = Examples(self._table(X), base.target, amounts, _weights(counts, len(amounts)))
        self.base_ = replace(base, notes=(*notes, *heavy_rows(base.rules, examples, np.arange(len(amounts)))))

    def predict(self, X: Any) -> Floats:
        table = self._table(X)
        amounts: Floats = self.base_.engine.decide(table)
        is_lacking = np.isnan(amounts)
        is_lacking[self._withheld(table, np.where(is_lacking, UNDECIDED, 0))] = False
        return np.where(is_lacking, self.mean_, amounts)


@dataclass(eq=False, repr=False)
class ReductSelector(SelectorMixin, _Supervised):  # type: ignore[misc]
    """Keeps the columns of a reduct, as `kb.reduce` finds it. Their values stay as they are.

    If `scaled`, a value becomes the mean of its band among the rows of `fit`, or the name of its group.
    After `fit`, `base_` has the reduct and its scales, and `attributes_` the names in search order.
    """

    method: str = "hypergraph"
    _: KW_ONLY
    scaled: bool = False
    settings: Mapping[str, object] | None = None
    start: KnowledgeBase | Location | None = None
    random_state: Any = 0

    @_as_value_error()
    def fit(self, X: Any, y: Any) -> Self:
        arguments, _ = self._training(X, y)
        reduction = reduce(**arguments, every_column=True)
        self.base_, self.attributes_ = reduction.base, reduction.attributes
        self._means = reduction.means
        columns = Names(list(arguments["data"])[:-1])
        kept = {columns.find(name) for name in self.attributes_}
        self.support_ = np.array([name in kept for name in columns.known])
        return self

    def transform(self, X: Any) -> Any:
        """The kept columns. A frame with dates or times stays a frame, since no array type holds them all."""
        if self.scaled:
            X = self._with_means(X)
        is_arrow = hasattr(X, "column_names")
        types = X.schema.types if is_arrow else X.dtypes if hasattr(X, "columns") else ()
        if not any(str(each).lower().startswith(_TEMPORAL_TYPES) for each in types):
            return super().transform(X)
        kept = self.get_support(indices=True).tolist()
        validate_data(self, X, skip_check_array=True, reset=False)
        return X.select(kept) if is_arrow else X.iloc[:, kept] if hasattr(X, "iloc") else X[:, kept]

    @_as_value_error()
    def _with_means(self, X: Any) -> Any:
        """A copy of X in which the columns that have a scale are at that scale."""
        check_is_fitted(self, "support_")
        columns, declared = self._columns(X), self.base_.rules.attribute_by_name
        coarse = [declared[name] for name, scale in self._means.scales.items() if scale]
        if not coarse:
            return X
        names, table = Names(columns), self._means.apply(read_table(columns, coarse).table)
        place_of: dict[str | None, int] = {name: place for place, name in enumerate(columns)}
        return _with_columns(
            X, {place_of[names.find(each.name)]: column_to_arrow(each) for each in table.columns}
        )

    def _get_support_mask(self) -> Array:
        check_is_fitted(self, "support_")
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _with_columns(X: Any, arrays: Mapping[int, Any]) -> Any:
    """A copy of a frame or an array, with Arrow arrays in place of the columns at some places."""
    if hasattr(X, "column_names"):
        return X.from_arrays([arrays.get(at, each) for at, each in enumerate(X.columns)], X.column_names)
    if hasattr(X, "with_columns"):
        return X.with_columns(type(X)({X.columns[at]: each for at, each in arrays.items()}))
    cells = {at: each.to_numpy(zero_copy_only=False) for at, each in arrays.items()}
    if hasattr(X, "iloc"):
        X = X.copy(deep=False)
        for at, each in cells.items():
            X.isetitem(at, each)
        return X
    X = np.asarray(X)
    holds_all = all(each.dtype.kind == "f" for each in cells.values()) and X.dtype.kind in "biuf"
    X = X.astype(X.dtype if X.dtype.kind == "M" else np.result_type(X, 0.0) if holds_all else object)
    for at, each in cells.items():
        X[:, at] = each
    return X


def _checked_labels(values: Array) -> Array:
    if values.dtype.kind in "Of" and any(cell_text(each) in _NO_LABELS for each in set(values.tolist())):
        raise KbError(
            "missing-label",
            "y has None, NaN or infinity for a label; leave out the rows whose class is not known",
        )
    check_classification_targets(values)
    return values


def _checked_amounts(values: Array) -> Floats:
    amounts: Floats = check_array(values, ensure_2d=False, dtype=np.float64, input_name="y")
    return amounts


def _require_kind(start: KnowledgeBase, kind: TargetKind) -> None:
    if (target := start.rules.target) and target.kind != kind:
        fault = "has classes; use RuleClassifier" if target.classes else "is an amount; use RuleRegressor"
        raise KbError("wrong-kind-of-target", f"the target of `start`, `{target.name}`, {fault}")


def _target_name(y: Any, default: str, columns: Mapping[str, Any]) -> str:
    """The name of y, made unlike that of every column."""
    name = cell_text(getattr(y, "name", None)) or default
    while Names(columns).alike(name):
        name += "_"
    return name


def _own_target(y: Any, classes: list[str], columns: Mapping[str, Any]) -> Target:
    """The target where `start` declares none: named as y is, and ordered if y is an ordered categorical."""
    name = _target_name(y, "class", columns)
    if getattr(getattr(y, "dtype", None), "ordered", False):
        return Target(name, tuple(map(cell_text, y.dtype.categories.tolist())), ordered=True)
    return Target(name, tuple(classes))


def _label_type(labels: Array) -> LabelType:
    first = labels.tolist()[0]
    return (
        "boolean" if isinstance(first, bool | np.bool_) else "number" if isinstance(first, Real) else "text"
    )


def _weights(sample_weight: Any, row_count: int) -> Floats:
    weights: Floats = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != (row_count,):
        raise KbError("bad-weight", f"sample_weight has the shape {weights.shape}, for {row_count:,} rows")
    if weights.min() < 0 or not weights.any():
        raise KbError("bad-weight", "a sample weight cannot be negative, and they cannot all be zero")
    return weights


def _counting_from_x0(base: KnowledgeBase, first_column: Any) -> KnowledgeBase:
    """Declares `x0` even if it was left out. That tells `predict` where an array's names start."""
    if "x0" in base.rules.attribute_by_name:
        return base
    first = Attribute("x0", "number" if np.asarray(first_column).dtype.kind in "fiu" else "category")
    return replace(base, rules=replace(base.rules, attributes=(first, *base.rules.attributes)))


def _declare_classes(target: Target, labels: list[str]) -> tuple[Target, list[str]]:
    """The target with a class for each label, so that none is read as missing, and each label's class."""
    declared = Categories(target.classes, DEFAULTS)
    names = [declared.read(label) or label for label in labels]
    unlisted = [name for name in names if name not in declared.known]
    if unlisted and target.ordered:
        raise KbError(
            "unknown-class",
            f"y has labels with no place in the order that `start` declares: {listed(unlisted)}",
        )
    if len(set(names)) < len(names):
        raise KbError("duplicate-class", f"two labels of y would be one class of the rules: {listed(labels)}")
    return replace(target, classes=(*target.classes, *unlisted)), names


def _seed(random_state: Any) -> int:
    is_seed = isinstance(random_state, Integral)
    return int(random_state if is_seed else check_random_state(random_state).randint(2**31 - 1))
