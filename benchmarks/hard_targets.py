"""Evidence, mode masses and warm time of `jaxrecon.anneal` on the standard hard targets."""

import argparse
import time

import numpy as np

import jaxrecon
from jaxrecon.simulate.targets import HARD_TARGETS


def region_masses(result, target):
    particles = result["particles"].to_dataset()
    position = np.stack([particles[name].values for name in result["posterior"].data_vars], 1)
    weight = np.exp(particles["log_weight"].values.astype(float) - result.attrs["log_evidence"])
    alive = weight > 0
    masses = np.bincount(target.region(position[alive]), weight[alive], len(target.masses))
    return masses / weight.sum()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    seeds = parser.parse_args().seeds
    print("| Target | RMS error of ln Z | Stated | Worst mass error | Seconds | First call |")
    for name, make in HARD_TARGETS.items():
        target, rows = make(), []
        for seed in range(seeds + 1):
            start = time.perf_counter()
            result = jaxrecon.anneal(target.prior, target.log_likelihood, seed=seed)
            seconds = time.perf_counter() - start
            miss = abs(region_masses(result, target) - target.masses).max()
            error = result.attrs["log_evidence"] - target.log_evidence
            rows.append((error, result.attrs["log_evidence_error"], miss, seconds))
        error, stated, miss, seconds = np.transpose(rows)
        print(
            f"| {name} | {np.sqrt(np.mean(error**2)):.3f} | {np.sqrt(np.mean(stated**2)):.3f} "
            f"| {miss.max():.3f} | {seconds[1:].mean():.2f} | {seconds[0]:.0f} |",
            flush=True,
        )
