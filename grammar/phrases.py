"""Conditions, expressions and values as text."""

from kb.grammar import conditions as written
from kb.grammar.conditions import Condition, Value
from kb.grammar.expressions import (
    FUNCTIONS,
    NEGATION_PRECEDENCE,
    PRECEDENCE,
    SHIFTS,
    SPANS,
    Arithmetic,
    Call,
    Chance,
    Conditional,
    Constant,
    Expression,
    Name,
    Negative,
    sources,
)
from kb.grammar.model import Attribute, Choice, Odds, RuleSet
from kb.grammar.times import print_date, print_time
from kb.grammar.words import print_number, print_string, quote

_PRINTERS = {"number": print_number, "date": print_date, "time": print_time}
CONDITIONAL, _PHRASE, _ATOM = 0, 5, 6
"""The precedences beyond the operators': of `if`, of `year of T` and its kin, and of a name or a call."""


def print_value(value: Value, attribute: Attribute) -> str:
    if isinstance(value, str):
        return quote(value)
    return _PRINTERS[attribute.kind](value)


def print_name(name: str) -> str:
    """A column's name where a number could stand as well."""
    return print_string(name) if name[:1] in "0123456789.+-−" else quote(name)


def print_word(word: str) -> str:
    """The word of a term or concept."""
    return print_string(word) if word.lower() in ("missing", "known") else quote(word)


def print_condition(condition: Condition | None, rules: RuleSet) -> str:
    """The condition on one line; `always` for none."""
    match condition:
        case None:
            return "always"
        case written.Near(measure, centre, operator, value, width):
            attributes = rules.attribute_by_name
            pairs = ", ".join([f"{quote(name)} = {print_value(at, attributes[name])}" for name, at in centre])
            return f"{measure} to ({pairs}) {operator} {print_number(value)}{_softness(width)}"
        case written.Relation(left):
            return f"{print_expression(left, CONDITIONAL)} {print_predicate(condition, rules)}"
        case written.Chain(first, (before, after), middle, last):
            low, own, high = (print_expression(each, CONDITIONAL) for each in (first, middle, last))
            return f"{low} {before} {own} {after} {high}"
        case written.And(parts):
            return " and ".join(print_part(part, rules) for part in parts)
        case written.Or(parts):
            return " or ".join(print_part(part, rules) for part in parts)
        case written.Named(name):
            return quote(name)
        case written.Rank(parts):
            return f"rank({print_condition(written.And(parts), rules)})"
        case written.AtLeast(needed, parts):
            return f"at least {needed} of ({', '.join(print_condition(part, rules) for part in parts)})"
        case written.Not(written.IsWord(name, _)):
            return f"{quote(name)} {print_predicate(condition, rules)}"
        case written.Not(written.Named() | written.Rank() as part):
            return f"not {print_condition(part, rules)}"
        case written.Not(part):
            return f"not ({print_condition(part, rules)})"
        case _:
            return f"{quote(condition.attribute)} {print_predicate(condition, rules)}"


def print_predicate(test: Condition, rules: RuleSet) -> str:
    """What a single test says after its subject, such as `> 3` or `is not missing`."""
    if isinstance(test, written.Relation):
        kind = test.right.kind if isinstance(test.right, Constant) else "number"
        softness = _softness(test.width) if test.fully is None else f" fully at {_PRINTERS[kind](test.fully)}"
        return f"{test.operator} {_right_side(test.left, test.right, rules)}{softness}"
    if isinstance(test, written.Not) and isinstance(test.part, written.IsWord):
        return f"is not {print_word(test.part.word)}"
    assert isinstance(test, written.AttributeTest)
    attribute = rules.attribute_by_name[test.attribute]
    match test:
        case written.Between(_, str(low), str(high)) if not attribute.categories:
            return f"between {_as_text(low, attribute, rules)} and {_as_text(high, attribute, rules)}"
        case written.Compare(name, operator, str(value)) if _names_a_column(value, name, rules):
            return f"{operator} {_as_text(value, attribute, rules)}"
        case written.Compare(_, "<" | "<=" | ">" | ">=" as order, str(value)) if not attribute.categories:
            return f"{order} {print_string(value)}"
        case written.Compare(_, operator, value):
            return f"{operator} {print_value(value, attribute)}{print_softness(test, attribute)}"
        case written.Between(_, low, high, low_width, high_width):
            start = print_value(low, attribute) + _softness(low_width)
            return f"between {start} and {print_value(high, attribute)}{_softness(high_width)}"
        case written.In(_, values, negated):
            listed = ", ".join(print_value(value, attribute) for value in values)
            return f"not in ({listed})" if negated else f"in ({listed})"
        case written.IsMissing(_, negated):
            return "is not missing" if negated else "is missing"
        case written.IsWord(_, word):
            return f"is {print_word(word)}"
        case written.HasText(_, place, text):
            return f"{place} {print_string(text)}"


