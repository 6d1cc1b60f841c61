"""How an exported Python file reads a case and words its result, with the standard library alone.

It reads a value as `kb.tables.case` does, or raises. The file gets a copy of the definitions that it uses,
so each stands alone between two blank lines. `runtime.mjs` has the same ones in JavaScript.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from typing import Any

from kb.engine.outcomes.classes import CLASS_SEPARATOR
from kb.explain.results import LAST_MOMENT
from kb.grammar.graph.declared import AMBIGUOUS_PERCENT
from kb.grammar.times import DAY, FIRST_DAY
from kb.tables.cells.spelling import MISSING_NUMBERS, MISSING_WORDS, TRUTHS


class CaseError(ValueError):
    """A case that cannot be read, or that the declarations refuse."""


def cells_of(case: Mapping[Any, Any]) -> dict[str, Any]:
    if not hasattr(case, "keys"):
        raise CaseError(f"a case is a dict from attribute to value, not a `{type(case).__name__}`")
    return {str(key): value for key, value in dict(case).items()}


def flattened(case: Mapping[Any, Any], members: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """The case with `loan.rate` in place of a `rate` inside `loan`. `members` has each prefix's names."""
    cells, waiting = dict[str, Any](), list(cells_of(case).items())
    blanks: list[str] = []
    for key, value in waiting:
        if isinstance(value, Mapping) and fold(key) in members:
            waiting += [(f"{key}.{name}", inner) for name, inner in value.items()]
        elif value is None and fold(key) in members:
            blanks += members[fold(key)]
        elif key in cells:
            raise CaseError(f"the case gives `{key}` twice")
        else:
            cells[key] = value
    return cells | {name: None for name in blanks if KnownTexts(cells).find(name) is None}


def read(case: Mapping[Any, Any], attributes: Sequence[Any], unused: Sequence[str]) -> list[Any]:
    """The case's value for each attribute. A key may differ from its name in letter case and spaces."""
    cells = cells_of(case)
    names = [attribute["name"] for attribute in attributes]
    values, misnamed = [], []
    for attribute in attributes:
        name = attribute["name"]
        key = name if name in cells else KnownTexts(cells).find(name)
        if key is None or (key != name and key in names):
            for derived in attribute.get("feeds", ()):
                if KnownTexts(cells).find(derived) is not None:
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
    if KnownTexts(declared).find(key) is not None:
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
        raise CaseError(
            f"`{key}` in the case holds a `{type(value).__name__}`, but an attribute takes one value"
        )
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
    cells = cells_of(case)
    return cells.get(KnownTexts(cells).find(name) or name)


def read_category(text: str, attribute: Any, is_number: bool = False) -> str | None:
    """The category as the rules spell it, or None if it is missing, or else the text itself."""
    known, cell = names_in(attribute, "categories"), trim_text(text)
    if text in known or cell in known:
        return text if text in known else cell
    codes = names_in(attribute, "missing")
    if cell in MISSING_WORDS or cell in codes:
        return None
    category = known.find(cell)
    # The text `250.10` may be another code than `250.1`, and beside that one `250.0` another than `250`.
    has_fraction = "." in (number_key(cell) or "")
    if is_number or not is_decimal(cell) or not (has_fraction or True in known.by(is_decimal)):
        category = category or find_number(cell, known)
    # Unless the rules list every category, `N` need not be the same as `F`.
    if len(cell) > 2 or cell.lower() == "no" or attribute.get("unlisted") != "text":
        category = category or find_truth(cell, known)
    # Beside words, `1.10` is more likely a version than the number 1.1.
    is_version = has_fraction and None in codes.by(number_key)
    is_code = codes.find(cell) or (not is_version and find_number(cell, codes))
    if category or is_code:
        return category
    return zero_padded(cell, attribute) if is_number else cell


