"""Stages, rules, thresholds and `otherwise`, from syntax trees in file order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter

from kb.grammar import model
from kb.grammar.expressions import Constant
from kb.grammar.limits import MAX_POINTS
from kb.grammar.model import free_labels
from kb.grammar.policies import POLICIES
from kb.grammar.reading.conditions import ConditionReader
from kb.grammar.reading.expressions import read_amount
from kb.grammar.reading.scope import Scope, distinct, number, share, spread
from kb.grammar.syntax.hints import FORMS, comma_in_number
from kb.grammar.syntax.mistakes import AlreadyReported, Mistake, shortened, shown
from kb.grammar.syntax.tokens import Token, listed_words
from kb.grammar.syntax.trees import Tree, first_token, parse_statement
from kb.grammar.words import listed, print_string, quote, read_number


@dataclass
class OpenStage:
    """A stage being read. If its heading has an error, `heading` is None and no policy is enforced.

    `rules` has a tuple for each written rule, with its copy for each of the `targets`.
    """

    targets: list[model.Target]
    heading: model.Stage | None = None
    rules: list[tuple[model.Rule, ...]] = field(default_factory=list)
    choices: list[model.Choice] = field(default_factory=list)


class StageReader:
    """Reads stages and their rules. `named_classes` gathers the classes used in a file with no target."""

    def __init__(self, scope: Scope, conditions: ConditionReader) -> None:
        self.named_classes: dict[str, model.Layout] = {}
        self._scope = scope
        self._conditions = conditions
        self._stages: list[OpenStage] = []
        self._endings: dict[str, model.Otherwise | model.OtherwiseNearest] = {}

    @property
    def targets(self) -> list[model.Target]:
        """Those that the current stage decides."""
        if self._stages:
            return self._stages[-1].targets
        return [self._scope.target] if self._scope.target else []

    @property
    def _stage_names(self) -> tuple[str, str]:
        return "stage", self.targets[0].name if self.targets else ""

    def open_stage(self) -> None:
        """Starts a stage before its heading is parsed, so that a faulty heading still ends the last one."""
        scope, targets = self._scope, self.targets
        if scope.targets.keys() & scope.attributes.keys():  # There are several targets.
            names = dict.fromkeys(listed_words(scope.statement.code))
            targets = [scope.targets[name] for name in names] if names.keys() <= scope.targets.keys() else []
            # One result of a stage may use another. If it uses itself, that is reported as a cycle.
            scope.target = targets[0] if len(targets) == 1 else None
        self._stages.append(OpenStage(targets))

    def read(self) -> None:
        has_results = len(self.targets) > 1 or any(each.kind == "amount" for each in self.targets)
        tree = parse_statement(self._scope.statement.code, has_results)
        if tree.data == "stage":
            self._require_no_otherwise()
        else:
            self._require_open()
        getattr(self, f"_{tree.data}")(tree)

    def _require_no_otherwise(self) -> None:
        for target in self.targets if self._endings else ():
            if last := self._endings.get(target.name):
                message = (
                    f"no rule or stage of its target may follow the `otherwise` on line {last.layout.line}"
                )
                raise self._scope.mistake("order", message, "keep one `otherwise`, below the last rule")

    def _require_open(self) -> None:
        self._require_no_otherwise()
        if self._scope.targets and not self.targets:
            if self._stages:
                raise AlreadyReported
            self._stages.append(OpenStage([]))
            raise self._unnamed_target()

    def stage_for_rule(self) -> OpenStage:
        """The stage that a rule here belongs to. Rules before any `decide` line open a `first` stage."""
        self._require_open()
        if not self._stages:
            place = model.Layout(self._scope.layout.line, self._scope.layout.column)
            self._stages.append(OpenStage(self.targets, model.Stage("first", (), layout=place)))
        if self._stages[-1].choices:
            fix = "move the `choose` lines to the stage's end"
            raise self._scope.mistake("order", "a rule cannot follow `choose`", fix)
        return self._stages[-1]

    def finish(self) -> list[model.Decider]:
        """Each target with its stages, and a label on every rule."""
        targets, free = self._scope.targets, free_labels(self._scope.declared("label"))
        # Labels go by the order of the targets, so moving a decision within the file changes none.
        places = {name: place for place, name in enumerate(targets)}
        sound = [stage for stage in self._stages if stage.heading and stage.targets]
        for stage in sorted(sound, key=lambda stage: min(places[each.name] for each in stage.targets)):
            for copies in (each for each in stage.rules if not each[0].label):
                label = next(free)
                for rule in copies:
                    # Nothing else has seen the rule yet, and a copy would double the time for a long table.
                    object.__setattr__(rule, "label", label)
        stages: dict[str, list[model.Stage]] = {name: [] for name in targets}
        for stage in sound:
            assert stage.heading
            for place, target in enumerate(stage.targets):
                rules = tuple(map(itemgetter(place), stage.rules))
                stages[target.name].append(replace(stage.heading, rules=rules, choices=tuple(stage.choices)))
        return [
            model.Decider(targets[name], tuple(own), self._endings.get(name)) for name, own in stages.items()
        ]

    def _unnamed_target(self) -> Mistake:
        fix = f"open it with a line such as `decide {quote([*self._scope.targets][-1])} by first`"
        return self._scope.mistake("undeclared", "with several targets, each stage names its own", fix)

    def _class(self, token: Token, target: model.Target | None = None) -> str:
        if not self.targets:
            self.named_classes.setdefault(token.text, self._scope.statement.place(token.start))
        return self._scope.conclusion(token, target)

    def _stage(self, tree: Tree) -> None:
        scope = self._scope
        named, policy, around, name = tree.children
        for target in named.children if named else ():
            if target.text not in scope.targets:
                scope.skip_if_broken("target", target.text)
                raise scope.unknown(
                    "target", target, scope.targets, f"add a line `target {target.quoted}: ...`"
                )
            scope.mention(target, "column")
        names = distinct(named.children if named else (), "the target")
        if scope.targets and not self.targets:
            raise self._unnamed_target()
        if name:
            scope.declare(self._stage_names, name, "the stage")
        if policy.key not in POLICIES:
            raise scope.unknown("policy", policy, POLICIES, f"use one of {', '.join(POLICIES)}")
        if len(names) > 1 and not POLICIES[policy.key].gives_several:
            fix = f"use one of {', '.join(name for name, each in POLICIES.items() if each.gives_several)}"
            raise Mistake(
                "policy", policy.start, f"`{policy.key}` cannot decide several targets at once", fix
            )
        if any(each.is_date for each in self.targets) and not POLICIES[policy.key].in_order:
            raise Mistake(
                "policy", policy.start, f"`{policy.key}` cannot decide a date", "use first or unique"
            )
        if any(each.kind == "amount" for each in self.targets) and not POLICIES[policy.key].gives_amounts:
            fix = f"use one of {', '.join(name for name, each in POLICIES.items() if each.gives_amounts)}"
            fix += ", or list its values as classes" if POLICIES[policy.key].lists_classes else ""
            raise Mistake("policy", policy.start, f"`{policy.key}` cannot decide a number", fix)
        if not POLICIES[policy.key].gives_classes and not any(each.kind == "amount" for each in self.targets):
            fix = "declare the target as a number, as in `target price: number`, or use `score`"
            raise Mistake("policy", policy.start, f"`{policy.key}` cannot decide a class", fix)
        if (POLICIES[policy.key].concludes == "bound") != bool(around):
            fix = "write `decide by bounds around CLASS`, naming the class for rows that no rule bounds"
            raise Mistake("policy", policy.start, "`bounds` and `around` go together", fix)
        if around and scope.target and not scope.target.ordered:
            fix = f"on line {scope.target.layout.line}, write the classes worst first, as in `C < B < A`"
            raise Mistake("policy", policy.start, "`bounds` needs an ordered target", fix)
        heading = model.Stage(
            policy.key, (), name and name.text, around and self._class(around), layout=scope.layout
        )
        self._stages[-1].heading = replace(heading, targets=names if len(names) > 1 else ())

    def _rule(self, tree: Tree) -> None:
        scope = self._scope
        keep, label, test, conclusion = tree.children
        if label:
            scope.attempt(self.declare_label, label)
        is_always = isinstance(test, Token) and test.type == "ALWAYS"
        condition = None if is_always else scope.attempt(self._conditions, test)
        stage = self.stage_for_rule()
        blank = model.Rule(label.text if label else "", condition, "", keep=bool(keep), layout=scope.layout)
        rules = self.concluded(blank, conclusion, stage.targets)
        if is_always or condition:
            stage.rules.append(rules)

    def concluded(
        self, rule: model.Rule, tree: Tree, targets: Sequence[model.Target]
    ) -> tuple[model.Rule, ...]:
        """The rule with its conclusion, once for each of these targets."""
        heading = self._stages[-1].heading
        if tree.data == "conclusion":
            return (self._class_rule(rule, heading, next(iter(targets), None), *tree.children),)
        times, values, confidence, because = tree.children
        rule = replace(rule, because=because.text if because else None)
        rules = tuple(
            replace(rule, conclusion=last.conclusion, confidence=last.confidence, amount=last.amount)
            for last in self._results(values.children, confidence, targets)
        )
        if heading and heading.traits.concludes == "factor":
            return (_as_factor(rules[0], times, first_token(values)),)
        if heading and times:
            fix = "put the rule under `decide by product`, or remove the sign"
            raise Mistake("policy", times.start, f"a `{heading.policy}` stage has no factors", fix)
        if not heading or heading.traits.concludes != "points":
            return rules
        if isinstance(amount := rules[0].amount, Constant):
            return (replace(rule, points=_points(amount.value, first_token(values))),)
        return (replace(rules[0], is_added=True),)

    def _results(
        self, values: Sequence[Tree | Token], confidence: Token | None, targets: Sequence[model.Target]
    ) -> Iterator[model.Otherwise]:
        """What a rule or an `otherwise` gives to each target. A confidence is that of the classes."""
        scope, start = self._scope, first_token(values[0]).start
        if len(values) != len(targets):
            names = listed([shown(each.name) for each in targets], last=" and ")
            given = "one result" if len(values) == 1 else f"{len(values)} results"
            message = f"this gives {given}, but the stage decides {names}"
            fix = "give one for each target, in that order, with commas between them"
            raise comma_in_number(scope.statement.code, start) or Mistake("policy", start, message, fix)
        if confidence and not any(each.classes for each in targets):
            raise Mistake("policy", confidence.start, "an amount has no confidence", "remove it")
        sure = share(confidence, "a confidence") if confidence else None
        for value, target in zip(values, targets, strict=True):
            if not target.classes:
                use = shown(target.name) if len(targets) > 1 else "this target"
                amount = read_amount(scope, value, use, target.as_attribute().kind)
                yield model.Otherwise("", amount=amount, layout=scope.layout)
            elif isinstance(value, Token):
                yield model.Otherwise(self._class(value, target), sure, layout=scope.layout)
            else:
                fix = "put a class that has signs in double quotes, and give each case a rule of its own"
                raise Mistake("type", first_token(value).start, f"{shown(target.name)} takes a class", fix)

    def _class_rule(
        self,
        rule: model.Rule,
        stage: model.Stage | None,
        target: model.Target | None,
        bound: Token | None,
        name: Token,
        points: Token | None,
        confidence: Token | None,
        because: Token | None,
    ) -> model.Rule:
        if points and points.key and name.key and points.text[0].isalpha():
            fix = f"a class with spaces needs quotes: {shortened(print_string(f'{name.text} {points.text}'))}"
            raise Mistake("syntax", points.start, "expected points, `confidence` or `because`", fix)
        known_class = self._scope.attempt(self._class, name, target)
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
        if known_class is None:
            raise AlreadyReported
        return rule

    def declare_label(self, label: Token) -> None:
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
        last = model.Otherwise(self._class(name), sure, layout=self._scope.layout)
        self._endings[self.targets[0].name] = last

    def _otherwise_results(self, tree: Tree) -> None:
        values, confidence = tree.children
        results = list(self._results(values.children, confidence, self.targets))
        self._endings.update(zip((each.name for each in self.targets), results, strict=True))

    def _otherwise_nearest(self, tree: Tree) -> None:
        scope = self._scope
        (name,) = tree.children
        if name.text not in scope.declared(*self._stage_names):
            if not all(stage.heading for stage in self._stages):
                raise AlreadyReported
            fix = f"name a stage above, as in `decide by vote as {name.quoted}`"
            raise scope.unknown("stage", name, scope.declared(*self._stage_names), fix)
        scope.mention(name, "stage", self._stage_names[1])
        self._endings[self._stage_names[1]] = model.OtherwiseNearest(name.text, layout=scope.layout)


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


def _as_factor(rule: model.Rule, times: Token | None, first: Token) -> model.Rule:
    rule = replace(rule, is_factor=True)
    if not times and first.key.startswith("+"):
        fix = "write `× 1.2` for a fifth more, or put the rule under `decide by score`"
        raise Mistake("policy", first.start, "a rule in a `product` stage takes a factor, not points", fix)
    if rule.factor is not None and rule.factor < 0:
        raise Mistake("policy", first.start, "a factor cannot be negative", "write `× 0.8` for a fifth less")
    return rule


def _points(points: float, token: Token) -> float:
    if abs(points) > MAX_POINTS:
        fix = "for a rule that always wins, put it in a `first` stage above"
        raise Mistake("limit", token.start, f"points cannot exceed {MAX_POINTS:g}", fix)
    return points
