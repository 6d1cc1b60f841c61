"""What the exports that print the graph share: brackets, and the rule text that each node comes from."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kb.exchange.errors import NotExportable
from kb.grammar.expressions import Name
from kb.grammar.graph.composites import COMPARISONS
from kb.grammar.graph.decisions import LoweredRules
from kb.grammar.graph.nodes import Node, Operand
from kb.grammar.graph.stages import Outcome
from kb.grammar.lookup import Lookup, lookup_of
from kb.grammar.model import Decider, RuleSet, Stage, endings_of
from kb.grammar.printer import print_declaration, print_otherwise, print_rule, print_stage_heading
from kb.grammar.words import quote

MAX_RULES = 5_000
"""For SQL and PMML, which try the rules one by one. A rule counts once for each of its results."""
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


def require_few_rules(rules: RuleSet, form: str, advice: str) -> None:
    if (count := len(rules.all_rules)) > MAX_RULES:
        counted = ", counting each once for each of its results" if count > len(rules.written_rules) else ""
        cause = f"there are {count:,} rules{counted}, and the limit is {MAX_RULES:,}"
        raise NotExportable(form, f"{cause}. {advice}, or export Python or JavaScript, which have no limit")


def outline(rules: RuleSet, lowered: LoweredRules, lookups: bool = True) -> dict[Node, Passage]:
    """Each node's passage. It also names the nodes that hold a `let` value or a result.

    `lookups` is as it was for `lower_rules`.
    """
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
        tables = [lookup_of(stage, rules) if lookups else None for stage in decider.stages]
        passages = dict(_rule_passages(decider, rules, tables))
        for offer, number in _rule_offers(outcome.rule, offers):
            ends[places[offer]] = passages[number]
        # A stage is weighed between its last rule and its offer to the decision.
        deciding, name = outcome.rule.setting[0], quote(decider.target.name)
        stages = offers.get(deciding, [])
        for offer in stages:
            stage = offer.operands[3]
            if isinstance(stage, int) and 0 <= stage < len(decider.stages):
                lines = [f"What this stage makes of {name}"]
                if table := tables[stage]:
                    looked_up = f"{len(table.boxes):,} rules of this stage are looked up, for {name}"
                    lines = [_heading(decider.stages[stage], decider, rules), looked_up]
                ends[places[offer]] = Passage("stage", tuple(lines))
            elif stage == len(decider.stages) and decider.otherwise:
                endings = endings_of(rules.shared(decider.stages[-1])) if decider.stages else []
                line = print_otherwise(*endings or [decider.otherwise])
                ends[places[offer]] = Passage("otherwise", (line,))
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


def decision_operands(rules: RuleSet, lowered: LoweredRules) -> Iterator[Operand]:
    """What spells out each result: its class or amount, and the classes that `all` may list."""
    for decider in (*rules.other_results, rules.main):
        each = lowered.outcomes[decider.target.name]
        yield each.decision if each.amount is None else each.amount
        yield from (rows for _, rows in each.listed)


def rule_texts(stage: Stage, rules: RuleSet, places: Iterable[int]) -> Iterator[str]:
    """These rules of the stage as they are written, each with all of its results."""
    shared = rules.shared(stage)
    for place in places:
        rule, *others = (own.rules[place] for _, own in shared)
        yield print_rule(rule, rules, *others)


def _heading(stage: Stage, decider: Decider, rules: RuleSet) -> str:
    return print_stage_heading(stage, decider.target.name if rules.others else None)


def _rule_passages(
    decider: Decider, rules: RuleSet, tables: Sequence[Lookup | None]
) -> Iterator[tuple[int, Passage]]:
    """The number and the passage of each rule that is not looked up."""
    first = 0
    for stage, table in zip(decider.stages, tables, strict=True):
        heading = [_heading(stage, decider, rules)]
        places = table.others if table else range(len(stage.rules))
        for place, text in zip(places, rule_texts(stage, rules, places), strict=True):
            yield first + place, Passage(stage.rules[place].label, (*heading, text))
            heading = []
        first += len(stage.rules)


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
