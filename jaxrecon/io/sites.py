"""The table of candidate sites."""

import difflib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from jaxrecon.io.errors import InputError
from jaxrecon.io.output import file_sha256
from jaxrecon.io.table_files import read_table, standard_names
from jaxrecon.io.table_times import times_in, with_clock
from jaxrecon.io.tables import Table

ELSEWHERE, NO_SOURCE = "somewhere else", "no source"
MAX_SITES = 2000
# Each column, and its other spellings. The last of `name` is for seismic catalogues.
_COLUMNS = {
    "name": ("site", "facility", "id"),
    "lon": ("longitude", "long"),
    "lat": ("latitude",),
    "weight": ("prior_weight", "prior", "prior_probability"),
    "time": ("origin_time", "event_time", "datetime", "timestamp", "earliest", "date"),
}
SPELLINGS = standard_names(_COLUMNS)


def read_sites(path: Path | str) -> xr.Dataset:
    """Read and check a table of sites. See `sites_from_frame` for what it returns."""
    path = Path(path)
    sites = _checked(read_table(path, "site table", SPELLINGS, MAX_SITES))
    return sites.assign_attrs(sha256=file_sha256(path))


def sites_from_frame(frame: pd.DataFrame, origin: str = "the site table") -> xr.Dataset:
    """Check a table that has the columns of the site file.

    Returns `lon`, `lat`, `weight`, `time` (NaT if blank) and `place` over `site`, the names. Rows
    named "somewhere else" or "no source" only give a weight.
    """
    return _checked(Table.of(frame, origin, SPELLINGS))


def _checked(table: Table) -> xr.Dataset:
    if not 0 < len(table.places) <= MAX_SITES:
        raise InputError(f"{table.origin}: {len(table.places)} sites. Give 1 to {MAX_SITES}.")
    table = _with_standard_columns(table)
    names = table.text("name").astype(str)
    table.refuse(names == "", "the site has no name. Give it one.")
    table = replace(
        table, places=[f"{place} ({name})" for place, name in zip(table.places, names, strict=True)]
    )
    is_site = ~np.isin(np.char.lower(names), [ELSEWHERE, NO_SOURCE])
    names = np.where(is_site, names, np.char.lower(names))
    table.refuse(pd.Index(names).duplicated(), "an earlier row has this name. Rename one.")
    (lon, lat), weight = table.position(), table.numbers("weight")
    table.refuse(is_site & np.isnan(lon + lat), "the site needs both lon and lat, in degrees.")
    table.refuse(weight < 0, "weight is {}. It cannot be negative.", "weight")
    weight = np.where(is_site & np.isnan(weight), 1, weight)
    if not weight[is_site].sum() > 0:
        raise InputError(f"{table.origin}: no site has a weight above 0. Give one a weight.")
    columns = {"lon": lon, "lat": lat, "weight": weight, "time": times_in(table, "time")}
    columns["place"] = np.array(table.places)
    variables = {name: ("site", values) for name, values in columns.items()}
    return xr.Dataset(variables, {"site": names}, {"origin": table.origin})


def _with_standard_columns(table: Table) -> Table:
    table = with_clock(table, "date", "(origin_|event_)?")
    given, table = table.cells, table.with_aliases(_COLUMNS)
    for column in [column for column in _COLUMNS if column not in table.cells]:
        if close := [name for name in given if _resembles(name, column)]:
            # Extra columns are welcome, but a misnamed one would silently change the result.
            raise InputError(
                f"{table.origin}: unknown column {close[0]!r}. Rename it {column}, or remove it."
            )
        if column in ("name", "lon", "lat"):
            raise InputError(f"{table.origin}: no {column} column. Give name, lon and lat.")
    return table


def _resembles(name: str, column: str) -> bool:
    words = {column, *_COLUMNS[column]} & set(name.split("_"))
    return bool(words or (name != "height" and difflib.get_close_matches(column, [name], 1, 0.75)))
