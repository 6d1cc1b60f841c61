"""Runs `kb workbench` on a free loopback port, and uses it as a person does."""

import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from playwright.sync_api import expect

import kb

_VIEW = "getElement(document.querySelector('.text > div')).view"


@dataclass
class Server:
    url: str
    path: Path

    @property
    def store(self):
        return kb.Store(self.path)

    @property
    def port(self):
        return urlsplit(self.url).port


@contextmanager
def running(path, *arguments):
    command = [
        sys.executable,
        "-m",
        "kb",
        "workbench",
        "--no-browser",
        "--port",
        "0",
        "--db",
        path,
        *arguments,
    ]
    log = path.with_suffix(".log")
    with (
        log.open("w") as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True) as process,
    ):
        try:
            yield Server(process.stdout.readline().strip(), path)
        finally:
            process.terminate()
    assert "Traceback" not in log.read_text(), log.read_text()


class Person:
    def __init__(self, page, server):
        self.page, self.server, self.faults = page, server, []
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: self.faults.append(error))
        page.on("dialog", lambda alert: self.faults.append(alert.message))
        page.on("request", self._check_address)
        page.goto(server.url)

    def _check_address(self, request):
        if request.url.startswith("http") and urlsplit(request.url).port != self.server.port:
            self.faults.append(request.url)

    def open(self, name, text=None):
        if text:
            self.server.store.save(kb.parse(text), name)
        self.page.goto(f"http://127.0.0.1:{self.server.port}/rules?{urlencode({'name': name})}")
        self.page.wait_for_selector(".cm-line")
        return self

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).last.click()

    def turn_to(self, name):
        self.page.get_by_role("tab", name=name).click()

    def fill(self, label, text):
        self.page.get_by_label(label).last.fill(text)

    def sees(self, text):
        expect(self.page.get_by_text(text).locator("visible=true").first).to_be_visible()

    def upload(self, button, path):
        with self.page.expect_file_chooser() as chooser:
            self.press(button)
        chooser.value.set_files(path)

    def download(self, item):
        self.page.get_by_role("button", name="Download").locator("visible=true").click()
        with self.page.expect_download() as file:
            self.page.get_by_text(item, exact=True).click()
        return file.value.path().read_text(encoding="utf-8")

    def type_over(self, old, new):
        """Selects some of the rule text, and types in its place."""
        select = f"""(old) => {{
          const view = {_VIEW}, anchor = view.state.doc.toString().indexOf(old);
          view.dispatch({{selection: {{anchor, head: anchor + old.length}}}});
          view.focus();
        }}"""
        self.text_has(old)
        self.page.evaluate(select, old)
        self.page.keyboard.insert_text(new)

    def text_has(self, part):
        self.page.wait_for_selector(".cm-editor", state="attached")
        self.page.wait_for_function(f"(part) => {_VIEW}.state.doc.toString().includes(part)", arg=part)

    def save(self, message, author="Ann"):
        self.page.keyboard.press("Control+s")
        self.fill("What changed", message)
        self.fill("Your name", author)
        self.page.keyboard.press("Enter")
