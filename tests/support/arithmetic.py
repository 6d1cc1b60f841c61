"""Plain Python for the language's arithmetic, and a strategy for rule files that use it."""

import calendar
import math
import operator
from datetime import datetime, timedelta, timezone
from decimal import ROUND_HALF_UP, Context, Decimal

from hypothesis import strategies as st

from kb.grammar import expressions as e
from kb.grammar.parser import parse_rules
from kb.grammar.times import read_date, read_time

OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "^": math.pow}
SECONDS = {"days": 86_400, "hours": 3_600, "minutes": 60}


def tidy(number, beside=0):
    size = max(abs(number), abs(beside))
    short = round(number, 9 if size < 2e6 else 3)
    return short if size < 2e12 and abs(short - number) <= size * 1e-13 else number


def moment(days):
    return datetime(1970, 1, 1) + timedelta(seconds=round(days * 86_400))


def months_between(start, end):
    if end.date() < start.date():
        return -months_between(end, start)
    return (end.year - start.year) * 12 + end.month - start.month - (end.day < start.day)


def half_away(number, digits=0):
    scaled = tidy(number * 10**digits if digits >= 0 else number / 10**-digits)
    whole = Decimal(scaled).quantize(1, ROUND_HALF_UP, Context(prec=400))
    return float(whole.scaleb(-int(digits), Context(prec=400)))


def remainder(number, divisor):
    number, divisor = tidy(number), tidy(divisor)
    return tidy(number - math.floor(tidy(number / divisor)) * divisor, number)


def days_later(days, count):
    return (round(days * 86_400) + round(tidy(count) * 86_400)) / 86_400


def months_later(days, count):
    if count % 1:
        raise ValueError
    start = moment(days)
    year, month = divmod(start.year * 12 + start.month - 1 + int(count), 12)
    day = min(start.day, calendar.monthrange(year, month + 1)[1])
    return days_later(days, (start.replace(year, month + 1, day) - start).days)


LATER = {
    "year": (months_later, 12),
    "month": (months_later, 1),
    "week": (days_later, 7),
    "day": (days_later, 1),
}
FUNCTIONS = {
    "mod": remainder,
    "day of year": lambda a: moment(a).timetuple().tm_yday,
    **{
        f"{sign} {unit}": lambda a, n, later=later, by=way * size: later(a, tidy(n) * by)
        for unit, (later, size) in LATER.items()
        for sign, way in (("+", 1), ("-", -1))
    },
    "min": min,
    "max": max,
    "abs": abs,
    "round": half_away,
    "floor": lambda x: math.floor(tidy(x)),
    "ceil": lambda x: math.ceil(tidy(x)),
    "sqrt": math.sqrt,
    "ln": math.log,
    "exp": math.exp,
    "years": lambda a, b: int(months_between(moment(a), moment(b)) / 12),
    "months": lambda a, b: months_between(moment(a), moment(b)),
    **{
        unit: lambda a, b, n=n: int((moment(b) - moment(a)).total_seconds() / n)
        for unit, n in SECONDS.items()
    },
    **{part: lambda a, p=part: getattr(moment(a), p) for part in ("year", "month", "day", "hour", "minute")},
    "weekday": lambda a: moment(a).isoweekday(),
}


def calculate(expression, row, holds):
    """None where it is missing. `row` also has each chance, by (target, class). `holds` tries a condition."""

    def work(part):
        match part:
            case e.Constant(value):
                result = value
            case e.Name(name):
                result = row.get(name)
            case e.Chance(name, conclusion):
                result = row.get((name, conclusion))
            case e.Conditional(condition, chosen, other):
                truth = holds(condition)
                result = None if truth is None else calculate(chosen if truth else other, row, holds)
            case e.Negative(operand):
                result = -work(operand)
            case e.Call(function, operands):
                result = FUNCTIONS[function](*map(work, operands))
            case e.Arithmetic(signs, (first, *others)):
                result = work(first)
                for sign, other in zip(signs, others, strict=True):
                    result = OPERATORS[sign](result, work(other))
                result = tidy(result, work(first)) if "-" in signs else result
        if result is None or not math.isfinite(result):
            raise ValueError
        return float(result)

    try:
        value = work(expression)
    except (ValueError, ArithmeticError):
        return None
    is_shift = isinstance(expression, e.Call) and expression.function in e.SHIFTS
    is_exact = is_shift or isinstance(expression, e.Constant | e.Name | e.Chance | e.Conditional)
    return value if is_exact else tidy(value)


