"""Annealing by the name of its method, and the call that does it for any prior and likelihood."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np
import xarray as xr
from jaxtyping import Array

from jaxrecon.analysis.auto import run_auto
from jaxrecon.analysis.published import run_published
from jaxrecon.analysis.results import as_json, equal_weight_rows, result_groups
from jaxrecon.analysis.runs import Runner
from jaxrecon.analysis.settings import Sampler
from jaxrecon.io.errors import InputError
from jaxrecon.sampling import NumPyroPrior, Path, Prior


def check_method(method: str) -> None:
    if method not in ("auto", "published"):
        raise InputError(f'The method is {method!r}. Use "auto" or "published".')


def silent(_: str) -> None:
    """The default for `progress`."""


def anneal(
    prior: Prior | Any,
    log_likelihood: Callable[[Array], Array],
    *,
    method: str = "auto",
    seed: int = 0,
    sampler: Sampler | None = None,
    progress: Callable[[str], object] = silent,
) -> xr.DataTree:
    """The posterior and the evidence of any model.

    Parameters
    ----------
    prior
        A NumPyro distribution, or a `jaxrecon.sampling.Prior` such as `Box`.
    log_likelihood
        A JAX function of one vector. Its coordinates are named x0, x1, ... in the result.
    """
    check_method(method)
    sampler = sampler or Sampler()
    path = Path(prior if isinstance(prior, Prior) else NumPyroPrior(prior), log_likelihood)
    runner = Runner(seed, path, _coordinates, progress)
    run = (run_auto if method == "auto" else run_published)(runner, sampler)
    attrs = {"method": method, "seed": seed, "settings": as_json({"sampler": asdict(sampler)})}
    return xr.DataTree.from_dict(result_groups(run, equal_weight_rows(run, runner.rng), attrs))


def _coordinates(_path: Path, _streams: object, position: np.ndarray) -> dict[str, np.ndarray]:
    return {f"x{number}": values for number, values in enumerate(position.T)}
