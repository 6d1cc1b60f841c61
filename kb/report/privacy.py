"""Takes training rows out of rules that are made of them: the centres of prototypes, and reference rows."""

from dataclasses import replace

from kb.changes.lines import Change
from kb.grammar.conditions import Condition, Near, substitute, walk
from kb.grammar.model import Rule, RuleSet, Stage

HIDDEN = "…"
_CENTRE_OPENINGS = ("similarity to (", "distance to (")


def without_rows(rules: RuleSet) -> RuleSet:
    """The rules for showing, with `HIDDEN` for each value of a centre and no reference rows."""

    def rule(each: Rule) -> Rule:
        return replace(each, condition=_without_centres(each.condition)) if each.condition else each

    def hidden(stages: tuple[Stage, ...]) -> tuple[Stage, ...]:
        return tuple(replace(stage, rules=tuple(map(rule, stage.rules))) for stage in stages)

    return replace(
        rules,
        definitions=tuple(
            replace(each, condition=_without_centres(each.condition)) for each in rules.definitions
        ),
        deciders=tuple(replace(each, stages=hidden(each.stages)) for each in rules.deciders),
        reference=rules.reference and replace(rules.reference, rows=()),
    )


def _without_centres(condition: Condition) -> Condition:
    hidden: dict[Condition, Condition] = {
        part: replace(part, centre=tuple((name, HIDDEN) for name, _ in part.centre))
        for part in walk(condition)
        if isinstance(part, Near)
    }
    return substitute(condition, hidden) if hidden else condition


def change_without_rows(change: Change) -> Change:
    """The change without its lines of text, if they spell out a centre."""
    has_centre = any(opening in f"{change.before} {change.after}" for opening in _CENTRE_OPENINGS)
    return replace(change, before=None, after=None) if has_centre else change
