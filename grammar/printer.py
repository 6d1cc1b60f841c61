"""Rule sets as text. Reading the text back gives an equal rule set with the same comments."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from types import MappingProxyType

from kb.grammar import model
from kb.grammar.conditions import And, Condition, Or, Value
from kb.grammar.decision_table.layout import print_table, tables_need_labels
from kb.grammar.model import Layout, Rule, RuleSet, Stage
from kb.grammar.phrases import (
    print_choice_test,
    print_condition,
    print_expression,
    print_factor,
    print_odds_scale,
    print_part,
    print_points,
    print_value,
    print_word,
)
from kb.grammar.problems import display_width, visible
from kb.grammar.words import (
    OTHERS,
    TYPE_KEYWORDS,
    TYPE_NAMES,
    bare_label_type,
    print_number,
    print_string,
    quote,
)

__all__ = [
    "print_choice",
    "print_conclusion",
    "print_condition",
    "print_declaration",
    "print_example",
    "print_odds",
    "print_otherwise",
    "print_rule",
    "print_rules",
    "print_stage_heading",
    "print_value",
    "quote",
    "tables_need_labels",
]

LINE_WIDTH = 84
_INDENT = "  "
_NOTE_COLUMN = 70
"""The column where notes start. It is fixed, so that changing one rule moves no other rule's note."""

Declaration = (
    model.Target
    | model.Attribute
    | model.Cost
    | model.Definition
    | model.Term
    | model.Concept
    | model.Similarity
    | model.Distance
    | model.Scale
    | model.Reduct
)
_Ending = model.Otherwise | model.OtherwiseNearest
_Entry = tuple[Layout, list[str], str | None]
"""A statement's comments, its lines and its note."""


def print_rules(rules: RuleSet, notes: Mapping[str, str] = MappingProxyType({})) -> str:
    """The whole file. `notes` go beside the rules with those labels, after `#>`."""
    blocks = ("\n".join(_lay_out(entries)) for entries in _blocks(rules, notes) if entries)
    closing = ["\n".join(f"#{comment}" for comment in rules.closing)] if rules.closing else []
    return "\n\n".join([*blocks, *closing]) + "\n"


def print_rule(rule: Rule, rules: RuleSet, *others: Rule) -> str:
    """One rule on one line, without its comments. `others` are its copies for the stage's further targets."""
    if rule.condition is None:
        return f"{_label(rule)}always {_ending(rule, *others)}"
    return f"{_label(rule)}if {print_condition(rule.condition, rules)} then {_ending(rule, *others)}"


def print_conclusion(rule: Rule, *others: Rule) -> str:
    """The class or amount, with its bound, points or confidence."""
    if rule.amount and rule.is_added:
        return print_points(rule.amount)
    if rule.amount and rule.is_factor:
        return print_factor(rule.amount)
    bound = f"{rule.bound} " if rule.bound else ""
    points = "" if rule.points is None else f" {'+' if rule.points >= 0 else ''}{print_number(rule.points)}"
    return f"{bound}{_results(rule, *others)}{points}{_confidence(rule, *others)}".lstrip()


def _results(*copies: Rule | model.Otherwise) -> str:
    """The classes and amounts. A rule that gives points to an amount has neither."""
    return ", ".join(
        print_expression(line.amount) if line.amount else line.conclusion and quote(line.conclusion)
        for line in copies
    )


def print_stage_heading(stage: Stage, target: str | None = None) -> str:
    """The `decide` line, which names its targets in a file that has several."""
    names = stage.targets or ([] if target is None else [target])
    named = ", ".join(print_string(name) if name.lower() == "by" else quote(name) for name in names)
    around = "" if stage.around is None else f" around {quote(stage.around)}"
    ending = "" if stage.name is None else f" as {quote(stage.name)}"
    return f"decide {named}{' ' if named else ''}by {stage.policy}{around}{ending}"


def print_choice(choice: model.Choice) -> str:
    return f"choose {quote(choice.conclusion)} if {print_choice_test(choice)}"


def print_odds(line: model.Odds) -> str:
    return f"odds of {quote(line.conclusion)} are {print_odds_scale(line)}"


