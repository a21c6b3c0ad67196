"""Sequences of beta, with the tuning that MT-DREAM(ZS) uses at each."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxrecon.sampling.dream import Crossover


class Tuning(NamedTuple):
    """Frozen for each stage, which makes the chains independent and the evidence unbiased."""

    archive: Float[Array, "stage state dim"]
    crossover: Crossover


class Schedule(NamedTuple):
    """The betas after 0. They rise to 1, and may then repeat it as padding, at no cost.

    Without `tuning`, the chains share one archive that grows as they go.
    """

    betas: Float[Array, " stage"]
    tuning: Tuning | None = None

    @property
    def num_stages(self) -> Array:
        return (self.betas < 1).sum() + 1


def direct_schedule() -> Schedule:
    """One stage and no moves: plain importance sampling from the reference."""
    return Schedule(jnp.ones(1))


def published_schedule() -> Schedule:
    """Yee's 200 betas: 40 linear in [0, 0.01], then 160 geometric in (0.01, 1]."""
    betas = np.concatenate([np.linspace(0, 0.01, 40), np.geomspace(0.01, 1, 161)[1:]])
    return Schedule(jnp.asarray(betas[1:]))


def respace(schedule: Schedule, num_stages: int) -> Schedule:
    """The same path in `num_stages` steps of equal difficulty, each with the nearest tuning."""
    place = jnp.arange(1, num_stages + 1) / num_stages * schedule.num_stages
    known = jnp.concatenate([jnp.zeros(1), schedule.betas])
    betas = jnp.interp(place, jnp.arange(len(known)), known).at[-1].set(1)
    nearest = jnp.maximum(jnp.round(place).astype(int) - 1, 0)
    return Schedule(betas, jax.tree.map(lambda leaf: leaf[nearest], schedule.tuning))
