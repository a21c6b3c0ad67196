"""One self-contained HTML page."""

import base64
import io
import json
from importlib.resources import files

import jinja2
import xarray as xr
from matplotlib.figure import Figure

from jaxrecon.report import summary
from jaxrecon.report.location_map import plot_location
from jaxrecon.report.posterior_plots import plot_fit, plot_pairs


def render_page(result: xr.DataTree) -> str:
    template = files("jaxrecon.report").joinpath("source.html").read_text(encoding="utf-8")
    attrs, detected = result.attrs, result["observed_data"].to_dataset()["detected"].values
    mapped = "maps" in result and min(result["maps"].sizes.values()) > 1
    return jinja2.Template(template, autoescape=True, undefined=jinja2.StrictUndefined).render(
        attrs=attrs,
        num_samples=detected.size,
        num_detections=int(detected.sum()),
        estimates=summary.estimates(result),
        priors=summary.prior_ranges(result),
        evidence=summary.evidence_line(result),
        location=_data_url(plot_location(result)) if mapped else None,
        pairs=_data_url(plot_pairs(result)),
        fit=_data_url(plot_fit(result)),
        **{
            name: json.loads(attrs[name])
            for name in ("warnings", "settings", "versions", "input_hashes")
        },
    )


def _data_url(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=110, metadata={"Software": None})
    return f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
