"""A case's fields, labelled with what its sample table knows of them."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from jaxrecon.analysis.sources.case import load_case
from jaxrecon.analysis.sources.pairing import pair
from jaxrecon.io.errors import InputError
from jaxrecon.io.fields import Fields

_COLUMNS = {"station": "station", "station_lon": "lon", "station_lat": "lat"}
_COLUMNS |= {"start": "start", "stop": "stop"}


def fields_of_case(path: Path) -> Fields:
    case = load_case(path)
    if not isinstance(case.fields, Fields):
        raise InputError(f"{path}: srs is an ensemble. Convert each member by its own path.")
    assert isinstance(case.samples, xr.Dataset)
    own, size = case.fields.labels, case.fields.sizes["sample"]
    index, labels = pair(case.samples, own), {}
    for name, column in _COLUMNS.items():
        given = case.samples[column].values
        rows = np.flatnonzero(given != "" if name == "station" else ~pd.isna(given))
        fields, first = np.unique(index[rows], return_index=True)
        values = pd.Series(given[rows[first]], fields).reindex(range(size))
        if name in own:  # The field's own stop is where its steps end, and the table's is rough.
            stored = pd.Series(own[name].values)
            values = stored.fillna(values) if name == "stop" else values.fillna(stored)
        labels[name] = values.fillna("").to_numpy(str) if name == "station" else np.asarray(values)
    return case.fields.relabelled(**labels)
