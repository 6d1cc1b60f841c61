"""`example` lines are tests, and nothing that fails one is saved."""

import pytest

import kb
from kb.grammar.problems import RuleError
from kb.inference.examples import failing_examples

RULES = """attribute kg: number; from 0 to 100; missing -1
attribute zone: home, abroad
attribute sent: date
attribute side: number
let due = sent + 1.5
let volume = side ^ 3
target tags: big, far
target fee: number
decide tags by all
  if kg > 10 then big
  if zone = abroad then far
decide fee by first
  light: if kg <= 20 then kg / 8
"""


def faults(example):
    return [each.message for each in failing_examples(kb.parse(RULES + example).rules)]


@pytest.mark.parametrize(
    "example",
    [
        "kg = 1 gives fee = 0.125",
        "kg = 1 gives fee = 0.13",
        "kg = 1 gives fee = 0.1, tags is missing",
        "kg = 8.3 gives fee = 1.0",
        "kg = 1 gives fee = 13e-2",
        "side = 10 gives volume = 1e3",
        "side = 10.0001 gives volume = 1.0000e3",
        "side = -0.1 gives volume = −0.00100000000000000000000",
        "kg = 25 gives nothing",
        "kg = -1 gives nothing",
        "kg = 101 gives refused",
        "zone = moon gives refused",
        'kg = 11, zone = abroad gives tags = "big; far"',
        "side = 2 gives volume = 8.0",
        "sent = 2024-02-28 gives due = 2024-02-29",
        'sent = 2024-02-28 gives due = "2024-02-29 12:00"',
    ],
)
def test_true_examples_pass(example):
    assert faults(f"example: {example}") == []


@pytest.mark.parametrize(
    ("example", "fault"),
    [
        ("kg = 1 gives fee = 0.12", "expected fee = 0.12, got 0.125, by rule light"),
        ("kg = 1 gives fee = 0.1300", "expected fee = 0.1300, got 0.125, by rule light"),
        ("kg = 1 gives fee = 0", "expected fee = 0, got 0.125"),
        ("kg = 8.3 gives fee = 1.", "got 1.0375"),
        ("kg = 8.3 gives fee = 1.00", "got 1.0375"),
        ("kg = 8.00000000008 gives fee = 1", "got 1.00000000001"),
        ("side = 11 gives volume = 1e3", "got 1331"),
        ("side = 11 gives volume = 1.3e3", "got 1331"),
        ("side = 10.0001 gives volume = 1.000e3", "got 1000.03"),
        ("kg = 25 gives fee = 3", "expected fee = 3, got nothing, as no rule decides"),
        ("kg = 8 gives nothing", "expected nothing, got 1, by rule light"),
        ("kg = 8 gives refused", "expected the case to be refused, got 1, by rule light"),
        ("kg = 101 gives nothing", "but the case is refused: `kg` is 101, but its range ends at 100"),
        ("kg = 11, zone = abroad gives tags = big", 'expected tags = big, got "big; far", by rule'),
        ("side = 2 gives volume is missing", "expected volume to be missing, got 8"),
        ("sent = 2024-02-28 gives due = 2024-03-01", 'got "2024-02-29 12:00"'),
    ],
)
def test_a_false_example_shows_expected_got_and_the_rule(example, fault):
    (message,) = faults(f"example: {example}")
    assert fault in message


def test_nothing_that_fails_an_example_is_saved(tmp_path):
    store, path = kb.Store(tmp_path / "kb.db"), tmp_path / "fees.rules"
    path.write_text(RULES + 'example "a parcel": kg = 8 gives fee = 1\n')
    saved = store.import_file(path)
    path.write_text(path.read_text().replace("/ 8", "/ 4"))
    with pytest.raises(RuleError, match=r'fees.rules:14:1: error\[example\]: the example "a parcel" fails'):
        store.import_file(path)
    with pytest.raises(RuleError, match='got 2, by rule light\n    example "a parcel"') as caught:
        store.save(saved.edited(path.read_text()))
    assert caught.value.problems[0].rule == "light"
    assert len(store.history("fees")) == 1


def test_an_example_may_give_dates_with_their_zones():
    text = (
        "target sla: met, late\nattribute sent: date\nattribute done: date\n"
        "if hours from sent to done > 4 then late\notherwise met\n"
        'example: sent = "2024-03-01 09:00-05:00", done = "2024-03-01T15:00:00Z" gives sla = '
    )
    assert [[each.code for each in kb.check(kb.parse(text + sla))] for sla in ("met", "late")] == [
        [],
        ["example"],
    ]
