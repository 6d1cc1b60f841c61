"""Declarations, `let` lines and examples, from syntax trees."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal, cast

from kb.grammar import model
from kb.grammar.conditions import Value
from kb.grammar.limits import MAX_CLASSES
from kb.grammar.model import Attribute, Example, Kind, Target, Typical
from kb.grammar.reading.expressions import read_expression
from kb.grammar.reading.scope import Scope, distinct, number, share, spread
from kb.grammar.syntax.mistakes import Mistake, shown
from kb.grammar.syntax.tokens import Token
from kb.grammar.syntax.trees import Tree
from kb.grammar.times import read_quantity, without_zone
from kb.grammar.words import OTHERS, TYPE_NAMES, bare_label_type, print_number, quote

_ORDERS = ("lowest", "nearest", "highest")


def read_target(scope: Scope, tree: Tree) -> model.Target:
    clauses = [each for each in tree.children if isinstance(each, Tree) and each.data in _CLAUSES]
    name, first, *followers, cuts = tree.children[: len(tree.children) - len(clauses)]
    if stray := next((each.children[1] for each in followers if each.children[1]), None):
        raise Mistake("syntax", stray.start, "a class takes no share", "remove it, or quote the class's name")
    words, ordered = read_series(first, followers)
    classes = distinct(words, "the class")
    if "" in classes:
        raise Mistake(
            "syntax", first.start, "a class cannot be empty, which means undecided", "give it a name"
        )
    if len(classes) > MAX_CLASSES:
        message = f"the target has {len(classes):,} classes; the limit is {MAX_CLASSES:,}"
        raise Mistake("limit", name.start, message, "merge rare classes")
    tokens = cuts.children[0].children if cuts else []
    scope.refuse_decimal_commas(tokens)
    if tokens and not ordered:
        raise Mistake(
            "type", tokens[0].start, "cuts need ordered classes", "write them as `low < mid < high`"
        )
    if tokens and len(tokens) != len(classes) - 1:
        message = f"{len(classes)} classes need {len(classes) - 1} cuts, but there are {len(tokens)}"
        raise Mistake("range", tokens[0].start, message, "give one cut between each class and the next")
    values = _rising(tokens, [number(token, "a cut") for token in tokens], "cuts")
    labels = bare_label_type(classes) if all(word.key for word in words) else "text"
    target = model.Target(name.text, classes, ordered, values, labels, layout=scope.layout)
    return declare_target(scope, name, _with_target_clauses(scope, target, clauses), words)


def declare_target(
    scope: Scope, name: Token, target: model.Target, classes: Sequence[Token] = ()
) -> model.Target:
    scope.declare(("column",), name, "the name")
    scope.declare_categories(name.text, classes)
    scope.targets[name.text] = target
    return target


def read_cost(scope: Scope, tree: Tree) -> tuple[str, model.Cost]:
    """The name of the cost's target, and the cost."""
    first, second, cost = tree.children
    if second and first.text not in scope.targets:
        scope.skip_if_broken("target", first.text)
        raise scope.unknown("target", first, scope.targets, "write `cost of missing TARGET = CLASS: 5`")
    target = scope.targets[first.text] if second else scope.owner(first)
    if not second and sum(first.text in each.classes for each in scope.targets.values()) > 1:
        fix = f"say which, as in `cost of missing {quote(target.name)} = {first.quoted}: ...`"
        raise Mistake("syntax", first.start, f"several targets have the class {shown(first.text)}", fix)
    name = scope.declare(("cost", target.name), second or first, "the cost of")
    scope.conclusion(second or first, target)
    if second:
        scope.mention(first, "column")
    return target.name, model.Cost(name, spread(cost, "a cost"), layout=scope.layout)


