import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from support.workbench import Person, running


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with running(tmp_path_factory.mktemp("workbench") / "kb.db") as started:
        yield started


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser):
    """Opens a workbench as another person. The page must raise no error, and load nothing from elsewhere."""
    people = []

    def open_as_another(server):
        people.append(Person(browser.new_page(viewport={"width": 1280, "height": 720}), server))
        return people[-1]

    yield open_as_another
    for person in people:
        person.page.close()
        assert person.faults == []
