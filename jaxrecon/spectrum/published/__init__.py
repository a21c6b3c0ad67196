"""The published model (Eq. 7) and its blocked Gibbs sampler (Eq. 8)."""

from jaxrecon.spectrum.published.background import StepsBelowPeaks
from jaxrecon.spectrum.published.build import build_model
from jaxrecon.spectrum.published.gibbs import Draws, Info, init, run, sweep
from jaxrecon.spectrum.published.model import Model, State, background_in_bins

__all__ = [
    "Draws",
    "Info",
    "Model",
    "State",
    "StepsBelowPeaks",
    "background_in_bins",
    "build_model",
    "init",
    "run",
    "sweep",
]
