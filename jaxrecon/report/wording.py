"""A source's parameters in words and units."""

import re

import numpy as np
import pandas as pd
import xarray as xr

_NAMES = {
    "lon": "Longitude{of} (°E)",
    "lat": "Latitude{of} (°N)",
    "start_h": "Start{of} (UTC)",
    "stop_h": "Stop{of} (UTC)",
    "duration_h": "Duration{of} (h)",
    "log10_rate": "Rate{of} ({unit}/s)",
    "log10_amount": "Amount{of} ({unit})",
    "log10_ratio": "Ratio{of} at release",
    "error_scale": "Transport error (ln units)",
    "model_bias": "Transport bias (factor)",
}
_PARTS = re.compile(rf"({'|'.join(_NAMES)})(?:_(?!\d$)(.+?))??(?:_(\d))?")


def label(result: xr.DataTree, name: str) -> str:
    if (parts := _PARTS.fullmatch(name)) is None:
        return name
    quantity, nuclide, source = parts.groups()
    of = f" of {nuclide.replace('_to_', ' to ')}" if nuclide else ""
    words = _NAMES[quantity].format(of=of, unit=result.attrs.get("amount_unit"))
    return f"Source {source}: {words[0].lower()}{words[1:]}" if source else words


def utc(result: xr.DataTree, hours: np.ndarray) -> pd.DatetimeIndex:
    origin = pd.Timestamp(result.attrs["time_origin"]).tz_localize(None)
    return pd.DatetimeIndex(origin + pd.to_timedelta(np.ravel(hours).astype(float), "h"))


def in_words(result: xr.DataTree, name: str, values: list[float]) -> list[str]:
    if name.startswith(("start_h", "stop_h")):
        return list(utc(result, np.array(values)).round("min").strftime("%Y-%m-%d %H:%M"))
    if name.startswith("log10_"):
        return [f"{10**value:.3g}" for value in values]
    spread = max(values) - min(values)
    decimals = int(np.clip(1 - np.floor(np.log10(spread)), 2, 6)) if spread else 2
    return [f"{value:.{decimals}f}" for value in values]


def longitude(degrees: float, decimals: int = 2) -> str:
    east = round((degrees + 180) % 360 - 180, decimals)
    return f"{abs(east):g}°{'' if abs(east) in (0, 180) else 'E' if east > 0 else 'W'}"


def latitude(degrees: float, decimals: int = 2) -> str:
    north = round(degrees, decimals)
    return f"{abs(north):g}°{'' if north == 0 else 'N' if north > 0 else 'S'}"


def setting_in_words(value: object) -> str:
    if isinstance(value, dict):
        pairs = (f"{key}: {setting_in_words(own)}" for key, own in value.items() if own is not None)
        return f"({', '.join(pairs) or 'none'})"
    if isinstance(value, list):
        return f"[{', '.join(map(setting_in_words, value))}]"
    return f"{value:.10g}" if isinstance(value, float) else str(value)
