"""Hypothesis strategies for valid rule sets over the whole language, and for rows that probe them."""

from dataclasses import replace

from hypothesis import strategies as st

from kb.grammar import conditions as c
from kb.grammar import model as m
from kb.grammar.policies import POLICIES as TRAITS
from kb.grammar.times import DAY, read_date, read_time
from kb.grammar.words import fold

POLICIES = tuple(name for name, traits in TRAITS.items() if traits.gives_classes)
ODD_NAMES = [
    *["and", "OR", "not", "then", "if", "in", "is", "at", "least", "to", "of", "keep", "always", "missing"],
    *["distance", "rank", "target", "number", "text", "cuts", "higher", "nearest", "because", "confidence"],
    *["10-19", "1", "1.0", "-1", "+", "<=50K", "2024-03-01", "?", "a b", " a", "a,b", "x=1", "(", "a:b"],
    *['say "hi"', "it's", "back\\slash", "#1", "#>", "%s", "{x}", "line\nbreak", "tab\t", "“curly”", "a--b"],
    *["größe", "年齢", "आयु", "عمر", "😀", "，", "select", "NULL", "true", "decision"],
]
PLAIN_NAMES = list("abcdefgh")
UNSEEN = "never seen"
FIRST_DAY = 19_780.0

plain_numbers = st.integers(-8, 12).map(lambda n: n / 2) | st.sampled_from([0.1, 0.3, 1e-9, 1e12, -2.7])
times = st.sampled_from(["09:15", "00:00", "14:30", "14:30:00", "23:59:59", "12:00"]).map(read_time)
dates = st.integers(0, 6).map(lambda n: FIRST_DAY + n) | st.sampled_from(
    ["2024-03-01 14:30", "2024-03-01 00:00", "2024-03-02 14:30:00", "2024-03-02 09:00:01"]
).map(read_date)
shares = st.sampled_from([0.5, 0.9, 0.25, 0.3, 0.75, 0.0, 1.0])
spreads = st.sampled_from([1.0, 0.5, 2.0, 0.3, 5.0])
widths = st.just(0.0) | spreads
orders = st.sampled_from([">", ">=", "<", "<="])


@st.composite
def rule_sets(draw, policies=POLICIES, rank=True, names=None, numbers=plain_numbers):
    """`policies` and `rank` narrow the language. `names` and `numbers` are strategies for those parts."""
    if names is None:
        names = st.sampled_from(PLAIN_NAMES + ODD_NAMES * draw(st.booleans()))
    return _Builder(draw, names, numbers).rule_set(policies, rank)


def rows_for(rules, min_size=1, max_size=20):
    """Lists of rows, each a dict with a number, a category or None for every declared attribute."""
    cells = {each.name: st.sampled_from(telling_values(rules, each)) for each in rules.attributes}
    return st.lists(st.fixed_dictionaries(cells), min_size=min_size, max_size=max_size)


def as_tables(rules, headings=()):
    """The same rules, with each stage laid out as a table that starts with these headings."""

    def laid_out(decider):
        own = (decider.target.name,)
        stages = (replace(each, headings=(*headings, *(each.targets or own))) for each in decider.stages)
        return replace(decider, stages=tuple(stages))

    return replace(rules, deciders=tuple(map(laid_out, rules.deciders)))