def print_example(example: model.Example) -> str:
    return " ".join(_example_halves(example))


def _example_halves(example: model.Example) -> tuple[str, str]:
    def listed(pairs: Iterable[tuple[str, str | None]]) -> str:
        return ", ".join(
            quote(name) + (" is missing" if text is None else f" = {quote(text)}") for name, text in pairs
        )

    title = "" if example.title is None else f" {print_string(example.title)}"
    return (
        f"example{title}: {listed(example.given)}".rstrip(),
        f"gives {example.ending or listed(example.expected)}",
    )


def _example_lines(example: model.Example) -> list[str]:
    line, (case, result) = print_example(example), _example_halves(example)
    return [line] if display_width(line) <= LINE_WIDTH else [case, _INDENT * 3 + result]


def print_otherwise(otherwise: _Ending, *others: _Ending) -> str:
    """`others` are the line's parts for the further targets of its stage."""
    if isinstance(otherwise, model.OtherwiseNearest):
        return f"otherwise nearest in {quote(otherwise.stage)}"
    parts = [each for each in (otherwise, *others) if isinstance(each, model.Otherwise)]
    return f"otherwise {_results(*parts)}{_confidence(*parts)}"


def print_declaration(declaration: Declaration, rules: RuleSet) -> str:
    """One declaration on one line, without its comments."""

    def value(name: str, number: float) -> str:
        return print_value(number, rules.attribute_by_name[name])

    match declaration:
        case model.Target(name, ()):
            return f"target {quote(name)}: {declaration.as_attribute().kind}{_target_clauses(declaration)}"
        case model.Attribute(name, formula=formula) if formula:
            return f"let {quote(name)} = {print_expression(formula)}{''.join(_clauses(declaration))}"
        case model.Target(name, classes, ordered, cuts):
            ending = f", cuts {', '.join(map(print_number, cuts))}" if cuts else ""
            reads_as_amount = [*map(str.lower, classes)] in (["number"], ["date"])
            is_plain = declaration.labels == bare_label_type(classes) and not reads_as_amount
            spell = quote if is_plain else print_string
            listed = _series([spell(each) for each in classes], ordered)
            return f"target {quote(name)}: {listed}{ending}{_target_clauses(declaration)}"
        case model.Attribute():
            clauses = "".join(_clauses(declaration))
            return f"attribute {quote(declaration.name)}: {print_type(declaration)}{clauses}"
        case model.Cost(conclusion, cost):
            owners = [each for each in rules.deciders if conclusion in each.target.classes]
            own = next((each for each in owners if any(line is declaration for line in each.costs)), None)
            named = f"{quote(own.target.name)} = " if own and len(owners) > 1 else ""
            return f"cost of missing {named}{quote(conclusion)}: {print_number(cost)}"
        case model.Definition(name, condition):
            return f"define {quote(name)} = {print_condition(condition, rules)}"
        case model.Term(name, word, points):
            listed = ", ".join(f"{value(name, at)} -> {print_number(degree)}" for at, degree in points)
            return f"term {quote(name)} is {print_word(word)}: {listed}"
        case model.Concept(name, word, order, centre):
            ending = f" {value(name, centre)}" if order == "nearest" else ""
            return f"concept {quote(name)} is {print_word(word)}: {order}{ending}"
        case model.Similarity(sigmas):
            return f"similarity gaussian: {_spreads(sigmas)}"
        case model.Distance(epsilon, ranges):
            return f"distance connection {print_number(epsilon)}: {_spreads(ranges)}"
        case model.Scale(name, word, cuts, groups):
            named = ", ".join(f"{quote(group)} = ({', '.join(map(quote, each))})" for group, each in groups)
            view = named or f"cuts {', '.join(value(name, cut) for cut in cuts)}"
            return f"scale {quote(name)} {quote(word)}: {view}"
        case model.Reduct(method, attributes):
            each = (quote(name) + ("" if at is None else f" at {quote(at)}") for name, at in attributes)
            return f"reduct {quote(method)}: {', '.join(each)}".rstrip()


