"""Several nuclides that leave one place together, and share their fields."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Scalar

from jaxrecon.sampling.xla import fence
from jaxrecon.source.sensitivity import Sensitivity, Site


class Nuclides(eqx.Module):
    """Each has its own strength. `measures` says which of them each sample is of."""

    names: tuple[str, ...] = eqx.field(static=True)
    measures: Bool[Array, "nuclide sample"]


class SharedFields(eqx.Module):
    """Fields that are stored once and without decay, and read for each nuclide with its own.

    Decay does not commute with running sums, so a lasting release is summed step by step.

    Attributes
    ----------
    entry
        Each sample's place in the flattened (nuclide, field).
    most_steps
        That a release can touch.
    """

    stored: Sensitivity
    surviving: Float[Array, "step nuclide field"]
    entry: Int[Array, " sample"]
    most_steps: int = eqx.field(static=True)

    def at(self, site: Site, hour: Scalar) -> Float[Array, " sample"]:
        return fence(self._decayed(site, self.stored.time.locate(hour)[0]).ravel()[self.entry])

    def integral(self, site: Site, start: Scalar, duration: Scalar) -> Float[Array, " sample"]:
        time = self.stored.time
        first, elapsed = time.locate(start)

        def add(total: Array, later: Array) -> tuple[Array, None]:
            share = jnp.minimum(duration / time.step - jnp.maximum(later - elapsed, 0), 1)
            share = jnp.where(later == 0, jnp.minimum(share, 1 - elapsed), jnp.maximum(share, 0))
            step = jnp.minimum(first + later, time.size - 1)
            return total + (first + later == step) * share * self._decayed(site, step), None

        total = jax.lax.scan(add, jnp.zeros_like(self.surviving[0]), jnp.arange(self.most_steps))[0]
        return fence(time.step * total.ravel()[self.entry])

    def _decayed(self, site: Site, step: Int[Array, ""]) -> Float[Array, "nuclide field"]:
        return self.surviving[step] * self.stored.in_step(site, step)[None]
