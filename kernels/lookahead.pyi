# Used by other kernels only; see lookahead.pxd.
