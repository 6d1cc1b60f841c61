"""The double-neighbourhood cover as published: choose epsilon, find both radii, and reduce the balls."""

from collections.abc import Mapping
from functools import cache

import numpy as np

from kb.engine.table import Examples
from kb.grammar.conditions import Near
from kb.grammar.messages import Note
from kb.grammar.model import Distance, OtherwiseNearest, Rule, RuleSet, Stage
from kb.learners.method import Monitor, Options, SettingValue
from kb.learners.methods.neighborhood.cover import Cover, count_right, reduce_balls
from kb.learners.methods.neighborhood.distance import SCALE, RankedPoints, Space
from kb.learners.methods.neighborhood.radii import lower_and_upper
from kb.learners.pairwise.points import Points
from kb.learners.pairwise.sample import affordable, informative
from kb.learners.pairwise.tuning import fewest_errors

EPSILONS = (0.05, 0.1, 0.15, 0.2, 0.25, 0.3)
"""The values that the paper tries."""

Settings = Mapping[str, SettingValue]


def learn(examples: Examples, options: Options, monitor: Monitor) -> RuleSet:
    points = informative(affordable(examples, options, monitor))
    if points.is_trivial:
        return points.majority_rules()
    settings, ranked = options.settings, RankedPoints(points)
    wanted = settings["epsilon"]
    epsilon = _choose_epsilon(points, ranked, settings, monitor) if wanted == "auto" else float(wanted)
    certain, likely = _covers(ranked.space(ranked.runs(epsilon), np.arange(points.count)), settings)
    fallback = certain if len(certain.radii) else likely
    if not len(fallback.radii):
        reason = "No row has a neighbourhood of its own class, so every row gets the commonest class."
        monitor.note(Note("no-rules", reason))
        return points.majority_rules()
    rules = cover_rules(points, epsilon, certain, likely)
    if isinstance(rules.otherwise, OtherwiseNearest):
        points.note_classes_left_out(
            set(points.labels[fallback.centres].tolist()),
            monitor,
            "There is no certain ball for {}, so a row outside every ball is never decided that way.",
        )
    return rules


def cover_rules(points: Points, epsilon: float, certain: Cover, likely: Cover) -> RuleSet:
    covers = {name: cover for name, cover in (("certain", certain), ("likely", likely)) if len(cover.radii)}
    stages = tuple(Stage("nearest", _rules(points, cover), name) for name, cover in covers.items())
    distance = Distance(epsilon, points.scales(points.ranges))
    return points.with_fallback(RuleSet.of(points.target, *stages, distance=distance))


def _choose_epsilon(points: Points, ranked: RankedPoints, settings: Settings, monitor: Monitor) -> float:
    if points.is_category.all():
        return EPSILONS[0]
    folds, runs = min(int(settings["folds"]), points.count), cache(ranked.runs)

    def count_errors(epsilon: float, fold: int) -> int:
        held_out = np.arange(points.count) % folds == fold
        train, test = (ranked.space(runs(epsilon), np.flatnonzero(rows)) for rows in (~held_out, held_out))
        return len(test.runs) - count_right(train, *_covers(train, settings), test)

    return fewest_errors(EPSILONS, folds, count_errors, monitor, "Choosing epsilon")


def _covers(space: Space, settings: Settings) -> tuple[Cover, Cover]:
    lower, upper = lower_and_upper(space, float(settings["impurity"]), float(settings["margin"]))
    return reduce_balls(lower), reduce_balls(upper)


def _rules(points: Points, cover: Cover) -> tuple[Rule, ...]:
    centres, labels = points.centres(points.rows[cover.centres]), points.labels[cover.centres].tolist()
    return tuple(
        Rule("", Near("distance", centre, "<=", radius / SCALE + 0.0), points.classes[label])
        for centre, radius, label in zip(centres, cover.radii.tolist(), labels, strict=True)
    )
