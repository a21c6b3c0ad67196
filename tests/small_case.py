"""A small case with smooth fields, and its answer by NumPy and SciPy alone."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special, stats
from scipy.interpolate import RegularGridInterpolator

from jaxrecon import Case, Likelihood, Source

ORIGIN = pd.Timestamp("2020-03-01")
HOURS = 12


def at(hour):
    return ORIGIN + pd.Timedelta(hours=hour)


def small_fields(west=10.0):
    """Six samples' plumes, which drift east over 8 x 6 degrees in 12 steps of an hour."""
    lon, lat, hour = np.arange(9.0), 40 + np.arange(7.0), np.arange(HOURS) + 0.5
    sample, step, y, x = np.meshgrid(np.arange(6), hour, lat, lon, indexing="ij")
    square = (x - 1 - 0.3 * step - 0.5 * sample) ** 2 + (y - 41 - 0.8 * sample) ** 2
    values = 1e-15 * np.exp(-square / 5 - (step - 3 - sample) ** 2 / 40)
    coords = {
        "sample": list("ABCDEF"),
        "time": [at(h) for h in hour],
        "lat": lat,
        "lon": west + lon,
    }
    return xr.DataArray(values.astype("f4"), coords, name="srs", attrs={"units": "m-3"})


def small_samples():
    return pd.DataFrame(
        {
            "id": list("ABCDEF"),
            "station": list("PQRSTU"),
            "lon": 20.0,
            "lat": 41 + np.arange(6.0),
            "start": [at(12 + n) for n in range(6)],
            "stop": [at(24 + n) for n in range(6)],
            "detected": [True, True, True, False, False, False],
            "value": [0.9, 1.3, 0.8, np.nan, np.nan, np.nan],
            "uncertainty": [0.2, 0.3, 0.2, np.nan, np.nan, np.nan],
            "threshold": 0.3,
            "background_mean": 0.05,
            "background_sigma": 0.8,
            "unit": "mBq/m3",
        }
    )


def small_case(samples=None, fields=None, model_error=0.2, p_h1=1.0, **source):
    strength = (
        {"rate": (1e6, 1e10)} if source.get("release") == "constant" else {"amount": (1e11, 1e14)}
    )
    return Case(
        small_samples() if samples is None else samples,
        small_fields() if fields is None else fields,
        Source(**strength | source),
        Likelihood(model_error, p_h1),
    )


def write_small_case(folder, source="", srs='"srs.nc"', keys=""):
    small_samples().to_csv(folder / "samples.csv", index=False)
    small_fields().to_netcdf(folder / "srs.nc", engine="h5netcdf")
    (folder / "case.toml").write_text(
        f'samples = "samples.csv"\nsrs = {srs}\n{keys}\n[likelihood]\nmodel_error = 0.2\n'
        f"[source]\namount = [1e11, 1e14]\n{source}"
    )
    return folder / "case.toml"


def write_small_cases(folder, count):
    """0.toml, 1.toml and so on, with ever higher values. They share their fields."""
    folder.mkdir(exist_ok=True)
    first, samples = write_small_case(folder), small_samples()
    for number in range(count):
        own = samples.assign(value=(1 + number) * samples["value"])
        own.to_csv(folder / f"{number}.csv", index=False)
        text = first.read_text().replace("samples.csv", f"{number}.csv")
        (folder / f"{number}.toml").write_text(text)
    first.unlink()
    return [folder / f"{number}.toml" for number in range(count)]


def published_log_likelihood(table, concentration, model_error=0.2, p_h1=1.0):
    """Eq. 19 is a Student-t with 2 degrees of freedom, and Eq. 23 a log-normal CDF."""
    seen, unseen = table[table.detected], table[~table.detected]
    scale = np.hypot(seen.uncertainty, model_error * seen.value).values / np.sqrt(np.pi)
    detections = stats.t.logpdf(seen.value.values, 2, concentration[..., table.detected], scale)

    def below(source):
        sigma = unseen.background_sigma.values
        median = (unseen.background_mean.values + source) * np.exp(-(sigma**2) / 2)
        return stats.lognorm.cdf(unseen.threshold.values, sigma, scale=median)

    either = p_h1 * below(concentration[..., ~table.detected]) + (1 - p_h1) * below(0)
    return detections.sum(-1) + np.log(either + 1e-300).sum(-1)


