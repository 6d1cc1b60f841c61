import math
import random
import sqlite3
import unicodedata
from datetime import datetime, time
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kb.base import KnowledgeBase
from kb.exchange.errors import NotExportable
from kb.exchange.printing import MAX_RULES
from kb.exchange.sql import to_sql
from kb.exchange.sql.dialects import DIALECTS
from kb.grammar.messages import KbError
from kb.grammar.parser import parse_rules
from kb.grammar.words import quote
from support.databases import QUERY_ERRORS, ROW, RUNNERS, arrow_table, check_sql, postgres, run_sqlite  # noqa: F401
from support.strategies import POLICIES, rows_for, rule_sets

HEAD = "target t: A < B < C\nattribute x: number\nattribute y: number\nsimilarity gaussian: x 9, y 9\n"


@pytest.fixture(params=["sqlite", "duckdb", "postgres"], scope="module")
def dialect(request):
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "postgres":
            patch.setitem(RUNNERS, "postgres", request.getfixturevalue("postgres"))
        yield request.param


def numbered(**columns):
    return pa.table({ROW: range(len(next(iter(columns.values())))), **columns})


def grid(size=40):
    draw = random.Random(0)
    return numbered(**{name: [None, *(draw.uniform(-9, 110) for _ in range(size))] for name in "xy"})


@pytest.mark.parametrize("policies", [*([policy] for policy in POLICIES), POLICIES], ids="-".join)
@settings(max_examples=15)
@given(st.data())
def test_sql_decides_as_the_engine_does(dialect, policies, data):
    rules = data.draw(rule_sets(policies))
    rows, ranged = (
        data.draw(rows_for(rules, 15, 15)),
        [each.name for each in rules.used_attributes if each.bounds],
    )
    # Under a range of text, the query fails on a value with a rare character.
    table = arrow_table(
        rules.attributes, [row for row in rows if all(is_plain(row[name]) for name in ranged)]
    )
    check_sql(rules, table, dialect, scores=data.draw(st.booleans()))


def is_plain(cell):
    return str(cell).isprintable() and unicodedata.is_normalized("NFKC", str(cell))


def test_sums_are_rounded_before_they_are_compared(dialect):
    rules = parse_rules(
        HEAD + "decide by score\nif x > 0 then B +0.1\nif x > 0 then B +0.2\nalways A +0.3\n"
        "if y > 0 then B +0.0000000005\nif y > 1 then B +0.000000001"
    )
    table = numbered(x=[1.0, 1.0, 1.0], y=[0.0, 1.0, 2.0])
    check_sql(rules, table, dialect)
    assert [row[-3] for row in RUNNERS[dialect](to_sql(rules, dialect), table)][::2] == ["A", "B"]


def test_thresholds_are_the_same_doubles(dialect):
    draw = random.Random(1)
    numbers = sorted(
        {float(f"{draw.uniform(1, 10):.{draw.randint(1, 17)}f}e{draw.randint(-30, 30)}") for _ in range(400)}
    )
    rules = parse_rules(HEAD + "\n".join(f"if x <= {number!r} then A" for number in numbers))
    check_sql(rules, numbered(x=numbers + [math.nextafter(number, math.inf) for number in numbers]), dialect)


def test_sqlite_reads_decimal_text_as_the_same_double():
    draw = random.Random(3)
    texts = [f"{draw.uniform(-100, 100):.{draw.randint(6, 12)}f}" for _ in range(20_000)]
    rules = parse_rules(HEAD + "if x = y then A")
    table = numbered(x=texts, y=list(map(float, texts)))
    assert {row[-3] for row in run_sqlite(to_sql(rules), table)} == {"A"}


def test_sqlite_reads_back_every_literal():
    draw, db = random.Random(2), sqlite3.connect(":memory:")
    for _ in range(20_000):
        number = round(draw.uniform(-100, 100), draw.randint(4, 16))
        assert db.execute(f"SELECT {DIALECTS['sqlite'].number(number)}").fetchone() == (number,)
    db.close()


@pytest.mark.parametrize(
    ("policy", "rule"),
    [
        ("first", "if x > {0} and y < {1} then {2} confidence 0.{1}"),
        ("score", "if x > {0} ± 2 and y < {1} then {2} -0.{1}"),
        ("vote", "if similarity to (x = {0}, y = {1}) >= 0.9 then {2}"),
        ("nearest", "if similarity to (x = {0}, y = {1}) >= 0.99 then {2}"),
    ],
)
def test_long_stages_fit_the_limits_of_the_database(dialect, policy, rule):
    count = 1200 if dialect == "sqlite" else 130
    lines = [rule.format(100 - n / 12, n * 37 % 100, "ABC"[n % 3]) for n in range(count)]
    ending = "\notherwise nearest in s" * ("similarity" in rule)
    check_sql(parse_rules(f"{HEAD}decide by {policy} as s\n" + "\n".join(lines) + ending), grid(12), dialect)


