"""The model of Eq. 7 with its data, and the state of a chain."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxrecon.spectrum.published.bins import Bins
from jaxrecon.spectrum.published.cells import Cells
from jaxrecon.spectrum.published.events import Events
from jaxrecon.spectrum.response import Response

ShiftDraw = Literal["exact", "uniform", "fixed"]
PeakCentre = Callable[[Array, Array], Any]  # From (Z, p) to the cells' masses.


class State(NamedTuple):
    """The variables of Eq. 7, except K, which every sweep draws afresh."""

    position: Float[Array, " atom"]  # Z
    weight: Float[Array, " atom"]  # p, in stick-breaking order
    cell_mass: Float[Array, " cell"]  # q, inside the region
    balance: Float[Array, " 2"]  # w and 1 - w: either may be too small to get by subtraction.
    shift: Int[Array, ""]  # d
    standard_eta: Float[Array, " eta"]  # eta is its prior mean + eta_scale @ standard_eta.

    @property
    def peak_share(self) -> Float[Array, "*chain atom"]:
        return self.balance[..., :1] * self.weight

    @property
    def cell_share(self) -> Float[Array, "*chain cell"]:
        return self.balance[..., 1:] * self.cell_mass


class Model(eqx.Module):
    """Eq. 7, made by `build_model`, which describes the fields.

    X_i | K_i ~ psi(. | Z_k, eta) or psi * U(B_j),  K_i ~ w p + (1 - w) q,
    q ~ PT(A_d^{p,Z}),  d ~ U{0..Delta},  p ~ sticks(alpha, N),  Z_k ~ U(region),
    w ~ Beta(nu),  eta ~ N(response.eta, eta_scale eta_scale').
    """

    data: Bins | Events
    cells: Cells
    response: Response
    eta_scale: Float[Array, "eta eta"] | None
    centre: Array | PeakCentre
    concentration: Float[Array, " level"]
    alpha: Float[Array, ""]
    nu: Float[Array, " 2"]
    num_atoms: int = eqx.field(static=True)
    shift_draw: ShiftDraw = eqx.field(static=True)

    @property
    def num_shifts(self) -> int:
        return 2 ** len(self.concentration) - self.cells.size

    def response_at(self, standard_eta: Float[Array, " eta"]) -> Response:
        if self.eta_scale is None:
            return self.response
        offset = (self.eta_scale * standard_eta[None]).sum(1)  # A GPU would round `@` to TF32.
        return self.response._replace(eta=self.response.eta + offset)

    def centre_at(
        self, position: Float[Array, " atom"], weight: Float[Array, " atom"]
    ) -> Float[Array, " cell"]:
        return self.centre(position, weight) if callable(self.centre) else self.centre


def background_in_bins(
    model: Model,
    eta: Float[Array, " eta"],
    cell_share: Float[Array, " cell"],
    edges: Float[Array, " edge"],
) -> Float[Array, " edge-1"]:
    """The blurred background's share of all counts in each bin. The edges must span the region."""
    return model.cells.in_bins(model.response._replace(eta=eta), cell_share, jnp.asarray(edges))
