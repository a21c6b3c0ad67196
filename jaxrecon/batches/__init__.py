"""Many cases or spectra in one run, on one machine or on a Dask cluster."""
