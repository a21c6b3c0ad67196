"""Multiple-try Metropolis over a batch of chains, for any symmetric jumps."""

from collections.abc import Callable
from functools import reduce
from itertools import accumulate
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxrecon.sampling.diagnostics import Fault, is_invalid


class Points(NamedTuple):
    position: Float[Array, "point dim"]
    log_density: Float[Array, " point"]
    extra: Any = ()  # Arrays computed along with the density, which travel with each point.


type Evaluate = Callable[[Array], Points]


def multiple_try(
    lots: Float[Array, "2 chain"],
    current: Points,
    evaluate: Evaluate,
    jumps: Float[Array, "jump chain dim"],
    log_jacobian: Callable[[Array], Array],
) -> tuple[Points, Bool[Array, " chain"], Fault]:
    """Make one move with k tries from 2k - 1 independent jumps (Yee, Eq. 35).

    The first k jumps lead from the current point to the candidates, and the rest from the chosen
    candidate to the reference set. `log_jacobian` of (point, chain, dim) is added to the weights.
    `lots` are uniform, for the choice and for the acceptance.
    """
    num_tries, (num_chains, dim) = (len(jumps) + 1) // 2, current.position.shape

    def weigh(positions: Array) -> tuple[Points, Array, Fault]:
        points = evaluate(positions.reshape(-1, dim))
        failed = is_invalid(points.log_density)
        log_density = jnp.where(failed, -jnp.inf, points.log_density).reshape(-1, num_chains)
        return points, log_density + log_jacobian(positions), Fault.among(points.position, failed)

    chosen, forward, fault = weigh(current.position[None] + jumps[:num_tries])
    backward = [current.log_density + log_jacobian(current.position[None])[0]]
    best = reduce(jnp.maximum, forward)
    totals = list(accumulate(jnp.exp(weight - best) for weight in forward))
    if num_tries > 1:
        choice = sum(total < lots[0] * totals[-1] for total in totals[:-1])
        row = choice * num_chains + jnp.arange(num_chains)
        chosen = jax.tree.map(lambda leaf: leaf[row], chosen)
        _, others, other_fault = weigh(chosen.position[None] + jumps[num_tries:])
        backward, fault = [*backward, *others], fault.merge(other_fault)

    # False, through NaN, if no candidate has any weight.
    accepted = lots[1] * sum(jnp.exp(weight - best) for weight in backward) < totals[-1]
    accepted &= (chosen.position != current.position).any(-1)
    return select(accepted, chosen, current), accepted, fault


def select(take: Bool[Array, " point"], new: Points, old: Points) -> Points:
    def one(moved: Array, stayed: Array) -> Array:
        return jnp.where(take.reshape(-1, *(1,) * (moved.ndim - 1)), moved, stayed)

    return jax.tree.map(one, new, old)
