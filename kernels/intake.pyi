# Used by other kernels only; see intake.pxd.
