"""Draws the page's pictures as inline SVG."""

from __future__ import annotations

import io
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from kb.engine.table import Codes, Floats
from kb.extras import needs_extra
from kb.grammar.problems import display_width, visible
from kb.grammar.times import print_date
from kb.report.curves import Chart
from kb.report.hypergraph import Incidence

with needs_extra("report"):
    import matplotlib.style
    from markupsafe import Markup
    from matplotlib.axes import Axes
    from matplotlib.backends.backend_svg import FigureCanvasSVG
    from matplotlib.figure import Figure

CLASS_COLOURS = ("#4e8fc7", "#e8994a", "#55ad89", "#c9699b", "#8d7cc9", "#c4b03f", "#5fbdd1", "#a8795a")
OTHER_COLOUR = "#a9b1ba"
"""Shared by the classes that come after those with a colour of their own."""

_INK, _FAINT, _ACCENT = "#1d2733", "#c5ccd4", "#1f5fa6"
_METADATA = ("Creator", "Date", "Format", "Type")
_BINS = 36
_LONGEST_NAME = 36
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "kb",
    "text.parse_math": False,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans"],
    "axes.edgecolor": _FAINT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.formatter.limits": (-4, 7),
    "xtick.color": "#5b6775",
    "ytick.color": "#5b6775",
    "ytick.major.size": 0,
}
_one_at_a_time = threading.Lock()


def draw_chart(chart: Chart, labels: Codes | None) -> Markup:
    """The curves, numbered, over a histogram that is stacked by class."""
    with _canvas(4.6, 1.85, (0.085, 0.2, 0.89, 0.73)) as axes:
        if chart.values is not None and labels is not None:
            _draw_histogram(axes, chart.grid, chart.values, labels)
        for number, curve in enumerate(chart.curves, 1):
            axes.plot(chart.grid, curve.degrees, color=_INK, linewidth=1.3, clip_on=False)
            level = 1 - number / (len(chart.curves) + 1)
            place = _crossing(chart.grid, curve.degrees, level)
            axes.plot(*place, "o", color=_INK, markersize=12, clip_on=False, zorder=3)
            axes.text(*place, str(number), color="white", ha="center", va="center_baseline", size=8, zorder=4)
        axes.set(xlim=chart.grid[[0, -1]], ylim=(0, 1), yticks=[0, 0.5, 1], yticklabels=["0", "½", "1"])
        if chart.axis.kind == "date":
            axes.locator_params("x", nbins=4, integer=True)
            axes.xaxis.set_major_formatter(lambda day, _: print_date(round(day)))
        else:
            axes.locator_params("x", nbins=6)
        return _as_svg(axes, f"Thresholds on {chart.axis.name}")


def _draw_histogram(axes: Axes, grid: Floats, values: Floats, labels: Codes) -> None:
    known = ~np.isnan(values)
    if not known.any():
        return
    values, labels = values[known], labels[known]
    inside = values[(grid[0] <= values) & (values <= grid[-1])]
    edges = _bin_edges(inside, grid[0], grid[-1])
    bins = np.searchsorted(edges, values, "right").clip(1, len(edges) - 1) - 1
    layers = np.where((labels >= 0) & (labels < len(CLASS_COLOURS)), labels, len(CLASS_COLOURS))
    heights = np.zeros(len(edges) - 1)
    scale = 0.92 / np.bincount(bins).max()
    for layer in np.flatnonzero(np.bincount(layers)):
        tops = heights + scale * np.bincount(bins[layers == layer], minlength=len(heights))
        colour = (*CLASS_COLOURS, OTHER_COLOUR)[layer]
        axes.stairs(tops, edges, baseline=heights, fill=True, color=colour, alpha=0.7, linewidth=0)
        heights = tops


def _bin_edges(values: Floats, low: float, high: float) -> Floats:
    """Histogram bin edges. For values that come in steps, bins span whole steps, to avoid false gaps."""
    distinct = np.unique(values[:10_000])
    width = (high - low) / _BINS
    if len(distinct) > 1:
        step = float(np.diff(distinct).min())
        width = step * max(round(width / step), 1) if step < 8 * width else 4 * width
        low = distinct[0] - min(step, width) / 2
    return low + width * np.arange(np.ceil((high - low) / width) + 1)


def _crossing(grid: Floats, degrees: Floats, level: float) -> tuple[float, float]:
    """Where a curve first passes a level, else where it comes closest."""
    passes = np.flatnonzero(np.diff(degrees >= level))
    if len(passes):
        return grid[passes[0] : passes[0] + 2].mean(), level
    closest = np.abs(degrees - level).argmin()
    return grid[closest], degrees[closest]


def draw_hypergraph(graph: Incidence) -> Markup:
    """A row for each vertex, and for each edge an upright line with a dot on each of its vertices."""
    names = [_shortened(visible(name)) for name in graph.names]
    margin = min(0.03 + 0.0095 * max(map(display_width, names)), 0.5)
    with _canvas(9.4, 0.22 * len(names) + 0.1, (margin, 0, 0.995 - margin, 1)) as axes:
        rows, edges = np.nonzero(graph.members)
        for row in range(graph.chosen):
            axes.axhspan(row - 0.42, row + 0.42, color="#e8f0f9", linewidth=0)
        for edge in np.unique(edges):
            axes.plot([edge, edge], rows[edges == edge][[0, -1]], color=_FAINT, linewidth=1)
        is_chosen = rows < graph.chosen
        is_alone = is_chosen & (graph.members[: graph.chosen].sum(axis=0) == 1)[edges]
        for dots, colour, size in (
            (~is_chosen, OTHER_COLOUR, 4),
            (is_chosen, _ACCENT, 6),
            (is_alone, "#d9731a", 8),
        ):
            axes.plot(edges[dots], rows[dots], "o", color=colour, markersize=size)
        axes.set(xlim=(-1, max(graph.members.shape[1], 16)), ylim=(len(names) - 0.4, -0.6), xticks=[])
        axes.spines["bottom"].set_visible(False)
        for tick in axes.set_yticks(range(len(names)), names)[: graph.chosen]:
            tick.label1.set(color=_INK, weight="bold")
        return _as_svg(axes, "The hypergraph of the reduct")


def _shortened(name: str) -> str:
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[-half:]}"


@contextmanager
def _canvas(width: float, height: float, box: tuple[float, float, float, float]) -> Iterator[Axes]:
    """Gives axes in kb's own style, apart from the user's global Matplotlib settings. Sizes are inches."""
    with _one_at_a_time, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # The browser sets the text in its own fonts, so missing glyphs do not matter.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")
        yield Figure((width, height), frameon=False).add_axes(box, facecolor="none")


def _as_svg(axes: Axes, description: str) -> Markup:
    """The figure as inline SVG, without the file header and the group ids, which would repeat."""
    file = io.StringIO()
    FigureCanvasSVG(axes.get_figure(root=True)).print_svg(file, metadata=dict.fromkeys(_METADATA))  # type: ignore[no-untyped-call]
    found = re.search(r'<svg [^>]*viewBox="([^"]*)"[^>]*>(.*)', file.getvalue(), re.DOTALL)
    assert found
    opening = Markup('<svg viewBox="{}" role="img" aria-label="{}">').format(found[1], visible(description))
    return opening + Markup(re.sub(r'<g id="[^"]*"', "<g", found[2]))
