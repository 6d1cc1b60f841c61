"""JSON tables: a list of objects, bare or inside an object, or JSON Lines, which alone is streamed."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from kb.grammar.messages import KbError
from kb.grammar.model import Kind
from kb.tables.cells.spelling import Names, cell_text
from kb.tables.cells.untyped import empty_as_null, is_text, text_array, to_arrow
from kb.tables.formats.source import Block, Source, number_masks
from kb.wording import all_shown, shown

_BLOCK_CELLS = 1 << 18
_FORMS = "kb reads a list of objects, or one whole object on each line"
_DTYPES = {
    frozenset({bool}): np.bool_,
    frozenset({int}): np.int64,
    frozenset({float}): np.float64,
    frozenset({int, float}): np.float64,
}
"""The type of a column by those of its values. Any other mixture is text."""


class JsonSource(Source):
    """A first pass finds every key, and the types of its values. A key that a row lacks is missing there."""

    def __init__(self, label: str, path: Path, is_list: bool, expected: Sequence[str]) -> None:
        self.label, self._path = label, path
        self._decoder = json.JSONDecoder(object_pairs_hook=_object, parse_int=_integer)
        self._list: list[Any] | None = None
        key = None
        if is_list or self._is_one_value():
            whole = self._decode(path.read_text(encoding="utf-8-sig"), 1)
            key, self._list = (None, whole) if is_list else self._unwrapped(whole, expected)
        seen: dict[tuple[str, type], None] = {}
        for at, row in enumerate(self._objects()):
            if not isinstance(row, dict):
                raise KbError("not-a-table", f"{self.place(at)} is not an object; {_FORMS}")
            if dict in map(type, row.values()):
                row = self._flat(row, at)
            seen |= dict.fromkeys(zip(row, map(type, row.values()), strict=True))
        if not seen:
            raise KbError("no-rows", f"{label} is empty: it has no rows")
        self._types: dict[str, frozenset[type]] = defaultdict(frozenset)
        for name, kind in seen:
            self._types[name] |= {kind} - {type(None)}
        self._parents = {name for name, kinds in self._types.items() if dict in kinds}
        super().__init__(label, [name for name, kinds in self._types.items() if kinds != {dict}])
        if key is not None:
            self.note("wrapped-rows", f"Read the rows under {shown(key)}.")
        self.has_typed_strings = True
        self._decoder = json.JSONDecoder(parse_int=_integer)

    def _is_one_value(self) -> bool:
        """Whether the file has a single line, or a first line that is not a whole object."""
        lines = [line for _, line in islice(self._lines(), 2)]
        try:
            json.loads(lines[0], parse_int=str)
        except (json.JSONDecodeError, RecursionError):
            return True
        return len(lines) == 1

    def _unwrapped(self, whole: dict[str, Any], expected: Sequence[str]) -> tuple[str | None, list[Any]]:
        """The outermost list of objects, and its key. An object with none, or that fits, is one row."""
        level = {} if _has_names([whole], expected) else whole
        while level:
            lists = {key: each for key, each in level.items() if _is_rows(each)}
            lists = {key: each for key, each in lists.items() if _has_names(each, expected)} or lists
            if len(lists) > 1:
                fault = f"{self.label} has lists of objects under {all_shown(lists)}; keep only the table's"
                raise KbError("not-a-table", fault)
            if lists:
                return lists.popitem()
            inner = ((key, each) for key, each in level.items() if isinstance(each, dict))
            level = {f"{key}.{name}": value for key, each in inner for name, value in each.items()}
        return (None, []) if [] in whole.values() and not _has_names([whole], expected) else (None, [whole])

    def blocks(self, names: Sequence[str], kinds: Mapping[str, Kind]) -> Iterator[Block]:
        for name in names:
            self._refuse_nested(name)
        rows = self._rows()
        while batch := list(islice(rows, 1 + _BLOCK_CELLS // len(self.names))):
            values = {name: [row.get(name) for row in batch] for name in names}
            cells = {name: _column(values[name], self._types[name]) for name in names}
            mixed = {
                name: values[name] for name in names if len(self._types[name]) > 1 and is_text(cells[name])
            }
            yield Block(cells, len(batch), number_masks(mixed))

    def place(self, row: int) -> str:
        if self._list is not None:
            return f"{self.label}, item {row + 1}"
        return f"{self.label}, line {next(islice(self._lines(), row, None))[0]}"

    def _refuse_nested(self, name: str) -> None:
        if self._types[name] & {dict, list}:
            values = enumerate(row.get(name) for row in self._rows())
            at, value = next(each for each in values if isinstance(each[1], dict | list))
            why = "is nested, but a cell holds one value. Give each part a key of its own, or remove it"
            raise self.cell_error("nested-value", at, name, json.dumps(value, ensure_ascii=False), why)

    def _rows(self) -> Iterator[Any]:
        return map(self._flat, self._objects(), count()) if self._parents else self._objects()

    def _flat(self, row: dict[str, Any], at: int) -> dict[str, Any]:
        pairs = list(_members(row))
        if len(flat := dict(pairs)) < len(pairs):
            name = Counter(key for key, _ in pairs).most_common(1)[0][0]
            raise KbError("duplicate-column", f"{self.place(at)} gives {shown(name)} twice; rename one")
        return flat

    def _objects(self) -> Iterator[Any]:
        if self._list is not None:
            return iter(self._list)
        return (self._decode(line, number) for number, line in self._lines())

    def _lines(self) -> Iterator[tuple[int, str]]:
        with self._path.open(encoding="utf-8-sig") as file:
            yield from ((number, line.rstrip()) for number, line in enumerate(file, 1) if not line.isspace())

    def _decode(self, text: str, line: int) -> Any:
        try:
            return self._decoder.decode(text)
        except json.JSONDecodeError as error:
            fault = (
                f"line {line + error.lineno - 1}, character {error.colno}: bad JSON ({error.msg}); {_FORMS}"
            )
        except RecursionError:
            fault = f"from line {line}: the values are nested too deeply"
        except KeyError as error:
            fault = f"from line {line}: an object has the key {shown(error.args[0])} twice; rename one"
        raise KbError("cannot-read", f"{self.label}, {fault}")


def _members(row: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each key and value. Those of an inner object follow it, under names such as `loan.rate`."""
    waiting = list(reversed(row.items()))
    while waiting:
        key, value = waiting.pop()
        yield key, value
        if isinstance(value, dict):
            waiting += ((f"{key}.{name}", inner) for name, inner in reversed(value.items()))


def _is_rows(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _has_names(rows: Sequence[Any], expected: Sequence[str]) -> bool:
    keys = Names(key for row in rows if isinstance(row, dict) for key, _ in _members(row))
    return bool(expected) and all(map(keys.find, expected))


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Raises KeyError for a repeated key, whose first value would be lost."""
    members = dict(pairs)
    if len(members) < len(pairs):
        raise KeyError(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return members


def _integer(digits: str) -> int | str:
    """A whole number, which stays text if it may not fit in 64 bits."""
    return int(digits) if len(digits) < 19 else digits


def _column(values: Sequence[Any], types: frozenset[type]) -> pa.Array:
    if types not in _DTYPES:
        return empty_as_null(text_array([cell_text(value) for value in values]))
    is_known = np.array([value is not None for value in values])
    return to_arrow(np.array([value or 0 for value in values], _DTYPES[types]), is_known)
