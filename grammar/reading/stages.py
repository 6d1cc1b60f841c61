"""Stages, rules, thresholds and `otherwise`, from syntax trees in file order."""

from dataclasses import dataclass, field, replace
from itertools import count
from typing import Literal

from kb.grammar import model
from kb.grammar.limits import MAX_POINTS
from kb.grammar.policies import POLICIES
from kb.grammar.reading.conditions import ConditionReader
from kb.grammar.reading.mistakes import AlreadyReported, Mistake, shortened
from kb.grammar.reading.scope import Scope, number, share
from kb.grammar.reading.syntax import Tree
from kb.grammar.reading.tokens import Token
from kb.grammar.words import print_string, read_number


@dataclass
class _OpenStage:
    """A stage being read. If its heading has an error, `heading` is None and no policy is enforced."""

    heading: model.Stage | None
    rules: list[model.Rule] = field(default_factory=list)
    choices: list[model.Choice] = field(default_factory=list)


class StageReader:
    """Reads stages and their rules. `named_classes` gathers the classes used in a file with no target."""

    def __init__(self, scope: Scope, conditions: ConditionReader) -> None:
        self.otherwise: model.Otherwise | model.OtherwiseNearest | None = None
        self.named_classes: dict[str, model.Layout] = {}
        self._scope = scope
        self._conditions = conditions
        self._stages: list[_OpenStage] = []

    def open_stage(self) -> None:
        """Starts a stage before its heading is parsed, so that a faulty heading still ends the last one."""
        self._stages.append(_OpenStage(None))

    def read(self, tree: Tree) -> None:
        if self.otherwise:
            message = f"only reference rows may follow the `otherwise` on line {self.otherwise.layout.line}"
            raise self._scope.mistake("order", message, "keep one `otherwise`, below the last rule")
        readers = {
            "rule": self._rule,
            "stage": self._heading,
            "choice": self._choice,
            "otherwise": self._otherwise,
            "otherwise_nearest": self._otherwise_nearest,
        }
        readers[tree.data](tree)

    def finish(self) -> tuple[model.Stage, ...]:
        """The stages, with a label on every rule."""
        taken = self._scope.declared("label")
        free = (label for number in count(1) if (label := f"r{number}") not in taken)
        return tuple(
            replace(
                stage.heading,
                rules=tuple(rule if rule.label else replace(rule, label=next(free)) for rule in stage.rules),
                choices=tuple(stage.choices),
            )
            for stage in self._stages
            if stage.heading
        )

    def _class(self, token: Token) -> str:
        if self._scope.target is None:
            self.named_classes.setdefault(token.text, self._scope.statement.place(token.start))
        return self._scope.conclusion(token)

    def _heading(self, tree: Tree) -> None:
        scope = self._scope
        policy, around, name = tree.children
        if name:
            scope.declare(("stage",), name, "the stage")
        if policy.key not in POLICIES:
            raise scope.unknown("policy", policy, POLICIES, f"use one of {', '.join(POLICIES)}")
        if (POLICIES[policy.key].concludes == "bound") != bool(around):
            fix = "write `decide by bounds around CLASS`, naming the class for rows that no rule bounds"
            raise Mistake("policy", policy.start, "`bounds` and `around` go together", fix)
        if around and scope.target and not scope.target.ordered:
            fix = f"on line {scope.target.layout.line}, write the classes worst first, as in `C < B < A`"
            raise Mistake("policy", policy.start, "`bounds` needs an ordered target", fix)
        self._stages[-1].heading = model.Stage(
            policy.key, (), name and name.text, around and self._class(around), layout=scope.layout
        )

    def _rule(self, tree: Tree) -> None:
        scope = self._scope
        keep, label, test, conclusion = tree.children
        layout = scope.layout
        if not self._stages:
            self._stages.append(
                _OpenStage(model.Stage("first", (), layout=model.Layout(layout.line, layout.column)))
            )
        stage = self._stages[-1]
        if label:
            scope.attempt(self._label, label)
        is_always = isinstance(test, Token)
        condition = None if is_always else scope.attempt(self._conditions, test)
        bound, name, points, confidence, because = conclusion.children
        if points and points.key and name.key and points.text[0].isalpha():
            fix = f"a class with spaces needs quotes: {shortened(print_string(f'{name.text} {points.text}'))}"
            raise Mistake("syntax", points.start, "expected points, `confidence` or `because`", fix)
        known_class = scope.attempt(self._class, name)
        if stage.heading:
            _check_conclusion(stage.heading, bound, name, points, confidence)
        if stage.choices:
            fix = "move the `choose` lines to the stage's end"
            raise scope.mistake("order", "a rule cannot follow `choose`", fix)
        kind: Literal["at least", "at most"] = "at most" if bound and bound.key == "most" else "at least"
        rule = model.Rule(
            label.text if label else "",
            condition,
            name.text,
            points and _points(points),
            confidence and share(confidence, "a confidence"),
            kind if bound else None,
            because and because.text,
            bool(keep),
            layout=layout,
        )
        if known_class is not None and (is_always or condition):
            stage.rules.append(rule)

    def _label(self, label: Token) -> None:
        if label.text in ("", "otherwise"):
            message = "a label can be neither empty nor `otherwise`, which stand for decisions without a rule"
            raise Mistake(
                "syntax", label.start, message, "choose another label; for a default, write `otherwise CLASS`"
            )
        self._scope.declare(("label",), label, "the label")

    def _choice(self, tree: Tree) -> None:
        name, operator, chance = tree.children
        stage = self._stages[-1] if self._stages else None
        if stage and not stage.heading:
            raise AlreadyReported
        if not stage or not stage.heading or stage.heading.traits.concludes != "points":
            fix = "move it below the rules of `decide by score`"
            raise self._scope.mistake("order", "`choose` needs a `score` stage", fix)
        if operator.key != ">=":
            fix = "write `>=`; for a low chance, choose the other class"
            raise Mistake("syntax", operator.start, "`choose` compares with `>=` only", fix)
        layout = self._scope.layout
        stage.choices.append(model.Choice(self._class(name), share(chance, "a chance"), layout=layout))

    def _otherwise(self, tree: Tree) -> None:
        name, confidence = tree.children
        sure = confidence and share(confidence, "a confidence")
        self.otherwise = model.Otherwise(self._class(name), sure, layout=self._scope.layout)

    def _otherwise_nearest(self, tree: Tree) -> None:
        scope = self._scope
        (name,) = tree.children
        if name.text not in scope.declared("stage"):
            if not all(stage.heading for stage in self._stages):
                raise AlreadyReported
            fix = f"name a stage above, as in `decide by vote as {name.quoted}`"
            raise scope.unknown("stage", name, scope.declared("stage"), fix)
        self.otherwise = model.OtherwiseNearest(name.text, layout=scope.layout)


