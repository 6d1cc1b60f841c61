"""A stage's rules as the aligned rows of a table in rule text."""

from collections.abc import Collection

from kb.grammar import decision_table as words
from kb.grammar.decision_table import Column, Tests, table_of
from kb.grammar.decision_table.spelling import Speller
from kb.grammar.model import Attribute, Decider, RuleSet, Stage, Target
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


def print_table(stage: Stage, decider: Decider, rules: RuleSet, with_labels: bool) -> list[str] | None:
    """The row of headings, and a row for each rule.

    The stage's headings keep their order, and any others that its rules need are added. The result is None if
    one of those is also the name of a column, since the table could then not be read back.
    """
    speller, has_other = _TextSpeller(rules), words.OTHER in stage.headings

    def fits(tests: Tests, attribute: Attribute) -> bool:
        has_column = attribute.name in stage.headings or not has_other
        return has_column and attribute.name not in stage.targets and speller.fits(tests, attribute)

    table = table_of(stage, decider, rules, fits)
    rows = [row for row in table.rows if row.line == words.RULE]
    named: dict[str, Column] = {**rules.attribute_by_name, decider.target.name: decider.target}
    named |= {each.name: each for each in table.results}
    columns = [named.get(each) or words.TEXT_HEADINGS[each] for each in stage.headings]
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
    reason = words.REASON if words.REASON in stage.headings and words.REASON not in named else words.BECAUSE
    headings = [reason if each == words.REASON else speller.heading(each) for each in columns]
    if any(
        isinstance(each, str) and heading in named for each, heading in zip(columns, headings, strict=True)
    ):
        return None
    keys = list(map(speller.key, columns))
    cells = [[own.get(key, "-") for key in keys] for own in map(speller.row, rows)]
    return _aligned([headings, *cells])


def _place_for(column: Column, columns: list[Column]) -> int:
    """Labels go first, tests before the results, and the rest last."""
    if column == words.RULE:
        return 0
    results = (
        place for place, each in enumerate(columns) if isinstance(each, Target) or each == words.POINTS
    )
    is_test = isinstance(column, Attribute) or column == words.OTHER
    return min(results, default=len(columns)) if is_test else len(columns)


def _aligned(rows: list[list[str]]) -> list[str]:
    sizes = [list(map(display_width, column)) for column in zip(*rows, strict=True)]
    widths = [max((size for size in column if size <= _WIDEST_COLUMN), default=0) for column in sizes]
    columns = [
        [text + " " * (width - size) for text, size in zip(column, own, strict=True)]
        for column, own, width in zip(zip(*rows, strict=True), sizes, widths, strict=True)
    ]
    return [f"| {' | '.join(row)} |" for row in zip(*columns, strict=True)]
