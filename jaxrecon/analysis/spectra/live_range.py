"""The channels that hold a spectrum, without its threshold and overflow."""

import numpy as np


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
    """How many channels pass before the counts have risen from nothing to a lasting level.

    A peak also rises from nothing, but does not last.
    """
    span = max(len(counts) // 32, 12)
    filled = int(np.argmax(np.cumsum(counts) > 3))
    spans = counts[filled : filled + 5 * span]
    if len(spans) < 5 * span:
        return 0
    level = np.median(spans.reshape(5, span)[1:], axis=1).min()
    missing = (level - counts[: np.argmax(counts > 0.25 * level)]).sum()
    if level < 2 or missing + level * (counts[0] > 0.25 * level > counts[1]) < 12:
        return 0  # A few empty channels may be chance.
    first = int(np.argmax(counts > 0.1 * level))
    near = min(np.quantile(counts[first : first + max(span // 2, 24)], 0.4), 10 * level)
    return first + int(np.argmax(counts[first:] >= 0.8 * near)) + 1


def without_gaps(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Counts with dead channels filled in, and those channels. A hole would grow false peaks."""
    live, empty = np.flatnonzero(counts), np.flatnonzero(counts == 0)
    if not live.size:
        return counts, live
    # Between two lines the counts slope down to zero. Around a hole they are level.
    rims = np.pad(counts[live], 2)[np.searchsorted(live, empty) + np.arange(4)[:, None]]
    dead = empty[(rims.min(0) > 25) & (rims.max(0) < 2.5 * rims.min(0))]
    filled = counts.copy()
    filled[dead] = np.interp(dead, live, counts[live]).round()
    return filled, dead
