"""Arithmetic and linked decisions: the engine, the reference interpreter, the printed text and SQL agree."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kb.engine.engine import Engine, compile_values
from kb.engine.table import Column, Table
from kb.exchange.sql import to_sql
from kb.grammar.parser import parse_rules
from kb.grammar.printer import print_rules
from kb.grammar.problems import RuleError
from kb.grammar.times import FIRST_DAY, LAST_DAY, Zoned, read_date
from support import arithmetic, reference
from support.databases import RUNNERS, arrow_table
from support.tables import make_column, table_of_rows


def close(results):
    return {
        name: pytest.approx(x, rel=1e-11, abs=2e-9) if isinstance(x, float) else x
        for name, x in results.items()
    }


def engine_results(rules, rows):
    """For each row, what each target gets, as the reference gives it."""
    main = Engine(rules).infer(table_of_rows(rules.used_attributes, rows))
    columns = {}
    for target, found in zip(
        (each.target for each in rules.deciders), [*main.others.values(), main], strict=True
    ):
        if target.kind == "amount":
            columns[target.name] = [None if math.isnan(each) else each for each in found.amounts]
        else:
            codes, lists = found.combinations(len(target.classes))
            columns[target.name] = [
                None if x < 0 else "; ".join(target.classes[n] for n in lists[x]) for x in codes
            ]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)], main


@settings(max_examples=100)
@given(arithmetic.policies(), arithmetic.rows)
def test_the_engine_gives_what_the_reference_gives(rules, rows):
    assert parse_rules(print_rules(rules)) == rules
    results, main = engine_results(rules, rows)
    assert results == [close(reference.results(rules, row)) for row in rows], print_rules(rules)
    assert main.rule.tolist() == [reference.infer(rules, row).rule for row in rows]
    engine = Engine(rules)
    for row, result in zip(rows, results, strict=True):
        alone = engine.decide_case([row[each.name] for each in rules.used_attributes])
        for decider, own in zip(reversed(rules.deciders), alone, strict=True):
            target = decider.target
            named = "; ".join(target.classes[n] for n in own.classes) if target.classes else own.amount
            assert (named if named == named and named != "" else None) == result[target.name]
    for decider in rules.others:
        name = decider.target.name
        focused = rules.only(name)
        if focused.used_attributes == rules.used_attributes:  # Else it may refuse fewer rows.
            assert [row[name] for row in engine_results(focused, rows)[0]] == [row[name] for row in results]


@settings(max_examples=25)
@given(arithmetic.policies(), arithmetic.rows)
def test_sql_gives_what_the_engine_gives(rules, rows):
    table, (results, _) = arrow_table(rules.attributes, rows), engine_results(rules, rows)
    targets = [rules.target, *(each.target for each in rules.other_results)]
    names = [each.name for each in targets]

    def as_shown(value, target):
        is_dated = target.is_date and value is not None
        return str(arithmetic.moment(value)).removesuffix(" 00:00:00") if is_dated else value

    results = [{each.name: as_shown(row[each.name], each) for each in targets} for row in results]
    for dialect, run in RUNNERS.items():
        found = [
            row[table.num_columns :]
            for row in sorted(run(to_sql(rules, dialect), table), key=lambda row: row[0])
        ]
        named = [dict(zip(names, (row[0], *row[3:]), strict=True)) for row in found]
        assert named == [close(each) for each in results], (dialect, print_rules(rules))


@pytest.mark.parametrize("text", arithmetic.ZONED_AMOUNTS)
@settings(max_examples=10)
@given(st.lists(st.tuples(arithmetic.zoned_moments, arithmetic.zoned_moments), min_size=12, max_size=12))
def test_zoned_dates_are_compared_as_instants(text, pairs):
    def cell(moment):
        days = moment and float(read_date(str(moment.replace(tzinfo=None))))
        return Zoned(days, moment.utcoffset().total_seconds()) if moment and moment.tzinfo else days

    rules, rows = arithmetic.zoned_rules(text), [list(map(cell, pair)) for pair in pairs]
    columns = [
        Column(attribute, np.array(cells, float), np.array([getattr(x, "zone", math.nan) for x in cells]))
        for attribute, cells in zip(rules.attributes, zip(*rows, strict=True), strict=True)
    ]
    expected = [float(arithmetic.ZONED_AMOUNTS[text](a, b)) if a and b else math.nan for a, b in pairs]
    engine = Engine(rules)
    np.testing.assert_equal(engine.infer(Table(tuple(columns), len(rows))).amounts, expected)
    np.testing.assert_equal([engine.decide_case(row)[0].amount for row in rows], expected)


def value_of(formula, **row):
    rules = parse_rules(f"{arithmetic.HEAD}let v = {formula}")
    return compile_values(rules, [rules.lets[0].formula])(table_of_rows(rules.attributes, [row])).item()


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("1 + 2 * 3 - 4 / 8", 6.5),
        ("-2 ^ 2", -4),
        ("(-2) ^ 2", 4),
        ("2 ^ 3 ^ 2", 512),
        ("2 ^ -1", 0.5),
        ("8 -2*3+1", 3),
        ("10 - (4 - 3)", 9),
        ("0.1 + 0.2", 0.3),
        ("64 / 1.6 ^ 2", 25),
        ("(1000.01 - 1000) * 3", 0.03),
        ("5000000.1 - 5000000", 0.1),
        ("0.1 + 0.2 - 0.3", 0),
        ("round(2.675, 2)", 2.68),
        ("round(-2.5)", -3),
        ("round(1250, -2)", 1300),
        ("floor(0.3 / 0.1)", 3),
        ("ceil(-1.5)", -1),
        ("years from 2000-02-29 to 2018-02-28", 17),
        ("years from 2000-02-29 to 2018-03-01", 18),
        ("years from 2018-03-01 to 2000-03-02", -17),
        ('days from "2024-03-01 18:00" to "2024-03-03 09:00"', 1),
        ("weekday of 2024-03-03", 7),
        *(
            (each, math.nan)
            for each in ("1 / 0", "1 / (1 / 0)", "ln(0)", "sqrt(-1)", "exp(1000)", "(-8) ^ 0.5")
        ),
        *((each, math.nan) for each in ("a + 1", "max(a, 1)", "a ^ 0", "0 * a", "1e308 * 10")),
    ],
)
def test_values_worked_by_hand(formula, expected):
    np.testing.assert_equal(value_of(formula), float(expected))


def test_the_calendar_is_right_in_every_year():
    rules = parse_rules("attribute d: date\nlet v = year of d * 10000 + month of d * 100 + day of d")
    days = np.r_[FIRST_DAY:LAST_DAY:97, LAST_DAY, read_date("1899-12-01") : read_date("2001-03-05")]
    table = Table((make_column("d", days.tolist(), "date"),), len(days))
    written = np.datetime_as_string(days.astype(int).astype("datetime64[D]"))
    assert compile_values(rules, [rules.lets[0].formula])(table)[0].tolist() == [
        int(x.replace("-", "")) for x in written
    ]


CARD = """
target t: good, bad
attribute records: yes, no
decide by score
  odds of good are 50 at 600 points and double every 20 points
  always good +560
  if records = no then good +60
  choose good if points >= 600
