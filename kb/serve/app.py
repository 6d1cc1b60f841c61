"""The routes of the service, its page with the form, and the guard on each request's origin and token."""

import asyncio
import hmac
import re
from base64 import b64encode
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from http import HTTPStatus
from importlib.resources import files
from ipaddress import ip_address
from string import Template
from typing import Any, TypeVar

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from kb.files import Location
from kb.grammar.messages import KbError
from kb.serve.answers import answer, answer_list, internal_error, read_query
from kb.serve.catalogue import Catalogue
from kb.serve.description import form_of, openapi
from kb.serve.messages import (
    HEADERS,
    JSON,
    AnswerReply,
    RequestError,
    error_reply,
    parse_body,
    read_body,
    reply,
)

SHORTEST_TOKEN = 16
NEW_TOKEN = 'python -c "import secrets; print(secrets.token_urlsafe())"'
_HOST_HEADER = re.compile(r"(?:\[(.*)\]|([^:]*))(?::[0-9]{1,5})?")


def is_loopback(host: str) -> bool:
    """Whether the host is `localhost` or a loopback address. Other names can be pointed anywhere."""
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host.lower() == "localhost"


def check_token(token: str) -> str:
    """The token without the blanks around it. The error never shows it."""
    token = token.strip()
    if len(token) < SHORTEST_TOKEN or not re.fullmatch("[!-~]*", token):
        fault = f"a token is at least {SHORTEST_TOKEN} ASCII letters, digits or signs, with no spaces. "
        raise KbError("bad-token", fault + f"To make one, run: {NEW_TOKEN}")
    return token


class Guard:
    """Middleware that checks each request. The paths in `public` need no token."""

    def __init__(self, app: ASGIApp, token: str | None, any_host: bool, public: Collection[str]) -> None:
        self._app, self._any_host, self._public = app, any_host, public
        self._token = None if token is None else token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        error = self._objection(scope) if scope["type"] == "http" else None
        await (error_reply(error) if error else self._app)(scope, receive, send)

    def _objection(self, scope: Scope) -> RequestError | None:
        headers = dict(scope["headers"])
        if not (self._any_host or names_loopback(headers.get(b"host", b""))):
            fault = "the Host header must be localhost or a loopback address, such as 127.0.0.1"
            return RequestError(HTTPStatus.FORBIDDEN, "wrong-host", fault)
        if scope["method"] not in ("GET", "HEAD") and _is_cross_site(headers):
            fault = "a page of another site may not send requests here; call from that site's server"
            return RequestError(HTTPStatus.FORBIDDEN, "cross-site", fault)
        if self._token is not None and scope["path"] not in self._public:
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(given.strip(), self._token):
                fault = "the token is missing or wrong; send the header `Authorization: Bearer TOKEN`"
                return RequestError(HTTPStatus.UNAUTHORIZED, "token-needed", fault)
        return None


@lru_cache(maxsize=16)
def names_loopback(header: bytes) -> bool:
    found = _HOST_HEADER.fullmatch(header.decode("latin-1"))
    return found is not None and is_loopback(found[1] or found[2] or "")


def _is_cross_site(headers: dict[bytes, bytes]) -> bool:
    """Browsers say where a request comes from in one of two headers. Other programs send neither."""
    if site := headers.get(b"sec-fetch-site"):
        return site not in (b"same-origin", b"none")
    origin = headers.get(b"origin")
    return origin is not None and origin.partition(b"://")[2] != headers.get(b"host")


def page_reply() -> HTMLResponse:
    """The page, with a policy that lets only its own style and script run, and no text become markup."""
    frame, style, script = (
        files("kb.serve").joinpath(f"page.{ending}").read_text("utf-8") for ending in ("html", "css", "js")
    )
    policy = (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    )
    page = Template(frame).substitute(style=style, script=script)
    return HTMLResponse(page, headers=HEADERS | {"content-security-policy": policy})


def _digest(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"


_PUBLIC = ("/", "/health")
"""These show nothing of the rules, so they need no token."""
_SMALL_BODY = 8192
"""One case of up to this many bytes is decided at once, which is quicker than handing it to a thread."""

Result = TypeVar("Result")


class Routes:
    """The handlers. Longer work takes turns on one thread, so that the event loop stays free."""

    def __init__(self, store: Location | None, has_token: bool) -> None:
        self._catalogue, self._has_token = Catalogue(store), has_token
        self._worker = ThreadPoolExecutor(1)
        self._page = page_reply()

    async def decide(self, request: Request) -> Response:
        body = await read_body(request)
        wanted = read_query(request.scope["query_string"])
        base = await self._catalogue.find(request.path_params["reference"])
        is_small = len(body) <= _SMALL_BODY
        content = parse_body(body) if is_small else await self._in_turn(parse_body, body)
        if isinstance(content, list):
            slices = self._each_in_turn(answer_list(base, content, wanted))
            return StreamingResponse(slices, media_type=JSON)
        if is_small and not any(wanted):
            return AnswerReply(answer(base, content, wanted))
        return AnswerReply(await self._in_turn(answer, base, content, wanted))

    async def page(self, _: Request) -> Response:
        return self._page

    async def health(self, _: Request) -> Response:
        await self._catalogue.newest_versions()
        return reply({"status": "ok"})

    async def names(self, _: Request) -> Response:
        newest = await self._catalogue.newest_versions()
        entries = {name: {"name": name, "version": version} for name, version in newest.items()}
        for name, version in (await self._catalogue.approved_versions()).items():
            if name in entries:
                entries[name]["approved"] = version
        return reply(list(entries.values()))

    async def form(self, request: Request) -> Response:
        return reply(form_of(await self._catalogue.find(request.path_params["reference"])))

    async def description(self, _: Request) -> Response:
        bases = []
        for name in await self._catalogue.newest_versions():
            try:
                bases.append(await self._catalogue.find(name))
            except KbError as error:
                if error.code not in ("no-target", "bad-version"):
                    raise
        return await self._in_turn(lambda: reply(openapi(bases, self._has_token)))

    async def _in_turn(self, work: Callable[..., Result], *arguments: object) -> Result:
        return await asyncio.wrap_future(self._worker.submit(work, *arguments))

    async def _each_in_turn(self, slices: Iterator[str]) -> AsyncIterator[str]:
        while text := await self._in_turn(lambda: next(slices, "")):
            yield text


def application(routes: Routes, token: str | None, any_host: bool) -> Starlette:
    app = Starlette(
        routes=[
            Route("/decide/{reference:path}", routes.decide, methods=["POST"]),
            Route("/", routes.page),
            Route("/health", routes.health),
            Route("/openapi.json", routes.description),
            Route("/knowledge-bases", routes.names),
            Route("/knowledge-bases/{reference:path}", routes.form),
        ],
        middleware=[Middleware(Guard, token, any_host, _PUBLIC)],
        exception_handlers=dict.fromkeys((KbError, HTTPException, Exception), _failure),
    )
    app.router.redirect_slashes = False
    return app


async def _failure(_: Any, error: Exception) -> Response:
    if not isinstance(error, HTTPException):
        return error_reply(error if isinstance(error, KbError) else internal_error())
    code = "wrong-method" if error.status_code == HTTPStatus.METHOD_NOT_ALLOWED else "no-route"
    advice = "POST a case to /decide/NAME, or GET /openapi.json for the description"
    response = error_reply(RequestError(error.status_code, code, f"{error.detail.lower()}; {advice}"))
    response.headers.update(error.headers or {})
    return response
