"""Turns an unexpected token into the mistake that a person most likely made."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

from kb.grammar.expressions import DURATIONS, FUNCTIONS, PARTS
from kb.grammar.syntax.mistakes import Mistake, closest, shortened
from kb.grammar.syntax.tokens import QUOTES, Token
from kb.grammar.words import TYPE_KEYWORDS, print_string, read_number, stray_character

FORMS = {
    "kb": "kb 3",
    "target": "target NAME: A, B, C",
    "attribute": "attribute NAME: number` or `attribute NAME: a, b, c",
    "cost": "cost of missing CLASS: 5",
    "let": "let NAME = weight / height ^ 2",
    "example": 'example "title": a = 1, b = yes gives TARGET = CLASS',
    "odds": "odds of CLASS are 50 at 600 points and double every 20 points",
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
_RULE_FORM = "LABEL: if CONDITION then CLASS"
_BORROWED = {
    "else": "otherwise",
    "default": "otherwise",
    "when": "if",
    "elif": "if",
    "->": "then",
    "to": "and",
}
_OTHER_FUNCTIONS = {
    "if": "write `if x > 1 then 2 else 3`",
    "sum": "write `a + b + c`",
    "log": "write `ln(x)`, or `ln(x) / ln(10)` for base 10",
    **dict.fromkeys(("pow", "power"), "write `x ^ 2`"),
    **dict.fromkeys(("today", "now"), "pass the day as an attribute, so that a decision can be repeated"),
    **dict.fromkeys(
        ("datedif", "yearfrac", "days", "years"), "write `years from A to B` or `days from A to B`"
    ),
    **{part: f"write `{part} of T`" for part in PARTS},
    "edate": "write `T + 3 months`",
}
_UNITS = {unit + ending for unit in DURATIONS for ending in ("", "s")}
_CLASSES = {"WORD": "a name or value", "OPERATOR": "a comparison", "TUPLE": "`(...)`"}
_NUMBER_WITH_COMMAS = re.compile(r"[-+−]?\d[\d.]*+(?:[,，]\d[\d.]*+)++")
_UNQUOTED_RUN = re.compile(r"[^\s,()]*")
_SINGLE_QUOTED = re.compile(r"['‘’`«]([^'‘’`»\n]*)['‘’`»]")
_END = r"[-+]?\d+(?:\.\d+)?(?:e[-+]?\d+)?|\d{4}-\d\d-\d\d"
_INTERVAL = re.compile(
    rf'("[^"]*+"|(?<![\w.-])[\w.-]++)\s*+(?:(not )?\s*+in\b|==?)?\s*+'
    rf"([(\[\]])\s*({_END})\s*(?:[,;]|\.\.)\s*({_END})\s*([)\[\]])"
)
_STAND_INS = {"&": "and", "|": "or", "!": "not", "[": "(", "]": ")", "{": "(", "}": ")", ";": ",", "；": ","}


@dataclass(frozen=True)
class Failure:
    """Where parsing stopped. `expected` holds keywords, symbols, and WORD, OPERATOR, TUPLE and $END."""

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

    @property
    def touches_word(self) -> bool:
        return self.previous.type == "WORD" and self.previous.end == self.token.start

    def written(self, token: Token) -> str:
        return shortened(self.code[token.start : token.end])

    def mistake(self, message: str, fix: str, at: Token | None = None) -> Mistake:
        return Mistake("syntax", (at or self.token).start, message, fix)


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
    if token.type == "SHARE":
        return _unquoted(failure, "%", token)
    if token.type != "STRAY" and token.key not in (";", "%", "+", "-", "*", "/", "^"):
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
    if character in "[]" and failure.tokens[0].key != "attribute" and (interval := _interval(failure)):
        return interval
    if _STAND_INS.get(character) in failure.expected and not (failure.touches_word and character in "&|!"):
        return failure.mistake(f"`{character}` has no meaning here", f"write `{_STAND_INS[character]}`")
    if character in "+-−–" and not failure.touches_word and re.match(r"\s*\d", code[token.start + 1 :]):
        return failure.mistake("this sign is not part of a number", "write it as in `+4.2` or `-1`")
    return _unquoted(failure, character, failure.previous if failure.touches_word else token)


def _interval(failure: Failure) -> Mistake | None:
    """`x in (1, 5]` or `x in [1..5)`, as mathematics and DMN write a range."""
    for match in _INTERVAL.finditer(failure.code):
        if match.start() <= failure.token.start < match.end():
            name, negated, opening, low, high, closing = match.groups()
            above, below = ">=" if opening == "[" else ">", "<=" if closing == "]" else "<"
            tests = f"{name} {above} {low} and {name} {below} {high}"
            fix = f"write `{f'not ({tests})' if negated else tests}`"
            if (opening, closing) == ("[", "]") and ".." not in match[0]:
                fix += (
                    f" for the range, or `{name} {negated or ''}in ({low}, {high})` for just these two values"
                )
            return failure.mistake("a range is written as two comparisons", fix)
    return None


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


def explain_unexpected(code: str, tokens: list[Token], index: int, expected: set[str]) -> Mistake:
    """The mistake named by the first hint that fits, or else a list of what was expected."""
    failure = Failure(code, tokens, index, expected)
    return next(filter(None, (hint(failure) for hint in _HINTS)), None) or _general(failure)


def _unknown_statement(failure: Failure) -> Mistake | None:
    first, token = failure.tokens[0], failure.token
    if failure.index > 1 or first.type != "WORD" or first.key in FORMS:
        return None
    meant = _BORROWED.get(first.key) or closest(first.text, [*FORMS, "if", "always", "keep"])
    if token.type == "OPERATOR" or not meant:
        fix = f"write a rule as `{_RULE_FORM}`, and a comment after `#`"
    else:
        fix = f"did you mean `{meant}`?"
    if token.key in ("if", "always") and not meant:
        fix = f"put a colon after the label: `{failure.written(first).removesuffix('.')}:`"
    elif token.key == "," and not meant:
        fix = "this looks like a table, but a rule file is wanted here"
    return failure.mistake(f"no statement starts with `{failure.written(first)}`", fix, first)


def _unknown_function(failure: Failure) -> Mistake | None:
    name = failure.previous
    if (
        failure.token.key != "("
        or name.type not in ("WORD", "IF")
        or not failure.touches_word
        or "*" not in failure.expected
    ):
        return None
    meant = closest(name.key, FUNCTIONS)
    general = f"write `{meant}`" if meant else f"the functions are {', '.join(FUNCTIONS)}"
    fix = _OTHER_FUNCTIONS.get(name.key, general)
    return failure.mistake(f"there is no function `{failure.written(name)}`", fix, name)


def _missing_before_connective(failure: Failure) -> Mistake | None:
    previous, before = failure.previous, failure.tokens[max(failure.index - 2, 0)]
    if before.type == "SIGN" and failure.tokens[max(failure.index - 3, 0)].type == "OPERATOR":
        return _unquoted(failure, before.text, before)
    is_taken_for_name = previous.type == "WORD" and previous.key in ("and", "or", "then")
    if not is_taken_for_name or failure.token.type == "$END" or failure.tokens[0].key == "otherwise":
        return None
    fix = f'add the test or value; if `{previous.text}` is itself a name, write "{previous.text}"'
    return failure.mistake(f"something is missing before `{previous.text}`", fix, previous)


def _type_as_category(failure: Failure) -> Mistake | None:
    kind = next((token for token in failure.tokens[: failure.index] if token.type == "KIND"), None)
    if kind is None or failure.previous.key != "," or closest(failure.token.text, ["higher", "lower"]):
        return None
    message = f"only `higher is better`, `lower is better` or a clause after `;` may follow `{kind.text}`"
    return failure.mistake(message, f'if it is the first category, write "{kind.text}"', kind)


def _misplaced_comparison(failure: Failure) -> Mistake | None:
    if failure.token.type != "OPERATOR":
        return None
    if failure.tokens[0].key == "let" and "*" in failure.expected:
        return failure.mistake(
            "a `let` gives a value, not a test", "to name a condition, start the line with `define`"
        )
    if "because" in failure.expected:
        return failure.mistake("a rule ends with a class, not a test", "write the class alone: `then CLASS`")
    if "±" in failure.expected or "rank" in failure.expected:
        fix = "name the attribute in each test, as in `x > 1 and x < 2`, or write `1 < x < 2`"
        return failure.mistake(f"`{failure.token.text}` has no attribute before it", fix)
    return None


def _inner_if(failure: Failure) -> Mistake | None:
    before = failure.tokens[: failure.index]
    if failure.previous.key == "if" and failure.previous.type == "WORD":
        fix = "write it as in `2 * (if x > 1 then 2 else 3)`"
        return failure.mistake("here an `if … then … else` needs brackets", fix, failure.previous)
    if "else" in failure.expected and failure.token.key in ("", ")", ",", ";", "because", "otherwise"):
        opening = next(each for each in reversed(before) if each.type == "IF_VALUE")
        return failure.mistake("this `if` has no `else`", "write it as `if x > 1 then 2 else 3`", opening)
    return None


def _inline_else(failure: Failure) -> Mistake | None:
    token = next(
        (each for each in (failure.previous, failure.token) if each.key in ("else", "otherwise")), None
    )
    if token is None or token is failure.tokens[0] or token.type == "ELSE":
        return None
    return failure.mistake(
        f"a rule has no `{token.text}`", "write `otherwise CLASS` on a line of its own", token
    )


def _keep_after_label(failure: Failure) -> Mistake | None:
    if failure.token.key != "keep" or failure.previous.key != ":":
        return None
    fix = f"start the line with `keep {failure.written(failure.tokens[0])}:`"
    return failure.mistake("`keep` goes before the label", fix)


def _not_between(failure: Failure) -> Mistake | None:
    if (failure.previous.key, failure.token.key) != ("not", "between"):
        return None
    return failure.mistake(
        "`not` goes before the attribute here", "write `not x between 1 and 2`", failure.previous
    )


def _misspelled_keyword(failure: Failure) -> Mistake | None:
    token = failure.token
    keywords = sorted(key for key in failure.expected if key.isalpha() and key.islower())
    meant = _BORROWED[token.key] if _BORROWED.get(token.key) in keywords else closest(token.key, keywords)
    if not meant or not token.key:
        return None
    return failure.mistake(f"`{failure.written(token)}` does not belong here", f"did you mean `{meant}`?")


def _general(failure: Failure) -> Mistake:
    token, previous = failure.token, failure.previous
    found = "the end of the line" if token.type == "$END" else f"`{failure.written(token)}`"
    fix = f"the form is `{FORMS.get(failure.tokens[0].key, _RULE_FORM)}`"
    if token.type == "$END" and previous.key in ("and", "or"):
        fix = f"to go on in the next line, start that line with `{previous.key}`"
    elif token.type == previous.type == "WORD" and token.key and previous.key:
        has_then = any(each.key == "then" for each in failure.tokens[failure.index :])
        if "±" in failure.expected and has_then and read_number(previous.text) is not None:
            fix = "write the number without a unit or spaces, and join tests with `and` or `or`"
        elif (has_then or "then" not in failure.expected) and token.key not in TYPE_KEYWORDS:
            fix = f'if this is one name or text, put it in quotes: "{shortened(_phrase(failure))}"'
    return failure.mistake(f"expected {_describe(failure.expected)}, but found {found}", fix)


def _phrase(failure: Failure) -> str:
    """The run of bare words around the unexpected one."""
    tokens, first, last = failure.tokens, failure.index - 1, failure.index
    keywords = {"and", "or", "then", "confidence", "because", ""} | failure.expected
    keywords = {""} if tokens[first - 1].key == "because" else keywords
    while tokens[last + 1].type == "WORD" and tokens[last + 1].key not in keywords:
        last += 1
    first -= first > 0 and tokens[first - 1].type == "WORD" and "because" in failure.expected
    return " ".join(token.text for token in tokens[first : last + 1])


def _describe(expected: set[str]) -> str:
    if "WORD" in expected and "rank" in expected:
        return "a condition"
    if "WORD" in expected and "if" in expected:
        return "a statement"
    if "WORD" in expected and "$END" not in expected:
        return _CLASSES["WORD"]
    if "between" in expected:
        return "a test such as `> 3`, `= a`, `in (a, b)` or `is missing`"
    names = [_CLASSES[name] for name in ("OPERATOR", "TUPLE") if name in expected]
    names += [f"`{key}`" for key in sorted(expected - {*_CLASSES, "$END", "±", "fully", *"+-*/^", *_UNITS})]
    if "$END" in expected:
        names.append("the end of the line")
    return " or ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


_HINTS: tuple[Callable[[Failure], Mistake | None], ...] = (
    _decimal_comma,
    _stray,
    _symbol_in_word,
    _unbalanced,
    _unknown_statement,
    _unknown_function,
    _inner_if,
    _missing_before_connective,
    _type_as_category,
    _misplaced_comparison,
    _inline_else,
    _keep_after_label,
    _not_between,
    _misspelled_keyword,
)