def read_term(scope: Scope, tree: Tree) -> model.Term:
    name, word, *points = tree.children
    scope.declare(("term", name.text), word, "the term")
    attribute = scope.numeric_attribute(name, "a term")
    if len(points) < 2:
        raise Mistake(
            "range", word.start, "a term needs two points or more", "write them as `1 -> 0, 5 -> 1`"
        )
    tokens = [point.children[0] for point in points]
    values = _rising(tokens, scope.each(scope.quantity, tokens, attribute), "a term's values")
    degrees = scope.each(share, (point.children[1] for point in points), "a degree")
    return model.Term(name.text, word.text, tuple(zip(values, degrees, strict=True)), layout=scope.layout)


def read_concept(scope: Scope, tree: Tree) -> model.Concept:
    name, word, order, centre = tree.children
    scope.declare(("concept", name.text), word, "the concept")
    attribute = scope.numeric_attribute(name, "a concept")
    if order.key not in _ORDERS or (centre is None) == (order.key == "nearest"):
        fix = "write `lowest`, `highest`, or `nearest` and a value"
        raise Mistake("syntax", order.start, "this does not say how the concept orders values", fix)
    value = scope.quantity(centre, attribute) if centre else 0.0
    kind = cast(Literal["lowest", "nearest", "highest"], order.key)
    return model.Concept(name.text, word.text, kind, value, layout=scope.layout)


def read_similarity(scope: Scope, tree: Tree) -> model.Similarity:
    return model.Similarity(_spreads(scope, tree, "sigma"), layout=scope.layout)


def read_distance(scope: Scope, tree: Tree) -> model.Distance:
    ranges = _spreads(scope, tree, "range")
    epsilon = spread(tree.children[0], "epsilon", zero_allowed=True)
    return model.Distance(epsilon, ranges, layout=scope.layout)


def read_scale_cuts(scope: Scope, tree: Tree) -> model.Scale:
    name, word, cuts = tree.children
    scope.declare(("scale", name.text), word, "the scale")
    attribute = scope.numeric_attribute(name, "`cuts`")
    scope.refuse_decimal_commas(cuts.children)
    values = _rising(cuts.children, scope.each(scope.quantity, cuts.children, attribute), "cuts")
    return model.Scale(name.text, word.text, values, layout=scope.layout)


def read_scale_groups(scope: Scope, tree: Tree) -> model.Scale:
    name, word, *groups = tree.children
    scope.declare(("scale", name.text), word, "the scale")
    attribute = scope.attribute(name, word)
    if attribute.kind != "category":
        message = f"groups need a category, but {shown(name.text)} is a {attribute.kind}"
        raise Mistake("type", name.start, message, "write `cuts` and the values between the intervals")
    names = distinct((group.children[0] for group in groups), "the group")
    members = [group.children[1].children for group in groups]
    tokens = [token for each in members for token in each]
    scope.each(scope.value, tokens, attribute)
    distinct(tokens, "the category")
    listed = tuple(zip(names, (tuple(token.text for token in each) for each in members), strict=True))
    return model.Scale(name.text, word.text, groups=listed, layout=scope.layout)


def read_reduct(scope: Scope, tree: Tree) -> model.Reduct:
    def read_kept(kept: Tree) -> tuple[str, str | None]:
        name, word = kept.children
        scope.attribute(name)
        scales = scope.declared("scale", name.text)
        if word and word.text not in scales:
            scope.skip_if_broken("scale", name.text)
            fix = f"add a line `scale {name.quoted} {word.quoted}: ...`"
            raise scope.unknown("scale", word, scales, fix, f" of {shown(name.text)}")
        if word:
            scope.mention(word, "scale", name.text)
        return name.text, word.text if word else None

    method, *kept = tree.children
    distinct((each.children[0] for each in kept), "the attribute")
    return model.Reduct(method.text, scope.each(read_kept, kept), layout=scope.layout)


def read_reference(scope: Scope, tree: Tree) -> model.Reference:
    """Reads the `reference` heading. Its rows are statements of their own."""
    tokens = tree.children[0].children
    names = distinct(tokens, "the attribute")
    scope.each(scope.numeric_attribute, tokens, "`reference`")
    scope.each(scope.input_attribute, tokens, None, "`reference`")
    scope.names["reference",] = dict.fromkeys(names, scope.layout)
    return model.Reference(names, (), layout=scope.layout)


