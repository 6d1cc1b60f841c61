"""The root exception."""


class KbError(Exception):
    """Bad input. The message names the place and the cause, and is fit to show to a user."""
