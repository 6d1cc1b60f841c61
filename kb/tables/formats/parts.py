"""Finds the files that a pattern, a folder or a list of paths stands for."""

from __future__ import annotations

import glob
import os
import re
from pathlib import Path

from kb.grammar.messages import KbError
from kb.tables.options import Data


def find_parts(data: Data) -> list[Path]:
    """Each file once. There are none if the data is one table, in memory or by its plain name."""
    if isinstance(data, str | os.PathLike):
        return _expand(data)
    if isinstance(data, list | tuple) and all(isinstance(each, str | os.PathLike) for each in data):
        return list(dict.fromkeys(path for each in data for path in _expand(each) or [Path(each)]))
    return []


def _expand(name: str | os.PathLike[str]) -> list[Path]:
    path = Path(name).expanduser()
    if path.is_dir():
        found = _files_under(path)
    elif not path.exists() and re.search(r"[*?[]", str(path)):
        matches = map(Path, glob.iglob(str(path), recursive=True))
        found = [each for match in matches for each in (_files_under(match) if match.is_dir() else [match])]
    else:
        return []
    if not found:
        raise KbError("TODO", f"{name} {'holds' if path.is_dir() else 'matches'} no files")
    return sorted({each for each in found if each.name != "_SUCCESS"}, key=_reading_order)


def _files_under(folder: Path) -> list[Path]:
    """Spark and its kin keep their own records under names that start with `_` or a dot."""
    entries = [each for each in folder.iterdir() if not each.name.startswith((".", "_"))]
    return [path for each in entries for path in (_files_under(each) if each.is_dir() else [each])]


def _reading_order(path: Path) -> tuple[str, Path]:
    """`part-2` comes before `part-10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)), path
