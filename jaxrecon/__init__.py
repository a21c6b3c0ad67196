"""Bayesian source reconstruction and spectrum analysis in JAX.

Names load on first use, so that importing the package does not import JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jaxrecon.analysis.anneal import anneal
    from jaxrecon.analysis.checkpoints import checkpoint
    from jaxrecon.analysis.settings import Classical, Event, Likelihood, Sampler, Source
    from jaxrecon.analysis.sources.case import Case, load_case
    from jaxrecon.analysis.sources.footprints import footprints
    from jaxrecon.analysis.sources.locate import locate
    from jaxrecon.analysis.sources.problem import source_model
    from jaxrecon.analysis.spectra.concentrations import concentrations
    from jaxrecon.analysis.spectra.fit import fit_spectrum
    from jaxrecon.analysis.spectra.pure_model import spectrum_model
    from jaxrecon.analysis.spectra.settings import Gibbs
    from jaxrecon.batches.run import batch
    from jaxrecon.io.conversion import write_fields
    from jaxrecon.io.errors import InputError
    from jaxrecon.io.fields import Fields
    from jaxrecon.io.result_file import load_result
    from jaxrecon.io.samples import read_samples
    from jaxrecon.io.sensitivity import read_fields
    from jaxrecon.io.sites import read_sites
    from jaxrecon.io.spectrum import read_spectrum
    from jaxrecon.report.regions import credible_regions
    from jaxrecon.report.summary import summarise
    from jaxrecon.saving import save

_HOMES = {
    "Case": "analysis.sources.case",
    "Classical": "analysis.settings",
    "Event": "analysis.settings",
    "Fields": "io.fields",
    "Gibbs": "analysis.spectra.settings",
    "InputError": "io.errors",
    "Likelihood": "analysis.settings",
    "Sampler": "analysis.settings",
    "Source": "analysis.settings",
    "anneal": "analysis.anneal",
    "batch": "batches.run",
    "checkpoint": "analysis.checkpoints",
    "concentrations": "analysis.spectra.concentrations",
    "credible_regions": "report.regions",
    "fit_spectrum": "analysis.spectra.fit",
    "footprints": "analysis.sources.footprints",
    "load_case": "analysis.sources.case",
    "load_result": "io.result_file",
    "locate": "analysis.sources.locate",
    "read_fields": "io.sensitivity",
    "read_samples": "io.samples",
    "read_sites": "io.sites",
    "read_spectrum": "io.spectrum",
    "save": "saving",
    "source_model": "analysis.sources.problem",
    "spectrum_model": "analysis.spectra.pure_model",
    "summarise": "report.summary",
    "write_fields": "io.conversion",
}
__all__ = [
    "Case",
    "Classical",
    "Event",
    "Fields",
    "Gibbs",
    "InputError",
    "Likelihood",
    "Sampler",
    "Source",
    "anneal",
    "batch",
    "checkpoint",
    "concentrations",
    "credible_regions",
    "fit_spectrum",
    "footprints",
    "load_case",
    "load_result",
    "locate",
    "read_fields",
    "read_samples",
    "read_sites",
    "read_spectrum",
    "save",
    "source_model",
    "spectrum_model",
    "summarise",
    "write_fields",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'jaxrecon' has no attribute {name!r}")
    return getattr(import_module(f"jaxrecon.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
