# Used by other kernels only; see classes.pxd.
