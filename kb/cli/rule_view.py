"""Prints rules for reading: wrapped to the screen, with their figures beside them."""

import re
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence

import click

from kb.base import KnowledgeBase
from kb.cli.output import highlight, safe, say
from kb.grammar import printer
from kb.grammar.conditions import Compare, IsWord, Named
from kb.grammar.decision_table.layout import aligned
from kb.grammar.messages import command_text
from kb.grammar.model import Rule, RuleSet, Stage, Target
from kb.grammar.problems import display_width
from kb.grammar.syntax.statements import is_table_row
from kb.listing.layout import SCREEN, DecisionListing, Listing, lay_out
from kb.listing.records import declaration_lines, mean_text, setting_lines
from kb.record import OTHERWISE_LABEL, RuleStatistics, Statistics
from kb.wording import counted, listed, percent

SUMMARY_LINES_A_RULE = 4
LINES_A_DECLARATION = 8

# Where a line may break, best first.
_BREAKS = [
    re.compile(r" (?=(?:and|or) [^-\d]|then |because |gives |# )"),
    re.compile("(?<=;) "),
    re.compile("(?<=,) "),
    re.compile(" (?=fully at )"),
    re.compile(r"(?<=\S) "),
]
_HANG = " " * 6
_Figures = tuple[str, str]
_Line = tuple[str, _Figures]
"""A statement, with its rows and its precision or mean outcome, as they are printed."""
_NO_FIGURES = ("", "")


def print_rule_view(
    base: KnowledgeBase, statistics: Statistics | None = None, everything: bool = False
) -> None:
    """Prints the rules. Of a long set it prints the busiest and a summary, unless `everything` is set."""
    rules = base.rules
    statistics = base.record.statistics if statistics is None else statistics
    listing = lay_out(rules, statistics, None if everything else SCREEN)
    lines = list(_lines(listing))
    _print_lines(lines, SUMMARY_LINES_A_RULE if listing.is_long else None)
    if any(" ± " in text for text, _ in lines):
        say("`> 10 ± 2` is a soft threshold: it counts not at all at 8, and fully at 12.", dim=True)
    if ramp := _first_ramp(listing):
        say(ramp, dim=True)
    if not rules.rule_count:
        say("No rule has a condition, so every row gets the same answer." if lines else "There are no rules.")
    if listing.is_long:
        _print_summary(base, statistics, listing)


def print_declarations(rules: RuleSet, everything: bool = False) -> None:
    """Prints what the declarations say of a row, such as its typical values and what is refused."""
    lines = declaration_lines(rules)
    shown = lines if everything else lines[: SCREEN.rules]
    if shown:
        say()
        _print_lines([(line, _NO_FIGURES) for line in shown], None if everything else LINES_A_DECLARATION)
    if len(shown) < len(lines):
        say(f"`kb show attributes` has these and {len(lines) - len(shown):,} more.")
    if any(each.usually for each in rules.used_attributes):
        say("Where rules add points, a blank counts as the `usually` values or the shares would.", dim=True)


def print_examples(rules: RuleSet, everything: bool = False) -> None:
    shown = rules.examples if everything else rules.examples[: SCREEN.rules]
    if shown:
        say()
        _print_lines([(printer.print_example(each), _NO_FIGURES) for each in shown], None)
    if len(shown) < len(rules.examples):
        say(f"--all lists these and {len(rules.examples) - len(shown):,} more examples.")


def _first_ramp(listing: Listing) -> str | None:
    """Explains `fully at` by the first test that has it."""
    rules = listing.rules
    for part in (part for rule in listing.shown for part in rules.walk(rule.condition)):
        if isinstance(part, Compare) and part.fully is not None:
            attribute = rules.attribute_by_name[part.attribute]
            start, end = (printer.print_value(each, attribute) for each in (part.value, part.fully))
            test = f"{part.operator} {start} fully at {end}"
            return f"`{test}` is a ramp: it starts to count at {start}, and counts in full from {end}."
    return None


def _lines(listing: Listing) -> Iterator[_Line]:
    rules = listing.rules
    opening = _declarations(rules, listing.shown)
    yield from ((line, _NO_FIGURES) for line in opening)
    for place, decision in enumerate(listing.decisions):
        if rules.others and (place or opening):
            yield "", _NO_FIGURES
        for text, statistics in _decision_lines(decision, rules):
            yield text, _figures(statistics, decision.targets)


def _decision_lines(decision: DecisionListing, rules: RuleSet) -> Iterator[tuple[str, RuleStatistics | None]]:
    target = decision.decider.target
    for each in decision.stages:
        stage = each.stage
        yield from ((f"#{comment}", None) for comment in stage.layout.above)
        heading = printer.print_stage_heading(stage, target.name if rules.others else None)
        yield f"{heading}  # {_summary(stage, target)}", None
        if stage.odds:
            yield f"  {printer.print_odds(stage.odds)}", None
        table = decision.table(each, rules)
        rows = aligned([table.headings, *table.rows]) if table else []
        yield from ((f"  {row}", None) for row in rows[:1])
        for line, text in zip(each.lines, rows[1:] or (line.text for line in each.lines), strict=True):
            layout = line.rule.layout
            yield from ((f"  #{comment}", None) for comment in layout.above)
            beside = f"  #{layout.beside}" if layout.beside else ""
            yield f"  {text}{beside}", line.statistics if line.rule.condition else None
        if each.hidden_count:
            yield f"  # ... {each.hidden_count:,} more", None
        yield from ((f"  {printer.print_choice(choice)}", None) for choice in stage.choices)
    if decision.otherwise:
        yield decision.otherwise.text, decision.otherwise.statistics


