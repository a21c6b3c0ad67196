"""One self-contained HTML page."""

import base64
import io
import json
from typing import Any

import jinja2
import xarray as xr
from matplotlib.figure import Figure

from jaxrecon.report import spectrum_summary, summary
from jaxrecon.report.location_map import plot_location
from jaxrecon.report.posterior_plots import plot_fit, plot_pairs
from jaxrecon.report.spectrum_plots import num_panels, plot_deconvolved, plot_spectrum


def render_page(result: xr.DataTree) -> str:
    attrs = result.attrs
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxrecon.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    return templates.get_template(f"{attrs['kind']}.html").render(
        attrs=attrs,
        **{"source": _source, "spectrum": _spectrum}[attrs["kind"]](result),
        **{
            name: json.loads(attrs[name])
            for name in ("warnings", "settings", "versions", "input_hashes")
        },
    )


def _source(result: xr.DataTree) -> dict[str, Any]:
    detected = result["observed_data"].to_dataset()["detected"].values
    mapped = "maps" in result and min(result["maps"].sizes.values()) > 1
    return {
        "num_samples": detected.size,
        "num_detections": int(detected.sum()),
        "estimates": summary.estimates(result),
        "priors": summary.prior_ranges(result),
        "evidence": summary.evidence_line(result),
        "location": _data_url(plot_location(result)) if mapped else None,
        "pairs": _data_url(plot_pairs(result)),
        "fit": _data_url(plot_fit(result)),
    }


def _spectrum(result: xr.DataTree) -> dict[str, Any]:
    panels = num_panels(result)
    return {
        "num_chains": result["posterior"].sizes["chain"],
        "headline": spectrum_summary.headline(result),
        "convergence": spectrum_summary.convergence_line(result),
        "peaks": spectrum_summary.peaks_in_words(result),
        "lines": spectrum_summary.lines_in_words(result),
        "overview": _data_url(plot_spectrum(result)),
        "details": _data_url(plot_spectrum(result, panels)) if panels > 1 else None,
        "deconvolved": _data_url(plot_deconvolved(result)),
    }


def _data_url(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=110, metadata={"Software": None})
    return f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
