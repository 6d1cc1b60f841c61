"""Unsaved work on one name. It is kept in a folder beside the store, so that it outlives the process."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import uuid4

from kb.base import KnowledgeBase
from kb.files import whole_file
from kb.grammar.model import RuleSet
from kb.grammar.parser import parse_rules
from kb.grammar.rewriting import merge_texts
from kb.store import check_name, records
from kb.store.store import Store


@dataclass(frozen=True)
class Unsaved:
    """A kept text. `parent` is the version that it started from, or 0. `owner` tells editors apart.

    `action` is as in `Version`. `fitted` has the text and the record of the last learning or refit.
    """

    key: str
    name: str
    parent: int
    text: str
    author: str
    owner: str
    changed: str
    action: str
    fitted: dict[str, Any] | None = None


def unsaved_work(store: Store) -> list[Unsaved]:
    """The latest first. A file that cannot be read is left where it is."""
    found = []
    for path in _folder(store).glob("*.json"):
        with suppress(OSError, ValueError, TypeError):
            found.append(Unsaved(path.stem, **json.loads(path.read_bytes())))
    return sorted(found, key=lambda each: each.changed, reverse=True)


def _folder(store: Store) -> Path:
    return store.path.with_name(store.path.name + ".drafts")


class WorkingCopy:
    """The `text` of a name as it is being edited. `saved` is the version that it started from, if any."""

    def __init__(self, store: Store, name: str, owner: str = "", resumed: Unsaved | None = None) -> None:
        self.store, self.name, self.owner = store, check_name(name), owner
        self.key = resumed.key if resumed else uuid4().hex
        self._fitted: KnowledgeBase | None = None
        self.action = resumed.action if resumed else "edit"
        self.saved = store.newest(name)
        if resumed is None:
            self.text = self.saved_text
            return
        if resumed.parent < self.parent:
            self.saved = store.load(f"{name}@{resumed.parent}") if resumed.parent else None
        self.text = resumed.text
        if fitted := resumed.fitted:
            record = records.from_columns(fitted["record"])
            self._fitted = KnowledgeBase(parse_rules(fitted["text"]), name, record=record)

    @property
    def parent(self) -> int:
        return (self.saved and self.saved.version) or 0

    @property
    def saved_text(self) -> str:
        return self.saved.text if self.saved else ""

    @property
    def is_changed(self) -> bool:
        return self.text != self.saved_text

    def origin(self, rules: RuleSet) -> KnowledgeBase:
        """The rules whose record these inherit: the last fit or, if that was undone, the saved version."""
        known = [each for each in (self._fitted, self.saved) if each] or [KnowledgeBase(RuleSet())]
        if len(known) == 1:
            return known[0]
        own = set(rules.all_rules)
        return max(known, key=lambda each: len(own.intersection(each.rules.all_rules)))

    def as_base(self, rules: RuleSet, text: str) -> KnowledgeBase:
        """The rules of a text, with the measurements that are still true of them."""
        return replace(self.origin(rules).edited(rules), name=self.name, written=text)

    def take_fit(self, fitted: KnowledgeBase, action: str) -> None:
        """Puts learned or refitted rules in place of the text."""
        self.text, self._fitted, self.action = fitted.text, fitted, action

    def keep(self) -> None:
        """Writes the work down, or removes its file if there is nothing unsaved."""
        path = _folder(self.store) / f"{self.key}.json"
        if not self.is_changed:
            with suppress(OSError):
                path.unlink()
                path.parent.rmdir()
            return
        fitted = None
        if self._fitted:
            fitted = {"text": self._fitted.text, "record": records.to_columns(self._fitted.record)}
        now = datetime.now(UTC).isoformat(timespec="microseconds")
        fields = asdict(
            Unsaved(
                self.key,
                self.name,
                self.parent,
                self.text,
                self.store.author,
                self.owner,
                now,
                self.action,
                fitted,
            )
        )
        del fields["key"]
        path.parent.mkdir(exist_ok=True)
        with whole_file(path) as partial:
            partial.write_text(json.dumps(fields), encoding="ascii")

    def save(self, message: str = "", after: int | None = None) -> KnowledgeBase:
        """Saves the text as a version. Raises `newer-version` unless the newest is the parent, or `after`."""
        base = self.as_base(parse_rules(self.text, self.name), self.text)
        self.saved = self.store.save(
            base,
            message=message,
            action="edit" if self._fitted and self._fitted != base else self.action,
            parent=self.parent or None,
            after=self.parent if after is None else after,
        )
        self.text, self._fitted, self.action = self.saved.text, None, "edit"
        self.keep()
        return self.saved

    def merged_with(self, newer: KnowledgeBase) -> str | None:
        """The text with the changes of a later version too, unless both changed the same lines."""
        return merge_texts(self.saved_text, self.text, newer.text)

    def move_to(self, newer: KnowledgeBase, text: str) -> None:
        """Goes on from a later version, with this text."""
        self.saved, self.text = newer, text
