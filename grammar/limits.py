"""The stated limits. Input past one of them is refused before any long work."""

MAX_FILE_BYTES = 256 * 2**20
MAX_LINES = 2_000_000
MAX_STATEMENT_WORDS = 2_000_000
"""Words and symbols in one statement."""

MAX_RULES = 500_000
MAX_ATTRIBUTES = 20_000
MAX_CLASSES = 1_000

MAX_NESTING = 50
"""Levels of `not`, `and`, `or`, `at least`, `rank`, definitions and arithmetic inside one another."""

MAX_EXPRESSION_PARTS = 1_000
"""Names and numbers in one expression."""

MAX_LETS = 10_000
MAX_TARGETS = 200
MAX_EXAMPLES = 100_000

MAX_RULE_TESTS = 50_000
"""Tests that uses of definitions stand for, in one condition."""

MAX_EXPANDED_TESTS = 1_000_000
"""Tests that uses of definitions stand for, over the whole file."""

MAX_ERRORS = 1_000
"""Reading stops after this many."""

# Inside these bounds no sum of points, and no division by a width or a squared sigma, overflows.
MAX_POINTS = 1e12
MIN_SPREAD = 1e-150
