"""Backward puffs in gridded winds, in pure JAX."""

from jaxrecon.transport.puffs import PuffModel, Receptor
from jaxrecon.transport.winds import Winds

__all__ = ["PuffModel", "Receptor", "Winds"]
