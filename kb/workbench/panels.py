"""The panels beside the text, which show what it does on a table. Only the one in sight does any work."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from nicegui import html, run, ui
from nicegui.events import GenericEventArguments

from kb.base import KnowledgeBase
from kb.changes.diff import diff
from kb.changes.effect import Effect, measure_effect
from kb.engine.outcomes import gives_chances
from kb.grammar.messages import KbError
from kb.grammar.model import Choice
from kb.grammar.printer import print_choice
from kb.report import drawing
from kb.report.effects import curves_before_and_after
from kb.tables.options import DEFAULTS
from kb.view import Chart, ClassName, Line, Part, Section, joined, soft
from kb.views.changes import changes_view
from kb.views.editing import changed_rows_view, effect_view, trade_view
from kb.views.evaluation import validation_view
from kb.views.worth import worth_view
from kb.workbench.desk import OpenTable
from kb.workbench.drawing import View, fault_view, markup, notes_view, sentence
from kb.workbench.frame import FAULTS, Latest, box, button
from kb.workbench.session import Session

_MOST_CHARTS, _MOST_RULES = 12, 500
_NEEDS_TABLE = soft("Add a table of your own cases, above, to see this on its rows.")


class Panel:
    """`show` is called with rules that can be read. `needs_valid_rules` also spares it those with errors."""

    title: str
    needs_valid_rules = False
    uses_table = True

    def __init__(self, session: Session) -> None:
        self.session = session

    async def show(self, base: KnowledgeBase) -> None:
        raise NotImplementedError

    async def fill(self, view: View, base: KnowledgeBase, parts: Callable[[], Iterable[Part]]) -> None:
        """Works the parts out and draws them in a thread. A fault takes their place."""
        try:
            classes = base.only(self.session.target).classes
            view.set_content(await run.io_bound(lambda: markup(parts(), classes)))
        except FAULTS as error:
            view.show(fault_view(error))

    def effect_on(self, table: OpenTable, base: KnowledgeBase) -> tuple[Effect, bool]:
        """The effect of the edit, and whether there is one. Without one, the rules are on both sides.

        A table that lacks columns of other decisions serves the chosen one alone.
        """
        saved, target = self.session.copy.saved, self.session.target
        is_partial = not table.has_columns_of(base)
        weight = table.weight_for(base)
        base = base.only(target) if is_partial else base
        if saved:
            with suppress(KbError):  # The saved rules may need other columns, or decide something else.
                if (saved := saved.only(target) if is_partial else saved) != base:
                    return measure_effect(saved, base, table.data, table.options, weight, target), True
        return measure_effect(base, base, table.data, table.options, weight, target), False


class EffectPanel(Panel):
    title = "Effect"

    def __init__(self, session: Session, open_row: Callable[[Effect, int], object]) -> None:
        super().__init__(session)
        self._effect: Effect | None = None
        self._measures = View()
        self._rows = View(
            on_link=lambda anchor: self._effect and open_row(self._effect, int(anchor.removeprefix("row-")))
        )

    async def show(self, base: KnowledgeBase) -> None:
        """The measures come first, since the reasons take longer."""
        self._effect = None
        self._rows.classes("stale")
        await self.fill(self._measures, base, lambda: self._measured(base, self.session.table))
        if self.session.copy.text == base.written:
            await self.fill(self._rows, base, lambda: self._details(base))
            self._rows.classes(remove="stale")

    def _measured(self, base: KnowledgeBase, table: OpenTable | None) -> Iterator[Part]:
        if table is None:
            yield _NEEDS_TABLE
            return
        self._effect, is_edited = self.effect_on(table, base)
        yield from effect_view(self._effect, is_edited)

    def _details(self, base: KnowledgeBase) -> Iterator[Part]:
        copy = self.session.copy
        if self._effect:
            yield from changed_rows_view(self._effect)
        if copy.saved and copy.saved != base:
            yield Section([*changes_view(diff(copy.saved, base))], f"Changes from version {copy.parent}")
        record = copy.as_base(base.rules, copy.text).record
        if record.validation:
            rules = base.rules.with_main(record.validation.target or base.target.name)
            yield Section([*validation_view(replace(base, record=record), rules)], "When it was learned")
        yield from notes_view(self._effect.notes if self._effect else ())


class WorthPanel(Panel):
    title = "Worth"
    needs_valid_rules = True

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._view = View()

    async def show(self, base: KnowledgeBase) -> None:
        await self.fill(self._view, base, lambda: self._audit(base, self.session.table))

    def _audit(self, base: KnowledgeBase, table: OpenTable | None) -> Iterator[Part]:
        if table is None:
            yield _NEEDS_TABLE
            return
        worth = base.worth(
            table.data, options=table.options, target=self.session.target, weight=table.weight_for(base)
        )
        yield from worth_view(worth, everything=len(worth.rules) <= _MOST_RULES)
        yield from notes_view(worth.notes)


class CurvePanel(Panel):
    title = "Curves"
    needs_valid_rules = True

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._view = View()

    async def show(self, base: KnowledgeBase) -> None:
        await self.fill(self._view, base, lambda: self._charts(base.only(self.session.target)))

    def _charts(self, base: KnowledgeBase) -> Iterator[Part]:
        saved, table = self.session.copy.saved, self.session.table
        data, options = (table.data, table.options) if table else (None, DEFAULTS)
        pairs = curves_before_and_after(saved, base, data, options, _MOST_CHARTS)
        if not pairs:
            yield _NEEDS_TABLE if table is None else soft("No attribute has a curve to draw.")
            return
        classes = base.classes
        drawn = [1] if len(classes) == 2 else list(range(min(len(classes) or 1, len(drawing.CLASS_COLOURS))))
        measure = "chance of " if gives_chances(base.rules) else "share of cases decided as "
        subject: Line = (
            [measure, joined(ClassName(classes[each]) for each in drawn)] if classes else base.target.name
        )
        dashed = " The saved version is grey." if any(old for old, _ in pairs) else ""
        yield soft("The mean ", subject, f" as one attribute moves and the others stay as they are.{dashed}")
        scale = drawing.shared_scale([each for pair in pairs for each in pair if each], drawn, bool(classes))
        charts = [Chart(new.axis.name, drawing.EffectChart(new, drawn, scale, old)) for old, new in pairs]
        yield Section(charts, layout="small charts")


class CutOffPanel(Panel):
    title = "Cut-off"

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._controls, self._view = box("cut-offs"), View()
        self._lines: object = None
        self._sliders: list[tuple[ui.label, ui.slider]] = []
        self._is_dragging = False

    async def show(self, base: KnowledgeBase) -> None:
        target = base.only(self.session.target).target.name
        choices = self.session.review.rule_text.cut_offs(target)
        lines = target, [(each.conclusion, each.points is None, each.operator) for each in choices]
        if lines != self._lines or not choices:
            self._lines = lines
            with self._controls.clear():
                self._sliders = [self._slider(target, place, each) for place, each in enumerate(choices)]
                if not choices:
                    self._offer(target)
        for (label, slider), choice in zip(self._sliders, choices, strict=True):
            label.set_text(print_choice(choice))
            if not self._is_dragging:
                slider.set_value(choice.chance if choice.points is None else choice.points)
        await self.fill(self._view, base, lambda: self._trade(base, self.session.table))

    def _offer(self, target: str) -> None:
        try:
            self.session.review.rule_text.with_first_cut_off(target)
        except KbError as error:
            View([soft(sentence(error))])
            return
        html.p("These rules have no cut-off. With one, you can trade one kind of mistake for the other.")
        button(
            "Add a cut-off", lambda: self.session.rewrite(lambda text: text.with_first_cut_off(target)), "add"
        )

    def _slider(self, target: str, place: int, choice: Choice) -> tuple[ui.label, ui.slider]:
        async def move() -> None:
            if (value := wanted.get("value")) is not None:
                await self.session.rewrite(
                    lambda text: text.with_cut_off(text.cut_offs(target)[place], value), True
                )

        def moved(event: GenericEventArguments) -> None:
            wanted["value"] = round(event.args, 4)
            latest()

        wanted, latest = dict[str, float](), Latest(move)
        low, high, step = self.session.review.rule_text.cut_off_range(target, choice)
        label = ui.label().classes("code")
        slider = ui.slider(min=low, max=high, step=step).props('label aria-label="Cut-off"')
        slider.on("update:model-value", moved, [None], throttle=0.1)
        slider.on("pan", lambda event: setattr(self, "_is_dragging", event.args == "start"))
        return label, slider

    def _trade(self, base: KnowledgeBase, table: OpenTable | None) -> Iterator[Part]:
        if table is None:
            yield _NEEDS_TABLE
            return
        yield from trade_view(*self.effect_on(table, base))
