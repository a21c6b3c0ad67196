"""The release model that a case asks for."""

from jaxrecon.analysis.devices import to_device
from jaxrecon.analysis.sources.case import Case
from jaxrecon.analysis.sources.domain import Domain
from jaxrecon.io.errors import require
from jaxrecon.source.profiles import ProfileRelease, SegmentedRelease
from jaxrecon.source.releases import ConstantRelease, InstantRelease, Release
from jaxrecon.source.sensitivity import LookUp

_USUAL_SEGMENTS = 3
_USUAL_SPANS, _MOST_SPANS = 30, 120  # Of `smoothing_h`, in the prior's period.


def release_model(case: Case, domain: Domain, sensitivity: LookUp) -> Release:
    source = case.source
    if case.release is not None:
        require(
            source.release == "instant",
            f"{case.origin}: it has a release model of its own. Leave source.release out.",
        )
        return case.release
    if source.release == "instant":
        return InstantRelease()
    if source.release == "constant":
        return ConstantRelease(to_device(domain.hours))
    if domain.is_one_site:
        return _profile(case, domain, sensitivity)
    require(
        source.smoothing_h is None,
        f"{case.origin}: source.smoothing_h is for a known site. Give one value of source.lon and "
        "of source.lat, or use source.segments.",
    )
    return SegmentedRelease(to_device(domain.hours), source.segments or _USUAL_SEGMENTS)


def _profile(case: Case, domain: Domain, sensitivity: LookUp) -> ProfileRelease:
    unused = {
        "source.segments": case.source.segments,
        "source.duration_h": case.source.duration_h,
        "event": case.event,
    }
    for key, value in unused.items():
        require(
            value is None,
            f"{case.origin}: {key} does not go with a profile at a known site, which spans all of "
            "source.time. Remove it, and set source.time or source.smoothing_h.",
        )
    smoothing = case.source.smoothing_h or domain.hours / _USUAL_SPANS
    require(
        smoothing * _MOST_SPANS >= domain.hours * (1 - 1e-6),
        f"{case.origin}: source.smoothing_h is {smoothing:g}, under 1/{_MOST_SPANS} of the "
        f"{domain.hours:g} h of source.time. Raise it, or narrow source.time.",
    )
    smoothing = max(smoothing, domain.steps.step)
    edges = domain.edges(every=max(1, int(smoothing / 4 / domain.steps.step)))
    lon, lat = map(to_device, domain.site)
    num_knots = max(round(domain.hours / smoothing), 1) + 1
    return ProfileRelease.at_site(sensitivity, (lon, lat), to_device(edges), num_knots)
