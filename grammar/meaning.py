"""A key under which conditions that differ only in wording are equal."""

from collections import Counter
from collections.abc import Hashable

from kb.grammar.lowering import Count, Every, Measured, Member, Neutral, Ranked, Some, Test, is_crisp


def meaning(test: Test) -> Hashable:
    """Lowering has already removed definitions, `not` and `between`. This removes order and brackets."""
    if isinstance(test, Every | Some):
        if not is_crisp(test):
            return type(test).__name__, test.negated, _bag(test.parts)
        parts = frozenset(map(meaning, _flat(test)))
        return next(iter(parts)) if len(parts) == 1 else (type(test).__name__, parts)
    if isinstance(test, Neutral):
        return meaning(test.test), test.degree
    if isinstance(test, Member):
        return test.attribute, frozenset(test.values), test.negated
    if isinstance(test, Measured):
        return test.measure, tuple(sorted(test.centre)), test.operator, test.value, test.width
    if isinstance(test, Count):
        return test.needed, _bag(test.parts)
    if isinstance(test, Ranked):
        return frozenset(test.concepts), meaning(test.gate), test.negated
    return test


def _flat(test: Every | Some) -> list[Test]:
    nested = (_flat(part) if isinstance(part, type(test)) else [part] for part in test.parts)
    return [part for parts in nested for part in parts]


def _bag(parts: tuple[Test, ...]) -> Hashable:
    return frozenset(Counter(map(meaning, parts)).items())
