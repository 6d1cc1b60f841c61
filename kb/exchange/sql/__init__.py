"""Rules as one SELECT that decides each row as the engine does."""

import csv
from collections.abc import Iterator, Sequence

from kb.engine.outcomes.classes import CLASS_SEPARATOR
from kb.exchange.errors import NotExportable, require_target
from kb.exchange.printing import decision_operands, require_few_rules
from kb.exchange.sql.columns import date_text, read_columns
from kb.exchange.sql.dialects import DIALECTS
from kb.exchange.sql.expressions import SqlPrinter
from kb.exchange.sql.query import MAX_STEPS, Query, case, choose
from kb.grammar.card import card_of
from kb.grammar.graph.decisions import LoweredRules, lower_rules
from kb.grammar.graph.nodes import TIDY_LIMITS, Graph, Needs, Node, Operand
from kb.grammar.graph.reasons import MAX_REASONS, NO_REASON, card_reasons, rows_reaching
from kb.grammar.graph.simplify import Simplified
from kb.grammar.graph.stages import OTHERWISE, REFUSED
from kb.grammar.messages import KbError, option
from kb.grammar.model import RuleSet, Target
from kb.record import OTHERWISE_LABEL, REFUSED_LABEL, column_name

_STEPS_PER_RULE = 2
"""`_listed` gives two possible reasons for a rule, and counting each takes a step of the query."""
_READ_CELLS = ("column", "containing", "same", "similarity", "distance", "rank")


def to_sql(
    rules: RuleSet, dialect: str = "sqlite", table: str = "data", scores: bool = False, reasons: int = 0
) -> str:
    """The columns of `table`, then `decision`, `confidence` and `rule`, and a column for each other target.

    With `scores` it adds each `score_CLASS`, and the `points` of an `odds` line. `reasons` adds that
    many columns, from `reason_1` on.
    In `table`, a dot separates a schema from its table, so a name that has a dot goes in double quotes.
    """
    if dialect not in DIALECTS:
        known = f" takes {', '.join(DIALECTS)}."
        raise KbError("unknown-dialect", f"no SQL dialect `{dialect}`. " + option("dialect") + known)
    require_target(rules, "SQL")
    require_few_rules(rules, "SQL", "Keep a long table in the database and join it to your rows")
    path = next(csv.reader([table], delimiter=".")) if table.isprintable() else []
    if not path or not all(path):
        examples = "a name such as `loans` or `sales.loans`"
        raise KbError("bad-table-name", option("table") + f" takes {examples}, not `{table}`")
    query = Query(DIALECTS[dialect])
    return query.render(
        ".".join(map(query.dialect.name, path)), _result_columns(rules, query, scores, reasons)
    )


def _result_columns(rules: RuleSet, query: Query, scores: bool, reasons: int) -> dict[str, str]:
    assert rules.target
    lowered, text = lower_rules(rules, lookups=False), query.dialect.text
    main = lowered.main
    figures: dict[str, Operand] = {}
    if scores:
        figures = {f"score_{name}": score for name, score in zip(rules.classes, main.scores, strict=True)}
        figures |= {"points": main.points} if main.points else {}
    texts, picks = _lower_reasons(lowered, rules, reasons) if reasons else ([], [])
    wanted = [main.rule, main.confidence, *figures.values(), *picks, *decision_operands(rules, lowered)]
    printed, unread = _print_graph(rules, lowered.graph, wanted, query)

    def number(operand: Operand) -> str:
        return f"CAST({printed[operand]} AS {query.dialect.double_type})"

    def decision(target: Target) -> str:
        outcome = lowered.outcomes[target.name]
        if outcome.amount is not None:
            return date_text(number(outcome.amount), query) if target.is_date else number(outcome.amount)
        single = case(enumerate(map(text, target.classes)), of=printed[outcome.decision])
        if not outcome.listed:
            return single
        items = [
            choose(printed[rows], text(CLASS_SEPARATOR + target.classes[own]), "''")
            for own, rows in outcome.listed
        ]
        joined = query.follow(query.chain("||", items), target.name)
        return choose(f"{joined} <> ''", f"substr({joined}, {len(CLASS_SEPARATOR) + 1})", single)

    labels = [
        (REFUSED, REFUSED_LABEL),
        (OTHERWISE, OTHERWISE_LABEL),
        *enumerate(each.label for each in rules.rules),
    ]
    columns = {
        "decision": decision(rules.target),
        "confidence": number(main.confidence),
        "rule": case([(index, text(label)) for index, label in labels], of=printed[main.rule]),
    }
    if unread:  # This test always holds, but a planner cannot tell that, so it reads the cells.
        sizes = [f"coalesce(length(CAST({each} AS {query.dialect.text_type})), 0)" for each in unread]
        columns["rule"] = case([(f"{query.chain('+', sizes)} >= 0", columns["rule"])])
    words = {
        f"reason_{place}": case(enumerate(map(text, texts)), of=printed[pick])
        for place, pick in enumerate(picks, 1)
    }
    others = {
        column_name(each.target.name, [*columns, *figures, *words]): decision(each.target)
        for each in rules.other_results
    }
    results = columns | others | {name: number(operand) for name, operand in figures.items()} | words
    return _renamed(results, rules)


def _print_graph(
    rules: RuleSet, graph: Graph, results: Sequence[Operand], query: Query
) -> tuple[dict[Operand, str], list[str]]:
    """The text of each result, and of each reading of cells that simplifying has made needless.

    The query must still work those out, so that it fails on a cell that it cannot read.
    """
    columns, uses = read_columns(rules, query), Needs(graph, results).uses
    needed = [node for node in graph.nodes if node in uses]
    for node in needed:
        if node.operation == "rounded" and node.setting > TIDY_LIMITS[0]:
            limit = f"SQL rounds exactly only up to {TIDY_LIMITS[0]:,.0f}"
            raise NotExportable("SQL", f"the {node.name} can reach {node.setting:g}, and {limit}")
    # A value that distant rules shared would take a column in every step between them.
    simple = Simplified([*map(graph.column, rules.used_attributes), *graph.nodes], merges=False)
    wanted = list(map(simple.of, results))
    read = Needs(simple.graph, wanted).uses
    readers = (simple.of(node) for node in needed if node.operation in _READ_CELLS)
    unread = [each for each in readers if isinstance(each, Node) and each not in read]
    printer = SqlPrinter(simple, Needs(simple.graph, [*wanted, *unread]), columns, query)
    for node in simple.graph.nodes:
        printer.visit(node)
    return dict(zip(results, map(printer.text, wanted), strict=True)), list(map(printer.text, unread))


def _renamed(results: dict[str, str], rules: RuleSet) -> dict[str, str]:
    """A name that is an attribute's or an earlier result's, in any letter case, gets `kb_` before it."""
    taken, renamed = {each.name.lower() for each in rules.attributes}, {}
    for name, expression in results.items():
        while name.lower() in taken:
            name = f"kb_{name}"
        taken.add(name.lower())
        renamed[name] = expression
    return renamed


def _lower_reasons(lowered: LoweredRules, rules: RuleSet, count: int) -> tuple[list[str], list[Operand]]:
    """The reasons' texts and, for each of `count` places, every row's index into them or NO_REASON.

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
