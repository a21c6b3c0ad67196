"""Markdown tables of the measurements, with our lead over each peer and over the best."""

import math
from functools import partial
from typing import NamedTuple

from comparison.worker import OURS

NAMES = {
    "baseline": "NumPy Gibbs",
    "blackjax-nss": "BlackJAX nested slice",
    "blackjax-smc": "BlackJAX SMC",
    "jaxns": "JAXNS",
    "nuts": "NumPyro NUTS",
    "pydream": "PyDREAM",
}


class Table(NamedTuple):
    """`lower` and `higher` name the columns to compare, by which way is better."""

    title: str
    columns: dict[str, str]
    lower: tuple[str, ...] = ()
    higher: tuple[str, ...] = ()
    context: tuple[str, ...] = ()  # Samplers of another kind: shown, but never the best peer.

    @property
    def compared(self):
        return self.lower + self.higher


def number(value):
    if value is None:
        return ""
    if isinstance(value, int) or (math.isfinite(value) and abs(value) >= 100):
        return f"{value:,.0f}"
    return f"{value:.3g}" if abs(value) >= 1 else f"{value:.2g}"


def name_of(row):
    return NAMES.get(row["sampler"], row["sampler"])


def is_bound(row, column):
    return column in row.get("lower_bounds", ())


def by_problem(rows, table_name):
    groups = {}
    for row in rows:
        if row["table"] == table_name:
            groups.setdefault(row["problem"], []).append(row)
    return groups


def converged(row):
    return row.get("converged", True)


def lead(table, column, ours, peer):
    """How many times better we are. Unless our own run converged, we claim nothing."""
    pair = ours.get(column), peer.get(column)
    if peer is ours or not converged(ours) or not all(x and 0 < x < math.inf for x in pair):
        return None
    return pair[1] / pair[0] if column in table.lower else pair[0] / pair[1]


def cell(row, column):
    if column == "r_hat" and column in row:
        return f"{row[column]:.3f}"
    return ("> " if is_bound(row, column) else "") + number(row.get(column))


def lead_cell(table, column, ours, peer):
    if (ratio := lead(table, column, ours, peer)) is None:
        return ""
    text = ("> " if is_bound(peer, column) else "") + number(ratio)
    return text if converged(peer) else f"({text})"


def remark(row):
    if "error" in row:
        return "**failed:** " + row["error"].replace("|", "/")
    return row.get("note") or ""


def verdict(table, ours, group):
    rivals = [row for row in group if converged(row) and row["sampler"] not in table.context]
    parts = []
    for column in table.compared:
        ratio = partial(lead, table, column, ours)
        if best := min(filter(ratio, rivals), key=ratio, default=None):
            text = lead_cell(table, column, ours, best)
            parts.append(f"{table.columns[column]}: **{text}** ({name_of(best)}).")
    for row in rivals:
        against_jaxns = row["sampler"] == "jaxns" and "seconds" in table.lower
        if against_jaxns and (ratio := lead(table, "seconds", ours, row)):
            speed = "no slower" if ratio >= 1 else "**slower**"
            parts.append(f"A run is {speed} than JAXNS's ({number(1 / ratio)} of its time).")
    return " ".join(parts) or "Nothing to compare."


def markdown(table, groups):
    first = table.compared[0]
    head = ["Problem", "Sampler", *table.columns.values(), "Our lead", "Notes"]
    lines, verdicts = [head, ["---"] * len(head)], []
    for problem, group in groups.items():
        ours = next((row for row in group if row["sampler"] == OURS), {})
        for row in group:
            cells = [cell(row, column) for column in table.columns]
            cells += [lead_cell(table, first, ours, row), remark(row)]
            lines.append([problem, name_of(row), *cells])
        verdicts.append(f"- `{problem}`. {verdict(table, ours, group)}")
    body = "\n".join("| " + " | ".join(line) + " |" for line in lines)
    aside = "".join(f", {NAMES[sampler]} aside" for sampler in table.context)
    legend = f'Our lead is in "{table.columns[first]}"; under 1, the peer wins.'
    legend += f" Over the best peer{aside}:"
    return "\n\n".join([f"## {table.title}", body, legend, "\n".join(verdicts)])
