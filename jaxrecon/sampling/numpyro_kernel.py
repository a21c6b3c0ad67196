"""MT-DREAM(ZS) as a kernel of `numpyro.infer.MCMC`."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jax.random as jr
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, PRNGKeyArray
from numpyro.infer import init_to_uniform
from numpyro.infer.mcmc import MCMCKernel
from numpyro.infer.util import initialize_model
from numpyro.util import identity, is_prng_key

from jaxrecon.sampling.dream import Dream, DreamState

_ARCHIVE_PER_DIM = 10


class KernelState(NamedTuple):
    """The first three can be `extra_fields`."""

    z: Any
    potential_energy: Array
    mean_accept_prob: Array  # Since the warm-up ended.
    walkers: DreamState
    rng_key: PRNGKeyArray


class DreamKernel(MCMCKernel):
    """MT-DREAM(ZS) for a NumPyro model, or for a `potential_fn` of a pytree. It needs no gradient.

    Each chain of the MCMC is the first of `num_walkers`, which share an archive of their own. So
    chains are independent, and their R-hat is a fair test. `kernel` holds the settings.
    """

    def __init__(
        self,
        model: Callable[..., Any] | None = None,
        potential_fn: Callable[[Any], Array] | None = None,
        *,
        kernel: Dream | None = None,
        num_walkers: int = 8,
        init_strategy: Callable[..., Any] = init_to_uniform,
    ) -> None:
        if (model is None) == (potential_fn is None):
            raise ValueError("Give either model or potential_fn.")
        self.model, self._init_strategy = model, init_strategy
        self._kernel, self._num_walkers, self._num_warmup = kernel or Dream(), num_walkers, 0
        self._potential: Callable[..., Any] = lambda *_, **__: potential_fn
        self._postprocess: Callable[..., Any] = lambda *_, **__: identity

    @property
    def sample_field(self) -> str:  # pyright: ignore[reportIncompatibleMethodOverride]
        return "z"

    def postprocess_fn(self, model_args: tuple, model_kwargs: dict) -> Any:
        return self._postprocess(*model_args, **model_kwargs)

    def init(
        self,
        rng_key: Any,
        num_warmup: int,
        init_params: Any,
        model_args: tuple,
        model_kwargs: dict,
    ) -> KernelState:
        if self.model is not None:
            found, self._potential, self._postprocess, _ = initialize_model(
                rng_key,
                self.model,
                init_strategy=self._init_strategy,
                dynamic_args=True,
                model_args=model_args,
                model_kwargs=model_kwargs,
                validate_grad=False,
            )
            init_params = found.z if init_params is None else init_params
        if init_params is None:
            raise ValueError("With potential_fn, give init_params to MCMC.run.")
        self._num_warmup = num_warmup
        start = partial(self._start, self._log_density(model_args, model_kwargs))
        return (start if is_prng_key(rng_key) else jax.vmap(start))(rng_key, init_params)

    def sample(self, state: KernelState, model_args: tuple, model_kwargs: dict) -> KernelState:
        step = partial(self._step, self._log_density(model_args, model_kwargs))
        return (jax.vmap(step) if state.rng_key.ndim else step)(state)

    def _log_density(self, args: tuple, kwargs: dict) -> Callable[[Any], Array]:
        potential = self._potential(*args, **kwargs)
        return lambda z: jnp.nan_to_num(-potential(z), nan=-jnp.inf, neginf=-jnp.inf)

    def _start(self, log_density: Callable[[Any], Array], key: Any, z: Any) -> KernelState:
        """The walkers begin together, and the archive is spread about them."""
        typed = jnp.issubdtype(key.dtype, jax.dtypes.prng_key)
        archive_key, key = jr.split(jr.fold_in(key if typed else jr.wrap_key_data(key), 1))
        centre, unravel = ravel_pytree(jax.tree.map(partial(jnp.asarray, dtype=float), z))
        size = _ARCHIVE_PER_DIM * max(centre.size, 2)
        archive = centre[None] + jr.uniform(archive_key, (size, centre.size), minval=-2, maxval=2)
        starts = jnp.tile(centre, (self._num_walkers, 1))
        # What is left of the archive after the warm-up is from its second half.
        capacity = self._num_walkers * self._num_warmup // (2 * self._kernel.thinning)
        starts, archive = map(jax.vmap(unravel), (starts, archive))
        walkers = self._kernel.init(log_density, starts, archive, capacity)
        return _seen(walkers, jnp.zeros(()), key)

    def _step(self, log_density: Callable[[Any], Array], state: KernelState) -> KernelState:
        key, step_key = jr.split(state.rng_key)
        done = state.walkers.iteration - self._num_warmup
        walkers, info = self._kernel.step(step_key, state.walkers, log_density, done < 0)
        change = (info.accepted.mean() - state.mean_accept_prob) / (jnp.maximum(done, 0) + 1)
        return _seen(walkers, state.mean_accept_prob + change, key)


def _seen(walkers: DreamState, acceptance: Array, key: PRNGKeyArray) -> KernelState:
    first = jax.tree.map(lambda leaf: leaf[0], walkers.position)
    return KernelState(first, -walkers.chains.log_density[0], acceptance, walkers, key)
