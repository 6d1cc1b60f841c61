"""Attributes whose blanks count as evidence, because a stage adds points for them and nothing stands in."""

from collections.abc import Iterable, Iterator

from kb.grammar.checks.findings import listed
from kb.grammar.conditions import IsMissing
from kb.grammar.lowering import Count, Every, Lowering, Measured, Ranked, Some, Test, attributes_of
from kb.grammar.messages import Note, Phrase
from kb.grammar.model import RuleSet, Stage
from kb.grammar.words import quote


def without_typical_values(stage: Stage, rules: RuleSet) -> list[str]:
    """The attributes that earn points in this stage, where nothing says what a blank means."""
    if stage.traits.concludes != "points":
        return []
    parts = (part for rule in stage.rules for part in rules.walk(rule.condition))
    settled = {part.attribute for part in parts if isinstance(part, IsMissing)}
    settled.update(each.name for each in (*rules.attributes, *rules.lets) if each.usually or each.required)
    settled.update(each.target.name for each in rules.deciders)
    lower = Lowering(rules)
    graded = (part for rule in stage.rules if rule.points for part in _graded_parts(lower(rule.condition)))
    return [name for name in attributes_of(graded) if name not in settled]


def _graded_parts(test: Test) -> Iterator[Test]:
    """The single tests that typical values could stand in for."""
    if isinstance(test, Every | Some):
        for part in test.parts:
            yield from _graded_parts(part)
    elif test.measure == "similarity" if isinstance(test, Measured) else not isinstance(test, Count | Ranked):
        yield test


def blank_notes(attributes: Iterable[str]) -> list[Note]:
    """One note for all these attributes, if there are any."""
    if not (names := [quote(name) for name in dict.fromkeys(attributes)]):
        return []
    cause = f"{listed(names)} {'has' if len(names) == 1 else 'have'} no typical values (`usually`)"
    effect = "so in a `score` stage a blank fails every test and counts as evidence"
    advice = Phrase("`kb.refit`", "`kb refit`") + " adds them, or `required` refuses such rows"
    return [Note("no-typical-values", f"{cause}, {effect}; " + advice)]
