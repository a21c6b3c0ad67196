"""Dot plots of a record: a line for each problem, and a mark for each sampler."""

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from comparison.tables import by_problem, converged, is_bound, name_of
from comparison.worker import OURS

# The file, the tables and column that it shows, and the axis label.
PLOTS = {
    "peers-evidence": (
        ("source", "hard"),
        "seconds_to_0.05",
        "Seconds to an error of 0.05 in ln Z (less is better)",
    ),
    "peers-ess": (
        ("dream", "region"),
        "least_ess_rate",
        "Least effective draws a second (more is better)",
    ),
}
STYLES = {  # Okabe and Ito's colours, with shapes for print.
    OURS: ("#D55E00", "o"),
    "jaxns": ("#0072B2", "s"),
    "blackjax-smc": ("#009E73", "^"),
    "blackjax-nss": ("#56B4E9", "v"),
    "dynesty": ("#CC79A7", "P"),
    "nautilus": ("#555555", "D"),
    "pydream": ("#0072B2", "s"),
    "nuts": ("#009E73", "^"),
    "baseline": ("#555555", "D"),
}


def dot_plot(groups, column, label):
    figure = Figure((7.5, 1.3 + 0.42 * len(groups)), layout="constrained")
    axes, legend, hollow = figure.subplots(), {}, {}
    for line, group in enumerate(groups.values()):
        rows = [row for row in group if row.get(column)]
        for place, row in enumerate(rows):
            colour, marker = STYLES[row["sampler"]]
            style = {"color": colour, "marker": marker, "linestyle": "", "markersize": 7}
            legend[name_of(row)] = Line2D([], [], **style)
            if is_bound(row, column) or not converged(row):
                style["markerfacecolor"] = "white"
                reason = "stopped: a lower bound" if is_bound(row, column) else "not converged"
                hollow[reason] = Line2D([], [], **style | {"color": "grey", "marker": "o"})
            # A small stagger keeps equal figures from hiding each other.
            axes.plot(row[column], line + 0.07 * (place - (len(rows) - 1) / 2), **style)
        if line % 2 == 0:
            axes.axhspan(line - 0.5, line + 0.5, color="0.95", linewidth=0)
    axes.set_yticks(range(len(groups)), groups)
    axes.set(xscale="log", xlabel=label, ylim=(len(groups) - 0.5, -0.5))
    axes.xaxis.set_major_formatter(lambda value, _: f"{value:,.12g}")
    axes.minorticks_off()
    axes.tick_params(length=0)
    axes.grid(axis="x", color="0.85")
    axes.spines[:].set_visible(False)
    legend |= hollow
    figure.legend(legend.values(), legend, loc="outside upper center", ncols=4, frameon=False)
    return figure


def draw(record, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for name, (tables, column, label) in PLOTS.items():
        groups = {}
        for table in tables:
            groups |= by_problem(record["rows"], table)
        if any(row.get(column) for group in groups.values() for row in group):
            figure = dot_plot(groups, column, label)
            figure.savefig(folder / f"{name}.png", dpi=130)
            with mpl.rc_context({"svg.hashsalt": name}):  # The same figures give the same file.
                figure.savefig(folder / f"{name}.svg", metadata={"Date": None})
