"""`auto`: each window is sampled by the collapsed sweep until its diagnostics pass."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.random as jr
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxrecon.analysis.runs import key_from, on_cpu
from jaxrecon.analysis.spectra.convergence import Analysed, analyse
from jaxrecon.analysis.spectra.layout import Layout, Span
from jaxrecon.analysis.spectra.segment import Segment, whole_areas
from jaxrecon.analysis.spectra.settings import Gibbs
from jaxrecon.analysis.spectra.window_model import FLOOR, Prepared, prepare
from jaxrecon.spectrum import collapsed
from jaxrecon.spectrum.response import Tails

_WARM_UP, _NUM_DRAWS = 100, 600  # Draws of a run, of which the first are discarded.
_BUDGET = 100_000
_BATCH = 32  # Windows at once, on an accelerator.


def run_auto(
    layout: Layout, spans: list[Span], settings: Gibbs, seed: int, progress: Callable[[str], object]
) -> list[Analysed]:
    """A CPU's cores take a chain at a time; an accelerator takes many windows in one batch."""
    analysed: list[Analysed] = []
    # One more group than cores, so that they stay busy while Python prepares or sums up.
    with ThreadPoolExecutor(num_cores()) as cores, ThreadPoolExecutor(num_cores() + 1) as pool:
        size, advance = (
            (1, partial(_chain_by_chain, cores)) if on_cpu() else (_BATCH, _in_one_batch)
        )
        groups = [range(len(spans))[first : first + size] for first in range(0, len(spans), size)]
        for done in pool.map(partial(_run_group, layout, spans, settings, seed, advance), groups):
            analysed += done
            progress(f"Sampled {len(analysed)} of {len(spans)} windows")
    return analysed


def num_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class _Chain(NamedTuple):
    lane: Any  # Which window's chain this is, for its random stream.
    atoms: Any
    num_atoms: Any
    eta: Any
    tree: Any


def _run_group(
    layout: Layout, spans: list[Span], settings: Gibbs, seed: int, advance: Callable, group: range
) -> list[Analysed]:
    """Each run goes on from where the last ended, is several times as long, and replaces it."""
    models, count = [prepare(layout, spans[index]) for index in group], settings.num_chains or 4
    chains = _stacked(
        [
            _Chain(
                index * count + np.arange(count),
                *model.starts(count, np.random.default_rng([seed, index])),
            )
            for index, model in zip(group, models, strict=True)
        ]
    )
    analysed: dict[int, Analysed] = {}
    key, budget, spent = key_from(seed), settings.max_sweeps or _BUDGET, 0
    # A short region's time goes mostly on the set-up, so a longer first run costs it little.
    thin = min(2, budget // _NUM_DRAWS) if len(spans) <= 4 else 1
    while thin and not (analysed and all(done.converged for done in analysed.values())):
        windows = [model.window if spent else model.for_first_run() for model in models]
        chains, draws = advance(key, spent, thin, windows, chains)
        spent += thin * _NUM_DRAWS
        for row, model in enumerate(models):
            if row not in analysed or not analysed[row].converged:
                kept = collapsed.Draws(*(part[row, :, _WARM_UP:] for part in draws))
                analysed[row] = analyse(
                    _segment(model, kept, spent), layout.listed, settings.min_ess
                )
        shortfall = settings.min_ess / min(done.ess for done in analysed.values())
        wanted = int(thin * np.clip(2.5 * shortfall, 3, 6))
        left = (budget - spent) // _NUM_DRAWS
        thin = 0 if left <= thin else left if left < 3 * wanted else wanted
    return list(analysed.values())


def _chain_by_chain(
    cores: Executor, key: PRNGKeyArray, spent: int, thin: int, windows: list[Any], chains: _Chain
) -> Any:
    window = jax.device_put(windows[0])

    def advance(*chain: Any) -> Any:
        return jax.device_get(_advance(key, spent, thin, window, _Chain(*chain)))

    return _stacked([_stacked(list(cores.map(advance, *(part[0] for part in chains))))])


def _in_one_batch(
    key: PRNGKeyArray, spent: int, thin: int, windows: list[Any], chains: _Chain
) -> Any:
    rows = np.minimum(np.arange(_BATCH), len(windows) - 1)
    padded = jax.tree.map(lambda part: part[rows], (_stacked(windows), chains))
    return jax.device_get(_advance_batch(key, spent, thin, *padded))


def _stacked(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


@jax.jit
def _advance(
    key: PRNGKeyArray, spent: int, thin: int, window: collapsed.Window, chain: _Chain
) -> tuple[_Chain, collapsed.Draws]:
    key = jr.fold_in(jr.fold_in(key, chain.lane), spent)
    state, draws = collapsed.run(key, collapsed.init(*chain[1:], window), window, _NUM_DRAWS, thin)
    return _Chain(chain.lane, *state[:4]), draws


_advance_batch = jax.jit(
    jax.vmap(jax.vmap(_advance, (None, None, None, None, 0)), (None, None, None, 0, 0))
)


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
        np.exp(
            np.interp(stretch.centres, np.linspace(stretch.edges[0], stretch.edges[-1], 3), eta[:3])
        ),
        tails,
        draws.cells @ blur,
        draws.cells,
        model.noise,
        float(window.atom_prior.alpha / window.length),
        FLOOR,
        num_sweeps,
    )
