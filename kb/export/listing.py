"""Rules and attributes as plain records, for tables, frames and the store."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count
from typing import Any

from kb.grammar import printer
from kb.grammar.model import Attribute, RuleSet
from kb.grammar.printer import print_conclusion, print_condition, print_otherwise, print_value, quote
from kb.record import OTHERWISE_LABEL, RuleStatistics
from kb.wording import counted, percent

Statistics = Mapping[str, RuleStatistics]

RULE_COLUMNS = ("rule", "stage", "condition", "conclusion", "conditions", "rows", "precision")
ATTRIBUTE_COLUMNS = ("attribute", "type", "values", "better", "rules", "usually", "clauses")
REDUCT_COLUMNS = ("attribute", "scale", "cuts", "groups", "method")

_CLAUSE_FIELDS = {
    "direction": ("better", "favours"),
    "percent": ("percent",),
    "missing": ("missing",),
    "range": ("lowest", "highest"),
    "required": ("required",),
    "never used": ("never_used",),
}


def rule_rows(rules: RuleSet, statistics: Statistics) -> list[dict[str, Any]]:
    """One dict of RULE_COLUMNS for each rule, then one for `otherwise`. An unnamed stage shows its number."""

    def row(label: str, *cells: object) -> dict[str, Any]:
        known = statistics.get(label)
        figures = (known.rows, known.precision) if known else (None, None)
        return dict(zip(RULE_COLUMNS, (label, *cells, *figures), strict=True))

    rows = [
        row(
            rule.label,
            stage.name or str(number),
            print_condition(rule.condition, rules) if rule.condition else "always",
            print_conclusion(rule),
            rules.count_tests(rule.condition),
        )
        for number, stage in enumerate(rules.stages, 1)
        for rule in stage.rules
    ]
    if rules.otherwise:
        fallback = print_otherwise(rules.otherwise).removeprefix("otherwise ")
        rows.append(row(OTHERWISE_LABEL, None, "otherwise", fallback, 0))
    return rows


def annotated_text(rules: RuleSet, statistics: Statistics) -> str:
    """The rule text, with a `#>` note on each rule that has a condition and statistics."""
    notes = {}
    for rule in rules.rules:
        if rule.condition and (known := statistics.get(rule.label)):
            claim = f"{rule.bound} {rule.conclusion}" if rule.bound else rule.conclusion
            precision = f", {percent(known.precision, 0)} {claim}" if known.rows else ""
            notes[rule.label] = counted(known.rows, "row") + precision
    return printer.print_rules(rules, notes)


def busiest_labels(rules: RuleSet, statistics: Statistics, limit: int) -> set[str]:
    """The labels of `limit` rules to show: `keep` rules, then each class's busiest rule in turn."""

    def weight(label: str) -> int:
        known = statistics.get(label)
        return 0 if known is None else known.rows if known.decided is None else known.decided

    turns: defaultdict[str, Iterator[int]] = defaultdict(count)
    by_weight = sorted(rules.rules, key=lambda rule: -weight(rule.label))
    ranked = sorted(by_weight, key=lambda rule: (not rule.keep, next(turns[rule.conclusion])))
    return {rule.label for rule in ranked[:limit]} | {OTHERWISE_LABEL}


def attribute_rows(rules: RuleSet, ranges: Mapping[str, tuple[float, float]] | None) -> list[dict[str, Any]]:
    """Each attribute, with its categories or training range, how many rules use it, and its clauses."""
    uses = Counter(each.name for rule in rules.rules for each in rules.attributes_in([rule.condition]))
    return [
        {
            "attribute": each.name,
            "type": "ordered" if each.ordered else each.kind,
            "values": _values(each, (ranges or {}).get(each.name)),
            "better": None if each.favours else each.better,
            "rules": uses[each.name],
            "usually": typical_values(each),
            "clauses": "; ".join(clauses_of(each).values()) or None,
        }
        for each in rules.attributes
    ]


def clauses_of(attribute: Attribute) -> dict[str, str]:
    """What the declaration says beyond the type, the categories and the typical values, by topic."""
    found = {"list": "closed" * (attribute.unlisted == "refused")}
    for topic, names in _CLAUSE_FIELDS.items():
        found[topic] = _printed_clause(attribute, *names)
    return {topic: words for topic, words in found.items() if words}


def typical_values(attribute: Attribute) -> str | None:
    """The values that a blank stands for, with their shares if they have any."""
    return _printed_clause(attribute, "usually").removeprefix("usually ") or None


def _printed_clause(attribute: Attribute, *fields: str) -> str:
    """What the printer adds to a bare declaration for these fields."""
    bare = Attribute(attribute.name, attribute.kind)
    alone = replace(bare, **{name: getattr(attribute, name) for name in fields})
    if alone == bare:
        return ""
    head, whole = (printer.print_declaration(each, RuleSet()) for each in (bare, alone))
    return whole.removeprefix(head).lstrip(";, ")


def declaration_lines(rules: RuleSet) -> list[str]:
    """The `attribute` lines that say more of a row than its types, then the `cost` lines."""
    used = {each.name for each in rules.used_attributes}
    telling = (
        each
        for each in rules.attributes
        if each.never_used or (each.name in used and (each.usually or clauses_of(each)))
    )
    lines: list[printer.Declaration] = [*telling, *rules.costs]
    return [printer.print_declaration(each, rules) for each in lines]


def _values(attribute: Attribute, ends: tuple[float, float] | None) -> str | None:
    if attribute.kind == "category":
        return (" < " if attribute.ordered else ", ").join(map(quote, attribute.categories)) or None
    return " to ".join(print_value(end, attribute) for end in ends) if ends else None


def reduct_rows(rules: RuleSet) -> list[dict[str, Any]]:
    """Each attribute of the reduct. Its scale, cuts and groups are None where raw values are used."""
    if rules.reduct is None:
        return []
    scales = {(scale.attribute, scale.word): scale for scale in rules.scales}
    rows = []
    for name, word in rules.reduct.attributes:
        row = {"attribute": name, "scale": word, "cuts": None, "groups": None, "method": rules.reduct.method}
        if word is not None:
            scale, attribute = scales[name, word], rules.attribute_by_name[name]
            row["cuts"] = ", ".join(print_value(cut, attribute) for cut in scale.cuts) or None
            groups = (f"{quote(group)} = ({', '.join(map(quote, each))})" for group, each in scale.groups)
            row["groups"] = ", ".join(groups) or None
        rows.append(row)
    return rows
