import re
from dataclasses import replace
from html.parser import HTMLParser
from itertools import compress

import matplotlib
import numpy as np
import pytest

import kb
from kb.evaluation.labelled import read_rows
from kb.grammar.messages import option
from kb.learners.registry import METHODS
from kb.reduction.reduce import stored_hypergraph
from kb.report.curves import find_charts
from kb.report.diagrams import incidence
from kb.report.drawing import CLASS_COLOURS
from kb.report.effects import find_effects, importances
from kb.report.markup import Drawer
from kb.tables.options import DEFAULTS
from kb.view import ClassName, Code, Grid, Paragraph, Section
from support.commands import FIELD_GUIDE, PENGUINS, run


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.sections, self._section = [], [], {"head": ""}, "head"
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes
        if tag == "section":
            self._section = dict(attributes)["id"]
            self.sections[self._section] = ""
        self.handle_data(" " * (tag in ("td", "th")))

    def handle_data(self, data):
        self.sections[self._section] = re.sub(r"\s+", " ", self.sections[self._section] + data)

    def assert_self_contained(self):
        assert not {"script", "img", "link", "iframe", "object", "image"} & set(self.tags)
        for name, value in self.attributes:
            assert not name.startswith("on") and name != "src"
            assert not name.endswith("href") or value.startswith("#")


def generated(names=("a", "b", "noise", "y"), classes=("down", "up"), rows=80):
    a, b, noise = np.random.default_rng(0).normal(size=(3, rows)).round(2)
    return dict(zip(names, (a, b, noise, np.array(classes)[(2 * a + b > 0).astype(int)]), strict=True))


@pytest.mark.parametrize("method", [name for name, method in METHODS.items() if not method.delegates])
def test_every_method_has_a_page_with_and_without_data(method):
    base = kb.learn(generated(), method=method, validate=False)
    bare, full = Page(kb.report_page(base)), Page(kb.report_page(base, generated()))
    for page in (bare, full):
        page.assert_self_contained()
        assert {"rules", "accuracy", "importance", "text"} <= set(page.sections)
        assert ("reduct" in page.sections) == bool(base.rules.reduct)
    assert "have not been measured" in bare.sections["accuracy"]
    assert "these very rows" in full.sections["accuracy"] and "svg" in full.tags


def test_the_figures_are_those_of_the_evaluation():
    base = kb.load(FIELD_GUIDE)
    evaluation, page = base.evaluate(PENGUINS), Page(kb.report_page(base, PENGUINS))
    assert f"Because: {base.rules.rules[0].because} Adelie 52 100%" in page.sections["rules"]
    for name, row in zip(base.classes, evaluation.confusion.counts, strict=True):
        assert " ".join([name, *(str(count or "·") for count in row[:-1])]) in page.sections["accuracy"]
    assert "bill_length_mm > 43.5 ± 3 long, short" in page.sections["thresholds"]


def test_users_text_stays_text_everywhere(tmp_path):
    odd = [
        "<script>alert(1)</script>",
        r"$\frac{1$ </svg><img src=x>",
        '"><b onclick=x> 温度 {{7*7}}',
        "$y$\x1b",
    ]
    data = generated(odd, classes=("<i>&amp;", "</style>\u202e"))
    base = kb.Store(tmp_path / "kb.db").save(kb.learn(data, method="hypergraph"), "odd", message="<iframe>")
    html = kb.report_page(base, data)
    page = Page(html)
    page.assert_self_contained()
    assert all(name in page.sections["importance"] for name in odd[:2])
    assert page.sections["reduct"].count(r"$\frac{1$") == 2  # In the table, and in the picture.
    assert "<iframe>" in page.sections["history"] and "<i>&amp;" in page.sections["accuracy"]
    assert "\x1b" not in html and "\u202e" not in html


def test_thousands_of_prototypes_come_as_their_busiest_and_a_folded_text():
    base = kb.learn(generated(rows=300), method="hypernetwork", validate=False)
    html = kb.report_page(base)
    assert "20 of 1,500 rules shown" in Page(html).sections["rules"]
    assert "<details>" in html and html.count("similarity to (") == 1520


