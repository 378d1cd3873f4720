# Used by other kernels only; see outcomes.pxd.
