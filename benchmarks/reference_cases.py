"""Cases and answers from the reference scripts, which sit beside the data in JAXRECON_TEST_DATA.

python benchmarks/reference_cases.py CASE_DIR   writes CASE_DIR/straightened.json
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np


def data_folder():
    return Path(os.environ["JAXRECON_TEST_DATA"]).resolve()


def run_reference(script, *arguments, python=sys.executable, timeout=None):
    """What a reference script prints."""
    command = [python, "-B", data_folder().parent / "reference" / script, *map(str, arguments)]
    done = subprocess.run(command, check=True, capture_output=True, text=True, timeout=timeout)
    return done.stdout


def reference_case(kind, seed, parent):
    folder = Path(parent) / f"{kind}{seed}"
    if not (folder / "truth.json").exists():
        run_reference("source_cases.py", kind, seed, folder)
    return folder


def oracle_answer(folder):
    if not (folder / "oracle.json").exists():
        run_reference("source_oracle.py", folder)
    return json.loads((folder / "oracle.json").read_text())


def straightened_answer(folder):
    """The oracle's own likelihood and solver, in coordinates where its Gaussians reach everywhere.

    As it stands, the oracle misses thin arms along which the strength changes by decades: very
    short releases, and sources at the fringe of a plume. Rotating the strength's coordinate by a
    function of the others leaves the integral as it is, and straightens those arms.
    """
    if not (folder / "straightened.json").exists():
        subprocess.run([sys.executable, "-B", __file__, folder], check=True)
    return json.loads((folder / "straightened.json").read_text())


def _solve_straightened(folder):
    sys.path.insert(0, str(data_folder().parent / "reference"))
    import source_oracle

    plain = source_oracle.Case(folder)
    low, high = np.log10(plain.source["amount" if plain.instant else "rate"])

    def rotated(u):
        theta = plain.parameters(u)
        if plain.instant:
            theta[:, -1] = 0
            ratio = plain.concentrations(theta)[:, : plain.detections] / plain.value + 1e-30
            fitted = np.log10(ratio.sum(1) / (ratio**2).sum(1))
        else:
            fitted = (low + high) / 2 - np.log10(theta[:, 3] - theta[:, 2])
        return np.column_stack([u[:, :-1], (u[:, -1] - 0.5 + (fitted - low) / (high - low)) % 1])

    class Straightened:
        names = plain.names

        def parameters(self, u):
            return plain.parameters(rotated(u))

        def log_likelihood(self, u):
            return plain.log_likelihood(rotated(u))

    return source_oracle.solve(Straightened(), 4_000_000 if plain.instant else 1_000_000)


if __name__ == "__main__":
    case = Path(sys.argv[1])
    (case / "straightened.json").write_text(json.dumps(_solve_straightened(case)))
