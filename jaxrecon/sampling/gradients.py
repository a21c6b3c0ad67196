"""NumPyro's NUTS on a path's posterior, and Optax's climb to a peak. Both load on first use."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray, Scalar, ScalarLike

from jaxrecon.sampling.path import Path

NUM_WARMUP = 400
_MAX_TREE_DEPTH = 8
_NUM_ASCENT_STEPS = 600


class Chain(NamedTuple):
    position: Float[Array, "draw dim"]
    log_density: Float[Array, " draw"]
    diverged: Bool[Array, " draw"]


def nuts(
    key: PRNGKeyArray, path: Path, start: Float[Array, " dim"], num_draws: int, thin: ScalarLike
) -> Chain:
    """One chain, which makes `thin` steps for each draw that it keeps."""
    from numpyro.infer.hmc import hmc

    init, step = hmc(lambda x: -path.prior.log_density(x) - path.log_likelihood(x), algo="NUTS")
    state = init(
        start, NUM_WARMUP, step_size=0.01, target_accept_prob=0.85,
        max_tree_depth=_MAX_TREE_DEPTH, rng_key=key,
    )  # fmt: skip

    def draw(state: tuple, index: Array) -> tuple[tuple, Chain]:
        # The warm-up is in the same loop, so that the kernel compiles once.
        new = jax.lax.fori_loop(0, thin + NUM_WARMUP * (index == 0), lambda _, s: step(s), state)
        return new, Chain(new.z, -new.potential_energy, new.diverging)

    return jax.lax.scan(draw, state, jnp.arange(num_draws))[1]


def ascend(
    log_density: Callable[[Array], Scalar], start: Float[Array, " dim"], scale: Float[Array, " dim"]
) -> tuple[Float[Array, " dim"], Scalar]:
    """The highest point that Adam passes from `start`, and its height. `scale` sizes the steps.

    Adam copes with the kinks and steps of interpolated fields, where a line search stalls.
    """
    import optax

    optimiser = optax.adam(optax.exponential_decay(0.1, _NUM_ASCENT_STEPS, 1e-3), b2=0.99)

    def step(carry: tuple, _: None) -> tuple[tuple, None]:
        position, state, best = carry
        height, slope = jax.value_and_grad(log_density)(position)
        best = jax.tree.map(
            lambda *both: jnp.where(height > best[1], *both), (position, height), best
        )
        move, state = optimiser.update(jnp.nan_to_num(-slope * scale), state)
        return (position + scale * jnp.asarray(move), state, best), None

    first = (start, optimiser.init(start), (start, jnp.asarray(-jnp.inf, start.dtype)))
    return jax.lax.scan(step, first, length=_NUM_ASCENT_STEPS)[0][2]
