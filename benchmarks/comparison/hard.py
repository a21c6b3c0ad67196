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


def peer_settings(name, cap):
    small = name != "correlated_gaussian"
    return {
        # In few dimensions, its default of 30 chains for each is too few to spread its overhead.
        "jaxns": {"root_allocation_degree": 600, "replacement_width": 100, "num_slices": 6}
        if small
        else {},
        "blackjax-smc": SMC[name],
        "blackjax-nss": {"live": 2000 if small else 1000, "deleted_share": 0.5},
        # dynesty's own choices for these dimensions.
        "dynesty": {"nlive": 500, "sample": "unif" if small else "rslice", "cap": cap},
        # Its networks save likelihood calls, which cost next to nothing here.
        "nautilus": {"n_live": 1000, "n_networks": 0, "cap": cap},
    }


def jobs(options):
    seeds, budget, cap = (5, 1, 10) if options.quick else (20, 4, 30)
    for name in ["banana"] if options.quick else SMC:
        job = partial(Job, "hard", name)
        yield job(OURS, partial(call, "hard_targets:measure", name=name, num_seeds=seeds))
        for sampler, settings in peer_settings(name, cap).items():
            arguments = {"name": name, "sampler": sampler, "settings": settings, "budget": budget}
            yield job(sampler, partial(call, "comparison.evidence_samplers:measure", **arguments))
