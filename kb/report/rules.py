"""The rules, laid out as the page lists them."""

from collections import Counter
from dataclasses import dataclass

from kb.grammar import printer
from kb.grammar.conditions import And, Between, Compare, Condition, Near, Or, Rank, Relation
from kb.grammar.model import Decider, Rule, RuleSet, Stage
from kb.grammar.phrases import print_part
from kb.listing.layout import busiest_labels
from kb.record import RuleStatistics, Statistics

# Beyond these sizes the page lists only the busiest rules, and shortens long clauses.
WHOLE_UP_TO_RULES = 100
WHOLE_UP_TO_CONDITIONS = 1000
BUSIEST_RULES = 20
_CLIPPED_LENGTH = 150

_GLOSSARY = {
    "fully at": "marks a ramp: > 30 fully at 170 counts not at all at 30, by half at 100, fully from 170.",
    "±": "marks a soft threshold: > 10 ± 2 counts not at all at 8, by half at 10, and fully from 12.",
    "Similarity": "runs from 0 to 1, which is a case with just the values in the brackets.",
    "Distance": "is 0 for a case that agrees with every value in the brackets, and grows as fewer agree.",
    "Rank": "is the share of training rows that fit the words in the brackets no better than the case.",
}


@dataclass(frozen=True)
class RuleLine:
    """One rule on the page. Its condition is split into `clauses`, with `joiner` between them."""

    rule: Rule
    clauses: list[str]
    joiner: str
    comments: list[str]
    statistics: RuleStatistics | None


@dataclass(frozen=True)
class StageTable:
    """One stage on the page. `by_class` counts all its rules, while `lines` may be only the busiest."""

    stage: Stage
    lines: list[RuleLine]
    by_class: list[tuple[str, int]]


def shown_rules(rules: RuleSet, statistics: Statistics) -> list[Rule]:
    """Every rule or, of a model too long to read, those that decide most rows."""
    if len(rules.all_rules) <= WHOLE_UP_TO_RULES and rules.condition_count <= WHOLE_UP_TO_CONDITIONS:
        return list(rules.all_rules)
    busiest = busiest_labels(rules, statistics, BUSIEST_RULES * len(rules.deciders))
    return [rule for rule in rules.all_rules if rule.label in busiest or rule.condition is None]


def stage_tables(
    decider: Decider, rules: RuleSet, shown: list[Rule], statistics: Statistics
) -> list[StageTable]:
    labels = {rule.label for rule in shown}
    clip = len(shown) < len(rules.all_rules) or rules.condition_count > WHOLE_UP_TO_CONDITIONS
    tables = []
    for stage in decider.stages:
        lines = [_line(rule, rules, statistics, clip) for rule in stage.rules if rule.label in labels]
        by_class = Counter(rule.conclusion for rule in stage.rules if rule.conclusion).most_common()
        tables.append(StageTable(stage, lines, by_class))
    return tables


def glossary(rules: RuleSet, shown: list[Rule]) -> list[tuple[str, str]]:
    """The signs and words in the shown rules that a newcomer would not know."""
    used = {word for rule in shown for part in rules.walk(rule.condition) for word in _special_words(part)}
    return [(word, meaning) for word, meaning in _GLOSSARY.items() if word in used]


def _special_words(part: Condition) -> list[str]:
    match part:
        case Near():
            return [part.measure.title(), *["±"] * bool(part.width)]
        case Compare() | Relation():
            return ["±"] * bool(part.width) + ["fully at"] * (part.fully is not None)
        case Between():
            return ["±"] * bool(part.low_width or part.high_width)
    return ["Rank"] * isinstance(part, Rank)


def _line(rule: Rule, rules: RuleSet, statistics: Statistics, clip: bool) -> RuleLine:
    condition = rule.condition
    if isinstance(condition, And | Or):
        clauses = [print_part(part, rules) for part in condition.parts]
    else:
        clauses = [printer.print_condition(condition, rules)] if condition else []
    comments = [*rule.layout.above, *filter(None, [rule.layout.beside])]
    return RuleLine(
        rule,
        [_clipped(clause) if clip else clause for clause in clauses],
        "or" if isinstance(condition, Or) else "and",
        [comment.strip() for comment in comments],
        statistics.get(rule.label) if condition else None,
    )


def _clipped(clause: str) -> str:
    """The start of a long list of values, and the test that closes it."""
    cut, close = clause.rfind(", ", 0, _CLIPPED_LENGTH), clause.rfind(")")
    return f"{clause[:cut]}, …{clause[close:]}" if cut > 0 and close > _CLIPPED_LENGTH else clause
