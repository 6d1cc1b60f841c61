"""Declared directions. Methods see them in one form: ordered classes, and `higher` or `lower is better`."""

from dataclasses import replace

from kb.engine.table import Column, Examples, Table
from kb.grammar.messages import KbError
from kb.grammar.model import Attribute, RuleSet, Target
from kb.grammar.printer import print_declaration
from kb.grammar.words import quote


def check_directions(attributes: list[Attribute], target: Target) -> None:
    """Refuses a direction that does not say which class it points to."""
    for attribute in attributes:
        declared = f"`{quote(attribute.name)}` is declared `{attribute.better}"
        if attribute.favours and (attribute.favours not in target.classes or len(target.classes) != 2):
            raise KbError(
                "bad-direction",
                f"{declared} favours {quote(attribute.favours)}`, which needs that class and one other, "
                f"but the classes are {', '.join(target.classes)}",
            )
        if not attribute.favours and not target.ordered and len(target.classes) > 1:
            line = print_declaration(replace(target, ordered=True), RuleSet())
            instead = f"\nOr write `{attribute.better} favours CLASS` in place of the direction."
            raise KbError(
                "classes-unordered",
                f"{declared} is better`, but the classes of `{quote(target.name)}` have no order. Write this "
                f"line, with the worst class first:\n  {line}" + instead * (len(target.classes) == 2),
            )


def as_ordered(examples: Examples) -> Examples:
    """The same problem without `favours`: the classes are ordered as listed, and directions follow that."""
    target, columns = examples.target, examples.table.columns
    if not any(column.attribute.favours for column in columns):
        return examples

    def turned(column: Column) -> Column:
        if not column.attribute.favours:
            return column
        rises = column.attribute.direction(target) > 0
        attribute = replace(column.attribute, better="higher" if rises else "lower", favours=None)
        return replace(column, attribute=attribute)

    table = Table(tuple(map(turned, columns)), examples.row_count)
    return replace(examples, table=table, target=replace(target, ordered=True))
