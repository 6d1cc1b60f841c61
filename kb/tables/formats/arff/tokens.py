"""Splits a line of an ARFF file into its values, as Weka does."""

import re

OPEN, CLOSE, UNKNOWN = "\0{", "\0}", "\0?"
"""The tokens for `{`, `}` and `?`, which differ from those characters in quotes."""

_BARE = {"{": OPEN, "}": CLOSE, "?": UNKNOWN}
_SPECIAL = re.compile(r"""['"%{}]|,\s*,""")
_WORD = re.compile(r"[^\0- ,]+")
_TOKEN = re.compile(
    r"""(?P<comment>%.*)|(?P<quoted>'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")|(?P<unclosed>['"])"""
    r"|(?P<empty>,(?=\s*,))|[{}]|[^\0- ,{}%]+"
)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|[0-3][0-7]{2}|.)")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}


class Malformed(Exception):
    """A fault in one line. The reader adds the place."""


def split_line(line: str) -> list[str]:
    """The tokens before any comment. Commas, tabs and spaces part them, and `,,` holds an unknown value."""
    if not _SPECIAL.search(line):
        words: list[str] = _WORD.findall(line)
        return [_BARE.get(word, word) for word in words] if "?" in line else words
    tokens = []
    for found in _TOKEN.finditer(line):
        match found.lastgroup:
            case "quoted":
                tokens.append(_ESCAPE.sub(_unescaped, found[0][1:-1]))
            case "unclosed":
                raise Malformed(
                    f"a quote ({found[0]}) is not closed; one inside a value is written \\{found[0]}"
                )
            case "empty":
                tokens.append(UNKNOWN)
            case None:
                tokens.append(_BARE.get(found[0], found[0]))
    return tokens


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    if len(code) == 1:
        return _CONTROLS.get(code, code)
    return chr(int(code[1:], 16) if code[0] == "u" else int(code, 8))
