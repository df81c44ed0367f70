"""Histograms, line charts, scatter plots and structural formulas, as inline SVG."""

import base64
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from ocnet.arrays import Array
from ocnet.io.display.drawings import draw_molecule

# Distinguishable with the common color-vision deficiencies.
COLORS = ("#2f6fde", "#f08a24", "#12a383", "#c4459b", "#6b4fbb", "#d1b000", "#d43f3a", "#56b4e9")
_TEXT_COLOR, _GRID_COLOR = "#566074", "#e6e9f0"
_STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": "#b9c0cf",
    "axes.grid": True,
    "axes.labelcolor": _TEXT_COLOR,
    "axes.prop_cycle": cycler(color=COLORS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.family": "sans-serif",
    "font.size": 9,
    "grid.color": _GRID_COLOR,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "legend.handlelength": 1.2,
    "svg.fonttype": "none",
    "svg.hashsalt": "ocnet",
    "text.color": _TEXT_COLOR,
    "text.parse_math": False,  # A $ in a user's text must not start math mode.
    "xtick.color": _TEXT_COLOR,
    "ytick.color": _TEXT_COLOR,
}
_MAX_LABEL_LENGTH = 44
_MIN_HISTOGRAM_VALUE_COUNT = 10
_OMITTED_METADATA = ("Creator", "Date", "Format", "Type")

Series = Mapping[str, tuple[ArrayLike, ArrayLike]]  # x and y, by legend entry.


@dataclass(frozen=True)
class Chart:
    """An SVG chart with its caption."""

    title: str
    svg: Markup
    note: str = ""


def plot_histogram(title: str, edges: Array, counts: Mapping[str, Array], x_label: str) -> Chart:
    """Plot each group's `counts` in the bins between `edges`, captioned with `title` and `x_label`.

    Each group is normalized, so that a small one is visible beside a large one. A very small one is drawn as markers.
    """
    with _open_chart(x_label, "fraction (%)") as (axes, svg):
        for color, (name, count) in zip(COLORS, counts.items(), strict=False):
            if np.sum(count) < _MIN_HISTOGRAM_VALUE_COUNT:
                centers = (edges[:-1] + edges[1:])[count > 0] / 2
                axes.plot(centers, np.zeros_like(centers), "^", color=color, label=name, clip_on=False, zorder=3)
                continue
            percentages = 100 * np.divide(count, np.sum(count))
            axes.stairs(percentages, edges, fill=True, alpha=0.18, color=color)
            axes.stairs(percentages, edges, color=color, linewidth=1.3, label=name)
        axes.set_ylim(0, axes.get_ylim()[1] * (1.03 + 0.1 * len(counts)))  # Leave space for the legend.
    return Chart(title, _to_markup(svg))


def plot_lines(
    title: str, series: Series, x_label: str, y_label: str, *, background: Sequence[tuple] = (), note: str = ""
) -> Chart:
    """Plot `series` against `x_label` and `y_label`, over gray `background` curves, with `title` and `note`."""
    with _open_chart(x_label, y_label) as (axes, svg):
        for x, y in background:
            axes.plot(x, y, color="#c3c9d6", linewidth=0.9)
        for name, (x, y) in series.items():
            axes.plot(x, y, label=name, linewidth=1.7, marker="o" if np.size(x) < 10 else "", markersize=3.5)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return Chart(title, _to_markup(svg), note)


def plot_scatter(
    title: str, series: Series, x_label: str, y_label: str, *, is_parity: bool = False, note: str = ""
) -> Chart:
    """Plot the points of `series` against `x_label` and `y_label`, with `title` and `note`.

    `is_parity` adds the diagonal. The points are rasterized, so the size does not grow with their number.
    """
    with _open_chart(x_label, y_label) as (axes, svg):
        for name, (x, y) in series.items():
            size, alpha = (22, 0.85) if np.size(x) < 300 else (7, 0.4)
            axes.scatter(x, y, size, alpha=alpha, linewidths=0, label=name, rasterized=True)
            if np.issubdtype(np.asarray(x).dtype, np.integer):
                axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        if is_parity:
            limits = min(axes.get_xlim()[0], axes.get_ylim()[0]), max(axes.get_xlim()[1], axes.get_ylim()[1])
            axes.plot(limits, limits, color=_TEXT_COLOR, linewidth=0.8, linestyle=(0, (4, 3)))
            axes.set(xlim=limits, ylim=limits)
    return Chart(title, _to_markup(svg), note)


def encode_drawing(smiles: str | None) -> str:
    """Return the structural formula of `smiles` as SVG in base 64, or an empty string for None."""
    return base64.b64encode(draw_molecule(smiles).encode()).decode() if smiles else ""


@contextmanager
def _open_chart(x_label: str, y_label: str) -> Iterator[tuple[Axes, io.StringIO]]:
    svg = io.StringIO()
    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser renders the text in its own fonts.
        figure = Figure(figsize=(3.7, 2.6))
        axes = figure.add_axes(
            (0.165, 0.17, 0.81, 0.8), xlabel=_truncate_label(x_label), ylabel=_truncate_label(y_label)
        )
        axes.locator_params(nbins=6)
        yield axes, svg
        handles, names = axes.get_legend_handles_labels()
        if any(names):
            axes.legend(handles, map(_truncate_label, names))
        figure.savefig(svg, format="svg", dpi=180, transparent=True, metadata=dict.fromkeys(_OMITTED_METADATA))


def _truncate_label(label: str) -> str:
    return label if len(label) <= _MAX_LABEL_LENGTH else f"{label[: _MAX_LABEL_LENGTH - 1]}…"


def _to_markup(svg: io.StringIO) -> Markup:
    """Mark `svg` as safe for the template: Matplotlib has escaped its text."""
    return Markup("<svg" + svg.getvalue().partition("<svg")[2])
