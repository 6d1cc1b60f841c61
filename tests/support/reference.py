"""A plain, slow interpreter of the rule language. It reads conditions as written, one row at a time.

A row maps attribute names to floats and texts; a missing value is None or left out.
"""

import math
import operator
from dataclasses import replace
from typing import NamedTuple

from kb.grammar import conditions as c
from kb.grammar import expressions as e
from kb.grammar.lowering import Lowering, is_crisp
from kb.grammar.model import Otherwise, OtherwiseNearest
from kb.grammar.times import precision_of
from kb.grammar.words import fold, squeeze
from support.arithmetic import calculate, tidy

UNDECIDED, NO_RULE, OTHERWISE, REFUSED, STOPPED = -1, -1, -2, -3, -4
OPERATORS = {
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    "!=": operator.ne,
}


class Result(NamedTuple):
    """Indices as the engine gives them, with None for an empty confidence or empty scores."""

    decision: int
    confidence: float | None
    rule: int
    stage: int
    scores: list | None


class Verdict(NamedTuple):
    conclusion: str
    confidence: float | None
    rule: object
    scores: dict | None = None


def infer(rules, row):
    return Interpreter(rules, row).infer()


def results(rules, row):
    """What each target gets: its amount, its class, or the classes of an `all` stage joined."""
    is_refused, found = infer(rules, row).rule == REFUSED, {}
    for decider in rules.deciders:
        own = Interpreter(alone(rules, decider.target.name), row)
        own.infer()
        given = [None] if is_refused or not own.given else own.given
        found[decider.target.name] = "; ".join(given) if isinstance(given[0], str) else given[0]
    return found


def alone(rules, name):
    """The rules of one target. Its stages still say whether they have several results."""
    own = rules.only(name)
    written = {each.target.name: each for each in rules.deciders}
    return replace(own, deciders=tuple(written[each.target.name] for each in own.deciders))


def labelled(rules, row):
    """The decision, confidence and rule that a user sees."""
    result = infer(rules, row)
    labels = [*(rule.label for rule in rules.rules), "refused", "otherwise", None]
    return [*rules.classes, None][result.decision], result.confidence, labels[result.rule]


def as_declared(rules, row):
    """The row as a reader gives it: None for a missing code, or for a category that counts as missing."""

    def read(value, attribute):
        is_unlisted = attribute.unlisted == "missing" and value not in attribute.categories
        return None if is_unlisted or value in attribute.missing else value

    return {name: read(value, rules.attribute_by_name[name]) for name, value in row.items()}


def coverage(rules, rows, labels):
    """For each rule, the rows where it holds and those of them where it is right."""
    holding, right = [], []
    for rule in rules.rules:
        fits = {None: operator.eq, "at least": operator.ge, "at most": operator.le}[rule.bound]
        pairs = zip(rows, labels, strict=True)
        covered = [label for row, label in pairs if Interpreter(rules, row).holds(rule.condition)]
        holding.append(len(covered))
        right.append(sum(fits(label, rules.classes.index(rule.conclusion)) for label in covered))
    return holding, right


def rounded(number):
    return round(number * 1e9) / 1e9


def plain(value):
    return value if isinstance(value, str) else float(value)


def ramp(number, order, threshold, width):
    rising = min(max((number - threshold) / (2 * width) + 0.5, 0), 1)
    return rising if order[0] == ">" else 1 - rising


def at_least(needed, truths):
    if truths.count(True) >= needed:
        return True
    return None if len(truths) - truths.count(False) >= needed else False


def ends(between):
    return (
        c.Compare(between.attribute, ">=", between.low, between.low_width),
        c.Compare(between.attribute, "<=", between.high, between.high_width),
    )


