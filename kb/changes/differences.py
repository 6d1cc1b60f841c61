"""Says in words how two declarations of an attribute, or two ramps, differ."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from kb.grammar.conditions import Compare, Order, Value
from kb.grammar.lowering import Every, Some, Test, Threshold
from kb.grammar.model import Attribute, Rule, RuleSet
from kb.grammar.phrases import print_value
from kb.grammar.words import quote
from kb.listing.records import clauses_of
from kb.wording import listed

_DIGITS = 12  # Numbers that agree this far differ only by rounding.
_CATEGORIES_NAMED = 5
_UNLISTED = {
    "allowed": "other values are now allowed",
    "missing": "other values now count as missing",
    "refused": "other values are now refused",
}


def attribute_differences(old: Attribute, new: Attribute) -> list[str]:
    """What differs in meaning. It is empty where nothing does but the typical values."""
    found = [f"now {new.kind}, was {old.kind}"] * (old.kind != new.kind)
    if old.formula != new.formula:
        found.append(
            "formula" if old.formula and new.formula else "now worked out" if new.formula else "now read"
        )
    for verb, own, other in (("adds", new, old), ("drops", old, new)):
        others = set(other.categories)
        if names := [quote(name) for name in own.categories if name not in others]:
            found.append(f"{verb} {listed(names, _CATEGORIES_NAMED)}")
    if old.ordered != new.ordered:
        found.append("now ordered" if new.ordered else "no longer ordered")
    elif new.ordered and not found and old.categories != new.categories:
        found.append("in another order")
    if old.unlisted != new.unlisted:
        found.append(_UNLISTED[new.unlisted])
    same_codes = set(old.missing) == set(new.missing)
    was, now = (
        clauses_of(replace(each, unlisted="allowed", missing=() if same_codes else each.missing))
        for each in (old, new)
    )
    for topic in was | now:
        if topic not in now:
            found.append(f"no longer `{was[topic]}`")
        elif was.get(topic) != now[topic]:
            found.append(f"now `{now[topic]}`" + (f" (was `{was[topic]}`)" if topic in was else ""))
    return found + ["other typical values"] * bool(found and typical_weights(old) != typical_weights(new))


def typical_weights(attribute: Attribute) -> dict[Value | None, float]:
    """The weight of each typical value, however they are ordered or repeated."""
    weights: dict[Value | None, float] = defaultdict(float)
    for value, weight in attribute.typical_weights():
        weights[value] += weight
    return {value: _rounded(weight) for value, weight in weights.items() if weight}


def by_degree(test: Test) -> Test:
    """The test as a stage that weighs degrees sees it, where `> 5 ± 2` is `> 3 fully at 7`."""
    if isinstance(test, Every | Some):
        return replace(test, parts=tuple(map(by_degree, test.parts)))
    if not isinstance(test, Threshold) or not test.width:
        return test
    # The centre is measured in widths, so that rounding does not blur a narrow ramp far from 0.
    centre = round(test.centre / test.width, _DIGITS)
    operator: Order = ">" if test.operator[0] == ">" else "<"
    return replace(test, operator=operator, value=centre, centre=centre, width=_rounded(test.width))


def ramp_differences(old: Rule, before: RuleSet, new: Rule, after: RuleSet) -> Iterator[str]:
    """The ramps that moved, came or went, among the thresholds that both rules have."""
    was, now = _thresholds(old, before), _thresholds(new, after)
    for key in (key for key in now if key in was):
        name, first, second = quote(key[0]), was[key], now[key]
        if first != second and "ramp" in (first[0], second[0]):
            yield f"{name} is now a {' '.join(second)}, was a {' '.join(first)}"


def _thresholds(rule: Rule, rules: RuleSet) -> dict[tuple[str, str], tuple[str, str]]:
    """The kind and the place of each order test in words, by its attribute and side."""
    found = {}
    for part in rules.walk(rule.condition):
        if not isinstance(part, Compare) or isinstance(part.value, str) or part.operator[0] not in "<>":
            continue
        attribute, side = rules.attribute_by_name[part.attribute], part.operator[0]
        words = "threshold", f"at {print_value(part.value, attribute)}"
        reach = part.width if side == ">" else -part.width
        if part.fully is not None or (reach and attribute.kind == "number"):
            ends = (_rounded(part.value - reach), _rounded(part.value + reach))
            start, end = ends if part.fully is None else (part.value, part.fully)
            words = "ramp", f"from {print_value(start, attribute)} to {print_value(end, attribute)}"
        elif reach:
            words = "ramp", f"around {print_value(part.value, attribute)}"
        found[part.attribute, side] = words
    return found


def _rounded(number: float) -> float:
    return float(f"{number:.{_DIGITS}g}")
