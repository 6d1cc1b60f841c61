"""Rules as one SELECT that decides each row as the engine does."""

from __future__ import annotations

import csv

from kb.export.sql.dialects import DIALECTS, NotExportable
from kb.export.sql.policies import decide
from kb.export.sql.query import Query
from kb.grammar.messages import KbError
from kb.grammar.model import RuleSet

MAX_RULES = 5_000


def to_sql(rules: RuleSet, dialect: str = "sqlite", table: str = "data") -> str:
    """The columns of `table`, then `decision`, `confidence` and `rule`.

    Dots part a schema from its table; a name that holds a dot goes in double quotes.
    """
    if dialect not in DIALECTS:
        raise KbError("TODO", f"no SQL dialect `{dialect}`. --dialect takes {', '.join(DIALECTS)}.")
    if rules.target is None:
        raise NotExportable("the rules have no `target` line, so they decide nothing")
    if len(rules.rules) > MAX_RULES:
        raise NotExportable(f"there are {len(rules.rules):,} rules, and the limit is {MAX_RULES:,}")
    path = next(csv.reader([table], delimiter=".")) if table.isprintable() else []
    if not path or not all(path):
        raise KbError("TODO", f"--table takes a name such as `loans` or `sales.loans`, not `{table}`")
    query = Query(DIALECTS[dialect])
    return query.render(".".join(map(query.dialect.name, path)), *decide(rules, query))
