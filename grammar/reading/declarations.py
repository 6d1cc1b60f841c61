"""Declarations, from syntax trees."""

from collections.abc import Sequence
from typing import Literal, cast

from kb.grammar import model
from kb.grammar.limits import MAX_CLASSES
from kb.grammar.reading.scope import Scope, distinct, number, share, spread
from kb.grammar.syntax.mistakes import Mistake, shown
from kb.grammar.syntax.tokens import Token
from kb.grammar.syntax.trees import Tree
from kb.grammar.words import bare_label_type, quote

_ORDERS = ("lowest", "nearest", "highest")


def read_target(scope: Scope, tree: Tree) -> model.Target:
    name, first, *followers, cuts = tree.children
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
    return declare_target(scope, name, target, words)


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
