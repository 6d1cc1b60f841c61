"""Every export reads a cell as kb does, or fails on it."""

import json
import sys
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone
from functools import partial

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kb.base import KnowledgeBase
from kb.grammar.parser import parse_rules
from support import arithmetic
from support.databases import QUERY_ERRORS, ROW, RUNNERS, postgres  # noqa: F401
from support.exports import run_javascript, run_kb, run_pmml, run_pypmml, run_python  # noqa: F401

FAILS = "fails"
PROGRAMS, DATABASES, ENGINES = ["python", "javascript"], ["sqlite", "duckdb", "postgres"], ["jpmml", "pypmml"]


def decisions(run, base, cases):
    return [FAILS if isinstance(each, str) else each["decision"] for each in run(base, cases)]


def sql_decisions(dialect, run, base, cases):
    """A query fails as a whole, so then each case is tried alone."""
    sql = base.export("sql", dialect=dialect)

    def decide(rows):
        table = pa.Table.from_pylist([{ROW: number, **row} for number, row in enumerate(rows)])
        fields = (
            pa.field(each.name, pa.string()) if each.type == pa.null() else each for each in table.schema
        )
        with suppress(*QUERY_ERRORS):
            found = sorted(run(sql, table.cast(pa.schema(fields))), key=lambda row: row[0])
            return [FAILS if row[-1] == "refused" else row[-3] for row in found]
        return [FAILS] if len(rows) == 1 else [each for row in rows for each in decide([row])]

    return decide(cases)


@pytest.fixture(params=PROGRAMS + DATABASES + ENGINES)
def decide(request):
    """Gives each case's decision, or FAILS."""
    name, runners = request.param, {"python": run_python, "jpmml": run_pmml, "pypmml": run_pypmml}
    if name in DATABASES:
        return partial(sql_decisions, name, RUNNERS.get(name) or request.getfixturevalue("postgres"))
    return partial(decisions, runners.get(name) or request.getfixturevalue("run_javascript"))


def only(names):
    return pytest.mark.parametrize("decide", names, indirect=True)


def ladder(declarations, tests):
    """Rules whose decision is the number of the first test that holds."""
    lines = [f"if {test} then {number}" for number, test in enumerate(tests)]
    return KnowledgeBase(parse_rules("\n".join(["target t: number", declarations, *lines, "otherwise -1"])))


def check(decide, base, sure, unsure=()):
    """The export decides as kb does, but it may fail on the `unsure` cases."""
    for cases in filter(None, (sure, unsure)):
        found, expected = decide(base, cases), decisions(run_kb, base, cases)
        allowed = [FAILS] if cases is unsure else []
        rows = zip(cases, found, expected, strict=True)
        assert [(case, own, right) for case, own, right in rows if own not in (right, *allowed)] == []


def cells(text):
    return [{"x": each} for each in text.split("|")]


ODD_NUMBERS = (
    "1_000|0x10|0x1p3|0b1|1e|e5|1e+|5f|5d|5 x|5 5|1.2.3|--5|+-5|- 5|5-|+|.e1|1e1.5|１|٥|inf|INF|infinity|"
    "-Infinity|infinite|nan(1)|+NaN|true|t|1e999|5%%|%|NA%|inf%|true%|5%5|%5|5\u2003"
)
ODD_DATES = (
    "2024-02-30|2023-02-29|1900-02-29|2024-04-31|2024-13-01|2024-00-10|2024-01-00|0000-01-01|-024-03-01|"
    "12024-03-01|2024-03-01x|2024-03-01T|2024-03-01Z|2024-03-0114:30|2024-03-01TT14:30|2024-03-01 14|"
    "2024-3-1|2024-02-30 10:00|2024-W09-5|2460370.5|now|epoch|infinity|2024-03-01 BC|２０２４-03-01"
)
ODD_CLOCKS = (
    "24:00|24:00:00|24:00:01|24:30|25:00|23:60|23:59:60|1:5|14:30:|14:30:00.|14:30.5|14:30x|14:30+|14:30+5|"
    "14:30+24:00|14:30+05:60|14:30+05:|14:30ZZ|14:30   Z|14:30 EST|14:30:00:00|-4:30|14:30Z|02:30 PM"
)