class Interpreter:
    def __init__(self, rules, row):
        self.rules, self.row = rules, row

    def derive(self, names):
        """Adds these `let` values and other decisions to the row, with all that they need."""
        for name in names:
            if name in self.rules.uses and name not in self.row:
                self.derive(self.rules.uses[name])
                if formula := self.rules.attribute_by_name[name].formula:
                    self.row = self.row | {name: self.value(formula)}
                    continue
                own = alone(self.rules, name)
                other = Interpreter(own, self.row)
                result = other.infer()
                chances = {
                    (name, x): score for x, score in zip(own.classes, result.scores or (), strict=False)
                }
                value = other.given[0] if other.given else None
                may_list_none = own.stages and own.stages[-1].policy == "all" and result.stage != STOPPED
                gave = {name: value, (name,): other.given, (name, None): value is not None or may_list_none}
                self.row = self.row | chances | gave

    def value(self, expression):
        if isinstance(expression, e.Name):
            return self.row.get(expression.name)
        return calculate(expression, self.row, self.holds)

    def sources(self, name):
        """The column or, for a `let`, the columns and chances behind it."""
        formula = self.rules.attribute_by_name[name].formula
        return self.read_by(formula) if formula else [e.Name(name)]

    def read_by(self, expression):
        found = e.sources(expression)
        return [
            x for each in found for x in ([each] if isinstance(each, e.Chance) else self.sources(each.name))
        ]

    def lacks_result(self, test):
        """Whether a single test needs what another decision did not give, and no rule asks about that."""
        parts = (part for rule in self.rules.rules for part in self.rules.walk(rule.condition))
        asked = {
            x.name for part in parts if isinstance(part, c.IsMissing) for x in self.sources(part.attribute)
        }
        sides = c.expressions_of(test) or list(map(e.Name, c.columns_of(test)))
        return None in map(self.value, sides) and any(
            (each.name, each.conclusion) not in self.row
            if isinstance(each, e.Chance)
            else not self.row.get((each.name, None), True)
            for side in sides
            for each in self.read_by(side)
            if each.name not in asked
        )

    def could_count(self, condition, graded, negated=False):
        """Whether the condition would count, if every test that lacks a result went its way."""
        match condition:
            case c.Named(name):
                return self.could_count(self.rules.condition_by_name[name], graded, negated)
            case c.Not(part):
                return self.could_count(part, graded, not negated)
            case c.And(parts) | c.Or(parts):
                join = all if isinstance(condition, c.And) != negated else any
                return join(self.could_count(part, graded, negated) for part in parts)
            case c.AtLeast(needed, parts):
                met = sum(self.could_count(part, False, negated) for part in parts)
                return met >= (len(parts) - needed + 1 if negated else needed)
            case c.Chain(first, (before, after), middle, last) if not c.with_stand_ins(condition):
                mirrored = before.translate(str.maketrans("<>", "><"))
                both = c.And((c.Relation(middle, mirrored, first), c.Relation(middle, after, last)))
                return self.could_count(both, graded, negated)
        test = c.Not(condition) if negated else condition
        return self.lacks_result(condition) or bool(
            rounded(self.degree(test)) if graded else self.holds(test)
        )

    def stops(self, stage):
        if not self.rules.others or (stage.policy == "unique" and self.holding(stage)):
            return False
        graded = stage.policy in ("score", "product", "strongest")
        for rule in stage.rules:
            if stage.policy == "first" and self.holds(rule.condition):
                return False
            is_soft = graded and not is_crisp(Lowering(self.rules)(rule.condition))
            if (
                any(map(self.lacks_result, self.rules.walk(rule.condition)))
                and self.could_count(rule.condition, graded)
                and (is_soft or not self.holds(rule.condition))
            ):
                return True
        return False

    def values(self, name):
        """A column's category, or the several that an `all` stage gave it."""
        return self.row.get((name,)) or [self.row[name]]

    def relates(self, left, order, right):
        own = self.rules.attribute_by_name[left.name] if isinstance(left, e.Name) else None
        if own and own.kind == "category":
            sides = self.row.get(left.name), self.row.get(right.name)
            if None in sides or (order not in ("=", "!=") and not set(sides) <= set(own.categories)):
                return None
            if order not in ("=", "!="):
                return OPERATORS[order](*map(own.categories.index, sides))
            keeps_case = self.rules.keeps_case(left.name) or self.rules.keeps_case(right.name)
            return OPERATORS[order](*map(squeeze if keeps_case else fold, sides))
        if own and isinstance(right, e.Constant):
            return self.holds(c.Compare(own.name, order, right.value))
        sides = self.value(left), self.value(right)
        return None if None in sides else OPERATORS[order](*sides)

    def holds(self, condition):
        """True, False, or None for unknown."""
        match condition:
            case None:
                return True
            case c.Named(name):
                return self.holds(self.rules.condition_by_name[name])
            case c.Not(part):
                truth = self.holds(part)
                return None if truth is None else not truth
            case c.And(parts):
                return at_least(len(parts), [self.holds(part) for part in parts])
            case c.Or(parts):
                return at_least(1, [self.holds(part) for part in parts])
            case c.AtLeast(needed, parts):
                return at_least(needed, [self.holds(part) for part in parts])
            case c.Between():
                return self.holds(c.And(ends(condition)))
            case c.Relation(left, order, right):
                return self.relates(left, order, right)
            case c.Chain(first, (before, after), middle, last):
                mirrored = before.translate(str.maketrans("<>", "><"))
                return at_least(2, [self.relates(middle, mirrored, first), self.relates(middle, after, last)])
            case c.Near():
                return OPERATORS[condition.operator](self.measure(condition), condition.value)
            case c.Rank():
                return rounded(self.measure(condition)) >= 0.5
            case c.IsMissing(attribute, negated):
                return (self.row.get(attribute) is None) != negated
        value = self.row.get(condition.attribute)
        if value is None:
            return None
        match condition:
            case c.IsWord():
                return rounded(self.measure(condition)) >= 0.5
            case c.HasText(attribute, place, text):
                test = {
                    "starts with": str.startswith,
                    "ends with": str.endswith,
                    "contains": operator.contains,
                }[place]
                spell = str if self.rules.keeps_case(attribute, text) else str.casefold
                return any(test(spell(each), spell(text)) for each in self.values(attribute))
            case c.In(attribute, values, negated) if (attribute,) in self.row:
                return bool(set(values) & set(self.values(attribute))) != negated
            case c.Compare(attribute, "=" | "!=" as order, bound) if (attribute,) in self.row and isinstance(
                bound, str
            ):
                return (bound in self.values(attribute)) == (order == "=")
            case c.In(attribute, values, negated):
                return any(self.read(attribute, each) == plain(each) for each in values) != negated
            case c.Compare(attribute, ">" | ">=" | "<" | "<=" as order, str(bound)):
                chain = self.rules.attribute_by_name[attribute].categories
                if not chain:
                    return OPERATORS[order](fold(value), fold(bound))
                return OPERATORS[order](chain.index(value), chain.index(bound)) if value in chain else None
            case c.Compare(attribute, order, bound):
                return OPERATORS[order](self.read(attribute, bound), plain(bound))

    def read(self, name, bound):
        """The row's value, as finely as the bound is written."""
        coarsest = {"date": 86_400, "time": 60}.get(self.rules.attribute_by_name[name].kind)
        unit = coarsest and precision_of(bound, coarsest)
        return round(self.row[name] * 86_400) // unit * unit / 86_400 if unit else self.row[name]

    def typical(self, name, measure):
        """The mean of `measure` over rows with the attribute's typical values in its place."""
        usually = self.rules.attribute_by_name[name].usually
        shares = [1 if each.share is None else each.share for each in usually]
        rows = [self.row | {name: object() if each.value is None else each.value} for each in usually]
        return sum(
            s * measure(Interpreter(self.rules, row)) for s, row in zip(shares, rows, strict=True)
        ) / sum(shares)

    def stands_in(self, name):
        return self.row.get(name) is None and bool(self.rules.attribute_by_name[name].usually)

    def degree(self, condition, if_unknown=0):
        if isinstance(condition, c.Compare | c.Between | c.In | c.IsWord) and self.stands_in(
            condition.attribute
        ):
            return self.typical(condition.attribute, lambda other: other.degree(condition, if_unknown))
        match condition:
            case c.Chain(e.Constant(), _, e.Name(name), e.Constant()) if self.stands_in(name):
                return self.typical(name, lambda other: other.degree(condition, if_unknown))
            case c.Named(name):
                return self.degree(self.rules.condition_by_name[name], if_unknown)
            case c.Not(part):
                return 1 - self.degree(part, 1 - if_unknown)
            case c.And(parts):
                return math.prod(self.degree(part, if_unknown) for part in parts)
            case c.Or(parts):
                return max(self.degree(part, if_unknown) for part in parts)
            case c.Between():
                return self.degree(c.And(ends(condition)), if_unknown)
        truth = self.holds(condition)
        if truth is None:
            return if_unknown
        match condition:
            case c.IsWord() | c.Rank():
                return self.measure(condition)
            case c.Compare(attribute, order, bound, width) if width:
                return ramp(self.read(attribute, bound), order, bound, width)
            case c.Compare(attribute, _, bound, _, fully) if fully is not None:
                return min(max((self.read(attribute, bound) - bound) / (fully - bound), 0), 1)
            case c.Relation(left, order, right, width) if width:
                return ramp(self.value(left), order, self.value(right), width)
            case c.Near("similarity", centre, order, bound, width):
                measure = rounded(sum(self.neutral_likeness(*pair) for pair in centre) / len(centre))
                return (
                    ramp(measure, order, bound, width) if width else float(OPERATORS[order](measure, bound))
                )
            case c.Near(_, _, order, bound, width) if width:
                return ramp(self.measure(condition), order, bound, width)
        return float(truth)

    def measure(self, condition):
        match condition:
            case c.IsWord(attribute, word):
                return self.term_degree(attribute, word)
            case c.Near("similarity", centre):
                return rounded(sum(self.likeness(*pair) for pair in centre) / len(centre))
            case c.Near("distance", centre):
                return rounded(self.distance(dict(centre)))
            case c.Rank(parts):
                return self.rank(parts)
            case c.AtLeast(_, parts):
                return [self.holds(part) for part in parts].count(True)

    def term_degree(self, attribute, word):
        [points] = [t.points for t in self.rules.terms if (t.attribute, t.word) == (attribute, word)]
        value = self.row[attribute]
        if value <= points[0][0]:
            return points[0][1]
        for (left, low), (right, high) in zip(points, points[1:], strict=False):
            if value <= right:
                return low + (high - low) * (value - left) / (right - left)
        return points[-1][1]

    def likeness(self, name, centre):
        value = self.row.get(name)
        if value is None or isinstance(centre, str):
            return float(value == centre)
        deviations = (value - centre) / dict(self.rules.similarity.sigmas)[name]
        return math.exp(-deviations * deviations / 2)

    def neutral_likeness(self, name, centre):
        if self.stands_in(name):
            return self.typical(name, lambda other: other.likeness(name, centre))
        return self.likeness(name, centre)

    def distance(self, centre):
        states = []
        for name, extent in self.rules.distance.ranges:
            value, wanted = self.row.get(name), centre.get(name)
            if value is None or wanted is None:
                states.append(None)
            elif extent is None:
                states.append(value == wanted)
            else:
                states.append(abs(value - wanted) <= (self.rules.distance.epsilon + 1e-9) * extent)
        m, g, h = (states.count(state) / len(states) for state in (True, None, False))
        return (1 - m) + g + h + (g and g * g / (m + g)) + (h and h * h / (g + h))

    def rank(self, parts):
        words = [part for part in parts if isinstance(part, c.IsWord)]
        if not all(self.holds(part) for part in parts if part not in words):
            return 0
        if any(self.row.get(word.attribute) is None for word in words):
            return 0
        if not words:
            return 1
        reference = self.rules.reference
        others = [dict(zip(reference.attributes, row.values, strict=True)) for row in reference.rows]
        below = [all(self.has(word, other) <= self.has(word, self.row) for word in words) for other in others]
        return sum(below) / max(len(below), 1)

    def has(self, word, row):
        """How much a row has a concept."""
        [concept] = [x for x in self.rules.concepts if (x.attribute, x.word) == (word.attribute, word.word)]
        value = row[word.attribute]
        if value is None:
            return -math.inf
        return {"highest": value, "lowest": -value, "nearest": -abs(value - concept.centre)}[concept.order]

    def conjuncts(self, condition, negated=False):
        match condition:
            case c.Named(name):
                return self.conjuncts(self.rules.condition_by_name[name], negated)
            case c.Not(part):
                return self.conjuncts(part, not negated)
            case c.And(parts) if not negated:
                return [each for part in parts for each in self.conjuncts(part)]
            case c.Near(measure, centre, order, bound) if negated:
                opposite = {">": "<=", ">=": "<", "<": ">=", "<=": ">"}[order]
                return [c.Near(measure, centre, opposite, bound)]
        return [c.Not(condition) if negated else condition]

    def closeness(self, rule):
        """The rule's gap and distance, or None if it has none or a guard fails."""
        found, guards = [], []
        for part in self.conjuncts(rule.condition):
            match part:
                case c.Near("distance", _, "<" | "<=", radius):
                    found.append((self.measure(part) - radius, self.measure(part)))
                case c.Near("similarity", _, ">" | ">=", threshold):
                    found.append((threshold - self.measure(part), 1 - self.measure(part)))
                case c.AtLeast(needed, parts):
                    met = self.measure(part)
                    found.append(((needed - met) / len(parts), 1 - met / len(parts)))
                case _:
                    guards.append(part)
        if len(found) != 1 or not all(self.holds(guard) for guard in guards):
            return None
        return [rounded(number) for number in found[0]]

    def refuses(self, attribute):
        name, value = attribute.name, self.row.get(attribute.name)
        if value is None:
            return attribute.required
        return (
            (attribute.unlisted == "refused" and value not in attribute.categories)
            or (attribute.whole and value % 1 > 0)
            or (attribute.lowest is not None and self.holds(c.Compare(name, "<", attribute.lowest)))
            or (attribute.highest is not None and self.holds(c.Compare(name, ">", attribute.highest)))
        )

    def infer(self):
        """Afterwards `given` has the classes, or the one amount, that the row got."""
        self.given = []
        if any(map(self.refuses, self.rules.used_attributes)):
            return Result(UNDECIDED, None, REFUSED, REFUSED, None)
        self.referred = None
        self.derive(self.rules.uses[self.rules.target.name])
        for number, stage in enumerate(self.rules.stages):
            if self.stops(stage):
                return Result(UNDECIDED, None, NO_RULE, STOPPED, None)
            if verdict := getattr(self, f"by_{stage.policy}")(stage):
                return self.result(verdict, number)
        if verdict := self.by_otherwise():
            return self.result(verdict, len(self.rules.stages))
        return Result(UNDECIDED, None, NO_RULE, UNDECIDED, self.referred and list(self.referred.values()))

    def result(self, verdict, stage):
        rule = next((n for n, each in enumerate(self.rules.rules) if each is verdict.rule), OTHERWISE)
        target, self.given = self.rules.target, self.given or [verdict.conclusion]
        if target.kind == "amount":
            if verdict.conclusion is not None and target.lowest is not None:
                self.given = [min(max(verdict.conclusion, target.lowest), target.highest)]
            return Result(0, None, rule, stage, None)
        classes, scores = self.rules.classes, verdict.scores or self.referred
        if scores is None:
            own = 1 if verdict.confidence is None else verdict.confidence
            scores = {x: own if x == verdict.conclusion else (1 - own) / (len(classes) - 1) for x in classes}
        in_order = [scores[name] for name in classes]
        return Result(classes.index(verdict.conclusion), verdict.confidence, rule, stage, in_order)

    def holding(self, stage):
        return [rule for rule in stage.rules if self.holds(rule.condition)]

    def fired(self, stage):
        degrees = [(rule, self.degree(rule.condition)) for rule in stage.rules]
        return [(rule, degree) for rule, degree in degrees if rounded(degree) > 0]

    def as_stated(self, rule):
        return rule and Verdict(self.stated(rule), rule.confidence, rule)

    def stated(self, line):
        return self.value(line.amount) if line.amount else line.conclusion

    def by_unique(self, stage):
        return self.by_first(stage)

    def by_all(self, stage):
        listed = [rule.conclusion for rule in self.holding(stage)]
        self.given = listed if stage.targets else list(dict.fromkeys(listed))
        return self.given and self.by_first(stage)._replace(confidence=None)

    def by_first(self, stage):
        return self.as_stated(next(iter(self.holding(stage)), None))

    def by_nearest(self, stage):
        return self.as_stated(min(self.holding(stage), key=lambda r: self.closeness(r)[1], default=None))

    def by_otherwise(self):
        match self.rules.otherwise:
            case Otherwise(conclusion, confidence):
                if confidence is None and self.referred:
                    confidence = self.referred[conclusion]
                return Verdict(self.stated(self.rules.otherwise), confidence, None)
            case OtherwiseNearest(name):
                [stage] = [stage for stage in self.rules.stages if stage.name == name]
                close = [rule for rule in stage.rules if self.closeness(rule)]
                return self.as_stated(min(close, key=lambda rule: self.closeness(rule)[0], default=None))

    def by_vote(self, stage):
        voters, classes = self.holding(stage), self.rules.classes
        if not voters:
            return None
        shares = {name: sum(rule.conclusion == name for rule in voters) / len(voters) for name in classes}
        leading = [rule for rule in voters if shares[rule.conclusion] == max(shares.values())]
        if with_gaps := [rule for rule in leading if self.closeness(rule)]:
            best = min(with_gaps, key=lambda rule: self.closeness(rule)[0])
        else:
            best = min(leading, key=lambda rule: (classes.index(rule.conclusion), rule.condition is None))
        return Verdict(best.conclusion, shares[best.conclusion], best, shares)

    def by_strongest(self, stage):
        classes = self.rules.classes
        strengths = [
            (rounded(degree * (1 if rule.confidence is None else rule.confidence)), rule)
            for rule, degree in self.fired(stage)
        ]
        if not strengths:
            return None
        top = max(strength for strength, _ in strengths)
        tied = [rule for strength, rule in strengths if strength == top]
        best = min(tied, key=lambda rule: (classes.index(rule.conclusion), rule.condition is None))
        maxima = {x: max((s for s, rule in strengths if rule.conclusion == x), default=0) for x in classes}
        scores = {name: maxima[name] / sum(maxima.values()) for name in classes} if top else None
        return Verdict(best.conclusion, top, best, scores)

    def by_bounds(self, stage):
        classes, holding = self.rules.classes, self.holding(stage)

        def level(rule):
            return classes.index(rule.conclusion)

        floor = max((rule for rule in holding if rule.bound == "at least"), key=level, default=None)
        ceiling = min((rule for rule in holding if rule.bound == "at most"), key=level, default=None)
        low, high = level(floor) if floor else 0, level(ceiling) if ceiling else len(classes) - 1
        median = sorted([low, high, classes.index(stage.around)])[1]
        for rule in (floor, ceiling):
            if rule and level(rule) == median:
                return self.as_stated(rule)
        return Verdict(classes[median], None, None)

    def sums(self, stage):
        sums = dict.fromkeys(self.rules.classes, 0.0)
        for rule in stage.rules:
            sums[rule.conclusion] += rule.points * self.degree(rule.condition)
        return {name: rounded(total) for name, total in sums.items()}

    def added(self, fired):
        """The amount, credited to the largest effect, or to a missing one. A constant `always` comes last."""
        points = [self.value(rule.amount) if rule.amount else rule.points for rule, _ in fired]
        effects = [math.inf if own is None else own * x[1] for own, x in zip(points, fired, strict=True)]
        sizes = [
            (bool(rule.condition or rule.amount), tidy(abs(effect)))
            for (rule, _), effect in zip(fired, effects, strict=True)
        ]
        return Verdict(
            None if None in points else tidy(sum(effects)), None, fired[sizes.index(max(sizes))][0]
        )

    def by_product(self, stage):
        fired = [(rule, degree, self.stated(rule)) for rule, degree in self.fired(stage)]
        if not fired:
            is_last = stage is self.rules.stages[-1] and not self.rules.otherwise
            return Verdict(1.0, None, None) if is_last and stage.rules else None
        if failing := [rule for rule, _, factor in fired if factor is None or factor < 0]:
            return Verdict(None, None, failing[0])

        def effect(rule, degree, factor):
            return rule.condition is not None, rounded(degree * abs(math.log(factor) if factor else 1000))

        total = math.prod(factor**degree for _, degree, factor in fired)
        named = max(fired, key=lambda each: effect(*each))[0]
        return Verdict(tidy(total) if math.isfinite(total) else None, None, named)

    def by_score(self, stage):
        is_amount = self.rules.target.kind == "amount"
        if not (fired := self.fired(stage)):
            is_last = stage is self.rules.stages[-1] and not self.rules.otherwise
            return Verdict(0.0, None, None) if is_amount and is_last and stage.rules else None
        if is_amount:
            return self.added(fired)
        sums = self.sums(stage)
        winner = max(sums, key=sums.get)
        weights = {name: math.exp(total - sums[winner]) for name, total in sums.items()}
        chances = {name: rounded(weight / sum(weights.values())) for name, weight in weights.items()}
        if stage.choices:
            met = [choice for choice in stage.choices if chances[choice.conclusion] >= choice.chance]
            if not met:
                self.referred = self.referred or chances
                return None
            winner = met[0].conclusion
        elif costs := self.rules.cost_by_class:
            winner = max(sums, key=lambda name: rounded(sums[name] + math.log(costs.get(name, 1))))
        runner_up = max((name for name in sums if name != winner), key=sums.get, default=None)
        helped = [(rule, degree) for rule, degree in fired if rule.conclusion == winner and rule.points > 0]
        hurt = [(rule, degree) for rule, degree in fired if rule.conclusion == runner_up and rule.points < 0]
        tested = [(rule, degree) for rule, degree in helped if rule.condition is not None]
        credited = tested or helped or hurt
        best, _ = max(credited, key=lambda x: rounded(abs(x[0].points) * x[1]), default=(None, 0))
        return Verdict(winner, chances[winner], best, chances)
