"""Small pieces of English that messages share."""

from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    """`1 rule`, `1,500 rules`, `3 classes`."""
    ending = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{ending}"


def listed(names: Sequence[str], limit: int = 12) -> str:
    """`a, b, c and 20 more`."""
    return ", ".join(names[:limit]) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


def percent(share: float | None, decimals: int = 1) -> str:
    """Only all is 100%, and only none is 0%. No share is the empty text."""
    if share is None:
        return ""
    step = 10.0**-decimals
    value = min(max(100 * share, step), 100 - step) if 0 < share < 1 else 100 * share
    return f"{value:.{decimals}f}%"
