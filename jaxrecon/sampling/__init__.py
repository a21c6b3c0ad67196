"""MT-DREAM(ZS) and annealed importance sampling, in pure JAX."""

from typing import TYPE_CHECKING

from jaxrecon.sampling.annealing import Mover, anneal
from jaxrecon.sampling.dream import Dream
from jaxrecon.sampling.fixed_budget import infer
from jaxrecon.sampling.models import Model
from jaxrecon.sampling.path import Path
from jaxrecon.sampling.priors import Box, Prior, StandardNormal
from jaxrecon.sampling.schedules import Schedule, published_schedule
from jaxrecon.sampling.weights import evidence

if TYPE_CHECKING:
    from jaxrecon.sampling.numpyro_kernel import DreamKernel

__all__ = [
    "Box",
    "Dream",
    "DreamKernel",
    "Model",
    "Mover",
    "Path",
    "Prior",
    "Schedule",
    "StandardNormal",
    "anneal",
    "evidence",
    "infer",
    "published_schedule",
]


def __getattr__(name: str) -> object:
    if name != "DreamKernel":
        raise AttributeError(f"module 'jaxrecon.sampling' has no attribute {name!r}")
    from jaxrecon.sampling.numpyro_kernel import DreamKernel  # NumPyro is slow to import.

    return DreamKernel
