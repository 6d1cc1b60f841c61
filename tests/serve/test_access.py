"""Who may call, and how the command starts and stops."""

import os
import re
import signal
import socket
import subprocess
import sys

import pytest

import kb
from kb.serve.server import Service
from support.commands import run
from support.processes import stoppable
from support.serving import EARNER, Client, serving

TOKEN = "a-token-made-for-this-test"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture
def no_sockets(monkeypatch):
    monkeypatch.delenv("KB_TOKEN", raising=False)
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("a socket was opened"))


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:9", "127.0.0.1:8000", "[::1]:8000"])
def test_loopback_names_are_accepted(client, host):
    assert client.decide("loans", EARNER, {"Host": host}).status == 200


@pytest.mark.parametrize(
    "host", ["", "other.test", "localhost.other.test", "127.0.0.1.test", "localhost:1@a"]
)
def test_another_host_header_is_refused(client, host):
    assert client.decide("loans", EARNER, {"Host": host}).fault == (403, "wrong-host")
    assert client.get("/openapi.json", {"Host": host}).fault == (403, "wrong-host")


@pytest.mark.parametrize(
    ("headers", "fault"),
    [
        ({"Origin": "http://other.test"}, (403, "cross-site")),
        ({"Origin": "null"}, (403, "cross-site")),
        ({"Origin": "http://127.0.0.1:1"}, (403, "cross-site")),
        ({"Sec-Fetch-Site": "same-site"}, (403, "cross-site")),
        ({"Content-Type": "text/plain"}, (415, "not-json")),
        ({"Content-Type": "application/x-www-form-urlencoded"}, (415, "not-json")),
    ],
)
def test_another_site_cannot_post(client, headers, fault):
    assert client.decide("loans", EARNER, headers).fault == fault


def test_its_own_page_can_post_and_nothing_allows_cors(client):
    assert client.decide("loans", EARNER, {"Origin": f"http://127.0.0.1:{client.port}"}).status == 200
    for method in ("GET", "OPTIONS"):
        headers = client.send(method, "/openapi.json", None, {"Origin": "http://other.test"}).headers
        assert not [name for name in headers if name.lower().startswith("access-control")]


def test_a_token_guards_all_but_the_empty_page_and_health(store):
    with serving(store, token=TOKEN) as client:
        for given in ("", "Bearer", f"Bearer {TOKEN}x", f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}", "Bearer é"):
            assert client.decide("loans", EARNER, {"Authorization": given}).fault == (401, "token-needed")
        for path in ("/openapi.json", "/knowledge-bases", "/knowledge-bases/loans"):
            assert (client.get(path).status, client.get(path, BEARER).status) == (401, 200)
        assert client.decide("loans", EARNER, BEARER).json["decision"] == "approve"
        assert client.get("/health").status == 200 and b"loans" not in client.get("/").body


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "0", "server.test"])
def test_another_address_is_refused_without_a_token(no_sockets, store, host):
    with pytest.raises(kb.KbError, match="`token=`"):
        Service(store, host=host)
    assert "KB_TOKEN" in run(f"serve --host '{host}' --db", store, code=1).stderr


@pytest.mark.parametrize("token", ["", "tiny-one", "two words in one long token"])
def test_a_weak_token_is_refused_and_not_shown(no_sockets, store, token):
    (path := store.with_name("token")).write_text(token)
    said = run("serve --token-file", path, "--db", store, code=1).stderr
    assert "at least 16" in said and (not token or token not in said)


def test_a_port_in_use_is_explained(client, store):
    said = run(f"serve --port {client.port} --db", store, code=1).stderr
    assert "another program is using that port" in said and "--port" in said


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_the_command_serves_until_stopped_and_logs_no_secret(store, stop):
    command = [sys.executable, "-m", "kb", "serve", "--port", "0", "--db", store]
    environment = os.environ | {"KB_TOKEN": TOKEN}
    with stoppable(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment) as process:
        try:
            opening = process.stdout.readline()
            client = Client(int(re.search(r"http://127\.0\.0\.1:(\d+)", opening)[1]))
            assert client.decide("loans", EARNER).status == 401
            assert client.decide("loans", EARNER, BEARER).json["decision"] == "approve"
        finally:
            process.send_signal(stop)
        assert TOKEN not in opening and process.stdout.read().strip() in ("", "Interrupted.")
    assert process.returncode == 128 + stop
