"""Small pieces of English that messages share."""

import re
import unicodedata
from collections.abc import Iterable

from kb.grammar.words import listed as listed

FIGURE = re.compile(r"[-+]?[\d,.]+%?( of [\d,]+)?|")
"""The text of a cell that holds a figure, or nothing."""
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_LONGEST_SHOWN = 60


def number_text(number: float) -> str:
    """A cell that is a number, or a truth value."""
    if isinstance(number, bool):
        return "yes" if number else "no"
    if isinstance(number, int):
        return f"{number:,}"
    return f"{number:,.2f}".removesuffix(".00") if abs(number) >= 100 else f"{number:.4g}"


def counted(count: int, noun: str) -> str:
    """`1 rule`, `1,500 rules`, `3 classes`."""
    ending = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{ending}"


def percent(share: float | None, decimals: int = 1) -> str:
    """A share as a percentage, or the empty text for None. It never rounds to 0% or 100%."""
    if share is None:
        return ""
    step = 10.0**-decimals
    value = min(max(100 * share, step), 100 - step) if 0 < share < 1 else 100 * share
    return f"{value:.{decimals}f}%"


def safe(text: object) -> str:
    """The text with its control characters escaped as in JSON, except for line feed and tab."""
    return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", str(text))


def shown(text: str) -> str:
    """A user's name or cell in backquotes, shortened and on one line."""
    short = text if len(text) <= _LONGEST_SHOWN else text[: _LONGEST_SHOWN - 1] + "…"
    return "`" + safe(short).replace("\n", "\\n").replace("\t", "\\t") + "`"


def all_shown(texts: Iterable[str], most: int = 5) -> str:
    """Several names or cells, each in backquotes."""
    return listed([shown(text) for text in texts], most)


def with_unit(number: str, unit: str | None) -> str:
    """`-$5` or `5 kg`."""
    if not unit:
        return number
    if not (re.fullmatch("[A-Z]{0,2}.", unit) and unicodedata.category(unit[-1]) == "Sc"):
        return f"{number} {unit}"
    return f"-{unit}{number[1:]}" if number.startswith("-") else unit + number
