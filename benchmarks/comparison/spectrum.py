"""STRAIGHT: one region beside the published sampler in NumPy, and all of it beside becquerel.

In the region both are scored alike: the atoms' area within one FWHM of each reference line of
100 counts or more, and NumPyro's ESS. Our time is the whole warm call, with set-up and warm-up.
"""

import re
from functools import partial

import numpy as np

import jaxrecon
from comparison.scoring import timed
from comparison.tables import Table
from comparison.worker import OURS, TIMEOUT, Job, call
from jaxrecon.bench.host import peak_resident_bytes
from reference_cases import data_folder, run_reference

REGION = (400, 630)
TABLES = {
    "region": Table(
        "Spectrum sampling",
        {
            "seconds": "Seconds",
            "cpu_seconds": "CPU seconds",
            "median_ess_rate": "Median ESS/s",
            "least_ess_rate": "Least ESS/s",
            "median_ess_cpu_rate": "Median ESS/CPU s",
            "least_ess_cpu_rate": "Least ESS/CPU s",
            "sweep_ms": "CPU ms a sweep",
        },
        higher=("median_ess_rate", "least_ess_rate", "median_ess_cpu_rate", "least_ess_cpu_rate"),
    ),
    "whole": Table(
        "A whole spectrum, in a fresh process",
        {
            "seconds": "Seconds",
            "cpu_seconds": "CPU seconds",
            "first_call": "First call, seconds",
            "memory_gb": "Peak memory, GB",
            "hits": "Lines found",
            "false_hits": "False peaks",
        },
        lower=("seconds", "cpu_seconds", "memory_gb"),
    ),
}
# The search's least signal-to-noise ratio: a lower one finds more lines, in many more fits.
BECQUEREL_THRESHOLDS = {"becquerel": 3, "becquerel-deep": 2}


def straight(suffix):
    return data_folder() / f"spectra/iaea1995/STRAIGHT.{suffix}"


def medians(rows):
    return {key: np.median([row[key] for row in rows]) for key in rows[0]}


def warm_fits(num_seeds, **options):
    """The first call's seconds, and each later call's result, seconds and CPU seconds."""
    fit = partial(timed, jaxrecon.fit_spectrum, jaxrecon.read_spectrum(straight("csv")), **options)
    return fit()[1], (fit(seed=1000 + seed) for seed in range(num_seeds))


def effective_sizes(result):
    from numpyro.diagnostics import effective_sample_size

    energy, _, area, *_ = np.loadtxt(straight("REF"), max_rows=173).T
    lines = energy[(energy > REGION[0]) & (energy < REGION[1]) & (area >= 100)]
    atoms = result["posterior"]
    reach = np.sqrt(0.55 + 0.00124 * lines + 3e-7 * lines**2)
    near = abs(atoms["atom_energy"].values[..., None] - lines) < reach
    return effective_sample_size((near * atoms["atom_area"].values[..., None]).sum(2, dtype=float))


def rates(median, least, wall, cpu):
    return {
        "seconds": wall,
        "cpu_seconds": cpu,
        "median_ess_rate": median / wall,
        "least_ess_rate": least / wall,
        "median_ess_cpu_rate": median / cpu,
        "least_ess_cpu_rate": least / cpu,
    }


def our_region(num_seeds):
    rows = []
    for result, wall, cpu in warm_fits(num_seeds, energy_range=REGION)[1]:
        sizes = np.nan_to_num(effective_sizes(result))  # A line that is never drawn has none.
        rows.append(rates(np.median(sizes), sizes.min(), wall, cpu))
    return medians(rows) | {"note": f"medians of {num_seeds} seed(s)"}


def our_published_sweep():
    sampler = jaxrecon.Gibbs(max_sweeps=3000)
    [(result, _, cpu)] = warm_fits(1, energy_range=REGION, method="published", sampler=sampler)[1]
    sweeps = result["posterior"].sizes["chain"] * result.attrs["num_sweeps"]
    return {"sweep_ms": 1e3 * cpu / sweeps}


def baseline(sweeps, python):
    printed = run_reference("spectrum_baseline.py", *REGION, sweeps, python=python, timeout=TIMEOUT)
    cpu, per_sweep = map(float, re.findall(r"[\d.]+", printed.splitlines()[0]))
    least, median = map(float, re.findall(r"[\d.]+", printed.splitlines()[-1]))
    note = f"{sweeps:,} sweeps on one core, so its CPU time serves as its clock"
    return rates(median * cpu, least * cpu, cpu, cpu) | {"sweep_ms": per_sweep, "note": note}


def peak_memory():
    return {"memory_gb": peak_resident_bytes() / 1e9}


def whole_figures(peaks, wall, cpu):
    from real_spectra import score_peaks

    score = score_peaks("STRAIGHT", peaks)
    return {"seconds": wall, "cpu_seconds": cpu} | {k: score[k] for k in ("hits", "false_hits")}


def our_whole(num_seeds):
    from real_spectra import listed_peaks

    first, runs = warm_fits(num_seeds)
    rows = [whole_figures(listed_peaks(result), wall, cpu) for result, wall, cpu in runs]
    note = f"warm medians of {num_seeds} seed(s); first call and memory include compiling"
    return medians(rows) | peak_memory() | {"first_call": first, "note": note}


def becquerel(min_snr):
    from comparison.becquerel_fit import analyse

    figures = whole_figures(*timed(analyse, straight("csv"), min_snr))
    return figures | peak_memory() | {"note": f"search to SNR {min_snr}; it is given the widths"}


def jobs(options):
    def worker(function, **arguments):
        return partial(call, f"{__name__}:{function.__name__}", **arguments)

    seeds, sweeps = (1, 3000) if options.quick else (5, 30_000)
    region = partial(Job, "region", "STRAIGHT, {}-{} keV".format(*REGION))
    yield region(OURS, worker(our_region, num_seeds=seeds))
    yield region("baseline", partial(baseline, sweeps))
    whole = partial(Job, "whole", "STRAIGHT, 8,192 channels")
    yield whole(OURS, worker(our_whole, num_seeds=seeds))
    for name, min_snr in list(BECQUEREL_THRESHOLDS.items())[: 1 if options.quick else None]:
        yield whole(name, worker(becquerel, min_snr=min_snr))
    if not options.quick:
        yield region(f"{OURS}-published", worker(our_published_sweep))