def _as_text(value: str, attribute: Attribute, rules: RuleSet) -> str:
    """The value in quotes, and marked as text if the name of a column would have those quotes too."""
    is_ambiguous = quote(value) != value and _names_a_column(value, attribute.name, rules)
    return f"text {print_string(value)}" if is_ambiguous else print_string(value)


def _names_a_column(value: str, attribute: str, rules: RuleSet) -> bool:
    """Whether a value of this attribute would be read as the name of another."""
    other = rules.attribute_by_name.get(value)
    is_comparable = other is not None and other.kind == "category" and value != attribute
    return is_comparable and not rules.attribute_by_name[attribute].categories


def _right_side(left: Expression, right: Expression, rules: RuleSet) -> str:
    """A declared category wins over a column of the same name, unless that is in brackets."""
    text = print_expression(right, CONDITIONAL)
    if isinstance(left, Name) and isinstance(right, Name):
        own = rules.attribute_by_name[left.name]
        if own.kind == "category":
            return (
                f"({quote(right.name)})" if right.name in (*own.categories, own.name) else quote(right.name)
            )
    return text


def print_expression(expression: Expression, above: int = -1) -> str:
    """The expression, in brackets unless it binds more tightly than the precedence `above`."""
    precedence = _ATOM
    match expression:
        case Constant(value, kind):
            text = _PRINTERS[kind](value)
            precedence = NEGATION_PRECEDENCE if text[0] == "-" else _ATOM
        case Name(name):
            text = print_name(name)
        case Chance(name, conclusion):
            text, precedence = f"chance of {quote(name)} = {quote(conclusion)}", _PHRASE
        case Negative(operand):
            text, precedence = f"-{print_expression(operand, NEGATION_PRECEDENCE)}", NEGATION_PRECEDENCE
        case Arithmetic(operators, (first, *others)):
            precedence = PRECEDENCE[operators[0]]
            pieces = (
                f" {sign} {print_expression(each, precedence)}"
                for sign, each in zip(operators, others, strict=True)
            )
            is_shifted = isinstance(first, Call) and first.function in SHIFTS
            text = print_expression(first, CONDITIONAL if is_shifted else precedence) + "".join(pieces)
        case Conditional(_, chosen, other, wording):
            text = f"if {wording} then {print_expression(chosen, CONDITIONAL)} else {print_expression(other)}"
            precedence = CONDITIONAL
        case Call(function, (date, count)) if function in SHIFTS:
            (sign, unit), precedence = function.split(), PRECEDENCE["+"]
            duration = f"{print_expression(count, precedence)} {unit}{'' if count == Constant(1) else 's'}"
            text = f"{print_expression(date, CONDITIONAL)} {sign} {duration}"
        case Call(function, operands) if function in FUNCTIONS:
            text = f"{function}({', '.join(map(print_expression, operands))})"
        case Call(function, operands):
            ends = " to ".join(print_expression(each, _PHRASE) for each in operands)
            text, precedence = f"{function} {'from' if function in SPANS else 'of'} {ends}", _PHRASE
    return text if precedence > above else f"({text})"


def print_points(formula: Expression) -> str:
    """Points that are a formula, with their sign."""
    text = print_expression(formula, CONDITIONAL)
    return text if text.startswith("-") else f"+{text}"


def print_factor(factor: Expression) -> str:
    return f"× {print_expression(factor, PRECEDENCE['+'])}"


def conditional(condition: Condition, chosen: Expression, other: Expression, rules: RuleSet) -> Conditional:
    """An `if … then … else`. `rules` declares the columns and the definitions that its condition uses."""
    reads: dict[Name | Chance, None] = {}
    waiting, entered = [condition], set[str]()
    while waiting:
        for part in written.walk(waiting.pop()):
            if isinstance(part, written.Named) and part.name in rules.condition_by_name.keys() - entered:
                entered.add(part.name)
                waiting.append(rules.condition_by_name[part.name])
            sides = written.expressions_of(part) or map(Name, written.columns_of(part))
            reads.update((source, None) for side in sides for source in sources(side))
    return Conditional(condition, chosen, other, print_condition(condition, rules), tuple(reads))


def print_choice_test(choice: Choice) -> str:
    measure, bound = ("chance", choice.chance) if choice.points is None else ("points", choice.points)
    return f"{measure} {choice.operator} {print_number(bound)}"


def print_odds_scale(line: Odds) -> str:
    odds, points, doubling = map(print_number, (line.odds, line.points, line.doubling))
    reasons = "" if line.reasons_for is None else f"; reasons for {quote(line.reasons_for)}"
    return f"{odds} at {points} points and double every {doubling} points{reasons}"


def print_part(part: Condition, rules: RuleSet) -> str:
    """One part of an `and` or `or`."""
    text = print_condition(part, rules)
    return f"({text})" if isinstance(part, written.And | written.Or) else text


def print_softness(test: written.Compare, attribute: Attribute) -> str:
    """What follows a comparison's value: ` ± 2`, ` fully at 170` or nothing."""
    return _softness(test.width) if test.fully is None else f" fully at {print_value(test.fully, attribute)}"


def _softness(width: float) -> str:
    return f" ± {print_number(width)}" if width else ""
