"""Rules as one SELECT that decides each row as the engine does."""

import csv

from kb.export.sql.columns import read_columns
from kb.export.sql.dialects import DIALECTS, NotExportable
from kb.export.sql.expressions import print_graph
from kb.export.sql.query import Query, case
from kb.grammar.graph.stages import OTHERWISE, REFUSED, lower_stages
from kb.grammar.messages import KbError, option
from kb.grammar.model import RuleSet
from kb.record import OTHERWISE_LABEL, REFUSED_LABEL

MAX_RULES = 5_000


def to_sql(rules: RuleSet, dialect: str = "sqlite", table: str = "data", scores: bool = False) -> str:
    """The columns of `table`, then `decision`, `confidence` and `rule`, and with `scores` each `score_CLASS`.

    Dots part a schema from its table; a name that holds a dot goes in double quotes.
    """
    if dialect not in DIALECTS:
        known = f" takes {', '.join(DIALECTS)}."
        raise KbError("unknown-dialect", f"no SQL dialect `{dialect}`. " + option("dialect") + known)
    if rules.target is None:
        raise NotExportable("the rules have no `target` line, so they decide nothing")
    if len(rules.rules) > MAX_RULES:
        raise NotExportable(f"there are {len(rules.rules):,} rules, and the limit is {MAX_RULES:,}")
    path = next(csv.reader([table], delimiter=".")) if table.isprintable() else []
    if not path or not all(path):
        examples = "a name such as `loans` or `sales.loans`"
        raise KbError("bad-table-name", option("table") + f" takes {examples}, not `{table}`")
    query, outcome = Query(DIALECTS[dialect]), lower_stages(rules)
    results = outcome.decision, outcome.rule, outcome.confidence, *(outcome.scores if scores else ())
    decision, rule, *numbers = print_graph(outcome.graph, results, read_columns(rules, query), query)
    spelling = query.dialect
    labels = [
        (REFUSED, REFUSED_LABEL),
        (OTHERWISE, OTHERWISE_LABEL),
        *enumerate(each.label for each in rules.rules),
    ]
    confidence, *chances = (f"CAST({number} AS {spelling.double_type})" for number in numbers)
    columns = {
        "decision": case(enumerate(map(spelling.text, rules.classes)), of=decision),
        "confidence": confidence,
        "rule": case([(index, spelling.text(label)) for index, label in labels], of=rule),
        **{f"score_{name}": chance for name, chance in zip(rules.classes, chances, strict=False)},
    }
    return query.render(".".join(map(spelling.name, path)), columns)
