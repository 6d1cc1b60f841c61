"""Rules as one SELECT that decides each row as the engine does."""

import csv

from kb.engine.outcomes.classes import CLASS_SEPARATOR
from kb.exchange.errors import NotExportable, require_target
from kb.exchange.outline import decision_operands
from kb.exchange.sql.columns import read_columns
from kb.exchange.sql.dialects import DIALECTS
from kb.exchange.sql.expressions import print_graph
from kb.exchange.sql.query import Query, case, choose
from kb.exchange.sql.reasons import lower_reasons
from kb.grammar.graph.decisions import lower_rules
from kb.grammar.graph.nodes import Operand
from kb.grammar.graph.stages import OTHERWISE, REFUSED
from kb.grammar.messages import KbError, option
from kb.grammar.model import RuleSet, Target
from kb.record import OTHERWISE_LABEL, REFUSED_LABEL, column_name

MAX_RULES = 5_000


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
    if len(rules.all_rules) > MAX_RULES:
        raise NotExportable(
            "SQL", f"there are {len(rules.all_rules):,} rules, and the limit is {MAX_RULES:,}"
        )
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
    lowered, text = lower_rules(rules), query.dialect.text
    main = lowered.main
    figures: dict[str, Operand] = {}
    if scores:
        figures = {f"score_{name}": score for name, score in zip(rules.classes, main.scores, strict=True)}
        figures |= {"points": main.points} if main.points else {}
    texts, picks = lower_reasons(lowered, rules, reasons) if reasons else ([], [])
    wanted = [main.rule, main.confidence, *figures.values(), *picks, *decision_operands(lowered)]
    printed = dict(
        zip(wanted, print_graph(lowered.graph, wanted, read_columns(rules, query), query), strict=True)
    )

    def number(operand: Operand) -> str:
        return f"CAST({printed[operand]} AS {query.dialect.double_type})"

    def decision(target: Target) -> str:
        outcome = lowered.outcomes[target.name]
        if outcome.amount is not None:
            return number(outcome.amount)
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
    words = {
        f"reason_{place}": case(enumerate(map(text, texts)), of=printed[pick])
        for place, pick in enumerate(picks, 1)
    }
    others = {
        column_name(each.target.name, [*columns, *figures, *words]): decision(each.target)
        for each in rules.others
    }
    results = columns | others | {name: number(operand) for name, operand in figures.items()} | words
    return _renamed(results, rules)


def _renamed(results: dict[str, str], rules: RuleSet) -> dict[str, str]:
    """A name that is an attribute's or an earlier result's, in any letter case, gets `kb_` before it."""
    taken, renamed = {each.name.lower() for each in rules.attributes}, {}
    for name, expression in results.items():
        while name.lower() in taken:
            name = f"kb_{name}"
        taken.add(name.lower())
        renamed[name] = expression
    return renamed