def uniform_draws(dim, count=2**20):
    return stats.qmc.Sobol(dim, seed=0).random(count).T


def prior_draws(u, release="instant"):
    """Sources from the prior of `small_case`, and the amount that each lets out in each step."""
    sines = np.sin(np.radians([40, 46]))
    lat = np.degrees(np.arcsin(sines[0] + u[1] * np.diff(sines)))
    draws = {"lon": 10 + 8 * u[0], "lat": lat, "start_h": HOURS * u[2]}
    start = draws["start_h"]
    if release == "instant":
        draws["log10_amount"] = 11 + 3 * u[3]
        in_step = start.astype(int)[:, None] == np.arange(HOURS)
        return draws, 10 ** draws["log10_amount"][:, None] * in_step
    stop = start + u[4] * (HOURS - start)
    draws |= {"stop_h": stop, "duration_h": stop - start, "log10_rate": 6 + 4 * u[3]}
    amounts = 10 ** draws["log10_rate"][:, None] * 3600 * overlaps(start, stop)
    return draws | {"log10_amount": np.log10(amounts.sum(1))}, amounts


def overlaps(start, stop):
    """Hours in each step."""
    steps = np.arange(HOURS)
    return (np.minimum(stop[:, None], steps + 1) - np.maximum(start[:, None], steps)).clip(min=0)


def concentrations(draws, amounts, fields=None):
    """Eq. 29 in mBq/m3, summed step by step."""
    fields = (small_fields() if fields is None else fields).astype(float)
    total = np.zeros((len(amounts), fields.sizes["sample"]))
    lat, lon = (np.broadcast_to(draws[name], len(amounts)) for name in ("lat", "lon"))
    for step in range(HOURS):
        values = fields[:, step].transpose("lat", "lon", "sample").values
        bilinear = RegularGridInterpolator((fields.lat.values, fields.lon.values), values)
        rows = amounts[:, step] > 0
        total[rows] += 1e3 * amounts[rows, step, None] * bilinear((lat[rows], lon[rows]))
    return total


def weighed(draws, log_likelihood, log_prior_ratio=0):
    """The answer that draws from the prior give."""
    log_prior = special.log_softmax(log_prior_ratio + np.zeros(len(log_likelihood)))
    log_evidence = special.logsumexp(log_likelihood + log_prior)
    weight = np.exp(log_likelihood + log_prior - log_evidence)
    moments = {
        name: (weight @ x, np.sqrt(weight @ (x - weight @ x) ** 2)) for name, x in draws.items()
    }
    return {
        "log_evidence": log_evidence,
        "weight": weight,
        "parameters": {name: {"mean": mean, "sd": sd} for name, (mean, sd) in moments.items()},
    }


def plain_map(lat, lon, weight):
    return np.histogram2d(lat, lon, (np.arange(39.5, 47), np.arange(9.5, 19)), weights=weight)[0]


def plain_answer(release="instant", log_prior_ratio=lambda draws: 0, fields=None, **likelihood):
    """Quasi-Monte Carlo over the prior of `small_case`."""
    draws, amounts = prior_draws(uniform_draws(5), release)
    concentration = concentrations(draws, amounts, fields)
    log_likelihood = published_log_likelihood(small_samples(), concentration, **likelihood)
    answer = weighed(draws, log_likelihood, log_prior_ratio(draws))
    return answer | {
        "information_gain": answer["weight"] @ log_likelihood - answer["log_evidence"],
        "map": plain_map(draws["lat"], draws["lon"], answer["weight"]),
    }


def disagreements(summary, answer, log_evidence=0.05, mean=0.1, sd=0.1):
    """What lies outside the tolerances; those of the parameters are in posterior sds."""
    misses = {"log_evidence": (summary["log_evidence"] - answer["log_evidence"], log_evidence)}
    for name, exact in answer["parameters"].items():
        found = summary["parameters"][name]
        misses[f"mean {name}"] = ((found["mean"] - exact["mean"]) / exact["sd"], mean)
        misses[f"sd {name}"] = (found["sd"] / exact["sd"] - 1, sd)
    return {name: miss for name, (miss, tolerance) in misses.items() if not abs(miss) <= tolerance}
