"""The section that lists the rules, with their figures and the words that a newcomer needs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from kb.engine.outcomes import print_score
from kb.grammar.checks import Findings
from kb.grammar.conditions import Between, Compare, Condition, Near, Rank, Relation
from kb.grammar.decision_table import REASON, RULE, Column
from kb.grammar.decision_table.layout import TextTable
from kb.grammar.messages import option
from kb.grammar.model import Attribute, Choice, Decider, Rule, Stage, Target
from kb.grammar.phrases import print_expression, print_factor, print_points
from kb.grammar.printer import Declaration, print_declaration, print_odds
from kb.grammar.words import print_number
from kb.listing.layout import DecisionListing, OtherwiseLine, RuleLine, StageListing
from kb.listing.records import mean_text, title_of
from kb.report.describing import MOST_LINES, THE_OTHERS, truncated
from kb.report.subject import Reported
from kb.view import (
    Bar,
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
    caution,
    footnote,
    joined,
    plain,
    soft,
    strong,
)
from kb.wording import counted, percent

_CLIPPED_LENGTH = 150
_MOST_NARROW_COLUMNS = 3
_MOST_COUNTED_CLASSES, _MOST_CLASS_SHARES = 30, 8
_BOUNDS = {">=": "at least", ">": "above", "<=": "at most", "<": "below"}
_GLOSSARY = {
    "fully at": "marks a ramp: > 30 fully at 170 counts not at all at 30, by half at 100, fully from 170.",
    "±": "marks a soft threshold: > 10 ± 2 counts not at all at 8, by half at 10, and fully from 12.",
    "Similarity": "runs from 0 to 1, which is a case with just the values in the brackets.",
    "Distance": "is 0 for a case that agrees with every value in the brackets, and grows as fewer agree.",
    "Rank": "is the share of training rows that fit the words in the brackets no better than the case.",
}


def rules(subject: Reported) -> Section:
    shown, parts = subject.shown, list[Part]()
    if not subject.lists_every_rule:
        chosen = "rules that decide most rows" if subject.row_count else "first rules"
        reason = (
            f"There are too many to list, so these are the {chosen}, with long lists of values cut short. "
        )
        parts.append(plain(reason, Link("The full text", "text"), " has them all."))
    if subject.hides_rows:
        reason = "These rules hold training rows, whose values this page leaves out. "
        parts.append(caution(reason, Code(option("training_rows", True)), " puts them in."))
    if not (shown.all_rules or shown.otherwise):
        parts.append(plain("This file has declarations, and no rules."))
    parts += _declared(subject, shown.lets, "Derived values")
    parts += (_Decision(subject, each).section() for each in subject.listing.decisions)
    parts += _declared(subject, shown.definitions, "Definitions")
    parts += _glossary(subject)
    if subject.row_count and subject.base.rules.stages:
        parts.append(_about_figures(subject))
    return Section(parts, "Rules", "rules")


def _declared(subject: Reported, lines: Sequence[Declaration], title: str) -> Iterator[Section]:
    parts = [plain(Code(print_declaration(each, subject.shown))) for each in lines[:MOST_LINES]]
    if lines[MOST_LINES:]:
        parts.append(soft(THE_OTHERS))
    if parts:
        yield Section(parts, title)


class _Decision:
    """Lists one decision. Only the measured one has figures, and colours for its classes."""

    def __init__(self, subject: Reported, listing: DecisionListing) -> None:
        measured = [each for each in listing.deciders if each.target == subject.base.rules.target]
        self._subject, self._listing, self._is_measured = subject, listing, bool(measured)
        self._decider = measured[0] if measured else listing.decider
        self._classes = self._decider.target.classes
        self._row_count = subject.row_count if self._is_measured else 0
        self._costs = subject.costs if self._is_measured else self._decider.cost_by_class

    def section(self) -> Section:
        stages, otherwise, parts = self._listing.stages, self._listing.otherwise, list[Part]()
        has_others = bool(self._subject.shown.others)
        if has_others and not (stages or otherwise):
            parts.append(plain("No stage decides this yet."))
        has_several = any(len(each.stages) > 1 for each in self._listing.deciders)
        if has_several and stages[0].number == 1:
            parts.append(
                plain("A case goes through the stages in order, and the first that decides it wins.")
            )
        for each in stages:
            number = f"Stage {each.number}:" if has_several else ""
            name = Styled(each.stage.name, "tag") if each.stage.name else ""
            parts.append(Section(list(self._stage(each)), joined([number, each.stage.traits.title, name])))
        if otherwise:
            parts.append(self._otherwise(otherwise))
        title = Styled(["Decision: ", joined(map(_named, self._listing.targets), ", ")], "term")
        return Section(parts, title if has_others else None)

    def _class(self, name: str) -> ClassName:
        return ClassName(name, self._is_measured)

    def _stage(self, listing: StageListing) -> Iterator[Part]:
        stage = listing.stage
        around: Line = "" if stage.around is None else [" ", self._class(stage.around), "."]
        yield soft(_description(stage, self._decider, self._subject.findings), around)
        if stage.layout.above:
            yield Paragraph(" ".join(stage.layout.above), "remark")
        if listing.hidden_count:
            yield self._counts(listing)
        if table := self._listing.table(listing, self._subject.shown):
            yield self._table(table, listing.lines)
        elif listing.lines:
            yield self._grid(listing.lines)
        if stage.choices:
            choices = joined(([self._class(each.conclusion), _when(each)] for each in stage.choices), "; ")
            yield Paragraph(
                [self._prices(), "The first of these that is met decides: ", choices, "."], "boxed"
            )
        elif stage.traits.concludes == "points" and self._decider.costs:
            yield Paragraph([self._prices(), self._cheapest_class()], "boxed")

    def _counts(self, listing: StageListing) -> Paragraph:
        by_class = listing.by_class
        words: list[Line] = [f"{len(listing.lines)} of {counted(len(listing.stage.rules), 'rule')} shown."]
        if len(self._listing.deciders) > 1:
            return plain(words)
        if self._classes:
            words.append("In all:")
        for name, count in by_class[:_MOST_COUNTED_CLASSES]:
            words.append(Styled([self._class(name), f" {count:,}"], "clause"))
        if by_class[_MOST_COUNTED_CLASSES:]:
            words.append("…")
        return plain(joined(words))

    def _grid(self, lines: Sequence[RuleLine]) -> Grid:
        first, *others = self._listing.targets
        then = f"Then ({first.unit})" if first.unit and not others else "Then"
        columns: dict[str, Role] = {"Rule": "key", "If": "prose", then: "text", **self._figure_columns()}
        is_long = self._subject.listing.is_long
        rows = [
            [_label(each), _condition(each, is_long), self._then(each), *self._figures(each)]
            for each in lines
        ]
        return Grid(list(columns), rows, list(columns.values()), "rules")

    def _table(self, table: TextTable, lines: Sequence[RuleLine]) -> Grid:
        """A stage that is laid out as a table keeps its columns. On a narrow screen, only a few fit."""
        places = [place for place, each in enumerate(table.columns) if each != RULE]
        headings = [_heading(table.columns[place], table.headings[place]) for place in places]
        rows: list[list[Cell]] = []
        for line, texts in zip(lines, table.rows, strict=True):
            cells = [self._cell(table.columns[place], texts[place], line) for place in places]
            remarks = [Paragraph(" ".join(line.comments), "remark")] if line.comments else []
            rows.append([_label(line), [cells[0], *remarks], *cells[1:], *self._figures(line)])
        figures = self._figure_columns()
        role: Role = "text" if len(headings) + len(figures) > _MOST_NARROW_COLUMNS else "word"
        roles = [role] * len(places)
        return Grid(["Rule", *headings, *figures], rows, ["key", *roles, *figures.values()], "lookup")

    def _cell(self, column: Column, text: str, line: RuleLine) -> Line:
        if isinstance(column, Target) and column.classes and not line.rule.bound:
            copy = (line.rule, *line.others)[self._listing.targets.index(column)]
            return ClassName(copy.conclusion, column == self._subject.base.rules.target)
        if text == "-":
            return Styled("any" if isinstance(column, Attribute) else "", "soft")
        if column == REASON:
            return line.rule.because or ""
        return strong(Code(text)) if isinstance(column, Target) else Code(truncated(text, _CLIPPED_LENGTH))

    def _figure_columns(self) -> dict[str, Role]:
        if not self._row_count:
            return {}
        return (
            {"Coverage": "bar", "Precision": "bar"}
            if self._classes
            else {"Coverage": "bar", "Mean": "figure"}
        )

    def _figures(self, line: RuleLine) -> list[Cell]:
        if not self._row_count:
            return []
        if not (line.rule.condition and (known := line.statistics)):
            return [None, None]
        coverage = Bar(f"{known.rows:,}", known.rows / self._row_count)
        if self._classes and known.rows:
            return [coverage, Bar(percent(known.precision, 0), known.precision or 0)]
        return [coverage, None if known.mean is None else mean_text(known.mean, [self._decider.target])]

    def _then(self, line: RuleLine) -> Cell:
        """Several results each take a line, after their target's name."""
        results = list(map(self._conclusion, (line.rule, *line.others), self._listing.targets))
        if not line.others:
            return results[0]
        names = (Styled(title_of(each), "soft") for each in self._listing.targets)
        return [plain(name, " ", result) for name, result in zip(names, results, strict=True)]

    def _conclusion(self, rule: Rule, target: Target) -> Line:
        words: list[Line] = [Styled(rule.bound, "soft")] if rule.bound else []
        if rule.amount:
            spell = print_points if rule.is_added else print_factor if rule.is_factor else print_expression
            words.append(Code(spell(rule.amount)))
        elif rule.conclusion:
            words.append(ClassName(rule.conclusion, target == self._subject.base.rules.target))
        if rule.points is not None:
            words.append(strong(("+" if rule.points >= 0 else "−") + print_number(abs(rule.points))))
        if rule.confidence is not None:
            words.append(Styled(f"confidence {print_number(rule.confidence)}", "small"))
        return joined(words)

    def _prices(self) -> Line:
        words: list[Line] = [
            ["A mistake on a ", self._class(name), f" row costs {print_score('cost', cost)}. "]
            for name, cost in self._costs.items()
        ]
        return [words, "Any other costs 1. "] if 0 < len(self._costs) < len(self._classes) else words

    def _cheapest_class(self) -> Line:
        if len(self._classes) != 2:
            return "The decision is the class with the greatest cost × chance."
        name = self._subject.class_of_interest if self._is_measured else self._decider.costs[0].conclusion
        chance = strong(percent(_break_even_chance(name, self._classes, self._costs)))
        return ["So the decision is ", self._class(name), " once its chance passes ", chance, "."]

    def _otherwise(self, line: OtherwiseLine) -> Paragraph:
        words: list[Line] = ["If nothing above decides: ", Code(line.text)]
        if self._row_count and (known := line.statistics):
            figures = counted(known.rows, "row")
            if known.rows and self._classes:
                figures += f", {percent(known.precision, 0)} right"
            elif known.mean is not None:
                figures += f", mean {mean_text(known.mean, [self._decider.target])}"
            words += [" ", Styled(f"({figures})", "soft")]
        return Paragraph(words, "boxed")


