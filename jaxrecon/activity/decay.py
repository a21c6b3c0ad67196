"""How many decays a detector sees, for a unit of what is to be measured."""

import math
from typing import NamedTuple


class Timing(NamedTuple):
    """In seconds. Without a collection, the unit is 1 Bq as the counting starts."""

    real: float
    live: float
    collection: float = 0.0
    cooling: float = 0.0

    def decays(self, half_life: float) -> float:
        """For 1 Bq that is collected evenly: t_l / (K_s K_d K_a)."""
        rate = math.log(2) / half_life
        left = _mean_survival(rate * self.collection) * math.exp(-rate * self.cooling)
        return left * _mean_survival(rate * self.real) * self.live

    def daughter_decays(self, parent_half_life: float, half_life: float) -> float:
        """Of a daughter that grows in, for 1 Bq of its parent (Bateman)."""
        growth = parent_half_life / (parent_half_life - half_life)
        return growth * (self.decays(parent_half_life) - self.decays(half_life))


def _mean_survival(exponent: float) -> float:
    return -math.expm1(-exponent) / exponent if exponent else 1.0
