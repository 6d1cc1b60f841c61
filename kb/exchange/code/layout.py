"""Lays out long lists and comments within the width of a page."""

import textwrap
from collections.abc import Mapping, Sequence

from kb.exchange.code.languages import Language

WIDTH = 110


def wrapped(language: Language, items: Sequence[str], depth: int = 0, brackets: str = "[]") -> str:
    """The items between brackets, on one line if they are short and otherwise on as few as hold them."""
    if sum(len(item) + 2 for item in items) <= WIDTH - 30:
        return brackets[0] + ", ".join(items) + brackets[1]
    margin, lines = language.indent * (depth + 1), [""]
    for item in items:
        if lines[-1] and (item[0] == "{" or len(f"{margin}{lines[-1]}{item},") > WIDTH):
            lines.append("")
        lines[-1] += f"{item}, "
    body = "".join(f"{margin}{line.rstrip(' ')}\n" for line in lines)
    return f"{brackets[0]}\n{body}{language.indent * depth}{brackets[1]}"


def table(language: Language, name: str, value: object) -> str:
    """The statement that defines a constant of the whole file."""
    if isinstance(value, Mapping):
        pairs = [f"{language.key(key)}: {language.literal(own)}" for key, own in value.items()]
        return language.constant.format(name, wrapped(language, pairs, brackets="{}"))
    if isinstance(value, list | tuple):
        return language.constant.format(name, wrapped(language, list(map(language.literal, value))))
    return language.constant.format(name, language.literal(value))


def comment(language: Language, text: str) -> list[str]:
    """Rule text escapes every character that is not printable, so none of it can end the comment."""
    lines = textwrap.wrap(text, WIDTH - 8, subsequent_indent="    ", break_on_hyphens=False)
    return [language.comment + line for line in lines]
