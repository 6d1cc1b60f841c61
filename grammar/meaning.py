"""What conditions mean whatever their wording: a key to compare them by, and the columns they read."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace

from kb.grammar.conditions import columns_of
from kb.grammar.expressions import sources
from kb.grammar.lowering import (
    Count,
    Every,
    Measured,
    Member,
    Neutral,
    Ranked,
    Some,
    Test,
    TextTest,
    is_crisp,
)
from kb.grammar.model import Otherwise, Rule, RuleSet


def meaning(test: Test) -> Hashable:
    """A key under which conditions that differ only in wording are equal.

    Lowering has already removed definitions, `not` and `between`. This removes order and brackets.
    """
    if isinstance(test, Every | Some):
        if not is_crisp(test):
            return type(test).__name__, test.negated, _bag(test.parts)
        parts = frozenset(map(meaning, _flat(test)))
        return next(iter(parts)) if len(parts) == 1 else (type(test).__name__, parts)
    if isinstance(test, Neutral):
        return meaning(test.test), test.degree
    if isinstance(test, Member):
        return test.attribute, frozenset(test.values), test.negated
    if isinstance(test, TextTest):
        return replace(test, text=test.spelled(test.text))
    if isinstance(test, Measured):
        return test.measure, tuple(sorted(test.centre)), test.operator, test.value, test.width
    if isinstance(test, Count):
        return test.needed, _bag(test.parts)
    if isinstance(test, Ranked):
        return frozenset(test.concepts), meaning(test.gate), test.negated
    return test


def single_tests(test: Test) -> Iterator[Test]:
    """The tests that `and`, `or` and `at least` join."""
    if isinstance(test, Every | Some | Count):
        for part in test.parts:
            yield from single_tests(part)
    elif isinstance(test, Neutral):
        yield from single_tests(test.test)
    else:
        yield test


def columns_read(line: Rule | Otherwise, rules: RuleSet) -> dict[str, str]:
    """The columns that a line names, and those behind its `let` values. Other decisions are not entered.

    Each comes with the named column that leads to it.
    """
    parts = rules.walk(line.condition) if isinstance(line, Rule) else ()
    waiting = [name for part in parts for name in columns_of(part)]
    waiting += [each.name for each in sources(line.amount)] if line.amount else []
    found = {name: name for name in waiting}
    while waiting and rules.lets:
        if rules.attribute_by_name[name := waiting.pop()].formula:
            behind = [each for each in rules.uses[name] if each not in found]
            found |= dict.fromkeys(behind, found[name])
            waiting += behind
    return found


def resting_on(rules: RuleSet, names: Iterable[str]) -> set[str]:
    """These columns, and every `let` and target that is worked out from one of them."""
    users = defaultdict(list)
    for user, used in rules.uses.items():
        for name in used:
            users[name].append(user)
    found, waiting = set(), list(names)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += users[name]
    return found


def _flat(test: Every | Some) -> list[Test]:
    nested = (_flat(part) if isinstance(part, type(test)) else [part] for part in test.parts)
    return [part for parts in nested for part in parts]


def _bag(parts: tuple[Test, ...]) -> Hashable:
    return frozenset(Counter(map(meaning, parts)).items())
