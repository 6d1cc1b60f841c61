"""JSON tables: a list of objects, read whole, or JSON Lines, which has an object a line and is streamed."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from kb.grammar.messages import KbError
from kb.grammar.model import Kind
from kb.tables.cells.spelling import cell_text
from kb.tables.cells.untyped import empty_as_null, is_text, text_array, to_arrow
from kb.tables.formats.source import Block, Source, marked_numbers
from kb.wording import shown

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

    def __init__(self, label: str, path: Path, is_list: bool) -> None:
        self.label, self._path = label, path
        self._decoder = json.JSONDecoder(object_pairs_hook=_object, parse_int=_integer)
        self._list: list[Any] | None = (
            self._decode(path.read_text(encoding="utf-8-sig"), 1) if is_list else None
        )
        seen: dict[tuple[str, type], None] = {}
        for at, row in enumerate(self._rows()):
            if not isinstance(row, dict):
                raise KbError("not-a-table", f"{self.place(at)} is not an object; {_FORMS}")
            seen |= dict.fromkeys(zip(row, map(type, row.values()), strict=True))
        if not seen:
            raise KbError("no-rows", f"{label} is empty: it has no rows")
        self._types: dict[str, frozenset[type]] = defaultdict(frozenset)
        for name, kind in seen:
            self._types[name] |= {kind} - {type(None)}
        super().__init__(label, list(self._types))
        self.has_typed_strings = True
        self._decoder = json.JSONDecoder(parse_int=_integer)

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
            yield Block(cells, len(batch), marked_numbers(mixed))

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
