"""DMN models import with FEEL's meaning, and exports decide as kb does."""

from datetime import date
from itertools import product
from xml.sax.saxutils import escape

import pytest
from hypothesis import given, reject, settings

import kb
from kb.base import KnowledgeBase
from kb.exchange.dmn import draft, reading
from kb.exchange.errors import NotExportable
from support import arithmetic
from support.commands import EXAMPLES, run
from support.exports import as_cases
from support.manual import blocks, printed_by

LATEST = "https://www.omg.org/spec/DMN/20230324/MODEL/"
TYPES = {"x": "number", "y": "number", "s": "string", "p": "boolean", "q": "boolean", "d": "date"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def tagged(tag, text, attributes=""):
    return f"<{tag} {attributes}><text>{escape(text)}</text></{tag}>"


def literal(text):
    return tagged("literalExpression", text)


def decision(name, logic, *required):
    links = (
        f'<informationRequirement><requiredDecision href="#{each}"/></informationRequirement>'
        for each in required
    )
    return f'<decision id="{name}" name="{name}">{"".join(links)}{logic}</decision>'


def table(policy, inputs, *rows, outputs="<output/>"):
    """A row is its tests and its results, with `|` between two cells and `=>` before the results."""
    hit_policy, _, aggregation = policy.partition("+")
    heads = (each if "<" in each else tagged("inputExpression", each) for each in inputs)
    body = "".join(f"<input>{each}</input>" for each in heads) + outputs
    for tests, results in (row.split("=>") for row in rows):
        cells = [tagged("inputEntry", each) for each in tests.split("|")]
        body += (
            f"<rule>{''.join(cells + [tagged('outputEntry', each) for each in results.split('|')])}</rule>"
        )
    return f'<decisionTable hitPolicy="{hit_policy}" aggregation="{aggregation}">{body}</decisionTable>'


def function(name, parameters, logic):
    logic = "".join(f'<formalParameter name="{each}"/>' for each in parameters) + logic
    logic = f"<encapsulatedLogic>{logic}</encapsulatedLogic>"
    return f'<businessKnowledgeModel name="{name}">{logic}</businessKnowledgeModel>'


def loaded(text):
    with open("model.dmn", "w", encoding="utf-8") as file:
        file.write(text)
    return kb.load("model.dmn")


def model(*elements, types=TYPES, namespace=LATEST):
    inputs = (
        f'<inputData name="{name}"><variable name="{name}" typeRef="{types[name]}"/></inputData>'
        for name in types
    )
    return loaded(f'<definitions xmlns="{namespace}">{"".join((*inputs, *elements))}</definitions>')


def decided(base, **case):
    return base.decide(dict.fromkeys(each.name for each in base.rules.attributes) | case).decision


@pytest.mark.parametrize(
    ("text", "case", "expected"),
    [
        ("-x ** 2", {"x": 2}, 4),
        ("2 ** x ** 2", {"x": 3}, 64),
        ("x - (y - 1) / -2", {"x": 1, "y": 5}, 3),
        ("x + null", {"x": 1}, None),
        ("1 / x", {"x": 0}, None),
        ('s != "a"', {}, True),
        ('s = "a"', {}, False),
        ("x = y", {}, True),
        ("x / y = null", {"x": 1, "y": 0}, True),
        ("x > 1", {}, None),
        ("p and q", {"q": False}, False),
        ("p or q", {"q": False}, None),
        ("not(p)", {"p": False}, True),
        ("(x < null) = (x > 1)", {}, True),
        ("(x > 1) = p", {"x": 0, "p": False}, True),
        ('if x > 1 then "big" else "small"', {}, "small"),
        ("10 * (if x / y > 1 then 1 else 2)", {"x": 1, "y": 0}, 20),
        ('if x > 5 then null else if x > 1 then "a" else "b"', {"x": 6}, None),
        ('if x > 5 then null else if x > 1 then "a" else "b"', {}, "b"),
        ("x between 1 and y", {"x": 2, "y": 2}, True),
        ("x in (< 0, ]1..2[, 7)", {"x": 2}, False),
        ("decimal(x, 1) + decimal(y, 1)", {"x": 0.25, "y": -0.35}, -0.2),
        ("round half up(x, 1)", {"x": -0.25}, -0.3),
        ("modulo(x, 3) + mean([x, y]) // a remark", {"x": -1, "y": 3}, 3),
        ("{a: x + 1, b: a * a}.b", {"x": 2}, 9),
        ('(d + duration("P1M")).day', {"d": "2024-01-31"}, 29),
        ('(d - @"2024-01-01").days', {"d": "2024-01-31"}, 30),
        ('years and months duration(date("2000-03-02"), d).months', {"d": "2024-03-01"}, 11),
        (r'if starts with(s, "1") then "a\"\u00e9" else "b"', {"s": "12"}, 'a"é'),
    ],
)
def test_an_expression_has_its_meaning_in_feel(text, case, expected):
    assert decided(model(decision("out", literal(text))), **case) == expected


@pytest.mark.parametrize(
    ("column", "cell", "values", "passing"),
    [
        ("x", "[1..3)", [0, 1, 2, 3, None], [1, 2]),
        ("x", "< 1, 3, null", [0, 1, 3, None], [0, 3, None]),
        ("x", "not(< 2)", [1, 2, None], [2]),
        ("x", "not(1, 2)", [1, 3, None], [3, None]),
        ("x", "? * ? > 3", [-2, 1, None], [-2]),
        ("p", "not(true)", [True, False, None], [False, None]),
        ("x", "cellInput > 1", [1, 2], [2]),
        ("x + 1", "2", [1, 2, None], [1]),
        ("s", 'not("a", null)', ["a", "b", None], ["b"]),
        ("s", '"-", "a | b"', ["-", "a | b", "a"], ["-", "a | b"]),
        ("s", '["007".."010"]', ["006", "008", "011"], ["008"]),
        ("d", '> date("2024-03-01")', ["2024-03-01", "2024-03-02"], ["2024-03-02"]),
    ],
)
def test_a_cell_passes_what_it_does_in_feel(column, cell, values, passing):
    logic = table("FIRST", [column], "TEST => true", "- => false").replace("TEST", escape(cell))
    base = model(decision("out", logic))
    assert [each for each in values if decided(base, **{column[0]: each})] == passing


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("FIRST", [None, 5, 5]),
        ("PRIORITY", [None, 5, 9]),
        ("RULE ORDER", [None, "5", "5; 9; 2; 5"]),
        ("COLLECT", [None, "5", "5; 9; 2; 5"]),
        ("OUTPUT ORDER", [None, "5", "9; 5; 5; 2"]),
        ("COLLECT+SUM", [None, 5, 21]),
        ("COLLECT+MIN", [None, 5, 2]),
        ("COLLECT+MAX", [None, 5, 9]),
        ("COLLECT+COUNT", [0, 1, 4]),
    ],
)
def test_each_hit_policy(policy, expected):
    rows, values = ("> 0 => 5", "> 1 => 9", "> 2 => 2", "> 3 => 5"), tagged("outputValues", "9, 5, 2")
    base = model(decision("out", table(policy, ["x"], *rows, outputs=f"<output>{values}</output>")))
    for each in (base, loaded(base.export("dmn"))):
        assert [decided(each, x=x) for x in (0, 1, 4)] == expected


