"""Callers that stall neither keep their connections nor keep others out."""

import json
import re
import select
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from http.client import HTTPResponse

import pytest

from kb.serve import answers
from kb.serve import server as connections
from support.processes import stoppable
from support.serving import EARNER, Client, serving

START = b"POST /decide/loans HTTP/1.1\r\nHost: localhost\r\n"


def headers(length):
    return START + b"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n" % length


def request(content, padding=0):
    body = json.dumps(content).encode() + b" " * padding
    return headers(len(body)) + body


def connect(client, start=b""):
    link = socket.create_connection(("127.0.0.1", client.port), timeout=30)
    link.sendall(start)
    return link


def reply_on(link):
    response = HTTPResponse(link)
    response.begin()
    return response.status, json.load(response)


@pytest.fixture
def impatient(store, monkeypatch):
    for name, seconds in (("TICK_SECONDS", 0.02), ("SEND_SECONDS", 0.4), ("READ_SECONDS", 0.4)):
        monkeypatch.setattr(connections, name, seconds)
    with serving(store) as client:
        yield client


@pytest.mark.parametrize("start", [START, headers(50) + b"{"], ids=["headers", "body"])
@pytest.mark.parametrize("is_second", [False, True])
def test_a_half_sent_request_times_out(impatient, start, is_second):
    with connect(impatient) as link:
        if is_second:
            link.sendall(request(EARNER))
            assert reply_on(link)[0] == 200
        link.sendall(start)
        status, content = reply_on(link)
        assert (status, content["error"]["code"], link.recv(1)) == (408, "too-slow", b"")


def test_a_silent_caller_is_dropped_without_a_word(impatient):
    with connect(impatient) as link:
        assert link.recv(1) == b""


@pytest.mark.parametrize("start", [START + b"Long: ", headers(1000)], ids=["headers", "body"])
def test_a_trickle_does_not_keep_a_request_alive(impatient, start):
    with connect(impatient, start) as link:
        for _ in range(200):
            if select.select([link], [], [], 0.05)[0]:
                return
            link.sendall(b"1")
        pytest.fail("the connection is still open")


def test_a_steady_request_or_slow_work_may_take_longer(impatient, monkeypatch):
    whole, answer = request([EARNER], padding=100_000), answers.answer
    monkeypatch.setattr(answers, "answer", lambda *arguments: time.sleep(0.8) or answer(*arguments))
    with connect(impatient) as link:
        for start in range(0, len(whole), 5000):
            link.sendall(whole[start : start + 5000])
            time.sleep(0.04)
        assert reply_on(link)[1][0]["decision"] == "approve"


def test_a_caller_that_never_reads_is_dropped(impatient, monkeypatch):
    monkeypatch.setattr(answers, "answer", lambda *_: {"filler": "x" * 1_000_000})
    with connect(impatient, request([{}] * 30)) as link, pytest.raises(ConnectionError):
        for _ in range(300):
            link.sendall(b" ")
            time.sleep(0.1)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no limit on open files")
def test_more_stalled_callers_than_files_leave_it_answering_and_quiet(store):
    limited = ["sh", "-c", 'ulimit -n 128 && exec "$@"', "sh"]
    command = [*limited, sys.executable, "-m", "kb", "serve", "--port", "0", "--db", store]
    with stoppable(command, stderr=subprocess.PIPE) as process, ExitStack() as links:
        try:
            client = Client(int(re.search(r"http://127\.0\.0\.1:(\d+)", process.stderr.readline())[1]))
            for start in [b"", START, headers(50) + b"{", b"nonsense\r\n\r\n"] * 50:
                links.enter_context(connect(client, start))
            assert client.decide("loans", EARNER).json["decision"] == "approve"
            links.enter_context(connect(client, headers(50) + b"{"))
            assert client.get("/health").status == 200
        finally:
            process.terminate()
        assert process.stderr.read() == ""
