"""Whole calls with their default settings, from inputs in memory to the result."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from jaxrecon.analysis.sources.locate import locate
from jaxrecon.analysis.spectra.fit import fit_spectrum
from jaxrecon.bench.timing import timed
from jaxrecon.simulate.questions import question_case
from jaxrecon.simulate.scalable import comb_spectrum, network_case


def whole_locate(quick: bool, num_samples: int, num_cells: int, step: str = "1h") -> dict[str, Any]:
    """The fields are a bare array, so every call packs them."""
    case = network_case(num_samples, num_cells, step)
    sizes = {"samples": num_samples, "cells": num_cells, "step": step}
    return sizes | _whole(lambda seed: locate(case, seed=seed), quick)


def question(quick: bool, name: str) -> dict[str, Any]:
    case = question_case(name, np.random.default_rng(0)).case
    return _whole(lambda seed: locate(case, seed=seed), quick)


def whole_fit(quick: bool, num_channels: int) -> dict[str, Any]:
    spectrum = comb_spectrum(num_channels)
    figures = _whole(lambda seed: fit_spectrum(spectrum, seed=seed), quick)
    return {"channels": num_channels} | figures


def _whole(run: Callable[[int], xr.DataTree], quick: bool) -> dict[str, Any]:
    timing = timed(run, 1 if quick else 3, lambda result: result.attrs["converged"])
    return {"converged": all(timing.summaries)} | timing.figures()
