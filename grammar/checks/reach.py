"""Rules and stages that can have no effect, and cases that nothing decides."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

from kb.grammar.checks.cases import CaseSearch, Confirm, OutOfSteps, Possible
from kb.grammar.checks.facts import always_chooses, takes_every_row
from kb.grammar.checks.formulas import Formula, domains_in, opposite, required_subjects
from kb.grammar.checks.gaps import Gap, find_gap, find_stop
from kb.grammar.checks.long_stages import MOST_FINDINGS, gaps, idle_rules
from kb.grammar.graph.declared import without_typical_values
from kb.grammar.graph.order import in_order
from kb.grammar.lookup import Lookup, lookup_of, tried_in_turn
from kb.grammar.lowering import Measured, Test, conjuncts
from kb.grammar.meaning import meaning
from kb.grammar.messages import Note
from kb.grammar.model import Rule, RuleSet, Stage, is_fallback, starts_from_zero
from kb.grammar.printer import print_stage_heading
from kb.grammar.problems import Problem, in_prose, warn
from kb.grammar.words import quote

_STEPS_FOR_EACH_RULE = 100  # Whether a rule can hold is worth these, even once the budget is spent.


@dataclass(eq=False)
class _Taker:
    """A rule that decides every row for which `counts` is true, so that no rule below sees the row."""

    position: int
    rule: Rule
    counts: Formula

    @cached_property
    def fails(self) -> Formula:
        return opposite(self.counts)


class _Takers:
    """Finds the rules that could shadow another.

    The row most likely to reach a rule has blanks for all the attributes that the rule does not test. So only
    the rules above that can hold for such a row matter. An attribute is never left blank in this way if it
    is required, or if some rule tests whether it is missing.
    """

    def __init__(self, required: Iterable[Hashable]) -> None:
        self.all: list[_Taker] = []
        self._by_required: dict[Hashable, dict[frozenset[Hashable], list[_Taker]]] = defaultdict(dict)
        self._always_present: set[Hashable] = {None, *required}
        self._indexed = 0

    def add(self, rule: Rule, counts: Formula) -> None:
        self.all.append(_Taker(len(self.all), rule, counts))

    def near(self, formula: Formula, search: CaseSearch) -> list[_Taker]:
        search.spend(1)
        for taker in self.all[self._indexed :]:
            required = required_subjects(taker.counts)
            self._by_required[min(required, key=str, default=None)].setdefault(required, []).append(taker)
            self._always_present.update(each.subject for each in domains_in(taker.counts) if each.missing)
        self._indexed = len(self.all)
        present = self._always_present | {domain.subject for domain in domains_in(formula)}
        groups = [group for subject in present for group in self._by_required.get(subject, {}).items()]
        found = [taker for required, group in groups if required <= present for taker in group]
        search.spend(len(present) + len(groups) // 16 + len(found))
        return sorted(found, key=lambda taker: taker.position)


class Reach:
    """Finds rules that can never decide, and cases that nothing decides.

    `ordinary` is `possible` without the rows whose arithmetic overflows, since those are not worth a warning
    when they go undecided.

    `gave_up` is set if a search ran out of steps, so that problems may have gone unseen. `blanks` collects
    the attributes whose missing values count as evidence in a stage that adds points. `notes` say what could
    be neither proved nor shown by a case.
    """

    def __init__(
        self, rules: RuleSet, possible: Possible, ordinary: Possible, confirm: Confirm | None
    ) -> None:
        self._rules, self._tests, self._formulas = rules, possible.tests, possible.formulas
        self._required = {
            subject
            for subject, each in possible.domains.items()
            if not each.missing or subject in possible.facts
        }
        self._stoppers = ordinary.facts.stoppers
        self._searches = {job: CaseSearch(possible) for job in ("rule", "shadow", "stage")}
        self._searches |= {job: CaseSearch(ordinary, confirm) for job in ("gap", "blank")}
        self._known_to_lack: set[str] = set()
        self.gave_up = False
        self.blanks: list[str] = []
        self.notes: list[Note] = []

    def problems(self) -> Iterator[Problem]:
        deciders = {each.target.name: each for each in self._rules.deciders}
        for name in in_order(self._rules.uses) if self._rules.others else deciders:
            if name in deciders:
                self._decider, self._takers = deciders[name], _Takers(self._required)
                for search in self._searches.values():
                    search.allow_for(self._decider)
                yield from self._decision_problems()

    def _decision_problems(self) -> Iterator[Problem]:
        decider, closed = self._decider, False
        for stage in decider.stages:
            closed = closed or (bool(stage.rules) and self._is_covered("stage", (), self._takers.all))
            if closed and stage.rules and not is_fallback(stage, decider):
                labels = in_prose([quote(rule.label) for rule in stage.rules])
                message = f"`{self._heading(stage)}` is never reached, so {labels} can have no effect"
                yield warn(
                    "unreached", stage, message, "the stages above decide every case; move this one up"
                )
            elif not closed:
                self.blanks += filter(self._may_be_blank, without_typical_values(stage, self._rules))
                yield from self._stage_problems(stage)
            lookup = lookup_of(stage, self._rules)
            closed = closed or takes_every_row(stage, decider) or bool(lookup and lookup.is_total)
        try:
            yield from self._undecided(closed or decider.otherwise is not None)
        except OutOfSteps:
            self.gave_up = True

    def _heading(self, stage: Stage) -> str:
        return print_stage_heading(stage, self._decider.target.name if self._rules.others else None)

    def _may_be_blank(self, name: str) -> bool:
        """Whether a row that lacks this attribute gets past the stages so far."""
        return not self._is_covered("blank", [self._formulas.missing(name)], self._takers.all)

    def _stage_problems(self, stage: Stage) -> Iterator[Problem]:
        # Rules that `otherwise nearest` falls back on decide even where they do not hold.
        must_count = not is_fallback(stage, self._decider)
        twins: dict[Hashable, Rule] = {}
        later = []
        if lookup := lookup_of(stage, self._rules):
            yield from self._idle_problems(stage, lookup)
        for rule in tried_in_turn(stage, self._rules):
            test = self._tests[rule.label]
            counts = self._formulas(test, stage.traits.graded)
            # Published methods weigh a prototype by repeating it, and use it again in a later stage.
            may_repeat = stage.traits.compares_gaps and is_prototype(test)
            key = meaning(test), self._results(rule, stage)
            twin = rule if may_repeat else twins.setdefault(key, rule)
            if must_count and self._is_covered("rule", [counts], []):
                yield _never(rule)
            elif twin is not rule:
                yield _duplicate(rule, twin, stage)
            elif must_count and not may_repeat and (shadow := self._shadow(counts)):
                yield _shadowed(rule, shadow)
            elif stage.traits.in_order:
                self._takers.add(rule, counts)
            else:
                later.append((rule, counts))
        if always_chooses(stage, self._decider.target):
            for rule, counts in later:
                self._takers.add(rule, counts)

    def _results(self, rule: Rule, stage: Stage) -> Hashable:
        if not stage.targets:
            return rule.conclusion, rule.bound, rule.amount
        return tuple((each.conclusion, each.amount) for each in self._copies[rule.label])

    @cached_property
    def _copies(self) -> dict[str, tuple[Rule, ...]]:
        """Each rule with several results, for all its targets."""
        shared = (own for own in self._rules.written_stages if len(own) > 1)
        rows = (row for own in shared for row in zip(*(stage.rules for _, stage in own), strict=True))
        return {row[0].label: row for row in rows}

    def _idle_problems(self, stage: Stage, lookup: Lookup) -> Iterator[Problem]:
        for count, (place, takers) in enumerate(idle_rules(lookup)):
            if count == MOST_FINDINGS:
                self.gave_up = True
                return
            rule, above = stage.rules[place], [stage.rules[each] for each in takers]
            if not takers:
                yield _never(rule)
            elif lookup.box(takers[0]) == lookup.box(place) and self._results(
                above[0], stage
            ) == self._results(rule, stage):
                yield _duplicate(rule, above[0], stage)
            else:
                yield _shadowed(rule, above)

    def _find_gap(self, stages: Sequence[Stage], stoppers: Sequence[str]) -> Gap | None:
        """A lookup stands in as tests that leave out some of its gaps."""
        search, rules = self._searches["gap"], self._rules
        tests = [
            (self._tests[rule.label], each.traits.graded)
            for each in stages
            for rule in tried_in_turn(each, rules)
        ]
        found = [gaps(lookup, search.possible) for each in stages if (lookup := lookup_of(each, rules))]
        for covered in product(*(own for own, _ in found)):
            if gap := find_gap(rules, [*tests, *((test, False) for test in covered)], search, stoppers):
                return gap
        self.gave_up |= not all(is_complete for _, is_complete in found)
        return None

    def _is_covered(self, job: str, given: Sequence[Formula], takers: Sequence[_Taker]) -> bool:
        """Whether the takers are proven to take every case in which the given formulas are true."""
        search = self._searches[job]
        if job == "rule":
            search.steps = max(search.steps, _STEPS_FOR_EACH_RULE)
        try:
            search.spend(len(takers))
            return search.find([*(taker.fails for taker in takers), *given]) is None
        except OutOfSteps:
            self.gave_up = True
            return False

    def _shadow(self, counts: Formula) -> list[Rule]:
        """Rules above that between them take all of a rule's rows."""
        try:
            takers = self._takers.near(counts, self._searches["shadow"]) if self._takers.all else []
        except OutOfSteps:
            self.gave_up = True
            return []
        if not takers or not self._is_covered("shadow", [counts], takers):
            return []
        for taker in takers:
            if self._is_covered("shadow", [counts], [taker]):
                return [taker.rule]
        for taker in reversed(takers):
            if self._searches["shadow"].steps < 0:
                break
            others = [other for other in takers if other is not taker]
            takers = others if self._is_covered("shadow", [counts], others) else takers
        return [taker.rule for taker in takers]

    def _undecided(self, is_closed: bool) -> Iterator[Problem]:
        """A gap is told at the decision that has it, and not again at those that stop for it."""
        decider, search = self._decider, self._searches["gap"]
        stages, name = decider.stages, decider.target.name
        stoppers, gap = self._stoppers.get(name, []), None
        if stages and not is_closed and not any(starts_from_zero(each, decider) for each in stages):
            gap = self._find_gap(stages, stoppers)
        # Rows between two `choose` lines are left undecided on purpose.
        refers = not decider.otherwise and any(not always_chooses(each, decider.target) for each in stages)
        if not (gap or refers):
            unknown = (each for each in stoppers if each not in self._known_to_lack)
            gap = next(filter(None, (find_stop(self._rules, name, each, search) for each in unknown)), None)
        if gap or refers or not (stages or decider.otherwise) or self._known_to_lack.intersection(stoppers):
            self._known_to_lack.add(name)
        elif self._rules.others and self._is_covered("gap", [self._formulas.missing(name)], []):
            # This spares each decision down a chain the proof for all those before it.
            search.possible.domains[name] = search.possible.domains[name]._replace(missing=False)
        if gap and gap.example:
            names = stages[-1].targets if all(each.targets == stages[-1].targets for each in stages) else ()
            subject = (
                f"{in_prose([quote(each) for each in names or [name]])} for " if self._rules.others else ""
            )
            problem = warn("undecided", stages[-1], f"no rule decides {subject}{gap.example.words}", gap.fix)
            yield replace(problem, case=gap.example.values)
        elif gap:
            advice = gap.fix if is_closed else "end with `otherwise`"
            self.notes.append(
                search.unproved_note("gap-unknown", f"some case leaves {quote(name)} undecided", advice)
            )


def is_prototype(test: Test) -> bool:
    return any(isinstance(part, Measured) for part in conjuncts(test))


def _never(rule: Rule) -> Problem:
    fix = "no value that the declarations allow passes all its tests; correct or remove it"
    return warn("never", rule, "can never hold", fix)


def _duplicate(rule: Rule, twin: Rule, stage: Stage) -> Problem:
    traits = stage.traits
    effect = f", so {traits.repeat_effect}" if traits.repeat_effect else ""
    fix = (
        "give one of them the sum of the points" if traits.concludes == "points" else "remove one of the two"
    )
    return warn("duplicate", rule, f"repeats {quote(twin.label)}{effect}", fix)


def _shadowed(rule: Rule, shadow: list[Rule]) -> Problem:
    labels = in_prose([quote(each.label) for each in shadow])
    message = f"never decides: every case that it covers is taken first by {labels}"
    return warn("shadowed", rule, message, f"move it above {quote(shadow[0].label)}, or remove it")
