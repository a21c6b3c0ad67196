"""Default analyses of measured spectra.

python benchmarks/real_spectra.py            the IAEA 1995 scores, the median of three seeds
python benchmarks/real_spectra.py FILE...    convergence and time, for files under data/spectra
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import jaxrecon
from reference_cases import data_folder, run_reference

URANIUM_SCALE = (-2.570, 0.403084)


def analyse(name, **options):
    calibration = URANIUM_SCALE if name.startswith("uranium") else None
    spectrum = jaxrecon.read_spectrum(data_folder() / "spectra" / name, calibration)
    return jaxrecon.fit_spectrum(spectrum, **options)


def listed_peaks(result):
    return result["peaks"].to_dataset().to_dataframe().query("probability >= 0.5")


def score_peaks(name, peaks):
    """Score a table of energy, area and area_sd against an IAEA spectrum's reference list."""
    with tempfile.TemporaryDirectory() as folder:
        peaks.to_csv(Path(folder, "peaks.csv"))
        reference = data_folder() / f"spectra/iaea1995/{name}.REF"
        return json.loads(run_reference("score_iaea.py", reference, Path(folder, "peaks.csv")))


def iaea_score(name, **options):
    result = analyse(f"iaea1995/{name}.csv", **options)
    return score_peaks(name, listed_peaks(result)) | {"converged": result.attrs["converged"]}


if __name__ == "__main__":
    for name in sys.argv[1:]:
        start = time.perf_counter()
        result = analyse(name)
        figures = {key: result.attrs[key] for key in ("converged", "num_sweeps")}
        seconds = time.perf_counter() - start
        print(f"{name}: {len(listed_peaks(result))} peaks, {figures}, {seconds:.1f} s")
    for name in [] if sys.argv[1:] else ["STRAIGHT", "ADD1N1", "ADD1N3", "DISTORT"]:
        scores = pd.DataFrame([iaea_score(name, seed=seed) for seed in range(3)])
        print(name, scores.median().to_dict(), flush=True)
