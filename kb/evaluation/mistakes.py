"""Lists the cells of a confusion matrix, for where the whole matrix is too large to show."""

from collections.abc import Iterator

from kb.engine.outcomes import Confusion

_MOST_MISTAKES = 15

Cell = tuple[str, str, int]
"""The actual class, the decided class, and how many rows have both."""


def filled_cells(confusion: Confusion) -> Iterator[Cell]:
    """The cells that have any rows, apart from those of undecided rows."""
    for actual, row in zip(confusion.classes, confusion.counts, strict=True):
        for decided, count in zip(confusion.classes, row, strict=False):
            if count:
                yield actual, decided, count


def commonest_mistakes(confusion: Confusion) -> list[Cell]:
    mistakes = (cell for cell in filled_cells(confusion) if cell[0] != cell[1])
    return sorted(mistakes, key=lambda cell: -cell[2])[:_MOST_MISTAKES]