def zero_padded(number: str, attribute: Any) -> str:
    """A typed number with the zeros that it lost, so that 750 lies between `00700` and `00799`."""
    if not attribute.get("digits") or not (parts := re.fullmatch(r"([0-9]+)(?:\.([0-9]+))?", number)):
        return number
    whole, fraction = parts.groups("")
    codes = {f"{whole.zfill(before)}.{fraction.ljust(after, '0')}" for before, after in attribute["digits"]}
    if len(codes) > 1:
        raise CaseError(f"`{attribute['name']}` in the case: {number} may be several codes; give it as text")
    return codes.pop().removesuffix(".")


class KnownTexts:
    """Known texts, which are found at once however many they are."""

    def __init__(self, known: Iterable[str]) -> None:
        self.known = set(known)
        self.groups: dict[object, dict[object, list[str]]] = {}

    def __contains__(self, text: object) -> bool:
        return text in self.known

    def by(self, key: Callable[[str], object]) -> dict[object, list[str]]:
        """The texts for each value of the function. They are grouped on first use."""
        if key not in self.groups:
            groups: dict[object, list[str]] = {}
            for each in self.known:
                groups.setdefault(key(each), []).append(each)
            self.groups[key] = groups
        return self.groups[key]

    def find(self, text: str) -> str | None:
        """The text itself, or else the only known one that differs from it just in letter case and spaces."""
        if text in self.known:
            return text
        alike = self.by(fold).get(fold(text), [])
        if len(alike) > 1:
            alike = [each for each in alike if squeeze(each) == squeeze(text)]
        return alike[0] if len(alike) == 1 else None


def names_in(attribute: Any, part: str) -> KnownTexts:
    """One of the attribute's lists, which becomes `KnownTexts` on first use."""
    if not isinstance(names := attribute.get(part, ()), KnownTexts):
        names = attribute[part] = KnownTexts(names)
    return names


def find_number(cell: str, known: KnownTexts) -> str | None:
    """Finds `1` from `1.0`, and `02134` from `2134`."""
    number = number_key(cell)
    if number is None or re.match(r"0[0-9]", cell):
        return None
    alike = known.by(number_key).get(number, [])
    return alike[0] if len(alike) == 1 else None


def number_key(text: str) -> str | None:
    """A decimal number in its shortest spelling."""
    parts = re.fullmatch(r"([-+]?)([0-9]+)(?:(?:\.|,(?![0-9]{3}$))([0-9]+))?", text)
    if not parts or len(text) >= 100:
        return None
    digits = f"{parts[2].lstrip('0')}.{parts[3] or ''}".rstrip("0").rstrip(".")
    return "-" + digits if digits and parts[1] == "-" else digits


def is_decimal(text: str) -> bool:
    return ("." in text or "," in text) and number_key(text) is not None


def find_truth(cell: str, known: KnownTexts) -> str | None:
    """Finds `yes` from `true` or `1`, where all the categories are such words."""
    if None in (groups := known.by(truth_of)):
        return None
    alike = groups.get(truth_of(re.sub(r"^([01])(,00?|\.0+)$", r"\1", cell)), [])
    return alike[0] if len(alike) == 1 else None


def truth_of(word: str) -> bool | None:
    return TRUTHS.get(word.lower())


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


def dated(days: float) -> date | None:
    """A date, or a datetime if the result has a time of day."""
    if not FIRST_DAY <= days <= LAST_MOMENT:
        return None
    moment = datetime(1970, 1, 1) + timedelta(seconds=round(days * DAY))
    return moment.date() if moment.time() == time() else moment


def joined(classes: Sequence[str], offers: Sequence[Sequence[Any]], single: Any) -> Any:
    """The classes of an `all` stage, from each rule's class and whether the rule lists it."""
    return CLASS_SEPARATOR.join(classes[index] for index, applies in offers if applies) or single


def scored(labels: Sequence[Any], scores: Sequence[float]) -> dict[Any, float]:
    """Each class's score, or nothing where no stage weighed the case."""
    return {own: score + 0.0 for own, score in zip(labels, scores, strict=True) if not math.isnan(score)}