def test_history_stops_at_the_version_and_shows_its_edit(tmp_path):
    store = kb.Store(tmp_path / "kb.db")
    first = store.save(kb.load(FIELD_GUIDE), "guide", "from the notes")
    second = store.save(first.edited(first.text.replace("206", "210")), message="longer flippers")
    history = Page(kb.report_page(second)).sections["history"]
    assert all(text in history for text in ("from the notes", "longer flippers", "> 206", "> 210"))
    assert "longer flippers" not in kb.report_page(first)


def test_curves_follow_soft_thresholds_terms_and_dates():
    base = kb.parse(
        "target y: up, down\nattribute a: number\nattribute day: date\nterm a is big: 0 -> 0, 4 -> 1\n"
        "if a > 10 ± 2 and day < 2024-03-01 then up\nif a is big then down\n"
    )
    chart, dated = find_charts(base, base.rules.rules, ["a", "day"], None)
    big, soft = chart.curves
    assert np.interp([0, 1, 4], chart.grid, big.degrees) == pytest.approx([0, 0.25, 1])
    assert np.interp([8, 11, 12], chart.grid, soft.degrees) == pytest.approx([0, 0.75, 1])
    assert dated.curves[0].degrees[[0, -1]].tolist() == [1, 0]
    assert re.search(r">2024-0[23]-\d\d</text>", kb.report_page(base))


@pytest.mark.parametrize(
    ("test", "places", "degrees"),
    [
        ("1 <= a < 2", [0.9, 1, 1.5, 2], [0, 1, 1, 0]),
        ("2 > a > 1.999", [1.999, 1.9995, 2], [0, 1, 0]),
        ("a between 1 and 2", [0.9, 1, 2, 2.1], [0, 1, 1, 0]),
        ("1 <= twice < 2", [0.9, 1, 2], [0, 1, 0]),
        ("1 <= a / b < 2", [0.9, 1, 2], [0, 1, 0]),
        ("a / b > 1 fully at 2", [1, 1.5, 2], [0, 0.5, 1]),
        ("1970-01-11 <= day < 1970-01-21", [9, 10, 19, 20], [0, 1, 1, 0]),
    ],
)
def test_ranges_and_arithmetic_are_among_the_thresholds(test, places, degrees):
    base = kb.parse(
        "target y: up, down\nattribute a: number\nattribute b: number\nattribute day: date\n"
        f"let twice = 2 * a\nif {test} then up\n"
    )
    (chart,) = find_charts(base, base.rules.rules, ["a", "day"], None)
    assert np.interp(places, chart.grid, chart.curves[0].degrees) == pytest.approx(degrees, abs=1e-6)
    page = Page(kb.report_page(base, generated() | {"day": ["1970-01-15"] * 80}))
    assert f"{test} r1" in page.sections["thresholds"]


def test_of_a_range_with_a_moving_end_the_fixed_one_is_drawn():
    base = kb.parse("target y: up, down\nattribute a: number\nattribute b: number\nif 1 <= a < b then up\n")
    assert "a >= 1 r1" in Page(kb.report_page(base)).sections["thresholds"]


@pytest.mark.parametrize(
    ("second", "claim"),
    [
        ("a <= 1", "No two rules overlap"),
        ("a > 2", "Some of these rules overlap"),
        ("exp(a) < 0.5", "could not prove"),
    ],
)
def test_the_page_claims_only_what_the_checks_proved(second, claim):
    text = (
        f"target y: up, down\nattribute a: number\ndecide by first\nif a > 1 then up\nif {second} then down\n"
    )
    rules = kb.parse(text).rules
    stored = kb.KnowledgeBase(rules.revised(stages=(replace(rules.stages[0], policy="unique"),)), "old", 1)
    shown = Page(kb.report_page(stored)).sections["rules"]
    assert claim in shown and ("No two rules overlap" in shown) == (second == "a <= 1")


@pytest.mark.parametrize(
    "values",
    [[None, None], [3.0, 3.0], [1e-9, 2e-9], [-1e300, 1e300], [1e15, 1e15 + 1], [0.0, np.inf]],
    ids=repr,
)
def test_any_column_can_be_drawn(values):
    base = kb.parse("target y: up, down\nattribute a: number\nif a > 3 ± 1 then up\n")
    assert "svg" in Page(kb.report_page(base, {"a": values * 5, "y": ["up", "other"] * 5})).tags


