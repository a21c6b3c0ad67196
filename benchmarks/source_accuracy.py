"""Accuracy and warm time of `jaxrecon.locate` on the reference cases, beside the public samplers.

`seconds_to_0.05` is time x mean squared error of ln Z / 0.05^2, as for the peers.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np

import jaxrecon
from reference_cases import oracle_answer, reference_case, run_reference, straightened_answer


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
    case = jaxrecon.load_case(folder / "case.toml")
    answers = {"oracle": oracle_answer(folder), "straightened": straightened_answer(folder)}
    jaxrecon.locate(case, seed=10_000)
    start = time.perf_counter()
    runs = [
        jaxrecon.summarise(jaxrecon.locate(case, seed=1000 + seed)) for seed in range(num_seeds)
    ]
    wall = (time.perf_counter() - start) / num_seeds
    values, errors = np.transpose(
        [(run["log_evidence"], run["log_evidence_error"]) for run in runs]
    )
    for name, answer in answers.items():
        mse = np.mean((values - answer["log_evidence"]) ** 2)
        figures = {"wall": wall, "rmse": mse**0.5, "seconds_to_0.05": wall * mse / 0.05**2}
        figures |= {"scatter": values.std(ddof=1), "stated": np.sqrt(np.mean(errors**2))}
        figures |= worst_misses(runs, answer)
        rounded = {key: round(float(value), 4) for key, value in figures.items()}
        print(json.dumps({"case": folder.name, "against": name} | rounded), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", help="such as prompt:1 network:1")
    parser.add_argument("--work", type=Path, default=Path("build/cases"))
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--peers", help="a Python that has jaxns and blackjax")
    parser.add_argument("--peer-runs", type=int, default=10)
    options = parser.parse_args()
    for name in options.cases:
        folder = reference_case(*name.split(":"), options.work)
        measure(folder, options.seeds)
        for peer in ("jaxns", "blackjax-smc", "blackjax-nss") if options.peers else ():
            printed = run_reference(
                "source_peers.py", folder, peer, options.peer_runs, python=options.peers
            )
            print(printed.splitlines()[-1], flush=True)
