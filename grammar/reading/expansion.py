"""What can be checked only with definitions written out: cycles, sizes, gates and gaps."""

from dataclasses import dataclass

from kb.grammar import conditions as written
from kb.grammar import limits
from kb.grammar.conditions import Condition, parts_of, walk
from kb.grammar.expressions import sources
from kb.grammar.graph.order import Cycle, in_order
from kb.grammar.lowering import Lowering, split_gap
from kb.grammar.model import Definition, Layout, OtherwiseNearest, Rule, RuleSet, is_fallback
from kb.grammar.syntax.mistakes import Errors, shown

_MOST_CYCLES = 10
_VALUES_FOR_A_TEST = 10  # This many values of an `in` list count as one test.


@dataclass(frozen=True, slots=True)
class _Extent:
    """The size of a condition with its definitions expanded. `borrowed` counts the tests from those."""

    depth: int = 0
    tests: int = 0
    borrowed: int = 0
    soft: bool = False
    soft_gate: bool = False


def check_expansion(rules: RuleSet, errors: Errors) -> None:
    extents: dict[str, _Extent] = {}
    borrowed = 0
    statements: list[Definition | Rule] = [*_in_dependency_order(rules, errors), *rules.written_rules]
    statements += (Rule("", each, "") for each in rules.inner_conditions)
    for statement in statements:
        extent = _measure(statement.condition, extents) if statement.condition else _Extent()
        if _is_sound(statement, extent, errors):
            borrowed += extent.borrowed
            if isinstance(statement, Definition):
                extents[statement.name] = extent
        if borrowed > limits.MAX_EXPANDED_TESTS:
            message = f"by this line, definitions stand for more than {limits.MAX_EXPANDED_TESTS:,} tests"
            errors.add("limit", statement.layout, message, "use large definitions fewer times")
            return


def check_order(rules: RuleSet, errors: Errors) -> None:
    """Reports decisions, or the conditions of `let` lines, that depend on each other in a cycle."""
    try:
        in_order(rules.uses if rules.others or rules.lets else {})
    except Cycle as cycle:
        layouts = {each.target.name: each.target.layout for each in rules.deciders}
        place = next((layouts[name] for name in cycle.names if name in layouts), None)
        report_cycle(cycle.names, place or rules.attribute_by_name[cycle.names[0]].layout, errors)


def report_cycle(names: list[str], place: Layout, errors: Errors, what: str = "values") -> None:
    path = " uses ".join(map(shown, [*names, names[0]][:8])) + (" ..." if len(names) >= 8 else "")
    errors.add(
        "cycle", place, f"{what} go round in a cycle: {path}", f"write one of these {what} without the others"
    )


def check_gaps(rules: RuleSet, errors: Errors) -> None:
    """Reports rules that need a gap for `nearest` and have none. The rules must be otherwise valid."""
    lower = Lowering(rules)
    for decider, stage in ((each, stage) for each in rules.deciders for stage in each.stages):
        fallback = decider.otherwise if is_fallback(stage, decider) else None
        if isinstance(fallback, OtherwiseNearest) and not stage.rules:
            message = f"the stage {shown(fallback.stage)} has no rule to be nearest"
            errors.add("no-gap", fallback.layout, message, "add a rule to it, or write `otherwise CLASS`")
        if fallback or stage.traits.needs_gaps:
            for rule in stage.rules:
                if not split_gap(lower(rule.condition)):
                    message = f"`nearest` cannot tell how near a row is to rule {shown(rule.label)}"
                    fix = "give it exactly one `distance ... <=`, `similarity ... >=` or `at least` test"
                    errors.add("no-gap", rule.layout, message, f"{fix}, joined to any others by `and`")


def _in_dependency_order(rules: RuleSet, errors: Errors) -> list[Definition]:
    by_name = {definition.name: definition for definition in rules.definitions}
    uses = {
        name: [part.name for part in walk(definition.condition) if isinstance(part, written.Named)]
        for name, definition in by_name.items()
    }
    for _ in range(_MOST_CYCLES):
        try:
            return [by_name[name] for name in in_order(uses)]
        except Cycle as cycle:
            report_cycle(cycle.names, by_name[cycle.names[0]].layout, errors, "definitions")
            uses.update({name: [] for name in cycle.names})
    return []


def _measure(condition: Condition, extents: dict[str, _Extent]) -> _Extent:
    if isinstance(condition, written.Named):
        used = extents.get(condition.name, _Extent())
        return _Extent(used.depth + 1, used.tests, used.tests, used.soft)
    parts = parts_of(condition)
    if not parts:
        return _Extent(0, _size(condition), 0, _is_soft(condition))
    inner = [_measure(part, extents) for part in parts]
    is_rank = isinstance(condition, written.Rank)
    gates = (each for part, each in zip(parts, inner, strict=True) if not isinstance(part, written.IsWord))
    return _Extent(
        1 + max(each.depth for each in inner),
        sum(each.tests for each in inner),
        sum(each.borrowed for each in inner),
        not isinstance(condition, written.AtLeast) and any(each.soft for each in inner),
        any(each.soft_gate for each in inner) or (is_rank and any(gate.soft for gate in gates)),
    )


def _size(test: Condition) -> int:
    if expressions := written.expressions_of(test):
        return 1 + sum(1 for each in expressions for _ in sources(each))
    if isinstance(test, written.In):
        return 1 + len(test.values) // _VALUES_FOR_A_TEST
    return max(1, len(test.centre)) if isinstance(test, written.Near) else 1


def _is_soft(test: Condition) -> bool:
    if isinstance(test, written.Between):
        return bool(test.low_width or test.high_width)
    if isinstance(test, written.Compare | written.Relation):
        return bool(test.width) or test.fully is not None
    return bool(test.width) if isinstance(test, written.Near) else isinstance(test, written.IsWord)


def _is_sound(statement: Definition | Rule, extent: _Extent, errors: Errors) -> bool:
    if extent.soft_gate:
        fix = "inside `rank`, use concepts and crisp tests only: no `±`, term or other `rank`"
        errors.add("rank", statement.layout, "a gate of this `rank` is soft", fix)
    elif extent.depth > limits.MAX_NESTING:
        message = f"with its definitions, this is nested more than {limits.MAX_NESTING} levels deep"
        errors.add("limit", statement.layout, message, "use fewer definitions inside one another")
    elif extent.borrowed > limits.MAX_RULE_TESTS:
        message = f"the definitions here stand for more than {limits.MAX_RULE_TESTS:,} tests"
        errors.add("limit", statement.layout, message, "use each definition fewer times")
    else:
        return True
    return False
