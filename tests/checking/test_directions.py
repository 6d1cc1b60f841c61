"""A declared direction is held against what the rules really decide."""

import pytest

import kb
from support.commands import EXAMPLES
from support.directed import judged

GRADE = "target grade: poor < fair < good\nattribute income: number; from 0; higher is better\n"
DEBT = GRADE + "attribute debt: number; from 0\n"
BURDEN = DEBT + "let burden = debt / income\n"
PRICE = "target price: number\nattribute count: number; from 0; higher is better\n"
TAX = (EXAMPLES / "tax.rules").read_text().split("example")[0]
KIDNEY = (EXAMPLES / "kidney.rules").read_text().replace("0.1 to 30", "0.1 to 30; lower is better")
NEEDLE = "".join(f"attribute a{n}: number\n" for n in range(30)) + "if income > 5"
NEEDLE += "".join(f" and a{n} = {n}" for n in range(30))


def directions(text):
    found = kb.check(kb.parse(text))
    notes = [note for note in found.notes if note.code == "direction-unknown"]
    return [each.message for each in found if each.code == "direction"], notes


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (
            GRADE + "if income > 50 then fair\notherwise good",
            "rule r1 breaks `higher is better`: as income goes from 50 to 51, grade goes from good to fair",
        ),
        (
            GRADE + "if income < 5 then good\nif income > 9 then fair",
            "from 4 to 10, grade goes from good to fair",
        ),
        (GRADE + NEEDLE + " then poor\notherwise fair", "a28 = 28, a29 = 29"),
        (GRADE + "decide by all\nif income > 5 then poor\nalways good", 'from good to "poor; good"'),
        (GRADE + "decide by score\nif income > 5 then fair +1\nalways poor +2", "the chance of good falls"),
        (BURDEN + "if burden > 3 then poor\notherwise good", "as income goes from 0 to "),
        (BURDEN + "if 2.4 < burden < 2.4001 then poor\nif burden <= 3 then good", "from good to poor"),
        (
            DEBT + "let left = 100 - debt; higher is better\nif left > 40 then poor\notherwise good",
            "and so left goes from ",
        ),
        (
            GRADE + "similarity gaussian: income 0.01\nif similarity to (income = 37.3) > 0.9 then good\n"
            "otherwise poor",
            "as income goes from 37.3 to ",
        ),
        (GRADE.replace("from 0", "in %") + "if income > 0.5 then poor\notherwise good", "from 0.5% to 1%"),
        (PRICE + "if count >= 100 then 0.9 * count\notherwise count", "price falls from 99 to 90"),
        (PRICE + "always (count - 7.3) ^ 2", "price falls"),
        (
            TAX.replace("from 0", "from 0; higher is better").replace("7600 +", "7599.9 +"),
            "falls from 7600 to",
        ),
    ],
)
def test_a_breach_is_shown_by_two_rows(text, said):
    (message,), notes = directions(text)
    assert said in message
    assert notes == []


@pytest.mark.parametrize(
    "text",
    [
        GRADE + "if income > 50 then poor\notherwise poor",
        GRADE + "if income < 0 then good\nif income > 9 then fair\notherwise poor",
        GRADE + "if 5 <= income < 9 then fair\nif income >= 10 then good\nif income < 5 then poor",
        GRADE + "decide by vote\nif income > 5 then fair\nif income > 9 then good\nif income > 8 then good",
        BURDEN + "if burden <= 3 then good\notherwise poor",
        BURDEN.replace("debt: number", "debt: number; lower is better")
        + "if burden <= 3 then good\notherwise poor",
        DEBT + "if debt > 0.4 * income then poor\notherwise good",
        PRICE + "if count > 1000 then count - 0.2 * (count - 1000)\notherwise count",
        TAX.replace("from 0", "from 0; higher is better"),
        KIDNEY,
    ],
)
def test_rules_that_obey_are_proved_to(text):
    assert directions(text) == ([], [])


def test_what_is_neither_proved_nor_shown_is_a_note():
    messages, (note,) = directions(PRICE + "always count - ln(count + 1)")
    assert messages == []
    assert "cannot tell whether price obeys the direction of count" in note


def test_a_large_model_that_obeys_is_proved_without_running_it(monkeypatch):
    monkeypatch.delattr("kb.checking.breaches.BreachSearch.run")
    head = "target y: bad < good\n" + "".join(
        f"attribute a{n}: number; higher is better\n" for n in range(30)
    )
    rules = (f"if a{n % 30} > {n} ± 9 and a{n * 7 % 29} > 3 then good +0.1\n" for n in range(300))
    assert directions(head + "if a0 < 0 then bad\ndecide by score\nalways bad +2\n" + "".join(rules)) == (
        [],
        [],
    )


@pytest.mark.parametrize("multiplies", [False, True])
def test_random_files_agree_with_brute_force(multiplies):
    """`judged` also runs the two rows of each warning, and fails unless they show what it says."""
    results = {seed: judged(seed, multiplies) for seed in range(150)}
    missed = [seed for seed, (breached, warned, _) in results.items() if not all(map(warned.get, breached))]
    assert missed == []
    assert sum(bool(breached) for breached, _, _ in results.values()) > 50
    assert sum(is_open for _, _, is_open in results.values()) < 15
