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
from jaxtyping import Array, PRNGKeyArray

from jaxrecon.analysis.runs import key_from
from jaxrecon.analysis.spectra.convergence import Analysed, analyse
from jaxrecon.analysis.spectra.layout import Layout, Span
from jaxrecon.analysis.spectra.segment import Segment, whole_areas
from jaxrecon.analysis.spectra.settings import Gibbs
from jaxrecon.analysis.spectra.window_model import FLOOR, Prepared, prepare
from jaxrecon.spectrum import collapsed
from jaxrecon.spectrum.response import Tails

_WARM_UP, _NUM_DRAWS = 100, 600  # Draws of a run, of which the first are discarded.
_BUDGET = 100_000
_ACCELERATOR_WINDOWS = 32


def run_auto(
    layout: Layout, spans: list[Span], settings: Gibbs, seed: int, progress: Callable[[str], object]
) -> list[Analysed]:
    """A CPU's cores take a chain at a time; an accelerator takes many windows in one batch."""
    on_cpu, num_chains = jax.default_backend() == "cpu", settings.num_chains or 4
    shape = (1, 1) if on_cpu else (_ACCELERATOR_WINDOWS, num_chains)
    analysed: list[Analysed] = []
    # One more group than cores, so that they stay busy while Python prepares or sums up.
    with ThreadPoolExecutor(num_cores()) as cores, ThreadPoolExecutor(num_cores() + 1) as groups:
        job = _Job(layout, spans, settings, num_chains, seed, shape, cores)
        for done in groups.map(job.run, range(0, len(spans), shape[0])):
            analysed += done
            progress(f"Sampled {len(analysed)} of {len(spans)} windows")
    return analysed


def num_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class _Job(NamedTuple):
    layout: Layout
    spans: list[Span]
    settings: Gibbs
    num_chains: int
    seed: int
    batch_shape: tuple[int, int]  # Windows and chains.
    cores: Executor

    def run(self, first: int) -> list[Analysed]:
        """Each run goes on from where the last ended, is several times as long, and replaces it."""
        size, width = self.batch_shape
        indices = np.minimum(first + np.arange(size), len(self.spans) - 1)
        models = [prepare(self.layout, self.spans[index]) for index in np.unique(indices)]
        starts = [
            model.starts(self.num_chains, np.random.default_rng([self.seed, first + row]))
            for row, model in enumerate(models)
        ]
        windows = jax.device_put(_stacked([models[row].window for row in indices - first]))
        lanes = indices[:, None] * self.num_chains + np.arange(self.num_chains)
        everything = (lanes, *_stacked([starts[row] for row in indices - first]))
        batches = [
            [part[:, chain : chain + width] for part in everything]
            for chain in range(0, self.num_chains, width)
        ]
        analysed: dict[int, Analysed] = {}
        key, thin, spent = key_from(self.seed), 1, 0
        while thin and not (analysed and all(done.converged for done in analysed.values())):
            advance = partial(_advance, key, windows, spent, thin)
            results = self.cores.map(lambda batch, f=advance: jax.device_get(f(*batch)), batches)
            batches, parts = zip(*results, strict=True)
            spent += thin * _NUM_DRAWS
            for row, model in enumerate(models):
                if row not in analysed or not analysed[row].converged:
                    draws = (
                        np.concatenate(leaves, 1)[row, :, _WARM_UP:]
                        for leaves in zip(*parts, strict=True)
                    )
                    segment = _segment(model, collapsed.Draws(*draws), spent)
                    analysed[row] = analyse(segment, self.settings.min_ess)
            shortfall = self.settings.min_ess / min(done.ess for done in analysed.values())
            wanted = int(thin * np.clip(2.5 * shortfall, 3, 6))
            left = ((self.settings.max_sweeps or _BUDGET) - spent) // _NUM_DRAWS
            thin = 0 if left <= thin else left if left < 3 * wanted else wanted
        return list(analysed.values())


def _stacked(trees: list[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


@jax.jit
@partial(jax.vmap, in_axes=(None, 0, None, None, 0, 0, 0, 0, 0))
@partial(jax.vmap, in_axes=(None, None, None, None, 0, 0, 0, 0, 0))
def _advance(
    key: PRNGKeyArray, window: collapsed.Window, spent: int, thin: int, lane: Array, *start: Array
) -> tuple[tuple[Array, ...], collapsed.Draws]:
    key = jr.fold_in(jr.fold_in(key, lane), spent)
    state, draws = collapsed.run(key, collapsed.init(*start, window), window, _NUM_DRAWS, thin)
    return (lane, state.atoms, state.num_atoms, state.eta, state.tree), draws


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
