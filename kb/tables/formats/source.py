"""What every kind of table offers once it is open: names, and untyped cells a batch at a time."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import TypeVar

import numpy as np
import pyarrow as pa

from kb.engine.table import Array, Floats
from kb.grammar.messages import KbError, Note, Text, option
from kb.grammar.model import Kind
from kb.tables.cells.numbers import POINT, Marks
from kb.tables.cells.spelling import Names, is_typed_number
from kb.tables.cells.untyped import Cells, from_arrow, to_arrow
from kb.wording import all_shown, shown

MAX_COLUMNS = 100_000

Reading = TypeVar("Reading")


@dataclass(frozen=True)
class Block:
    """Consecutive rows of some columns, by name.

    Where a column of mixed types was made text, `are_numbers` marks the rows that were numbers.
    """

    cells: dict[str, Cells]
    row_count: int
    are_numbers: dict[str, Array] = field(default_factory=dict)


def number_masks(columns: Mapping[str, Sequence[object]]) -> dict[str, Array]:
    """`Block.are_numbers`, from the values that columns of text were made from."""
    masks = {}
    for name, values in columns.items():
        examples = dict(zip(map(type, values), values, strict=True))
        if numeric := {kind for kind, value in examples.items() if is_typed_number(value)}:
            masks[name] = np.fromiter(map(numeric.__contains__, map(type, values)), np.bool_, len(values))
    return masks


def joined_number_masks(blocks: Sequence[Block]) -> dict[str, Array]:
    """`Block.are_numbers` for the rows of all these blocks."""
    return {
        name: np.concatenate(
            [each.are_numbers.get(name, np.zeros(each.row_count, np.bool_)) for each in blocks]
        )
        for name in {name for each in blocks for name in each.are_numbers}
    }


class Source:
    """An open table. `label` names it in messages, and `marks` is how it writes numbers as a whole.

    `weights` has one weight for each row where the format itself holds them, as ARFF may.
    `has_typed_strings` is true where the string `1` is not the number 1, as in a frame.
    `guessed_encoding` names the code page that was detected, which may be wrong.
    """

    weights: Floats | None = None
    has_typed_strings = False
    guessed_encoding: str | None = None

    def __init__(
        self, label: str, names: Sequence[str], marks: Marks = POINT, header_place: str = ""
    ) -> None:
        self.label, self.names, self.marks = label, tuple(names), marks
        self.notes: list[Note] = []
        self.lookup = Names(names)
        check_width(label, len(names))
        if len(self.lookup.known) < len(names):
            repeated = [name for name, count in Counter(names).items() if count > 1]
            raise KbError(
                "duplicate-column",
                f"{header_place or label}: duplicate column name {all_shown(repeated)}; rename one",
            )

    def blocks(self, names: Sequence[str], kinds: Mapping[str, Kind]) -> Iterator[Block]:
        """Yields the named columns in at least one block.

        A source of text may parse the columns in `kinds` as those types, since their spelling is not needed.
        """
        raise NotImplementedError

    def whole(self, names: Sequence[str]) -> Block:
        blocks = list(self.blocks(names, {}))
        if len(blocks) == 1:
            return blocks[0]
        cells = {
            name: from_arrow(pa.chunked_array([each.cells.pop(name) for each in blocks])) for name in names
        }
        return Block(cells, sum(block.row_count for block in blocks), joined_number_masks(blocks))

    def remembered(self, key: Hashable, read: Callable[[], Reading]) -> Reading:
        """The result of `read`. A table that is held in memory keeps it under this key."""
        return read()

    def kept(self, cells: Cells) -> pa.Array:
        """Converts a column that is to be copied into a result."""
        return to_arrow(cells)

    def place(self, row: int) -> str:
        """Where a user finds the row that has this index."""
        return f"{self.label}, row {row + 1}"

    def encoding_guessed_at(self, row: int) -> str | None:
        return self.guessed_encoding

    def note(self, code: str, text: Text) -> None:
        self.notes.append(Note(code, text))

    def cell_error(self, code: str, row: int, name: str, text: str, why: Text) -> KbError:
        cell = shown(text) if text else "an empty cell"
        return KbError(code, f"{self.place(row)}, column {shown(name)}: {cell} " + why)

    def find_all(self, wanted: Sequence[str], purpose: Text) -> list[str]:
        """The table's own name for each wanted column. `purpose` tells an error why they are wanted."""
        found = self.lookup.find_each(wanted)
        lacking = [name for name, own in zip(wanted, found, strict=True) if own is None]
        if not lacking:
            return [own for own in found if own is not None]
        if len(alike := self.lookup.alike(lacking[0])) > 1:
            raise KbError(
                "ambiguous-column",
                f"{self.label}: {shown(lacking[0])} could be any of {all_shown(alike)}; rename one",
            )
        spare = [name for name in self.names if name not in set(found)] if len(self.names) < 1000 else []
        close = get_close_matches(lacking[0], spare, 1, cutoff=0.7)
        guess = f"; did you mean {shown(close[0])}?" if close else "."
        raise KbError(
            "missing-column",
            f"{self.label} has no column {all_shown(lacking, 20)} "
            + purpose
            + f"{guess} Its columns: {all_shown(self.names, 20)}."
            + self.header_advice()
            + (self._encoding_advice() if not "".join(lacking).isascii() else ""),
        )

    def _encoding_advice(self) -> Text:
        guess = self.encoding_guessed_at(0)
        return f" Its encoding was guessed to be {guess} (see " + option("encoding") + ")." if guess else ""

    def header_advice(self) -> Text:
        return ""


def check_width(label: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise KbError("too-many-columns", f"{label} has {width:,} columns, and the limit is {MAX_COLUMNS:,}")
