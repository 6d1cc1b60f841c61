"""Works out which measurements are still true after a hand edit."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from kb.grammar.conditions import Named, columns_of
from kb.grammar.expressions import sources
from kb.grammar.graph.declared import refusals
from kb.grammar.model import Attribute, Decider, Otherwise, OtherwiseNearest, Rule, RuleSet, Target
from kb.record import OTHERWISE_LABEL, Record, RuleStatistics, Statistics, by_decision, by_label


def record_after_edit(record: Record, before: RuleSet, after: RuleSet) -> Record:
    """The record of the edited rules. Validation is kept only if no decision behind it can have changed."""
    if before == after:
        return record
    was, now = _Meanings(before), _Meanings(after)
    later = {each.target.name: each for each in after.deciders}
    pairs = [(each, later[each.target.name]) for each in before.deciders if each.target.name in later]
    if not pairs:
        return Record(hand_edited=True)
    if not (record.training or record.validation or record.statistics):
        return replace(record, hand_edited=True)
    # A record that names no target means the main one, so it must name it once another takes that place.
    main = record.fitted_target(before)
    former_main = None if after.main.target.name == main else main
    if training := record.training:
        ranges = {
            name: ends for name, ends in training.ranges.items() if was.reading(name) == now.reading(name)
        }
        counts = tuple(each for each in training.counts if was.counts_alike(now, each.subject.name))
        training = replace(training, ranges=ranges, counts=counts, target=training.target or former_main)
    measured = by_decision(before, record.statistics)
    # The figures of a rule with several results are about one of them.
    own = {rule.label for each in before.deciders if each.target.name == main for rule in each.rules}
    for name in measured.keys() - {main}:
        measured[name] = {label: each for label, each in measured[name].items() if label not in own}
    kept = {old.target.name: _still_true(measured[old.target.name], old, new, was, now) for old, new in pairs}
    statistics = by_label(after, kept)
    alike = {old.target.name for old, new in pairs if was.decides_alike(now, old, new)}
    validation = None
    if record.validation and (record.validation.target or main) in alike:
        validation = replace(record.validation, target=record.validation.target or former_main)
    return replace(record, hand_edited=True, training=training, validation=validation, statistics=statistics)


def _still_true(
    statistics: Statistics, old: Decider, new: Decider, was: "_Meanings", now: "_Meanings"
) -> dict[str, RuleStatistics]:
    """The figures of one decision's rules that the edit cannot have changed, under their new labels."""
    if was.decides_alike(now, old, new):
        labels = {one.label: other.label for one, other in zip(old.rules, new.rules, strict=True)}
        labels[OTHERWISE_LABEL] = OTHERWISE_LABEL
        return {labels[label]: each for label, each in statistics.items() if label in labels}
    if was.setting(old) != now.setting(new):
        return {}
    prefixes: dict[Hashable, int] = {}
    known = {key: statistics.get(label) for label, key in was.statistics_keys(old, prefixes)}
    found = ((label, known.get(key)) for label, key in now.statistics_keys(new, prefixes))
    return {label: replace(figures, decided=None) for label, figures in found if figures}


