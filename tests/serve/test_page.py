"""The page, in a real browser."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from support.serving import CARD, LOANS, save, serving

TOKEN = "a-token-made-for-this-test"
MARKUP = "<img src=x onerror=alert(1)>"
MARKED_UP = f"""kb 3
target y: "{MARKUP}", plain
attribute "<b>size</b>": number
attribute __proto__: "<i>a</i>", b, ...
decide by first
  if "<b>size</b>" > 1 and __proto__ = "<i>a</i>" then "{MARKUP}" because "</pre><script>alert(2)</script>"
otherwise plain
"""


PAY = """kb 3
target offer: yes, no
attribute income: number
attribute start: date
attribute age: number; from 18 to 120
attribute years: number; required
attribute job: fixed, freelance
decide by first
  if income > 30000 and start < 2025-01-01 and age > 20 and years > 1 and job = fixed then yes
otherwise no
"""


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser):
    with browser.new_page() as page:
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert errors == []


def decide(page, **values):
    for label, value in values.items():
        page.get_by_label(label).fill(value)
    page.get_by_role("button", name="Decide").click()


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def test_a_person_signs_in_fills_in_forms_and_sees_why(store, page):
    save(store, "card", CARD)
    save(store, "<u>odd #1?", MARKED_UP)
    with serving(store, token=TOKEN) as client:
        address = f"http://127.0.0.1:{client.port}/"
        asked, complaints = [], []
        page.on("request", lambda request: asked.append(request.url))
        page.on("console", lambda line: "status of 4" in line.text or complaints.append(line.text))

        assert "default-src 'none'" in page.goto(address).headers["content-security-policy"]
        sign_in(page, TOKEN)

        decide(page, size=MARKUP)
        expect(page.get_by_label("size")).to_have_accessible_description(f"“{MARKUP}” is not a number.")
        assert page.locator("main :is(img, b)").count() == 0
        decide(page, size="2", __proto__="<i>a</i>")
        expect(page.locator("#decision")).to_have_text(MARKUP)
        expect(page.locator("#explanation")).to_contain_text("</pre><script>alert(2)</script>")
        assert page.locator("main :is(img, b, i, u, script)").count() == 0

        page.get_by_label("Knowledge base").select_option("card")
        decide(page, debt="250", age="70")
        expect(page.locator("#facts")).to_contain_text("Points540rulehighfee7.5flagsbig; old")

        page.get_by_label("Knowledge base").select_option("loans")
        page.get_by_label("job").select_option("fixed")
        decide(page, age="130", income="50")
        expect(page.locator(".fault:visible")).to_contain_text("its range ends at 120")
        decide(page, age="40")
        expect(page.locator("#decision")).to_have_text("approve")
        save(store, "loans", LOANS.replace("income > 30", "income > 60"))
        decide(page)
        expect(page.locator("#decision")).to_have_text("decline")
        page.get_by_label("age").fill("41")
        expect(page.locator("#answer")).to_be_hidden()

        assert complaints == [] and all(url.startswith(address) for url in asked)


def test_every_bad_field_is_marked_in_plain_words(tmp_path, page):
    save(tmp_path / "kb.db", "pay", PAY)
    page.set_viewport_size({"width": 390, "height": 500})
    with serving(tmp_path / "kb.db") as client:
        page.goto(f"http://127.0.0.1:{client.port}/")
        decide(page, income="52,800", start="01/02/2020", age="130")
        expect(page.locator(".fault:visible")).to_have_text(
            [
                "“52,800” may be 52800 or 52.8; write the one that you mean.",
                "“01/02/2020” could have its day or its month first; write the year first, as in 2025-03-01.",
                "“age” is 130, but its range ends at 120.",
                "“years” is required, but it is missing.",
            ]
        )
        expect(page.get_by_role("alert")).to_contain_text("“income”, “start”, “age”, and “years”")
        expect(page.get_by_label("income")).to_be_focused()
        expect(page.get_by_label("income")).to_be_in_viewport()
        page.get_by_label("income").fill("52800")
        expect(page.locator("[aria-invalid=true]")).to_have_count(3)
        decide(page, start="2020-02-01", age="30", years="2")
        expect(page.locator("#decision")).to_be_in_viewport()
        expect(page.locator("[aria-invalid]")).to_have_count(0)


def test_what_was_typed_survives_other_versions_and_names(store, page):
    save(store, "pay", PAY)
    with serving(store) as client:
        page.goto(f"http://127.0.0.1:{client.port}/")
        page.get_by_label("job").select_option("fixed")
        decide(page, age="40", income="50")
        expect(page.locator("#decision")).to_have_text("approve")

        save(store, "loans", LOANS.replace("income", "pay").replace("fixed", "salaried"))
        decide(page)
        expect(page.get_by_role("alert")).to_contain_text("Version 2 has other fields")
        decide(page)
        expect(page.locator(".fault:visible")).to_contain_text("“job” is “fixed”, which is none of")

        page.get_by_label("Knowledge base").select_option("pay")
        expect(page.get_by_label("income")).to_have_value("")
        page.get_by_label("Knowledge base").select_option("loans")
        page.get_by_label("Version").select_option("1")
        expect(page.get_by_label("income")).to_have_value("50")
        save(store, "loans", LOANS.replace("income > 30", "income > 60"))
        decide(page)
        expect(page.locator("#decision")).to_have_text("approve")
        expect(page.get_by_label("Version").locator("option")).to_have_text(["Newest", "3", "2", "1"])


def test_what_was_typed_survives_a_restart_with_a_new_token(store, page):
    save(store, "card", CARD)
    with serving(store) as client:
        page.goto(f"http://127.0.0.1:{client.port}/")
        page.get_by_label("Knowledge base").select_option("loans")
        page.get_by_label("job").select_option("fixed")
    decide(page, age="40", income="50")
    expect(page.get_by_role("alert")).to_contain_text("The service did not answer")
    with serving(store, port=client.port, token=TOKEN):
        decide(page)
        sign_in(page, "пароль")
        expect(page.get_by_role("alert")).to_have_text("That token is wrong.")
        with page.expect_response("**/knowledge-bases/loans"):
            sign_in(page, TOKEN)
        decide(page)
        expect(page.locator("#decision")).to_have_text("approve")


LETTER = """kb 3
target weeks: number; internal
target due: date; label "Reply by"
target fee: number; label "Fee"; unit "$"
attribute filed: date; label "Day of filing"
attribute parcel.count: whole number; label "Parcels"
attribute parcel.weight: number; label "Weight"; unit "kg"
decide weeks by first
otherwise parcel.count
decide due, fee by first
  if parcel.weight > 2 then filed + weeks weeks, 2 * parcel.weight
