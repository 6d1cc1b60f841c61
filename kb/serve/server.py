"""Listens on an address and answers requests until it is stopped."""

import errno
import socket
from contextlib import closing

from kb.extras import needs_extra
from kb.files import Location
from kb.grammar.messages import KbError, Note, Phrase, option
from kb.serve import DEFAULT_HOST, DEFAULT_PORT, TOKEN_VARIABLE

with needs_extra("serve"):
    import uvicorn

    from kb.serve.app import Routes, application
    from kb.serve.catalogue import ReadOnlyStore
    from kb.serve.connections import BoundedServer, TimedConnection
    from kb.serve.guard import NEW_TOKEN, check_token, is_loopback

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
            ws="none",
            lifespan="off",
            # Its warnings are about callers' mistakes, so any caller could fill the log.
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        self._socket = _listen(DEFAULT_HOST if host.lower() == "localhost" else host, port)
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


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        cause = _CAUSES.get(error.errno) or str(error.strerror).partition(" (while")[0]
        advice = "Try another " + option("port") + " or " + option("host") + "."
        raise KbError("cannot-listen", f"cannot listen on {host}, port {port}: {cause}. " + advice) from error