class _Meanings:
    """Keys for parts of a rule file. Two files' keys are equal only where those parts must act alike."""

    def __init__(self, rules: RuleSet) -> None:
        self._rules = rules
        self._deciders = {each.target.name: each for each in rules.deciders}

    def setting(self, decider: Decider) -> Hashable:
        """What bears on all of a decision's rules, which includes every ground for refusing a row."""
        rules = self._rules
        refused = frozenset((each.test, self._read(each.attribute)) for each in refusals(rules))
        return (
            _bare_target(decider.target),
            self._inner_definitions,
            rules.terms,
            rules.concepts,
            rules.similarity,
            rules.distance,
            rules.reference,
            refused,
        )

    def reading(self, name: str) -> Hashable:
        """A key for all that determines a column's values: how it is read, and what it is derived from."""
        columns = self._rules.attribute_by_name
        return frozenset(
            self._decision(self._deciders[each]) if each in self._deciders else self._read(columns[each])
            for each in self._rules.behind([name])
            if each in columns
        )

    def decides_alike(self, later: "_Meanings", old: Decider, new: Decider) -> bool:
        return self.setting(old) == later.setting(new) and (
            self.behind([old.target.name]) == later.behind([new.target.name])
        )

    def counts_alike(self, later: "_Meanings", name: str) -> bool:
        """Whether the later rules must give the training rows the same values of this column or target."""
        if self.reading(name) != later.reading(name):
            return False
        for each in self._rules.behind([name]):
            if each in self._deciders:
                if not self.decides_alike(later, self._deciders[each], later._deciders[each]):
                    return False
            elif column := self._rules.attribute_by_name.get(each):
                listed, now_listed = (
                    set(column.categories),
                    set(later._rules.attribute_by_name[each].categories),
                )
                # A longer list changes nothing, unless the values that it gains were read as missing.
                if listed != now_listed and not (
                    listed and listed < now_listed and column.unlisted != "missing"
                ):
                    return False
        return True

    def behind(self, names: Iterable[str]) -> Hashable:
        """These columns, with all the declarations, formulas and decisions that they come from."""
        rules, found = self._rules, self._rules.behind(names)
        decisions = [each for name, each in self._deciders.items() if name in found]
        found |= {name for each in decisions for name in rules.uses[each.target.name]}
        columns = (rules.attribute_by_name[name] for name in found if name not in self._deciders)
        plain = (replace(each, better=None, favours=None, never_used=False, label=None) for each in columns)
        return frozenset([*plain, *map(self._decision, decisions)])

    def statistics_keys(
        self, decider: Decider, prefixes: dict[Hashable, int]
    ) -> Iterator[tuple[str, Hashable]]:
        """Yields each rule's label with a key that is equal only where its statistics must be equal.

        `prefixes` numbers each sequence of lines above a rule, and is shared between the two files.
        """
        earlier = -1

        def extended(*line: Hashable) -> int:
            return prefixes.setdefault((earlier, *line), len(prefixes))

        for stage in decider.stages:
            stages_above = earlier
            earlier = extended(stage.policy, stage.around, stage.choices, stage.choices and stage.odds)
            for rule in stage.rules:
                parts = tuple(self._rules.walk(rule.condition))
                meaning = parts, self.behind(name for part in parts for name in columns_of(part))
                above = earlier if stage.traits.in_order else stages_above
                yield rule.label, (meaning, rule.conclusion, rule.bound, self._amount(rule), above)
                # With thresholds, points settle which rows go on to the next stage.
                earlier = extended(
                    meaning, (rule.conclusion, rule.points) if stage.choices else rule.confidence == 0
                )
        last = decider.otherwise
        nearest = self.behind([decider.target.name]) if isinstance(last, OtherwiseNearest) else None
        yield OTHERWISE_LABEL, (last, earlier, nearest, isinstance(last, Otherwise) and self._amount(last))

    def _amount(self, line: Rule | Otherwise) -> Hashable:
        return line.amount and (line.amount, self.behind(each.name for each in sources(line.amount)))

    def _decision(self, decider: Decider) -> Hashable:
        """Labels, `because` texts and `keep` marks are left out, as they decide nothing."""

        def bare(rule: Rule) -> Rule:
            return replace(rule, label="", because=None, keep=False)

        stages = tuple(
            replace(each, rules=tuple(map(bare, each.rules)), targets=()) for each in decider.stages
        )
        defined = tuple(part for rule in decider.rules for part in self._rules.walk(rule.condition))
        return (
            replace(decider, target=_bare_target(decider.target), stages=stages),
            defined,
            self._inner_definitions,
        )

    def _read(self, column: Attribute) -> Hashable:
        formula = column.formula and (column.formula, self._inner_definitions)
        return column.name, column.kind, column.missing, column.percent, column.unit, formula, column.unlisted

    @cached_property
    def _inner_definitions(self) -> Hashable:
        """The definitions that an `if … then … else` uses, of which the formula has only the names."""
        rules = self._rules
        parts = (part for condition in rules.inner_conditions for part in rules.walk(condition))
        return frozenset(
            (each.name, rules.condition_by_name[each.name]) for each in parts if isinstance(each, Named)
        )


def _bare_target(target: Target) -> Target:
    """The target without what only changes how it is shown."""
    return replace(target, label=None, internal=False)
