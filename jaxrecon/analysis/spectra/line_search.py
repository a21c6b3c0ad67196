"""The greedy choice of a rough fit's lines."""

import numpy as np
from scipy.ndimage import maximum_filter1d

from jaxrecon.analysis.spectra import compton_edges, misfit
from jaxrecon.analysis.spectra.rough_fit import KIND_SDS, KIND_SHARES, WIDTH, Fit
from jaxrecon.spectrum.collapsed.model import BROAD, NARROW, ORDINARY
from jaxrecon.spectrum.response import standard_line

LINE_COST = 13.0  # In deviance.
_EDGE_COST = 30.0  # A modest step is more often a line on a slope. A cliff is not.
_KIND_COSTS = -2 * np.log(KIND_SHARES)
MAX_LINES = 48


def penalised_cost(fit: Fit) -> float:
    return fit.cost + LINE_COST * len(fit.kinds) + _KIND_COSTS[fit.kinds].sum()


def matched_filter(fit: Fit, refit: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """The area of one more line at each bin's centre, and its sd.

    With `refit`, the rest of the model may adjust to that line.
    """
    stretch, sigma = fit.stretch, np.exp(fit.shape[WIDTH])
    nearby = abs(stretch.edges - stretch.centres[:, None]) < 5 * sigma
    below = (stretch.edges > stretch.centres[:, None]).astype(float)
    offsets = (stretch.edges - stretch.centres[:, None])[nearby] / sigma
    below[nearby] = standard_line(offsets, None)[0]
    shapes = np.diff(below)
    weighted = shapes * (fit.weight / fit.expected)
    information = (weighted * shapes).sum(1)
    if refit:
        overlap = weighted @ fit.slopes.T
        left = information - ((overlap @ fit.covariance) * overlap).sum(1)
        information = np.maximum(left, 0.02 * information)
    return weighted @ (stretch.counts - fit.expected) / information, information**-0.5


def with_new_lines(fit: Fit, threshold: float = LINE_COST, refit: bool = True) -> Fit:
    """Add the best candidate of each neighbourhood."""
    area, sd = matched_filter(fit, refit)
    # With few counts, a fluctuation is less rare than its z-score says.
    score = np.maximum(area, 0) ** 2 / (sd**2 + np.maximum(area, 0) / 3)
    best = (score > threshold) & (score == maximum_filter1d(score, 17 if refit else 7))
    chosen = np.flatnonzero(best)[np.argsort(-score[best])][: MAX_LINES - len(fit.kinds)]
    if not chosen.size:
        return fit
    new = zip(area[chosen], fit.stretch.centres[chosen], strict=True)
    return fit.with_atoms(np.arange(len(fit.kinds)), *new)


def split(fit: Fit, index: int, gap: float) -> Fit:
    area, position, _ = fit.atoms[:, index]
    halves = [(area / 2, position + side * gap / 2) for side in (-1, 1)]
    return fit.with_atoms(np.arange(len(fit.kinds)) != index, *halves)


def without_weak_lines(fit: Fit) -> Fit:
    """A blend's areas are loose even when both lines are certain, so it is judged by refitting."""
    kept: list[float] = []
    while len(fit.kinds):
        area, position, _ = fit.atoms
        score = area**2 / np.maximum(np.diag(fit.covariance)[fit.rows(0)] - area * 2 / 3, area / 3)
        score[np.isin(position, kept)] = np.inf
        weakest = score.argmin()
        if score[weakest] > LINE_COST + _KIND_COSTS[fit.kinds[weakest]]:
            break
        others = np.arange(len(area)) != weakest
        distance = np.where(others, abs(position - position[weakest]), np.inf)
        pair = [weakest, distance.argmin()]
        if distance.min() > 3:
            fit = fit.with_atoms(others).improved()
            continue
        others[pair] = False
        whole = (area[pair].sum(), np.average(position[pair], weights=area[pair]))
        merged = fit.with_atoms(others, whole, kind=fit.kinds[pair].max()).improved()
        if penalised_cost(merged) < penalised_cost(fit):
            fit = merged
        else:
            kept.append(position[weakest])
    return fit


def with_odd_widths_explained(fit: Fit, tried: list[float]) -> Fit:
    """A line that wants another width is a doublet, or of another kind. `tried` grows."""
    for _ in range(len(fit.kinds)):
        area, position, broadening = fit.atoms
        learned = KIND_SDS[ORDINARY] ** 2 - np.diag(fit.covariance)[fit.rows(2)]
        score = abs(broadening) / np.sqrt(np.maximum(learned, 1e-9)) - 2 * (broadening < 0)
        score[fit.kinds != ORDINARY] = 3
        score[(abs(position[:, None] - np.array(tried)) < 0.3).any(1)] = 0
        if score.max() < 2.5:
            break
        odd = score.argmax()
        tried.append(position[odd])
        kind = ORDINARY if fit.kinds[odd] else BROAD if broadening[odd] > 0 else NARROW
        others, line = np.arange(len(area)) != odd, (area[odd], position[odd])
        rivals = [fit, fit.with_atoms(others, line, kind=kind).improved()]
        if broadening[odd] > 0:
            rivals.append(split(fit, odd, 1.8).improved(12))
        fit = min(rivals, key=penalised_cost)
        if fit is rivals[1]:
            tried.append(fit.atoms[1, -1])
    return fit


def with_shoulders_explained(fit: Fit, tried: list[float]) -> Fit:
    """`tried` grows."""
    for place in compton_edges.shoulders(fit)[::-1]:
        if all(abs(place - other) > 3 for other in tried):
            tried.append(place)
            rival = compton_edges.with_edge(fit, place).improved()
            cliff = np.min(rival.edge_factor / fit.edge_factor) < 0.25
            if penalised_cost(rival) + (0 if cliff else _EDGE_COST) < penalised_cost(fit):
                fit = rival
    return fit


def seeded(fit: Fit, shape_error: float) -> Fit:
    """With the obvious lines, before they can lift the background."""
    fit = with_new_lines(misfit.reweighted(fit, 0, 0.02), 25, refit=False)
    return misfit.reweighted(misfit.reweighted(fit, 0.05, 0.02).improved(4), shape_error, 0.01)


def search(fit: Fit, shape_error: float, num_rounds: int = 14, widths_known: bool = True) -> Fit:
    """Alternate between choosing the lines and learning the background's roughness and noise."""
    widths_tried: list[float] = []
    edges_tried: list[float] = []
    for _ in range(num_rounds):
        fit = before = without_weak_lines(fit.improved())
        if widths_known:
            fit = with_shoulders_explained(fit, edges_tried)
            fit = with_odd_widths_explained(fit, widths_tried)
        for _ in range(2):
            fit = misfit.resmoothed(fit).improved(2)
        fit = misfit.reweighted(fit, shape_error, misfit.channel_error(fit)).improved(2)
        fit = with_new_lines(fit)
        change = np.log([*(fit.roughness / before.roughness), *(fit.weight / before.weight)])
        if len(fit.kinds) == len(before.kinds) and abs(change).max() < 0.4:
            break
    fit = without_weak_lines(fit.improved())
    return with_shoulders_explained(fit, []) if widths_known else fit
