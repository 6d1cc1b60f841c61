"""What the methods that compare rows with rows have in common."""

from kb.learners.method import Setting

AUTO_ROWS = 10_000
AUTO_CELLS = 500_000

MAX_ROWS = Setting(
    "max_rows",
    "auto",
    f"Past this many rows, learn from a stratified sample. Auto is {AUTO_ROWS:,}, or fewer on a wide table.",
    int,
    low=2,
    words=("auto",),
)
