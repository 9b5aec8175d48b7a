"""Draw the charts of docs/performance.md from its own tables, so that each figure stands once."""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import NamedTuple

from matplotlib import rcParams
from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
MET, MISSED = "#2a6fb0", "#d9822b"


class Bar(NamedTuple):
    label: str
    table: str  # the start of its first heading
    row: str  # the start of the peer's
    column: int
    aim: float


BARS = [
    Bar("Start four tasks: mpirun", "Four no-op", "mpirun", 2, 2),
    Bar("Start a gang on Spark: a barrier stage", "Start a gang", "A barrier", 2, 2),
    Bar("16 fits: a fresh process each", "16 small", "A fresh", 2, 2.5),
    Bar("16 fits: Spark's map", "16 small", "Spark's `map`, on new", 2, 1),
    Bar("All-reduce on one host, 1 KiB: Open MPI", "Two ranks, shared", "Open MPI", 1, 1),
    Bar("The same, 16 MiB", "Two ranks, shared", "Open MPI", 4, 2),
    Bar("The same, 100 MiB", "Two ranks, shared", "Open MPI", 5, 2),
    Bar("All-reduce by TCP, 1 MiB: Open MPI", "Two ranks, TCP", "Open MPI", 3, 1),
    Bar("The same, 100 MiB: Gloo", "Two ranks, TCP", "Gloo", 5, 1),
    Bar("Count lines: Polars", "Millions of records", "Count", 2, 1.1),
    Bar("The same, in small pages", "Millions of records", "The same", 2, 1.1),
    Bar("Parse two columns: Polars", "Millions of records", "Parse", 2, 2),
    Bar("Rows into tf.data: decode_csv", "Millions of records", "200 MB", 2, 25),
    Bar("TFRecords into tf.data: parse_example", "Millions of records", "TFRecords", 2, 8),
    Bar("Read HDFS: Hadoop's client", "MB a second", "Four threads", 2, 1),
]


def read_table(heading: str) -> list[list[str]]:
    for block in (DOCS / "performance.md").read_text().split("\n\n"):
        if block.startswith(f"| {heading}"):
            lines = [line.strip("|").split("|") for line in block.splitlines() if "---" not in line]
            return [[cell.strip() for cell in line] for line in lines]
    sys.exit(f"performance.md has no table that starts with {heading!r}")


def read_ratio(bar: Bar) -> float:
    """The first in brackets, or else the whole cell."""
    cell = next(row for row in read_table(bar.table) if row[0].startswith(bar.row))[bar.column]
    found = re.search(r"\(([\d.]+)x\)", cell)
    return float(found[1] if found else cell)


def draw_ratios() -> Figure:
    figure = Figure((8, 4.6), layout="constrained")
    axes, ratios = figure.subplots(), [read_ratio(bar) for bar in BARS]
    labels, aims = [bar.label for bar in BARS], [bar.aim for bar in BARS]
    colors = [MET if ratio >= aim else MISSED for ratio, aim in zip(ratios, aims)]
    axes.barh(labels, ratios, color=colors)
    axes.plot(aims, labels, "k|", markersize=15, label="The aim; a miss is orange")
    for place, (ratio, aim) in enumerate(zip(ratios, aims)):
        axes.text(max(ratio, aim) * 1.05, place, f"{ratio:g}", va="center")
    axes.set(xscale="log", xlim=(0.5, 100), xlabel="The peer's time, as a multiple of Gangline's")
    axes.set_xticks([1, 2, 5, 10, 20, 50], ["1", "2", "5", "10", "20", "50"])
    axes.invert_yaxis()
    axes.legend(loc="upper right", frameon=False)
    return figure


def draw_model() -> Figure:
    figure = Figure((8, 3.4), layout="constrained")
    axes = figure.subplots()
    (_, *hosts), *rows = read_table("Modelled, by hosts")
    for number, (label, *cells) in enumerate(rows):
        style = f"C{number // 2}o{'--' if number % 2 == 0 else '-'}"
        axes.plot(hosts, [float(cell.rstrip("%")) for cell in cells], style, label=label)
    axes.set(ylim=(0, 102), xlabel="Hosts", ylabel="Efficiency, %")
    axes.set_title("A model, not a measurement")
    figure.legend(loc="outside right center", frameon=False)
    return figure


if __name__ == "__main__":
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "gangline"})
    rcParams.update({"axes.spines.top": False, "axes.spines.right": False})
    draw_ratios().savefig(DOCS / "ratios.svg", metadata={"Date": None})
    draw_model().savefig(DOCS / "scaling.svg", metadata={"Date": None})
