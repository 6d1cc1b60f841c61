"""Parses one statement with the LALR grammar. A word is a keyword only where the grammar has use for one."""

import sys
from collections.abc import Container
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from itertools import accumulate
from pathlib import Path
from typing import Any, cast

import lark

from kb.caching import CachedFile
from kb.grammar.expressions import DURATIONS, FUNCTIONS, PARTS, SPANS
from kb.grammar.syntax.hints import explain_unexpected
from kb.grammar.syntax.tokens import OPERATORS, Token, tokenize
from kb.grammar.words import TYPE_KEYWORDS


@dataclass(slots=True)
class Tree:
    """A rule of the grammar. Each child is a node, a token, or None for an optional part left out."""

    data: str
    children: list[Any]


_KEPT_KEYWORDS = {
    "ALWAYS": ("always",),
    "BOUND": ("least", "most"),
    "DIRECTION": ("higher", "lower"),
    "KEEP": ("keep",),
    "KIND": TYPE_KEYWORDS,
    "MEASURE": ("similarity", "distance"),
    "NEGATED": ("not",),
    "PRESENCE": ("missing", "known"),
    "RANK": ("rank",),
    "MISSING_CODES": ("missing",),
    "IN_PERCENT": ("in",),
    "AMOUNT_KIND": ("number", "date"),
    "IF_VALUE": ("if",),
    "DURATION": (*DURATIONS, *(f"{unit}s" for unit in DURATIONS)),
    "LOWER_END": ("from",),
    "IS_BLANK": ("is",),
    "EDGE": ("starts", "ends"),
    "ENDING": ("nothing", "refused"),
    "FUNCTION": tuple(FUNCTIONS),
    "SPAN": SPANS,
    "PART": PARTS,
    "SIGN": ("+", "-"),
    "PRODUCT": ("*", "/", "^"),
    "TIMES": ("*",),
    **{word.upper(): (word,) for word in ("chance", "closed", "contains", "internal", "label", "never")},
    **{word.upper(): (word,) for word in ("points", "required", "unit", "up", "usually", "whole")},
}
# Where a name could stand too, these are keywords only before one of the words given.
_ONLY_BEFORE = {
    "AT": ("least", "most"),
    "DIRECTION": ("is", "favours", "favors"),
    "MEASURE": ("to",),
    "NEAREST": ("in",),
    "RANK": ("(",),
    "FUNCTION": ("(",),
    "SPAN": ("from",),
    "PART": ("of",),
    "CHANCE": ("of",),
    "WHOLE": ("number",),
}


class _NoLexer(lark.lexer.Lexer):
    """Tokens are fed by hand, so lark need not compile a lexer."""

    def __init__(self, configuration: object) -> None:
        pass

    def lex(self, *text: Any) -> Any:
        return iter(())


def _parser() -> lark.Lark:
    """Building the LALR table takes longer than reading most rule files, so the table is kept on disk."""
    text = (Path(__file__).parent.parent / "rules.lark").read_text(encoding="utf-8")
    saved = CachedFile("parser", (sys.version, lark.__version__), text.encode() + Path(__file__).read_bytes())
    if content := saved.read():
        return lark.Lark.load(BytesIO(content))
    parser = lark.Lark(text, parser="lalr", lexer=_NoLexer, tree_class=Tree)
    parser.save(stream := BytesIO())
    saved.write(stream.getvalue())
    return parser


@cache
def _grammar() -> tuple[lark.Lark, dict[str, list[str]]]:
    """The parser, and the terminals that each keyword or symbol can be."""
    parser = _parser()
    terminals = {terminal.pattern.value: [terminal.name] for terminal in parser.terminals}
    for terminal, keywords in _KEPT_KEYWORDS.items():
        for keyword in keywords:
            terminals.setdefault(keyword, []).append(terminal)
    return parser, terminals


def first_token(tree: Tree | Token) -> Token:
    while isinstance(tree, Tree):
        tree = next(filter(None, tree.children))
    return tree


def extent(tree: Tree, code: str) -> tuple[int, int]:
    """Where a single test starts and ends in its statement, with the brackets that its tree leaves out."""
    last: Tree | Token = tree
    while isinstance(last, Tree):
        last = next(filter(None, reversed(last.children)))
    tokens = tokenize(code)
    start = max(place for place, each in enumerate(tokens) if each.start <= first_token(tree).start)
    end = min(place for place, each in enumerate(tokens) if each.end >= last.end)
    depths = list(
        accumulate(((each.key == "(") - (each.key == ")") for each in tokens[start : end + 1]), initial=0)
    )
    return tokens[start + min(depths)].start, tokens[end + depths[-1] - min(depths)].end


def parse_statement(code: str, has_results: bool = False) -> Tree:
    """The statement's syntax tree. With `has_results`, a conclusion is a list of values and not a class."""
    parser, terminals = _grammar()
    tokens = tokenize(code)
    state: Any = parser.parse_interactive()
    for index, token in enumerate(tokens):  # The list grows where a token is split or added.
        if token.key[:1] in ("+", "-", "−") and token.type == "WORD":
            accepted = state.choices()
            if "SIGN" in accepted and "WORD" not in accepted:  # In `a -1`, the sign is an operator.
                tokens.insert(
                    index + 1, Token("WORD", token.text[1:], token.key[1:], token.start + 1, token.end)
                )
                token.type, token.key, token.end = "SYMBOL", token.key[0].replace("−", "-"), token.start + 1
        if token.key in terminals and token.type != "STRAY":
            accepted = state.choices()
            for terminal in terminals[token.key]:
                if terminal in accepted and _is_keyword(terminal, tokens, index, accepted):
                    token.type = terminal
                    break
        try:
            tree = state.feed_token(token)
        except lark.UnexpectedToken:
            raise explain_unexpected(code, tokens, index, _expected_after(tokens[:index])) from None
        if has_results and token.type in ("THEN", "ALWAYS", "OTHERWISE") and "_RESULTS" in state.choices():
            tokens.insert(index + 1, Token("_RESULTS", "", "", token.end, token.end))
    return cast(Tree, tree)


def _expected_after(tokens: list[Token]) -> set[str]:
    """What may follow the tokens. It parses afresh, since LALR reduces before it rejects a token."""
    parser, terminals = _grammar()
    state: Any = parser.parse_interactive()
    for token in tokens:
        state.feed_token(token)
    accepted: set[str] = state.accepts()
    keys = {key for key, names in terminals.items() if accepted.intersection(names)}
    return keys | accepted & {"WORD", "OPERATOR", "TUPLE", "$END"}


def _is_keyword(terminal: str, tokens: list[Token], index: int, accepted: Container[str]) -> bool:
    if "WORD" not in accepted or tokens[index].type != "WORD":
        return True
    following = tokens[index + 1]
    if terminal in _ONLY_BEFORE:
        return following.key in _ONLY_BEFORE[terminal]
    if terminal == "TEXT":
        return following.type == "WORD" and not following.key
    if terminal == "IF_VALUE":
        is_followed = following.type == "WORD" or following.key in ("(", "-")
        return is_followed and any(each.key == "then" for each in tokens[index:])
    if terminal in ("AMOUNT_KIND", "ENDING"):
        return following.type == "$END" or following.key == ";"
    if terminal == "EXAMPLE":
        return (
            following.key != ":"
            or tokens[index + 2].key not in ("if", "always")
            or tokens[index + 3].key == "="
        )
    if terminal == "GIVES":
        return following.key not in ("=", "is")
    if terminal == "CUTS":
        return following.type == "WORD"
    return following.key != ":" and following.key not in OPERATORS
