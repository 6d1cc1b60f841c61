"""The data of each kind of chart, and its drawing as SVG. The type of the data picks the drawing."""

from __future__ import annotations

import io
import re
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import singledispatch
from typing import Literal, NamedTuple

import numpy as np

from kb.engine.outcomes import AmountSummary
from kb.engine.outcomes.summaries import ClassCurves, Confusion
from kb.engine.table import Codes, Floats
from kb.extras import needs_extra
from kb.grammar.problems import display_width
from kb.grammar.times import DAY, FIRST_DAY, LAST_DAY, MINUTE, print_date, print_time
from kb.report.curves import TAIL, ThresholdChart
from kb.report.diagrams import Incidence, shortened
from kb.report.effects import EffectCurve

with needs_extra("report"):
    import matplotlib.style
    from matplotlib.axes import Axes
    from matplotlib.backends.backend_svg import FigureCanvasSVG
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

CLASS_COLOURS = ("#4e8fc7", "#e8994a", "#55ad89", "#c9699b", "#8d7cc9", "#c4b03f", "#5fbdd1", "#a8795a")
OTHER_COLOUR = "#a9b1ba"
"""Shared by the classes that come after those with a colour of their own."""

_INK, _FAINT, _GRID, _ACCENT = "#1d2733", "#c5ccd4", "#e9edf2", "#1f5fa6"
_METADATA = ("Creator", "Date", "Format", "Type")
_THOUSANDS = ((1e9, "bn"), (1e6, "M"), (1e3, "k"))
_BINS = 36
_LONGEST_NAME, _LONGEST_CATEGORY = 36, 20
_FEW_VALUES = 12  # Up to here each value of a curve gets a dot.
_CLOCK_STEPS = (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440)
"""The minutes that may lie between the ticks of a time axis."""
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "kb",
    "text.parse_math": False,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans"],
    "axes.titley": 1,
    "axes.edgecolor": _FAINT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.formatter.limits": (-4, 7),
    "axes.labelcolor": "#5b6775",
    "xtick.color": "#5b6775",
    "ytick.color": "#5b6775",
    "ytick.major.size": 0,
}
_one_at_a_time = threading.Lock()


class Thresholds(NamedTuple):
    """A chart's curves, numbered, over a histogram of its rows that is stacked by their `labels`."""

    chart: ThresholdChart
    labels: Codes | None


class ValueScale(NamedTuple):
    """The ends of an axis of shares or of amounts."""

    low: float
    top: float
    is_share: bool = True


class EffectChart(NamedTuple):
    """The shares of these `classes`, or the amounts. A blank is a hollow diamond set apart.

    An `earlier` curve is drawn behind, in grey.
    """

    curve: EffectCurve
    classes: Sequence[int]
    scale: ValueScale
    earlier: EffectCurve | None = None


class FitChart(NamedTuple):
    """Predicted against actual amounts. Rows are counted in cells, so that none can be read off."""

    actual: Floats
    predicted: Floats


class Roc(NamedTuple):
    """Each class's curve, with a dot where its decisions lie."""

    curves: Sequence[ClassCurves]
    confusion: Confusion


class Calibration(NamedTuple):
    curves: Sequence[ClassCurves]
    classes: Sequence[str]


class Svg(NamedTuple):
    """`content` is markup, in which Matplotlib has escaped the text."""

    view_box: str
    content: str
    description: str


def class_colours(classes: Sequence[str]) -> dict[str, str]:
    return dict(zip(classes, CLASS_COLOURS, strict=False))


def shared_scale(curves: Sequence[EffectCurve], classes: Sequence[int], is_share: bool) -> ValueScale:
    """One scale that fits all the effects on these classes."""
    values = [part[..., classes] for each in curves for part in (each.shares, each.blank) if part is not None]
    least, greatest = min(map(np.nanmin, values)), max(map(np.nanmax, values))
    if is_share:
        return ValueScale(0, _scale_top(greatest))
    margin = (greatest - least) / 12 or abs(least) / 4 or 1
    return ValueScale(least - margin, greatest + margin, is_share=False)


@singledispatch
def draw(figure: object) -> Svg:
    raise TypeError(f"there is no drawing for a {type(figure).__name__}")


@draw.register
def _draw_thresholds(figure: Thresholds) -> Svg:
    chart, labels = figure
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
        _label_values(axes, chart.axis.kind, chart.grid)
        return _as_svg(axes, f"Thresholds on {chart.axis.name}")


