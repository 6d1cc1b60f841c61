"""Rules and attributes as plain records, for tables, frames and the store."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from kb.grammar import printer
from kb.grammar.expressions import Constant
from kb.grammar.meaning import columns_read
from kb.grammar.model import Attribute, RuleSet, Target
from kb.grammar.phrases import print_expression
from kb.grammar.printer import print_value, quote
from kb.grammar.times import print_date
from kb.listing.layout import Listing, lay_out
from kb.record import OTHERWISE_LABEL, RuleStatistics, Statistics, Validation
from kb.wording import counted, percent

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
    "unit": ("unit",),
    "label": ("label",),
}


def headline(validation: Validation) -> str:
    """The one figure that sums up a validation: its accuracy, its R² or a tariff's deviance saved."""
    if validation.accuracy is not None:
        return f"accuracy {percent(validation.accuracy)}"
    if validation.headline_measure == "d2":
        return f"deviance saved {percent(validation.scores['d2'])}"
    explained = validation.scores.get("r2")
    return f"RMSE {validation.scores['rmse']:,.6g}" if explained is None else f"R² {explained:.3f}"


def rule_rows(rules: RuleSet, statistics: Statistics) -> list[dict[str, Any]]:
    """For each decision, a dict of RULE_COLUMNS for each rule and then for `otherwise`.

    An unnamed stage shows its number. With several decisions, the stage starts with its target, as in
    `risk: 1`. A rule with several results has one row. An amount has no precision.
    """
    return listed_rows(lay_out(rules, statistics))


def listed_rows(listing: Listing) -> list[dict[str, Any]]:
    """As `rule_rows`, for the rules that a listing shows."""
    rows: list[tuple[object, ...]] = []
    for decision in listing.decisions:
        targets, otherwise = decision.targets, decision.otherwise
        prefix = [", ".join(each.name for each in targets)] if listing.rules.others else []
        for stage, number, lines in decision.stages:
            place = ": ".join([*prefix, stage.name or str(number)])
            for line in lines:
                words = line.label, place, line.condition, line.conclusion
                rows.append((*words, line.test_count, *_figures(line.statistics, targets)))
        if otherwise:
            ending = OTHERWISE_LABEL, "".join(prefix) or None, "otherwise", otherwise.conclusion
            rows.append((*ending, 0, *_figures(otherwise.statistics, targets)))
    return [dict(zip(RULE_COLUMNS, row, strict=True)) for row in rows]


def _figures(statistics: RuleStatistics | None, targets: Sequence[Target]) -> tuple[int | None, float | None]:
    if statistics is None:
        return None, None
    return statistics.rows, statistics.precision if any(each.classes for each in targets) else None


def annotated_text(rules: RuleSet, statistics: Statistics) -> str:
    """The rule text, with a `#>` note on each rule that has a condition and statistics."""
    notes = {}
    for target, rule in ((each.target, rule) for each in rules.deciders for rule in each.rules):
        if rule.condition and (known := statistics.get(rule.label)):
            claim = f"{rule.bound} {rule.conclusion}" if rule.bound else rule.conclusion
            precision = f", {percent(known.precision, 0)} {claim}" if known.rows and claim else ""
            mean = "" if known.mean is None else f", mean {mean_text(known.mean, [target])}"
            notes[rule.label] = counted(known.rows, "row") + precision + mean
    return printer.print_rules(rules, notes)


def mean_text(mean: float, targets: Sequence[Target]) -> str:
    """The mean outcome of the rows of a rule for these targets."""
    is_date = all(each.is_date for each in targets if not each.classes)
    return print_date(round(mean)) if is_date else f"{mean:,.6g}"


def title_of(column: Attribute | Target) -> str:
    """What a heading calls a column: its label or else its name, and its unit."""
    return (column.label or column.name) + (f" ({column.unit})" if column.unit else "")


def type_of(attribute: Attribute) -> str:
    return "whole number" if attribute.whole else attribute.kind


def columns_by_rule(rules: RuleSet) -> dict[str, list[str]]:
    """The columns that each rule reads for any of its results, by its label."""
    if columns_by_rule not in rules.memo:
        found = {rule.label: columns_read(rule, rules) for rule in rules.written_rules}
        for stage in (stage for shared in rules.written_stages for _, stage in shared[1:]):
            for rule in (each for each in stage.rules if not isinstance(each.amount, Constant | None)):
                found[rule.label] |= columns_read(rule, rules)
        rules.memo[columns_by_rule] = {label: list(names) for label, names in found.items()}
    known: dict[str, list[str]] = rules.memo[columns_by_rule]
    return known


def attribute_rows(rules: RuleSet, ranges: Mapping[str, tuple[float, float]] | None) -> list[dict[str, Any]]:
    """Each attribute, with its categories or training range, how many rules use it, and its clauses.

    The `let` values follow, each with its formula in place of a range.
    """
    uses = Counter(name for names in columns_by_rule(rules).values() for name in names)
    return [
        {
            "attribute": each.name,
            "type": "ordered" if each.ordered else type_of(each),
            "values": _values(each, (ranges or {}).get(each.name)),
            "better": None if each.favours else each.better,
            "rules": uses[each.name],
            "usually": typical_values(each),
            "clauses": "; ".join(clauses_of(each).values()) or None,
        }
        for each in (*rules.attributes, *rules.lets)
    ]


def clauses_of(attribute: Attribute) -> dict[str, str]:
    """What the declaration says beyond the type, the categories and the typical values, by topic."""
    found = {"list": "closed"} if attribute.unlisted == "refused" else {}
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
    """The `attribute` lines that declare more than a type, such as typical values or a range."""
    used = {each.name for each in rules.used_attributes}
    telling = (
        each
        for each in rules.attributes
        if each.never_used or (each.name in used and (each.usually or each.whole or clauses_of(each)))
    )
    return [printer.print_declaration(each, rules) for each in telling]


def setting_lines(rules: RuleSet) -> list[str]:
    """The lines that bear on the rules' results: targets that have clauses, costs and `let` values."""
    targets = (each.target for each in rules.deciders)
    limited = (
        each
        for each in targets
        if (each.lowest, each.highest, each.unit, each.label) != (None,) * 4 or each.internal
    )
    costs = (cost for each in rules.deciders for cost in each.costs)
    lines: list[printer.Declaration] = [*limited, *costs, *rules.lets]
    return [printer.print_declaration(each, rules) for each in lines]


def _values(attribute: Attribute, ends: tuple[float, float] | None) -> str | None:
    if attribute.formula:
        return f"let {quote(attribute.name)} = {print_expression(attribute.formula)}"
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
