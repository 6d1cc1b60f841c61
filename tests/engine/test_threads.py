import threading
import time

import pytest

from kb.engine.threads import map_threads, thread_count
from kb.grammar.messages import KbError


def test_nested_calls_keep_their_order(monkeypatch):
    monkeypatch.setenv("KB_THREADS", "2")
    products = map_threads(lambda a: map_threads(lambda b: a * b, range(3)), range(5))
    assert products == [[a * b for b in range(3)] for a in range(5)]


def test_a_worker_gives_up_when_its_caller_does(monkeypatch):
    monkeypatch.setenv("KB_THREADS", "2")
    started, stopped = threading.Event(), threading.Event()

    def work(item):
        if item == "fail":
            started.wait(30)
            raise KeyboardInterrupt
        started.set()
        try:
            for _ in range(6000):
                map_threads(time.sleep, [0.01])
        finally:
            stopped.set()

    with pytest.raises(KeyboardInterrupt):
        map_threads(work, ["fail", "loop"])
    assert stopped.wait(30)


def test_a_bad_thread_count_is_an_error(monkeypatch):
    monkeypatch.setenv("KB_THREADS", "many")
    with pytest.raises(KbError, match="KB_THREADS"):
        thread_count()
