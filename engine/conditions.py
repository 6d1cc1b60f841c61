"""Turns lowered conditions into instructions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from kb.engine.assembler import ALL_ROWS, NO_ROWS, ONE, ZERO, Assembler, Mask, Values
from kb.engine.machine import Op
from kb.engine.measures import agreement_reach
from kb.engine.table import Floats
from kb.grammar.lowering import (
    Count,
    Every,
    Fuzzy,
    Measured,
    Member,
    Missing,
    Ranked,
    Some,
    Test,
    Threshold,
    conjuncts,
    is_crisp,
)
from kb.grammar.model import Concept, RuleSet, Term

Measurable = Fuzzy | Measured | Ranked | Count


def concept_keys(concept: Concept, values: Floats) -> Floats:
    """What orders rows by a concept: the greater the key, the more a row has it."""
    if concept.order == "nearest":
        return -np.abs(values - concept.centre)
    return values if concept.order == "highest" else -values


def _ramp(values: Values, test: Threshold | Measured) -> tuple[Values, float, float]:
    return values, test.value, (0.5 if test.operator[0] == ">" else -0.5) / test.width


class ConditionCompiler:
    """A register that it returns may be a shared one, so callers only read it."""

    def __init__(self, rules: RuleSet, code: Assembler) -> None:
        self._rules = rules
        self._code = code
        sigmas = rules.similarity.sigmas if rules.similarity else ()
        epsilon, ranges = (rules.distance.epsilon, rules.distance.ranges) if rules.distance else (0, ())
        self._sigmas = {name: sigma or 0 for name, sigma in sigmas}
        self._reaches = {name: agreement_reach(epsilon, width or 0) for name, width in ranges}

    def holds(self, test: Test, within: Mask = ALL_ROWS) -> Mask:
        """The rows of `within` where the test holds."""
        code = self._code
        match test:
            case Threshold():
                return code.compare(code.column(test.attribute), test.operator, test.value, within)
            case Member(attribute, values, negated=True):
                return code.without(within, code.among(attribute, (*values, None)))
            case Member(attribute, values):
                return code.both(within, code.among(attribute, values))
            case Missing(attribute, negated):
                return (
                    code.known(attribute, within) if negated else code.without(within, code.known(attribute))
                )
            case Every(parts):
                bounds = []
                for part in parts:
                    if isinstance(part, Threshold):
                        bounds.append((code.column(part.attribute), part.operator, part.value))
                    else:
                        within = self._holds_in_one_register(part, within)
                return code.within_all(bounds, within)
            case Some(parts):
                rows, out = NO_ROWS, code.new_mask()
                for part in parts:
                    with code.scope():
                        rows = code.either(rows, self.holds(part, within), out)
                return rows
            case _:
                return self.meets(test, self.measure(test), within)

    def meets(self, test: Measurable, measure: Values, within: Mask = ALL_ROWS) -> Mask:
        """As `holds`, given the test's measure."""
        if isinstance(test, Measured):
            return self._code.compare(measure, test.operator, test.value, within)
        if isinstance(test, Count):
            return self._code.compare(measure, ">=", test.needed, within)
        if isinstance(test, Fuzzy):
            within = self._code.known(test.term.attribute, within)
        return self._code.compare(self._code.rounded(measure), "<" if test.negated else ">=", 0.5, within)

    def gated_degree(self, test: Test) -> tuple[Values, Mask]:
        """A degree that is right inside the mask; outside it the true degree is 0."""
        code = self._code
        gate, ramps, others = self._factors(test)
        if not (ramps or others):
            return ONE, gate
        degree = code.add_ramps(ZERO, 1, ramps)
        for part in others:
            with code.scope():
                code.values(Op.MULTIPLY, degree, self._soft_degree(part), out=degree)
        return degree, gate

    def add_degree(self, total: Values, test: Test, points: float) -> None:
        """In one instruction where the test is crisp tests and ramps, as nearly all are."""
        if all(is_crisp(part) or isinstance(part, Threshold) for part in conjuncts(test)):
            gate, ramps, _ = self._factors(test)
            self._code.add_ramps(total, points, ramps, gate, out=total)
        else:
            degree, gate = self.gated_degree(test)
            self._code.add(total, degree, points, gate)

    def _factors(self, test: Test) -> tuple[Mask, list[tuple[Values, float, float]], list[Test]]:
        """Where the crisp conjuncts hold, the soft thresholds as ramps, and the other conjuncts."""
        parts = conjuncts(test)
        gate = self.holds(Every(tuple(part for part in parts if is_crisp(part))))
        soft = [part for part in parts if not is_crisp(part)]
        ramps = [
            _ramp(self._code.column(part.attribute), part) for part in soft if isinstance(part, Threshold)
        ]
        return gate, ramps, [part for part in soft if not isinstance(part, Threshold)]

    def degree(self, test: Test) -> Values:
        degree, gate = self.gated_degree(test)
        return degree if gate == ALL_ROWS else self._code.scaled(degree, 1, gate)

    def measure(self, test: Measurable) -> Values:
        """The term's degree, the similarity, the distance, the rank, or how many parts hold."""
        match test:
            case Fuzzy(term):
                return self._term_degree(term)
            case Measured("similarity", centre):
                return self._code.prototype(Op.SIMILARITY, centre, self._sigmas)
            case Measured(_, centre):
                return self._code.prototype(Op.DISTANCE, centre, self._reaches)
            case Ranked(concepts, gate):
                return self._code.scaled(self._rank(concepts), 1, self.holds(gate))
            case Count(_, parts):
                met = self._code.constant(0)
                for part in parts:
                    with self._code.scope():
                        self._code.add(met, ONE, rows=self.holds(part))
                return met

    def _holds_in_one_register(self, test: Test, within: Mask) -> Mask:
        if isinstance(test, Member):
            return self.holds(test, within)
        out = self._code.new_mask()
        with self._code.scope():
            return self._code.both(within, self.holds(test, within), out)

    def _soft_degree(self, test: Test) -> Values:
        code = self._code
        if isinstance(test, Measured):
            return code.add_ramps(ZERO, 1, [_ramp(self.measure(test), test)])
        if isinstance(test, Every | Some):
            return self._combined_degree(test)
        assert isinstance(test, Fuzzy | Ranked)
        degree = code.complement(self.measure(test)) if test.negated else self.measure(test)
        return code.scaled(degree, 1, code.known(test.term.attribute)) if isinstance(test, Fuzzy) else degree

    def _combined_degree(self, test: Every | Some) -> Values:
        """Plain `and` is not here: `gated_degree` multiplies it out."""
        code = self._code
        by_complement = isinstance(test, Some) and test.negated
        op = Op.MULTIPLY if by_complement else Op.MINIMUM if isinstance(test, Every) else Op.MAXIMUM
        result = code.constant(0 if op == Op.MAXIMUM else 1)
        for part in test.parts:
            with code.scope():
                degree = self.degree(part)
                code.values(op, result, code.complement(degree) if by_complement else degree, out=result)
        return code.complement(result) if by_complement else result

    def _term_degree(self, term: Term) -> Values:
        code, column = self._code, self._code.column(term.attribute)
        degree = code.constant(term.points[0][1])
        for (left, low), (right, high) in pairwise(term.points):
            with code.scope():
                # Measured from the left point, since a midpoint of large values would be inexact.
                offset = code.values(Op.ADD_SCALED, column, ONE, -left)
                code.add_ramps(
                    degree, high - low, [(offset, (right - left) / 2, 1 / (right - left))], out=degree
                )
        return degree

    def _rank(self, concepts: Sequence[Concept]) -> Values:
        if not concepts:
            return ONE
        code = self._code
        keys = [code.new_values() for _ in concepts]
        for concept, key in zip(concepts, keys, strict=True):
            column = code.column(concept.attribute)
            if concept.order == "nearest":
                code.values(Op.NEARNESS, column, x=concept.centre, out=key)
            else:
                code.values(Op.ADD_SCALED, ZERO, column, 1 if concept.order == "highest" else -1, out=key)
        reference = np.column_stack(
            [concept_keys(each, self._reference[each.attribute]) for each in concepts]
        )
        start, stop = code.add_reference(np.where(np.isnan(reference), -math.inf, reference))
        return code.share(code.values(Op.RANK, keys[0], len(keys), start, stop), max(len(reference), 1))

    @cached_property
    def _reference(self) -> dict[str, Floats]:
        assert self._rules.reference
        names = self._rules.reference.attributes
        rows = np.array([row.values for row in self._rules.reference.rows], np.float64).reshape(
            -1, len(names)
        )
        return dict(zip(names, rows.T, strict=True))