def _check_conclusion(
    stage: model.Stage, bound: Token | None, name: Token, points: Token | None, confidence: Token | None
) -> None:
    written, concludes = name.quoted, stage.traits.concludes
    if points and concludes != "points":
        fix = "put the rule under `decide by score`, or remove the points"
        if points.text[:1] not in "+-" and 0 <= (read_number(points.text) or -1) <= 1:
            fix = f"write `{written} confidence {shortened(points.text)}`, or {fix}"
        raise Mistake("policy", points.start, f"a `{stage.policy}` stage has no points", fix)
    if concludes == "points" and (confidence or not points):
        message = "a rule in a `score` stage takes points" + (", not a confidence" if confidence else "")
        raise Mistake(
            "policy", (confidence or name).start, message, f"write them after the class: `{written} +1`"
        )
    if bound and concludes != "bound":
        fix = f"put the rule under `decide by bounds around CLASS`, or write `then {written}`"
        raise Mistake("policy", bound.start, f"`at {bound.key}` needs a `bounds` stage", fix)
    if concludes == "bound" and not bound:
        fix = f"write `at least {written}` or `at most {written}`"
        raise Mistake("policy", name.start, "a rule in a `bounds` stage gives a bound", fix)


def _points(token: Token) -> float:
    points = number(token, "points")
    if abs(points) > MAX_POINTS:
        fix = "for a rule that always wins, put it in a `first` stage above"
        raise Mistake("limit", token.start, f"points cannot exceed {MAX_POINTS:g}", fix)
    return points
