"""Users' names and cells as they appear in messages and on a terminal."""

from __future__ import annotations

import re
from collections.abc import Iterable

from kb import wording

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_LONGEST = 60


def safe(text: object) -> str:
    """Control characters, but for line feed and tab, spelled out as JSON spells them."""
    return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", str(text))


def shown(text: str) -> str:
    short = text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "…"
    return "`" + safe(short).replace("\n", "\\n").replace("\t", "\\t") + "`"


def listed(texts: Iterable[str], most: int = 5) -> str:
    return wording.listed([shown(text) for text in texts], most)