def test_several_outputs_with_defaults_and_empty_cells():
    outputs = f'<output name="zone">{tagged("defaultOutputEntry", "0")}</output><output name="fee"/>'
    base = model(decision("Rate", table("UNIQUE", ["x"], "1 => 7 | x * 2", "2 => | 3", outputs=outputs)))
    results = [base.decide({"x": x}).results for x in (1, 2, 3)]
    assert [(each["Rate.zone"], each["Rate.fee"]) for each in results] == [(7, 2), (None, 3), (0, None)]


def test_a_table_stays_a_table():
    outputs = '<output name="zone"/><output name="fee"/>'
    rows = '[1..2] | "a", "b" => "near" | 4', '> 2 | - => "far" | 9.5'
    assert model(decision("Rate", table("UNIQUE", ["x", "s"], *rows, outputs=outputs))).text.endswith(
        "decide Rate.zone, Rate.fee by unique\n"
        "  | x               | s    | Rate.zone | Rate.fee |\n"
        "  | between 1 and 2 | a, b | near      | 4        |\n"
        "  | > 2             | -    | far       | 9.5      |\n"
    )


def test_a_decision_that_gives_null_stops_no_other():
    band = decision("band", table("UNIQUE", ["x"], '> 1 => "high"'))
    base = model(decision("out", table("FIRST", ["band"], '"high" => 1', "- => 2"), "band"), band)
    assert base.rules.target.name == "band"
    assert base.decide({"x": 0}).results == {"out": 2, "band": None}