def read_series(first: Token, followers: Sequence[Tree]) -> tuple[list[Token], bool]:
    """The names of `a, b, c` or `a < b < c`, and whether they are ordered. A lone ordered name is `a <`."""
    tokens = [first]
    for follower in followers:
        if follower.data != followers[0].data:
            fix = 'use one or the other, and put a name that holds `<` in double quotes, as in "<5"'
            raise Mistake("syntax", tokens[-1].end, "this list mixes `,` and `<`", fix)
        if not follower.children[0] and len(followers) > 1:
            fix = 'remove the `<`, or put a name that holds it in double quotes, as in "<5"'
            raise Mistake("syntax", tokens[-1].end, "no name follows this `<`", fix)
        tokens += filter(None, follower.children[:1])
    return tokens, bool(followers) and followers[0].data == "above"


def _rising(tokens: Sequence[Token], values: Sequence[float], what: str) -> tuple[float, ...]:
    for token, before, value in zip(tokens[1:], values, values[1:], strict=False):
        if value <= before:
            raise Mistake(
                "range", token.start, f"{what} must rise", "list them from lowest to highest, once each"
            )
    return tuple(values)


def _spreads(scope: Scope, tree: Tree, what: str) -> tuple[tuple[str, float | None], ...]:
    def read_one(item: Tree) -> tuple[str, float | None]:
        name, size = item.children
        is_category = scope.input_attribute(name, size or name, f"`{tree.data}`").kind == "category"
        if is_category and size:
            message = f"{shown(name.text)} is a category, which has no {what}"
            raise Mistake("type", size.start, message, "remove the number")
        if not is_category and not size:
            fix = f"write it after the name, as in `{name.quoted} 1.5`"
            raise Mistake("type", name.start, f"{shown(name.text)} needs a {what}", fix)
        return name.text, spread(size, f"a {what}") if size else None

    items = tree.children[-1].children
    scope.refuse_decimal_commas([token for item in items for token in item.children if token])
    names = distinct((item.children[0] for item in items), "the attribute")
    scope.names[str(tree.data),] = dict.fromkeys(names, scope.layout)
    return scope.each(read_one, items)


_SHARE_SLACK = 0.5
"""How far each share may be off through rounding, in percentage points."""

_Fields = dict[str, Any]
_Item = tuple[Token, Token | None]
"""A value and its share."""


def read_attribute(scope: Scope, tree: Tree) -> Attribute:
    name, head, *rest = tree.children
    clauses = [each for each in rest if isinstance(each, Tree) and each.data in _CLAUSES]
    categories: list[Token]
    if head.type == "KIND":
        kind: Kind = "category" if head.key == "text" else head.key
        attribute, categories = Attribute(name.text, kind, layout=scope.layout), []
    elif head.type == "WHOLE":
        attribute, categories = Attribute(name.text, "number", whole=True, layout=scope.layout), []
    else:
        attribute, categories = _listed(scope, name, head, *rest[: len(rest) - len(clauses)])
    scope.declare(("column",), name, "the name")
    scope.declare_categories(name.text, categories)
    scope.attributes[name.text] = with_clauses(scope, attribute, clauses)
    return scope.attributes[name.text]


def read_amount_target(scope: Scope, tree: Tree) -> Target:
    name, kind, *clauses = tree.children
    target = Target(name.text, (), is_date=kind.key == "date", layout=scope.layout)
    return declare_target(scope, name, _with_target_clauses(scope, target, clauses))


