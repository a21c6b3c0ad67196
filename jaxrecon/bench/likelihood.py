"""Evaluations a second of the source's log likelihood."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import jax
import numpy as np
import xarray as xr
from jaxtyping import Array

from jaxrecon.analysis.devices import compiled, on_cpu
from jaxrecon.analysis.settings import Likelihood
from jaxrecon.analysis.sources.case import Case
from jaxrecon.analysis.sources.problem import prepare
from jaxrecon.bench.device import in_parallel, num_lanes, on_lane
from jaxrecon.bench.timing import timed
from jaxrecon.io.fields import Fields
from jaxrecon.simulate.scalable import network_case
from jaxrecon.source.model import SourceModel


def evaluations(
    quick: bool, num_samples: int, num_cells: int, model_error: float | None
) -> dict[str, Any]:
    """At draws from the prior, whose look-ups are scattered over the whole of the fields."""
    model = prepare(
        replace(_case(num_samples, num_cells), likelihood=Likelihood(model_error))
    ).model
    size = 2**15 if on_cpu() else 2**20
    rounds, rng = max(400 // num_samples, 1), np.random.default_rng(0)
    shape, lanes = (rounds, size, model.dim), range(num_lanes())
    models = [on_lane(lane, model) for lane in lanes]
    points = [on_lane(lane, list(rng.standard_normal(shape, np.float32))) for lane in lanes]

    def evaluate_all(model: SourceModel, batches: list[Array]) -> list[Array]:
        return [log_likelihoods(model, batch) for batch in batches]

    timing = timed(lambda _: in_parallel(evaluate_all, models, points), 3 if quick else 5)
    return {
        "samples": num_samples,
        "cells": num_cells,
        "batch": size,
        "evaluations_per_s": len(lanes) * rounds * size / timing.seconds,
    } | timing.figures()


@compiled
def log_likelihoods(model: SourceModel, positions: Array) -> Array:
    """In the batches that the samplers use."""
    return jax.lax.map(model, positions, batch_size=model.path(on_cpu=on_cpu()).batch_size)


@lru_cache(1)
def _case(num_samples: int, num_cells: int) -> Case:
    """Both error models use one packed copy of the fields."""
    case = network_case(num_samples, num_cells)
    assert isinstance(case.fields, xr.DataArray)
    return replace(case, fields=Fields(case.fields))
