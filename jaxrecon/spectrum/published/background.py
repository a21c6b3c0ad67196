"""The shifted Pólya tree given the cells' counts: its evidence, d and q, and its centre."""

import math

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxrecon.sampling.variates import stirling_error
from jaxrecon.sampling.xla import fence
from jaxrecon.spectrum import tree


class StepsBelowPeaks(eqx.Module):
    """A centre that depends on the peaks (the paper's A^{p,Z}): base(E) + sum p_k h [E < Z_k].

    Attributes
    ----------
    base
        Positive masses of the cells inside the region.
    span
        The region's ends.
    height
        h, in units of the base's mean. For steps of a fraction s of a peak's area per unit of
        energy, it is s x (the region's length) x (peak counts) / (background counts).
    """

    base: Float[Array, " cell"]
    span: Float[Array, " 2"]
    height: Float[Array, ""]

    def __call__(
        self, position: Float[Array, " atom"], weight: Float[Array, " atom"]
    ) -> Float[Array, " cell"]:
        size = len(self.base)
        t = size * (position - self.span[0]) / (self.span[1] - self.span[0])
        cell = jnp.clip(t.astype(jnp.int32), 0, size - 1)
        part = jax.ops.segment_sum(weight * (t - cell), cell, size)
        whole = jax.lax.cumsum(jax.ops.segment_sum(weight, cell - 1, size), reverse=True)
        return fence(self.base / self.base.mean() + self.height * (whole + part))


def _deviance(x: Array, expected: Array, excess: Array) -> Array:
    """x ln(x / expected) - excess, given a precise excess = x - expected."""
    v = excess / (x + expected)
    series = v * (excess + 2 * x * v**2 * (1 / 3 + v**2 * (1 / 5 + v**2 * (1 / 7 + v**2 / 9))))
    direct = jnp.where(x > 0, x * jnp.log(x / expected), 0) - excess
    return jnp.where(jnp.abs(v) < 0.1, series, direct)


def _gamma_rest(x: Array) -> Array:
    """ln Gamma(x) - x ln x + x."""
    large = 0.5 * (math.log(2 * math.pi) - jnp.log(x)) + stirling_error(x)
    return jnp.where(x < 7, jax.lax.lgamma(x + 1) - (x + 1) * jnp.log(x) + x, large)


def split_evidence(prior: Float[Array, " 2 *split"], counts: Int[Array, " 2 *split"]) -> Array:
    """ln B(a + n) - ln B(a) - sum n ln(n / N) for each split.

    Over a tree the last term sums to a function of the cells' counts alone. Without it float32
    would lose the differences between shifts and between centres.
    """
    prior, n = fence((prior, counts.astype(prior.dtype)))
    prior_sum, count_sum = prior.sum(0, keepdims=True), n.sum(0, keepdims=True)
    total = prior_sum + count_sum
    mean, excess = (prior + n) / total, (prior * n[::-1] - prior[::-1] * n) / total
    mean, excess = fence((mean, excess))
    misfit = _deviance(prior, prior_sum * mean, excess) + _deviance(n, count_sum * mean, -excess)
    children = fence(_gamma_rest(prior + n) - _gamma_rest(prior) - misfit)
    evidence = children[0] + children[1] - (_gamma_rest(total) - _gamma_rest(prior_sum))[0]
    return fence(jnp.where((prior[0] > 0) & (prior[1] > 0), evidence, 0))


def splits(
    centre: Float[Array, " cell"],
    counts: Int[Array, " cell"],
    shift: Int[Array, ""],
    concentration: Float[Array, " level"],
) -> tuple[Float[Array, "2 split"], Int[Array, "2 split"]]:
    """The Beta parameters of the tree shifted by d, and the counts under each child."""
    depth = len(concentration)
    prior = tree.beta_parameters(
        tree.shifted(centre, shift, 2**depth), concentration[tree.split_levels(depth) - 1]
    )
    padded = jax.lax.dynamic_update_slice(jnp.zeros(2**depth, counts.dtype), counts, (shift,))
    return prior.T, tree.child_sums(padded).T


def shift_evidence(
    centre: Float[Array, " cell"],
    counts: Int[Array, " cell"],
    concentration: Float[Array, " level"],
) -> Float[Array, " shift"]:
    """ln p(K | d) with q integrated out, up to a constant, for d = 0 to Delta.

    The shifts share most of their splits, so each level is scored once at every starting cell.
    """
    depth = len(concentration)
    spare = 2**depth - len(centre)

    def merge(below: tuple, level: tuple[Array, Array]) -> tuple[tuple, None]:
        width, strength = level
        mass, n, evidence = (jnp.stack([x, jnp.roll(x, -width)]) for x in below)
        parent = mass.sum(0, keepdims=True)
        here = split_evidence(2 * strength * mass / jnp.where(parent > 0, parent, 1), n)
        return (parent[0], n[0] + n[1], evidence.sum(0) + here), None

    leaves = tuple(jnp.pad(x, spare) for x in (centre, counts, jnp.zeros_like(centre)))
    roots, _ = jax.lax.scan(merge, leaves, (2 ** jnp.arange(depth), concentration[::-1]))
    return roots[2][spare::-1]


def draw_shift(
    key: PRNGKeyArray,
    centre: Float[Array, " cell"],
    counts: Int[Array, " cell"],
    concentration: Float[Array, " level"],
) -> Int[Array, ""]:
    """Draw d given K, exactly."""
    return jr.categorical(key, shift_evidence(centre, counts, concentration)).astype(jnp.int32)


def cell_masses(
    log_splits: Float[Array, "2 split"], shift: Int[Array, ""], size: int
) -> Float[Array, " cell"]:
    """q inside the region, from the logarithms of the splits."""
    return jnp.exp(jax.lax.dynamic_slice(tree.path_sums(log_splits.T), (shift,), (size,)))
