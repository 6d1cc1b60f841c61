"""Decides cases over HTTP, with the rules in a store. `kb.serve.server.Service` runs it."""

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8000
TOKEN_VARIABLE = "KB_TOKEN"
