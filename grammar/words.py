"""How names and numbers are spelled, in both directions."""

import json
import math
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

LabelType = Literal["text", "number", "boolean"]

# `\w` leaves out marks, and listing them is slow. So a word runs up to ASCII punctuation, a space or a symbol
# of the language, and `stray_character` then looks at any other script.
_LETTER = r"""[^\x00-\-/:-@\[-^`{-\x7f\s±×÷≥≤≠→−“”„‘’，、：（）＝＞＜！？＂＃＋－]"""
BARE_WORD = rf"(?:[-+−](?=\.?\d))?{_LETTER}++(?:(?:-++|(?<=[\d.][eE])\+(?=\d)){_LETTER}++)*+"

TYPE_KEYWORDS = ("number", "date", "time", "text")
"""The types that an `attribute` line can give."""
TYPE_NAMES = {
    **dict.fromkeys(("numeric", "integer", "int", "float", "real"), "number"),
    **dict.fromkeys(("string", "category", "categorical", "nominal"), "text"),
    **dict.fromkeys(("boolean", "bool", "logical"), "yes, no"),
    **dict.fromkeys(("datetime", "timestamp"), "date"),
}
"""What other languages call the types. As an attribute's only category, one must be quoted."""

OTHERS = "..."
"""Ends a list of categories that allows others."""

_BARE_WORD = re.compile(BARE_WORD)
_NUMBER = re.compile(r"[-+−]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?")
_RESERVED = frozenset({"and", "or", "not", "then", OTHERS})
_INVISIBLE = "\0\u200b\ufeff"
_NARROW = {wide: wide - 0xFEE0 for wide in range(0xFF01, 0xFF5F)}


def trim(text: str) -> str:
    return text.strip().strip(_INVISIBLE).strip()


def narrow(text: str) -> str:
    """Replaces full-width letters, digits and signs with ASCII ones."""
    return text if text.isascii() else text.translate(_NARROW)


def normalised(text: str) -> str:
    """The text with one spelling for each accented or full-width character."""
    return unicodedata.normalize("NFC", narrow(text))


def squeeze(text: str) -> str:
    """A key that is equal for texts that differ only in spaces."""
    return text if text.isascii() and text.isalnum() else "".join(normalised(trim(text)).split())


def fold(text: str) -> str:
    """A key that is equal for texts that differ only in case or spaces."""
    return squeeze(text).casefold()


def text_between(low: str | None, high: str | None) -> str | None:
    """A likely text strictly between two folded ones, if there is any. None stands for no limit.

    After a code such as `00799` comes `00800`, unless that is too far.
    """
    start = low or ""
    lowest = ["0" * len(high)] if high and not low else []
    choices = (next_code(start), *lowest, f"{start}0", f"{start}!")
    return next((each for each in choices if start < each and (high is None or each < high)), None)


def next_code(text: str) -> str:
    """The text with one added to the number at its end, if it has one."""
    digits = text[len(text.rstrip("0123456789")) :][-9:]
    return f"{text.removesuffix(digits)}{int(digits) + 1:0{len(digits)}}" if digits else text


def stray_character(word: str) -> str | None:
    """The first character that no bare word may hold."""
    strays = (c for c in word if not c.isascii() and c != "−" and unicodedata.category(c)[0] not in "LMN")
    return next(strays, None)


@lru_cache(maxsize=2**16)
def quote(text: str) -> str:
    """A name or value as the language writes it: bare wherever that reads back."""
    is_bare = _BARE_WORD.fullmatch(text) and not stray_character(text) and text.lower() not in _RESERVED
    return text if is_bare else print_string(text)


def print_string(text: str) -> str:
    if text.isalnum():
        return f'"{text}"'
    written = json.dumps(text, ensure_ascii=False)
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in written)


def bare_label_type(classes: Sequence[str]) -> LabelType:
    """What these classes are if none is quoted. A code such as `007` is text."""
    distinct = {each.lower() for each in classes}
    if distinct <= {"true", "false"} and len(distinct) == len(classes):
        return "boolean"
    numbers = {read_number(each) for each in classes if not re.match(r"0\d", each)} - {None}
    return "number" if len(numbers) == len(classes) else "text"


def read_number(text: str) -> float | None:
    """None unless the text is a finite number."""
    if not _NUMBER.fullmatch(text):
        return None
    number = float(text.replace("−", "-"))
    return number if math.isfinite(number) else None


def print_number(number: float) -> str:
    digits, _, exponent = repr(float(number) + 0.0).partition("e")
    return f"{digits}e{int(exponent)}" if exponent else digits.removesuffix(".0")


def listed(names: Sequence[str], limit: int = 12, last: str = ", ") -> str:
    """`a, b, c and 20 more`. If all the names are shown, `last` goes before the last one."""
    if len(names) > limit:
        return f"{', '.join(names[:limit])} and {len(names) - limit:,} more"
    return last.join([", ".join(names[:-1]), names[-1]]) if len(names) > 1 else "".join(names)
