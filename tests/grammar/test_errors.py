import pickle
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kb.grammar import limits
from kb.grammar.checks import check_rules
from kb.grammar.messages import KbError
from kb.grammar.parser import parse_rules, read_rules
from kb.grammar.printer import print_rules
from kb.grammar.problems import RuleError

EVERYTHING = (Path(__file__).parent / "files" / "everything.rules").read_text(encoding="utf-8")
HEAD = "target y: A, B\nattribute x: number\nattribute island: Biscoe, Dream\nattribute d: date\n"
NEAR = "similarity gaussian: x 1\n"
RANK = "concept x is low: lowest\nreference x:\n(1)\n"


def problems(text):
    with pytest.raises(RuleError) as caught:
        parse_rules(text, "f.rules")
    return caught.value.problems


def test_all_errors_come_at_once_with_line_caret_and_fix():
    with pytest.raises(RuleError) as caught:
        parse_rules(f"{HEAD}if (x > 1 then A\nr2: if iland = Dream\n  and x > old then C\n", "f.rules")
    places = [(each.line, each.column, each.code) for each in caught.value.problems]
    assert places == [
        (5, 4, "syntax"),
        (6, 8, "unknown-attribute"),
        (7, 11, "type"),
        (7, 20, "unknown-class"),
    ]
    assert (
        "f.rules:6:8: error[unknown-attribute]: no attribute `iland`; did you mean `island`?\n"
        "    r2: if iland = Dream\n"
        "           ^\n"
        "  fix: to declare it, add the line `attribute iland: text`\n"
    ) in str(caught.value)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize(
    ("text", "code", "said"),
    [
        ("if x > 3,5 then A", "syntax", "`3.5`"),
        ("if x > 1,000 then A", "syntax", "`1000`"),
        ("if x in (1,5, 2,5) then A", "syntax", "`1.5`"),
        (NEAR + "if similarity to (x = 1,5) > 0.5 then A", "syntax", "`1.5`"),
        ("if x ≥ 3．5 then A", "syntax", "`3.5`"),
        ("if island = <=50K then A", "syntax", '"<=50K"'),
        ("if island = + then A", "syntax", '"+"'),
        ("if island = 'Dream' then A", "syntax", '"Dream"'),
        ('if island = "Dream then A', "syntax", "never closed"),
        ('if island = "C:\\data" then A', "syntax", "backslash"),
        ('if island = "\\ud800" then A', "syntax", "half a character"),
        ("if bill length > 3 then A", "syntax", '"bill length"'),
        ("if x\u200b > 3 then A", "syntax", "U+200B"),
        ("if x > then A", "syntax", "missing before `then`"),
        ("if x > 3 than A", "syntax", "`then`"),
        ("if x > 3 && x < 4 then A", "syntax", "`and`"),
        ("if x > 3 then A else B", "syntax", "otherwise"),
        ("r1 if x > 3 then A", "syntax", "`r1:`"),
        ("otherwise: always A", "syntax", "label"),
        ("attribute z: number, letter", "syntax", '"number"'),
        ("attribute z: a, b < c", "syntax", "mixes"),
        ("attribute z: numeric", "type", "`number`"),
        ("attribute z: a, b, higher is better", "type", "order"),
        ("attribute z: a, a", "duplicate", "twice"),
        ("attribute x: date", "duplicate", "line 2"),
        ("attribute y: number", "duplicate", "line 1"),
        ("target y: A, B", "duplicate", "line 1"),
        ("a: always A\na: always B", "duplicate", "label"),
        ("decide by first as s\ndecide by vote as s", "duplicate", "stage"),
        ("define a = x > 1\ndefine a = x > 2", "duplicate", "definition"),
        (NEAR + "if similarity to (x = 1, x = 2) > 0.5 then A", "duplicate", "twice"),
        ("scale island s: P = (Dream), Q = (Dream)", "duplicate", "twice"),
        ("if age > 3 then A", "unknown-attribute", "`attribute age: number`"),
        ("if y = A then A", "unknown-attribute", "target"),
        ("if island = dream then A", "unknown-category", "did you mean `Dream`"),
        ("if old then A", "unknown-definition", "define old"),
        ("if x is high then A", "unknown-term", "term x is high"),
        ("if island is Dream then A", "unknown-term", "island = Dream"),
        ("if rank(x is high) then A\n" + RANK, "unknown-concept", "concept x is high"),
        ("reduct m: x at coarse", "unknown-scale", "scale x coarse"),
        ("decide by scores\nalways A +1", "unknown-policy", "did you mean `score`"),
        ("otherwise nearest in s", "unknown-stage", "as s"),
        ("define a = b\ndefine b = not a\nif a then A", "cycle", "`a` uses `b` uses `a`"),
        ("if island > Dream then A", "type", "no order"),
        ("attribute o: a < b\nif o > a ± 1 then A", "type", "cannot be soft"),
        ("if x = 1 ± 1 then A", "type", "cannot be soft"),
        ("if x > 1e999 then A", "type", "finite"),
        ("if x > nan then A", "type", "is a number"),
        ("if d > 2024 then A", "type", "2024-03-01"),
        ("if d > 2024-02-30 then A", "type", "real day"),
        ("term island is big: 1 -> 0, 2 -> 1", "type", "category"),
        ("similarity gaussian: x", "type", "needs a sigma"),
        ("distance connection 0.1: island 2", "type", "no range"),
        (NEAR + "if similarity to (x = 1) = 1 then A", "type", "`>=`"),
        ("if x > 1 ± -1 then A", "range", "negative"),
        ("similarity gaussian: x 0", "range", "above 0"),
        ("distance connection -1: x 1", "range", "epsilon"),
        ("always A confidence 90", "range", "`0.9`"),
        ("term x is high: 2 -> 0, 2 -> 1", "range", "rise"),
        ("term x is high: 1 -> 0, 2 -> 2", "range", "between 0 and 1"),
        ("scale x s: cuts 3, 1", "range", "rise"),
        ("if at least 2 of (x > 1) then A", "range", "from 1 to 1"),
        ("if distance to (x = 1) < 1 then A", "undeclared", "distance connection"),
        (NEAR + "if similarity to (island = Dream) > 0.5 then A", "undeclared", "`similarity` line"),
        ("concept x is low: lowest\nif rank(x is low) then A", "rank", "reference x"),
        ("if rank(x > 1) then A\n" + RANK, "rank", "no concept"),
        ("define soft = x > 1 ± 1\nif rank(x is low and soft) then A\n" + RANK, "rank", "soft"),
        ("reference x:", "reference", "no rows"),
        ("reference x:\n(1, 2)", "reference", "2 values"),
        ("always A +1", "policy", "decide by score"),
        ("decide by score\nalways A", "policy", "`A +1`"),
        ("decide by score\nalways A +1 confidence 1", "policy", "not a confidence"),
        ("always at least A", "policy", "bounds"),
        ("decide by bounds around A", "policy", "ordered target"),
        ("decide by nearest\nif x > 1 then A", "no-gap", "exactly one"),
        (
            NEAR + "decide by vote as s\nif similarity to (x = 1) < 0.5 then A\notherwise nearest in s",
            "no-gap",
            "r1",
        ),
        ("decide by vote as s\notherwise nearest in s", "no-gap", "no rule"),
        ("choose A if chance >= 0.3", "order", "score"),
        ("decide by score\nchoose A if chance >= 0.3\nalways A +1", "order", "choose"),
        ("otherwise A\nalways B", "order", "otherwise"),
        ("kb 1", "order", "first"),
        ("(1, 2)", "order", "reference"),
    ],
)
def test_each_mistake_gives_one_error_with_its_fix(text, code, said):
    (problem,) = problems(HEAD + text)
    assert problem.code == code
    assert said in f"{problem.message} {problem.fix}"


