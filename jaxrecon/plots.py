"""Each figure of the reports, as a function from a result to a Matplotlib `Figure`."""

from jaxrecon.report.classical_maps import plot_classical
from jaxrecon.report.history_plots import plot_classical_series, plot_profile, plot_release
from jaxrecon.report.location_map import plot_location
from jaxrecon.report.posterior_plots import plot_fit, plot_pairs
from jaxrecon.report.spectrum_plots import plot_deconvolved, plot_spectrum

__all__ = [
    "plot_classical",
    "plot_classical_series",
    "plot_deconvolved",
    "plot_fit",
    "plot_location",
    "plot_pairs",
    "plot_profile",
    "plot_release",
    "plot_spectrum",
]
