"""`jaxrecon.anneal` at its defaults, and peers tuned to each of the hard generic targets."""

from functools import partial

from comparison.scoring import EVIDENCE_COLUMNS
from comparison.tables import Table
from comparison.worker import OURS, Job, call

TABLES = {
    "hard": Table(
        "Hard targets",
        EVIDENCE_COLUMNS | {"mass_error": "Worst mass error", "first_call": "First call, seconds"},
        lower=("seconds_to_0.05",),
    )
}
# The best of a few trials on each target. Random walks need short steps on thin or parted modes,
# and independent draws suit the Gaussian. Where one long stage will do, a low target ESS is cheap.
SMC = {
    "two_modes": {"particles": 20_000, "moves": 5, "scale": 0.3},
    "banana": {"particles": 50_000, "moves": 3, "scale": 0.1, "target_ess": 0.1},
    "egg_box": {"particles": 200_000, "moves": 1, "scale": 0.02},
    "correlated_gaussian": {"particles": 20_000, "moves": 2},
}
# Its networks save likelihood calls, which cost next to nothing here; more ellipsoids do as well.
NAUTILUS = {
    "two_modes": {"n_live": 2000, "n_networks": 0},
    "banana": {"n_live": 300, "n_networks": 0, "split_threshold": 3},
    "egg_box": {"n_live": 500, "n_networks": 1},
    "correlated_gaussian": {"n_live": 500, "n_networks": 0},
}


def peer_settings(name, cap):
    small = name != "correlated_gaussian"
    return {
        # On the banana, this beats its defaults. In 30-D it is cut down to fit the time.
        "jaxns": {
            "root_allocation_degree": 600 if small else 200,
            "replacement_width": 100,
            "num_slices": 6 if small else 90,
        },
        "blackjax-smc": SMC[name],
        "blackjax-nss": {"live": 2000 if small else 400, "deleted_share": 0.5},
        # dynesty's own choices for these dimensions.
        "dynesty": {"nlive": 500, "sample": "unif" if small else "rslice", "cap": cap},
        "nautilus": NAUTILUS[name] | {"cap": cap},
    }


def jobs(options):
    seeds, budget, cap = (5, 1, 15) if options.quick else (20, 4, 45)
    for name in ["banana"] if options.quick else SMC:
        job = partial(Job, "hard", name)
        yield job(OURS, partial(call, "hard_targets:measure", name=name, num_seeds=seeds))
        for sampler, settings in peer_settings(name, cap).items():
            arguments = {"name": name, "sampler": sampler, "settings": settings, "budget": budget}
            yield job(sampler, partial(call, "comparison.evidence_samplers:measure", **arguments))
