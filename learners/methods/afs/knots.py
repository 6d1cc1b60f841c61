"""Turns a concept's order on the training rows into a fuzzy term of a few points."""

import numpy as np

from kb.engine.degrees import concept_keys
from kb.engine.table import Floats
from kb.grammar.model import Concept, Term
from kb.grammar.times import DAY
from kb.learners.writing.instants import LIMITS, finest_unit, readable

_ROUNDING = 0.05
"""A point may move by this share of the way to its nearer neighbour, to be easier to read."""


def knots_of(concept: Concept, values: Floats, knots: int) -> tuple[Floats, Floats]:
    """A concept's knots: rising values at evenly spaced quantiles of its order, and their degrees.

    A value's degree is the share of the known `values` that have no more of the concept than it does.
    """
    keys = np.sort(concept_keys(concept, values[~np.isnan(values)]))
    # Rounding error must not split values that lie equally far on either side of the centre.
    slack = 1e-6 * (keys[-1] - keys[0]) if concept.order == "nearest" else 0.0
    chosen = keys[np.rint(np.linspace(0, len(keys) - 1, knots)).astype(np.intp)]
    counts, firsts = np.unique(np.searchsorted(keys, chosen + slack, side="right"), return_index=True)
    places, degrees = chosen[firsts], counts / len(keys)
    if concept.order == "lowest":
        places = -places
    elif concept.order == "nearest":
        reaches = np.where(places >= -slack, 0.0, places)
        places, degrees = concept.centre + np.append(reaches, -reaches), np.tile(degrees, 2)
    places, firsts = np.unique(places, return_index=True)
    return places, degrees[firsts]


def term_of(concept: Concept, values: Floats, knots: int, kind: str = "number") -> Term:
    """The concept as a fuzzy term, with knots that are round values of an attribute of this kind."""
    places, degrees = knots_of(concept, values, knots)
    if kind in LIMITS:
        unit = finest_unit(values, kind)
        writable = np.unique(np.rint(places.clip(*LIMITS[kind]) * DAY / unit) * unit / DAY)
        places, degrees = writable, np.interp(writable, places, degrees)
    points = dict(zip(_readable(places, kind), degrees.round(2).tolist(), strict=True))
    return Term(concept.attribute, concept.word, tuple(points.items()))


def degrees_of(term: Term, values: Floats) -> Floats:
    places, degrees = zip(*term.points, strict=True)
    return np.where(np.isnan(values), 0.0, np.interp(values, places, degrees))


def _readable(places: Floats, kind: str) -> list[float]:
    gaps = np.diff(places, prepend=-np.inf, append=np.inf)
    reaches = _ROUNDING * np.minimum(gaps[:-1], gaps[1:])
    return [readable(*pair, kind) + 0.0 for pair in zip(places.tolist(), reaches.tolist(), strict=True)]
