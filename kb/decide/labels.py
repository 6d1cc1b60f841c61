"""Classes as Python values: numbers or booleans where the `target` line shows them so, and else text."""

from decimal import Decimal
from functools import lru_cache

from kb.grammar.model import Target

Label = str | int | float | bool


@lru_cache(maxsize=64)
def labels_of(target: Target) -> tuple[Label, ...]:
    """A value for each class. Numbers are integers if every class is written as one."""
    if target.labels == "text":
        return target.classes
    if target.labels == "boolean":
        return tuple(name.lower() == "true" for name in target.classes)
    numbers = [Decimal(name.replace("−", "-")) for name in target.classes]
    are_integers = all(number.as_tuple().exponent == 0 for number in numbers)
    return tuple(map(int, numbers)) if are_integers else tuple(map(float, numbers))
