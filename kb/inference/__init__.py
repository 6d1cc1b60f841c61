"""Decides one case, a table in memory, or files that need not fit in memory."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kb.inference.file import infer_file as infer_file
else:

    def __getattr__(name):
        """Loads `infer_file` on first use, since one case needs none of the readers and writers."""
        if name != "infer_file":
            raise AttributeError(f"module 'kb.inference' has no attribute {name!r}")
        from kb.inference.file import infer_file

        return infer_file
