"""Effective draws a second."""

import numpy as np

from jaxrecon.sampling.diagnostics import effective_sample_size

_MOST_CHAINS = 256


def effective_sizes(draws: np.ndarray) -> np.ndarray:
    """Of each quantity in (chain, draw, quantity). A large batch is judged by its first chains."""
    some = np.asarray(draws[:_MOST_CHAINS], float)
    return np.asarray(effective_sample_size(some)) * len(draws) / len(some)


def ess_rates(sizes: np.ndarray, seconds: float) -> dict[str, float]:
    rates = sizes / seconds
    return {"median_ess_per_s": float(np.median(rates)), "least_ess_per_s": float(rates.min())}
