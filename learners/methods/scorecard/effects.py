"""The effects of a scorecard's reference model.

They are the rules that the search found, a slope for every column, and bends for the columns of those rules.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kb.learners.additive.fitter import Fit
from kb.learners.additive.quadratic import degree_variances
from kb.learners.additive.reference import BENDS, RULES, SLOPES, UNUSED, ReferenceTerm
from kb.learners.additive.regularisation import selection_ridge
from kb.learners.additive.terms import Ramp, ScoreTerm
from kb.learners.methods.scorecard.terms import ScorecardTerms
from kb.learners.search.bins import MISSING_BIN, BinSide, NumberBins, Test

_PIECES = 8
"""The pieces in which a column's line may bend."""
_MOST_EFFECTS = 250
"""The time that a reference model takes grows with the cube of its effects, so a wide table gets fewer."""
_STANDARDISED = 0.0
"""As a scale, this stands for the inverse of the term's standard deviation."""
_LEAST_LINE_DEVIATION, _LEAST_FLAG_DEVIATION = 0.05, 0.25
"""No deviation counts as less than these, or a few odd rows would get a large effect."""


def reference_effects(fit: Fit, outputs: range, terms: ScorecardTerms) -> list[ReferenceTerm]:
    present, views = fit.terms_of(outputs), terms.binned.views
    found = [
        ReferenceTerm(replace(_held_still(term, terms), ridge=selection_ridge(term)), RULES, term)
        for term in present
    ]
    used = {test.column for term in present for test in term.rule}
    columns = np.flatnonzero(terms.sides[outputs][1]).tolist()
    if sum(1 if isinstance(view, NumberBins) else view.size for view in views) > _MOST_EFFECTS:
        columns = sorted(used)
    added = [each for column in columns for each in _column_effects(outputs, column, column in used, terms)]
    if len(added) > _MOST_EFFECTS:
        added = sorted(added, key=lambda each: (not each.term.ramps, each.kind))[:_MOST_EFFECTS]
    added.sort(key=lambda each: each.kind)
    if not added:
        return found
    deviations = np.sqrt(degree_variances([each.term for each in added], fit.problem.loss.weights))
    for effect, deviation in zip(added, deviations.tolist(), strict=True):
        least = _LEAST_LINE_DEVIATION if effect.term.ramps else _LEAST_FLAG_DEVIATION
        found.append(effect._replace(scale=effect.scale or 1 / max(deviation, least)))
    return found


def _held_still(term: ScoreTerm, terms: ScorecardTerms) -> ScoreTerm:
    ramps = tuple(
        terms.ramp_column(test.column).between(*ramp.ends, ramp.unit > 0)._replace(fixed=True)
        for test, ramp in zip(term.rule, term.ramps, strict=False)
    )
    return replace(term, ramps=ramps, sign=0)


def _column_effects(
    outputs: range, column: int, is_used: bool, terms: ScorecardTerms
) -> Iterator[ReferenceTerm]:
    binned, view = terms.binned, terms.binned.views[column]
    kind = SLOPES if is_used else UNUSED

    def term(test: Test, *ramps: Ramp) -> ScoreTerm:
        return replace(terms.term(outputs, (test,), ramps), sign=0, ridge=0.0)

    def picking(side: BinSide, bins: int) -> ScoreTerm:
        return term(binned.test(column, int(side), bins))

    if binned.has_missing[column]:
        yield ReferenceTerm(picking(BinSide.MISSING, -1 << MISSING_BIN), kind, (column, "blank"))
    side = BinSide.AMONG if binned.any_side[column] & BinSide.AMONG else BinSide.ABOVE
    if view.size <= 2:
        yield from [ReferenceTerm(picking(side, 2), kind, column, _STANDARDISED)] if view.size == 2 else []
    elif side == BinSide.AMONG:
        yield from (ReferenceTerm(picking(side, 1 << place), kind, column) for place in range(view.size))
    elif isinstance(view, NumberBins) and terms.ramp_column(column).ramp(middle := terms.middle_test(column)):
        ramps = terms.ramp_column(column)
        yield ReferenceTerm(term(middle, ramps.line), kind, column, _STANDARDISED)
        yield from (
            ReferenceTerm(term(middle, piece), BENDS, column) for piece in ramps.pieces(_PIECES) if is_used
        )
        for place, code in view.codes.items():
            if code < min(ramps.line.ends[0], 0):
                yield ReferenceTerm(picking(BinSide.EQUAL, 1 << place), kind, (column, "code"))
    else:
        for place in range(1, view.size, math.ceil(view.size / _PIECES)):
            yield ReferenceTerm(picking(side, (1 << view.size) - (1 << place)), kind, column)
