"""Channels, laid out so that every detector looks alike to the sampler.

A position counts sigmas from the first channel's lower edge, so all lines are equally wide.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from jaxrecon.analysis.spectra.resolution import Resolution
from jaxrecon.analysis.spectra.rough_fit import REACH, Stretch
from jaxrecon.spectrum.collapsed.patches import LINE_BINS

WINDOW_BINS = 256
_MARGIN = 26  # Bins on either side of a window's core, where its neighbour is trusted instead.
_LEAST_BIN = REACH / (LINE_BINS / 2 - 1.7)


class Span(NamedTuple):
    """A window's channels, and the positions for which it answers."""

    starts: np.ndarray  # Each bin's first channel, and the one past the last.
    low: float
    high: float


@dataclass(frozen=True)
class Layout:
    counts: np.ndarray
    zero: float
    resolution: Resolution
    thresholds: tuple[bool, bool] = (False, False)  # Whether the counts stop short at each end.

    @property
    def listed(self) -> tuple[float, float]:
        """The positions of peaks that can be told from an end."""
        low, high = np.where(self.thresholds, 5.0, 0.5)
        return low, self.edges[-1] - high

    @cached_property
    def edges(self) -> np.ndarray:
        """Of the channels, as positions."""
        return np.append(0, np.cumsum(1 / self.resolution.sigma(np.arange(len(self.counts)))))

    def position(self, channel: np.ndarray) -> np.ndarray:
        return np.interp(channel, np.arange(len(self.edges)) - 0.5, self.edges)

    def channel(self, position: np.ndarray) -> np.ndarray:
        return np.interp(position, self.edges, np.arange(len(self.edges)) - 0.5)

    def stretch(self, starts: np.ndarray) -> Stretch:
        middle = (starts[1:] + starts[:-1] - 1) / 2
        return Stretch(
            self.edges[starts],
            np.add.reduceat(self.counts[: starts[-1]], starts[:-1]),
            np.diff(starts),
            np.maximum(middle - self.zero, 0) / self.resolution.sigma(middle),
        )

    def windows(self, low: float, high: float) -> list[Span]:
        """Overlapping windows whose cores divide the positions from `low` to `high` evenly."""
        starts = self.bin_starts(0, len(self.counts))
        edges, num_bins = self.edges[starts], len(starts) - 1
        first, last = np.searchsorted(edges, [low, high])
        first, last = max(first - _MARGIN, 0), min(last + _MARGIN, num_bins)
        size, stride = min(WINDOW_BINS, num_bins), WINDOW_BINS - 2 * _MARGIN
        if last - first <= size:
            offsets = np.clip([(first + last - size) // 2], 0, num_bins - size)
        else:
            count = 1 - (size - last + first) // stride
            offsets = np.linspace(first, last - size, count).round().astype(int)
        bounds = [low, *edges[(offsets[1:] + offsets[:-1] + size) // 2], high]
        return [
            Span(starts[offset : offset + size + 1], *core)
            for offset, core in zip(offsets, pairwise(bounds), strict=True)
        ]

    def bin_starts(self, first: int, stop: int, width: float = _LEAST_BIN) -> np.ndarray:
        """Channels much finer than a line tell no more, so they are summed to at least `width`."""
        following = np.searchsorted(self.edges, self.edges + width).tolist()
        starts = [first]
        while following[starts[-1]] <= stop:
            starts.append(following[starts[-1]])
        return np.array([*(starts[:-1] or starts), stop])
