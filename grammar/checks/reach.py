"""Rules and stages that can have no effect, and cases that nothing decides."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from kb.grammar.checks.blanks import without_typical_values
from kb.grammar.checks.cases import Possible
from kb.grammar.checks.findings import listed, warn
from kb.grammar.checks.formulas import Formula, Formulas, domains_in, opposite, required_subjects
from kb.grammar.checks.gaps import find_gap
from kb.grammar.checks.search import CaseSearch, OutOfSteps
from kb.grammar.lowering import Measured, Test, conjuncts
from kb.grammar.meaning import meaning
from kb.grammar.model import OtherwiseNearest, Rule, RuleSet, Stage
from kb.grammar.printer import print_stage_heading
from kb.grammar.problems import Problem
from kb.grammar.words import quote

# Search budgets, which trade missed warnings against time. Steps make the result alike on every machine.
_STEPS_FOR_EACH_SEARCH = 400_000
_STEPS_FOR_EACH_RULE = 100


@dataclass(eq=False)
class _Decider:
    """A rule that decides every row for which `counts` is true, so that no rule below sees the row."""

    position: int
    rule: Rule
    counts: Formula

    @cached_property
    def fails(self) -> Formula:
        return opposite(self.counts)


class _Deciders:
    """Finds the rules that could shadow another.

    A row that lacks every attribute which a rule does not test is the likeliest to reach it. So only rules
    that can count on such a row matter, and attributes that are required, or that some rule wants missing,
    are never taken away.
    """

    def __init__(self, required: Iterable[str]) -> None:
        self.all: list[_Decider] = []
        self._by_required: dict[Hashable, dict[frozenset[Hashable], list[_Decider]]] = defaultdict(dict)
        self._always_present: set[Hashable] = {None, *required}
        self._indexed = 0

    def add(self, rule: Rule, counts: Formula) -> None:
        self.all.append(_Decider(len(self.all), rule, counts))

    def near(self, formula: Formula, search: CaseSearch) -> list[_Decider]:
        search.spend(1)
        for decider in self.all[self._indexed :]:
            required = required_subjects(decider.counts)
            self._by_required[min(required, key=str, default=None)].setdefault(required, []).append(decider)
            self._always_present.update(each.subject for each in domains_in(decider.counts) if each.missing)
        self._indexed = len(self.all)
        present = self._always_present | {domain.subject for domain in domains_in(formula)}
        groups = [group for subject in present for group in self._by_required.get(subject, {}).items()]
        found = [decider for required, group in groups if required <= present for decider in group]
        search.spend(len(present) + len(groups) // 16 + len(found))
        return sorted(found, key=lambda decider: decider.position)


class Reach:
    """Finds rules that can never decide, and cases that nothing decides.

    `gave_up` is set if a search ran out of steps, so that problems may have gone unseen. `blanks` collects
    the attributes whose missing values count as evidence in a stage that adds points.
    """

    def __init__(self, rules: RuleSet, tests: Mapping[str, Test], possible: Possible) -> None:
        self._rules = rules
        self._tests = tests
        self._formulas = Formulas(rules)
        self._deciders = _Deciders(each.name for each in rules.attributes if each.required)
        self._searches = {
            job: CaseSearch(possible, _STEPS_FOR_EACH_SEARCH) for job in ("rule", "shadow", "stage", "gap")
        }
        self.gave_up = False
        self.blanks: list[str] = []

    def problems(self) -> Iterator[Problem]:
        rules, closed = self._rules, False
        for stage in rules.stages:
            closed = closed or (bool(stage.rules) and self._is_covered("stage", (), self._deciders.all))
            if closed and stage.rules and not is_fallback(stage, rules):
                labels = listed([quote(rule.label) for rule in stage.rules])
                message = f"`{print_stage_heading(stage)}` is never reached, so {labels} can have no effect"
                yield warn(
                    "unreached", stage, message, "the stages above decide every case; move this one up"
                )
            elif not closed:
                self.blanks += filter(self._may_be_blank, without_typical_values(stage, rules))
                yield from self._stage_problems(stage)
            closed = closed or stage.traits.always_decides
        if rules.stages and not rules.otherwise and not closed:
            yield from self._undecided()

    def _may_be_blank(self, name: str) -> bool:
        """Whether a row that lacks this attribute gets past the stages so far."""
        return not self._is_covered("stage", [self._formulas.missing(name)], self._deciders.all)

    def _stage_problems(self, stage: Stage) -> Iterator[Problem]:
        # Rules that `otherwise nearest` falls back on decide even where they do not hold.
        must_count = not is_fallback(stage, self._rules)
        twins: dict[Hashable, Rule] = {}
        later = []
        for rule in stage.rules:
            test = self._tests[rule.label]
            counts = self._formulas(test, stage.traits.graded)
            # Published methods weigh a prototype by repeating it, and use it again in a later stage.
            may_repeat = stage.traits.compares_gaps and is_prototype(test)
            twin = (
                rule if may_repeat else twins.setdefault((meaning(test), rule.conclusion, rule.bound), rule)
            )
            if must_count and self._is_covered("rule", [counts], []):
                fix = "no value that the declarations allow passes all its tests; correct or remove it"
                yield warn("never", rule, "can never hold", fix)
            elif twin is not rule:
                yield _duplicate(rule, twin, stage)
            elif must_count and not may_repeat and (shadow := self._shadow(counts)):
                yield _shadowed(rule, shadow)
            elif stage.traits.in_order:
                self._deciders.add(rule, counts)
            else:
                later.append((rule, counts))
        if _always_chooses(stage, self._rules):
            for rule, counts in later:
                self._deciders.add(rule, counts)

    def _is_covered(self, job: str, given: Sequence[Formula], deciders: Sequence[_Decider]) -> bool:
        """Whether the deciders are proven to take every case in which the given formulas are true."""
        search = self._searches[job]
        if job == "rule":
            search.steps = max(search.steps, _STEPS_FOR_EACH_RULE)
        try:
            search.spend(len(deciders))
            return search.find([*(decider.fails for decider in deciders), *given]) is None
        except OutOfSteps:
            self.gave_up = True
            return False

    def _shadow(self, counts: Formula) -> list[Rule]:
        """Rules above that between them take all of a rule's rows."""
        try:
            deciders = self._deciders.near(counts, self._searches["shadow"]) if self._deciders.all else []
        except OutOfSteps:
            self.gave_up = True
            return []
        if not deciders or not self._is_covered("shadow", [counts], deciders):
            return []
        for decider in deciders:
            if self._is_covered("shadow", [counts], [decider]):
                return [decider.rule]
        for decider in reversed(deciders):
            if self._searches["shadow"].steps < 0:
                break
            others = [other for other in deciders if other is not decider]
            deciders = others if self._is_covered("shadow", [counts], others) else deciders
        return [decider.rule for decider in deciders]

    def _undecided(self) -> Iterator[Problem]:
        # Rows between two `choose` lines are left undecided on purpose, so those lines are not counted.
        rules = self._rules
        tests = [
            (self._tests[rule.label], stage.traits.graded) for stage in rules.stages for rule in stage.rules
        ]
        try:
            gap = find_gap(rules, tests, self._searches["gap"])
        except OutOfSteps:
            self.gave_up = True
            return
        if gap:
            yield warn("undecided", rules.stages[-1], f"no rule decides {gap.example}", gap.fix)


