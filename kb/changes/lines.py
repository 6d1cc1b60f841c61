"""What differs between two rule sets, by meaning."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal, TypeVar

from kb.grammar import model, printer
from kb.grammar.conditions import Compare, HasText, Order, Value
from kb.grammar.lowering import Every, Lowering, Some, Test, Threshold, attributes_of
from kb.grammar.meaning import meaning
from kb.grammar.model import (
    Attribute,
    Rule,
    RuleSet,
    SharedStage,
    Stage,
    confidence_of,
    endings_of,
    is_fallback,
)
from kb.grammar.phrases import print_expression, print_value
from kb.grammar.words import print_number, print_string, quote
from kb.listing.records import clauses_of, type_of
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
_Decisions = Sequence[tuple[RuleSet, RuleSet, str]]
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
class _Stage:
    """One decision's copy of a stage. That decision is the main one of `rules`. `shared` has every copy."""

    stage: Stage
    index: int
    rules: RuleSet
    shared: SharedStage
    lower: Lowering

    @property
    def is_last(self) -> bool:
        return self.stage is self.rules.stages[-1]

    @cached_property
    def conditions(self) -> int:
        return hash(tuple(rule.condition for rule in self.stage.rules))


_StagePair = tuple[_Stage | None, _Stage | None]


@dataclass(eq=False)
class _Placed:
    """A rule, where it stands, and what its condition means. `copies` has it once for each result compared.

    `pair` numbers its stage alike on both sides. In a table, `below` is the unchanged row above it.
    """

    copies: tuple[Rule, ...]
    stage: _Stage
    pair: int
    position: int
    below: Hashable = None

    @property
    def rule(self) -> Rule:
        return self.copies[0]

    @property
    def rules(self) -> RuleSet:
        return self.stage.rules

    @cached_property
    def test(self) -> Test:
        return self.stage.lower(self.rule.condition)

    @cached_property
    def meaning(self) -> Hashable:
        stage = self.stage.stage
        is_graded = stage.traits.graded and not is_fallback(stage, self.rules)
        return meaning(_by_degree(self.test) if is_graded else self.test)

    @property
    def outcome(self) -> Hashable:
        return tuple([(each.conclusion, each.bound) for each in self.copies])

    @property
    def weight(self) -> Hashable:
        return tuple([(each.points, each.confidence, each.amount) for each in self.copies])

    @property
    def own_label(self) -> str | None:
        return None if _NUMBERED_LABEL.fullmatch(self.rule.label) else self.rule.label

    @cached_property
    def attributes(self) -> Hashable:
        return frozenset(attributes_of([self.test])), self.below

    @property
    def text(self) -> str:
        first, *others = (own.rules[self.position] for _, own in self.stage.shared)
        return printer.print_rule(first, self.rules, *others)


