"""Each sample beside what the posterior expected of it."""

import numpy as np
import xarray as xr

from jaxrecon.report.text import Table

MOST_ROWS = 300


def sample_names(result: xr.DataTree) -> np.ndarray:
    """The id, or else the station and stop; and the nuclide, if there are several."""
    samples = result["observed_data"].to_dataset()
    ids, stations, nuclides = (
        samples[name].values.astype(str) for name in ("id", "station", "nuclide")
    )
    stops = np.char.add(" ", samples["stop"].values.astype("M8[m]").astype(str))
    names = np.where(ids != "", ids, np.char.add(stations, stops))
    return np.char.add(names, np.char.add(" ", nuclides)) if len(set(nuclides)) > 1 else names


def outliers(result: xr.DataTree) -> list[str]:
    return sample_names(result)[np.asarray(result["checks"]["outlier"], bool)].tolist()


def samples_in_words(result: xr.DataTree) -> Table:
    """Outliers first, and then by influence."""
    samples, checks = (
        {name: array.values for name, array in result[group].data_vars.items()}
        for group in ("observed_data", "checks")
    )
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