def _named(target: Target) -> Line:
    name = Styled(f"({target.name})", "soft") if target.label else ""
    return joined(
        [
            Styled(target.label or target.name, "name"),
            name,
            Styled("internal", "tag") if target.internal else "",
        ]
    )


def _label(line: RuleLine) -> Line:
    return joined([Styled(line.label, "name"), Styled("kept", "tag") if line.rule.keep else ""])


def _heading(column: Column, text: str) -> str:
    if isinstance(column, str):
        return text.capitalize()
    return f"Then {title_of(column)}" if isinstance(column, Target) else title_of(column)


def _break_even_chance(name: str, classes: Sequence[str], costs: Mapping[str, float]) -> float:
    """The chance of one of two classes at which both answers cost the same."""
    (other,) = set(classes) - {name}
    return costs.get(other, 1) / (costs.get(name, 1) + costs.get(other, 1))


def _description(stage: Stage, decider: Decider, findings: Findings) -> str:
    """How the stage decides. It claims that rules do not overlap only if the checks proved it."""
    text, classes = stage.traits.description, decider.target.classes
    if stage.traits.forbids_overlap:
        overlapping = {each.rule for each in findings if each.code == "overlap"}
        if any(rule.label in overlapping for rule in stage.rules):
            caveat = "Some of these rules overlap, though they are meant not to: see the warnings."
            return f"{caveat} The first rule that holds decides."
        if any(note.code == "overlap-unknown" for note in findings.notes):
            caveat = (
                "These rules are meant not to overlap, which the checks could not prove for the whole file."
            )
            return f"{caveat} The first rule that holds decides."
    if stage.traits.concludes != "points":
        return text
    if not classes:
        return "Each rule adds its points, as far as it holds. The result is their sum."
    if stage.choices or decider.costs or stage.odds:
        text = "Each rule adds its points to a class, as far as it holds. The totals become chances."
    if stage.odds:
        return f"{text} The {print_odds(stage.odds)}."
    return f"{text} Every 0.7 points double a class's odds." if len(classes) == 2 else text


