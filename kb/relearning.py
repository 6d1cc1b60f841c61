"""Learning again: whether what `--from` carries fits the table, and notes on what it leaves behind."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from kb.base import KnowledgeBase
from kb.engine.table import Examples
from kb.grammar.errors import KbError
from kb.grammar.model import RuleSet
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
                    f"`keep {rule.label}` in {start.reference} tests `{attribute.name}`, which is ignored, "
                    "the target, or not in the table. Learn with that column, or take `keep` off the rule."
                )
    named = [(f"keep {rule.label}", rule.conclusion) for rule in kept]
    named += [("choose", choice.conclusion) for stage in given.stages for choice in stage.choices]
    for line, conclusion in named:
        if start.target.name != target.name or conclusion not in target.classes:
            raise KbError(
                f"`{line}` in {start.reference} decides `{start.target.name}` = `{conclusion}`, but this run "
                f"learns `{target.name}` ({listed(target.classes)}). Leave out --target and --bins, or --from."
            )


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
