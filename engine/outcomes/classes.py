"""Outcomes that are classes."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from kb.engine.outcomes.kind import KindWording, Measure, OutcomeKind, Predictions, RowComparison, Side
from kb.engine.outcomes.summaries import ClassResult, Confusion, class_of_interest
from kb.grammar.model import Otherwise, RuleSet, Target
from kb.wording import counted, listed, percent

if TYPE_CHECKING:
    from kb.engine.engine import Decisions
    from kb.engine.table import Array, Codes, Examples

CLASS_SEPARATOR = "; "
"""What stands between the classes that an `all` stage gives."""
OTHER_CLASS = "(another class)"
"""Stands for the classes that the rules do not list. Their rows can never be right."""
_CLEAR_AUC_GAP = 0.02  # From here a ranking that goes against the verdict is worth a sentence.
_PERFECT_AUC = 1 - 1e-7
_MOVES_NAMED = 6


def gives_chances(rules: RuleSet) -> bool:
    """Whether the rules' scores are chances: they come from points, or from a list with stated confidences.

    Shares of votes and strengths are not, and neither is the certainty of a rule that states no confidence.
    """
    if any(stage.traits.concludes == "points" for stage in rules.stages):
        return True
    if not all(stage.traits.in_order for stage in rules.stages):
        return False
    stated = [rule.confidence for rule in rules.rules if not rule.keep]
    if isinstance(rules.otherwise, Otherwise):
        stated.append(rules.otherwise.confidence)
    return bool(stated) and None not in stated


def _unscored_alike(old: Predictions, new: Predictions) -> bool:
    """Whether the rows without chances are the same, and get the same, so that the others can be compared."""
    if old.unscored is None or new.unscored is None or old.unscored.all():
        return False
    is_same = (old.unscored == new.unscored) & (~old.unscored | (old.predicted == new.predicted))
    return bool(is_same.all())


def _decided_without_chances(rules: RuleSet, decisions: Decisions) -> Array:
    """For rules that give chances, the rows that were decided with none. `decisions` must have scores.

    Votes or strengths decided them, or a rule that states no confidence, whose score of 1 is no chance.
    """
    import numpy as np

    assert decisions.scores is not None
    ranking = [
        number
        for number, stage in enumerate(rules.stages)
        if stage.traits.totals and stage.traits.concludes != "points"
    ]
    is_certain = np.isnan(decisions.confidence) & (decisions.scores.max(axis=1) == 1)
    found: Array = (decisions.classes >= 0) & (is_certain | np.isin(decisions.stage, ranking))
    return found


def auc_text(auc: float) -> str:
    """Only a perfect ranking reads 1.000."""
    return f"{auc if auc > _PERFECT_AUC else min(auc, 0.999):.3f}"


def _cost_by_row(rows: Predictions) -> Array:
    import numpy as np

    prices = np.array([rows.costs.get(name, 1) for name in rows.target.classes], float)
    return np.where(rows.predicted == rows.outcomes, 0.0, prices[rows.outcomes])


def _chance_of_outcome(rows: Predictions) -> Array:
    import numpy as np

    return np.take_along_axis(rows.filled_chances, rows.outcomes[:, None], 1)[:, 0]


def _log_loss_by_row(rows: Predictions) -> Array:
    import numpy as np

    from kb.engine.outcomes.chances import LEAST_CHANCE

    losses: Array = np.log(1 / np.maximum(_chance_of_outcome(rows), LEAST_CHANCE))
    return losses


def _brier_by_row(rows: Predictions) -> Array:
    """The squared errors of a row's chances. By custom only one of two classes counts."""
    assert rows.chances is not None
    errors: Array = (rows.filled_chances**2).sum(axis=1) - 2 * _chance_of_outcome(rows) + 1
    return errors / 2 if rows.chances.shape[1] == 2 else errors


def _loss(heading: str, by_row: Callable[[Predictions], Array]) -> Measure:
    return Measure(heading, "class", lambda rows: rows.mean(by_row(rows)), "chances", False, by_row)


def _macro(heading: str, of_class: Callable[[ClassResult], float]) -> Measure:
    return Measure(heading, "class", lambda rows: rows.confusion.macro_average(of_class), is_share=True)


def _f1(result: ClassResult) -> float:
    from statistics import harmonic_mean

    return harmonic_mean([result.precision or 0, result.recall or 0])


_MEASURES = {
    "accuracy": Measure(
        "accuracy",
        "class",
        lambda rows: rows.confusion.accuracy,
        by_row=lambda rows: rows.predicted == rows.outcomes,
        is_share=True,
    ),
    "balanced_accuracy": Measure(
        "balanced", "class", lambda rows: rows.confusion.balanced_accuracy, is_share=True
    ),
    # A class that is never predicted has a precision of 0. An undecided row lowers only its class's recall.
    "precision": _macro("precision", lambda each: each.precision or 0),
    "recall": _macro("recall", lambda each: each.recall or 0),
    "f1": _macro("F1", _f1),
    "cost": Measure(
        "cost",
        "class",
        lambda rows: rows.confusion.cost(rows.costs),
        "costs",
        higher_is_better=False,
        by_row=_cost_by_row,
    ),
    "auc": Measure("AUC", "class", lambda rows: rows.auc_with_interval[0], "scores"),
    "log_loss": _loss("log loss", _log_loss_by_row),
    "brier": _loss("Brier", _brier_by_row),
}


