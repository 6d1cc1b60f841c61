"""Turns a text file into UTF-8."""

import codecs
import re
import shutil
from pathlib import Path

from kb.grammar.messages import KbError, Note, option
from kb.tables.formats.survey import Survey, survey_file
from kb.wording import shown

READ_FORMATS = "CSV, TSV, Parquet, xlsx, JSON and ARFF"

_LIKELY = [
    "utf_8",
    "utf_16",
    "utf_16_le",
    "utf_16_be",
    "utf_32",
    "cp1252",
    "cp1251",
    "gb18030",
    "cp932",
]
_MOST_MESS = 0.5
"""The detector's own limit, 0.2, suits prose. It refuses tables of digits with a few short Russian words."""


def as_utf8(label: str, path: Path, encoding: str | None, spare: Path) -> tuple[Survey, list[Note]]:
    """Surveys the file if it is UTF-8, else a UTF-8 copy at `spare`. A detected encoding gets a note."""
    survey = survey_file(path)
    with path.open("rb") as file:
        # UTF-16 without a byte order mark can be valid UTF-8, but it has zero bytes.
        is_utf8 = survey.is_utf8 and b"\0" not in file.read(256)
    name = encoding or ("utf-8" if is_utf8 else _detect(label, path))
    try:
        if codecs.lookup(name).name in ("utf-8", "utf-8-sig"):
            return survey, []
        with (
            path.open(encoding=name, newline="") as text,
            spare.open("w", encoding="utf-8", newline="") as copy,
        ):
            shutil.copyfileobj(text, copy)
    except LookupError:
        raise KbError(
            "bad-option",
            option("encoding") + f": there is no encoding `{name}`; try utf-8, cp1252, gbk or utf-16",
        ) from None
    except UnicodeError:
        raise encoding_error(label, path, name) from None
    return survey_file(spare), [] if encoding else [_detection_note(Path(label).name, spare, name)]


def encoding_error(label: str, path: Path, name: str) -> KbError:
    with path.open(encoding=name, errors="replace") as text:
        try:
            line = next((f", line {number}" for number, each in enumerate(text, 1) if "\ufffd" in each), "")
        except UnicodeError:
            line = ""
    return KbError(
        "wrong-encoding",
        f"{label}{line}: the text is not {name}; name its encoding with " + option("encoding"),
    )


def _detect(label: str, path: Path) -> str:
    import charset_normalizer

    match = charset_normalizer.from_path(path, cp_isolation=_LIKELY, threshold=_MOST_MESS).best()
    if match is None:
        refusal = f"{label} is not a table that kb reads: {READ_FORMATS}"
        raise KbError("not-a-table", f"{refusal} (see " + option("encoding") + ")")
    # These encodings all give the same text, so the note names the most familiar.
    return codecs.lookup(min(match.could_be_from_charset, key=_LIKELY.index)).name


def _detection_note(label: str, copy: Path, name: str) -> Note:
    """Shows the first cell that is not ASCII, so that a wrong guess is plain to see."""
    with copy.open(encoding="utf-8") as lines:
        line = next((each for each in lines if not each.isascii()), "")
    cells = [cell for cell in re.split('[,;|"\t\n]', line) if not cell.isascii()]
    read = f"{label} is not UTF-8; read it as {name}" + (f", which gives {shown(cells[0])}" if cells else "")
    return Note("encoding-detected", f"{read} (" + option("encoding") + " if that is wrong).")
