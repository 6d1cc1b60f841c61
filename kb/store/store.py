"""Saves, approves, loads and lists versions. Loading adds what an earlier release kept outside the text."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from kb.base import KnowledgeBase
from kb.files import Location
from kb.grammar.conditions import Compare, In, Value
from kb.grammar.messages import KbError, Phrase, command_text, option, phrase
from kb.grammar.model import Attribute, Cost, RuleSet, Stage
from kb.grammar.parser import parse_rules
from kb.grammar.problems import RuleError
from kb.grammar.times import read_quantity
from kb.grammar.words import trim
from kb.inference.errors import find_errors
from kb.record import Record, file_name
from kb.store import (
    APPROVED,
    DEFAULT_PATH,
    NEWEST,
    PATH_VARIABLE,
    check_name,
    default_author,
    name_from_path,
    records,
)
from kb.store.rule_files import load_file
from kb.store.schema import WITH_DB, reading, writing
from kb.tables.cells.spelling import ALWAYS_MISSING, Names

_LENDERS_LEAST_POINTS = 100
_LANGUAGE_1 = re.compile(r"\ufeff?(?:\s*#.*+)*+\s*kb[ \t]+1\b", re.IGNORECASE)


def is_language_1(text: str) -> bool:
    return bool(_LANGUAGE_1.match(text))


def with_lenders_reasons(rules: RuleSet) -> RuleSet:
    """The rules of kb 0.2.0, which gave every row its lost points if the scale looked like a lender's."""

    def stated(stage: Stage, classes: Sequence[str]) -> Stage:
        if not (odds := stage.odds) or odds.odds <= 1 or odds.points < _LENDERS_LEAST_POINTS:
            return stage
        return replace(stage, odds=replace(odds, reasons_for=classes[1 - classes.index(odds.conclusion)]))

    deciders = (
        replace(each, stages=tuple(stated(stage, each.target.classes) for stage in each.stages))
        for each in rules.deciders
    )
    return replace(rules, deciders=tuple(deciders))


def with_settings(rules: RuleSet, settings: Mapping[str, Any]) -> RuleSet:
    """The rules with the missing codes, ignored columns and costs that they were learned with.

    A hand edit may have overruled any of these, so each is added only where the text does not contradict it.
    """
    codes = [trim(code) for code in settings.get("reading", {}).get("missing") or ()]
    rules = _with_codes(rules, [code for code in codes if code not in ALWAYS_MISSING])
    return _with_costs(_with_ignored(rules, settings.get("ignore", ())), settings.get("costs", {}))


def _with_codes(rules: RuleSet, codes: Sequence[str]) -> RuleSet:
    """A code goes on each attribute, unless it is one of its categories or a rule asks for that value."""
    if not codes:
        return rules
    named = {
        (test.attribute, value)
        for rule in rules.rules
        for test in rules.walk(rule.condition)
        if isinstance(test, In) or (isinstance(test, Compare) and test.operator in ("=", "!="))
        for value in (test.values if isinstance(test, In) else (test.value,))
    }

    def coded(attribute: Attribute) -> Attribute:
        values: list[Value] = list(attribute.missing)
        for code in codes:
            quantity = read_quantity(code, attribute.kind)
            value = code if quantity is None else quantity
            if code not in attribute.categories and (attribute.name, value) not in named:
                values.append(value)
        return replace(attribute, missing=tuple(dict.fromkeys(values)))

    return replace(rules, attributes=tuple(map(coded, rules.attributes)))


def _with_ignored(rules: RuleSet, ignored: Sequence[str]) -> RuleSet:
    """An ignored column was not declared, so its type is unknown, and it is declared as text."""
    declared = dict(rules.attribute_by_name)
    taken = {*(each.name for each in rules.used_attributes), *rules.condition_by_name}
    taken |= {rules.target.name} if rules.target else set()
    known = Names([*declared, *taken])
    for name in (known.find(each) or each for each in ignored):
        if name not in taken:
            declared[name] = replace(declared.get(name, Attribute(name, "category")), never_used=True)
    return replace(rules, attributes=tuple(declared.values()))


def _with_costs(rules: RuleSet, costs: Mapping[str, float]) -> RuleSet:
    """A `cost` line would change the decisions of a `score` stage that has no `choose` lines."""
    if rules.costs or any(each.traits.concludes == "points" and not each.choices for each in rules.stages):
        return rules
    return rules.revised(
        costs=tuple(Cost(name, float(costs[name])) for name in rules.classes if name in costs)
    )


@dataclass(frozen=True)
class Approval:
    """Who approved a version, when (in UTC) and why. `id` counts the store's approvals in order."""

    id: int
    name: str
    version: int
    approver: str
    created: str
    message: str


@dataclass(frozen=True)
class Version:
    """One saved version. `parent` is the version that it was made from, by the command in `action`.

    `author` is None where an earlier release saved it. `approvals` has every one that it ever got, oldest
    first, and `is_approved` says that `NAME@approved` means this version now.
    """

    name: str
    version: int
    parent: int | None
    created: str
    action: str
    message: str
    kb_version: str
    rule_count: int
    condition_count: int
    record: Record
    author: str | None = None
    approvals: tuple[Approval, ...] = ()
    is_approved: bool = False

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"


