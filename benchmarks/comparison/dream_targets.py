"""The DREAM papers' test densities, for NumPy or JAX, and the scores of a run on them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Density(NamedTuple):
    """Chains and archives start uniform on `start` in every coordinate."""

    log_density: Callable
    mean: np.ndarray
    sd: np.ndarray
    start: tuple[float, float]
    upper_mass: float | None = None  # Of the mode with positive coordinates.


def gaussian(dim, xp):
    """Coordinate j has variance j, and all correlate at 0.5. The start is off centre."""
    sd = np.sqrt(np.arange(1.0, dim + 1))
    precision = xp.asarray(np.linalg.inv(np.outer(sd, sd) * (0.5 + 0.5 * np.eye(dim))))
    return Density(lambda x: -0.5 * (x @ precision @ x), np.zeros(dim), sd, (-5, 15))


def mixture(dim, xp):
    """Unit normals at -5 and 5 in every coordinate, of masses 1/3 and 2/3."""
    odds = float(np.log(2))

    def log_density(x):
        pull = 5 * x.sum()
        return xp.logaddexp(-pull, pull + odds) - 0.5 * (x @ x)

    mean, sd = np.full(dim, 5 / 3), np.full(dim, np.sqrt(26 - 25 / 9))
    return Density(log_density, mean, sd, (-10, 10), 2 / 3)


def density(name, xp=np):
    kind, dim = name.split("-")
    return {"gaussian": gaussian, "mixture": mixture}[kind](int(dim), xp)


def score(name, draws, seconds):
    """Figures for draws of shape (chain, draw, dim), which took `seconds` with their warm-up."""
    from numpyro.diagnostics import effective_sample_size, split_gelman_rubin

    truth, draws = density(name), np.asarray(draws, float)
    ess, r_hat = effective_sample_size(draws), split_gelman_rubin(draws).max()
    mean_error = abs(draws.mean((0, 1)) - truth.mean) / truth.sd
    sd_error = abs(draws.std((0, 1)) / truth.sd - 1)
    # The moments must be as good as the ESS claims: within five standard errors, or a few percent.
    allowed = np.maximum(5 / np.sqrt(ess.clip(1)), 0.05)
    checks = {
        "R-hat": r_hat < 1.1,
        "means": (mean_error < allowed).all(),
        "sds": (sd_error < allowed).all(),
    }
    failed = [check for check, passed in checks.items() if not passed]
    figures = {
        "seconds": seconds,
        "least_ess": ess.min(),
        "least_ess_rate": ess.min() / seconds,
        "median_ess_rate": np.median(ess) / seconds,
        "r_hat": r_hat,
        "mean_error": mean_error.max(),
        "sd_error": sd_error.max(),
        "converged": not failed,
        "note": f"**not converged** ({', '.join(failed)})" if failed else None,
    }
    if truth.upper_mass is not None:
        figures["mass_error"] = abs((draws.sum(-1) > 0).mean() - truth.upper_mass)
    return figures
