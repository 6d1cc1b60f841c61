"""Seeded random rule files with a direction on `x`, and a brute-force search for their breaches."""

import random
import re
from itertools import product

import numpy as np

import kb
from kb.engine.engine import Engine
from support.tables import table_of_rows

LEVELS = ["none", "low", "mid", "high"]
POLICIES = ["first", "first", "unique", "score", "score", "vote", "strongest", "bounds", "all", "nearest"]


def directed_file(seed, multiplies=False):
    chance = random.Random(seed)
    pick = lambda *choices: chance.choice(choices)  # noqa: E731
    is_category, is_linked, has_ramps = chance.random() < 0.15, chance.random() < 0.3, chance.random() < 0.4
    better, numbers = pick("higher", "lower"), ["z", "w"]
    kind = pick("number", "p < q", "p < q < r", "p < q < r", "favours")
    kind = "number" if multiplies else kind
    direction = f"{better} favours {pick('p', 'q')}" if kind == "favours" else f"{better} is better"
    x = " < ".join(LEVELS) if is_category else "number" + pick("", "; from 0 to 6", "; missing 3")
    lines = [
        f"attribute x: {x}; {direction}",
        f"attribute z: number{pick('', '; required', '; usually 1, 4', '; from 0 to 6')}",
        f"attribute w: number{pick('', '; from 1 to 5; required')}",
        "attribute c: a, b",
    ]
    moving = [] if is_category else ["x"]
    if has_ramps and not is_category:
        lines.append("term x is middling: 0 -> 0, 2 -> 1, 4 -> 1, 5 -> 0.2")
    if not is_category and chance.random() < 0.35:
        forms = [
            "x + z",
            "z - x",
            "2 * x - 3",
            "x * w",
            "z / x",
            "x / w",
            "abs(x - 3)",
            "max(x, z)",
            "floor(x)",
        ]
        lines.append(f"let v = {pick(*forms, '(x - 2) ^ 2', 'min(x, 3) - 0.5 * x')}")
        moving += ["v", "v"]
    others = ["c = a", "c != a", "z is missing"]
    # Files that lean one way are often sound, or nearly so.
    leans = chance.random() < 0.5
    sense = (1 if better == "higher" else -1) * (-1 if direction.endswith("favours p") else 1)

    def single(is_graded, push):
        if chance.random() < 0.2:
            return pick(*others)
        order = pick(">", ">=", "<", "<=")
        if chance.random() < 0.4:
            name = pick(*numbers)
        else:
            order = pick(">", ">=") if push * sense > 0 else pick("<", "<=") if push else order
            if not moving or (is_category and chance.random() < 0.6):
                return f"x {pick(order, order, order if leans else '=')} {pick(*LEVELS[1:3])}"
            name = pick(*moving)
        value = chance.randint(1, 5)
        if has_ramps and name == "x" and not leans and chance.random() < 0.2:
            return pick("x is middling", "x is not middling")
        if has_ramps and is_graded and chance.random() < 0.6:
            return f"{name} {order} {value} " + pick(
                "± 1", f"fully at {value + (2 if order[0] == '>' else -2)}"
            )
        plain = f"{name} {order} {value}"
        return (
            plain if leans else pick(plain, plain, f"{name} = {value}", f"{value} <= {name} < {value + 1.5}")
        )

    def condition(policy, push):
        parts = [single(policy in ("score", "product", "strongest"), push if leans else 0) for _ in range(3)]
        if policy == "nearest":
            return "at least 2 of ({}, {}, {})".format(*parts)
        forms = ["{}", "{}", "{} and {}", "{} and {}", "{} or {}", "at least 2 of ({}, {}, {})"]
        return pick(*forms, *([] if leans else ["not ({} and {})", "not ({} or {})"])).format(*parts)

    def decision(name, kind):
        classes = {"number": [], "favours": ["p", "q"]}.get(kind, kind.split(" < "))
        lines.append(f"target {name}: {'p, q' if kind == 'favours' else kind}")
        if classes and chance.random() < 0.15:
            lines.append(f"cost of missing {pick(*classes)}: 3")
        allowed = [each for each in POLICIES if each != "bounds" or "<" in kind]

        def amount():
            name = pick(*moving, *numbers)
            return pick(*"01234", f"{name} + {pick(1, 2)}", f"{pick(0.5, 2, -1)} * {name}")

        for _ in range(pick(1, 1, 2, 3)):
            policy = pick(*allowed) if classes else pick("first", "unique", "score")
            policy = pick("product", "product", policy) if multiplies and not classes else policy
            lines.append(
                f"decide {name} by {policy}" + (f" around {pick(*classes)}" if policy == "bounds" else "")
            )
            has_odds = policy == "score" and len(classes) == 2 and chance.random() < 0.2
            if has_odds:
                lines.append(f"odds of {pick(*classes)} are 2 at 1 points and double every 2 points")
            for _ in range(chance.randint(1, 4)):
                result = pick(*classes) if classes else amount()
                push = (result == classes[-1]) - (result == classes[0]) if classes else pick(1, -1)
                if policy == "score":
                    points = pick(1, 2, 0.5, -1, -3)
                    result = f"{result if classes else ''} {points:+}"
                    push = (push if classes else 1) * (1 if points > 0 else -1)
                elif policy == "product":
                    factor = pick(2, 2, 3, 0.5, 0.5, 0.8, 0, None)
                    result = f"× {factor if factor is not None else pick('w', 'z', *moving)}"
                    push = 1 if factor is None or factor > 1 else -1
                elif policy == "bounds":
                    push = pick(1, -1)
                    result = f"at {'least' if push > 0 else 'most'} {result}"
                elif policy == "strongest":
                    result += pick("", " confidence 0.6")
                lines.append(f"if {condition(policy, push)} then {result}")
            if policy == "product" and pick(False, True):
                lines.append(f"always × {pick(0.7, 2, 'w')}")
            if policy == "score":
                if pick(False, True):
                    lines.append(f"always {pick(*classes) if classes else ''} +0.7")
                for each in chance.sample(classes, pick(0, 0, 1, 2)) if classes else ():
                    measure = (
                        f"points {pick('>=', '<')} 1" if has_odds else f"chance >= {pick(0.3, 0.5, 0.7)}"
                    )
                    lines.append(f"choose {each} if {measure}")
        if chance.random() < 0.75:
            lines.append(f"otherwise {pick(*classes) if classes else amount()}")

    if is_linked and kind != "favours" and chance.random() < 0.5:
        decision("u", "number")
        moving += ["u", "u"]
        others.append("u is missing")
    elif is_linked:
        decision("u", pick("k < m < n", "k < n"))
        others += ["u = k", "u = n", "u != n", "u = k", "u = n", "u is missing", "chance of u = n > 0.5"]
    decision("y", kind)
    return "\n".join(lines)


