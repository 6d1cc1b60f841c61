"""Each row's reasons as nodes of the graph: a card's, and those of the lists of rules around it."""

from collections.abc import Iterator

from kb.exchange.errors import NotExportable
from kb.exchange.sql.query import MAX_STEPS
from kb.grammar.card import card_of
from kb.grammar.graph.decisions import LoweredRules
from kb.grammar.graph.nodes import Operand
from kb.grammar.graph.reasons import MAX_REASONS, NO_REASON, card_reasons, rows_reaching
from kb.grammar.messages import KbError, option
from kb.grammar.model import RuleSet

_STEPS_PER_RULE = 2
"""`_listed` gives two possible reasons for a rule, and counting each takes a step of the query."""


def lower_reasons(lowered: LoweredRules, rules: RuleSet, count: int) -> tuple[list[str], list[Operand]]:
    """The texts and, for each of `count` places, every row's index into them or NO_REASON.

    The order is that of `kb infer`: the last stage first, and nothing from before a card that a row reached.
    """

    if count not in range(MAX_REASONS + 1):
        fault = f" takes a whole number from 0 to {MAX_REASONS}, not `{count}`"
        raise KbError("bad-option", option("reasons") + fault)
    graph, card = lowered.graph, card_of(rules)
    cards = [card is not None and number == card.number for number in range(len(rules.stages))]
    for stage, is_a_card in zip(rules.stages, cards, strict=True):
        if not is_a_card and not (stage.traits.in_order and rules.classes):
            kind = f"`decide by {stage.policy}` here" if rules.classes else "an amount"
            what = "a `score` stage with an `odds` line and one attribute a rule"
            why = f"SQL gives the reasons of a card ({what}) and of lists of classes, but not of {kind}"
            raise NotExportable("SQL", why)
    lists = (stage for stage, is_a_card in zip(rules.stages, cards, strict=True) if not is_a_card)
    _require_few_enough(sum(rule.condition is not None for stage in lists for rule in stage.rules))
    reasons, picks, _ = card_reasons(lowered, card, count) if card else ([], [NO_REASON] * count, [])
    texts = [each.text for each in reasons]
    if all(cards):
        return texts, picks
    places = [graph.first(NO_REASON, name=f"reason {place + 1}") for place in range(count)]
    given: Operand = 0.0
    past_a_card: Operand = False
    for number in reversed(range(len(cards))):
        reached = rows_reaching(lowered, number)
        offers: list[tuple[Operand, Operand]] = []
        if not cards[number]:
            for rows, text in _listed(lowered, rules, number, graph.without(reached, past_a_card)):
                offers.append((rows, len(texts)))
                texts.append(text)
        else:
            offers = [(graph.within([(pick, ">=", 0)]), pick) for pick in picks]
        past_a_card = reached if cards[number] else past_a_card
        for rows, pick in offers:
            for place, selection in enumerate(places):
                selection.offer(graph.equals(given, place, rows), pick)
            given = graph.add(given, 1.0, where=rows)
    return texts, [selection.results()[0] for selection in places]


def _require_few_enough(listed_rules: int) -> None:
    """Refuses at once what `Query.render` would refuse only after the whole query was built."""
    if listed_rules * _STEPS_PER_RULE > MAX_STEPS:
        steps = f"at least {listed_rules * _STEPS_PER_RULE:,} steps, and the limit is {MAX_STEPS:,}"
        raise NotExportable("SQL", f"the reasons of {listed_rules:,} rules in lists need {steps}")


def _listed(
    lowered: LoweredRules, rules: RuleSet, number: int, rows: Operand
) -> Iterator[tuple[Operand, str]]:
    """A list's deciding rule, and then its earlier rules for other classes, which did not hold."""
    graph, main = lowered.graph, lowered.main
    first = sum(len(stage.rules) for stage in rules.stages[:number])
    tested = [(own, rule) for own, rule in enumerate(rules.stages[number].rules, first) if rule.condition]
    for own, rule in tested:
        yield graph.equals(main.rule, own, rows), rule.label + (f": {rule.because}" if rule.because else "")
    for own, rule in tested:
        is_settled = graph.within([(main.rule, "<=", own)], graph.equals(main.stage, number))
        agrees = graph.equals(main.decision, rules.classes.index(rule.conclusion))
        yield graph.without(rows, graph.either(is_settled, agrees)), f"{rule.label}: did not hold"
