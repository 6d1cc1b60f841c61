"""The language server: its answers about a text, and a conversation with the real program."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from kb.checking.on_text import analyse
from kb.grammar.messages import KbError
from kb.grammar.parser import parse_rules
from kb.lsp.document import Document

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.rules"))
TEXT = """target decision: approve, decline
# What the applicant earns.
attribute income: number
attribute job: fixed, "self employed"
define poor = income < 900
decide by first
  r1: if poor and job = fixed then decline
otherwise approve
"""
BROKEN = TEXT.replace("otherwise", "r2:   if income > > 3 then approve\notherwise")


def applied(text, edits):
    starts = [0] + [place + 1 for place, letter in enumerate(text) if letter == "\n"]
    for (line, column, end_line, end_column), new in sorted(edits, reverse=True):
        text = text[: starts[line - 1] + column - 1] + new + text[starts[end_line - 1] + end_column - 1 :]
    return text


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("if in", ["income", "job", "poor"]),
        ("if job = ", ["fixed", '"self employed"']),
        ('if job in (fixed, "se', ["fixed", '"self employed"']),
        ("if poor then ", ["approve", "decline"]),
        ("decide by pro", ["product"]),
        ("decide by first\n| income | job | decision |\n| > 3 | ", ["fixed"]),
    ],
)
def test_completion_fits_the_place(typed, offered):
    document = Document(BROKEN.replace("otherwise approve\n", typed))
    texts = [text for text, _ in document.completions(len(document.lines), len(document.lines[-1]) + 1)[1]]
    assert set(offered) <= set(texts) and ("income" in texts) == ("income" in offered)


def test_hover_and_definition_lead_to_the_declaration():
    document = Document(BROKEN)
    assert document.description_at(5, 16) == "attribute income: number\nWhat the applicant earns."
    assert document.declaration_at(7, 26).span == (4, 16, 4, 21)
    assert "first" in document.description_at(6, 12) and document.description_at(99, 1) is None


@pytest.mark.parametrize(
    ("old", "new", "title"),
    [
        ("= income", "= incme", "Write income"),
        ("then decline", "then declin", "Write decline"),
        ("poor and", "poor &", "Write and"),
        ("< 900", "< 9,00", "Write 9.00"),
        ("then decline", "then decline;", "Delete it"),
        ("attribute income: number\n", "", "Add attribute income: number"),
        ("otherwise", "r2: if income < 0 and income > 1 then approve\notherwise", "Remove rule r2"),
    ],
)
def test_a_quick_fix_ends_its_problem(old, new, title):
    text = TEXT.replace(old, new)
    edit = dict(Document(text).fixes(analyse(text).problems[0]))[title]
    assert analyse(applied(text, [edit])).problems == ()


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_every_name_can_be_renamed_and_back(path):
    text = path.read_text("utf-8")
    document = Document(text)
    for symbol in {each.symbol for each in document.analysis.mentions if each.is_declaration}:
        changed = applied(text, document.renaming(symbol, "new name"))
        back = Document(changed).renaming(symbol._replace(name="new name"), symbol.name)
        assert parse_rules(applied(changed, back)) == document.analysis.rules


def test_renaming_reaches_a_broken_rule_and_refuses_a_name_in_use():
    document = Document(BROKEN)
    income = document.analysis.mention_at(3, 12).symbol
    assert applied(BROKEN, document.renaming(income, "pay")) == BROKEN.replace("income", "pay")
    with pytest.raises(KbError, match="in use"):
        document.renaming(income, "job")


def test_formatting_a_broken_text_changes_only_its_spaces():
    assert applied(BROKEN, Document(BROKEN).formatting()) == BROKEN.replace("r2:   if", "  r2: if")


def test_the_program_answers_an_editor():
    uri, text = (
        "file:///my%20loan.rules",
        TEXT.replace("if poor", 'if job != "😀" and poor').replace("\n", "\r\n"),
    )
    command = [sys.executable, "-m", "kb", "lsp"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:

        def send(method, params, **more):
            body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
            server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
            server.stdin.flush()

        def receive():
            headers = dict(line.split(b": ") for line in iter(server.stdout.readline, b"\r\n"))
            return json.loads(server.stdout.read(int(headers[b"Content-Length"])))

        def ask(method, **params):
            send(f"textDocument/{method}", {"textDocument": {"uri": uri}, **params}, id=method)
            reply = receive()
            return reply.get("error") or reply["result"]

        send("initialize", {"capabilities": {}}, id=0)
        assert receive()["result"]["capabilities"]["renameProvider"]
        send(
            "textDocument/didOpen",
            {"textDocument": {"uri": uri, "languageId": "kb", "version": 1, "text": text}},
        )
        (problem,) = receive()["params"]["diagnostics"]
        assert [end["character"] for end in (problem["range"]["start"], problem["range"]["end"])] == [16, 20]
        poor = {"line": 6, "character": 26}
        assert ask("definition", position=poor)["range"]["start"] == {"line": 4, "character": 7}
        assert ask("hover", position=poor)["contents"]["value"].startswith("define poor")
        assert ask("prepareRename", position=poor)["placeholder"] == "poor"
        assert len(ask("rename", position=poor, newName="low")["changes"][uri]) == 2
        assert "empty" in ask("rename", position=poor, newName=" ")["message"]
        assert "poor" in [each["label"] for each in ask("completion", position=poor)]
        assert ask("semanticTokens/full")["data"][:10] == [0, 0, 6, 0, 0, 0, 7, 8, 4, 0]
        assert ask("codeAction", range=problem["range"], context={"diagnostics": []}) == []
        assert ask("formatting", options={"tabSize": 2, "insertSpaces": True}) == []
        send("shutdown", None, id=1)
        receive()
        send("exit", None)
        assert server.wait(30) == 0
