"""The table that sums up a batch."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from jaxrecon.io.errors import first_bytes
from jaxrecon.report.summary import summarise
from jaxrecon.report.wording import utc

NAME = "summary.csv"
DONE, NOT_CONVERGED, FAILED, PENDING = "done", "not converged", "failed", "pending"
_COLUMNS = (
    *("name", "status", "kind", "log_evidence", "log_evidence_error", "lon", "lat", "start"),
    *("amount", "amount_unit", "num_peaks", "nuclides", "ess", "warnings", "error", "seed", "file"),
)
_TEXTS = ("start", "amount_unit", "nuclides", "warnings", "error", "file")

type Row = dict[str, Any]


def figures_of(result: xr.DataTree) -> Row:
    summary = summarise(result)
    row = {
        "status": DONE if summary["converged"] else NOT_CONVERGED,
        "ess": summary["ess"],
        "warnings": " ".join(json.loads(result.attrs["warnings"])),
    }
    if result.attrs["kind"] == "spectrum":
        names = [one["nuclide"] for one in summary["nuclides"]]
        return row | {"num_peaks": len(summary["peaks"]), "nuclides": " ".join(names)}
    medians = {name: own["quantiles"][1] for name, own in summary["parameters"].items()}
    row |= {name: summary[name] for name in ("log_evidence", "log_evidence_error", "amount_unit")}
    row |= {name: medians[name] for name in ("lon", "lat") if name in medians}
    if "start_h" in medians:
        row["start"] = f"{utc(result, np.array([medians['start_h']]))[0]:%Y-%m-%dT%H:%M:%SZ}"
    return row | {"amount": 10 ** medians["log10_amount"]}


def table_of(rows: Iterable[Row]) -> pd.DataFrame:
    table = pd.DataFrame([dict.fromkeys(_TEXTS, "") | row for row in rows], columns=list(_COLUMNS))
    return table.astype({"num_peaks": "Int64"})


def errors(table: pd.DataFrame) -> dict[str, str]:
    """By the name of the item that failed."""
    return {row["name"]: row["error"] for row in table.to_dict("records") if row["error"]}


def is_table(path: Path) -> bool:
    start = ",".join(_COLUMNS[:3]).encode()
    return path.name == NAME and path.is_file() and first_bytes(path, len(start)) == start