def test_wide_and_deep_conditions(dialect):
    wide = " or ".join(f"x between {n / 12} and {n / 12 + 0.04}" for n in range(1100))
    deep = "x > 0 ± 5"
    for level in range(24):
        deep = f"not (y > {level * 4} ± 50 {'and' if level % 2 else 'or'} {deep})"
    text = f"if {wide} then A\nif x > 90 and {deep} then B\ndecide by score\nif {deep} then C +1"
    check_sql(parse_rules(HEAD + text), grid(), dialect)


def test_names_and_values_stay_text(dialect):
    odd = ["x'); DROP TABLE data; --", 'a"b', "v1_x", "{0} {steps}", "a\\'b", "${x}", "/* c", "kb_row", "?1"]
    listed = ", ".join(map(quote, odd))
    lines = [f"target t: {listed}", *(f"attribute {quote(name)}: {listed}" for name in odd)]
    lines += [f"{name}: if {name} = {name} then {name}" for name in map(quote, odd)]
    rules = parse_rules("\n".join(lines))
    table = numbered(**dict.fromkeys(odd, odd))
    name = 'my "odd".table; --'
    found = RUNNERS[dialect](to_sql(rules, dialect, '"my ""odd"".table; --"'), table, name)
    assert [row[-3:] for row in found] == [(each, None, each) for each in odd]


@pytest.mark.parametrize(
    ("categories", "cells"),
    [
        ("yes, no", ["TRUE", "false", "1", None]),
        ("1, 2.5, 007", [1.0, 2.5, 7.0, 3.0]),
        ("1, 2, 3", [1, 2, 4]),
        ('Red, "dark blue", NA', [" red ", "DarkBlue", "NA", "N/A", "?", "", "green", "Red\r"]),
        ("Aa, aa", ["Aa", "aa", "AA"]),
        ("a, B", ["a", "A", "b", "B"]),
        ('"New York", 東京', ["New\u00a0York", "\u3000東京", "\u00a0", "NA\u00a0", "大阪（北）"]),
        (
            "Évry, Straße, Orléans",
            ["ÉVRY", "évry", "E\u0301vry", "STRASSE", "ORLE\u0301ANS", "Évian", "Evry"],
        ),
        ("Москва, Екатеринбург, Οδός", ["МОСКВА", "екатеринбург", "Казань", "ΟΔΌΣ"]),
        ("izmir, Bursa", ["İzmir", "IZMIR"]),
        ("1, 2.5, 10", pa.array(map(Decimal, ["1", "2.5", "10", "100", "0"]), pa.decimal128(18, 6))),
        ("1, 2.5, 10", ["1,0", "2,50", "1,000", "+1", "01", "10.", "1.0.0"]),
        ("yes, no", pa.array(map(Decimal, "012"), pa.decimal128(18, 6))),
    ],
)
@pytest.mark.parametrize("is_listed", [True, False])
def test_categories_bind_as_in_the_reader(dialect, categories, cells, is_listed):
    lines = [f"if c = {category} then A" for category in categories.split(", ")]
    head = f"target t: A, B\nattribute c: {categories if is_listed else 'text'}"
    text = "\n".join([head, *lines, "if c is known then B"])
    check_sql(parse_rules(text), numbered(c=cells), dialect)


def test_a_boolean_column_binds_to_yes_and_no(dialect):
    rules = parse_rules("target t: A, B\nattribute c: yes, no\nif c = yes then A\nif c = no then B")
    check_sql(rules, numbered(c=[True, False, None]), dialect)


@pytest.mark.parametrize(
    "cells", [pa.array([0.1, math.nan, 0.2], pa.float32()), [0.1, math.nan], [Decimal("0.1")], [0, 1]]
)
def test_number_types_in_duckdb(cells):
    rules = parse_rules(HEAD + "if x > 0.1 then A\nif x = 0.1 then B\nif x is missing then C")
    check_sql(rules, numbered(x=cells), "duckdb")


