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
from jaxrecon.source.releases import Parameters, Release

SHARED = ("error_scale", "model_bias")


class SeveralSources(eqx.Module):
    """`count` copies of `one`, whose concentrations add and whose errors' parameters are shared.

    Each source's prior is cut to those that by themselves would put some sample over `threshold`.
    Most of a prior is seen by no station, so without the cut no data could rule out another source.

    A position holds each source's coordinates in turn, then the shared ones. A parameter that is
    not shared has a leading axis over the sources, whose order means nothing.

    Attributes
    ----------
    log_seen
        ln of the share of one source's prior that the cut keeps.
    """

    one: SourceModel
    threshold: Float[Array, " sample"]
    log_seen: Scalar
    count: int = eqx.field(static=True)

    @property
    def shared(self) -> np.ndarray:
        """Which of one source's coordinates are shared."""
        places = [place for place, name in enumerate(self.one.free_names) if name in SHARED]
        return np.isin(np.arange(self.one.dim), places)

    def path(self, *, on_cpu: bool = True) -> Path:
        size = int((~self.shared).sum())
        prior = StandardNormal(self.one.dim + (self.count - 1) * size)
        path = self.one.path(on_cpu=on_cpu)
        return replace(path, prior=prior, log_likelihood=self, copies=(self.count, size))

    def __call__(self, position: Float[Array, " dim"]) -> Scalar:
        parameters, each = self._sources(position)
        alone = each / parameters.get("model_bias", 1.0)
        seen = (alone > self.threshold[None]).any(1).all()
        log_likelihood = self.one.log_terms(parameters, each.sum(0)).sum()
        return jnp.where(seen, log_likelihood - self.count * self.log_seen, -jnp.inf)

    def source(self, position: Float[Array, " dim"]) -> tuple[Parameters, Float[Array, " sample"]]:
        parameters, each = self._sources(position)
        return parameters, each.sum(0)

    def draw_parameters(self, key: PRNGKeyArray, position: Float[Array, " dim"]) -> Parameters:
        keys = jr.split(key, self.count)
        return _share(jax.vmap(self.one.draw_parameters)(keys, self._each(position)))

    def log_prior_density(self, position: Float[Array, " dim"]) -> Scalar:
        """As for one source, up to a constant."""
        shared = {name: prior for name, prior in self.one.priors.items() if name in SHARED}
        repeated = Release().prior_density(shared, self.source(position)[0])
        each = jax.vmap(self.one.log_prior_density)(self._each(position))
        return each.sum() - (self.count - 1) * jnp.log(repeated)

    def _sources(self, position: Array) -> tuple[Parameters, Float[Array, "source sample"]]:
        parameters, each = jax.vmap(self.one.source)(self._each(position))
        return _share(parameters), each

    def _each(self, position: Array) -> Float[Array, "source own"]:
        shared, size = self.shared, (~self.shared).sum()
        places = np.empty((self.count, shared.size), int)
        places[:, ~shared] = np.arange(self.count * size).reshape(self.count, size)
        places[:, shared] = self.count * size + np.arange(shared.sum())
        return position[places]


def _share(parameters: Parameters) -> Parameters:
    return {name: value[0] if name in SHARED else value for name, value in parameters.items()}
