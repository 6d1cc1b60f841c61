"""What a user can settle about how a table is read."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

Data: TypeAlias = Any
"""A path, "-" for standard input, a pandas or polars frame, an Arrow table, or a dict of arrays."""


@dataclass(frozen=True)
class ReadOptions:
    """Whatever is None is worked out from the table.

    `missing` replaces the words that mean a missing category, and adds to those that mean a missing number.
    `as_category` names columns to learn from as categories, whatever they hold.
    """

    encoding: str | None = None
    delimiter: str | None = None
    skip_lines: int | None = None
    header: bool | None = None
    sheet: str | None = None
    missing: tuple[str, ...] | None = None
    decimal: Literal[".", ","] | None = None
    day_first: bool | None = None
    as_category: tuple[str, ...] = ()


DEFAULTS = ReadOptions()
