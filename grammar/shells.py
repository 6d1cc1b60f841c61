"""Spells the commands that kb suggests, so that they can be pasted into this system's shell."""

import os
import re
import shlex
import sys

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