otherwise filed, 0
"""


def test_labels_units_whole_numbers_and_dates(page, tmp_path):
    save(tmp_path / "kb.db", "letter", LETTER)
    with serving(tmp_path / "kb.db") as client:
        case = {"filed": "2025-03-01", "parcel": {"count": 2, "weight": "3 kg"}}
        answer = {"decision": 6, "confidence": None, "rule": "r1", "due": "2025-03-15", "version": 1}
        assert client.decide("letter", case).json == answer
        operation = client.get("/openapi.json").json["paths"]["/decide/letter"]["post"]
        fields = operation["requestBody"]["content"]["application/json"]["schema"]["oneOf"][0]["properties"]
        assert (fields["parcel.count"]["type"], fields["parcel.count"]["title"]) == (
            ["integer", "null"],
            "Parcels",
        )
        page.goto(f"http://127.0.0.1:{client.port}/")
        expect(page.get_by_label("Weight")).to_have_accessible_description("In kg")
        decide(page, **{"Day of filing": "2025-03-01", "Parcels": "1.5", "Weight": "3 lb"})
        expect(page.locator("#problem")).to_contain_text("Please correct “Parcels” and “Weight”")
        decide(page, Parcels="2", Weight="3 kg")
        expect(page.locator("#decision")).to_have_text("$6")
        expect(page.locator("#facts")).to_contain_text("Reply by2025-03-15")
        expect(page.locator("#facts")).not_to_contain_text("weeks")
