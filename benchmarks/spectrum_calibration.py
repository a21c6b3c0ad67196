"""Whether intervals and probabilities mean what they say, on simulated spectra.

python benchmarks/spectrum_calibration.py [NUM_SPECTRA [FIRST_SEED]]
"""

import sys

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

import jaxrecon
from jaxrecon.simulate.spectrum import simulate_spectrum

CENTRES = 60 + 0.4 * np.arange(3000)


def random_spectrum(seed):
    """The detector, continuum and number of lines all vary.

    Areas run from 1 to 400 sds: evenly in their logarithm for an even seed, else mostly faint.
    """
    rng = np.random.default_rng(seed)
    noise, slope = rng.uniform(0.6, 2), rng.uniform(0.001, 0.004)
    level, fall, bump = 10 ** rng.uniform(1, 3.7), rng.uniform(300, 900), rng.uniform(300, 1000)

    def fwhm(energy):
        return np.sqrt(noise + slope * energy)

    def continuum(energy):
        return level * np.exp(-energy / fall) * (1 + 0.5 * np.exp(-(((energy - bump) / 60) ** 2)))

    energy = np.sort(rng.uniform(70, 1250, rng.integers(25, 70)))
    sd = np.sqrt(1.5 * fwhm(energy) / 0.4 * continuum(energy) + 1)
    log_area = rng.exponential(2, energy.size) if seed % 2 else rng.uniform(0, 6, energy.size)
    area = sd * np.exp(log_area.clip(max=6))
    lines = dict(zip(energy, area, strict=True))
    tail = rng.choice([0, 0.03, 0.1])
    spectrum = simulate_spectrum(
        CENTRES, lines, continuum(CENTRES), fwhm, rng, tail=tail, step=1e-3
    )
    truth = pd.DataFrame({"energy": energy, "area": area, "fwhm": fwhm(energy), "sd": sd})
    return spectrum, truth


def scored_peaks(seed):
    """The peak table, with each row's true line if one lies within half a FWHM."""
    spectrum, truth = random_spectrum(seed)
    result = jaxrecon.fit_spectrum(spectrum, seed=seed)
    peaks = result["peaks"].to_dataset().to_dataframe()
    distance = abs(peaks["energy"].to_numpy()[:, None] - truth["energy"].to_numpy())
    distance /= truth["fwhm"].to_numpy()
    cost = np.where(distance < 0.5, distance - 2 * peaks["probability"].to_numpy()[:, None], 0)
    rows, lines = linear_sum_assignment(cost)
    rows, lines = rows[distance[rows, lines] < 0.5], lines[distance[rows, lines] < 0.5]
    peaks = peaks.join(truth.iloc[lines].set_index(rows).add_prefix("true_"))
    peaks["lines_near"] = (distance < 1).sum(1)
    draws = result["posterior"]["peak_area"].values
    peaks["area_rank"] = (draws < peaks["true_area"].to_numpy()[None, None]).mean((0, 1))
    return peaks.assign(converged=result.attrs["converged"])


def calibration(peaks):
    """Coverage is of single lines above 5 sds, which are found whatever their luck."""
    clear = peaks[(peaks["true_area"] > 5 * peaks["true_sd"]) & (peaks["lines_near"] == 1)]
    figures = {"lines": len(clear), "area": clear["area_rank"].between(0.05, 0.95).mean()}
    for name in ("energy", "fwhm"):
        figures[name] = (
            abs(clear[name] - clear[f"true_{name}"]) < 1.645 * clear[f"{name}_sd"]
        ).mean()
    bands = pd.cut(peaks["probability"], [0, 0.2, 0.4, 0.65, 0.95, 1])
    real = peaks.assign(real=peaks["true_area"].notna()).groupby(bands, observed=False)
    return figures, real.agg(
        peaks=("real", "size"), stated=("probability", "mean"), real=("real", "mean")
    )


if __name__ == "__main__":
    count, first = [*map(int, sys.argv[1:]), None, None][:2]
    seeds = range(first or 0, (first or 0) + (count or 40))
    peaks = pd.concat({seed: scored_peaks(seed) for seed in seeds})
    print(f"Converged: {peaks['converged'].groupby(level=0).min().sum()} of {len(seeds)}")
    for odd, part in peaks.groupby(peaks.index.get_level_values(0) % 2):
        coverage, reliability = calibration(part)
        print("Mostly faint lines" if odd else "Log-uniform areas")
        print("Inside the 90 % interval:", {k: round(float(v), 3) for k, v in coverage.items()})
        print(reliability.round(3))