class ClassKind(OutcomeKind):
    name = "class"
    link = "logit"
    loss = "log_loss"
    measures = _MEASURES
    plain_measure = "accuracy"
    headline_measures = ("accuracy",)
    change_measures = ("accuracy", "log_loss", "auc", "cost")
    rule_figure = "precision"
    no_outcome = -1
    most_mistakes = None
    words = KindWording(
        described="has classes",
        one="a class",
        result="decision",
        quality="How often it is right",
        measured="accuracy",
        changed="decided otherwise",
        better="fixed",
        worse="broken",
        counted_worse="broken",
    )

    def is_known(self, labels: Array) -> Array:
        return labels >= 0

    def predictions(
        self, rules: RuleSet, decisions: Decisions, examples: Examples, costs: Mapping[str, float]
    ) -> Predictions:
        """The classes are listed as the examples list them, whatever order the rules have."""
        import numpy as np

        target, labels = examples.target, examples.labels
        decided, scores = decisions.classes, decisions.scores
        if target.classes != rules.classes:
            decided = _recoded(decided, rules.classes, target)
            scores = np.zeros((len(labels), len(target.classes)))
            scores[:, [target.classes.index(name) for name in rules.classes]] = decisions.scores
        if (labels < 0).any():
            labels = np.where(labels < 0, len(target.classes), labels)
            target = replace(target, classes=(*target.classes, OTHER_CLASS))
        rows = Predictions(
            target, labels, decided, scores, costs, examples.weights, examples.groups, counts=examples.counts
        )
        if not gives_chances(rules):
            return replace(rows, ranks_only=True)
        unscored = _decided_without_chances(rules, decisions)
        return replace(rows, unscored=unscored) if unscored.any() else rows

    def summarise(self, rows: Predictions) -> Confusion:
        return rows.confusion

    def read_summary(self, stored: Mapping[str, Any]) -> Confusion | None:
        if "counts" not in stored:
            return None
        counts, weights = (tuple(map(tuple, stored.get(key) or ())) for key in ("counts", "weights"))
        return Confusion(tuple(stored["classes"]), counts, weights or None)

    def baseline(self, examples: Examples) -> float:
        import numpy as np

        totals = np.bincount(examples.labels, examples.weights)
        return float(totals.max() / totals.sum())

    def breakdown(self, rows: Predictions) -> dict[str, Any]:
        confusion, scored = rows.confusion, rows.scored
        classes = {
            each.name: {
                "actual": confusion.class_totals[each.name] / confusion.total,
                "decided": confusion.decided_share(each.name),
                "chance": scored.mean(scored.filled_chances[:, index]) if scored.has_chances else None,
                "recall": each.recall,
                "precision": each.precision,
            }
            for index, each in enumerate(confusion.by_class())
        }
        return {"classes": classes}

    def mistakes(self, rows: Predictions, decisions: Decisions) -> tuple[Array, dict[str, Array]]:
        wrong = ((rows.predicted >= 0) & (rows.predicted != rows.outcomes)).nonzero()[0]
        columns = {
            "actual": _named(rows.outcomes, rows.target.classes),
            "decided": _named(rows.predicted, rows.target.classes),
            "confidence": decisions.confidence,
        }
        return wrong[(-decisions.confidence[wrong]).argsort(kind="stable")], columns

    def judging_measure(self, sides: Sequence[Predictions]) -> str:
        """Cost if there is one, else log loss if every side gives chances, else accuracy."""
        if any(side.costs for side in sides):
            return "cost"
        return "log_loss" if all(side.has_chances for side in sides) else "accuracy"

    def results(self, target: Target, decisions: Decisions) -> Array:
        codes, combinations = decisions.combinations(len(target.classes))
        texts = [CLASS_SEPARATOR.join(target.classes[index] for index in each) for each in combinations]
        return _named(codes, texts)

    def differ(self, old: Array, new: Array) -> Array:
        changed: Array = old != new
        return changed

    def compare(self, old: Side, new: Side, changed: Array, costs: Mapping[str, float]) -> RowComparison:
        """The two are judged on all the classes that they have between them."""
        import numpy as np

        target = Target(new.examples.target.name, tuple(dict.fromkeys(new.rules.classes + old.rules.classes)))
        actual = np.maximum(
            *(_recoded(side.examples.labels, side.rules.classes, target) for side in (old, new))
        )
        judged, sides, is_right = self.is_known(actual), [], []
        examples = [replace(side.examples, target=target, labels=actual.clip(0)) for side in (old, new)]
        both = [
            self.predictions(side.rules, side.decisions, own, costs)
            for side, own in zip((old, new), examples, strict=True)
        ]
        if not _unscored_alike(*both):
            both = [each.with_every_row_scored() for each in both]
        for side, rows in zip((old, new), both, strict=True):
            is_right.append((rows.predicted == rows.outcomes) & judged)
            rows = rows.take(judged)
            sides.append(replace(side, predictions=rows) if rows.row_weights.any() else side)
        gains = is_right[1].astype(int) - is_right[0]
        return RowComparison.of(sides[0], sides[1], _named(actual, target.classes), changed, judged, gains)

    def verdict_measures(self, rows: RowComparison, gain_in: Callable[[str], float]) -> list[str]:
        old, new = rows.before.predictions, rows.after.predictions
        assert old and new
        names = ["accuracy"]
        if old.has_chances and new.has_chances:
            names = ["log_loss", "accuracy"]
            if rows.changed_count and not gain_in("log_loss"):  # Only a threshold moved.
                names = ["accuracy"]
            elif not new.costs and _hides_referrals(rows, gain_in("log_loss")):
                names.reverse()
        return ["cost", *names] if new.costs else names

    def remarks(self, rows: RowComparison, measure: str | None, better: str | None) -> Iterator[str]:
        before, after = rows.before, rows.after
        went_undecided = (after.decisions.classes < 0) & (before.decisions.classes >= 0)
        broken, other = (
            int(went_undecided[[row - 1 for row in each]].sum()) for each in (rows.broken, rows.other)
        )
        if broken:
            yield f"Of the broken rows, {broken:,} went undecided rather than wrong."
        if other:
            yield f"{counted(other, 'wrong decision')} went undecided{' too' if broken else ''}."
        if measure == "cost" and before.confusion.undecided != after.confusion.undecided:
            yield "An undecided row costs as much as a wrong one."
        if rows.changed_count and before.predictions and after.predictions:
            yield from _trade(before.predictions, after.predictions)
        old, new = before.scores.get("auc"), after.scores.get("auc")
        if measure == "accuracy" and old is not None and new is not None:
            side, name = ("after", "later") if new > old else ("before", "earlier")
            if abs(new - old) > _CLEAR_AUC_GAP and better != side:
                change = f"AUC goes from {auc_text(old)} to {auc_text(new)}"
                yield f"But the {name} rules rank the rows better: {change}."
                yield "Accuracy says little where a class is rare; a `cost of missing` line lets costs judge."
        if rows.unjudged:
            opening = f"Of the rows without a class, {len(rows.unjudged):,} changed" if measure else "Changes"
            yield f"{opening}: {_unjudged_moves(rows)}."


