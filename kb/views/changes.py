"""What has changed: between two sets of rules, through a name's versions, and in the population."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from kb.engine.outcomes import MEASURES, print_score
from kb.grammar.messages import command_hint
from kb.listing.records import headline
from kb.view import Cell, Code, Grid, Paragraph, Part, Section, Styled
from kb.wording import counted, listed, percent

if TYPE_CHECKING:
    from kb.changes.diff import Difference
    from kb.changes.effect import Effect
    from kb.changes.lines import Change
    from kb.evaluation.cutoffs import SwapSet
    from kb.monitoring.result import Drift
    from kb.store.store import Version

SHOWN_CHANGES = 60
SHOWN_ROWS = 10
SHOWN_TYPICAL_LINES = 2  # Learning again changes many typical values, which would bury the other changes.
_SHOWN_DIGITS = 9


def diff_view(difference: Difference, everything: bool = False) -> Iterator[Part]:
    before, after = difference.before, difference.after
    yield Paragraph(f"From {before.reference} ({before.size}) to {after.reference} ({after.size})", "strong")
    yield from changes_view(difference, everything)
    if difference.effect:
        yield from _effect(difference.effect, everything)


def changes_view(difference: Difference, everything: bool = False) -> Iterator[Part]:
    changes = difference.changes
    shown = changes if everything else changes[:SHOWN_CHANGES]
    yield from (Section([*_change(change, everything)]) for change in shown)
    if len(shown) < len(changes):
        yield Paragraph(
            f"\nThese are the first {len(shown)} of {len(changes):,} changes"
            + command_hint("; --all lists every one")
            + "."
        )
    if difference.same_meaning:
        yield Paragraph("\nNo change in meaning: the two decide every case alike.")


def _change(change: Change, everything: bool) -> Iterator[Paragraph]:
    from kb.changes.lines import TYPICAL_VALUES

    yield Paragraph(change.heading)
    is_bulky = change.subject == TYPICAL_VALUES and str(change.after).count("\n") >= SHOWN_TYPICAL_LINES
    if is_bulky and not everything:
        yield Paragraph(command_hint("  --all lists them."), "soft")
    elif change.after and change.before == change.after:
        yield Paragraph(Code(change.after))
    else:
        if change.before:
            yield Paragraph(Styled(Code(change.before), "old"))
        if change.after:
            yield Paragraph(Styled(Code(change.after), "new"))


def _effect(effect: Effect, everything: bool) -> Iterator[Section]:
    if len(effect.changed_by_target) > 1:
        about = f"What follows is about {effect.target.name}" + command_hint("; --target picks another")
        choice = Paragraph(about + ".", "soft")
        yield Section([Grid(["target", "rows that change"], [*effect.changed_by_target.items()]), choice])
    verdict = [Paragraph(effect.verdict)]
    if effect.is_training_data:
        warning = (
            "this is the training data, which flatters rules learned from it; judge a change on new rows"
        )
        verdict.append(Paragraph(warning, "caution"))
    yield Section(verdict, effect.heading)
    if effect.changed_count and effect.measure:
        yield Section([Grid(["", "before", "after"], [*_figures(effect)])])
    if (swaps := effect.swap_set) and (swaps.swapped_in or swaps.swapped_out):
        yield swap_set_view(swaps, None if everything else SHOWN_ROWS)
    if effect.changed_count:
        yield Section([*_changed_rows(effect, None if everything else SHOWN_ROWS)])


def swap_set_view(swaps: SwapSet, limit: int | None = SHOWN_ROWS) -> Section:
    sides = {
        "swapped in (now accepted)": (swaps.swapped_in, swaps.rate_in),
        "swapped out (now flagged)": (swaps.swapped_out, swaps.rate_out),
    }
    rows: list[list[Cell]] = [
        [side, len(own), percent(rate), listed(list(map(str, own)), limit or len(own))]
        for side, (own, rate) in sides.items()
    ]
    before, after = percent(swaps.bad_rate_before), percent(swaps.bad_rate_after)
    accepted = Paragraph(f"Among the accepted rows, the rate of {swaps.name} goes from {before} to {after}.")
    grid = Grid(["", "rows", f"rate of {swaps.name}", "which"], rows)
    return Section([grid, accepted], f"If both flagged {percent(swaps.flagged)} of the rows as {swaps.name}")


def _figures(effect: Effect) -> Iterator[list[str]]:
    for name in effect.kind.shown_measures(effect.after.predictions):
        scores = [side.scores[name] for side in (effect.before, effect.after)]
        if None not in scores:
            yield [MEASURES[name].heading, *(print_score(name, score or 0) for score in scores)]
    if not effect.target.classes:
        return
    old, new = effect.before.confusion, effect.after.confusion
    for was, now in zip(old.by_class(), new.by_class(), strict=True):
        if was.found != now.found:
            yield [f"{now.name} found", f"{was.found:,} of {was.rows:,}", f"{now.found:,} of {now.rows:,}"]
    if old.undecided or new.undecided:
        yield ["undecided", f"{old.undecided:,}", f"{new.undecided:,}"]


def _changed_rows(effect: Effect, limit: int | None) -> Iterator[Part]:
    """At most `limit` rows of each effect."""

    def spelled(result: str | float | None) -> str | None:
        return f"{result:,.{_SHOWN_DIGITS}g}" if isinstance(result, float) else result

    def decision(result: str | float | None, rule: str | None) -> str:
        return (rule or "undecided") if result is None else f"{spelled(result)} ({rule})"

    judged = ["effect", "actual"] if effect.measure else []
    rows = [
        [str(row["row"]), *(spelled(row[name]) for name in judged)]
        + [decision(row[side], row[f"rule_{side}"]) for side in ("before", "after")]
        for row in effect.rows(limit)
    ]
    yield Grid(["row", *judged, "before", "after"], rows)
    if len(rows) < (total := effect.changed_count):
        count = f"These are {len(rows)} of the {total:,} rows that changed"
        yield Paragraph(count + command_hint("; --all lists every one") + ".")


def versions_grid(versions: Sequence[Version], columns: Sequence[str]) -> Grid:
    """`columns` are among name, version, saved, action, method, rules, accuracy, message and author."""
    return Grid(columns, [[cells[name] for name in columns] for cells in map(_version_cells, versions)])


def approvals_view(versions: Sequence[Version]) -> Iterator[Part]:
    """Every approval of these versions, the latest first."""
    approvals = sorted(
        (each for version in versions for each in version.approvals), key=lambda each: -each.id
    )
    rows = [[str(each.version), local_time(each.created), each.approver, each.message] for each in approvals]
    yield Grid(["version", "approved", "by", "why"], rows, ["key", "word", "word", "prose"])
    for version in versions:
        if version.is_approved:
            yield Paragraph(f"{version.name}@approved is now version {version.version}.", "footnote")


def local_time(stored: str) -> str:
    return f"{datetime.fromisoformat(stored).astimezone():%Y-%m-%d %H:%M}"


def _version_cells(version: Version) -> dict[str, Any]:
    record = version.record
    origin = [record.method] if record.method else []
    if record.hand_edited:
        origin.append("edited" if record.method else "by hand")
    start = f" from {record.settings['from']}" if "from" in record.settings else ""
    return vars(version) | {
        "saved": local_time(version.created),
        "method": ", ".join(origin),
        "rules": version.rule_count,
        "accuracy": headline(record.validation).removeprefix("accuracy ") if record.validation else "",
        "message": version.message or (f"{record.method}{start}" if version.action == "learn" else ""),
    }


def drift_view(reference: str, found: Drift) -> Iterator[Part]:
    against = f"{found.reference_row_count:,} of {found.reference}"
    yield Paragraph(f"{reference}: {counted(found.row_count, 'row')} against {against}\n", "strong")
    yield shifts_grid(found)
    if moved := [each for each in found.shifts if each.moved]:
        yield Paragraph("\nWhat moved", "strong")
        yield from (Paragraph(f"  {each.title}: {'; '.join(each.moved)}") for each in moved)


def shifts_grid(found: Drift) -> Grid:
    rows = [
        [each.title, f"{each.psi:.3f}", each.verdict]
        + [then_and_now(each.missing_then, each.missing_now), then_and_now(each.unseen_then, each.unseen_now)]
        for each in found.shifts
    ]
    rows += ([name, "", "not compared", "", ""] for name in found.not_compared)
    return Grid(["", "PSI", "Shift", "Missing", "Unseen"], rows)


def then_and_now(then: float, now: float) -> str:
    return f"{percent(then)} → {percent(now)}" if then or now else ""
