"""Rules as one Python or JavaScript file, whose `decide` works as kb's does and needs no library."""

import re
from collections.abc import Callable, Iterator, Sequence

from kb.exchange.code.languages import JAVASCRIPT, PYTHON, Language
from kb.exchange.code.printer import Printer, library
from kb.exchange.errors import require_target
from kb.exchange.printing import Passage, decision_operands, outline
from kb.grammar.graph.decisions import LoweredRules, lower_rules
from kb.grammar.graph.declared import refusals
from kb.grammar.graph.nodes import Needs, Operand
from kb.grammar.graph.simplify import Simplified
from kb.grammar.graph.stages import OTHERWISE
from kb.grammar.model import Attribute, RuleSet, Target
from kb.grammar.words import fold
from kb.record import OTHERWISE_LABEL, column_name
from kb.tables.cells.spelling import MISSING_NUMBERS, Categories, MissingCodes
from kb.tables.options import DEFAULTS

Labels = Callable[[Target], Sequence[object]]
"""Gives a target's classes as the values that a decision has."""


def to_python(rules: RuleSet, labels_of: Labels) -> str:
    return _Program(rules, labels_of, PYTHON).text()


def to_javascript(rules: RuleSet, labels_of: Labels) -> str:
    return _Program(rules, labels_of, JAVASCRIPT).text()


class _Program:
    """`decide` reads the case, raises if it is refused, works through the graph and words the result."""

    def __init__(self, rules: RuleSet, labels_of: Labels, language: Language) -> None:
        self._rules, self._language, self._target = rules, language, require_target(rules, "a program")
        self._labels_of = labels_of
        self._lowered = lowered = lower_rules(rules)
        passages, deciding = outline(rules, lowered), list(lowered.graph.nodes)
        columns = [lowered.graph.column(each) for each in rules.used_attributes]
        grounds = [lowered.conditions.holds(each.test) for each in refusals(rules)]
        self._simple = simple = Simplified([*columns, *lowered.graph.nodes[len(deciding) :]])
        self._checks = len(simple.graph.nodes)
        self._columns, self._grounds = simple.graph.nodes[: len(columns)], list(map(simple.of, grounds))
        simple.rule_out(grounds)
        simple.extend(deciding)
        results = [*self._grounds, *map(simple.of, _results(rules, lowered))]
        checking = Passage("check")
        own = {
            node: checking if place < self._checks else passages[simple.origins[node]]
            for place, node in enumerate(simple.graph.nodes)
        }
        self._printer = Printer(language, Needs(simple.graph, results), own)

    def text(self) -> str:
        language, printer, nodes = self._language, self._printer, self._simple.graph.nodes
        self._read_case()
        for node in nodes[: self._checks]:
            printer.visit(node)
        self._refuse()
        for node in nodes[self._checks :]:
            printer.visit(node)
        fields, figures = self._result()
        margin = language.indent * 2
        closing = language.closing.format(
            "\n".join(f"{margin}{language.key(key)}: {code}," for key, code in fields.items()),
            "\n".join(
                f"{margin}result[{language.key(key)}] = {code}{language.end}" for key, code in figures.items()
            ),
        )
        body = "\n".join(line and language.indent + line for line in printer.lines)
        parts = [f"{language.opening}\n{body}\n\n{closing}", "\n".join(printer.tables)]
        return language.gap.join([*parts, *library(language, printer.called)]) + "\n"

    def _read_case(self) -> None:
        language, printer, rules = self._language, self._printer, self._rules
        used = [each.name for each in rules.used_attributes]
        unused = [name for name in {**rules.attribute_by_name, self._target.name: None} if name not in used]
        derived = [*(each.name for each in rules.lets), *(each.target.name for each in rules.others)]
        sources = {name: rules.behind([name]) for name in derived}
        declarations = [
            _declaration(each, [name for name in derived if each.name in sources[name]])
            for each in rules.used_attributes
        ]
        if members := _members(used):
            flat = printer.call("flattened", language.case, printer.table("members", members))
            printer.lines.append(f"{language.case} = {flat}{language.end}")
        attributes = printer.table("attributes", declarations, always=True)
        values = printer.call("read", language.case, attributes, printer.table("unused", unused, always=True))
        names = language.wrapped(list(map(printer.name_column, self._columns)), depth=1)
        printer.lines.append(language.constant.format(names, values))
        times = [each.name for each in rules.used_attributes if each.kind == "time"]
        if len(times) > 1:
            printer.lines.append(
                printer.call("onezone", language.case, printer.table("times", times)) + language.end
            )

    def _refuse(self) -> None:
        language, printer = self._language, self._printer
        for ground, truth in zip(refusals(self._rules), self._grounds, strict=True):
            words = [ground.attribute.name, ground.fault, ground.shows_value]
            raising = printer.call("refuse", language.case, *map(language.literal, words))
            printer.lines.append(language.when.format(printer.code(truth), raising))

    def _result(self) -> tuple[dict[str, str], dict[str, str]]:
        """The code of each field, and of those that come on request."""
        printer, main, target = self._printer, self._lowered.main, self._target
        language, labels = self._language, [each.label for each in self._rules.rules]
        rule = printer.call("label", self._code(main.rule), printer.table("rules", labels, always=True))
        is_otherwise = f"{self._code(main.rule)} {language.words['==']} {OTHERWISE}"
        classes = printer.table("classes", self._labels_of(target), always=bool(target.classes))
        fields = {
            "decision": self._decision(target, classes),
            "confidence": printer.call("figure", self._code(main.confidence)),
            "rule": language.choose.format(is_otherwise, language.text(OTHERWISE_LABEL), rule),
        }
        scores = language.wrapped(list(map(self._code, main.scores)), depth=2)
        figures = {"scores": printer.call("scored", classes, scores)}
        if main.points:
            figures["points"] = printer.call("figure", self._code(main.points))
        for other in (each.target for each in self._rules.other_results):
            own = printer.table(f"{other.name} classes", self._labels_of(other))
            fields[column_name(other.name, ["decision", "confidence", "rule", *figures])] = self._decision(
                other, own
            )
        return fields, figures

    def _decision(self, target: Target, classes: str) -> str:
        printer, outcome = self._printer, self._lowered.outcomes[target.name]
        if outcome.amount is not None:
            return printer.call("dated" if target.is_date else "figure", self._code(outcome.amount))
        if not any(stage.traits.lists_classes for stage in self._rules.only(target.name).stages):
            return printer.call("label", self._code(outcome.decision), classes)
        texts = printer.table(f"{target.name} classes", target.classes)
        offers = [f"[{index}, {self._code(rows)}]" for index, rows in outcome.listed]
        single = printer.call("label", self._code(outcome.decision), texts)
        return printer.call("joined", texts, self._language.wrapped(offers, depth=2), single)

    def _code(self, operand: Operand) -> str:
        return self._printer.code(self._simple.of(operand))