def test_structures_functions_and_contexts():
    loan = f"""<itemDefinition name="tLoan">
        <itemComponent name="Amount in €"><typeRef>number</typeRef>
            {tagged("allowedValues", "[1..900]")}</itemComponent>
        <itemComponent name="kind"><typeRef>tKind</typeRef></itemComponent></itemDefinition>
        <itemDefinition name="tKind"><typeRef>string</typeRef>
            {tagged("allowedValues", '"car", "home"')}</itemDefinition>"""
    rate = function("Rate table", ["of"], table("UNIQUE", ["of"], '"car" => 0.1', '"home", "boat" => 0.02'))
    call = f'{literal("Rate table")}<binding><parameter name="of"/>{literal("The loan.kind")}</binding>'
    context = f"""<context>
        <contextEntry><variable name="yearly-rate"/><invocation>{call}</invocation></contextEntry>
        <contextEntry>{literal("times(b: yearly-rate, a: The loan.Amount in €)")}</contextEntry></context>"""
    times = function("times", "ab", literal("a * b"))
    base = model(loan, rate, times, decision("cost", context), types={"The loan": "tLoan"})
    assert base.decide({"The loan.Amount in €": 500, "The loan.kind": "car"}).decision == 50
    assert [each.target.name for each in base.rules.deciders if not each.target.internal] == ["cost"]
    for amount, kind in [(901, "car"), (5, "boat")]:
        with pytest.raises(kb.KbError, match="refused"):
            base.decide({"The loan.Amount in €": amount, "The loan.kind": kind})


def test_the_input_values_of_one_table_do_not_bind_another():
    column = tagged("inputExpression", "x") + tagged("inputValues", "[0..9]")
    base = model(
        decision("a", table("FIRST", [column], "> 1 => 1")), decision("b", table("FIRST", ["x"], "> 1 => 2"))
    )
    assert [base.decide({"x": x}).results for x in (5, 10)] == [{"a": 1, "b": 2}, {"a": None, "b": 2}]


@pytest.mark.parametrize("namespace", ["http://www.omg.org/spec/DMN/20151101/dmn.xsd", LATEST])
def test_camunda_declares_no_inputs_and_names_results_by_their_outputs(namespace):
    guests = tagged("inputExpression", "party.guests", 'typeRef="integer"')
    dish = table("UNIQUE", [guests], '< 5 => "steak"', '>= 5 => "stew"', outputs='<output name="meal"/>')
    drink = table("FIRST", ["meal", "kids"], '"stew" | true => "juice"', ' | => "wine"')
    drink = drink.replace("<rule>", "<rule><description>for all ages</description>", 1)
    base = model(decision("Dish", dish), decision("Drink", drink, "Dish"), types={}, namespace=namespace)
    assert base.decide({"party.guests": 6, "kids": True}).results == {"Dish": "stew", "Drink": "juice"}
    assert base.rules.rules[0].because == "for all ages"
    assert [each.code for each in base.notes] == ["dmn-undeclared"]


