"""Proves that no two rules of a `unique` stage hold for one case, or finds such a case."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import suppress

from kb.grammar.checks.cases import (
    CaseSearch,
    Confirm,
    OutOfRows,
    OutOfSteps,
    Possible,
    ShownCase,
    show_case,
    show_row,
)
from kb.grammar.checks.formulas import Domain, Formula, allows_value, narrowed
from kb.grammar.checks.long_stages import MOST_FINDINGS, inside
from kb.grammar.lookup import Lookup, lookup_of
from kb.grammar.lowering import Test
from kb.grammar.messages import Note
from kb.grammar.model import Rule, RuleSet, Stage
from kb.grammar.printer import print_stage_heading
from kb.grammar.problems import Findings, Problem, in_prose
from kb.grammar.words import quote

_Pair = tuple[int, int, list[Test]]
"""The places of two rules, and tests that all hold only where both rules do."""
_DOMAINS_FOR_A_STEP = 4
_STEPS_FOR_A_PAIR = 20
_FIX = "narrow one of the two or, if the earlier should win, write `first` in place of `unique`"


def find_overlaps(rules: RuleSet, confirm: Confirm | None, possible: Possible | None = None) -> Findings:
    """An error for each rule that overlaps one above it, and notes on the pairs that stay unproved."""
    search = CaseSearch(possible or Possible(rules), confirm)
    overlaps, errors, notes = _Overlaps(rules, search), list[Problem](), []
    unfinished = []
    for decider in rules.deciders:
        search.allow_for(decider)
        own = (each for (first, each), *_ in rules.written_stages if first is decider)
        for stage in (each for each in own if each.traits.forbids_overlap):
            try:
                errors.extend(overlaps.problems(stage))
            except OutOfSteps:
                heading = print_stage_heading(stage, decider.target.name if rules.others else None)
                unfinished.append(f"`{heading}`")
    if unfinished:
        message = f"cannot tell whether all the rules of {in_prose(unfinished)} are apart"
        notes.append(Note("overlap-unknown", f"{message}, since the search reached its limit"))
    if overlaps.unproved:
        pairs = in_prose([f"{quote(second)} overlaps {quote(first)}" for first, second in overlaps.unproved])
        advice = "let one test set the rules apart, as `x < 5` and `x >= 5` do"
        notes.append(search.unproved_note("overlap-unknown", pairs, advice))
    return Findings(errors, notes)


class _Overlaps:
    """`unproved` has the pairs of labels that could be neither told apart nor shown to overlap."""

    def __init__(self, rules: RuleSet, search: CaseSearch) -> None:
        self._rules, self._tests, self._search = rules, search.possible.tests, search
        self.unproved: list[tuple[str, str]] = []

    def problems(self, stage: Stage) -> Iterator[Problem]:
        """An error for each rule that overlaps one above it. It may raise `OutOfSteps`."""
        lookup, reported = lookup_of(stage, self._rules), set[int]()
        for first, second, tests in self._in_lookup(stage, lookup) if lookup else self._suspects(stage):
            rules = stage.rules[first], stage.rules[second]
            if second not in reported and (example := self._example(*rules, tests)):
                reported.add(second)
                names = quote(rules[1].label), quote(rules[0].label)
                message = "rule {} overlaps {}, though the stage is `unique`: ".format(*names)
                where = rules[1].layout.line, rules[1].layout.column
                yield Problem(
                    "error",
                    "overlap",
                    f"{message}both hold for {example.words}",
                    *where,
                    _FIX,
                    rules[1].label,
                    case=example.values,
                )
            if lookup and len(reported) == MOST_FINDINGS:
                raise OutOfSteps

    def _suspects(self, stage: Stage) -> Iterator[_Pair]:
        tests = [self._tests[rule.label] for rule in stage.rules]
        for place, rivals in enumerate(
            self._rivals([self._search.possible.formulas(each, False) for each in tests])
        ):
            rivals &= (1 << place) - 1
            while rivals:
                other = (rivals & -rivals).bit_length() - 1
                rivals &= rivals - 1
                yield other, place, [tests[other], tests[place]]

    def _in_lookup(self, stage: Stage, lookup: Lookup) -> Iterator[_Pair]:
        for pair in lookup.overlaps() if lookup.has_overlaps else ():
            self._search.spend(_STEPS_FOR_A_PAIR)
            yield *pair, [inside(lookup, lookup.box(*pair), self._search.possible)]
        for other in lookup.others:
            for place in (*lookup.boxes, *(each for each in lookup.others if each < other)):
                first, second = sorted((place, other))
                yield first, second, [self._tests[stage.rules[each].label] for each in (first, second)]

    def _rivals(self, formulas: list[Formula]) -> list[int]:
        """For each rule, a bit set of the rules that may overlap it, since no one column separates them."""
        boxes = list(map(self._search.implied, formulas))
        users: dict[Hashable, dict[Domain, int]] = defaultdict(lambda: defaultdict(int))
        for place, box in enumerate(boxes):
            for subject, domain in (box or {}).items():
                users[subject][domain] |= 1 << place
        apart: dict[Domain, int] = {}
        for own in users.values():
            self._search.spend(len(own) ** 2 // _DOMAINS_FOR_A_STEP)
            for domain in own:
                shared = ((narrowed(domain, other), bits) for other, bits in own.items())
                apart[domain] = sum(bits for both, bits in shared if not (both.missing or allows_value(both)))
        rivals = []
        for box in boxes:
            bits = 0 if box is None else -1
            for domain in (box or {}).values():
                bits &= ~apart[domain]
            rivals.append(bits)
        return rivals

    def _example(self, first: Rule, second: Rule, wanted: list[Test]) -> ShownCase | None:
        possible = self._search.possible
        both = [possible.formulas(test, False) for test in wanted]
        case = self._search.find(both)
        if case is None:
            return None
        if possible.are_attributes(both):
            return show_case(case, self._rules, possible)
        tests = [(test, False) for test in wanted]
        with suppress(OutOfRows):
            if row := self._search.confirmed(tests, True, case):
                return show_row(row, both, self._rules, possible)
        self.unproved.append((first.label, second.label))
        return None
