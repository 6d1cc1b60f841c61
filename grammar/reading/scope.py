"""Keeps what a file has declared so far, and resolves names and values against it."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, TypeVar, cast

from kb.grammar.analysis import Mention, Symbol, SymbolKind
from kb.grammar.conditions import Condition, Value
from kb.grammar.limits import MIN_SPREAD
from kb.grammar.model import Attribute, Layout, RuleSet, Target
from kb.grammar.syntax.hints import comma_in_number
from kb.grammar.syntax.mistakes import AlreadyReported, Errors, Mistake, guess, shown, some_of
from kb.grammar.syntax.statements import SourceStatement, TextRange
from kb.grammar.syntax.tokens import Token
from kb.grammar.times import read_date, read_quantity
from kb.grammar.words import read_number

Result = TypeVar("Result")
_ERRORS_WITH_GUESSES = 100  # Guessing a name is slow, so later errors go without.
_TIME_FIXES = {
    "date": "write a real day as year-month-day: `2024-03-01`",
    "time": 'write hours and minutes in double quotes: `"09:15"`',
}


@dataclass
class Scope:
    """The symbol table. `names` holds the declared names by kind, such as ("term", attribute).

    `broken` holds the (keyword, name) of declarations with errors, whose uses are then not reported too.
    `target` is the one that the current statement decides. With several, `attributes` has them all too.
    `mentions` and `tests` are filled only `with_places`. Once the declarations are read, `rules` has them,
    and `read_condition` is set.
    """

    errors: Errors
    with_places: bool = False
    statement: SourceStatement = field(default_factory=lambda: SourceStatement("", Layout()))
    targets: dict[str, Target] = field(default_factory=dict)
    target: Target | None = None
    attributes: dict[str, Attribute] = field(default_factory=dict)
    names: dict[tuple[str, ...], dict[str, Layout]] = field(default_factory=dict)
    broken: set[tuple[str, str]] = field(default_factory=set)
    mentions: dict[TextRange, Mention] = field(default_factory=dict)
    tests: list[tuple[TextRange, Condition]] = field(default_factory=list)
    rules: RuleSet = field(default_factory=RuleSet)
    read_condition: Callable[[Any, int], Condition] | None = None

    @property
    def layout(self) -> Layout:
        return self.statement.layout

    def mistake(self, code: str, message: str, fix: str) -> Mistake:
        """A mistake in the current statement as a whole."""
        return Mistake(code, self.layout.column - 1, message, fix)

    def skip_if_broken(self, keyword: str, name: str = "") -> None:
        """Abandons the current statement if the declaration that it needs has an error of its own."""
        if (keyword, name) in self.broken:
            raise AlreadyReported

    def attempt(self, read: Callable[..., Result], *arguments: object) -> Result | None:
        """Returns `read(*arguments)`. If that raises a `Mistake`, records it and returns None."""
        try:
            return read(*arguments)
        except Mistake as mistake:
            self.errors.add(mistake.code, self.statement.place(mistake.offset), mistake.message, mistake.fix)
        except AlreadyReported:
            pass
        return None

    def each(self, read: Callable[..., Result], items: Iterable[object], *more: object) -> tuple[Result, ...]:
        """Reads all the items before giving up, so that all their mistakes are reported."""
        results = [self.attempt(read, item, *more) for item in items]
        good = tuple([result for result in results if result is not None])
        if len(good) < len(results):
            raise AlreadyReported
        return good

    def mention(self, token: Token, kind: SymbolKind, owner: str = "", declares: bool = False) -> None:
        if self.with_places and (span := self.statement.written_at(token.start, token.end)):
            self.mentions[span] = Mention(span, Symbol(kind, token.text, owner), declares)

    def declare_categories(self, column: str, tokens: Iterable[Token]) -> None:
        self.names["category", column] = {}
        for token in tokens:
            self.names["category", column][token.text] = self.layout
            self.mention(token, "category", column, declares=True)

    def declare(self, sort: tuple[str, ...], token: Token, what: str) -> str:
        names = self.names.setdefault(sort, {})
        if token.text in names:
            message = f"{what} {shown(token.text)} is already on line {names[token.text].line}"
            raise Mistake("duplicate", token.start, message, "rename or remove one of the two")
        names[token.text] = self.statement.layout
        self.mention(token, cast(SymbolKind, sort[0]), "".join(sort[1:]), declares=True)
        return token.text

    def declared(self, *sort: str) -> Collection[str]:
        return self.names.get(sort, ())

    def unknown(self, what: str, token: Token, known: Iterable[str], fix: str, where: str = "") -> Mistake:
        ending = guess(token.text, known) if len(self.errors.problems) < _ERRORS_WITH_GUESSES else ""
        return Mistake(f"unknown-{what}", token.start, f"no {what} {shown(token.text)}{where}{ending}", fix)

    def attribute(self, token: Token, sample: Token | None = None) -> Attribute:
        """Looks up an attribute. If it is undeclared, the value `sample` suggests a type for the fix."""
        if self.target and token.text == self.target.name:
            message = f"{shown(token.text)} is the target, which rules decide and cannot test"
            raise Mistake("unknown-attribute", token.start, message, "use an attribute")
        if token.text in self.attributes:
            self.mention(token, "column")
            return self.attributes[token.text]
        for keyword in ("attribute", "let", "target"):
            self.skip_if_broken(keyword, token.text)
        is_number = sample is None or read_number(sample.text) is not None
        kind = "number" if is_number else "text" if sample and read_date(sample.text) is None else "date"
        fix = f"to declare it, add the line `attribute {token.quoted}: {kind}`"
        raise self.unknown("attribute", token, self.attributes, fix)

    def is_value(self, token: Token) -> bool:
        listed = (token.text in self.declared("category", name) for name in self.attributes)
        return read_number(token.text) is not None or any(listed)

    def numeric_attribute(self, token: Token, use: str) -> Attribute:
        attribute = self.attribute(token)
        if attribute.kind == "category":
            message = f"{use} needs a number or date, but {shown(token.text)} is a category"
            raise Mistake("type", token.start, message, f"test it with `{token.quoted} in (...)`")
        return attribute

    def input_attribute(self, token: Token, sample: Token | None, use: str) -> Attribute:
        """Looks up an attribute that is read from the table, and not worked out."""
        attribute = self.attribute(token, sample)
        if attribute.formula or attribute.name in self.targets:
            message = f"{use} needs a column of the table, but {shown(token.text)} is worked out"
            raise Mistake("type", token.start, message, "use the attributes that it comes from")
        return attribute

    def value(self, token: Token, attribute: Attribute) -> Value:
        if attribute.kind != "category":
            return self.quantity(token, attribute)
        if attribute.categories and token.text not in self.names["category", attribute.name]:
            fix = f"use one of {some_of(attribute.categories)}, or add it on line {attribute.layout.line}"
            raise self.unknown("category", token, attribute.categories, fix, f" in {shown(attribute.name)}")
        self.mention(token, "category", attribute.name)
        return token.text

    def quantity(self, token: Token, attribute: Attribute) -> float:
        value = read_quantity(token.text, attribute.kind)
        if value is None:
            message = f"{shown(attribute.name)} is a {attribute.kind}, but {shown(token.text)} is not"
            raise Mistake("type", token.start, message, _TIME_FIXES.get(attribute.kind) or _number_fix(token))
        return value

    def conclusion(self, token: Token, target: Target | None = None) -> str:
        """A class of this target, or else of the current one."""
        target = target or self.target
        if target is None:
            raise AlreadyReported
        if token.text not in self.names["category", target.name]:
            fix = f"use one of {some_of(target.classes)}, or add it on line {target.layout.line}"
            raise self.unknown("class", token, target.classes, fix)
        self.mention(token, "category", target.name)
        return token.text

    def owner(self, token: Token) -> Target:
        """The last target that has this class."""
        owners = [each for each in self.targets.values() if token.text in self.names["category", each.name]]
        if not owners and any(keyword == "target" for keyword, _ in self.broken):
            raise AlreadyReported
        if not self.targets:
            fix = "add a line such as `target NAME: good, bad`"
            raise Mistake("undeclared", token.start, "no `target` line lists the classes", fix)
        target = (owners or [*self.targets.values()])[-1]
        self.conclusion(token, target)
        return target

    def refuse_decimal_commas(self, numbers: Sequence[Token]) -> None:
        """Refuses a list like `1,5, 2,5`, where the commas without a space are likely decimal marks."""
        code = self.statement.code
        tight = [token for token, following in pairwise(numbers) if following.start == token.end + 1]
        if len(tight) < len(numbers) - 1:
            for token in tight:
                if mistake := comma_in_number(code, token.start):
                    raise mistake


def number(token: Token, what: str) -> float:
    value = read_number(token.text)
    if value is None:
        message = f"{what} must be a number, but {shown(token.text)} is not"
        raise Mistake("type", token.start, message, _number_fix(token))
    return value


def share(token: Token, what: str) -> float:
    value = number(token, what)
    if not 0 <= value <= 1:
        fix = (
            f"for {value:g}%, write `{value / 100:g}`" if 1 < value <= 100 else "write a number such as `0.9`"
        )
        raise Mistake("range", token.start, f"{what} must be between 0 and 1", fix)
    return value


def spread(token: Token, what: str, zero_allowed: bool = False) -> float:
    value = number(token, what)
    if value < MIN_SPREAD and not (zero_allowed and value == 0):
        bound = f"be at least {MIN_SPREAD:g}" if value > 0 else "not be negative" if value else "be above 0"
        raise Mistake("range", token.start, f"{what} must {bound}", "write a positive number such as `0.5`")
    return value


def distinct(tokens: Iterable[Token], what: str) -> tuple[str, ...]:
    seen: dict[str, None] = {}
    for token in tokens:
        if token.text in seen:
            message = f"{what} {shown(token.text)} is listed twice"
            raise Mistake("duplicate", token.start, message, "remove one of the two")
        seen[token.text] = None
    return tuple(seen)


def _number_fix(token: Token) -> str:
    if token.key in ("missing", "null", "na", "nan", "none"):
        return "to test for an empty cell, write `is missing`"
    if re.fullmatch(r"[-+]?(inf|infinity|[\d.]+e\+?\d+)", token.key):
        return "numbers must be finite, up to about 1.8e308"
    return "write digits alone, as in `3`, `-0.5` or `1e6`"