HEAD = """
attribute a: number
attribute b: number; usually 1, 2, 3
attribute kids: whole number; label "Children"
attribute born: date
attribute seen: date
attribute opens: time
attribute ship: text
attribute bill: text
attribute size: S < M < L
attribute stock: S < M < L, ...
"""
CELLS = {
    "a": [0.0, 1.0, -2.0, 0.1, 0.3, 2.675, 64.0, -0.5, 1e9],
    "b": [0.0, 2.0, 0.2, 1.6, -3.0, 2.5],
    "kids": [0.0, 1.0, 2.0, 3.0, 13.0, -1.0] * 2 + [1.5],
    "born": [
        read_date(each) for each in ("2000-02-29", "1969-12-31 23:00", "2024-03-01 14:30", "1900-03-01")
    ],
    "seen": [
        read_date(each)
        for each in ("2018-02-28", "2018-03-01", "2024-03-02 14:29", "2000-12-31", "2024-01-31")
    ],
    "opens": [read_time("09:15"), read_time("23:59:59")],
    "ship": ["NO", "SE", "E11.9", "low", "50%_"],
    "bill": ["NO", "DE", "E11.9", "é"],
    "size": ["S", "M", "L", "M", "L", "XL"],
    "stock": ["S", "L", "XL"],
}
rows = st.lists(
    st.fixed_dictionaries({name: st.sampled_from([*cells, *cells, None]) for name, cells in CELLS.items()}),
    min_size=12,
    max_size=12,
)


@st.composite
def policies(draw):
    """Rule sets with `let` values, linked decisions and stages with several results, written in any order."""
    writer = _PolicyWriter(draw)
    for place in range(draw(st.integers(1, 4))):
        writer.add_let(f"v{place}")
        writer.add_decisions(place)
    lines = [*draw(st.permutations(writer.targets)), *draw(st.permutations(writer.blocks))]
    return parse_rules(HEAD + "\n".join(lines))


class _PolicyWriter:
    """`names` has the columns of each kind that later lines may read."""

    def __init__(self, draw):
        self.draw, self.targets, self.blocks = draw, [], []
        self.names = {"number": ["a", "b", "kids"], "date": ["born", "seen"], "class": []}

    def pick(self, *items):
        return self.draw(st.sampled_from(items))

    def conditional(self, value):
        """`value` writes one result."""
        chained = f" else if {self.test(0)} then {value()}" if self.pick(False, False, True) else ""
        return f"(if {self.test(0)} then {value()}{chained} else {value()})"

    def date(self, depth=1):
        name = self.pick(*self.names["date"], "2023-01-31")
        match self.pick("name", "shift", "shift", "if") if depth else "name":
            case "shift":
                count = self.pick("1", "3", "13", "kids", "b")
                return f"({name} {self.pick('+', '-')} {count} {self.pick(*e.DURATIONS)}s)"
            case "if":
                return self.conditional(lambda: self.date(0))
        return name

    def number(self, depth=2):
        pick, numbers = self.pick, self.names["number"]
        if not depth or pick(True, False, False, False):
            chances = [f"chance of {name} = low" for name in self.names["class"]]
            return pick(*numbers, *numbers, *chances, "2", "0.1", "-3", "0", "0.5")
        if pick(*[False] * 7, True):
            return self.conditional(lambda: self.number(depth - 1))
        form = pick(
            *("{} + {}", "{} - {} * {}", "({} + {}) / {}", "-{}", "({}) ^ 2", "min({}, 9) ^ min({}, 3)"),
            *("max({}, {}, {})", "abs({})", "round({}, 2)", "round({})", "round({}, -1)", "floor({})"),
            *("ceil({})", "sqrt({})", "ln({})", "exp({})", "mod({}, 7)", "mod({}, {})"),
            *("years from born to {date}", "months from {date} to born", "days from born to (seen + 30)"),
            *('hours from "08:00" to opens', "minutes from born to {date}"),
            *(f"{part} of max({{date}}, 1960-01-01)" for part in e.PARTS),
        )
        date = self.date() if "{date}" in form else ""
        return form.format(*(self.number(depth - 1) for _ in range(form.count("{}"))), date=date)

    def test(self, depth=2):
        pick, numbers, decided = self.pick, self.names["number"], self.names["class"]
        order, words, sides = pick("<", "<=", ">", ">="), pick("ship", "bill", *decided), min(depth, 1)
        form = pick(
            *(f"{{long}} + a {sign} {{}}" for sign in (order, pick("=", "!="))),
            f"{{}} * b {order} 1 ± 2",
            f"{pick('-1', '{}')} < {pick(*numbers)} <= {pick('2', '{}')}",
            f"{pick(*numbers)} {pick('> 0 fully at 3', 'is missing', '= 2')}",
            f"born {order} {pick('seen', '{date}')}",
            f"size {pick(order, '=')} stock",
            f"{words} {pick('=', '!=')} size",
            f"ship {pick('=', '!=')} {pick('bill', *decided)}",
            f"{words} {pick('starts with', 'ends with', 'contains')} " + pick("E11", "O", "w", "9", '"%_"'),
            f"ship {order} " + pick('"no"', '"E11"', '"é"', '"50"'),
            *(f"{name} {pick('= high', '!= low', 'is missing', 'in (low, mid)')}" for name in decided * 3),
        )
        form = form.format(
            *(self.number(sides) for _ in range(form.count("{}"))),
            long=self.number(depth) if "{long}" in form else "",
            date=self.date(sides) if "{date}" in form else "",
        )
        return pick("{}", "{}", "not {}").format(form)

    def add_let(self, name):
        match self.pick(None, "number", "number", "date", None):
            case "number":
                self.blocks.append(f"let {name} = {self.number()}{self.pick('', '; usually 0, 1')}")
                self.names["number"].append(name)
            case "date":
                self.blocks.append(f"let {name} = {self.date()}")
                self.names["date"].append(name)

    def add_decisions(self, place):
        """One target, or several that share their stages. The file's first target is never internal."""
        pick, count = self.pick, self.pick(1, 1, 1, 2, 3)
        kinds = {f"t{place}{end}": pick(*["class", "number"] * 2, "date") for end in ("", "b", "c")[:count]}
        for name, kind in kinds.items():
            declared = {"class": "low, mid, high", "number": pick("number", "number; from 0 to 5")}
            internal = pick("", "", "; internal") if self.targets else ""
            self.targets.append(f"target {name}: {declared.get(kind, kind)}{internal}")
        policies = ["first", "unique"]
        policies += ["score"] if count == 1 and "date" not in kinds.values() else []
        policies += ["product"] if [*kinds.values()] == ["number"] else []
        policies += ["all"] if set(kinds.values()) == {"class"} else []
        lines = []
        for _ in range(pick(1, 2)):
            policy = pick(*policies)
            lines.append(f"decide {', '.join(kinds)} by {policy}")
            for _ in range(pick(1, 2, 3)):
                condition = self.test() + (f" and {self.test()}" if pick(False, True) else "")
                lines.append(f"if {condition} then {self.results(kinds.values(), policy)}")
        if pick(False, True):
            lines.append(f"otherwise {self.results(kinds.values(), 'first')}")
        self.blocks.append("\n".join(lines))
        for name, kind in kinds.items():
            self.names[kind].append(name)

    def results(self, kinds, policy):
        if policy == "product":
            return self.pick("× 2", "* 0.5", "1.1", "× 0", "× 1", f"× {self.pick(*self.names['number'])} + 1")
        if policy == "score":
            points = self.pick("+3", "-0.1", "+0.2")
            if "class" in kinds:
                return f"{self.pick('low', 'mid', 'high')} {points}"
            return self.pick(points, f"{points} * {self.pick(*self.names['number'])}")
        writers = {"class": lambda: self.pick("low", "mid", "high"), "number": lambda: self.number(1)}
        return ", ".join(writers.get(kind, self.date)() for kind in kinds)


