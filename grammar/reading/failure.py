"""Where parsing stopped."""

from __future__ import annotations

from dataclasses import dataclass

from kb.grammar.reading.mistakes import Mistake, shortened
from kb.grammar.reading.tokens import Token


@dataclass(frozen=True)
class Failure:
    """`expected` holds keywords, symbols, and the names WORD, OPERATOR, TUPLE and $END."""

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
