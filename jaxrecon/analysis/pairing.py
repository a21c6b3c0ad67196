"""Which field belongs to which sample."""

import numpy as np
import pandas as pd
import xarray as xr

from jaxrecon.io.errors import listing
from jaxrecon.io.fields import spacing
from jaxrecon.io.samples import refuse_samples


def pair(samples: xr.Dataset, labels: xr.Dataset) -> np.ndarray:
    """Each sample's field: by id, else by station and stop, and never by order."""
    names = labels["sample"].values if "sample" in labels.coords else np.array([], str)
    ids = samples["id"].values
    index = pd.Index(names).get_indexer(pd.Index(ids))
    for row in np.flatnonzero((index < 0) & (ids != "")):
        (alike,) = np.nonzero(np.char.lower(names) == ids[row].lower())
        index[row] = alike[0] if alike.size == 1 else -1

    origin, stops = labels.attrs["origin"], samples["stop"].values
    if "stop" in labels.coords and labels["stop"].dtype.kind == "M":
        # Backward runs start on whole hours or steps, and real collections do not.
        slack = max(spacing(labels["time"].values) / 2, np.timedelta64(1, "h"))
        if "station" in labels.coords:
            stations = np.char.lower(labels["station"].values)
            for row in np.flatnonzero(index < 0):
                gap = abs(labels["stop"].values - stops[row])
                (near,) = np.nonzero(
                    (stations == samples["station"].values[row].lower()) & (gap <= slack)
                )
                best = near[gap[near] == gap[near].min(initial=slack)]
                index[row] = best[0] if best.size == 1 else -1
        differs = (index >= 0) & (abs(labels["stop"].values[index] - stops) > slack)
        refuse_samples(
            samples,
            differs,
            f"its field in {origin} stops at "
            f"{labels['stop'].values[index[differs.argmax()]].astype('M8[m]')}, which is not the "
            "sample's stop. Correct the id, the stop or the field's header.",
        )
    refuse_samples(
        samples,
        index < 0,
        f"no field in {origin} has this id, or alone has this station and stop (its labels: "
        f"{listing(names, 3) or 'none'}). Add the field, correct the id, or remove the row.",
    )
    refuse_samples(
        samples,
        pd.DataFrame({"field": index, "nuclide": samples["nuclide"].values})
        .duplicated()
        .to_numpy(),
        f"it is paired with the same field in {origin} as an earlier row. Remove one, or correct "
        "its id.",
    )
    return index