def _with_target_clauses(scope: Scope, target: Target, clauses: Sequence[Tree]) -> Target:
    for clause in clauses:
        message = "a target takes only a range, a `label`, a `unit` and `internal`"
        _require(clause.data in ("limits", "label", "unit", "internal"), clause.children[0], message)
    others = [each for each in clauses if each.data != "internal"]
    said = with_clauses(scope, target.as_attribute(), others)
    target = replace(target, lowest=said.lowest, highest=said.highest, label=said.label, unit=said.unit)
    return replace(target, internal=len(others) < len(clauses))


def with_clauses(scope: Scope, attribute: Attribute, clauses: Sequence[Tree]) -> Attribute:
    given = {"usually"} if attribute.usually else set()
    for clause in clauses:
        keyword, *arguments = clause.children
        if clause.data in given:
            message = f"{shown(attribute.name)} already has this clause, or shares that say the same"
            raise Mistake("duplicate", keyword.start, message, "remove one of the two")
        given.add(clause.data)
        attribute = replace(attribute, **_CLAUSES[clause.data](scope, attribute, keyword, *arguments))
    return attribute


def _listed(
    scope: Scope, name: Token, first: Token, share: Token | None, *followers: Tree
) -> tuple[Attribute, list[Token]]:
    """`a, b`, `a < b`, either with shares, and either with `...` at its end. Also gives the categories."""
    if first.key in TYPE_NAMES and not followers and not share:
        fix = f'write `{TYPE_NAMES[first.key]}`, or "{first.text}" if that is the only category'
        raise Mistake("type", first.start, f"there is no type `{first.text}`", fix)
    items = [
        (first, share),
        *((each.children[0], each.children[1]) for each in followers if each.children[0]),
    ]
    is_open = items[-1][0].key == OTHERS
    for word, _ in items[: max(len(items) - 1, 1)]:
        if word.key == OTHERS:
            fix = (
                'put it after the categories; for any category, write `text`; for the dots themselves, "..."'
            )
            raise Mistake("syntax", word.start, "`...` must end a list of categories", fix)
    words, ordered = read_series(first, followers[: len(followers) - is_open])
    categories = distinct(words, "the category")
    attribute = Attribute(name.text, "category", categories, ordered, layout=scope.layout)
    if not any(share for _, share in items):
        return replace(attribute, unlisted="allowed" if is_open else "refused"), words
    values: list[Value | None] = [*categories, None] if is_open else [*categories]
    usually = _with_shares(items, values)
    return replace(attribute, usually=usually, unlisted="allowed" if is_open else "missing"), words


def _with_shares(items: Sequence[_Item], values: Sequence[Value | None]) -> tuple[Typical, ...]:
    """Every value needs a share if one has it, except `...`, which gets the rest."""
    shares = [number(share, "a share") for _, share in items if share]
    if not shares:
        return tuple(Typical(value) for value in values)
    for word, stated in items:
        if not stated and word.key != OTHERS:
            message = f"{shown(word.text)} has no share, but others here have one"
            raise Mistake("syntax", word.start, message, "give each a share, as in `a 60%, b 40%`, or none")
    if len(shares) < len(items):
        shares.append(max(round(100 - math.fsum(shares), 9), 0.0))
    if abs((total := math.fsum(shares)) - 100) > min(_SHARE_SLACK * len(shares), 50):
        message = f"these shares add up to {print_number(round(total, 6))}%, not to 100%"
        raise Mistake(
            "range", items[0][0].start, message, "correct them, or end with `...` for other categories"
        )
    return tuple(map(Typical, values, shares))


def _usually(scope: Scope, attribute: Attribute, _: Token, *typicals: Tree) -> _Fields:
    items: list[_Item] = [(each.children[0], each.children[1]) for each in typicals]
    is_open = attribute.kind == "category" and items[-1][0].key == OTHERS
    words = [word for word, _ in items[: len(items) - is_open]]
    if not any(share for _, share in items):
        scope.refuse_decimal_commas(words)
    values: list[Value | None] = [*scope.each(scope.value, words, attribute)]
    if is_open:
        values.append(None)
    return {"usually": _with_shares(items, values)}


