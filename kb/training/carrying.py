"""Learning again: checks that old rules go with the table and the new ones, and notes what is left behind."""

from collections.abc import Iterator
from dataclasses import replace

from kb.base import KnowledgeBase
from kb.engine.table import Examples
from kb.grammar.messages import KbError, Note, Phrase, command_text, option
from kb.grammar.model import Choice, Rule, RuleSet
from kb.grammar.parser import parse_rules
from kb.grammar.printer import print_rules
from kb.grammar.problems import RuleError
from kb.inference.examples import failing_examples
from kb.learners.linked import needed_by_others, put_back
from kb.learners.method import GOAL_KINDS, SEARCH_OPTIONS
from kb.learners.writing.confidence import as_written
from kb.learners.writing.declarations import columns_behind
from kb.record import Record, as_typed, file_name
from kb.wording import listed

_FIX = "nothing was saved; add a `keep` rule that makes sure of this case, or change the example"


def check_carried(start: KnowledgeBase, given: RuleSet, examples: Examples) -> None:
    """Refuses `keep` rules and `choose` lines that name a column or a class which the examples lack.

    `given` has the rules of `start`, with the decision to learn as the main one.
    """
    target, kept = examples.target, [rule for rule in given.rules if rule.keep]
    lacking = {each.name for each in given.attributes if each.name not in examples.table}
    for rule in kept:
        if names := lacking & columns_behind(rule, given):
            raise KbError(
                "cannot-carry",
                f"`keep {rule.label}` in {start.reference} tests `{min(names)}`, which is ignored, "
                "the target, or not in the table. Learn with that column, or take `keep` off the rule.",
            )
    named = [(f"keep {rule.label}", rule.conclusion) for rule in kept]
    named += sorted(("choose", choice.conclusion) for choice in _thresholds(given))
    for line, conclusion in named:
        assert given.target
        decided = f"`{given.target.name}` = `{conclusion}`" if conclusion else f"`{given.target.name}`"
        if given.target.name != target.name or conclusion not in (target.classes or ("",)):
            advice = "Drop " + option("start") + ", or " + option("target") + " and " + option("bins") + "."
            raise KbError(
                "cannot-carry",
                f"`{line}` in {start.reference} decides {decided}, "
                f"but this run learns `{target.name}` ({listed(target.classes) or 'an amount'}). " + advice,
            )


def require_valid(rules: RuleSet, origin: KnowledgeBase) -> None:
    """Refuses a mix of kept and learned rules whose text could not be loaded again."""
    try:
        parse_rules(print_rules(rules))
    except RuleError as error:
        problem = error.problems[0]
        raise KbError(
            "cannot-carry",
            f"the fitted rules do not go together with those of {origin.reference}: {problem.message}. "
            "Put your own rules in a `first` stage, or use the method that made them.",
        ) from None


def merged_rules(origin: KnowledgeBase, fitted: RuleSet) -> RuleSet:
    """The rules of `origin` with the fitted decision. They must load again, and pass all its examples."""
    rules = put_back(origin.rules, fitted)
    require_valid(rules, origin)
    if problems := failing_examples(rules):
        reworded = [
            replace(each, message=f"with the new rules, {each.message}", fix=_FIX) for each in problems
        ]
        raise RuleError(reworded, origin.written or origin.text, origin.reference)
    return rules


