"""A blocked sweep over Eq. 7 with the allocations summed out."""

from jaxrecon.spectrum.collapsed.model import AtomPrior, Background, State, Widths, Window
from jaxrecon.spectrum.collapsed.region import Region
from jaxrecon.spectrum.collapsed.sweep import Draws, init, run, sweep

__all__ = [
    "AtomPrior",
    "Background",
    "Draws",
    "Region",
    "State",
    "Widths",
    "Window",
    "init",
    "run",
    "sweep",
]
