"""What the methods that compare rows with rows have in common."""

from kb.learners.method import Options, Setting

AUTO_ROWS = 10_000
AUTO_CELLS = 500_000
"""Time grows with the square of the rows, so `max_rows=auto` stays within both of these limits."""

MAX_ROWS = Setting(
    "max_rows",
    "auto",
    f"Past this many rows, learn from a stratified sample. Auto is {AUTO_ROWS:,}, or fewer on a wide table.",
    int,
    low=2,
    words=("auto",),
)

COMPACT_OPTIONS = frozenset({"max_rules", "max_conditions", "balanced"})
UNDIRECTED = frozenset({"directions"})
UNDIRECTED_AND_UNWEIGHTED = UNDIRECTED | {"weights"}
"""What these methods refuse. Nearness to a row has no direction, and only points can weigh rows."""
_DEFAULT_MAX_RULES = 40


def rule_limit(options: Options, classes: int) -> int:
    """The most rules that a compact method writes: a screenful, unless the classes need more."""
    return max(_DEFAULT_MAX_RULES, 2 * classes) if options.max_rules is None else options.max_rules
