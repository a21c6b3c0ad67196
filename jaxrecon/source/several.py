"""Sources that release at once, each drawn from the same prior."""

from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, Scalar

from jaxrecon.sampling import Path, StandardNormal
from jaxrecon.source.model import SourceModel
from jaxrecon.source.releases import Parameters
from jaxrecon.source.transport_errors import ERROR_PARAMETERS


class SeveralSources(eqx.Module):
    """`count` copies of `one`, whose concentrations add and whose errors' parameters are shared.

    The prior is cut to where every source shows: it gives some sample `margin` more than all the
    others do. Most of a prior reaches no station, so without the cut no data could rule out another
    source. The cut is part of the likelihood here, so the evidence lacks its normalisation.

    A position holds each source's coordinates in turn, then the shared ones. A parameter that is
    not shared has a leading axis over the sources, whose order means nothing.
    """

    one: SourceModel
    margin: Float[Array, " sample"]
    count: int = eqx.field(static=True)

    def path(self, *, on_cpu: bool = True) -> Path:
        size = int((~self.one.is_error).sum())
        prior = StandardNormal(self.one.dim + (self.count - 1) * size)
        path = self.one.path(on_cpu=on_cpu)
        return replace(path, prior=prior, log_likelihood=self, copies=(self.count, size))

    def __call__(self, position: Float[Array, " dim"]) -> Scalar:
        parameters, each = self._sources(position)
        lead = (2 * each - each.sum(0, keepdims=True)) / parameters.get("model_bias", 1.0)
        seen = (lead > self.margin[None]).any(1).all()
        log_likelihood = self.one.log_terms(parameters, each.sum(0)).sum()
        return jnp.where(seen, log_likelihood, -jnp.inf)

    def source(self, position: Float[Array, " dim"]) -> tuple[Parameters, Float[Array, " sample"]]:
        parameters, each = self._sources(position)
        return parameters, each.sum(0)

    def draw_parameters(self, key: PRNGKeyArray, position: Float[Array, " dim"]) -> Parameters:
        keys = jr.split(key, self.count)
        return _share(jax.vmap(self.one.draw_parameters)(keys, self._each(position)))

    def log_prior_density(self, position: Float[Array, " dim"]) -> Scalar:
        """As for one source, up to a constant."""
        each = self._each(position)
        repeated = (self.one.is_error[None] * each[1:] ** 2).sum() / 2
        return jax.vmap(self.one.log_prior_density)(each).sum() + repeated

    def _sources(self, position: Array) -> tuple[Parameters, Float[Array, "source sample"]]:
        parameters, each = jax.vmap(self.one.source)(self._each(position))
        return _share(parameters), each

    def _each(self, position: Array) -> Float[Array, "source own"]:
        shared, size = self.one.is_error, (~self.one.is_error).sum()
        places = np.empty((self.count, shared.size), int)
        places[:, ~shared] = np.arange(self.count * size).reshape(self.count, size)
        places[:, shared] = self.count * size + np.arange(shared.sum())
        return position[places]


def _share(parameters: Parameters) -> Parameters:
    return {
        name: value[0] if name in ERROR_PARAMETERS else value for name, value in parameters.items()
    }
