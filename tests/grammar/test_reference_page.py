import re
from pathlib import Path

import pytest

from kb.grammar import limits
from kb.grammar.checks import check_rules
from kb.grammar.parser import parse_rules

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "language.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("example", re.findall(r"```rules\n(.*?)```", PAGE, re.S))
def test_examples_parse_and_pass_clean(example):
    assert check_rules(parse_rules(example)) == []


def test_the_page_states_the_limits():
    counts = [value for name, value in vars(limits).items() if name.isupper() and isinstance(value, int)]
    assert all(f"{count:,}" in PAGE or f" {count / 2**20:g} MB" in PAGE for count in counts)


def test_every_warning_is_documented():
    sources = [*(ROOT / "grammar" / "checks").glob("*.py"), *(ROOT / "kb" / "checking").glob("*.py")]
    codes = {code for path in sources for code in re.findall(r'warn\(\s*"([\w-]+)"', path.read_text("utf-8"))}
    page = (ROOT / "docs" / "checks.md").read_text(encoding="utf-8")
    assert len(codes) > 10
    assert [code for code in codes if f"| `{code}` |" not in page] == []
