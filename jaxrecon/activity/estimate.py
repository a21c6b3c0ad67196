"""From lines' net areas to one result, with its decision threshold and detection limit."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

_MISSED = 0.05  # The chance of a non-detection at the detection limit.
_VARIANCE_PER_COUNT = 1.155  # Of a Gaussian line, weighted as a faint one is.


class NetAreas(NamedTuple):
    """Unbiased, so that they may be negative. Each is over lines."""

    area: np.ndarray
    variance: np.ndarray
    null_variance: np.ndarray  # If the nuclide were absent.
    null_cumulant: np.ndarray  # The third, which matters where counts are few.

    def less(self, blank: "NetAreas", ratio: float) -> "NetAreas":
        """`ratio` is the sample's live time over the blank's."""
        added = ratio**2 * blank.variance
        in_sample = _VARIANCE_PER_COUNT * ratio * np.maximum(blank.area, 0)
        return NetAreas(
            self.area - ratio * blank.area,
            self.variance + added,
            self.null_variance + added + in_sample,
            self.null_cumulant - ratio**3 * blank.null_cumulant,
        )

    def in_doubt(self, sd: np.ndarray) -> "NetAreas":
        return self._replace(
            variance=self.variance + sd**2, null_variance=self.null_variance + sd**2
        )

    def less_known(self, area: np.ndarray, sd: np.ndarray) -> "NetAreas":
        """Counts that are predicted, with an error that all lines share."""
        # Scaled so that the weighted mean of the lines has that error, whatever their number.
        weight = area**2 / self.variance
        doubt = sd**2 * weight.sum() / weight
        return self._replace(
            area=self.area - area,
            variance=self.variance + doubt,
            null_variance=self.null_variance + _VARIANCE_PER_COUNT * area + doubt,
        )


class Estimate(NamedTuple):
    value: float
    sd: float
    threshold: float
    detection_limit: float
    detected: bool
    used: np.ndarray  # Which lines.
    disagreement: float  # The factor by which their scatter has widened the sd.


def estimate(
    areas: NetAreas,
    response: np.ndarray,
    own_error: np.ndarray,
    shared_error: np.ndarray,
    false_alarm: float,
) -> Estimate:
    """The weighted mean of the lines, and its limits after ISO 11929.

    `response` is each line's counts for a unit of the result. Of its relative errors, one is the
    line's own, and the other is shared by all lines and so does not average away.
    """
    value, variance = areas.area / response, areas.variance / response**2
    used = _without_intruders(value, variance)
    null_variance = areas.null_variance / response**2
    # These weights do not depend on the signal, which keeps the rate of false alarms as stated.
    weight = used / null_variance / (used / null_variance).sum()
    null_sd = np.sqrt(weight**2 @ null_variance)
    skewness = np.clip((weight / response) ** 3 @ areas.null_cumulant / null_sd**3, -1, 1)
    quantile = -ndtri(false_alarm)
    threshold = null_sd * (quantile + skewness * (quantile**2 - 1) / 6)  # Cornish-Fisher.
    limit = _detection_limit(
        threshold,
        null_sd**2,
        _VARIANCE_PER_COUNT * weight**2 @ (1 / response),
        weight**2 @ own_error**2 + (weight @ shared_error) ** 2,
    )
    mean = weight @ value
    detected = bool(mean > threshold)
    variance = variance + (own_error * mean) ** 2
    if mean > 2 * limit:
        weight = used / variance / (used / variance).sum()
        mean = weight @ value
    scatter = (used * (value - mean) ** 2 / variance).sum() / max(used.sum() - 1, 1)
    disagreement = float(np.sqrt(scatter)) if detected and scatter > 2.5 else 1.0
    sd = np.hypot(disagreement * np.sqrt(weight**2 @ variance), mean * (weight @ shared_error))
    return Estimate(float(mean), float(sd), float(threshold), limit, detected, used, disagreement)


def _without_intruders(value: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """An unknown peak can only add to a line, so one that is far above the others is left out."""
    used = np.ones(value.size, bool)
    while used.sum() > 1:
        weight = used / variance
        rest = (weight.sum() - weight).clip(min=1e-9 * weight.sum())
        others = (weight @ value - weight * value) / rest
        excess = (value - np.maximum(others, 1.5 * others)) / np.sqrt(variance + 1 / rest) * used
        if excess.max() < 3:
            break
        used[excess.argmax()] = False
    return used


def _detection_limit(threshold: float, constant: float, linear: float, square: float) -> float:
    """The y that is the threshold plus k sds, where the variance is a quadratic in y."""
    k = ndtri(_MISSED) ** 2
    leading, half = 1 - k * square, threshold + k * linear / 2
    if leading <= 0:
        return np.inf
    return float(
        (half + np.sqrt(max(half**2 - leading * (threshold**2 - k * constant), 0))) / leading
    )
