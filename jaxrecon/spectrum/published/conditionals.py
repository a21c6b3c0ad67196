"""The draws of Z, the labels and eta in Eq. 8, given the allocations K."""

from typing import Any

import jax
import jax.numpy as jnp
import jax.random as jr
from jax.scipy.linalg import solve_triangular
from jax.scipy.special import betaln
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxrecon.spectrum.published.model import Model, State
from jaxrecon.spectrum.response import Response


def _spread(model: Model, response: Response, position: Array, width: Array) -> Array:
    """The sd of a kernel's counts, once spread over a width and rounded to their bins."""
    return jnp.sqrt(response.sigma(position) ** 2 + (width**2 + model.data.width**2) / 12)


def move_positions(
    key: PRNGKeyArray, state: State, model: Model, allocation: Any
) -> tuple[Float[Array, " atom"], Bool[Array, " atom"]]:
    """A Metropolis step of 2.4 sigma / sqrt(n) for each occupied atom, and whether it moved."""
    step_key, accept_key = jr.split(key)
    response, old = model.response_at(state.standard_eta), state.position
    n, noise = allocation.atom_counts, jr.normal(step_key, old.shape)
    spread = _spread(model, response, old, jnp.zeros(()))
    new = old + 2.4 * spread * noise / jnp.sqrt(jnp.maximum(n, 1))
    ratio = spread / _spread(model, response, new, jnp.zeros(()))
    hastings = jnp.log(ratio) + 0.5 * noise**2 * (1 - ratio**2)  # The step depends on the position.
    gain = model.data.atom_gain(allocation, response, new) + hastings
    inside = (response.span[0] < new) & (new < response.span[1])
    moved = (n > 0) & inside & (-jr.exponential(accept_key, old.shape) < gain)
    return jnp.where(moved, new, old), moved


def draw_labels(
    key: PRNGKeyArray, counts: Int[Array, " atom"], alpha: Float[Array, ""]
) -> Int[Array, " atom"]:
    """Relabel the atoms, with p integrated out. Returns the old label of each new one, or N.

    Eq. 8 never changes the order of the sticks, which then biases the weights. Without truncation,
    and with R counts still to place, the next label is empty with probability alpha / (alpha + R)
    and is atom k's with probability n_k / (alpha + R). That law is proposed, and a Metropolis test
    allows for the last stick's being whole. Sticks drawn afterwards give the occupied atoms the
    weights Dirichlet(n_1, ..., n_k, alpha), as far as the truncation allows.
    """
    size = len(counts)
    noise = jr.exponential(key, (2 * size + 1,))
    clocks, gaps, threshold = noise[:size], noise[size:-1], noise[-1]
    order = jnp.argsort(jnp.where(counts > 0, clocks / counts, jnp.inf))
    remaining = jax.lax.cumsum(counts[order], reverse=True)
    gaps = jnp.minimum(gaps / jnp.log1p(jnp.maximum(remaining, 1) / alpha), size)
    label = jnp.cumsum(gaps.astype(order.dtype) + 1) - 1
    new = (
        jnp.full_like(order, size).at[jnp.where(remaining > 0, label, size)].set(order, mode="drop")
    )
    last = jnp.stack([counts[-1], jnp.append(counts, 0)[new[-1]]])
    old_stick, new_stick = betaln(1.0 + last, alpha)
    accepted = ((remaining == 0) | (label < size)).all() & (-threshold < old_stick - new_stick)
    return jnp.where(accepted, new, jnp.where(counts > 0, jnp.arange(size), size))


def stick_shapes(counts: Int[Array, " atom"], alpha: Float[Array, ""]) -> Float[Array, "2 atom"]:
    """V_k ~ Beta(1 + n_k, alpha + the later atoms' counts), and V_N = 1."""
    later = jax.lax.cumsum(counts, reverse=True) - counts
    return jnp.stack([1.0 + counts, (alpha + later).at[-1].set(0)])


def stick_weights(log_sticks: Float[Array, "2 atom"]) -> Float[Array, " atom"]:
    """p_k = V_k prod_{i < k} (1 - V_i), from ln V and ln(1 - V)."""
    return jnp.exp(log_sticks[0] + jnp.cumsum(jnp.pad(log_sticks[1, :-1], (1, 0))))


def _eta_information(model: Model, position: Array, allocation: Any) -> Array:
    """Roughly the Fisher information of the allocated counts, at the prior mean of eta."""
    response, cells = model.response, model.cells
    where = jnp.concatenate([position, cells.middles])
    width = jnp.concatenate([jnp.zeros_like(position), jnp.diff(cells.edges)])
    n = jnp.concatenate([allocation.atom_counts, allocation.cell_counts])
    slopes = jax.vmap(
        lambda direction: jax.jvp(
            lambda eta: jnp.log(_spread(model, response._replace(eta=eta), where, width)),
            (response.eta,),
            (direction,),
        )[1]
    )(jnp.eye(len(response.eta)))
    information = 2 * jnp.matmul(slopes * n[None], slopes.T, precision="highest")
    if response.tails is not None:
        mass, length = jnp.asarray(response.tails.mass), jnp.asarray(response.tails.length)
        # Only the part of a tail that clears the Gaussian tells of its mass.
        seen = allocation.atom_counts.sum() * mass / (1 + mass) ** 2 * jnp.exp(-2 / length)
        information += jnp.diag(jnp.pad(seen, (3, 0)))
    return information


def move_eta(
    key: PRNGKeyArray, state: State, model: Model, allocation: Any
) -> tuple[Float[Array, " eta"], Bool[Array, ""]]:
    """A Metropolis step for eta given K and Z, scored on the atoms' and the cells' counts.

    The step's precision is the prior's plus the counts' information. It does not depend on eta, so
    it is symmetric, and a random factor covers the error of that approximation.
    """
    old, scale = state.standard_eta, model.eta_scale
    if scale is None:
        return old, jnp.asarray(False)
    step_key, accept_key = jr.split(key)
    information = _eta_information(model, state.position, allocation)
    precision = jnp.einsum("ia,ij,jb->ab", scale, information, scale, precision="highest")
    # The inflated diagonal survives rounding when one strong line outweighs all else.
    root = jnp.linalg.cholesky(precision + jnp.diag(1 + 1e-5 * jnp.diag(precision)))
    noise = jr.normal(step_key, (len(old) + 1,))
    step = solve_triangular(root.T, noise[1:]) * jnp.exp(0.5 * noise[0]) * 2 / len(old) ** 0.5
    response = model.response_at(old + step)
    atoms = model.data.atom_gain(allocation, response, state.position)
    atoms -= model.data.atom_gain(allocation, model.response_at(old), state.position)
    gain = atoms.sum() + model.data.cell_gain(allocation, model.cells, response)
    accepted = -jr.exponential(accept_key) < gain - (step * (old + step / 2)).sum()
    return jnp.where(accepted, old + step, old), accepted
