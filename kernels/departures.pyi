# Used by other kernels only; see departures.pxd.
