"""Accuracy and warm time of `jaxrecon.locate` on the reference cases, against both oracles."""

import argparse
import json
from pathlib import Path

import numpy as np

import jaxrecon
from comparison.scoring import evidence_figures, timed
from reference_cases import oracle_answer, reference_case, straightened_answer


def worst_misses(runs, answer):
    pairs = [
        (run["parameters"][name], exact)
        for run in runs
        for name, exact in answer["parameters"].items()
    ]
    return {
        "worst_mean": max(
            abs(found["mean"] - exact["mean"]) / exact["sd"] for found, exact in pairs
        ),
        "worst_sd": max(abs(found["sd"] / exact["sd"] - 1) for found, exact in pairs),
    }


def measure(folder, num_seeds):
    folder = Path(folder)
    case = jaxrecon.load_case(folder / "case.toml")
    jaxrecon.locate(case, seed=10_000)
    runs, seconds = [], []
    for seed in range(1000, 1000 + num_seeds):
        result, wall, _ = timed(jaxrecon.locate, case, seed=seed)
        runs.append(jaxrecon.summarise(result))
        seconds.append(wall)
    values, stated = np.transpose(
        [(run["log_evidence"], run["log_evidence_error"]) for run in runs]
    )

    def against(answer):
        figures = evidence_figures(seconds, values - answer["log_evidence"], stated)
        return figures | {"scatter": values.std(ddof=1)} | worst_misses(runs, answer)

    return {
        "plain": against(oracle_answer(folder)),
        "straightened": against(straightened_answer(folder)),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", help="such as prompt:1 network:1")
    parser.add_argument("--work", type=Path, default=Path("build/cases"))
    parser.add_argument("--seeds", type=int, default=30)
    options = parser.parse_args()
    for name in options.cases:
        folder = reference_case(*name.split(":"), options.work)
        for oracle, figures in measure(folder, options.seeds).items():
            print(json.dumps({"case": name, "against": oracle} | figures), flush=True)
