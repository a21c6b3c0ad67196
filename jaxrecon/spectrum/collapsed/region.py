"""A whole Gibbs run over a range of a spectrum, in one traced program."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, ScalarLike

from jaxrecon.spectrum.collapsed.model import Window
from jaxrecon.spectrum.collapsed.sweep import init, run


class Atoms(NamedTuple):
    """An unused atom has no area. A line's area is the sum of the atoms near it."""

    energy: Float[Array, "chain draw atom"]
    area: Float[Array, "chain draw atom"]


class Region(NamedTuple):
    """Overlapping windows and their chains' starts. `jaxrecon.spectrum_model` makes one."""

    windows: Window
    starts: tuple[Array, ...]  # The arguments of `init`, over (chain, window).
    bin_of: Int[Array, "window channel"]  # Past the last bin, for a channel outside the window.
    energy: Float[Array, "window edge"]
    core: Float[Array, "window 2"]  # The positions for which each window answers.

    def with_counts(self, counts: ArrayLike) -> "Region":
        """For another spectrum on the same channels.

        The priors stay centred on the first, so its background and resolution must be alike.
        """
        counts = jnp.asarray(counts, self.windows.counts.dtype)
        if counts.shape != self.bin_of.shape[1:]:
            raise ValueError(f"Expected {self.bin_of.shape[1]} counts, not {counts.shape}.")
        binned = partial(jax.ops.segment_sum, counts, num_segments=self.windows.counts.shape[1])
        return self._replace(windows=self.windows._replace(counts=jax.vmap(binned)(self.bin_of)))

    def sample(
        self,
        key: PRNGKeyArray,
        *,
        num_warmup: int = 100,
        num_draws: int = 500,
        thin: ScalarLike = 1,
    ) -> Atoms:
        """Each chain makes `thin` sweeps for each of its draws, and discards `num_warmup`."""

        def one(
            key: PRNGKeyArray, start: tuple, window: Window, energy: Array, core: Array
        ) -> tuple:
            draws = run(key, init(*start, window=window), window, num_warmup + num_draws, thin)[1]
            position, area = draws.position[num_warmup:], draws.area[num_warmup:]
            inside = (position >= core[0]) & (position < core[1])
            return jnp.interp(position, window.edges, energy), jnp.where(inside, area, 0)

        keys = jr.split(key, self.starts[0].shape[:2])
        chains = jax.vmap(jax.vmap(one, out_axes=1), (0, 0, None, None, None))
        both = chains(keys, self.starts, self.windows, self.energy, self.core)
        return Atoms(*(values.reshape(len(keys), num_draws, -1) for values in both))
