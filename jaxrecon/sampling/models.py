"""A NumPyro model, or priors over a pytree, as a density of one unconstrained vector."""

import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import jax.random as jr
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, PRNGKeyArray, Scalar

from jaxrecon.sampling.path import Path


class Model(eqx.Module):
    """`Model(model, *args, **kwargs)` of NumPyro's. Calling it gives a position's log likelihood.

    The latent sites make the prior, so they must be continuous and proper. Observed sites and
    factors make the likelihood.
    """

    function: Callable[..., Any]
    args: tuple
    kwargs: dict[str, Any]
    unravel: Callable[[Array], dict[str, Array]] = eqx.field(static=True)

    def __init__(self, model: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        self.function, self.args, self.kwargs = model, args, kwargs
        shapes = jax.eval_shape(lambda: _prior_draw(jr.key(0), model, args, kwargs))
        if not shapes:
            raise ValueError("The model has no latent site. Give it one, with numpyro.sample.")
        zeros = jax.tree.map(lambda one: jnp.zeros(one.shape), shapes)
        self.unravel = ravel_pytree(zeros)[1]

    @staticmethod
    def of_tree(
        priors: Any,
        log_likelihood: Callable[[Any], Array] | None = None,
        *,
        log_density: Callable[[Any], Array] | None = None,
    ) -> "Model":
        """`priors` is a pytree of NumPyro distributions, and the function takes one of values.

        With an unnormalised `log_density` in place of the likelihood, the priors only say where to
        look, and the evidence is its integral over their support.
        """
        if (log_likelihood is None) == (log_density is None):
            raise ValueError("Give either log_likelihood or log_density.")
        return Model(_tree_model, priors, log_likelihood or log_density, log_density is not None)

    def path(self) -> Path:
        """The path from the prior to this model's posterior."""
        return Path(_LatentPrior(self), self)

    def __call__(self, position: Float[Array, " dim"]) -> Scalar:
        return self.log_terms(position)[1]

    def log_density(self, position: Float[Array, " dim"]) -> Scalar:
        """Of the posterior, unnormalised."""
        log_prior, log_likelihood = self.log_terms(position)
        return jnp.where(log_prior > -jnp.inf, log_prior + log_likelihood, -jnp.inf)

    def sites(self, position: Float[Array, " dim"]) -> dict[str, Array]:
        """The latent and deterministic sites' values, by name."""
        from numpyro.infer.util import constrain_fn

        return constrain_fn(self.function, self.args, self.kwargs, self.unravel(position), True)

    def parameters(self, position: Float[Array, " dim"]) -> Any:
        """The sites' values, in the form of the priors if those are a pytree."""
        sites = self.sites(position)
        if self.function is not _tree_model:
            return sites
        named, structure = _named(self.args[0])
        return structure.unflatten([sites[name] for name in named])

    def log_terms(self, position: Float[Array, " dim"]) -> tuple[Scalar, Scalar]:
        """The log prior, with its Jacobian, and the log likelihood."""
        from numpyro.distributions import biject_to
        from numpyro.infer.util import compute_log_probs

        free, values = self.unravel(position), self.sites(position)
        terms, trace = compute_log_probs(
            self.function, self.args, self.kwargs, {name: values[name] for name in free}
        )
        log_prior = log_likelihood = jnp.zeros(())
        for name, term in terms.items():
            if name not in free:
                log_likelihood += term
                continue
            site, value = trace[name], values[name]
            prior, transform = _unmasked(site["fn"]), biject_to(site["fn"].support)
            if prior is not site["fn"] or site["scale"] is not None:
                # A mask or a scale changes a site's density, but not how it is drawn.
                term, log_likelihood = (own := prior.log_prob(value).sum()), log_likelihood + term
                log_likelihood -= own
            term += transform.log_abs_det_jacobian(free[name], value).sum()
            # Far enough out, a value rounds onto the edge of its support.
            inside = jnp.isfinite(transform.inv(value)).all() & jnp.isfinite(term)
            log_prior += jnp.where(inside, term, -jnp.inf)
        return log_prior, log_likelihood


class _LatentPrior(eqx.Module):
    model: Model

    def sample(self, key: PRNGKeyArray, num_draws: int) -> Float[Array, "draw dim"]:
        def draw(key: PRNGKeyArray) -> Array:
            own = self.model
            return ravel_pytree(_prior_draw(key, own.function, own.args, own.kwargs))[0]

        # A vague prior's draws can round onto an edge. They weigh nothing, but must be finite.
        draws = jax.vmap(draw)(jr.split(key, num_draws)).astype(float)
        beyond = 2 * math.log(jnp.finfo(draws.dtype).max)
        return jnp.nan_to_num(draws, posinf=beyond, neginf=-beyond)

    def log_density(self, position: Float[Array, " dim"]) -> Scalar:
        return self.model.log_terms(position)[0]


def _prior_draw(
    key: PRNGKeyArray, model: Callable[..., Any], args: tuple, kwargs: dict[str, Any]
) -> dict[str, Array]:
    from numpyro import handlers
    from numpyro.distributions import biject_to

    try:
        trace = handlers.trace(handlers.seed(model, key)).get_trace(*args, **kwargs)
    except NotImplementedError as error:
        raise ValueError(
            "A latent site cannot be drawn from, so there is no evidence. Give it a proper prior."
        ) from error
    free = {}
    for name, site in trace.items():
        if site["type"] == "plate" and site["args"][1] not in (None, site["args"][0]):
            raise ValueError(f"The plate {name} is subsampled. Use all of the data.")
        if site["type"] == "sample" and not site["is_observed"]:
            if site["fn"].support.is_discrete:
                raise ValueError(f"The site {name} is discrete. Sum it out, as a mixture does.")
            free[name] = biject_to(site["fn"].support).inv(site["value"])
    return free


def _unmasked(distribution: Any) -> Any:
    from numpyro.distributions import MaskedDistribution

    while isinstance(distribution, MaskedDistribution):
        distribution = distribution.base_dist
    return distribution


def _named(priors: Any) -> tuple[dict[str, Any], Any]:
    from numpyro.distributions import Distribution

    leaves, structure = jax.tree.flatten_with_path(priors, lambda x: isinstance(x, Distribution))
    if not all(isinstance(leaf, Distribution) for _, leaf in leaves):
        raise ValueError("Every leaf of the priors must be a NumPyro distribution.")
    names = [jax.tree_util.keystr(path, simple=True, separator=".") or "x" for path, _ in leaves]
    return dict(zip(names, (leaf for _, leaf in leaves), strict=True)), structure


def _tree_model(priors: Any, function: Callable[[Any], Array], includes_priors: bool) -> None:
    import numpyro

    named, structure = _named(priors)
    values = [numpyro.sample(name, prior) for name, prior in named.items()]
    term = function(structure.unflatten(values))
    for prior, value in zip(named.values(), values, strict=True) if includes_priors else ():
        term -= prior.log_prob(value).sum()
    numpyro.factor("_log_likelihood", term)
