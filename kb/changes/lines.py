"""What differs between two rule sets, by meaning."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeVar

from kb.grammar import model, printer
from kb.grammar.conditions import Compare, Order, Value
from kb.grammar.lowering import Every, Lowering, Some, Test, Threshold, attributes_of
from kb.grammar.meaning import meaning
from kb.grammar.model import Attribute, Rule, RuleSet, Stage, is_fallback
from kb.grammar.phrases import print_value
from kb.grammar.words import print_number, print_string, quote
from kb.listing.records import clauses_of
from kb.wording import listed

_DIGITS = 12  # Numbers that agree this far differ only by rounding.
_CATEGORIES_NAMED = 5
_UNLISTED = {
    "allowed": "other values are now allowed",
    "missing": "other values now count as missing",
    "refused": "other values are now refused",
}


Item = TypeVar("Item")
Kind = Literal["added", "removed", "changed", "moved", "reworded"]
TYPICAL_VALUES = "typical values"
"""The subject of the one change that gathers all attributes whose typical values alone differ."""
EXAMPLE = "example"
"""How the subject of a change to an example starts."""
_NUMBERED_LABEL = re.compile(r"r[1-9][0-9]*")
"""The labels that kb gives. They are known by their form, since saving and formatting write them out."""
_Numbered = tuple[int, Stage]
_Lines = dict[str, tuple[str, Hashable]]
"""Each line's text and meaning, by its subject."""


@dataclass(frozen=True)
class Change:
    """One difference, with its lines of rule text. A change that is only `reworded` alters no decision."""

    kind: Kind
    subject: str
    before: str | None = None
    after: str | None = None
    detail: str = ""

    @property
    def can_alter_decisions(self) -> bool:
        """Examples test the rules, and decide nothing."""
        return self.kind != "reworded" and not self.subject.startswith(EXAMPLE)

    @property
    def heading(self) -> str:
        return f"{self.kind.capitalize()} {self.subject}" + (f": {self.detail}" if self.detail else "")


@dataclass(eq=False)
class _Placed:
    """A rule, where it stands, and what its condition means."""

    rule: Rule
    rules: RuleSet
    stage: int
    position: int
    lower: Lowering

    @property
    def exact_meaning(self) -> Hashable:
        return meaning(self.lower(self.rule.condition))

    @cached_property
    def meaning(self) -> Hashable:
        test, stage = self.lower(self.rule.condition), self.rules.stages[self.stage]
        is_graded = stage.traits.graded and not is_fallback(stage, self.rules)
        return meaning(_by_degree(test) if is_graded else test)

    @property
    def outcome(self) -> Hashable:
        return self.rule.conclusion, self.rule.bound

    @property
    def weight(self) -> Hashable:
        return self.rule.points, self.rule.confidence, self.rule.amount

    @property
    def own_label(self) -> str | None:
        return None if _NUMBERED_LABEL.fullmatch(self.rule.label) else self.rule.label

    @cached_property
    def attributes(self) -> Hashable:
        return frozenset(attributes_of([self.lower(self.rule.condition)]))

    @property
    def text(self) -> str:
        return printer.print_rule(self.rule, self.rules)


def find_changes(before: RuleSet, after: RuleSet) -> list[Change]:
    """Lists the changes in meaning, then the moves, then the changes to examples, and the rewordings last."""
    decisions, lowerings = list(_paired_decisions(before, after)), (_lowering(before), _lowering(after))
    changes = [
        *(each for old, new, of in decisions for each in _line_changes(_target(old, of), _target(new, of))),
        *_main_change(before, after),
        *_attribute_changes(before, after),
        *(each for decision in decisions for each in _cost_changes(*decision)),
        *_line_changes(_declarations(before, lowerings[0]), _declarations(after, lowerings[1])),
        *(each for decision in decisions for each in _decision_changes(*decision, lowerings)),
        *_example_changes(before, after),
        *_typical_changes(before, after),
    ]
    return sorted(
        changes,
        key=lambda each: (each.kind == "reworded", not each.can_alter_decisions, each.kind == "moved"),
    )


def _paired_decisions(before: RuleSet, after: RuleSet) -> Iterator[tuple[RuleSet, RuleSet, str]]:
    """Both files with one decision as the main one, and the words that name it if there are several."""
    keys: list[Callable[[model.Decider], Hashable]] = [
        lambda each: each.target.name,
        lambda each: each.target is before.target or each.target is after.target or None,
    ]
    for pair in _match(before.deciders, after.deciders, keys):
        old, new = (
            rules.with_main(each.target.name) if each else RuleSet()
            for rules, each in zip((before, after), pair, strict=True)
        )
        name = next(filter(None, pair[::-1])).target.name
        yield old, new, f" of {quote(name)}" if before.others or after.others else ""