@pytest.mark.parametrize(
    ("logic", "reason"),
    [
        (literal('"Hi " + s'), "it joins strings"),
        (literal("s"), "it passes on the text of `s`"),
        (literal("for i in 1..3 return i"), "no loops"),
        (literal("today()"), "no function like `today\\(\\)`"),
        (literal('s < "b"'), "capitals before small letters"),
        (literal('x = "1"'), "cannot compare a number with a string"),
        (literal('d > @"2024-01-01T10:00:00Z"'), "without a zone"),
        (literal("x = 9007199254740993"), "more digits"),
        (literal("again(1)"), "a function calls itself"),
        (literal("-" * 5000 + "x"), "nested too deeply"),
        (literal("x").replace(" ", ' expressionLanguage="juel" ').replace(">x", ">x + 1"), "only FEEL"),
        (table("FIRST", ["x"], "1 => 1", '2 => "a"'), "sometimes a number and sometimes a string"),
        (table("FIRST", ["x"], "1 => 1", "1 | 2 => 2"), "in rule 2, its cells do not match"),
        (table("COLLECT+MIN", ["x"], "1 => y"), "only among fixed numbers"),
        (table("FIRST", ["x"], '1 => ""'), "an empty text"),
        (table("FIRST", ["x"], *(f'{n} => "c{n}"' for n in range(1001))), "1,001 values"),
        ("<list/>", "no lists"),
        ("", "no table or expression"),
    ],
    ids=lambda text: text[:30],
)
def test_what_kb_cannot_say_is_refused_by_name(logic, reason):
    with pytest.raises(kb.RuleError, match=f"decision `Odd one`: .*{reason}"):
        model(
            decision("fine", literal("x")),
            decision("Odd one", logic),
            function("again", "n", literal("again(n)")),
        )


def test_functions_cannot_multiply_without_end(monkeypatch):
    monkeypatch.setattr(draft, "MAX_EXPANSIONS", 100)
    chain = (function(f"f{n}", "a", literal(f"f{n + 1}(a) + f{n + 1}(a)")) for n in range(30))
    with pytest.raises(kb.RuleError, match="limit of 100 calls"):
        model(*chain, function("f30", "a", literal("a")), decision("out", literal("f0(x)")))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (f'<!DOCTYPE a [<!ENTITY b "c">]><definitions xmlns="{LATEST}">&b;</definitions>', "has a DOCTYPE"),
        ("<definitions>", "not XML that kb can read: .*line 1"),
        ('<?xml version="1.0" encoding="none"?><a/>', "not XML that kb can read"),
        ("<definitions/>", "not a model of DMN"),
        (f'<definitions xmlns="{LATEST}"/>', "it has no decision"),
        (f'<definitions xmlns="{LATEST}"><import name="rates"/></definitions>', "import `rates`"),
        (
            f'<definitions xmlns="{LATEST}">{decision("a", literal("1"), "a")}</definitions>',
            "requires itself",
        ),
        (" " * 1001, "larger than"),
    ],
    ids=lambda text: text[:30],
)
def test_bad_files(text, reason, monkeypatch):
    monkeypatch.setattr(reading, "MAX_BYTES", 1000)
    with pytest.raises(kb.KbError, match=reason):
        loaded(text)


def test_an_overlap_is_placed_in_the_model():
    model(decision("Fee", table("UNIQUE", ["x"], "> 1 => 1", "> 2 => 2")))
    assert "decision `Fee`, rule 2: rule r2 overlaps r1" in run("import model.dmn", code=1).output


RATES = """
target zone: near, far
target fee: number
attribute to.zip: text
attribute kg: whole number; from 0; required
attribute size: S < M < L
decide zone, fee by first
  small: if to.zip in ("10001", "10002") and size < L then near, 4 + 0.5 * kg because "<by van>"
  heavy: if 2 < kg <= 9 and to.zip != "10001" then far, 20
otherwise far, 7
"""


