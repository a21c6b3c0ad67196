"""The classical methods' maps, beside the posterior's."""

import numpy as np
import xarray as xr
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from jaxrecon.report.location_map import draw_regions, draw_surroundings, source_places
from jaxrecon.report.regions import regions_of


def plot_classical(result: xr.DataTree) -> Figure:
    """The posterior with the MAP source; the field of regard; Eq. 1; and Eq. 2."""
    classical = result["classical"].to_dataset()
    most = float(classical["cost_amount"].max()) or 1
    panels = {
        "field_of_regard": ("Field of regard", "Detections", Normalize(0)),
        "correlation": ("Possible source region", "Highest R", Normalize(0, 1)),
        "cost_amount": ("Least cost", result.attrs["amount_unit"], LogNorm(most / 100, most)),
    }
    figure = Figure(figsize=(11, 8.5), layout="constrained")
    first, *others = figure.subplots(2, 2, sharex=True, sharey=True).flat
    handles = draw_regions(first, regions := regions_of(result, turned=False))
    first.set_title("Posterior probability", size=10)
    lon, lat = source_places(classical["map_source"])
    handles += first.plot(lon, lat, "kx", ms=9, mew=2, label="MAP source", zorder=5)
    first.legend(handles=handles, fontsize=8)
    for axes, (name, (title, unit, norm)) in zip(others, panels.items(), strict=True):
        values = np.ma.masked_less_equal(classical[name].values, norm.vmin)
        mesh = axes.pcolormesh(classical["lon"], classical["lat"], values, cmap="YlGn", norm=norm)
        figure.colorbar(mesh, label=unit, shrink=0.8)
        axes.set_title(f"{title}: not a probability", size=10)
    for axes in (first, *others):
        draw_surroundings(axes, result, regions, named=False)
        axes.label_outer()
    return figure
