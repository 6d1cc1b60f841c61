"""The page with the form. It is the same for every store, and asks the service for all that it shows."""

from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from string import Template

from starlette.responses import HTMLResponse

from kb.serve.replies import HEADERS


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
