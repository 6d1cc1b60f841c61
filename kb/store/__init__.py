"""Every version of every knowledge base, in one SQLite file, and what each may be called there."""

import getpass
import os
import re
from pathlib import Path

from kb.grammar.messages import KbError, option

DEFAULT_PATH = "kb.db"
PATH_VARIABLE = "KB_DB"
AUTHOR_VARIABLE = "KB_AUTHOR"
APPROVED, NEWEST = "approved", "newest"
"""The words that may follow `@` in place of a version's number."""

_RESERVED = re.compile(r"[@/\\\x00-\x1f\x7f-\x9f\ud800-\udfff]|^-|\.(?=rules$)", re.IGNORECASE)
_NOT_IN_FILE_NAMES = re.compile(r'[<>:"|?*%]')


def check_name(name: str | None) -> str:
    if not name:
        raise KbError("no-name", "these rules have no name yet. Give one with " + option("name") + ".")
    if _RESERVED.search(name):
        fault = f"`{name}` cannot be a name, since it would read as a version, a file or an option. "
        raise KbError("bad-name", fault + "Try " + option("name", _RESERVED.sub("_", name)))
    return name


def default_author() -> str:
    """The name in KB_AUTHOR, or else the login name. Nothing verifies either."""
    try:
        return os.environ.get(AUTHOR_VARIABLE, "").strip() or getpass.getuser()
    except (ImportError, KeyError, OSError):  # A container's user may have no name.
        return "unknown"


def name_from_path(path: str | os.PathLike[str]) -> str:
    """The file's stem: `penguins` for data/penguins.csv.gz."""
    if path == "-":
        return "stdin"
    return _RESERVED.sub("_", Path(Path(path).name.removesuffix(".gz")).stem)


def as_file_name(name: str) -> str:
    """A name with the characters that Windows refuses in a file's name escaped: `risk%3Aeu` for `risk:eu`."""
    return _NOT_IN_FILE_NAMES.sub(lambda found: f"%{ord(found[0]):02X}", name)