class Store:
    """Append-only versions in one SQLite file, which the first save creates. Threads may share it.

    `author` is the name that it records with each version and approval.
    """

    def __init__(self, path: Location | None = None, author: str | None = None) -> None:
        self.path = Path(path or os.environ.get(PATH_VARIABLE) or DEFAULT_PATH)
        self.author = _storable((author or "").strip() or default_author())

    def save(
        self,
        base: KnowledgeBase,
        name: str | None = None,
        message: str = "",
        *,
        action: str = "save",
        parent: int | None = None,
        after: int | None = None,
    ) -> KnowledgeBase:
        """Adds a version, whose parent is the newest unless one is given. Returns `base` with its number.

        Rules with an overlap or a failing example raise a `RuleError`, unless they are a stored version.
        With `after`, nothing is saved unless that version is still the newest. 0 means that the name is new.
        """
        name = check_name(name or base.name)
        self._require_no_errors(base, name, parent)
        rule_rows = base.rule_rows()
        columns = records.to_columns(_without_folders(base.record)) | {
            "action": action,
            "message": _storable(message),
            "author": self.author,
            "kb_version": metadata.version("kb-rules"),
            "rule_count": base.rule_count,
            "condition_count": base.condition_count,
            "text": base.text,
        }
        with writing(self.path) as db:
            (newest,) = db.execute("select max(version) from versions where name = ?", [name]).fetchone()
            if after is not None and after != (newest or 0):
                raise KbError("newer-version", f"{name}@{newest} was saved meanwhile, so this was not saved.")
            version = (newest or 0) + 1
            key = {"name": name, "version": version}
            db.table("versions").insert(key | columns | {"parent": parent or newest, "created": _now()})
            db.table("rules").insert_all(
                key | {"position": position} | row for position, row in enumerate(rule_rows, 1)
            )
        return replace(base, name=name, version=version, path=self.path, written=None)

    def _require_no_errors(self, base: KnowledgeBase, name: str, parent: int | None) -> None:
        """Where the parent has errors too, the message says how to get out of that."""
        try:
            base.require_no_errors(None if base.path else name)
        except RuleError as error:
            if parent is None or not find_errors(self.load(earlier := f"{name}@{parent}").rules):
                raise
            how = Phrase("`base.edited(text)`", f"`kb edit {earlier}`")
            advice = f"\n{earlier} fails today's checks too. It still decides, but correct it with " + how
            KbError.__init__(error, error.code, phrase(error) + advice + " before you build on it.")
            raise

    def load(self, reference: str | None = None) -> KnowledgeBase:
        """Loads `NAME@VERSION`, `NAME@approved`, or the newest version of `NAME` or of the only name."""
        name, version = self._find(reference)
        (row,) = self._query("select * from versions where name = ? and version = ?", name, version)
        rules, record = parse_rules(row["text"], f"{name}@{version}"), _read_record(row)
        if is_language_1(row["text"]):
            rules = with_settings(rules, record.settings)
        elif row["kb_version"] == "0.2.0":
            rules = with_lenders_reasons(rules)
        return KnowledgeBase(rules, name, version, record, self.path)

    def edited(self, stored: KnowledgeBase, changed: KnowledgeBase) -> KnowledgeBase:
        """A stored version after a hand edit that gave `changed`, which was parsed from text.

        Text that an earlier release exported gets what loading adds, so that lacking it is no edit.
        """
        if is_language_1(changed.written or ""):
            completed = with_settings(changed.rules, stored.record.settings)
            query = "select text from versions where name = ? and version = ?"
            (row,) = self._query(query, stored.name, stored.version)
            if is_language_1(row["text"]) or completed == stored.rules:
                return stored.edited(completed)
        return stored.edited(changed.rules)

    def newest(self, name: str) -> KnowledgeBase | None:
        return self.load(name) if check_name(name) in self.names() else None

    def import_file(self, path: Location, name: str | None = None, message: str = "") -> KnowledgeBase:
        """Saves a rule file as the next version of `name`, by default the file's stem."""
        base = load_file(path)
        name = name or name_from_path(path)
        if previous := self.newest(name):
            base = replace(self.edited(previous, base), path=base.path, written=base.written)
        return self.save(base, name, message, action="import")

    def revert(self, reference: str, message: str = "", *, after: int | None = None) -> KnowledgeBase:
        """Saves an earlier version again as the newest. Nothing is deleted. `after` is as in `save`."""
        self._require_version(reference, "bring back")
        base = self.load(reference)
        message = message or f"back to {base.reference}"
        return self.save(base, message=message, action="revert", parent=base.version, after=after)

    def approve(self, reference: str, message: str = "") -> Approval:
        """Records an approval of `NAME@VERSION`, which `NAME@approved` means from now on.

        Nothing withdraws an approval. To go back, approve an earlier version.
        """
        self._require_version(reference, "approve")
        base = self.load(reference)
        _ = base.target  # Refuses a version that cannot decide anything.
        assert base.name and base.version
        with writing(self.path) as db:
            (number,) = db.execute("select coalesce(max(id), 0) + 1 from approvals").fetchone()
            approval = Approval(number, base.name, base.version, self.author, _now(), _storable(message))
            db.table("approvals").insert(vars(approval))
        return approval

    def _require_version(self, reference: str, purpose: str) -> None:
        if "@" not in reference:
            name, _ = self._find(reference)
            log = Phrase(f"`store.history({name!r})`", f"`kb log {command_text(name)}`")
            fault = f"say which version to {purpose}, as in {name}@1. "
            raise KbError("version-needed", fault + log + " lists them.")

    def approvals(self) -> list[Approval]:
        """Every approval in the store, oldest first."""
        return [Approval(**row) for row in self._query("select * from approvals order by id")]

    def approved(self) -> dict[str, int]:
        """The version that was approved last, for each name that has one."""
        return {each.name: each.version for each in self.approvals()}

    def names(self) -> list[str]:
        return [row["name"] for row in self._query("select distinct name from versions order by name")]

    def latest(self) -> list[Version]:
        """The newest version of each name."""
        return self._versions("(name, version) in (select name, max(version) from versions group by name)")

    def history(self, reference: str | None = None) -> list[Version]:
        """The versions of a name, newest first. `NAME@VERSION` stops at that one."""
        return self._versions("name = ? and version <= ?", *self._find(reference))

    def _versions(self, where: str, *values: object) -> list[Version]:
        plain = [
            each.name for each in fields(Version) if each.name not in ("record", "approvals", "is_approved")
        ]
        columns = ", ".join([*plain, *records.to_columns(Record())])
        rows = self._query(
            f"select {columns} from versions where {where} order by name, version desc", *values
        )
        approvals: dict[tuple[str, int], tuple[Approval, ...]] = defaultdict(tuple)
        approved = {}
        for each in self.approvals():
            approvals[each.name, each.version] += (each,)
            approved[each.name] = each.version
        return [
            Version(
                **{key: row[key] for key in plain},
                record=_read_record(row),
                approvals=approvals[row["name"], row["version"]],
                is_approved=approved.get(row["name"]) == row["version"],
            )
            for row in rows
        ]

    def _find(self, reference: str | None) -> tuple[str, int]:
        """Resolves a reference to a name and version that exist, or raises."""
        newest = {
            row["name"]: row["newest"]
            for row in self._query("select name, max(version) as newest from versions group by name")
        }
        if not newest:
            start = Phrase("`store.save(kb.learn(data))`", "`kb learn DATA` or `kb import FILE`")
            advice = "Start with " + start + ", or name another store" + WITH_DB + "."
            raise KbError("empty-store", f"there are no rules in {self.path} yet. " + advice)
        name, at, number = (reference or "").partition("@")
        if not name and len(newest) > 1:
            which = Phrase("Say which.", f"Say which, as KB or {option('kb').command_line}.")
            raise KbError("several-names", f"{self.path} holds several names: {', '.join(newest)}. " + which)
        name = name or next(iter(newest))
        if name not in newest:
            hint = f" A version is written NAME@{name}." if name.isdecimal() else ""
            raise KbError(
                "unknown-name", f"{self.path} has no `{name}`. It holds: {', '.join(newest)}.{hint}"
            )
        if not at or number == NEWEST:
            return name, newest[name]
        if number == APPROVED:
            return name, self._approved_version(name, newest[name])
        if not (re.fullmatch("[0-9]{1,9}", number) and 1 <= int(number) <= newest[name]):
            raise KbError(
                "unknown-version", f"`{name}` has no version `{number}`; its newest is {name}@{newest[name]}."
            )
        return name, int(number)

    def _approved_version(self, name: str, newest: int) -> int:
        if version := self.approved().get(name):
            return version
        latest = f"{name}@{newest}"
        how = Phrase(f"`store.approve({latest!r})`", f"`kb approve {command_text(latest)}`")
        raise KbError(
            "not-approved", f"no version of `{name}` is approved yet. " + how + " approves the newest."
        )

    def _query(self, sql: str, *values: object) -> list[dict[str, Any]]:
        with reading(self.path) as db:
            return list(db.query(sql, values)) if db else []

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r})"


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _storable(text: str) -> str:
    """An argument or a variable may hold bytes that are not UTF-8."""
    return text.encode(errors="replace").decode()


def _read_record(row: dict[str, Any]) -> Record:
    """Earlier releases stored whole paths, so folders are dropped on reading too."""
    return _without_folders(records.from_columns(row))


def _without_folders(record: Record) -> Record:
    """The record with only the names of its files, since a path can give away a user or a client."""
    training, settings = record.training, dict(record.settings)
    if "from" in settings:
        settings["from"] = file_name(settings["from"])
    return replace(
        record, settings=settings, training=training and replace(training, source=file_name(training.source))
    )
