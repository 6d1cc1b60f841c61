"""The routes of the service."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from http import HTTPStatus
from typing import Any, TypeVar

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from kb.files import Location
from kb.grammar.messages import KbError
from kb.serve.answers import answer, answer_list, internal_error, read_query
from kb.serve.bodies import parse_body, read_body
from kb.serve.catalogue import Catalogue
from kb.serve.description import form_of, openapi
from kb.serve.guard import Guard
from kb.serve.page import page_reply
from kb.serve.replies import JSON, AnswerReply, RequestError, error_reply, reply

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
        return reply([{"name": name, "version": version} for name, version in newest.items()])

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
