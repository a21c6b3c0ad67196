"""Each sample beside what the posterior expected of it."""

from typing import Any

import numpy as np
import xarray as xr

from jaxrecon.report.text import Table

MOST_ROWS = 300


def sample_names(result: xr.DataTree) -> np.ndarray:
    """The id, or else the station and stop; and the nuclide, if there are several."""
    samples = result["observed_data"].to_dataset()
    columns = [samples[name].values.tolist() for name in ("id", "station", "nuclide")]
    stops, several = samples["stop"].values.astype("M8[m]"), len(set(columns[2])) > 1
    return np.array(
        [
            (own or f"{station} {stop}") + f" {nuclide}" * several
            for own, station, nuclide, stop in zip(*columns, stops, strict=True)
        ]
    )


def outliers(result: xr.DataTree) -> list[str]:
    return sample_names(result)[np.asarray(result["checks"]["outlier"], bool)].tolist()


def samples_in_words(result: xr.DataTree) -> Table:
    """Outliers first, and then by influence."""
    samples, checks = _columns(result, "observed_data"), _columns(result, "checks")
    names, (low, _, high) = sample_names(result), np.asarray(result["predicted"]["measurement"])
    columns = {"Amount, times": ("amount_factor", "{:.2f}")}
    influence = abs(np.log(checks["amount_factor"]))
    if "shift_km" in checks:
        influence = checks["shift_km"]
        place = {"Moves, km": ("shift_km", "{:.0f}"), "Spread, times": ("spread_factor", "{:.2f}")}
        columns = place | columns

    def in_words(row: int) -> list[str]:
        notes = {"outlier": checks["outlier"][row], "unreliable": not checks["reliable"][row]}
        return [
            names[row],
            str(samples["station"][row]),
            f"{samples['value'][row]:.3g}"
            if samples["detected"][row]
            else f"< {samples['threshold'][row]:.3g}",
            f"{low[row]:.2g} to {high[row]:.2g}",
            *(form.format(checks[key][row]) for key, form in columns.values()),
            ", ".join(note for note, holds in notes.items() if holds),
        ]

    order = np.lexsort((-influence, ~checks["outlier"].astype(bool)))[:MOST_ROWS]
    unit = result.attrs["concentration_unit"]
    header = ["Sample", "Station", f"Measured ({unit})", "95 % interval"]
    return [[*header, *columns, ""], *map(in_words, order)]


def _columns(result: xr.DataTree, group: str) -> dict[Any, Any]:
    return {name: array.values for name, array in result[group].data_vars.items()}
