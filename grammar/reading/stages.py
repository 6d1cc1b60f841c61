"""Stages, rules, thresholds and `otherwise`, from syntax trees in file order."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import count

from kb.grammar import model
from kb.grammar.expressions import Constant
from kb.grammar.limits import MAX_POINTS
from kb.grammar.policies import POLICIES
from kb.grammar.reading.conditions import ConditionReader
from kb.grammar.reading.expressions import read_amount
from kb.grammar.reading.scope import Scope, number, share, spread
from kb.grammar.syntax.hints import FORMS
from kb.grammar.syntax.mistakes import AlreadyReported, Mistake, shortened
from kb.grammar.syntax.tokens import Token, leading_words
from kb.grammar.syntax.trees import Tree, first_token
from kb.grammar.words import print_string, quote, read_number


@dataclass
class _OpenStage:
    """A stage being read. If its heading has an error, `heading` is None and no policy is enforced."""

    heading: model.Stage | None
    rules: list[model.Rule] = field(default_factory=list)
    choices: list[model.Choice] = field(default_factory=list)


@dataclass
class _OpenDecider:
    stages: list[_OpenStage] = field(default_factory=list)
    otherwise: model.Otherwise | model.OtherwiseNearest | None = None


class StageReader:
    """Reads stages and their rules. `named_classes` gathers the classes used in a file with no target."""

    def __init__(self, scope: Scope, conditions: ConditionReader) -> None:
        self.named_classes: dict[str, model.Layout] = {}
        self._scope = scope
        self._conditions = conditions
        self._deciders: dict[str | None, _OpenDecider] = defaultdict(_OpenDecider)

    @property
    def _decider(self) -> _OpenDecider:
        return self._deciders[self._scope.target.name if self._scope.target else None]

    @property
    def _stages(self) -> list[_OpenStage]:
        return self._decider.stages

    @property
    def _stage_names(self) -> tuple[str, str]:
        return "stage", self._scope.target.name if self._scope.target else ""

    def open_stage(self) -> None:
        """Starts a stage before its heading is parsed, so that a faulty heading still ends the last one."""
        scope = self._scope
        if scope.targets.keys() & scope.attributes.keys():  # There are several targets.
            scope.target = scope.targets.get("".join(leading_words(scope.statement.code)[1:]))
        self._stages.append(_OpenStage(None))

    def read(self, tree: Tree) -> None:
        scope = self._scope
        if last := self._decider.otherwise:
            message = f"no rule or stage of its target may follow the `otherwise` on line {last.layout.line}"
            raise scope.mistake("order", message, "keep one `otherwise`, below the last rule")
        if scope.targets and not scope.target and tree.data != "stage":
            if self._stages:
                raise AlreadyReported
            self._stages.append(_OpenStage(None))
            raise self._unnamed_target()
        getattr(self, f"_{tree.data}")(tree)

    def finish(self) -> list[model.Decider]:
        """Each target with its stages, and a label on every rule."""
        taken = self._scope.declared("label")
        free = (label for number in count(1) if (label := f"r{number}") not in taken)

        def closed(heading: model.Stage, stage: _OpenStage) -> model.Stage:
            rules = tuple(rule if rule.label else replace(rule, label=next(free)) for rule in stage.rules)
            return replace(heading, rules=rules, choices=tuple(stage.choices))

        deciders = []
        for name, target in self._scope.targets.items():
            own = self._deciders[name]
            stages = tuple(closed(stage.heading, stage) for stage in own.stages if stage.heading)
            deciders.append(model.Decider(target, stages, own.otherwise))
        return deciders

    def _unnamed_target(self) -> Mistake:
        fix = f"open it with a line such as `decide {quote([*self._scope.targets][-1])} by first`"
        return self._scope.mistake("undeclared", "with several targets, each stage names its own", fix)

    def _class(self, token: Token) -> str:
        if self._scope.target is None:
            self.named_classes.setdefault(token.text, self._scope.statement.place(token.start))
        return self._scope.conclusion(token)

    def _stage(self, tree: Tree) -> None:
        scope = self._scope
        target, policy, around, name = tree.children
        if target and target.text not in scope.targets:
            scope.skip_if_broken("target", target.text)
            raise scope.unknown("target", target, scope.targets, f"add a line `target {target.quoted}: ...`")
        if scope.targets and not scope.target:
            raise self._unnamed_target()
        if target:
            scope.mention(target, "column")
        if name:
            scope.declare(self._stage_names, name, "the stage")
        if policy.key not in POLICIES:
            raise scope.unknown("policy", policy, POLICIES, f"use one of {', '.join(POLICIES)}")
        if scope.target and scope.target.kind == "amount" and not POLICIES[policy.key].gives_amounts:
            fix = f"use one of {', '.join(name for name, each in POLICIES.items() if each.gives_amounts)}"
            raise Mistake("policy", policy.start, f"`{policy.key}` cannot decide a number", fix)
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
        is_always = isinstance(test, Token) and test.type == "ALWAYS"
        condition = None if is_always else scope.attempt(self._conditions, test)
        if stage.choices:
            fix = "move the `choose` lines to the stage's end"
            raise scope.mistake("order", "a rule cannot follow `choose`", fix)
        read = self._amount_rule if conclusion.data == "result" else self._class_rule
        blank = model.Rule(label.text if label else "", condition, "", keep=bool(keep), layout=layout)
        rule = read(blank, stage.heading, *conclusion.children)
        if rule and (is_always or condition):
            stage.rules.append(rule)

    def _amount_rule(
        self, rule: model.Rule, stage: model.Stage | None, result: Tree | Token, because: Token | None
    ) -> model.Rule:
        amount = read_amount(self._scope, result, "this target")
        rule = replace(rule, because=because.text if because else None)
        if not stage or stage.traits.concludes != "points":
            return replace(rule, amount=amount)
        if not isinstance(amount, Constant):
            fix = "write a number such as `+3`; a `first` stage can conclude arithmetic"
            raise Mistake("policy", first_token(result).start, "a rule in a `score` stage takes points", fix)
        return replace(rule, points=_points(amount.value, first_token(result)))

    def _class_rule(
        self,
        rule: model.Rule,
        stage: model.Stage | None,
        bound: Token | None,
        name: Token,
        points: Token | None,
        confidence: Token | None,
        because: Token | None,
    ) -> model.Rule | None:
        if points and points.key and name.key and points.text[0].isalpha():
            fix = f"a class with spaces needs quotes: {shortened(print_string(f'{name.text} {points.text}'))}"
            raise Mistake("syntax", points.start, "expected points, `confidence` or `because`", fix)
        known_class = self._scope.attempt(self._class, name)
        if stage:
            _check_conclusion(stage, bound, name, points, confidence)
        rule = replace(
            rule,
            conclusion=name.text,
            points=_points(number(points, "points"), points) if points else None,
            confidence=share(confidence, "a confidence") if confidence else None,
            bound=None if not bound else "at most" if bound.key == "most" else "at least",
            because=because.text if because else None,
        )
        return None if known_class is None else rule

    def _label(self, label: Token) -> None:
        if label.text in ("", "otherwise"):
            message = "a label can be neither empty nor `otherwise`, which stand for decisions without a rule"
            raise Mistake(
                "syntax", label.start, message, "choose another label; for a default, write `otherwise CLASS`"
            )
        self._scope.declare(("label",), label, "the label")

    def _score_heading(self, keyword: str) -> model.Stage:
        """The heading of the current stage, which must be a `score` stage for classes."""
        stage, target = self._stages[-1] if self._stages else None, self._scope.target
        if stage and not stage.heading:
            raise AlreadyReported
        if not stage or not stage.heading or stage.heading.traits.concludes != "points":
            fix = "move it below the rules of `decide by score`"
            raise self._scope.mistake("order", f"`{keyword}` needs a `score` stage", fix)
        if target and target.kind == "amount":
            fix = "to put the number in bands, add a target that has classes, with rules that test this one"
            raise self._scope.mistake("policy", f"`{keyword}` needs a target with classes", fix)
        return stage.heading

    def _choice(self, tree: Tree) -> None:
        name, measure, operator, bound = tree.children
        heading, layout = self._score_heading("choose"), self._scope.layout
        if measure.key == "chance":
            if operator.key != ">=":
                fix = "write `>=`; for a low chance, choose the other class"
                raise Mistake("syntax", operator.start, "`choose` compares with `>=` only", fix)
            choice = model.Choice(self._class(name), share(bound, "a chance"), layout=layout)
        elif not heading.odds:
            fix = f"add a line such as `{FORMS['odds']}` to this stage, or choose by `chance`"
            raise Mistake("undeclared", measure.start, "no `odds` line says whose points these are", fix)
        elif operator.key in ("=", "!="):
            raise Mistake("syntax", operator.start, "points are compared by their order", "write `>=` or `<`")
        else:
            choice = model.Choice(
                self._class(name), 0.0, number(bound, "points"), operator.key, layout=layout
            )
        self._stages[-1].choices.append(choice)

    def _odds(self, tree: Tree) -> None:
        name, odds, points, _, doubling, _, reasons_for = tree.children
        scope, heading = self._scope, self._score_heading("odds")
        if heading.odds:
            message = f"this stage has its `odds` on line {heading.odds.layout.line}"
            raise scope.mistake("duplicate", message, "remove one of the two")
        if scope.target and len(scope.target.classes) != 2:
            raise scope.mistake("policy", "`odds` needs a target with two classes", "remove this line")
        scale = (
            spread(odds, "the odds"),
            _points(number(points, "points"), points),
            spread(doubling, "the doubling"),
        )
        explained = reasons_for and self._class(reasons_for)
        line = model.Odds(self._class(name), *scale, explained, layout=scope.layout)
        self._stages[-1].heading = replace(heading, odds=line)

    def _otherwise(self, tree: Tree) -> None:
        name, confidence = tree.children
        sure = confidence and share(confidence, "a confidence")
        self._decider.otherwise = model.Otherwise(self._class(name), sure, layout=self._scope.layout)

    def _otherwise_amount(self, tree: Tree) -> None:
        amount = read_amount(self._scope, tree.children[0], "this target")
        self._decider.otherwise = model.Otherwise("", amount=amount, layout=self._scope.layout)

    def _otherwise_nearest(self, tree: Tree) -> None:
        scope = self._scope
        (name,) = tree.children
        if name.text not in scope.declared(*self._stage_names):
            if not all(stage.heading for stage in self._stages):
                raise AlreadyReported
            fix = f"name a stage above, as in `decide by vote as {name.quoted}`"
            raise scope.unknown("stage", name, scope.declared(*self._stage_names), fix)
        scope.mention(name, "stage", self._stage_names[1])
        self._decider.otherwise = model.OtherwiseNearest(name.text, layout=scope.layout)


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


def _points(points: float, token: Token) -> float:
    if abs(points) > MAX_POINTS:
        fix = "for a rule that always wins, put it in a `first` stage above"
        raise Mistake("limit", token.start, f"points cannot exceed {MAX_POINTS:g}", fix)
    return points
