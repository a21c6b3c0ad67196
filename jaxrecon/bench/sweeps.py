"""Both spectrum samplers, set up on the simulated comb. They report the area near each line."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxrecon.analysis.devices import stacked
from jaxrecon.analysis.spectra.layout import Layout
from jaxrecon.analysis.spectra.resolution import learn_resolution
from jaxrecon.analysis.spectra.window_model import prepare
from jaxrecon.simulate.scalable import FWHM, comb_lines, comb_spectrum
from jaxrecon.spectrum import collapsed, published
from jaxrecon.spectrum.response import FWHM_PER_SIGMA, Response

_MOST_LINES = 8  # In a window.


class Piece(NamedTuple):
    """A window, its chains' starts, and its true lines' positions, padded with NaN."""

    window: collapsed.Window
    starts: tuple[np.ndarray, ...]
    lines: np.ndarray


def auto_pieces(num_channels: int, num_chains: int) -> list[Piece]:
    """The windows as `fit_spectrum` makes them."""
    counts, channels, _ = _in_channels(num_channels)
    layout = Layout(counts, 0.0, learn_resolution(counts, 0.0))
    positions, rng, pieces = layout.position(channels), np.random.default_rng(0), []
    for span in layout.windows(0, layout.edges[-1]):
        prepared = prepare(layout, span)
        own = positions[(positions >= span.low) & (positions < span.high)][:_MOST_LINES]
        own = own - layout.edges[span.starts[0]]
        lines = np.pad(own, (0, _MOST_LINES - len(own)), constant_values=np.nan)
        pieces.append(Piece(prepared.window, stacked(prepared.starts(num_chains, rng)), lines))
    return pieces


def in_batch(pieces: list[Piece], chains: slice) -> Piece:
    """Those chains of each piece, along one axis. Each has its own window, if there are several."""
    some = [piece._replace(starts=tuple(part[chains] for part in piece.starts)) for piece in pieces]
    if len(some) == 1:
        return some[0]
    each = [
        piece._replace(starts=start) for piece in some for start in zip(*piece.starts, strict=True)
    ]
    return stacked(each)


def run_auto(keys: PRNGKeyArray, batch: Piece, num_sweeps: int) -> tuple[Piece, Array]:
    """Where to go on from, and areas over (chain, draw, line)."""

    def chain(key: PRNGKeyArray, window: collapsed.Window, start: Any, lines: Any) -> Any:
        state = collapsed.init(*start, window=window)
        state, draws = collapsed.run(key, state, window, num_sweeps)
        return state[: len(start)], _near(draws.position, draws.area, lines, FWHM_PER_SIGMA)

    if len(keys) == 1:  # As in `fit_spectrum`: vmap would only add to the time spent compiling.
        done = chain(keys[0], batch.window, [part[0] for part in batch.starts], batch.lines)
        ends, areas = jax.tree.map(lambda leaf: leaf[None], done)
    else:
        axis = 0 if batch.lines.ndim == 2 else None
        ends, areas = jax.vmap(chain, (0, axis, 0, axis))(keys, *batch)
    return batch._replace(starts=ends), areas


class Region(NamedTuple):
    """The published model, in channels, with its true lines' positions and shares of the counts."""

    model: published.Model
    lines: Array
    shares: Array
    fwhm: Array


def published_region(num_channels: int) -> Region:
    counts, lines, fwhm = _in_channels(num_channels)
    edges, sigma = np.arange(num_channels + 1) - 0.5, fwhm / FWHM_PER_SIGMA
    response = Response(*map(jnp.asarray, (np.full(3, np.log(sigma)), edges[[0, -1]], 6 * sigma)))
    model = published.build_model(response, edges=edges, counts=counts, eta_scale=np.full(3, 0.05))
    shares = np.array(list(comb_lines(num_channels).values())) / counts.sum()
    return Region(model, *map(jnp.asarray, (lines, shares, fwhm)))


def start_published(keys: PRNGKeyArray, region: Region) -> published.State:
    return jax.vmap(lambda key: published.init(key, region.model, region.lines, region.shares))(
        keys
    )


def run_published(
    keys: PRNGKeyArray, states: published.State, region: Region, num_sweeps: int
) -> tuple[published.State, Array]:
    """Where to go on from, and shares of the counts over (chain, draw, line)."""

    def chain(key: PRNGKeyArray, state: published.State) -> tuple[published.State, Array]:
        state, draws = published.run(key, state, region.model, num_sweeps)
        return state, _near(draws.position, draws.peak_share, region.lines, region.fwhm)

    return jax.vmap(chain)(keys, states)


def _near(position: Array, area: Array, lines: Any, reach: Any) -> Array:
    near = abs(position[..., None] - lines[None, None]) < reach
    return jnp.where(near, area[..., None], 0).sum(1)


def _in_channels(num_channels: int) -> tuple[np.ndarray, np.ndarray, float]:
    """The counts, the lines and the FWHM."""
    spectrum = comb_spectrum(num_channels)
    centres = spectrum["energy"].values
    width = centres[1] - centres[0]
    lines = (np.array(list(comb_lines(num_channels))) - centres[0]) / width
    return spectrum.values.astype(float), lines, FWHM / width
