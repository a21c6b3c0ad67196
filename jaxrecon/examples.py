"""Simulated inputs to try things on. They need no download."""

from pathlib import Path

import numpy as np
import xarray as xr

from jaxrecon.analysis.sources.case import Case
from jaxrecon.simulate.demo import write_demo
from jaxrecon.simulate.scalable import network_case
from jaxrecon.simulate.spectrum import uranium_ore

__all__ = ["demo_inputs", "ore_spectrum", "paper_case"]


def paper_case() -> Case:
    """The source paper's two stations and 11 collections, in an invented wind.

    They see 2e12 Bq of Xe-131m, let out at 128.6 E, 41.7 N on 2013-04-06 at 21:30 UTC.
    """
    return network_case()


def ore_spectrum(seed: int = 0) -> xr.DataArray:
    """A uranium ore's main lines in an invented germanium detector, up to 2.5 MeV."""
    return uranium_ore(np.random.default_rng(seed))


def demo_inputs(folder: Path | str) -> Path:
    """Write the demo's spectra, fields, sample table and cases there, and return case.toml.

    The release is that of `paper_case`, but of Ba-140.
    """
    return write_demo(Path(folder))
