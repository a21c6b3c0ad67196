"""The allocations K of binned counts: each bin's count is split among the kernels that reach it.

A kernel is held on a band of bins only. The multinomial is a chain of binomials, whose r-th link
serves the r-th kernel of every bin at once.
"""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxrecon.sampling.variates import binomial
from jaxrecon.sampling.xla import fence
from jaxrecon.spectrum.published.cells import Cells
from jaxrecon.spectrum.response import Response


class Banded(NamedTuple):
    """The counts given to some kernels, and the kernels' masses at that time."""

    counts: Int[Array, "band kernel"]
    masses: Float[Array, "band kernel"]

    def gain(self, masses: Float[Array, "band kernel"]) -> Float[Array, " kernel"]:
        """Each kernel's change in sum(n ln mass), if it had these masses.

        The masses' changes sum to zero. Subtracting them cancels rounding errors, which would
        otherwise be multiplied by the counts.
        """
        change = masses - self.masses
        logs = jnp.log1p(jnp.where(self.counts > 0, change / self.masses, 0))
        return fence(self.counts * logs - self.counts.sum(0, keepdims=True) * change).sum(0)


class BinAllocation(NamedTuple):
    atom_counts: Int[Array, " atom"]
    cell_counts: Int[Array, " cell"]
    atoms: Banded
    cells: Banded
    atom_edges: Float[Array, "atom band_edge"]


class Bins(eqx.Module):
    """A histogram, and the tables that pair its bins with the cells."""

    counts: Int[Array, " bin"]
    edges: Float[Array, " edge"]
    cell_edges: Float[Array, "band_edge cell"]  # Of the bins that each cell reaches.
    by_bin: Int[Array, "link bin"]  # Indices into a flat (band, cell) array; past its end if none.
    by_cell: Int[Array, "band cell"]  # The reverse.
    width: Float[Array, ""]  # Of a typical bin, for the sizes of steps.
    atom_band: int = eqx.field(static=True)

    def _cell_masses(self, cells: Cells, response: Response) -> Array:
        blur = jax.tree.map(lambda values: values[None], cells.blur(response))
        sharp, spill = blur.below(self.cell_edges)
        masses = jnp.maximum(jnp.diff(sharp, axis=0) + jnp.diff(fence(spill), axis=0), 0)
        return fence(masses / masses.sum(0, keepdims=True))

    def allocate(
        self,
        key: PRNGKeyArray,
        cells: Cells,
        response: Response,
        position: Float[Array, " atom"],
        atom_share: Float[Array, " atom"],
        cell_share: Float[Array, " cell"],
    ) -> BinAllocation:
        """Draw K given Z, p, q, w and eta."""
        atom_key, cell_key = fence(jr.split(key))
        # A spare row at each end runs to the region's end, so the band also scores a moved atom.
        reached = jnp.stack([position - response.reach, position + response.reach])
        first, last = jnp.searchsorted(self.edges[1:-1], reached, side="right")
        rows = jnp.arange(-1, self.atom_band + 2)
        atom_edges = self.edges[jnp.clip(first[:, None] + rows[None], 0, len(self.counts))]
        atom_edges = atom_edges.at[:, 0].set(self.edges[0]).at[:, -1].set(self.edges[-1])
        atom_masses = response.bin_masses(atom_edges, position, response.sigma(position)).T
        cell_masses = self._cell_masses(cells, response)

        rates = fence(_pick(cell_masses * cell_share[None], self.by_bin))
        background, before = jax.lax.scan(lambda s, r: (s + r, s), jnp.zeros_like(rates[0]), rates)
        last = jnp.minimum(last, first + self.atom_band - 1)
        to_atoms, left = _split_atoms(
            atom_key, self.counts, background, atom_masses * atom_share[None], first, last
        )

        def link(left: Array, inputs: tuple[Array, Array, Array]) -> tuple[Array, Array]:
            taken = binomial(inputs[0], left, *inputs[1:])
            return left - taken, taken

        links = jr.split(cell_key, len(rates)), rates, before
        to_cells = _pick(jax.lax.scan(link, left, links, reverse=True)[1], self.by_cell)
        return BinAllocation(
            to_atoms.sum(0),
            to_cells.sum(0),
            Banded(to_atoms, atom_masses),
            Banded(to_cells, cell_masses),
            atom_edges,
        )

    def atom_gain(
        self, allocation: BinAllocation, response: Response, position: Float[Array, " atom"]
    ) -> Float[Array, " atom"]:
        """The log likelihood of each atom's counts, less its value when they were allocated."""
        masses = response.bin_masses(allocation.atom_edges, position, response.sigma(position))
        return allocation.atoms.gain(masses.T)

    def cell_gain(
        self, allocation: BinAllocation, cells: Cells, response: Response
    ) -> Float[Array, ""]:
        """The same for all the cells together."""
        return allocation.cells.gain(self._cell_masses(cells, response)).sum()


def _pick(values: Array, index: Array) -> Array:
    return values.ravel().at[index].get(mode="fill", fill_value=0, wrap_negative_indices=False)


def _split_atoms(
    key: PRNGKeyArray, counts: Array, background: Array, rates: Array, first: Array, last: Array
) -> tuple[Array, Array]:
    """The counts of each (row, atom), and those left to the background in each bin.

    Row 1 of an atom is bin `first`. Sorted by position, the atoms that reach a bin are consecutive,
    so the chain is only as long as the deepest overlap.
    """
    num_atoms, bins = len(first), jnp.arange(len(counts))
    order = jnp.argsort(first + last)
    begin = jnp.searchsorted(last[order], bins, method="compare_all")
    end = jnp.searchsorted(first[order], bins, side="right", method="compare_all")
    origin, num_links = (1 - first[order]) * num_atoms + order, (end - begin).max()

    def index(link: Array) -> Array:
        return jnp.where(begin + link < end, origin[begin + link] + bins * num_atoms, rates.size)

    def add(link: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        before, total = carry
        return before.at[index(link)].set(total, mode="drop"), total + _pick(rates, index(link))

    empty = jnp.zeros(rates.size, rates.dtype)
    before, _ = jax.lax.fori_loop(0, num_links, add, (empty, background))

    def take(turn: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        split, left = carry
        here = index(num_links - 1 - turn)
        taken = binomial(jr.fold_in(key, turn), left, _pick(rates, here), _pick(before, here))
        return split.at[here].set(taken, mode="drop"), left - taken

    split, left = jax.lax.fori_loop(0, num_links, take, (empty.astype(counts.dtype), counts))
    return split.reshape(rates.shape), left
