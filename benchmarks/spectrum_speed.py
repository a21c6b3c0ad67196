"""Effective draws a second on 400-630 keV of STRAIGHT, beside the NumPy baseline in the same run.

python benchmarks/spectrum_speed.py [BASELINE_SWEEPS]

Both are scored alike: the atoms' area within one FWHM of each reference line of 100 counts or
more, and NumPyro's ESS. Our time is the whole warm call, with its set-up and warm-up.
"""

import re
import resource
import sys
import time

import numpy as np
from numpyro.diagnostics import effective_sample_size

import jaxrecon
from reference_cases import data_folder, run_reference

REGION = (400, 630)
FOLDER = data_folder() / "spectra/iaea1995"


def timed(spectrum, **options):
    wall, cpu = time.perf_counter(), time.process_time()
    result = jaxrecon.fit_spectrum(spectrum, **options)
    return result, time.perf_counter() - wall, time.process_time() - cpu


def effective_sizes(result):
    energy, _, area, *_ = np.loadtxt(FOLDER / "STRAIGHT.REF", max_rows=173).T
    lines = energy[(energy > REGION[0]) & (energy < REGION[1]) & (area >= 100)]
    atoms = result["posterior"]
    reach = np.sqrt(0.55 + 0.00124 * lines + 3e-7 * lines**2)
    near = abs(atoms["atom_energy"].values[..., None] - lines) < reach
    return effective_sample_size((near * atoms["atom_area"].values[..., None]).sum(2, dtype=float))


if __name__ == "__main__":
    printed = run_reference("spectrum_baseline.py", *REGION, *sys.argv[1:])
    seconds, per_sweep = map(float, re.findall(r"[\d.]+", printed.splitlines()[0]))
    least, median = map(float, re.findall(r"[\d.]+", printed.splitlines()[-1]))
    print(f"baseline: {seconds} s, {per_sweep} ms a sweep; ESS/s median {median}, least {least}")

    spectrum = jaxrecon.read_spectrum(FOLDER / "STRAIGHT.csv")
    print(f"first call, compiling: {timed(spectrum, energy_range=REGION)[1]:.1f} s")
    runs = [timed(spectrum, energy_range=REGION, seed=seed) for seed in range(11, 16)]
    sizes = np.array([effective_sizes(run[0]) for run in runs])
    for name, column in (("wall", 1), ("CPU", 2)):
        times = np.array([run[column] for run in runs])
        ours = [np.median(pick(sizes, axis=1) / times) for pick in (np.nanmedian, np.nanmin)]
        print(
            f"auto, {name} time {np.median(times):.2f} s: ESS/s median {ours[0]:.0f} "
            f"({ours[0] / median:.0f} times), least {ours[1]:.0f} ({ours[1] / least:.0f} times)"
        )
    wall, cpu = np.transpose([timed(spectrum, seed=seed)[1:] for seed in range(11, 16)])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"whole spectrum: {wall.round(1)} s, {cpu.round(1)} CPU s; peak memory {peak:.2f} GB")

    options = {"energy_range": REGION, "method": "published"}
    timed(spectrum, **options, sampler=jaxrecon.Gibbs(max_sweeps=600))
    result, _, cpu = timed(spectrum, **options, sampler=jaxrecon.Gibbs(max_sweeps=6000))
    sweeps = result["posterior"].sizes["chain"] * result.attrs["num_sweeps"]
    print(f"published: {1e3 * cpu / sweeps:.2f} CPU ms a sweep")