otherwise bad
"""


def test_an_odds_line_maps_points_to_chances():
    rules = parse_rules(CARD)
    found = Engine(rules).infer(
        table_of_rows(rules.attributes, [{"records": "no"}, {"records": "yes"}]), scores=True
    )
    assert (found.classes.tolist(), found.points.tolist()) == ([0, 1], [620, 560])
    assert found.scores[:, 0].tolist() == pytest.approx([100 / 101, 12.5 / 13.5])
    assert parse_rules(print_rules(rules)) == rules


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ("if a-b > 1 then x", "write `a - b`"),
        ("let v = a-1", "write `a - 1`"),
        ("let v = ship + 1", "`ship` is text"),
        ("let v = seen - born", "days from A to B"),
        ("let v = years from a to b", "needs a date"),
        ("let v = LOG(a)", "ln(x)"),
        ("let v = today()", "as an attribute"),
        ("let v = round(a, b)", "whole number"),
        ("let v = a > 1", "`define`"),
        ("let v = w\nlet w = v + 1", "`v` uses `w` uses `v`"),
        ("let v = " + "(" * 5_000 + "a" + ")" * 5_000, "limited to 50 levels"),
        ("let v = " + "a + " * 5_000 + "a", "1,000 names"),
        ("let v = " + "a ^ " * 900 + "a", "limited to 50 levels"),
        ("if a + 1 then x", "needs a test"),
        ("if 1 < a > 0 then x", "same way"),
        ("if born > a then x", "compares a date with a number"),
        ("if ship = n/a then x", '"n/a"'),
        ("if a starts with 1 then x", "needs text"),
        ("target u: number\nif a > 1 then x", "each stage names its own"),
        ("target u: number\ndecide u by vote", "cannot decide a number"),
        ("target u: number\ndecide u by first\nif t = x then 1\ndecide t by first\nif u > 1 then x", "cycle"),
        ("decide by score\nalways x +1\nchoose x if points >= 1", "no `odds` line"),
        ("example: a = 1 gives t = z", "no class `z`"),
        ("let v = a\nexample: v = 1 gives t = x", "worked out"),
    ],
    ids=lambda each: each[:30],
)
def test_a_mistake_is_named_with_its_fix(lines, said):
    with pytest.raises(RuleError) as caught:
        parse_rules(f"target t: x, y{arithmetic.HEAD}{lines}")
    assert said in str(caught.value) and len(caught.value.problems) == 1


def test_a_soft_test_does_not_stop_for_a_result_that_its_if_does_without():
    rules = parse_rules(
        "target u: number\ntarget t: A, B\nattribute x: number\ndecide u by first\nif x < 0 then 5\n"
        "decide t by score\nif (if x > 0 then 1 else u) > 0 ± 2 then A +1\notherwise B"
    )
    assert [each["t"] for each in engine_results(rules, [{"x": 1.0}, {"x": 0.0}])[0]] == ["A", None]
