"""How an exported Python file reads a case and words its result, with the standard library alone.

It reads a value as `kb.tables.case` does, or raises. The file gets a copy of the definitions that it uses,
so each stands alone between two blank lines. `runtime.mjs` has the same ones in JavaScript.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from datetime import date, datetime, time
from typing import Any

from kb.engine.outcomes.classes import CLASS_SEPARATOR
from kb.grammar.graph.declared import AMBIGUOUS_PERCENT
from kb.grammar.times import DAY
from kb.tables.cells.spelling import MISSING_NUMBERS, MISSING_WORDS, TRUTHS


class CaseError(ValueError):
    """A case that cannot be read, or that the declarations refuse."""


def read(case: Mapping[Any, Any], attributes: Sequence[Any], unused: Sequence[str]) -> list[Any]:
    """The case's value for each attribute. A key may differ from its name in letter case and spaces."""
    if not hasattr(case, "keys"):
        raise CaseError(f"a case is a dict from attribute to value, not a `{type(case).__name__}`")
    cells = {str(key): value for key, value in dict(case).items()}
    names = [attribute["name"] for attribute in attributes]
    values, misnamed = [], []
    for attribute in attributes:
        name = attribute["name"]
        key = name if name in cells else find_name(name, list(cells))
        if key is None or (key != name and key in names):
            for derived in attribute.get("feeds", ()):
                if find_name(derived, list(cells)) is not None:
                    raise CaseError(f"`{derived}` is worked out by the rules, so give `{name}` in its place")
            misnamed += [
                (misnaming(own, cells[own], attribute, [*names, *unused]), own, name) for own in cells
            ]
            key = None
        values.append(read_value(None if key is None else cells[key], attribute))
    likeness, key, name = max(misnamed, default=(-1, "", ""))
    if likeness >= 0:
        raise CaseError(
            f"the rules have no attribute `{key}`; did you mean `{name}`? "
            f"If `{name}` is really missing, give it an empty value."
        )
    return values


def misnaming(key: str, value: object, absent: Any, declared: Sequence[str]) -> float:
    """How like an absent attribute's name a key is, or -1 if the key cannot be meant for it."""
    text = cell_text(value, key)
    if find_name(key, declared) is not None:
        return -1
    short, long = sorted((fold(key), fold(absent["name"])), key=len)
    likeness = 2 * sum((Counter(short) & Counter(long)).values()) / max(len(short + long), 1)
    is_alike = likeness >= 0.6 or (len(short) >= 3 and short in long)
    suits = absent["kind"] == "category" and read_category(text, absent) in absent["categories"]
    identifier = (
        r"(.*[\W_])?(?i:id|uu?id|guid|key|ref|reference|row|index|tag|name)|.*[a-z]I[dD]|(?i:id)[\W_].*"
    )
    return likeness if likeness >= 0.8 or ((is_alike or suits) and not re.fullmatch(identifier, key)) else -1


def read_value(value: object, attribute: Any) -> str | float | None:
    """A category or None, or else a number or NaN. Dates and times are counted in days."""
    name, kind, codes = attribute["name"], attribute["kind"], attribute.get("missing", ())
    text = cell_text(value, name)
    if kind == "category":
        category = read_category(text, attribute, not isinstance(value, str | bytes))
        is_dropped = attribute.get("unlisted") == "missing" and category not in attribute["categories"]
        return None if is_dropped else category
    text = trim_text(text)
    if text in MISSING_NUMBERS or text in codes:
        return math.nan
    is_percent = attribute.get("unit") == "%"
    if kind == "number":
        number = read_number(re.sub(r"(?<=[0-9.]) *%$", "", text) if is_percent else text)
    else:
        number = read_date(text) if kind == "date" else read_time(text, 0)
    if number is None:
        wanted = {"number": "a plain number", "date": "a date such as 2024-03-01", "time": "a time of day"}
        raise CaseError(f"`{name}` in the case: `{text}` is not {wanted[kind]}")
    if number in codes:
        return math.nan
    return AMBIGUOUS_PERCENT if is_percent and 0 < number <= 1 and not text.endswith("%") else number


def cell_text(value: object, key: str) -> str:
    """A value as a file would spell it."""
    if isinstance(value, str | bytes):
        return value if isinstance(value, str) else value.decode(errors="backslashreplace")
    if isinstance(value, Collection) and getattr(value, "ndim", 1) > 0:
        raise CaseError(f"`{key}` in the case holds a `{type(value).__name__}`, but a case is flat")
    if isinstance(value, float) and not math.isnan(value):
        return str(int(value)) if value.is_integer() and abs(value) <= 2**53 else repr(float(value))
    text = str(value)
    if value is None or text in ("nan", "<NA>", "NaT"):
        return ""
    if isinstance(value, datetime) and value.time() == time() and value.tzinfo is None:
        return value.date().isoformat()
    return text.lower() if text in ("True", "False") else text


def read_number(text: str) -> float | None:
    if text.lower() in ("true", "false"):
        return float(text.lower() == "true")
    plain = r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|inf(inity)?)"
    return float(text) if re.fullmatch(plain, text, re.IGNORECASE | re.ASCII) else None


def read_date(text: str) -> float | None:
    parts = re.fullmatch(r"(\d{4})-(\d\d?)-(\d\d?)(?:[T ](.+))?", text, re.ASCII)
    try:
        days = parts and (date(*map(int, parts.groups()[:3])) - date(1970, 1, 1)).days
    except ValueError:
        return None
    return None if parts is None or days is None else read_time(parts[4] or "0:00", days)


