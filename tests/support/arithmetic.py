"""Plain Python for the language's arithmetic, and a strategy for rule files that use it."""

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


FUNCTIONS = {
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


def calculate(expression, row):
    """None where it is missing. `row` also has each chance, by (target, class)."""

    def work(part):
        match part:
            case e.Constant(value):
                result = value
            case e.Name(name):
                result = row.get(name)
            case e.Chance(name, conclusion):
                result = row.get((name, conclusion))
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
    return value if isinstance(expression, e.Constant | e.Name | e.Chance) else tidy(value)


HEAD = """
attribute a: number
attribute b: number; usually 1, 2, 3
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
    "born": [
        read_date(each) for each in ("2000-02-29", "1969-12-31 23:00", "2024-03-01 14:30", "1900-03-01")
    ],
    "seen": [read_date(each) for each in ("2018-02-28", "2018-03-01", "2024-03-02 14:29", "2000-12-31")],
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
    """Rule sets with `let` values and linked decisions, written in any order."""
    numbers, decided, blocks = ["a", "b"], [], []

    def pick(*items):
        return draw(st.sampled_from(items))

    def number(depth=2):
        if not depth or draw(st.integers(0, 3)) == 0:
            chances = [f"chance of {name} = low" for name in decided]
            return pick(*numbers, *numbers, *chances, "2", "0.1", "-3", "0", "0.5")
        form = pick(
            *("{} + {}", "{} - {} * {}", "({} + {}) / {}", "-{}", "({}) ^ 2", "min({}, 9) ^ min({}, 3)"),
            *(
                "max({}, {}, {})",
                "abs({})",
                "round({}, 2)",
                "round({})",
                "round({}, -1)",
                "floor({})",
                "ceil({})",
            ),
            *("sqrt({})", "ln({})", "exp({})", "years from born to seen", "months from seen to born"),
            *("days from born to (seen + 30)", 'hours from "08:00" to opens', "minutes from born to seen"),
            *(f"{part} of max(born, 1960-01-01)" for part in e.PARTS),
        )
        return form.format(*(number(depth - 1) for _ in range(3)))

    def test():
        order, words = pick("<", "<=", ">", ">="), pick("ship", "bill", *decided)
        form = pick(
            *(f"{number()} + a {sign} {number(1)}" for sign in (order, pick("=", "!="))),
            f"{number(1)} * b {order} 1 ± 2",
            f"{pick('-1', number(1))} < {pick(*numbers)} <= {pick('2', number(1))}",
            f"{pick(*numbers)} {pick('> 0 fully at 3', 'is missing', '= 2')}",
            f"born {order} seen",
            f"size {pick(order, '=')} stock",
            f"{words} {pick('=', '!=')} size",
            f"ship {pick('=', '!=')} {pick('bill', *decided)}",
            f"{words} {pick('starts with', 'ends with', 'contains')} " + pick("E11", "O", "w", "9", '"%_"'),
            *(f"{name} {pick('= high', '!= low', 'is missing', 'in (low, mid)')}" for name in decided * 3),
        )
        return pick("{}", "{}", "not {}").format(form)

    targets = []
    for place in range(draw(st.integers(1, 4))):
        if draw(st.booleans()):
            blocks.append(f"let v{place} = {number()}{pick('', '; usually 0, 1')}")
            numbers.append(f"v{place}")
        name, is_amount = f"t{place}", draw(st.booleans())
        targets.append(
            f"target {name}: " + (pick("number", "number; from 0 to 5") if is_amount else "low, mid, high")
        )
        lines = []
        for _ in range(draw(st.integers(1, 2))):
            policy = pick("first", "unique", "score", *["all"] * (not is_amount))
            lines.append(f"decide {name} by {policy}")
            for _ in range(draw(st.integers(1, 3))):
                points = pick("+3", "-0.1", "+0.2") if policy == "score" else ""
                result = (points or number(1)) if is_amount else f"{pick('low', 'mid', 'high')} {points}"
                lines.append(f"if {test()}{pick('', f' and {test()}')} then {result}")
        if draw(st.booleans()):
            lines.append(f"otherwise {number(1) if is_amount else 'mid'}")
        blocks.append("\n".join(lines))
        (numbers if is_amount else decided).append(name)
    lines = [*draw(st.permutations(targets)), *draw(st.permutations(blocks))]
    return parse_rules(HEAD + "\n".join(lines))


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
