"""Writes rules as a DMN model: a decision for each target and `let`, and a table for each target's rules."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import cast
from xml.etree.ElementTree import Element, SubElement, indent, register_namespace, tostring

from kb.exchange.dmn import EXTENSION, claim_name
from kb.exchange.dmn.spelling import (
    FeelSpeller,
    all_of,
    any_of,
    at_least,
    checked_name,
    figure,
    is_name,
    refusal,
)
from kb.exchange.errors import NOT_IN_XML, require_target
from kb.grammar import conditions as written
from kb.grammar.conditions import Condition
from kb.grammar.decision_table import OTHERWISE, RULE, Conclusion, Result, TableRow, Tests, table_of
from kb.grammar.expressions import Constant, Expression
from kb.grammar.graph.conditions import ConditionNodes, Links
from kb.grammar.graph.decisions import lower_rules
from kb.grammar.lowering import Count, Every, Missing, Some, Test, Threshold, attributes_of, is_crisp
from kb.grammar.model import Decider, OtherwiseNearest, RuleSet, Stage, Target, starts_from_zero
from kb.wording import shown

_DMN_1_3, _DMN_1_5 = (f"https://www.omg.org/spec/DMN/{date}/MODEL/" for date in (20191111, 20230324))
_SUM, _INTERNAL = "COLLECT+SUM", f"{EXTENSION}internal"
_MOST_CONDITIONS = 20
register_namespace("kb", EXTENSION.strip("{}"))


@dataclass(frozen=True)
class _FeelRow:
    """`cells` go by the names of their columns, and `other` is a condition that fits under none."""

    results: Sequence[str]
    cells: Mapping[str, str] = field(default_factory=dict)
    other: str = "true"
    label: str = ""
    because: str | None = None


def to_dmn(rules: RuleSet) -> str:
    require_target(rules, "DMN")
    root = _ModelWriter(rules).model()
    indent(root)
    text = tostring(root, encoding="unicode")
    if found := NOT_IN_XML.search(text):
        raise refusal(f"XML cannot hold the character {shown(found[0])}")
    # Most engines read 1.3, which lacks only this function.
    namespace = _DMN_1_5 if "round half up(" in text else _DMN_1_3
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + text.replace(" ", f' xmlns="{namespace}" ', 1) + "\n"


def _with_text(parent: Element, tag: str, text: str, **attributes: str) -> None:
    SubElement(SubElement(parent, tag, attributes), "text").text = text


class _ModelWriter:
    def __init__(self, rules: RuleSet) -> None:
        self._rules, self._feel = rules, FeelSpeller(rules)
        self._elements: dict[str, list[Element]] = {"itemDefinition": [], "inputData": [], "decision": []}
        structures = (each.name.partition(".")[0] for each in rules.attributes)
        self._taken = dict.fromkeys((*rules.attribute_by_name, rules.main.target.name, *structures), 1)
        self._owners: dict[str, tuple[str, str]] = {}
        """For each column, the kind and the name of the element that it comes from."""
        self._ids: dict[str, str] = {}

    def model(self) -> Element:
        rules = self._rules
        needed = rules.behind(each.target.name for each in (*rules.other_results, rules.main))
        lets = [each for each in rules.lets if each.name in needed]
        self._inputs()
        steps = [each.target.name for each in rules.others if each.target.internal]
        for name in (*(each.name for each in lets), *steps):
            self._feel.paths[name] = name if is_name(name) else self._free(name)
            self._owners[name] = "requiredDecision", self._feel.paths[name]
        groups = [(self._group_name(group), group) for group in self._groups(needed)]
        for let in lets:
            assert let.formula
            text = self._feel.expression(let.formula)
            decision = self._decision(self._feel.paths[let.name], let.kind)
            decision.set(_INTERNAL, "true")
            _with_text(decision, "literalExpression", text)
        for name, group in groups:
            decision = self._decide(name, group)
            if all(each.target.internal for each in group):
                decision.set(_INTERNAL, "true")
        root = Element("definitions", id="model", name=rules.main.target.name, namespace="urn:kb-rules:model")
        root.extend(each for elements in self._elements.values() for each in elements)
        return root

    def _free(self, wanted: str) -> str:
        plain = re.sub(r"\W+", "_", wanted).strip("_")
        plain = plain if is_name(plain) else f"_{plain}"
        return claim_name(plain, self._taken, "_")

    def _id(self, name: str) -> str:
        return self._ids.setdefault(name, f"id{len(self._ids) + 1}")

    def _add(self, tag: str, name: str) -> Element:
        self._elements[tag].append(element := Element(tag, id=self._id(name), name=name))
        return element

    def _inputs(self) -> None:
        """Dotted names are the fields of a structure."""
        types: dict[str, Element] = {}
        used = {each.name for each in self._rules.used_attributes}
        for attribute in (each for each in self._rules.attributes if each.name in used):
            first, *fields = map(checked_name, attribute.name.split("."))
            kind, allowed = self._feel.type_of(attribute.name), self._feel.allowed(attribute)
            self._owners[attribute.name] = "requiredInput", first
            if first not in types:
                if fields or allowed:
                    types[first] = self._add("itemDefinition", self._free(f"t_{first}"))
                own = types[first].attrib["name"] if first in types else kind
                SubElement(self._add("inputData", first), "variable", name=first, typeRef=own)
            path = first
            for key in fields:
                if path in self._rules.attribute_by_name:
                    raise refusal(f"{shown(path)} cannot be both a value and a structure with {shown(key)}")
                parent, path = types[path], f"{path}.{key}"
                if path not in types:
                    types[path] = SubElement(parent, "itemComponent", name=key)
            if path in types:
                SubElement(types[path], "typeRef").text = kind
            if allowed:
                _with_text(types[path], "allowedValues", allowed)
            if attribute.required:
                types[path].set(f"{EXTENSION}required", "true")

    def _groups(self, needed: set[str]) -> Iterable[list[Decider]]:
        """The decisions of each table, the main one's last. Those with the same stages share one."""
        rules, groups = self._rules, dict[tuple[str, ...], list[Decider]]()
        for decider in (each for each in rules.deciders if each.target.name in needed):
            names = decider.stages[0].targets if decider.stages else ()
            is_shared = all(
                {stage.targets for stage in rules.decider(name).stages} == {names}
                and rules.behind(rules.uses[name]).isdisjoint(names)
                for name in names
            )
            key = names if names and is_shared else (decider.target.name,)
            groups[key] = [*groups.pop(key, []), decider]
        return groups.values()

    def _group_name(self, group: list[Decider]) -> str:
        names = [each.target.name for each in group]
        name = self._feel.paths.get(names[0], names[0])
        if len(names) > 1:
            name = names[0].partition(".")[0]
            is_prefix = name not in self._taken and all(each.startswith(f"{name}.") for each in names)
            name = name if is_prefix else self._free("_".join(names))
            self._taken[name] = 1
            for each in names:
                self._feel.paths.pop(each, None)
                if not is_prefix and is_name(each):
                    self._feel.paths[each] = f"{name}.{each}"
        self._owners.update(dict.fromkeys(names, ("requiredDecision", name)))
        return name

    def _decision(self, name: str, kind: str | None) -> Element:
        """A decision that requires the columns which have been spelled since the last one."""
        decision = self._add("decision", name)
        SubElement(decision, "variable", {"name": name} | ({"typeRef": kind} if kind else {}))
        for tag, owner in dict.fromkeys(self._owners[each] for each in self._feel.used):
            SubElement(SubElement(decision, "informationRequirement"), tag, href=f"#{self._id(owner)}")
        self._feel.used = {}
        return decision

    def _table(self, name: str, outputs: Mapping[str, str], hit_policy: str, rows: list[_FeelRow]) -> Element:
        """Adds a decision that is a table. `outputs` has the type of each result."""
        feel, default = self._feel, None
        if hit_policy != "FIRST" and rows[-1].label == OTHERWISE:  # Some engines ignore a default.
            *rows, default = rows
        names = dict.fromkeys(each for row in rows for each in row.cells)
        inputs = [(feel.column(each), feel.type_of(each)) for each in names]
        others = list(dict.fromkeys(row.other for row in rows if row.other != "true"))
        # Engines agree best on a column for each condition. Past a few, one column of `true` holds them all.
        if is_shared := len(others) > _MOST_CONDITIONS or not (inputs or others):
            inputs.append(("true", "boolean"))
        else:
            inputs += ((self._condition(f"{name} condition", each), "boolean") for each in others)
        is_single = len(outputs) == 1 and hit_policy != "RULE ORDER"
        decision = self._decision(name, next(iter(outputs.values())) if is_single else None)
        policy = dict(zip(("hitPolicy", "aggregation"), hit_policy.split("+"), strict=False))
        table = SubElement(decision, "decisionTable", policy, id=f"{self._id(name)}_table", outputLabel=name)
        for text, kind in inputs:
            _with_text(SubElement(table, "input"), "inputExpression", text, typeRef=kind)
        for place, (key, kind) in enumerate(outputs.items()):
            output = SubElement(table, "output", {"name": key, "typeRef": kind} if len(outputs) > 1 else {})
            if default:
                _with_text(output, "defaultOutputEntry", default.results[place])
        for row in rows:
            rule = SubElement(table, "rule", {"label": row.label} if row.label else {})
            if row.because:
                SubElement(rule, "description").text = row.because
            for each in names:
                _with_text(rule, "inputEntry", row.cells.get(each, "-"))
            if is_shared:
                _with_text(rule, "inputEntry", "-" if row.other == "true" else row.other)
            for each in () if is_shared else others:
                _with_text(rule, "inputEntry", "true" if each == row.other else "-")
            for result in row.results:
                _with_text(rule, "outputEntry", result)
        return decision

    def _condition(self, title: str, text: str) -> str:
        """Adds a step that is true where a condition holds, and returns its name."""
        feel, waiting = self._feel, self._feel.used
        feel.used = {each: None for each in waiting if feel.paths.get(each, each) in text}
        _with_text(decision := self._decision(self._free(title), "boolean"), "literalExpression", text)
        feel.used = waiting
        return self._step(decision)

    def _decide(self, name: str, group: list[Decider]) -> Element:
        """Adds the table of these decisions, and before it any steps that it needs."""
        decider, targets = group[0], [each.target for each in group]
        keys = [each.name.removeprefix(f"{name}.") for each in targets]
        outputs = {key: self._feel.type_of(each.name) for key, each in zip(keys, targets, strict=True)}
        hit_policy, rows = self._rows(name, decider, targets)
        classes = [row.results[0] for row in rows]
        if decider.otherwise or not rows:
            rows.append(_FeelRow([self._ending(each) for each in group], label=OTHERWISE))
        if hit_policy == "FIRST" and len(group) == 1 and not rows[0].cells and rows[0].other == "true":
            decision = self._decision(name, outputs[keys[0]])
            _with_text(decision, "literalExpression", rows[0].results[0])
            return decision
        if hit_policy == "RULE ORDER" and not decider.stages[0].targets and len({*classes}) < len(classes):
            matches = self._step(self._table(self._free(f"{name} matches"), outputs, hit_policy, rows))
            decision = self._decision(name, None)
            _with_text(decision, "literalExpression", f"distinct values({matches})")
            return decision
        decision = self._table(name, outputs, hit_policy, rows)
        if len(group) > 1 and keys[0] == targets[0].name:
            decision.set(f"{EXTENSION}prefixed", "false")
        return decision

    def _ending(self, decider: Decider) -> str:
        if isinstance(last := decider.otherwise, OtherwiseNearest):
            raise refusal("it has nothing like `otherwise nearest`")
        return self._result(last.amount or Conclusion(last.conclusion), decider.target) if last else "null"

    def _step(self, decision: Element) -> str:
        """The name of a decision on the way, which the next one requires."""
        name = decision.attrib["name"]
        decision.set(_INTERNAL, "true")
        self._owners[name], self._feel.used[name] = ("requiredDecision", name), None
        return name

    def _rows(self, name: str, decider: Decider, targets: list[Target]) -> tuple[str, list[_FeelRow]]:
        """The hit policy and the rows for all of a decision's stages."""
        stages, target, rows, may_stop = decider.stages, decider.target, list[_FeelRow](), False
        for stage in stages:
            traits, where = stage.traits, f"`{stage.policy}`, which decides {shown(target.name)}"
            if not (traits.in_order or traits.lists_classes or traits.concludes == "points"):
                raise refusal(f"it has no hit policy like {where}")
            lines = [row for row in table_of(stage, decider, self._rules).rows if row.line == RULE]
            stops = {
                at: _FeelRow(["null"] * len(targets), other=own) for at, own in self._stops(stage, decider)
            }
            may_stop |= bool(stops)
            if traits.lists_classes and len(stages) > 1:
                raise refusal(f"no other stage can stand beside {where}")
            if traits.lists_classes and stops:
                raise refusal(f"{where}, may stop at a decision that gave nothing; test that it `is missing`")
            if traits.concludes == "points":
                has_range = (target.lowest, target.highest) != (None, None)
                if len(stages) == 1 and lines and not (target.classes or stops or has_range):
                    return _SUM, self._points(lines, starts_from_zero(stage, decider))
                rows += [*stops.values(), *self._by_points(name, stage, decider, lines)]
                continue
            for place, line in enumerate(lines):
                results = [self._result(line.results[each.name], each) for each in targets]
                rows.append(self._row(line, results))
                if place in stops and not traits.forbids_overlap:
                    rows.append(stops.pop(place))
            rows += stops.values()
        if len(stages) != 1 or may_stop or not rows:
            return "FIRST", rows
        return "UNIQUE" if traits.forbids_overlap else "RULE ORDER" if traits.lists_classes else "FIRST", rows

    def _result(self, result: Result | str, target: Target) -> str:
        """A class, or an amount that is kept within the target's range."""
        if isinstance(result, Conclusion):
            return self._feel.values(target.name, [result.name])
        text = result if isinstance(result, str) else self._feel.expression(result)
        for extreme, limit in ((max, target.lowest), (min, target.highest)):
            is_within = isinstance(result, Constant) and extreme(result.value, limit or 0) == result.value
            if limit is not None and not is_within:
                text = f"{extreme.__name__}({text}, {figure(limit, self._feel.type_of(target.name))})"
        return text

    def _row(self, line: TableRow, results: Sequence[str], left_out: Sequence[Condition] = ()) -> _FeelRow:
        feel, cells, other = self._feel, {}, list(cast(Tests, line.other))
        for name, tests in line.tests.items():
            kept = [each for each in tests if each not in left_out]
            if kept and (cell := feel.cell(feel.lower(written.all_of(*kept)), name)):
                cells[name] = cell
            else:
                other += kept
        rest = []
        for test in (feel.lower(each) for each in other if each not in left_out):
            names = attributes_of([test])
            if len(names) == 1 and names[0] not in cells and (cell := feel.cell(test, names[0])):
                cells[names[0]] = cell
            else:
                rest.append(feel.holds(test))
        return _FeelRow(results, cells, all_of(rest), line.label, line.because)

    def _points(self, lines: list[TableRow], is_from_zero: bool) -> list[_FeelRow]:
        """The rows of a sum. A soft test is a factor of its rule's points."""
        feel, rows = self._feel, []
        for line in lines:
            parts = [part for tests in (*line.tests.values(), cast(Tests, line.other)) for part in tests]
            soft = [part for part in parts if not is_crisp(feel.lower(part))]
            degree = " * ".join(feel.degree(feel.lower(part)) for part in soft)
            amount = line.points if isinstance(line.points, Expression) else Constant(line.points or 0)
            points = f"{feel.expression(amount, 1)} * {degree}" if soft else feel.expression(amount)
            row = self._row(line, [points], soft)
            if soft and not (is_from_zero and isinstance(amount, Constant)):
                row = replace(row, other=all_of([row.other, f"{degree} > 0"]))
            rows.append(row)
        is_never_empty = any(not row.cells and row.other == "true" for row in rows)
        return [_FeelRow(["0"]), *rows] if is_from_zero and not is_never_empty else rows

    def _sum(self, title: str, lines: list[TableRow], is_from_zero: bool = True) -> str:
        """Adds a step that sums these rules' points, and returns its name."""
        waiting, self._feel.used, name = self._feel.used, {}, self._free(title)
        decision = self._table(name, {name: "number"}, _SUM, self._points(lines, is_from_zero))
        self._feel.used = waiting
        return self._step(decision)

    def _by_points(self, name: str, stage: Stage, decider: Decider, lines: list[TableRow]) -> list[_FeelRow]:
        """The rows that decide by a stage's sums."""
        target, is_active, totals = decider.target, "true", {}
        if not lines:
            return []
        if not starts_from_zero(stage, decider) and all(rule.condition for rule in stage.rules):
            ones = [replace(each, points=1.0) for each in lines]
            is_active = self._sum(f"{name} rules met", ones, is_from_zero=False) + " != null"
        if not target.classes:
            return [_FeelRow([self._result(self._sum(f"{name} points", lines), target)], other=is_active)]
        for each in target.classes:
            own = [line for line in lines if line.results[target.name] == Conclusion(each)]
            totals[each] = self._sum(f"{name} points for {each}", own) if own else "0"
        return [
            _FeelRow([self._feel.values(target.name, [each])], other=all_of([is_active, test]))
            for each, test in _choices(stage, decider, totals)
        ]

    @cached_property
    def _conditions(self) -> ConditionNodes:
        return lower_rules(self._rules).conditions

    def _stops(self, stage: Stage, decider: Decider) -> Iterator[tuple[int, str]]:
        """Each rule that may hang on a decision which gave nothing, with where it does. kb stops there."""
        rules, feel = self._rules, self._feel
        read = rules.behind(rules.uses[decider.target.name])
        ends_anyway = stage.traits.forbids_overlap and stage is decider.stages[-1] and not decider.otherwise
        if ends_anyway or not any(each.target.name in read for each in rules.deciders):
            return
        links, is_graded = Links(decider, self._conditions), stage.traits.graded

        def lacking(test: Test) -> str:
            return any_of(feel.holds(Missing(each.name)) for each in links.needed_by([test]))

        def could_count(test: Test) -> str:
            if isinstance(test, Every | Some):
                return (all_of if isinstance(test, Every) else any_of)(map(could_count, test.parts))
            if isinstance(test, Count):
                return at_least(test.needed, map(could_count, test.parts))
            counts = f"{feel.degree(test)} > 0" if is_graded and not is_crisp(test) else feel.holds(test)
            if not links.needed_by([test]):
                return counts
            sides = (test.sides or ()) if isinstance(test, Threshold) and rules.inner_conditions else ()
            blanks = [any_of(f"{feel.expression(each, 0)} = null" for each in sides)] if sides else []
            return any_of([counts, all_of([lacking(test), *blanks])])

        for place, rule in enumerate(stage.rules):
            if links.needed_by([test := feel.lower(rule.condition)]):
                fails = [f"{feel.degree(test)} = 0"] if is_graded and is_crisp(test) else []
                yield place, all_of([lacking(test), could_count(test), *fails])


def _choices(stage: Stage, decider: Decider, totals: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Each class that a `score` stage may choose, in order, with the test of its totals that chooses it."""
    logits, lead, classes = dict(totals), "", decider.target.classes
    if odds := stage.odds:
        (rival,) = (each for each in classes if each != odds.conclusion)
        lead = f"{totals[odds.conclusion]} - {totals[rival]}".removesuffix(" - 0")
        doublings = f"({lead} - ({figure(odds.points)})) / {figure(odds.doubling)}"
        logits = {odds.conclusion: f"({doublings} * log(2) + log({figure(odds.odds)}))", rival: "0"}
    for choice in stage.choices:
        own = choice.conclusion
        if choice.points is None:
            ratios = (f"exp({logits[each]} - {logits[own]})" for each in classes if each != own)
            yield own, f"1 / ({' + '.join(['1', *ratios])}) >= {figure(choice.chance)}"
        else:
            yield own, f"{lead} {choice.operator} {figure(choice.points)}"
    if not stage.choices:
        for own, cost in decider.cost_by_class.items():
            logits[own] += f" + log({figure(cost)})"
        for place, own in enumerate(classes, 1):
            yield own, all_of(f"{logits[own]} >= {logits[later]}" for later in classes[place:])