def options_left_behind(start: KnowledgeBase | None, given: RuleSet, record: Record) -> Iterator[Note]:
    """Names the options of `start` that this run lacks, and that its text does not state."""
    if start is None:
        return
    old, new = (
        start.record.about(start.rules, given.target.name if given.target else None).settings,
        record.settings,
    )
    dropped = {
        key: old.get(key) for key in (*SEARCH_OPTIONS, "weight", "group", "time", "count") if not new.get(key)
    }
    if not any(new.get(key) for key in (*GOAL_KINDS, "costs")):
        dropped |= {key: old.get(key) for key in GOAL_KINDS}
    # Before language 2, ignored columns and costs were only in the record. An ignored column that another
    # decision uses still is.
    is_stated = any(each.never_used for each in (*given.attributes, *given.lets))
    theirs = needed_by_others(given)
    ignored = (name for name in old.get("ignore", ()) if name in theirs or not is_stated)
    dropped["ignore"] = [name for name in ignored if name not in new.get("ignore", ())]
    if not (start.rules.costs or new.get("costs")):
        dropped["costs"] = old.get("costs")
    if options := [option(key, value) for key, value in dropped.items() if value]:
        text = f"{start.reference} was learned with " + as_typed(options)
        yield Note("options-left-behind", text + ", which " + option("start") + " does not carry over")


def edits_left_behind(
    rules: RuleSet, previous: KnowledgeBase | None, start: KnowledgeBase | None, name: str
) -> Iterator[Note]:
    """Warns of hand edits in `start` or `previous` that the new rules for this target do not have."""
    if start and start.record.hand_edited:
        given = start.rules.with_main(name)
        if any(not rule.keep for rule in given.rules):
            text = f"only `keep` rules carry over, so any edits to other rules stay in {start.reference}"
            yield Note("edits-left-behind", text)
        if _thresholds(given) - _thresholds(rules.with_main(name)):
            yield Note(
                "thresholds-replaced", f"new `choose` lines took the place of those of {start.reference}"
            )
    if previous is None or previous.rules == rules or previous == start:
        return
    where, decided = previous.reference, {each.target.name for each in rules.deciders}
    carried = _statements(rules) | _statements(start.rules if start else RuleSet())
    if previous.rules.others and any(each.target.name not in decided for each in previous.rules.deciders):
        how = "To keep its other decisions, learn again with " + as_typed(
            [option("start", where), option("target", name)]
        )
    elif _loses_kept_rules(previous, start, carried):
        how = "To carry its `keep` rules on, learn again with " + as_typed([option("start", where)])
    elif previous.record.hand_edited and not _statements(previous.rules) <= carried:
        how = (
            "To carry them on, put `keep` before the rules that must stay"
            + Phrase("", f" (`kb edit {command_text(where)}`)")
            + ", then learn with "
            + as_typed([option("start", previous.name)])
        )
    else:
        return
    revert = Phrase(f"`store.revert({where!r})`", f"`kb revert {command_text(where)}`")
    undo = revert + " brings them back as they were."
    yield Note(
        "edits-left-behind", f"{where} holds hand edits, and the new rules do not. " + how + ". " + undo
    )


def _loses_kept_rules(previous: KnowledgeBase, start: KnowledgeBase | None, carried: set[object]) -> bool:
    """Whether `previous` has a `keep` rule that is gone. One that was only revised in its own file is not."""
    revised: set[str] = set()
    is_from_file = start and start.path and start.version is None and not previous.record.hand_edited
    if start and is_from_file and previous.record.settings.get("from") == file_name(start.reference):
        revised = {rule.label for rule in start.rules.all_rules if rule.keep}
    kept = (rule for rule in previous.rules.all_rules if rule.keep and rule.label not in revised)
    return any(_meaning(rule, previous.rules) not in carried for rule in kept)


def _statements(rules: RuleSet) -> set[object]:
    """All that a person may have written in these rules, in a form that compares across versions."""
    found: set[object] = {_meaning(rule, rules) for rule in rules.all_rules}
    found.update(rules.attributes, rules.lets, rules.definitions, rules.terms, rules.scales, rules.examples)
    for each in rules.deciders:
        found.update([each.target, each.otherwise], each.costs)
        found.update(line for stage in each.stages for line in (stage.odds, *stage.choices))
    return found - {None}


def _meaning(rule: Rule, rules: RuleSet) -> object:
    return replace(as_written(rule), label=""), tuple(rules.walk(rule.condition))


def _thresholds(rules: RuleSet) -> set[Choice]:
    return {choice for stage in rules.stages for choice in stage.choices}
