"""Parses one statement with the LALR grammar. A word is a keyword only where the grammar has use for one."""

from collections.abc import Container
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, cast

import lark

from kb.grammar.reading.hints import explain_unexpected
from kb.grammar.reading.tokens import OPERATORS, Token, tokenize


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
    "KIND": ("number", "date", "time", "text"),
    "MEASURE": ("similarity", "distance"),
    "NEGATED": ("not",),
    "PRESENCE": ("missing", "known"),
    "RANK": ("rank",),
    "MISSING_CODES": ("missing",),
    "UNIT": ("in",),
    **{word.upper(): (word,) for word in ("closed", "from", "never", "required", "up", "usually")},
}
# Where a name could stand too, these are keywords only before one of the words given.
_ONLY_BEFORE = {
    "AT": ("least", "most"),
    "DIRECTION": ("is", "favours", "favors"),
    "MEASURE": ("to",),
    "NEAREST": ("in",),
    "RANK": ("(",),
}


class _NoLexer(lark.lexer.Lexer):
    """Tokens are fed by hand, so lark need not compile a lexer."""

    def __init__(self, configuration: object) -> None:
        pass

    def lex(self, *text: Any) -> Any:
        return iter(())


@cache
def _grammar() -> tuple[lark.Lark, dict[str, list[str]]]:
    """The parser, and the terminals that each keyword or symbol can be."""
    text = (Path(__file__).parent.parent / "rules.lark").read_text(encoding="utf-8")
    parser = lark.Lark(text, parser="lalr", lexer=_NoLexer, tree_class=Tree)
    terminals = {terminal.pattern.value: [terminal.name] for terminal in parser.terminals}
    for terminal, keywords in _KEPT_KEYWORDS.items():
        for keyword in keywords:
            terminals.setdefault(keyword, []).append(terminal)
    return parser, terminals


def parse_statement(code: str) -> Tree:
    parser, terminals = _grammar()
    tokens = tokenize(code)
    state: Any = parser.parse_interactive()
    for index, token in enumerate(tokens):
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
    if terminal == "CUTS":
        return following.type == "WORD"
    return following.key != ":" and following.key not in OPERATORS