@pytest.mark.parametrize(
    ("declared", "tests", "sure", "unsure"),
    [
        (
            "number",
            ["> 999", "> 5", "= 5"],
            "5| 5.0 |+5|5.|.5e1|1E3|005|-0|NA|-|None||-nan|+nan",
            ODD_NUMBERS,
        ),
        ("number; in %", ["> 5", "= 5"], "5%|5 %|5.%|6|0.5|0.5%|NA|", ODD_NUMBERS),
        (
            "date",
            ["> 2024-03-01", '>= "2024-03-01 14:30"', "= 2024-02-29", "= 1582-10-10", "= 0001-01-01"],
            "2024-02-29|2000-02-29|1582-10-10|0001-01-01|2024-03-01T14:29:59.9| 2024-03-01 14:30 |NaT|",
            "|".join([ODD_DATES, *(f"2024-03-01 {each}" for each in ODD_CLOCKS.split("|"))]),
        ),
        ("time", ['> "14:30"', '= "14:30"', '= "00:00"'], "0:00|14:30|14:30:59.9|14:31|-|", ODD_CLOCKS),
    ],
    ids=["number", "percent", "date", "time"],
)
def test_no_export_decides_a_spelling_that_kb_refuses(decide, declared, tests, sure, unsure):
    base = ladder(f"attribute x: {declared}", [f"x {test}" for test in [*tests, "is missing"]])
    check(decide, base, cells(sure), cells(unsure))


def test_a_bad_cell_fails_even_where_the_row_does_not_need_it(decide):
    base = ladder(
        "attribute x: number\nattribute y: number\nattribute d: date",
        ["y > 0 or x > 0", "y < 0 and d > 2024-01-01"],
    )
    cases = [{"x": "1_000", "y": 1, "d": "2024-02-03"}, {"x": "1", "y": 1, "d": "2024-02-30"}]
    assert decide(base, cases) == [FAILS, FAILS]


@settings(max_examples=3)
@given(st.lists(st.datetimes(), min_size=20, max_size=20))
def test_any_date_is_the_same_second(decide, moments):
    base = KnowledgeBase(
        parse_rules("target t: number\nattribute x: date\nalways minutes from 2000-01-01 to x")
    )
    check(decide, base, [{"x": each.isoformat()} for each in moments])


@pytest.mark.parametrize(
    ("declared", "tests", "sure", "unsure"),
    [
        ("text", ['= "250.1"', '= "250"'], "250.1|250.10|250.00|250|+250|0250|250,1", "250.0|+0250"),
        ("text", ['= "250"', '= "007"', "= E11"], "250.0|250,00|250,000|250.|7|07|7.0|+ 7|e11", "+07"),
        ("text; missing 9.5, 99", ['= "9.25"'], "9.50|9.250|99.0|099", "9.5|9.25"),
        ("text", ['= "US"', '= "Na"', "= yes"], "us|Us|NA|na|n a|y|true", ""),
        ("text", ["= Aa", "= aA", "= b"], "Aa|aA|aa|A a|AA|B", "Ａa"),
        ("text", ['= "1 2"', '= "12"'], "1 2|12|1  2", ""),
        ("yes, no, ...", ["= yes", "= no"], "Y|n|1.0|0,00|+1|t rue|TRUE", "1,0000"),
        ("text", ["= STRASSE", "= Οδοσ"], "Straße|Weiß|οδος|ΟΔΟΣ", ""),
    ],
)
def test_text_is_compared_as_text(decide, declared, tests, sure, unsure):
    base = ladder(f"attribute x: {declared}", [f"x {test}" for test in [*tests, "is missing"]])
    check(decide, base, cells(sure), cells(unsure))


def test_a_typed_number_finds_its_code(decide, request):
    base = ladder("attribute x: text", ['x = "250.10"', 'x = "250"', 'x ends with "0"'])
    cases = [{"x": 250.1}, {"x": 250.0}, {"x": 7.5}]
    if request.node.callspec.id in ENGINES:  # They pass the number on as text.
        assert decide(base, cases) == [FAILS, FAILS, -1]
    else:
        assert decide(base, [*cases, {"x": 7.0}]) == [0, 1, -1, -1]


