"""Bayesian source reconstruction in JAX.

Names load on first use, so that importing the package does not import JAX.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jaxrecon.analysis.case import Case, Fields, load_case
    from jaxrecon.analysis.locate import locate
    from jaxrecon.analysis.methods import anneal
    from jaxrecon.analysis.settings import Likelihood, Sampler, Source
    from jaxrecon.io.errors import InputError
    from jaxrecon.io.samples import read_samples
    from jaxrecon.report.summary import summarise
    from jaxrecon.saving import save

_HOMES = {
    "Case": "analysis.case",
    "Fields": "analysis.case",
    "InputError": "io.errors",
    "Likelihood": "analysis.settings",
    "Sampler": "analysis.settings",
    "Source": "analysis.settings",
    "anneal": "analysis.methods",
    "load_case": "analysis.case",
    "locate": "analysis.locate",
    "read_samples": "io.samples",
    "save": "saving",
    "summarise": "report.summary",
}
__all__ = [
    "Case",
    "Fields",
    "InputError",
    "Likelihood",
    "Sampler",
    "Source",
    "anneal",
    "load_case",
    "locate",
    "read_samples",
    "save",
    "summarise",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'jaxrecon' has no attribute {name!r}")
    return getattr(import_module(f"jaxrecon.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
