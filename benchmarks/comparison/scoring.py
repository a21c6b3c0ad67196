"""Timing, and the scores that every sampler shares."""

import time

import numpy as np

FEW_RUNS = 5
EVIDENCE_COLUMNS = {
    "runs": "Runs",
    "seconds": "Seconds a run",
    "rmse": "RMS error of ln Z",
    "stated": "Stated error",
    "seconds_to_0.05": "Seconds to 0.05",
}


def timed(function, *arguments, **options):
    """The result, the seconds by the clock, and the CPU seconds."""
    wall, cpu = time.perf_counter(), time.process_time()
    result = function(*arguments, **options)
    return result, time.perf_counter() - wall, time.process_time() - cpu


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def seconds_to_target(seconds, error):
    """The time for an error of 0.05 in ln Z, if the error falls as 1 / sqrt(time)."""
    return seconds * (error / 0.05) ** 2


def evidence_score(runs, seconds, rmse, stated=None):
    # So few runs cannot measure an error, though they can show a stated one to be wrong.
    trusted = runs < FEW_RUNS and stated is not None and rmse < 3 * stated
    return {
        "runs": runs,
        "seconds": seconds,
        "rmse": rmse,
        "stated": stated,
        "seconds_to_0.05": seconds_to_target(seconds, stated if trusted else rmse),
        "note": "scored on its stated error" if trusted else None,
    }


def evidence_figures(seconds, errors, stated):
    """`evidence_score` from each run's figures; a sampler that states no error gives None."""
    stated = None if stated[0] is None else rms(stated)
    return evidence_score(len(errors), float(np.mean(seconds)), rms(errors), stated)
