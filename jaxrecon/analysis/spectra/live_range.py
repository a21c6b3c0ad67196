"""The channels that hold a spectrum, without its threshold and overflow."""

import numpy as np
from scipy.ndimage import median_filter


def live_range(counts: np.ndarray) -> tuple[int, int, int | None]:
    """The first channel, the one past the last, and the overflow channel that was left out."""
    filled = np.flatnonzero(counts)
    stop, overflow = len(counts), None
    for last in (filled[-1], filled[-2:][0]):  # Some analysers keep a word after the overflow.
        before = counts[max(last - 12, 0) : last]
        at_end = filled[-1] - last <= 1 and last > 0.9 * len(counts) and before.size
        if at_end and counts[last] > 3 * before.max() + 15:
            stop = overflow = int(last)
    start = _dead_channels(counts[:stop])
    return start, stop - _dead_channels(counts[start:stop][::-1]), overflow


def _dead_channels(counts: np.ndarray) -> int:
    """How many channels pass before the counts have risen from nothing to a lasting level."""
    span = min(max(len(counts) // 64, 24), len(counts) // 2)
    ahead = np.lib.stride_tricks.sliding_window_view(counts[: len(counts) // 2 + span], span)
    total = np.cumsum(counts[: len(ahead)])
    first = int(np.argmax(total > max(3, 0.02 * np.median(ahead[np.argmax(total > 3)]))))
    level = np.quantile(ahead[first], 0.4)
    if level < 2 or (counts[0] > 0.25 * level and counts[1] > 0.25 * level):
        return 0
    risen = first + int(np.argmax(counts[first:] >= 0.8 * level))
    return risen + 1


def without_gaps(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Counts with dead channels filled in, and those channels. A hole would grow false peaks."""
    live, empty = np.flatnonzero(counts), np.flatnonzero(counts == 0)
    if not live.size:
        return counts, live
    after = np.searchsorted(live, empty)
    rims = np.append(counts[live], 0)[[after - 1, after]]
    dead = empty[(rims.min(0) > 25) & (median_filter(counts, 101)[empty] > 25)]
    filled = counts.copy()
    filled[dead] = np.interp(dead, live, counts[live]).round()
    return filled, dead
