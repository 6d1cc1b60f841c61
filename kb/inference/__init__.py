"""Runs rules on tables that need not fit in memory, into one file or a folder of files."""

from kb.inference.file import infer_file

__all__ = ["infer_file"]
