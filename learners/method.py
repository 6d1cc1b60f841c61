"""What a learning method is, and what it is given. Nothing here imports numpy, so help stays quick."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Literal, get_args

from kb.grammar.messages import KbError, Note, Phrase, option
from kb.grammar.model import Attribute, RuleSet

SettingValue = bool | int | float | str
SEARCH_OPTIONS = ("max_rules", "max_conditions", "crisp", "balanced")
"""The fields of `Options` that only some methods obey."""
GoalKind = Literal["recall", "budget", "precision"]
GOAL_KINDS = get_args(GoalKind)
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class Setting:
    """One of a method's own settings. It takes any of `words`, or a `kind` of value from `low` to `high`."""

    key: str
    default: SettingValue
    help: str
    kind: type[bool] | type[int] | type[float] | None = None
    low: float = 0
    high: float = math.inf
    words: tuple[str, ...] = ()

    @property
    def accepts(self) -> str:
        forms = list(self.words)
        if self.kind is bool:
            forms += ["true", "false"]
        elif self.kind is not None:
            noun = "a whole number" if self.kind is int else "a number"
            limit = "up" if self.high == math.inf else f"to {self.high:g}"
            forms.append(f"{noun} from {self.low:g} {limit}")
        return " or ".join(forms)

    def read(self, value: object) -> SettingValue:
        text = str(value).strip().lower()
        if text in self.words:
            return text
        if self.kind is bool and text in _BOOLEANS:
            return _BOOLEANS[text]
        if self.kind is int or self.kind is float:
            try:
                number = float(text)
            except ValueError:
                number = math.nan
            if math.isfinite(number) and self.low <= number <= self.high and self.kind(number) == number:
                return self.kind(number)
        raise KbError("bad-setting", f"setting `{self.key}` takes {self.accepts}, not `{value}`")


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a sentence that says there is no such word."""
    close = get_close_matches(word, known, 1)
    return f"; did you mean `{close[0]}`?" if close else "."


def read_settings(
    owner: str, settings: tuple[Setting, ...], given: Mapping[str, object]
) -> dict[str, SettingValue]:
    """Every setting's value: the given one, checked, else its default."""
    by_key = {setting.key: setting for setting in settings}
    values = {setting.key: setting.default for setting in settings}
    for key, value in given.items():
        if key not in by_key:
            listed = ", ".join(by_key) or "none"
            raise KbError(
                "unknown-setting",
                f"`{owner}` has no setting `{key}`{suggestion(key, by_key)} Its settings: {listed}.",
            )
        values[key] = by_key[key].read(value)
    return values


@dataclass(frozen=True)
class Method:
    """A learning method. Its `module` is imported on first use.

    The module has `learn(examples, options, monitor) -> RuleSet`. If the method `delegates`, it has
    `choose(examples, options, monitor, learn)` instead, which returns another method's name and options.
    `obeys` names the `SEARCH_OPTIONS` that the method takes, "costs" if it weighs them itself, and "goal"
    if its rules meet a `ThresholdGoal` without a threshold.
    `refuses` has "directions" if it cannot obey declared directions, "weights" if it cannot weigh rows, and
    "many classes" if it takes two at most.
    A method that `orders_classes` writes its own `target` line, with the classes in order. One that
    `learns_amounts` takes a numeric target. One that `reads_lets` gets the `let` values as columns. One
    that `reads_dates` is also offered the parts of each date, as `let` lines that stay if it uses them.
    """

    name: str
    summary: str
    module: str
    settings: tuple[Setting, ...] = ()
    obeys: frozenset[str] = frozenset()
    delegates: bool = False
    refuses: frozenset[str] = frozenset()
    orders_classes: bool = False
    learns_amounts: bool = False
    reads_lets: bool = True
    reads_dates: bool = False


@dataclass(frozen=True)
class ThresholdGoal:
    """A `recall` finds at least `share` of a class. A `budget` gives it to at most `share` of all rows.

    Under a `precision`, at least `share` of the rows that are given the class are of it.
    """

    kind: GoalKind
    conclusion: str
    share: float

    @property
    def as_option(self) -> Phrase:
        return option(self.kind, {self.conclusion: self.share})

    def settings(self) -> dict[str, dict[str, float]]:
        return {self.kind: {self.conclusion: self.share}}


@dataclass(frozen=True)
class Options:
    """What a learner is asked for. `max_conditions` limits each rule. `given` are the rules to start from.

    `never_used` are columns that were set aside, which the text declares so that they stay out later too.
    """

    max_rules: int | None = None
    max_conditions: int | None = None
    crisp: bool = False
    balanced: bool = False
    costs: Mapping[str, float] = field(default_factory=dict)
    seed: int = 0
    settings: Mapping[str, SettingValue] = field(default_factory=dict)
    given: RuleSet = field(default_factory=RuleSet)
    never_used: tuple[Attribute, ...] = ()
    goal: ThresholdGoal | None = None

    def check(self) -> None:
        require_at_least(1, max_rules=self.max_rules, max_conditions=self.max_conditions)
        require_at_least(0, seed=self.seed)


def require_at_least(least: int, **options: int | None) -> None:
    for keyword, value in options.items():
        if value is not None and value < least:
            raise KbError("bad-option", option(keyword) + f" must be {least} or more, not {value}")


class Monitor:
    """Receives notes and progress from long work. This base class ignores them."""

    def note(self, text: Note) -> None:
        """Something that the user should know about the result."""

    def progress(self, task: str, done: float, total: float | None = None) -> None:
        """`total` is None where the end is not known."""
