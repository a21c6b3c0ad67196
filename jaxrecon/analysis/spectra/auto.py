"""`auto`: each window is sampled by the collapsed sweep until its diagnostics pass."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import jax.random as jr
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxrecon.analysis.runs import key_from
from jaxrecon.analysis.spectra.convergence import Analysed, analyse
from jaxrecon.analysis.spectra.layout import Layout, Span
from jaxrecon.analysis.spectra.segment import Segment, whole_areas
from jaxrecon.analysis.spectra.settings import Gibbs
from jaxrecon.analysis.spectra.window_model import FLOOR, Prepared, prepare
from jaxrecon.spectrum import collapsed
from jaxrecon.spectrum.response import Tails

_CHUNK, _KEPT_CHUNKS = 100, 5  # Draws. One more chunk before them is the warm-up.
_ACCELERATOR_WINDOWS = 32


def run_auto(
    layout: Layout, spans: list[Span], settings: Gibbs, seed: int, progress: Callable[[str], object]
) -> list[Analysed]:
    """A CPU's cores take a window each; an accelerator takes many in one batch."""
    size = 1 if jax.default_backend() == "cpu" else _ACCELERATOR_WINDOWS
    groups = [range(start, min(start + size, len(spans))) for start in range(0, len(spans), size)]
    job = partial(_run_group, layout, spans, settings, seed, size)
    analysed: list[Analysed] = []
    with ThreadPoolExecutor(
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else None
    ) as pool:
        for done in pool.map(job, groups):
            analysed += done
            progress(f"Sampled {len(analysed)} of {len(spans)} windows")
    return analysed


def _run_group(
    layout: Layout, spans: list[Span], settings: Gibbs, seed: int, size: int, group: range
) -> list[Analysed]:
    models = [prepare(layout, spans[index]) for index in group]
    starts = [
        model.starts(settings.num_chains or 4, np.random.default_rng([seed, index]))
        for model, index in zip(models, group, strict=True)
    ]

    def batched(parts: list[Any]) -> Any:
        parts = parts + parts[-1:] * (size - len(parts))
        return jax.device_put(jax.tree.map(lambda *leaves: np.stack(leaves), *parts))

    key, indices = key_from(seed), batched(list(group))
    windows = batched([model.window for model in models])
    states = _init(*batched(starts), windows)
    analysed: dict[int, Analysed] = {}
    thin, spent = 1, 0
    while thin and not (analysed and all(done.converged for done in analysed.values())):
        chunks = []
        for _ in range(1 + _KEPT_CHUNKS):
            states, draws = _advance(key, indices, spent, states, windows, thin)
            chunks.append(draws)
            spent += thin * _CHUNK
        draws = jax.tree.map(lambda *parts: np.concatenate(parts, 2), *chunks[1:])
        for row, model in enumerate(models):
            if row not in analysed or not analysed[row].converged:
                own = collapsed.Draws(*(part[row] for part in draws))
                analysed[row] = analyse(_segment(model, own, spent), settings.min_ess)
        # Each longer run starts where the last ended, and replaces it.
        affordable = (settings.max_sweeps - spent) // ((1 + _KEPT_CHUNKS) * _CHUNK)
        thin = 0 if affordable <= thin else affordable if affordable < 12 * thin else 3 * thin
    return list(analysed.values())


_init = jax.jit(jax.vmap(jax.vmap(collapsed.init, (0, 0, 0, 0, None))))


@jax.jit
def _advance(
    key: PRNGKeyArray,
    indices: Array,
    spent: int,
    states: collapsed.State,
    windows: collapsed.Window,
    thin: int,
) -> tuple[collapsed.State, collapsed.Draws]:
    def one_window(index: Array, states: collapsed.State, window: collapsed.Window) -> Any:
        keys = jr.split(jr.fold_in(jr.fold_in(key, index), spent), len(states.atoms))
        return jax.vmap(lambda *chain: collapsed.run(*chain, window, _CHUNK, thin))(keys, states)

    return jax.vmap(one_window)(indices, states, windows)


def _segment(model: Prepared, draws: Any, num_sweeps: int) -> Segment:
    stretch, window = model.fit.stretch, model.window
    used = slice(max(int((draws.area > 0).sum(-1).max()), 1))
    position = stretch.edges[0] + draws.position[..., used].astype(float)
    eta, sigma = draws.eta.mean((0, 1), dtype=float), draws.sigma[..., used]
    tails = Tails(np.exp(draws.eta[..., 3:]).mean((0, 1), dtype=float), model.fit.tails.length)
    blur = np.asarray(window.background.blur, draws.cells.dtype)[:, : len(stretch.counts)]
    return Segment(
        model.span.low,
        model.span.high,
        stretch,
        model.fit.weight,
        whole_areas(draws.area[..., used], position, sigma, stretch.edges[[0, -1]], tails),
        position,
        sigma,
        np.exp(np.interp(stretch.centres, np.linspace(*stretch.edges[[0, -1]], 3), eta[:3])),
        tails,
        draws.cells @ blur,
        draws.cells,
        model.noise,
        float(window.atom_prior.alpha / window.length),
        FLOOR,
        num_sweeps,
    )
