"""Make a `Model` on the host: check the inputs and work out the sizes of the bands."""

import math
from typing import Any, get_args

import jax
import jax.numpy as jnp
import numpy as np

from jaxrecon.spectrum.published.bins import Bins
from jaxrecon.spectrum.published.cells import Cells
from jaxrecon.spectrum.published.events import Events
from jaxrecon.spectrum.published.model import Model, ShiftDraw
from jaxrecon.spectrum.response import Response

DEPTH, NUM_SHIFTS = 10, 128


def _require(holds: Any, message: str) -> None:
    if not np.all(holds):
        raise ValueError(message)


def _rounded(size: Any) -> int:
    """Up to one of four sizes an octave, so that similar spectra share a compilation."""
    size = max(math.ceil(size), 4)
    step = 2 ** (size.bit_length() - 3)
    return -(-size // step) * step


def _bins(edges: Any, counts: Any, cells: Cells, reach: float) -> Bins:
    edges, counts = np.array(edges, float), np.asarray(counts, float)
    cell_edges, cell_reach = np.asarray(cells.edges, float), float(cells.reach)
    _require(
        counts.ndim == 1 and edges.shape == (counts.size + 1,),
        f"Expected one more edge than counts, not shapes {edges.shape} and {counts.shape}.",
    )
    _require(np.diff(edges) >= 0, "The edges must increase.")
    _require((counts >= 0) & (counts == np.round(counts)), "Counts must be whole and not negative.")
    _require(counts.sum() < 2**31, "The region holds 2^31 counts or more: split it.")
    span = cell_edges[[0, -1]]
    _require(
        np.abs(edges[[0, -1]] - span) <= 1e-6 * np.abs(span).max(),
        f"The edges run from {edges[0]:g} to {edges[-1]:g}, but the response spans {span}.",
    )
    edges[edges == edges[0]], edges[edges == edges[-1]] = span
    edges = np.asarray(jnp.asarray(edges), float)  # The bands must fit the edges as rounded.
    _require(counts[np.diff(edges) == 0] == 0, "A bin of zero width must be empty.")

    inner = edges[1:-1][edges[1:-1] < edges[-1]]
    atom_band = 1 + (np.searchsorted(inner, inner + 2 * reach) - np.arange(len(inner)))
    first = np.searchsorted(inner, cell_edges[:-1] - cell_reach, side="right")
    last = np.searchsorted(inner, cell_edges[1:] + cell_reach)
    bins, cell = np.arange(len(counts)), np.arange(cells.size)
    begin, end = np.searchsorted(last, bins), np.searchsorted(first, bins, side="right")

    band, num_links = _rounded((last - first).max() + 1), _rounded((end - begin).max())
    reached = first + np.arange(band + 1)[:, None]
    row, column = np.nonzero(reached[:-1] <= last)
    which = first[column] + row
    link = cell[column] - begin[which]
    by_bin = np.full((num_links, len(bins)), band * cells.size, np.int32)
    by_cell = np.full((band, cells.size), by_bin.size, np.int32)
    by_bin[link, which], by_cell[row, column] = row * cells.size + column, link * len(bins) + which
    return Bins(
        jnp.asarray(counts.astype(np.int32)),
        jnp.asarray(edges),
        jnp.asarray(edges[np.minimum(reached, last + 1)]),
        jnp.asarray(by_bin),
        jnp.asarray(by_cell),
        jnp.asarray((span[1] - span[0]) / (len(inner) + 1)),
        _rounded(atom_band.max(initial=1)),
    )


def _events(events: Any, span: np.ndarray) -> Events:
    events = np.asarray(events, float)
    _require(events.ndim == 1, f"Expected a list of energies, not shape {events.shape}.")
    events = np.pad(events, (0, _rounded(len(events)) - len(events)), constant_values=np.nan)
    mask = ~np.isnan(events)
    energy = np.asarray(jnp.asarray(np.where(mask, events, span.mean())))
    _require((span[0] <= energy) & (energy <= span[1]), f"Events must lie in the region {span}.")
    return Events(jnp.asarray(energy), jnp.asarray(mask))


def build_model(
    response: Response,
    *,
    edges: Any = None,
    counts: Any = None,
    events: Any = None,
    eta_scale: Any = None,
    centre: Any = None,
    alpha: float = 1.0,
    num_atoms: int = 100,
    depth: int = DEPTH,
    num_shifts: int = NUM_SHIFTS,
    concentration: Any = None,
    shift_draw: str = "uniform",
    nu: tuple[float, float] = (1.0, 1.0),
) -> Model:
    """Set up Eq. 7 on the response's span. The defaults are the paper's.

    Parameters
    ----------
    response
        Its eta is the mean of the Gaussian prior H. Its reach must allow for the widest likely
        kernel, and sets the cost of a sweep.
    edges, counts
        A histogram that spans the region. Empty bins of zero width may pad its end.
    events
        Or single energies in the region. NaN is padding, and more is added to round the length.
    eta_scale
        The Cholesky factor of H's covariance, or a vector of sds. None or zero holds eta fixed.
    centre
        The tree's centre: flat if None, or positive masses of the 2^M - Delta cells, or a callable
        pytree from (Z, p) to such masses, like `StepsBelowPeaks`. Their sum does not matter.
    alpha, num_atoms
        The Dirichlet process's concentration, and its truncation N.
    depth, num_shifts, concentration
        The tree's M, its largest shift Delta, and a_1 to a_M (6^m if None).
    shift_draw
        "exact" draws d given K, and "fixed" keeps the state's. "uniform" is the paper's
        approximation: it smooths the background, but leaves no posterior invariant.
    nu
        nu_P and nu_B, of w's Beta prior.
    """
    choices = get_args(ShiftDraw)
    _require(shift_draw in choices, f"shift_draw is {shift_draw!r}; use one of {choices}.")
    _require(
        (edges is None) == (counts is None) == (events is not None),
        "Give either edges and counts, or events.",
    )
    _require(depth >= 1 and 0 <= num_shifts < 2**depth, "num_shifts must be from 0 to 2^depth - 1.")
    _require(np.array([alpha, num_atoms, *nu]) > 0, "alpha, num_atoms and nu must be positive.")
    response = jax.tree.map(lambda values: jnp.asarray(np.asarray(values, float)), response)
    span, reach = np.asarray(response.span, float), float(response.reach)
    _require(span[0] < span[1] and reach > 0, "The response needs a positive span and reach.")
    size, num_eta = 2**depth - num_shifts, len(response.eta)

    concentration = 6.0 ** np.arange(1, depth + 1) if concentration is None else concentration
    concentration = _positive(concentration, depth, "concentration")
    if not callable(centre):
        centre = _positive(np.ones(size) if centre is None else centre, size, "centre")
    scale = np.zeros(num_eta) if eta_scale is None else np.asarray(eta_scale, float)
    scale = np.diag(scale) if scale.ndim == 1 else scale
    _require(
        scale.shape == (num_eta, num_eta) and np.isfinite(scale).all(),
        f"eta_scale must be finite, of shape ({num_eta},) or ({num_eta}, {num_eta}).",
    )

    # The cells have no tails, so a reach made for tails would only slow them.
    widest = np.exp(np.asarray(response.eta[:3]) + 3 * np.linalg.norm(scale[:3], axis=1)).max()
    cell_reach = min(reach, 6 * float(widest))
    band = _rounded(min(2 * cell_reach * size / (span[1] - span[0]) + 2, size))
    cell_edges = jnp.asarray(np.linspace(span[0], span[1], size + 1))
    cells = Cells(cell_edges, jnp.asarray(np.float64(cell_reach)), band)
    model = Model(
        _bins(edges, counts, cells, reach) if events is None else _events(events, span),
        cells,
        response,
        jnp.asarray(scale) if scale.any() else None,
        centre,
        concentration,
        jnp.asarray(np.float64(alpha)),
        jnp.asarray(np.array(nu, float)),
        num_atoms,
        choices[choices.index(shift_draw)],
    )
    if callable(centre):
        _positive(model.centre_at(response.span, jnp.full(2, 0.5)), size, "The centre's result")
    return model


def _positive(values: Any, size: int, name: str) -> jax.Array:
    values = np.asarray(values, float)
    _require(
        values.shape == (size,) and (np.isfinite(values) & (values > 0)).all(),
        f"{name} must be {size} positive numbers.",
    )
    return jnp.asarray(values)
