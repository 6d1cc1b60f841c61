"""Reads the table's columns in SQL as kb's reader would: typed by the rules, with NULL where missing."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from decimal import Decimal

from kb.export.sql.dialects import SOURCE, NotExportable
from kb.export.sql.query import Query, case
from kb.grammar.conditions import Between, Compare, In, Near
from kb.grammar.model import Attribute, RuleSet
from kb.grammar.words import read_number
from kb.tables.cells.spelling import MISSING_WORDS, TRUTHS, Categories, group_by, trim
from kb.tables.options import DEFAULTS
from kb.wording import all_shown


def read_columns(rules: RuleSet, query: Query) -> dict[str, str]:
    """The query's name for each attribute that the rules use."""
    dialect, columns = query.dialect, {}
    for alike in group_by((each.name for each in rules.used_attributes), str.lower).values():
        if len(alike) > 1 and dialect.ignores_case:
            raise NotExportable(f"this database cannot tell the columns {all_shown(alike)} apart")
    tested = _tested_values(rules)
    for attribute in rules.used_attributes:
        name = attribute.name
        source = f"{SOURCE}.{dialect.name(name)}"
        if attribute.kind == "category":
            cell = query.read(f"CAST({source} AS {dialect.text_type})", name)
            columns[name] = query.follow(_category(cell, attribute, tested[name], query), name)
        else:
            template = dialect.read_days if attribute.kind == "date" else dialect.read_number
            columns[name] = query.read(template.format(source), name)
    return columns


def _tested_values(rules: RuleSet) -> dict[str, set[object]]:
    values: dict[str, set[object]] = defaultdict(set)
    for part in (part for rule in rules.rules for part in rules.walk(rule.condition)):
        if isinstance(part, Near):
            for name, value in part.centre:
                values[name].add(value)
        elif isinstance(part, Compare | Between) and rules.attribute_by_name[part.attribute].ordered:
            values[part.attribute].update(rules.attribute_by_name[part.attribute].categories)
        elif isinstance(part, Compare | In):
            values[part.attribute].update(part.values if isinstance(part, In) else [part.value])
    return values


def _category(cell: str, attribute: Attribute, tested: set[object], query: Query) -> str:
    """The cell as the rules spell its category.

    Databases respell what they load: `yes` comes back as `true`, `1` as `1.0`, and `007` as `7`.
    """
    text, known = query.dialect.text, Categories.of(attribute, DEFAULTS)
    trimmed = query.dialect.trim.format(cell)

    def among(texts: Iterable[str]) -> str:
        return f"IN ({', '.join(map(text, sorted(texts)))})"

    spellings = _other_spellings([each for each in known.known if each in tested])
    respelled = [
        (text(spelling), text(category))
        for spelling in dict.fromkeys(spellings)
        if (category := known.read(spelling))
        and category in tested
        and known.read(spelling.upper()) == category
    ]
    branches = []
    if exact := [each for each in known.known if each in tested or each != trim(each)]:
        branches.append((f"{cell} {among(exact)}", cell))
    if missing := MISSING_WORDS.difference(known.known):
        branches.append((f"{trimmed} {among(missing)}", "NULL"))
    return case(branches, otherwise=case(respelled, f"lower(replace({trimmed}, ' ', ''))", trimmed))


def _other_spellings(categories: Iterable[str]) -> Iterator[str]:
    """Ways in which a database may spell these categories, in lower case and without spaces."""
    for category in categories:
        yield (folded := trim(category).replace(" ", "").lower())
        if folded in TRUTHS:
            yield from (*TRUTHS, "1.0", "0.0")
        if (number := read_number(folded.replace(",", "."))) is not None:
            yield from (f"{Decimal(repr(number)):.{decimals}f}" for decimals in range(5))