def find_changes(before: RuleSet, after: RuleSet) -> list[Change]:
    """Lists the changes in meaning, then the moves, then the changes to examples, and the rewordings last."""
    decisions, lowerings = list(_paired_decisions(before, after)), (_lowering(before), _lowering(after))
    stages = [_paired_stages((old, new), (before, after), lowerings) for old, new, _ in decisions]
    changes = [
        *(each for old, new, of in decisions for each in _target_changes(old, new, of)),
        *_main_change(before, after),
        *_attribute_changes(before, after),
        *(each for decision in decisions for each in _cost_changes(*decision)),
        *_line_changes(_declarations(before, lowerings[0]), _declarations(after, lowerings[1])),
        *(
            _decision_changes(decisions, stages, _words_mean_the_same(before, after))
            if before is not after
            else ()
        ),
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


def _paired_stages(
    decisions: Sequence[RuleSet], files: Sequence[RuleSet], lowerings: Sequence[Lowering]
) -> list[_StagePair]:
    olds, news = (
        [_Stage(stage, index, own, file.shared(stage), lower) for index, stage in enumerate(own.stages)]
        for own, file, lower in zip(decisions, files, lowerings, strict=True)
    )
    return [(olds[0], news[0])] if len(olds) == len(news) == 1 else _match(olds, news, _STAGE_KEYS)


def _decision_changes(
    decisions: _Decisions, stages: Sequence[Sequence[_StagePair]], words_mean_the_same: bool
) -> Iterator[Change]:
    """What several decisions share on both sides is compared once, for all of them."""
    copies: defaultdict[Hashable, list[_StagePair]] = defaultdict(list)
    for pair in (pair for own in stages for pair in own):
        copies[_as_written(pair)].append(pair)
    for (before, after, of), own in zip(decisions, stages, strict=True):
        moved = _out_of_order([old.index for old, new in own if old and new])
        by_results: defaultdict[tuple[str, ...], list[list[_StagePair]]] = defaultdict(list)
        for pair in own:
            old, new, sharing = *pair, copies[_as_written(pair)]
            names = tuple(next(filter(None, each[::-1])).rules.main.target.name for each in sharing)
            if pair is sharing[0]:
                by_results[names].append(sharing)
                yield from _stage_changes(old, new, _of(names) if names[1:] else of)
            if old and new and old.index in moved:
                yield _stage_moved(old, new, of)
        for names, pairs in by_results.items():
            changes = _rule_changes(pairs, names, words_mean_the_same)
            yield from (
                changes if names[1:] else (replace(each, subject=each.subject + of) for each in changes)
            )
        yield from _ending_changes(before, after, of, own, copies)


def _as_written(pair: _StagePair) -> Hashable:
    return tuple(each and id(each.shared) for each in pair)


def _of(names: Sequence[str]) -> str:
    return f" of {', '.join(map(quote, names))}"


def _words_mean_the_same(before: RuleSet, after: RuleSet) -> bool:
    """Whether a condition that both files spell alike must mean the same in both."""

    def setting(rules: RuleSet) -> Hashable:
        columns = (each for each in rules.attribute_by_name.values() if each.name in names)
        types = frozenset((each.name, each.kind, each.ordered and each.categories) for each in columns)
        parts = (each for each in rules.written_tests if isinstance(each, HasText))
        by_case = frozenset(each for each in parts if rules.keeps_case(each.attribute, each.text))
        return types, by_case, rules.definitions, rules.terms, rules.concepts

    names = before.attribute_by_name.keys() & after.attribute_by_name.keys()
    return setting(before) == setting(after)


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


_STAGE_KEYS: list[Callable[[_Stage], Hashable]] = [
    lambda each: (each.stage.name, each.stage.policy, each.conditions),
    lambda each: each.stage.name,
    lambda each: each.conditions,
    lambda each: each.stage.policy,
    lambda each: each.index,
]


def _match(
    before: Sequence[Item], after: Sequence[Item], keys: Sequence[Callable[[Item], Hashable]]
) -> list[tuple[Item | None, Item | None]]:
    """Pairs old and new items that agree on a key, trying the keys in turn. The rest pair with None."""
    left, partners = dict(enumerate(before)), dict[int, Item]()
    for key in keys:
        if not left or len(partners) == len(after):
            break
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


def _target_changes(before: RuleSet, after: RuleSet, of: str) -> Iterator[Change]:
    old, new, subject = before.target, after.target, "target" + of.removeprefix(" of")
    was, now = (printer.print_declaration(each, after) if each else None for each in (old, new))
    if not (old and new):
        yield Change("added" if new else "removed", subject, was, now)
    elif was != now:
        details = _clause_differences(*(Attribute("", "number", unit=each.unit) for each in (old, new)))
        if old.internal != new.internal:
            details.append("now internal" if new.internal else "no longer internal")
        if old.label != new.label:
            details.append("label")
        kind: Kind = "reworded" if replace(old, label=new.label) == new else "changed"
        yield Change(kind, subject, was, now, ", ".join(details))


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
            yield Change("reworded", subject, was, now, "" if old.label == new.label else "label")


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


def _ending_changes(
    before: RuleSet,
    after: RuleSet,
    of: str,
    stages: Sequence[_StagePair],
    copies: Mapping[Hashable, list[_StagePair]],
) -> Iterator[Change]:
    """An `otherwise` with several results is compared once, for the first decision that has a part in it."""
    old_last = next((old for old, _ in stages if old and old.is_last), None)
    new_last = next((new for _, new in stages if new and new.is_last), None)
    pairs = copies.get(_as_written((old_last, new_last)), ())
    sharing = [(old.rules, new.rules) for old, new in pairs if old and new and old.is_last and new.is_last]
    names = [new.main.target.name for _, new in sharing]
    if len(names) < 2:
        sharing = [(before, after)]
    elif sharing[0][1] is not after:
        return
    subject = f"otherwise{_of(names) if names[1:] else of}"
    olds, news = (tuple(each.otherwise for each in side) for side in zip(*sharing, strict=True))

    def line(last: _Stage | None, parts: Sequence[Any]) -> _Lines:
        written = (endings_of(last.shared) if last else ()) or parts
        return {subject: (printer.print_otherwise(*written), tuple(parts))} if parts[0] else {}

    for change in _line_changes(line(old_last, olds), line(new_last, news)):
        details = _result_differences(names, olds, news) if names[1:] and change.kind == "changed" else ()
        yield replace(change, detail=", ".join(details))


def _result_differences(names: Sequence[str], before: Sequence[Any], after: Sequence[Any]) -> Iterator[str]:
    """The results that differ between two lines, each of which is given once for every one of the `names`."""
    for name, old, new in zip(names, before, after, strict=True):
        if (old.conclusion, old.amount) != (new.conclusion, new.amount):
            was, now = (
                print_expression(each.amount) if each.amount else quote(each.conclusion)
                for each in (old, new)
            )
            yield f"{quote(name)} from {was} to {now}"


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


def _stage_subject(own: _Stage, of: str) -> str:
    return f"stage {own.index + 1 if own.stage.name is None else quote(own.stage.name)}{of}"


def _stage_changes(old: _Stage | None, new: _Stage | None, of: str) -> Iterator[Change]:
    subject = _stage_subject(next(filter(None, (new, old))), of)
    yield from _line_changes(*(_stage_lines(subject, each.stage) if each else {} for each in (old, new)))
    if old and new and old.stage.headings != new.stage.headings:
        was, now = (
            f"| {' | '.join(each.stage.headings)} |" if each.stage.headings else None for each in (old, new)
        )
        detail = "other columns" if was and now else "now a table" if now else "no longer a table"
        yield Change("reworded", f"layout of {subject}", was, now, detail)


def _stage_moved(old: _Stage, new: _Stage, of: str) -> Change:
    heading, detail = printer.print_stage_heading(new.stage), f"from place {old.index + 1} to {new.index + 1}"
    return Change("moved", _stage_subject(new, of), heading, heading, detail)


def _rule_changes(
    stages: Sequence[Sequence[_StagePair]], names: Sequence[str], words_mean_the_same: bool
) -> Iterator[Change]:
    """`stages` has each pair of stages once for every one of the results that are named."""
    olds, news = _placed(stages, 0), _placed(stages, 1)
    pairs = _paired_rules(olds, news, words_mean_the_same)
    # Order decides rows in a `first` stage, and breaks ties where rules have gaps.
    kept: defaultdict[_Stage, list[tuple[int, int]]] = defaultdict(list)
    for old, new in pairs:
        if old and new and old.pair == new.pair and _order_matters(new.stage.stage, new.rules):
            kept[new.stage].append((old.position, new.position))
    moved = {stage: _out_of_order([position for position, _ in own]) for stage, own in kept.items()}
    for stage, own in kept.items():
        if moved[stage] and stage.stage.headings and _is_only_sorted_anew(stage, own):
            moved[stage] = set()
            yield Change("reworded", _stage_subject(stage, ""), detail="the rows are in another order")
    for old, new in pairs:
        if old and new:
            place = (
                f"from stage {old.stage.index + 1} to {new.stage.index + 1}" if old.pair != new.pair else ""
            )
            if not place and old.position in moved.get(new.stage, ()):
                place = f"from place {old.position + 1} to {new.position + 1}"
            yield from _compare_rules(old, new, place, names, words_mean_the_same)
        elif only := old or new:
            lines = (only.text, None) if old else (None, only.text)
            yield Change("removed" if old else "added", f"rule {quote(only.rule.label)}", *lines)


def _paired_rules(
    olds: Sequence[_Placed], news: Sequence[_Placed], words_mean_the_same: bool
) -> list[tuple[_Placed | None, _Placed | None]]:
    """Pairing by the words comes first, which spares a long table the working out of each row's meaning."""
    by_words: list[Callable[[_Placed], Hashable]] = [
        lambda each: (each.rule.condition, each.outcome, each.weight, each.pair, each.own_label),
        lambda each: (each.rule.condition, each.pair) if each.stage.stage.headings else None,
    ]
    partners = {
        new: old for old, new in _match(olds, news, by_words if words_mean_the_same else []) if old and new
    }
    taken = {old: old for old in partners.values()}
    # One row of a table is much like another, so two pair by their attributes only if they are in one place.
    if all(each.stage.stage.headings for each in (*olds, *news)):
        for side, unchanged in ((olds, taken), (news, partners)):
            for above, each in pairwise(side):
                each.below = unchanged.get(above, above.below)
    keys: list[Callable[[_Placed], Hashable]] = [
        lambda each: (each.meaning, each.outcome, each.weight, each.pair, each.own_label),
        lambda each: (each.meaning, each.outcome, each.weight, each.pair),
        lambda each: (each.meaning, each.outcome),
        lambda each: (each.rule.condition, each.outcome),
        lambda each: each.meaning,
        lambda each: each.own_label and (each.attributes, each.outcome, each.own_label),
        lambda each: (each.attributes, each.outcome, each.weight),
        lambda each: (each.attributes, each.outcome, each.rule.label),
        lambda each: (each.attributes, each.outcome),
        lambda each: each.own_label if each.stage.stage.headings else each.rule.label,
    ]
    rest = _match(
        [each for each in olds if each not in taken], [each for each in news if each not in partners], keys
    )
    partners |= {new: old for old, new in rest if old and new}
    return [*(pair for pair in rest if not pair[1]), *((partners.get(new), new) for new in news)]


def _order_matters(stage: Stage, rules: RuleSet) -> bool:
    traits = stage.traits
    return traits.in_order or traits.lists_classes or traits.compares_gaps or is_fallback(stage, rules)


def _is_only_sorted_anew(own: _Stage, positions: Sequence[tuple[int, int]]) -> bool:
    """Whether no two of the rows that changed places can hold for one case. `positions` are old and new."""
    from kb.grammar.checks.overlaps import find_overlaps

    in_old_order = sorted(positions)
    shifted = [new for (_, new), (_, other) in zip(positions, in_old_order, strict=True) if new != other]
    apart = Stage("unique", own.stage.rules[shifted[0] : shifted[-1] + 1])
    others = (replace(each, stages=(), otherwise=None) for each in own.rules.others)
    alone = replace(own.rules, deciders=(*others, model.Decider(own.rules.main.target, (apart,))))
    found = find_overlaps(alone, None)
    return not (found or found.notes)


def _placed(stages: Sequence[Sequence[_StagePair]], side: int) -> list[_Placed]:
    """The rules of the old or the new side, in the order of their file."""
    found: list[_Placed] = []
    for number, pairs in enumerate(stages):
        if own := [each for pair in pairs if (each := pair[side])]:
            rows = enumerate(zip(*(each.stage.rules for each in own), strict=True))
            found += (_Placed(copies, own[0], number, position) for position, copies in rows)
    return sorted(found, key=lambda each: each.stage.index)


def _compare_rules(
    old: _Placed, new: _Placed, place: str, names: Sequence[str], words_mean_the_same: bool
) -> Iterator[Change]:
    was, now = old.rule, new.rule
    same_words = was.condition == now.condition
    # The same words can differ between a stage that weighs degrees and one that does not.
    differs = not (same_words and words_mean_the_same) and (
        old.meaning != new.meaning and meaning(old.test) != meaning(new.test)
    )
    ramps = "; ".join(_ramp_differences(was, old.rules, now, new.rules)) if differs else ""
    condition = f"condition ({ramps})" if ramps else "condition"
    changed = {"a declaration that it uses" if same_words else condition: differs}
    are_plain = old.stage.stage.traits.concludes == new.stage.stage.traits.concludes == "class"
    if are_plain and (len(names) > 1 or new.stage.stage.headings):
        changed |= dict.fromkeys(_result_differences(names, old.copies, new.copies), True)
    else:
        are_points = was.is_added or now.is_added
        changed["class"] = old.outcome != new.outcome
        changed["factor" if now.is_factor else "amount"] = was.amount != now.amount and not are_points
        changed["points"] = was.points != now.points or (was.amount != now.amount and are_points)
    changed["confidence"] = confidence_of(old.copies) != confidence_of(new.copies)
    reworded = {
        f"was {quote(was.label)}": was.label != now.label and old.own_label != new.own_label,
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
    if type_of(old) != type_of(new):
        found.append(f"now {type_of(new)}, was {type_of(old)}")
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
    found += _clause_differences(old, new)
    if found and _typical_weights(old) != _typical_weights(new):
        found.append("other typical values")
    return found


def _clause_differences(old: Attribute, new: Attribute) -> list[str]:
    """A label is left out, since it is only for people."""
    found, same_codes = [], set(old.missing) == set(new.missing)
    was, now = (
        clauses_of(replace(each, unlisted="allowed", missing=() if same_codes else each.missing, label=None))
        for each in (old, new)
    )
    for topic in was | now:
        if topic not in now:
            found.append(f"no longer `{was[topic]}`")
        elif was.get(topic) != now[topic]:
            found.append(f"now `{now[topic]}`" + (f" (was `{was[topic]}`)" if topic in was else ""))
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
