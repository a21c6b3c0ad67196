"""The sample table."""

import difflib
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from jaxrecon.io.errors import InputError, listing, refuse_rows
from jaxrecon.io.output import sha256_of
from jaxrecon.io.tables import Table, read_table
from jaxrecon.io.units import concentration_unit

_CONCENTRATIONS = ("value", "uncertainty", "threshold", "background_mean")
COLUMNS = (
    *("id", "station", "lon", "lat", "start", "stop", "nuclide", "detected"),
    *_CONCENTRATIONS,
    *("background_sigma", "unit"),
)
MAX_SAMPLES, MAX_NUCLIDES = 100_000, 8


def read_samples(path: Path | str) -> xr.Dataset:
    """Read and check a sample table. See `samples_from_frame` for what it returns."""
    samples = _checked(read_table(Path(path), "sample table", COLUMNS))
    return samples.assign_attrs(sha256=sha256_of([Path(path)])[Path(path).name])


def samples_from_frame(frame: pd.DataFrame, origin: str = "the sample table") -> xr.Dataset:
    """Check a table that has the columns of the sample file.

    Returns every column over the dimension `sample`, blank (NaN, NaT or "") where not given, and
    in one unit: that of the first detection. `place` says where each row came from.
    """
    return _checked(Table.of(frame, origin))


def refuse_samples(samples: xr.Dataset, bad: np.ndarray, problem: str) -> None:
    """Raise for the first bad sample, if any, naming its file and row."""
    refuse_rows(samples.attrs["origin"], samples["place"].values, bad, problem)


def nuclide_name(text: str) -> str:
    """Xe-131m, from xe131M or 131mXe."""
    plain = re.sub(r"[\s_-]", "", text).lower()
    forms = r"(?P<element>[a-z]+)(?P<mass>\d+m?)", r"(?P<mass>\d+m??)(?P<element>[a-z]{1,2})"
    match = re.fullmatch(forms[0], plain) or re.fullmatch(forms[1], plain)
    return f"{match['element'].title()}-{match['mass']}" if match else str(text)


def _checked(table: Table) -> xr.Dataset:
    if len(table.places) > MAX_SAMPLES:
        raise InputError(
            f"{table.origin}: more than {MAX_SAMPLES} rows. Keep those near the event."
        )
    _refuse_misspelt_columns(table)
    ids, stations = table.text("id"), table.text("station")
    named = [
        f"{place} ({id_})" if id_ else place for place, id_ in zip(table.places, ids, strict=True)
    ]
    table = replace(table, places=named)

    start, stop = table.times("start", ["stop"]), table.times("stop", ["start"])
    table.refuse(stop <= start, "the stop is not after the start. Correct one of the two times.")
    table.refuse(
        (ids == "") & ((stations == "") | np.isnat(stop)),
        "nothing pairs this sample with a field. Give it an id, or a station and a stop.",
    )
    nuclides = _nuclides(table)
    table.refuse(
        pd.DataFrame({"id": ids, "nuclide": nuclides}).duplicated() & (ids != ""),
        "id {} is repeated. Remove or rename one.",
        "id",
    )
    table.refuse(
        pd.DataFrame({"station": stations, "stop": stop, "nuclide": nuclides}).duplicated()
        & (stations != "")
        & ~np.isnat(stop),
        "an earlier row has the same station and stop. Remove one, or correct the time.",
    )
    numbers = {name: table.numbers(name) for name in ("lon", "lat", "background_sigma")}
    table.refuse(np.abs(numbers["lat"]) > 90, "lat is {}. Are lon and lat swapped?", "lat")
    table.refuse(
        numbers["background_sigma"] <= 0,
        "background_sigma is {}. Make it positive.",
        "background_sigma",
    )
    detected, concentrations = _measurements(table)

    units = [concentration_unit(text) for text in table.text("unit")]
    table.refuse(
        [unit is None for unit in units],
        "the unit is {}, which is unknown. Write one such as mBq/m3, uBq/m3, Bq/m3 or ng/m3.",
        "unit",
    )
    units = [unit for unit in units if unit is not None]
    common = units[detected.argmax()]
    table.refuse(
        [unit.amount != common.amount for unit in units],
        f"the unit is {{}}, but others are in {common.name}. Use activities or masses, not both.",
        "unit",
    )
    scale = np.array([common.factor / unit.factor for unit in units])
    columns = {name: table.text(name).astype(str) for name in ("id", "station")}
    columns["nuclide"] = nuclides
    columns |= {"start": start, "stop": stop, "detected": detected, "place": np.array(table.places)}
    columns |= numbers | {name: values * scale for name, values in concentrations.items()}
    attrs = {"origin": table.origin, "unit": common.name}
    return xr.Dataset({name: ("sample", values) for name, values in columns.items()}, attrs=attrs)