def print_type(attribute: model.Attribute) -> str:
    """The kind, or the list of categories with any shares."""
    if attribute.kind != "category":
        return "whole number" if attribute.whole else attribute.kind
    if not attribute.categories:
        return "text"
    first, *others = attribute.categories
    reads_as_type = first.lower() in TYPE_KEYWORDS or (first.lower() in TYPE_NAMES and not others)
    words = [print_string(first) if reads_as_type else quote(first), *map(quote, others)]
    if attribute.unlisted == "allowed":
        words.append(OTHERS)
    if _lists_shares(attribute):
        words = [word + _share(each) for word, each in zip(words, attribute.usually, strict=True)]
    listed = len(attribute.categories)
    return ", ".join([_series(words[:listed], attribute.ordered), *words[listed:]])


def _lists_shares(attribute: model.Attribute) -> bool:
    """Whether the typical values can be written as shares in the list of categories."""
    listed = [*attribute.categories, None] if attribute.unlisted == "allowed" else [*attribute.categories]
    shared = [each.value for each in attribute.usually if each.share is not None]
    return bool(attribute.categories) and shared == listed


def _share(typical: model.Typical) -> str:
    return "" if typical.share is None else f" {print_number(typical.share)}%"


def _clauses(attribute: model.Attribute) -> Iterator[str]:
    def value(each: Value | None) -> str:
        return OTHERS if each is None else print_value(each, attribute)

    if attribute.favours:
        yield f"; {attribute.better} favours {quote(attribute.favours)}"
    elif attribute.better:
        yield f"{';' if attribute.categories or attribute.formula else ','} {attribute.better} is better"
    if _lists_shares(attribute) and attribute.unlisted == "refused":
        yield "; closed"
    if attribute.percent:
        yield "; in %"
    if attribute.usually and not _lists_shares(attribute):
        yield f"; usually {', '.join(value(each.value) + _share(each) for each in attribute.usually)}"
    if attribute.missing:
        yield f"; missing {', '.join(map(value, attribute.missing))}"
    if attribute.lowest is not None or attribute.highest is not None:
        start = "up" if attribute.lowest is None else f"from {value(attribute.lowest)}"
        yield f"; {start}" + ("" if attribute.highest is None else f" to {value(attribute.highest)}")
    if attribute.required:
        yield "; required"
    if attribute.never_used:
        yield "; never used"
    for word, text in (("unit", attribute.unit), ("label", attribute.label)):
        if text is not None:
            yield f"; {word} {print_string(text)}"


def _target_clauses(target: model.Target) -> str:
    limited = replace(target.as_attribute(), lowest=target.lowest, highest=target.highest)
    return "".join(_clauses(limited)) + ("; internal" if target.internal else "")


def _series(words: list[str], ordered: bool) -> str:
    if ordered:
        return " < ".join(words) if len(words) > 1 else f"{words[0]} <"
    return ", ".join(words)


def _spreads(spreads: Iterable[tuple[str, float | None]]) -> str:
    return ", ".join(quote(name) + ("" if by is None else f" {print_number(by)}") for name, by in spreads)


def _confidence(*copies: Rule | model.Otherwise) -> str:
    confidence = model.confidence_of(copies)
    return "" if confidence is None else f" confidence {print_number(confidence)}"


def _label(rule: Rule) -> str:
    return ("keep " if rule.keep else "") + (f"{quote(rule.label)}: " if rule.label else "")


def _ending(rule: Rule, *others: Rule) -> str:
    because = "" if rule.because is None else f" because {print_string(rule.because)}"
    return print_conclusion(rule, *others) + because


