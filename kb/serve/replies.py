"""JSON replies, and the error that becomes one."""

import json
import os
import re
from collections.abc import Mapping
from http import HTTPStatus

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

to_json = json.JSONEncoder(allow_nan=False, check_circular=False, separators=(",", ":")).encode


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