def _nuclides(table: Table) -> np.ndarray:
    """If just one is named, the blanks are that one too."""
    cells = table.filled("nuclide")
    names = cells.map({text: nuclide_name(text) for text in set(cells)}).to_numpy(str)
    table.refuse(np.char.count(names, "/") > 0, "nuclide is {}. Name one, without a /.", "nuclide")
    if len(named := sorted(set(names) - {""})) < 2:
        return np.full(names.size, "".join(named))
    if len(named) > MAX_NUCLIDES:
        raise InputError(
            f"{table.origin}: {len(named)} nuclides, {listing(named)}. Keep at most {MAX_NUCLIDES}."
        )
    table.refuse(names == "", f"no nuclide, where other rows have {listing(named)}. Name it.")
    return names


def _measurements(table: Table) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    text = pd.Series(table.text("value"), dtype=str)
    below = text.str.startswith("<").to_numpy()
    limit = text.str.replace(r"^<=?\s*(?:[A-Za-z]+$)?", "", regex=True).to_numpy(object)
    columns = {
        name: table.numbers(name, limit if name == "value" else None) for name in _CONCENTRATIONS
    }
    columns["threshold"] = np.where(
        below & np.isnan(columns["threshold"]), columns["value"], columns["threshold"]
    )
    value = columns["value"] = np.where(below, np.nan, columns["value"])
    threshold = columns["threshold"]

    stated = table.flags("detected")
    table.refuse(
        below & (stated == 1), "a detection has the value {}. Correct detected or value.", "value"
    )
    table.refuse(
        np.isnan(stated) & ~below & ~(value > 0) & ~((value == 0) & (threshold > 0)),
        "neither a detection nor a non-detection. Set detected, or remove a missing sample's row.",
    )
    detected = np.where(np.isnan(stated), ~below & ~(value < threshold), stated == 1)
    table.refuse(
        detected & ~(value > 0),
        "a detection has the value {}. Give a positive number, or set detected to false.",
        "value",
    )
    table.refuse(~detected & np.isnan(threshold), "a non-detection has no threshold. Give one.")
    table.refuse(threshold <= 0, "the threshold is {}. Make it positive.", "threshold")
    for name in ("uncertainty", "background_mean"):
        table.refuse(columns[name] < 0, f"{name} is {{}}. It cannot be negative.", name)
    if not detected.any():
        raise InputError(
            f"{table.origin}: none of its {detected.size} rows is a detection, so there is no "
            "source to locate. Add at least one row with detected = true and a value."
        )
    return detected, columns


def _refuse_misspelt_columns(table: Table) -> None:
    """Extra columns are welcome, but a misspelt optional one would silently change the result."""
    absent = [name for name in COLUMNS if name not in table.cells]
    for name in set(table.cells) - set(COLUMNS):
        if close := difflib.get_close_matches(name, absent, 1, cutoff=0.85):
            raise InputError(
                f"{table.origin}: unknown column {name!r}. Rename it {close[0]}, or remove it."
            )
    if "unit" in absent:
        raise InputError(f"{table.origin}: no unit column. Add one, with a unit such as mBq/m3.")