def is_fallback(stage: Stage, rules: RuleSet) -> bool:
    return isinstance(rules.otherwise, OtherwiseNearest) and rules.otherwise.stage == stage.name


def is_prototype(test: Test) -> bool:
    return any(isinstance(part, Measured) for part in conjuncts(test))


def _always_chooses(stage: Stage, rules: RuleSet) -> bool:
    """Whether the stage has no `choose` lines, or one of them is met whatever the chances."""
    least: dict[str, float] = {}
    for choice in stage.choices:
        least[choice.conclusion] = min(choice.chance, least.get(choice.conclusion, 1))
    return not least or 0 in least.values() or (len(least) == len(rules.classes) and sum(least.values()) <= 1)


def _duplicate(rule: Rule, twin: Rule, stage: Stage) -> Problem:
    traits = stage.traits
    effect = f", so {traits.repeat_effect}" if traits.repeat_effect else ""
    fix = (
        "give one of them the sum of the points" if traits.concludes == "points" else "remove one of the two"
    )
    return warn("duplicate", rule, f"repeats {quote(twin.label)}{effect}", fix)


def _shadowed(rule: Rule, shadow: list[Rule]) -> Problem:
    labels = listed([quote(each.label) for each in shadow])
    message = f"never decides: every case that it covers is taken first by {labels}"
    return warn("shadowed", rule, message, f"move it above {quote(shadow[0].label)}, or remove it")
