"""A source model from plain arrays. It can be traced, and so checks shapes but no values."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike

from jaxrecon.source.misplacement import Misplacement
from jaxrecon.source.model import SourceModel
from jaxrecon.source.priors import Latitude, Uniform
from jaxrecon.source.published_errors import PublishedErrors
from jaxrecon.source.releases import ConstantRelease, InstantRelease, Priors
from jaxrecon.source.samples import Samples
from jaxrecon.source.sensitivity import Axis, Grid, Sensitivity
from jaxrecon.source.storage import DenseStorage
from jaxrecon.source.transport_errors import TransportErrors

Ends = Any  # Two numbers.


def build_model(
    fields: ArrayLike,
    samples: Samples,
    *,
    hours: ArrayLike,
    lon: Ends | None = None,
    lat: Ends | None = None,
    log10_amount: Ends | None = None,
    log10_rate: Ends | None = None,
    priors: Priors | None = None,
    model_error: ArrayLike | None = None,
    unit_factor: ArrayLike = 1.0,
    detection_hour: ArrayLike | None = None,
) -> SourceModel:
    """An instant release of `log10_amount`, or a constant one of `log10_rate` a second.

    Parameters
    ----------
    fields
        In m^-3, over (sample, step, lat, lon), or (sample, step) for a known site. The steps divide
        `hours` evenly.
    lon, lat
        The centres of the first and last cells, ascending. The priors span them.
    priors
        Any that replace the usual ones, by name.
    model_error
        For the paper's likelihood. Without it, the errors are the default ones.
    unit_factor
        How many of the samples' units make 1 Bq/m3, or 1 kg/m3.
    detection_hour
        The detections' mean time. With it, the plume may be misplaced, as in `locate`.
    """
    fields, hours, instant = _floats(fields), _floats(hours), log10_rate is None
    if (log10_amount is None) == instant:
        raise ValueError("Give either log10_amount or log10_rate.")
    mapped = lon is not None and lat is not None
    if fields.ndim != 2 + 2 * mapped or len(fields) != samples.value.size or 1 in fields.shape[2:]:
        raise ValueError(
            f"fields has the shape {fields.shape}, for {samples.value.size} samples. Give (sample, "
            "step, lat, lon) with lon and lat, or (sample, step) without."
        )
    release = InstantRelease() if instant else ConstantRelease(hours)
    usual: Priors = {
        "start_h": Uniform(0.0, hours),
        release.strength: Uniform(*_floats(log10_amount if instant else log10_rate)),
    }
    usual |= {} if instant else {"duration_h": Uniform(0.0, hours)}
    usual |= TransportErrors.priors() if model_error is None else {}
    grid = None
    if mapped:
        usual |= {"lon": Uniform(*_floats(lon)), "lat": Latitude(*_floats(lat))}
        grid = Grid(_axis(lon, fields.shape[3] - 1), _axis(lat, fields.shape[2] - 1))
    if unknown := set(priors or {}) - set(usual):
        raise ValueError(f"There is no prior of {sorted(unknown)}. Name any of {sorted(usual)}.")
    return SourceModel(
        usual | (priors or {}),
        release,
        Sensitivity(_storage(fields, not instant), _axis((0, hours), fields.shape[1]), grid),
        samples,
        TransportErrors() if model_error is None else PublishedErrors(_floats(model_error)),
        _floats(unit_factor),
        misplacement=None if detection_hour is None else Misplacement(_floats(detection_hour)),
        centred=False,
    )


def _floats(values: Any) -> Array:
    return jnp.asarray(values, float)


def _axis(ends: Ends, size: int) -> Axis:
    first, last = _floats(ends)
    return Axis(first, (last - first) / size, jnp.asarray(size))


def _storage(fields: Array, summed: bool) -> DenseStorage:
    steps = fields.reshape(*fields.shape[:2], -1).transpose(1, 2, 0)

    def add(before: tuple[Array, Array], step: Array) -> tuple[tuple, tuple]:
        """Knuth's two-sum keeps what the addition rounds away."""
        total = before[0] + step
        added = total - before[0]
        lost = (before[0] - (total - added)) + (step - added)
        return (total, before[1] + lost), before

    parts = (steps,)
    if summed:
        zeros = jnp.zeros_like(steps[:1])
        parts = jax.lax.scan(add, (zeros[0], zeros[0]), jnp.concatenate([steps, zeros]))[1]
    rows = tuple(part.swapaxes(0, 1).reshape(-1, len(fields)) for part in parts)
    return DenseStorage(rows, jnp.asarray(len(parts[0])))
