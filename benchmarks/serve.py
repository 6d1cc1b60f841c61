"""`kb serve` on loopback, beside the same server with an empty handler. It reads /proc, so it needs Linux."""

from __future__ import annotations

import csv
import json
import multiprocessing
import os
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import kb
from benchmarks.harness import Figure

CONNECTIONS = 8
ROUNDS, ROUNDS_A_SAVE = 60, 10
REQUESTS_A_ROUND = 500
VERSIONS_TO_SETTLE, VERSIONS_MEASURED = 100, 300
LIST_LENGTH = 5000


@dataclass
class Server:
    pid: int
    port: int

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def megabytes(self) -> float:
        return (
            int(Path(f"/proc/{self.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20
        )

    def send(self, requests: list[bytes]) -> None:
        """Keeps a request under way on each connection. A lean client leaves the server as the limit."""
        with ExitStack() as stack:
            links = [
                stack.enter_context(socket.create_connection(("127.0.0.1", self.port), timeout=60))
                for _ in range(min(CONNECTIONS, len(requests)))
            ]
            for place in range(len(requests) + len(links)):
                link = links[place % len(links)]
                if place >= len(links):
                    _read_reply(link)
                if place < len(requests):
                    link.sendall(requests[place])

    def timed(self, requests: list[bytes]) -> tuple[float, float]:
        """The seconds a request, by the clock and of the server's CPU."""
        start, cpu = time.perf_counter(), self.cpu_seconds()
        self.send(requests)
        return (time.perf_counter() - start) / len(requests), (self.cpu_seconds() - cpu) / len(requests)


def measure(data: Path) -> Iterator[Figure]:
    table = data / "credit-g.csv"
    base = kb.learn(table, validate=False)
    numbers = {each.name for each in base.rules.attributes if each.kind == "number"}
    with table.open() as file:
        cases = [
            {name: json.loads(cell) if name in numbers else cell for name, cell in list(row.items())[:-1]}
            for row in csv.DictReader(file)
        ]
    singles = [_request("credit", cases[place % len(cases)]) for place in range(REQUESTS_A_ROUND)]
    with tempfile.TemporaryDirectory() as folder:
        store = kb.Store(Path(folder, "kb.db"))
        store.save(base, "credit")
        with _running(store.path, False) as own, _running(store.path, True) as empty:
            yield from _rates("single cases", own, empty, singles)
            name = f"with a save every {ROUNDS_A_SAVE * REQUESTS_A_ROUND:,} cases"
            yield from _rates(name, own, empty, singles, lambda: store.save(base, "credit"))
            many = [cases[place % len(cases)] for place in range(LIST_LENGTH)]
            seconds = min(own.timed([_request("credit", many)])[0] for _ in range(3))
            yield Figure(f"a list of {LIST_LENGTH:,}", LIST_LENGTH / seconds, "cases a second")
            sizes = []
            for _ in range(VERSIONS_TO_SETTLE + VERSIONS_MEASURED):
                pinned = store.save(base, "credit").reference
                own.send([singles[0], _request(f"{pinned}?explain=true", cases[0])])
                sizes.append(own.megabytes())
    growth, detail = sizes[-1] - sizes[VERSIONS_TO_SETTLE], f"to {sizes[-1]:.0f} MB"
    yield Figure(f"memory growth over {VERSIONS_MEASURED} versions", growth, "MB", at_most=5, detail=detail)


def _rates(
    name: str, own: Server, empty: Server, requests: list[bytes], save: Callable[[], object] | None = None
) -> Iterator[Figure]:
    """Short turns put both servers under the same load."""
    for server in (own, empty):
        server.send(requests)
    rounds, saves = [], []
    with ThreadPoolExecutor(1) as saver:
        for place in range(ROUNDS):
            if save and place % ROUNDS_A_SAVE == 0:
                saves.append(saver.submit(save))
            rounds.append([own.timed(requests), empty.timed(requests)])
    for each in saves:
        each.result()
    for clock, (full, bare) in zip(("rate", "rate by CPU time"), 1e6 * np.mean(rounds, 0).T, strict=True):
        detail = f"{full:.0f} µs against {bare:.0f} µs"
        yield Figure(
            f"{name}, {clock}", 100 * bare / full, "% of an empty handler", at_least=70, detail=detail
        )


def _request(reference: str, content: object) -> bytes:
    body = json.dumps(content)
    headers = f"Host: 127.0.0.1\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return f"POST /decide/{reference} HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode()


def _read_reply(link: socket.socket) -> None:
    reply = bytearray()
    while not reply.endswith((b"}", b"\r\n0\r\n\r\n")):
        if not (more := link.recv(1 << 16)):
            raise RuntimeError("the server closed the connection")
        reply += more
    if not reply.startswith(b"HTTP/1.1 200") or b'"error"' in reply:
        raise RuntimeError(reply[:500].decode())


@contextmanager
def _running(store: Path, is_empty: bool) -> Iterator[Server]:
    context = multiprocessing.get_context("spawn")
    ports = context.Queue()
    process = context.Process(target=_serve, args=(store, is_empty, ports))
    process.start()
    try:
        yield Server(process.pid, ports.get(timeout=120))
    finally:
        process.terminate()
        process.join()


def _serve(store: Path, is_empty: bool, ports: multiprocessing.Queue) -> None:
    from starlette.responses import Response

    from kb.serve.app import Routes
    from kb.serve.server import Service

    async def nothing(*_: object) -> Response:
        return Response(b"{}")

    if is_empty:
        Routes.decide = nothing
    service = Service(store, port=0)
    ports.put(service.port)
    service.run()
