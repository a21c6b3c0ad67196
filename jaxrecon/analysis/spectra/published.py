"""`published`: the paper's model, settings and sampler, on the region as a whole."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from jaxrecon.analysis.devices import devices, on_cpu, stacked, to_device
from jaxrecon.analysis.seeds import as_key, stream
from jaxrecon.analysis.spectra.convergence import Analysed, analyse
from jaxrecon.analysis.spectra.layout import Layout
from jaxrecon.analysis.spectra.measured import Measured
from jaxrecon.analysis.spectra.rough_fit import STEPS
from jaxrecon.analysis.spectra.segment import Segment, flat, whole_areas
from jaxrecon.analysis.spectra.settings import Gibbs
from jaxrecon.analysis.spread import Spread
from jaxrecon.io.errors import require
from jaxrecon.io.spectrum_checks import MIN_CHANNELS
from jaxrecon.spectrum import published
from jaxrecon.spectrum.published.build import DEPTH, NUM_SHIFTS
from jaxrecon.spectrum.response import Response

_NUM_CELLS = 2**DEPTH - NUM_SHIFTS
_CHUNK, _NUM_CHUNKS = 50, 12  # Draws. The first third is burn-in.
_MAX_EVENTS = 20_000  # More are binned, since a sweep visits every event.


def run_published(
    measured: Measured,
    layout: Layout,
    first: int,
    stop: int,
    settings: Gibbs,
    seed: int,
    progress: Callable[[str], object],
) -> Analysed:
    """The sampler's positions are channels from the lower edge of `first`."""
    starts = np.arange(first, stop + 1)
    if measured.events is not None:  # Their channels are needlessly fine.
        starts = layout.bin_starts(first, stop, 0.25)
    model = _model(measured, layout, starts, settings)
    lanes = range(settings.num_chains or 2)
    thin = (settings.max_sweeps or 30_000) // (_CHUNK * _NUM_CHUNKS)
    edges = to_device(starts - first)
    batch = 1 if on_cpu() else -(-len(lanes) // len(devices()))
    states, chunks = _init([stream(seed, lane) for lane in lanes], model, batch=batch), []
    for chunk in range(_NUM_CHUNKS):
        progress(f"Sweep {chunk * _CHUNK * thin:,} of {_NUM_CHUNKS * _CHUNK * thin:,}")
        items = [(stream(seed, lane, chunk), states[lane]) for lane in lanes]
        done = _advance(items, model, edges, np.asarray(thin), batch=batch)
        states, parts = zip(*done, strict=True)
        chunks.append(stacked(parts))
    draws, sigma, background = jax.tree.map(
        lambda *parts: np.concatenate(parts, 1), *chunks[_NUM_CHUNKS // 3 :]
    )
    segment = _segment(
        layout, starts, model, draws, sigma, background, thin * _CHUNK * _NUM_CHUNKS, seed
    )
    return analyse(segment, layout.listed, settings.min_ess)


def _model(
    measured: Measured, layout: Layout, starts: np.ndarray, settings: Gibbs
) -> published.Model:
    first, size = starts[0], int(np.ptp(starts))
    resolution, counts = layout.resolution, layout.stretch(starts).counts
    require(size >= MIN_CHANNELS, f"The range has {size} channels. Give at least {MIN_CHANNELS}.")
    require(counts.sum() < 2**31, "The range has 2^31 counts or more. Narrow it, or use auto.")
    nodes, span = first - 0.5 + np.array([0, size / 2, size]), to_device([0, size])
    sigma, sd = resolution.sigma(nodes), resolution.width_sd(nodes)
    response = Response(
        to_device(np.log(sigma)), span, to_device(5 * (sigma * np.exp(2 * sd)).max())
    )

    centre: Any = None
    if callable(settings.centre):
        edges = measured.energy(first - 0.5 + np.linspace(0, size, _NUM_CELLS + 1))
        centre = np.asarray(settings.centre((edges[1:] + edges[:-1]) / 2))
        require(
            centre.shape == (_NUM_CELLS,) and bool(((centre > 0) & (centre < np.inf)).all()),
            "centre must give a positive, finite number for each energy.",
        )
        centre = centre * np.diff(edges)
    elif settings.centre == "steps":
        background = len(counts) * max(np.median(counts), 1)
        peaks = max(counts.sum() - background, 1)
        height = (
            max(resolution.shape(nodes[1]).mean[STEPS][0], 1e-4)
            * size
            / sigma[1]
            * peaks
            / background
        )
        centre = published.StepsBelowPeaks(to_device(np.ones(_NUM_CELLS)), span, to_device(height))

    data: dict[str, Any] = {"edges": starts - first, "counts": counts}
    if measured.events is not None and counts.sum() <= _MAX_EVENTS:
        events = measured.channel(measured.events) - first + 0.5
        data = {"events": events[(events > -1e-3) & (events < size + 1e-3)].clip(0, size)}
    return published.build_model(
        response, **data, eta_scale=sd, centre=centre, shift_draw=settings.shift
    )


@Spread
def _init(bits: Array, model: published.Model) -> published.State:
    return published.init(as_key(bits), model)


@Spread
def _advance(
    chain: tuple[Array, published.State],
    model: published.Model,
    edges: Array,
    thin: Array,
) -> tuple[published.State, Any]:
    state, draws = published.run(as_key(chain[0]), chain[1], model, _CHUNK, thin)

    def describe(draw: published.Draws) -> tuple[Any, Any]:
        sigma = model.response._replace(eta=draw.eta).sigma
        blurred = published.background_in_bins(model, draw.eta, draw.cell_share, edges)
        return sigma(draw.position), blurred

    return state, (draws, *jax.lax.map(describe, draws))


def _segment(
    layout: Layout,
    starts: np.ndarray,
    model: published.Model,
    draws: Any,
    sigma: np.ndarray,
    background: np.ndarray,
    num_sweeps: int,
    seed: int,
) -> Segment:
    stretch, first, stop = layout.stretch(starts), starts[0], starts[-1]
    channel = first - 0.5 + draws.position.astype(float)
    ends = stretch.edges[[0, -1]]
    # Eq. 7 gives shares of the counts. Their expected total is uncertain too.
    total = np.random.default_rng(seed).gamma(stretch.counts.sum(), size=(*sigma.shape[:2], 1))
    position, sigma = layout.position(channel), sigma / layout.resolution.sigma(channel)
    area = np.where(total * draws.peak_share > 0.01, total * draws.peak_share, 0)
    fitted = model.response._replace(eta=draws.eta.mean((0, 1))).sigma(
        (starts[1:] + starts[:-1]) / 2 - first
    )
    widths = np.diff(stretch.edges)
    usual_sigma = np.asarray(fitted) * widths / stretch.channels
    # The tree's cells are equal in channels, and a segment's in position.
    cell_edges = layout.channel(np.linspace(ends[0], ends[1], _NUM_CELLS + 1)) - first + 0.5
    cell = np.clip(cell_edges * _NUM_CELLS / (stop - first), 0, _NUM_CELLS - 1e-9)
    below = np.cumsum(draws.cell_share, -1, float)[..., cell.astype(int)]
    below -= (1 - cell % 1) * draws.cell_share[..., cell.astype(int)]
    density = (total * background).mean((0, 1)) / widths
    return Segment(
        ends[0],
        ends[1],
        stretch,
        np.ones(len(widths)),
        whole_areas(area, position, sigma, ends, None),
        position,
        sigma,
        usual_sigma,
        None,
        lambda rows: flat(total)[rows] * flat(background)[rows] + 1e-12,
        total * np.diff(below),
        np.maximum(np.sqrt(2 * np.sqrt(np.pi) * usual_sigma * density), 1),
        float(model.alpha) / np.ptp(ends),
        0.0,
        num_sweeps,
    )
