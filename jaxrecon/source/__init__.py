"""Releases, priors, sensitivity look-up and likelihoods, in pure JAX."""

from jaxrecon.source.arrays import build_model
from jaxrecon.source.inference import infer, simulate
from jaxrecon.source.model import SourceModel, Term
from jaxrecon.source.priors import LogNormal, Uniform
from jaxrecon.source.releases import Release
from jaxrecon.source.samples import Samples

__all__ = [
    "LogNormal",
    "Release",
    "Samples",
    "SourceModel",
    "Term",
    "Uniform",
    "build_model",
    "infer",
    "simulate",
]
