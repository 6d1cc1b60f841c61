"""Reads requests' bodies as JSON within the limits, and writes replies and errors as JSON."""

import json
import os
import re
import sys
from collections import Counter
from collections.abc import Mapping
from http import HTTPStatus
from itertools import accumulate
from operator import methodcaller
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from kb.grammar.messages import KbError, option, phrase

JSON = "application/json"
JSON_BYTES = JSON.encode()
HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
"""For replies that a browser could keep or show. Decisions need neither, as they answer a JSON post."""
_HEADERS_BY_STATUS: dict[int, Mapping[str, str]] = {
    HTTPStatus.UNAUTHORIZED: HEADERS | {"www-authenticate": "Bearer"},
    HTTPStatus.SERVICE_UNAVAILABLE: HEADERS | {"retry-after": "1"},
}
_INSTEAD_OF_OPTIONS = {
    option("decimal").command_line: "; write the one that you mean",
    option("day_first").command_line: "; write the year first, as in 2025-03-01",
}
_LAST_CLAUSE = re.compile(r"[;.] (?!.*[;.] ).*")

to_json = json.JSONEncoder(
    allow_nan=False, check_circular=False, separators=(",", ":"), default=methodcaller("isoformat")
).encode


class RequestError(KbError):
    """A request that cannot be answered, with the HTTP status that says so."""

    def __init__(self, status: int, code: str, text: str) -> None:
        super().__init__(code, text)
        self.status = status


class BadValues(KbError):
    """A bad case, with what is wrong with each attribute's value."""

    def __init__(self, first: KbError, faults: Mapping[str, str]) -> None:
        super().__init__(first.code, phrase(first))
        self.faults = faults


class AnswerReply(Response):
    """The reply to one case. It skips the general work on headers, for speed."""

    status_code, background = 200, None

    def __init__(self, fields: Mapping[str, object]) -> None:
        self.body = to_json(fields).encode()
        self.raw_headers = [(b"content-length", b"%d" % len(self.body)), (b"content-type", JSON_BYTES)]


def reply(content: object, status: int = HTTPStatus.OK) -> Response:
    return Response(to_json(content), status, _HEADERS_BY_STATUS.get(status, HEADERS), JSON)


def error_fields(error: KbError) -> dict[str, object]:
    fields: dict[str, object] = {"code": error.code, "message": message_of(error)}
    if isinstance(error, BadValues):
        fields["attributes"] = [{"name": name, "message": text} for name, text in error.faults.items()]
    return {"error": fields}


def message_of(error: KbError) -> str:
    """The error's words for a caller, who can neither mend a file, edit the rules nor pass options."""
    message = str(error)
    if error.code == "day-number":
        return _LAST_CLAUSE.sub(", such as 2025-03-01", message)
    if message == error.command_line:
        return message.partition(", or declare ")[0]
    # The two wordings part where the first option is named.
    cause, cuts = _LAST_CLAUSE.subn("", os.path.commonprefix([message, error.command_line]))
    if not cuts:
        return error.command_line
    return cause + next(
        (text for flag, text in _INSTEAD_OF_OPTIONS.items() if flag in error.command_line), ""
    )


def error_reply(error: KbError) -> Response:
    """An error without a status of its own is about a case."""
    status = error.status if isinstance(error, RequestError) else HTTPStatus.UNPROCESSABLE_ENTITY
    return reply(error_fields(error), status)


MOST_BYTES = 4 << 20
MOST_CASES = 10_000
DEEPEST_NESTING = 32
_MOST_DIGITS = sys.int_info.default_max_str_digits
"""Python will not convert a longer whole number, so it stays text and fails at most its own case."""
_ALL_BUT_BRACKETS = re.compile(r'(?:"(?:[^"\\]++|\\.)*+"?|[^"\[\]{}]++)++', re.DOTALL)


class AmbiguousObject(dict[str, Any]):
    """An object that has a key twice. It is marked and not refused, so that only its own case fails."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.key = Counter(key for key, _ in pairs).most_common(1)[0][0]


async def read_body(request: Request) -> bytearray:
    """Refuses a body that is too large: unread if it states its size, or else once it passes the limit."""
    headers = dict(request.scope["headers"])
    if int(headers.get(b"content-length", 0)) > MOST_BYTES:
        raise _too_large()
    # No form can send this type, and a script of another site may not without the server's consent.
    if headers.get(b"content-type", b"").partition(b";")[0].strip().lower() != JSON_BYTES:
        fault = f"send JSON, with the header `Content-Type: {JSON}`"
        raise RequestError(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "not-json", fault)
    body, has_more = bytearray(), True
    while has_more:
        message = await request.receive()
        if message["type"] == "http.disconnect":
            raise _bad_json("the body ended early")
        body += message.get("body", b"")
        has_more = message.get("more_body", False)
        if len(body) > MOST_BYTES:
            raise _too_large()
    return body


def parse_body(body: bytearray) -> Any:
    try:
        text = body.decode().removeprefix("\ufeff")
        if _is_too_deep(text):
            fault = f"the JSON is nested more than {DEEPEST_NESTING} deep"
            raise RequestError(HTTPStatus.BAD_REQUEST, "too-deep", fault)
        content = (_decode_long if len(text) > _MOST_DIGITS else _decode_short)(text)
    except UnicodeDecodeError as error:
        raise _bad_json(f"byte {error.start + 1} is not UTF-8") from None
    except json.JSONDecodeError as error:
        raise _bad_json(f"line {error.lineno}, character {error.colno}: {error.msg}") from None
    if isinstance(content, list) and len(content) > MOST_CASES:
        fault = f"the list has {len(content):,} cases; send at most {MOST_CASES:,} at a time"
        raise RequestError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "too-many-cases", fault)
    return content


def _is_too_deep(text: str) -> bool:
    if text.count("[") + text.count("{") <= DEEPEST_NESTING:
        return False
    depths = accumulate(1 if bracket in "[{" else -1 for bracket in _ALL_BUT_BRACKETS.sub("", text))
    return any(depth > DEEPEST_NESTING for depth in depths)


def _members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    return members if len(members) == len(pairs) else AmbiguousObject(pairs)


# A call for each whole number is slow, so only a body long enough to hold such a number pays for it.
_decode_short = json.JSONDecoder(object_pairs_hook=_members).decode
_decode_long = json.JSONDecoder(
    object_pairs_hook=_members, parse_int=lambda digits: digits if len(digits) > _MOST_DIGITS else int(digits)
).decode


def _too_large() -> RequestError:
    fault = f"the body is larger than {MOST_BYTES >> 20} MiB; send fewer cases at a time"
    return RequestError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "body-too-large", fault)


def _bad_json(cause: str) -> RequestError:
    return RequestError(HTTPStatus.BAD_REQUEST, "bad-json", f"the body is not JSON: {cause}")
