"""Sweeps and effective draws a second of the spectrum samplers, without their set-up.

Each call goes on from where the last ended, so the first is also the chains' warm-up.
"""

from functools import partial
from typing import Any

import jax.random as jr
import numpy as np
from jaxtyping import Array

from jaxrecon.analysis.devices import compiled, on_cpu
from jaxrecon.analysis.seeds import key_from
from jaxrecon.bench import sweeps
from jaxrecon.bench.device import in_parallel, num_lanes, on_lane
from jaxrecon.bench.mixing import effective_sizes, ess_rates
from jaxrecon.bench.timing import Timing, timed

_AUTO_SWEEPS, _PUBLISHED_SWEEPS = 100, 200  # In each call.
_REPEATS = 4

_run_auto, _run_published = compiled(sweeps.run_auto), compiled(sweeps.run_published)


def auto_sweeps(quick: bool, num_channels: int, num_chains: int | None) -> dict[str, Any]:
    """A sweep is of one chain in one window. Without `num_chains`, as many as fill the device."""
    num_calls, size = _shares(num_chains or num_lanes() * (32 if on_cpu() else 2**14))
    pieces = sweeps.auto_pieces(num_channels, num_calls * size)
    # A CPU's core takes a window at a time, and an accelerator all of them.
    groups = [[piece] for piece in pieces] if on_cpu() else [pieces]
    jobs = [
        on_lane(index, sweeps.in_batch(group, slice(index * size, (index + 1) * size)))
        for group in groups
        for index in range(num_calls)
    ]
    keys = _keys((len(jobs), len(groups[0]) * size))

    def call(seed: int) -> tuple[Array, ...]:
        done = in_parallel(partial(_run_auto, num_sweeps=_AUTO_SWEEPS), keys[seed], jobs)
        jobs[:], areas = zip(*done, strict=True)
        return areas

    def by_line(areas: tuple[Array, ...]) -> np.ndarray:
        split = [np.asarray(part).reshape(-1, size, *part.shape[1:]) for part in areas]
        by_group = [split[first : first + num_calls] for first in range(0, len(split), num_calls)]
        by_window = np.concatenate([np.concatenate(parts, axis=1) for parts in by_group])
        pairs = zip(by_window, pieces, strict=True)
        return np.concatenate([draws[..., np.isfinite(piece.lines)] for draws, piece in pairs], -1)

    return _figures(timed(call, 2 if quick else _REPEATS, by_line), num_channels, len(pieces))


def published_sweeps(quick: bool, num_channels: int, num_chains: int) -> dict[str, Any]:
    num_calls, size = _shares(num_chains)
    region, keys = sweeps.published_region(num_channels), _keys((num_calls, size))
    regions = [on_lane(index, region) for index in range(num_calls)]
    states = list(map(compiled(sweeps.start_published), keys[-1], regions))

    def call(seed: int) -> tuple[Array, ...]:
        done = in_parallel(
            partial(_run_published, num_sweeps=_PUBLISHED_SWEEPS), keys[seed], states, regions
        )
        states[:], shares = zip(*done, strict=True)
        return shares

    return _figures(timed(call, 2 if quick else _REPEATS, np.concatenate), num_channels, 1)


def _shares(num_chains: int) -> tuple[int, int]:
    """How many calls, of how many chains each. Batching chains saves nothing on a CPU."""
    num_calls = num_chains if on_cpu() else min(num_lanes(), num_chains)
    return num_calls, num_chains // num_calls


def _keys(shape: tuple[int, ...]) -> list[list[Array]]:
    """For each seed, then the starts; and for each call. Made before the clock starts."""
    return [list(jr.split(key_from(seed), shape)) for seed in range(_REPEATS + 2)]


def _figures(timing: Timing, num_channels: int, num_windows: int) -> dict[str, Any]:
    """The calls' draws are joined, since short chains understate the ESS."""
    num_chains, num_sweeps, _ = timing.summaries[0].shape
    sizes = effective_sizes(np.concatenate(timing.summaries, axis=1))
    return {
        "channels": num_channels,
        "windows": num_windows,
        "chains": num_chains,
        "sweeps_per_s": num_windows * num_chains * num_sweeps / timing.seconds,
        **ess_rates(sizes / len(timing.warm), timing.seconds),
    } | timing.figures()
