"""Prints rules for reading: wrapped to the screen, with their figures beside them."""

import re
import shutil
from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace

import click

from kb.base import KnowledgeBase
from kb.cli.output import highlight, safe, say
from kb.export.listing import Statistics, busiest_labels, declaration_lines
from kb.grammar import printer
from kb.grammar.conditions import Compare, IsWord, Named
from kb.grammar.model import Rule, RuleSet
from kb.grammar.problems import display_width
from kb.record import OTHERWISE_LABEL, RuleStatistics
from kb.wording import counted, listed, percent

# Rules that would fill more than a screen or two are summarised.
WHOLE_UP_TO_RULES = 60
WHOLE_UP_TO_CONDITIONS = 200
SUMMARY_RULES = 10
SUMMARY_LINES_A_RULE = 4
LINES_A_DECLARATION = 8

# Where a line may break, best first.
_BREAKS = [
    re.compile(r" (?=(?:and|or) [^-\d]|then |because |# )"),
    re.compile("(?<=;) "),
    re.compile("(?<=,) "),
    re.compile(" (?=fully at )"),
    re.compile(r"(?<=\S) "),
]
_HANG = " " * 6
_Line = tuple[str, str | None]
"""A statement, and the label of its figures."""


def print_rule_view(
    base: KnowledgeBase, statistics: Statistics | None = None, everything: bool = False
) -> None:
    """Prints the rules. Of a long set it prints the busiest and a summary, unless `everything` is set."""
    rules = base.rules
    statistics = base.record.statistics if statistics is None else statistics
    whole = everything or (
        len(rules.rules) <= WHOLE_UP_TO_RULES and rules.condition_count <= WHOLE_UP_TO_CONDITIONS
    )
    shown = busiest_labels(rules, statistics, len(rules.rules) if whole else SUMMARY_RULES)
    lines = list(_lines(rules, shown))
    _print_lines(lines, statistics, None if whole else SUMMARY_LINES_A_RULE)
    if any(" ± " in text for text, _ in lines):
        say("`> 10 ± 2` is a soft threshold: it counts not at all at 8, and fully at 12.", dim=True)
    if ramp := _first_ramp(rules, shown):
        say(ramp, dim=True)
    if not rules.rule_count:
        say("No rule has a condition, so every row gets the same answer." if lines else "There are no rules.")
    if not whole:
        _print_summary(base, statistics, shown)


def print_declarations(rules: RuleSet, everything: bool = False) -> None:
    """Prints what the declarations say of a row, such as its typical values and what is refused."""
    lines = declaration_lines(replace(rules, costs=()))
    shown = lines if everything else lines[:WHOLE_UP_TO_RULES]
    if shown:
        say()
        _print_lines([(line, None) for line in shown], {}, None if everything else LINES_A_DECLARATION)
    if len(shown) < len(lines):
        say(f"`kb show attributes` has these and {len(lines) - len(shown):,} more.")
    if any(each.usually for each in rules.used_attributes):
        say("Where rules add points, a blank counts as the `usually` values or the shares would.", dim=True)


def _first_ramp(rules: RuleSet, shown: Container[str]) -> str | None:
    """Explains `fully at` by the first test that has it."""
    for part in (part for rule in rules.rules if rule.label in shown for part in rules.walk(rule.condition)):
        if isinstance(part, Compare) and part.fully is not None:
            attribute = rules.attribute_by_name[part.attribute]
            start, end = (printer.print_value(each, attribute) for each in (part.value, part.fully))
            test = f"{part.operator} {start} fully at {end}"
            return f"`{test}` is a ramp: it starts to count at {start}, and counts in full from {end}."
    return None


def _lines(rules: RuleSet, shown: Container[str]) -> Iterator[_Line]:
    yield from _declarations(rules, [rule for rule in rules.rules if rule.label in shown])
    for stage in rules.stages:
        yield from ((f"#{comment}", None) for comment in stage.layout.above)
        yield f"{printer.print_stage_heading(stage)}  # {stage.traits.summary}", None
        listed_rules = [rule for rule in stage.rules if rule.label in shown]
        for rule in listed_rules:
            yield from ((f"  #{comment}", None) for comment in rule.layout.above)
            beside = f"  #{rule.layout.beside}" if rule.layout.beside else ""
            yield f"  {printer.print_rule(rule, rules)}{beside}", rule.label if rule.condition else None
        if hidden := len(stage.rules) - len(listed_rules):
            yield f"  # ... {hidden:,} more", None
        yield from ((f"  {printer.print_choice(choice)}", None) for choice in stage.choices)
    if rules.otherwise:
        yield printer.print_otherwise(rules.otherwise), OTHERWISE_LABEL