def _results(rules: RuleSet, lowered: LoweredRules) -> Iterator[Operand]:
    main = lowered.main
    yield from (main.rule, main.confidence, *main.scores, *([main.points] if main.points else []))
    yield from decision_operands(rules, lowered)


def _members(names: Sequence[str]) -> dict[str, list[str]]:
    """For each folded start of a dotted name, such as `loan` of `loan.rate`, the names that it covers."""
    prefixes = dict.fromkeys(fold(name[: dot.start()]) for name in names for dot in re.finditer(r"\.", name))
    return {
        prefix: [name for name in names if f"{fold(name)}.".startswith(f"{prefix}.")] for prefix in prefixes
    }


def _declaration(attribute: Attribute, feeds: Sequence[str]) -> dict[str, object]:
    """What `cases.read` needs to know of an attribute. It `feeds` these `let` values and other targets."""
    entry: dict[str, object] = {"name": attribute.name, "kind": attribute.kind}
    codes: Sequence[object] = list(map(str, attribute.missing))
    digits: Sequence[object] = ()
    if attribute.kind == "category":
        categories = Categories.of(attribute, DEFAULTS)
        entry["categories"], digits = list(categories.known), sorted(categories.shapes)
        entry["unlisted"] = attribute.unlisted if attribute.categories else "text"
    else:
        words, values = MissingCodes.of(attribute, DEFAULTS)
        codes = [*values, *sorted(words - MISSING_NUMBERS)]
    clauses = {"missing": codes, "unit": "%" if attribute.percent else "", "digits": digits, "feeds": feeds}
    return entry | {key: value for key, value in clauses.items() if value}
