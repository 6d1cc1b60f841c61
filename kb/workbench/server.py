"""Serves the workbench on the loopback address, to whoever has its token."""

import hmac
import secrets
import tempfile
import webbrowser
from contextlib import closing
from pathlib import Path
from threading import Thread

from kb.extras import needs_extra
from kb.files import Location
from kb.serve import DEFAULT_HOST
from kb.store.store import Store
from kb.tables.options import DEFAULTS, ReadOptions
from kb.workbench import DEFAULT_PORT

with needs_extra("workbench"):
    import uvicorn
    from fastapi import FastAPI
    from nicegui import ui
    from starlette.datastructures import MutableHeaders
    from starlette.requests import HTTPConnection
    from starlette.responses import PlainTextResponse
    from starlette.types import ASGIApp, Message, Receive, Scope, Send

    from kb.serve.app import names_loopback
    from kb.serve.server import listen
    from kb.workbench.desk import BROWSER_COOKIE, COOKIE_SECONDS, Desk
    from kb.workbench.frame import apply_style
    from kb.workbench.home import home_page
    from kb.workbench.rules import rules_page
    from kb.workbench.table import table_page

_HEADERS = {
    # Vue compiles its templates in the page, which needs inline scripts and `eval`.
    "content-security-policy": "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}
_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32"><rect width="32" height="32" rx="7" '
    'fill="#1f5fa6"/><path d="M8 10h16M12 16h12M12 22h8" stroke="white" stroke-width="3"/></svg>'
)
_NO_TOKEN = "This page needs the workbench's token. Open the whole address that `kb workbench` printed."
_RECONNECT_SECONDS = 60
"""How long a page outlives its connection, which a long computation may starve."""


class Workbench:
    """Making one opens its port, at `url`. `run` then serves it until a signal, once in a process."""

    def __init__(self, store: Location | None = None, port: int | None = None) -> None:
        self._store = Store(store)
        self._store.names()  # Refuses a file that is not a store.
        self._socket = listen(DEFAULT_HOST, DEFAULT_PORT if port is None else port, or_any=port is None)
        self.port, self._token = self._socket.getsockname()[1], secrets.token_urlsafe(24)
        self._address = f"http://{DEFAULT_HOST}:{self.port}/?token="
        self.url = self._address + self._token
        self._uploads = tempfile.TemporaryDirectory(prefix="kb-")
        self._desk = Desk(self._store.path, Path(self._uploads.name))

    def open_table(self, data: Location, options: ReadOptions = DEFAULTS) -> None:
        self._desk.open_table(Path(data), options)

    def run(self, open_browser: bool = False) -> None:
        desk, app = self._desk, FastAPI(openapi_url=None)
        apply_style()
        ui.page("/")(lambda: home_page(desk))
        ui.page("/table")(lambda: table_page(desk))

        @ui.page("/rules")
        async def rules() -> None:
            await rules_page(desk)

        ui.run_with(
            app,
            title="kb workbench",
            favicon=_ICON,
            language="en-US",
            binding_refresh_interval=None,
            reconnect_timeout=_RECONNECT_SECONDS,
            gzip_middleware_factory=None,
            tailwind=False,
            show_welcome_message=False,
        )
        guard = TokenGuard(app, self._token, f"kb-token-{self.port}")
        if open_browser:
            Thread(target=webbrowser.open, args=[self._address + guard.ticket()], daemon=True).start()
        config = uvicorn.Config(
            guard, loop="asyncio", log_level="error", proxy_headers=False, timeout_graceful_shutdown=1
        )
        with self._uploads, closing(desk), closing(self._socket):
            uvicorn.Server(config).run([self._socket])


class TokenGuard:
    """Checks the host, the origin and the token of each request and socket. A cookie remembers the token."""

    def __init__(self, app: ASGIApp, token: str, cookie: str) -> None:
        self._app, self._token, self._cookie = app, token, cookie
        self._ticket: str | None = None

    def ticket(self) -> str:
        """A token that works once, for a browser's command line, which the machine's other users can read."""
        self._ticket = secrets.token_urlsafe(24)
        return self._ticket

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        request = HTTPConnection(scope)
        if refusal := self._refusal(request):
            if scope["type"] == "websocket":
                return await send({"type": "websocket.close"})
            return await refusal(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                for cookie in self._cookies(request):
                    headers.append("set-cookie", f"{cookie}; Path=/; HttpOnly; SameSite=Lax")
            await send(message)

        await self._app(scope, receive, send_with_headers)

    def _refusal(self, request: HTTPConnection) -> PlainTextResponse | None:
        host = request.headers.get("host", "")
        if not names_loopback(host.encode("latin-1")):
            return PlainTextResponse("The Host header must be localhost or a loopback address.", 403)
        if request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return PlainTextResponse("A page of another site may not use the workbench.", 403)
        given = request.query_params.get("token", "")
        if self._ticket and _matches(given, self._ticket):
            self._ticket = None
            return None
        if _matches(given, self._token) or _matches(request.cookies.get(self._cookie, ""), self._token):
            return None
        return PlainTextResponse(_NO_TOKEN, 401)

    def _cookies(self, request: HTTPConnection) -> list[str]:
        if "token" not in request.query_params:
            return []
        cookies = [f"{self._cookie}={self._token}"]
        if BROWSER_COOKIE not in request.cookies:
            cookies.append(f"{BROWSER_COOKIE}={secrets.token_hex(8)}; Max-Age={COOKIE_SECONDS}")
        return cookies


def _matches(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
