"""Reads `let` and `example` lines."""

from collections.abc import Iterator
from dataclasses import replace

from kb.grammar.model import Attribute, Example
from kb.grammar.reading.attributes import with_clauses
from kb.grammar.reading.expressions import read_expression
from kb.grammar.reading.scope import Scope, distinct
from kb.grammar.syntax.mistakes import Mistake, shown
from kb.grammar.syntax.tokens import Token
from kb.grammar.syntax.trees import Tree


def words_in(tree: Tree | Token | None) -> Iterator[str]:
    """Every word of a syntax tree. These include all the names that it uses."""
    waiting = [tree]
    while waiting:
        item = waiting.pop()
        if isinstance(item, Tree):
            waiting += item.children
        elif item and item.type == "WORD":
            yield item.text


def read_let(scope: Scope, tree: Tree) -> Attribute:
    name, formula, *clauses = tree.children
    scope.declare(("column",), name, "the name")
    expression, kind, start = read_expression(scope, formula)
    if kind == "category":
        fix = "to name a condition, write `define`; to work out a category, give it a `target` and rules"
        raise Mistake("type", start, "a `let` gives a number, a date or a time", fix)
    for clause in clauses:
        if clause.data not in ("usually", "direction", "never_used"):
            fix = "put it on the attributes that the formula uses"
            raise Mistake(
                "syntax", clause.children[0].start, "a `let` is not read, so it cannot have this clause", fix
            )
    let = with_clauses(scope, Attribute(name.text, kind, layout=scope.layout), clauses)
    scope.attributes[name.text] = replace(let, formula=expression)
    return scope.attributes[name.text]


def read_example(scope: Scope, tree: Tree) -> Example:
    title, given, expected = tree.children
    pairs = given.children if given else []
    distinct((pair.children[0] for pair in pairs), "the attribute")
    case = scope.each(lambda pair: _given(scope, *pair.children), pairs)
    if not scope.targets:
        scope.skip_if_broken("target")
    if isinstance(expected, Token):
        return Example(title and title.text, case, (), expected.key, layout=scope.layout)  # type: ignore[arg-type]
    results = scope.each(lambda pair: _expected(scope, *pair.children), expected.children)
    return Example(title and title.text, case, results, layout=scope.layout)


def _given(scope: Scope, name: Token, operator: Token, value: Token) -> tuple[str, str | None]:
    attribute = None if name.text in scope.targets else scope.attribute(name, value)
    if attribute is None or attribute.formula:
        fix = "give the attributes that it comes from, and put it after `gives`"
        raise Mistake(
            "type", name.start, f"{shown(name.text)} is worked out, so an example cannot give it", fix
        )
    text = _text(operator, value)
    # A category is not checked, since an example may show what becomes of an unlisted one.
    if text is not None and attribute.kind != "category" and text not in attribute.missing:
        scope.quantity(value, attribute)
    elif text is not None and text in attribute.categories:
        scope.mention(value, "category", attribute.name)
    return name.text, text


def _expected(scope: Scope, name: Token, operator: Token, value: Token) -> tuple[str, str | None]:
    target = scope.targets.get(name.text)
    attribute = target.as_attribute() if target else scope.attribute(name, value)
    scope.mention(name, "column")
    if not target and not attribute.formula:
        fix = "after `gives`, name a target or a `let`"
        raise Mistake(
            "type", name.start, f"{shown(name.text)} is an attribute, which the rules do not give", fix
        )
    text = _text(operator, value)
    if text is not None and target and target.kind == "class":
        # An `all` stage gives several classes, joined by semicolons.
        offset = value.start + (not value.key)
        for each in [text] if text in target.classes else text.split("; "):
            part = replace(value, text=each, start=offset, end=offset + len(each))
            scope.conclusion(value if each == text else part, target)
            offset += len(f"{each}; ")
    elif text is not None:
        scope.quantity(value, attribute)
    return name.text, text


def _text(operator: Token, value: Token) -> str | None:
    """The value of `name = value`, or None for `name is missing`."""
    if operator.key not in ("=", "is"):
        raise Mistake("syntax", operator.start, "an example gives exact values", "write `=`")
    return value.text if operator.key == "=" else None
