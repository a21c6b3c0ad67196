"""becquerel's peak search, then a fit of every peak that it finds."""

import becquerel as bq
import numpy as np
import pandas as pd

MIN_SIGNIFICANCE = 3  # Of a fitted area, in sds. At 2, it lists several times the false peaks.
REACH = 3.5  # A region's margin, in FWHM. At 5, it finds fewer lines.


def analyse(path, min_snr):
    energy, counts = np.loadtxt(path, delimiter=",", skiprows=1).T
    channel = np.arange(counts.size) + 0.5
    spectrum = bq.Spectrum(counts=counts, bin_edges_raw=np.arange(counts.size + 1.0))
    # It must be told STRAIGHT's resolution, in channels. Ours is inferred.
    kernel = bq.GaussianPeakFilter(ref_x=3500, ref_fwhm=4.3, fwhm_at_0=1.7)
    finder = bq.PeakFinder(spectrum, kernel, min_sep=2)
    finder.find_peaks(min_snr=min_snr, max_num=1000)
    centres = np.array(finder.centroids)
    widths, peaks = kernel.fwhm(centres), []
    # Neighbours are fitted together, so that neither spoils the other's background.
    gaps = np.flatnonzero(np.diff(centres) > (REACH + 1) * widths[1:]) + 1
    for group in np.split(np.arange(centres.size), gaps):
        margin = REACH * widths[group[0]]
        fitter = bq.Fitter(
            [bq.fitting.GaussModel(prefix=f"peak{n}_") for n in group] + ["line"],
            x=channel,
            y=counts,
            y_unc=np.sqrt(counts + 1),
            roi=(centres[group[0]] - margin, centres[group[-1]] + margin),
        )
        for n in group:
            sigma, centre = widths[n] / 2.355, centres[n]
            excess = max(counts[int(centre)] - np.median(fitter.y_roi), 1)
            fitter.params[f"peak{n}_amp"].set(value=2.5 * sigma * excess)
            fitter.params[f"peak{n}_mu"].set(value=centre)
            # A faint peak cannot fix its own width.
            fitter.params[f"peak{n}_sigma"].set(value=sigma, vary=bool(finder.snrs[n] > 8))
        fitter.fit("lmfit")
        for n in group:
            area, centre = (fitter.result.params[f"peak{n}_{name}"] for name in ("amp", "mu"))
            sd = area.stderr or area.value / finder.snrs[n]  # lmfit gives none at a bound.
            peaks.append((np.interp(centre.value, channel, energy), area.value, sd))
    table = pd.DataFrame(peaks, columns=["energy", "area", "area_sd"])
    return table[table["area"] > MIN_SIGNIFICANCE * table["area_sd"]]
