"""The default method on a Dask cluster: the same sweeps, with the rows kept on the workers."""