def _label_values(axes: Axes, kind: str, grid: Floats, most: int = 6) -> None:
    """Puts ticks along the bottom, as numbers, days or times of day."""
    if kind == "number":
        axes.locator_params("x", nbins=most, integer=bool((grid % 1 == 0).all()))
    elif kind == "date" and grid[-1] - grid[0] > 3:
        axes.locator_params("x", nbins=most - 2, integer=True)
        axes.xaxis.set_major_formatter(lambda day, _: print_date(min(max(round(day), FIRST_DAY), LAST_DAY)))
    else:
        low, high = grid[[0, -1]] * DAY / MINUTE
        most, spell = (most, print_time) if kind == "time" else (most // 2, print_date)
        step = next((each for each in _CLOCK_STEPS if high - low <= most * each), _CLOCK_STEPS[-1])
        ticks = np.arange(np.ceil(low / step), np.floor(high / step) + 1) * step * MINUTE / DAY
        axes.set_xticks(ticks, [spell(tick).strip('"') for tick in ticks.tolist()])


@draw.register
def _draw_fit(figure: FitChart) -> Svg:
    actual, predicted = figure
    low, high = np.quantile([actual, predicted], [TAIL / 2, 1 - TAIL / 2])
    margin = (high - low) / 25 or abs(low) / 4 or 1
    ends = low - margin, high + margin
    counts, edges, _ = np.histogram2d(predicted.clip(*ends), actual.clip(*ends), _BINS, [ends, ends])
    middles, (across, up) = (edges[:-1] + edges[1:]) / 2, np.nonzero(counts)
    with _canvas(4.6, 3.6, (0.15, 0.14, 0.8, 0.83)) as axes:
        axes.plot(ends, ends, "--", color=OTHER_COLOUR, linewidth=1)
        sizes = 4 + 44 * counts[across, up] / counts.max()
        axes.scatter(middles[across], middles[up], sizes, color=CLASS_COLOURS[0], alpha=0.8, linewidths=0)
        axes.set(xlim=ends, ylim=ends, xlabel="Predicted", ylabel="Actual")
        _label_scale(axes, "x", is_share=False)
        _label_scale(axes, "y", is_share=False)
        return _as_svg(axes, "Predicted against actual")


@draw.register
def _draw_lift(summary: AmountSummary) -> Svg:
    places = np.arange(len(summary.bands)) + 1
    with _canvas(4.6, 2.6, (0.15, 0.18, 0.82, 0.78)) as axes:
        axes.bar(places, [each.actual / each.exposure for each in summary.bands], color=CLASS_COLOURS[0])
        expected = [each.expected / each.exposure for each in summary.bands]
        axes.plot(places, expected, "o-", color=_INK, linewidth=1.2, markersize=4)
        axes.set(xticks=places, xlabel="Band", ylabel="Rate")
        _label_scale(axes, "y", is_share=False)
        return _as_svg(axes, "Actual and expected rates by band")


@draw.register
def _draw_effect(figure: EffectChart) -> Svg:
    along = _draw_category_effect if figure.curve.categories else _draw_number_effect
    return along(
        figure.curve, {index: CLASS_COLOURS[index] for index in figure.classes}, figure.scale, figure.earlier
    )


def _draw_number_effect(
    effect: EffectCurve, colours: Mapping[int, str], scale: ValueScale, earlier: EffectCurve | None
) -> Svg:
    grid = effect.grid
    span = grid[-1] - grid[0] or abs(grid[0]) or 1
    aside = grid[-1] + span / 7
    with _canvas(3.3, 1.75, (0.125, 0.14, 0.855, 0.81)) as axes:
        if earlier and not earlier.categories:
            axes.plot(earlier.grid, earlier.shares[:, list(colours)], "--", c=OTHER_COLOUR, lw=1.5)
        for index, colour in colours.items():
            marker = "o" if len(grid) <= _FEW_VALUES else ""
            axes.plot(grid, effect.shares[:, index], c=colour, lw=2, marker=marker, ms=4, clip_on=False)
            if effect.blank is not None:
                _draw_blank(axes, aside, effect.blank[index], colour)
        axes.set(xlim=(grid[0] - span / 50, grid[-1] + span / 50), ylim=scale[:2])
        _label_values(axes, effect.axis.kind, grid, most=4)
        axes.set_xticks(
            [tick for tick in axes.get_xticks() if grid[0] - span / 50 <= tick <= grid[-1] - span / 25]
        )
        axes.set_xlim(grid[0] - span / 50, aside + span / 14)
        if effect.blank is not None:
            axes.set_xticks([aside], ["blank"], minor=True, style="italic")
            axes.tick_params("x", which="minor", length=3.5)
        _label_scale(axes, "y", scale.is_share)
        return _as_svg(axes, f"The effect of {effect.axis.name}")


def _draw_category_effect(
    effect: EffectCurve, colours: Mapping[int, str], scale: ValueScale, earlier: EffectCurve | None
) -> Svg:
    names = [shortened(name, _LONGEST_CATEGORY) for name in effect.categories]
    if effect.blank is not None:
        names.append("blank")
    margin = min(0.05 + 0.022 * max(map(display_width, names)), 0.55)
    height = max(1.75, 0.17 * len(names) + 0.3)
    with _canvas(3.3, height, (margin, 0.245 / height, 0.94 - margin, 1 - 0.33 / height)) as axes:
        axes.hlines(range(len(names)), scale.low, scale.top, color=_GRID, linewidth=1)
        if earlier and earlier.categories == effect.categories:
            axes.plot(earlier.shares[:, list(colours)], earlier.grid, "o", color=_FAINT, markersize=6.5)
        for index, colour in colours.items():
            axes.plot(effect.shares[:, index], effect.grid, "o", color=colour, markersize=6.5, clip_on=False)
            if effect.blank is not None:
                _draw_blank(axes, effect.blank[index], len(names) - 1, colour)
        for tick in axes.set_yticks(range(len(names)), names)[len(effect.categories) :]:
            tick.label1.set(style="italic")
        axes.set(xlim=scale[:2], ylim=(len(names) - 0.5, -0.5))
        _label_scale(axes, "x", scale.is_share)
        return _as_svg(axes, f"The effect of {effect.axis.name}")


def _draw_blank(axes: Axes, across: float, up: float, colour: str) -> None:
    axes.plot(across, up, "D", c=colour, markerfacecolor="white", markeredgewidth=1.5, ms=5.5, clip_on=False)


def _label_scale(axes: Axes, side: Literal["x", "y"], is_share: bool = True) -> None:
    axes.locator_params(side, nbins=4, steps=[1, 2, 2.5, 5, 10])
    (axes.xaxis if side == "x" else axes.yaxis).set_major_formatter(
        PercentFormatter(1) if is_share else _short_amount
    )
    axes.grid(axis=side, color=_GRID, linewidth=1)
    axes.set_axisbelow(True)


def _short_amount(amount: float, _: float) -> str:
    size, letter = next((each for each in _THOUSANDS if abs(amount) >= each[0]), (1, ""))
    return f"{amount / size:.6g}{letter}"


@draw.register
def _draw_roc(figure: Roc) -> Svg:
    curves, confusion = figure
    colours = class_colours(confusion.classes)
    recalls = {each.name: each.recall or 0 for each in confusion.by_class()}
    with _square(1, "Others flagged (false alarms)", "Class found (recall)") as axes:
        for each in curves:
            colour = colours.get(each.name, OTHER_COLOUR)
            axes.plot(*zip(*each.roc, strict=True), color=colour, linewidth=2, clip_on=False)
            recall, own = recalls[each.name], confusion.class_totals[each.name] / confusion.total
            false_alarms = (confusion.decided_share(each.name) - recall * own) / (1 - own)
            axes.plot(
                false_alarms, recall, "o", color=colour, markeredgecolor=_INK, markersize=7, clip_on=False
            )
        return _as_svg(axes, "ROC curves")


@draw.register
def _draw_calibration(figure: Calibration) -> Svg:
    curves, colours = figure.curves, class_colours(figure.classes)
    greatest = max(max(band.chance, band.observed) for each in curves for band in each.bands)
    with _square(_scale_top(greatest), "Chance that the rules gave", "Share that were of the class") as axes:
        for each in curves:
            points = zip(*((band.chance, band.observed) for band in each.bands), strict=True)
            colour = colours.get(each.name, OTHER_COLOUR)
            axes.plot(*points, "o-", color=colour, linewidth=1.2, markersize=5, clip_on=False)
        return _as_svg(axes, "Calibration")


def _scale_top(greatest: float) -> float:
    """A round end for a scale of shares, so that a rare class does not lie flat along the axis."""
    return next((top for top in (0.004, 0.01, 0.02, 0.04, 0.1, 0.2, 0.4, 0.6, 0.8) if greatest <= top), 1.0)


@contextmanager
def _square(top: float, across: str, up: str) -> Iterator[Axes]:
    """Axes of shares from 0 to `top`, with the diagonal."""
    with _canvas(4.6, 3.3, (0.15, 0.15, 0.8, 0.82)) as axes:
        axes.plot([0, top], [0, top], "--", color=OTHER_COLOUR, linewidth=1)
        axes.set(xlim=(0, top), ylim=(0, top), xlabel=across, ylabel=up)
        _label_scale(axes, "x")
        _label_scale(axes, "y")
        yield axes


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


@draw.register
def _draw_hypergraph(graph: Incidence) -> Svg:
    """A row for each vertex, and for each edge an upright line with a dot on each of its vertices."""
    names = [shortened(name, _LONGEST_NAME) for name in graph.names]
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


@contextmanager
def _canvas(width: float, height: float, box: tuple[float, float, float, float]) -> Iterator[Axes]:
    """Gives axes in kb's own style, apart from the user's global Matplotlib settings. Sizes are inches."""
    with _one_at_a_time, matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # The browser sets the text in its own fonts, so missing glyphs do not matter.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")
        yield Figure((width, height), frameon=False).add_axes(box, facecolor="none")


def _as_svg(axes: Axes, description: str) -> Svg:
    """The figure as inline SVG, without the file header and the group ids, which would repeat."""
    for axis in (axes.xaxis, axes.yaxis):
        if not axis.get_label_text():
            axis.set_label_coords(0, 0)  # Else Matplotlib measures every tick to place the empty label.
    file = io.StringIO()
    FigureCanvasSVG(axes.get_figure(root=True)).print_svg(file, metadata=dict.fromkeys(_METADATA))  # type: ignore[no-untyped-call]
    found = re.search(r'<svg [^>]*viewBox="([^"]*)"[^>]*>(.*)</svg>', file.getvalue(), re.DOTALL)
    assert found
    return Svg(found[1], re.sub(r'<g id="[^"]*"', "<g", found[2]), description)
