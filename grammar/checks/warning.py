"""How checks word a warning."""

from kb.grammar.model import Rule, Statement
from kb.grammar.problems import Problem
from kb.grammar.words import quote


def warn(code: str, statement: Statement, message: str, fix: str) -> Problem:
    """A warning about a rule starts with its label."""
    label = statement.label if isinstance(statement, Rule) else None
    text = message if label is None else f"rule {quote(label)} {message}"
    return Problem("warning", code, text, statement.layout.line, statement.layout.column, fix, label)


def listed(words: list[str], most: int = 6) -> str:
    """`a`, `a and b`, `a, b and c`."""
    if len(words) > most:
        words = [*words[: most - 1], f"{len(words) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
