import pytest

from support.serving import CARD, LOANS, save, serving


@pytest.fixture
def store(tmp_path):
    save(tmp_path / "kb.db", "loans", LOANS)
    return tmp_path / "kb.db"


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """A service for the tests that leave its store alone."""
    path = tmp_path_factory.mktemp("served") / "kb.db"
    save(path, "loans", LOANS)
    save(path, "card", CARD)
    with serving(path) as client:
        yield client