def telling_values(rules, attribute):
    """Values on, beside and between those that the rules name; an unseen category; and None."""
    named = list(_named_values(rules, attribute.name))
    if attribute.kind == "category":
        values = list(dict.fromkeys([*attribute.categories, *named, UNSEEN]))
    else:
        named += [each for each in (attribute.lowest, attribute.highest) if each is not None]
        if attribute.kind == "number":
            near = [value + step for step in (0, 0.25, -0.25, 1, -1) for value in named or [0.0]]
        else:
            steps = (0, 30, -1, 60, *(DAY, -DAY, DAY - 1) * (attribute.kind == "date"))
            seconds = [round(value * DAY) + step for step in steps for value in named or [0.5]]
            near = [(each % DAY if attribute.kind == "time" else each) / DAY for each in seconds]
        values = list(dict.fromkeys(near))
    values += attribute.missing
    return [*values, *[None] * (1 + len(values) // 8)]


def _named_values(rules, name):
    for part in (part for rule in rules.rules for part in rules.walk(rule.condition)):
        if isinstance(part, c.Near):
            yield from (value for each, value in part.centre if each == name)
        elif isinstance(part, c.Compare) and part.attribute == name:
            yield from (part.value, *[part.fully] * (part.fully is not None))
        elif isinstance(part, c.Between) and part.attribute == name:
            yield from (part.low, part.high)
        elif isinstance(part, c.In) and part.attribute == name:
            yield from part.values
    yield from (value for term in rules.terms if term.attribute == name for value, _ in term.points)
    if rules.reference and name in rules.reference.attributes:
        column = rules.reference.attributes.index(name)
        yield from (row.values[column] for row in rules.reference.rows if row.values[column] is not None)


class _Builder:
    def __init__(self, draw, names, numbers):
        self.draw, self.names, self.numbers = draw, names, numbers
        self.definitions = []

    def pick(self, items):
        return self.draw(st.sampled_from(list(items)))

    def flip(self):
        return self.draw(st.booleans())

    def rarely(self):
        return self.draw(st.integers(0, 7)) == 7

    def maybe(self, strategy):
        return self.draw(st.none() | strategy)

    def times(self, low, high):
        return range(self.draw(st.integers(low, high)))

    def distinct(self, strategy, low, high):
        return tuple(self.draw(st.lists(strategy, min_size=low, max_size=high, unique=True)))

    def subset(self, items, low=1):
        return self.distinct(st.sampled_from(list(items)), low, len(items))

    def rule_set(self, policies, rank):
        target_name, *names = self.distinct(self.names, 2, 6)
        chosen = [self.pick(policies) for _ in self.times(1, 3)]
        self.target = self.make_target(target_name, "bounds" in chosen or self.flip())
        self.attributes = [self.attribute(name) for name in names]
        self.numeric = [each for each in self.attributes if each.kind != "category"]
        self.terms = [
            self.term(each, word) for each in self.numeric for word in self.distinct(self.names, 0, 1)
        ]
        self.similarity = m.Similarity(self.spreads()) if self.flip() else None
        self.distance = m.Distance(self.draw(shares), self.spreads()) if self.flip() else None
        ranked = self.subset(self.numeric) if rank and self.numeric and self.flip() else ()
        self.concepts = [
            self.concept(each, word) for each in ranked for word in self.distinct(self.names, 1, 2)
        ]
        for name in self.distinct(self.names, 0, 2):
            self.definitions.append(m.Definition(name, self.condition(1)))
        scales = [self.scale(self.pick(self.attributes)) for _ in self.times(0, 1)]
        stages, otherwise = self.stages(chosen)
        reduct = self.reduct(scales) if self.flip() else None
        reference = self.reference(ranked) if ranked else None
        costs = tuple(m.Cost(name, self.draw(spreads)) for name in self.target.classes if self.rarely())
        return m.RuleSet(
            (m.Decider(self.target, stages, otherwise, costs),),
            tuple(self.attributes),
            tuple(reversed(self.definitions)),
            tuple(self.terms),
            tuple(self.concepts),
            self.similarity,
            self.distance,
            tuple(scales),
            reduct,
            reference,
        )

    def make_target(self, name, ordered):
        classes = self.distinct(self.names.filter(bool), 2, 4)
        count = (len(classes) - 1) * (ordered and self.flip())
        return m.Target(name, classes, ordered, tuple(sorted(self.distinct(self.numbers, count, count))))

    def attribute(self, name):
        kind = self.pick(["number", "listed", "number", "ordered", "text", "date", "time"])
        better = self.pick([None, "higher", "lower"]) if kind not in ("listed", "text") else None
        favours = (
            self.maybe(st.sampled_from(self.target.classes))
            if better and len(self.target.classes) == 2
            else None
        )
        categories = self.distinct(self.names, 1, 4) if kind in ("listed", "ordered") else ()
        model_kind = kind if kind in ("number", "date", "time") else "category"
        attribute = m.Attribute(name, model_kind, categories, kind == "ordered", better, favours)
        return replace(attribute, required=self.rarely(), never_used=self.rarely(), **self.clauses(attribute))

    def clauses(self, attribute):
        clauses, is_category = {}, attribute.kind == "category"
        if attribute.categories and self.flip():
            clauses["unlisted"] = self.pick(["allowed", "missing", "refused"])
            typical = [*attribute.categories, *[None] * (clauses["unlisted"] == "allowed")]
            clauses["usually"] = self.with_shares(typical)
        elif attribute.categories and self.rarely():
            clauses["unlisted"] = "refused"
        elif self.flip():
            typical = self.distinct(self.values(attribute), 1, 3)
            clauses["usually"] = self.with_shares(typical) if self.flip() else tuple(map(m.Typical, typical))
        if self.rarely():
            clauses["missing"] = {"category": ("no answer",), "number": (-999.0, 1.0)}.get(attribute.kind, ())
        if not is_category and self.rarely():
            low, high = sorted([self.value(attribute), self.value(attribute)])
            clauses |= self.pick([{"lowest": low}, {"highest": high}, {"lowest": low, "highest": high}])
        if attribute.kind == "number" and self.rarely():
            clauses["percent"] = True
        elif attribute.kind == "number" and self.rarely():
            clauses |= self.pick([{"whole": True}, {"unit": "mg/dL"}])
        if self.rarely():
            clauses["label"] = self.draw(self.names.filter(str.strip))
        return clauses

    def with_shares(self, values):
        parts = [self.draw(st.integers(1, 4)) for _ in values]
        return tuple(m.Typical(x, round(100 * n / sum(parts), 1)) for x, n in zip(values, parts, strict=True))

    def values(self, attribute):
        if attribute.kind == "category":
            return st.sampled_from(attribute.categories) if attribute.categories else self.names
        return {"number": self.numbers, "date": dates, "time": times}[attribute.kind]

    def value(self, attribute):
        return self.draw(self.values(attribute))

    def rising(self, attribute, low):
        return tuple(
            sorted(self.draw(st.lists(self.values(attribute), min_size=low, max_size=3, unique_by=float)))
        )

    def term(self, attribute, word):
        return m.Term(
            attribute.name, word, tuple((at, self.draw(shares)) for at in self.rising(attribute, 2))
        )

    def concept(self, attribute, word):
        order = self.pick(["lowest", "nearest", "highest"])
        return m.Concept(attribute.name, word, order, self.value(attribute) if order == "nearest" else 0.0)

    def spreads(self):
        chosen = self.subset(self.attributes)
        return tuple((each.name, None if each.kind == "category" else self.draw(spreads)) for each in chosen)

    def scale(self, attribute):
        word = self.draw(self.names)
        if attribute.kind != "category":
            return m.Scale(attribute.name, word, self.rising(attribute, 1))
        members = self.distinct(self.values(attribute), 1, 3)
        names = self.distinct(self.names, 1, len(members))
        groups = tuple((name, members[index :: len(names)]) for index, name in enumerate(names))
        return m.Scale(attribute.name, word, groups=groups)

    def reduct(self, scales):
        words = {scale.attribute: scale.word for scale in scales}
        kept = tuple((each.name, words.get(each.name)) for each in self.subset(self.attributes, 0))
        return m.Reduct(self.draw(self.names), kept)

    def reference(self, attributes):
        rows = (tuple(self.maybe(self.values(each)) for each in attributes) for _ in self.times(1, 6))
        return m.Reference(tuple(each.name for each in attributes), tuple(map(m.ReferenceRow, rows)))

    def test(self, soft=True):
        attribute = self.pick(self.attributes)
        name, is_category = attribute.name, attribute.kind == "category"
        width = widths if soft and not is_category else st.just(0.0)
        has_order = attribute.ordered or not attribute.categories
        kinds = ["order", "order", "between"] * has_order + ["=", "in", "missing"]
        match self.pick(kinds):
            case "order" if soft and not is_category and self.flip():
                low, high = self.rising(attribute, 2)[:2]
                operator = self.draw(orders)
                start, end = (low, high) if operator[0] == ">" else (high, low)
                return c.Compare(name, operator, start, fully=end if 1e-99 < high - low < 1e300 else None)
            case "order":
                return c.Compare(name, self.draw(orders), self.value(attribute), self.draw(width))
            case "between":
                ends = [self.value(attribute), self.value(attribute)]
                ends = ends if attribute.categories else sorted(ends, key=fold if is_category else None)
                return c.Between(name, *ends, self.draw(width), self.draw(width))
            case "=":
                return c.Compare(name, self.pick(["=", "!="]), self.value(attribute))
            case "in":
                return c.In(name, self.distinct(self.values(attribute), 1, 3), self.flip())
        return c.IsMissing(name, self.flip())

    def near(self, closeness=False):
        measure = self.pick(name for name in ("similarity", "distance") if getattr(self, name))
        listed = dict(self.similarity.sigmas if measure == "similarity" else self.distance.ranges)
        chosen = self.subset([each for each in self.attributes if each.name in listed])
        operator = (
            self.pick([">=", ">"] if measure == "similarity" else ["<=", "<"])
            if closeness
            else self.draw(orders)
        )
        value = self.draw(shares) * (1 if measure == "similarity" else 2)
        centre = tuple((each.name, self.value(each)) for each in chosen)
        return c.Near(measure, centre, operator, value, self.pick([0.0, 0.0, 0.25]))

    def at_least(self, depth):
        parts = tuple(self.condition(depth - 1) for _ in self.times(1, 4))
        return c.AtLeast(self.draw(st.integers(1, len(parts))), parts)

    def condition(self, depth):
        kinds = ["test"] * 3 + ["and", "and", "or", "not", "at least"] * (depth > 0)
        kinds += ["term"] * bool(self.terms) + ["rank"] * bool(self.concepts)
        kinds += ["near"] * bool(self.similarity or self.distance) + ["named"] * bool(self.definitions)
        match self.pick(kinds):
            case "and" | "or" as word:
                parts = tuple(self.condition(depth - 1) for _ in self.times(2, 3))
                return c.And(parts) if word == "and" else c.Or(parts)
            case "not":
                return c.Not(self.condition(depth - 1))
            case "at least":
                return self.at_least(depth)
            case "term":
                term = self.pick(self.terms)
                return c.IsWord(term.attribute, term.word)
            case "rank":
                words = [c.IsWord(each.attribute, each.word) for each in self.subset(self.concepts)[:3]]
                return c.Rank((*words, *(self.test(soft=False) for _ in self.times(0, 1))))
            case "near":
                return self.near()
            case "named":
                return c.Named(self.pick(self.definitions).name)
        return self.test()

    def condition_with_gap(self):
        gap = (
            self.near(closeness=True)
            if (self.similarity or self.distance) and self.flip()
            else self.at_least(1)
        )
        return c.all_of(gap, *(self.test() for _ in self.times(0, 1)))

    def stages(self, policies):
        self.labels = {"", "otherwise"}
        names = self.distinct(self.names, len(policies), len(policies))
        ending = self.pick(["none", "class", "nearest"])
        fallback = self.pick(names) if ending == "nearest" else None
        stages = tuple(
            self.stage(
                policy, name if name == fallback or self.flip() else None, is_fallback=name == fallback
            )
            for policy, name in zip(policies, names, strict=True)
        )
        if ending == "class":
            return stages, m.Otherwise(self.pick(self.target.classes), self.maybe(shares))
        return stages, m.OtherwiseNearest(fallback) if ending == "nearest" else None

    def stage(self, policy, name, is_fallback):
        gaps = is_fallback or policy == "nearest" or (policy == "vote" and self.flip())
        count = self.pick([1, 2, 3, 4, 5] + [0] * (not is_fallback))
        rules = tuple(self.rule(policy, gaps) for _ in range(count))
        classes = self.target.classes
        choices = [
            m.Choice(self.pick(classes), self.draw(shares)) for _ in self.times(0, 2 * (policy == "score"))
        ]
        return m.Stage(
            policy, rules, name, self.pick(classes) if policy == "bounds" else None, tuple(choices)
        )

    def rule(self, policy, gap):
        label = self.draw(self.names)
        while label in self.labels:
            label += str(len(self.labels))
        self.labels.add(label)
        is_always = not gap and self.draw(st.integers(0, 7)) == 7
        return m.Rule(
            label,
            None if is_always else self.condition_with_gap() if gap else self.condition(2),
            self.pick(self.target.classes),
            self.pick([1.0, 2.0, -1.0, 0.1, 0.2, 0.3, 4.2, -0.5, 0.0]) if policy == "score" else None,
            None if policy == "score" else self.maybe(shares),
            self.pick(["at least", "at most"]) if policy == "bounds" else None,
            self.maybe(self.names),
            self.flip(),
        )
