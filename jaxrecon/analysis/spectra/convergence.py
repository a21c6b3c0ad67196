"""Whether a segment has been sampled long enough."""

from typing import NamedTuple

import numpy as np

from jaxrecon.analysis.spectra.peak_table import Peak, find_peaks, mixing
from jaxrecon.analysis.spectra.segment import Segment

MAX_R_HAT = 1.05
SEAM = 4.0  # How far, in sigmas, the seam between two windows may move to miss a peak.


class Analysed(NamedTuple):
    segment: Segment
    peaks: list[Peak]
    r_hat: float  # The worst, over the likely peaks' areas and the background's total.
    ess: float
    converged: bool


def analyse(segment: Segment, listed: tuple[float, float], min_ess: float) -> Analysed:
    low, high = segment.low - SEAM, segment.high + SEAM
    peaks = [peak for peak in find_peaks(segment) if low < peak.centre < high]
    start, stop = segment.stretch.edges[[0, -1]]
    cell_edges = np.linspace(start, stop, segment.cells.shape[-1] + 1)
    inside = (cell_edges[1:] > low) & (cell_edges[:-1] < high)
    figures = [
        peak.mixing
        for peak in peaks
        if peak.probability > 0.4 and listed[0] < peak.centre < listed[1]
    ]
    r_hats, sizes = zip(*figures, mixing(segment.cells @ inside), strict=True)
    passed = max(r_hats) <= MAX_R_HAT and min(sizes) >= min_ess
    return Analysed(segment, peaks, max(r_hats), min(sizes), passed)