@pytest.mark.parametrize(
    ("tests", "sure", "unsure"),
    [
        (
            ['<= "00700"', '< "00799"', '= "00800"', '> "10001"'],
            "00700|007|007000|00799|0 0750|10001|10002|a|NA",
            "750",
        ),
        (
            ['< "B"', '<= "_"', '< "ss"', '<= "é"', '< "я"'],
            "a|A z|b|_|^|Z|ß|SS|É|f|Ж|Я|東京",
            "e\u0301|Ａ|a\tb",
        ),
        (['< "\uff61"', '< "😀"', '<= "😀"'], "\ue000|\uffe6|😀|😀a|😁|z", "\uff61"),
        (['< "]"', '<= "a-b"', '>= "a.*"', '>= ""'], "[|]|^|a|a-|a-b|a-c|a.|a.*|b", "\\"),
    ],
    ids=["codes", "letters", "beyond 16 bits", "signs"],
)
def test_texts_are_in_the_order_of_their_characters(decide, tests, sure, unsure):
    check(decide, ladder("attribute x: text", [f"x {test}" for test in tests]), cells(sure), cells(unsure))


def test_a_typed_number_gets_the_zeros_of_its_range(decide, request):
    base = ladder("attribute x: text", ['x between "00700" and "00799"', 'x between "70000" and "79999"'])
    short, long = [{"x": 750}, {"x": 7}], [{"x": 75000}, {"x": 123456}]
    assert decide(base, long) == [1, -1]
    assert decide(base, short) == ([FAILS, FAILS] if request.node.callspec.id in ENGINES else [0, -1])
    check(decide, base, [], [{"x": each} for each in (750.0, 79999.0, 799.5, -750.0, 7.5e7)])
    for ends in (['"07"', '"0750"'], ['"250.00"', '"250.93"']):
        base = ladder("attribute x: text", [f"x <= {end}" for end in ends])
        check(decide, base, [], [{"x": each} for each in (7.0, 75.0, 250.0, 250.9, 2500.0)])


@pytest.mark.parametrize(
    ("declared", "sure", "unsure"),
    [
        ("whole number", "2|2.0|-3|1e3|1.5|-0.5|2.000000001|NA", "inf"),
        ('number; unit "m"', "5|1.5|NA", "5m|5 m|5 km|5M|m"),
        ('number; unit "$"', "5|1.5|NA", "$5|$1k|¥5|5%"),
    ],
)
def test_whole_numbers_and_units(decide, declared, sure, unsure):
    base = ladder(f"attribute x: {declared}", ["x > 100", "x > 1.7", "x is missing"])
    check(decide, base, cells(sure), cells(unsure))


COMMON, RARE = "aAsSßeéÉiIİıσςΣяЯ ", "\u0301ﬁＡ\u00a0\u2003\u212a"
TEXT_TESTS = {"starts with": str.startswith, "ends with": str.endswith, "contains": str.__contains__}


def spelled(text, keeps_case):
    text = unicodedata.normalize("NFC", text.replace("Ａ", "A"))
    return text if keeps_case else text.casefold()


def words(letters):
    return st.text(letters, min_size=1, max_size=3).filter(lambda text: text == text.strip())


@settings(max_examples=8)
@given(st.data())
def test_letter_case_counts_only_between_twins(decide, data):
    """Each test that holds adds its own power of two."""
    parts = data.draw(st.lists(words(COMMON.strip()), min_size=2, max_size=3, unique=True))
    parts += data.draw(st.sampled_from([[], [], [parts[0].swapcase()]]))
    tests = [(data.draw(st.sampled_from(list(TEXT_TESTS))), part) for part in parts]
    has_twins = data.draw(st.booleans())
    lines = [
        "target t: number",
        "attribute x: text",
        f"attribute y: {'Zz, zz, ...' if has_twins else 'text'}",
    ]
    lines += ["decide by score", "always +0", "if x = y then +1"]
    lines += [f'if x {place} "{part}" then +{2 << n}' for n, (place, part) in enumerate(tests)]
    base = KnowledgeBase(parse_rules("\n".join(lines)))

    def total(x, y):
        left, right = ("".join(spelled(each, has_twins).split()) for each in (x, y))
        holds = [left == right]
        for place, part in tests:
            keeps_case = any(each != part and each.casefold() == part.casefold() for each in parts)
            holds.append(TEXT_TESTS[place](spelled(x, keeps_case), spelled(part, keeps_case)))
        return sum(2**n for n, each in enumerate(holds) if each)

    texts = [each + data.draw(words(COMMON)) for part in parts for each in (part, part.upper(), "a ")]
    sure = [{"x": x, "y": y} for x in texts for y in (x.upper(), texts[0])]
    unsure = [{"x": parts[0] + data.draw(words(COMMON + RARE * 2)), "y": texts[0]} for _ in range(2)]
    assert decisions(run_kb, base, sure + unsure) == [total(**each) for each in sure + unsure]
    check(decide, base, sure, unsure)