def _blocks(rules: RuleSet, notes: Mapping[str, str]) -> Iterator[list[_Entry]]:
    """The statements, in the groups that blank lines set apart."""

    def declared(*declarations: Declaration | None) -> list[_Entry]:
        return [(each.layout, [print_declaration(each, rules)], None) for each in declarations if each]

    yield [(rules.opening, [f"kb {model.LANGUAGE_VERSION}"], None)]
    costs = (cost for each in rules.deciders for cost in each.costs)
    yield declared(*(each.target for each in rules.deciders), *rules.attributes, *costs)
    yield declared(*rules.lets)
    yield declared(*rules.terms, *rules.concepts, rules.similarity, rules.distance)
    yield declared(*rules.scales, rules.reduct)
    yield [
        (each.layout, _wrap(f"define {quote(each.name)} = ", each.condition, [], rules), None)
        for each in rules.definitions
    ]
    with_labels = tables_need_labels(rules)
    yield from (list(_stage(shared, rules, notes, with_labels)) for shared in rules.written_stages)
    for last in (each.otherwise for each in rules.deciders if not each.stages and each.otherwise):
        yield [(last.layout, [print_otherwise(last)], None)]
    yield [(each.layout, _example_lines(each), None) for each in rules.examples]
    if rules.reference:
        yield list(_reference(rules.reference, rules))


def _stage(
    shared: model.SharedStage, rules: RuleSet, notes: Mapping[str, str], with_labels: bool
) -> Iterator[_Entry]:
    decider, stage = shared[0]
    yield stage.layout, [print_stage_heading(stage, decider.target.name if rules.others else None)], None
    if stage.odds:
        yield stage.odds.layout, [_INDENT + print_odds(stage.odds)], None
    if stage.headings and (table := print_table(stage, decider, rules, with_labels)):
        yield stage.headings_layout, [_INDENT + table[0]], None
        for rule, row in zip(stage.rules, table[1:], strict=True):
            yield rule.layout, [_INDENT + row], notes.get(rule.label)
    else:
        for copies in zip(*(own.rules for _, own in shared), strict=True):
            yield copies[0].layout, _rule_lines(rules, *copies), notes.get(copies[0].label)
    for choice in stage.choices:
        yield choice.layout, [_INDENT + print_choice(choice)], None
    if endings := model.endings_of(shared):
        yield endings[0].layout, [print_otherwise(*endings)], None


def _rule_lines(rules: RuleSet, rule: Rule, *others: Rule) -> list[str]:
    if rule.condition is None:
        return [_INDENT + print_rule(rule, rules, *others)]
    return _wrap(f"{_INDENT}{_label(rule)}if ", rule.condition, [f"then {_ending(rule, *others)}"], rules)


def _reference(reference: model.Reference, rules: RuleSet) -> Iterator[_Entry]:
    yield reference.layout, [f"reference {', '.join(map(quote, reference.attributes))}:"], None
    attributes = [rules.attribute_by_name[name] for name in reference.attributes]
    for row in reference.rows:
        pairs = zip(row.values, attributes, strict=True)
        cells = ("?" if value is None else print_value(value, attribute) for value, attribute in pairs)
        yield row.layout, [f"{_INDENT}({', '.join(cells)})"], None


def _wrap(opening: str, condition: Condition, ending: list[str], rules: RuleSet) -> list[str]:
    """One line if it fits; else a line for each part of the outermost `and` or `or`, and for the ending."""
    word = "and" if isinstance(condition, And) else "or"
    parts = condition.parts if isinstance(condition, And | Or) else (condition,)
    first, *others = (print_part(part, rules) for part in parts)
    pieces = [opening + first, *(f"{word} {part}" for part in others), *ending]
    line = " ".join(pieces)
    is_one_long_test = not others and " because " not in "".join(ending)
    if is_one_long_test or display_width(line) <= LINE_WIDTH:
        return [line]
    return [pieces[0], *(_INDENT * 3 + piece for piece in pieces[1:])]


def _lay_out(entries: list[_Entry]) -> Iterator[str]:
    """A block's lines, with their comments and notes."""
    for layout, lines, note in entries:
        indent = _INDENT if lines[0].startswith(_INDENT) else ""
        yield from (f"{indent}#{comment}" for comment in layout.above)
        yield from lines[:-1]
        last = lines[-1]
        if layout.beside is not None:
            # A comment runs to the end of its line, so the note goes below.
            yield f"{last}  #{layout.beside}"
            last = ""
        if note:
            # After a note, a space and `#` would start a comment.
            safe_note = f" {visible(note)}".replace(" #", "#")
            yield f"{last}{' ' * (_NOTE_COLUMN - display_width(last))}  #>{safe_note}"
        elif last:
            yield last
