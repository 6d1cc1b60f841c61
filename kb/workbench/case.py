"""A form for one case, which is decided as it is typed and can be kept as an example."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress

from nicegui import html, ui

from kb.base import KnowledgeBase
from kb.engine.engine import Engine
from kb.explain.results import title_of
from kb.grammar.messages import KbError
from kb.grammar.model import Attribute, Example
from kb.inference.case import Decision, decide
from kb.inference.examples import example_of
from kb.serve.answers import faults_of
from kb.serve.description import value_hint
from kb.view import Part, soft
from kb.views.editing import decision_view, explanation_view
from kb.workbench.drawing import View, sentence
from kb.workbench.frame import actions, box, button, dialog
from kb.workbench.panels import Panel
from kb.workbench.session import Session

_SHORT_LABEL = 18
_FORMS = {"date": "YYYY-MM-DD", "time": "HH:MM"}


class CasePanel(Panel):
    """`refresh` asks for `show` to be called again. What is typed outlives the changes of the form."""

    title = "Try a case"
    uses_table = False

    def __init__(self, session: Session, refresh: Callable[[], None]) -> None:
        super().__init__(session)
        self._refresh, self._typed = refresh, dict[str, str]()
        self._attributes: tuple[Attribute, ...] | None = None
        self._fields: dict[str, ui.input | ui.select] = {}
        self._faults: dict[str, str] = {}
        self._decision: Decision | None = None
        self._result = View().classes("verdict").props("aria-live=polite")
        self._form = box("side-by-side")
        with box("toolbar"):
            self._keep = button("Keep as an example", self._ask_for_example, "playlist_add_check")
            button("Clear", lambda: self.enter({}))
        self._view = View()

    def enter(self, case: Mapping[str, str | None]) -> None:
        self._typed, self._attributes = {name: text or "" for name, text in case.items()}, None
        self._refresh()

    async def show(self, base: KnowledgeBase) -> None:
        if (attributes := base.rules.used_attributes) != self._attributes:
            self._attributes = attributes
            is_wide = any(len(title_of(each)) > _SHORT_LABEL for each in attributes)
            with self._form.clear().classes(replace="side-by-side wide" if is_wide else "side-by-side"):
                self._fields = {each.name: self._field(each) for each in attributes}
        self._decision, self._faults, case, checked = None, {}, self._case(), self.session.review
        await self.fill(self._result, base, lambda: self._decide(base, checked.engine, case))
        await self.fill(self._view, base, lambda: explanation_view(self._decision) if self._decision else ())
        self._keep.set_enabled(self._decision is not None)
        for name, field in self._fields.items():
            fault = self._faults.get(name) if case[name] else None
            field.props.update(
                {"error": bool(fault), "error-message": sentence(fault or "").replace("`", "")}
            )

    def _case(self) -> dict[str, str | None]:
        return {name: self._typed.get(name, "").strip() or None for name in self._fields}

    def _field(self, attribute: Attribute) -> ui.input | ui.select:
        def changed() -> None:
            self._typed[attribute.name] = field.value or ""
            self._refresh()

        label = title_of(attribute) + (" *" if attribute.required else "")
        value, known = self._typed.get(attribute.name, ""), attribute.categories
        field: ui.input | ui.select
        if known:
            options = list(dict.fromkeys([*known, value] if value else known))
            field = ui.select(options, label=label, value=value or None, clearable=True, on_change=changed)
        else:
            field = ui.input(label, value=value, placeholder=_FORMS.get(attribute.kind), on_change=changed)
            field.props.update(suffix=attribute.unit or ("%" if attribute.percent else ""), debounce=150)
        field.props.update(title=value_hint(attribute))
        return field.props("no-error-icon")

    def _decide(self, base: KnowledgeBase, engine: Engine, case: dict[str, str | None]) -> Iterator[Part]:
        self._faults = faults_of(base.rules, case)
        if self._faults:
            is_wrong = any(case[name] for name in self._faults)
            yield soft("Correct the marked values." if is_wrong else "Fill in the fields marked *.")
            return
        self._decision = decide(engine, case)
        saved, earlier = self.session.copy.saved, None
        if saved and saved != base:
            with suppress(KbError):
                own = {each.name: case.get(each.name) for each in saved.rules.used_attributes}
                earlier = f"Version {saved.version}", saved.decide(own).headline
        yield from decision_view(self._decision, base.rules, earlier)

    def _ask_for_example(self) -> None:
        if not (self._decision and (base := self.session.review.base)):
            return
        example = example_of(base.rules, self._case(), self._decision.results)

        async def keep() -> None:
            expected = tuple((name, field.value.strip() or None) for name, field in fields.items())
            chosen = Example(title.value.strip() or None, example.given, expected)
            if await self.session.rewrite(lambda text: text.with_example(chosen)):
                asking.close()

        with dialog("Keep as an example") as asking:
            html.p("The case goes into the text as a test. No version can be saved while it fails.")
            title = ui.input("What it shows", placeholder="such as: a minor gets no offer").props("autofocus")
            fields = {
                name: ui.input(f"{name} must be", value=text or "", placeholder="nothing")
                for name, text in example.expected
            }
            actions(asking, "Keep", keep, title, *fields.values())
