"""`auto`: each window is sampled by the collapsed sweep until its diagnostics pass."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Event, Lock
from typing import Any

import numpy as np
from jaxtyping import Array

from jaxrecon.analysis.devices import devices, on_cpu, return_freed_memory, with_settings
from jaxrecon.analysis.seeds import as_key, stream
from jaxrecon.analysis.spectra.convergence import Analysed, analyse
from jaxrecon.analysis.spectra.layout import Layout, Span
from jaxrecon.analysis.spectra.segment import Segment, flat, whole_areas
from jaxrecon.analysis.spectra.settings import Gibbs
from jaxrecon.analysis.spectra.window_model import FLOOR, Prepared, prepare
from jaxrecon.analysis.spread import Spread
from jaxrecon.io.threads import num_cores
from jaxrecon.spectrum import collapsed
from jaxrecon.spectrum.response import Tails

_CALL_DRAWS = 600
_WARM_UP = 100  # Draws discarded from the start of a run.
_BUDGET = 100_000
_BATCH = 128  # Chains at once on an accelerator.
_NUMPY = Lock()  # Threads of small NumPy calls would spend their time handing over the GIL.


def run_auto(
    layout: Layout,
    spans: list[Span],
    settings: Gibbs,
    seed: int,
    progress: Callable[[str], object],
    *,
    brief: bool = False,
) -> list[Analysed]:
    """A CPU's cores take a chain at a time; accelerators take many windows in one batch.

    A `brief` run makes no more draws than convergence needs.
    """
    # A short region's time goes mostly on the set-up, so more draws cost it little. The first run
    # leaves most of the budget for a longer one.
    most_calls = (settings.max_sweeps or _BUDGET) // (4 * _CALL_DRAWS)
    num_calls = max(
        min(1 if brief else 5, 60 // (len(spans) * (settings.num_chains or 4)), most_calls), 1
    )
    size = 1 if on_cpu() else max(_BATCH * len(devices()) // (settings.num_chains or 4), 1)
    groups = [range(len(spans))[first : first + size] for first in range(0, len(spans), size)]
    abandoned = Event()
    run_group = with_settings(
        partial(_run_group, layout, spans, settings, seed, num_calls, abandoned)
    )
    analysed: list[Analysed] = []
    # One more group than cores, so that they stay busy while Python prepares or sums up.
    with ThreadPoolExecutor(num_cores() + 1) as pool:
        try:
            for done in pool.map(run_group, groups):
                if not analysed:
                    return_freed_memory()
                analysed += done
                progress(f"Sampled {len(analysed)} of {len(spans)} windows")
        finally:
            abandoned.set()  # So that an interrupt need not wait for the windows under way.
    return analysed


def _run_group(
    layout: Layout,
    spans: list[Span],
    settings: Gibbs,
    seed: int,
    num_calls: int,
    abandoned: Event,
    group: range,
) -> list[Analysed]:
    """Each run goes on from where the last ended. The second replaces the first, and later ones
    extend it, so that it is thinned to as many draws as before."""
    count, budget = settings.num_chains or 4, settings.max_sweeps or _BUDGET
    with _NUMPY:
        models = {index: prepare(layout, spans[index]) for index in group}
    chains = {
        (index, number): start
        for index, model in models.items()
        for number, start in enumerate(model.starts(count, np.random.default_rng([seed, index])))
    }
    analysed: dict[int, Analysed] = {}
    draws: dict[tuple[int, int], collapsed.Draws] = {}
    spent, thin, spacing = 0, 1, 0  # The last is the sweeps between the draws that are held.
    while thin and chains:
        windows = {
            i: model.window if spent else model.for_first_run() for i, model in models.items()
        }
        parts = {name: [draws[name]] if spacing else [] for name in chains}
        for _ in range(num_calls):
            if abandoned.is_set():
                return []
            items = [
                (stream(seed, *name, spent), windows[name[0]], chains[name]) for name in chains
            ]
            done = _advance(items, np.asarray(thin), batch=1 if on_cpu() else _BATCH)
            for name, (chains[name], part) in zip(parts, done, strict=True):
                parts[name].append(part)
            spent += thin * _CALL_DRAWS
        draws = {name: _joined(parts.pop(name), spacing, thin) for name in chains}
        spacing += thin * bool(spent > num_calls * _CALL_DRAWS)
        for index in dict.fromkeys(index for index, _ in draws):
            with _NUMPY:
                kept = _kept([draws[index, number] for number in range(count)])
                segment = _segment(models[index], kept, spent)
                analysed[index] = analyse(segment, layout.listed, settings.min_ess)
        chains = {name: chain for name, chain in chains.items() if not analysed[name[0]].converged}
        shortfall = settings.min_ess / min(done.ess for done in analysed.values())
        wanted = spacing * np.clip(1.5 * shortfall - 1, 1, 3) or np.clip(2.5 * shortfall, 3, 6)
        thin = min(int(wanted), (budget - spent) // (num_calls * _CALL_DRAWS))
    return list(analysed.values())


@Spread
def _advance(item: tuple[Array, collapsed.Window, tuple], thin: Array) -> tuple[tuple, Any]:
    """A chain travels as the arguments of `collapsed.init`."""
    bits, window, chain = item
    state = collapsed.init(*chain, window=window)
    state, draws = collapsed.run(as_key(bits), state, window, _CALL_DRAWS, thin)
    return state[: len(chain)], draws


def _joined(parts: list[Any], spacing: int, thin: int) -> Any:
    """Evenly through one chain's new calls and, if they have a `spacing`, its earlier draws."""
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    if spacing:
        size = len(parts[0].area)
        sweeps = np.repeat([spacing, thin], size).cumsum()
        rows = np.searchsorted(sweeps, (spacing + thin) * np.arange(1, size + 1))
        columns = [column[rows] for column in columns]
    return collapsed.Draws._make(columns)


def _kept(chains: list[Any]) -> Any:
    """Over (chain, draw), less the warm-up and the slots that no atom used."""
    used = 1 + max(np.flatnonzero(chain.area.any(0)).max(initial=0) for chain in chains)
    chains = [[*(rows[:, :used] for rows in chain[:3]), *chain[3:]] for chain in chains]
    columns = zip(*chains, strict=True)
    return collapsed.Draws._make(np.stack([rows[_WARM_UP:] for rows in own]) for own in columns)


def _segment(model: Prepared, draws: Any, num_sweeps: int) -> Segment:
    stretch, window, cells = model.fit.stretch, model.window, draws.cells
    position = stretch.edges[0] + draws.position.astype(float)
    eta = draws.eta.mean((0, 1), dtype=float)
    tails = Tails(np.exp(draws.eta[..., 3:]).mean((0, 1), dtype=float), model.fit.tails.length)
    blur = np.asarray(window.background.blur, cells.dtype)[:, : len(stretch.counts)]
    return Segment(
        model.span.low,
        model.span.high,
        stretch,
        model.fit.weight,
        whole_areas(draws.area, position, draws.sigma, stretch.edges[[0, -1]], tails),
        position,
        draws.sigma,
        np.exp(
            np.interp(stretch.centres, np.linspace(stretch.edges[0], stretch.edges[-1], 3), eta[:3])
        ),
        tails,
        lambda rows: flat(cells)[rows] @ blur,
        cells,
        model.noise,
        float(window.atom_prior.alpha / window.length),
        FLOOR,
        num_sweeps,
        np.exp(draws.eta[..., 3:]),
    )