def _hides_referrals(rows: RowComparison, gain: float) -> bool:
    """Whether log loss favours the side whose new `choose` lines leave more rows undecided."""
    old, new = (
        [stage.choices for stage in side.rules.stages if stage.choices] for side in (rows.before, rows.after)
    )
    more_undecided = rows.after.confusion.undecided - rows.before.confusion.undecided
    return old != new and gain * more_undecided > 0


def _trade(old: Predictions, new: Predictions) -> Iterator[str]:
    """What a moved threshold between two classes gains and gives up."""
    losses = [_MEASURES["log_loss"].of(side) for side in (old, new)]
    if len(new.target.classes) != 2 or None in losses or not math.isclose(losses[0] or 0, losses[1] or 0):
        return
    name = class_of_interest(new.confusion.class_totals, new.costs)
    was, now = (side.confusion.by_class()[new.target.classes.index(name)] for side in (old, new))
    flagged, flags = (percent(side.confusion.decided_share(name)) for side in (old, new))
    yield (
        f"The chances are the same. The rows flagged as {name} go from {flagged} to {flags}, those found "
        f"from {was.found:,} to {now.found:,} of {now.rows:,}, and false alarms from {was.false_alarms:,} to "
        f"{now.false_alarms:,}."
    )
    gains = new.row_weights * ((new.predicted == new.outcomes).astype(int) - (old.predicted == old.outcomes))
    is_own = new.outcomes == new.target.classes.index(name)
    found, others = float(gains[is_own].sum()), float(gains[~is_own].sum())
    if found * others < 0 and not new.costs:
        bound = f"{'more' if found > 0 else 'less'} than {-others / found:,.3g}"
        yield f"That pays if a missed {name} costs {bound} times as much as a false alarm."


def _unjudged_moves(rows: RowComparison) -> str:
    def decision(side: Side, row: int) -> str:
        return side.results[row - 1] or side.rule(row - 1) or "undecided"

    moves = Counter((decision(rows.before, row), decision(rows.after, row)) for row in rows.unjudged)
    return listed(
        [f"{count:,} from {old} to {new}" for (old, new), count in moves.most_common()], _MOVES_NAMED
    )


def _recoded(codes: Codes, classes: Sequence[str], target: Target) -> Codes:
    """Indices of `classes` as indices of the target's, with -1 for no class."""
    import numpy as np

    return np.array([*map(target.classes.index, classes), -1], np.int32)[np.maximum(codes, -1)]


def _named(codes: Array, names: Sequence[str]) -> Array:
    """The name for each code, and None for -1."""
    import numpy as np

    named: Array = np.array([*names, None], object)[codes]
    return named
