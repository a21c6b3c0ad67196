"""The measurements, as arrays in the sample table's unit."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int


class Samples(NamedTuple):
    """Make them with `of`. Every entry is finite, also where a likelihood does not use it."""

    present: Bool[Array, " sample"]  # False for padding.
    detected: Bool[Array, " sample"]
    value: Float[Array, " sample"]  # The threshold, for a non-detection.
    uncertainty: Float[Array, " sample"]
    threshold: Float[Array, " sample"]
    background: Float[Array, " sample"]  # Its mean.
    background_sigma: Float[Array, " sample"]  # The standard deviation of its logarithm.
    # With several nuclides: the detection before this one in the same air, or else itself.
    lead: Int[Array, " sample"] | None = None

    @staticmethod
    def of(
        detected: ArrayLike,
        value: ArrayLike,
        threshold: ArrayLike,
        uncertainty: ArrayLike = 0.0,
        background: ArrayLike = 0.0,
        background_sigma: ArrayLike = 0.0,
    ) -> "Samples":
        """From the table's columns, or one number for all. A non-detection's value is unused.

        `threshold` must be positive, and under the paper's likelihood so must `background_sigma`.
        """
        detected = jnp.asarray(detected, bool)
        value, uncertainty, threshold, *quiet = (
            jnp.broadcast_to(jnp.asarray(column, float), detected.shape)
            for column in (value, uncertainty, threshold, background, background_sigma)
        )
        value, uncertainty = (
            jnp.where(detected, value, threshold),
            jnp.where(detected, uncertainty, 0),
        )
        return Samples(jnp.ones_like(detected), detected, value, uncertainty, threshold, *quiet)  # pyright: ignore[reportArgumentType]
