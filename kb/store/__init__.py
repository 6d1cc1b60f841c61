"""Every version of every knowledge base, in one SQLite file."""

DEFAULT_PATH = "kb.db"
PATH_VARIABLE = "KB_DB"
