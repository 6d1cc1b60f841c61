"""What is plainly true of derived values in every row that is not refused.

The search takes each `let`, expression, text test and other decision as a variable of its own. These facts
tie such variables to each other and to the attributes. They leave much out, so a case that agrees with them
may still be impossible.
"""

from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, permutations

from kb.grammar.checks.extents import Extent, kept_in_range
from kb.grammar.checks.formulas import (
    Among,
    Domain,
    Formula,
    Formulas,
    Need,
    Span,
    domains_in,
    every,
    opposite,
    side,
)
from kb.grammar.conditions import IsMissing, Order, columns_of, expressions_of
from kb.grammar.expressions import Arithmetic, Chance, Constant, Expression, Name, sources, sure_sources
from kb.grammar.graph.order import in_order
from kb.grammar.lookup import lookup_of, tried_in_turn
from kb.grammar.lowering import MIRRORED, Paired, Test, TextTest, is_crisp
from kb.grammar.model import Decider, Otherwise, Rule, RuleSet, Stage, Target, starts_from_zero
from kb.grammar.words import fold

_DEEPEST = 60  # A decision with more rules or stages than this is not described one by one.
_MOST_CAUSES = 12  # A `let` that more blanks than this can spoil is not traced past its own operands.
_MOST_COMPARED = 40  # Only this many tests of one kind are compared in pairs.
_CLEARLY_MORE = 1 + 1e-9


