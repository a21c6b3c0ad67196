"""Look-up in source-receptor sensitivity fields: bilinear in space, constant within a step."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, runtime_checkable

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Scalar

from jaxrecon.source.storage import Storage

type Site = tuple[Scalar, Scalar]  # Longitude and latitude.
KM_PER_DEGREE = 111.195


@runtime_checkable
class LookUp(Protocol):
    """What a release can ask of the fields. Times are hours from the start of the prior."""

    def at(self, site: Site, hour: Scalar) -> Float[Array, " sample"]:
        """The sensitivity to an instant release, in m^-3."""
        ...

    def integral(self, site: Site, start: Scalar, duration: Scalar) -> Float[Array, " sample"]:
        """The sensitivity integrated over a release, in h m^-3 (Yee, Eq. 29)."""
        ...


class Axis(NamedTuple):
    """`size` intervals of width `step`, from `origin`."""

    origin: Scalar
    step: Scalar
    size: Int[Array, ""]

    def locate(self, value: Scalar) -> tuple[Int[Array, ""], Scalar]:
        """The interval that holds `value`, and how far into it that is. The ends hold beyond."""
        place = (value - self.origin) / self.step
        index = jnp.clip(jnp.floor(place).astype(int), 0, self.size - 1)
        return index, jnp.clip(place - index, 0, 1)


class Grid(NamedTuple):
    """The intervals between cell centres, in degrees. Cells are numbered along longitude first."""

    lon: Axis
    lat: Axis

    def corners(self, lon: Scalar, lat: Scalar) -> list[tuple[Int[Array, ""], Scalar]]:
        (column, east), (row, north) = self.lon.locate(lon), self.lat.locate(lat)
        return [
            ((row + up) * (self.lon.size + 1) + column + right, north_share * east_share)
            for up, north_share in enumerate((1 - north, north))
            for right, east_share in enumerate((1 - east, east))
        ]


class Sensitivity(eqx.Module):
    """The fields of all samples, in m^-3. `time` is in hours; `grid` is None for a single site.

    For instant releases the storage holds each step's value. For lasting ones it holds the sum
    over earlier steps, at every step edge, as a float32 and its remainder: in a single float32, a
    weak tail would be lost beside the peak before it.
    """

    storage: Storage
    time: Axis
    grid: Grid | None

    def at(self, site: Site, hour: Scalar) -> Float[Array, " sample"]:
        return self.in_step(site, self.time.locate(hour)[0])

    def in_step(self, site: Site, step: Int[Array, ""]) -> Float[Array, " sample"]:
        def in_cell(cell: Array) -> Array:
            parts = self.storage.read(step, cell)
            return parts[0] if len(parts) == 1 else _gain(parts, self.storage.read(step + 1, cell))

        return self._interpolate(site, in_cell)

    def integral(self, site: Site, start: Scalar, duration: Scalar) -> Float[Array, " sample"]:
        """A part of the first step, the whole steps after it, and a part of the last.

        None of the three can be negative.
        """
        first, elapsed = self.time.locate(start)
        length = duration / self.time.step
        head = jnp.minimum(length, 1 - elapsed)
        whole = jnp.floor(length - head)
        edges = [first, first + 1, first + 1 + whole.astype(int), first + 2 + whole.astype(int)]
        shares = [head, 1, length - head - whole]

        @jax.jit  # So that the four corners are traced once.
        def in_cell(cell: Array) -> Array:
            sums = [self.storage.read(jnp.minimum(edge, self.time.size), cell) for edge in edges]
            return sum(
                share * _gain(before, after)
                for share, before, after in zip(shares, sums, sums[1:], strict=False)
            )  # pyright: ignore[reportReturnType]

        return self.time.step * self._interpolate(site, in_cell)

    def _interpolate(self, site: Site, read: Callable[[Array], Array]) -> Array:
        corners = [(jnp.asarray(0), 1)] if self.grid is None else self.grid.corners(*site)

        def blend() -> Array:
            first, *others = (share * read(cell) for cell, share in corners)
            return sum(others, first)

        # XLA does not fuse across a branch. Without one, it repeats the blend in each of its
        # users and writes every row out first, which is several times slower.
        return jax.lax.cond(self.time.size > 0, blend, lambda: jnp.zeros_like(blend()))


def _gain(before: list[Array], after: list[Array]) -> Array:
    return (after[0] - before[0]) + (after[1] - before[1])