def test_ordinary_words_of_other_scripts_are_compared(decide):
    base = ladder("attribute x: text\nattribute y: text", ["x = y", 'x contains "ดี"', 'x ends with "ÜLLER"'])
    texts = ["Müller", "MÜLLER", "ที่อยู่ดี", "दिल्ली", "சென்னை மாநகரம்", "서울", "東京", "Hà Nội", "HÀ NỘI", "😀"]
    rare = ["Mu\u0308ller", "\u0e22\u0e48\u0e39", "\u0b95\u0bc6\u0bbe", "\u1109\u1165", "ＭÜLLER"]
    sure = [{"x": x, "y": y} for x in texts for y in (x, texts[0], texts[-2])]
    check(decide, base, sure, [{"x": x, "y": spelled(x, False)} for x in rare])


def test_javascript_folds_every_letter_as_kb_does(run_javascript):  # noqa: F811
    letters = "".join(
        each for each in map(chr, range(sys.maxunicode)) if each != each.casefold() or each != each.upper()
    )
    base = ladder("attribute x: text", [f"x contains {json.dumps(letters, ensure_ascii=False)}"])
    assert decisions(run_javascript, base, [{"x": letters}, {"x": letters[1:]}]) == [0, -1]


@only(PROGRAMS + DATABASES)
@pytest.mark.parametrize("text", arithmetic.ZONED_AMOUNTS)
@settings(max_examples=2)
@given(st.lists(st.tuples(arithmetic.zoned_moments, arithmetic.zoned_moments), min_size=20, max_size=20))
def test_zoned_dates_are_true_instants(decide, text, pairs):
    def written(moment):
        return moment and moment.isoformat().replace("+00:00", "Z")

    cases = [{"a": written(a), "b": written(b)} for a, b in pairs]
    expected = [a and b and arithmetic.ZONED_AMOUNTS[text](a, b) for a, b in pairs]
    assert decide(KnowledgeBase(arithmetic.zoned_rules(text)), cases) == expected


MINUTES = KnowledgeBase(arithmetic.zoned_rules("always minutes from a to b"))


def test_each_way_to_write_a_zone(decide, request):
    zones = ["Z", "-00:30", "+05:45", "+09", "-0330", " UTC", " +01:00", ":00.25+01:00", "+01:00:30", "z"]
    cases = [{"a": f"2024-03-01 09:00{zone}", "b": "2024-03-01T15:00Z"} for zone in zones]
    if request.node.callspec.id in ENGINES:
        assert decide(MINUTES, cases) == [FAILS] * len(cases)
    else:
        check(decide, MINUTES, cases[:3], cases[3:])


def test_times_of_day_in_different_zones_fail(decide):
    base = ladder("attribute a: time\nattribute b: time", ["a < b"])
    assert decide(base, [{"a": "09:00-05:00", "b": "10:00Z"}, {"a": "09:00", "b": "10:00"}]) == [FAILS, 0]


def test_python_takes_aware_datetimes():
    midnight = datetime(2024, 3, 1, tzinfo=timezone(timedelta(hours=9)))
    assert decisions(run_python, MINUTES, [{"a": midnight, "b": midnight.replace(tzinfo=UTC)}]) == [540]


@pytest.mark.parametrize("dialect", ["duckdb", "postgres"])
def test_timestamps_with_a_zone_span_daylight_saving(dialect, request):
    run = RUNNERS.get(dialect) or request.getfixturevalue("postgres")
    start = datetime(2024, 3, 31, 0, 30, tzinfo=UTC)
    cases = [{"a": start, "b": start + timedelta(hours=1)}]
    assert sql_decisions(dialect, run, MINUTES, cases) == [60]
    hours = KnowledgeBase(arithmetic.zoned_rules("always hour of b - hour of a"))
    assert sql_decisions(dialect, run, hours, cases) == [2]


@pytest.mark.parametrize(
    ("form", "word"), [("python", "utcoffset"), ("javascript", "utcoffset"), ("sql", "_zone")]
)
def test_rules_that_compare_no_two_dates_read_no_zone(form, word):
    assert word in MINUTES.export(form)
    assert word not in ladder("attribute a: date", ["days from 2024-01-01 to a > 5"]).export(form)
