"""A stage's rules as the aligned rows of a table in rule text."""

from collections.abc import Collection, Container
from typing import NamedTuple

from kb.grammar import decision_table as words
from kb.grammar.decision_table import Column, Tests, table_of
from kb.grammar.decision_table.spelling import Speller
from kb.grammar.model import Attribute, Decider, RuleSet, Stage, Target, free_labels
from kb.grammar.problems import display_width
from kb.grammar.syntax.tokens import QUOTES
from kb.grammar.words import print_string

_SIGNS = frozenset("|#＃") | QUOTES
_WIDEST_COLUMN = 60
"""A longer cell pushes the rest of its own row aside, and no other row."""


class _TextSpeller(Speller):
    always = "-"

    def heading(self, column: Column) -> str:
        return column if isinstance(column, str) else self.name(column.name)

    def key(self, column: Column) -> str:
        """Where `row` puts this column's cell."""
        return super().heading(column)

    def sentence(self, text: str, reserved: Collection[str] = ()) -> str:
        is_plain = _SIGNS.isdisjoint(text) and text.strip("-:")
        return super().sentence(text, reserved) if is_plain else print_string(text)


class TextTable(NamedTuple):
    """The cells of a stage in rule text. Each row has one for each of the `columns`."""

    columns: list[Column]
    headings: list[str]
    rows: list[list[str]]


def print_table(stage: Stage, decider: Decider, rules: RuleSet, with_labels: bool) -> list[str] | None:
    """The row of headings, and a row for each rule.

    The result is None if a heading that the rules need is also the name of a column, since the table could
    then not be read back.
    """
    table, named = text_table(stage, decider, rules, with_labels), _named(stage, decider, rules)
    fixed = (
        heading for each, heading in zip(table.columns, table.headings, strict=True) if isinstance(each, str)
    )
    return aligned([table.headings, *table.rows]) if named.keys().isdisjoint(fixed) else None


def text_table(
    stage: Stage, decider: Decider, rules: RuleSet, with_labels: bool, labels: Container[str] | None = None
) -> TextTable:
    """The stage's headings keep their order, and any others that its rules need are added.

    With `labels`, only those rules get a row.
    """
    speller, has_other = _TextSpeller(rules), words.OTHER in stage.headings

    def fits(tests: Tests, attribute: Attribute) -> bool:
        has_column = attribute.name in stage.headings or not has_other
        return has_column and attribute.name not in stage.targets and speller.fits(tests, attribute)

    table = table_of(stage, decider, rules, fits, labels=labels)
    rows = [row for row in table.rows if row.line == words.RULE]
    columns = headed_columns(stage, decider, rules)
    used = {heading for row in rows for heading in row.filled_headings()} - {words.RULE, words.OTHER}
    used |= {words.RULE} if with_labels else set()
    used |= {words.OTHER} if any(row.other for row in rows) else set()
    gives_only_points = stage.traits.concludes == "points" and not decider.target.classes
    for column in table.columns:
        is_needed = (
            column in used if isinstance(column, str) else not (gives_only_points and column in table.results)
        )
        if is_needed and column not in columns and column not in words.COMMENTS:
            columns.insert(_place_for(column, columns), column)
    says_reason = words.REASON in stage.headings and words.REASON not in _named(stage, decider, rules)
    reason = words.REASON if says_reason else words.BECAUSE
    headings = [reason if each == words.REASON else speller.heading(each) for each in columns]
    keys = list(map(speller.key, columns))
    return TextTable(
        columns, headings, [[own.get(key, "-") for key in keys] for own in map(speller.row, rows)]
    )


def headed_columns(stage: Stage, decider: Decider, rules: RuleSet) -> list[Column]:
    """The column that each of the stage's headings stands for."""
    named = _named(stage, decider, rules)
    return [named.get(each) or words.TEXT_HEADINGS[each] for each in stage.headings]


def _named(stage: Stage, decider: Decider, rules: RuleSet) -> dict[str, Column]:
    results = [rules.decider(name).target for name in stage.targets] or [decider.target]
    return {**rules.attribute_by_name, **{each.name: each for each in results}}


def tables_need_labels(rules: RuleSet) -> bool:
    """Whether the rows of tables without a `rule` column would get other labels if they were read back."""
    places = {each.target.name: place for place, each in enumerate(rules.deciders)}
    by_target = sorted(rules.written_stages, key=lambda own: min(places[each.target.name] for each, _ in own))
    stages = [own[0][1] for own in by_target if own[0][1].headings and words.RULE not in own[0][1].headings]
    labels = [rule.label for stage in stages for rule in stage.rules]
    free = free_labels({rule.label for rule in rules.written_rules}.difference(labels))
    return any(label and label != given for label, given in zip(labels, free, strict=False))


def _place_for(column: Column, columns: list[Column]) -> int:
    """Labels go first, tests before the results, and the rest last."""
    if column == words.RULE:
        return 0
    results = (
        place for place, each in enumerate(columns) if isinstance(each, Target) or each == words.POINTS
    )
    is_test = isinstance(column, Attribute) or column == words.OTHER
    return min(results, default=len(columns)) if is_test else len(columns)


def aligned(rows: list[list[str]]) -> list[str]:
    sizes = [list(map(display_width, column)) for column in zip(*rows, strict=True)]
    widths = [max((size for size in column if size <= _WIDEST_COLUMN), default=0) for column in sizes]
    columns = [
        [text + " " * (width - size) for text, size in zip(column, own, strict=True)]
        for column, own, width in zip(zip(*rows, strict=True), sizes, widths, strict=True)
    ]
    return [f"| {' | '.join(row)} |" for row in zip(*columns, strict=True)]