def test_an_export_imports_as_the_same_rules():
    base = kb.parse(RATES.replace("size < L", "size in (S, M)").replace("S < M < L", "S, M, L"))
    back = loaded(base.export("dmn")).rules
    assert back.attributes == base.rules.attributes
    assert [each.target for each in back.deciders] == [each.target for each in base.rules.deciders]
    assert back.rules[0] == base.rules.rules[0]
    assert back.otherwise == base.rules.otherwise


def test_another_engine_runs_an_export():
    import pyDMNrules

    base, engine = kb.parse(RATES), pyDMNrules.DMN()
    assert engine.useXML(base.export("dmn")) == {}
    for values in product(["10001", "10002", "7", None], [2, 3, 9, 10], ["S", "L", None]):
        case = dict(zip(["to.zip", "kg", "size"], values, strict=True))
        status, answer = engine.decide(case)
        assert status == {}
        found = {name: answer["Result"][f"zone_fee.{name}"] for name in ("zone", "fee")}
        assert found == base.decide(case).results


def results(base, case):
    try:
        found = base.decide(case).results
    except kb.KbError:
        return None
    shown = (name for name in found if not base.rules.decider(name).target.internal)
    return {name: str(found[name]) if isinstance(found[name], date) else found[name] for name in shown}


@settings(max_examples=25, deadline=None, derandomize=True)
@given(arithmetic.policies(), arithmetic.rows)
def test_any_export_imports_with_the_same_meaning(rules, rows):
    base = KnowledgeBase(rules, "any", 1)  # Stored rules may overlap.
    try:
        text = base.export("dmn").replace('"UNIQUE"', '"FIRST"')
    except NotExportable:
        reject()
    back = loaded(text)
    for case in as_cases(rules, rows):
        case = {each.name: case[each.name] for each in rules.used_attributes}
        found, wanted = results(back, case), results(base, case)
        if wanted:  # An internal target comes back as a result, if it shares its table with one.
            assert {name: found[name] for name in wanted} == pytest.approx(wanted)
        else:  # An internal decision that nothing uses is not exported, so its inputs refuse no case.
            assert found is None or len(back.rules.used_attributes) < len(case)


@pytest.mark.parametrize(
    "ending",
    [
        "",
        "cost of missing Gentoo: 40",
        "choose Gentoo if chance >= 0.3\nchoose Adelie if chance >= 0.8",
    ],
)
def test_points_with_soft_tests_and_blanks(ending):
    text = (EXAMPLES / "field_guide.rules").read_text(encoding="utf-8")
    base = kb.parse(text.replace("otherwise Adelie", f"{ending}\notherwise Chinstrap"))
    back, names = loaded(base.export("dmn")), [each.name for each in base.rules.attributes]
    rows = list(
        product(["Dream", "Torgersen", None], [39, 43, 50, None], [16, 18, None], [190, 203, 215, None])
    )
    columns = dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))
    assert list(back.predict(columns)) == list(base.predict(columns))


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ("decide by vote\nif x > 1 then a", "no hit policy like `vote`"),
        ("term x is big: 0 -> 0, 1 -> 1\nif x is big then a", "nothing like a `term`"),
        ('attribute "x (mm)": number\nif "x (mm)" > 1 then a', "cannot spell the name `x \\(mm\\)`"),
        ("attribute x.y: number\nif x.y > x then a", "both a value and a structure"),
        ('attribute d: date\nif d > "2024-03-01 14:30" then a', "no time of day"),
        ('if x > 1 then a because "\\u0001"', "XML cannot hold"),
    ],
)
def test_what_dmn_cannot_say_is_refused(lines, reason):
    with pytest.raises(NotExportable, match=reason):
        kb.parse(f"target t: a, b\nattribute x: number\n{lines}").export("dmn")


def test_the_manuals_example(folder):
    (folder / "examples").symlink_to(EXAMPLES)
    assert printed_by("sh", blocks("dmn.md", "sh")[0]) == blocks("dmn.md", "text")[0]