def test_sqlite_reads_imported_text_and_refuses_what_is_not_a_number():
    rules = parse_rules(HEAD + "attribute d: date\nif x < 1 then A\nif d > 2024-03-01 then B")
    days = ["", "2024-03-01 23:00", "2024-03-02", "NA", None]
    check_sql(rules, numbered(x=["0.5", "10", "", "?", "1e-3"], d=days), "sqlite")
    for cells in ({"x": ["45%"], "d": [None]}, {"x": [1], "d": ["01/02/2024"]}):
        with pytest.raises(sqlite3.OperationalError, match="kb cannot read the cell"):
            run_sqlite(to_sql(rules), numbered(**cells))


def decided(dialect, text, **columns):
    """Each row's decision or else its rule, once SQL and the engine are seen to agree."""
    rules, table = parse_rules("kb 3\ntarget t: A, B\n" + text), numbered(**columns)
    check_sql(rules, table, dialect)
    return [row[-3] or row[-1] for row in sorted(RUNNERS[dialect](to_sql(rules, dialect), table))]


@pytest.mark.parametrize(
    ("declaration", "test", "cells", "expected"),
    [
        ("number; missing -9, 99", "> 5", [-9.0, 99.0, 98.0, 1.0], [None, None, "A", "B"]),
        (
            "number; in %",
            "> 5",
            ["45%", " 0.5 %", "0.5", "45", "0", None],
            ["A", "B", "refused", "A", "B", None],
        ),
        ("number; in %", "> 5", [0.45, 45.0, None], ["refused", "A", None]),
        ("number; from 0 to 9; required", "> 5", [9.0, 9.5, None], ["A", "refused", "refused"]),
        ("red, blue", "= red", ["RED", "rde", "blue", ""], ["A", "refused", "B", None]),
        ("red 60%, blue 40%", "= red", ["RED", "rde", "Blue"], ["A", None, "B"]),
        ("red, blue; missing unknown", "= red", [" unknown", "blue"], [None, "B"]),
        ("1, 2; missing 9", "= 1", [9.0, 1.0, 3.0], [None, "A", "refused"]),
        (
            "date",
            '> "2025-03-01 14:30"',
            ["2025-03-01T14:31", "2025-03-01 14:30:59.9", "NA"],
            ["A", "B", None],
        ),
        ("date", '>= "1960-03-01 14:30:01"', [datetime(1960, 3, 1, 14, 30, 0, 900_000)], ["B"]),
        ("date; missing 9999-12-31", "> 2025-03-01", ["9999-12-31", "2025-03-02"], [None, "A"]),
        ("time", '> "09:15"', ["9:16", "09:15:59", None], ["A", "B", None]),
        ("time", '>= "09:15:01"', [time(9, 15, 1), time(9, 15, 0, 900_000)], ["A", "B"]),
    ],
)
def test_declarations_are_read_as_kb_reads_them(dialect, declaration, test, cells, expected):
    text = f"attribute x: {declaration}\nif x {test} then A\nif x is known then B"
    assert decided(dialect, text, x=cells) == expected


@pytest.mark.parametrize(
    ("declaration", "test", "cell"),
    [
        ("date", "> 2024-01-15", "01/02/2024"),
        ("date", "> 2024-01-15", "2024-01-15 02:30 PM"),
        ("time", '> "09:15"', "02:30 PM"),
        ("red, blue, ...", "= red", "ｒｅｄ"),
        ("red, blue, ...", "= red", "red\u2003"),
        ("red, blue, ...", "= red", "\ufeffred"),
        ("Aa, aa, ...", "= Aa", "Ａa"),
    ],
)
def test_a_cell_that_sql_might_misread_fails_the_query(dialect, declaration, test, cell):
    rules = parse_rules(f"kb 3\ntarget t: A, B\nattribute x: {declaration}\nif x {test} then A")
    with pytest.raises(QUERY_ERRORS, match="kb cannot read the cell"):
        RUNNERS[dialect](to_sql(rules, dialect), numbered(x=[cell]))


@pytest.mark.parametrize(
    ("test", "cell"),
    [("x > 1", "1,200"), ("similarity to (x = 1) >= 0.5", "1,200"), ('c contains "fi"', "ﬁ")],
)
def test_a_cell_is_checked_even_for_a_rule_that_no_row_reaches(dialect, test, cell):
    rules = parse_rules(f"{HEAD}attribute c: text\nalways A\nif {test} then B")
    check_sql(rules, numbered(x=["2", None], c=["fir", None]), dialect)
    with pytest.raises(QUERY_ERRORS, match="kb cannot read the cell"):
        RUNNERS[dialect](to_sql(rules, dialect), numbered(x=[cell], c=[cell]))


