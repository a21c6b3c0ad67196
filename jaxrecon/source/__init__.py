"""Releases, priors, sensitivity look-up and likelihoods, in pure JAX."""

from jaxrecon.source.model import Term
from jaxrecon.source.priors import LogNormal, Uniform
from jaxrecon.source.releases import Release

__all__ = ["LogNormal", "Release", "Term", "Uniform"]
