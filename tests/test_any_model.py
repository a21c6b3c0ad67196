"""The samplers on pytrees and NumPyro models, against closed forms."""

from functools import partial

import jax
import jax.numpy as jnp
import jax.random as jr
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
import xarray as xr
from numpyro.infer import MCMC
from scipy import integrate, special, stats

import jaxrecon
from jaxrecon import sampling

COUNTS, VOTES = np.array([3, 5, 4, 7]), np.array([2, 9, 4])


@pytest.fixture(autouse=True)
def numpyro_s_broadcasting():
    with jax.numpy_rank_promotion("allow"):
        yield


def conjugate(counts, votes=VOTES):
    """A positive site, a simplex, and a site whose support depends on another."""
    rate = numpyro.sample("rate", dist.Gamma(2.0, 1.0))
    with numpyro.plate("day", len(counts)):
        numpyro.sample("counts", dist.Poisson(rate), obs=counts)
    with numpyro.handlers.scope(prefix="poll"):
        shares = numpyro.sample("shares", dist.Dirichlet(jnp.ones(3)))
    numpyro.sample("votes", dist.Multinomial(15, shares), obs=votes)
    part = numpyro.sample("part", dist.Uniform(0, rate))
    numpyro.deterministic("ratio", part / rate)


RATE, SHARE = stats.gamma(21, scale=1 / 5), stats.beta(10, 8)
LOG_EVIDENCE = special.gammaln(21) - 21 * np.log(5) - special.gammaln(COUNTS + 1).sum()
LOG_EVIDENCE += stats.dirichlet_multinomial.logpmf(VOTES, np.ones(3), 15)


def misses(rate, shares, ratio):
    """The largest gap between a CDF and the exact one."""
    pairs = (rate, RATE), (shares[..., 1], SHARE), (ratio, stats.uniform())
    return max(stats.kstest(np.ravel(draws), exact.cdf).statistic for draws, exact in pairs)


def test_anneal_takes_a_numpyro_model_with_constrained_sites(tmp_path):
    result = jaxrecon.anneal(sampling.Model(conjugate, COUNTS, votes=VOTES))
    assert result.attrs["log_evidence"] == pytest.approx(LOG_EVIDENCE, abs=0.02)
    jaxrecon.save(result, tmp_path)
    draws = xr.open_datatree(tmp_path / "result.nc")["posterior"]
    assert misses(*(draws[name].values for name in ("rate", "poll.shares", "ratio"))) < 0.035
    mean = jaxrecon.summarise(result)["parameters"]["poll.shares[1]"]["mean"]
    assert mean == pytest.approx(SHARE.mean(), abs=0.005)


@pytest.mark.slow
def test_anneal_integrates_a_density_over_a_pytree():
    def log_density(x):
        return -((x["place"] - 1) ** 2).sum() / 2 + 2 * jnp.log(x["of"][0]) - x["of"][0]

    where = {"place": dist.Normal(jnp.zeros(2), 3), "of": [dist.HalfCauchy(1.0)]}
    result = jaxrecon.anneal(where, log_density=log_density)
    assert result.attrs["log_evidence"] == pytest.approx(np.log(2 * np.pi * 2), abs=0.02)
    assert result["posterior"]["of.0"].mean() == pytest.approx(3, abs=0.1)


def test_masks_scales_and_values_that_round_to_an_edge():
    def model():
        sigma = numpyro.sample("sigma", dist.HalfNormal(1.0))
        with numpyro.handlers.scale(scale=2.0):
            numpyro.sample("twice", dist.Normal())
        free = numpyro.sample("free", dist.Normal().mask(False))
        numpyro.factor("instead", -2 * free**2)
        numpyro.sample("y", dist.Normal(0, sigma), obs=1.0)

    exact = integrate.quad(lambda s: stats.halfnorm.pdf(s) * stats.norm.pdf(1, 0, s), 0, 9)[0]
    exact *= np.sqrt(np.pi / 2) / np.sqrt(4 * np.pi)
    target = sampling.Model(model)
    found = jax.jit(lambda key: sampling.infer(key, target.path(), num_rounds=3))(jr.key(0))
    assert (found.log_evidence, found.num_faults) == (pytest.approx(np.log(exact), abs=0.02), 0)
    assert jax.jit(lambda x: target.log_density(x))(jnp.array([0.0, -200.0, 0.0])) == -np.inf


