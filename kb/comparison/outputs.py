"""The files that a comparison writes: each fold's results as a table, or the ranks as a diagram."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from xml.etree import ElementTree

import pyarrow as pa

from kb.comparison.ranks import Ranking
from kb.files import Location, whole_file
from kb.grammar.messages import KbError, Note
from kb.grammar.problems import display_width
from kb.tables.writer import format_suffix, open_output
from kb.wording import safe

_FONT_SIZE, _CHARACTER_WIDTH = 13, 8
"""The width is generous for a sans-serif font, since the viewer chooses the font."""
_MARGIN, _ROW, _BAR_STEP, _OVERHANG = 14, 22, 9, 24
_SHORTEST_AXIS, _LEAST_STEP = 360, 28
_RULER_TOP, _AXIS_TOP = 32, 68
_INK, _ACCENT = "#1d2733", "#1f5fa6"


_OTHER_PICTURES = (".png", ".pdf", ".jpg", ".jpeg", ".eps", ".svgz", ".svg")


def is_diagram(path: Location) -> bool:
    return os.fspath(path).lower().endswith(".svg")


@contextmanager
def open_outputs(
    paths: Iterable[Location], inputs: Iterable[object] = ()
) -> Iterator[Callable[[pa.Table, Ranking | None], list[Note]]]:
    """Checks every path at once, and gives the function that writes the folds and the ranks to them.

    The tables are finished first, so that they are kept even if there turn out to be no ranks to draw.
    """
    distinct, inputs = {Path(each).expanduser().resolve(): each for each in paths}.values(), list(inputs)
    drawn = [each for each in distinct if is_diagram(each)]
    tabular = [each for each in distinct if not is_diagram(each)]
    for path in tabular:
        if format_suffix(path) in _OTHER_PICTURES:
            raise KbError("unknown-format", f"the diagram is drawn only as SVG; end {path} in .svg instead")
    with ExitStack() as diagrams, ExitStack() as tables:
        drafts = [diagrams.enter_context(whole_file(each, inputs)) for each in drawn]
        writers = [tables.enter_context(open_output(each, inputs=inputs)) for each in tabular]

        def write(folds: pa.Table, ranking: Ranking | None) -> list[Note]:
            for writer in writers:
                writer.write(folds)
            tables.close()
            for draft in drafts:
                draft.write_text(diagram_of(ranking), encoding="utf-8")
            return [note for writer in writers for note in writer.notes]

        yield write


def nothing_to_rank() -> KbError:
    needs = "two or more tables, and two or more methods that run on all of them"
    return KbError("nothing-to-rank", f"a diagram of ranks needs {needs}")


def diagram_of(ranking: Ranking | None) -> str:
    if ranking is None:
        raise nothing_to_rank()
    return draw_ranks(ranking)


def draw_ranks(ranking: Ranking) -> str:
    """Demšar's critical-difference diagram. A bar joins methods that do not differ by Nemenyi's test."""
    ranks = list(ranking.mean_ranks.values())
    labels = [f"{safe(name)} ({rank:.2f})" for name, rank in ranking.mean_ranks.items()]
    count, on_left = len(ranks), math.ceil(len(ranks) / 2)
    left_room, right_room = (
        _MARGIN + _OVERHANG + _CHARACTER_WIDTH * max(map(display_width, side))
        for side in (labels[:on_left], labels[on_left:])
    )
    step = max(_SHORTEST_AXIS / (count - 1), _LEAST_STEP)

    def across(rank: float) -> float:
        return left_room + (rank - 1) * step

    groups = _cliques(ranking)
    first_row = _AXIS_TOP + _BAR_STEP * len(groups) + _ROW
    ruler_end = across(1 + ranking.critical_difference)
    svg = _Canvas(
        max(across(count) + right_room, ruler_end + _MARGIN), first_row + _ROW * (on_left - 1) + _MARGIN
    )

    svg.line((across(1), _RULER_TOP), (ruler_end, _RULER_TOP))
    for end in (across(1), ruler_end):
        svg.line((end, _RULER_TOP - 4), (end, _RULER_TOP + 4))
    svg.text(across(1), _RULER_TOP - 10, f"Critical difference {ranking.critical_difference:.2f}", "start")

    svg.line((across(1), _AXIS_TOP), (across(count), _AXIS_TOP))
    for tick in range(1, count + 1):
        svg.line((across(tick), _AXIS_TOP - 5), (across(tick), _AXIS_TOP))
        svg.text(across(tick), _AXIS_TOP - 10, str(tick), "middle")

    for place, (label, rank) in enumerate(zip(labels, ranks, strict=True)):
        is_left = place < on_left
        down = first_row + _ROW * (place if is_left else count - 1 - place)
        side, edge = (-1, across(1)) if is_left else (1, across(count))
        svg.line((across(rank), _AXIS_TOP), (across(rank), down), (edge + side * (_OVERHANG - 6), down))
        svg.text(edge + side * _OVERHANG, down + 4, label, "end" if is_left else "start")

    for place, (first, last) in enumerate(groups, 1):
        down = _AXIS_TOP + _BAR_STEP * place + 3
        svg.line((across(ranks[first]) - 2, down), (across(ranks[last]) + 2, down), colour=_ACCENT, width=4)
    return svg.finished()


def _cliques(ranking: Ranking) -> list[tuple[int, int]]:
    """The first and last place of each longest run of methods, two or more, of which no two differ."""
    names, differing = list(ranking.mean_ranks), {(each.better, each.worse) for each in ranking.differences}
    first_by_last: dict[int, int] = {}
    for first, name in enumerate(names):
        last = first + sum((name, other) not in differing for other in names[first + 1 :])
        first_by_last.setdefault(last, first)
    return [(first, last) for last, first in first_by_last.items() if first < last]


class _Canvas:
    def __init__(self, width: float, height: float) -> None:
        size = {"width": f"{width:.0f}", "height": f"{height:.0f}"}
        font = {"font-family": "sans-serif", "font-size": str(_FONT_SIZE), "fill": _INK}
        view = {"xmlns": "http://www.w3.org/2000/svg", "viewBox": "0 0 {width} {height}".format(**size)}
        self._root = ElementTree.Element("svg", view | size | font)
        ElementTree.SubElement(self._root, "title").text = "Mean ranks, where 1 is best"
        ElementTree.SubElement(self._root, "rect", size, fill="white")

    def line(self, *points: tuple[float, float], colour: str = _INK, width: float = 1) -> None:
        path = " ".join(f"{across:.1f},{down:.1f}" for across, down in points)
        style = {"fill": "none", "stroke": colour, "stroke-width": str(width)}
        ElementTree.SubElement(self._root, "polyline", style, points=path)

    def text(self, across: float, down: float, words: str, anchor: str) -> None:
        place = {"x": f"{across:.1f}", "y": f"{down:.1f}", "text-anchor": anchor}
        ElementTree.SubElement(self._root, "text", place).text = words

    def finished(self) -> str:
        ElementTree.indent(self._root)
        return ElementTree.tostring(self._root, "unicode") + "\n"
