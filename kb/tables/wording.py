"""Users' names and cells as they appear in messages."""

from __future__ import annotations

from collections.abc import Iterable

from kb import wording

_LONGEST = 60
_MOST_LISTED = 5


def shown(text: str) -> str:
    short = text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "…"
    return "`" + "".join(char if char.isprintable() else repr(char)[1:-1] for char in short) + "`"


def listed(texts: Iterable[str], most: int = _MOST_LISTED) -> str:
    return wording.listed([shown(text) for text in texts], most)
