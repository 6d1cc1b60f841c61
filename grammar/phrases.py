"""Conditions and values as text."""

from kb.grammar import conditions as written
from kb.grammar.conditions import Condition, Value
from kb.grammar.model import Attribute, RuleSet
from kb.grammar.times import print_date, print_time
from kb.grammar.words import print_number, print_string, quote

_PRINTERS = {"number": print_number, "date": print_date, "time": print_time}


def print_value(value: Value, attribute: Attribute) -> str:
    if isinstance(value, str):
        return quote(value)
    return _PRINTERS[attribute.kind](value)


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
        case written.Not(written.IsWord(attribute, word)):
            return f"{quote(attribute)} is not {print_word(word)}"
        case written.Not(written.Named() | written.Rank() as part):
            return f"not {print_condition(part, rules)}"
        case written.Not(part):
            return f"not ({print_condition(part, rules)})"
        case _:
            attribute_name = condition.attribute
            return f"{quote(attribute_name)} {_test(condition, rules.attribute_by_name[attribute_name])}"


def print_part(part: Condition, rules: RuleSet) -> str:
    """One part of an `and` or `or`."""
    text = print_condition(part, rules)
    return f"({text})" if isinstance(part, written.And | written.Or) else text


def _test(test: written.AttributeTest, attribute: Attribute) -> str:
    match test:
        case written.Compare(_, operator, value):
            return f"{operator} {print_value(value, attribute)}{print_softness(test, attribute)}"
        case written.Between(_, low, high, low_width, high_width):
            start = print_value(low, attribute) + _softness(low_width)
            return f"between {start} and {print_value(high, attribute)}{_softness(high_width)}"
        case written.In(_, values, negated):
            return f"{'not ' * negated}in ({', '.join(print_value(value, attribute) for value in values)})"
        case written.IsMissing(_, negated):
            return f"is {'not ' * negated}missing"
        case written.IsWord(_, word):
            return f"is {print_word(word)}"


def print_softness(test: written.Compare, attribute: Attribute) -> str:
    """What follows a comparison's value: ` ± 2`, ` fully at 170` or nothing."""
    return _softness(test.width) if test.fully is None else f" fully at {print_value(test.fully, attribute)}"


def _softness(width: float) -> str:
    return f" ± {print_number(width)}" if width else ""
