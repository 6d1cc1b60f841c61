"""The definitions that an exported program may call. It gets a copy of those that it needs."""

import re
from functools import cache
from importlib.resources import files

from kb.exchange import operations
from kb.exchange.code import cases
from kb.exchange.code.languages import Language
from kb.exchange.code.layout import table

_DEFINED = re.compile(r"^(?:export )?(?:def|class|function|const) (\w+)", re.MULTILINE)
_USED = re.compile(r"(?<![.\w])(?:[a-z]\w*(?=\()|(?<=finite\()\w+|[A-Z]\w+)")
"""Calls, the function that `finite` is given, classes and constants."""
_CONSTANTS = {name: value for name, value in (vars(operations) | vars(cases)).items() if name.isupper()}
"""What the definitions import from the rest of kb."""


def library_names(language: Language) -> set[str]:
    return {*_definitions(language.sources), *_CONSTANTS}


def library(language: Language, called: set[str]) -> list[str]:
    """The text of these definitions and of all that they use, with their constants first."""
    definitions = _definitions(language.sources)
    needed, waiting = set(), list(called)
    while waiting:
        if (name := waiting.pop()) not in needed:
            needed.add(name)
            waiting += _USED.findall(definitions.get(name, ""))
    constants = [
        table(language, name, sorted(value) if isinstance(value, frozenset) else value)
        for name, value in _CONSTANTS.items()
        if name in needed
    ]
    return ["\n".join(constants), *(text for name, text in definitions.items() if name in needed)]


@cache
def _definitions(sources: tuple[str, ...]) -> dict[str, str]:
    texts = (files("kb.exchange").joinpath(source).read_text("utf-8") for source in sources)
    blocks = (block.strip("\n") for text in texts for block in text.split("\n\n\n"))
    return {found[1]: block for block in blocks if (found := _DEFINED.search(block))}