def _main_change(before: RuleSet, after: RuleSet) -> Iterator[Change]:
    old, new = (side.target.name if side.target else "" for side in (before, after))
    if old != new and any(each.target.name == old for each in after.others):
        yield Change("changed", "main target", detail=f"from {quote(old)} to {quote(new)}")


def _decision_changes(
    before: RuleSet, after: RuleSet, of: str, lowerings: Sequence[Lowering]
) -> Iterator[Change]:
    stages = _match(list(enumerate(before.stages)), list(enumerate(after.stages)), _STAGE_KEYS)
    yield from _stage_changes(stages, of)
    new_stage = {old[0]: new[0] for old, new in stages if old and new}
    for change in _rule_changes(before, after, new_stage, lowerings):
        yield replace(change, subject=change.subject + of)
    yield from _line_changes(_ending(before, of), _ending(after, of))


def _example_changes(before: RuleSet, after: RuleSet) -> Iterator[Change]:
    def meant(each: model.Example) -> Hashable:
        return frozenset(each.given), frozenset(each.expected), each.ending

    keys: list[Callable[[model.Example], Hashable]] = [
        meant,
        lambda each: frozenset(each.given),
        lambda each: each.title,
    ]
    for pair in _match(before.examples, after.examples, keys):
        title = next(filter(None, pair[::-1])).title
        subject = EXAMPLE if title is None else f"{EXAMPLE} {print_string(title)}"
        sides = ({subject: (printer.print_example(each), meant(each))} if each else {} for each in pair)
        yield from _line_changes(*sides)


_STAGE_KEYS: list[Callable[[_Numbered], Hashable]] = [
    lambda each: (each[1].name, each[1].policy, tuple(rule.condition for rule in each[1].rules)),
    lambda each: each[1].name,
    lambda each: tuple(rule.condition for rule in each[1].rules),
    lambda each: each[1].policy,
    lambda each: each[0],
]


def _match(
    before: Sequence[Item], after: Sequence[Item], keys: Sequence[Callable[[Item], Hashable]]
) -> list[tuple[Item | None, Item | None]]:
    """Pairs old and new items that agree on a key, trying the keys in turn. The rest pair with None."""
    left, partners = dict(enumerate(before)), dict[int, Item]()
    for key in keys:
        waiting: defaultdict[Hashable, deque[int]] = defaultdict(deque)
        for index, item in left.items():
            waiting[key(item)].append(index)
        waiting.pop(None, None)
        for index, item in enumerate(after):
            if left and index not in partners and (candidates := waiting.get(key(item))):
                partners[index] = left.pop(candidates.popleft())
    removed: list[tuple[Item | None, Item | None]] = [(item, None) for item in left.values()]
    return removed + [(partners.get(index), item) for index, item in enumerate(after)]


def _out_of_order(positions: Sequence[int]) -> set[int]:
    """The positions outside a longest increasing subsequence, which are the fewest that moved."""
    tails: list[int] = []
    previous: dict[int, int | None] = {}
    for position in positions:
        length = bisect_left(tails, position)
        previous[position] = tails[length - 1] if length else None
        tails[length : length + 1] = [position]
    moved, kept = set(positions), tails[-1] if tails else None
    while kept is not None:
        moved.remove(kept)
        kept = previous[kept]
    return moved


def _lowering(rules: RuleSet) -> Lowering:
    """Lowers without typical values, so that a change in those is told once and not at every rule."""
    attributes, lets = (
        tuple(replace(each, usually=()) for each in own) for own in (rules.attributes, rules.lets)
    )
    return Lowering(replace(rules, attributes=attributes, lets=lets))


def _target(rules: RuleSet, of: str) -> _Lines:
    subject = "target" + of.removeprefix(" of")
    return {subject: (printer.print_declaration(rules.target, rules), rules.target)} if rules.target else {}


def _columns(rules: RuleSet) -> dict[str, Attribute]:
    return {each.name: each for each in (*rules.attributes, *rules.lets)}


def _attribute_changes(before: RuleSet, after: RuleSet) -> Iterator[Change]:
    sides = _columns(before), _columns(after)
    for name, newest in (sides[0] | sides[1]).items():
        old, new = (side.get(name) for side in sides)
        was, now = (printer.print_declaration(each, after) if each else None for each in (old, new))
        subject = f"{'let' if newest.formula else 'attribute'} {quote(name)}"
        if not (old and new):
            yield Change("added" if new else "removed", subject, was, now)
        elif was != now and (differences := _attribute_differences(old, new)):
            yield Change("changed", subject, was, now, ", ".join(differences))
        elif was != now and _typical_weights(old) == _typical_weights(new):
            yield Change("reworded", subject, was, now)


