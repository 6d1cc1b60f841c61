"""Finds the files that a pattern, a folder or a list of paths stands for."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path

from kb.grammar.messages import KbError
from kb.tables.options import Data

_NO_PART = re.compile(
    r"_SUCCESS|~\$.*|\.~lock\..*|.*(?:~|\.lock|\.lck|\.l(?:acc)?db|:Zone\.Identifier)"
    r"|desktop\.ini|(?:eh)?thumbs\.db|\.DS_Store|Icon\r|\$RECYCLE\.BIN|System Volume Information",
    re.IGNORECASE,
)
"""What Spark, office programs, editors and file managers leave beside a user's files."""


def find_parts(data: Data) -> list[Path]:
    """The files that make up the data, each once. The list is empty for a frame or a single plain path."""
    if isinstance(data, str | os.PathLike):
        return _expand(data)
    if isinstance(data, list | tuple) and all(isinstance(each, str | os.PathLike) for each in data):
        # A shell may have made the list from a pattern.
        names = [each for each in data if not _NO_PART.fullmatch(Path(each).name)] or data
        return list(dict.fromkeys(path for each in names for path in _expand(each) or [Path(each)]))
    return []


def _expand(name: str | os.PathLike[str]) -> list[Path]:
    path = Path(name).expanduser()
    if path.is_dir():
        found = _files_under(path)
    elif not path.exists() and re.search(r"[*?[]", str(path)):
        matches = map(Path, glob.iglob(str(path), recursive=True))
        found = _files_among(matches)
    else:
        return []
    if not found:
        raise KbError("no-files", f"{name} {'holds' if path.is_dir() else 'matches'} no files")
    return sorted(set(found), key=_reading_order)


def _files_under(folder: Path) -> list[Path]:
    """The files at any depth, but for names that start with `_` or a dot, such as Spark's own records."""
    return _files_among(each for each in folder.iterdir() if not each.name.startswith((".", "_")))


def _files_among(paths: Iterable[Path]) -> list[Path]:
    entries = [each for each in paths if not _NO_PART.fullmatch(each.name)]
    return [path for each in entries for path in (_files_under(each) if each.is_dir() else [each])]


def _reading_order(path: Path) -> tuple[str, Path]:
    """A sort key that puts `part-2` before `part-10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)), path
