"""The workbench, in a real browser."""

import re
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

from playwright.sync_api import expect

import kb
from kb.store.working import unsaved_work
from support.commands import EXAMPLES, run
from support.serving import LOANS
from support.workbench import running

SOCKET = "/_nicegui_ws/socket.io/?EIO=4&transport=websocket"
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "a2Igd29ya2JlbmNoIGtleQ==",
}
RATES = """target fee: number; unit "$"
attribute kg: number; from 0; required; unit "kg"; label "Weight of the parcel"

decide by unique
  | kg   | fee |
  | <= 2 | 4   |  # letters
  | > 5  | 9   |
"""
MARKUP = "<img src=x onerror=alert(1)>"


def status(server, path, headers=None):
    with closing(HTTPConnection("127.0.0.1", server.port, timeout=60)) as connection:
        connection.request("GET", path, headers=headers or {})
        return connection.getresponse().status


def test_pages_and_sockets_need_the_token_the_host_and_the_origin(server):
    token = urlsplit(server.url).query
    cookie = {"Cookie": f"kb-token-{server.port}={token.removeprefix('token=')}"}
    assert status(server, f"/?{token}") == status(server, "/", cookie) == 200
    for path in ("/", "/?token=", "/?token=%C3%A9", "/rules?name=a", "/favicon.ico", SOCKET):
        assert status(server, path) == 401
    assert status(server, SOCKET, UPGRADE) == 403
    assert status(server, SOCKET, UPGRADE | cookie) == 101
    for wrong in (
        {"Host": "rules.example"},
        {"Origin": "http://rules.example"},
        {"Origin": "http://127.0.0.1"},
    ):
        assert status(server, "/", cookie | wrong) == status(server, SOCKET, UPGRADE | cookie | wrong) == 403


def test_a_bad_table_or_store_is_refused_at_the_start(tmp_path):
    (tmp_path / "notes.txt").write_text("not a store" * 20)
    assert "not a kb store" in run("workbench --port 0 --db", tmp_path / "notes.txt", code=1).stderr
    assert (
        "cannot read"
        in run("workbench --port 0 --db", tmp_path / "kb.db", tmp_path / "no.csv", code=1).stderr
    )


def test_from_a_table_to_an_approved_version(server, visit):
    ann = visit(server)
    ann.upload("Choose a table", EXAMPLES / "loans.csv")
    ann.sees("What each column says of outcome")
    ann.press("Learn")
    ann.sees("learned from these rows")
    ann.type_over(
        "decide by score", "decide by first\n  keep late: if late_payments >= 1 then bad\ndecide by score"
    )
    ann.sees("Rows that change")
    ann.sees(re.compile("Now late: .*late_payments"))
    ann.turn_to("Worth")
    ann.sees("What each rule does")
    ann.turn_to("Curves")
    expect(ann.page.locator("figure h4").first).to_have_text("late_payments")
    ann.turn_to("Cut-off")
    ann.press("Add a cut-off")
    ann.page.locator(".q-slider__track-container").press("ArrowLeft")
    ann.text_has("choose bad if chance >= 0.495")
    ann.sees("of the bad rows are found")
    ann.press("Refit")
    ann.sees("the rules were fitted to them")
    ann.save("late payers")
    ann.sees("Saved as version 2")
    assert "late payers" in ann.download("Report for a reviewer")
    assert ann.download("SQL for SQLite") == server.store.load("loans").export("sql")

    ann.turn_to("Versions")
    ann.sees("Changes from version 1")
    ann.press("Approve")
    ann.fill("Why it is approved", "agreed")
    ann.page.keyboard.press("Enter")
    ann.sees("loans@approved is now version 2")
    ann.page.get_by_role("button", name="Version 1").click()
    ann.press("Go back to this")
    ann.press("Go back")
    ann.sees("Version 3")
    back, edited, learned = server.store.history("loans")
    assert (learned.action, edited.author, edited.is_approved, back.parent) == ("learn", "Ann", True, 1)
    assert "keep late:" in server.store.load("loans@approved").text


def test_problems_cases_and_the_grid_share_one_text(server, visit):
    ann = visit(server).open("rates", RATES)
    ann.page.get_by_text("Try this case").click()
    ann.sees("Undecided")
    ann.press("Grid")
    cell = ann.page.get_by_role("gridcell", name="> 5")
    cell.click()
    ann.page.keyboard.type("> heavy\n", delay=30)
    ann.sees("heavy")
    cell.click()
    ann.page.keyboard.type("> 2\n", delay=30)
    ann.sees("No problems")
    ann.text_has("| <= 2 | 4   |  # letters\n  | > 2  | 9   |")
    ann.fill("Weight of the parcel", "3")
    ann.sees("fee = ")
    ann.press("Keep as an example")
    ann.press("Keep")
    ann.text_has("example: kg = 3 gives fee = 9")
    ann.press("Undo")
    ann.press("Undo")
    ann.text_has("> 5")
    ann.press("Text")
    ann.type_over("| kg ", "| kgs ")
    ann.sees("1 error")
    expect(ann.page.locator(".kb-error")).to_have_text("kgs")
    ann.press("Save")
    ann.sees("Correct the errors first")


