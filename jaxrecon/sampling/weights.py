"""What importance weights say: evidence, information and summaries.

These functions take JAX or NumPy arrays and answer in kind, so that runs of any length can be
summed up in float64 without compiling.
"""

from typing import Any, NamedTuple

type AnyArray = Any  # A JAX or a NumPy array.


class Evidence(NamedTuple):
    log_evidence: AnyArray
    error: AnyArray  # Standard error of log_evidence.
    ess: AnyArray  # Kish's effective number of particles.


def _shifted(log_weight: AnyArray) -> tuple[AnyArray, AnyArray]:
    xp = log_weight.__array_namespace__()
    largest = log_weight.max()
    shift = xp.where(xp.isfinite(largest), largest, 0)
    return xp.exp(log_weight - shift), shift


def normalise(log_weight: AnyArray) -> AnyArray:
    """Weights that sum to one."""
    weight, _ = _shifted(log_weight)
    return weight / weight.sum()


def effective_size(log_weight: AnyArray) -> AnyArray:
    """Kish's effective number of particles; zero if all are dead."""
    weight, _ = _shifted(log_weight)
    return weight.sum() ** 2 / (weight**2).sum().clip(min=1)


def evidence(log_weight: AnyArray) -> Evidence:
    """The mean weight of independent particles (Yee, Eq. 32), dead ones included."""
    xp = log_weight.__array_namespace__()
    weight, shift = _shifted(log_weight)
    ess = effective_size(log_weight)
    error = xp.sqrt((1 / ess - 1 / weight.size).clip(min=0))
    return Evidence(xp.log(weight.mean()) + shift, error, ess)


def information_gain(log_weight: AnyArray, log_likelihood: AnyArray) -> AnyArray:
    """The divergence of posterior from prior in nats: E[ln L] - ln Z (Yee, Eq. 8)."""
    xp = log_weight.__array_namespace__()
    weight = normalise(log_weight)
    excess = xp.where(weight > 0, log_likelihood - evidence(log_weight).log_evidence, 0)
    return (weight * excess).sum()


def mean_and_sd(values: AnyArray, weight: AnyArray) -> tuple[AnyArray, AnyArray]:
    """Moments of one parameter under normalised weights (Yee, Eqs 26 and 27)."""
    mean = (weight * values).sum()
    return mean, (weight * (values - mean) ** 2).sum() ** 0.5


def quantiles(values: AnyArray, weight: AnyArray, levels: AnyArray) -> AnyArray:
    """Quantiles of one parameter."""
    order = values.__array_namespace__().argsort(values, stable=False)
    return values[order[_invert_cumulative(weight[order], levels)]]


def resample(weight: AnyArray, num_draws: int, offset: AnyArray) -> AnyArray:
    """Indices of equal-weight draws by systematic resampling; `offset` is uniform on [0, 1)."""
    xp = weight.__array_namespace__()
    return _invert_cumulative(weight, (xp.arange(num_draws) + offset) / num_draws)


def _invert_cumulative(weight: AnyArray, levels: AnyArray) -> AnyArray:
    xp = weight.__array_namespace__()
    cumulative = xp.cumsum(weight)
    # Short of 1, or rounding could run off the end and pick a dead particle.
    goal = levels.clip(max=1 - 1e-6) * cumulative[-1]
    return xp.searchsorted(cumulative, goal, side="right").clip(max=weight.size - 1)
