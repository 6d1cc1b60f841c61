"""The page in a browser, at the widths of phones and of screens."""

import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import kb
from support.commands import EXAMPLES, PENGUINS
from support.loans import HOUSES, LOAN, applicants, houses

LONG_CLASSES = (
    "Refer_to_senior_underwriter_for_manual_review",
    "Approve with conditions and a guarantor",
    "Decline_and_report_to_the_credit_bureau",
)

FAULTS = """() => {
  const faults = [], boxes = [], range = document.createRange();
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    const node = texts.currentNode, text = node.data.trim();
    if (!text || node.parentElement.closest("svg, pre")) continue;
    range.selectNodeContents(node);
    const lines = [...range.getClientRects()].filter(box => box.width > 1);
    const count = new Set(lines.map(box => Math.round(box.top))).size;
    if (count > 2 && text.length / count < 7) faults.push(`squeezed: ${text}`);
    if (!node.parentElement.closest(".matrix") && lines.some(box => box.right > innerWidth))
      faults.push(`off the screen: ${text}`);
    boxes.push(...lines.map(box => [box, node]));
  }
  boxes.forEach(([one, node], place) => boxes.slice(0, place).forEach(([other, earlier]) => {
    const across = Math.min(one.right, other.right) - Math.max(one.left, other.left);
    const down = Math.min(one.bottom, other.bottom) - Math.max(one.top, other.top);
    if (node !== earlier && across > 2 && down > 5)
      faults.push(`overprinted: ${node.data} on ${earlier.data}`);
  }));
  if (document.documentElement.scrollWidth > innerWidth) faults.push("the page scrolls sideways");
  return faults;
}"""


def long_names(seed, classes=LONG_CLASSES):
    random = np.random.default_rng(seed)
    ratio, place = random.normal(seed, 1, 400).round(2), random.choice(["a long way north", "south"], 400)
    outcomes = np.digitize(
        ratio + (place == "south") + random.normal(0, 0.5, 400), [0.3, 1][: len(classes) - 1]
    )
    return {
        "total_monthly_debt_service_to_gross_income_ratio": ratio,
        "place": place,
        "y": np.array(classes)[outcomes],
    }


def page_of(kind, folder):
    if kind == "amount":
        return kb.report_page(kb.parse(HOUSES), houses())
    if kind == "linked":
        return kb.report_page(kb.parse(LOAN), applicants())
    if kind == "policy":
        return kb.report_page(EXAMPLES / "loan.rules", EXAMPLES / "loans.csv")
    if kind == "reduct":
        return kb.report_page(kb.learn(PENGUINS, "species", "hypergraph", validate=False), PENGUINS)
    classes, method = (LONG_CLASSES[:2], "card") if kind == "card" else (LONG_CLASSES, "scorecard")
    base = kb.Store(folder / "kb.db").save(
        kb.learn(long_names(0, classes), method=method), kind, "a first try"
    )
    return kb.report_page(base, long_names(1, classes), by="place")


@pytest.fixture(scope="module")
def tab():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()


@pytest.mark.parametrize("kind", ["classes", "amount", "card", "linked", "policy", "reduct"])
def test_text_is_never_squeezed_overprinted_or_cut_off(kind, tab, tmp_path):
    tab.set_content(page_of(kind, tmp_path))
    for width in (320, 390, 600, 840, 1000, 1280):
        tab.set_viewport_size({"width": width, "height": 800})
        assert tab.evaluate(FAULTS) == [], width
