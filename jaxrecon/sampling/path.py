"""The bridging distributions q^(1 - beta) (prior x likelihood)^beta."""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, Float, PRNGKeyArray, ScalarLike

from jaxrecon.sampling.mixture import Mixture
from jaxrecon.sampling.multiple_try import Points
from jaxrecon.sampling.priors import Prior
from jaxrecon.sampling.product import Product
from jaxrecon.sampling.xla import fence

PRIOR_SHARE = 0.05  # Of every fitted reference: no weight can exceed 20 times the likelihood.

type Reference = Mixture | Product


class Densities(NamedTuple):
    log_reference: Float[Array, " point"]
    log_prior: Float[Array, " point"]
    log_likelihood: Float[Array, " point"]

    @property
    def log_ratio(self) -> Float[Array, " point"]:
        """ln(prior x likelihood / q), which is the slope of the path."""
        ratio = (self.log_prior - self.log_reference) + self.log_likelihood
        return jnp.where(self.log_prior > -jnp.inf, ratio, -jnp.inf)

    def tempered(self, beta: ScalarLike) -> Float[Array, " point"]:
        return self.log_reference + scale_log(beta, self.log_ratio)


def scale_log(power: ScalarLike, log_value: Float[Array, " point"]) -> Float[Array, " point"]:
    """ln(value^power), with 0^0 = 1."""
    return jnp.where(jnp.asarray(power) > 0, power * log_value, 0)


class Path(eqx.Module):
    """From a reference q to a posterior.

    Attributes
    ----------
    log_likelihood
        A function of one position. To keep its data out of the compiled code, make it a pytree:
        an Equinox module, one of its methods, or a `jax.tree_util.Partial`.
    mixture
        With some of the prior, it makes q. Without it q is the prior, as in the paper.
    batch_size
        How many points are evaluated at once. It caps memory and does not change the answer.
    copies
        (count, size), if a position begins with blocks whose order the target ignores. With a
        `Product` q, each order of a point then gets the share of the target that it has of q. So
        q need cover only one of the equal modes, and the evidence is still that of them all.
    """

    prior: Prior
    log_likelihood: Callable[[Array], Array]
    mixture: Reference | None = None
    batch_size: int = eqx.field(static=True, default=1024)
    copies: tuple[int, int] | None = eqx.field(static=True, default=None)

    @property
    def dim(self) -> int:
        return jax.eval_shape(lambda: self.prior.sample(jr.key(0), 1)).shape[1]

    def starting_from(self, mixture: Reference | None) -> "Path":
        return Path(self.prior, self.log_likelihood, mixture, self.batch_size, self.copies)

    def sample_reference(self, key: PRNGKeyArray, num_draws: int) -> Float[Array, "draw dim"]:
        prior_key, mixture_key, lot_key = jr.split(key, 3)
        from_prior = self.prior.sample(prior_key, num_draws)
        if self.mixture is None:
            return from_prior
        lots = fence(jr.uniform(lot_key, (num_draws,)))[:, None]
        from_mixture = self.mixture.sample(mixture_key, num_draws)
        return fence(jnp.where(lots < PRIOR_SHARE, from_prior, from_mixture))

    def evaluate(self, positions: Float[Array, "point dim"], beta: ScalarLike) -> Points:
        densities = jax.lax.map(self._densities, positions, batch_size=self.batch_size)
        return Points(positions, densities.tempered(beta), densities)

    def _densities(self, position: Float[Array, " dim"]) -> Densities:
        log_reference = log_prior = self.prior.log_density(position)

        def with_prior(log_density: Array) -> Array:
            return jnp.logaddexp(
                jnp.log(PRIOR_SHARE) + log_prior, jnp.log1p(-PRIOR_SHARE) + log_density
            )

        if isinstance(self.mixture, Product):
            log_reference, in_any_order = map(with_prior, self.mixture.log_densities(position))
            log_prior += log_reference - in_any_order
        elif self.mixture is not None:
            log_reference = with_prior(self.mixture.log_density(position))
        # The likelihood need not be defined outside the prior.
        log_likelihood = jnp.where(log_prior > -jnp.inf, self.log_likelihood(position), -jnp.inf)
        return Densities(log_reference, log_prior, log_likelihood)