@pytest.mark.parametrize(
    ("prior", "error"),
    [
        (dist.Bernoulli(0.5), "The site x is discrete"),
        (dist.ImproperUniform(dist.constraints.real, (), ()), "proper prior"),
    ],
)
def test_models_without_an_evidence_are_refused(prior, error):
    with pytest.raises(ValueError, match=error):
        jaxrecon.anneal(partial(numpyro.sample, "x", prior))


def test_dream_keeps_the_form_of_a_pytree():
    def log_density(x):
        return -((x["a"] - 1) ** 2) / 2 - ((x["b"][0] / 3) ** 2).sum() / 2

    def starts(key, count):
        values = jr.normal(key, (count, 5))
        return {"a": values[:, 0], "b": (values[:, 1:].reshape(-1, 2, 2),)}

    kernel = sampling.Dream()
    state = kernel.init(log_density, starts(jr.key(0), 16), starts(jr.key(1), 50))
    run = jax.jit(partial(kernel.sample, log_density=log_density, num_warmup=500, num_draws=2000))
    draws = run(jr.key(2), state)
    assert draws.position["b"][0].shape == (16, 2000, 2, 2)
    assert draws.position["a"].mean() == pytest.approx(1, abs=0.08)
    assert draws.position["b"][0].std() == pytest.approx(3, rel=0.04)
    assert (draws.r_hat["b"][0] < 1.03).all()
    assert (draws.state.position["a"] == draws.position["a"][:, -1]).all()


@pytest.mark.slow
def test_dream_takes_a_numpyro_model():
    model, kernel = sampling.Model(conjugate, COUNTS), sampling.Dream()
    starts = model.path().prior.sample(jr.key(0), 64)
    state = kernel.init(model.log_density, starts[:16], starts)
    draws = kernel.sample(jr.key(1), state, model.log_density, num_warmup=500, num_draws=2000)
    sites = jax.vmap(jax.vmap(model.parameters))(draws.position)
    assert misses(sites["rate"], sites["poll/shares"], sites["ratio"]) < 0.03


@pytest.mark.parametrize(
    ("chain_method", "key"), [("sequential", jr.PRNGKey), ("vectorized", jr.key)]
)
def test_dream_is_a_kernel_of_numpyro_s_mcmc(chain_method, key):
    sizes = {"num_warmup": 1000, "num_samples": 20_000, "num_chains": 2, "progress_bar": False}
    mcmc = MCMC(sampling.DreamKernel(conjugate), **sizes, chain_method=chain_method)
    mcmc.run(key(0), COUNTS, extra_fields=["mean_accept_prob"])
    draws = mcmc.get_samples(group_by_chain=True)
    assert misses(draws["rate"], draws["poll/shares"], draws["ratio"]) < 0.03
    assert misses(1.03 * draws["rate"], draws["poll/shares"], draws["ratio"]) > 0.03
    assert abs(np.corrcoef(draws["rate"])[0, 1]) < 0.06
    assert 0.2 < mcmc.get_extra_fields()["mean_accept_prob"][-1] < 0.9


def test_the_kernel_takes_a_potential_without_a_gradient():
    kernel = sampling.DreamKernel(potential_fn=lambda x: jnp.floor(abs(x["x"])) * jnp.log(2.0))
    mcmc = MCMC(kernel, num_warmup=500, num_samples=20_000, progress_bar=False)
    mcmc.run(jr.key(0), init_params={"x": 0.0})
    assert (abs(mcmc.get_samples()["x"]) < 1).mean() == pytest.approx(0.5, abs=0.03)


def test_a_changed_global_is_never_served_the_old_program():
    observed = np.ones(3000)

    def log_likelihood(x):
        return -((x - observed[None]) ** 2).mean() / 2

    def mean():
        result = jaxrecon.anneal(sampling.StandardNormal(1), log_likelihood, method="published")
        return result["posterior"]["x0"].mean()

    assert mean() == pytest.approx(0.5, abs=0.1)
    observed = np.append(observed[:-1], 3001.0)
    assert mean() == pytest.approx(1, abs=0.1)


@pytest.mark.slow
def test_a_prior_so_vague_that_most_draws_round_to_zero():
    values, a = np.array([1, -1, 0.5, 2]), 0.001

    def model():
        precision = numpyro.sample("precision", dist.Gamma(a, a))
        numpyro.sample("y", dist.Normal(0, precision**-0.5), obs=values)

    exact = a * np.log(a) + np.log(a * (a + 1)) - (a + 2) * np.log(a + values @ values / 2)
    found = jaxrecon.anneal(model).attrs["log_evidence"]
    assert found == pytest.approx(exact - 2 * np.log(2 * np.pi), abs=0.02)
