"""One self-contained HTML page."""

import base64
import io
import json
from typing import Any

import jinja2
import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from jaxrecon.report import spectrum_summary, summary
from jaxrecon.report.answer import answer_in_words
from jaxrecon.report.classical_maps import plot_classical
from jaxrecon.report.history_plots import plot_classical_series, plot_profile, plot_release
from jaxrecon.report.hypotheses import hypotheses_in_words
from jaxrecon.report.location_map import is_small, plot_location
from jaxrecon.report.posterior_plots import plot_fit, plot_pairs
from jaxrecon.report.regions import is_mapped
from jaxrecon.report.sample_table import outliers, samples_in_words
from jaxrecon.report.spectrum_plots import fitted_counts, plot_deconvolved, plot_spectrum, residuals
from jaxrecon.report.wording import setting_in_words

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("jaxrecon.report", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)
_TEMPLATES.filters["setting"] = setting_in_words


def render_page(result: xr.DataTree) -> str:
    attrs = result.attrs
    return _TEMPLATES.get_template(f"{attrs['kind']}.html").render(
        attrs=attrs,
        **{"source": _source, "spectrum": _spectrum}[attrs["kind"]](result),
        **{
            name: json.loads(attrs[name])
            for name in ("warnings", "settings", "versions", "input_hashes")
        },
    )


def _source(result: xr.DataTree) -> dict[str, Any]:
    detected = result["observed_data"].to_dataset()["detected"].values
    mapped, classical = is_mapped(result), "classical" in result
    small = mapped and is_small(result)
    return {
        "num_samples": detected.size,
        "num_detections": int(detected.sum()),
        "answer": answer_in_words(result),
        "estimates": summary.estimates(result),
        "evidence": summary.evidence_line(result),
        "location": _data_url(plot_location(result)) if mapped else None,
        "close_up": _data_url(plot_location(result, close=True)) if small else None,
        "release": _data_url(plot_release(result)),
        "pairs": _data_url(plot_pairs(result)),
        "fit": _data_url(plot_fit(result)),
        "scope": summary.scope(result),
        "tables": {group: hypotheses_in_words(result, group) for group in summary.compared(result)},
        "several": "log10_amount_2" in result["posterior"],
        "profile": _data_url(plot_profile(result)) if "profile" in result else None,
        "samples": samples_in_words(result) if "checks" in result else None,
        "num_outliers": len(outliers(result)) if "checks" in result else 0,
        "classical": result["classical"].attrs if classical else None,
        "classical_maps": _data_url(plot_classical(result)) if classical and mapped else None,
        "classical_series": _data_url(plot_classical_series(result)) if classical else None,
    }


def _spectrum(result: xr.DataTree) -> dict[str, Any]:
    return {
        "num_chains": result["posterior"].sizes["chain"],
        "headline": spectrum_summary.headline(result),
        "convergence": spectrum_summary.convergence_line(result),
        "nuclides": spectrum_summary.nuclide_line(result),
        "scale": spectrum_summary.scale_line(result),
        "peaks": spectrum_summary.peaks_in_words(result),
        "lines": spectrum_summary.lines_in_words(result),
        "overview": _data_url(plot_spectrum(result, 1)),
        "view": _view(result),
        "deconvolved": _data_url(plot_deconvolved(result)),
    }


def _view(result: xr.DataTree) -> dict[str, Any]:
    """What spectrum.js draws."""
    curves, counts = result["curves"].to_dataset(), np.asarray(result["observed_data"]["counts"])
    background = curves["background"].values[1].astype(float)
    fit, peaks = fitted_counts(curves).astype(float), spectrum_summary.peak_table(result)
    return {
        "axis": spectrum_summary.place_label(result),
        "energy": curves["energy"].values.astype(float).round(4).tolist(),
        "counts": counts.tolist(),
        "fit": fit.round(2).tolist(),
        "background": background.round(2).tolist(),
        "residuals": (residuals(counts, fit) * curves["weight"].values ** 0.5).round(2).tolist(),
        "peaks": [
            {name: row[name] for name in ("energy", "area", "fwhm")}
            | {"label": spectrum_summary.peak_label(row)}
            for row in peaks.to_dict("records")
        ],
    }


def _data_url(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=110, metadata={"Software": None})
    return f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
