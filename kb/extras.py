"""Turns a missing optional dependency into the command that installs it."""

from collections.abc import Iterator
from contextlib import contextmanager

from kb.grammar.messages import KbError


class MissingExtra(KbError, ImportError):
    """An optional dependency is not installed."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Wraps the imports that one of the distribution's extras provides."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(
            "missing-extra",
            f"this needs `{error.name}`, which comes with kb's `{extra}` extra. "
            f'In your checkout of kb, run: pip install ".[{extra}]"',
        ) from error
