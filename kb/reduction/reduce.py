"""Finds the attributes that suffice for a table's classes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from kb.base import KnowledgeBase
from kb.engine.table import Examples
from kb.files import Location
from kb.grammar.messages import KbError, option
from kb.grammar.model import Attribute, Scale
from kb.grammar.phrases import print_value
from kb.learners import reducts
from kb.learners.method import Monitor, Options, Setting, read_settings
from kb.learners.methods import dominance, hypergraph
from kb.learners.methods.dominance.learner import DominanceReducer
from kb.learners.methods.hypergraph.learner import HypergraphReducer, to_networkx
from kb.learners.reducts import Approximation, Reducer, Step
from kb.reduction.reduced import GroupMeans, reduce_batches, reduce_examples
from kb.tables.options import DEFAULTS, Data, ReadOptions
from kb.tables.training.examples import TrainingTable, read_examples
from kb.training.request import LearningRequest

if TYPE_CHECKING:
    import networkx

REDUCERS: dict[str, tuple[Callable[..., Reducer], tuple[Setting, ...]]] = {
    "hypergraph": (HypergraphReducer, hypergraph.REDUCT_SETTINGS),
    "dominance": (DominanceReducer, dominance.REDUCT_SETTINGS),
    "pawlak": (partial(HypergraphReducer, multiscale=False), hypergraph.PAWLAK_SETTINGS),
}
LISTED_REDUCTS = 100


@dataclass(frozen=True)
class Reducts:
    """A list of reducts, `complete` if there are no more. Each maps attributes to scales, or None for raw."""

    reducts: list[dict[str, Scale | None]]
    complete: bool


@dataclass(frozen=True)
class Approximations:
    """Lower and upper approximations. `quality` is the share of consistent rows. Rows count from 1."""

    sets: list[Approximation]
    quality: float
    inconsistent_rows: list[int]


class Reduction:
    """A reduct of a table. `steps` say what each attribute adds, and `stopped` why the search stopped."""

    def __init__(self, method: str, reducer: Reducer, reading: TrainingTable, monitor: Monitor) -> None:
        self._reducer, self._rows, self._monitor = reducer, reading.rows + 1, monitor
        finding = reducer.search()
        self._selection = finding.selection
        self.method = method
        self.steps: tuple[Step, ...] = finding.steps
        self.stopped = finding.stopped
        self.base = KnowledgeBase(reducts.declare_reduct(method, reducer.examples, self.steps))
        """The declarations, with the `scale` and `reduct` lines, and no rules."""

    @property
    def attributes(self) -> list[str]:
        """The names, in the order that the search added them."""
        return [step.name for step in self.steps]

    @property
    def dropped(self) -> list[str]:
        levels = zip(self.base.rules.attributes, self._selection, strict=True)
        return [each.name for each, level in levels if not level]

    @cached_property
    def core(self) -> list[str]:
        """The attributes that every reduct has."""
        reducer = self._reducer
        known = self._selection if reducer.suffices(self._selection) else reducer.finest
        return [self.base.rules.attributes[index].name for index in reducts.find_core(reducer, known)]

    def all_reducts(self, limit: int = LISTED_REDUCTS) -> Reducts:
        if limit < 1:
            raise KbError("bad-option", f"the limit on reducts must be at least 1, not {limit}")
        selections, complete = reducts.list_reducts(self._reducer, limit, self._monitor)
        attributes, scale = self.base.rules.attributes, self._reducer.scale
        listed = [
            {attributes[index].name: scale(index, each[index]) for index in np.flatnonzero(each).tolist()}
            for each in selections
        ]
        return Reducts(listed, complete)

    @cached_property
    def approximations(self) -> Approximations:
        """On the reduct's attributes: of each class or, for `dominance`, of each union of classes."""
        sets, inconsistent = self._reducer.approximate(self._selection)
        return Approximations(sets, 1 - float(inconsistent.mean()), self._rows[inconsistent].tolist())

    @cached_property
    def hypergraph(self) -> networkx.Graph[Any]:
        if not isinstance(self._reducer, HypergraphReducer):
            raise KbError(
                "no-hypergraph",
                f"a `{self.method}` reduct has no hypergraph; `hypergraph` and `pawlak` reducts do",
            )
        return to_networkx(self._reducer, self.base.rules.reduct, self._rows)

    @property
    def table(self) -> pa.Table:
        """The rows that the reduct was found on: its attributes at their scales, and the class."""
        return reduce_examples(self.base.rules, self._reducer.examples)

    @property
    def scaled_table(self) -> pa.Table:
        """As `table`, with each band's mean in place of its name."""
        return reduce_examples(self.base.rules, self._reducer.examples, self.means)

    @cached_property
    def means(self) -> GroupMeans:
        """The mean of each band, among the rows that the reduct was found on."""
        return GroupMeans.of(self.base.rules, self._reducer.examples.table)

    def transform(self, data: Data, options: ReadOptions = DEFAULTS, *, scaled: bool = False) -> pa.Table:
        """Other rows, reduced in the same way. If `scaled`, they get the means that `scaled_table` has."""
        first, *others = reduce_batches(self.base, data, options, Monitor(), self.means if scaled else None)
        return pa.concat_tables([first, *(each.cast(first.schema) for each in others)])

    def to_dict(
        self, core: bool = False, limit: int | None = None, approximations: bool = False
    ) -> dict[str, Any]:
        """Plain values for JSON, with all the reducts if there is a `limit`."""
        declared = self.base.rules.attribute_by_name
        result: dict[str, Any] = {
            "method": self.method,
            "target": self._reducer.examples.target.name,
            "rows": len(self._rows),
            "attributes": [
                _describe_member(declared[step.name], step.scale)
                | {"gain": step.gain, "conflicts": step.conflicts}
                for step in self.steps
            ],
            "dropped": self.dropped,
            "stopped": self.stopped,
        }
        if core:
            result["core"] = self.core
        if limit is not None:
            listing = self.all_reducts(limit)
            result["reducts"] = [
                [_describe_member(declared[name], scale) for name, scale in each.items()]
                for each in listing.reducts
            ]
            result["reducts_complete"] = listing.complete
        if approximations:
            result["approximations"] = [asdict(each) for each in self.approximations.sets]
            result["quality"] = self.approximations.quality
            result["inconsistent_rows"] = self.approximations.inconsistent_rows
        return result

    def __repr__(self) -> str:
        return f"<Reduction by {self.method}: {', '.join(self.attributes) or 'no attribute'}>"


