"""What an editor shows beside the text: its problems, what the edit does to a table, and one case."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from kb.engine.engine import Engine
from kb.engine.outcomes import MEASURES, AmountSummary, Confusion, amount_text, print_score
from kb.engine.outcomes.summaries import share
from kb.evaluation.cutoffs import find_cut_offs
from kb.explain.results import spelled_result, title_of
from kb.grammar.messages import KbError
from kb.grammar.model import RuleSet, Target
from kb.inference.case import Decision
from kb.view import (
    Cell,
    ClassName,
    Code,
    Grid,
    Line,
    Link,
    Paragraph,
    Part,
    Role,
    Section,
    Styled,
    joined,
    soft,
    strong,
)
from kb.views.measures import cut_offs, lift
from kb.wording import counted, percent

if TYPE_CHECKING:
    from kb.changes.effect import Effect
    from kb.engine.outcomes.kind import Side
    from kb.explain.story import Contribution
    from kb.grammar.problems import Problem

SHOWN_PROBLEMS = 100
SHOWN_ROWS = 5
"""Of each effect: broken, fixed and so on."""
_MOST_CLASSES = 12
_MOST_REASONS = 2


def problems_view(problems: Sequence[Problem]) -> Iterator[Part]:
    """The errors first. `place-N` links to where the Nth problem stands, and `case-N` to its case."""
    ordered = sorted(enumerate(problems), key=lambda pair: pair[1].severity != "error")
    rows: list[list[Cell]] = []
    for number, each in ordered[:SHOWN_PROBLEMS]:
        place = Link(f"Line {each.line}", f"place-{number}") if each.line else ""
        case: Line = "" if each.case is None else [" ", Link("Try this case", f"case-{number}")]
        fix = [soft(f"Fix: {each.fix}")] if each.fix else []
        severity = Styled(each.severity, "old" if each.severity == "error" else "caution")
        rows.append([place, severity, [Paragraph([each.message, case]), *fix]])
    if rows:
        yield Grid(["Place", "Kind", "Problem"], rows, ["word", "word", "prose"], "problems")
    if len(rows) < len(problems):
        yield soft(f"These are the first {len(rows)} of {len(problems):,} problems.")


def problem_count(problems: Sequence[Problem]) -> str:
    counts = Counter(each.severity for each in problems)
    return " and ".join(counted(counts[each], each) for each in ("error", "warning") if counts[each])


def effect_view(effect: Effect, is_edited: bool) -> Iterator[Part]:
    """The measures and the decisions, beside the earlier ones if there is an edit."""
    if is_edited:
        yield Paragraph(effect.heading, "lead")
    else:
        yield Paragraph(f"On {counted(len(effect.actual), 'row')}", "lead")
    yield Section([*_measure_tiles(effect, is_edited)], layout="tiles")
    if is_edited:
        yield Paragraph(" ".join(effect.verdict.splitlines()))
    yield from _if_learned_from(effect)
    if effect.target.classes:
        yield _decided(effect, is_edited)
    elif (rows := effect.after.predictions) and isinstance(summary := rows.summary, AmountSummary):
        yield from lift(summary)
    others = [(name, count) for name, count in effect.changed_by_target.items() if name != effect.target.name]
    if any(count for _, count in others):
        yield Grid(["Other decision", "Rows that change"], others, ["key", "figure"])


def _if_learned_from(effect: Effect) -> Iterator[Paragraph]:
    if effect.is_training_data and effect.measure:
        yield Paragraph("The rules were learned from these rows, which flatters them.", "caution")


def _measure_tiles(effect: Effect, is_edited: bool) -> Iterator[Paragraph]:
    for name in effect.kind.shown_measures(effect.after.predictions):
        if (after := effect.after.scores.get(name)) is not None:
            before, measure = effect.before.scores.get(name) if is_edited else None, MEASURES[name]
            yield _tile(measure.heading, partial(print_score, name), before, after, measure.higher_is_better)


def _tile(
    label: str,
    spell: Callable[[float], str],
    before: float | None,
    after: float,
    higher_is_better: bool | None,
) -> Paragraph:
    words: list[Line] = [strong(spell(after)), label]
    if before is not None and spell(before) == spell(after):
        words.append(Styled("no change", "small"))
    elif before is not None:
        change = f"{'↑' if after > before else '↓'} from {spell(before)}"
        is_better = (after > before) == higher_is_better
        words.append(Styled(change, "small" if higher_is_better is None else "new" if is_better else "old"))
    return Paragraph(words)


def trade_view(effect: Effect, is_edited: bool) -> Iterator[Part]:
    """What the decisions flag and accept of the class of interest, and what other cut-offs would."""
    rows = effect.after.predictions
    if not (rows and rows.scored.ranked_classes):
        yield from effect_view(effect, is_edited)
        return
    name = rows.scored.ranked_classes[0]
    old, new = (_trade(side.confusion, name) for side in (effect.before, effect.after))
    labels = {
        f"of all rows get {name}": None,
        f"of the {name} rows are found": True,
        "of those flagged are right": True,
        f"of the others are {name}": False,
    }
    tiles = [
        _tile(label, percent, before if is_edited else None, after, direction)
        for (label, direction), before, after in zip(labels.items(), old, new, strict=True)
        if after is not None
    ]
    yield Section(tiles, layout="tiles")
    if is_edited:
        yield Paragraph(f"{effect.heading}. " + " ".join(effect.verdict.splitlines()))
    yield from _if_learned_from(effect)
    has_all_rows = len(rows.outcomes) == len(effect.actual)
    yield from cut_offs(
        find_cut_offs(rows, name, points=effect.after.decisions.points if has_all_rows else None)
    )


def _trade(confusion: Confusion, name: str) -> list[float | None]:
    own = next((each for each in confusion.by_class() if each.name == name), None)
    if own is None:
        return [None] * 4
    flagged, missed = confusion.decided_share(name), confusion.class_totals[name] * (1 - (own.recall or 0))
    return [flagged, own.recall, own.precision, share(missed / confusion.total, 1 - flagged)]


def _decided(effect: Effect, is_edited: bool) -> Grid:
    """How many rows get each class and, where the outcomes are known, how many of each class are found."""

    def change(before: str, after: str) -> Line:
        return [Styled(f"{before} → ", "soft"), strong(after)] if is_edited and before != after else after

    old, new = (Counter(side.results.tolist()) for side in (effect.before, effect.after))
    found = [
        {each.name: percent(each.recall) for each in side.confusion.by_class()} if side.predictions else {}
        for side in (effect.before, effect.after)
    ]
    names = [*dict.fromkeys([*effect.target.classes, *new, *old])]
    rows: list[list[Cell]] = [
        [
            "undecided" if name is None else ClassName(name),
            change(f"{old[name]:,}", f"{new[name]:,}"),
            change(*(each.get(name, "") for each in found)),
        ]
        for name in sorted(names, key=lambda name: old[name] == new[name] and len(names) > _MOST_CLASSES)
    ]
    width = 3 if effect.measure else 2
    headings = ["Decision", "Rows that get it", "True cases found"]
    roles: list[Role] = ["key", "figure", "figure"]
    return Grid(headings[:width], [row[:width] for row in rows[:_MOST_CLASSES]], roles[:width])


def changed_rows_view(effect: Effect) -> Iterator[Part]:
    """A few rows of each effect, with what the edited rules do to them. `row-N` links to row N."""
    if not effect.changed_count:
        return
    sides, target = (effect.before, effect.after), effect.target
    engines = [Engine(side.rules) for side in sides]
    edited = {rule.label for rule in set(sides[0].rules.all_rules) ^ set(sides[1].rules.all_rules)}
    rows: list[list[Cell]] = []
    for row in effect.rows(SHOWN_ROWS):
        old, new = (_decide_row(*pair, row["row"] - 1) for pair in zip(engines, sides, strict=True))
        kind = {effect.kind.words.better: "new", effect.kind.words.worse: "old"}.get(row["effect"])
        judged: Line = Styled(row["effect"], "new" if kind == "new" else "old") if kind else ""
        actual: Line = (
            "" if row["actual"] is None else Styled([", really ", _result(row["actual"], target)], "soft")
        )
        outcome = Paragraph(
            [_result(row["before"], target), " → ", _result(row["after"], target), actual, " ", judged]
        )
        rows.append([Link(f"{row['row']:,}", f"row-{row['row']}"), [outcome, *_reasons(old, new, edited)]])
    parts: list[Part] = [Grid(["Row", "Change, and why"], rows, ["word", "prose"], "changed")]
    if len(rows) < effect.changed_count:
        parts.append(soft(f"These are {len(rows)} of the {effect.changed_count:,} rows that change."))
    yield Section(parts, "Rows that change")


def _decide_row(engine: Engine, side: Side, row: int) -> Decision | KbError:
    try:
        return Decision(
            engine, [side.examples.table[each.name].value(row) for each in engine.rules.used_attributes]
        )
    except KbError as refusal:
        return refusal


def _result(result: object, target: Target) -> Line:
    if isinstance(result, float) and not target.is_date:
        return amount_text(result)
    return ClassName(result) if isinstance(result, str) and target.classes else _spelled(result, target)


def _reasons(old: Decision | KbError, new: Decision | KbError, edited: set[str]) -> Iterator[Paragraph]:
    """What the edited rules do to a row now and did before, or else the main reason for its new decision."""
    if isinstance(new, KbError):
        yield soft(f"Now {new}")
        return
    if isinstance(old, KbError):
        yield soft(f"Before, {old}")
    now, was = (
        [each for each in side.counted if each.rule in edited][:_MOST_REASONS]
        if isinstance(side, Decision)
        else []
        for side in (new, old)
    )
    told = {(each.rule, each.tests) for each in now}
    lines = [f"Now {_on_one_line(each)}" for each in now]
    lines += (
        f"Was {each.rule}: {each.effect}" if (each.rule, each.tests) in told else f"Was {_on_one_line(each)}"
        for each in was
    )
    yield from map(soft, lines or [new.headline, *map(_on_one_line, new.reasons[:1])])


def _on_one_line(reason: Contribution) -> str:
    first, *tests = (line.strip() for line in str(reason).splitlines())
    return f"{first} {'; '.join(tests)}".replace("; —", " —")


def decision_view(decision: Decision, rules: RuleSet, saved: tuple[str, str] | None = None) -> Iterator[Part]:
    """The result of one case. `saved` has the name of another version, and its headline for the same case."""
    yield Paragraph(decision.headline, "lead")
    others: Iterator[Line] = (
        [f"{title_of(each.target)}: ", strong(_spelled(decision.results[each.target.name], each.target))]
        for each in rules.other_results
    )
    if rules.other_results:
        yield Paragraph(joined(others, " · "))
    if saved and saved[1] != decision.headline:
        yield soft(f"{saved[0]} gives: {saved[1]}")


def _spelled(result: object, target: Target) -> str:
    if isinstance(result, float) and not target.classes:
        return spelled_result(result, target)
    return "undecided" if result is None else str(result)


def explanation_view(decision: Decision) -> Iterator[Part]:
    yield Paragraph(Code(decision.explanation), "boxed")
