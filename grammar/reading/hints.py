"""Turns an unexpected token into the mistake that a person most likely made."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

from kb.grammar.reading.mistakes import Mistake, closest, shortened
from kb.grammar.reading.tokens import Token
from kb.grammar.words import print_string, stray_character

_RULE_FORM = "LABEL: if CONDITION then CLASS"
_FORMS = {
    "kb": "kb 1",
    "target": "target NAME: A, B, C",
    "attribute": "attribute NAME: number` or `attribute NAME: a, b, c",
    "define": "define NAME = CONDITION",
    "term": "term ATTRIBUTE is WORD: 1 -> 0, 5 -> 1",
    "concept": "concept ATTRIBUTE is WORD: lowest",
    "similarity": "similarity gaussian: a 1.5, c",
    "distance": "distance connection 0.2: a 5.9, c",
    "scale": "scale ATTRIBUTE WORD: cuts 30, 55` or `scale ATTRIBUTE WORD: GROUP = (a, b)",
    "reduct": "reduct METHOD: a, b at WORD",
    "reference": "reference a, b:",
    "decide": "decide by POLICY as NAME",
    "choose": "choose CLASS if chance >= 0.3",
    "otherwise": "otherwise CLASS",
}
_BORROWED = {"&": "and", "|": "or", "!": "not", "else": "otherwise", "when": "if", "default": "otherwise"}
_CLASSES = {"WORD": "a name or value", "OPERATOR": "a comparison such as `>` or `=`", "TUPLE": "`(...)`"}
_NUMBER_WITH_COMMAS = re.compile(r"[-+−]?\d[\d.]*+(?:[,，]\d[\d.]*+)++")
_UNQUOTED_RUN = re.compile(r"[^\s,()]*")
_SINGLE_QUOTED = re.compile(r"['‘’`]([^'‘’`\n]*)['‘’`]")


@dataclass(frozen=True)
class _Failure:
    code: str
    tokens: list[Token]
    index: int
    expected: set[str]

    @property
    def token(self) -> Token:
        return self.tokens[self.index]

    @property
    def previous(self) -> Token:
        return self.tokens[max(self.index - 1, 0)]

    def written(self, token: Token) -> str:
        return shortened(self.code[token.start : token.end])

    def mistake(self, message: str, fix: str, at: Token | None = None) -> Mistake:
        return Mistake("syntax", (at or self.token).start, message, fix)


def explain_unexpected(code: str, tokens: list[Token], index: int, expected: set[str]) -> Mistake:
    """`expected` holds keywords, symbols, and the names WORD, OPERATOR, TUPLE and $END."""
    failure = _Failure(code, tokens, index, expected)
    return next(filter(None, (hint(failure) for hint in _HINTS)), None) or _general(failure)


def comma_in_number(code: str, offset: int) -> Mistake | None:
    """The mistake, if a number with a decimal or thousands comma starts at the offset."""
    match = _NUMBER_WITH_COMMAS.match(code, offset)
    if not match:
        return None
    typed = shortened(match[0].replace("，", ","))
    readings = [typed.replace(".", "").replace(",", ".")] if re.fullmatch(r"[^,]*,\d+", typed) else []
    readings += [typed.replace(",", "")] if re.fullmatch(r"[^,.]*(,\d{3})+(\.\d*)?", typed) else []
    fix = " or ".join(f"`{reading}`" for reading in readings) or "a space after each comma of a list"
    return Mistake(
        "syntax", offset, f"`{typed}` has a comma; numbers take a decimal point only", f"write {fix}"
    )


def _decimal_comma(failure: _Failure) -> Mistake | None:
    nearby = failure.tokens[max(failure.index - 3, 0) : failure.index]
    return next(filter(None, (comma_in_number(failure.code, token.start) for token in nearby)), None)


def _unknown_statement(failure: _Failure) -> Mistake | None:
    first = failure.tokens[0]
    if failure.index > 1 or first.type not in ("WORD", "AND", "OR", "THEN") or first.key in _FORMS:
        return None
    meant = _BORROWED.get(first.key) or closest(first.text, [*_FORMS, "if", "always", "keep"])
    fix = f"did you mean `{meant}`?" if meant else f"write a rule as `{_RULE_FORM}`, and a comment after `#`"
    if failure.token.key in ("if", "always") and failure.index and not meant:
        fix = f"put a colon after the label: `{failure.written(first)}:`"
    return failure.mistake(f"no statement starts with `{failure.written(first)}`", fix, first)


def _stray(failure: _Failure) -> Mistake | None:
    token, code = failure.token, failure.code
    if token.type != "STRAY":
        return None
    character = stray_character(token.text) or token.text
    if character in '"“„”＂':
        return failure.mistake("this quote is never closed", 'end the text with `"` on the same line')
    if quoted := _SINGLE_QUOTED.match(code, token.start):
        return failure.mistake("text takes double quotes", f"write {shortened(print_string(quoted[1]))}")
    if not character.isprintable():
        return failure.mistake(f"there is an invisible character here, U+{ord(character):04X}", "delete it")
    touches = failure.previous.type == "WORD" and failure.previous.end == token.start
    if _BORROWED.get(character) in failure.expected and not touches:
        return failure.mistake(f"`{character}` has no meaning here", f"write `{_BORROWED[character]}`")
    if not failure.index:
        return failure.mistake(f"no statement starts with `{character}`", "a comment starts with `#`")
    if character in "+-−–" and re.match(r"\s*\d", code[token.start + 1 : token.start + 9]):
        return failure.mistake("this sign is not part of a number", "write it as in `+4.2` or `-1`")
    if character == ";" and not code[token.end :].strip():
        return failure.mistake("a statement needs no `;`", "delete it")
    start = failure.previous if touches else token
    run = _run_from(code, start)
    fix = f"write {shortened(print_string(run))}"
    if re.fullmatch(r"[$€£¥]?[-+]?[\d.]+[%$€£]?", run):
        fix += ", or the number alone"
    return failure.mistake(f"a name or value with `{character}` in it needs double quotes", fix, start)


def _run_from(code: str, token: Token) -> str:
    match = _UNQUOTED_RUN.match(code, token.start)
    return match[0].removesuffix(":") if match else ""


def _operator_in_value(failure: _Failure) -> Mistake | None:
    run = _run_from(failure.code, failure.token)
    if failure.token.type != "OPERATOR" or "WORD" not in failure.expected or run == failure.token.text:
        return None
    message = f"a name or value with `{failure.token.text}` in it needs double quotes"
    return failure.mistake(message, f"write {shortened(print_string(run))}")


def _unbalanced(failure: _Failure) -> Mistake | None:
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


def _missing_before_connective(failure: _Failure) -> Mistake | None:
    previous = failure.previous
    if previous.type != "WORD" or previous.key not in ("and", "or", "then") or failure.token.type == "$END":
        return None
    fix = f'add the test or value; if `{previous.text}` is itself a name, write "{previous.text}"'
    return failure.mistake(f"something is missing before `{previous.text}`", fix, previous)


def _type_as_category(failure: _Failure) -> Mistake | None:
    kind = next((token for token in failure.tokens[: failure.index] if token.type == "KIND"), None)
    if kind is None or failure.previous.key != "," or closest(failure.token.text, ["higher", "lower"]):
        return None
    fix = f'if it is the first category, write "{kind.text}"'
    return failure.mistake(
        f"only `higher is better` or `lower is better` may follow `{kind.text}`", fix, kind
    )


def _chained_comparison(failure: _Failure) -> Mistake | None:
    if failure.token.type != "OPERATOR" or failure.index < 3 or "±" not in failure.expected:
        return None
    return failure.mistake("comparisons cannot be chained", "write `x between 1 and 2`, or `x > 1 and x < 2`")


def _misspelled_keyword(failure: _Failure) -> Mistake | None:
    keywords = sorted(key for key in failure.expected if key.isalpha() and key.islower())
    borrowed = _BORROWED.get(failure.token.key)
    meant = borrowed if borrowed in keywords else closest(failure.token.key, keywords)
    if not meant or failure.token.type != "WORD":
        return None
    return failure.mistake(
        f"`{failure.written(failure.token)}` does not belong here", f"did you mean `{meant}`?"
    )


def _general(failure: _Failure) -> Mistake:
    token, previous = failure.token, failure.previous
    found = "the end of the line" if token.type == "$END" else f"`{failure.written(token)}`"
    fix = f"the form is `{_FORMS.get(failure.tokens[0].key, _RULE_FORM)}`"
    if token.type == "$END" and previous.key in ("and", "or", "then"):
        fix = f"to go on in the next line, start that line with `{previous.key}`"
    elif token.type == previous.type == "WORD" and token.key and previous.key:
        fix += f'; a name or value with spaces needs quotes: "{shortened(_phrase(failure))}"'
    return failure.mistake(f"expected {_describe(failure.expected)}, but found {found}", fix)


def _phrase(failure: _Failure) -> str:
    """The run of bare words around the unexpected one."""
    tokens, first, last = failure.tokens, failure.index, failure.index
    while first and tokens[first - 1].type == "WORD" and tokens[first - 1].key:
        first -= 1
    keywords = failure.expected | {"and", "or", "then", "confidence", "because", ""}
    while tokens[last + 1].type == "WORD" and tokens[last + 1].key not in keywords:
        last += 1
    return " ".join(token.text for token in tokens[first : last + 1])


def _describe(expected: set[str]) -> str:
    if "WORD" in expected and "rank" in expected:
        return "a condition"
    if "WORD" in expected and "if" in expected:
        return "a statement"
    if "WORD" in expected and "$END" not in expected:
        return _CLASSES["WORD"]
    names = [_CLASSES[name] for name in ("OPERATOR", "TUPLE") if name in expected]
    names += [f"`{key}`" for key in sorted(expected - {*_CLASSES, "$END"})]
    names += ["the end of the line"] * ("$END" in expected)
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


_HINTS: tuple[Callable[[_Failure], Mistake | None], ...] = (
    _decimal_comma,
    _stray,
    _unknown_statement,
    _operator_in_value,
    _unbalanced,
    _missing_before_connective,
    _type_as_category,
    _chained_comparison,
    _misspelled_keyword,
)
