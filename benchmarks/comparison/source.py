"""`jaxrecon.locate` and the public samplers on the reference cases.

But for nautilus, the peers' set-ups are those of the reference script. NUTS gives no evidence.
"""

import json
import subprocess
from functools import partial

from comparison.scoring import EVIDENCE_COLUMNS, FEW_RUNS, evidence_score, seconds_to_target
from comparison.tables import Table
from comparison.worker import OURS, TIMEOUT, Job, call
from reference_cases import oracle_answer, reference_case, run_reference, straightened_answer

TABLES = {
    "source": Table(
        "Source reconstruction, against the straightened oracle",
        EVIDENCE_COLUMNS | {"plain_rmse": "RMS error, plain oracle"},
        lower=("seconds_to_0.05", "seconds"),
    )
}
JAX_PEERS = ("jaxns", "blackjax-smc", "blackjax-nss")
JAX_RUNS = {"prompt": 20, "network": 5}  # A run on `network` takes ten times as long.

DYNESTY_LIVE = 500  # The script prints no stated error, but it follows from this setting.
# With its default of 2,000 points and four networks, exploring alone takes ten minutes.
NAUTILUS = {"n_live": 500, "n_networks": 1}


def solved_case(name, options):
    folder = reference_case(*name.split(":"), options.work)
    return folder, oracle_answer(folder), straightened_answer(folder)


def ours(name, options, python):
    folder, *_ = solved_case(name, options)
    seeds = 5 if options.quick else 20
    figures = call("source_accuracy:measure", python, folder=str(folder), num_seeds=seeds)
    return figures["straightened"] | {"plain_rmse": figures["plain"]["rmse"]}


def peer(name, sampler, options, python):
    folder, plain, straightened = solved_case(name, options)
    if sampler in JAX_PEERS:
        runs, stated, cap = JAX_RUNS[name.split(":")[0]], None, TIMEOUT
        runs = max(FEW_RUNS, runs // 4) if options.quick else runs
    else:
        variance = straightened["information_gain"] / DYNESTY_LIVE
        runs, stated, cap = 1, variance**0.5, options.cap
    try:
        printed = run_reference(
            "source_peers.py", folder, sampler, runs, python=python, timeout=cap
        )
    except subprocess.TimeoutExpired:
        if stated is None:
            raise
        return {
            "seconds": cap,
            "stated": stated,
            "seconds_to_0.05": seconds_to_target(cap, stated),
            "lower_bounds": ["seconds", "seconds_to_0.05"],
            "note": f"stopped at {cap:g} s, imports included",
        }
    found = json.loads(printed.splitlines()[-1])
    # The script scores against the plain oracle; its bias carries that over to the other.
    shift = plain["log_evidence"] - straightened["log_evidence"]
    variance = max(found["rmse"] ** 2 - found["bias"] ** 2, 0)
    rmse = (variance + (found["bias"] + shift) ** 2) ** 0.5
    return evidence_score(runs, found["wall"], rmse, stated) | {"plain_rmse": found["rmse"]}


def nautilus(name, options, python):
    """The reference script stops it at 2,000 effective draws, just as they become cheap."""
    folder, _, straightened = solved_case(name, options)
    return call(
        "comparison.evidence_samplers:measure",
        python,
        name=str(folder / "case.toml"),
        sampler="nautilus",
        settings=NAUTILUS | {"cap": options.cap},
        budget=0,
        log_evidence=straightened["log_evidence"],
    )


def jobs(options):
    for name in options.cases:
        yield Job("source", name, OURS, partial(ours, name, options))
        for sampler in (*JAX_PEERS, "dynesty"):
            yield Job("source", name, sampler, partial(peer, name, sampler, options))
        yield Job("source", name, "nautilus", partial(nautilus, name, options))
