# Used by other kernels only; see ordering.pxd.
