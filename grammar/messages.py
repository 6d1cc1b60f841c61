"""Notes and errors as data. Each has a code, and one wording that serves Python and the command line.

Where a message names an option, `option` gives a `Phrase` that holds both spellings:

    KbError("target-ignored", f"{shown(name)} is the target, so " + option("ignore") + " cannot leave it out")

The error's text says `ignore=`, and its `command_line` says `--ignore`.
"""

from __future__ import annotations

import os
import re
import shlex
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

_BARE_ON_WINDOWS = re.compile(r"--?[\w-]*|(?![@-])[\w@+=:./-]+")
"""PowerShell gives a leading `@` a meaning, and splits `-a.b` in two."""
_READ_BY_POWERSHELL = re.compile(r'[$`"“”„]')
"""What PowerShell reads even within double quotes."""


def command_text(*words: object) -> str:
    """The words of a command, each in quotes if it needs them."""
    return " ".join(map(_for_windows if sys.platform == "win32" else shlex.quote, map(str, words)))


def _for_windows(word: str) -> str:
    """Double quotes serve both cmd and PowerShell, but for the few words that no one spelling suits."""
    if _BARE_ON_WINDOWS.fullmatch(word):
        return word
    is_in_cmd = "PROMPT" in os.environ
    if not is_in_cmd and _READ_BY_POWERSHELL.search(word):
        return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", word) + "'"
    quoted = re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""')
    if is_in_cmd:
        quoted = re.sub(r"(?<=%)(\w+)%", r'\1"%"', quoted)  # cmd expands %NAME% even within quotes.
    return f'"{quoted}"'


_FLAGS = {"costs": "cost", "settings": "set", "start": "from", "output": "o"}
"""The options whose flag is not simply their keyword."""
_FLAGS_FOR_FALSE = {"day_first": "--month-first"}
_READ_OPTIONS = frozenset(
    "encoding delimiter skip_lines header sheet missing decimal day_first as_category".split()  # noqa: SIM905
)


@dataclass(frozen=True, slots=True)
class Phrase:
    """Words that differ between the two interfaces. Join phrases and strings with `+`."""

    python: str
    command_line: str

    def __add__(self, other: Text) -> Phrase:
        after = phrase(other)
        return Phrase(self.python + after.python, self.command_line + after.command_line)

    def __radd__(self, other: str) -> Phrase:
        return phrase(other) + self

    def __format__(self, _: str) -> str:
        raise TypeError("an f-string would lose one of a phrase's wordings; join it with +")


Text = str | Phrase


class Note(str):
    """Something that a user should know about a result. The string itself is worded for Python."""

    code: str
    command_line: str

    def __new__(cls, code: str, text: Text) -> Note:
        wordings = phrase(text)
        note = super().__new__(cls, wordings.python)
        note.code, note.command_line = code, wordings.command_line
        return note

    def __reduce__(self) -> tuple[Any, ...]:
        return Note, (self.code, phrase(self))

    def about(self, subject: object) -> Note:
        """The same note, opened by the name of the file or table that it concerns."""
        return Note(self.code, f"{subject}: " + phrase(self))


class KbError(Exception):
    """Bad input. The message names the place and the cause, and `code` names the kind of fault."""

    def __init__(self, code: str, text: Text) -> None:
        wordings = phrase(text)
        super().__init__(wordings.python)
        self.code, self.command_line = code, wordings.command_line

    def __reduce__(self) -> tuple[Any, ...]:
        # Subclasses take other arguments, so a copy is made without calling them.
        return type(self).__new__, (type(self), *self.args), vars(self)


def phrase(text: Text | KbError) -> Phrase:
    """Both wordings of a text, a note or an error, for use inside another message."""
    if isinstance(text, Phrase):
        return text
    return Phrase(str(text), text.command_line if isinstance(text, Note | KbError) else text)


def command_hint(text: str) -> Phrase:
    """Words about a flag, which only the command line shows."""
    return Phrase("", text)


def option(keyword: str, value: object = ...) -> Phrase:
    """An option as each interface spells it, by its Python keyword and with a value if one is given."""
    python = f"{keyword}={'' if value is ... else repr(value)}"
    if keyword in _READ_OPTIONS:
        python = f"ReadOptions({python}{'...' if value is ... else ''})"
    return Phrase(f"`{python}`", " ".join(_arguments(keyword, value)))


def _arguments(keyword: str, value: object) -> Iterator[str]:
    name = _FLAGS.get(keyword, keyword).replace("_", "-")
    flag = f"-{name}" if len(name) == 1 else f"--{name}"
    if value is ... or value is True:
        yield flag
    elif value is False:
        yield _FLAGS_FOR_FALSE.get(keyword, f"--no-{name}")
    else:
        if isinstance(value, Mapping):
            value = [
                f"{key}={each:g}" if type(each) is float else f"{key}={each}" for key, each in value.items()
            ]
        for each in value if isinstance(value, list | tuple) else [value]:
            yield command_text(flag, each)
