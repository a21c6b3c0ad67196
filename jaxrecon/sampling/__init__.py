"""MT-DREAM(ZS) and annealed importance sampling, in pure JAX."""

from jaxrecon.sampling.annealing import Mover, Particles, anneal
from jaxrecon.sampling.diagnostics import r_hat
from jaxrecon.sampling.dream import Dream
from jaxrecon.sampling.mixture import Mixture
from jaxrecon.sampling.path import Path
from jaxrecon.sampling.pilot import fit_reference, temper
from jaxrecon.sampling.priors import Box, NumPyroPrior, Prior, StandardNormal
from jaxrecon.sampling.product import Product
from jaxrecon.sampling.schedules import Schedule, direct_schedule, published_schedule, respace
from jaxrecon.sampling.weights import evidence, information_gain

__all__ = [
    "Box",
    "Dream",
    "Mixture",
    "Mover",
    "NumPyroPrior",
    "Particles",
    "Path",
    "Prior",
    "Product",
    "Schedule",
    "StandardNormal",
    "anneal",
    "direct_schedule",
    "evidence",
    "fit_reference",
    "information_gain",
    "published_schedule",
    "r_hat",
    "respace",
    "temper",
]