def _missing(scope: Scope, attribute: Attribute, _: Token, words: Tree) -> _Fields:
    scope.refuse_decimal_commas(words.children)
    codes: list[Value] = []
    for word, text in zip(words.children, distinct(words.children, "the code"), strict=True):
        if text in attribute.categories:
            message = f"{shown(text)} is a category of {shown(attribute.name)}, so it cannot mean missing"
            raise Mistake("duplicate", word.start, message, "remove it from one of the two lists")
        quantity = read_quantity(text, attribute.kind)
        codes.append(text if quantity is None else quantity)
    return {"missing": tuple(codes)}


def _limits(scope: Scope, attribute: Attribute, keyword: Token, *ends: Token | None) -> _Fields:
    _require(attribute.kind != "category", keyword, "a range needs a number, a date or a time")
    lowest, highest = (scope.quantity(end, attribute) if end else None for end in (None, *ends)[-2:])
    if lowest is not None and highest is not None and lowest > highest:
        raise Mistake("range", keyword.start, "this range is empty", "write its lower end first")
    return {"lowest": lowest, "highest": highest}


def _direction(
    scope: Scope, attribute: Attribute, direction: Token, favoured: Token | None = None
) -> _Fields:
    if attribute.kind == "category" and not attribute.ordered:
        words = f"{direction.key} {'favours' if favoured else 'is better'}"
        message = f"`{words}` needs a number, a date or ordered categories"
        raise Mistake("type", direction.start, message, "order the categories, as in `low < mid < high`")
    if favoured and len(scope.owner(favoured).classes) != 2:
        fix = f"order the classes, as in `C < B < A`, and write `{direction.key} is better`"
        raise Mistake("type", favoured.start, "`favours` needs a target with two classes", fix)
    return {"better": direction.key, "favours": favoured and favoured.text}


def _closed(_: Scope, attribute: Attribute, keyword: Token) -> _Fields:
    is_complete = bool(attribute.categories) and attribute.unlisted != "allowed"
    _require(is_complete, keyword, "`closed` needs a list of categories that does not end with `...`")
    return {"unlisted": "refused"}


def _percent(_: Scope, attribute: Attribute, keyword: Token) -> _Fields:
    _require(attribute.kind == "number", keyword, "`in %` needs a number")
    return {"percent": True}


def _unit(_: Scope, attribute: Attribute, keyword: Token, unit: Token) -> _Fields:
    _require(attribute.kind == "number", keyword, "a `unit` needs a number")
    if unit.text.strip() in ("", "%"):
        raise Mistake("type", unit.start, "this is no unit", 'write one such as "kg", or the clause `in %`')
    return {"unit": unit.text}


def _internal(_: Scope, attribute: Attribute, keyword: Token) -> _Fields:
    raise Mistake("type", keyword.start, "only a target can be `internal`", "remove this clause")


def _require(is_met: bool, keyword: Token, message: str) -> None:
    if not is_met:
        raise Mistake("type", keyword.start, message, "remove this clause, or change the attribute's type")


_CLAUSES: dict[str, Any] = {
    "usually": _usually,
    "missing": _missing,
    "limits": _limits,
    "direction": _direction,
    "closed": _closed,
    "percent": _percent,
    "unit": _unit,
    "internal": _internal,
    "label": lambda _scope, _attribute, _keyword, text: {"label": text.text},
    "required": lambda *_: {"required": True},
    "never_used": lambda *_: {"never_used": True},
}


def words_in(tree: Tree | Token | None) -> Iterator[str]:
    """Every word of a formula, apart from the conditions of its `if` expressions, which are read later."""
    waiting = [tree]
    while waiting:
        item = waiting.pop()
        if isinstance(item, Tree):
            waiting += item.children[2:] if item.data == "conditional" else item.children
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
        if clause.data not in ("usually", "direction", "never_used", "label", "unit", "internal"):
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
        scope.quantity(replace(value, text=without_zone(text)), attribute)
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
