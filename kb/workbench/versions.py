"""A name's versions: what each changed, and approving it or going back to it."""

from collections.abc import Callable, Iterator

from nicegui import html, run, ui

from kb.base import KnowledgeBase
from kb.changes.diff import diff
from kb.changes.effect import measure_effect
from kb.grammar.messages import KbError
from kb.store.store import Version
from kb.view import Part, Section, plain, soft
from kb.views.changes import approvals_view, changes_view, local_time
from kb.views.editing import effect_view
from kb.wording import counted
from kb.workbench.downloads import download_menu
from kb.workbench.drawing import View, markup, sentence
from kb.workbench.frame import Latest, actions, box, button, dialog, reporting
from kb.workbench.session import Session

_MOST_VERSIONS = 200
_MOST_CHARACTERS = 200_000
_ACTIONS = {"learn": "Learned", "refit": "Refitted", "import": "Imported", "revert": "Brought back"}
NO_PROOF = "kb records the name that you give. It is no proof of who you are."


class VersionsScreen:
    def __init__(self, session: Session, on_change: Callable[[], None]) -> None:
        self._session, self._store, self._on_change = session, session.copy.store, on_change
        self._versions: list[Version] = []
        self._compare = Latest(self._show_changes)
        self._list = box("pane scrolling versions", "nav")
        with box("pane scrolling version"):
            self._heading, self._view = box("fields"), View()

    async def refresh(self, chosen: int | None = None) -> None:
        name = self._session.copy.name
        with reporting(self._view):
            is_saved = name in await run.io_bound(self._store.names)
            self._versions = await run.io_bound(self._store.history, name) if is_saved else []
        self._entries = {}
        with self._list.clear():
            for version in self._versions[:_MOST_VERSIONS]:
                self._entries[version.version] = self._entry(version)
        if self._versions:
            self._choose(next((each for each in self._versions if each.version == chosen), self._versions[0]))
        else:
            self._view.show([soft("Nothing is saved yet.")])

    def _entry(self, version: Version) -> ui.element:
        with ui.element("button").on("click", lambda: self._choose(version), []) as entry:
            html.strong(f"Version {version.version}")
            if version.approvals:
                html.span("Approved" if version.is_approved else "Approved earlier").classes(
                    "chip good" if version.is_approved else "chip"
                )
            html.div(version.message or _ACTIONS.get(version.action, "Edited"))
            html.div(" · ".join(filter(None, [local_time(version.created), version.author]))).classes("hint")
        return entry

    def _choose(self, version: Version) -> None:
        self._chosen = version
        for number, entry in self._entries.items():
            entry.props.update({"aria-current": number == version.version})
        others = {
            each.version: f"Version {each.version}" + (", approved" if each.is_approved else "")
            for each in self._versions
            if each is not version
        }
        with self._heading.clear():
            with box("toolbar"):
                html.h2(f"Version {version.version}")
                ui.space()
                download_menu(self._session, lambda: self._store.load(version.reference))
                if version is not self._versions[0]:
                    button("Go back to this", self._ask_to_go_back, "history")
                if not version.is_approved:
                    button("Approve", self._ask_to_approve, "check", main=True)
            by = f" by {version.author}" if version.author else ""
            made = f"{_ACTIONS.get(version.action, 'Edited')}{by} on {local_time(version.created)}"
            html.p(f"{made} · {counted(version.rule_count, 'rule')}").classes("soft")
            if version.message:
                html.p(version.message)
            previous = version.version - 1 if version.version > 1 else None
            self._other = ui.select(others, label="Compare with", value=previous, on_change=self._compare)
            self._other.classes("compare").set_visibility(bool(others))
        self._compare()

    async def _show_changes(self) -> None:
        version, other = self._chosen, self._other.value
        with reporting(self._view):
            self._view.set_content(await run.io_bound(self._described, version, other))

    def _described(self, version: Version, other: int | None) -> str:
        base, parts = self._store.load(version.reference), list[Part]()
        if other:
            before = self._store.load(f"{version.name}@{other}")
            parts.append(Section([*changes_view(diff(before, base))], f"Changes from version {other}"))
            parts += self._on_table(before, base)
        if any(each.approvals for each in self._versions):
            parts.append(Section([*approvals_view(self._versions)], "Approvals"))
        text = base.text[:_MOST_CHARACTERS] + ("…" if base.text[_MOST_CHARACTERS:] else "")
        parts.append(Section([plain(text)], "The whole text", layout="folded" if other else "unfolded"))
        return markup(parts, base.classes)

    def _on_table(self, before: KnowledgeBase, after: KnowledgeBase) -> Iterator[Part]:
        if table := self._session.table:
            try:
                weight, target = table.weight_for(after), self._session.target
                effect = measure_effect(before, after, table.data, table.options, weight, target)
                parts = [*effect_view(effect, is_edited=True)]
            except KbError as error:
                parts = [soft(sentence(error))]
            yield Section(parts, f"Effect on {table.path.name}")

    def _ask_to_approve(self) -> None:
        version = self._chosen

        async def approve() -> None:
            store = self._session.desk.signed(self._store, author.value)
            await run.io_bound(store.approve, version.reference, why.value.strip())
            asking.close()
            self._on_change()
            await self.refresh(version.version)

        with dialog(f"Approve version {version.version}") as asking:
            html.p("From now on, kb's service decides with this version. The approval is recorded for good.")
            why = ui.input("Why it is approved").props("autofocus")
            author = ui.input("Your name", value=self._store.author)
            html.p(NO_PROOF).classes("hint")
            actions(asking, "Approve", approve, why, author)

    def _ask_to_go_back(self) -> None:
        version, copy = self._chosen, self._session.copy

        async def go_back() -> None:
            store = self._session.desk.signed(self._store, author.value)
            newest = self._versions[0].version
            saved = await run.io_bound(store.revert, version.reference, why.value.strip(), after=newest)
            asking.close()
            if not copy.is_changed:
                copy.move_to(saved, saved.text)
                self._session.set_text(saved.text)
            self._on_change()
            await self.refresh()

        with dialog(f"Go back to version {version.version}") as asking:
            html.p("Its rules are saved again as the newest version. Nothing is deleted.")
            why = ui.input("Why").props("autofocus")
            author = ui.input("Your name", value=self._store.author)
            actions(asking, "Go back", go_back, why, author)
