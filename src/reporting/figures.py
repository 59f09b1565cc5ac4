"""Plots. A page embeds them, and `report` also saves each as a file."""

import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rvsl.reporting.strips import Shown

_WIDTH = 5.2  # inches
_RIGHT = "#12894a"
_SMOOTHED_OVER = 0.04  # share of a curve
_DASHES = ("-", "--", ":", "-.")  # for when the ten colours run out


def line_plot(lines: Mapping[str, pd.Series], title: str, x_label: str, y_label: str = "") -> Figure:
    figure = Figure(figsize=(_WIDTH, 3.2 + 0.08 * len(lines)), layout="constrained")
    axes = figure.subplots()
    for index, (name, line) in enumerate(lines.items()):
        style: dict[str, Any] = {"marker": "." if len(line) <= 20 else None, "linestyle": _DASHES[index // 10 % 4]}
        axes.plot(line.index, line, label=textwrap.fill(name, 40), linewidth=1.3, **style)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return _finished(figure, title)


def loss_plot(terms: Mapping[str, pd.Series], title: str) -> Figure:
    """Terms differ a hundredfold, so each has a plain axis of its own, fitted to its running mean."""
    rows = -(-len(terms) // 2)
    figure = Figure(figsize=(_WIDTH, 0.6 + 1.4 * rows), layout="constrained")
    for place, (name, line) in enumerate(terms.items(), start=1):
        axes = figure.add_subplot(rows, min(2, len(terms)), place)
        axes.plot(line.rolling(1 + round(_SMOOTHED_OVER * len(line)), min_periods=1, center=True).mean(), linewidth=1.3)
        axes.plot(line, color="C0", alpha=0.2, linewidth=0.6, scaley=False)
        axes.set_title(name.replace("_", " "), fontsize=9, parse_math=False)
        axes.tick_params(labelsize=8)
    figure.supxlabel("step", fontsize=9)
    return _finished(figure, title)


def dot_plot(scores: pd.DataFrame, title: str, references: Mapping[str, float]) -> Figure:
    """Each method's mean and deviation in per cent, on a line of its own, one colour per setting."""
    methods = scores.groupby("method")["mean"].max().sort_values().index
    figure = Figure(figsize=(_WIDTH, 1.4 + 0.3 * len(methods)), layout="constrained")
    axes = figure.subplots()
    for index, (setting, rows) in enumerate(scores.groupby("setting")):
        places = methods.get_indexer(rows.method) + (0.12 * (index - 2.5) if setting else 0)
        style: dict[str, Any] = {"label": setting} if setting else {"color": "black"}
        axes.errorbar(100 * rows["mean"], places, xerr=100 * rows["std"].fillna(0), fmt="o", markersize=4, **style)
    for name, value in references.items():
        axes.axvline(100 * value, color="grey", linestyle="--", linewidth=1, label=name)
    axes.set_yticks(range(len(methods)), [textwrap.fill(name, 28) for name in methods], fontsize=8, parse_math=False)
    axes.set(xlabel="mAP (%)", ylim=(-0.6, len(methods) - 0.4))
    return _finished(figure, title)


def ranking_plot(strips: Mapping[str, Sequence[Shown]], title: str) -> Figure:
    """One query in a row for each method, followed by its nearest images. A frame marks the same vehicle."""
    columns, side = max(map(len, strips.values())), 0.46
    figure = Figure(figsize=(1.6 + side * columns, 0.35 + side * len(strips)))
    axes = figure.add_axes((1.6 / figure.get_figwidth(), 0, side * columns / figure.get_figwidth(), 1))
    for row, strip in enumerate(strips.values()):
        for column, shown in enumerate(strip):
            left, right, top, bottom = column + 0.05, column + 0.95, row + 0.05, row + 0.95
            shift = 0.0 if column else -0.15
            axes.imshow(shown.image, extent=(left + shift, right + shift, bottom, top), interpolation="none")
            if shown.correct:
                axes.fill([left, right, right, left], [top, top, bottom, bottom], fill=False, color=_RIGHT, lw=2.5)
    axes.set(xlim=(-0.15, columns), ylim=(len(strips), -0.35 / side), aspect="auto", xticks=[], frame_on=False)
    axes.set_yticks(np.arange(len(strips)) + 0.5, [textwrap.fill(name, 26) for name in strips], parse_math=False)
    axes.tick_params(labelsize=7, length=0)
    axes.text(-0.1, -0.2, title, fontsize=8, parse_math=False)
    figure.set_label(title)
    return figure


def _finished(figure: Figure, title: str) -> Figure:
    for axes in figure.axes:
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
    if labels := figure.axes[0].get_legend_handles_labels()[1]:
        columns = 3 if max(map(len, labels)) < 24 else 2
        for text in figure.legend(loc="outside lower center", ncols=columns, fontsize=8, frameon=False).get_texts():
            text.set_parse_math(False)
    figure.suptitle(textwrap.fill(title, 60), fontsize=11, parse_math=False)
    figure.set_label(title)
    return figure
