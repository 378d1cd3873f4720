# Used by other kernels only; see victims.pxd.
