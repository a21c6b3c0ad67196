"""From a source to its samples and back, each in one traced program."""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, Int, PRNGKeyArray, Scalar

from jaxrecon import sampling
from jaxrecon.source.model import SourceModel
from jaxrecon.source.releases import Parameters
from jaxrecon.source.scan import scan_reference
from jaxrecon.source.transport_errors import TransportErrors


class Inversion(NamedTuple):
    """As `sampling.infer` gives, with each parameter's draws in place of the positions."""

    parameters: Parameters
    log_evidence: Scalar
    log_evidence_error: Scalar
    ess: Scalar
    num_faults: Int[Array, ""]


def infer(key: PRNGKeyArray, model: SourceModel, **budget: int) -> Inversion:
    """Scan the prior, and go on as `sampling.infer` does, whose sizes are the `budget`."""
    infer_key, draw_key = jr.split(key)
    model = replace(model, centred=True)
    path = model.path(on_cpu=jax.default_backend() == "cpu").starting_from(scan_reference(model))
    position, *figures = sampling.infer(infer_key, path, **budget)
    parameters = jax.vmap(model.draw_parameters)(jr.split(draw_key, len(position)), position)
    return Inversion(parameters, *figures)


def simulate(key: PRNGKeyArray, model: SourceModel) -> tuple[Parameters, SourceModel]:
    """A source from the prior, and the model with the samples that it gives.

    The model must have the default errors and one nuclide. Thresholds and backgrounds are kept.
    """
    errors, plain = model.errors, model.p_h1 is None and model.nuclides is None and not model.terms
    if not (isinstance(errors, TransportErrors) and plain):
        raise ValueError("Only the default errors of one nuclide, with p_h1 = 1, can be simulated.")
    source_key, error_key, true_key = jr.split(key, 3)
    prior, position = replace(model, centred=False), jr.normal(source_key, (model.dim,))
    parameters, concentration = prior.source(position)
    samples = model.samples._replace(uncertainty=jnp.zeros_like(concentration))
    value = errors.draw(error_key, samples, concentration, parameters)
    detected = (value > samples.threshold) & samples.present
    samples = samples._replace(
        detected=detected, value=jnp.where(detected, value, samples.threshold)
    )
    return prior.draw_parameters(true_key, position), replace(model, samples=samples)
