"""Learning again: whether what `--from` carries fits the table, and notes on what it leaves behind."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from kb.base import KnowledgeBase
from kb.engine.table import Examples
from kb.grammar.messages import KbError
from kb.grammar.model import Choice, RuleSet
from kb.grammar.parser import parse_rules
from kb.grammar.printer import print_rules
from kb.grammar.problems import RuleError
from kb.record import Record
from kb.wording import listed


def check_carried(start: KnowledgeBase, examples: Examples) -> None:
    """`keep` rules need their columns and classes, and `choose` lines their classes."""
    given, target = start.rules, examples.target
    kept = [rule for rule in given.rules if rule.keep]
    for rule in kept:
        for attribute in given.attributes_in([rule.condition]):
            if attribute.name not in examples.table:
                raise KbError(
                    "TODO",
                    f"`keep {rule.label}` in {start.reference} tests `{attribute.name}`, which is ignored, "
                    "the target, or not in the table. Learn with that column, or take `keep` off the rule.",
                )
    named = [(f"keep {rule.label}", rule.conclusion) for rule in kept]
    named += sorted(("choose", choice.conclusion) for choice in _thresholds(given))
    for line, conclusion in named:
        if start.target.name != target.name or conclusion not in target.classes:
            raise KbError(
                "TODO",
                f"`{line}` in {start.reference} decides `{start.target.name}` = `{conclusion}`, but this run "
                f"learns `{target.name}` ({listed(target.classes)}). Drop --from, or --target and --bins.",
            )


def require_valid(rules: RuleSet, origin: KnowledgeBase) -> None:
    """A person's rules and a learner's may not fit together, and such text could never be loaded again."""
    try:
        parse_rules(print_rules(rules))
    except RuleError as error:
        problem = error.problems[0]
        raise KbError(
            "TODO",
            f"the fitted rules do not go together with those of {origin.reference}: {problem.message}. "
            "Put your own rules in a `first` stage, or use the method that made them.",
        ) from None


def options_left_behind(start: KnowledgeBase, record: Record) -> list[str]:
    """`--from` carries text, so a column that was ignored would otherwise come back unnoticed."""
    dropped = list(_flags(start.record, record))
    if not dropped:
        return []
    flags = shlex.join(dropped)
    return [f"{start.reference} was learned with `{flags}`, which --from does not carry over"]


def _flags(old: Record, new: Record) -> Iterator[str]:
    for name in old.settings.get("ignore", ()):
        if name not in new.settings.get("ignore", ()):
            yield from ("--ignore", name)
    for key in ("max_rules", "max_conditions", "crisp", "balanced", "costs"):
        value = None if new.settings.get(key) else old.settings.get(key)
        if isinstance(value, dict):
            yield from (word for name, cost in value.items() for word in ("--cost", f"{name}={cost:g}"))
        elif value:
            yield from [f"--{key.replace('_', '-')}", *([] if value is True else [str(value)])]


def edits_left_behind(
    rules: RuleSet, previous: KnowledgeBase | None, start: KnowledgeBase | None
) -> Iterator[str]:
    if start and start.record.hand_edited and any(not rule.keep for rule in start.rules.rules):
        yield f"only `keep` rules carry over, so any edits to other rules stay in {start.reference}"
    if start and start.record.hand_edited and _thresholds(start.rules) - _thresholds(rules):
        yield f"--cost wrote new `choose` lines in place of those of {start.reference}"
    if previous is None or previous.rules == rules or previous == start:
        return
    where, pinned = previous.reference, any(rule.keep for rule in previous.rules.rules)
    if not (previous.record.hand_edited or pinned):
        return
    how = (
        f"To carry its `keep` rules on, learn again with `--from {where}`"
        if pinned
        else f"To carry them on, put `keep` before the rules that must stay (`kb edit {where}`), "
        f"then learn with `--from {previous.name}`"
    )
    yield (
        f"{where} holds hand edits, and the new rules do not. {how}. "
        f"`kb revert {where}` brings them back as they were."
    )


def _thresholds(rules: RuleSet) -> set[Choice]:
    return {choice for stage in rules.stages for choice in stage.choices}