def read_time(text: str, days: int) -> float | None:
    """The time that the clock showed, to the whole second."""
    clock = r"(\d\d?):([0-5]\d)(?::([0-5]\d)(?:\.\d+)?)? ?(?:Z|UTC|[-+][01]\d(?::?[0-5]\d)?)?"
    if not (parts := re.fullmatch(clock, text, re.ASCII)):
        return None
    seconds = int(parts[1]) * 3600 + int(parts[2]) * 60 + int(parts[3] or 0)
    return (days * DAY + seconds) / DAY if seconds <= DAY else None


def utcoffset(case: Mapping[Any, Any], name: str) -> float:
    """How many seconds the clock of a value that `read` took is ahead of UTC, or NaN if it names no zone."""
    text = trim_text(cell_text(cell_of(case, name), name))
    if not (zone := re.search(r":[\d.]+ ?(?:Z|UTC|([-+])(\d\d):?(\d\d)?)$", text)):
        return math.nan
    return (int(zone[2] or 0) * 60 + int(zone[3] or 0)) * (-60 if zone[1] == "-" else 60)


def onezone(case: Mapping[Any, Any], names: Sequence[str]) -> None:
    zones = [utcoffset(case, name) for name in names]
    if len({zone for zone in zones if not math.isnan(zone)}) > 1:
        raise CaseError("the case has times of day in different zones, which cannot be compared")


def cell_of(case: Mapping[Any, Any], name: str) -> Any:
    cells = {str(key): value for key, value in dict(case).items()}
    return cells.get(find_name(name, list(cells)) or name)


def read_category(text: str, attribute: Any, is_number: bool = False) -> str | None:
    """The category as the rules spell it, or None if it is missing, or else the text itself."""
    known, codes, cell = attribute["categories"], attribute.get("missing", ()), trim_text(text)
    if text in known or cell in known:
        return text if text in known else cell
    if cell in MISSING_WORDS or cell in codes:
        return None
    category = find_name(cell, known)
    # The text `250.10` may be another code than `250.1`, and beside that one `250.0` another than `250`.
    has_fraction = "." in (number_key(cell) or "")
    if is_number or not is_decimal(cell) or not (has_fraction or any(map(is_decimal, known))):
        category = category or find_number(cell, known)
    # Unless the rules list every category, `N` need not be the same as `F`.
    if len(cell) > 2 or cell.lower() == "no" or attribute.get("unlisted") != "text":
        category = category or find_truth(cell, known)
    # Beside words, `1.10` is more likely a version than the number 1.1.
    is_version = has_fraction and any(number_key(each) is None for each in codes)
    is_code = find_name(cell, codes) or (not is_version and find_number(cell, codes))
    return category or (None if is_code else cell)


def find_name(text: str, known: Sequence[str]) -> str | None:
    """The text itself, or else the only known one that differs from it just in letter case and spaces."""
    if text in known:
        return text
    key = fold(text)
    alike = [each for each in known if fold(each) == key]
    if len(alike) > 1:
        alike = [each for each in alike if squeeze(each) == squeeze(text)]
    return alike[0] if len(alike) == 1 else None


def find_number(cell: str, known: Sequence[str]) -> str | None:
    """Finds `1` from `1.0`, and `02134` from `2134`."""
    number = number_key(cell)
    if number is None or re.match(r"0[0-9]", cell):
        return None
    keys = [number_key(each) for each in known]
    return known[keys.index(number)] if keys.count(number) == 1 else None


def number_key(text: str) -> str | None:
    """A decimal number in its shortest spelling."""
    parts = re.fullmatch(r"([-+]?)([0-9]+)(?:(?:\.|,(?![0-9]{3}$))([0-9]+))?", text)
    if not parts or len(text) >= 100:
        return None
    digits = f"{parts[2].lstrip('0')}.{parts[3] or ''}".rstrip("0").rstrip(".")
    return "-" + digits if digits and parts[1] == "-" else digits


def is_decimal(text: str) -> bool:
    return ("." in text or "," in text) and number_key(text) is not None


def find_truth(cell: str, known: Sequence[str]) -> str | None:
    """Finds `yes` from `true` or `1`, where all the categories are such words."""
    truth = TRUTHS.get(re.sub(r"^([01])(,00?|\.0+)$", r"\1", cell).lower())
    truths = [TRUTHS.get(each.lower()) for each in known]
    return known[truths.index(truth)] if None not in truths and truths.count(truth) == 1 else None


def trim_text(text: str) -> str:
    return text.strip().strip("\0\u200b\ufeff").strip()


def normalised(text: str) -> str:
    narrow = re.sub("[\uff01-\uff5e]", lambda wide: chr(ord(wide[0]) - 0xFEE0), text)
    return unicodedata.normalize("NFC", narrow)


def caseless(text: str) -> str:
    return normalised(text).casefold()


def squeeze(text: str) -> str:
    return "".join(normalised(trim_text(text)).split())


def fold(text: str) -> str:
    return squeeze(text).casefold()


def refuse(case: Mapping[Any, Any], name: str, fault: str, shows_value: bool) -> None:
    value = f"is `{cell_of(case, name)}`, " if shows_value else ""
    raise CaseError(f"the case is refused: `{name}` {value}{fault}")


def label(index: float, labels: Sequence[Any]) -> Any:
    return labels[int(index)] if index >= 0 else None


def figure(number: float) -> float | None:
    return None if math.isnan(number) else number + 0.0


def joined(classes: Sequence[str], offers: Sequence[Sequence[Any]], single: Any) -> Any:
    """The classes of an `all` stage, from each rule's class and whether the rule lists it."""
    return CLASS_SEPARATOR.join(classes[index] for index, applies in offers if applies) or single


def scored(labels: Sequence[Any], scores: Sequence[float]) -> dict[Any, float]:
    """Each class's score, or nothing where no stage weighed the case."""
    return {own: score + 0.0 for own, score in zip(labels, scores, strict=True) if not math.isnan(score)}
