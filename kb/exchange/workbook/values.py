"""Works out what was typed into a cell that Excel made a number, a date, a time or a truth value."""

import re
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta

from kb.exchange.workbook.cells import BadCell, SheetCell
from kb.exchange.workbook.layout import folded, from_cell, is_quoted
from kb.grammar.model import Attribute
from kb.grammar.times import DAY, read_time
from kb.grammar.words import print_number, print_string, read_number
from kb.wording import all_shown

_RETYPE = 'type it again in double quotes, as in "007" or "1-2"'
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905


def spelled(cell: SheetCell) -> str:
    """A cell as rule text would spell it. Numbers have Excel's 15 digits, which drops binary noise."""
    match cell.value:
        case str(text):
            return text
        case bool(truth):
            return str(truth).lower()
        case datetime() as moment:
            moment = (moment + timedelta(seconds=0.5)).replace(microsecond=0)
            return f"{moment.date()} {_clock(moment.time())}".removesuffix(" 00:00")
        case time() as clock:
            return _clock(clock)
        case timedelta() as span:
            minutes, seconds = divmod(round(span.total_seconds()), 60)
            return f"{minutes // 60:02}:{minutes % 60:02}" + f":{seconds:02}" * bool(seconds)
        case date() as day:
            return day.isoformat()
        case number:
            shown = number * 100 if is_percentage(cell) else number
            return print_number(float(f"{shown:.15g}")) + "%" * is_percentage(cell)


def _clock(clock: time) -> str:
    return clock.isoformat("seconds" if clock.second else "minutes")


def is_percentage(cell: SheetCell) -> bool:
    return "%" in re.sub(r'"[^"]*"|\\.', "", cell.format)


def _is_moment(cell: SheetCell) -> bool:
    return isinstance(cell.value, date | time | timedelta)


def wording(cell: SheetCell) -> str:
    """The cell of a label, a name or a reason."""
    if _is_moment(cell):
        raise BadCell(cell, f"Excel has made this the date or time {spelled(cell)}", _RETYPE)
    return from_cell(spelled(cell))


def listed(text: str, names: Sequence[str]) -> str | None:
    """The name that was meant by this text, if it is plain which."""
    if text in names:
        return text
    key = folded(text)
    alike = [name for name in names if folded(name) == key]
    return alike[0] if len(alike) == 1 else None


def category(cell: SheetCell, names: Sequence[str]) -> str:
    """The one of `names` that a cell stands for, or else its text, for the parser to judge."""
    text = spelled(cell)
    if isinstance(cell.value, str):
        return from_cell(text) if is_quoted(text) else listed(text, names) or text
    meant = [name for name in names if _would_become(name.strip(), cell)]
    if len(meant) > 1:
        raise BadCell(cell, f"Excel has stored {text}, which could be any of {all_shown(meant)}", _RETYPE)
    if not meant and (not names or _is_moment(cell)):
        raise BadCell(cell, f"Excel has stored {text}, and the text that was typed is lost", _RETYPE)
    return meant[0] if meant else text


def _would_become(name: str, cell: SheetCell) -> bool:
    """Whether Excel could store this name, when it is typed, as the cell's value."""
    value, text = cell.value, spelled(cell)
    if name.lower() == text or isinstance(value, bool):
        return name.lower() == text
    if isinstance(value, date):
        pieces = re.split(r"[-/. ]", name.lower())
        numbers = [
            int(each) if each.isdecimal() else _MONTHS.index(each[:3]) + 1 if each[:3] in _MONTHS else -1
            for each in pieces
        ]
        years = (value.year, value.year % 100)
        forms = [[value.month, value.day], *([value.month, value.day, year] for year in years)]
        forms += [[value.month, year] for year in years if value.day == 1]
        return sorted(numbers) in map(sorted, forms)
    if isinstance(value, time | timedelta):
        one, other = read_time(name), read_time(text)
        return ":" in name and one is not None and other is not None and round((one - other) * DAY) == 0
    number = read_number(name.removesuffix("%").strip())
    scale = 100 if name.endswith("%") else 1
    return number is not None and f"{number / scale:.15g}" == f"{value:.15g}"


def value_of(cell: SheetCell, attribute: Attribute) -> str:
    """The value of an attribute that a whole cell stands for."""
    if attribute.kind == "category":
        return category(cell, attribute.categories)
    text = spelled(cell)
    if isinstance(cell.value, str):
        return from_cell(text)
    if attribute.kind != "number":
        return text
    if _is_moment(cell):
        fix = "for a range, write `>= 1 and <= 2`; for a number, give the cell the format General"
        raise BadCell(cell, f"Excel has made this the date or time {text}, but a number is needed", fix)
    number = read_number(text.removesuffix("%")) or 0
    if is_percentage(cell) and not attribute.percent:
        message = f"{text} could mean {number:g} or {number / 100:g}, since the column is not `in %`"
        raise BadCell(cell, message, "give the cell the format Text, and type the number that is meant")
    if attribute.percent and not is_percentage(cell) and 0 < number < 1:
        message = f"{text} could mean {text}% or {number * 100:g}%"
        raise BadCell(cell, message, "type it with its % sign")
    return text


def number_in(cell: SheetCell, is_share: bool = False) -> str:
    """The rule text for a cell of points, of a confidence or of an amount."""
    text = (
        value_of(cell, Attribute("", "number")) if not (is_share and is_percentage(cell)) else spelled(cell)
    )
    percentage = read_number(text[:-1].strip()) if is_share and text.endswith("%") else None
    if percentage is not None:
        return f"{percentage / 100:.15g}"
    return text if read_number(text) is not None else print_string(text)
