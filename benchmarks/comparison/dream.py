"""MT-DREAM(ZS) alone, beside PyDREAM, with NUTS (which uses gradients) for context."""

from functools import partial

from comparison.tables import Table
from comparison.worker import OURS, Job, call

TABLES = {
    "dream": Table(
        "MT-DREAM(ZS) alone, warm-up included",
        {
            "chains": "Chains",
            "steps": "Steps",
            "seconds": "Seconds",
            "least_ess_rate": "Least ESS/s",
            "median_ess_rate": "Median ESS/s",
            "r_hat": "R-hat",
            "mean_error": "Worst mean, in sds",
            "sd_error": "Worst sd, relative",
            "mass_error": "Mass error",
        },
        higher=("least_ess_rate", "median_ess_rate"),
        context=("nuts",),
    )
}
# Thinning only spares the ESS estimator: it is far below the autocorrelation time.
THIN = {"gaussian-10": 2, "gaussian-100": 20, "mixture-10": 5}

# Ours also take `capacity`, the archive's size, and any field of `Dream`.
OUR_RUNS = {
    "gaussian-10": {"chains": 16, "warmup": 1000, "draws": 20_000},
    "gaussian-100": {"chains": 4, "warmup": 20_000, "draws": 80_000},
    "mixture-10": {"chains": 16, "warmup": 2000, "draws": 20_000},
}
# Three chains are its least, and each further one pays for a warm-up. The mixture needs more of
# them to hold both modes. Its default of five tries gives more ESS a second than three.
PYDREAM_RUNS = {
    "gaussian-10": {"chains": 3, "warmup": 1000, "draws": 20_000, "multitry": 5},
    "gaussian-100": {"chains": 3, "warmup": 20_000, "draws": 50_000, "multitry": 5},
    "mixture-10": {"chains": 6, "warmup": 2000, "draws": 13_000, "multitry": 5},
}
# On the Gaussians, a dense mass matrix gives more ESS a second than a diagonal one.
NUTS_RUN = {"chains": 4, "warmup": 1000, "draws": 10_000, "dense_mass": True}


def jobs(options):
    for name in ["gaussian-10"] if options.quick else THIN:
        thin = {"thin": THIN[name]}
        runs = {OURS: OUR_RUNS[name] | thin, "pydream": PYDREAM_RUNS[name] | thin, "nuts": NUTS_RUN}
        for sampler, settings in runs.items():
            if options.quick:
                settings = settings | {"draws": settings["draws"] // 4}
            arguments = {"name": name, "sampler": sampler, "settings": settings}
            measure = partial(call, "comparison.dream_samplers:measure", **arguments)
            yield Job("dream", name, sampler, measure)