def _declarations(rules: RuleSet, shown: list[Rule]) -> Iterator[_Line]:
    """The terms, definitions and costs without which the shown rules cannot be read."""
    used = {part for rule in shown for part in rules.walk(rule.condition) if isinstance(part, Named | IsWord)}
    needed: list[printer.Declaration] = [
        each for each in rules.terms if IsWord(each.attribute, each.word) in used
    ]
    needed += [each for each in rules.definitions if Named(each.name) in used]
    return ((printer.print_declaration(each, rules), None) for each in (*needed, *rules.costs))


def _print_lines(lines: list[_Line], statistics: Statistics, most: int | None) -> None:
    figures = [_figures(statistics.get(label) if label else None) for _, label in lines]
    digits = max([4, *(len(rows) for rows, _ in figures)])
    heading = f"  {'rows':>{digits}}  precision" if any(rows for rows, _ in figures) else ""
    room = max(30, shutil.get_terminal_size((110, 24)).columns - len(heading))
    wrapped = [_clip(_wrap(safe(text).expandtabs(1), room), most) for text, _ in lines]
    width = max((display_width(first) for first, *_ in wrapped), default=0)
    if heading:
        click.secho(" " * width + heading, bold=True)
    for (first, *rest), (rows, precision) in zip(wrapped, figures, strict=True):
        beside = f"{' ' * (width - display_width(first))}  {rows:>{digits}}  {precision:>9}"
        click.echo("\n".join([(highlight(first) + beside).rstrip(), *map(highlight, rest)]))


def _figures(statistics: RuleStatistics | None) -> tuple[str, str]:
    return (f"{statistics.rows:,}", percent(statistics.precision, 0)) if statistics else ("", "")


def _wrap(text: str, width: int) -> list[str]:
    hang = text[: text.index("#") + 1] + " " if text.lstrip().startswith("#") else _HANG
    first, *rest = _fill(text, width - len(hang) - 2, len(hang) + 2, _BREAKS)
    inside_clause = [hang == _HANG and not _BREAKS[0].match(f" {line}") for line in rest]
    return [
        first,
        *(hang + "  " * deep + line.lstrip() for line, deep in zip(rest, inside_clause, strict=True)),
    ]


def _fill(text: str, width: int, head_start: int, breaks: Sequence[re.Pattern[str]]) -> list[str]:
    """Splits text into lines of `width`, the first `head_start` wider, at the earliest of `breaks` that will
    do.
    """
    if not breaks or display_width(text) <= width + head_start:
        return [text]
    lines: list[str] = []
    for piece in breaks[0].split(text):
        if lines and display_width(f"{lines[-1]} {piece}") <= width + head_start * (len(lines) == 1):
            lines[-1] += f" {piece}"
        else:
            lines += _fill(piece, width, 0 if lines else head_start, breaks[1:])
    return lines


def _clip(lines: list[str], most: int | None) -> list[str]:
    return lines if most is None or len(lines) <= most else [*lines[: most - 2], f"{_HANG}  ...", lines[-1]]


def _print_summary(base: KnowledgeBase, statistics: Statistics, shown: set[str]) -> None:
    by_class = Counter(rule.conclusion for rule in base.rules.rules if rule.condition).most_common()
    say()
    say(
        f"{counted(base.rule_count, 'rule')} in all: {listed([f'{n:,} for {name}' for name, n in by_class])}."
    )
    decided = {label: each.decided for label, each in statistics.items() if each.decided}
    if decided:
        share = sum(count for label, count in decided.items() if label in shown) / sum(decided.values())
        say(f"Shown are each class's busiest, which decide {percent(share, 0)} of the rows.")
    say(f"To see every rule in full: kb show rules {base.reference} --all")
