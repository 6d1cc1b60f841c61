"""What a knowledge base may be called in a store."""

import os
import re
from pathlib import Path

from kb.grammar.messages import KbError, option

_RESERVED = re.compile(r"[@/\\\x00-\x1f\x7f-\x9f\ud800-\udfff]|^-|\.(?=rules$)", re.IGNORECASE)


def check_name(name: str | None) -> str:
    if not name:
        raise KbError("no-name", "these rules have no name yet. Give one with " + option("name") + ".")
    if _RESERVED.search(name):
        fault = f"`{name}` cannot be a name, since it would read as a version, a file or an option. "
        raise KbError("bad-name", fault + "Try " + option("name", _RESERVED.sub("_", name)))
    return name


def name_from_path(path: str | os.PathLike[str]) -> str:
    """The file's stem: `penguins` for data/penguins.csv.gz."""
    if path == "-":
        return "stdin"
    return _RESERVED.sub("_", Path(Path(path).name.removesuffix(".gz")).stem)
