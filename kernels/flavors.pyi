# Used by other kernels only; see flavors.pxd.
