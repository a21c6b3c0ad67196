"""The posterior and the evidence of any model."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jaxtyping import Array

from jaxrecon.analysis.auto import run_auto
from jaxrecon.analysis.devices import compiled
from jaxrecon.analysis.methods import check_method, silent
from jaxrecon.analysis.programs import retrace_if_changed
from jaxrecon.analysis.published import run_published
from jaxrecon.analysis.results import as_json, equal_weight_rows, result_groups
from jaxrecon.analysis.runs import Runner
from jaxrecon.analysis.settings import Sampler
from jaxrecon.io.errors import require
from jaxrecon.sampling import Model, Path, Prior
from jaxrecon.sampling.priors import NumPyroPrior

_AT_ONCE = 4000  # Positions, whatever their number, so that their sites compile once.


def anneal(
    prior: Any,
    log_likelihood: Callable[[Any], Array] | None = None,
    *,
    log_density: Callable[[Any], Array] | None = None,
    method: str = "auto",
    seed: int = 0,
    sampler: Sampler | None = None,
    progress: Callable[[str], object] = silent,
) -> xr.DataTree:
    """The posterior and the evidence of any model.

    Parameters
    ----------
    prior
        A pytree of NumPyro distributions; one distribution or `jaxrecon.sampling.Prior`, whose
        coordinates are named x0, x1, ...; or a whole NumPyro model, as a function without arguments
        or a `jaxrecon.sampling.Model`.
    log_likelihood, log_density
        Unless a whole model is given, one of these JAX functions of the prior's values: see
        `Model.of_tree`. Under one distribution or `Prior`, `log_likelihood` takes a vector.
    """
    check_method(method)
    sampler, path = sampler or Sampler(), _path(prior, log_likelihood, log_density)
    retrace_if_changed(_everything, path)
    runner = Runner(seed, path, _coordinates, progress)
    run = (run_auto if method == "auto" else run_published)(runner, sampler)
    attrs = {"method": method, "seed": seed, "settings": as_json({"sampler": asdict(sampler)})}
    groups = result_groups(run, rows := equal_weight_rows(run, runner.rng), attrs)
    if isinstance(model := path.log_likelihood, Model):
        sites = _sites(model, run.particles.position[rows.ravel()], latent=False)
        draws = {
            name: (
                ("chain", "draw", *(f"{name}_dim_{axis}" for axis in range(values.ndim - 1))),
                values.reshape(rows.shape + values.shape[1:]),
            )
            for name, values in sites.items()
        }
        groups["posterior"] = xr.Dataset(draws, groups["posterior"].coords)
    return xr.DataTree.from_dict(groups)


def _path(prior: Any, log_likelihood: Callable | None, log_density: Callable | None) -> Path:
    is_distribution = hasattr(prior, "log_prob")
    if log_likelihood is log_density is None:
        require(
            callable(prior) and not is_distribution,
            "A prior needs log_likelihood or log_density. Give one, or give a NumPyro model.",
        )
        return (prior if isinstance(prior, Model) else Model(prior)).path()
    if log_likelihood is not None and log_density is None:
        if isinstance(prior, Prior):
            return Path(prior, log_likelihood)
        if is_distribution:
            return Path(NumPyroPrior(prior), log_likelihood)
    return Model.of_tree(prior, log_likelihood, log_density=log_density).path()


def _everything(path: Path) -> Any:
    position = jnp.zeros(path.dim)
    sites = path.log_likelihood.sites(position) if isinstance(path.log_likelihood, Model) else {}
    return path.prior.log_density(position), path.log_likelihood(position), sites


def _coordinates(path: Path, _streams: object, position: np.ndarray) -> dict[str, np.ndarray]:
    if not isinstance(model := path.log_likelihood, Model):
        return {f"x{number}": values for number, values in enumerate(position.T)}
    return {
        name + (str(list(index)).replace(" ", "") if index else ""): values[:, *index]
        for name, values in _sites(model, position, latent=True).items()
        for index in np.ndindex(values.shape[1:])
    }


def _sites(model: Model, position: np.ndarray, *, latent: bool) -> dict[str, np.ndarray]:
    """A result's names cannot hold the slash of NumPyro's scopes."""
    padded = np.resize(position, (-(-len(position) // _AT_ONCE), _AT_ONCE, position.shape[1]))
    parts = [_sites_at(model, part, latent) for part in padded]
    return {
        name.replace("/", "."): np.concatenate([part[name] for part in parts])[: len(position)]
        for name in parts[0]
    }


@compiled
def _sites_at(model: Model, positions: Array, latent: bool) -> dict[str, Array]:
    sites = jax.vmap(model.sites)(positions)
    return {name: sites[name] for name in (model.unravel(positions[0]) if latent else sites)}
