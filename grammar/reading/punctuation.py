"""Hints for mistakes of punctuation: commas in numbers, quotes, brackets and stray characters."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable

from kb.grammar.reading.failure import Failure
from kb.grammar.reading.mistakes import Mistake, shortened
from kb.grammar.reading.tokens import QUOTES, Token
from kb.grammar.words import print_string, read_number, stray_character

_NUMBER_WITH_COMMAS = re.compile(r"[-+−]?\d[\d.]*+(?:[,，]\d[\d.]*+)++")
_UNQUOTED_RUN = re.compile(r"[^\s,()]*")
_SINGLE_QUOTED = re.compile(r"['‘’`«]([^'‘’`»\n]*)['‘’`»]")
_STAND_INS = {"&": "and", "|": "or", "!": "not", "[": "(", "]": ")", "{": "(", "}": ")", ";": ",", "；": ","}


def comma_in_number(code: str, offset: int) -> Mistake | None:
    """The mistake, if a number with a decimal or thousands comma starts at the offset."""
    match = _NUMBER_WITH_COMMAS.match(code, offset)
    if not match:
        return None
    typed = shortened(match[0].replace("，", ","))
    readings = [typed.replace(".", "").replace(",", ".")] if re.fullmatch(r"[^,]*,\d+", typed) else []
    readings += [typed.replace(",", "")] if re.fullmatch(r"[^,.]*(,\d{3})+(\.\d*)?", typed) else []
    fix = " or ".join(f"`{reading}`" for reading in readings) or "a space after each comma of a list"
    message = f"`{typed}` has a comma, but numbers take a decimal point and no separators"
    return Mistake("syntax", offset, message, f"write {fix}")


def _decimal_comma(failure: Failure) -> Mistake | None:
    nearby = failure.tokens[max(failure.index - 3, 0) : failure.index]
    return next(filter(None, (comma_in_number(failure.code, token.start) for token in nearby)), None)


def _stray(failure: Failure) -> Mistake | None:
    token, code = failure.token, failure.code
    if token.type != "STRAY":
        return None
    character = stray_character(token.text) or token.text
    if character in QUOTES:
        return failure.mistake("this quote is never closed", 'end the text with `"` on the same line')
    if quoted := _SINGLE_QUOTED.match(code, token.start):
        return failure.mistake("text takes double quotes", f"write {shortened(print_string(quoted[1]))}")
    if not character.isprintable():
        return failure.mistake(f"there is an invisible character here, U+{ord(character):04X}", "delete it")
    if not failure.index:
        return failure.mistake(f"no statement starts with `{character}`", "a comment starts with `#`")
    if character in ";；。" and not code[token.end :].strip():
        return failure.mistake(f"a statement ends without `{character}`", "delete it")
    if _STAND_INS.get(character) in failure.expected and not (failure.touches_word and character in "&|!"):
        return failure.mistake(f"`{character}` has no meaning here", f"write `{_STAND_INS[character]}`")
    if character in "+-−–" and not failure.touches_word and re.match(r"\s*\d", code[token.start + 1 :]):
        return failure.mistake("this sign is not part of a number", "write it as in `+4.2` or `-1`")
    return _unquoted(failure, character, failure.previous if failure.touches_word else token)


def _symbol_in_word(failure: Failure) -> Mistake | None:
    token = failure.token
    if len(_run_from(failure.code, token)) <= token.end - token.start:
        return None
    if token.type == "OPERATOR" and "WORD" in failure.expected and not failure.expected & {"rank", "because"}:
        return _unquoted(failure, token.text, token)
    return _unquoted(failure, ":", failure.previous) if token.key == ":" and failure.touches_word else None


def _unquoted(failure: Failure, character: str, start: Token) -> Mistake:
    run = shortened(_run_from(failure.code, start))
    fix = f"write {print_string(run)}"
    plain = unicodedata.normalize("NFKC", run)
    if read_number(plain) is not None:
        fix = f"for the number, write `{plain}`"
    elif plain.endswith("%") and (number := read_number(plain[:-1])) is not None:
        fix += f"; for a number, write `{number / 100:g}` or `{number:g}`"
    elif read_number(plain.strip("$€£¥")) is not None:
        fix += f"; for a number, write `{plain.strip('$€£¥')}`"
    elif re.fullmatch(r"\d+/\d+/\d+", plain):
        fix += "; for a date, write year-month-day, as in `2024-03-01`"
    return failure.mistake(f"a name or value with `{character}` in it needs double quotes", fix, start)


def _run_from(code: str, token: Token) -> str:
    match = _UNQUOTED_RUN.match(code, token.start)
    return match[0].removesuffix(":") if match else ""


def _unbalanced(failure: Failure) -> Mistake | None:
    opened = []
    for token in failure.tokens:
        if token.key == "(":
            opened.append(token)
        elif token.key == ")" and opened:
            opened.pop()
        elif token.key == ")" and token is failure.token:
            return failure.mistake("this `)` closes nothing", "delete it, or add its `(`")
    if opened and failure.expected & {")", "TUPLE"} and failure.tokens[-2].type != "STRAY":
        return failure.mistake("this `(` is never closed", "add its `)`", opened[-1])
    return None


PUNCTUATION_HINTS: tuple[Callable[[Failure], Mistake | None], ...] = (
    _decimal_comma,
    _stray,
    _symbol_in_word,
    _unbalanced,
)
