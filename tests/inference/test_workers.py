"""Workers on this machine, and a scheduler that has none."""

import os
import time

import psutil
import pytest

from kb.cluster import run_tasks
from support.clusters import local_cluster
from support.files import refused


@pytest.fixture(autouse=True)
def one_worker(monkeypatch):
    monkeypatch.setenv("KB_THREADS", "1")


def test_local_workers_use_no_socket_and_end_within_a_task():
    before = psutil.Process().net_connections()
    results = run_tasks("local", eval, [("__import__('os').getpid()",), ("__import__('time').sleep(90)",)])
    worker = psutil.Process(next(results))
    assert worker.pid != os.getpid() and worker.net_connections() == []
    assert set(psutil.Process().net_connections()) <= set(before)
    started = time.monotonic()
    results.close()
    assert time.monotonic() - started < 20 and not worker.is_running()


def test_the_task_of_a_dead_local_worker_starts_again(tmp_path):
    mark = repr(str(tmp_path / "tried"))
    dies_once = f"import os\nif not os.path.exists({mark}):\n os.mkdir({mark}); os._exit(1)"
    assert list(run_tasks("local", exec, [("pass",), (dies_once,), ("pass",)])) == [None] * 3
    with refused("stopped every worker"):
        list(run_tasks("local", os._exit, [(1,)]))


def test_a_scheduler_without_workers(monkeypatch):
    monkeypatch.setattr("kb.cluster.CONNECT_SECONDS", 2)
    with local_cluster(0) as cluster, refused("no workers for 2 seconds. Start one with `dask worker tcp"):
        list(run_tasks(cluster.scheduler_address, divmod, [(7, 2)]))
