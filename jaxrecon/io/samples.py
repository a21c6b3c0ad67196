"""The sample table."""

import difflib
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from jaxrecon.io.axes import MAX_SAMPLES
from jaxrecon.io.errors import InputError, listing, refuse_rows
from jaxrecon.io.output import file_sha256
from jaxrecon.io.sample_results import CONCENTRATIONS, results_in
from jaxrecon.io.table_files import read_table, standard_names
from jaxrecon.io.table_times import times_in, with_clock
from jaxrecon.io.tables import Table

COLUMNS = (
    *("id", "station", "lon", "lat", "start", "stop", "nuclide", "detected"),
    *CONCENTRATIONS,
    *("background_sigma", "unit"),
)
MAX_NUCLIDES = 8
_ALIASES = {
    "id": ("sample_id",),
    "lon": ("longitude",),
    "lat": ("latitude",),
    "start": ("collection_start", "start_date", "start_time"),
    "stop": ("collection_stop", "collection_end", "stop_date", "end_date", "stop_time", "end_time"),
    "threshold": ("mdc",),
    "unit": ("units",),
}
# FREAR's layout. Its date is the collection's stop.
_FREAR = {
    "station": ("entity",),
    "nuclide": ("metric",),
    "stop": ("date",),
    "threshold": ("mdc_value",),
}
SPELLINGS = standard_names(dict.fromkeys(COLUMNS, ()) | _ALIASES)
SPELLINGS |= {"entity": "station", "mdc_value": "threshold"}


def read_samples(path: Path | str, unit: str | None = None) -> xr.Dataset:
    """Read and check a sample table. See `samples_from_frame` for what it returns.

    `unit` is that of the rows that state none.
    """
    samples = _checked(_read(Path(path)), unit)
    return samples.assign_attrs(sha256=file_sha256(Path(path)))


def samples_from_frame(frame: pd.DataFrame, origin: str = "the sample table") -> xr.Dataset:
    """Check a table that has the columns of the sample file.

    Returns every column over the dimension `sample`, blank (NaN, NaT or "") where not given, and
    in one unit: that of the first detection. `place` says where each row came from.
    """
    return _checked(Table.of(frame, origin, SPELLINGS), None)


def collections_from(samples: Path | str | pd.DataFrame | xr.Dataset) -> xr.Dataset:
    """Where and when each sample was collected, once for all its nuclides, and always with an id.

    The table need have no results yet.
    """
    if isinstance(samples, pd.DataFrame):
        samples = _collections(Table.of(samples, "the sample table", SPELLINGS))[1]
    elif not isinstance(samples, xr.Dataset):
        samples = _collections(_read(Path(samples)))[1]
    frame = samples[["id", "station", "lon", "lat", "start", "stop"]].to_dataframe()
    refuse_samples(
        samples, frame.isna().any(axis=1).to_numpy(), "give its lon, lat, start and stop."
    )
    made = frame["station"] + frame["stop"].dt.strftime("_%Y%m%d%H%M%S").str.removesuffix("00")
    frame["id"] = frame["id"].mask(frame["id"] == "", made)
    first = ~frame["id"].duplicated().to_numpy()
    refuse_samples(
        samples,
        ~first & ~frame.drop(columns="station").duplicated().to_numpy(),
        "an earlier row is of this sample, but has another place or period. Correct one.",
    )
    return samples.assign(id=("sample", frame["id"].to_numpy(str))).isel(sample=first)


def refuse_samples(samples: xr.Dataset, bad: np.ndarray, problem: str) -> None:
    """Raise for the first bad sample, if any, naming its file and row."""
    refuse_rows(samples.attrs["origin"], samples["place"].values, bad, problem)


def nuclide_name(text: str) -> str:
    """Xe-131m, from xe131M or 131mXe."""
    plain = re.sub(r"[\s_-]", "", text).lower()
    forms = r"(?P<element>[a-z]+)(?P<mass>\d+m?)", r"(?P<mass>\d+m??)(?P<element>[a-z]{1,2})"
    match = re.fullmatch(forms[0], plain) or re.fullmatch(forms[1], plain)
    return f"{match['element'].title()}-{match['mass']}" if match else str(text)


def _read(path: Path) -> Table:
    return read_table(path, "sample table", SPELLINGS, MAX_SAMPLES)


def _collections(table: Table) -> tuple[Table, xr.Dataset]:
    """The table under its standard names, and the columns that say which sample each row is."""
    if not 0 < len(table.places) <= MAX_SAMPLES:
        raise InputError(f"{table.origin}: {len(table.places)} rows. Give 1 to {MAX_SAMPLES}.")
    table = table.with_aliases(_ALIASES)
    table = table.with_aliases(_FREAR) if "entity" in table.cells else table
    table = with_clock(table, "start", "(collection_)?start_")
    table = with_clock(
        table, "stop", "((collection_)?(stop|end)_)" + "?" * ("start" not in table.cells)
    )
    _refuse_misspelt_columns(table)
    ids, stations = table.text("id"), table.text("station")
    named = [
        f"{place} ({id_})" if id_ else place for place, id_ in zip(table.places, ids, strict=True)
    ]
    table = replace(table, places=named)

    start, stop = times_in(table, "start", ["stop"]), times_in(table, "stop", ["start"])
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
    lon, lat = table.position()
    columns = {"id": ids.astype(str), "station": stations.astype(str), "nuclide": nuclides}
    columns |= {"start": start, "stop": stop, "place": np.array(named), "lon": lon, "lat": lat}
    variables = {name: ("sample", values) for name, values in columns.items()}
    return table, xr.Dataset(variables, attrs={"origin": table.origin})


def _checked(table: Table, unit: str | None) -> xr.Dataset:
    table, samples = _collections(table)
    columns, common = results_in(table, unit)
    variables = {name: ("sample", values) for name, values in columns.items()}
    return samples.assign(variables).assign_attrs(unit=common.name)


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


def _refuse_misspelt_columns(table: Table) -> None:
    """Extra columns are welcome, but a misspelt optional one would silently change the result."""
    absent = [name for name in COLUMNS if name not in table.cells]
    for name in set(table.cells) - set(COLUMNS):
        if close := difflib.get_close_matches(name, absent, 1, cutoff=0.85):
            raise InputError(
                f"{table.origin}: unknown column {name!r}. Rename it {close[0]}, or remove it."
            )