def _summary(stage: Stage, target: Target) -> str:
    if stage.traits.concludes == "points" and not target.classes:
        return "the result is the sum of the points"
    return "the total of the points gives the chance" if stage.odds else stage.traits.summary


def _declarations(rules: RuleSet, shown: list[Rule]) -> list[str]:
    """The costs, `let` values, terms and definitions without which the shown rules cannot be read."""
    used = {part for rule in shown for part in rules.walk(rule.condition) if isinstance(part, Named | IsWord)}
    needed: list[printer.Declaration] = [
        each for each in rules.terms if IsWord(each.attribute, each.word) in used
    ]
    needed += [each for each in rules.definitions if Named(each.name) in used]
    return [*setting_lines(rules), *(printer.print_declaration(each, rules) for each in needed)]


def _print_lines(lines: list[_Line], most: int | None) -> None:
    """Prints each statement on at most `most` lines, with its figures in columns beside the first."""
    figures = [each for _, each in lines]
    digits = max([4, *(len(rows) for rows, _ in figures)])
    kinds = sorted({"precision" if each.endswith("%") else "mean" for _, each in figures if each})
    outcome = " or ".join(kinds)
    places = max([len(outcome), *(len(each) for _, each in figures)])
    heading = f"  {'rows':>{digits}}" if any(rows for rows, _ in figures) else ""
    if outcome:
        heading += f"  {outcome:>{places}}"
    room = max(30, shutil.get_terminal_size((110, 24)).columns - len(heading))
    wrapped = [_clip(_wrap(safe(text).expandtabs(1), room), most) for text, _ in lines]
    width = max((display_width(first) for first, *_ in wrapped), default=0)
    if heading:
        click.secho(" " * width + heading, bold=True)
    printed = []
    for (first, *rest), (rows, precision) in zip(wrapped, figures, strict=True):
        beside = f"{' ' * (width - display_width(first))}  {rows:>{digits}}  {precision:>{places}}"
        printed += [(highlight(first) + beside).rstrip(), *map(highlight, rest)]
    if printed:
        click.echo("\n".join(printed))


def _figures(statistics: RuleStatistics | None, targets: Sequence[Target]) -> _Figures:
    if statistics is None:
        return _NO_FIGURES
    if statistics.mean is not None:
        return f"{statistics.rows:,}", mean_text(statistics.mean, targets)
    has_classes = any(each.classes for each in targets)
    return f"{statistics.rows:,}", percent(statistics.precision if has_classes else None, 0)


def _wrap(text: str, width: int) -> list[str]:
    if is_table_row(text):  # Its columns would no longer line up.
        return [text]
    hang = text[: text.index("#") + 1] + " " if text.lstrip().startswith("#") else _HANG
    first, *rest = _fill(text, width - len(hang) - 2, len(hang) + 2, _BREAKS)
    lines = [first]
    for line in rest:
        is_inside_clause = hang == _HANG and not _BREAKS[0].match(f" {line}")
        lines.append((f"{hang}  " if is_inside_clause else hang) + line.lstrip())
    return lines


def _fill(text: str, width: int, head_start: int, breaks: Sequence[re.Pattern[str]]) -> list[str]:
    """Splits text into lines of `width`, of which the first may be `head_start` wider.

    It breaks at the first pattern of `breaks`, and tries the later ones on pieces that are still too long.
    """
    if not breaks or display_width(text) <= width + head_start:
        return [text]
    lines: list[str] = []
    for piece in breaks[0].split(text):
        room = width + head_start if len(lines) == 1 else width
        if lines and display_width(f"{lines[-1]} {piece}") <= room:
            lines[-1] += f" {piece}"
        else:
            lines += _fill(piece, width, 0 if lines else head_start, breaks[1:])
    return lines


def _clip(lines: list[str], most: int | None) -> list[str]:
    return lines if most is None or len(lines) <= most else [*lines[: most - 2], f"{_HANG}  ...", lines[-1]]


def _print_summary(base: KnowledgeBase, statistics: Statistics, listing: Listing) -> None:
    by_result = Counter(
        "/".join(each.name for each in decision.targets)
        if base.rules.others
        else rule.conclusion or decision.decider.target.name
        for decision in listing.decisions
        for own in decision.stages
        for rule in own.stage.rules
        if rule.condition
    )
    counts = listed([f"{count:,} for {name}" for name, count in by_result.most_common()])
    say()
    say(f"{counted(base.rule_count, 'rule')} in all: {counts}.")
    shown = {rule.label for rule in listing.shown} | {OTHERWISE_LABEL}
    decided = {label: each.decided for label, each in statistics.items() if each.decided}
    if decided:
        share = sum(count for label, count in decided.items() if label in shown) / sum(decided.values())
        say(f"Shown are each class's busiest, which decide {percent(share, 0)} of the rows.")
    say(f"To see every rule in full: kb show rules {command_text(base.reference)} --all")
