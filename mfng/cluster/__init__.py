"""Sweeps and long AIS runs, on local processes or on a Dask cluster."""