def test_importance_is_what_shuffling_changes():
    base = kb.parse(
        "target y: up, down\nattribute a: number\nattribute noise: number\n"
        "if a > 0 and noise < 99 then up\notherwise down\n"
    )
    a, noise = importances(base, {}, read_rows(base.rules, generated(), DEFAULTS))
    assert (a.attribute, a.measure, noise.weight, noise.changed) == ("a", "accuracy", 0, 0)
    assert a.changed == pytest.approx(0.5, abs=0.03) and a.weight > 0.25


@pytest.mark.parametrize(("cost", "measure"), [("", "log_loss"), ("cost of missing up: 9", "cost")])
def test_importance_sees_chances_that_change_no_decision(cost, measure):
    base = kb.parse(
        f"target y: up, down\nattribute a: number\n{cost}\n"
        "decide by score\nif a > 0 then up +1.9\nalways down +3"
    )
    (a,) = importances(base, {}, read_rows(base.rules, generated(), DEFAULTS))
    assert a.measure == measure and a.weight > 0.1 and (a.changed > 0) == bool(cost)


LOAN = """target y: down, up
attribute a: number; usually 0, 4
attribute job: fixed 75%, casual 25%; required
decide by score
  if a > 0 fully at 4 then up +2
  if job = casual then up +1
  always down +1
"""


def test_an_effect_is_the_mean_chance_and_shows_where_a_blank_falls():
    def chance(lead):
        return 0.75 / (1 + np.exp(-lead)) + 0.25 / (1 + np.exp(-lead - 1))

    a, job = find_effects(kb.parse(LOAN), ["a", "job"], None)
    assert np.interp([0, 4], a.grid, a.shares[:, 1]) == pytest.approx([chance(-1), chance(1)])
    assert a.blank[1] == pytest.approx(chance(0))
    assert (job.categories, job.shares[0, 1], job.blank) == (("fixed", "casual"), pytest.approx(0.5), None)
    page = Page(kb.report_page(kb.parse(LOAN + "cost of missing up: 4")))
    assert (
        f"A blank: {chance(0):.1%}" in page.sections["effects"] and "is refused" in page.sections["effects"]
    )
    assert "fully at marks a ramp" in page.sections["rules"] and "passes 20.0%" in page.sections["rules"]
    assert "fixed 75%, casual 25%" in page.sections["declarations"]


def test_weights_count_in_the_effects_and_refused_rows_do_not():
    data = {"a": [0, 0, 0], "job": ["fixed", "casual", None], "y": ["up", "down", "up"], "w": [1e9, 1, 1e9]}
    page = Page(kb.report_page(kb.parse(LOAN), data, weight="w"))
    assert f"Between {np.e / (1 + np.e):.1%} and" in page.sections["effects"]
    assert "In row 3, `job` is required" in page.sections["accuracy"]


def test_curves_come_only_from_rows_not_learned_from():
    data = generated(rows=200)
    data["y"][::9] = "up"
    validated, bare = kb.learn(data), kb.learn(data, validate=False)
    page = Page(kb.report_page(validated, data))
    assert page.sections["accuracy"].count("(calibration)") == 1
    assert f"AUC {validated.record.validation.curves[0].auc:.3f}, KS" in page.sections["accuracy"]
    assert re.search(r" a .* 5 of 5", page.sections["importance"])
    assert "ROC" not in Page(kb.report_page(bare, data)).sections["accuracy"]
    assert "ROC" in Page(kb.report_page(bare, generated())).sections["accuracy"]


@pytest.mark.parametrize("method", ["hypernetwork", "hypernetwork-compact", "neighborhood", "afs"])
def test_training_rows_are_left_out_unless_asked(method, tmp_path):
    data, store = generated(rows=40), kb.Store(tmp_path / "kb.db")
    data |= {name: (data[name] + 0.000137).round(6) for name in ("a", "b", "noise")}
    first = store.save(kb.learn(data, method=method, validate=False), "rows")
    base = store.save(first.edited(re.sub(r"then (up|down)", "then up", first.text)))
    ends = {str(end) for each in base.ranges.values() for end in each}
    cells = {str(cell) for name in ("a", "b", "noise") for cell in data[name].tolist()} - ends

    def numbers(html):
        return set(re.findall(r"-?\d+\.\d+", " ".join(Page(html).sections.values())))

    html = kb.report_page(base, data)
    assert (
        not cells & numbers(html) and not re.search(r" to \(\w+ = -?\d", html) and "--training-rows" in html
    )
    asked = kb.report_page(base, data, training_rows=True)
    assert base.text.splitlines()[-2].split()[-1] in asked and "--training-rows" not in asked
    assert method.endswith("compact") or cells & numbers(asked)


