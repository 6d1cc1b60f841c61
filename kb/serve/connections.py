"""Takes connections while there is room for them, and drops those whose callers keep the service waiting.

uvicorn would wait for ever for a request, and asyncio would accept until the process can open no more files.
"""

import asyncio
import math
import socket
import sys
from http import HTTPStatus
from typing import cast

import h11
import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from kb.serve.replies import JSON, RequestError, error_fields, to_json

SEND_SECONDS = 10.0
"""How far a request may fall behind the slowest rate."""
SLOWEST_BYTES_A_SECOND = 10_000
READ_SECONDS = 60.0
"""How long a caller may leave its reply unread."""
HURRIED_SECONDS = 1.0
"""Both limits, while the service is full or is stopping."""
TICK_SECONDS = 0.25
_RETRY_SECONDS = 0.01
_SPARE_FILES = 64
"""For the store, imports and the event loop."""


class TimedConnection(H11Protocol):
    """Counts in ticks how long its caller keeps it waiting, which is cheaper than a timer for each request.

    It parses with h11. httptools is quicker, but puts no limit on the size of headers.
    """

    _waited = 0.0
    _unread = 0

    def data_received(self, data: bytes) -> None:
        if self._waited and not self._unread:
            self._waited = max(self._waited - len(data) / SLOWEST_BYTES_A_SECOND, 0.0)
        super().data_received(data)

    def on_response_complete(self) -> None:
        self._waited = 0.0
        super().on_response_complete()

    def tick(self, is_hurried: bool) -> None:
        earlier, self._unread = self._unread, self.transport.get_write_buffer_size()
        is_sending = self.conn.their_state in (h11.IDLE, h11.SEND_BODY)
        is_waiting = self._unread == earlier if self._unread else is_sending
        self._waited = self._waited + TICK_SECONDS if is_waiting else 0.0
        limit = READ_SECONDS if self._unread else SEND_SECONDS
        if self._waited > (HURRIED_SECONDS if is_hurried else limit):
            self._drop()

    def _drop(self) -> None:
        if self._unread or self.transport.is_closing():
            self.transport.abort()
            return
        has_begun = self.conn.our_state is h11.IDLE and self.conn.trailing_data[0]
        if has_begun or self.conn.our_state is h11.SEND_RESPONSE:
            self.transport.write(_timeout_reply())
        self.transport.close()


def _timeout_reply() -> bytes:
    error = RequestError(HTTPStatus.REQUEST_TIMEOUT, "too-slow", "the request took too long to arrive")
    body = to_json(error_fields(error))
    headers = f"content-type: {JSON}\r\ncontent-length: {len(body)}\r\nconnection: close"
    return f"HTTP/1.1 408 Request Timeout\r\n{headers}\r\n\r\n{body}".encode()


class BoundedServer(uvicorn.Server):
    """Accepts connections itself. Those that do not fit wait in the system's queue."""

    def __init__(self, config: uvicorn.Config, listener: socket.socket) -> None:
        super().__init__(config)
        self._listener, self._is_full = listener, False
        self._opening: set[asyncio.Task[None]] = set()

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup([])
        self._listener.setblocking(False)
        self._accepting, self._ticking = map(asyncio.create_task, (self._accept(), self._tick()))

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._accepting.cancel()
        await asyncio.wait([self._accepting, *self._opening])
        await super().shutdown([self._listener])
        self._ticking.cancel()

    async def _accept(self) -> None:
        most = _most_connections()
        while True:
            self._is_full = len(self.server_state.connections) + len(self._opening) >= most
            if self._is_full or not await self._accept_one():
                self._is_full = True
                await asyncio.sleep(_RETRY_SECONDS)

    async def _accept_one(self) -> bool:
        """Gives False if something else has used up the files."""
        try:
            link, _ = await asyncio.get_running_loop().sock_accept(self._listener)
        except OSError as error:
            return isinstance(error, ConnectionError)  # That caller left while it was in the queue.
        opening = asyncio.create_task(self._open(link))
        self._opening.add(opening)
        opening.add_done_callback(self._opening.discard)
        return True

    async def _open(self, link: socket.socket) -> None:
        try:
            # Without this, the body of each reply waits for its headers to be acknowledged.
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await asyncio.get_running_loop().connect_accepted_socket(
                lambda: TimedConnection(self.config, self.server_state, {}), link
            )
        except OSError:
            link.close()

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(TICK_SECONDS)
            for connection in list(self.server_state.connections):
                cast(TimedConnection, connection).tick(self._is_full or self.should_exit)


def _most_connections() -> float:
    """As many as the system's limit on open files leaves room for. Windows has no such limit."""
    if sys.platform == "win32":
        return math.inf
    import resource

    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return math.inf if files == resource.RLIM_INFINITY else max(files - _SPARE_FILES, files // 2)
