# Used by other kernels only; see claims.pxd.
