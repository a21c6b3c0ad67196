"""Annealed importance sampling (Neal, 2001; Yee, Eqs 30 to 32)."""

from functools import partial
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, Float, Int, PRNGKeyArray, Scalar, ScalarLike

from jaxrecon.sampling.archive import Archive
from jaxrecon.sampling.diagnostics import Fault, is_invalid, r_hat_from_moments
from jaxrecon.sampling.dream import Dream, DreamState
from jaxrecon.sampling.path import Densities, Path, scale_log
from jaxrecon.sampling.schedules import Schedule


class Tally(NamedTuple):
    """Sums over the moves of a run."""

    moves: Int[Array, ""]
    accepted: Scalar  # In units of the whole batch of chains.
    unmixed_stages: Int[Array, ""]  # Where the R-hat rule ran out of moves.
    fault: Fault


class Particles(NamedTuple):
    position: Float[Array, "chain dim"]
    log_weight: Float[Array, " chain"]
    densities: Densities
    tally: Tally


class Mover(eqx.Module):
    """How the chains move at each stage.

    They make `num_moves` moves. With `r_hat_limit`, the paper's stopping rule then doubles that
    number until R-hat over the last half of the moves is below the limit, or up to `max_moves`.
    """

    kernel: Dream = Dream()
    num_moves: ScalarLike = 1
    r_hat_limit: ScalarLike | None = None
    max_moves: ScalarLike = 128

    def __call__(
        self,
        key: PRNGKeyArray,
        state: DreamState,
        tally: Tally,
        path: Path,
        beta: Scalar,
        *,
        adapt: bool,
    ) -> tuple[DreamState, Tally]:
        chains = state.chains._replace(log_density=state.chains.extra.tempered(beta))
        state = state._replace(chains=chains)

        def move(state: DreamState, tally: Tally) -> tuple[DreamState, Tally]:
            step_key = jr.fold_in(key, state.iteration)
            state, info = self.kernel.advance(
                step_key, state, partial(path.evaluate, beta=beta), adapt
            )
            return state, tally._replace(
                moves=tally.moves + 1,
                accepted=tally.accepted + info.accepted.mean(),
                fault=tally.fault.merge(info.fault),
            )

        if (limit := self.r_hat_limit) is None:
            return jax.lax.fori_loop(0, self.num_moves, lambda _, both: move(*both), (state, tally))

        def double(carry: tuple) -> tuple:
            state, tally, done, _ = carry
            origin, length = (
                state.chains.position,
                jnp.maximum(done, jnp.maximum(self.num_moves, 2)),
            )

            def record(_: Array, inner: tuple) -> tuple:
                state, tally = move(*inner[:2])
                offset = state.chains.position - origin
                return state, tally, inner[2] + offset, inner[3] + offset**2

            zeros = jnp.zeros_like(origin)
            state, tally, total, square = jax.lax.fori_loop(
                0, length, record, (state, tally, zeros, zeros)
            )
            variance = (square - total**2 / length) / (length - 1)
            worst = r_hat_from_moments(origin + total / length, variance, length).max()
            return state, tally, done + length, (done > 0) & (worst < limit)

        state, tally, _, mixed = jax.lax.while_loop(
            lambda carry: ~carry[3] & (2 * carry[2] <= self.max_moves),
            double,
            (state, tally, jnp.asarray(0), jnp.asarray(False)),
        )
        return state, tally._replace(unmixed_stages=tally.unmixed_stages + ~mixed)


def launch(
    key: PRNGKeyArray, path: Path, kernel: Dream, num_chains: int, archive_shape: tuple[int, int]
) -> tuple[DreamState, Tally]:
    """Independent draws from the reference, as chains and an archive of (size, least capacity)."""
    chain_key, archive_key = jr.split(key)
    chains = path.evaluate(path.sample_reference(chain_key, num_chains), 0.0)
    archive = Archive.of(path.sample_reference(archive_key, archive_shape[0]), archive_shape[1])
    fault = Fault.among(chains.position, is_invalid(chains.extra.log_likelihood))
    zero = jnp.asarray(0)
    return kernel.start(chains, archive), Tally(zero, jnp.zeros(()), zero, fault)


def anneal(
    key: PRNGKeyArray, path: Path, schedule: Schedule, mover: Mover, num_chains: int
) -> Particles:
    """Carry independent draws from the reference to the posterior, and weigh them (Eq. 31).

    The mean weight estimates the evidence: see `jaxrecon.sampling.evidence`.
    """
    launch_key, move_key = jr.split(key)
    if schedule.tuning is None:
        archive_shape = (max(num_chains, 256), max(4 * num_chains, 1024))
    else:
        archive_shape = (schedule.tuning.archive.shape[1], 0)
    state, tally = launch(launch_key, path, mover.kernel, num_chains, archive_shape)

    def stage(carry: tuple, here: Schedule) -> tuple[tuple, None]:
        state, tally, log_weight, previous = carry
        beta = here.betas
        log_weight += scale_log(beta - previous, state.chains.extra.log_ratio)
        if here.tuning is not None:
            state = state._replace(
                archive=Archive.of(here.tuning.archive), crossover=here.tuning.crossover
            )
        if len(schedule.betas) > 1:  # A direct run need not compile the kernel.
            move = partial(mover, move_key, path=path, beta=beta, adapt=here.tuning is None)
            state, tally = jax.lax.cond(beta < 1, move, lambda *both: both, state, tally)
        return (state, tally, log_weight, beta), None

    start = (state, tally, jnp.zeros(num_chains), jnp.zeros((), schedule.betas.dtype))
    (state, tally, log_weight, _), _ = jax.lax.scan(stage, start, schedule)
    return Particles(state.chains.position, log_weight, state.chains.extra, tally)
