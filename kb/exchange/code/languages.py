"""How Python and JavaScript spell the same program. Each `{}` in a template takes a piece of code."""

import builtins
import keyword
import math
from collections.abc import Mapping
from dataclasses import dataclass

from kb.grammar.words import print_string

_LARGEST_EXACT = 2**53


@dataclass(frozen=True)
class Language:
    """`sources` are the files in `kb.exchange` that hold the definitions which a program may need.

    `opening` is all that stands before the body of `decide`, and `closing` takes its result's two parts.
    """

    sources: tuple[str, ...]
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
            return "-" * (value < 0) + self.words[repr(abs(value))]
        return repr(float(value) + 0.0).removesuffix(".0")


class _Python(Language):
    def text(self, text: str) -> str:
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


PYTHON = _Python(
    sources=("operations.py", "code/cases.py"),
    reserved=frozenset(
        [*keyword.kwlist, *dir(builtins), "math", "re", "unicodedata", "date", "datetime", "time"]
    ),
    words={
        **{word: word for word in ("None", "True", "False", "and", "or", "==")},
        **{"not": "not ", "nan": "math.nan", "inf": "math.inf"},
    },
    opening='''"""Rules exported by kb. `decide(case)` runs them, and needs only the standard library.

Change the rule text and export again, rather than editing this file. Below, a class is its place in its
list, a rule is its place in RULES, and -1 is neither. A missing number is NaN, which fails every test.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import date, datetime, time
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
)

_JAVASCRIPT_WORDS = """\
arguments async await break case catch class const continue debugger default delete do else
enum eval export extends false finally for function if implements import in instanceof interface let new
null package private protected public return static super switch this throw true try typeof undefined var
void while with yield"""
JAVASCRIPT = _JavaScript(
    sources=("code/runtime.mjs",),
    reserved=frozenset(_JAVASCRIPT_WORDS.split()),
    words={
        **{"None": "null", "True": "true", "False": "false", "and": "&&", "or": "||", "==": "==="},
        **{"not": "!", "nan": "NaN", "inf": "Infinity"},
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
)
