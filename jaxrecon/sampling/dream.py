"""MT-DREAM(ZS) (Laloy and Vrugt, 2012; Yee, section 3.2) over a batch of chains."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, ScalarLike

from jaxrecon.sampling.archive import Archive
from jaxrecon.sampling.bits import category, draw_bits, level
from jaxrecon.sampling.diagnostics import Fault, is_invalid, r_hat
from jaxrecon.sampling.multiple_try import Evaluate, Points, multiple_try
from jaxrecon.sampling.proposals import SnookerLine, Subspace
from jaxrecon.sampling.xla import fence

type LogDensity = Callable[[Any], Array]


class Crossover(NamedTuple):
    """The record of each crossover value 1/n, 2/n, ..., 1, from which its probability follows."""

    distance: Float[Array, " value"]  # Sum of squared jumps, in units of the archive's spread.
    uses: Float[Array, " value"]

    @property
    def probability(self) -> Float[Array, " value"]:
        gain = self.distance / self.uses
        return 0.9 * gain / gain.sum() + 0.1 / gain.size  # No value ever dies out.


class DreamState(NamedTuple):
    chains: Points
    archive: Archive
    crossover: Crossover
    iteration: Int[Array, ""]
    unravel: jax.tree_util.Partial | None = None  # From a vector, if positions are pytrees.

    @property
    def position(self) -> Any:
        """Of every chain, in the form in which they were started."""
        return self.as_given(self.chains.position)

    def as_given(self, vectors: Float[Array, "*batch dim"]) -> Any:
        if (unravel := self.unravel) is None:
            return vectors
        for _ in vectors.shape[:-1]:
            unravel = jax.vmap(unravel)
        return unravel(vectors)


class DreamInfo(NamedTuple):
    accepted: Bool[Array, " chain"]
    fault: Fault


class Draws(NamedTuple):
    position: Any  # In the form of the starts, over (chain, draw).
    r_hat: Any  # In the form of one position.
    acceptance: Float[Array, " chain"]
    fault: Fault
    state: DreamState


class Dream(eqx.Module):
    """The kernel and its settings.

    Attributes
    ----------
    num_tries, num_pairs
        The paper's iota and delta.
    num_crossovers
        Each coordinate is updated with a probability from 1/n, ..., 1; 1 updates them all.
    thinning
        The chains join the archive after every K steps.
    unit_jump_period
        Every so many steps the jump size gamma is 1; 0 for never.
    batch_size
        How many points `init` and `step` evaluate at once.
    snooker_probability
        The share of moves that are snooker moves.
    stretch, jitter
        The paper's b and b*. The latter is relative to the archive's spread, so it has no unit.
    """

    num_tries: int = eqx.field(static=True, default=3)
    num_pairs: int = eqx.field(static=True, default=1)
    num_crossovers: int = eqx.field(static=True, default=3)
    thinning: int = eqx.field(static=True, default=10)
    unit_jump_period: int = eqx.field(static=True, default=5)
    batch_size: int = eqx.field(static=True, default=4096)
    snooker_probability: ScalarLike = 0.1
    stretch: ScalarLike = 0.05
    jitter: ScalarLike = 1e-6

    def init(
        self,
        log_density: LogDensity,
        positions: Any,
        archive: Any,
        capacity: int = 4096,
    ) -> DreamState:
        """Start chains at `positions`; `archive` is ten or more prior draws for each dimension.

        Both are arrays or pytrees, with the chains or draws along each leaf's first axis.
        """
        unravel = None
        if getattr(positions, "ndim", 0) != 2:
            first = jax.tree.map(lambda leaf: leaf[0], positions)
            unravel = jax.tree_util.Partial(ravel_pytree(first)[1])
            positions, archive = map(jax.vmap(lambda x: ravel_pytree(x)[0]), (positions, archive))
        chains = self._batched(log_density, unravel)(positions)
        return self.start(chains, Archive.of(archive, capacity))._replace(unravel=unravel)

    def step(
        self,
        key: PRNGKeyArray,
        state: DreamState,
        log_density: LogDensity,
        adapt: ScalarLike = True,
    ) -> tuple[DreamState, DreamInfo]:
        """Move every chain once.

        With `adapt` off, the crossover probabilities are frozen and the archive grows only until
        it is full. From then on the chains share only the kind of each move.
        """
        return self.advance(key, state, self._batched(log_density, state.unravel), adapt)

    def sample(
        self,
        key: PRNGKeyArray,
        state: DreamState,
        log_density: LogDensity,
        *,
        num_warmup: int,
        num_draws: int,
        thin: int = 1,
    ) -> Draws:
        """Adapt for `num_warmup` steps, then keep `num_draws` of every `thin`-th state."""
        keys = jr.split(key, num_warmup + num_draws * thin)

        def one_step(index: Array, carry: tuple) -> tuple:
            state, fault, kept, accepted = carry
            state, info = self.step(keys[index], state, log_density, index < num_warmup)
            # Each step overwrites its draw's place, so that the last one stays.
            place = jnp.maximum(index - num_warmup, 0) // thin
            kept = jax.lax.dynamic_update_index_in_dim(kept, state.chains.position, place, 1)
            accepted += info.accepted & (index >= num_warmup)
            return state, fault.merge(info.fault), kept, accepted

        fault = Fault.among(state.chains.position, is_invalid(state.chains.log_density))
        kept = jnp.repeat(state.chains.position[:, None], num_draws, 1)
        accepted = jnp.zeros_like(state.chains.log_density, int)
        state, fault, kept, accepted = jax.lax.fori_loop(
            0, len(keys), one_step, (state, fault, kept, accepted)
        )
        acceptance = accepted / (num_draws * thin)
        return Draws(state.as_given(kept), state.as_given(r_hat(kept)), acceptance, fault, state)

    def start(self, chains: Points, archive: Archive) -> DreamState:
        """`init` for points that are evaluated already."""
        ones = jnp.ones(self.num_crossovers)
        return DreamState(chains, archive, Crossover(ones, ones), jnp.asarray(0))

    def advance(
        self, key: PRNGKeyArray, state: DreamState, evaluate: Evaluate, adapt: ScalarLike
    ) -> tuple[DreamState, DreamInfo]:
        """`step` for a density that takes the whole batch."""
        archive, positions, iteration = state.archive, state.chains.position, state.iteration + 1
        num_jumps, num_drawn = 2 * self.num_tries - 1, 2 * self.num_pairs
        kind, by_chain, by_jump, by_coordinate = draw_bits(
            key,
            (),
            (4, len(positions)),
            (1 + num_drawn, num_jumps, len(positions)),
            positions.shape,
        )
        # All chains make the same kind of move, so that the other kind costs nothing.
        snooker, lots = level(kind) < self.snooker_probability, level(by_chain[1:])
        choice = category(state.crossover.probability, lots[0])
        period = self.unit_jump_period
        unit_jump = iteration % period == 0 if period else jnp.asarray(False)
        line = SnookerLine.through(by_chain[0], positions, archive)

        def differences() -> list[Array]:
            drawn = archive.draw(by_jump[1:])
            return list(map(jnp.subtract, drawn[::2], drawn[1::2]))

        def parallel_jumps() -> Array:
            share = jnp.where(unit_jump, 1, (choice + 1) / self.num_crossovers)
            jitter = archive.spread * self.jitter
            subspace = Subspace.draw(by_chain[0], by_coordinate, share, self.stretch, jitter)
            return fence(subspace).jumps(by_jump[0], differences(), unit_jump)

        def log_jacobian(points: Array) -> Array:
            return jax.lax.cond(
                snooker, line.log_jacobian, lambda x: jnp.zeros_like(x[..., 0]), points
            )

        jumps = jax.lax.cond(
            snooker, lambda: line.jumps(by_jump[0], differences()[0]), parallel_jumps
        )
        chains, accepted, fault = multiple_try(
            lots[1:], state.chains, evaluate, jumps, log_jacobian
        )

        counts = adapt & ~snooker & ~unit_jump
        used = jax.nn.one_hot(choice, self.num_crossovers) * counts
        distance = (((chains.position - positions) / line.scale) ** 2).sum(-1, keepdims=True)
        crossover = Crossover(
            state.crossover.distance + (used * distance).sum(0), state.crossover.uses + used.sum(0)
        )
        due = (iteration % self.thinning == 0) & (adapt | (archive.size < len(archive.states)))
        archive = archive.add(chains.position, due)
        state = DreamState(chains, archive, crossover, iteration, state.unravel)
        return state, DreamInfo(accepted, fault)

    def _batched(self, log_density: LogDensity, unravel: Callable | None) -> Evaluate:
        def of_vector(x: Array) -> Array:
            return log_density(unravel(x) if unravel else x)

        # Not one vmap: this caps memory, and XLA has got fused products wrong past 32,768 rows.
        return lambda x: Points(x, jax.lax.map(of_vector, x, batch_size=self.batch_size))
