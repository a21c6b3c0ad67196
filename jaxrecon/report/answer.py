"""A source result's answer, in plain sentences."""

import json

import xarray as xr

from jaxrecon.report import hypotheses
from jaxrecon.report.regions import is_mapped, regions_of
from jaxrecon.report.wording import in_words, latitude, longitude

_DEGREES = ("lat", latitude), ("lon", longitude)
_VERDICTS = {
    "counts": "The most probable number of sources is {name}, at {probability}.",
    "sites": "Of the candidate sites and their alternatives, “{name}” is the most probable, at "
    "{probability}.",
}


def answer_in_words(result: xr.DataTree) -> list[str]:
    known = hypotheses.parameter_figures(result["summary"].to_dataset())
    sentences = [_verdict(result, group) for group in _VERDICTS if group in result]
    if "log10_amount_2" in known:
        for number in (own for own in "123" if f"log10_amount_{own}" in known):
            place = _median_place(known, f"_{number}")
            release = _release(result, known, f"_{number}")
            sentences.append(f"Source {number}{place and f' is near {place}. It'} {release}")
        return sentences
    return [*sentences, *_place(result, known), f"The release {_release(result, known)}"]


def _verdict(result: xr.DataTree, group: str) -> str:
    figures = hypotheses.hypothesis_figures(result, group)
    if len(figures) == 1 and group == "counts":
        return f"The number of sources was given as {next(iter(figures))}."
    name = max(figures, key=lambda name: figures[name]["probability"])
    probability = hypotheses.percentage(figures[name]["probability"], len(figures) - 1)
    return _VERDICTS[group].format(name=name, probability=probability)


def _place(result: xr.DataTree, known: dict) -> list[str]:
    if not is_mapped(result):
        parts = [
            _estimate(list(map(words, known[name]["quantiles"])))
            for name, words in _DEGREES
            if name in known
        ]
        return [f"The source is at {', '.join(parts)}."] * bool(parts)
    regions = regions_of(result)
    (lon, lat), area = regions.peak, regions.area[regions.rank <= 1].sum()
    return [
        f"{'Without the list of sites, the' if 'sites' in result else 'The'} likeliest place is "
        f"{latitude(lat)}, {longitude(lon)}. With a probability of 90 %, the source lies in a "
        f"region of {float(f'{area:.2g}'):,.10g} km², which is "
        f"{float(f'{100 * area / regions.area.sum():.2g}'):.10g} % of the area searched."
    ]


def _median_place(known: dict, suffix: str) -> str:
    return ", ".join(
        words(known[name + suffix]["quantiles"][1])
        for name, words in _DEGREES
        if name + suffix in known
    )


def _estimate(quantiles: list[str], unit: str = "") -> str:
    low, median, high = quantiles
    if low == high:
        return median + unit
    return f"about {median}{unit} (95 % interval: {low} to {high})"


def _release(result: xr.DataTree, known: dict, suffix: str = "") -> str:
    def estimate(name: str, unit: str) -> str:
        return _estimate(in_words(result, name, known[name + suffix]["quantiles"]), f" {unit}")

    instant = json.loads(result.attrs["settings"])["source"]["release"] == "instant"
    verbs = {"start_h": "happened" if instant else "began", "stop_h": "ended"}
    parts = [
        f"{verb} at {estimate(name, 'UTC')}"
        for name, verb in verbs.items()
        if name + suffix in known
    ]
    amount = f"let out {estimate('log10_amount', result.attrs['amount_unit'])}"
    total = " in all" * any(name.startswith("log10_ratio") for name in known)
    return f"{', '.join(parts)}{', and ' * bool(parts)}{amount}{total}."