def test_a_referred_row_keeps_its_scores(dialect):
    rules = parse_rules(
        "target t: A, B\nattribute x: number\ndecide by score\nif x > 0 then B +1\nchoose B if chance >= 0.9"
    )
    (row,) = RUNNERS[dialect](to_sql(rules, dialect, scores=True), numbered(x=[1.0]))
    assert row[2:] == pytest.approx((None, None, None, 1 / (1 + math.e), 1 / (1 + 1 / math.e)))


def test_more_scores_than_a_sqlite_function_takes():
    classes = ", ".join(f"c{n}" for n in range(150))
    rules = parse_rules(f"target t: {classes}\nattribute x: number\nif x > 0 then c120 confidence 0.5")
    check_sql(rules, numbered(x=[1.0]), "sqlite", scores=True)


def test_no_two_columns_of_the_result_have_one_name(dialect):
    sql = to_sql(parse_rules(HEAD + "if x > 1 then A"), dialect)
    with pytest.raises(QUERY_ERRORS, match="(?i)ambiguous"):
        RUNNERS[dialect](sql, numbered(x=[2.0], decision=["B"]))
    sql = to_sql(parse_rules(HEAD + "attribute rule: text\nif rule = old then A"), dialect)
    named = f'SELECT "rule", kb_rule FROM ({sql}) AS decided'
    assert RUNNERS[dialect](named, numbered(rule=["old"])) == [("old", "r1")]


def test_a_decimal_column_is_no_text(dialect):
    cells = pa.array(map(Decimal, ["250.1", "250", "250.2"]), pa.decimal128(18, 6))
    text = 'attribute x: text\nif x = "250.1" then A\nif x = "250" then B'
    assert decided(dialect, text, x=cells) == ["A", "B", None]


def test_a_column_may_have_a_collation_of_its_own(dialect):
    text = "target t: A, B\nattribute c: text\nif c = Aa then A\nif c = aa then B"
    blind = {"sqlite": "NOCASE", "duckdb": "NOCASE", "postgres": "pg_temp.blind"}[dialect]
    create = f"CREATE COLLATION {blind} (provider = icu, locale = 'tr-u-ks-level1', deterministic = false);"
    view = f"CREATE TEMP VIEW collated AS SELECT c COLLATE {blind} AS c FROM data;"
    sql = to_sql(parse_rules(text), dialect, "collated")
    setup = create + view if dialect == "postgres" else view
    found = RUNNERS[dialect](sql, numbered(c=["Aa", "aa", "AA"]), setup=setup)
    assert [row[1] for row in found] == ["A", "B", None]
    sql = to_sql(parse_rules(text + '\nif c < "f" then A\nif c is known then B'), dialect, "collated")
    found = RUNNERS[dialect](sql, numbered(c=["E", "é", "~"]), setup=setup)
    assert [row[1] for row in found] == ["A", "B", "B"]


def test_a_date_is_iso_text(dialect):
    sql = to_sql(parse_rules("target due: date\nattribute filed: date\nalways filed + 1 month"), dialect)
    table = numbered(filed=["2024-01-31", "0099-01-31 09:30:01", "1969-11-30 23:59", "9999-12-31", None])
    expected = ["2024-02-29", "0099-02-28 09:30:01", "1969-12-30 23:59:00", None, None]
    assert [row[-3] for row in sorted(RUNNERS[dialect](sql, table))] == expected


def test_reasons_of_a_stage_with_several_results(dialect):
    rules = parse_rules(
        "target fee: number\ntarget t: A, B\nattribute x: number\ndecide t, fee by first\n"
        'big: if x > 5 then A, 2 * x because "it is big"\nsmall: if x > 0 then B, 1'
    )
    found = sorted(RUNNERS[dialect](to_sql(rules, dialect, reasons=2), numbered(x=[6.0, 1.0])))
    assert [row[-3:] for row in found] == [(12, "big: it is big", None), (1, "small", "big: did not hold")]


def test_a_missing_column_is_an_error(dialect):
    with pytest.raises(QUERY_ERRORS, match="x"):
        RUNNERS[dialect](to_sql(parse_rules(HEAD + "if x > 1 then A"), dialect), numbered(y=[1.0]))


@pytest.mark.parametrize(
    "text", ["", "otherwise B confidence 0.9", "decide by score\nalways C +1", "decide by score"]
)
def test_rules_that_read_no_column(dialect, text):
    check_sql(parse_rules(HEAD + text), numbered(true=[0, None], false=[1, 1]), dialect)