def _typical_changes(before: RuleSet, after: RuleSet) -> Iterator[Change]:
    """Learning again shifts nearly every attribute's typical values, so they make one change between them."""
    pairs = [
        (old, new)
        for new in _columns(after).values()
        if (old := before.attribute_by_name.get(new.name))
        and _typical_weights(old) != _typical_weights(new)
        and not _attribute_differences(old, new)
    ]
    if pairs:
        sides = zip(*pairs, strict=True)
        was, now = ("\n".join(printer.print_declaration(each, after) for each in side) for side in sides)
        kind: Kind = "changed" if any(old.usually for old, _ in pairs) else "added"
        names = listed([quote(new.name) for _, new in pairs], 6)
        yield Change(kind, TYPICAL_VALUES, was, now, f"what a blank counts as in {names}")


def _cost_changes(before: RuleSet, after: RuleSet, of: str) -> Iterator[Change]:
    old, new = ({each.conclusion: each for each in side.costs} for side in (before, after))
    for name in old | new:
        was, now = (
            printer.print_declaration(side[name], rules) if name in side else None
            for side, rules in ((old, before), (new, after))
        )
        start, end = (side.cost_by_class.get(name, 1.0) for side in (before, after))
        if was != now:
            kind: Kind = (
                "reworded" if start == end else "changed" if was and now else "added" if now else "removed"
            )
            detail = f"from {print_number(start)} to {print_number(end)}" if start != end else ""
            yield Change(kind, f"cost of missing {quote(name)}{of}", was, now, detail)


def _declarations(rules: RuleSet, lower: Lowering) -> _Lines:
    lines: _Lines = {}

    def add(subject: str, declaration: printer.Declaration | None, means: Hashable = None) -> None:
        if declaration:
            lines[subject] = printer.print_declaration(declaration, rules), means or declaration

    for definition in rules.definitions:
        add(f"definition {quote(definition.name)}", definition, meaning(lower(definition.condition)))
    worded: list[model.Term | model.Concept | model.Scale] = [*rules.terms, *rules.concepts, *rules.scales]
    for item in worded:
        add(f"{type(item).__name__.lower()} {quote(item.attribute)} {quote(item.word)}", item)
    add("similarity", rules.similarity, rules.similarity and frozenset(rules.similarity.sigmas))
    if distance := rules.distance:
        add("distance", distance, (distance.epsilon, frozenset(distance.ranges)))
    add("reduct", rules.reduct)
    if reference := rules.reference:
        heading = f"reference {', '.join(map(quote, reference.attributes))}: ({len(reference.rows):,} rows)"
        lines["reference"] = heading, (reference.attributes, frozenset(Counter(reference.rows).items()))
    return lines


def _ending(rules: RuleSet, of: str) -> _Lines:
    line = rules.otherwise
    return {f"otherwise{of}": (printer.print_otherwise(line), line)} if line else {}


def _line_changes(before: _Lines, after: _Lines) -> Iterator[Change]:
    for subject in before | after:
        (old, old_meaning), (new, new_meaning) = (side.get(subject, (None, None)) for side in (before, after))
        if old is None or new is None:
            yield Change("added" if old is None else "removed", subject, old, new)
        elif old_meaning != new_meaning or old != new:
            yield Change("changed" if old_meaning != new_meaning else "reworded", subject, old, new)


def _stage_lines(subject: str, stage: Stage) -> _Lines:
    lines: _Lines = {subject: (printer.print_stage_heading(stage), (stage.policy, stage.around))}
    if stage.odds:
        lines[f"odds of {subject}"] = printer.print_odds(stage.odds), stage.odds
    if stage.choices:
        lines[f"thresholds of {subject}"] = "\n".join(map(printer.print_choice, stage.choices)), stage.choices
    return lines


def _stage_changes(pairs: list[tuple[_Numbered | None, _Numbered | None]], of: str) -> Iterator[Change]:
    moved = _out_of_order([old[0] for old, new in pairs if old and new])
    for old, new in pairs:
        index, stage = next(filter(None, (new, old)))
        subject = f"stage {index + 1 if stage.name is None else quote(stage.name)}{of}"
        yield from _line_changes(*(_stage_lines(subject, each[1]) if each else {} for each in (old, new)))
        if old and old[0] in moved:
            heading = printer.print_stage_heading(stage)
            yield Change("moved", subject, heading, heading, f"from place {old[0] + 1} to {index + 1}")


