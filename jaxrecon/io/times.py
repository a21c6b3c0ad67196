"""Times in files' headers."""

from datetime import datetime

import numpy as np

from jaxrecon.io.errors import InputError

FIRST_YEAR, LAST_YEAR = 1900, 2200  # Within what nanoseconds can count.
NOT_A_TIME = np.datetime64("NaT", "ns")


def checked_time(origin: object, time: datetime) -> np.datetime64:
    if not FIRST_YEAR <= time.year <= LAST_YEAR:
        raise InputError(f"{origin}: it has a time in the year {time.year}. Correct its dates.")
    return np.datetime64(time, "ns")