def reduce(
    data: Data,
    target: str | None = None,
    method: str = "hypergraph",
    *,
    ignore: Iterable[str] = (),
    bins: int | None = None,
    settings: Mapping[str, object] | None = None,
    seed: int = 0,
    start: KnowledgeBase | Location | None = None,
    every_column: bool = False,
    options: ReadOptions = DEFAULTS,
    monitor: Monitor | None = None,
) -> Reduction:
    """Finds a reduct for `target`, by default the last column. `start` gives types, orders and scales.

    Columns that are constant or look like identifiers are left out first, unless `every_column`.
    """
    if method not in REDUCERS:
        raise KbError("unknown-method", f"no reduct method `{method}`. The methods: {', '.join(REDUCERS)}.")
    make_reducer, known_settings = REDUCERS[method]
    asked = Options(seed=seed, settings=read_settings(method, known_settings, settings or {}))
    request = LearningRequest(target, ignore, bins, start, options, asked, monitor)
    request.progress("Reading", 0)
    table = request.read(data, every_column=every_column)
    _require_classes(table.examples)
    return Reduction(method, make_reducer(table.examples, request.options, request), table, request)


def find_group_means(method: str, examples: Examples, options: Options, monitor: Monitor) -> GroupMeans:
    """Finds a reduct of the examples, and their means at its scales. `options` has checked settings."""
    _require_classes(examples)
    steps = REDUCERS[method][0](examples, options, monitor).search().steps
    return GroupMeans.of(reducts.declare_reduct(method, examples, steps), examples.table)


def _require_classes(examples: Examples) -> None:
    if examples.target.kind == "amount":
        fault = f"a reduct tells classes apart, and `{examples.target.name}` is an amount. "
        raise KbError("needs-classes", fault + "Cut it into classes with " + option("bins", 4))


def stored_hypergraph(
    base: KnowledgeBase, data: Data, options: ReadOptions = DEFAULTS
) -> networkx.Graph[Any]:
    """Builds again the hypergraph behind a knowledge base's reduct, as a networkx graph.

    `data` is read at the scales that `base` declares, and the vertices of its reduct are marked as chosen.
    The graph has the form of `Reduction.hypergraph`. A `base` with no reduct is an error.
    """
    rules, reduct = base.rules, base.reduct
    training = read_examples(data, given=rules, options=options)
    examples = training.examples
    declared = examples.table.select(name for name in rules.attribute_by_name if name in examples.table)
    settings = read_settings("hypergraph", hypergraph.REDUCT_SETTINGS, {})
    chosen = Options(
        seed=base.record.seed or 0, settings=settings | base.record.settings.get("set", {}), given=rules
    )
    multiscale = reduct.method != "pawlak"
    reducer = HypergraphReducer(replace(examples, table=declared), chosen, Monitor(), multiscale)
    reducer.search()
    return to_networkx(reducer, reduct, training.rows + 1)


def _describe_member(attribute: Attribute, scale: Scale | None) -> dict[str, Any]:
    """One attribute of a reduct, in plain values. `cuts` and `groups` are None where they do not apply."""
    is_date = attribute.kind == "date"
    cuts = [print_value(cut, attribute) if is_date else cut for cut in (scale.cuts if scale else ())]
    return {
        "name": attribute.name,
        "scale": scale and scale.word,
        "cuts": cuts or None,
        "groups": {name: list(members) for name, members in scale.groups} if scale and scale.groups else None,
        "better": attribute.better,
    }
