"""Units of concentration, sensitivity and speed."""

import re
import unicodedata
from typing import NamedTuple

_PREFIXES = {"T": 12, "G": 9, "M": 6, "k": 3, "": 0, "m": -3, "u": -6, "n": -9, "p": -12, "f": -15}
_PER_CUBIC_METRE = r"(?:/m3|m-3|/scm)"
_SPEEDS = {
    r"(m|met(re|er)s?)((/|_?per_?)s(ec(ond)?)?|s(ec(ond)?)?-1)": 1.0,
    r"km(/hr?|hr?-1)": 1 / 3.6,
    r"knots?|kts?|kn": 1852 / 3600,
}


class Unit(NamedTuple):
    name: str
    amount: str  # "Bq" or "kg"
    factor: float  # How many of this unit make 1 Bq/m3 or 1 kg/m3.


def concentration_unit(text: str) -> Unit | None:
    """Read a unit such as mBq/m3, µBq m⁻³ or ng/m^3; None if it is none of those."""
    match = re.fullmatch(f"(.?)(bq|g){_PER_CUBIC_METRE}", _plain(text), re.IGNORECASE)
    if match is None:
        return None
    prefix, base = match.groups()
    # In text that is all capitals, M could be milli or mega.
    if prefix not in _PREFIXES or (prefix == "M" and base != "Bq"):
        prefix = prefix.lower()
        if prefix == "m" or prefix not in _PREFIXES:
            return None
    if base.lower() == "bq":
        return Unit(f"{prefix}Bq/m3", "Bq", 10.0 ** -_PREFIXES[prefix])
    return Unit(f"{prefix}g/m3", "kg", 10.0 ** (3 - _PREFIXES[prefix]))


def is_per_cubic_metre(text: str) -> bool:
    return re.fullmatch(f"1?{_PER_CUBIC_METRE}", _plain(text), re.IGNORECASE) is not None


def speed_factor(text: str) -> float | None:
    """How many m/s make one of this unit."""
    plain = _plain(text).lower()
    return next((factor for form, factor in _SPEEDS.items() if re.fullmatch(form, plain)), None)


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).replace("μ", "u").replace("Μ", "u")  # noqa: RUF001
    text = re.sub(r"(?i)\s+per\s+(?=m)", "/", re.sub(r"(?i)micro-?", "u", text))
    return re.sub(r"[\s^*.·⋅{}]", "", text.replace("\N{MINUS SIGN}", "-"))