class Facts:
    """Adds the derived values to `domains`, which starts with those of the attributes.

    `stoppers` has, for each decision, the others at which it may stop because they gave nothing. `steps`
    is as in `Extent`. Without `overflow`, arithmetic is taken to stay within the range of a double.
    """

    def __init__(
        self,
        rules: RuleSet,
        tests: Mapping[str, Test],
        formulas: Formulas,
        domains: dict[Hashable, Domain],
        overflow: bool,
    ) -> None:
        self._rules, self._tests, self._formulas = rules, tests, formulas
        self._domains, self._overflow = domains, overflow
        self._facts: dict[Hashable, list[Formula]] = {}
        self.steps: dict[Hashable, int] = {each.name: 1 for each in rules.attributes if each.whole}
        self.stoppers: dict[str, list[str]] = {}
        self._results_behind: dict[str, list[Name | Chance]] = {}
        self._first_operands: dict[Hashable, list[str]] = {}
        self._blank_causes: dict[str, list[str]] = {}
        deciders = self._deciders = {each.target.name: each for each in rules.deciders}
        for name in in_order(rules.uses) if rules.lets or rules.others else ():
            if name in deciders and rules.others:
                self._add_decision(deciders[name])
            elif name not in deciders and (formula := rules.attribute_by_name[name].formula):
                self._add_value(name, extent := formulas.extents(formula), [formula])
                if not self._can_fail(extent) and len(causes := self._causes([formula])) <= _MOST_CAUSES:
                    self._blank_causes[name] = causes
                self._results_behind[name] = self._results(sources(formula))
        for subject, own in formulas.computed.items():
            extent = formulas.extents.difference(*own) if len(own) == 2 else formulas.extents(*own)
            self._add_value(subject, extent, own)
            self._facts[subject] += self._beyond_the_other_side(subject, own)
        for subject, test in formulas.flags.items():
            names = [test.left, test.right] if isinstance(test, Paired) else [test.attribute]
            extent = Extent(0, 1, 1)
            if isinstance(test, Paired) and test.operator not in ("=", "!="):
                extent = Extent(steps=1, fails=not all(map(formulas.is_closed, names)))
            self._add_value(subject, extent, [Name(name) for name in names])

    def __contains__(self, subject: Hashable) -> bool:
        return subject in self._facts

    def about(self, formulas: Sequence[Formula], further: int) -> list[Formula]:
        """The facts of the values that these formulas name, and of so many `further` ones behind those."""
        found: list[Formula] = []
        seen: dict[Hashable, None] = {}
        named: dict[Hashable, set[str]] = {}
        waiting = deque((formula, False) for formula in (formulas if self._facts else ()))
        followed = 0
        while waiting:
            formula, is_fact = waiting.popleft()
            for domain in domains_in(formula):
                if isinstance(domain, Among):
                    named.setdefault(domain.subject, set()).update(domain.values)
                own = [] if domain.subject in seen else self._facts.get(domain.subject, [])
                seen[domain.subject] = None
                followed += bool(own and is_fact)
                if followed <= further:
                    found += own
                    waiting += ((fact, True) for fact in own)
        return [*found, *self._between_texts(seen, named), *self._between_comparisons(seen)]

    def _blank(self, subject: Hashable) -> Domain:
        return self._formulas.missing(subject)

    def _optional(self, expressions: Iterable[Expression]) -> list[str]:
        names = dict.fromkeys(source.name for each in expressions for source in sources(each))
        return [name for name in names if self._domains[name].missing]

    def _can_fail(self, extent: Extent) -> bool:
        return extent.fails or (extent.overflows and self._overflow)

    def _causes(self, expressions: Iterable[Expression]) -> list[str]:
        """The columns whose blanks can leave the expressions without a value, past a chain of `let` lines."""
        causes = (
            each for name in self._optional(expressions) for each in self._blank_causes.get(name, [name])
        )
        return list(dict.fromkeys(causes))

    def _values(self, subject: Hashable, extent: Extent, expressions: Sequence[Expression]) -> Formula:
        """The subject is within the extent or, where there can be a cause for that, is missing."""
        known = Span(subject, extent.low, extent.high)
        if self._can_fail(extent):
            return known._replace(missing=True)
        causes = tuple(map(self._blank, self._causes(expressions)))
        return Need(1, (known, every(self._blank(subject), Need(1, causes)))) if causes else known

    def _add_value(self, subject: Hashable, extent: Extent, expressions: Sequence[Expression]) -> None:
        values = self._values(subject, extent, expressions)
        self._domains[subject] = Span(subject, extent.low, extent.high, _may_be_blank(subject, values))
        self.steps[subject] = extent.steps
        # A chance is no operand here, since a referred row has one though it has no decision.
        operands = [each for own in expressions for each in sure_sources(own) if isinstance(each, Name)]
        names = self._optional(operands)
        first = list(dict.fromkeys(each for name in names for each in self._first_operands.get(name, [name])))
        if len(first) <= _MOST_CAUSES:
            self._first_operands[subject] = first
        known = [opposite(self._blank(name)) for name in dict.fromkeys([*names, *first])]
        self._facts[subject] = [values] if isinstance(values, Need) else []
        if known:
            self._facts[subject].append(Need(1, (self._blank(subject), every(*known))))

    def _add_decision(self, decider: Decider) -> None:
        target, name = decider.target, decider.target.name
        whole: Domain = Among(name, frozenset(target.classes), False, True)
        if target.kind == "amount":
            extent = self._formulas.extents.columns[name]
            whole, self.steps[name] = Span(name, extent.low, extent.high, True), extent.steps
        self._domains[name], self._facts[name] = whole, []
        self.stoppers[name] = self._stoppers(decider)
        # A target that is yet to be learned may come to anything.
        if not (decider.stages or decider.otherwise) or len(decider.stages) > _DEEPEST:
            return
        ending = decider.otherwise
        rest: Formula = whole if ending else self._blank(name)
        if isinstance(ending, Otherwise):
            rest = self._result(ending, target)
        is_short = sum(len(stage.rules) for stage in decider.stages if stage.traits.in_order) <= _DEEPEST
        for stage in reversed(decider.stages):
            if not (stage.traits.in_order and is_short):
                rest = self._after_stage(stage, decider, rest)
                continue
            for rule in reversed(stage.rules):
                holds, result = self._formulas(self._tests[rule.label], False), self._result(rule, target)
                branches = every(holds, result), every(opposite(holds), rest)
                rest = Need(1, branches) if rule.condition else result
        if lacking := tuple(map(self._blank, self.stoppers[name])):
            rest = Need(1, (rest, every(self._blank(name), Need(1, lacking))))
        self._domains[name], self._facts[name] = whole._replace(missing=_may_be_blank(name, rest)), [rest]

    def _results(self, read: Iterable[Name | Chance]) -> list[Name | Chance]:
        """The results of decisions that these are, or that they are worked out from by `let` lines."""
        behind = (each for source in read for each in self._results_behind.get(source.name, [source]))
        return [
            each for each in dict.fromkeys(behind) if each.name in self._deciders and self._can_lack(each)
        ]

    def _can_lack(self, result: Name | Chance) -> bool:
        stages = self._deciders[result.name].stages
        if isinstance(result, Name) and stages and stages[-1].traits.lists_classes:
            return bool(self.stoppers[result.name])
        return self._domains[result.name].missing

    def _stoppers(self, decider: Decider) -> list[str]:
        """As `graph.links` has it, a decision never stops at one that it asks about with `is missing`."""
        read: list[Name | Chance] = []
        asked: list[Name] = []
        if not self._deciders.keys() & self._rules.behind(self._rules.uses[decider.target.name]):
            return []
        for part in (part for rule in decider.rules for part in self._rules.walk(rule.condition)):
            if isinstance(part, IsMissing):
                asked.append(Name(part.attribute))
            elif sides := expressions_of(part):
                read += (source for each in sides for source in sources(each))
            else:
                read += map(Name, columns_of(part))
        provided_for = {each.name for each in self._results(asked)}
        return list(dict.fromkeys(each.name for each in self._results(read) if each.name not in provided_for))

    def _result(self, line: Rule | Otherwise, target: Target) -> Formula:
        if line.amount is None:
            return Among(target.name, frozenset([line.conclusion]), False)
        extent = kept_in_range(self._formulas.extents(line.amount), target)
        return self._values(target.name, extent, [line.amount])

    def _after_stage(self, stage: Stage, decider: Decider, rest: Formula) -> Formula:
        """Either the stage gives one of its results, or it passes the row on and `rest` is true."""
        target = decider.target
        decided: Formula = Among(target.name, frozenset(target.classes), False)
        if target.kind == "amount":
            extent = kept_in_range(self._formulas.extents.of_stage(stage), target)
            decided = self._values(target.name, extent, [rule.amount for rule in stage.rules if rule.amount])
        sure = tried_in_turn(stage, self._rules) if always_chooses(stage, target) else ()
        is_total = (lookup := lookup_of(stage, self._rules)) and lookup.is_total
        if is_total or takes_every_row(stage, decider) or any(rule.condition is None for rule in sure):
            return decided
        tests = (self._tests[rule.label] for rule in sure)
        crisp = (test for test in tests if is_crisp(test) or not stage.traits.graded)
        return Need(1, (decided, every(*(opposite(self._formulas(test, False)) for test in crisp), rest)))

    def _beyond_the_other_side(self, subject: Hashable, own: Sequence[Expression]) -> Iterator[Formula]:
        """In `column > expression`, a column beyond the expression's whole extent settles the comparison."""
        for sign, (column, other) in zip((1, -1), (own, own[::-1]), strict=True) if len(own) == 2 else ():
            extent = self._formulas.extents(other)
            orders: tuple[Order, ...] = (">", ">=", "<", "<=")
            for order in orders:
                end = extent.high if order[0] == ">" else extent.low
                if isinstance(column, Name) and abs(end) < float("inf"):
                    yield _implies(side(column.name, order, end), _signed(subject, sign, order))

    def _between_comparisons(self, subjects: Iterable[Hashable]) -> Iterator[Formula]:
        """What is above `0.5 * income` is above `0.3 * income`, if no income is negative."""
        computed = self._formulas.computed
        views = [
            ((subject, sign), computed[subject][::sign])
            for subject in subjects
            if len(computed.get(subject, ())) == 2
            for sign in (1, -1)
        ]
        for (first, one), (second, other) in permutations(views[: 2 * _MOST_COMPARED], 2):
            if one[0] == other[0] and (order := self._order(one[1], other[1])):
                yield _implies(_signed(*first, ">"), _signed(*second, ">"))
                yield _implies(_signed(*first, ">="), _signed(*second, order))

    def _order(self, left: Expression, right: Expression) -> Order | None:
        """`>` or `>=`, if that always holds between the two."""
        extents = self._formulas.extents
        low, high = extents(left).low, extents(right).high
        if low >= high:
            return ">" if low > high else ">="
        (more, base), (less, other) = _as_multiple(left), _as_multiple(right)
        if base != other or extents(base).low < 0 or not more > less * _CLEARLY_MORE > 0:
            return None
        return ">" if extents(base).low * less > _CLEARLY_MORE - 1 else ">="

    def _between_texts(
        self, subjects: Iterable[Hashable], named: Mapping[Hashable, set[str]]
    ) -> Iterator[Formula]:
        """Ties each text test to the values that are named, and to the other text tests on its attribute."""
        flags = ((subject, self._formulas.flags.get(subject)) for subject in subjects)
        texts = {subject: test for subject, test in flags if isinstance(test, TextTest)}
        for subject, test in texts.items():
            exact = named.get(test.attribute, set()) - self._formulas.stand_ins(test.attribute)
            for truth in (False, True):
                values = frozenset(each for each in exact if test.accepts(each) == truth)
                yield _implies(Among(test.attribute, values, False), Span(subject, truth, truth))
        for pair in combinations(list(texts)[:_MOST_COMPARED], 2):
            short, long = sorted(pair, key=lambda subject: len(fold(texts[subject].text)))
            one, other = texts[short], texts[long]
            if one.attribute == other.attribute and one.place in (other.place, "contains"):
                truth = one.accepts(other.text)
                # A test that ignores case also holds for spellings on which the other answers differently.
                if (
                    one.keeps_case
                    and not other.keeps_case
                    and replace(one, keeps_case=False).accepts(other.text)
                ):
                    continue
                if truth or one.place != "contains":
                    yield _implies(Span(long, 1, 1), Span(short, truth, truth))


