"""The page, in a real browser."""

import shutil

from playwright.sync_api import expect, sync_playwright

from support.serving import CARD, LOANS, save, serving

TOKEN = "a-token-made-for-this-test"
MARKUP = "<img src=x onerror=alert(1)>"
MARKED_UP = f"""kb 2
target y: "{MARKUP}", plain
attribute "<b>size</b>": number
attribute __proto__: "<i>a</i>", b, ...
decide by first
  if "<b>size</b>" > 1 and __proto__ = "<i>a</i>" then "{MARKUP}" because "</pre><script>alert(2)</script>"
otherwise plain
"""


def test_a_person_signs_in_fills_in_forms_and_sees_why(store):
    save(store, "card", CARD)
    save(store, "<u>odd #1?", MARKED_UP)
    with serving(store, token=TOKEN) as client, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, address = browser.new_page(), f"http://127.0.0.1:{client.port}/"
        asked, complaints = [], []
        page.on("request", lambda request: asked.append(request.url))
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", lambda line: "status of 4" in line.text or complaints.append(line.text))
        expect.set_options(timeout=30_000)

        def decide(**values):
            for label, value in values.items():
                page.get_by_label(label).fill(value)
            page.get_by_role("button", name="Decide").click()

        assert "default-src 'none'" in page.goto(address).headers["content-security-policy"]
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")

        decide(size="2", __proto__="<i>a</i>")
        expect(page.locator("#decision")).to_have_text(MARKUP)
        expect(page.locator("#explanation")).to_contain_text("</pre><script>alert(2)</script>")
        assert page.locator("main :is(img, b, i, u, script)").count() == 0

        page.get_by_label("Knowledge base").select_option("card")
        decide(debt="250", age="70")
        expect(page.locator("#facts")).to_contain_text("Points540rulehighfee7.5flagsbig; old")

        page.get_by_label("Knowledge base").select_option("loans")
        page.get_by_label("job").select_option("fixed")
        decide(age="130", income="50")
        expect(page.get_by_role("alert")).to_contain_text("its range ends at 120")
        decide(age="40")
        expect(page.locator("#decision")).to_have_text("approve")
        save(store, "loans", LOANS.replace("income > 30", "income > 60"))
        decide()
        expect(page.locator("#decision")).to_have_text("decline")
        page.get_by_label("age").fill("41")
        expect(page.locator("#answer")).to_be_hidden()

        assert complaints == [] and all(url.startswith(address) for url in asked)
