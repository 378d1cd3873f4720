# Used by other kernels only; see attempts.pxd.
