"""How names, numbers and dates are spelled, in both directions."""

from __future__ import annotations

import json
import math
import re
import unicodedata
from datetime import datetime, timedelta
from decimal import Context, Decimal
from functools import lru_cache

# `\w` leaves out marks, and listing them is slow. So a word runs up to ASCII punctuation, a space or a symbol
# of the language, and `stray_character` then looks at any other script.
_LETTER = r"""[^\x00-\-/:-@\[-^`{-\x7f\s±≥≤≠→−“”„‘’，、：（）＝＞＜！？＂＃＋－]"""
BARE_WORD = rf"(?:[-+−](?=\.?\d))?{_LETTER}++(?:(?:-++|(?<=[\d.][eE])\+(?=\d)){_LETTER}++)*+"

TYPE_NAMES = {
    **dict.fromkeys(("numeric", "integer", "int", "float", "real"), "number"),
    **dict.fromkeys(("string", "category", "categorical", "nominal"), "text"),
}
"""What other languages call the types. As an attribute's only category, one must be quoted."""

FIRST_DAY, LAST_DAY = -719_162, 2_932_896
"""The years 1 to 9999."""

_BARE_WORD = re.compile(BARE_WORD)
_NUMBER = re.compile(r"[-+−]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?")
_DATE = re.compile(r"(\d{4}-\d\d-\d\d)(?:(\.\d+)|([T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?))?")
_CONNECTIVES = frozenset({"and", "or", "not", "then"})
_EPOCH = datetime(1970, 1, 1)
_DAY = timedelta(days=1)
_EXACT = Context(prec=400)


def stray_character(word: str) -> str | None:
    """The first character that no bare word may hold."""
    strays = (c for c in word if not c.isascii() and c != "−" and unicodedata.category(c)[0] not in "LMN")
    return next(strays, None)


@lru_cache(maxsize=2**16)
def quote(text: str) -> str:
    """A name or value as the language writes it: bare wherever that reads back."""
    is_bare = _BARE_WORD.fullmatch(text) and not stray_character(text) and text.lower() not in _CONNECTIVES
    return text if is_bare else print_string(text)


def print_string(text: str) -> str:
    written = json.dumps(text, ensure_ascii=False)
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in written)


def read_number(text: str) -> float | None:
    """None unless the text is a finite number."""
    if not _NUMBER.fullmatch(text):
        return None
    number = float(text.replace("−", "-"))
    return number if math.isfinite(number) else None


def print_number(number: float) -> str:
    digits, _, exponent = repr(float(number) + 0.0).partition("e")
    return f"{digits}e{int(exponent)}" if exponent else digits.removesuffix(".0")


def read_date(text: str) -> float | None:
    """Days since 1970-01-01. A time of day, or a decimal part of the day, may follow the date."""
    match = _DATE.fullmatch(text)
    if not match:
        return None
    day, part, time = match.groups("")
    try:
        days = (datetime.fromisoformat(day + time) - _EPOCH) / _DAY
    except ValueError:
        return None
    days = float(_EXACT.add(Decimal(days), Decimal(part))) if part else days
    return days if days < LAST_DAY + 1 else None


def print_date(days: float) -> str:
    whole = math.floor(days)
    day = (_EPOCH + whole * _DAY).date().isoformat()
    if whole == days:
        return day
    minutes, seconds = divmod(round((days - whole) * 86_400), 60)
    timed = f"{day} {minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    if read_date(timed) == days:
        return f'"{timed}"'
    return day + f"{_EXACT.subtract(Decimal(repr(float(days))), whole):f}".removeprefix("0")
