"""How Python and JavaScript spell the same program. Each `{}` in a template takes a piece of code."""

import builtins
import keyword
import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kb.grammar.words import print_string

_LARGEST_EXACT = 2**53
_WIDTH = 110


@dataclass(frozen=True, eq=False)
class Language:
    """`sources` are the packages and files that hold the definitions which a program may need.

    `opening` is all that stands before the body of `decide`, and `closing` takes its result's two parts.
    """

    sources: tuple[tuple[str, str], ...]
    reserved: frozenset[str]
    words: Mapping[str, str]
    opening: str
    closing: str
    case: str
    indent: str
    gap: str
    comment: str
    end: str
    constant: str
    variable: str
    new: str
    choose: str
    among: str
    when: str
    function: str
    summary: str

    def text(self, text: str) -> str:
        raise NotImplementedError

    def key(self, text: str) -> str:
        return self.text(text)

    def integer(self, number: int) -> str:
        return str(number)

    def literal(self, value: object) -> str:
        """A number, a text, a truth value or None, or lists and mappings of them."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, Mapping):
            return (
                "{" + ", ".join(f"{self.key(key)}: {self.literal(own)}" for key, own in value.items()) + "}"
            )
        if isinstance(value, list | tuple):
            return f"[{', '.join(map(self.literal, value))}]"
        if value is None or isinstance(value, bool):
            return self.words[repr(value)]
        if isinstance(value, int):
            return self.integer(value)
        assert isinstance(value, float)
        if not math.isfinite(value):
            return f"-{self.words['inf']}" if value < 0 else self.words[repr(abs(value))]
        return repr(float(value) + 0.0).removesuffix(".0")

    def wrapped(self, items: Sequence[str], depth: int = 0, brackets: str = "[]") -> str:
        """The items between brackets, on one line if they are short and otherwise on as few as hold them."""
        if sum(len(item) + 2 for item in items) <= _WIDTH - 30:
            return brackets[0] + ", ".join(items) + brackets[1]
        margin, lines = self.indent * (depth + 1), [""]
        for item in items:
            if lines[-1] and (item[0] == "{" or len(f"{margin}{lines[-1]}{item},") > _WIDTH):
                lines.append("")
            lines[-1] += f"{item}, "
        body = "".join(f"{margin}{line.rstrip(' ')}\n" for line in lines)
        return f"{brackets[0]}\n{body}{self.indent * depth}{brackets[1]}"

    def table(self, name: str, value: object) -> str:
        """The statement that defines a constant of the whole file."""
        if isinstance(value, Mapping):
            pairs = [f"{self.key(key)}: {self.literal(own)}" for key, own in value.items()]
            return self.constant.format(name, self.wrapped(pairs, brackets="{}"))
        if isinstance(value, list | tuple):
            return self.constant.format(name, self.wrapped(list(map(self.literal, value))))
        return self.constant.format(name, self.literal(value))

    def commented(self, text: str) -> list[str]:
        """Rule text escapes every character that is not printable, so none of it can end the comment."""
        lines = textwrap.wrap(text, _WIDTH - 8, subsequent_indent="    ", break_on_hyphens=False)
        return [self.comment + line for line in lines]


class _Python(Language):
    def text(self, text: str) -> str:
        if text.isalnum():
            return f'"{text}"'
        escaped = ('\\"' if each == '"' else each if each == "'" else repr(each)[1:-1] for each in text)
        return f'"{"".join(escaped)}"'


class _JavaScript(Language):
    def text(self, text: str) -> str:
        return print_string(text)

    def key(self, text: str) -> str:
        # Unless it is in brackets, this key sets the object's prototype.
        return f"[{self.text(text)}]" if text == "__proto__" else self.text(text)

    def integer(self, number: int) -> str:
        return f"{number}n" if abs(number) > _LARGEST_EXACT else str(number)


_PYTHON_IMPORTS = ("math", "re", "unicodedata", "bisect_right", "date", "datetime", "time", "timedelta")
PYTHON = _Python(
    sources=(("kb.grammar.graph", "primitives.py"), ("kb.exchange.code", "cases.py")),
    reserved=frozenset([*keyword.kwlist, *dir(builtins), *_PYTHON_IMPORTS]),
    words={
        **{word: word for word in ("None", "True", "False", "and", "or", "==")},
        **{"not": "not ", "nan": "math.nan", "inf": "math.inf"},
        **{"sqrt": "math.sqrt", "ln": "math.log", "exp": "math.exp"},
    },
    opening='''"""Rules exported by kb. `decide(case)` runs them, and needs only the standard library.

Change the rule text and export again, rather than editing this file. Below, a class is its place in its
list, a rule is its place in RULES, and -1 is neither. A missing number is NaN, which fails every test.
"""

import math
import re
import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from typing import Any


def decide(case, scores=False):
    """Decides a dict from attribute to value. Raises CaseError if it cannot be read, or is refused."""''',
    closing="""\
    result = {{
{}
    }}
    if scores:
{}
    return result""",
    case="case",
    indent="    ",
    gap="\n\n\n",
    comment="# ",
    end="",
    constant="{} = {}",
    variable="{} = {}",
    new="",
    choose="{1} if {0} else {2}",
    among="{0} in {1}",
    when="if {}:\n        {}",
    function="def {name}({parameters}):\n{summary}{body}",
    summary='    """{}"""\n',
)

_JAVASCRIPT_WORDS = """\
arguments async await break case catch class const continue debugger default delete do else
enum eval export extends false finally for function if implements import in instanceof interface let new
null package private protected public return static super switch this throw true try typeof undefined var
void while with yield"""
JAVASCRIPT = _JavaScript(
    sources=(("kb.exchange.code", "runtime.mjs"),),
    reserved=frozenset(_JAVASCRIPT_WORDS.split()),
    words={
        **{"None": "null", "True": "true", "False": "false", "and": "&&", "or": "||", "==": "==="},
        **{"not": "!", "nan": "NaN", "inf": "Infinity"},
        **{name: f"Math.{name}" for name in ("abs", "floor", "sqrt", "exp")},
        **{"ln": "Math.log", "minimum": "Math.min", "maximum": "Math.max"},
        **{"at_least": "atLeast", "real_power": "realPower"},
        **{"precedes_or_is": "precedesOrIs", "follows_or_is": "followsOrIs"},
    },
    opening="""\
// Rules exported by kb. `decide(case)` runs them in a browser or in Node.js, and needs nothing else.
//
// Change the rule text and export again, rather than editing this file. Below, a class is its place in its
// list, a rule is its place in RULES, and -1 is neither. A missing number is NaN, which fails every test.

/** Decides an object from attribute to value. Throws CaseError if it cannot be read, or is refused. */
export function decide(input, { scores = false } = {}) {""",
    closing="""\
  const result = {{
{}
  }};
  if (scores) {{
{}
  }}
  return result;
}}""",
    case="input",
    indent="  ",
    gap="\n\n",
    comment="// ",
    end=";",
    constant="const {} = {};",
    variable="let {} = {};",
    new="new ",
    choose="{0} ? {1} : {2}",
    among="{1}.includes({0})",
    when="if ({}) {};",
    function="{summary}function {name}({parameters}) {{\n{body}\n}}",
    summary="/** {} */\n",
)
