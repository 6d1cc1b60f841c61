"""The arithmetic of soft tests, similarity, distance and rank, on lanes. The engine and learners share it."""

import numpy as np

from kb.engine.jit import inline
from kb.engine.lanes import (
    Lanes,
    absolute,
    exp,
    fill,
    fill_narrow,
    load,
    maximum,
    minimum,
    nearest_integer,
    where,
    where_stored,
)
from kb.engine.table import Floats
from kb.grammar import lowering
from kb.grammar.graph.nodes import TIDY_LIMITS, TIDY_TOLERANCE
from kb.grammar.model import DECIMALS, Concept

_SCALE = 10.0**DECIMALS


@inline
def rounded(values: Lanes) -> Lanes:
    return nearest_integer(values * _SCALE) / _SCALE


@inline
def tidy(values: Lanes, beside: Lanes) -> Lanes:
    """As `Graph.tidy`, on narrow lanes."""
    size = maximum(absolute(beside), absolute(values))
    scale = where(size < TIDY_LIMITS[0], fill_narrow(_SCALE), 1e3)
    short = nearest_integer(values * scale) / scale
    is_close = (absolute(short - values) <= size * TIDY_TOLERANCE) & (size < TIDY_LIMITS[1])
    return where(is_close, short, values) + (size - size)  # That adds 0, or NaN if the value is not finite.


@inline
def ramp(values: Lanes, threshold: float, slope: float) -> Lanes:
    """The degree of a soft test, 0 where missing. The slope is 0.5 / width, negative for `<` and `<=`."""
    return minimum(maximum((values - threshold) * slope + 0.5, 0.0), 1.0)


@inline
def gaussian(values: Lanes, centre: float, sigma: float) -> Lanes:
    """One attribute's similarity. For a missing value it is so small that it rounds to 0."""
    deviations = (values - centre) * (1.0 / sigma)
    return exp(deviations * deviations * -0.5)


@inline
def agrees(values: Lanes, centre: float, reach: float) -> int:
    """The mask of values that agree with the centre. `reach` comes from `agreement_reach`."""
    mask: int = absolute(values - centre) <= reach
    return mask


agreement_reach = inline(lowering.agreement_reach)


@inline
def connection_distance(agreeing: Lanes, known: Lanes, attribute_count: float) -> Lanes:
    """The unrounded distance, given how many attributes agree and how many both sides have."""
    missing = attribute_count - known
    opposed = known - agreeing
    drift = missing * missing / maximum(agreeing + missing, 1.0)
    drift += opposed * opposed / maximum(missing + opposed, 1.0)
    return (2.0 * (missing + opposed) + drift) / attribute_count


def concept_keys(concept: Concept, values: Floats) -> Floats:
    """What orders rows by a concept: the greater the key, the more a row has it."""
    if concept.order == "nearest":
        return -np.abs(values - concept.centre)
    return values if concept.order == "highest" else -values


@inline
def count_ranked_below(keys: Floats, start: int, stride: int, reference: Floats, concepts: int) -> Lanes:
    """For each row, how many reference rows have no greater key than it has, for every concept.

    The rows' keys for concept i begin at the flat index `start + i * stride`, NaN where missing. `reference`
    is flat, one row's keys after another, with -inf where missing.
    """
    count = fill(0.0)
    for row in range(0, len(reference), concepts):
        below = -1
        for concept in range(concepts):
            below &= load(keys, start + concept * stride) >= reference[row + concept]
        count += where_stored(below, 1.0, 0.0)
    return count