def test_a_missing_target_shows_the_line_to_add():
    (problem,) = problems('attribute x: number\nif x > 1 then A\notherwise "b c"')
    assert 'target NAME: A, "b c"' in problem.fix


def test_a_newer_file_gets_only_that_error():
    (problem,) = problems("kb 4\nsomething new")
    assert "written by a newer kb" in problem.message


def test_uses_of_a_broken_declaration_add_no_errors():
    text = (
        f"{HEAD}attribute z: a, a\ndefine q = x >\nterm x is big: 1 -> 0\nif z = a and q and x is big then A"
    )
    assert [problem.line for problem in problems(text)] == [5, 6, 7]


def test_errors_are_safe_and_short_on_a_terminal():
    with pytest.raises(RuleError) as caught:
        parse_rules(f"{HEAD}if {'x' * 100_000} \x1b[2J then A")
    assert "\x1b" not in str(caught.value)
    assert len(str(caught.value)) < 500


def test_unreadable_files(tmp_path):
    path = tmp_path / "a.rules"
    with pytest.raises(KbError, match="cannot read"):
        read_rules(path)
    path.write_bytes(f"{HEAD}if x > 1 ± 1 then A".encode("cp1252"))
    with pytest.raises(RuleError, match=r"(?s):5:10: error\[encoding\].*UTF-8"):
        read_rules(path)


