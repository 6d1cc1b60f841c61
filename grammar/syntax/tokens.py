"""The tokens of one statement. Punctuation is taken as word processors and input methods write it."""

import json
import re
from dataclasses import dataclass

from kb.grammar.limits import MAX_STATEMENT_WORDS
from kb.grammar.syntax.mistakes import Mistake, shortened
from kb.grammar.words import BARE_WORD, print_string, quote, stray_character

STRING = r'"(?:[^"\\\n]|\\.)*+"|[“„”＂][^“„”＂"\n]*+[“”＂"]|"[^"“”\n]*+”'
ATOM = f"{BARE_WORD}|{STRING}"
OPERATORS = frozenset({">", ">=", "<", "<=", "=", "!="})

_SPELLINGS = {
    ">=": ("≥", "=>", "＞＝", "＞="),
    "<=": ("≤", "=<", "＜＝", "＜="),
    "!=": ("≠", "<>", "！＝", "！="),
    "=": ("==", "＝＝", "＝"),
    ">": ("＞",),
    "<": ("＜",),
    "±": ("+-", "+/-", "＋－"),
    "->": ("→",),
    ",": ("，", "、"),
    ";": ("；",),
    "%": ("％",),
    "+": ("＋",),
    "-": ("−", "－"),
    "*": ("×",),
    "/": ("÷",),
    "^": ("**",),
    ":": ("：",),
    "(": ("（",),
    ")": ("）",),
}
_SYMBOLS = {typed: symbol for symbol, others in _SPELLINGS.items() for typed in (symbol, *others)}
_SYMBOL = "|".join(map(re.escape, sorted(_SYMBOLS, key=len, reverse=True)))
_TUPLE = rf'[(（](?:[^()（）"“„”＂]++|{STRING})*+[)）]'
_TOKEN = re.compile(rf"\s*+(?:({BARE_WORD})|({_SYMBOL})|({STRING})|(.))")
_PERCENT_SIGN = re.compile(r"\s*+[%％]")
_BEFORE_CENTRE = (["similarity", "to"], ["distance", "to"])
_WHOLE_TUPLE = re.compile(_TUPLE)
QUOTES = frozenset('"“„”＂')
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(slots=True)
class Token:
    """A token, with offsets into its statement. `key` identifies a keyword or symbol; a string has none."""

    type: str
    text: str
    key: str
    start: int
    end: int

    @property
    def quoted(self) -> str:
        """The word as it would be typed in a rule file, shortened for a message."""
        return shortened(quote(self.text))


def tokenize(code: str) -> list[Token]:
    """Splits a statement. Words and strings are WORD, other characters STRAY, and the last token is $END."""
    tokens: list[Token] = []
    position = 0
    while match := _TOKEN.match(code, position):
        group = match.lastindex or 0
        text = match[group]
        position = match.end()
        start = position - len(text)
        if group == 1:
            is_word = text.isascii() or not stray_character(text)
            token = Token("WORD" if is_word else "STRAY", text, text.lower(), start, position)
            if text[0] in "0123456789." and (sign := _PERCENT_SIGN.match(code, position)):
                position = sign.end()
                token = Token("SHARE", text, "", start, position)
        elif group == 2:
            symbol = _SYMBOLS[text]
            token = Token("OPERATOR" if symbol in OPERATORS else "SYMBOL", symbol, symbol, start, position)
            opens_tuple = symbol == "(" and (
                not tokens or [each.key for each in tokens[-2:]] in _BEFORE_CENTRE
            )
            if opens_tuple and (whole := _WHOLE_TUPLE.match(code, start)):
                position = whole.end()
                token = Token("TUPLE", whole[0], "", start, position)
        elif group == 3:
            token = Token("WORD", unquote(text, start), "", start, position)
        else:
            token = Token("STRAY", text, text, start, position)
        tokens.append(token)
        if len(tokens) > MAX_STATEMENT_WORDS:
            message = f"this statement has more than {MAX_STATEMENT_WORDS:,} words and symbols"
            raise Mistake("limit", start, message, "split it; for very many categories, declare `text`")
        if token.type == "STRAY":
            break
    tokens.append(Token("$END", "", "", position, position))
    return tokens


def end_of_token(code: str, start: int) -> int:
    match = _TOKEN.match(code, start)
    return match.end() if match else start


def unquote(atom: str, offset: int) -> str:
    """The text that a bare word or string stands for."""
    if atom[0] not in QUOTES:
        if not atom.isascii() and (stray := stray_character(atom)):
            fix = f"write {shortened(print_string(atom))}"
            raise Mistake("syntax", offset, f"a name or value with `{stray}` in it needs double quotes", fix)
        return atom
    try:
        text: str = json.loads(f'"{atom[1:-1]}"', strict=False)
    except json.JSONDecodeError as error:
        fix = 'write a backslash as `\\\\` and a quote as `\\"`'
        raise Mistake("syntax", offset + error.pos, "this backslash starts no escape", fix) from None
    if _SURROGATE.search(text):
        raise Mistake("syntax", offset, "this string holds half a character", "type the character itself")
    return text


def leading_words(code: str) -> list[str]:
    """A declaration's keyword and name, as far as they can be read."""
    try:
        return [token.text for token in tokenize(code)[:2] if token.type == "WORD"]
    except Mistake:
        return []


def listed_words(code: str) -> list[str]:
    """The names that follow a statement's keyword, with commas between them, as far as they can be read."""
    try:
        tokens = tokenize(code)[1:]
    except Mistake:
        return []
    names = []
    for name, following in zip(tokens[::2], tokens[1::2], strict=False):
        names.append(name.text)
        if following.key != ",":
            break
    return names