def _when(choice: Choice) -> str:
    bound = _BOUNDS[choice.operator]
    if choice.points is not None:
        return f" if the points are {bound} {print_number(choice.points)}"
    if choice.chance:
        return f" if its chance is {bound} {print_number(round(100 * choice.chance, 7))}%"
    return " in any other case"


def _condition(line: RuleLine, is_clipped: bool) -> Cell:
    clauses = [Code(_clipped(each) if is_clipped else each) for each in line.clauses]
    words: list[Line | Paragraph] = [Styled(clauses[0], "clause") if clauses else Styled("always", "term")]
    for each in clauses[1:]:
        words += [" ", Styled([Styled(line.joiner, "term"), " ", each], "clause")]
    if line.rule.because:
        words += [" ", Paragraph(f"Because: {line.rule.because}", "remark")]
    if line.comments:
        words += [" ", Paragraph(" ".join(line.comments), "remark")]
    return words


def _clipped(clause: str) -> str:
    """The start of a long list of values, and the test that closes it."""
    cut, close = clause.rfind(", ", 0, _CLIPPED_LENGTH), clause.rfind(")")
    return f"{clause[:cut]}, …{clause[close:]}" if cut > 0 and close > _CLIPPED_LENGTH else clause


def _glossary(subject: Reported) -> Iterator[Paragraph]:
    """The signs and words in the listed rules that a newcomer would not know."""
    parts = (part for rule in subject.listing.shown for part in subject.shown.walk(rule.condition))
    used = {word for part in parts for word in _special_words(part)}
    yield from (
        footnote(Styled(word, "term"), f" {text}") for word, text in _GLOSSARY.items() if word in used
    )
    if any(row["usually"] for row in subject.attributes.values()):
        yield footnote(
            [Styled("A blank", "term"), " earns the points or factors that the attribute's "],
            Link("typical values", "declarations"),
            " would earn on average, so leaving such a field empty is no evidence, "
            "unless a rule tests for that.",
        )