def chain(count, body):
    definitions = (f"define d{index + 1} = {body.format(f'd{index}')}\n" for index in range(count))
    return f"{HEAD}define d0 = x > 1\n{''.join(definitions)}"


@pytest.mark.parametrize(
    "make",
    [
        lambda: f"{HEAD}if {'not ' * 5_000}x > 1 then A",
        lambda: f"{HEAD}if {'(x > 1 and ' * 2_000}x > 1{')' * 2_000} then A",
        lambda: chain(2_000, "{0}") + "if d2000 then A",
        lambda: chain(24, "{0} and {0}") + "if d24 then A",
        lambda: chain(15, "{0} and {0}") + "if d15 then A\n" * 40,
        lambda: "target y: " + ", ".join(map(str, range(limits.MAX_CLASSES + 1))),
        lambda: "attribute x: number\n" * (limits.MAX_ATTRIBUTES + 1),
        lambda: "\n" * (limits.MAX_LINES + 1),
        lambda: HEAD + "decide by score\nalways A +1e13",
    ],
)
def test_input_past_a_limit_is_refused(make):
    assert {problem.code for problem in problems(make())} == {"limit"}


def test_too_many_rules_are_refused_unread(monkeypatch):
    monkeypatch.setattr(limits, "MAX_RULES", 3)
    assert len(parse_rules(HEAD + "decide by first\n" + "always A\n" * 3).rules) == 3
    assert [problem.code for problem in problems(HEAD + "always ?\n" * 4)] == ["limit"]


def test_reading_stops_after_many_errors():
    assert len(problems("?\n" * 5_000)) == limits.MAX_ERRORS + 1


def test_the_deepest_condition_allowed_prints_and_checks():
    depth = limits.MAX_NESTING
    nested = "".join(f"x > {level} {'or' if level % 2 else 'and'} (" for level in range(depth))
    rules = parse_rules(f"{HEAD}if {nested}x > 1{')' * depth} then A\notherwise B")
    assert parse_rules(print_rules(rules)) == rules
    assert not check_rules(rules)


PIECES = re.findall(r"\s+|\w+|.", EVERYTHING)
SCRAPS = st.sampled_from(
    [*sorted(set(PIECES)), "", '"', "“", "\\", "\r", "\x00", "1e400", "\ud800"]
) | st.text(max_size=3)


def rules_or_located_errors(text):
    try:
        rules = parse_rules(text)
    except RuleError as error:
        lines = re.split(r"\r\n?|\n", text)
        assert all(1 <= each.column <= len(lines[each.line - 1]) + 1 for each in error.problems)
    else:
        printed = print_rules(rules)
        assert parse_rules(printed) == rules
        assert print_rules(parse_rules(printed)) == printed
        check_rules(rules)


@settings(max_examples=300)
@given(st.dictionaries(st.integers(0, len(PIECES) - 1), SCRAPS, min_size=1, max_size=3))
def test_a_damaged_file_gives_rules_or_located_errors(damage):
    rules_or_located_errors("".join(damage.get(index, piece) for index, piece in enumerate(PIECES)))


@given(st.text() | st.lists(SCRAPS).map(" ".join))
def test_any_text_gives_rules_or_located_errors(text):
    rules_or_located_errors(text)


@pytest.mark.parametrize(
    ("line", "fix"),
    [("mine: keep if x > 1 then A", "`keep mine:`"), ("if x not between 1 and 2 then A", "`not x between")],
)
def test_words_in_the_wrong_order_are_shown_the_right_one(line, fix):
    (problem,) = problems(HEAD + line)
    assert fix in problem.fix
