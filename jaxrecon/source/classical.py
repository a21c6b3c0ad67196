"""The deterministic methods of the paper's section 1. None of their maps is a probability."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Scalar

_MAX_ITERATIONS, _TOLERANCE = 5000, 1e-4


class Regard(NamedTuple):
    """Of one cell."""

    num_detections: Int[Array, ""]  # Whose field of regard holds it.
    correlation: Float[Array, " step"]  # Eq. 1.
    pull: Scalar  # The steepest fall of Eq. 2's misfit from no release, in units of its own.


def regard(
    fields: Float[Array, "step sample"],
    measured: Float[Array, " sample"],
    used: Bool[Array, " sample"],
    least_seen: Float[Array, " sample"],
) -> Regard:
    """The field of regard and the possible source region, from one cell's fields.

    A detection's field of regard is where its sensitivity ever reaches `least_seen`, which is inf
    for other samples. R does not depend on the fitted strength, and is 0 where it is undefined.
    """

    def standardised(values: Array) -> Array:
        values = jnp.where(used[None], values, 0)
        values /= jnp.maximum(values.max(1, keepdims=True), 1e-37)  # Or float32 loses the squares.
        values = jnp.where(used[None], values - values.sum(1, keepdims=True) / used.sum(), 0)
        return values * jax.lax.rsqrt((values**2).sum(1, keepdims=True) + 1e-30)

    return Regard(
        (fields.max(0) >= least_seen).sum(),
        (standardised(fields) * standardised(measured[None])).sum(1),
        (fields * jnp.where(used, measured, 0)[None]).sum(1).max(),
    )


def least_cost(
    fields: Float[Array, "source sample"], measured: Float[Array, " sample"], regularisation: Scalar
) -> tuple[Float[Array, " source"], Bool[Array, ""]]:
    """The S >= 0 that minimises |c - M S|^2 + lambda |S|^2 (Eq. 2), and whether it was reached.

    lambda is `regularisation` times the mean over the samples that any source reaches of their
    fields' squared norms. Optax's L-BFGS solves the dual problem, which has one unknown for each
    sample and no bounds. It needs float64.
    """
    import optax

    peak = jnp.maximum(fields.max(), 1e-37)
    squares = ((fields / peak) ** 2).sum(0)
    scale = peak * jnp.sqrt(squares.sum() / jnp.maximum((squares > 0).sum(), 1) + 1e-30)
    level = jnp.maximum(measured.max(), 1e-37)
    fields, measured = fields / scale, jnp.where(squares > 0, measured / level, 0)
    if len(fields) < measured.size:  # What no release can fit would only slow the search.
        basis, triangle = jnp.linalg.qr(fields.T)
        fields, measured = triangle.T, measured @ basis
    # Each unknown is in units of its own curvature, since stations' fields differ by decades.
    unit = jax.lax.rsqrt((fields**2).sum(0) + regularisation)

    def release(dual: Array) -> Array:
        return jax.nn.relu(fields @ (unit * dual))

    def cost(dual: Array) -> Array:
        size = (release(dual) ** 2).sum() + regularisation * ((unit * dual) ** 2).sum()
        return size / 2 - (unit * dual * measured).sum()

    solver = optax.lbfgs(memory_size=20)

    def step(carry: tuple) -> tuple:
        dual, state, count, _ = carry
        value, slope = optax.value_and_grad_from_state(cost)(dual, state=state)
        move, state = solver.update(slope, state, dual, value=value, grad=slope, value_fn=cost)
        # The dual is strongly convex, so this bounds the error of S.
        error = jnp.linalg.norm(jnp.asarray(slope) / unit) / jnp.sqrt(regularisation)
        return dual + move, state, count + 1, error <= _TOLERANCE * jnp.sqrt(2 * abs(value))

    start = jnp.zeros_like(measured)
    dual, _, _, reached = jax.lax.while_loop(
        lambda carry: ~carry[3] & (carry[2] < _MAX_ITERATIONS),
        step,
        (start, solver.init(start), jnp.asarray(0), jnp.asarray(False)),
    )
    return release(dual) * (level / scale), reached
