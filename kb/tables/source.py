"""What every kind of table offers once it is open: names, and untyped cells a batch at a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

import pyarrow as pa

from kb.grammar.messages import KbError
from kb.tables.cells.numbers import POINT, Marks
from kb.tables.cells.spelling import Names
from kb.tables.cells.untyped import Cells, from_arrow, to_arrow
from kb.wording import all_shown, shown

MAX_COLUMNS = 100_000


@dataclass(frozen=True)
class Block:
    cells: dict[str, Cells]
    row_count: int


class Source:
    """`marks` is how the table as a whole writes its numbers."""

    def __init__(
        self, label: str, names: Sequence[str], marks: Marks = POINT, header_place: str = ""
    ) -> None:
        self.label, self.names, self.marks = label, tuple(names), marks
        self.notes: list[str] = []
        self.lookup = Names(names)
        check_width(label, len(names))
        if len(self.lookup.known) < len(names):
            repeated = [name for name, count in Counter(names).items() if count > 1]
            raise KbError(
                "TODO", f"{header_place or label}: duplicate column name {all_shown(repeated)}; rename one"
            )

    def blocks(self, names: Sequence[str]) -> Iterator[Block]:
        """At least one block, of these columns."""
        raise NotImplementedError

    def whole(self, names: Sequence[str]) -> Block:
        blocks = list(self.blocks(names))
        if len(blocks) == 1:
            return blocks[0]
        cells = {
            name: from_arrow(pa.chunked_array([each.cells.pop(name) for each in blocks])) for name in names
        }
        return Block(cells, sum(block.row_count for block in blocks))

    def kept(self, cells: Cells) -> pa.Array:
        """A column to copy into a result."""
        return to_arrow(cells)

    def place(self, row: int) -> str:
        """Where a user finds the row that has this index."""
        return f"{self.label}, row {row + 1}"

    def cell_error(self, row: int, name: str, text: str, why: str) -> KbError:
        return KbError("TODO", f"{self.place(row)}, column {shown(name)}: {shown(text)} {why}")

    def find_all(self, wanted: Sequence[str], purpose: str) -> list[str]:
        """The table's own name for each wanted column."""
        found = self.lookup.find_each(wanted)
        lacking = [name for name, own in zip(wanted, found, strict=True) if own is None]
        if not lacking:
            return [own for own in found if own is not None]
        if len(alike := self.lookup.alike(lacking[0])) > 1:
            raise KbError(
                "TODO", f"{self.label}: {shown(lacking[0])} could be any of {all_shown(alike)}; rename one"
            )
        spare = [name for name in self.names if name not in set(found)] if len(self.names) < 1000 else []
        close = get_close_matches(lacking[0], spare, 1)
        guess = f"; did you mean {shown(close[0])}?" if close else "."
        raise KbError(
            "TODO",
            f"{self.label} has no column {all_shown(lacking, 20)} {purpose}{guess} "
            f"Its columns: {all_shown(self.names, 20)}.{self.header_advice()}",
        )

    def header_advice(self) -> str:
        return ""


def check_width(label: str, width: int) -> None:
    if width > MAX_COLUMNS:
        raise KbError("TODO", f"{label} has {width:,} columns, and the limit is {MAX_COLUMNS:,}")