def _readings(rules, rows):
    """For each target with a direction, its worst and best result, signed so that neither may fall."""
    found, x = Engine(rules).infer(table_of_rows(rules.attributes, rows), scores=True), rules.attributes[0]
    for target in (each.target for each in rules.deciders if x.direction(each.target)):
        own = found.others.get(target.name, found)
        given = [np.where(own.classes >= 0, own.classes, np.nan) if target.classes else own.amounts]
        given += [np.where(rows, place, np.nan) for place, rows in own.listed]
        yield target, x.direction(target) * np.array([np.fmin.reduce(given), np.fmax.reduce(given)]), own


def breached_targets(rules):
    """Those whose result goes the wrong way somewhere on a fine grid."""
    values = LEVELS if rules.attributes[0].categories else [-3, *np.arange(-1, 8, 0.25).tolist(), 12]
    values = [each for each in values if each not in rules.attributes[0].missing]
    others = product(
        [None, -1, *np.arange(0, 7, 0.5).tolist()], [None, 0, 1, 2, 2.5, 3, 4, 5, 6], [None, "a", "b"]
    )
    rows = [{"z": z, "w": w, "c": c, "x": x} for z, w, c in others for x in values]
    lines = ((target, each.reshape(2, -1, len(values))) for target, each, _ in _readings(rules, rows))
    return {target.name for target, each in lines if (np.fmax.accumulate(each, axis=2) - each > 1e-6).any()}


def shown_target(rules, problem):
    """The target that a warning is about, once its two rows are seen to do what it says."""
    start, end, effect, where = re.search(
        r"as x goes from (\S+) to (\S+), (.*?)(?:, where (.*))?$", problem.message
    ).groups()
    read = lambda text: None if not text else text if text.isalpha() else float(text)  # noqa: E731
    cells = (
        (cell.replace(" is missing", " = ").split(" = ") for cell in where.split(", ") if where)
        if where
        else ()
    )
    row = {"z": 1.0, "w": 1.0} | {name: read(value) for name, value in cells}
    rows = [row | {"x": read(each)} for each in (start, end)][
        :: 1 if rules.attributes[0].better == "higher" else -1
    ]
    order = LEVELS.index if rules.attributes[0].categories else float
    assert order(rows[0]["x"]) < order(rows[1]["x"])
    owner = max(
        (each.target for each in rules.deciders if each.target.layout.line < problem.line),
        key=lambda t: t.layout.line,
    )
    _, results, own = next(each for each in _readings(rules, rows) if each[0] == owner)
    if "chance of" in effect:
        assert (
            rules.attributes[0].direction(owner) * np.diff(own.scores.cumsum(axis=1), axis=0) > 0.005
        ).any()
    else:
        assert (results[:, 0] > results[:, 1]).any()
    return owner.name, "chance of" not in effect


def judged(seed, multiplies=False):
    """The targets that brute force finds breached, those warned of, and whether a note leaves any open."""
    base = kb.parse(directed_file(seed, multiplies))
    found = kb.check(base)
    warned = dict(shown_target(base.rules, each) for each in found if each.code == "direction")
    return breached_targets(base.rules), warned, any(note.code == "direction-unknown" for note in found.notes)
