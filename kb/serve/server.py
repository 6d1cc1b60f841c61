"""Listens on an address and answers requests until it is stopped. Slow connections time out."""

import asyncio
import errno
import math
import socket
import sys
from contextlib import closing
from http import HTTPStatus
from typing import cast

import h11
import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from kb.extras import needs_extra
from kb.files import Location
from kb.grammar.messages import KbError, Note, Phrase, option
from kb.serve import DEFAULT_HOST, DEFAULT_PORT, TOKEN_VARIABLE
from kb.serve.messages import JSON, RequestError, error_fields, to_json

with needs_extra("serve"):
    import uvicorn

    from kb.serve.app import NEW_TOKEN, Routes, application, check_token, is_loopback
    from kb.serve.catalogue import ReadOnlyStore

_SHUTDOWN_SECONDS = 5
"""How long requests under way may take to finish."""
_BACKLOG = 2048
_CAUSES: dict[int | None, str] = {
    errno.EADDRINUSE: "another program is using that port",
    errno.EADDRNOTAVAIL: "this machine has no such address",
    getattr(errno, "WSAEACCES", errno.EACCES): "this user may not use that port",
}
"""On Windows, `os.strerror` has no words for these."""


class Service:
    """Making one opens its port, at `url`. `run` then answers requests until a signal or `stop`."""

    def __init__(
        self,
        store: Location | None = None,
        *,
        host: str = DEFAULT_HOST,
        port: int = DEFAULT_PORT,
        token: str | None = None,
    ) -> None:
        token, is_local = None if token is None else check_token(token), is_loopback(host)
        if token is None and not is_local:
            ways = f"in {TOKEN_VARIABLE}, or in a file with {option('token_file').command_line}"
            fault = f"`{host}` is not a loopback address, so callers need a token. Give one "
            advice = Phrase("with `token=`", ways) + f". To make one, run: {NEW_TOKEN}"
            raise KbError("token-needed", fault + advice)
        self.notes = _notes(ReadOnlyStore(store), is_local)
        config = uvicorn.Config(
            application(Routes(store, token is not None), token, any_host=not is_local),
            http=TimedConnection,
            loop="asyncio",
            ws="none",
            lifespan="off",
            # Its warnings are about callers' mistakes, so any caller could fill the log.
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        self._socket = listen(DEFAULT_HOST if host.lower() == "localhost" else host, port)
        self._server = BoundedServer(config, self._socket)
        address, self.port = self._socket.getsockname()[:2]
        self.url = f"http://{f'[{address}]' if ':' in address else address}:{self.port}"

    def run(self) -> None:
        with closing(self._socket):
            self._server.run()

    def stop(self) -> None:
        """Makes `run` return, from any thread."""
        self._server.should_exit = True


def _notes(store: ReadOnlyStore, is_local: bool) -> list[Note]:
    notes = []
    try:
        store.newest_versions()
    except KbError as error:
        notes.append(Note(error.code, str(error)).about(store.path))
    if not is_local:
        text = "plain HTTP shows the token and the cases to the network, so put a proxy with TLS in front"
        notes.append(Note("no-tls", text))
    return notes


def listen(host: str, port: int, or_any: bool = False) -> socket.socket:
    """With `or_any`, a free port stands in for one that cannot be had."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        if or_any:
            return listen(host, 0)
        cause = _CAUSES.get(error.errno) or str(error.strerror).partition(" (while")[0]
        advice = (
            "Try another " + option("port") + ("." if host == DEFAULT_HOST else " or " + option("host") + ".")
        )
        raise KbError("cannot-listen", f"cannot listen on {host}, port {port}: {cause}. " + advice) from error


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
