# Used by other kernels only; see running.pxd.
