"""The measurements, as arrays in the sample table's unit."""

from typing import NamedTuple

from jaxtyping import Array, Bool, Float, Int


class Samples(NamedTuple):
    """Every entry is finite, also where a likelihood does not use it."""

    present: Bool[Array, " sample"]  # False for padding.
    detected: Bool[Array, " sample"]
    value: Float[Array, " sample"]  # The threshold, for a non-detection.
    uncertainty: Float[Array, " sample"]
    threshold: Float[Array, " sample"]
    background: Float[Array, " sample"]  # Its mean.
    background_sigma: Float[Array, " sample"]  # The standard deviation of its logarithm.
    # With several nuclides: the detection before this one in the same air, or else itself.
    lead: Int[Array, " sample"] | None = None