def _rule_changes(
    before: RuleSet, after: RuleSet, new_stage: dict[int, int], lowerings: Sequence[Lowering]
) -> Iterator[Change]:
    def stage(each: _Placed) -> int | None:
        return each.stage if each.rules is after else new_stage.get(each.stage)

    keys: list[Callable[[_Placed], Hashable]] = [
        lambda each: (each.meaning, each.outcome, each.weight, stage(each), each.own_label),
        lambda each: (each.meaning, each.outcome, each.weight, stage(each)),
        lambda each: (each.meaning, each.outcome),
        lambda each: (each.rule.condition, each.outcome),
        lambda each: each.meaning,
        lambda each: each.own_label and (each.attributes, each.outcome, each.own_label),
        lambda each: (each.attributes, each.outcome, each.weight),
        lambda each: (each.attributes, each.outcome, each.rule.label),
        lambda each: (each.attributes, each.outcome),
        lambda each: each.rule.label,
    ]
    olds, news = map(_placed, (before, after), lowerings)
    pairs = _match(olds, news, keys) if before is not after else []
    # Order decides rows in a `first` stage, and breaks ties where rules have gaps.
    positions = defaultdict(list)
    for old, new in pairs:
        if old and new and stage(old) == new.stage and _order_matters(after.stages[new.stage], after):
            positions[new.stage].append(old.position)
    moved = {index: _out_of_order(each) for index, each in positions.items()}
    for old, new in pairs:
        if old and new:
            place = f"from stage {old.stage + 1} to {new.stage + 1}" if stage(old) != new.stage else ""
            if not place and old.position in moved.get(new.stage, ()):
                place = f"from place {old.position + 1} to {new.position + 1}"
            yield from _compare_rules(old, new, place)
        elif only := old or new:
            lines = (only.text, None) if old else (None, only.text)
            yield Change("removed" if old else "added", f"rule {quote(only.rule.label)}", *lines)


def _order_matters(stage: Stage, rules: RuleSet) -> bool:
    traits = stage.traits
    return traits.in_order or traits.lists_classes or traits.compares_gaps or is_fallback(stage, rules)


def _placed(rules: RuleSet, lower: Lowering) -> list[_Placed]:
    return [
        _Placed(rule, rules, index, position, lower)
        for index, stage in enumerate(rules.stages)
        for position, rule in enumerate(stage.rules)
    ]


def _compare_rules(old: _Placed, new: _Placed, place: str) -> Iterator[Change]:
    was, now = old.rule, new.rule
    same_words = was.condition == now.condition
    # The same words can differ between a stage that weighs degrees and one that does not.
    differs = old.meaning != new.meaning and old.exact_meaning != new.exact_meaning
    ramps = "; ".join(_ramp_differences(was, old.rules, now, new.rules)) if differs else ""
    condition = f"condition ({ramps})" if ramps else "condition"
    changed = {
        "a declaration that it uses" if same_words else condition: differs,
        "class": old.outcome != new.outcome,
        "amount": was.amount != now.amount,
        "points": was.points != now.points,
        "confidence": was.confidence != now.confidence,
    }
    reworded = {
        f"was {quote(was.label)}": old.own_label != new.own_label,
        "same condition in other words": not same_words and not differs,
        "reason": was.because != now.because,
        "now kept" if now.keep else "no longer kept": was.keep != now.keep,
    }
    details = [detail for detail, holds in (changed | {place: bool(place)} | reworded).items() if holds]
    if details:
        kind: Kind = "changed" if any(changed.values()) else "moved" if place else "reworded"
        yield Change(kind, f"rule {quote(now.label)}", old.text, new.text, ", ".join(details))


def _attribute_differences(old: Attribute, new: Attribute) -> list[str]:
    """What differs in meaning. It is empty where nothing does but the typical values."""
    found = []
    if old.kind != new.kind:
        found.append(f"now {new.kind}, was {old.kind}")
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
    if found and _typical_weights(old) != _typical_weights(new):
        found.append("other typical values")
    return found


def _typical_weights(attribute: Attribute) -> dict[Value | None, float]:
    """The weight of each typical value, however they are ordered or repeated."""
    weights: dict[Value | None, float] = defaultdict(float)
    for value, weight in attribute.typical_weights():
        weights[value] += weight
    return {value: _rounded(weight) for value, weight in weights.items() if weight}


def _by_degree(test: Test) -> Test:
    """The test as a stage that weighs degrees sees it, where `> 5 ± 2` is `> 3 fully at 7`."""
    if isinstance(test, Every | Some):
        return replace(test, parts=tuple(map(_by_degree, test.parts)))
    if not isinstance(test, Threshold) or not test.width:
        return test
    # The centre is measured in widths, so that rounding does not blur a narrow ramp far from 0.
    centre = round(test.centre / test.width, _DIGITS)
    operator: Order = ">" if test.operator[0] == ">" else "<"
    return replace(test, operator=operator, value=centre, centre=centre, width=_rounded(test.width))


def _ramp_differences(old: Rule, before: RuleSet, new: Rule, after: RuleSet) -> Iterator[str]:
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
