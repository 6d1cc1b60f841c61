"""What the methods that compare rows with rows have in common."""

from kb.learners.method import Options, Setting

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

COMPACT_OPTIONS = frozenset({"max_rules", "max_conditions", "balanced"})


def rule_limit(options: Options, classes: int) -> int:
    """The most rules that a compact method writes: a screenful, unless the classes need more."""
    return max(40, 2 * classes) if options.max_rules is None else options.max_rules