def test_times_are_drawn_by_the_clock():
    base = kb.parse(
        "target y: up, down\nattribute t: time\nattribute d: date\ndecide by score\n"
        'if t > "09:00" fully at "15:00" and d > "2025-03-01 14:30" then up +1\n'
    )
    clocks = [f"{hour:02}:10" for hour in range(4, 20)]
    data = {"t": clocks, "d": [f"2025-03-01 {each}" for each in clocks], "y": ["up", "down"] * 8}
    page = Page(kb.report_page(base, data))
    for section in ("effects", "thresholds"):
        assert " 12:00 " in page.sections[section] and "2025-03-01 12:00" in page.sections[section]


def test_the_drawn_edges_are_the_hypergraphs_with_the_reduct_on_top():
    base = kb.learn(PENGUINS, "species", "hypergraph", validate=False)
    graph = stored_hypergraph(base, PENGUINS)
    drawn = incidence(graph)
    vertices = [(*name.split(" at "), None)[:2] for name in drawn.names]
    assert set(vertices[: drawn.chosen]) == set(base.rules.reduct.attributes)
    edges = {frozenset(graph[node]) & set(vertices) for node in graph if graph.nodes[node]["kind"] == "edge"}
    assert {frozenset(compress(vertices, column)) for column in drawn.members.T} == edges


def test_the_hypergraph_is_drawn_from_piped_data_too(tmp_path):
    rules = tmp_path / "reduct.rules"
    rules.write_text(kb.learn(PENGUINS, "species", "hypergraph", validate=False).text, encoding="utf-8")
    piped = Page(run("report --data -", rules, input=PENGUINS.read_bytes()).stdout).sections["reduct"]
    assert "Each upright line is an edge" in piped
    assert piped == Page(kb.report_page(rules, PENGUINS)).sections["reduct"]


@pytest.mark.parametrize("text", ["attribute a: number\n", "target y: up, down\notherwise up\n"])
def test_a_file_without_rules_has_a_page(text):
    assert "0rules" in Page(kb.report_page(kb.parse(text))).sections["head"]


def test_many_classes_get_their_commonest_mistakes_for_a_matrix():
    names = [f"c{index}" for index in range(40)]
    base = kb.parse(f"target y: {', '.join(names)}\notherwise c0\n")
    assert (
        "c7 c0 3"
        in Page(kb.report_page(base, {"x": range(42), "y": [*names, "c7", "c7"]})).sections["accuracy"]
    )


def test_the_users_matplotlib_settings_are_neither_used_nor_changed():
    base = kb.load(FIELD_GUIDE)
    plain = kb.report_page(base)
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        assert kb.report_page(base) == plain
        assert matplotlib.rcParams["font.size"] == 30


def test_the_command_writes_a_file_or_a_pipe_and_spares_its_inputs(tmp_path):
    run("report", FIELD_GUIDE, "--data", PENGUINS, "-o", tmp_path / "page.html")
    html = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "penguins.csv" in html and str(PENGUINS.parent) not in html
    assert "the given table" in run("report --data -", FIELD_GUIDE, input=PENGUINS.read_bytes()).stdout
    rules = tmp_path / "guide.rules"
    rules.write_bytes(FIELD_GUIDE.read_bytes())
    assert "is an input" in run("report -o", rules, rules, code=1).stderr


def test_any_part_is_drawn_on_its_own():
    grid = Grid(["<a>", "share", "mean"], [[ClassName("<b>"), "12.5%", 1234.5], [Code("<i>"), None, 0.12345]])
    html = Drawer(["<b>"]).draw(Section([Paragraph(["<img>", option("data")]), grid], "<script>"))
    page = Page(html)
    page.assert_self_contained()
    assert page.sections["head"].strip() == "<script><img>--data <a> share mean <b> 12.5% 1,234.50 <i> 0.1235"
    assert html.count('<td class="figure"') == 4 and CLASS_COLOURS[0] in html