def _special_words(part: Condition) -> Iterator[str]:
    if isinstance(part, Near):
        yield part.measure.title()
    if isinstance(part, Rank):
        yield "Rank"
    if isinstance(part, Compare | Relation) and part.fully is not None:
        yield "fully at"
    if isinstance(part, Near | Compare | Relation) and part.width:
        yield "±"
    if isinstance(part, Between) and (part.low_width or part.high_width):
        yield "±"


def _about_figures(subject: Reported) -> Paragraph:
    rows = f"{counted(subject.row_count, 'row')} of {subject.counted_on}"
    words: list[Line] = [
        Styled("Coverage", "term"),
        f"is how many of the {rows} reach a rule and pass its tests.",
    ]
    if subject.is_amount:
        words += [Styled("Mean", "term"), "is their mean true amount."]
    else:
        words += [Styled("Precision", "term"), "is the share of them that are what the rule concludes."]
    if any(stage.traits.accumulates for stage in subject.base.rules.stages):
        words.append(
            "Where rules give points or factors, each row counts as far as the rule holds for it, "
            "so one halfway up a ramp counts as half a row."
        )
        if not subject.is_amount:
            words.append("Such rules work together, so one of low precision can still help.")
    measured = subject.evaluation or subject.base.record.validation
    if (
        measured
        and not subject.is_amount
        and len((known := measured.confusion).classes) <= _MOST_CLASS_SHARES
    ):
        shares = (
            (f"{percent(total / known.total, 0)} are ", Styled(name, "name"))
            for name, total in known.class_totals.items()
        )
        words.append(["Of all rows, ", joined(shares, ", "), "."])
    return footnote(joined(words))
