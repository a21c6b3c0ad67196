"""Evidence, mode masses and warm time of `jaxrecon.anneal`, for `peers.py --only hard`."""

import numpy as np

import jaxrecon
from comparison.scoring import evidence_figures, timed
from jaxrecon.simulate.targets import HARD_TARGETS


def region_masses(result, target):
    particles = result["particles"].to_dataset()
    position = np.stack([particles[name].values for name in result["posterior"].data_vars], 1)
    weight = np.exp(particles["log_weight"].values.astype(float) - result.attrs["log_evidence"])
    alive = weight > 0
    masses = np.bincount(target.region(position[alive]), weight[alive], len(target.masses))
    return masses / weight.sum()


def measure(name, num_seeds):
    target, rows = HARD_TARGETS[name](), []
    for seed in range(1000, 1001 + num_seeds):
        result, wall, _ = timed(jaxrecon.anneal, target.prior, target.log_likelihood, seed=seed)
        error = result.attrs["log_evidence"] - target.log_evidence
        miss = abs(region_masses(result, target) - target.masses).max()
        rows.append((wall, error, result.attrs["log_evidence_error"], miss))
    seconds, errors, stated, misses = np.transpose(rows[1:])
    figures = evidence_figures(seconds, errors, stated)
    return figures | {"mass_error": misses.max(), "first_call": rows[0][0]}
