"""How a spectrum is sampled."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import get_args

import numpy as np

from jaxrecon.io.errors import require
from jaxrecon.spectrum.published.model import ShiftDraw


@dataclass(frozen=True)
class Gibbs:
    """The spectrum sampler's settings.

    Attributes
    ----------
    num_chains
        By default 4, or 2 for `published`.
    max_sweeps
        Each chain's budget, warm-up included. By default `auto` has 100,000 in each window, and
        stops once converged. `published` makes 30,000, and discards the first third.
    min_ess
        The effective sample size that each peak's area needs to count as converged.
    centre
        For `published`, the tree's centre: "flat", "steps" for a step below each peak, or a
        function of energies that is proportional to the expected background's density.
    shift
        For `published`, the draw of d: the paper's "uniform", "exact" or "fixed".
    """

    num_chains: int | None = None
    max_sweeps: int | None = None
    min_ess: float = 100
    centre: str | Callable[[np.ndarray], np.ndarray] = "flat"
    shift: str = "uniform"

    def __post_init__(self) -> None:
        limits = {"num_chains": (2, 256), "max_sweeps": (600, 10**7), "min_ess": (10, 10**5)}
        for name, (least, most) in limits.items():
            value = getattr(self, name)
            require(
                name != "min_ess" if value is None else least <= value <= most,
                f"{name} is {value}. Keep it from {least} to {most}.",
            )
        require(
            callable(self.centre) or self.centre in ("flat", "steps"),
            f'centre is {self.centre!r}. Use "flat", "steps" or a function of energy.',
        )
        require(
            self.shift in get_args(ShiftDraw),
            f'shift is {self.shift!r}. Use "uniform", "exact" or "fixed".',
        )