_ZONES = [None, *(timezone(timedelta(minutes=n)) for n in (0, -300, 540, 345, -30))]
_CLOCKS = [
    "2024-03-01 00:00",
    "2024-03-01 09:00",
    "2024-03-01 14:00",
    "2024-02-29 23:30:15",
    "2024-04-01 03:15",
]
zoned_moments = st.none() | st.builds(
    lambda clock, zone: datetime.fromisoformat(clock).replace(tzinfo=zone),
    st.sampled_from(_CLOCKS),
    st.sampled_from(_ZONES),
)


def _beside(first, second):
    """Both clocks, with the second moved to the zone of the first if both have one."""
    moved = second.astimezone(first.tzinfo) if first.tzinfo and second.tzinfo else second
    return first.replace(tzinfo=None), moved.replace(tzinfo=None)


def _minutes(start, end):
    start, end = _beside(start, end)
    return int((end - start).total_seconds() / 60)


def _later(first, second):
    return second if operator.lt(*_beside(first, second)) else first


ZONED_AMOUNTS = {
    "always minutes from a to b": _minutes,
    "always minutes from (a + 1) to b": lambda a, b: _minutes(a + timedelta(1), b),
    "always minutes from b to last": lambda a, b: _minutes(b, _later(a, b)),
    "always months from a to b": lambda a, b: months_between(*_beside(a, b)),
    "always hour of last": lambda a, b: _later(a, b).hour,
    "always hour of a + hour of b": lambda a, b: a.hour + b.hour,
    "if a < b then 1\nif a >= b then 0": lambda a, b: operator.lt(*_beside(a, b)),
    "if a = b then 1\nif a != b then 0": lambda a, b: operator.eq(*_beside(a, b)),
}
"""Rules on the dates `a` and `b`, and the amount that they give for two datetimes."""


def zoned_rules(text):
    return parse_rules(
        f"target t: number\nattribute a: date\nattribute b: date\nlet last = max(a, b)\n{text}"
    )
