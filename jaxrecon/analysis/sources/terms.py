"""A case's other data, as terms of the likelihood."""

import math

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial, all_leaves

from jaxrecon.analysis.devices import to_device
from jaxrecon.analysis.settings import in_utc
from jaxrecon.analysis.sources.case import Case
from jaxrecon.analysis.sources.domain import Domain
from jaxrecon.io.axes import HOUR
from jaxrecon.io.errors import InputError, require
from jaxrecon.source.event import ErrorEllipse, NotBefore
from jaxrecon.source.model import SourceModel, Term


def other_terms(case: Case, domain: Domain, latest_start_h: float) -> tuple[Term, ...]:
    # A plain function becomes a pytree without leaves.
    terms = [Partial(term) if all_leaves([term]) else term for term in case.terms]
    event = case.event
    if event is not None and event.lon is not None:
        assert event.lat is not None and event.semi_major_km is not None
        require(
            domain.has_area,
            f"{case.origin}: event has an ellipse, but the source's place is known. Remove one.",
        )
        require(
            bool(domain.holds(np.array(event.lon), np.array(event.lat))),
            f"{case.origin}: the event, at {event.lon:g} E, {event.lat:g} N, is outside "
            f"{domain.extent}. Correct it, or widen source.lon and source.lat.",
        )
        sds = math.sqrt(-2 * math.log1p(-event.confidence))
        axes = event.semi_major_km / sds, (event.semi_minor_km or event.semi_major_km) / sds
        ellipse = (event.lon, event.lat, *axes, event.strike or 0)
        terms.append(ErrorEllipse(*map(to_device, ellipse)))
    if event is not None and event.time is not None:
        hour = float((in_utc(event.time).to_datetime64() - domain.start) / HOUR)
        require(
            hour < latest_start_h or hour <= 0,
            f"{case.origin}: event.time is after the latest start that the prior allows. Correct "
            "it, or widen source.time.",
        )
        terms.append(NotBefore(to_device(hour)))
    return tuple(terms)


def check_terms(model: SourceModel, origin: str) -> None:
    parameters = eqx.filter_eval_shape(model.source, np.zeros(model.dim))[0]
    for term in model.terms:
        try:
            shape = eqx.filter_eval_shape(
                lambda term, own: jnp.asarray(term(own)), term, parameters
            ).shape
        except KeyError as error:
            raise InputError(
                f"{origin}: a term asks for the parameter {error}. Use {', '.join(parameters)}."
            ) from error
        require(shape == (), f"{origin}: a term gives an array of shape {shape}. Return its sum.")
