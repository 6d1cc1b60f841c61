"""The error of every export that cannot decide exactly as kb does."""

from kb.grammar.messages import KbError


class NotExportable(KbError):
    def __init__(self, form: str, cause: str) -> None:
        super().__init__(
            "not-exportable", f"cannot export to {form} exactly: {cause}. `kb infer` runs any rules."
        )
