"""JSON replies, and the error that becomes one."""

import json
from collections.abc import Mapping
from http import HTTPStatus

from starlette.responses import Response

from kb.grammar.messages import KbError

JSON = "application/json"
JSON_BYTES = JSON.encode()
HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
"""For replies that a browser could keep or show. Decisions need neither, as they answer a JSON post."""
_HEADERS_BY_STATUS: dict[int, Mapping[str, str]] = {
    HTTPStatus.UNAUTHORIZED: HEADERS | {"www-authenticate": "Bearer"},
    HTTPStatus.SERVICE_UNAVAILABLE: HEADERS | {"retry-after": "1"},
}

to_json = json.JSONEncoder(allow_nan=False, check_circular=False, separators=(",", ":")).encode


class RequestError(KbError):
    """A request that cannot be answered, with the HTTP status that says so."""

    def __init__(self, status: int, code: str, text: str) -> None:
        super().__init__(code, text)
        self.status = status


class AnswerReply(Response):
    """The reply to one case. It skips the general work on headers, for speed."""

    status_code, background = 200, None

    def __init__(self, fields: Mapping[str, object]) -> None:
        self.body = to_json(fields).encode()
        self.raw_headers = [(b"content-length", b"%d" % len(self.body)), (b"content-type", JSON_BYTES)]


def reply(content: object, status: int = HTTPStatus.OK) -> Response:
    return Response(to_json(content), status, _HEADERS_BY_STATUS.get(status, HEADERS), JSON)


def error_fields(error: KbError) -> dict[str, object]:
    return {"error": {"code": error.code, "message": str(error)}}


def error_reply(error: KbError) -> Response:
    """An error without a status of its own is about a case."""
    status = error.status if isinstance(error, RequestError) else HTTPStatus.UNPROCESSABLE_ENTITY
    return reply(error_fields(error), status)
