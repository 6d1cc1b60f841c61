from pathlib import Path

import pytest

from kb.grammar import conditions as c
from kb.grammar import model as m
from kb.grammar.parser import parse_rules, read_rules
from kb.grammar.printer import print_rules, quote

EVERYTHING = (Path(__file__).parent / "files" / "everything.rules").read_text(encoding="utf-8")
HEAD = "target y: A, B, 10-19, at, nearest\nattribute x: number\nattribute d: date\nattribute t: text\n"
X, T = c.Compare("x", ">", 1.0), c.Compare("t", "=", "a")


def condition(text, head=HEAD):
    return parse_rules(f"{head}if {text} then A").rules[0].condition


def test_the_printed_form_is_a_fixed_point():
    assert print_rules(parse_rules(EVERYTHING)) == EVERYTHING


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x > 1 or not t = a and x > 1", c.Or((X, c.And((c.Not(T), X))))),
        ("(x > 1 or t = a) and x > 1", c.And((c.Or((X, T)), X))),
        ("x between 1 and 2 ± 1 and t = a", c.And((c.Between("x", 1.0, 2.0, 0.0, 1.0), T))),
        ("x>-3+-.5", c.Compare("x", ">", -3.0, 0.5)),
        ("x <= 1E+3", c.Compare("x", "<=", 1000.0)),
        ("x is known", c.IsMissing("x", negated=True)),
        ("x in (1,2,3)", c.In("x", (1.0, 2.0, 3.0))),
        ("t not in (CA, OR, in, 1.0)", c.In("t", ("CA", "OR", "in", "1.0"), negated=True)),
        (r't = "a\"#(\u00e9"', c.Compare("t", "=", 'a"#(é')),
        ("d >= 1970-01-11 ± 2", c.Compare("d", ">=", 10.0, 2.0)),
        ('d < "1970-01-02 06:00"', c.Compare("d", "<", 1.25)),
        ("at least 1 of (x > 1,\n  # why\n  t = a\n)", c.AtLeast(1, (X, T))),
    ],
)
def test_conditions(text, expected):
    assert condition(text) == expected


@pytest.mark.parametrize(
    "name", ["distance", "rank", "target", "at", "in", "is", "if", "to", "keep", "आयु", "10-19"]
)
def test_keywords_and_any_script_are_bare_names(name):
    assert quote(name) == name
    assert condition(f"{name} > 1", f"{HEAD}attribute {name}: number\n") == c.Compare(name, ">", 1.0)


def test_keywords_are_classes_and_labels_too():
    rules = parse_rules(f"{HEAD}target: if x > 1 then at\nkeep keep: always 10-19\notherwise nearest")
    assert [(rule.label, rule.conclusion, rule.keep) for rule in rules.rules] == [
        ("target", "at", False),
        ("keep", "10-19", True),
    ]
    assert rules.otherwise == m.Otherwise("nearest")


@pytest.mark.parametrize("label", ["decide\u0301", "scale\u0301", "let\u0301-2"])
def test_a_label_may_be_a_keyword_with_a_combining_accent(label):
    rules = parse_rules(f"{HEAD}{label}: if x > 1 then A")
    assert [rule.label for rule in rules.rules] == [label]


def test_rules_without_labels_get_free_ones():
    rules = parse_rules(f"{HEAD}if x > 1 then A\nr1: if x > 2 then A\nalways B")
    assert [rule.label for rule in rules.rules] == ["r2", "r1", "r3"]
    assert [stage.policy for stage in rules.stages] == ["first"]


def test_declarations_may_come_in_any_order():
    text = "if outer then A\ndefine outer = inner\ndefine inner = x > 1\n" + HEAD
    assert parse_rules(text).condition_count == 1


def test_empty_text_and_declarations_alone_are_valid():
    assert parse_rules("") == m.RuleSet()
    assert parse_rules("attribute x: number").attributes == (m.Attribute("x", "number"),)


def test_comments_survive_and_notes_do_not():
    text = f"# top\n\n{HEAD}#> old\n# above\n"
    text += "if x > 1 # one\n# two\nand t = a # three\nthen A #> 3 rows # mine\n#last"
    printed = print_rules(parse_rules(text))
    assert printed.startswith("# top\nkb 3\n")
    assert printed.endswith(
        "  # above\n  # one\n  # two\n  # three\n  r1: if x > 1 and t = a then A  # mine\n\n#last\n"
    )
    assert "#>" not in printed
    assert print_rules(parse_rules(printed)) == printed


def test_notes_line_up_and_leave_comments_whole():
    rules = parse_rules(f"{HEAD}if x > 1 then A\nif x > 100 then B\nalways B # see #> below")
    printed = print_rules(rules, {"r1": "one", "r2": "two\nalways A # x", "r3": "three"})
    assert (
        len({line.index("#> ") for line in printed.splitlines() if "see" not in line and "#>" in line}) == 1
    )
    assert print_rules(parse_rules(printed)) == print_rules(rules)


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", "  \n\n").replace("  ", "\t").replace(" then ", "\u00a0then\u3000"),
        lambda text: text.replace("if ", "IF ").replace("and ", "And ").replace("decide by s", "DECIDE BY S"),
        lambda text: text.replace('"bill length"', "“bill length”").replace('"<=50K"', "„<=50K“"),
        lambda text: (
            text.replace(">= ", "≥ ").replace("<= ", "≤ ").replace("c = ", "c == ").replace("->", "→")
        ),
        lambda text: text.replace("±", "+/-").replace("B -1", "B −1"),
        lambda text: (
            text.replace(" < ", "＜").replace(" = ", "＝").translate(str.maketrans(",:()#?", "，：（）＃？"))
        ),
    ],
)
def test_text_as_people_type_it(retype):
    assert retype(EVERYTHING) != EVERYTHING
    assert parse_rules(retype(EVERYTHING)) == parse_rules(EVERYTHING)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_editors_save_them(tmp_path, encoding):
    path = tmp_path / "a.rules"
    path.write_text(EVERYTHING, encoding, newline="\r\n")
    assert print_rules(read_rules(path)) == EVERYTHING