@pytest.mark.parametrize(
    ("text", "dialect", "cause"),
    [
        ("decide by score\nalways B +3e6", "postgres", "points for `B`"),
        ('attribute c: text\nif c = "a\\u0000" then A', "postgres", "u0000"),
        ("attribute X: number\nif x > 1 and X > 1 then A", "duckdb", "`x`, `X`"),
        ('attribute "${a}": number\nif "${a}" > 1 then A', "spark", "variable"),
    ],
)
def test_what_cannot_be_exact_is_refused_by_name(text, dialect, cause):
    with pytest.raises(NotExportable, match=cause):
        to_sql(parse_rules(HEAD + text), dialect)


def test_bad_requests():
    rules = parse_rules(HEAD + "if x > 1 then A")
    many = rules.revised(stages=rules.stages * (MAX_RULES + 1))
    for arguments, message in (
        ((many,), "limit"),
        ((rules, "oracle"), "postgres"),
        ((rules, "sqlite", "a..b"), "`table=`"),
        ((rules, "sqlite", "a\nb"), "`table=`"),
        ((rules.revised(target=None),), "target"),
    ):
        with pytest.raises(KbError, match=message):
            to_sql(*arguments)


def test_quoting_of_backslashes_and_variables():
    spark = DIALECTS["spark"]
    assert DIALECTS["postgres"].text("a\\'b") == r"E'a\\''b'"
    assert spark.text("a\\'b${c}") == r"'a\\\'b$\u007Bc}'"
    assert spark.name("a`b") == "`a``b`"
    assert "FROM `sales`.`loans` AS" in to_sql(parse_rules(HEAD + "if x > 1 then A"), "spark", "sales.loans")


def test_a_word_can_mean_a_missing_number_or_date(dialect):
    declared = "target t: A, B\nattribute x: number; missing -9, unknown\nattribute d: date; missing never\n"
    rules = parse_rules(declared + "if x is missing then A\nif d is missing then B")
    check_sql(rules, numbered(x=["unknown", "-9", "3", "3"], d=[None, None, "never", "2024-03-01"]), dialect)


CARD = """
decide by score
  odds of good are {} points and double every 20 points
  always good +480
  if x > 30 then good +40 because "a low x"
  if x > 70 then good +25
  if y < 50 then good +65 because "it's a high y"
  if y is missing then good +10
  choose good if points >= 560
"""
BEFORE = 'decide by first\nsure: if x > 100 then good\nout: if y < 20 then bad because "no y"\n'
AFTER = "decide by first\nlate: if x < 10 then bad\nsaved: if y > 90 then good\n"


@pytest.mark.parametrize(
    "stages", [CARD.format("50 at 600"), CARD.format("1 at 540"), BEFORE + CARD.format("50 at 600") + AFTER]
)
def test_reasons_are_those_of_infer(dialect, stages):
    base = KnowledgeBase(
        parse_rules("target t: good, bad\nattribute x: number\nattribute y: number\n" + stages)
    )
    rows = sorted(RUNNERS[dialect](base.export("sql", dialect=dialect, reasons=3), grid()))
    expected = [tuple(row.values())[-3:] for row in base.infer(grid(), reasons=3)]

    def comparable(reason):
        """`kb infer` words a list's rule with the row's values."""
        return reason if reason is None or reason[0] in "xy" else reason.split(":")[0]

    assert [list(map(comparable, row[-3:])) for row in rows] == [
        list(map(comparable, row)) for row in expected
    ]
    assert any("it's a high y" in (reason or "") for row in rows for reason in row[-3:])
    assert any(row[-3] == "out: no y" for row in rows) == stages.startswith(BEFORE)


def test_reasons_of_other_stages_are_refused():
    with pytest.raises(NotExportable, match="reasons .* not of `decide by vote`"):
        to_sql(parse_rules(HEAD + "decide by vote\nif x > 0 then A"), reasons=1)


def test_reasons_of_a_long_list_are_refused_early_only_if_they_cannot_fit(monkeypatch):
    def first_rules(count):
        return parse_rules(HEAD + "decide by first\n" + "".join(f"if x < {n} then A\n" for n in range(count)))

    assert "reason_1" in to_sql(first_rules(180), reasons=1)
    with pytest.raises(NotExportable, match="the reasons of 201 rules in lists need at least 402 steps"):
        to_sql(first_rules(201), reasons=1)
    monkeypatch.setattr("kb.exchange.sql.MAX_STEPS", math.inf)
    with pytest.raises(NotExportable, match="these rules need 4.. steps"):
        to_sql(first_rules(201), reasons=1)