def test_a_plain_table_replaces_the_table_of_a_policy(server, visit, tmp_path):
    server.store.save(kb.parse(RATES), "parcels")
    (tmp_path / "parcels.csv").write_text("kg,fee\n<= 2,5\n> 2,11\n")
    ann = visit(server)
    ann.upload("Choose a file", tmp_path / "parcels.csv")
    ann.press("Open")
    ann.sees("Version 1, with unsaved edits")
    ann.text_has("| > 2  | 11  |")
    ann.text_has("Weight of the parcel")


def test_two_people_never_overwrite_each_other_unawares(server, visit):
    ann, bo = visit(server).open("shared", LOANS), visit(server).open("shared")
    ann.type_over("age < 18", "age < 21")
    bo.type_over("otherwise decline", "otherwise approve")
    ann.save("older")
    ann.sees("Saved as version 2")
    bo.save("kinder", "Bo")
    bo.sees("Version 2 was saved while you edited")
    assert server.store.load("shared").version == 2
    bo.press("Combine both")
    bo.text_has("age < 21")
    expect(bo.page.get_by_role("dialog")).to_have_count(0)
    bo.save("both", "Bo")
    bo.sees("Saved as version 3")
    assert "age < 21" in (text := server.store.load("shared").text) and "otherwise approve" in text


def test_unsaved_work_survives_a_reload_and_a_restart(tmp_path, visit):
    with running(tmp_path / "kb.db") as first:
        ann = visit(first)
        ann.press("New policy")
        ann.fill("Name", "new")
        ann.press("Start")
        ann.type_over("age < 18", "age < 😀")
        ann.sees("1 error")
        ann.page.reload()
        ann.text_has("age < 😀")
        ann.page.close()
    assert not first.path.exists() and len(unsaved_work(first.store)) == 1
    with running(first.path) as second:
        visit(second).open("new").text_has("age < 😀")


def test_bad_files_get_a_message_and_markup_stays_text(server, visit, tmp_path):
    ann = visit(server)
    (tmp_path / "broken.xlsx").write_bytes(b"PK\x03\x04 and no more")
    ann.upload("Choose a file", tmp_path / "broken.xlsx")
    expect(ann.page.get_by_role("alert")).to_contain_text("broken.xlsx")
    ann.upload("Choose a table", tmp_path / "broken.xlsx")
    ann.sees("How the file is read")
    expect(ann.page.locator(".caution")).to_contain_text(re.compile(r"(?<![/\\])broken\.xlsx"))

    text = f'target y: "{MARKUP}", b\nattribute "{MARKUP}": number\nif "{MARKUP}" > 1 then "{MARKUP}"\n'
    (tmp_path / "odd.rules").write_text(text)
    (tmp_path / "odd.csv").write_text(f"{MARKUP},y\n2,{MARKUP}\n0,b\n")
    ann.page.get_by_label("All rules").click()
    ann.upload("Choose a file", tmp_path / "odd.rules")
    ann.fill("Name", MARKUP)
    ann.press("Open")
    ann.turn_to("Effect")
    ann.upload("Add a table", tmp_path / "odd.csv")
    ann.sees("On 2 rows")
    ann.press("Grid")
    expect(ann.page.get_by_role("gridcell", name=MARKUP)).to_be_visible()
    ann.page.get_by_text("Try this case").click()
    ann.sees("Undecided")
    ann.save(MARKUP, MARKUP)
    ann.sees("Saved as version 1")
    ann.turn_to("Versions")
    ann.sees(f"Imported by {MARKUP}")
    assert ann.page.locator("img[src=x]").count() == 0
    assert server.store.load(MARKUP) == kb.parse(text)


def test_nothing_is_wider_than_a_phone(server, visit):
    ann = visit(server)
    ann.page.set_viewport_size({"width": 375, "height": 700})
    ann.open("a_rather_long_name_for_a_small_screen", LOANS)
    for screen, text in (("Rules", "Fill in the fields"), ("Versions", "The whole text")):
        ann.turn_to(screen)
        ann.sees(text)
        assert ann.page.evaluate("document.documentElement.scrollWidth") <= 375


def test_a_summary_table_is_measured_and_refitted_by_its_counts(server, visit, tmp_path):
    table = tmp_path / "summary.csv"
    table.write_text("smokes,cases,ill\nyes,300,yes\nyes,100,no\nno,50,yes\nno,550,no\n")
    server.store.save(kb.learn(table, count="cases"), "summary")
    ann = visit(server).open("summary")
    ann.turn_to("Effect")
    ann.upload("Add a table", table)
    ann.sees("85.0%")
    ann.type_over("+3.5", "+1")
    ann.sees("65.0%")
    ann.press("Refit")
    ann.text_has("yes +3.")
    ann.type_over("r1:", "smoker:")
    ann.save("refitted")
    ann.sees("Saved as version 2")
    assert server.store.load("summary").record.settings["count"] == "cases"
