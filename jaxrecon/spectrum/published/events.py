"""The allocations K of single events: each picks one of the kernels that reach it."""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxrecon.spectrum.published.cells import Cells
from jaxrecon.spectrum.response import Response, standard_line

Density = Callable[[Array], Array]  # From an index for each event to that kernel's density there.


class EventAllocation(NamedTuple):
    atom_counts: Int[Array, " atom"]
    cell_counts: Int[Array, " cell"]
    atom: Int[Array, " event"]  # Past the last atom if the event has none; likewise `cell`.
    cell: Int[Array, " event"]
    density: Float[Array, " event"]  # Of its kernel, at that time.


class Events(eqx.Module):
    """A list of energies. Padding lies inside the region, with `mask` false."""

    energy: Float[Array, " event"]
    mask: Bool[Array, " event"]

    @property
    def width(self) -> float:
        """Events are not rounded to bins."""
        return 0.0

    def _atom_density(self, response: Response, position: Array) -> Density:
        sigma = response.sigma(position)
        ends = response.offsets(response.span[None], position, sigma)
        scale = sigma * jnp.diff(standard_line(ends, response.tails)[0])[:, 0]

        def density(atom: Array) -> Array:
            distance = self.energy - position[atom]
            line = standard_line(distance / sigma[atom], response.tails)[1] / scale[atom]
            return jnp.where((jnp.abs(distance) <= response.reach) & (atom < len(sigma)), line, 0)

        return density

    def _cell_density(self, cells: Cells, response: Response) -> Density:
        blur = cells.blur(response)
        inside = blur.between(cells.edges[:1], cells.edges[-1:])
        return lambda cell: jnp.where(
            cell < cells.size, blur.take(cell).density(self.energy) / inside[cell], 0
        )

    def allocate(
        self,
        key: PRNGKeyArray,
        cells: Cells,
        response: Response,
        position: Float[Array, " atom"],
        atom_share: Float[Array, " atom"],
        cell_share: Float[Array, " cell"],
    ) -> EventAllocation:
        """Draw K given Z, p, q, w and eta.

        Each kernel in turn takes the event with its share of the rate so far, so memory does not
        grow with the number of kernels.
        """
        atom_key, cell_key = jr.split(key)
        num_atoms = len(position)

        def offer(
            key: PRNGKeyArray, link: Array, label: Array, density: Array, share: Array, held: tuple
        ) -> tuple:
            total = held[0] + share * density
            uniform = jr.uniform(jr.fold_in(key, link), total.shape, total.dtype)
            wins = self.mask & (uniform * total < share * density)
            return total, jnp.where(wins, label, held[1]), jnp.where(wins, density, held[2])

        first, cell_density = cells.first_near(self.energy), self._cell_density(cells, response)

        def offer_cell(link: Array, held: tuple) -> tuple:
            cell = (first + link).astype(first.dtype)
            density = cell_density(cell)
            return offer(cell_key, link, num_atoms + cell, density, cell_share[cell], held)

        order = jnp.argsort(position).astype(first.dtype)
        begin = jnp.searchsorted(position[order], self.energy - response.reach)
        end = jnp.searchsorted(position[order], self.energy + response.reach, side="right")
        atom_density = self._atom_density(response, position)

        def offer_atom(link: Array, held: tuple) -> tuple:
            atom = jnp.where(begin + link < end, order[begin + link], num_atoms)
            return offer(atom_key, link, atom, atom_density(atom), atom_share[atom], held)

        nobody = jnp.full_like(first, num_atoms + cells.size)
        held = jnp.zeros_like(self.energy), nobody, jnp.ones_like(self.energy)
        held = jax.lax.fori_loop(0, cells.band, offer_cell, held)
        _, label, density = jax.lax.fori_loop(0, (end - begin).max(), offer_atom, held)
        counts = jax.ops.segment_sum(jnp.ones_like(label), label, num_atoms + cells.size)
        cell = jnp.where(label < num_atoms, cells.size, label - num_atoms)
        return EventAllocation(counts[:num_atoms], counts[num_atoms:], label, cell, density)

    def atom_gain(
        self, allocation: EventAllocation, response: Response, position: Float[Array, " atom"]
    ) -> Float[Array, " atom"]:
        """The log likelihood of each atom's events, less its value when they were allocated."""
        density = self._atom_density(response, position)(allocation.atom)
        gains = jnp.log(density / allocation.density)
        return jax.ops.segment_sum(gains, allocation.atom, len(position))

    def cell_gain(
        self, allocation: EventAllocation, cells: Cells, response: Response
    ) -> Float[Array, ""]:
        """The same for all the cells together."""
        density = self._cell_density(cells, response)(allocation.cell)
        return jnp.log(density / allocation.density).sum(where=allocation.cell < cells.size)
