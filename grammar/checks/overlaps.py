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
from kb.grammar.messages import Note
from kb.grammar.model import Rule, RuleSet, Stage
from kb.grammar.printer import print_stage_heading
from kb.grammar.problems import Findings, Problem, in_prose
from kb.grammar.words import quote

_DOMAINS_FOR_A_STEP = 4
_FIX = "narrow one of the two or, if the earlier should win, write `first` in place of `unique`"


def find_overlaps(rules: RuleSet, confirm: Confirm | None, possible: Possible | None = None) -> Findings:
    """An error for each rule that overlaps one above it, and notes on the pairs that stay unproved."""
    search = CaseSearch(possible or Possible(rules), confirm)
    overlaps, errors, notes = _Overlaps(rules, search), list[Problem](), []
    unfinished = []
    for decider in rules.deciders:
        search.allow_for(decider)
        for stage in (each for each in decider.stages if each.traits.forbids_overlap):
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
        formulas = [self._search.possible.formulas(self._tests[rule.label], False) for rule in stage.rules]
        for place, rivals in enumerate(self._rivals(formulas)):
            rule, rivals = stage.rules[place], rivals & ((1 << place) - 1)
            while rivals:
                other = (rivals & -rivals).bit_length() - 1
                rivals &= rivals - 1
                if example := self._example(stage.rules[other], rule, [formulas[other], formulas[place]]):
                    names = quote(rule.label), quote(stage.rules[other].label)
                    message = "rule {} overlaps {}, though the stage is `unique`: ".format(*names)
                    where = rule.layout.line, rule.layout.column
                    yield Problem(
                        "error",
                        "overlap",
                        f"{message}both hold for {example.words}",
                        *where,
                        _FIX,
                        rule.label,
                        case=example.values,
                    )
                    break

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

    def _example(self, first: Rule, second: Rule, both: list[Formula]) -> ShownCase | None:
        possible = self._search.possible
        case = self._search.find(both)
        if case is None:
            return None
        if possible.are_attributes(both):
            return show_case(case, self._rules, possible)
        tests = [(self._tests[rule.label], False) for rule in (first, second)]
        with suppress(OutOfRows):
            if row := self._search.confirmed(tests, True, case):
                return show_row(row, both, self._rules, possible)
        self.unproved.append((first.label, second.label))
        return None
