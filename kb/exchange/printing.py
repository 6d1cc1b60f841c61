"""What the exports that print the graph share: brackets, and the rule text that each node comes from."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from kb.grammar.expressions import Name
from kb.grammar.graph.composites import COMPARISONS
from kb.grammar.graph.decisions import LoweredRules
from kb.grammar.graph.nodes import Node, Operand
from kb.grammar.graph.stages import Outcome
from kb.grammar.model import Decider, RuleSet
from kb.grammar.printer import print_declaration, print_otherwise, print_rule, print_stage_heading
from kb.grammar.words import quote

CHOICE, OR, AND, NOT, COMPARISON, SUM, PRODUCT, SIGN, ATOM = range(9)
"""How tightly each kind of expression binds. Python, JavaScript and SQL agree on this."""
INFIX = {
    **dict.fromkeys(COMPARISONS, COMPARISON),
    **{"or": OR, "and": AND, "+": SUM, "-": SUM, "*": PRODUCT, "/": PRODUCT},
}
_FULLER_NAMES = {"first": "first match", "helper": "most helpful rule", "harmer": "most harmful rule"}
"""Fuller names for some of the graph's selections."""


class Printed(NamedTuple):
    text: str
    binding: int = ATOM

    def within(self, binding: int) -> str:
        """The text, in brackets unless it binds at least this tightly."""
        return self.text if self.binding >= binding else f"({self.text})"


@dataclass(frozen=True, eq=False)
class Passage:
    """A run of nodes. `title` is what its values may be named after, and `lines` say what it does."""

    title: str
    lines: tuple[str, ...] = ()


def outline(rules: RuleSet, lowered: LoweredRules) -> dict[Node, Passage]:
    """Each node's passage. It also names the nodes that hold a `let` value or a result."""
    nodes = lowered.graph.nodes
    places = {node: place for place, node in enumerate(nodes)}
    offers: dict[Node, list[Node]] = {}
    for node in nodes:
        if node.operation in ("result", "first", "greatest"):
            node.name = "" if node.operation == "result" else _FULLER_NAMES.get(node.name, node.name)
        if node.operation == "offer":
            offers.setdefault(node.setting, []).append(node)
    starts: dict[int, Passage] = {}
    ends: dict[int, Passage] = {}
    for let in rules.lets:
        value = lowered.conditions.arithmetic.value(Name(let.name))
        if isinstance(value, Node) and value.operation != "column":
            _name(value, let.name)
            ends.setdefault(places[value], Passage(let.name, (print_declaration(let, rules),)))
    for decider in rules.deciders:
        outcome = lowered.outcomes[decider.target.name]
        _name_results(decider, outcome, is_main=decider.target is rules.target)
        passages = list(_rule_passages(decider, rules))
        for offer, number in _rule_offers(outcome.rule, offers):
            ends[places[offer]] = passages[number]
        # A stage is weighed between its last rule and its offer to the decision.
        deciding, name = outcome.rule.setting[0], quote(decider.target.name)
        stages = offers.get(deciding, [])
        for offer in stages:
            stage = offer.operands[3]
            if isinstance(stage, int) and 0 <= stage < len(decider.stages):
                ends[places[offer]] = Passage("stage", (f"What this stage makes of {name}",))
            elif stage == len(decider.stages) and decider.otherwise:
                ends[places[offer]] = Passage("otherwise", (print_otherwise(decider.otherwise),))
        results = [outcome.rule, outcome.amount, outcome.points, *outcome.scores]
        last = max(places[each] for each in results if isinstance(each, Node))
        ends.setdefault(last, Passage(decider.target.name, (f"The result for {name}",)))
        starts[places[deciding]] = Passage(
            decider.target.name, (f"The first stage that decides {name} wins",)
        )
    found, passage = {}, Passage("value")
    for place in reversed(range(len(nodes))):
        passage = ends.get(place, passage)
        found[nodes[place]] = passage = starts.get(place, passage)
    return found


def decision_operands(lowered: LoweredRules) -> Iterator[Operand]:
    """What spells out each target's decision: its class or amount, and the classes that `all` may list."""
    for each in lowered.outcomes.values():
        yield each.decision if each.amount is None else each.amount
        yield from (rows for _, rows in each.listed)


def _rule_passages(decider: Decider, rules: RuleSet) -> Iterator[Passage]:
    for stage in decider.stages:
        heading = [print_stage_heading(stage, decider.target.name if rules.others else None)]
        for rule in stage.rules:
            yield Passage(rule.label, (*heading, print_rule(rule, rules)))
            heading = []


def _rule_offers(rule: Node, offers: dict[Node, list[Node]]) -> Iterator[tuple[Node, int]]:
    """The offers that can make a rule the deciding one, each with that rule's number. They end its nodes."""
    waiting, seen = [rule], set()
    while waiting:
        if (node := waiting.pop()) in seen:
            continue
        seen.add(node)
        if node.operation == "choose":
            waiting += (each for each in node.operands[1:] if isinstance(each, Node))
        elif node.operation == "result":
            start, place = node.setting
            for offer in offers.get(start, ()):
                if isinstance(value := offer.operands[1 + place], Node):
                    waiting.append(value)
                elif value >= 0:
                    yield offer, int(value)


def _name_results(decider: Decider, outcome: Outcome, is_main: bool) -> None:
    target = decider.target
    own = "" if is_main else f"{target.name} "
    outcome.rule.setting[0].name = f"{own}stages"
    for stage, result in zip(decider.stages, outcome.stages, strict=True):
        _name(result.refers, "any rule counts")
        _name(result.decides, "stage decides")
        _name(result.rule, "stage rule")
        _name(result.confidence, "stage confidence")
        _name(result.points, "stage points")
        _name(result.decision, "stage class")
        for name, total in zip(target.classes or [target.name], result.totals, strict=False):
            _name(total, f"{stage.traits.totals} for {name}")
        for name, score in zip(target.classes, result.scores, strict=False):
            _name(score, f"share of {name}")
    _name(outcome.decision, f"{own}decision" if is_main else target.name)
    _name(outcome.amount, target.name)
    for part in ("rule", "stage", "confidence", "points"):
        _name(getattr(outcome, part), own + part)
    for name, score in zip(target.classes, outcome.scores, strict=True):
        _name(score, f"{own}score of {name}")


def _name(operand: Operand | None, name: str) -> None:
    if isinstance(operand, Node) and operand.operation != "column":
        operand.name = name