def always_chooses(stage: Stage, target: Target) -> bool:
    """Whether the stage has no `choose` lines, or one of them is met whatever the points and chances."""
    least: dict[str, float] = {}
    ends: dict[str, list[Span]] = {"<": [], ">": []}
    for choice in stage.choices:
        if choice.points is not None:
            ends[choice.operator[0]].append(side("points", choice.operator, choice.points))
        elif choice.operator == ">=":
            least[choice.conclusion] = min(choice.chance, least.get(choice.conclusion, 1))
    if any(side("points", ">", below.high).low >= above.low for below in ends["<"] for above in ends[">"]):
        return True
    is_shared_out = len(least) == len(target.classes) and sum(least.values()) <= 1
    return not stage.choices or 0 in least.values() or is_shared_out


def takes_every_row(stage: Stage, decider: Decider) -> bool:
    """Whether the stage decides a row even if none of its rules holds."""
    weighs_zero = starts_from_zero(stage, decider)
    return stage.traits.always_decides or (weighs_zero and always_chooses(stage, decider.target))


def _may_be_blank(subject: Hashable, formula: Formula) -> bool:
    return any(each.subject == subject and each.missing for each in domains_in(formula))


def _implies(given: Domain, then: Span) -> Formula:
    """Where the first is true, so is the second unless its subject is missing."""
    return Need(1, (opposite(given), then._replace(missing=True)))


def _signed(subject: Hashable, sign: int, order: Order) -> Span:
    return side(subject, order if sign > 0 else MIRRORED[order], 0)


def _as_multiple(expression: Expression) -> tuple[float, Expression]:
    match expression:
        case Arithmetic(("*",), (Constant(factor), base)) | Arithmetic(("*",), (base, Constant(factor))):
            return factor, base
    return 1.0, expression
